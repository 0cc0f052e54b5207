from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch

from sim2real.learners import PPO
from sim2real.learners.neural.averaging import Averaged
from sim2real.learners.neural.moments import Moments
from sim2real.learners.neural.options import Average
from sim2real.learners.ppo.dense import DenseAgent
from sim2real.learners.ppo.general import GeneralAgent
from sim2real.learners.ppo.sampling import NoisyActor
from sim2real.networks.optimiser import Optimiser
from sim2real.networks.settings import Tuning
from sim2real.policies import Network, Recurrent


def test_each_module_descends_as_under_torchs_adamw_with_its_own_settings():
    ours = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Linear(4, 1))
    theirs, x = deepcopy(ours), torch.arange(6.0).view(2, 3)
    common = Tuning(learning_rate=0.1, anneal=0.5, weight_decay=0.0, gradient_clip=1e6)
    own = {"head": Tuning(learning_rate=0.02, weight_decay=0.3, gradient_clip=0.001)}
    optimiser = Optimiser({"body": ours[0], "none": None, "head": ours[1]}, common, own)
    optimiser.schedule(0.4)
    optimiser.step(ours(x).sum() * np.nan)  # which must leave no trace
    groups = [
        {"params": theirs[0].parameters(), "lr": 0.08, "weight_decay": 0},
        {"params": theirs[1].parameters(), "lr": 0.016, "weight_decay": 0.3},
    ]
    reference = torch.optim.AdamW(groups, eps=1e-5)
    for _ in range(5):
        optimiser.step(ours(x).square().sum())
        reference.zero_grad()
        theirs(x).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(theirs[1].parameters(), 0.001)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"kind": "mean"}, [1, 1.5, 2, 2.5]),
        ({"kind": "mean", "start": 0.5}, [1, 2, 3, 3.5]),
        ({"kind": "exponential", "decay": 0.6}, [1, 1.4, 2.04, 2.824]),
        ({"kind": "mean-then-exponential", "decay": 0.6}, [1, 1.5, 2.1, 2.86]),
    ],
)
def test_averages_of_one_to_four(reach, rule, expected):
    blank = Network.zeros(reach)
    copy = Averaged(Average(**rule), blank)
    for n, value in enumerate(expected, 1):
        policy = copy.follow(replace(blank, weights=np.full(4, n), scale=np.full(3, n)), n / 4)
        assert [*policy.weights, *policy.scale] == pytest.approx([value] * 7)


def test_moments_follow_the_data_and_shrug_off_a_runaway():
    values = np.random.default_rng(0).normal([100, 5], [0.01, 0], (20, 500, 2))
    values[[0, 7], 0, 0] = 1e11
    moments = Moments(2)
    for batch in values:
        moments.add(batch)
    assert moments.mean == pytest.approx([100, 5], abs=1e-3)
    assert moments.scale == pytest.approx([0.01, 1], rel=0.03)


@pytest.mark.parametrize(
    "make",
    [
        lambda env: replace(Network.zeros(env, [5, 4]), activation="elu", squash=True, clip=1.0),
        lambda env: replace(Recurrent.zeros(env, [5], history=3), activation="relu"),
        lambda env: Recurrent.zeros(env, [5], history=2, memory=4),
        lambda env: Recurrent.zeros(env, [], memory=4),
    ],
)
def test_the_policy_acts_as_its_actor_does_in_training(reach, make):
    rng, blank = np.random.default_rng(0), make(reach)
    policy = replace(blank, offset=np.full(3, 100.0), scale=np.full(3, 0.01))
    settings, weights = PPO(lanes=2), rng.normal(0, 0.3, len(blank.weights))
    agent = GeneralAgent(settings, policy, 1, 0.5)
    if settings.is_plain(policy):
        agent = DenseAgent(settings, policy, 1, 0.5, rng)
    agent.load(replace(policy, weights=weights))
    explorer, policy = NoisyActor(agent, settings, rng), agent.policy()
    assert policy.weights == pytest.approx(weights)
    history = policy.architecture.history
    for episode in rng.normal(100, 0.01, (2, 4, 2, 3)):
        policy.reset()
        for t, observation in enumerate(episode):
            window = np.hstack([episode[max(0, t - back)] for back in range(history)][::-1])
            actions, _ = explorer(window, np.full(2, t == 0), temperature=0)
            assert policy(observation) == pytest.approx(actions, abs=1e-4)


@pytest.mark.parametrize("state_dependent", [False, True])
def test_noise_has_its_deviation_and_forgets_over_its_time(reach, state_dependent):
    settings = PPO(lanes=4000, noise_time=0.1, state_dependent=state_dependent)
    agent = DenseAgent(settings, Network.zeros(reach, []), 1, 0.3, np.random.default_rng(1))
    explorer = NoisyActor(agent, settings, np.random.default_rng(0))

    def noise(value, first=False):
        notes = explorer(np.full((4000, 3), value), np.full(4000, first), 2.0)[1]
        return (notes["sample"] - notes["mean"])[:, 0]

    series = [noise(1.0), noise(1.0), noise(-1.0), noise(-1.0, first=True)]
    kept = np.exp(-reach.dt / 0.1)
    turned = -0.5 if state_dependent else 1  # the cosine between (1, 1, 1, 1) and (-1, -1, -1, 1)
    assert np.std(series, axis=1) == pytest.approx([0.6] * 4, rel=0.05)
    assert np.diag(np.corrcoef(series), 1) == pytest.approx([kept, kept * turned, 0], abs=0.05)
