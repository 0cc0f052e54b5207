"""What a legged robot needs to follow a commanded velocity: its base, its legs and a gait.

The functions take a task's signals `s` or `s.true`, and numbers and arrays alike.
`envs/quadruped/env.py` shows all of them in use.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, reduce
from typing import TypeAlias

from sim2real.base.fields import check_fields
from sim2real.env import Action, Mjcf, Names
from sim2real.math import Value, cos, maximum, pi, sin
from sim2real.tasks.vectors import cross

__all__ = ["Base", "Foot", "Gait", "Joint", "mean_square"]

Readings: TypeAlias = Names | Mapping[str, Value]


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

    def relative(self, s: Readings, point: Sequence[Value]) -> list[Value]:
        """A `point` of the world in the base's frame, in m. It needs `s.true` for `s`."""
        return self._own_frame(s, [x - s[k] for x, k in zip(point, self.position, strict=True)])

    def random_heading(self, s: Names, u: Names) -> dict[str, Value]:
        """An `Env.start` that turns the drawn orientation in `s` about the vertical, by `u`."""
        names = [f"{self.joint}_q{axis}" for axis in "wxyz"]
        (w, x, y, z), c, k = (s[name] for name in names), cos(pi * u.heading), sin(pi * u.heading)
        turned = [c * w - k * z, c * x - k * y, c * y + k * x, c * z + k * w]
        return dict(zip(names, turned, strict=True))

    def _own_frame(self, s: Readings, v: Sequence[Value]) -> list[Value]:
        """A vector of the world in the base's frame. The quaternion may be of any size."""
        w, *u = (s[f"{self.joint}_q{axis}"] for axis in "wxyz")
        scale = 2 / (w * w + sum(x * x for x in u))
        t = [scale * x for x in cross(v, u)]
        return [a + w * b + c for a, b, c in zip(v, t, cross(t, u), strict=True)]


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


@dataclass(frozen=True)
class Gait:
    """A rhythm of steps, in which each foot swings for half of a stride and stands for the rest."""

    model: Mjcf
    """The env's model, whose start pose is the robot at rest."""
    base: Base
    """The robot's base."""
    feet: Sequence[Foot]
    """The feet that step."""
    _: KW_ONLY
    frequency: float
    """Strides per second."""
    lift: float
    """The top of a foot's swing, in m."""

    def __post_init__(self) -> None:
        check_fields("the gait", self)

    def clock(self, s: Names, phase: float = 0.0) -> tuple[Value, Value]:
        """The sine and cosine of the stride's angle at the time in `s`, less a share `phase`."""
        angle = 2 * pi * (self.frequency * s.time - phase)
        return sin(angle), cos(angle)

    def clearances(self, s: Names) -> list[Value]:
        """The true height of each foot's sole above the floor, in m, from a task's `s`."""
        return [self.base.height(s.true, self._centre(f, s.true)) - f.radius for f in self.feet]

    def lift_errors(self, s: Names) -> list[Value]:
        """Each foot's height less that of a sine's arch, as a share of `lift`, from `s`."""
        wanted = (maximum(self.clock(s, foot.phase)[0], 0.0) for foot in self.feet)
        return [h / self.lift - arch for h, arch in zip(self.clearances(s), wanted, strict=True)]

    def placement_errors(
        self, s: Names, forward: Value, sideways: Value, turn: Value
    ) -> list[Value]:
        """How far each foot is from its place, along the base's x and y, as a share of `lift`.

        By Raibert's rule, a foot lands as far ahead of where it stands at rest as it lifts behind.

        Args:
            s: A task's signals.
            forward: The commanded velocity along the base's x, in m/s.
            sideways: That along its y.
            turn: That about its z, in rad/s.
        """
        errors = []
        for foot, (x, y, _) in zip(self.feet, self._places, strict=True):
            ahead = -self.clock(s, foot.phase)[1] / (4 * self.frequency)
            wanted = x + ahead * (forward - turn * y), y + ahead * (sideways + turn * x)
            found = self.base.relative(s.true, self._centre(foot, s.true))
            errors += [(found[k] - wanted[k]) / self.lift for k in (0, 1)]
        return errors

    def lowest_hip(self, s: Names) -> Value:
        """The least true height of the base over any foot's place at rest, in m, from `s`.

        It is low when the robot sits or kneels, which simulations with only feet do not show.
        """
        down = self.base.gravity(s.true)
        drops = (down[0] * x + down[1] * y for x, y, _ in self._places)
        return self.base.height(s.true) - reduce(maximum, drops)

    @cached_property
    def _places(self) -> list[list[Value]]:
        """Each foot's centre in the base's frame, in the model's start pose."""
        start = {name: self.model.start(name) for name in self.model.channels}
        return [self.base.relative(start, self._centre(foot, start)) for foot in self.feet]

    def _centre(self, foot: Foot, s: Readings) -> list[Value]:
        return self.model.point(foot.body, foot.offset).position(s)


def mean_square(values: Iterable[Value]) -> Value:
    """The mean of the squares of `values`, so that a cost does not grow with their number."""
    squares = [x * x for x in values]
    return sum(squares) / len(squares)
