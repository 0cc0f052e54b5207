"""Which motor of a LeRobot robot each of an env's signals belongs to, and in what unit."""

import json
from collections.abc import Collection, Mapping
from math import radians
from typing import Any, Literal, NamedTuple

import tomli_w
from pydantic import Field, field_validator

from sim2real.base.options import Options
from sim2real.env import Env
from sim2real.env.joints import JointSignal, joint_commands, joint_states, match_joints
from sim2real.errors import InputError, require, unknown
from sim2real.logs.lerobot_units import TRAVEL_TOLERANCE, Mode, to_joint
from sim2real.targets.lerobot.robots import Motor, motors


class JointMotor(Options):
    """How one of the env's joints is read from a motor. A text alone stands for `motor`.

    The joint's position is `sign` times the motor's, in rad or m, plus `offset`.
    """

    motor: str | None = Field(default=None, min_length=1)
    """LeRobot's name for it, without `.pos`. By default the one that matches the joint's."""
    sign: Literal[1, -1] = 1
    """-1 if the motor turns the other way. A share of the travel is then counted from its other
    end."""
    offset: float = 0.0
    """In rad or m. In degrees, it is the joint's position at the middle of the motor's calibrated
    travel, which is LeRobot's zero."""
    unit: Mode | float | None = None
    """By default the motor's norm mode; a robot that declares none needs this key. A `range_*` is
    a share of the joint's range in the model, as in a data set. A number is the rad or m of one
    of LeRobot's units, so 1 for radians."""

    @field_validator("unit")
    @classmethod
    def _positive(cls, unit: Mode | float | None) -> Mode | float | None:
        if isinstance(unit, float | int) and unit <= 0:
            raise ValueError("a number must be above 0. To turn the joint round, set sign = -1.")
        return unit


class Conversion(NamedTuple):
    """A joint's position or a signal is `scale * value + offset`, for LeRobot's value of `key`."""

    key: str
    scale: float
    offset: float

    def ours(self, value: float) -> float:
        return self.scale * value + self.offset

    def theirs(self, value: float) -> float:
        return (value - self.offset) / self.scale

    def of(self, signal: JointSignal) -> "Conversion":
        """The conversion to a signal of the joint that this one converts to."""
        if signal.interface == "velocity":
            stem, _, ending = self.key.rpartition(".")
            return Conversion(f"{stem}.{'dq' if ending == 'q' else 'vel'}", self.scale, 0.0)
        offset = (self.offset - signal.offset) / signal.scale
        return Conversion(self.key, self.scale / signal.scale, offset)


class JointMap:
    """An env's joints on a robot's motors. It does not touch the robot.

    Attributes:
        motors: All of the robot's motors, by LeRobot's key.
        joints: The conversion to each joint's position.
        limits: Each joint's range in the model, or None.
        readings: The conversion to each measured state.
        commands: The conversion to each action.
        warnings: Where a calibration contradicts the model.

    Raises:
        InputError: If a signal has no motor or no unit, or the table names what does not exist.
    """

    def __init__(self, env: Env, robot: Any, table: Mapping[str, JointMotor]) -> None:
        states, actions = _signals(env)
        self.limits = {s.joint: s.limits for s in (*actions.values(), *states.values())}
        for joint in table:
            require(joint in self.limits, f"joints: {unknown('joint', joint, self.limits)}")
        named, self.warnings = motors(robot), list[str]()
        self.motors = {motor.key: motor for motor in named.values()}
        entries = {joint: table.get(joint, JointMotor()) for joint in self.limits}
        names = _motor_names(entries, named)
        slides = {states[s.name].joint for s in env.measured if s.unit == "m"}
        self.joints = {
            joint: self._conversion(joint, entry, named[names[joint]], joint in slides)
            for joint, entry in entries.items()
        }
        self.readings = {name: self.joints[s.joint].of(s) for name, s in states.items()}
        self.commands = {name: self.joints[s.joint].of(s) for name, s in actions.items()}
        _check_keys(self.readings, robot.observation_features, "observation")
        _check_keys(self.commands, robot.action_features, "action")

    def _conversion(self, joint: str, entry: JointMotor, motor: Motor, slides: bool) -> Conversion:
        unit, limits = entry.unit or motor.mode, self.limits[joint]
        remedy = f"Set joints.{joint}.unit to the {'m' if slides else 'rad'} of one of its units"
        if unit is None:
            raise InputError(
                f'this robot does not declare the unit of {motor.key}. {remedy}, or to "degrees", '
                '"range_m100_100" or "range_0_100".'
            )
        if not isinstance(unit, str):
            return Conversion(motor.key, entry.sign * unit, entry.offset)
        found = None if slides and unit == "degrees" else to_joint(unit, limits)
        if found is None:
            lack = "slides" if unit == "degrees" else "has no range in the model"
            raise InputError(f"{motor.key} is in {unit}, but {joint} {lack}. {remedy}.")
        (scale, zero), centre = found, 0.0
        if limits and unit != "degrees":
            centre, width = sum(limits) / 2, limits[1] - limits[0]
            travel = width if slides or not motor.degrees else radians(motor.degrees)
            if abs(travel / width - 1) > TRAVEL_TOLERANCE:
                self.warnings.append(
                    f"{motor.key} is a share of a calibrated travel of {travel:.3g} rad, but the "
                    f"range of {joint} in the model is {width:.3g} rad, so its readings are off. "
                    "Mend that range, or calibrate again."
                    + " Or set use_degrees = true."
                    * (unit == "range_m100_100")
                )
        offset = centre + entry.sign * (zero - centre) + entry.offset
        return Conversion(motor.key, entry.sign * scale, offset)


