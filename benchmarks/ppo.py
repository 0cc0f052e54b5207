"""How soon PPO solves a nominal robot, beside Stable-Baselines3. It needs the `benchmarks` extra.

Both are judged by `peer.Race`. Neither's time holds imports, compiling or judging. On the Furuta,
it also times what a user waits for: a whole nominal `furuta/ppo` run, with an empty cache.
On the quadruped, it measures only our samples a second.
"""

import argparse
import sys
import tempfile
import time
from typing import Any

import numpy as np
from machine import describe, run
from peer import JUDGED_EPISODES, Race, peer

from sim2real import Study, load_env
from sim2real.domain import Point, Range, Space, Uniform
from sim2real.learners import PPO, Snapshot
from sim2real.simulators import Simulator, simulator_for

GOALS = {"furuta": (480, 300, 10), "hopper": (1500, 900, 5)}
"""The return to reach, the seconds that an unsolved seed counts, and how many seeds are ours."""

SETTINGS: dict[str, dict[str, Any]] = {
    "furuta": {},
    "hopper": Study.load("hopper/bayrn").learner.model_dump() | {"steps": 1_000_000},
}

WALKING: dict[str, Any] = {
    "lanes": 1024, "segment": 24, "hidden": [128, 64], "epochs": 3, "minibatches": 8,
    "max_kl": 100.0, "learning_rate": 1e-3, "sigma": 0.25, "steps": 1_000_000, "checkpoints": 1,
}  # fmt: skip


def nominal(simulator: Simulator) -> Point:
    return Point(Space([Range("action_delay", 0, 1)]), [simulator.env.action_delay])


def ours(simulator: Simulator, learner: PPO, seed: int, goal: float, patience: float) -> Race:
    race, domains = Race(goal, patience), simulator.env.domains(n=JUDGED_EPISODES)

    def watch(snapshot: Snapshot) -> bool:
        policy = snapshot.policies[learner.deployed]
        return race.over(
            snapshot.steps, lambda: simulator.rollout(policy, domains, 10_000 + seed).returns.mean()
        )

    learner.train(simulator, nominal(simulator), None, seed, watch)
    return race


def summarise(name: str, races: list[Race]) -> float:
    median = float(np.median([race.counted for race in races]))
    print(f"{name}: {sum(r.solved for r in races)} of {len(races)} solved, median {median:.1f} s")
    return median


def whole_run(seed: int) -> str:
    """The wall time of one command, and the return of its policy on the nominal robot."""
    settings = "method.name=nominal", "target.baseline=false"
    with tempfile.TemporaryDirectory() as cache:
        flags = [word for each in settings for word in ("--set", each)]
        summary = run("run", "furuta/ppo", "--seed", str(seed), *flags, cache=cache)
    return f"{summary['wall']:.1f} s, return {summary['history'][0]['simulated_return']:.0f}"


def throughput(threads: int) -> str:
    """Samples a second with every epoch run, and where the time goes."""
    simulator = simulator_for(load_env("quadruped"), threads, "compiled")
    payloads = Uniform(Space([Range("body.payload.mass", 0.1, 3)]))
    seen: list[tuple[float, Snapshot]] = []
    learner = PPO.model_validate(WALKING)
    learner.train(simulator, payloads, None, 0, lambda s: seen.append((time.perf_counter(), s)))
    (began, first), (ended, last) = seen[0], seen[-1]
    shares = (
        f"{k} {(v - first.seconds[k]) / (ended - began):.0%}" for k, v in last.seconds.items()
    )
    return f"{(last.steps - first.steps) / (ended - began):,.0f} samples/s: {', '.join(shares)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("robot", choices=[*GOALS, "quadruped"])
    parser.add_argument("--seeds", type=int, help="ours: 10 on furuta, 5 on hopper")
    parser.add_argument("--peer-seeds", type=int, default=3)
    parser.add_argument("--patience", type=float, help="seconds: 300 on furuta, 900 on hopper")
    arguments = parser.parse_args()
    robot = arguments.robot
    print(describe())
    if robot == "quadruped":
        for threads in (1, 2):
            print(f"{threads} threads: {throughput(threads)}", flush=True)
        sys.exit()
    goal, seconds, seeds = GOALS[robot]
    patience = arguments.patience or seconds

    simulator = simulator_for(load_env(robot), engine="auto")
    # The race judges, so the learner's own checkpoints are left out. One attempt counts.
    options = SETTINGS[robot] | {"checkpoints": 1, "attempts": 1}
    learner = PPO.model_validate(options)
    learner.train(simulator, nominal(simulator), None, 0, lambda _: True)  # compile first
    mine, theirs = [], []
    for seed in range(arguments.seeds or seeds):
        mine.append(ours(simulator, learner, seed, goal, patience))
        print(f"sim2real, seed {seed}: {mine[-1]}", flush=True)
    median = summarise("sim2real", mine)
    for seed in range(3 if robot == "furuta" else 0):
        print(f"a whole run, seed {seed}: {whole_run(seed)}", flush=True)
    for seed in range(arguments.peer_seeds):
        theirs.append(peer(robot, seed, goal, patience))
        print(f"Stable-Baselines3, seed {seed}: {theirs[-1]}", flush=True)
    if theirs:
        print(f"ratio of the medians: {summarise('Stable-Baselines3', theirs) / median:.1f}")
