"""The part of an actuator model that MuJoCo's own `position` actuator can hold."""

from typing import NamedTuple


class PositionActuator(NamedTuple):
    """The torque `clip(kp * error - kv * speed, ±force_limit) - damping * speed`, in SI units."""

    kp: float
    kv: float
    force_limit: float
    damping: float
    holds: tuple[str, ...]
    """The fields of the model that these numbers, or the joint's, stand for."""
