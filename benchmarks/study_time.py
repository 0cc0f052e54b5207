"""The time and memory of `furuta/bayrn`, beside Stable-Baselines3 training one policy.

It needs the `benchmarks` extra. The peer gets an easier job than any training of the study: the
nominal robot, with true velocities and no delay. The time spent on judging it is not counted.
"""

import subprocess
import tempfile
import time

import numpy as np
from machine import COMMAND, describe, run
from peer import peer

GOAL, PATIENCE = 480, 150


def help_seconds() -> float:
    start = time.perf_counter()
    subprocess.run([*COMMAND, "--help"], capture_output=True, check=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    print(describe())
    print(f"sim2real --help: {np.median([help_seconds() for _ in range(9)]):.2f} s")
    with tempfile.TemporaryDirectory() as cache:
        for state in ("empty", "warm"):
            s = run("run", "furuta/bayrn", cache=cache)
            print(
                f"study, {state} cache: {s['wall']:.1f} s, {s['memory'] / 1e9:.2f} GB", flush=True
            )
    for seed in range(3):
        print(f"Stable-Baselines3, seed {seed}: {peer('furuta', seed, GOAL, PATIENCE)}", flush=True)
