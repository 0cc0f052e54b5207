"""What an env says about the physical robot. No simulator reads it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sim2real.domain.parameter import check_numbers
from sim2real.errors import require, unknown

if TYPE_CHECKING:
    from sim2real.env.definition import Env


@dataclass(frozen=True)
class Wall:
    """Outside [low, high] and moving outward, `state` is pushed back through `action`.

    The push is `stiffness` times the depth, and at most `most`. It replaces the policy's command,
    unless that brakes harder.
    A negative stiffness is for an action that lowers the state.
    """

    state: str
    low: float
    high: float
    _: KW_ONLY
    action: str
    stiffness: float
    most: float

    def __post_init__(self) -> None:
        place = f"the wall of {self.state}"
        check_numbers(place, {"stiffness": self.stiffness, "most": self.most})
        require(self.low < self.high, f"{place} needs low < high.")
        require(self.stiffness and self.most > 0, f"{place} needs a stiffness, and most above 0.")

    def push(
        self, position: float, change: float, command: float, levels: Sequence[float] = ()
    ) -> float | None:
        """What replaces `command` at `position`, after a step that moved it by `change`.

        Of `levels` it takes the nearest that does push: plain rounding would often give 0.
        """
        depth = position - min(max(position, self.low), self.high)
        if depth * change <= 0:
            return None
        push = min(max(-self.stiffness * depth, -self.most), self.most)
        if command / push >= 1:
            return None
        pushing = [level for level in levels if level * push > 0 and abs(level) <= self.most]
        return min(pushing, key=lambda level: abs(level - push), default=push)


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """`docs/hardware.md` describes every field. Both routines take a `sim2real.targets.Rig`."""

    walls: Sequence[Wall] = ()
    limits: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    calibrate: Callable[[Any], object] | None = None
    home: Callable[[Any], object] | None = None
    end_stops: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def sources(self) -> list[Path]:
        """The files that define the routines."""
        homes = [inspect.getmodule(each) for each in (self.calibrate, self.home) if each]
        return [Path(file) for home in homes if (file := getattr(home, "__file__", None))]

    def check(self, env: Env) -> None:
        check_limits(self.limits, env)
        check_limits(self.end_stops, env)
        actions = {action.name: action for action in env.actions}
        for wall in self.walls:
            require(wall.state in env.signals, unknown("signal", wall.state, env.signals))
            require(wall.action in actions, unknown("action", wall.action, actions))
            require(
                actions[wall.action].safe != "hold",
                f"a wall cannot push through {wall.action}, which holds a position. "
                "Narrow that action's limits instead.",
            )
            for side in (-1, 1):
                pushes = [side * x for x in actions[wall.action].choices if side * x > 0]
                require(
                    min(pushes, default=0) <= wall.most,
                    f"the wall of {wall.state} pushes by at most {wall.most:g}, less than any "
                    f"level of {wall.action}. Add a level within that to each side.",
                )


def check_limits(limits: Mapping[str, Sequence[float]], env: Env) -> None:
    for name, ends in limits.items():
        require(name in env.signals, unknown("signal", name, env.signals))
        require(
            np.shape(ends) == (2,) and ends[0] < ends[1],
            f"the limits of {name} must be (low, high), not {ends!r}.",
        )
