"""From a vendor's arm to a transferred policy: `new --task reach` and `run`, with no edit.

Each starts from a fresh folder and an empty kernel cache. MuJoCo itself then says where the tip
ended in each verdict episode. The bundled arm's studies follow.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from machine import COMMAND, ROBOTS, describe, run

from sim2real import Env, Run, load_env, open_run
from sim2real.env.folders import run_file

SO101 = [ROBOTS / "so101/scene.xml", ROBOTS / "so101/so101_new_calib.urdf"]


def misses(folder: Path, finished: Run) -> list[float]:
    """The tip's distance from the goal in m at the end of each of the final policy's episodes."""
    tip, env = run_file(folder / "env.py").TIP, load_env(folder)
    data, found = mujoco.MjData(tip.model), []
    for name, episode in finished.episodes.items():
        if name.startswith("verdict/") and has_box(env):
            last = {key: column[-2] for key, column in episode.columns.items()}
            data.qpos = [last[state.name] for state in env.states[: tip.model.nq]]
            mujoco.mj_kinematics(tip.model, data)
            place = data.xpos[tip.body] + data.xmat[tip.body].reshape(3, 3) @ tip.offset
            found.append(float(np.linalg.norm(place - [last[f"goal_{axis}"] for axis in "xyz"])))
    return found


def has_box(env: Env) -> bool:
    return [each.name for each in env.inputs] == ["goal_x", "goal_y", "goal_z"]


def scores(summary: Mapping[str, Any]) -> str:
    final, nominal = (
        "{mean:.0f}, {successes} of {episodes}".format(**summary[role])
        for role in ("policy", "baseline")
    )
    return f"{summary['engine']['name']}; final {final}; nominal {nominal}"


def from_model(model: Path, seed: int, settings: list[str]) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        folder, out, seconds = Path(scratch, "arm"), Path(scratch, "run"), []
        before = sum(os.times()[2:4])
        for arguments in (
            ["new", folder, "--mjcf", model, "--task", "reach"],
            ["run", folder, "--seed", seed, "--out", out, *(f"--set={each}" for each in settings)],
        ):
            start = time.perf_counter()
            environment = {**os.environ, "SIM2REAL_CACHE": f"{scratch}/cache"}
            done = subprocess.run(
                [*COMMAND, *map(str, arguments)], capture_output=True, text=True, env=environment
            )
            if done.returncode:
                return done.stderr.strip().splitlines()[-1]
            seconds.append(time.perf_counter() - start)
        finished = open_run(out)
        worst = [f"worst miss {1000 * max(x):.2f} mm" for x in [misses(folder, finished)] if x]
        cpu = sum(os.times()[2:4]) - before
        times = f"new {seconds[0]:.0f} s, run {seconds[1]:.0f} s, together {cpu:.0f} CPU s"
        return "; ".join([times, scores(finished.summary), *worst])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, nargs="*", default=SO101)
    parser.add_argument("--studies", nargs="*", default=["arm/npdr", "arm/bayrn"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--set", action="append", default=[], help="for the models' studies")
    options = parser.parse_args()
    print(describe())
    for model in options.models:
        if not model.exists():
            print(f"{model.name}: skipped, since {model} is absent. Set SIM2REAL_ROBOTS.")
            continue
        for seed in options.seeds:
            print(f"{model.name}, seed {seed}: {from_model(model, seed, options.set)}", flush=True)
    for name in options.studies:
        for seed in options.seeds:
            s = run("run", name, "--seed", str(seed))
            print(f"{name}, seed {seed}: {s['cpu']:.0f} CPU s; {scores(s)}", flush=True)
