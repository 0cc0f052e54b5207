"""NPDR's summaries side by side on the real Qube's logs: window error and time, on one thread.

The logs are Fabio Muratore's (SimuRLacra, BSD-3); see `identification.py` for where they go.
The estimate ends in a descent, which flatters any summary, so compare the median samples.
"""

import argparse
import sys

from identification import identify
from machine import RECORDINGS, describe

CHOICES = {
    "learned": [],
    "bayessim": ["summary=bayessim"],
    "seq2seq": ["summary=seq2seq"],
    "frozen": ["summary=seq2seq", "seq2seq.joint_steps=0"],
    "untrained": ["summary=seq2seq", "seq2seq.joint_steps=0", "seq2seq.pretraining_steps=0"],
}


def measure(choice: str, seed: int) -> None:
    """`edge` counts the estimates on a limit of their interval, which then misses the best fit."""
    flags = [f"--set=method.npdr.{setting}" for setting in CHOICES[choice]]
    s = identify("furuta/identify", "qube", f"--seed={seed}", "--set=compute.threads=1", *flags)
    cpu, v = s["cpu"], s["validation"]
    edge = sum(
        min(p["estimate"] - p["low"], p["high"] - p["estimate"]) < 1e-3 * (p["high"] - p["low"])
        for p in s["parameters"].values()
    )
    print(
        f"{choice:9} seed {seed}  estimate {v['rmse']:.4f}  median sample {v['sample_rmse']:.4f}  "
        f"nominal {v['nominal_rmse']:.4f}  halved {v['sample_rmse'] <= v['nominal_rmse'] / 2}  "
        f"edge {edge}  {cpu:.0f} s CPU  {s['wall']:.0f} s wall  {s['memory'] / 1e9:.2f} GB",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--summaries", nargs="+", choices=CHOICES, default=list(CHOICES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    print(describe())
    if not RECORDINGS.is_dir():
        print(f"skipped, since there is no folder {RECORDINGS}")
        sys.exit()
    for seed in arguments.seeds:
        for choice in arguments.summaries:
            measure(choice, seed)
