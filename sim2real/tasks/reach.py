"""What an arm needs to bring its tip to a goal: servos, and resolved-rate control.

The functions take a task's signals, numbers and arrays alike. `Mjcf.point` gives the tip's position
and Jacobian, and `envs/arm/env.py` shows all of them in use.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import reduce

from sim2real.base.fields import check_fields
from sim2real.env import Action, State
from sim2real.math import Value, clip, maximum, sqrt
from sim2real.tasks.vectors import cross

__all__ = ["Servo", "damped_least_squares", "length", "scaled_to_fit"]


@dataclass(frozen=True)
class Servo:
    """A position servo on one joint, whose target a policy moves by small steps."""

    name: str
    """The name of the action, which is the servo's position target."""
    joint: str
    """The name of the joint. Its position is the state `<joint>_pos`."""
    low: float
    """The lowest target, in `unit`."""
    high: float
    """The highest target, in `unit`."""
    _: KW_ONLY
    start: float
    """The target before the first step, and the middle of the joint's start range."""
    increment: float
    """The most that a policy may move the target in one control step, in `unit`."""
    unit: str = "rad"
    """"rad" for a hinge, or "m" for a slide."""

    def __post_init__(self) -> None:
        check_fields(self.name, self)

    @property
    def action(self) -> Action:
        """The incremental `Action` for the env. It holds its position when an episode ends."""
        limits = self.low, self.high, self.unit
        return Action(self.name, *limits, safe="hold", initial=self.start, increment=self.increment)

    def state(self, resolution: float = 0.0) -> State:
        """The joint's position, for the env's `states`.

        Args:
            resolution: The encoder's step, in `unit`. 0 is none.

        Returns:
            The state `<joint>_pos`, which starts within half an increment of `start` and within the
            limits.
        """
        ends = (self.start + side * self.increment / 2 for side in (-1, 1))
        low, high = (float(clip(end, self.low, self.high)) for end in ends)
        return State(f"{self.joint}_pos", self.unit, start=(low, high), resolution=resolution)


def length(vector: Sequence[Value]) -> Value:
    """The Euclidean norm of a vector.

    Args:
        vector: Its entries, each a signal, a number or an array.

    Returns:
        The root of the sum of their squares, in their unit.
    """
    return sqrt(_dot(vector, vector))


def damped_least_squares(
    jacobian: Mapping[str, Sequence[Value]], error: Sequence[Value], damping: float
) -> dict[str, Value]:
    """The joint motion dq = J' (J J' + damping² I)^-1 error, which moves a point along `error`.

    Args:
        jacobian: By joint, its column d(x, y, z) / dq of J, in m/rad or m/m.
        error: The wanted displacement (x, y, z), in m.
        damping: In m. Directions in which a radian moves the point by less than this are given up,
            so dq stays bounded near a singularity.

    Returns:
        By joint, its motion in rad or m.
    """
    rows = [[column[i] for column in jacobian.values()] for i in range(3)]
    gram = [[_dot(rows[min(i, j)], rows[max(i, j)]) for j in range(3)] for i in range(3)]
    for i in range(3):
        gram[i][i] = gram[i][i] + damping**2
    adjugate = [cross(gram[i - 2], gram[i - 1]) for i in range(3)]
    pull = [_dot(row, error) / _dot(gram[0], adjugate[0]) for row in adjugate]
    return {joint: _dot(column, pull) for joint, column in jacobian.items()}


def scaled_to_fit(changes: Mapping[str, Value], servos: Sequence[Servo]) -> dict[str, Value]:
    """Shrink changes of targets by one common factor, until each is within its servo's increment.

    Clipping them one by one would bend the tip's path.

    Args:
        changes: By servo name, the wanted change of its target, in its unit.
        servos: The servos to command.

    Returns:
        A change for every servo, by name. One that `changes` leaves out gets 0.
    """
    shares = [abs(changes[each.name]) / each.increment for each in servos if each.name in changes]
    excess = reduce(maximum, shares, 1.0)
    return {
        each.name: changes[each.name] / excess if each.name in changes else 0.0 for each in servos
    }


def _dot(a: Sequence[Value], b: Sequence[Value]) -> Value:
    return sum(x * y for x, y in zip(a, b, strict=True))
