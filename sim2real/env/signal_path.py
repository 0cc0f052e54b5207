"""What a simulated robot adds to its physics: a delay of the commands, and imperfect sensors.

The formulas are elementwise, so the kernel, the stepped simulator and the twin share them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim2real.math import Value, clip, floor, round, where

MAX_DELAY = 2.0
"""In seconds. It bounds the delay line, and catches a delay given in milliseconds."""


def split_delay(delay: Value, dt: Value) -> tuple[Value, Value]:
    """A delay in s as whole control steps of `dt` s, and the fraction of one more."""
    whole = floor(delay / dt)
    return whole, delay / dt - whole


def delayed(newer: Value, older: Value, fraction: Value, substep: Value, substeps: Value) -> Value:
    """The mean of the delayed command over one of a control step's integration `substeps`.

    `older` still acts for `fraction` of the control step, and `newer` for the rest.
    """
    return newer + clip(fraction * substeps - substep, 0.0, 1.0) * (older - newer)


class Sensor(NamedTuple):
    """The sensor of a measured state. Each field is a parameter."""

    noise: Value
    """The standard deviation of a reading's error."""
    resolution: Value
    """The encoder's step, or 0 for none."""
    bias: Value
    delay: Value
    """In s. The caller applies it, since it needs the past."""

    @staticmethod
    def names(state: str) -> list[str]:
        """The names of its parameters, in the order of its fields."""
        own = [f"sensor.{state}.{field}" for field in ("bias", "delay")]
        return [f"{state}_noise", f"{state}_resolution", *own]

    @classmethod
    def of(cls, state: str, parameters: Mapping[str, Value]) -> Sensor:
        """The sensor of `state`, from all of an env's parameters by name."""
        return cls(*(parameters[name] for name in cls.names(state)))

    @classmethod
    def table(cls, states: Sequence[str], parameters: Mapping[str, float]) -> NDArray[Any]:
        """(fields, states) numbers, so that `Sensor(*table)` reads all these states at once."""
        return np.array([cls.of(state, parameters) for state in states]).reshape(-1, 4).T

    def read(self, truth: Value, error: Value) -> Value:
        """The reading of a true value, given a normal draw of `error` with deviation `noise`."""
        reading, resolution = truth + self.bias + error, self.resolution
        if isinstance(resolution, float) and resolution == 0:
            return reading
        step = where(resolution > 0, resolution, 1.0)
        return where(resolution > 0, round(reading / step) * step, reading)


class SensorDelay:
    """The delays of n simulations' sensors in NumPy, whose readings are `dt` s apart."""

    def __init__(self, n: int, sensors: int, dt: float) -> None:
        self._dt, self._past = dt, np.zeros((1, n, sensors))  # newest first
        self._back, self._fraction = np.zeros((1, n, sensors), np.intp), np.zeros((n, sensors))

    def reset(self, lanes: NDArray[np.intp], truths: NDArray[Any], delays: NDArray[Any]) -> None:
        """Begin episodes in `lanes`, as if their (lanes, sensors) `truths` had always held."""
        self._back[0, lanes], self._fraction[lanes] = split_delay(delays, self._dt)
        if delays.any() and (more := self._back.max() + 2 - len(self._past)) > 0:
            self._past = np.pad(self._past, [(0, more), (0, 0), (0, 0)], "edge")
        self._past[:, lanes] = truths

    def __call__(self, truths: NDArray[Any]) -> NDArray[Any]:
        """What the sensors see at the next reading, when the (n, sensors) `truths` hold."""
        if len(self._past) == 1:
            return truths
        self._past[1:], self._past[0] = self._past[:-1], truths
        newer, older = (np.take_along_axis(self._past, self._back + k, 0)[0] for k in (0, 1))
        return newer + self._fraction * (older - newer)
