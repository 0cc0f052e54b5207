"""What a task's writer is given and gives back, and the spelling that the writers share."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sim2real.env import Action, Mjcf

RATE = 50


@dataclass(frozen=True)
class Robot:
    """A model at `path` within the new folder, which starts from `keyframe`.

    `speeds` are the velocity limits that are known, by joint.
    """

    mjcf: Mjcf
    path: str
    keyframe: str | None
    speeds: Mapping[str, float] = field(default_factory=dict)

    @property
    def rate(self) -> float:
        """The control rate in Hz nearest to `RATE` that takes whole physics steps."""
        timestep = float(self.mjcf.model.opt.timestep)
        return float(f"{1 / (max(1, round(1 / RATE / timestep)) * timestep):.6g}")

    def code(self, *arguments: str) -> str:
        """The `Mjcf(...)` that loads it."""
        keyframe = [f"keyframe={quoted(self.keyframe)}"] * bool(self.keyframe)
        return f"Mjcf({', '.join([quoted(self.path), *arguments, *keyframe])})"


class Draft(NamedTuple):
    """Texts by their path in the new folder, and a sentence on each guess behind them.

    `lighter_study` is one without inference, for a model that the kernel cannot run.
    """

    files: dict[str, str]
    assumptions: list[str]
    lighter_study: str | None = None


def quoted(name: Any) -> str:
    """A model's names stay text, in code and in comments alike."""
    return json.dumps(name, ensure_ascii=False) if str(name).isprintable() else ascii(name)


def action_code(name: str, action: Action | None) -> str:
    """One entry of a list of actions, with its comma. None is an actuator without limits."""
    if action is None:
        return f"Action({quoted(name)}, -1.0, 1.0, safe=0.0),  # a guess: the model sets no limits"
    parts = [quoted(name), repr(action.low), repr(action.high)]
    parts += [quoted(action.unit)] * bool(action.unit) + [f"safe={json.dumps(action.safe)}"]
    parts += [f"initial={action.initial!r}"] * (action.initial != action.safe)
    return f"Action({', '.join(parts)}),"
