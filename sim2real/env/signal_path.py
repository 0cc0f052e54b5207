"""What lies between a policy and the physics, as formulas that every simulator and target share."""

from sim2real.math import Value, clip, floor, round, where

MAX_DELAY = 2.0
"""In seconds. It bounds the delay line, and catches a delay given in milliseconds."""

RUNAWAY = 1e12
"""A simulation has diverged when a state, command or reward is this large, or NaN."""


def split_delay(delay: Value, dt: Value) -> tuple[Value, Value]:
    """A delay as whole control steps and the fraction of one more."""
    whole = floor(delay / dt)
    return whole, delay / dt - whole


def delayed(newer: Value, older: Value, fraction: Value, substep: Value, substeps: Value) -> Value:
    """The mean of the delayed command over one integration substep.

    `older` still acts for `fraction` of the control step, and `newer` for the rest.
    """
    return newer + clip(fraction * substeps - substep, 0.0, 1.0) * (older - newer)


def quantised(reading: Value, resolution: Value) -> Value:
    """The nearest encoder step. A resolution of 0 leaves the reading as it is."""
    step = where(resolution > 0, resolution, 1.0)
    return where(resolution > 0, round(reading / step) * step, reading)


def filtered(velocity: Value, change: Value, lag: Value, dt: Value) -> Value:
    """The next output of the velocity filter, s / (lag s + 1) by backward differences."""
    return velocity * (lag / (lag + dt)) + change / (lag + dt)
