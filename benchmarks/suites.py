"""Which of Gymnasium's and dm_control's models compile under "auto", and how much faster they run.

Each becomes an env at 50 Hz with no task. The speed-up is that of one-second rollouts with drawn
masses over `Batch.step`, as in compiled.py.
"""

import os
import re
import tempfile
import time
from collections.abc import Iterator
from importlib.resources import files
from itertools import chain
from pathlib import Path
from unittest.mock import patch

import numpy as np
from compiled import bare_rate, policy_for, rollout_rate
from machine import describe

from sim2real import Action, Env, Mjcf
from sim2real.domain import Range, Space, Uniform
from sim2real.simulators import CompiledSimulator, choose_engine

MASSES = Uniform(Space([Range("body.*.mass_factor", 0.8, 1.2)]))


def env_around(file: Path) -> Env:
    model = Mjcf(file, jitter=0.01)
    unlimited = [name for name, action in model.actions.items() if action is None]
    actions = [Action(name, -1, 1, safe=0.0) for name in unlimited]
    return Env(dynamics=model, actions=actions, rate=50, steps=50, reward=lambda s: 0)


def measure(env: Env) -> tuple[str, list[str]]:
    """The engine, and the other cells of its row."""
    start, engine = time.perf_counter(), choose_engine(env, "auto", MASSES)
    if engine.name != "compiled":
        return engine.name, ["", "", "", str(engine.reason)]
    setup, kernel = time.perf_counter() - start, CompiledSimulator(env)
    domains = env.domains(MASSES.space.named(MASSES.sample(512, 0)))
    policy = policy_for("", kernel)
    bare = bare_rate(kernel, policy, domains[:64])
    ratio = np.median([rollout_rate(kernel, policy, domains, 50) / bare() for _ in range(3)])
    return engine.name, [f"{ratio:.0f}", f"{engine.disagreement:.0e}", f"{setup:.1f}", ""]


def gymnasium_models() -> Iterator[tuple[str, Path]]:
    folder = Path(str(files("gymnasium") / "envs/mujoco/assets"))
    yield from ((f"Gymnasium {file.stem}", file) for file in sorted(folder.glob("*.xml")))


def dm_control_models(folder: Path) -> Iterator[tuple[str, Path]]:
    """The model of each domain's first task. Some are only put together by the task."""
    try:
        from dm_control import mujoco, suite
    except ImportError:
        print("Skipping dm_control's models. For them, run: pip install dm_control")
        return
    load = mujoco.Physics.from_xml_string.__func__

    def keep(kind: type, text: str | bytes, assets: dict[str, bytes] | None = None) -> object:
        model = re.sub(
            r'(mesh|texture)dir="[^"]*"', "", text if isinstance(text, str) else text.decode()
        )
        for name, data in {"model.xml": model.encode(), **(assets or {})}.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(data)
        return load(kind, text, assets)

    for domain, (task, *_) in suite.TASKS_BY_DOMAIN.items():
        with patch.object(mujoco.Physics, "from_xml_string", classmethod(keep)):
            suite.load(domain, task, {"random": 0})
        yield f"dm_control {domain}", folder / "model.xml"


if __name__ == "__main__":
    os.environ.setdefault("MUJOCO_GL", "disable")
    print(describe())
    print("| Model | Engine | Speed-up | Disagreement | Seconds to compile and check | Reason |")
    engines = []
    with tempfile.TemporaryDirectory() as os.environ["SIM2REAL_CACHE"]:
        scratch = Path(os.environ["SIM2REAL_CACHE"])
        for label, xml in chain(gymnasium_models(), dm_control_models(scratch)):
            name, cells = measure(env_around(xml))
            engines.append(name)
            print(f"| {' | '.join([label, name, *cells])} |", flush=True)
    print(f"{engines.count('compiled')} of {len(engines)} compile.")
