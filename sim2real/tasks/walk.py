"""What a legged robot needs to follow a commanded velocity: its base, its legs and a gait.

The functions take a task's signals `s` or `s.true`, and numbers and arrays alike.
`envs/quadruped/env.py` shows all of them in use.
"""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass

from sim2real.base.fields import check_fields
from sim2real.env import Action, Mjcf, Names
from sim2real.math import Value, cos, maximum, pi, sin

__all__ = ["Base", "Foot", "Joint", "mean_square"]


@dataclass(frozen=True)
class Base:
    """A floating base, whose +x points forward and whose +z up."""

    joint: str
    """The name of its free joint."""
    floor: str
    """The name of the plane that it walks on, which passes through the world's origin."""

    def __post_init__(self) -> None:
        check_fields("the base", self)

    @property
    def position(self) -> list[str]:
        """The names of its x, y and z, which no sensor on the robot reads."""
        return [f"{self.joint}_{axis}" for axis in "xyz"]

    def gravity(self, s: Names) -> list[Value]:
        """Which way is down in the base's frame, by the orientation in `s`. Level is (0, 0, -1)."""
        return self._own_frame(s, [0.0, 0.0, -1.0])

    def spin(self, s: Names) -> list[Value]:
        """The angular velocity in `s` about the base's own axes, in rad/s, as a gyro reads it."""
        return [s[f"{self.joint}_w{axis}"] for axis in "xyz"]

    def velocity(self, s: Names) -> list[Value]:
        """The velocity along the base's own axes, in m/s. It needs `s.true` for `s`."""
        return self._own_frame(s, [s[f"{self.joint}_v{axis}"] for axis in "xyz"])

    def height(self, s: Names, point: Sequence[Value] | None = None) -> Value:
        """The distance from the floor, however that slopes, in m.

        Args:
            s: A task's `s.true`.
            point: The x, y and z of a point in the world. By default it is the base's origin.
        """
        x, _, z = point or [s[name] for name in self.position]
        slope = s[name] if (name := f"geom.{self.floor}.slope") in s else 0.0
        return z * cos(slope) - x * sin(slope)

    def random_heading(self, s: Names, u: Names) -> dict[str, Value]:
        """An `Env.start` that turns the drawn orientation in `s` about the vertical, by `u`."""
        names = [f"{self.joint}_q{axis}" for axis in "wxyz"]
        (w, x, y, z), c, k = (s[name] for name in names), cos(pi * u.heading), sin(pi * u.heading)
        turned = [c * w - k * z, c * x - k * y, c * y + k * x, c * z + k * w]
        return dict(zip(names, turned, strict=True))

    def _own_frame(self, s: Names, v: Sequence[Value]) -> list[Value]:
        """A vector of the world in the base's frame. The quaternion may be of any size."""
        w, *u = (s[f"{self.joint}_q{axis}"] for axis in "wxyz")
        scale = 2 / (w * w + sum(x * x for x in u))
        t = [scale * x for x in _cross(v, u)]
        return [a + w * b + c for a, b, c in zip(v, t, _cross(t, u), strict=True)]


@dataclass(frozen=True)
class Joint:
    """A leg's joint under position control, whose target a policy sets around a standing pose."""

    name: str
    """The name of the action, which is the position target."""
    joint: str
    """The name of the joint. Its states are `<joint>_pos` and `<joint>_vel`."""
    _: KW_ONLY
    home: float
    """Its position while standing, in `unit`."""
    reach: float
    """How far from there a target may lie, in `unit`."""
    unit: str = "rad"
    """"rad" for a hinge, or "m" for a slide."""

    def __post_init__(self) -> None:
        check_fields(self.name, self)

    @property
    def action(self) -> Action:
        """The `Action` for the env. When an episode ends, the robot is told to stand."""
        limits = self.home - self.reach, self.home + self.reach
        return Action(self.name, *limits, self.unit, safe=self.home)

    def offset(self, s: Names) -> Value:
        """Its position in `s`, less `home`."""
        return s[f"{self.joint}_pos"] - self.home

    def speed(self, s: Names) -> Value:
        """Its velocity in `s`."""
        return s[f"{self.joint}_vel"]


@dataclass(frozen=True)
class Foot:
    """A foot as a ball, with its place in a gait."""

    body: str
    """The name of the body that carries it."""
    offset: Sequence[float]
    """Its centre in that body's frame, in m."""
    _: KW_ONLY
    radius: float
    """From its centre to the floor while it stands, in m."""
    phase: float
    """The share of a stride after which it lifts. In a trot, diagonal pairs have 0 and 0.5."""

    def __post_init__(self) -> None:
        check_fields(f"the foot on {self.body}", self)

    def clearance(self, s: Names, model: Mjcf, base: Base) -> Value:
        """The height of its sole above the floor, in m.

        Args:
            s: A task's `s.true`.
            model: The env's model.
            base: The robot's base, which knows the floor.
        """
        return base.height(s, model.point(self.body, self.offset).position(s)) - self.radius

    def swing(self, strides: Value) -> Value:
        """How high it should be after so many `strides`: a sine's arch to 1, then 0 for as long."""
        return maximum(sin(2 * pi * (strides - self.phase)), 0.0)


def mean_square(values: Iterable[Value]) -> Value:
    """The mean of the squares of `values`, so that a cost does not grow with their number."""
    squares = [x * x for x in values]
    return sum(squares) / len(squares)


def _cross(a: Sequence[Value], b: Sequence[Value]) -> list[Value]:
    return [a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)]
