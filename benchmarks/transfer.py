"""How often a Furuta study transfers: over seeds, and over twins with other hidden values."""

import argparse

import numpy as np
from machine import describe, run

from sim2real import Study
from sim2real.domain import Point, Range, Space
from sim2real.simulators import CompiledSimulator


def over_seeds(study: str, seeds: range, flags: list[str]) -> None:
    print("seed  final  successes  nominal  episodes  seconds  CPU seconds")
    finals = []
    for seed in seeds:
        s = run("run", study, "--seed", str(seed), *flags)
        finals.append(s["policy"]["mean"])
        print(
            f"{seed:4}  {finals[-1]:5.0f}  {s['policy']['successes']:9}"
            f"  {s['baseline']['mean']:7.0f}  {s['target_episodes']:8}  {s['wall']:7.1f}"
            f"  {s['cpu']:11.1f}",
            flush=True,
        )
    print(f"470 or more in {sum(final >= 470 for final in finals)} of {len(finals)} seeds\n")


def informed_return(hidden: dict[str, float], seed: int) -> float:
    """The best on the twin of four policies, each the best of three trainings on its true values.

    A policy trained on one point can be brittle, so a single one would set the bar too low.
    """
    overrides = {
        "target.held-out.parameters": hidden,
        "learner.cma": {"attempts": 3, "threshold": 600},
    }
    study = Study.load("furuta/bayrn", overrides)
    assert study.env.twin
    truth = {**study.env.twin.parameters, **hidden}
    point = Point(
        Space(Range(name, x - 1, x + 1) for name, x in truth.items()), list(truth.values())
    )
    simulator = CompiledSimulator(study.env)
    policies = [study.learner.train(simulator, point, None, 4 * seed + k).policy for k in range(4)]
    return max(float(np.mean(study.evaluate(policy)["returns"])) for policy in policies)


def over_twins(study: str, seeds: range, flags: list[str]) -> None:
    space, shares = Study.load("furuta/bayrn").space, []
    print("draw  final  informed  share  seconds  hidden values")
    for seed in seeds:
        values = space.from_unit(np.random.default_rng(seed).uniform(0.1, 0.9, len(space)))
        hidden = dict(zip(space.names, values.tolist(), strict=True))
        twin = [f"--set=target.held-out.parameters.{name}={x}" for name, x in hidden.items()]
        s = run("run", study, "--seed", str(seed), *flags, *twin)
        informed = informed_return(hidden, seed)
        shares.append(s["policy"]["mean"] / informed)
        print(
            f"{seed:4}  {s['policy']['mean']:5.0f}  {informed:8.0f}  {shares[-1]:5.0%}"
            f"  {s['wall']:7.1f}  {values.round(4)}",
            flush=True,
        )
    print(f"share of 90% or more in {sum(s >= 0.9 for s in shares)} of {len(shares)} draws")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", nargs="?", default="furuta/bayrn")
    parser.add_argument("--twins", action="store_true", help="draw the hidden values anew")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=10)
    options, flags = parser.parse_known_args()  # the rest, such as --set=..., goes to the study
    print(describe())
    experiment = over_twins if options.twins else over_seeds
    experiment(options.study, range(options.first, options.first + options.count), flags)
