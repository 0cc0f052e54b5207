"""What an arm needs to bring its tip to a goal: servos, and resolved-rate control.

The functions take a task's signals, numbers and arrays alike. `docs/arms.md` shows them in use.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import reduce

from sim2real.env import Action, State
from sim2real.math import Value, clip, maximum, sqrt

__all__ = ["Servo", "damped_least_squares", "length", "scaled_to_fit"]


@dataclass(frozen=True)
class Servo:
    """The action `name` is the target of `joint`, within [low, high], in `unit`.

    Target and joint begin at `start`, and a policy moves the target by up to `increment` a step.
    """

    name: str
    joint: str
    low: float
    high: float
    _: KW_ONLY
    start: float
    increment: float
    unit: str = "rad"

    @property
    def action(self) -> Action:
        """Incremental, and held when an episode ends."""
        limits = self.low, self.high, self.unit
        return Action(self.name, *limits, safe="hold", initial=self.start, increment=self.increment)

    def state(self, resolution: float = 0.0) -> State:
        """The joint's position, read in steps of `resolution`. It starts near `start`."""
        ends = (self.start + side * self.increment / 2 for side in (-1, 1))
        low, high = (float(clip(end, self.low, self.high)) for end in ends)
        return State(f"{self.joint}_pos", self.unit, start=(low, high), resolution=resolution)


def length(vector: Sequence[Value]) -> Value:
    """The Euclidean norm."""
    return sqrt(_dot(vector, vector))


def damped_least_squares(
    jacobian: Mapping[str, Sequence[Value]], error: Sequence[Value], damping: float
) -> dict[str, Value]:
    """By joint, the motion dq = J' (J J' + damping² I)^-1 error that takes a point along `error`.

    `jacobian` holds a column of three for each joint. `error` and `damping` are in m. Directions
    in which a radian moves the point by less than `damping` are given up, so dq stays bounded.
    """
    rows = [[column[i] for column in jacobian.values()] for i in range(3)]
    gram = [[_dot(rows[min(i, j)], rows[max(i, j)]) for j in range(3)] for i in range(3)]
    for i in range(3):
        gram[i][i] = gram[i][i] + damping**2
    adjugate = [_cross(gram[i - 2], gram[i - 1]) for i in range(3)]
    pull = [_dot(row, error) / _dot(gram[0], adjugate[0]) for row in adjugate]
    return {joint: _dot(column, pull) for joint, column in jacobian.items()}


def scaled_to_fit(changes: Mapping[str, Value], servos: Sequence[Servo]) -> dict[str, Value]:
    """`changes` by servo name, all shrunk alike until each is within its increment.

    Clipping them one by one would bend the tip's path. A servo that is left out gets 0.
    """
    shares = [abs(changes[each.name]) / each.increment for each in servos if each.name in changes]
    excess = reduce(maximum, shares, 1.0)
    return {
        each.name: changes[each.name] / excess if each.name in changes else 0.0 for each in servos
    }


def _dot(a: Sequence[Value], b: Sequence[Value]) -> Value:
    return sum(x * y for x, y in zip(a, b, strict=True))


def _cross(a: Sequence[Value], b: Sequence[Value]) -> list[Value]:
    return [a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)]
