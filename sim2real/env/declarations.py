"""The parts from which an env is declared."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

from sim2real.base.fields import check_fields
from sim2real.domain.parameter import check_numbers, check_unit
from sim2real.env.levels import nearest, resolve_levels
from sim2real.errors import require
from sim2real.math import Value, clip

Span: TypeAlias = float | tuple[float, float]
"""A fixed number, or (low, high) to draw from uniformly."""


def ends(span: Span) -> tuple[float, float]:
    """A span's low and high end, which are equal for a fixed number."""
    low, high = span if isinstance(span, Iterable) else (span, span)
    return float(low), float(high)


def _store_span(owner: Any, key: str) -> None:
    span = getattr(owner, key)
    require(
        np.shape(span) in ((), (2,)) and 0 <= ends(span)[1] - ends(span)[0] < np.inf,
        f"the {key} of {owner.name} must be a finite number or (low, high), not {span!r}.",
    )
    object.__setattr__(owner, key, ends(span) if np.shape(span) else float(span))


@dataclass(frozen=True)
class State:
    """One number of the robot's state.

    Raises:
        InputError: If `start` is no finite number or rising pair, `unit` is not text, or a state
            that is not measured has noise, a resolution, a bias or a delay.
    """

    name: str
    """What functions read it as (`s.<name>`), and its column in logs."""
    unit: str = ""
    """A label such as "rad", for tables and plots."""
    _: KW_ONLY
    start: Span = 0.0
    """Its value at the start of a simulated episode: a number, or (low, high) to draw from
    uniformly."""
    rate_of: str | None = None
    """The name of the state whose time derivative this is. Unless it is `measured`, the velocity
    filter derives it from that state's readings."""
    measured: bool | None = None
    """Whether a robot reads it; by default, unless it has a `rate_of`. A state that is neither
    measured nor derived is hidden from the policy, and a task reads it through `s.true`."""
    noise: float = 0.0
    """The standard deviation of normal noise on each reading, in `unit`. It is the nominal value of
    the parameter `<name>_noise`."""
    resolution: float = 0.0
    """The encoder's step in `unit`, applied after the noise; 0 is none. It is the nominal value of
    the parameter `<name>_resolution`."""
    bias: float = 0.0
    """A constant error of each reading, in `unit`. It is the nominal value of the parameter
    `sensor.<name>.bias`."""
    delay: float = 0.0
    """How old each reading is, from 0 to 2 s, interpolated between the times of readings. It is the
    nominal value of the parameter `sensor.<name>.delay`."""
    logged: bool = True
    """False for a state that follows from the others: logs need not hold it, and no fit compares
    it."""

    def __post_init__(self) -> None:
        check_unit(self.name, self.unit, "Give a start as start=.")
        check_fields(self.name, self)
        _store_span(self, "start")
        if self.measured is None:
            object.__setattr__(self, "measured", self.rate_of is None)
        require(
            self.measured or not (self.noise or self.resolution or self.bias or self.delay),
            f"{self.name} is not measured, so it has no noise, resolution, bias or delay. "
            "Give them to the state that is, or set measured=True.",
        )


