"""PD control of a motor with a torque-speed limit, as in the legs of a quadruped."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sim2real.actuators.position import PositionActuator
from sim2real.actuators.settings import Setting, current, declared
from sim2real.base.fields import check_fields
from sim2real.domain import Parameter
from sim2real.env import ActuatorModel, JointDrive, Names
from sim2real.math import Value, clip

UNITS = {
    "kp": "N m/rad",
    "kd": "N m s/rad",
    "max_torque": "N m",
    "max_speed": "rad/s",
    "stall_torque": "N m",
}


@dataclass(frozen=True, kw_only=True)
class PdMotor(ActuatorModel):
    """A motor that gives `kp * (target - position) - kd * speed`, as far as it can.

    The current limits that to ± `max_torque`, and the voltage to
    `stall_torque * (±1 - speed / max_speed)`. A joint keeps its own armature, damping and friction.

    Each number is the nominal value of a parameter of its name. `kp` and `kd` may instead be
    functions of the signals, such as `lambda s: s.stiffness`.

    Raises:
        InputError: If a value is negative, or a limit is 0.
    """

    kp: Setting
    """The position gain, in N m/rad."""
    kd: Setting
    """The velocity gain, in N m s/rad."""
    max_torque: float
    """The most torque at any speed, in N m."""
    max_speed: float
    """The speed without load, in rad/s. Beyond it the motor can only brake."""
    stall_torque: float | None = None
    """Where the torque-speed line meets zero speed, in N m. By default it is `max_torque`; a larger
    value keeps the full torque up to `max_speed * (1 - max_torque / stall_torque)`."""
    enabled: Callable[[Names], Any] | None = None
    """`enabled(s)` is 1 while the torque is on and 0 while it is off. By default it is on."""

    def __post_init__(self) -> None:
        check_fields("the motor", self)
        self.parameters()

    def parameters(self, prefix: str = "") -> list[Parameter]:
        return declared(self, UNITS, ("max_torque", "max_speed", "stall_torque"), prefix)

    def as_position_actuator(self, p: Mapping[str, float]) -> PositionActuator | None:
        """Its gains and limit at the parameters `p`, or None if they follow an env's signals."""
        if not {"kp", "kd"} <= p.keys():
            return None
        return PositionActuator(p["kp"], p["kd"], p["max_torque"], 0.0, ("kp", "kd", "max_torque"))

    def drive(
        self,
        s: Names,
        p: Names,
        *,
        target: Value,
        position: str,
        speed: str,
        step: float,
        prefix: str = "",
    ) -> JointDrive:
        k = current(self, s, p, prefix)
        stall = k.max_torque if k.stall_torque is None else k.stall_torque
        wanted, back_emf = k.kp * (target - s[position]) - k.kd * s[speed], s[speed] / k.max_speed
        possible = clip(wanted, stall * (-1 - back_emf), stall * (1 - back_emf))
        torque = clip(possible, -k.max_torque, k.max_torque)
        return JointDrive(torque if k.enabled is None else k.enabled * torque)
