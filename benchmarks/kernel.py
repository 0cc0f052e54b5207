"""The kernel as `furuta/bayrn` runs it, against a per-step loop of MuJoCo and torch.

The kernel is timed around every rollout call that a real study makes, with its set-up in Python,
and only steps of episodes that have not yet failed count.
"""

import tempfile
import time
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from machine import describe
from plain_loop import PlainQube

from sim2real import Study
from sim2real.policies import Network
from sim2real.simulators import CompiledSimulator, Rollouts


def kernel_rate(study: Study) -> float:
    CompiledSimulator(study.env).kernel(Network.zeros(study.env, study.learner.hidden))
    rollout, seconds = CompiledSimulator.rollout, []

    def timed(*arguments: Any, **options: Any) -> Rollouts:
        start = time.perf_counter()
        result = rollout(*arguments, **options)
        seconds.append(time.perf_counter() - start)
        return result

    with tempfile.TemporaryDirectory() as folder, patch.object(CompiledSimulator, "rollout", timed):
        return study.run(folder, progress=False).summary["simulated_steps"] / sum(seconds)


def loop_rate(substeps: int, steps: int = 30_000) -> float:
    qube, rng = PlainQube(substeps), np.random.default_rng(0)
    network = torch.nn.Sequential(torch.nn.Linear(6, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
    start, observation = time.perf_counter(), qube.reset(rng)
    with torch.no_grad():
        for _ in range(steps):
            observation, _, failed, over = qube.step(network(torch.from_numpy(observation)).item())
            if failed or over:
                observation = qube.reset(rng)
    return steps / (time.perf_counter() - start)


if __name__ == "__main__":
    print(describe())
    torch.set_num_threads(1)
    study = Study.load("furuta/bayrn")
    ours = kernel_rate(study)
    print(f"kernel: {ours / 1e6:.1f} M control steps/s")
    for substeps, name in {5: "five 2 ms steps, as the twin takes", 1: "one 10 ms step"}.items():
        theirs = float(np.median([loop_rate(substeps) for _ in range(3)]))
        print(f"MuJoCo ({name}) and torch: {theirs:,.0f} steps/s, ratio {ours / theirs:,.0f}")
