from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import integrator, linear

from sim2real import Action, Input, InputError, State, Study, load_env
from sim2real.base.threads import contained
from sim2real.domain import Point, Range, Space
from sim2real.learners import DQN, PPO
from sim2real.learners.dqn.agent import QNetwork
from sim2real.learners.ppo.agent import log_prob
from sim2real.learners.ppo.general import GeneralAgent
from sim2real.learners.ppo.sampling import NoisyActor
from sim2real.math import where
from sim2real.networks.backend import Arrays
from sim2real.networks.forward import feedforward
from sim2real.policies import Network, Recurrent
from sim2real.simulators import CompiledSimulator

GAIN = Point(Space([Range("gain", 0, 2)]), 1)
QUICK = {"lanes": 128, "segment": 4, "minibatches": 4, "steps": 20_000, "hidden": [16]}
QUICK |= {"discount": 0.8, "noise_time": 0.0, "checkpoints": 1, "learning_rate": 0.02}
STEP = Action("u", -1, 1, safe=0.0, levels=3)

# Places -1, 0 and 1. A step beyond them fails, and the time limit cuts the best path short.
WALK = integrator(
    actions=[STEP],
    observation=lambda s: {f"at {k}": abs(s.x - k) < 0.5 for k in (-1, 0, 1)},
    reward=lambda s: 100 * s.x + 50,
    failure=lambda s: abs(s.x) > 1.5,
    failure_reward=-20,
)


def q_values(policy, observations):
    x = (observations - policy.offset) / policy.scale
    return feedforward(Arrays(), x, policy.architecture.unpack(policy.weights), policy.activation)


def by_value_iteration():
    q = np.zeros((3, 3))
    for _ in range(200):
        for place, step in np.ndindex(3, 3):
            x = place + step - 2
            q[place, step] = 100 * x + 50 + 0.8 * (q[x + 1].max() if abs(x) < 2 else -20 / 0.2)
    return q


@pytest.mark.parametrize(
    "options", [{}, {"double": False, "dueling": False, "trace": 0.0, "reuse": 2}]
)
def test_it_recovers_the_q_values_of_value_iteration(options):
    learner = DQN(**QUICK | {"steps": 40_000, "replay": 4000, "anneal": 1.0} | options)
    policy = learner.train(CompiledSimulator(WALK), GAIN, None, 0).policy
    # They span -230 to 750. Taking the time limit for an end would cost hundreds.
    assert q_values(policy, np.eye(3)) == pytest.approx(by_value_iteration(), abs=10)
    assert policy(np.eye(3)).ravel().tolist() == [1, 1, 0]


@pytest.mark.parametrize(("double", "following"), [(True, 20), (False, 30)])
def test_the_target_network_values_the_level_that_it_or_the_live_one_picks(double, following):
    env = integrator(actions=[STEP], dynamics=lambda s, p: 0, reward=lambda s: 7 + 0 * s.u)
    older, live = linear(env, [0, 10, 0, 20, 0, 30]), linear(env, [0, 1, 0, 3, 0, 2])
    learner = DQN(**QUICK | {"double": double, "trace": 0.0})
    with contained(0):
        trainer = learner.trainer(CompiledSimulator(env), GAIN, older, True, 0)
        trainer.agent.load(live)
        trainer._collect()
        drawn, state = trainer._buffer.sample(5, np.random.default_rng(0))
        targets = trainer._targets(drawn, torch.tensor(state))
    assert targets == pytest.approx(np.full((4, 5), 7 + 0.8 * following))


@pytest.mark.parametrize("options", [{}, {"history": 3}, {"memory": 8}])
def test_only_a_history_or_a_gru_can_recall_a_cue(options):
    env = integrator(
        states=[State("clock")],
        actions=[STEP],
        inputs=[Input("goal", (-1, 1))],
        steps=3,
        dynamics=lambda s, p: 1.0,
        observation=lambda s: {"cue": where(s.clock < 0.5, s.goal, 0), "time": s.clock},
        reward=lambda s: where(s.clock > 1.5, -((s.u - s.goal) ** 2), 0),
    )
    learner = DQN(**QUICK | {"discount": 0.3, "validation_episodes": 256} | options)
    training = learner.train(CompiledSimulator(env), GAIN, None, 0)
    assert isinstance(training.policy, Recurrent) == bool(options)
    # The nearest level earns -1/6, and guessing -2/3.
    assert training.score > -0.25 if options else training.score < -0.55


def two_actions(second):
    """The best are u = 1 and v = 2."""
    return integrator(
        actions=[STEP, second],
        dynamics=lambda s, p: 0,
        reward=lambda s: s.u - (s.v - 2) ** 2,
    )


