"""Our envs as Gymnasium envs, vector envs and Stable-Baselines3 VecEnvs."""

import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import integrator

from sim2real import InputError
from sim2real.domain import Range, Samples, Space, Uniform
from sim2real.env.folders import bundled_envs
from sim2real.gym import GymEnv, GymVectorEnv
from sim2real.simulators import simulator_for

GAINS = Space([Range("gain", 1, 2)])


@pytest.fixture(scope="module")
def line():
    """Four steps of x' = gain * 10 * action, which fail beyond 12."""
    return simulator_for(integrator(failure=lambda s: s.x > 12, failure_reward=-100), 1)


@pytest.mark.parametrize("name", ["Pendulum", "Hopper", "BallInCup"])
def test_both_checkers_pass_without_a_warning(name):
    checker = pytest.importorskip("stable_baselines3.common.env_checker")
    delays = Uniform(Space([Range("action_delay", 0, 0.02)]))
    env = gymnasium.make(f"sim2real.gym:sim2real/{name}-v0", distribution=delays)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(env.unwrapped)
        checker.check_env(env)
    assert sum(key.startswith("sim2real/") for key in gymnasium.registry) == len(bundled_envs())


def test_each_reset_draws_from_a_posterior(line):
    env, gains = GymEnv(line, Samples(GAINS, [[1.0], [1.1], [1.5]])), []
    env.reset(seed=0)
    for _ in range(30):
        gains.append(env.reset()[1]["parameters"]["gain"])
        assert env.step([0.5])[0] == pytest.approx(5 * gains[-1])
    assert set(gains) == {1.0, 1.1, 1.5}


def test_a_vector_env_ends_and_resets_lane_by_lane(line):
    envs = GymVectorEnv(line, num_envs=3)
    envs.reset(seed=0)
    steps = [envs.step([[0.1], [0.7], [np.nan if t == 1 else 0.2]]) for t in range(6)]
    seen, rewards, terminated, truncated = (np.array([s[k] for s in steps]).T for k in range(4))
    np.testing.assert_allclose(
        seen[0], [[1, 2, 3, 4, 0, 1], [7, 14, 0, 7, 14, 0], [2, 2, 0, 2, 4, 6]], rtol=1e-6
    )
    np.testing.assert_allclose(
        rewards, [[1, 2, 3, 4, 0, 1], [7, -186, 0, 7, -186, 0], [2, -200, 0, 2, 4, 6]], rtol=1e-6
    )
    assert np.argwhere(terminated).tolist() == [[1, 1], [1, 4], [2, 1]]
    assert np.argwhere(truncated).tolist() == [[0, 3]]
    assert steps[1][4]["diverged"].tolist() == [False, False, True]


def test_a_vector_env_takes_a_seed_a_mask_and_gymnasiums_wrappers(line):
    envs = GymVectorEnv(line, Uniform(GAINS), 2)
    first = envs.reset(seed=3)[1]["parameters"]["gain"]
    np.testing.assert_allclose(envs.step([[0.1], [0.1]])[0][:, 0], first, rtol=1e-6)
    seen, info = envs.reset(options={"reset_mask": np.array([False, True])})
    assert (seen[:, 0] == 0).tolist() == (info["parameters"]["gain"] != first).tolist() == [0, 1]
    vector = gymnasium.wrappers.vector
    listed = vector.DictInfoToList(vector.RecordEpisodeStatistics(envs))
    assert [each["parameters"]["gain"] for each in listed.reset(seed=3)[1]] == first.tolist()
    last = [listed.step(np.full((2, 1), 0.1)) for _ in range(4)][-1][4]
    assert [each["episode"]["r"] for each in last] == pytest.approx(10 * first)


def test_the_vecenv_resets_in_the_same_step(line):
    pytest.importorskip("stable_baselines3")
    from sim2real.gym.sb3 import BatchedVecEnv

    envs = BatchedVecEnv(line, num_envs=2)
    envs.reset()
    seen, rewards, done, infos = [envs.step(np.array([[0.1], [0.7]])) for _ in range(4)][-1]
    assert not seen.any() and done.all() and rewards == pytest.approx([4, -186])
    assert [each["terminal_observation"][0] for each in infos] == pytest.approx([4, 14])
    assert [each["TimeLimit.truncated"] for each in infos] == [True, False]


def test_the_manuals_example_is_batched(examples):
    exec(examples[2], scope := {})
    assert isinstance(scope["batch"], GymVectorEnv) and scope["rewards"].shape == (256,)


def test_bad_input_is_named(line):
    with pytest.raises(InputError, match="unknown parameter 'gian'"):
        GymEnv(line, Uniform(Space([Range("gian", 1, 2)])))
    with pytest.raises(InputError, match="distribution must be one of"):
        GymEnv(line, {"gain": (1, 2)})
    with pytest.raises(gymnasium.error.ResetNeeded):
        GymEnv(line).step([0])
    with pytest.raises(InputError, match=r"actions must have the shape \(2, 1\)"):
        envs = GymVectorEnv(line, num_envs=2)
        envs.reset()
        envs.step([0, 0, 0])
