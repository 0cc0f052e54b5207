"""Servos that behave unlike the twin's: stiff, clipped by their driver, or switched off."""

import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from helpers import Script

from sim2real import TargetFault, load_env
from sim2real.targets.robot.adapter import Safety
from sim2real.targets.robot.operator import Operator, OperatorOptions
from sim2real.targets.robot.session import RobotSession
from sim2real.targets.session import draw_goals

ARM = replace(load_env("arm"), steps=40, success_hold=0.0)
START = {action.name: action.initial for action in ARM.actions}


class Stiff:
    """Each joint is at once where its target is, which may lead it by `lead` at most."""

    check_rate = False

    def __init__(self, lead=9.0, **pose):
        self.pose, self.lead = START | pose, lead

    def connect(self):
        pass

    def reset(self):
        return self.read() | self.pose

    def step(self, commands, wait):
        sent = {n: np.clip(commands[n], x - self.lead, x + self.lead) for n, x in self.pose.items()}
        self.move(sent)
        return self.read() | {"sent": sent}

    def move(self, targets):
        self.pose = targets

    def read(self):
        return {f"{name}_pos": x for name, x in self.pose.items()}

    def stop(self):
        pass


class Off(Stiff):
    rng = np.random.default_rng(0)

    def move(self, targets):
        pass

    def read(self):
        return {name: self.rng.normal(x, 1e-5) for name, x in super().read().items()}


def session(robot, **safety):
    return closing(RobotSession(ARM, robot, Safety(**safety), Operator(OperatorOptions(), True)))


def attempt(robot, moves=0, after=0.0, **safety):
    """An episode in which `pan` turns at full speed for so many `moves`, and then by `after`."""
    requests = iter([0.04] * moves + [after] * 99)

    class Policy(Script):
        def __call__(self, observation):
            return np.array([next(requests), 0, 0, 0, 0])

    with session(robot, **safety) as connected:
        return connected.attempt(Policy([0]), draw_goals(ARM, 0))


def test_a_servo_may_stop_dead_on_its_target_but_not_away_from_it():
    assert attempt(Stiff(), moves=8).outcome == "complete"

    class Stuck(Stiff):
        def read(self):
            return super().read() | {"pan_pos": min(self.pose["pan"], 0.2)}

    with pytest.raises(TargetFault, match="pan_pos stopped dead"):
        attempt(Stuck(), moves=30)


def test_the_episode_waits_for_a_driver_that_clips_the_ramp():
    assert attempt(Stiff(lead=0.004, pan=1.5)).columns["pan_pos"][0] == pytest.approx(0, abs=1e-9)
    with pytest.raises(TargetFault, match=r"keeps pan at 1\.4, short of its start"):
        attempt(Off(lead=0.1, pan=1.5))


def test_noisy_servos_that_ignore_the_ramp_get_no_episode():
    with pytest.raises(TargetFault, match="has not followed pan, elbow to the start"):
        attempt(Off(pan=1.0, elbow=0.2))
    assert attempt(Off(pan=1.0), frozen=9.0).outcome == "complete"


def test_a_slow_ramp_gives_parking_more_time(caplog):
    class Slow(Stiff):
        def park(self, wait):
            time.sleep(0.8)

    with session(Slow(), connect_timeout=0.3) as connected:
        connected.moving(lambda rig: None)
        connected.park()
    assert not caplog.text