@dataclass(frozen=True)
class Action:
    """One command to the robot. Simulators, targets and exports all apply its limits alike.

    Raises:
        InputError: If the limits are not finite and rising, `safe` or `initial` lies outside them
            or is no level, "hold" or "stop" comes without `initial`, `increment` or `slew` is not
            above 0, or the levels are unusable.
    """

    name: str
    """What functions read it as (`s.<name>`), and its column in logs."""
    low: float
    """The lowest command, in `unit`."""
    high: float
    """The highest command, in `unit`."""
    unit: str = ""
    """A label such as "V", for tables and plots."""
    _: KW_ONLY
    safe: float | Literal["hold", "stop"]
    """What a robot gets when an episode ends or a fault occurs: a value, "hold" for the last
    command, or "stop" for the adapter's own stop. 0 suits a motor, but moves a position servo."""
    initial: float | None = None
    """The command in force before the first step, with which the delay line starts filled. By
    default it is the safe value."""
    increment: float | None = None
    """If given, a policy gives changes of the command, of at most this size a step, in `unit`."""
    slew: float | None = None
    """The largest change of the command, in `unit` per second."""
    noise: float = 0.0
    """The standard deviation of normal noise on the applied action, in `unit`, drawn per control
    step. It is the nominal value of the parameter `<name>_noise`."""
    levels: int | Sequence[float] | None = None
    """The only values that a discrete action is sent: a list of 2 to 64 numbers within the limits,
    or a count of evenly spaced ones from `low` to `high`. A request is rounded to the nearest;
    delay and noise act after that. `safe` and `initial` must be among them, and there can be no
    `increment` or `slew`."""

    def __post_init__(self) -> None:
        name, low, high = self.name, self.low, self.high
        check_unit(name, self.unit, "Give what is safe as safe=.")
        check_numbers(name, {"low": low, "high": high})
        check_fields(name, self, but="levels")
        require(low < high, f"the limits of {name} must be low < high.")
        if isinstance(self.safe, str):
            require(self.initial is not None, f"{name} needs initial=, its command at the start.")
        else:
            check_numbers(name, {"safe": self.safe})
            if self.initial is None:
                object.__setattr__(self, "initial", self.safe)
        for key, value in {"safe": self.safe, "initial": self.initial}.items():
            inside = value is None or isinstance(value, str) or low <= value <= high
            require(inside, f"{key}={value} of {name} must lie within [{low}, {high}].")
        for key, limit in {"increment": self.increment, "slew": self.slew}.items():
            require(limit is None or limit > 0, f"{key} of {name} must be above 0.")
        if self.levels is not None:
            object.__setattr__(self, "levels", resolve_levels(name, self.levels, low, high))
            require(
                not (self.increment or self.slew),
                f"{name} jumps between its levels, so it can have no increment or slew. Drop "
                "those from its Action, or leave it continuous.",
            )
            for key, value in {"safe": self.safe, "initial": self.initial}.items():
                require(
                    isinstance(value, str) or value in self.choices,
                    f"{key}={value} of {name} is sent too, so it must be one of the levels "
                    f"{list(self.choices)}. List it among them.",
                )

    @property
    def choices(self) -> tuple[float, ...]:
        """The levels in rising order, or none for a continuous action."""
        return self.levels if isinstance(self.levels, tuple) else ()

    def rounded(self, command: Value) -> Value:
        """The level nearest to `command`, or for a continuous action `command` itself."""
        return nearest(command, self.choices) if self.choices else command

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the most that a policy may ask for: the limits, or ± `increment`."""
        return (-self.increment, self.increment) if self.increment else (self.low, self.high)

    def command(self, request: Value, previous: Value, dt: Value) -> Value:
        """Apply the limits, increment, slew limit and levels to a policy's request.

        Args:
            request: What the policy gave, which is a change if the action has an `increment`.
            previous: The command before this one.
            dt: The time since then, in s.

        Returns:
            The absolute command to send. Numbers, arrays and signals all work.
        """
        command = clip(request, *self.bounds)
        if self.increment:
            command = clip(previous + command, self.low, self.high)
        if self.slew:
            command = clip(command, previous - self.slew * dt, previous + self.slew * dt)
        return self.rounded(command)


@dataclass(frozen=True)
class Input:
    """A known value, such as a goal, that dynamics and task can read.

    Inputs are never inferred, tuned or delayed, and policies that are compared get the same draws.

    Raises:
        InputError: If `value` is no finite number or rising pair, or `every` is not above 0.
    """

    name: str
    """What functions read it as (`s.<name>`), and its column in logs."""
    value: Span
    """A number, or (low, high) to draw from uniformly, in `unit`."""
    unit: str = ""
    """A label such as "m", for tables and plots."""
    _: KW_ONLY
    every: Span | None = None
    """The time between draws in s, rounded to control steps: a number, or (low, high) to draw it
    anew each time. Inputs with the same `every` change together. By default, once an episode."""

    def __post_init__(self) -> None:
        check_unit(self.name, self.unit, "Give a range as one argument, (low, high).")
        check_fields(self.name, self)
        _store_span(self, "value")
        if self.every is not None:
            _store_span(self, "every")
            require(ends(self.every)[0] > 0, f"every of {self.name} must be above 0.")


@dataclass(frozen=True)
class Controller:
    """A hand-written policy, whose gains a learner can tune.

    `[learner.cma] controller = "<name>"` tunes it, and `sim2real.policies.Formula.of(env, name)` is
    the policy as written.

    Raises:
        InputError: If a gain is not one finite number.
    """

    law: Callable[..., Any]
    """`law(o, k)` reads the observation's entries from `o` and the gains from `k`. It returns the
    action, or several by name. It is traced like a task function."""
    gains: Mapping[str, float] = field(default_factory=dict)
    """The initial gains by name. None may be named like an entry of the observation."""

    def __post_init__(self) -> None:
        if isinstance(self.gains, Mapping):
            check_numbers("the controller's gains", self.gains)
        check_fields("the controller", self)
