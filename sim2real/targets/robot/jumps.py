"""Telling a corrupt reading from motion: a robot can neither jump nor stop dead.

A reading may differ from the one before by a few times the state's recent steps, plus a margin. The
margin comes from the nominal simulator under violent commands, so it needs no declaration.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import islice
from math import exp, inf

import numpy as np

from sim2real.domain.space import Array
from sim2real.env import Env, State
from sim2real.errors import TargetFault
from sim2real.policies.chirp import random_steps
from sim2real.targets.control_loop import run_episode
from sim2real.targets.held_out import TwinRobot
from sim2real.targets.robot.servos import measured_servos
from sim2real.targets.session import draw_goals

MODEL_ERROR = 10
"""The robot may change its speed so many times as abruptly as the nominal model ever did."""
SPEED_UP, MEMORY = 3, 0.25
"""A step may be so many times the largest recent one, which fades over so many seconds."""
LEAST_POSITION = {"rad": (0.1, 10.0), "m": (0.02, 3.0)}
"""By unit, a distance and a speed that always pass, since something may strike a part at rest."""
LEAST_SPEED = {"rad/s": 30.0, "m/s": 10.0}
LEAST_OTHER = 1000.0
"""The change that always passes in any other sensor, such as a force."""
TINY = 1e-100
"""No sensor resolves so little. Numbers whose bytes are in the wrong order often come out so."""
LEAST_TURN = 0.25
"""The change that always passes in an entry of a quaternion."""
TRIAL_STEPS = 300


class JumpCheck:
    """Raises a `TargetFault` at a reading that cannot follow from the one before.

    Args:
        env: The study's env.
        frames: The readings in each control step.
        margins: For some states, the jump to allow in place of the derived one.
    """

    def __init__(self, env: Env, frames: int, margins: Mapping[str, float]) -> None:
        self._states, self._fading = env.measured, exp(-env.dt / frames / MEMORY)
        self._margins = [margins.get(s.name) or _margin(env, s, frames) for s in env.measured]
        self._quaternions = _quaternions(env)

    def begin(self, reading: Sequence[float]) -> None:
        """Start from a `reading` of the measured states. The robot may have been moved since."""
        self._last = list(reading)
        self._recent, self._repeats = [0.0] * len(reading), [0] * len(reading)

    def check(self, reading: list[float], periods: float) -> None:
        """Take the next `reading`, which may be up to so many `periods` younger than the last.

        A quaternion in it that has changed its sign, which means no turn, is changed back.
        """
        for entries in self._quaternions:
            if sum(reading[k] * self._last[k] for k in entries) < -0.5:
                for k in entries:
                    reading[k] = -reading[k]
        for k, (now, last) in enumerate(zip(reading, self._last, strict=True)):
            step, recent = abs(now - last), self._recent[k]
            # A sensor that has repeated a value may catch up at once.
            allowed = self._margins[k] * periods + SPEED_UP * recent * (periods + self._repeats[k])
            if step > allowed or 0 < abs(now) < TINY * abs(last):
                raise self._fault(self._states[k], last, now)
            self._recent[k] = max(step, recent * self._fading)
            self._repeats[k] = 0 if step else self._repeats[k] + 1
        self._last[:] = reading

    @staticmethod
    def _fault(state: State, last: float, now: float) -> TargetFault:
        return TargetFault(
            f"impossible reading: {state.name} jumped from {last:.4g} to {now:.4g}. Check the "
            "sensor, its cable and the link's framing, and that angles are not wrapped. If the "
            f"robot can do that, allow it with --set safety.jumps.{state.name}=SIZE."
        )


class DeadStopCheck:
    """Raises a `TargetFault` if a position stops dead from speed and then stays exactly the same.

    That is how a sensor fails whose driver repeats its last value. A feedback policy then holds its
    command, so the failure shows in nothing else. An end stop that the env knows is no fault, nor
    is a stiff servo's arrival at its target.
    """

    def __init__(self, env: Env, seconds: float) -> None:
        self._states, self._patience = env.measured, max(3, round(seconds * env.rate))
        self._rules = [_stopping(env, state) for state in env.measured]
        self._servos = {servo.state: servo for servo in measured_servos(env)}
        self._history: deque[Sequence[float]] = deque(maxlen=self._patience + 3)

    def check(self, reading: Sequence[float], commands: Mapping[str, float]) -> None:
        """Take the reading at the end of a control step, and the commands in force."""
        self._history.append(reading)
        if len(self._history) < self._patience + 3:
            return
        first, second, stopped = (self._history[k] for k in range(3))
        for k, now in enumerate(reading):
            if now != stopped[k] or now == second[k]:
                continue
            servo = self._servos.get(self._states[k].name)
            if servo and abs(now - servo.target(commands[servo.action])) <= servo.near:
                continue
            fast, stops = self._rules[k]
            frozen = all(each[k] == now for each in islice(self._history, 2, None))
            step = min(abs(second[k] - first[k]), abs(now - first[k]))
            if frozen and step > fast and all(abs(now - stop) > step for stop in stops):
                raise TargetFault(
                    f"the readings are stale: {self._states[k].name} stopped dead at {now:.4g}. "
                    "Check the sensor and its cable. If the robot has hit something, declare that "
                    "among the end_stops, or raise safety.frozen."
                )


def _stopping(env: Env, state: State) -> tuple[float, list[float]]:
    """The step from which a state cannot come to rest at once, and where it may all the same."""
    trials = [columns[state.name] for columns in violent_motions(env)]
    values = np.concatenate([[0.0], *trials])
    kicks = np.abs(np.concatenate([[0.0], *(np.diff(each, 2) for each in trials)]))
    if not _is_position(env, state) or not kicks.any():
        return inf, []
    fast = 2 * np.quantile(kicks, 0.75) + 4 * state.resolution
    # The extremes of violent motions are the model's own stops, if it has any.
    return float(fast), [values.min(), values.max(), *env.hardware.end_stops.get(state.name, ())]


def _is_position(env: Env, state: State) -> bool:
    """Whether the state is no speed or other sensor, which an impact could change at once."""
    return not state.rate_of and env.physics.is_position(state.name)


def _quaternions(env: Env) -> list[list[int]]:
    """The indices of each four measured states whose names end in qw, qx, qy and qz."""
    names = [state.name for state in env.measured]
    groups = [[name[:-1] + axis for axis in "wxyz"] for name in names if name.endswith("qw")]
    return [list(map(names.index, group)) for group in groups if set(group) <= set(names)]


def _margin(env: Env, state: State, frames: int) -> float:
    """The change between two readings that passes even if the state has been at rest."""
    trials = [columns[state.name] for columns in violent_motions(env)]
    span = max((np.ptp(each) for each in trials), default=0.0)
    if not _is_position(env, state):
        return float(max(MODEL_ERROR * span, LEAST_SPEED.get(state.unit, LEAST_OTHER)))
    kick = max((np.abs(np.diff(each, 2, prepend=each[0])).max() for each in trials), default=0.0)
    turns = any(env.measured.index(state) in group for group in _quaternions(env))
    other = LEAST_TURN if turns else max(span / 5, 1.0)
    distance, speed = LEAST_POSITION.get(state.unit, (other, 0.0))
    sensor = 10 * state.noise + 4 * state.resolution
    return float(max(MODEL_ERROR * kick / frames, speed * env.dt / frames, distance) + sensor)


@lru_cache(4)
def violent_motions(env: Env) -> list[Mapping[str, Array]]:
    """The columns of some episodes of the nominal robot, under random full-scale commands."""
    nominal, trials, left = env.without_twin(), [], TRIAL_STEPS
    for seed in range(8):
        robot, policy = TwinRobot(nominal, env.nominal, seed), random_steps(env, 2.0, seed)
        episode = run_episode(nominal, robot, policy, draw_goals(env, seed)[: min(left, 100) + 1])
        if (steps := len(episode.columns["time"]) - 1) and episode.outcome != "diverged":
            trials.append(episode.columns)
        if (left := left - steps) <= 0:
            break
    return trials
