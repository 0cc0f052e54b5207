"""Soft walls and state limits around Gymnasium's dynamics, as a simulator and as a target."""

import numpy as np
import pytest
from helpers import Script, integrator

from sim2real import Action, Gym, Hardware, Wall
from sim2real.simulators import simulator_for
from sim2real.targets import Gymnasium, play


def hardware(state, action):
    wall = Wall(state, -9, 2, action=action, stiffness=1, most=0.25)
    return Hardware(walls=[wall], limits={state: (-9, 4)})


def assert_ruled(x, sent):
    """The policy always asks for 1, and the cart moves by its command."""
    outward = (x[:-1] > 2) & (np.diff(x, prepend=x[0])[:-1] > 0)
    assert outward.sum() > 1
    assert sent == pytest.approx(np.where(outward, np.maximum(2 - x[:-1], -0.25), 1), abs=1e-6)
    assert x[:-1].max() <= 4 < x[-1]


def test_gymnasiums_dynamics_are_simulated_under_the_rules(cart):
    gym = Gym(cart, attributes=["motor.lag"])
    plain = gym.env()
    state, action = plain.signals[0], plain.actions[0].name
    env = gym.env(hardware=hardware(state, action))
    domains = env.domains({"motor.lag": 1.0})
    found = simulator_for(env, 1).rollout(Script([1] * 30), domains, record=True)
    rows = found.steps[0] + 1
    assert found.failed[0]
    assert_ruled(
        found.trace[f"signal/{state}"][0, :rows], found.trace[f"command/{action}"][0, 1:rows]
    )


def test_a_gymnasium_target_is_under_the_rules_that_it_shows(cart, caplog):
    fields = {"rate": 10, "steps": 30, "actions": [Action("u", -1, 1, safe=0.0)]}
    env = integrator(hardware=hardware("x", "u"), **fields)
    target = Gymnasium(id=cart, parameters={"motor.lag": 1.0})
    target.check(env)
    episode = play(target, env, Script([1] * 30), 0, 0)
    assert episode.outcome == "failed" and not caplog.text
    assert_ruled(episode.columns["x"], episode.columns["u"][:-1])

    target.check(integrator(hardware=env.hardware, observation=lambda s: {"y": -s.x}, **fields))
    assert "does not show x" in caplog.text
