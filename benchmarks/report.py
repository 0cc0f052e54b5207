"""The time and size of `sim2real report` for a BayRn run of 200 candidates."""

import subprocess
import tempfile
import time
from pathlib import Path

from machine import COMMAND, describe

from sim2real import Study

CANDIDATES = 200

if __name__ == "__main__":
    print(describe())
    # Curves and episodes have their usual length. Only the search for weights is cut down.
    changes = {"target.episodes": CANDIDATES + 2, "method.bayrn.episodes": 1}
    changes |= {"method.bayrn.initial": CANDIDATES - 2, "learner.cma.attempts": 1}
    changes |= {"learner.cma.population": 8, "learner.cma.domains": 1}
    with tempfile.TemporaryDirectory() as folder:
        run = Study.load("furuta/bayrn", changes).run(folder, progress=False)
        for _ in range(3):
            start = time.perf_counter()
            subprocess.run([*COMMAND, "report", folder], check=True, stdout=subprocess.DEVNULL)
            seconds, size = time.perf_counter() - start, Path(folder, "report.html").stat().st_size
            print(f"{len(run.history)} candidates: {seconds:.1f} s, {size / 1e6:.2f} MB")
