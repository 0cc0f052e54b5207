"""Stable-Baselines3's PPO on the nominal robots, and the rule by which any learner is timed."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np
import torch
from plain_loop import PlainQube
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize

JUDGED_EVERY = 16_384
JUDGED_EPISODES = 8


@dataclass
class Race:
    """A clock that stops while the policy is judged, on episodes without exploration noise."""

    goal: float
    patience: float
    seconds: float = 0.0
    steps: int = 0
    best: float = -np.inf
    _resumed: float = field(default_factory=time.perf_counter)

    def over(self, steps: int, judge: Callable[[], float]) -> bool:
        """Call this after every update."""
        if steps // JUDGED_EVERY == self.steps // JUDGED_EVERY:
            return False
        self.seconds += time.perf_counter() - self._resumed
        self.steps, self.best = steps, max(self.best, judge())
        self._resumed = time.perf_counter()
        return self.best >= self.goal or self.seconds >= self.patience

    @property
    def solved(self) -> bool:
        return self.best >= self.goal and self.seconds <= self.patience

    @property
    def counted(self) -> float:
        return self.seconds if self.solved else self.patience

    def __str__(self) -> str:
        verdict = "reached" if self.solved else f"gave up at {self.best:.0f}, short of"
        return f"{verdict} {self.goal:g} after {self.seconds:.1f} s and {self.steps:,} steps"


class Qube(gymnasium.Env):  # type: ignore[misc]
    """An easier job than ours: true velocities, with no filter and no encoder steps."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (6,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self) -> None:
        self.qube = PlainQube(substeps=1)

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[object, object]:
        super().reset(seed=seed)
        return self.qube.reset(self.np_random), {}

    def step(self, action: np.ndarray) -> tuple[object, ...]:
        return *self.qube.step(4.5 * float(action[0])), {}


SETUPS: dict[str, tuple[Callable[[], Any], int, dict[str, Any]]] = {
    "furuta": (
        Qube,
        16,
        {"n_steps": 256, "batch_size": 512, "learning_rate": 1e-3}
        | {"use_sde": True, "sde_sample_freq": 8},
    ),
    # The library's defaults, which were chosen on these tasks; 8 copies share its 2,048 steps.
    "hopper": (lambda: gymnasium.make("Hopper-v5"), 8, {"n_steps": 256}),
}
"""For each robot: its env, the number of copies, and what differs from PPO's defaults."""


def peer(robot: str, seed: int, goal: float, patience: float) -> Race:
    """With normalised observations and rewards, and one torch thread, as suits small networks."""
    torch.set_num_threads(1)
    make, count, options = SETUPS[robot]
    copies = VecNormalize(DummyVecEnv([make] * count))
    judge = VecNormalize(VecMonitor(DummyVecEnv([make] * JUDGED_EPISODES)), training=False)
    judge.obs_rms = copies.obs_rms
    judge.seed(10_000 + seed)
    model = PPO("MlpPolicy", copies, seed=seed, device="cpu", **options)

    class Referee(BaseCallback):  # type: ignore[misc]
        over = False

        def _on_rollout_start(self) -> None:
            self.over = race.over(
                model.num_timesteps, lambda: evaluate_policy(model, judge, JUDGED_EPISODES)[0]
            )

        def _on_step(self) -> bool:
            return not self.over

    race = Race(goal, patience)
    model.learn(10**9, Referee())
    return race
