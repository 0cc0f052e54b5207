"""A control step around an engine: act, delay, advance, sense, score, observe."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.env import signal_path as path
from sim2real.simulators.protocol import Transition
from sim2real.simulators.setup import Setup, for_episodes, shaped
from sim2real.simulators.stepped.engine import engine_for


class Plants:
    """An engine behind a delay line for each of its n lanes."""

    def __init__(self, env: Env, n: int, dt: float, substeps: int, threads: int) -> None:
        self._engine = engine_for(env, n, dt / substeps, threads)
        self._env, self._dt, self._substeps = env, dt, substeps
        self._line = np.zeros((2, n, len(env.actions)))  # newest first
        self._back, self._fraction = np.zeros(n, np.intp), np.zeros((n, 1))

    def reset(self, lanes: NDArray[np.intp], setup: Setup) -> Array:
        delay = setup.domains[:, self._env.columns["action_delay"]]
        self._back[lanes], self._fraction[lanes, 0] = path.split_delay(delay + 1e-12, self._dt)
        self._fraction[self._fraction < 1e-6] = 0  # whole steps, but for rounding
        late = self._fraction.ravel() * self._substeps
        self._switches = np.unique([np.floor(late), np.ceil(late)]).astype(int).tolist()
        if (more := self._back.max() + 2 - len(self._line)) > 0:
            self._line = np.pad(self._line, [(0, more), (0, 0), (0, 0)])
        earlier = np.maximum(-1 - np.arange(len(self._line)), -setup.before.shape[1])
        self._line[:, lanes] = setup.before[:, earlier].swapaxes(0, 1)
        return self._engine.reset(lanes, setup.domains, setup.starts)

    def step(
        self, commands: Array, noise: Any, inputs: Array, running: NDArray[np.bool_], readings: int
    ) -> list[Array]:
        """The true states at each of so many evenly spaced readings."""
        line, lanes, count = self._line, np.arange(len(commands)), self._substeps
        line[1:], line[0] = line[:-1], commands
        newer, older = line[0], line[1]
        if len(line) > 2:
            newer, older = line[self._back, lanes], line[self._back + 1, lanes]
        # The engine is called once for each stretch over which no lane's command changes.
        every = count // readings
        ends = {*range(every, count + 1, every), *self._switches} - {0}
        states, done = [], 0
        for end in sorted(ends):
            applied = path.delayed(newer, older, self._fraction, done, count) + noise
            state = self._engine.advance(np.hstack([applied, inputs]), end - done, running)
            if (done := end) % every == 0:
                states.append(state)
        return states


class Lanes:
    """A `Stepper`. `owner` is the simulator whose counts it adds to."""

    def __init__(self, owner: Any, setup: Setup) -> None:
        env, n = owner.env, len(setup.starts)
        self._owner, self._env = owner, env
        self._plants = Plants(env, n, env.dt, env.substeps, owner.threads)
        self._measured = [env.states.index(state) for state in env.measured]
        sensed, acted = [s.name for s in env.measured], [a.name for a in env.actions]
        self._path = {
            "action": [env.columns[f"{name}_noise"] for name in acted],
            "sensor": [env.columns[f"{name}_noise"] for name in sensed],
            "resolution": [env.columns[f"{name}_resolution"] for name in sensed],
            "lag": [env.columns["velocity_filter"]],
        }
        self._values = {key: np.zeros((n, len(columns))) for key, columns in self._path.items()}
        self._sources = [sensed.index(name) for name in env.derived.values()]
        self._signals = [*sensed, *env.derived]
        self._inputs, self._keys = np.zeros((n, *setup.inputs.shape[1:])), np.zeros(n, np.uint64)
        self._readings, self._speeds = np.zeros((n, len(sensed))), np.zeros((n, len(env.derived)))
        self._commands, self._reward = np.zeros((n, len(acted))), np.zeros(n)
        self.steps = np.zeros(n, np.int64)
        self.failed, self.diverged = np.zeros(n, bool), np.zeros(n, bool)
        self._begin(np.arange(n), setup)

    def reset(self, lanes: NDArray[np.intp], domains: Array, seed: int) -> None:
        if len(lanes):
            domains = shaped("domains", domains, (len(lanes), len(self._env.nominal)))
            self._begin(np.asarray(lanes, np.intp), for_episodes(self._env, domains, seed))

    def step(self, actions: Array) -> Transition:
        env, running = self._env, ~self.failed
        actions = shaped("actions", actions, self._commands.shape, finite=False)
        with np.errstate(all="ignore"):  # what is not finite ends its episode below
            pairs = zip(env.actions, actions.T, self._commands.T, strict=True)
            self._commands = np.column_stack([a.command(x, last, env.dt) for a, x, last in pairs])
            count = env.readings_per_step
            noise = self._noise("action", self.steps, 0)
            truths = self._plants.step(self._commands, noise, self._goals, running, count)
            for k, self._states in enumerate(truths, 1):
                readings = self._sense(self.steps * count + k)
                change = (readings - self._readings)[:, self._sources]
                lag = self._values["lag"]
                self._speeds = path.filtered(self._speeds, change, lag, env.dt / count)
                self._readings = readings
            visible = self._visible()
            reward = env.graphs["reward"](visible)["reward"]
            size = abs(reward) + abs(self._states).sum(axis=1) + abs(self._commands).sum(axis=1)
            broken = running & ~(size < path.RUNAWAY)
            self._reward = np.where(running & ~broken, reward, 0.0)
            self.diverged = self.diverged | broken
            self.failed = self.failed | broken | (env.graphs["failure"](visible)["failure"] != 0)
        self.steps += running
        self._owner.simulated_steps += int(running.sum())
        self._owner.diverged += int(broken.sum())
        self._observe()
        return Transition(self.observation, self._reward, self.failed.copy())

    def row(self) -> dict[str, Array]:
        """What a trace holds of this moment."""
        env, visible = self._env, self._visible()
        groups = {
            "state": zip([state.name for state in env.states], self._states.T, strict=True),
            "signal": ((name, visible[name]) for name in env.signals),
            "observation": zip(env.observations, self.observation.T, strict=True),
            "input": ((each.name, visible[each.name]) for each in env.inputs),
            "command": ((each.name, visible[each.name]) for each in env.actions),
        }
        row = {f"{kind}/{name}": x for kind, pairs in groups.items() for name, x in pairs}
        return row | {"reward": self._reward}

    def _begin(self, lanes: NDArray[np.intp], setup: Setup) -> None:
        for key, columns in self._path.items():
            self._values[key][lanes] = setup.domains[:, columns]
        self._inputs[lanes], self._keys[lanes] = setup.inputs, setup.keys
        self.steps[lanes], self.failed[lanes], self.diverged[lanes] = 0, False, False
        self._commands[lanes], self._speeds[lanes] = setup.before[:, -1], 0.0
        with np.errstate(all="ignore"):
            self._states = self._plants.reset(lanes, setup)
            self._readings[lanes] = self._sense(self.steps * 0)[lanes]
        self._owner.episodes += len(lanes)
        self._observe()

    def _sense(self, clock: NDArray[np.int64]) -> Array:
        readings = self._states[:, self._measured] + self._noise("sensor", clock, 1)
        steps = self._values["resolution"]
        return path.quantised(readings, steps) if steps.any() else readings

    def _noise(self, kind: str, clock: NDArray[np.int64], stream: int) -> Any:
        """Normal draws that depend on episode, channel and clock alone: SplitMix64 as a hash."""
        deviations = self._values[kind]
        if not deviations.any():
            return 0.0
        channels = 2 * np.arange(deviations.shape[1], dtype=np.uint64) + stream
        counter = (self._keys << 40) + (clock.astype(np.uint64) << 12)
        x = (counter[:, None] + channels) * 0x9E3779B97F4A7C15
        x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
        x = (x ^ (x >> 27)) * 0x94D049BB133111EB
        return deviations * ndtri((((x ^ (x >> 31)) >> 12) + 0.5) / 2**52)

    def _visible(self) -> dict[str, Array]:
        columns = [*self._readings.T, *self._speeds.T, *self._commands.T, *self._goals.T]
        return dict(zip([*self._signals, *self._env.drives], columns, strict=True))

    def _observe(self) -> None:
        """Take in the next step's inputs, and form the observation."""
        n, rows, _ = self._inputs.shape
        self._goals = self._inputs[np.arange(n), np.minimum(self.steps, rows - 1)]
        self.observation = np.empty((n, len(self._env.observations)), order="F")
        with np.errstate(all="ignore"):
            entries = self._env.graphs["observation"](self._visible())
        for index, entry in enumerate(entries.values()):
            self.observation[:, index] = entry
