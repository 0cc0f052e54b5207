"""Every method on `quadruped/npdr` with about the same computing, beside the twin's true values.

A method that infers nothing gets the time of the inference as further training.
"""

import argparse
import json
from typing import Any

from machine import describe, run

from sim2real import Study

STEPS = 16_000_000
"""PPO's steps in all, for a method that spends nothing else."""


def settings(study: Study) -> dict[str, dict[str, Any]]:
    """The study keys of each row."""
    first, inferring = study.learner.steps, study.method.model_dump(exclude_defaults=True)
    once = {"learner.ppo.steps": STEPS, "method.uniform.retries": 0, "method.nominal.retries": 0}
    schedule = {"iterations": 2, "episodes": 2, "retries": 0}
    hidden = study.env.twin.parameters if study.env.twin else {}
    truth = {}
    for name in study.space.names:
        value = hidden.get(name, study.env.parameter(name).nominal)
        truth[f'parameters."{name.removesuffix("_factor")}".range'] = [value, value * 1.001]

    def warm(trainings: int, spent: int = 0) -> dict[str, int]:
        return {"learner.ppo.warm_steps": (STEPS - first - spent) // trainings}

    def table(name: str, **options: Any) -> dict[str, Any]:
        return {"method.name": name} | {f"method.{name}.{k}": x for k, x in options.items()}

    steps = Study.load("quadruped/doraemon").method.model_dump(exclude_defaults=True)
    curriculum = {"learner.ppo.steps": 1_000_000, "learner.ppo.warm_steps": 400_000}
    curriculum |= {"learner.ppo.history": 2, "learner.ppo.checkpoints": 1}
    return {
        "bundled": {},
        "npdr": warm(2, 10_000_000),
        "nominal": table("nominal") | once,
        "true values": table("uniform") | once | truth,
        "uniform": table("uniform") | once,
        "point-estimate": table("point-estimate", **schedule, max_windows=300) | warm(2, 4_000_000),
        "simopt": table("simopt", **schedule, simulations=256) | warm(2, 2_000_000),
        "bayessim": table("bayessim", **inferring) | warm(2, 10_000_000),
        "bayrn": table("bayrn", episodes=1, initial=3) | {"target.episodes": 8} | warm(6),
        "doraemon": table("doraemon", **steps) | curriculum,
        "sprl": table("sprl", **steps) | curriculum,
    }


if __name__ == "__main__":
    rows = settings(Study.load("quadruped/npdr"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(rows))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    print(describe(), flush=True)
    common = {"target.baseline": False, "target.verdict_episodes": 20}
    common |= {"compute.threads": arguments.threads}
    for seed in arguments.seeds:
        for name in arguments.rows:
            flags = [f"--set={key}={json.dumps(x)}" for key, x in (rows[name] | common).items()]
            s = run("run", "quadruped/npdr", f"--seed={seed}", *flags)
            verdict = s["policy"]
            values = ", ".join(f"{p['estimate']:.3g}" for p in s["parameters"].values())
            print(
                f"{name}, seed {seed}: return {verdict['mean']:.0f} ({verdict['low']:.0f} to "
                f"{verdict['high']:.0f}), {verdict['successes']} of 20 succeed, "
                f"{s['target_episodes']} episodes, {s['cpu']:.0f} CPU s, {s['wall']:.0f} s",
                values,
                *s["warnings"],
                sep="\n  ",
                flush=True,
            )
