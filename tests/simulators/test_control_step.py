"""The control step against values worked out by hand, on a minimal back end and on a robot."""

import numpy as np
import pytest
from helpers import Script, integrator

from sim2real import Action, Input, State
from sim2real.env.control_step import DIVERGED, FAILED, RUNNING, ControlStep, EpisodeState
from sim2real.targets.control_loop import Filter, at_rest, run_episode

ENV = integrator(
    states=[State("x"), State("v", rate_of="x")],
    actions=[Action("u", -2, 2, safe=0.0, slew=1.5)],
    inputs=[Input("goal", (0, 1), every=1)],
    observation=lambda s: [s.x, s.v, s.goal, s.u],
    reward=lambda s: s.x - s.goal,
    failure=lambda s: s.x > 3,
    velocity_filter=1.0,
)
GOALS = [10.0, 20.0, 30.0, 40.0, 50.0]


class Walker:
    """A `StepBackend` whose position grows by the command in each step."""

    def __init__(self):
        self.x, self.lag, self.score = 0.0, 1.0, EpisodeState()
        self.values = {"x": 0.0, "v": 0.0, "u": 0.0, "goal": GOALS[0]}

    def advance(self, commands):
        self.x = self.x + commands["u"]
        yield [("x", [self.x])]

    def truth(self):
        return {}

    def watched(self):
        return [self.x]

    def inputs(self):
        return {"goal": np.take(GOALS, self.score.steps)}


class WalkingRobot:
    """The same plant as a robot of the control loop."""

    truth = None

    def __init__(self):
        self.signals, self.commands, self.sent = at_rest(ENV, [0.0]), {"u": 0.0}, []

    def advance(self, commands, inputs):
        reading = [self.signals["x"] + commands["u"]]
        self.signals, self.commands = Filter(ENV, 1.0)(self.signals, [reading], 1.0), commands
        self.sent.append(commands["u"])
        return True


def test_the_reward_sees_the_steps_input_and_the_observation_the_next():
    step, walker = ControlStep.of(ENV), Walker()
    assert step(walker, [9.0]) == [1.5, 0.75, 20, 1.5]
    assert walker.score == (RUNNING, -8.5, 1, -8.5)
    assert step(walker, [9.0]) == [3.5, 1.375, 30, 2]
    assert walker.score == (FAILED, -16.5, 2, -25)


def test_an_episode_of_a_batch_that_has_ended_earns_nothing_more():
    step, walker = ControlStep.of(ENV), Walker()
    for _ in range(3):
        step(walker, [np.array([0.5, 9.0, np.nan])])
    assert walker.score.status.tolist() == [RUNNING, FAILED, DIVERGED]
    assert walker.score.steps.tolist() == [3, 2, 1]
    assert walker.score.reward.tolist() == [-28.5, 0, 0]
    assert walker.score.total.tolist() == [-57, -25, 0]


def test_a_robot_takes_the_same_steps():
    episode = run_episode(ENV, WalkingRobot(), Script([9, 9, 9]), np.c_[GOALS])
    assert (episode.outcome, episode.score) == ("failed", -25)
    assert episode.columns["v"].tolist() == [0, 0.75, 1.375]
    assert episode.columns["goal"].tolist() == [10, 20, 30]


def test_a_command_that_is_not_a_number_never_reaches_a_robot():
    robot = WalkingRobot()
    episode = run_episode(ENV, robot, Script([1, np.nan]), np.c_[GOALS])
    assert (episode.outcome, robot.sent) == ("diverged", [1])
    assert episode.columns["reward"] == pytest.approx([-9, np.nan], nan_ok=True)
