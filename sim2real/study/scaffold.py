"""A new env folder around a user's MJCF model, with a study that runs as it is."""

import json
import os
import textwrap
from pathlib import Path
from typing import Any

from sim2real import storage
from sim2real.env import Action, Mjcf
from sim2real.env.mjcf.files import model_files
from sim2real.env.mjcf.model import names
from sim2real.env.mjcf.parameters import UNLIMITED
from sim2real.env.mjcf.signals import BALL, FREE, SLIDE
from sim2real.errors import require

RATE, SECONDS = 50, 3

ENV = '''"""An env around an MJCF model. Write its reward, check its actions, and run study.toml."""

from sim2real import Action, Env, Mjcf, Twin
from sim2real.math import exp

# Task functions read these as s.name or s["name"], and the actions too:
{signals}


def reward(s):
    """A placeholder that asks one joint to reach a set point. Write yours with sim2real.math."""
    error = {error}
    return exp(-2 * error**2)


env = Env(
    dynamics=Mjcf({arguments}),
    # `safe` is what the robot gets when an episode ends: a value, or "hold" for a position servo.
    actions=[
{actions}
    ],
    rate={rate:g},  # Hz
    steps={steps},
    reward=reward,
    # The robot's stand-in, with made-up values that no method can see.
    twin=Twin({twin}),
)
'''

STUDY = """env = "."
seed = 0

[parameters]                # what is uncertain; parameters.txt lists all that the model has
{ranges}
action_delay = {{ range = [0.0, {delay:g}] }}

[method]
name = "bayrn"

[learner]
name = "cma"                # "ppo" suits robots with many joints

[learner.cma]               # brief, for a first look; a real task takes more of each
hidden = []
population = 16
domains = 2
generations = 30
warm_generations = 10
attempts = 1
validation_episodes = 8

[target]
name = "held-out"
episodes = 8                # hard budget for the search; the verdict's episodes come on top
verdict_episodes = 5
"""


def write_around(model: Path, folder: Path) -> None:
    """The model goes into `model/`, with all that it refers to, laid out as it was."""
    mjcf = Mjcf(model := storage.expanded(model).resolve())
    require(mjcf.controls, f"{model} has no actuator. Add an <actuator> with a <motor>.")
    require(mjcf.model.njnt, f"{model} has no joint, so nothing in it can move. Add one.")
    keyframe = (mjcf.model.key(0).name or "key0") if mjcf.model.nkey else None
    mjcf = Mjcf(model, keyframe=keyframe) if keyframe else mjcf
    files = model_files(model)
    root = Path(os.path.commonpath([file.parent for file in files]))
    copy = Path("model") / model.relative_to(root)

    timestep, found = float(mjcf.model.opt.timestep), mjcf.editor.knobs
    rate = float(f"{1 / (max(1, round(1 / RATE / timestep)) * timestep):.6g}")
    # Each pattern that the model has a match for, with its twin's factor.
    guesses = {"body.*.mass": 1.2, "actuator.*.gain": 0.85}
    guesses = {k: x for k, x in guesses.items() if any(n.endswith(k.split("*")[1]) for n in found)}
    twin = {f"{name}_factor": x for name, x in guesses.items()} | {"action_delay": 1 / rate}
    arguments = [_quoted(copy.as_posix()), "jitter=0.01"]
    texts = {
        "env.py": ENV.format(
            signals=_signals(mjcf),
            error=_placeholder(mjcf),
            arguments=", ".join(arguments + [f"keyframe={_quoted(keyframe)}"] * bool(keyframe)),
            actions="\n".join(f"        {_action(*pair)}" for pair in mjcf.actions.items()),
            rate=rate,
            steps=max(1, round(SECONDS * rate)),
            twin=json.dumps(twin),
        ),
        "study.toml": STUDY.format(
            ranges="\n".join(f'"{k}" = {{ range = [0.7, 1.3], relative = true }}' for k in guesses),
            delay=2 / rate,
        ),
        "parameters.txt": "".join(f"{line}\n" for line in listing(mjcf)),
    }
    for file in files:
        storage.write_bytes(folder / "model" / file.relative_to(root), storage.read_bytes(file))
    for name, text in texts.items():
        storage.write_bytes(folder / name, text.encode())


def listing(mjcf: Mjcf) -> list[str]:
    """A line for each element, with the nominal values of its parameters."""
    lines: dict[str, list[str]] = {}
    for name, knob in mjcf.editor.knobs.items():
        value = knob.parameter.nominal
        shown = "none" if value == UNLIMITED else f"{value:.4g} {knob.parameter.unit}".strip()
        lines.setdefault(name.removesuffix(knob.attribute), []).append(f"{knob.attribute} {shown}")
    return [
        f"{prefix[:-1]}{': ' * bool(prefix)}{', '.join(parts)}" for prefix, parts in lines.items()
    ]


def _quoted(name: Any) -> str:
    """A model's names stay text, in code and in comments alike."""
    return json.dumps(name, ensure_ascii=False) if str(name).isprintable() else ascii(name)


def _signals(mjcf: Mjcf) -> str:
    titles = {
        "qpos": "Positions",
        "qvel": "Velocities",
        "site_xpos": "Sites",
        "sensordata": "Sensors, once listed in Mjcf(measured=[...])",
    }
    lines = []
    for field, title in titles.items():
        found = [_quoted(c.name)[1:-1] for c in mjcf.channels.values() if c.field == field]
        if found:
            lines += textwrap.wrap(
                f"{title}: {', '.join(found)}", 96, subsequent_indent="  ", break_on_hyphens=False
            )
    return "\n".join(f"#   {line}" for line in lines)


def _placeholder(mjcf: Mjcf) -> str:
    """The distance of a joint from a set point, as code. It is 1 at the start."""
    model, joints = mjcf.model, names(mjcf.model, "joint")
    driven = model.actuator_trnid[model.actuator_trntype < 2, 0].tolist()
    joint = next((j for j in [*driven, *range(model.njnt)] if model.jnt_type[j] >= SLIDE), 0)
    suffix = {FREE: "z", BALL: "qx"}.get(model.jnt_type[joint], "pos")
    name = f"{joints[joint]}_{suffix}"
    goal = (start := mjcf.start(name)) + 0.5
    if model.jnt_limited[joint] and suffix == "pos":
        goal = (start + max(model.jnt_range[joint], key=lambda end: abs(end - start))) / 2
    distance = f"s[{_quoted(name)}] {'-' if goal >= 0 else '+'} {abs(goal):.3g}"
    return f"({distance}) / {abs(goal - start) or 1:.3g}"


def _action(name: str, action: Action | None) -> str:
    if action is None:
        return f"Action({_quoted(name)}, -1.0, 1.0, safe=0.0),  # a guess: the model sets no limits"
    parts = [_quoted(name), repr(action.low), repr(action.high)]
    parts += [_quoted(action.unit)] * bool(action.unit) + [f"safe={json.dumps(action.safe)}"]
    parts += [f"initial={action.initial!r}"] * (action.initial != action.safe)
    return f"Action({', '.join(parts)}),"
