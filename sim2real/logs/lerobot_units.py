"""LeRobot's units of position, for its data sets and its robots alike."""

from math import pi
from typing import Literal, TypeAlias

Mode: TypeAlias = Literal["degrees", "range_m100_100", "range_0_100"]
"""The values of LeRobot's `MotorNormMode`."""
TRAVEL_TOLERANCE = 0.1
"""A calibrated travel may differ from the model's range by this share without a warning."""


def to_joint(mode: Mode, limits: tuple[float, float] | None) -> tuple[float, float] | None:
    """The scale and the offset that turn LeRobot's number into a joint's position in rad or m.

    Degrees count from the middle of the calibrated travel, which is taken as the model's zero. The
    other modes are shares of that travel, which is taken to be the joint's `limits` in the model.
    Without limits they have no conversion, and the result is None.
    """
    if mode == "degrees":
        return pi / 180, 0.0
    if limits is None:
        return None
    low, high = limits
    if mode == "range_0_100":
        return (high - low) / 100, low
    return (high - low) / 200, (low + high) / 2
