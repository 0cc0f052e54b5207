"""The `Adapter` of a LeRobot robot."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from math import ceil, cos, pi
from typing import Any

from sim2real.base import storage
from sim2real.base.console import say
from sim2real.env import Env
from sim2real.errors import Sim2RealError, TargetFault
from sim2real.simulators.compiled.cache import cache_folder
from sim2real.targets.lerobot.joints import JointMap
from sim2real.targets.lerobot.torque import Torque
from sim2real.targets.robot.adapter import Safety

ARRIVED, BEHIND = 0.03, 0.08
"""Shares of a joint's range: so near it has arrived, and so far behind its goal waits for it."""

PATIENCE = 2.0
"""Seconds for which a goal waits, before the joint counts as blocked."""

_CLIPPING = logging.getLogger("lerobot.robots.utils")
"""It warns of every goal that `max_relative_target` clips."""


class Arm:
    """Drives a LeRobot robot. Poses and goals are by LeRobot's keys, and in its units.

    Args:
        robot: It is not connected yet.
        joints: The env's joints on its motors.
        park: The park pose by joint, in rad or m, as far as the study gives it.
        calibrate: The command line that calibrates the robot.
        env: The study's env.
        safety: The study's table `[safety]`.
    """

    def __init__(
        self,
        robot: Any,
        joints: JointMap,
        park: Mapping[str, float],
        calibrate: str,
        env: Env,
        safety: Safety,
    ) -> None:
        self._robot, self._joints, self._env, self._ramp = robot, joints, env, safety.ramp
        self._torque = Torque(robot, joints.motors.values(), calibrate)
        self._park = {joints.joints[j].key: joints.joints[j].theirs(x) for j, x in park.items()}
        # A mobile base wants its speeds in every action.
        self._standstill = {key: 0.0 for key in robot.action_features if key.endswith(".vel")}
        self._start, self._limits, self._spans = {}, {}, {}
        for action in env.actions:
            each = joints.commands[action.name]
            low, high = sorted((each.theirs(action.low), each.theirs(action.high)))
            self._start[each.key] = each.theirs(action.initial or 0.0)
            self._limits[each.key], self._spans[each.key] = (low, high), high - low
        for joint, each in joints.joints.items():
            if (ends := joints.limits[joint]) and each.key in self._spans:
                self._spans[each.key] = abs((ends[1] - ends[0]) / each.scale)
        known = [robot.name, str(robot.calibration_fpath)]
        known += [repr(motor.calibration) for motor in self._torque.serial]
        self._rest_file = cache_folder() / "lerobot" / f"rest-{storage.digest(known)}.json"
        self._goals: dict[str, float] = {}
        self._rest: dict[str, float] = {}
        self._started, warnings = False, count()
        self._first_warning = lambda _: next(warnings) == 0

    def connect(self) -> None:
        """Take the arm over as it stands."""
        reach = {k: self._joints.motors[k].within_travel(x) for k, x in self._start.items()}
        if far := self._off(reach, self._start, ARRIVED):
            raise TargetFault(
                f"the env's start lies outside the calibrated travel of {', '.join(far)}, so the "
                "arm would drive into a stop. Check target.lerobot.joints, whose offsets are in "
                "rad or m, or calibrate again."
            )
        _CLIPPING.addFilter(self._first_warning)
        with _link():
            held = self._torque.connect()
            pose = self._pose()
            # A servo sags under load, so the goal that holds it is not its position.
            self._goals = pose | self._torque.goals()
            self._rest = self._rest_pose(pose, held)
            for warning in self._joints.warnings:
                say(f"Warning: {warning}")
            if held:
                say("The arm is under torque, so it keeps its pose and its servos' settings.")

    def unpark(self, wait: Callable[[], None]) -> None:
        """Move slowly into the actions' limits."""
        inside = {k: min(max(self._goals[k], low), high) for k, (low, high) in self._limits.items()}
        if any(goal != self._goals[key] for key, goal in inside.items()):
            with _link():
                self._glide(inside, "into the env's limits", wait)

    def reset(self) -> Mapping[str, float]:
        with _link():
            if limp := self._torque.limp():
                raise TargetFault(
                    f"the torque of {', '.join(motor.key for motor in limp)} has gone off. Check "
                    "the power supply and whether a servo is overloaded or hot. Then run the same "
                    "command again."
                )
            commands = self._joints.commands.items()
            return self._read() | {name: c.ours(self._goals[c.key]) for name, c in commands}

    def step(self, commands: Mapping[str, float], wait: Callable[[], None]) -> Mapping[str, Any]:
        conversions = self._joints.commands.items()
        asked = {c.key: c.theirs(commands[name]) for name, c in conversions}
        self._started = self._started or not self._off(asked, self._start, ARRIVED)
        with _link():
            self._send(asked)
            goals = self._goals
            sent = {n: c.ours(goals[c.key]) for n, c in conversions if goals[c.key] != asked[c.key]}
            wait()
            return self._read() | ({"sent": sent} if sent else {})

    def stop(self) -> None:
        """Position servos hold their last goals by themselves."""

    def park(self, wait: Callable[[], None]) -> None:
        """Go back the way that the arm came, and switch the torque off if it rests there."""
        pose = {key: x for key, x in (self._rest | self._park).items() if key in self._limits}
        if not pose:
            say(
                "The arm stays under torque, since its rest pose is unknown. Set "
                "target.lerobot.park, or support it and switch its power off."
            )
            return
        with _link():
            self.reset()
            if self._started:  # from there, the way to the rest pose is known to be free
                self._glide(self._start, "back to its start", wait)
            self._glide(pose, "to its park pose", wait)
            self._follow(pose, ARRIVED, "has not reached the park pose", wait)
            if self._torque.serial or self._park:
                self._torque.release()

    def close(self) -> None:
        _CLIPPING.removeFilter(self._first_warning)
        self._torque.close()

    def _send(self, goals: Mapping[str, float]) -> None:
        """Send these goals, and for the other motors those that they had at the start."""
        motors = self._joints.motors
        action = self._goals | {key: motors[key].within_travel(x) for key, x in goals.items()}
        sent = self._robot.send_action(action | self._standstill)
        for key in goals:
            got = float(sent.get(key, action[key]))
            # LeRobot's arithmetic may change the last digits of a goal that it has not clipped.
            self._goals[key] = got if abs(got - action[key]) > 1e-9 else action[key]

    def _read(self) -> dict[str, float]:
        seen = self._robot.get_observation()
        return {name: c.ours(float(seen[c.key])) for name, c in self._joints.readings.items()}

    def _pose(self) -> dict[str, float]:
        seen, features = self._robot.get_observation(), self._robot.action_features
        return {key: float(seen[key]) for key in self._joints.motors if key in features}

    def _rest_pose(self, pose: dict[str, float], held: bool) -> dict[str, float]:
        """Where the arm last lay limp, or {}. It is kept on disk for the command after a fault."""
        with suppress(OSError, Sim2RealError):
            if held:
                return dict(storage.read_json(self._rest_file))
            self._rest_file.parent.mkdir(parents=True, exist_ok=True)
            storage.write_json(self._rest_file, pose)
        return {} if held else pose

    def _glide(self, pose: Mapping[str, float], where: str, wait: Callable[[], None]) -> None:
        """Move in a straight line that starts and ends at rest, slower than the ramp does."""
        start, env = dict(self._goals), self._env
        farthest = max(abs(x - start[key]) / self._spans[key] for key, x in pose.items())
        steps = ceil(2 * self._ramp * min(farthest, 1.0) * env.rate)
        for k in range(1, steps + 1):
            share = (1 - cos(pi * k / steps)) / 2
            goals = {key: start[key] + share * (x - start[key]) for key, x in pose.items()}
            self._follow(goals, BEHIND, f"does not follow on the way {where}", wait)

    def _follow(
        self, goals: Mapping[str, float], share: float, failure: str, wait: Callable[[], None]
    ) -> None:
        """Send the goals until each joint is within this share of its range, and at least once."""
        for _ in range(ceil(PATIENCE * self._env.rate)):
            self._send(goals)
            wait()
            pose = self._pose()
            if not (far := self._off(pose, goals, share)):
                return
        self._send({key: pose[key] for key in far})  # a servo that goes on pushing overheats
        raise TargetFault(
            f"{', '.join(far)} {failure}, so the arm holds where it is. Clear its way, and "
            "check joints and park in [target.lerobot]. Support it before you switch it off."
        )

    def _off(self, one: Mapping[str, float], other: Mapping[str, float], share: float) -> list[str]:
        """The keys of `other` at which two poses differ by over this share of the joint's range."""
        return [key for key, x in other.items() if abs(one[key] - x) > share * self._spans[key]]


@contextmanager
def _link() -> Iterator[None]:
    try:
        yield
    except ConnectionError as error:
        raise TargetFault(
            f"the robot does not answer ({' '.join(str(error).split())}). Check its power, its "
            "cables and target.lerobot.type. Servos that have power keep their last goals."
        ) from None
