import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import REACH, integrator, result

from sim2real import Action, Input, InputError, State, Study, load_env, load_policy
from sim2real.base.threads import contained, spread
from sim2real.domain import Point, Range, Space, Uniform
from sim2real.learners import PPO
from sim2real.learners.ppo import dense
from sim2real.learners.ppo.agent import Batch, log_prob
from sim2real.learners.ppo.dense import DenseAgent
from sim2real.learners.ppo.general import GeneralAgent
from sim2real.math import where
from sim2real.policies import Formula, Network, Recurrent
from sim2real.simulators import CompiledSimulator

MASSES = Uniform(Space([Range("mass", 0.8, 1.2)]))
GAIN = Point(Space([Range("gain", 0, 2)]), 1)
QUICK = {"lanes": 128, "segment": 8, "minibatches": 2, "steps": 25_000, "discount": 0.9}
QUICK |= {"hidden": [16], "learning_rate": 0.02, "checkpoints": 3}

# The goal shows at the first step alone, and the second and third are paid for naming it.
RECALL = integrator(
    states=[State("clock")],
    actions=[Action("u", -1, 1, safe=0.0)],
    inputs=[Input("goal", (-1, 1))],
    steps=3,
    dynamics=lambda s, p: 1.0,
    observation=lambda s: {"cue": where(s.clock < 0.5, s.goal, 0), "time": s.clock},
    reward=lambda s: where(s.clock > 1.5, -((s.u - s.goal) ** 2), 0),
)


def no_memory(lanes):
    return np.zeros((1, lanes), bool), np.zeros((lanes, 0), np.float32)


def batch_of(*arrays):
    """Inputs, samples, log-probabilities, advantages and targets, as one row of single steps."""
    inputs, *rest = (np.asarray(each, np.float32)[None] for each in arrays)
    first, state = no_memory(inputs.shape[1])
    return Batch(inputs, first, *rest, state[None], state[None])


def both_agents(settings, template, extras, sigma):
    with contained(0):
        general = GeneralAgent(settings, template, extras, sigma)
    return general, DenseAgent(settings, template, extras, sigma, np.random.default_rng(0))


@pytest.fixture(scope="module")
def trained(reach):
    return PPO(**QUICK).train(CompiledSimulator(reach), MASSES, None, 0)


def test_it_learns_to_follow_a_goal(trained):
    assert trained.solved
    assert isinstance(trained.policy, Network)
    assert trained.curve[-1] > trained.curve[0] + 10


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"history": 3, "shared": True, "privileged": True, "state_dependent": True},
        {"history": 3, "algorithm": "a2c", "steps": 30_000},
        {"memory": 8},
        {"memory": 8, "shared": True},
    ],
)
def test_only_a_history_or_a_gru_can_recall_a_cue(options):
    learner = PPO(**QUICK | {"steps": 12_000, "segment": 4, "discount": 0.5} | options)
    training = learner.train(CompiledSimulator(RECALL), GAIN, None, 0)
    assert isinstance(training.policy, Recurrent) == bool(options)
    assert training.score > -0.1 if options else training.score < -0.5  # guessing earns -2/3


@pytest.mark.parametrize("shared", [False, True])
def test_a_privileged_critic_explains_returns_that_a_blind_one_cannot(shared):
    env = integrator(steps=1, dynamics=lambda s, p: p.gain, failure=lambda s: s.x > -1)
    simulator, spreads = CompiledSimulator(env), []
    for privileged in (False, True):
        settings = PPO(**QUICK | {"segment": 1, "shared": shared, "privileged": privileged})
        with contained(0):
            trainer = settings.trainer(
                simulator, Uniform(GAIN.space), Network.zeros(env, [8]), False, 0
            )
            for _ in range(10):
                trainer.update(0.0)
        inputs = np.linspace([0, -2], [0, 2], 9, dtype=np.float32)[None, :, : 1 + privileged]
        spreads.append(np.ptp(trainer.agent.evaluate(inputs, *no_memory(9))[0]))
    assert spreads == pytest.approx([0, 12**0.5], abs=0.5)  # a uniform range, in its deviations


def test_a_warm_start_trains_on_from_the_policy_and_later_attempts_start_afresh(reach, trained):
    simulator, seen = CompiledSimulator(reach), []
    learner = PPO(**QUICK | {"steps": 1, "warm_steps": 8000, "attempts": 2, "threshold": 99})
    warm, fresh = learner.train(simulator, MASSES, trained.policy, 1, seen.append).attempts
    first, last = (seen[i].policies["live"] for i in (0, -2))
    assert first.weights == pytest.approx(trained.policy.weights)  # but for float32
    assert last.weights != pytest.approx(trained.policy.weights)
    assert simulator.rollout(last, reach.domains(n=64)).returns.mean() > 28
    assert warm > 28 > 15 > fresh


