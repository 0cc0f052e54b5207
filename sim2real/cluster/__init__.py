"""Work on the workers of a dask scheduler. Nothing here imports dask until one is named.

With BayRn's `batch = 1`, workers train ahead and start over when the best policy changes. Runs of a
comparison that were out on workers when the scheduler was lost start again from where they were
sent. A worker's `--memory-limit 0` keeps dask from writing its data to disk.
"""

from sim2real.cluster.client import Cluster, WorkerContext
from sim2real.cluster.simulator import ClusterSimulator, cluster_of

__all__ = ["Cluster", "ClusterSimulator", "WorkerContext", "cluster_of"]
