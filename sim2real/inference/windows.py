"""Windowed replay: start each piece of a log from its recorded state, and send its commands."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sim2real.domain import Space
from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.inference.grid import LogGrid, Rows, compared, hidden, lay_out
from sim2real.inference.windowing import Windowing
from sim2real.logs import Recording
from sim2real.simulators import Simulator

POINTS = 10
"""A window is compared with its replay by the means of this many equal parts."""

MAX_GROWTH = 20.0
"""A window ends before an error in its start state has grown by this factor."""

MAX_RATE = 1000.0
"""Faster logs are resampled to this rate in Hz, or to the env's if that is higher."""


@dataclass(frozen=True, eq=False)
class Windows:
    """Window i starts at row `firsts[i]` of the grid and has `lengths[i]` points of `every` rows.

    `domain` is the best guess at the robot so far. It supplies the states that no log holds.
    """

    simulator: Simulator
    grid: LogGrid
    domain: Array
    firsts: Rows
    lengths: Rows
    every: int

    def __len__(self) -> int:
        return len(self.firsts)

    def take(self, which: Rows) -> Self:
        """The windows with these indices."""
        return replace(self, firsts=self.firsts[which], lengths=self.lengths[which])

    def at_most(self, count: int) -> Self:
        """Windows spread evenly over all of the logs."""
        return self.take(np.linspace(0, len(self) - 1, min(count, len(self))).round().astype(int))

    @cached_property
    def inside(self) -> NDArray[np.bool_]:
        """(windows, points, 1): which points count."""
        return (np.arange(self.lengths.max()) < self.lengths[:, None])[..., None]

    @cached_property
    def stretch(self) -> Rows:
        """For each window, its stretch's row of `LogGrid.stretches`."""
        table = self.grid.stretches
        return table[np.searchsorted(table[:, 1], self.firsts)]

    def rows(self, offsets: Rows) -> Rows:
        """(windows, offsets): the grid's rows from each window's first, up to its stretch's end."""
        return np.clip(self.firsts[:, None] + offsets, 0, self.stretch[:, 1:2])

    @cached_property
    def recorded(self) -> Array:
        """(windows, 1 + points, compared states), the start included."""
        rows = self.rows(np.arange(self.lengths.max() * self.every + 1))
        states = self.grid.states[rows][..., compared(self.simulator.env)]
        parts = states[:, 1:].reshape(len(self), -1, self.every, states.shape[-1])
        return np.hstack([states[:, :1], parts.mean(axis=2)])

    @cached_property
    def commands(self) -> Array:
        """(windows, rows, actions)."""
        return self.grid.commands[self.rows(np.arange(self.lengths.max() * self.every))]

    @property
    def mean_commands(self) -> Array:
        """(windows, points, actions): the mean over each point's rows."""
        return self.commands.reshape(len(self), self.lengths.max(), self.every, -1).mean(axis=2)

    @cached_property
    def starts(self) -> Array:
        """(windows, states). A hidden state is simulated over the preceding rows of the log."""
        env, states = self.simulator.env, self.grid.states
        known = env.physics.estimated(env)
        unseen = [column for column in hidden(env) if env.states[column].name not in known]
        step, pieces = max(1, self.grid.lead // (2 * POINTS)), min(POINTS, self.grid.lead)
        carried = states[self.firsts - pieces * step][:, unseen]
        for back in range(pieces if unseen else 0, 0, -1):
            earlier = self.pieces(self.firsts - back * step, step)
            starts = states[earlier.firsts]
            starts[:, unseen] = carried
            ends = earlier.replay(self.domain, starts)[0, :, -1][:, unseen]
            carried = np.where(np.isfinite(ends), ends, carried)
        starts = states[self.firsts]
        starts[:, unseen] = carried
        return starts

    def pieces(self, firsts: Rows, steps: int) -> Self:
        """Other windows on the same grid, of `steps` rows each, with a point for every row."""
        return replace(self, firsts=firsts, lengths=np.full_like(firsts, steps), every=1)

    def replay(self, domains: Array, starts: Array | None = None) -> Array:
        """(domains, windows, 1 + points, states). Points past a window's end mean nothing."""
        starts, longest = self.starts if starts is None else starts, self.lengths.max()
        short = self.lengths <= longest // 2
        if self.simulator.env.physics.cheap or not short.any():
            return self._replay(domains, starts)
        # Contacts cut most windows short, and steps cost too much to run those to the end.
        states = np.zeros((len(np.atleast_2d(domains)), len(self), 1 + longest, starts.shape[1]))
        for rows in np.flatnonzero(short), np.flatnonzero(~short):
            part = self.take(rows).replay(domains, starts[rows])
            states[:, rows, : part.shape[2]] = part
        return states

    def _replay(self, domains: Array, starts: Array) -> Array:
        env, grid, steps = self.simulator.env, self.grid, self.commands.shape[1]
        delay = np.max(np.atleast_2d(domains)[:, env.columns["action_delay"]])
        # As finely as the twin, so that a fit does not make up for the integrator's error.
        finest = env.rate * max(env.substeps, env.readings_per_step)
        return self.simulator.replay(
            domains,
            starts,
            self.commands,
            before=grid.commands[self.rows(np.arange(-ceil(delay * grid.rate) - 2, 0))],
            inputs=grid.inputs[self.rows(np.arange(steps + 1))],
            rate=grid.rate,
            every=self.every,
            substeps=ceil(finest / grid.rate - 0.05) or 1,
        )

    def errors(self, domains: Array, starts: Array | None = None) -> Array:
        """(domains, windows, points, compared): replayed less recorded. NaN where it diverged."""
        replayed = self.replay(domains, starts)[:, :, 1:, compared(self.simulator.env)]
        return np.where(self.inside, replayed - self.recorded[:, 1:], 0.0)

    @cached_property
    def motion(self) -> Array:
        """(windows, points, compared): the errors of predicting that nothing moves."""
        return np.where(self.inside, self.recorded[:, :1] - self.recorded[:, 1:], 0.0)

    def response(self, starts: Array, nudges: Array) -> Array:
        """(windows, points, states, states): the effect of nudging each start state in turn."""
        changes = [
            self.replay(self.domain, starts + nudges * axis)[0, :, 1:]
            - self.replay(self.domain, starts - nudges * axis)[0, :, 1:]
            for axis in np.eye(starts.shape[1])
        ]
        return np.nan_to_num(np.stack(changes, axis=-1) / 2)


def replay_grid(
    env: Env, logs: Sequence[Recording], domain: Array, rate: float, past: float, smoothing: float
) -> LogGrid:
    """The grid of `lay_out`, with the hidden states that follow from the logs alone.

    A target that integrates its commands never forgets its start, so no lead-in could find it.
    """
    grid, unseen = lay_out(env, logs, rate, past, smoothing), hidden(env)
    late = np.atleast_2d(domain)[0, env.columns["action_delay"]] * rate
    for first, last, _ in grid.stretches if unseen else ():
        rows, before = slice(first, last + 1), slice(first - grid.lead, first)
        given, times = grid.commands[before.start : rows.stop], np.arange(before.start, rows.stop)
        due = times[grid.lead - 1 :] - late
        sent = np.column_stack([np.interp(due, times, column) for column in given.T])
        found = env.physics.unlogged(env, grid.states[rows], sent, rate)
        for column in unseen:
            if (values := found.get(env.states[column].name)) is not None:
                grid.states[before, column], grid.states[rows, column] = values[0], values
    return grid


def back_to_back(simulator: Simulator, grid: LogGrid, domain: Array, steps: int) -> Windows:
    """As many windows of `steps` rows as fit into each stretch, with a point for every row."""
    rows = [row for a, z, _ in grid.stretches for row in range(a, z - steps + 1, steps)]
    return Windows(simulator, grid, domain, np.array(rows, np.intp), np.full(len(rows), steps), 1)


def unshortened(
    simulator: Simulator,
    recordings: Sequence[Recording],
    space: Space,
    domain: Array,
    options: Windowing,
) -> Windows:
    """Back-to-back windows that cover the recordings. There may be none."""
    env = simulator.env
    rate = min(max(each.rate for each in recordings), max(MAX_RATE, env.rate))
    past = _past(env, space, options)
    grid = replay_grid(env, recordings, domain, rate, past, options.smoothing)
    steps = max(2, round(options.seconds * rate))
    every = max(1, round(steps / POINTS))
    points = round(steps / every)
    # At the very start, the derivative is one-sided and the earlier commands are a guess.
    skip = max(2, round(options.smoothing * rate / 2))
    spans = [
        (row, min(points, (last - row) // every))
        for first, last, _ in grid.stretches
        for row in range(first + skip, last - 2 * every + 1, points * every)
    ]
    firsts, lengths = np.array(spans, np.intp).reshape(-1, 2).T
    return Windows(simulator, grid, domain, firsts, lengths, every)


def for_fitting(
    simulator: Simulator,
    recordings: Sequence[Recording],
    space: Space,
    domain: Array,
    options: Windowing,
) -> Windows:
    """Back-to-back windows, shortened where the motion is unstable. There may be none."""
    windows = unshortened(simulator, recordings, space, domain, options)
    if not len(windows):
        return windows
    return _shortened(windows.at_most(options.max_windows)).at_most(options.max_windows)


def for_scoring(
    simulator: Simulator, recording: Recording, space: Space, domain: Array, options: Windowing
) -> Windows:
    """Whole back-to-back windows, compared in every row. Unstable ones are left out.

    Which those are follows from the env alone, so every parameter set is scored on the same.
    """
    env = simulator.env
    past = _past(env, space, options)
    grid = replay_grid(env, [recording], domain, recording.rate, past, options.smoothing)
    steps = max(2, round(options.seconds * recording.rate))
    windows = back_to_back(simulator, grid, domain, steps)
    if not len(windows):
        return windows
    if "unstable" in env.graphs:
        names = [*(state.name for state in env.states), *env.drives]
        table = np.hstack([grid.states, grid.commands, grid.inputs])
        flags = env.graphs["unstable"](dict(zip(names, table.T, strict=True)))["unstable"]
        rows = windows.rows(np.arange(steps + 1))
        return windows.take(np.flatnonzero(~np.broadcast_to(flags, len(table))[rows].any(axis=1)))
    if options.horizon == "whole":  # such a robot is stable
        return windows
    every = max(1, steps // POINTS)
    coarse = replace(windows, domain=env.domains(), lengths=windows.lengths // every, every=every)
    return windows.take(np.flatnonzero(~_breaks(coarse).any(axis=1)))


def _past(env: Env, space: Space, options: Windowing) -> float:
    """The seconds needed before a stretch, to simulate hidden states and to fill the delay."""
    delay = space["action_delay"].high if "action_delay" in space.names else env.action_delay
    return 2 * max(options.seconds, delay)


def _shortened(windows: Windows) -> Windows:
    """The windows, each split at its `_breaks`."""
    spans: list[tuple[int, int]] = []
    for i, breaks in enumerate(_breaks(windows)):
        length = windows.lengths[i]
        edges = np.r_[0, np.flatnonzero(breaks[:length]), length]
        spans += zip(windows.firsts[i] + edges[:-1] * windows.every, np.diff(edges), strict=True)
    firsts, lengths = np.array(spans, np.intp).T
    return replace(windows, firsts=firsts, lengths=lengths)


def _breaks(windows: Windows) -> NDArray[np.bool_]:
    """(windows, points): where to start anew, since an error would grow too much by the next.

    Growth is the spectral radius of the linearised motion along the *recorded* states. A replay
    would not do: it falls off a balance at once, and is stable from then on.
    """
    count, points = windows.inside.shape[:2]
    pieces = windows.pieces(windows.rows(np.arange(points) * windows.every).ravel(), windows.every)
    nudges = 1e-3 * (windows.grid.states.std(axis=0) + 1e-2 * np.abs(pieces.starts) + 1e-3)
    size = nudges.shape[1]
    steps = np.clip(pieces.response(pieces.starts, nudges)[:, -1] / nudges[:, None], -1e6, 1e6)
    steps = steps.reshape(count, points, size, size)
    breaks, product = np.zeros((count, points), bool), steps[:, 0]
    for point in range(1, points):
        product = steps[:, point] @ product
        breaks[:, point] = np.abs(np.linalg.eigvals(product)).max(axis=1) > MAX_GROWTH
        product[breaks[:, point]] = steps[breaks[:, point], point]
    return breaks
