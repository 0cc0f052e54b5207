"""Any of our envs as a Gymnasium env, and as a vector env that steps as one batch."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from sim2real.domain import Distribution
from sim2real.errors import require
from sim2real.gym.episodes import Episodes, Source


class GymEnv(gymnasium.Env):  # type: ignore[misc]
    """Each reset draws from `distribution`, and tells the draw in `info["parameters"]`."""

    def __init__(
        self, env: Source, distribution: Distribution | None = None, render_mode: None = None
    ) -> None:
        _refuse_rendering(render_mode)
        self._episodes = episodes = Episodes(env, distribution, 1)
        self.simulator = episodes.simulator
        self.observation_space, self.action_space = (
            episodes.observation_space,
            episodes.action_space,
        )
        self.metadata = {"render_modes": [], "render_fps": self.simulator.env.rate}

    @property
    def dt(self) -> float:
        return self.simulator.env.dt

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._episodes.reset(self.np_random)
        drawn = {name: float(values[0]) for name, values in self._episodes.parameters.items()}
        return self._episodes.observation[0], {"parameters": drawn}

    def step(self, action: ArrayLike) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        step = self._episodes.step(np.reshape(action, (1, -1)))
        reward, (terminated, truncated, diverged) = step.reward.item(), map(bool, step[1:])
        return self._episodes.observation[0], reward, terminated, truncated, {"diverged": diverged}


class GymVectorEnv(VectorEnv):  # type: ignore[misc]
    """An env that has ended is reset in the next step, which ignores its action."""

    def __init__(
        self,
        env: Source,
        distribution: Distribution | None = None,
        num_envs: int = 1,
        render_mode: None = None,
    ) -> None:
        _refuse_rendering(render_mode)
        self._episodes = episodes = Episodes(env, distribution, num_envs)
        self.simulator, self.num_envs = episodes.simulator, episodes.n
        self.metadata = {"render_modes": [], "autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space = episodes.observation_space
        self.single_action_space = episodes.action_space
        self.observation_space = batch_space(episodes.observation_space, episodes.n)
        self.action_space = batch_space(episodes.action_space, episodes.n)

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        require(
            not isinstance(seed, list | tuple),
            "this vector env is one batch, and takes one seed for all.",
        )
        super().reset(seed=seed)
        which = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs)), bool)
        require(which.shape == (self.num_envs,), f"reset_mask needs {self.num_envs} entries.")
        info = self._restart(which)
        return self._episodes.observation, info

    def step(self, actions: ArrayLike) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        ended = self._episodes.over.copy()
        reward, terminated, truncated, diverged = self._episodes.step(actions)
        info = {"diverged": diverged, "_diverged": ~ended, **self._restart(ended)}
        return self._episodes.observation, reward, terminated, truncated, info

    def _restart(self, which: Any) -> dict[str, Any]:
        """The info of these resets. Gymnasium marks who has a key under `_key`."""
        if not which.any():
            return {}
        self._episodes.reset(self.np_random, which)
        drawn = {name: values.copy() for name, values in self._episodes.parameters.items()}
        return {"parameters": drawn | {f"_{name}": which for name in drawn}, "_parameters": which}


def _refuse_rendering(mode: str | None) -> None:
    require(mode is None, f"these envs do not render. Leave out render_mode={mode!r}.")
