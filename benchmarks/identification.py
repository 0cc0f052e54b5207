"""`sim2real identify` on real robots' logs, on spoilt logs, and on ever more log.

The Qube's logs are Fabio Muratore's (SimuRLacra), and the double pendulum's are the DFKI
Underactuated Robotics Lab's; both are BSD-3. Set SIM2REAL_RECORDINGS to the folder that holds
`qube/` and `double-pendulum/`, each with `fit/` and `validation/`.
"""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from machine import COMMAND, RECORDINGS, describe, run
from physics import window_error

from sim2real import Study, load_env


def identify(study: str, robot: str, *flags: str) -> dict[str, Any]:
    logs = RECORDINGS / robot
    return run("identify", study, str(logs / "fit"), "--validate", str(logs / "validation"), *flags)


def report(label: str, s: dict[str, Any]) -> None:
    v = s["validation"]
    print(
        f"{label:24} estimate {v['rmse']:.4f}  median sample {v['sample_rmse']:.4f}  "
        f"nominal {v['nominal_rmse']:.4f}  share {s['fit']['share']:.2f}  misfit {s['misfit']}  "
        f"{s['wall']:.1f} s  {s['cpu']:.1f} CPU s  {s['memory'] / 1e9:.2f} GB",
        flush=True,
    )


def real_robots() -> None:
    env = load_env("furuta")
    for seed in range(5):
        s = identify("furuta/identify", "qube", f"--seed={seed}")
        report(f"Qube, seed {seed}", s)
        estimate = {name: p["estimate"] for name, p in s["parameters"].items()}
        errors = [window_error(env, dict(zip(estimate, x, strict=True))) for x in s["samples"][:21]]
        print(
            f"  by the windows of physics.py: estimate {window_error(env, estimate):.4f}, "
            f"median of 21 samples {np.median(errors):.4f}"
        )
    for seed in range(3):
        s = identify("double-pendulum/identify", "double-pendulum", f"--seed={seed}")
        report(f"double pendulum, seed {seed}", s)


def choices() -> None:
    for setting in [
        "npdr.estimator=maf",
        "npdr.estimator=nsf",
        "npdr.summary=strided",
        "npdr.rounds=1",
        "name=bayessim",
        "name=point-estimate",
    ]:
        report(setting, identify("furuta/identify", "qube", f"--set=method.{setting}"))


def spoilt() -> None:
    degrees = dict.fromkeys(["arm_angle", "pole_angle"], 180 / np.pi)
    for label, factors in {"flipped voltage": {"voltage": -1.0}, "degrees": degrees}.items():
        with tempfile.TemporaryDirectory() as folder:
            for file in (RECORDINGS / "qube/fit").glob("*.csv"):
                log = pd.read_csv(file)
                log[list(factors)] *= list(factors.values())
                log.to_csv(Path(folder) / file.name, index=False)
            command = [*COMMAND, "identify", "furuta/identify", folder, "--out", f"{folder}/run"]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            said = [line for line in done.stdout.splitlines() if "Misfit" in line]
            print(f"{label}: {said[0] if said else done.stderr.strip()}", flush=True)


def growth() -> None:
    """Chirps on the twin, since copies of a real log would be counted once."""
    with tempfile.TemporaryDirectory() as folder:
        for episodes in (4, 40, 400):
            Study.load("furuta/identify").record("chirp", episodes, folder, progress=False)
            s = run("identify", "furuta/identify", f"{folder}/*.csv")
            print(
                f"{6 * episodes} s of log: {s['cpu']:.1f} CPU s, {s['memory'] / 1e9:.2f} GB",
                flush=True,
            )


if __name__ == "__main__":
    print(describe())
    if RECORDINGS.is_dir():
        real_robots()
        choices()
        spoilt()
    else:
        print(f"real logs: skipped, since there is no folder {RECORDINGS}")
    growth()
