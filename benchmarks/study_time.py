"""The time and memory of `furuta/bayrn`, beside Stable-Baselines3 training one policy.

It needs the `benchmarks` extra. The peer gets an easier job than any training of the study: the
nominal robot, with true velocities and no delay. The time spent on judging it is not counted.
"""

import subprocess
import tempfile
import time

import gymnasium
import numpy as np
import torch
from machine import COMMAND, describe, run
from plain_loop import PlainQube
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize

GOAL, PATIENCE = 480, 150


class Qube(gymnasium.Env):  # type: ignore[misc]
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (6,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self) -> None:
        self.qube = PlainQube(substeps=1)

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[object, object]:
        super().reset(seed=seed)
        return self.qube.reset(self.np_random), {}

    def step(self, action: np.ndarray) -> tuple[object, ...]:
        return *self.qube.step(4.5 * float(action[0])), {}


def peer(seed: int) -> str:
    """PPO with gSDE on 16 copies, until its mean return reaches the goal."""
    copies = VecNormalize(DummyVecEnv([Qube] * 16))
    judge = VecNormalize(VecMonitor(DummyVecEnv([Qube] * 4)), training=False)
    judge.obs_rms = copies.obs_rms
    options = {"n_steps": 256, "batch_size": 512, "learning_rate": 1e-3, "sde_sample_freq": 8}
    model = PPO("MlpPolicy", copies, use_sde=True, seed=seed, device="cpu", **options)
    seconds, best = 0.0, 0.0
    while seconds < PATIENCE and best < GOAL:
        start = time.perf_counter()
        model.learn(16_384, reset_num_timesteps=False)
        seconds += time.perf_counter() - start
        best = max(best, evaluate_policy(model, judge, 4)[0])
    verdict = "reached" if best >= GOAL else f"gave up at {best:.0f}, short of"
    return f"{verdict} {GOAL} after {seconds:.0f} s and {model.num_timesteps:,} steps"


def help_seconds() -> float:
    start = time.perf_counter()
    subprocess.run([*COMMAND, "--help"], capture_output=True, check=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    print(describe())
    print(f"sim2real --help: {np.median([help_seconds() for _ in range(9)]):.2f} s")
    with tempfile.TemporaryDirectory() as cache:
        for state in ("empty", "warm"):
            s = run("run", "furuta/bayrn", cache=cache)
            print(
                f"study, {state} cache: {s['wall']:.1f} s, {s['memory'] / 1e9:.2f} GB", flush=True
            )
    torch.set_num_threads(1)
    for seed in range(3):
        print(f"Stable-Baselines3, seed {seed}: {peer(seed)}", flush=True)
