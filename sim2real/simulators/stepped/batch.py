"""The physics of a batch of simulations (lanes) on another engine, and a delay line before it."""

from typing import ClassVar, Protocol

import numpy as np

from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.env import signal_path as path
from sim2real.simulators.setup import Mask, Rows, Setup


class PhysicsBatch(Protocol):
    """Both methods return a new (n, states) array of all lanes, with NaN where one has diverged."""

    max_lanes: ClassVar[float]
    """The most lanes that are worth keeping in memory at a time."""
    parallel: ClassVar[bool]
    """Whether several batches gain from a thread each."""

    def __init__(self, env: Env, n: int, timestep: float, threads: int) -> None:
        """n lanes of `env`, whose substeps last `timestep` s."""

    def reset(self, lanes: Rows, domains: Array, starts: Array) -> Array:
        """Give the sorted `lanes` a row each of parameters and of states."""

    def advance(self, drive: Array, substeps: int, running: Mask) -> Array:
        """Move the `running` lanes on, with the (n, actions + inputs) `drive` held."""


class DelayedBatch:
    """A `PhysicsBatch` behind a delay line for each of the setup's lanes."""

    def __init__(self, kind: type[PhysicsBatch], env: Env, setup: Setup, threads: int) -> None:
        n, self._dt, self._substeps = len(setup.starts), setup.dt, setup.substeps or env.substeps
        self._env, self._physics = env, kind(env, n, self._dt / self._substeps, threads)
        self._line = np.zeros((2, n, len(env.actions)))  # newest first
        self._domains = np.zeros((n, len(env.nominal) * bool(env.pushes)))
        self._back, self._fraction = np.zeros(n, np.intp), np.zeros((n, 1))

    def reset(self, lanes: Rows, setup: Setup) -> Array:
        """Begin the setup's simulations in `lanes`. Returns the (n, states) of all lanes."""
        delay = setup.domains[:, self._env.columns["action_delay"]]
        self._back[lanes], self._fraction[lanes, 0] = path.split_delay(delay + 1e-12, self._dt)
        self._fraction[self._fraction < 1e-6] = 0  # whole steps, but for rounding
        late = self._fraction.ravel() * self._substeps
        self._switches = np.unique([np.floor(late), np.ceil(late)]).astype(int).tolist()
        if (more := self._back.max() + 2 - len(self._line)) > 0:
            self._line = np.pad(self._line, [(0, more), (0, 0), (0, 0)])
        earlier = np.maximum(-1 - np.arange(len(self._line)), -setup.before.shape[1])
        self._line[:, lanes] = setup.before[:, earlier].swapaxes(0, 1)
        if self._env.pushes:
            self._domains[lanes] = setup.domains
        return self._physics.reset(lanes, setup.domains, setup.starts)

    def move(self, lanes: Rows, states: Array) -> None:
        """Put the sorted `lanes` of an env with pushes into these states."""
        self._physics.reset(lanes, self._domains[lanes], states)

    def step(
        self, commands: Array, noise: Array | float, inputs: Array, running: Mask, readings: int
    ) -> list[Array]:
        """Take a control step. Returns the true (n, states) at so many evenly spaced `readings`."""
        line, count = self._line, self._substeps
        line[1:], line[0] = line[:-1], commands
        newer, older = line[0], line[1]
        if len(line) > 2:
            lanes = np.arange(len(commands))
            newer, older = line[self._back, lanes], line[self._back + 1, lanes]
        # The engine is called once for each stretch over which no lane's command changes.
        every = count // readings
        ends = {*range(every, count + 1, every), *self._switches} - {0}
        states, done = [], 0
        for end in sorted(ends):
            applied = path.delayed(newer, older, self._fraction, done, count) + noise
            drive = np.concatenate([applied, inputs], axis=1)
            state = self._physics.advance(drive, end - done, running)
            if (done := end) % every == 0:
                states.append(state)
        return states
