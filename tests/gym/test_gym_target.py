"""A Gymnasium env as the target of envs of any kind."""

import gymnasium
import numpy as np
import pytest
from helpers import Script, integrator, linear

from sim2real import Action, InputError, Study, load_env
from sim2real.policies import Network
from sim2real.targets import Gymnasium, play


def test_an_episode_is_the_envs_own_under_the_hidden_values():
    env = load_env("gym:Pendulum-v1")
    policy = linear(env, [0.1, -0.5, -0.2, 0.1])
    target = Gymnasium(id="Pendulum-v1", kwargs={"g": 4.0}, parameters={"l": 1.3})
    episode = play(target, env, policy, 0, 0)
    theirs = gymnasium.make("Pendulum-v1", g=4.0).unwrapped
    theirs.l, theirs.state = 1.3, [episode.columns[f"state_{k}"][0] for k in range(2)]
    rewards = [theirs.step(np.float32(policy(theirs._get_obs())))[1] for _ in range(200)]
    np.testing.assert_allclose(episode.columns["reward"][:-1], rewards, atol=1e-6)
    assert (episode.score, episode.outcome) == (pytest.approx(sum(rewards)), "complete")
    assert play(target, env, policy, 0, 0).score == episode.score
    assert play(target, env, policy, 0, 1).score != episode.score


@pytest.mark.parametrize(("limit", "rescale", "gain"), [(1, False, 1), (10, True, 0.1)])
def test_columns_go_by_the_names_of_the_studys_env(cart, limit, rescale, gain):
    env = integrator(rate=10, actions=[Action("u", -limit, limit, safe=0.0, slew=5)])
    target = Gymnasium(id=cart, parameters={"motor.lag": 1.0}, rescale=rescale)
    target.check(env)
    columns = play(target, env, Script([1, 1, 1, 0]), 0, 0).columns
    assert list(columns) == ["time", "x", "u", "reward"]
    np.testing.assert_allclose(columns["u"], [0.5, 1, 1, 0.5, np.nan])
    np.testing.assert_allclose(np.diff(columns["x"]), gain * columns["u"][:-1], atol=1e-6)


def test_gymnasiums_hopper_is_a_target_for_the_bundled_one():
    env, target = load_env("hopper"), Gymnasium(id="Hopper-v5")
    target.check(env)
    episode = play(target, env, Network.zeros(env), 0, 0)
    assert set(episode.columns) == {"time", "reward", *env.signals, *env.drives}
    assert episode.outcome == "failed"
    after = {name: column[1:-1] for name, column in episode.columns.items()}
    assert not env.graphs["failure"](after)["failure"].any()


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("gym:Pendulum-v1", {"id": "CartPole-v1"}, "has 4 observations, but the study's env has 3"),
        ("gym:Pendulum-v1", {"id": "Pendulum-v9"}, "not registered"),
        ("gym:Pendulum-v1", {"id": "Pendulum-v1", "parameters.mm": 2}, "Did you mean 'm'"),
        ("gym:Pendulum-v1", {"kwargs.g": 2}, "id: this key is missing"),
        ("pendulum", {"id": "Pendulum-v1", "rescale": True}, "takes steps of 0.05 s"),
    ],
)
def test_a_target_that_does_not_fit_is_refused_with_the_study(env, options, message):
    table = {"env": env, "parameters.action_delay.range": [0, 0.1], "target.name": "gymnasium"}
    with pytest.raises(InputError, match=message):
        Study(table | {"target.gymnasium": options})


def test_wider_actions_need_rescale(cart):
    with pytest.raises(InputError, match=r"u goes from -10 to 10.*rescale = true"):
        Gymnasium(id=cart).check(integrator(rate=10))
