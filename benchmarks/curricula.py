"""SPRL and DORAEMON against `uniform` at equal simulated steps, by mean return over the ranges.

`uniform` gets the steps of the dearer curriculum, spent in two ways: on the best of three long
trainings, or on the best of many of the learner's usual length.
"""

import argparse
import tempfile
from collections import defaultdict
from typing import Any

import numpy as np
from machine import describe

from sim2real import Study
from sim2real.domain import Uniform
from sim2real.episodes import interval
from sim2real.learners import CMA
from sim2real.simulators import simulator_for

EPISODES, CURRICULA = 8192, ("sprl", "doraemon")


def trial(ranges: str, method: str, seed: int, changes: dict[str, Any]) -> tuple[float, int, float]:
    """The mean return in fresh domains, the simulated steps, and the seconds."""
    table: dict[str, Any]
    table = {f"parameters.{r.name}.range": [r.low, r.high] for r in Study.load(ranges).space}
    table |= {"method.name": method, "seed": seed, "target.verdict_episodes": 0}
    study = Study.load("furuta/sprl", table | changes)
    with tempfile.TemporaryDirectory() as folder:
        run = study.run(folder, progress=False)
        policy, summary = run.policy, run.summary
    domains = study.env.domains(study.space.named(Uniform(study.space).sample(EPISODES, 10_000)))
    returns = simulator_for(study.env).rollout(policy, domains, 10_000).returns
    return float(returns.mean()), summary["simulated_steps"], summary["seconds"]


def uniform(generations: float, attempts: int) -> dict[str, Any]:
    learner = {"generations": round(generations / attempts), "attempts": attempts, "threshold": 1e9}
    return {"method.uniform.retries": 0, "learner.cma": learner}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ranges", nargs="*", default=["furuta/bayrn", "furuta/identify"])
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5, 10))
    options = parser.parse_args()
    print(describe())
    for ranges in options.ranges:
        rows: dict[str, list[Any]] = defaultdict(list)
        # Failed episodes end early, so the steps of a generation are measured.
        per_generation = trial(ranges, "uniform", 0, uniform(600, 1))[1] / 600
        for seed in options.seeds:
            for method in CURRICULA:
                rows[method].append(trial(ranges, method, seed, {}))
            total = max(rows[method][-1][1] for method in CURRICULA) / per_generation
            for name, attempts in {"long": 3, "many": round(total / CMA().generations)}.items():
                result = trial(ranges, "uniform", seed, uniform(total, attempts))
                rows[f"uniform, {name}"].append(result)
        print(f"the ranges of {ranges}:")
        for method, results in rows.items():
            returns, steps, seconds = np.array(results).T
            print(
                "  {:15}{mean:.0f} ({low:.0f} to {high:.0f})".format(method, **interval(returns)),
                f"seeds {returns.round().astype(int).tolist()},",
                f"{steps.mean() / 1e6:.0f} M steps, {seconds.min():.0f} to {seconds.max():.0f} s",
                flush=True,
            )
