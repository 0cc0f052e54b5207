"""Actuator models in an exported MJCF, as the `position` actuators that come nearest to them.

The simulators drive their joints with motors, to which a user could send no position targets.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from sim2real.actuators import BusServo, PdMotor
from sim2real.actuators.position import PositionActuator
from sim2real.env import Env, Mjcf
from sim2real.env.mjcf.model import names


@dataclass
class ExportedServos:
    """What becomes of an env's actuator models at some values."""

    actuators: dict[int, PositionActuator] = field(default_factory=dict)
    """By the index of the actuator."""
    written: dict[str, Any] = field(default_factory=dict)
    """The model's parameters that those set."""
    held: set[str] = field(default_factory=set)
    """The env's parameters that those stand for."""
    motors: list[str] = field(default_factory=list)
    """The joints that take torques, since no position actuator stands for their model."""

    @classmethod
    def of(cls, env: Env, values: Mapping[str, Any]) -> Self:
        """From a number or a column for each of the env's parameters, with the tie resolved."""
        found = cls()
        if not isinstance(mjcf := env.physics, Mjcf):
            return found
        for servo in mjcf.servos.driven:
            own = {each.name: values[servo.prefix + each.name] for each in servo.model.parameters()}
            model = servo.model
            plain = (
                model.as_position_actuator(own) if isinstance(model, BusServo | PdMotor) else None
            )
            if plain is None:
                found.motors.append(servo.name)
                continue
            found.actuators[servo.actuator] = plain
            found.held |= {servo.prefix + name for name in plain.holds}
            actuator = names(mjcf.model, "actuator")[servo.actuator]
            for key in "kp", "kv", "force_limit":
                found.written[f"actuator.{actuator}.{key}"] = getattr(plain, key)
            damping = f"joint.{servo.name}.damping"
            found.written[damping] = values[damping] + plain.damping
        return found