def test_the_chosen_copy_is_deployed_and_a_frozen_module_stays(reach):
    averages, seen = {"a": {"start": 0.5}, "b": {"kind": "mean"}}, []
    options = {"averages": averages, "deploy": "b", "modules": {"encoder": {"learning_rate": 0}}}
    learner = PPO(**QUICK | options | {"checkpoints": 1})
    training = learner.train(
        CompiledSimulator(reach), MASSES, None, 0, lambda s: seen.append(s) or len(seen) == 3
    )
    live = np.array([snapshot.policies["live"].weights for snapshot in seen])
    assert len(live) == 3
    assert training.policy.weights == pytest.approx(live.mean(axis=0))
    assert (np.ptp(live, axis=0) > 0).nonzero()[0].min() >= 4 * 16


@pytest.mark.parametrize(
    "end",
    [
        {"dynamics": lambda s, p: 0 * np.sqrt(s.u)},
        {"dynamics": lambda s, p: 0, "failure": lambda s: s.u < 0, "failure_reward": -100},
    ],
    ids=["diverging", "failing"],
)
def test_ending_an_episode_is_no_escape_from_its_costs(end):
    simulator = CompiledSimulator(integrator(reward=lambda s: -50 - (s.u - 4) ** 2, **end))
    seen, learner = [], PPO(**QUICK | {"steps": 15_000, "segment": 4, "discount": 0.5})
    assert learner.train(simulator, GAIN, None, 0, seen.append).score == pytest.approx(-200, abs=8)
    assert seen[-1].policies["live"]([0.0]) == pytest.approx([4], abs=2)


