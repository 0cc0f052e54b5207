"""Telling from a LeRobot data set's numbers which unit they have, since it does not record that."""

from collections.abc import Sequence

import numpy as np

from sim2real.domain.space import Array

DEGREES_PER_COUNT = 360 / 4095
"""What one count of a 12-bit Feetech or Dynamixel encoder is in LeRobot's degrees."""
_TRAVELS = np.arange(500, 4096)
"""The counts that a joint's calibrated travel may have."""
_FEWEST_VALUES = 6


def possible_modes(joints: Sequence[Array]) -> tuple[list[str], str]:
    """Return the values of `lerobot_units` that the readings allow, and why if that is only one.

    `joints` are the measured positions of each joint but a gripper. From -100 to 100, a servo's
    count is 200 over its calibrated travel, which differs between joints. In degrees it does not.
    """
    levels = list(map(_levels, joints))
    largest = max((np.abs(each).max(initial=0.0) for each in levels), default=0.0)
    if largest > 100.01:
        return ["degrees"], f"they reach {largest:.4g}"
    moving = [each for each in levels if len(each) >= _FEWEST_VALUES]
    if len(moving) > 1:
        if all(_whole((each - each[0]) / DEGREES_PER_COUNT) for each in moving):
            return ["degrees"], "they move in an encoder's steps of 0.088"
        fits = list(map(_fitting_travels, moving))
        if all(map(np.any, fits)) and not np.all(fits, axis=0).any():
            return ["range_m100_100"], "each joint moves in encoder steps of a size of its own"
    return ["degrees", "range_m100_100", *["radians"] * bool(largest < 7)], ""


def calibrated_travel(values: Array) -> float | None:
    """Return the rad that -100 to 100 span, if a joint's readings move in an encoder's steps."""
    levels = _levels(values)
    if len(levels) < _FEWEST_VALUES or not (fits := _fitting_travels(levels)).any():
        return None
    return float(np.radians(_TRAVELS[fits.argmax()] * DEGREES_PER_COUNT))


def _levels(values: Array) -> Array:
    return np.unique(values[np.isfinite(values)])


def _fitting_travels(levels: Array) -> Array:
    """Whether each of `_TRAVELS` makes whole counts of readings from -100 to 100."""
    return _whole(np.outer(_TRAVELS, levels[:: len(levels) // 100 + 1] + 100) / 200)


def _whole(counts: Array) -> Array:
    """Whether all along the last axis are whole numbers, as far as float32 can tell."""
    return np.asarray((np.abs(counts - np.round(counts)) < 2e-3).all(axis=-1))
