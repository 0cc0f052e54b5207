"""An env's twin as an arm of STS servos, which fall when their torque is off."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from math import ceil, dist, tau
from typing import Any, NamedTuple

from sim2real.base.seeds import stream
from sim2real.env import Env, Plant, Twin
from sim2real.errors import require
from sim2real.targets.lerobot.feetech import Servo
from sim2real.targets.lerobot.joints import Conversion, JointMap
from sim2real.targets.lerobot.robots import Motor
from sim2real.targets.plants import detailed, own_plant
from sim2real.targets.serving import PacedTwin, Serving

STEPS = 4096

SETTLE = 20
"""Seconds of simulated time in which the limp arm may come to rest, before it is served."""

STUCK_STEPS, STUCK_SECONDS = 8, 0.5
"""A limp arm that moves less than this stays put, since MuJoCo's soft friction lets it creep."""


class Axis(NamedTuple):
    """One servo. The conversions are from its encoder steps, and keyed by the env's signal."""

    servo: Servo
    state: Conversion | None
    action: Conversion | None


class TwinArm:
    """The twin behind one `Servo` for each motor. It begins limp, wherever it has fallen to.

    As after an earlier use, each servo still remembers a goal, the env's start, to which it jumps
    if its torque is just switched on. A motor that the env lacks has no load and no lag.

    Attributes:
        axes: By LeRobot's key.
        commands: The targets in force, by action.
        fallen: By key, the farthest that a joint has moved with its torque off, in rad.
        jump: The largest change of a servo's target in one frame, in rad.
    """

    def __init__(
        self, env: Env, values: Mapping[str, float], joints: JointMap, rate: float, seed: int
    ) -> None:
        self.axes = {key: _axis(env, joints, m, seed) for key, m in joints.motors.items()}
        self._limp: list[Axis] = []
        fine = detailed(env)
        substeps = ceil(max(fine.substeps, fine.readings_per_step) * fine.rate / rate)
        fine = replace(fine, rate=rate, substeps=substeps, sensor_rate=None, success_hold=0.0)
        build = env.twin and env.twin.plant
        plant = _Backdriven(build(values) if build else own_plant(fine, values), self._limp)
        served = replace(fine, twin=Twin({}, plant=lambda _: plant))
        self._paced = PacedTwin(served, values, Serving(lock_step=True), seed)
        self.commands = dict(self._paced.robot.commands)
        self._released: dict[str, int] = {}
        self._targets: dict[str, int] = {}
        self.fallen: dict[str, float] = {}
        self.jump = 0.0
        self._poses: deque[list[int]] = deque(maxlen=max(2, ceil(rate * STUCK_SECONDS)))
        for _ in range(ceil(SETTLE * rate)):
            if self._is_stuck():
                break
            self.advance()
        self.forget()

    def forget(self) -> None:
        """Count falls and jumps from now."""
        self._released, self.fallen, self.jump = {}, {}, 0.0

    def advance(self) -> None:
        """Simulate one frame with the servos' present registers, and update their positions."""
        self._limp.clear()
        for key, axis in self.axes.items():
            at, target = axis.servo["present_position"], axis.servo.target
            if target is None:
                moved = abs(at - self._released.setdefault(key, at)) * tau / STEPS
                self.fallen[key] = max(moved, self.fallen.get(key, 0.0))
                self._limp.append(axis)
                target = at
            else:
                self._released.pop(key, None)
                self.jump = max(self.jump, abs(target - self._targets[key]) * tau / STEPS)
            self._targets[key] = target
            if axis.action:
                self.commands[axis.action.key] = axis.action.ours(target)
        if len(self._limp) < len(self.axes):
            self._poses.clear()
        elif self._is_stuck():
            return
        self._paced.robot.commands = dict(self.commands)  # its delay line keeps each one
        self._paced.advance()
        signals = self._paced.robot.signals
        for key, (servo, state, _) in self.axes.items():
            step = state.theirs(signals[state.key]) if state else self._targets[key]
            servo["present_position"] = round(min(max(step, -32767), 32767))
        self._poses.append([axis.servo["present_position"] for axis in self.axes.values()])

    def _is_stuck(self) -> bool:
        poses = self._poses
        return len(poses) == poses.maxlen and dist(poses[0], poses[-1]) < STUCK_STEPS


class _Backdriven:
    """A plant in which the target of each `limp` axis follows its joint, and so gives no force."""

    def __init__(self, plant: Plant, limp: list[Axis]) -> None:
        self._plant, self._limp = plant, limp

    def reset(self, state: Mapping[str, float]) -> Mapping[str, float] | None:
        self._state = state
        return self._plant.reset(state)

    def advance(self, drive: Mapping[str, float], dt: float) -> Mapping[str, float]:
        free = {
            action.key: action.ours(state.theirs(self._state[state.key]))
            for _, state, action in self._limp
            if state and action
        }
        self._state = self._plant.advance({**drive, **free}, dt)
        return self._state


def _axis(env: Env, joints: JointMap, motor: Motor, seed: int) -> Axis:
    """A servo that is calibrated so that LeRobot reads the twin's joint as the study says."""
    low, high = _travel(joints, motor)
    # LeRobot's value at an encoder step.
    if motor.mode == "degrees":
        per_step, at_low = 360 / STEPS, -(high - low) / 2 * 360 / STEPS
    else:
        at_low = 0.0 if motor.mode == "range_0_100" else -100.0
        per_step = (100 - at_low) / (high - low)
    state, action = (
        next(
            (
                Conversion(name, each.scale * per_step, each.ours(at_low - low * per_step))
                for name, each in signals.items()
                if each.key == motor.key
            ),
            None,
        )
        for signals in (joints.readings, joints.commands)
    )
    require(state or not action, f"the twin needs {motor.key} among the env's measured states.")
    starts = {each.name: each.initial or 0.0 for each in env.actions}
    servo = make_servo(motor.bus, motor.name, low, high, seed)
    if action:
        servo["goal_position"] = round(action.theirs(starts[action.key]))
    return Axis(servo, state, action)


def make_servo(bus: Any, name: str, low: int, high: int, seed: int) -> Servo:
    """A limp servo for a motor of LeRobot's `bus`, in the middle of its travel in encoder steps."""
    motor = bus.motors[name]
    number, definition = import_module("rustypot").find_model(motor.model)
    require(
        definition.protocol == 1 and definition.resolution == STEPS and definition.eeprom_lock,
        f"the twin has only Feetech's STS servos, and {name} is a {motor.model}. Rehearse with "
        'type = "so101_follower".',
    )
    return Servo(
        definition,
        model_number=number,
        id=motor.id,
        min_position_limit=low,
        max_position_limit=high,
        homing_offset=int(stream(seed, f"homing/{name}").integers(-1000, 1000)),
        present_position=STEPS // 2,
        goal_position=STEPS // 2,
    )


def _travel(joints: JointMap, motor: Motor) -> tuple[int, int]:
    """The encoder steps at the ends of the joint's range, or of a whole turn without one."""
    turns = 1.0
    for joint, each in joints.joints.items():
        if each.key == motor.key and (ends := joints.limits[joint]):
            if motor.mode == "degrees":
                turns = max(abs(each.theirs(end)) for end in ends) / 180
            else:
                turns = (ends[1] - ends[0]) / tau
    half = min(ceil(turns * STEPS / 2), STEPS // 2 - 1)
    return STEPS // 2 - half, STEPS // 2 + half