def test_a_study_depends_on_its_seed_alone_and_leaves_torch_as_it_was(tmp_path):
    options = QUICK | {"steps": 2000, "history": 2}
    study = {"method.name": "uniform", "learner.name": "ppo", "learner.ppo": options}
    before = torch.get_rng_state().tolist(), torch.get_num_threads()
    runs = [
        Study.load(REACH, study | {"compute.threads": n}).run(tmp_path / f"{n}", progress=False)
        for n in (1, 3)
    ]
    assert result(runs[0]) == result(runs[1])
    assert runs[0].summary["target_episodes"] == 0
    assert (torch.get_rng_state().tolist(), torch.get_num_threads()) == before
    assert load_policy(tmp_path / "1").history == 2
    code = f"""import sys, sim2real
sim2real.Study.load({str(REACH)!r}, {study!r}).run({str(tmp_path / "again")!r}, progress=False)
sim2real.load_policy({str(tmp_path / "1")!r})([0, 0, 0])
sys.exit("torch" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "cuda:99"}, 'Set device = "cpu"'),
        ({"device": "abacus"}, "cannot use the device 'abacus'"),
        ({"device": "meta"}, "cannot use the device 'meta'"),
        ({"deploy": "averaged"}, "Did you mean 'average'"),
        ({"shared": True, "modules": {"critic_encoder": {}}}, "unknown module"),
        ({"horizon": 300.0}, "in seconds"),
        ({"lanes": 65_536, "segment": 65_536}, "Lower lanes"),
    ],
)
def test_options_that_cannot_work_are_refused_before_training(reach, options, message):
    with pytest.raises(InputError, match=message):
        PPO(**options).check(reach)


def test_it_cannot_start_from_a_controller(reach):
    with pytest.raises(InputError, match="not a Formula"):
        PPO().train(CompiledSimulator(reach), MASSES, Formula.of(reach, "pd"), 0)


@pytest.mark.parametrize(
    ("activation", "hidden", "extras"),
    [("tanh", [7, 5], 0), ("relu", [6], 2), ("elu", [4, 4], 0), ("softsign", [], 2)],
)
def test_the_gradient_by_hand_is_torchs(activation, hidden, extras):
    env = load_env("hopper")
    settings = PPO(hidden=hidden, critic_hidden=[5], activation=activation)
    template = replace(Network.zeros(env, hidden), activation=activation)
    agents, rng = both_agents(settings, template, extras, 0.5), np.random.default_rng(0)
    moments = rng.normal(0, 0.4, agents[0].moments().shape)
    for agent in agents:
        agent.restore(moments)
        agent.rescale(0.5, 0.3)
    inputs = rng.standard_normal((2500, 11 + extras), np.float32)
    mean, log_sigma = agent.act(inputs[:, :11], *no_memory(2500))[0], agent.log_sigma
    samples = mean + rng.normal(size=mean.shape)
    before = log_prob(template.interface, mean, samples, log_sigma, np.exp(log_sigma))
    assert (abs(mean) > 1).any()
    batch = batch_of(inputs, samples, rng.normal(before, 0.3), *rng.normal(size=(2, 2500)))
    columns, found = rng.permutation(2500)[:200], []
    for agent in agents:
        divergence = agent.differentiate(batch, columns)
        values = agent.evaluate(inputs[None], *no_memory(2500))[0][0]
        found.append([divergence, *agent.optimiser.gradient, *values, *agent.policy().weights])
    np.testing.assert_allclose(*found, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("ratio", "advantage", "weight"),
    [(1.1, 1, 1.1), (1.3, 1, 0), (1.3, -1, -1.3), (0.9, -1, -0.9), (0.7, -1, 0), (0.7, 1, 0.7)],
)
def test_a_sample_stops_pulling_once_its_ratio_has_passed_the_clip_in_its_own_direction(
    ratio, advantage, weight
):
    # The sample lies one deviation above a mean of 0, where d(log probability) / d(mean) is 1.
    batch = batch_of([[0, 0]], [[1]], [-0.5 - np.log(ratio)], [advantage], [1])
    for agent in both_agents(PPO(clip=0.2), Network.zeros(RECALL), 0, 1.0):
        divergence = agent.differentiate(batch, np.arange(1))
        assert divergence == pytest.approx(ratio - 1 - np.log(ratio), 1e-3)
        assert agent.optimiser.gradient[2] == pytest.approx(-weight, abs=1e-5)  # the actor's bias


def test_an_update_ends_once_the_policy_has_moved_by_max_kl():
    env, means = integrator(steps=1), []
    for max_kl in (0.005, 100.0):
        options = {"segment": 1, "epochs": 40, "clip": 100.0, "learning_rate": 0.005}
        learner = PPO(**QUICK | options | {"max_kl": max_kl, "sigma": 0.5})
        with contained(0):
            trainer = learner.trainer(CompiledSimulator(env), GAIN, Network.zeros(env), False, 0)
            trainer.update(0.0)
        means.append(trainer.policy()([0.0])[0] / 10)
    # Between Gaussians of one deviation sigma, KL = shift^2 / (2 sigma^2).
    assert means[0] == pytest.approx(0.5 * (2 * 0.005) ** 0.5, rel=0.4)
    assert means[1] > 4 * means[0]


def test_the_critic_values_the_future_also_beyond_a_time_limit():
    env = integrator(steps=1, dynamics=lambda s, p: 0, reward=lambda s: 1 + 0.1 * s.u)
    frozen = {name: {"learning_rate": 0} for name in ("actor", "noise")}
    learner = PPO(**QUICK | {"segment": 2, "discount": 0.5, "modules": frozen})
    with contained(0):
        trainer = learner.trainer(CompiledSimulator(env), GAIN, Network.zeros(env), False, 0)
        for _ in range(45):
            trainer.update(0.0)
    value = trainer._values(np.zeros((1, 1, 1), np.float32), *no_memory(1))[0][0]
    assert value == pytest.approx([1 / (1 - 0.5)], abs=0.1)  # the one step alone earns 1


@pytest.mark.parametrize(("threshold", "updates"), [(-1e9, 3), (1e9, 6)])
def test_an_attempt_ends_so_many_checkpoints_after_it_is_solved(threshold, updates):
    options = {"steps": 6 * 1024, "checkpoints": 6, "after_solved": 2, "threshold": threshold}
    seen = []
    PPO(**QUICK | options).train(CompiledSimulator(RECALL), GAIN, None, 0, seen.append)
    assert len(seen) == updates


def test_actor_and_critic_on_a_thread_each_learn_just_as_on_one(reach, monkeypatch):
    shared_out = []
    monkeypatch.setattr(dense, "spread", lambda *args: shared_out.append(spread(*args)))
    learner = PPO(**QUICK | {"hidden": [64, 64], "lanes": 512, "steps": 8192, "checkpoints": 1})
    one = learner.train(CompiledSimulator(reach, 1), MASSES, None, 0)
    assert not shared_out
    two = learner.train(CompiledSimulator(reach, 2), MASSES, None, 0)
    assert shared_out
    assert np.array_equal(one.state["weights"], two.state["weights"])