@pytest.mark.parametrize("dueling", [True, False])
def test_a_warm_start_and_a_change_of_units_keep_every_q_value(dueling):
    env = two_actions(Action("v", 0, 5, safe=0.0, levels=[0, 2]))
    blank = Network.zeros(env, [4])
    policy = replace(blank, weights=np.random.default_rng(0).normal(size=len(blank.weights)))
    with contained(0):
        agent = QNetwork(DQN(dueling=dueling), policy)
    agent.load(policy)
    agent.rescale(7.0, 3.0)
    x = np.array([[-1.0], [0.5]])
    before, after = (
        q[:, :3, None] + q[:, None, 3:] for q in (q_values(p, x) for p in (policy, agent.policy()))
    )
    assert after == pytest.approx(before, abs=1e-5)


def test_each_of_several_actions_finds_its_level_and_a_frozen_module_stays():
    simulator = CompiledSimulator(two_actions(Action("v", 0, 5, safe=0.0, levels=[0, 2, 3, 5])))
    first = DQN(**QUICK | {"steps": 5000}).train(simulator, GAIN, None, 0).policy
    assert first([0.0]).tolist() == [1, 2]
    frozen, seen = {"steps": 3000, "modules": {"encoder": {"learning_rate": 0}}}, []
    DQN(**QUICK | frozen).train(simulator, GAIN, first, 1, seen.append)
    moved = abs(seen[-1].policies["live"].weights - first.weights) > 1e-5
    assert not moved[:32].any()
    assert moved[32:].any()


@pytest.mark.parametrize("levels", [None, [0, 2, 5]])
def test_ppo_learns_levels_also_beside_a_continuous_action(levels):
    simulator = CompiledSimulator(two_actions(Action("v", 0, 5, safe=0.0, levels=levels)))
    policy = PPO(**QUICK | {"steps": 10_000}).train(simulator, GAIN, None, 0).policy
    assert policy([0.0]) == pytest.approx([1, 2], abs=0.3)


@pytest.mark.parametrize(("own", "collecting"), [(1.0, 1.0), (2.0, 1.0), (1.0, 0.5), (1.0, 0.0)])
def test_ppo_samples_levels_by_the_softmax_at_its_temperature(own, collecting):
    settings, logits = PPO(lanes=20_000, temperature=own), np.array([0.0, 1.0, -1.0])
    with contained(0):
        agent = GeneralAgent(settings, Network.zeros(WALK), 0, 1.0)
    agent.head.bias.data = torch.tensor(logits, dtype=torch.float32)
    explorer = NoisyActor(agent, settings, np.random.default_rng(0))
    actions, notes = explorer(np.zeros((20_000, 3)), np.ones(20_000, bool), collecting)
    odds = np.exp((logits - 1) / (own * collecting + 1e-9))
    shares = [np.mean(actions == level) for level in (-1, 0, 1)]
    assert shares == pytest.approx(odds / odds.sum(), abs=0.012)
    found = log_prob(agent.template.interface, notes["mean"], notes["sample"], np.zeros(0), 1.0)
    expected = logits / own - np.log(np.exp(logits / own).sum())
    assert found == pytest.approx(expected[actions[:, 0].astype(int) + 1], abs=1e-5)


def test_a_gymnasium_env_brings_its_own_levels():
    assert DQN().interface(load_env("gym:CartPole-v1")).levels == ((0, 1),)


def test_a_study_discretises_trains_and_sends_only_levels(tmp_path):
    options = {"learner.dqn": QUICK | {"steps": 2000}, "method.name": "uniform"}
    options |= {"target.verdict_episodes": 1, "target.baseline": False, "compute.threads": 1}
    run = Study.load("pendulum/dqn", options).run(tmp_path, progress=False)
    [episode] = run.episodes.values()
    assert set(episode.columns["torque"][:-1]) <= {-1, 0, 1}
    assert run.policy.interface.levels == ((-1, 0, 1),)


def test_what_cannot_work_is_refused():
    with pytest.raises(InputError, match=r"actions\.torque\.levels = 3"):
        Study.load("pendulum/bayrn", {"learner.name": "dqn"})
    with pytest.raises(InputError, match="unknown module"):
        DQN(dueling=False, modules={"value": {}}).check(WALK)
    with pytest.raises(InputError, match="several GB"):
        DQN(replay=10**10).check(WALK)
    other = Network.zeros(WALK.discretised({"u": [0, 1]}))
    with pytest.raises(InputError, match="this env's levels"):
        DQN().train(CompiledSimulator(WALK), GAIN, other, 0)
