"""No value of a simulation that diverges reaches a network or a normaliser."""

import numpy as np
import pytest
from helpers import integrator

from sim2real.domain import Point, Range, Space
from sim2real.learners import PPO
from sim2real.learners.neural.moments import MAX_INPUT
from sim2real.learners.ppo.dense import DenseAgent
from sim2real.simulators import CompiledSimulator

GAIN = Point(Space([Range("gain", 0, 2)]), 1)
SMALL = {"lanes": 128, "segment": 8, "minibatches": 2, "steps": 4096, "hidden": [8]}


class Exploding(CompiledSimulator):
    """Lane 0 gives values of this `size` in the three steps before it diverges at step `end`."""

    def __init__(self, size, end):
        super().__init__(integrator(steps=10**6, dynamics=lambda s, p: 0.1 * s.u - 0.5 * s.x))
        self.size, self.end = size, end

    def start(self, domains, seed=0):
        return ExplodingStepper(super().start(domains, seed), self.size, self.end)


class ExplodingStepper:
    def __init__(self, inner, size, end):
        self.inner, self.size, self.left, self.reset = inner, size, end, inner.reset

    observation = property(lambda self: self.inner.observation)
    diverged = property(lambda self: self.inner.diverged)

    def step(self, actions):
        observation, reward, failed = self.inner.step(actions)
        self.left -= 1
        if 0 <= self.left <= 3:
            observation[0] = reward[0] = self.size if self.left else np.nan
        return observation, reward, failed


def trained(size, end, options, start=None):
    learner = PPO(**SMALL | {"horizon": 50.0, "warm_steps": 4096} | options)
    simulator = Exploding(size, end)
    simulator.rollout = lambda *args, **keys: CompiledSimulator.rollout(simulator, *args, steps=5)
    return learner.train(simulator, GAIN, start, 0)


@pytest.mark.parametrize("options", [{}, {"history": 2}, {"memory": 4}])
@pytest.mark.parametrize("end", [7, 30], ids=["first batch", "later"])
def test_what_is_learnt_does_not_depend_on_how_far_a_lane_ran_away(options, end):
    small, huge = (trained(size, end, options).state for size in (1e4, -1e200))
    assert all(np.isfinite(each).all() for each in huge.values())
    assert huge["observations"][1] < 3  # the scale, which is about 0.6 without that lane
    for key, each in small.items():
        assert huge[key] == pytest.approx(each, rel=1e-3, abs=1e-3), key


@pytest.mark.parametrize("warm", [False, True])
def test_a_runaway_that_diverges_only_in_the_next_batch_is_bounded(monkeypatch, warm):
    calm, largest = trained(1.0, -1, {}), []

    def spy(own):
        return lambda agent, x, *rest: largest.append(abs(x).max()) or own(agent, x, *rest)

    for name in ("evaluate", "act")[: 2 - warm]:  # a warm start has yet to see what is usual
        monkeypatch.setattr(DenseAgent, name, spy(getattr(DenseAgent, name)))
    state = trained(1e30, 9 if warm else 17, {}, calm.policy if warm else None).state
    assert 10 < max(largest) < 2 * MAX_INPUT
    assert state["observations"][1] == pytest.approx(calm.state["observations"][1], rel=0.2)
    assert state["targets"][1] < 10 * calm.state["targets"][1]
    assert np.isfinite(state["weights"]).all()
