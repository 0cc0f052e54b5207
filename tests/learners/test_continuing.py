"""A learner that is never reset: what a training hands on, and how a run passes it along."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import REACH, integrator, result

from sim2real import Study
from sim2real.domain import Point, Range, Space
from sim2real.lab.lab import Answer
from sim2real.learners import PPO
from sim2real.runs import progress
from sim2real.simulators import CompiledSimulator

GAIN = Point(Space([Range("gain", 0, 2)]), 1)
ENV = integrator(dynamics=lambda s, p: 0 * s.u, reward=lambda s: -((s.u - 4) ** 2))
SHORT = {"lanes": 64, "segment": 4, "minibatches": 2, "hidden": [8], "max_kl": 100.0}
SHORT |= {"steps": 512, "warm_steps": 512, "checkpoints": 1, "discount": 0.5}
STEPS = 2 * 4 * 2  # of the optimiser in one training: updates, epochs, minibatches


def descents(training):
    return training.state["numbers"][0]


@pytest.mark.parametrize("options", [{}, {"memory": 4}], ids=["numpy", "torch"])
def test_a_state_carries_every_weight_and_moment_and_one_of_other_networks_is_ignored(options):
    simulator, learner = CompiledSimulator(ENV), PPO(**SHORT | options)
    first = learner.train(simulator, GAIN, None, 0)
    still = PPO(**SHORT | options | {"learning_rate": 0, "gradient_clip": 1e-30})
    second = still.train(simulator, GAIN, first.policy, 1, state=first.state)
    before, after = first.state["weights"], second.state["weights"]
    # Only the critic's last layer has moved, to follow the scale of its targets.
    assert np.count_nonzero(before[0] != after[0]) <= (options.get("memory") or 8) + 1
    assert after[1:] == pytest.approx(before[1:] * [[0.9**STEPS], [0.999**STEPS]], rel=1e-4)
    assert (descents(first), descents(second)) == (STEPS, 2 * STEPS)

    other = PPO(**SHORT | options | {"critic_hidden": [3]})
    given, plain = (
        other.train(simulator, GAIN, first.policy, 1, state=s) for s in (first.state, {})
    )
    assert np.array_equal(given.state["weights"], plain.state["weights"])


def test_learning_goes_on_although_the_starting_policy_wins_and_the_rate_was_annealed_away():
    simulator, learner = CompiledSimulator(ENV), PPO(**SHORT | {"anneal": 1.0})
    first = learner.train(simulator, GAIN, None, 0)
    weights = np.append(np.zeros(len(first.policy.weights) - 1), 0.4)
    perfect, state, seen = replace(first.policy, weights=weights), first.state, []
    for seed in range(1, 12):
        training = learner.train(simulator, GAIN, perfect, seed, seen.append, state)
        assert training.policy is perfect
        state = training.state
    assert descents(training) == 12 * STEPS
    errors = [abs(seen[k].policies["live"]([0.0])[0] - 4) for k in (0, -1)]
    assert errors[1] < 0.8 * errors[0]


@pytest.mark.parametrize("rate", [3e-4, 1e-2])
def test_the_rate_finds_the_target_divergence_from_either_side(rate):
    env, seen = integrator(steps=1, reward=lambda s: s.u), []
    options = {"steps": 15 * 256, "hidden": [], "anneal": 0.0, "sigma": 0.5, "clip": 10.0}
    options |= {
        "learning_rate": rate,
        "target_kl": 1e-4,
        "modules": {"noise": {"learning_rate": 0}},
    }
    PPO(**SHORT | options).train(CompiledSimulator(env), GAIN, None, 0, seen.append)
    means = [snapshot.policies["live"]([0.0])[0] / 10 for snapshot in seen]
    # KL = shift^2 / (2 sigma^2), measured before the last of an update's eight steps.
    assert np.diff(means)[-4:].mean() * 7 / 8 == pytest.approx(0.5 * (2e-4) ** 0.5, rel=0.3)


class Chain:
    """Three trainings, each from the one before, and a fourth from a policy of no training."""

    def __init__(self, stop=False):
        self.stop = stop

    def search(self, lab):
        policy = None
        for i in range(3):
            if self.stop and i == 2:
                raise KeyboardInterrupt
            policy = lab.train(f"iter-{i}", lab.prior, policy).policy
        lab.train("apart", lab.prior, replace(policy, weights=0.5 * policy.weights))
        return Answer(policy, lab.prior)


def test_a_run_hands_the_state_on_also_after_resuming_and_shows_progress(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(progress, "QUIET", 0)
    options = {"learner.name": "ppo", "learner.ppo": SHORT | {"steps": 768}}
    options |= {"target.baseline": False, "target.verdict_episodes": 1}
    whole = Study.load(REACH, options, method=Chain()).run(tmp_path / "whole")
    assert "iter-0/train: 67% done, up to 1 s more; 512 steps" in capsys.readouterr().err
    steps = ["iter-0", "iter-1", "iter-2", "apart"]
    counts = [whole.result(f"{name}/train")["state"]["numbers"][0] for name in steps]
    assert counts == [1.5 * STEPS, 2.5 * STEPS, 3.5 * STEPS, STEPS]
    assert not whole.damaged

    with pytest.raises(KeyboardInterrupt):
        Study.load(REACH, options, method=Chain(stop=True)).run(tmp_path / "cut", progress=False)
    resumed = Study.load(REACH, options, method=Chain()).run(tmp_path / "cut", progress=False)
    assert result(resumed) == result(whole)
    ours, theirs = (run.result("iter-2/train")["state"] for run in (resumed, whole))
    assert all(np.array_equal(ours[key], theirs[key]) for key in theirs)
