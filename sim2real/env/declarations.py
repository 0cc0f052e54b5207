"""The parts from which an env is declared."""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

from sim2real.domain.parameter import check_numbers, check_unit
from sim2real.env.levels import nearest, spelled_out
from sim2real.errors import require
from sim2real.math import Value, clip

USER_PACKAGE = "sim2real_user_"
"""How the packages begin that users' files are loaded into."""

Span: TypeAlias = float | tuple[float, float]
"""A fixed number, or (low, high) to draw from uniformly."""


def ends(span: Span) -> tuple[float, float]:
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

    `rate_of` names the state of which this is the time derivative. Such a state is derived by the
    velocity filter unless `measured=True`. Any other state is measured, or with `measured=False`
    hidden from task and policy. `noise` (a deviation per reading) and `resolution` (an encoder
    step) are the nominal values of the parameters `<name>_noise` and `<name>_resolution`.
    With `logged=False` it follows from the others: logs need not hold it, and no fit compares it.
    """

    name: str
    unit: str = ""
    _: KW_ONLY
    start: Span = 0.0
    rate_of: str | None = None
    measured: bool | None = None
    noise: float = 0.0
    resolution: float = 0.0
    logged: bool = True

    def __post_init__(self) -> None:
        check_unit(self.name, self.unit, "Give a start as start=.")
        _store_span(self, "start")
        if self.measured is None:
            object.__setattr__(self, "measured", self.rate_of is None)
        require(
            self.measured or not (self.noise or self.resolution),
            f"{self.name} is not measured, so it has no noise or resolution. "
            "Give them to the state that is, or set measured=True.",
        )


@dataclass(frozen=True)
class Action:
    """One command to the robot, always within [low, high].

    With `increment`, a policy gives a change of at most that size per step. `slew` limits the
    change per second. `safe` is what a robot gets when an episode ends: a value, "hold" for the
    last command, or "stop" for the adapter's own stop. `initial` is the command in force before the
    first step, by default the safe value. `noise` is the nominal value of `<name>_noise`.
    `levels`, a list or a count of evenly spaced ones, are all that a discrete action is ever sent.
    """

    name: str
    low: float
    high: float
    unit: str = ""
    _: KW_ONLY
    safe: float | Literal["hold", "stop"]
    initial: float | None = None
    increment: float | None = None
    slew: float | None = None
    noise: float = 0.0
    levels: int | Sequence[float] | None = None

    def __post_init__(self) -> None:
        name, low, high = self.name, self.low, self.high
        check_unit(name, self.unit, "Give what is safe as safe=.")
        check_numbers(name, {"low": low, "high": high})
        require(low < high, f"the limits of {name} must be low < high.")
        if isinstance(self.safe, str):
            require(self.safe in ("hold", "stop"), 'safe must be a number, "hold" or "stop".')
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
            object.__setattr__(self, "levels", spelled_out(name, self.levels, low, high))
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
        """The nearest level, if it has any."""
        return nearest(command, self.choices) if self.choices else command

    @property
    def bounds(self) -> tuple[float, float]:
        """What a policy may ask for."""
        return (-self.increment, self.increment) if self.increment else (self.low, self.high)

    def command(self, request: Value, previous: Value, dt: Value) -> Value:
        """What is sent when a policy asks for `request`, `dt` seconds after `previous`."""
        command = clip(request, *self.bounds)
        if self.increment:
            command = clip(previous + command, self.low, self.high)
        if self.slew:
            command = clip(command, previous - self.slew * dt, previous + self.slew * dt)
        return self.rounded(command)


@dataclass(frozen=True)
class Input:
    """A known value, such as a goal. It is drawn once per episode, or anew `every` so many s."""

    name: str
    value: Span
    unit: str = ""
    _: KW_ONLY
    every: float | None = None

    def __post_init__(self) -> None:
        check_unit(self.name, self.unit, "Give a range as one argument, (low, high).")
        _store_span(self, "value")
        require(self.every is None or self.every > 0, f"every of {self.name} must be above 0.")


@dataclass(frozen=True)
class Controller:
    """A hand-written policy `law(observation, gains)`. A learner can tune its gains."""

    law: Callable[..., Any]
    gains: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_numbers("the controller's gains", self.gains)


class Plant(Protocol):
    """The physics of a twin. The library adds delay, noise, encoders and the velocity filter."""

    def reset(self, state: Mapping[str, float]) -> Mapping[str, float] | None:
        """It may return the state that it has taken, if it computes some of it, as of sensors."""

    def advance(self, drive: Mapping[str, float], dt: float) -> Mapping[str, float]:
        """The state after `dt` seconds under `drive`: the applied actions and the inputs."""


@dataclass(frozen=True)
class Twin:
    """A held-out simulator that stands in for the robot.

    `parameters` are its hidden values; the rest are nominal. `plant` builds another engine from
    all the values. Without one, the twin integrates the env's own equations in float64.
    """

    parameters: Mapping[str, float]
    plant: Callable[[Mapping[str, float]], Plant] | None = None

    def __post_init__(self) -> None:
        check_numbers("the twin", self.parameters)

    @property
    def sources(self) -> list[Path]:
        """The file that defines the plant, then the others that its env folder has imported."""
        home = inspect.getmodule(getattr(self.plant, "func", self.plant))  # a partial has `func`
        if home is None or not getattr(home, "__file__", None):
            return []
        package = home.__name__.partition(".")[0]
        loaded = sorted(sys.modules) if package.startswith(USER_PACKAGE) else []
        names = [n for n in loaded if n.startswith(f"{package}.") and n != f"{package}.env"]
        files = [home.__file__, *(sys.modules[name].__file__ for name in names)]
        return [Path(file) for file in dict.fromkeys(files) if file]
