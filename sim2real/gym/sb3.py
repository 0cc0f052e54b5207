"""Training under Stable-Baselines3: a batched `VecEnv` to go there, and `to_policy` to return.

`to_policy` takes live objects only, since Stable-Baselines3's files are pickles.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sim2real.domain import Distribution
from sim2real.errors import InputError, require
from sim2real.gym.actors import to_policy
from sim2real.gym.episodes import EpisodeBatch, Source

try:
    from stable_baselines3.common.vec_env import VecEnv
except ImportError as error:
    raise InputError(
        "sim2real.gym.sb3 needs Stable-Baselines3. Run `pip install stable-baselines3`."
    ) from error

__all__ = ["BatchedVecEnv", "to_policy"]


class BatchedVecEnv(VecEnv):  # type: ignore[misc]
    """One of our envs as a Stable-Baselines3 `VecEnv` that steps as one batch, by `GymEnv`'s rules.

    An env that ends is reset within the same step.

    Args:
        env: A bundled name, an env's folder, an `Env` or a simulator.
        distribution: Drawn from at every reset. Without one, the parameters are nominal.
        num_envs: The episodes that run at once.

    Attributes:
        simulator: The simulator that it steps.
        parameters: The (num_envs,) values drawn for the present episodes, by name.

    Raises:
        InputError: An argument is not as described, or `distribution` has an unknown parameter.
    """

    def __init__(
        self, env: Source, distribution: Distribution | None = None, num_envs: int = 1
    ) -> None:
        self._episodes = episodes = EpisodeBatch(env, distribution, num_envs)
        self.simulator, self.parameters = episodes.simulator, episodes.parameters
        self.render_mode, self._rng = None, np.random.default_rng()
        super().__init__(episodes.n, episodes.observation_space, episodes.action_space)

    def reset(self) -> Any:
        """Begin new episodes in all envs, and return (num_envs, observations)."""
        if self._seeds[0] is not None:
            self._rng = np.random.default_rng(self._seeds[0])
        self._reset_seeds()
        self._episodes.reset(self._rng)
        return self._episodes.observation

    def step_async(self, actions: ArrayLike) -> None:
        """Set the actions of the next step.

        Args:
            actions: (num_envs, actions) values from -1 to 1.
        """
        self._actions = actions

    def step_wait(self) -> tuple[Any, Any, Any, list[dict[str, Any]]]:
        """Take the step.

        Returns:
            (num_envs, observations), (num_envs,) rewards and ends, and an info for each env. That
            of one that ended has `terminal_observation`, `TimeLimit.truncated` and `diverged`.
        """
        step = self._episodes.step(self._actions)
        done = step.terminated | step.truncated
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for lane in np.flatnonzero(done):
            infos[lane] = {
                "terminal_observation": self._episodes.observation[lane],
                "TimeLimit.truncated": bool(step.truncated[lane]),
                "diverged": bool(step.diverged[lane]),
            }
        self._episodes.reset(self._rng, done)
        return self._episodes.observation, step.reward.astype(np.float32), done, infos

    def close(self) -> None:
        """Do nothing, since it holds nothing but memory."""

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """The batch's attribute `attr_name`, repeated for each env in `indices`."""
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        """Raise an `InputError` for any `attr_name`, `value` and `indices`: a batch is one env."""
        require(False, f"one batch has no envs to set {attr_name} on. Give it a distribution.")

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> Any:
        """Raise an `InputError` for any `method_name`, `args` and `kwargs`: a batch is one env."""
        require(False, f"one batch has no envs to call {method_name} on. Use GymEnv for that.")

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        """False for each env in `indices`, whatever the `wrapper_class`."""
        return [False for _ in self._get_indices(indices)]
