"""Work on the workers of a dask scheduler. Nothing here imports dask until one is named."""

from sim2real.cluster.client import Cluster, Site
from sim2real.cluster.simulator import ClusterSimulator, cluster_of

__all__ = ["Cluster", "ClusterSimulator", "Site", "cluster_of"]
