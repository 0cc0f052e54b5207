"""SPRL and DORAEMON against `uniform` at equal simulated steps, by mean return over the ranges.

All run a shorter `quadruped/doraemon`, with the same learner and policy. On each seed, `uniform`
trains for as many steps as the costlier curriculum simulated, surveys and validations included.
"""

import argparse
import tempfile
import time
from typing import Any, NamedTuple

import numpy as np
from machine import describe

from sim2real import Study
from sim2real.domain import Uniform
from sim2real.episodes import interval
from sim2real.simulators import simulator_for

EPISODES, CURRICULA = 512, ("doraemon", "sprl")

SHORTER: dict[str, Any] = {
    "learner.ppo": {"steps": 600_000, "warm_steps": 184_000, "validation_episodes": 4},
    **{f"method.{name}": {"iterations": 13, "kl": 0.15, "simulations": 32} for name in CURRICULA},
    "target.verdict_episodes": 0,
    "compute.threads": 1,
}


class Trial(NamedTuple):
    """A policy's mean return and share of falls in fresh domains, and what its run cost."""

    mean_return: float
    falls: float
    steps: int
    cpu_seconds: float


def trial(method: str, seed: int, changes: dict[str, Any]) -> Trial:
    table = {"method.name": method, f"method.{method}.retries": 0, "seed": seed}
    study = Study.load("quadruped/doraemon", SHORTER | table | changes)
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        run = study.run(folder, progress=False)
        policy, steps = run.policy, run.summary["simulated_steps"]
    seconds = time.process_time() - began
    domains = study.env.domains(study.space.named(Uniform(study.space).sample(EPISODES, 10_000)))
    judged = simulator_for(study.env, 1).rollout(policy, domains, 10_000)
    result = Trial(float(judged.earned.mean()), float(judged.failed.mean()), steps, seconds)
    print(f"seed {seed}, {method}: {result}", flush=True)
    return result


def compare(curricula: list[str], seed: int) -> dict[str, Trial]:
    trials = {method: trial(method, seed, {}) for method in curricula}
    steps = max(each.steps for each in trials.values())
    return trials | {"uniform": trial("uniform", seed, {"learner.ppo.steps": steps})}


def with_interval(values: Any) -> str:
    return "{mean:.0f} ({low:.0f} to {high:.0f})".format(**interval(values))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5, 10), help="two or more")
    parser.add_argument("--curricula", nargs="+", choices=CURRICULA, default=CURRICULA)
    options = parser.parse_args()
    print(describe())
    results = [compare(options.curricula, seed) for seed in options.seeds]
    rows = {method: np.array([each[method] for each in results]) for method in results[0]}
    for method, row in rows.items():
        returns, falls, steps, seconds = row.T
        print(
            f"{method}: {with_interval(returns)},",
            f"over uniform {with_interval(returns - rows['uniform'][:, 0])},",
            f"{falls.mean():.0%} falls, {steps.mean() / 1e6:.2f} M steps,",
            f"{seconds.mean():.0f} CPU seconds",
        )
