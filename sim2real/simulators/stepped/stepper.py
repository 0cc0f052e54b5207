"""The control step on NumPy batches, around another engine."""

from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from sim2real.domain.space import Array
from sim2real.env.control_step import DIVERGED, RUNNING, ControlStep, EpisodeState, Named, Readings
from sim2real.env.signal_path import Sensor, SensorDelay
from sim2real.env.truth import TERM, TRUE
from sim2real.math import Value
from sim2real.simulators.base import BatchSimulator, rollouts_of, trace_row
from sim2real.simulators.protocol import Rollouts, Transition
from sim2real.simulators.setup import Mask, Rows, Setup, for_episodes, shaped
from sim2real.simulators.stepped.batch import DelayedBatch

ACTION_NOISE, SENSOR_NOISE, PUSHES = 0, 1, 2048
"""The first channel of each stream of an episode's random numbers."""


class NumpyStepper:
    """A `Stepper`, and the `StepBackend` of its control step. Each value is an (n,) array.

    It adds to the counts of its `owner`.
    """

    def __init__(self, owner: BatchSimulator, plant: DelayedBatch, setup: Setup) -> None:
        env, n = owner.env, len(setup.starts)
        self._owner, self._env, self._plant, self._step = owner, env, plant, ControlStep.of(env)
        self._actions, self._sensed = [a.name for a in env.actions], [s.name for s in env.measured]
        self._sensed_columns = [env.states.index(state) for state in env.measured]
        self._sensor_columns = Sensor.table(self._sensed, env.columns).astype(int)
        self._noise_columns = [env.columns[f"{name}_noise"] for name in self._actions]
        self._sensors = np.zeros((len(Sensor._fields), n, len(self._sensed)))
        self._action_noise, self.lag = np.zeros((n, len(self._actions))), np.zeros(n)
        self._inputs, self._keys = np.zeros((n, *setup.inputs.shape[1:])), np.zeros(n, np.uint64)
        self._delay = SensorDelay(n, len(self._sensed), self._step.reading_dt)
        self._columns = {state.name: index for index, state in enumerate(env.states)}
        names = [*env.truths, *(push.parameter for push in env.pushes)]
        self._parameters = {name: np.zeros(n) for name in names if name in env.columns}
        self.values: dict[str, Value] = {}
        self.score = EpisodeState()
        self._begin(np.arange(n), setup)
        self._rows = [self._row()] if setup.record else []

    @property
    def diverged(self) -> Mask:
        return self.score.status == DIVERGED

    @property
    def privileged(self) -> Array:
        with np.errstate(all="ignore"):
            return self._table(self._env.graphs["critic"](self.values | self.truth()).values())

    @property
    def terms(self) -> Array:
        return self._table([self.values[TERM + name] for name in self._env.terms])

    def reset(self, lanes: Rows, domains: Array, seed: int) -> None:
        if len(lanes):
            domains = shaped("domains", domains, (len(lanes), len(self._env.nominal)))
            self._begin(np.asarray(lanes, np.intp), for_episodes(self._env, domains, seed))

    def step(self, actions: Array) -> Transition:
        actions = shaped("actions", actions, self._action_noise.shape, finite=False)
        self._running = self.score.status == RUNNING
        with np.errstate(all="ignore"):  # what is not finite ends its episode
            self.observation = self._table(self._step(self, list(actions.T)))
        self._owner._count_step(self._running, self.score.status)
        if self._rows:
            self._rows.append(self._row())
        return Transition(self.observation, self.score.reward, self.score.status != RUNNING)

    def results(self, steps: int) -> Rollouts:
        rows, missing = self._rows, [(0, steps + 1 - len(self._rows)), (0, 0)]
        names = rows[0] if rows else ()
        trace = {name: np.pad([row[name] for row in rows], missing).T for name in names}
        return rollouts_of(self._env, self.score, steps, trace)

    def advance(self, commands: Named) -> Iterator[Readings]:
        count, steps = self._env.readings_per_step, self.score.steps
        if self._env.pushes:
            self._push()
        self._commands = np.array(list(commands.values())).T
        noise = self._draw(self._action_noise, steps, ACTION_NOISE)
        truths = self._plant.step(self._commands, noise, self._held_inputs, self._running, count)
        self._states = truths[-1]
        seen = [self._delay(states[:, self._sensed_columns]) for states in truths]
        readings = [self._read(values, steps * count + k) for k, values in enumerate(seen, 1)]
        yield zip(self._sensed, zip(*readings, strict=True), strict=True)

    def truth(self) -> dict[str, Value]:
        known, columns = self._parameters, self._columns
        return {
            TRUE + name: known[name] if name in known else self._states[:, columns[name]]
            for name in self._env.truths
        }

    def watched(self) -> list[Array]:
        return [abs(self._states).sum(axis=1) + abs(self._commands).sum(axis=1)]

    def inputs(self) -> Named:
        n, rows, _ = self._inputs.shape
        self._held_inputs = self._inputs[:, 0]
        if rows > 1:
            self._held_inputs = self._inputs[np.arange(n), np.minimum(self.score.steps, rows - 1)]
        return {each.name: self._held_inputs[:, k] for k, each in enumerate(self._env.inputs)}

    def _begin(self, lanes: Rows, setup: Setup) -> None:
        """Put the setup's episodes in `lanes`, and take the first observation."""
        env, domains, fresh = self._env, setup.domains, np.zeros(len(self._keys), bool)
        self._sensors[:, lanes] = domains[:, self._sensor_columns].swapaxes(0, 1)
        self._sensor = Sensor(*(field if field.any() else 0.0 for field in self._sensors))
        self._action_noise[lanes] = domains[:, self._noise_columns]
        self.lag[lanes] = domains[:, env.columns["velocity_filter"]]
        self._inputs[lanes], self._keys[lanes], fresh[lanes] = setup.inputs, setup.keys, True
        for name, column in self._parameters.items():
            column[lanes] = domains[:, env.columns[name]]
        self.score = EpisodeState(
            *(np.where(fresh, *x) for x in zip(EpisodeState(), self.score, strict=True))
        )
        with np.errstate(all="ignore"):
            self._states = self._plant.reset(lanes, setup)
            seen = self._states[:, self._sensed_columns]
            self._delay.reset(lanes, seen[lanes], self._sensors[-1, lanes])
            reading = zip(self._sensed, self._read(seen, self.score.steps), strict=True)
            commands = zip(self._actions, setup.before[0, -1], strict=True)
            first = dict([*self._step.first_signals(reading), *commands]) | dict(self.inputs())
            self._step.remember(first, self.truth(), first=True)
            first |= self._step.positions(first)
            for name, value in (first | {TERM + name: 0.0 for name in env.terms}).items():
                self.values[name] = np.where(fresh, value, self.values.get(name, 0.0))
            self.values.update(self.inputs())
            self.observation = self._table(self._step.observe(self.values))
        self._owner.episodes += len(lanes)

    def _push(self) -> None:
        env, changes = self._env, np.zeros_like(self._states)
        draws = self._uniform(self.score.steps, PUSHES, 2 * len(env.pushes)).T
        for push, chance, share in zip(env.pushes, draws[::2], draws[1::2], strict=True):
            size = self._parameters[push.parameter]
            changes[:, self._columns[push.state]] = push.change(size, env.dt, chance, share)
        if len(lanes := np.flatnonzero(changes.any(axis=1) & self._running)):
            self._plant.move(lanes, (self._states + changes)[lanes])

    def _read(self, seen: Array, clock: NDArray[np.int64]) -> Array:
        """The (measured states, n) readings, where the sensors see (n, measured states)."""
        error = self._draw(self._sensor.noise, clock, SENSOR_NOISE)
        return self._sensor.read(seen, error).T

    def _draw(self, deviations: Value, clock: NDArray[np.int64], stream: int) -> Value:
        """Normal draws with these (n, channels) `deviations`."""
        if not np.count_nonzero(deviations):
            return 0.0
        return deviations * ndtri(self._uniform(clock, stream, deviations.shape[1]))

    def _uniform(self, clock: NDArray[np.int64], stream: int, count: int) -> Array:
        """(n, count) draws that depend on episode, channel and clock alone, by SplitMix64."""
        channels = 2 * np.arange(count, dtype=np.uint64) + stream
        counter = (self._keys << 40) + (clock.astype(np.uint64) << 12)
        x = (counter[:, None] + channels) * 0x9E3779B97F4A7C15
        x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
        x = (x ^ (x >> 27)) * 0x94D049BB133111EB
        return (((x ^ (x >> 31)) >> 12) + 0.5) / 2**52

    def _table(self, entries: Collection[Value]) -> Array:
        table = np.empty((len(self._keys), len(entries)), order="F")
        for index, entry in enumerate(entries):
            table[:, index] = entry
        return table

    def _row(self) -> dict[str, Array]:
        env = self._env
        states = dict(zip([state.name for state in env.states], self._states.T, strict=True))
        observation = dict(zip(env.observations, self.observation.T, strict=True))
        return trace_row(env, states, self.values, observation, self.score.reward)
