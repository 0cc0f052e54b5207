"""The nominal Furuta pendulum as it is usually written: MuJoCo, stepped once per Python call."""

from math import cos, exp, pi, radians, sin
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from sim2real import load_env


class PlainQube:
    """The twin's model and the env's task, spared the whole signal path."""

    def __init__(self, substeps: int) -> None:
        env = load_env("furuta")
        assert env.twin and env.twin.plant
        plant: Any = env.twin.plant(env.nominal)
        self.model, self.data, self.substeps = plant.model, plant.data, substeps
        self.model.opt.timestep = env.dt / substeps

    def reset(self, rng: np.random.Generator) -> NDArray[np.float32]:
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos, self.steps = np.radians(rng.uniform([-2, -1], [2, 1])), 0
        return self.observe()

    def observe(self) -> NDArray[np.float32]:
        self.state = arm, pole, *speeds = self.data.qpos.tolist() + self.data.qvel.tolist()
        return np.array([sin(arm), cos(arm), sin(pole), cos(pole), *speeds], np.float32)

    def step(self, volts: float) -> tuple[NDArray[np.float32], float, bool, bool]:
        """The observation, the reward, whether it failed, and whether time is up."""
        self.data.ctrl[0] = volts = min(max(volts, -4.5), 4.5)
        mujoco.mj_step(self.model, self.data, self.substeps)
        observation, self.steps = self.observe(), self.steps + 1
        arm, pole, arm_speed, pole_speed = self.state
        cost = 0.3 * arm**2 + (pole % (2 * pi) - pi) ** 2 + 0.02 * arm_speed**2
        cost += 0.005 * pole_speed**2 + 0.004 * volts**2
        failed = abs(arm) > radians(115) or max(abs(arm_speed), abs(pole_speed)) > 20 * pi
        return observation, exp(-cost), failed, self.steps == 600
