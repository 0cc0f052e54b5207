"""The physics of a batch, and nothing else."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from sim2real.domain.space import Array
from sim2real.env import Env, Gym, Mjcf
from sim2real.errors import InputError
from sim2real.simulators.stepped.gym import GymEngine
from sim2real.simulators.stepped.mujoco import MujocoEngine


class Engine(Protocol):
    """Both methods return a new (n, states) array of all lanes, with NaN where one has diverged."""

    def reset(self, lanes: NDArray[np.intp], domains: Array, starts: Array) -> Array:
        """Give the sorted `lanes` a row each of parameters and of states."""

    def advance(self, drive: Array, substeps: int, running: NDArray[np.bool_]) -> Array:
        """Move the `running` lanes on, with the (n, actions + inputs) `drive` held."""


def engine_for(env: Env, n: int, timestep: float, threads: int) -> Engine:
    if isinstance(env.dynamics, Mjcf):
        return MujocoEngine(env, env.dynamics, n, timestep, threads)
    if isinstance(env.dynamics, Gym):
        return GymEngine(env, env.dynamics, n, timestep)
    raise InputError("this env is given as equations. Use `simulator_for`, which compiles them.")
