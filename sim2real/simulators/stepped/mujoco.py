"""An MJCF env's physics on `mujoco.batch`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, cast

import numpy as np

from sim2real.domain.space import Array
from sim2real.env import Env, Mjcf
from sim2real.env.declarations import ends
from sim2real.env.definition import engine_values
from sim2real.env.mjcf.model import quiet
from sim2real.graph import Graph
from sim2real.graph.scalar import scalar
from sim2real.simulators.setup import Mask, Rows

FEWEST_PER_THREAD = 8
"""Waking a thread for fewer simulations costs more than it saves."""


class MujocoBatch:
    """A `PhysicsBatch`. An env's `law` is evaluated in NumPy before each substep."""

    max_lanes: ClassVar[float] = np.inf
    parallel: ClassVar[bool] = True

    def __init__(self, env: Env, n: int, timestep: float, threads: int) -> None:
        import mujoco
        from mujoco.batch import Batch, SimulationError

        mjcf = cast(Mjcf, env.physics)
        self._env, self._mjcf, self._timestep, self._error = env, mjcf, timestep, SimulationError
        model, flags = mjcf.model, mujoco.mjtEnableBit
        keeps_state = model.nplugin or model.opt.enableflags & flags.mjENBL_SLEEP
        threads = min(threads, n // FEWEST_PER_THREAD or 1)
        self.batch = Batch(model, n, threads, persistent=bool(keeps_state))
        if timestep != model.opt.timestep:
            self.batch.expand("opt.timestep")[:] = timestep
        self._ctrl, self._broken = self.batch.bind("ctrl"), np.zeros(n, bool)

        self._names = [state.name for state in env.states]
        found = {i: mjcf.channels[k] for i, k in enumerate(self._names) if k in mjcf.channels}
        self._stage = max(channel.stage for channel in found.values())
        self._own = [column for column in range(len(self._names)) if column not in found]
        self._states = np.zeros((n, len(self._names)), order="F")  # signals are read by column
        self._links: list[tuple[Any, list[int], list[int]]] = []
        for field in dict.fromkeys(channel.field for channel in found.values()):
            pairs = {i: channel.entry for i, channel in found.items() if channel.field == field}
            self._links.append((self.batch.bind(field), list(pairs), list(pairs.values())))

        self._law, self._frictions = env.graphs.get("law"), mjcf.servos.frictions
        self._scalar_law = scalar(self._law or Graph((), {}))
        reads = self._law.reads if self._law else []
        self._constants = {name: np.zeros(n) for name in reads if name in env.columns}
        self._law_stage = max([0, *(c.stage for c in found.values() if c.name in reads)])

    def reset(self, lanes: Rows, domains: Array, starts: Array) -> Array:
        values = engine_values(self._env, domains)
        for name, column in self._constants.items():
            column[lanes] = values[name]
        self._broken[lanes], self._states[lanes] = False, starts
        with self._guarded():
            self._mjcf.editor.write(self.batch, lanes, values)
            for name, dof in self._frictions.items():  # the last episode's law has changed them
                self.batch.expand("dof_frictionloss")[lanes, dof] = values[name]
            self.batch.reset(lanes, self._mjcf.keyframe, stage=0)
            for field, columns, entries in self._links:
                if field.flags.writeable:  # sensors and sites follow from the rest
                    field[lanes[:, None], entries] = starts[:, columns]
            if not self._law:
                self._ctrl[lanes] = [action.initial for action in self._env.actions]
            if self._mjcf.model.nhistory:
                self._fill_buffers(lanes)
            if self._stage:
                self.batch.forward(lanes, self._stage)
        return self._read()

    def advance(self, drive: Array, substeps: int, running: Mask) -> Array:
        lanes, count = running & ~self._broken, self._ctrl.shape[1]
        if not self._law:
            self._ctrl[:] = drive[:, :count]
            with self._guarded():
                self.batch.step(lanes, substeps, self._stage)
            return self._read()
        for left in reversed(range(substeps)):
            table, own = self._apply_law(drive.T), slice(count, count + len(self._own))
            self._ctrl[:] = table[:, :count]
            self._states[:, self._own] += self._timestep * table[:, own] * lanes[:, None]
            if dofs := list(self._frictions.values()):
                self.batch.expand("dof_frictionloss")[:, dofs] = table[:, own.stop :]
            with self._guarded():
                self.batch.step(lanes, 1, self._law_stage if left else self._stage)
            states = self._read()
        return states

    def _apply_law(self, drive: Array) -> Array:
        """The (n, outputs) of the law at the present states, under a value for each drive."""
        assert self._law
        given = self._constants | dict(zip(self._env.drives, drive, strict=True))
        if len(self._states) == 1:  # a twin
            floats = {name: x.item() for name, x in given.items()}
            floats.update(zip(self._names, self._states[0].tolist(), strict=True))
            return np.array([self._scalar_law(floats)], float)
        outputs = self._law(given | dict(zip(self._names, self._states.T, strict=True)))
        table = np.empty((len(self._states), len(outputs)))
        for column, x in enumerate(outputs.values()):
            table[:, column] = x
        return table

    def _fill_buffers(self, lanes: Rows) -> None:
        """Fill the model's delay buffers as if the start had lasted. MuJoCo leaves zeros there."""
        env, model, history = self._env, self._mjcf.model, self.batch.bind("history")

        def fill(kind: str, values: Array, firsts: Rows, sizes: Rows) -> None:
            for index in np.flatnonzero(samples := getattr(model, f"{kind}_history")[:, 0]):
                # A buffer has two entries of bookkeeping, then its times, then its values.
                start = getattr(model, f"{kind}_historyadr")[index] + 2 + samples[index]
                row = np.tile(values[lanes, firsts[index] :][:, : sizes[index]], samples[index])
                history[lanes, start : start + row.shape[1]] = row

        def sense() -> None:
            timing = {name: self.batch.expand(name) for name in ("sensor_delay", "sensor_interval")}
            for field in timing.values():
                field[lanes] = 0
            self.batch.forward(lanes, self._stage)
            for name, field in timing.items():
                field[lanes] = getattr(model, name)
            fill("sensor", self.batch.bind("sensordata"), model.sensor_adr, model.sensor_dim)

        if self._law:
            if self._law_stage:
                sense()
                self._read()
            inputs = [np.mean(ends(each.value)) for each in env.inputs]
            first = self._apply_law(np.array([*(a.initial for a in env.actions), *inputs], float))
            self._ctrl[lanes] = first[lanes, : model.nu]
        fill("actuator", self._ctrl, model.actuator_ctrladr, model.actuator_ctrlnum)
        if self._stage:
            sense()

    def _read(self) -> Array:
        for field, columns, entries in self._links:
            self._states[:, columns] = field.reshape(len(field), -1)[:, entries]
        # MuJoCo answers a divergence by starting over from finite values, and only counts it.
        if (counts := self.batch.warning[:, 1:, 1].T).any():
            self._broken |= counts.any(axis=0)
        states = self._states.copy("F")
        states[self._broken] = np.nan
        return states

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with quiet():
                yield
        except self._error as error:
            self._broken[error.ids] = True
