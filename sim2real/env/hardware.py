"""What an env says about the physical robot: its walls, state limits and routines."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sim2real.base.fields import check_fields
from sim2real.domain.parameter import check_numbers
from sim2real.env.levels import nearest
from sim2real.env.schema import EnvSchema
from sim2real.errors import require, unknown
from sim2real.math import Value, clip, where


@dataclass(frozen=True)
class Wall:
    """A soft wall: a robot that is outside a range and moving outward is pushed back.

    The push is `stiffness` times the depth, and at most `most`. It replaces the policy's command,
    unless that brakes harder, and then meets the action's limits, increment and slew limit. Outward
    motion is judged over the last control step. Walls are suspended in `calibrate` and `home`.

    Raises:
        InputError: Unless low < high, `stiffness` is not 0, and `most` is above 0.
    """

    state: str
    """The name of a measured or derived state."""
    low: float
    """The lower end of the free range, in the state's unit."""
    high: float
    """The upper end."""
    _: KW_ONLY
    action: str
    """The name of the action that pushes. It cannot be one with `safe="hold"`."""
    stiffness: float
    """In the action's unit per unit of the state. Negative for an action that lowers the state."""
    most: float
    """The size of the strongest push, in the action's unit. A discrete action needs a level within
    it."""

    def __post_init__(self) -> None:
        place = f"the wall of {self.state}"
        check_fields(place, self)
        check_numbers(place, {"stiffness": self.stiffness, "most": self.most})
        require(self.low < self.high, f"{place} needs low < high.")
        require(self.stiffness and self.most > 0, f"{place} needs a stiffness, and most above 0.")

    def push(
        self, position: float, change: float, command: float, levels: Sequence[float] = ()
    ) -> float | None:
        """The command with which the wall replaces a policy's.

        Args:
            position: The state's present value.
            change: How far the last step moved it.
            command: What the policy would send.
            levels: Those of a discrete action. The nearest that pushes back within `most` is taken,
                since plain rounding would often give 0.

        Returns:
            The push, or None if `command` stands.
        """
        acts, push = response(self, position, change, command, levels)
        return float(push) if acts else None


def response(
    wall: Wall, position: Value, change: Value, command: Value, levels: Sequence[float]
) -> tuple[Value, Value]:
    """`Wall.push`, elementwise: whether the wall acts, and with which command. NaN stands."""
    depth = position - clip(position, wall.low, wall.high)
    push = clip(-wall.stiffness * depth, -wall.most, wall.most)
    acts = (depth * change > 0) & ((command - push) * push < 0)
    sides = (sorted(x for x in levels if 0 < sign * x <= wall.most) for sign in (1, -1))
    up, down = (nearest(push, side) if side else push for side in sides)
    return acts, where(push > 0, up, down) if len(levels) else push


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """What an env says about its physical robot.

    Walls and limits also act in simulators, on the twin and in exports, but not in the replay of a
    log. All of it may change within a run. The robot then gets the new walls and limits, while the
    rest keeps those that the run began with.
    """

    walls: Sequence[Wall] = ()
    """Soft walls that push the robot back into a range."""
    limits: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """By signal, (low, high) in its unit. Leaving them ends an episode as the policy's failure.
    They are suspended in the routines."""
    calibrate: Callable[[Any], object] | None = None
    """A routine `calibrate(rig)` that runs once per connection, on a `sim2real.targets.Rig`."""
    home: Callable[[Any], object] | None = None
    """A routine `home(rig)` that runs before each episode. The two may take 900 s together."""
    end_stops: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """By state, (low, high) of the mechanical stops, which `serve` adds to a twin that has none."""

    def __post_init__(self) -> None:
        check_fields("the hardware", self)

    @property
    def sources(self) -> list[Path]:
        """The files that define the routines."""
        homes = [inspect.getmodule(each) for each in (self.calibrate, self.home) if each]
        return [Path(file) for home in homes if (file := getattr(home, "__file__", None))]

    def check(self, env: EnvSchema) -> None:
        """Check it against the env that it belongs to. `Env` does this when it is made.

        Args:
            env: That env.

        Raises:
            InputError: If a name is unknown, limits do not rise, or a wall cannot push through its
                action.
        """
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


def check_limits(limits: Mapping[str, Sequence[float]], env: EnvSchema) -> None:
    """Raise an `InputError` unless each entry is a signal of `env` with a rising (low, high)."""
    for name, ends in limits.items():
        require(name in env.signals, unknown("signal", name, env.signals))
        require(
            np.shape(ends) == (2,) and ends[0] < ends[1],
            f"the limits of {name} must be (low, high), not {ends!r}.",
        )
