"""A bus servo, such as a Dynamixel or a Feetech: its firmware, its motor and its gearbox."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from sim2real.actuators.position import PositionActuator
from sim2real.actuators.settings import Setting, current, declared
from sim2real.base.fields import check_fields
from sim2real.domain import Parameter
from sim2real.env import ActuatorModel, JointDrive, Names, State
from sim2real.math import Value, clip, exp, maximum, minimum, where

UNITS = {
    "kp": "1/rad",
    "kd": "s/rad",
    "voltage": "V",
    "torque_constant": "N m/A",
    "resistance": "ohm",
    "supply_resistance": "ohm",
    "armature": "kg m^2",
    "damping": "N m s/rad",
    "friction": "N m",
    "drive_friction": "",
    "backdrive_friction": "",
    "stiction": "N m",
    "drive_stiction": "",
    "backdrive_stiction": "",
    "stribeck_speed": "rad/s",
    "backlash": "rad",
}

TOUCHING = 0.99
"""The teeth touch from this share of the way to their flank, so that rounding cannot part them."""


@dataclass(frozen=True, kw_only=True)
class BusServo(ActuatorModel):
    """A geared DC motor under the position loop of its own firmware.

    The duty cycle is `kp * (target - position) - kd * speed`, within ±1, and the motor gives
    `torque_constant / resistance * (voltage * duty - torque_constant * speed)`. The gearbox's dry
    friction is a constant plus a share of that torque, and is higher at rest. All values are those
    at the output shaft, and replace a joint's own armature, damping and friction loss.

    Each number is the nominal value of a parameter of its name. `kp`, `kd` and `voltage` may
    instead be functions of the signals, such as `lambda s: s.supply`.

    Raises:
        InputError: If a value is negative, or `torque_constant`, `resistance` or `stribeck_speed`
            is 0.
    """

    kp: Setting
    """The duty cycle per error, in 1/rad. It is not the number in the servo's register."""
    kd: Setting = 0.0
    """The duty cycle per speed, in s/rad."""
    voltage: Setting
    """The supply, in V."""
    torque_constant: float
    """In N m/A, and so also the back-EMF in V s/rad. About stall torque over stall current."""
    resistance: float
    """In ohm. About the voltage over the stall current."""
    supply_resistance: float = 0.0
    """Of the battery and the wires, in ohm. They carry `duty` times the motor's current, so this
    adds `supply_resistance * duty**2` to `resistance`. Servos do not sag each other's supply."""
    armature: float
    """The rotor's inertia times the square of the gear ratio, in kg m^2."""
    damping: float = 0.0
    """Viscous friction, in N m s/rad."""
    friction: float = 0.0
    """Dry friction without load, in N m."""
    drive_friction: float = 0.0
    """Further friction while the motor drives the load, as a share of its torque. The gearbox's
    efficiency is `1 - drive_friction`."""
    backdrive_friction: float = 0.0
    """Further friction while the load drives the motor, as a share of the motor's torque. The
    efficiency is then `1 / (1 + backdrive_friction)`."""
    stiction: float = 0.0
    """What `friction` gains at rest, in N m."""
    drive_stiction: float = 0.0
    """What `drive_friction` gains at rest."""
    backdrive_stiction: float = 0.0
    """What `backdrive_friction` gains at rest."""
    stribeck_speed: float = 0.2
    """In rad/s. Those three gains fade by `exp(-(speed / stribeck_speed)**2)`."""
    backlash: float | None = None
    """The whole play between motor and output, in rad. Any number, even 0, adds the hidden state
    `play`: how far the motor is ahead. The encoder is on the output."""
    enabled: Callable[[Names], Any] | None = None
    """`enabled(s)` is 1 while the torque is on, and 0 while it is off and the motor neither drives
    nor brakes. By default it is on."""

    def __post_init__(self) -> None:
        check_fields("the servo", self)
        self.parameters()

    def parameters(self, prefix: str = "") -> list[Parameter]:
        return declared(self, UNITS, ("torque_constant", "resistance", "stribeck_speed"), prefix)

    def states(self, prefix: str = "") -> list[State]:
        return [] if self.backlash is None else [State(f"{prefix}play", "rad", measured=False)]

    def joint(self, p: Names, prefix: str = "") -> dict[str, Value]:
        own = {"armature": "armature", "damping": "damping", "frictionloss": "friction"}
        return {attribute: p[prefix + name] for attribute, name in own.items()}

    def as_position_actuator(self, p: Mapping[str, float]) -> PositionActuator | None:
        """Its firmware and motor at the parameters `p`, or None if they follow signals."""
        if not {"kp", "kd", "voltage"} <= p.keys():
            return None
        per_volt = p["torque_constant"] / p["resistance"]
        stall, back_emf = per_volt * p["voltage"], per_volt * p["torque_constant"]
        holds = "kp", "kd", "voltage", "torque_constant", "resistance", "friction"
        return PositionActuator(stall * p["kp"], stall * p["kd"], stall, back_emf, holds)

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
        k, rates = current(self, s, p, prefix), {}
        duty = clip(k.kp * (target - s[position]) - k.kd * s[speed], -1, 1)
        resistance = k.resistance + k.supply_resistance * duty**2
        per_volt = k.torque_constant / resistance * (1 if k.enabled is None else k.enabled)
        stalled, brake = per_volt * k.voltage * duty, per_volt * k.torque_constant
        motor = stalled - brake * s[speed]

        constant, driving, backdriven = _friction(k, s[speed])
        # What reaches the output while it turns forwards, and backwards. At rest, any in between.
        forwards = motor - constant - where(motor > 0, driving, -backdriven) * motor
        backwards = motor + constant + where(motor > 0, backdriven, -driving) * motor

        if k.backlash is not None:
            # Between the flanks the motor has no load, and runs at the speed where it has no torque
            # left. A flank can only push.
            idle = constant / maximum(1 - driving, 1e-6)
            free_speed = (stalled - clip(stalled, -idle, idle)) / maximum(brake, 1e-12)
            play, half = s[f"{prefix}play"], k.backlash / 2
            ahead = play + step * (free_speed - s[speed])
            rates[f"{prefix}play"] = (clip(ahead, -half, half) - play) / step
            pushes = maximum(play, ahead) >= TOUCHING * half
            pulls = minimum(play, ahead) <= -TOUCHING * half
            forwards, backwards = (where(x > 0, pushes, pulls) * x for x in (forwards, backwards))
        return JointDrive((backwards + forwards) / 2, (backwards - forwards) / 2, rates)


def _friction(k: SimpleNamespace, speed: Value) -> tuple[Value, Value, Value]:
    """At this speed: the constant, and the shares while driving and while being driven."""
    at_rest = exp(-((speed / k.stribeck_speed) ** 2))
    return (
        k.friction + at_rest * k.stiction,
        k.drive_friction + at_rest * k.drive_stiction,
        k.backdrive_friction + at_rest * k.backdrive_stiction,
    )
