"""Any of our envs as a Gymnasium env, and as a vector env that steps as one batch.

`max_episode_steps` can only shorten an episode. `copy.deepcopy` replays the present episodes, whose
actions an env keeps at 8 bytes each.
"""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from sim2real.domain import Distribution
from sim2real.errors import InputError, require
from sim2real.gym.episodes import EpisodeBatch, Source


class GymEnv(gymnasium.Env):  # type: ignore[misc]
    """One of our envs as a `gymnasium.Env`.

    Actions go from -1 to 1, which stand for the limits. A failure is `terminated`, and earns at
    once the `failure_reward` of the steps that it cuts off. The time limit is `truncated`. A
    divergence is a failure that repeats the last observation.

    `copy.deepcopy` gives an env that goes on from the same state, on the same simulator. It takes
    as long as the episode's steps so far.

    Args:
        env: A bundled name, an env's folder, an `Env` or a simulator.
        distribution: Drawn from at every reset. Without one, the parameters are nominal.
        render_mode: Must be None, since nothing renders.

    Attributes:
        simulator: The simulator that it steps.

    Raises:
        InputError: An argument is not as described, or `distribution` has an unknown parameter.
    """

    def __init__(
        self, env: Source, distribution: Distribution | None = None, render_mode: None = None
    ) -> None:
        _refuse_rendering(render_mode)
        self._episodes = episodes = EpisodeBatch(env, distribution, 1)
        self.simulator = episodes.simulator
        self.observation_space = episodes.observation_space
        self.action_space = episodes.action_space
        self.metadata = {"render_modes": [], "render_fps": self.simulator.env.rate}

    @property
    def dt(self) -> float:
        """The length of a step in s."""
        return self.simulator.env.dt

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Begin an episode.

        Args:
            seed: Seeds this and all later resets.
            options: Not used.

        Returns:
            The (observations,) array, and an info with this episode's draw under `parameters`.
        """
        super().reset(seed=seed)
        self._episodes.reset(self.np_random)
        drawn = {name: float(values[0]) for name, values in self._episodes.parameters.items()}
        return self._episodes.observation[0], {"parameters": drawn}

    def step(self, action: ArrayLike) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take one control step.

        Args:
            action: (actions,) values from -1 to 1.

        Returns:
            Observation, reward, terminated, truncated, and an info with `diverged`.

        Raises:
            InputError: `action` has another size.
            ResetNeeded: `reset` has not been called.
        """
        step = self._episodes.step(np.reshape(action, (1, -1)))
        reward, (terminated, truncated, diverged) = step.reward.item(), map(bool, step[1:])
        return self._episodes.observation[0], reward, terminated, truncated, {"diverged": diverged}


class GymVectorEnv(VectorEnv):  # type: ignore[misc]
    """One of our envs as a Gymnasium vector env that steps as one batch, by `GymEnv`'s rules.

    An env that has ended is reset in the next step, which ignores its action.

    Args:
        env: A bundled name, an env's folder, an `Env` or a simulator.
        distribution: Drawn from at every reset. Without one, the parameters are nominal.
        num_envs: The episodes that run at once.
        render_mode: Must be None, since nothing renders.
        max_episode_steps: Truncates episodes sooner than the env's own `steps`, as it does in
            `gymnasium.make`. It cannot lengthen them. None and -1 set no further limit.

    Attributes:
        simulator: The simulator that it steps.

    Raises:
        InputError: An argument is not as described, or `distribution` has an unknown parameter.
    """

    def __init__(
        self,
        env: Source,
        distribution: Distribution | None = None,
        num_envs: int = 1,
        render_mode: None = None,
        max_episode_steps: int | None = None,
    ) -> None:
        _refuse_rendering(render_mode)
        self._episodes = episodes = EpisodeBatch(env, distribution, num_envs, max_episode_steps)
        self.simulator, self.num_envs = episodes.simulator, episodes.n
        self.metadata = {"render_modes": [], "autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space = episodes.observation_space
        self.single_action_space = episodes.action_space
        self.observation_space = batch_space(episodes.observation_space, episodes.n)
        self.action_space = batch_space(episodes.action_space, episodes.n)

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Begin new episodes.

        Args:
            seed: One seed for the whole batch.
            options: May hold `reset_mask`, (num_envs,) truth values for the envs to reset.

        Returns:
            (num_envs, observations), and an info with the draws under `parameters`.

        Raises:
            InputError: `seed` is a list, or the mask has another shape or is partial at first.
        """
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
        """Take one control step in every env.

        Args:
            actions: (num_envs, actions) values from -1 to 1.

        Returns:
            (num_envs, observations); (num_envs,) rewards, terminated and truncated; and an info
            with `diverged`, and with `parameters` if an env was reset.

        Raises:
            InputError: `actions` has another shape.
            ResetNeeded: `reset` has not been called.
        """
        ended = self._episodes.over.copy()
        reward, terminated, truncated, diverged = self._episodes.step(actions)
        info = {"diverged": diverged, "_diverged": ~ended, **self._restart(ended)}
        return self._episodes.observation, reward, terminated, truncated, info

    def _restart(self, which: Any) -> dict[str, Any]:
        """Reset the envs in a mask, and return the info. Its `_key` marks the envs with `key`."""
        if not which.any():
            return {}
        self._episodes.reset(self.np_random, which)
        drawn = {name: values.copy() for name, values in self._episodes.parameters.items()}
        return {"parameters": drawn | {f"_{name}": which for name in drawn}, "_parameters": which}


class _NoRendering(InputError, TypeError):
    """Stable-Baselines3 asks every env for "rgb_array", and does without on a `TypeError`."""


def _refuse_rendering(mode: str | None) -> None:
    if mode is not None:
        raise _NoRendering(f"these envs do not render. Leave out render_mode={mode!r}.")
