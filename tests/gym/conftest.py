"""A small Gymnasium env of a user's own, which can be told to misbehave."""

import re
import warnings
from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces


class Cart(gymnasium.Env):
    """`x` moves with a motor whose `push` lags behind the action."""

    dt = 0.1
    GEARS: ClassVar = [1.0, 2.0]

    def __init__(self, reward=None, acts=None, sees=None, stop=None):
        self.mass, self.motor, self._reward, self._stop = (
            2.0,
            SimpleNamespace(lag=0.5),
            reward,
            stop,
        )
        self.inverse = np.reciprocal(self.mass)
        self.action_space = acts or spaces.Box(-1, 1, (1,))
        self.observation_space = sees or spaces.Box(-np.inf, np.inf, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.push, self.count = self.np_random.uniform(-1, 1), 0.0, 0
        return self._observe(), {}

    def step(self, action):
        warnings.warn("every step", stacklevel=1)
        self.push += self.motor.lag * (float(np.sum(action)) - self.push)
        self.x += self.GEARS[1] * self.inverse * self.push
        self.count += 1
        reward = -(self.x**2) if self._reward is None else self._reward
        return self._observe(), reward, False, self.count == self._stop, {}

    def _observe(self):
        if isinstance(self.observation_space, spaces.Dict):
            return {"side": int(self.x > 0), "x": np.array([self.x], np.float32)}
        return np.array([self.x], np.float32)


@pytest.fixture(scope="session")
def cart():
    gymnasium.register("tests/Cart-v0", Cart, max_episode_steps=30)
    yield "tests/Cart-v0"
    del gymnasium.registry["tests/Cart-v0"]


@pytest.fixture(scope="session")
def examples():
    page = (Path(__file__).parents[2] / "docs/gymnasium.md").read_text()
    return re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
