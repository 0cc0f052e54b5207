"""Averaged actors against the live one, all from the same trainings and on the same episodes.

`furuta` trains as `furuta/ppo` does, on its ranges. `hopper` trains on the nominal robot.
"""

import argparse

import numpy as np
from machine import describe
from ppo import SETTINGS, nominal

from sim2real import Study, load_env
from sim2real.domain import Distribution
from sim2real.learners import PPO, Snapshot
from sim2real.learners.attempts import draw
from sim2real.simulators import Simulator, simulator_for

RULES = {
    "mean, second half": {"kind": "mean", "start": 0.5},
    "exponential 0.9": {"kind": "exponential", "decay": 0.9},
    "mean-then-exponential 0.7": {"decay": 0.7},
}
CHECKPOINTS, EPISODES = 10, 32


def scores(simulator: Simulator, distribution: Distribution, learner: PPO, seed: int) -> np.ndarray:
    """For the live actor and each copy: its mean return at each checkpoint."""
    seen: list[Snapshot] = []
    learner.train(simulator, distribution, None, seed, seen.append)
    domains = draw(simulator, distribution, EPISODES, np.random.default_rng(10_000 + seed))
    chosen = [seen[len(seen) * (k + 1) // CHECKPOINTS - 1] for k in range(CHECKPOINTS)]
    policies = [snapshot.policies[name] for name in ("live", *RULES) for snapshot in chosen]
    returns = [simulator.rollout(each, domains, 10_000 + seed).returns.mean() for each in policies]
    return np.reshape(returns, (-1, CHECKPOINTS))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("robot", choices=SETTINGS, nargs="?", default="furuta")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()

    print(describe())
    simulator = simulator_for(load_env(arguments.robot), engine="auto")
    distribution: Distribution = nominal(simulator)
    options = SETTINGS[arguments.robot]
    if arguments.robot == "furuta":
        study = Study.load("furuta/ppo")
        distribution, options = study.prior, study.learner.model_dump()
    learner = PPO.model_validate(
        options | {"averages": RULES, "deploy": "live", "checkpoints": 1, "attempts": 1}
    )
    table = np.array([scores(simulator, distribution, learner, s) for s in range(arguments.seeds)])
    measures = {
        "at the end": table[..., -1],
        "at the best checkpoint": table.max(axis=-1),
        "over all checkpoints": table.mean(axis=-1),
    }
    for measure, values in measures.items():
        print(f"mean return {measure}, and that of each seed:")
        for name, column in zip(("live", *RULES), values.T, strict=True):
            print(f"  {name:28}{column.mean():7.1f}   {column.round().astype(int).tolist()}")