def _signals(env: Env) -> tuple[dict[str, JointSignal], dict[str, JointSignal]]:
    """The joint of each measured state, and of each action."""
    states, actions = joint_states(env), joint_commands(env)
    for action in env.actions:
        require(
            actions[action.name].interface == "position" and action.safe == "hold",
            f"LeRobot takes joint positions, so the action {action.name} must be a position "
            'servo\'s target with safe="hold".',
        )
    for state in env.measured:
        require(
            state.name in states,
            f"LeRobot gives only joints' positions and speeds, and {state.name} is neither. "
            "Declare it with measured=False.",
        )
    return {state.name: states[state.name] for state in env.measured}, actions


def _motor_names(entries: Mapping[str, JointMotor], theirs: Collection[str]) -> dict[str, str]:
    """The motor of each joint. The error for a wrong or a missing name has a table to copy."""
    given = {joint: entry.motor for joint, entry in entries.items() if entry.motor}
    wrong = [joint for joint, name in given.items() if name not in theirs]
    free = [name for name in theirs if name not in given.values()]
    found = match_joints([joint for joint in entries if joint not in given], free)
    if not wrong and len(given | found) == len(entries):
        return given | found
    known = {joint: name for joint, name in (given | found).items() if joint not in wrong}
    problems = [f"{given[joint]!r} is no motor" for joint in wrong]
    if unmatched := [joint for joint in entries if joint not in given | found]:
        problems.append(f"no motor is named like {', '.join(unmatched)}")
    guesses = (name for name in theirs if name not in known.values())
    lines = []
    for joint, entry in entries.items():
        values = entry.model_dump(exclude_defaults=True)
        values["motor"] = known.get(joint) or next(guesses, "")
        inline = ", ".join(f"{key} = {json.dumps(value)}" for key, value in values.items())
        key = tomli_w.dumps({joint: 0}).removesuffix(" = 0\n")
        lines.append(f"{key} = {{ {inline} }}" + "  # a guess, by order" * (joint not in known))
    raise InputError(
        f"{', and '.join(problems)}. The robot's motors are {', '.join(theirs)}. Check this table, "
        "and put it into the study:\n\n[target.lerobot.joints]\n" + "\n".join(lines)
    )


def _check_keys(signals: Mapping[str, Conversion], features: Collection[str], kind: str) -> None:
    users: dict[str, str] = {}
    for name, (key, *_) in signals.items():
        require(
            key in features,
            f"{name} needs the {kind} {key}, which this robot lacks. Leave it out of the env's "
            f"{'actions' if kind == 'action' else 'measured states'}.",
        )
        first = users.setdefault(key, name)
        require(first == name, f"joints: {first} and {name} both use {key}. Give each its own.")
