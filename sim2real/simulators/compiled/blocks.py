"""The arrays that a kernel runs on, and the calls that advance them."""

from collections.abc import Hashable, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim2real.base.threads import spread
from sim2real.domain.space import Array
from sim2real.env.control_step import EpisodeState
from sim2real.simulators.base import rollouts_of
from sim2real.simulators.compiled.kernel import Kernel
from sim2real.simulators.protocol import Rollouts
from sim2real.simulators.setup import Array32, Rows, Setup


class LaneBlocks:
    """Simulations in blocks of `kernel.lanes`, each block with its share of the kernel's `ARRAYS`.

    Lane l simulates row `rows[l]` of the setup, in its variant `variants[l]`: a row of weights, or
    in a replay a domain. `constants` has a row for each domain, with the kernel's `constant_rows`.
    """

    def __init__(
        self, kernel: Kernel, setup: Setup, constants: Array32, rows: Rows, variants: Rows
    ) -> None:
        env = kernel.env
        self._kernel, self._slots, self._setup = kernel, kernel.slots, setup
        self.size, self.time, self._fresh, self._width = len(rows), 0, True, kernel.lanes
        self._blocks = -(-self.size // self._width)
        # Spare lanes repeat the last simulation, so that they end when it does.
        self._lanes = np.minimum(np.arange(self._blocks * self._width), self.size - 1)
        rows, variants = rows[self._lanes], variants[self._lanes]

        self._work = _aligned((self._blocks, len(self._slots), self._width))
        domains = variants if setup.substeps else rows
        self._work[:, kernel.constant_rows] = self._by_block(constants.take(domains, axis=0))
        self._put(("state", env.states[0].name), setup.starts, rows)
        self._put(("command", env.actions[0].name), setup.before[:, -1], rows)
        for key, value in {"dt": setup.dt, "substeps": setup.substeps}.items():
            if (key,) in self._slots:
                self._work[:, self._slots[key,]] = value
        if ("key",) in self._slots:
            self._put(("key",), setup.keys[:, None], rows)
        if setup.weights is not None and setup.weights.size:
            self._put(("weight", 0), setup.weights, variants)

        self._noisy = bool(setup.domains[:, kernel.noise_columns].any())
        delay = setup.domains[:, env.columns["action_delay"]].max()
        self._delays = int(delay / setup.dt * 1.00001) + 1  # whole steps, however float32 rounds
        length = 1 << (self._delays + 1).bit_length()
        earlier = np.maximum(np.arange(-length, 0), -setup.before.shape[1])
        self._ring = self._series(setup.before[:, earlier], rows)
        self._feed, self._inputs = self._series(setup.feed, rows), self._series(setup.inputs, rows)
        late = setup.domains[:, kernel.delay_columns].max(initial=0) * env.readings_per_step
        length = 1 << (int(late / env.dt * 1.00001) + 1).bit_length() if late else 1
        self._past = _aligned((self._blocks, length, len(kernel.delay_columns), self._width))
        trace_rows = setup.steps // setup.every + 1 if setup.record else 0
        self._trace = _aligned((self._blocks, trace_rows, len(kernel.channels), self._width))
        self._scratch: list[Array32] = []
        self._locate()

    def advance(self, steps: int, threads: int = 1) -> None:
        """Take so many control steps. Zero steps at the start just take the first observation."""
        ends = [array.shape[1] - 1 for array in (self._ring, self._feed, self._inputs, self._past)]
        settings = [self._delays, self._noisy, self._fresh, self._setup.substeps, self._setup.every]
        integers = [self.time, self.time + steps, *ends, *settings, self._setup.record]
        table = np.array([0, self._blocks, *self._addresses, *integers], np.int64)
        threads = min(threads, self._blocks)
        while len(self._scratch) < threads:
            self._scratch.append(_aligned((self._kernel.scratch_rows, self._width)))

        def run(scratch: Array32) -> None:
            self._kernel.function(table.ctypes.data, scratch.ctypes.data)

        spread(run, self._scratch[:threads], threads)
        self.time, self._fresh = self.time + steps, False

    def request(self, actions: Array) -> None:
        """Set the (simulations, actions) requests of the next step."""
        self._feed[:, 0] = self._by_block(actions[self._lanes])

    def adopt(self, lanes: Rows, other: "LaneBlocks", first: int) -> None:
        """Copy the simulations of `other`, from `first` on, into `lanes`. It has taken no step."""
        if other._ring.shape[1] > self._ring.shape[1] or other._past.shape[1] > self._past.shape[1]:
            self._ring, self._past = (
                _grown(self._ring, other._ring),
                _grown(self._past, other._past),
            )
            self._locate()
        blocks, places = np.divmod(lanes, self._width)
        theirs, at = np.divmod(first + np.arange(len(lanes)), self._width)
        self._work[blocks, ..., places] = other._work[theirs, ..., at]
        self._inputs[blocks, ..., places] = other._inputs[theirs, ..., at]
        self._ring[blocks, ..., places] = other._ring[theirs, :1, :, at]  # all its rows are alike
        self._past[blocks, ..., places] = other._past[theirs, :1, :, at]
        self._noisy, self._delays = self._noisy or other._noisy, max(self._delays, other._delays)

    def read_all(self, kind: str, names: Sequence[str]) -> Array:
        """(simulations, names) values from adjacent slots."""
        first = self._slots[kind, names[0]]
        values = self._work[:, first : first + len(names)].transpose(0, 2, 1)
        return values.astype(float, order="C").reshape(-1, len(names))[: self.size]

    def read(self, *key: str) -> Array:
        """(simulations,) values from one slot."""
        return self._work[:, self._slots[key]].ravel()[: self.size].astype(float)

    def results(self, steps: int) -> Rollouts:
        """The outcome of episodes that were meant to last `steps`."""
        score, trace = (
            EpisodeState(*(self.read("score", name) for name in EpisodeState._fields)),
            {},
        )
        if self._setup.record:
            rows = self._trace.shape[1]
            values = self._trace.transpose(2, 0, 3, 1).reshape(-1, len(self._lanes), rows)
            series = values[:, : self.size].astype(float)
            trace = dict(zip(self._kernel.channels, series, strict=True))
        return rollouts_of(self._kernel.env, score, steps, trace, self._setup.every)

    def _locate(self) -> None:
        """Note the address of each array and its bytes per block, for the kernel's table."""
        arrays = (self._work, self._ring, self._feed, self._inputs, self._past, self._trace)
        self._addresses = [n for array in arrays for n in (array.ctypes.data, array[0].nbytes)]

    def _by_block(self, values: NDArray[Any]) -> NDArray[Any]:
        """A view of (lanes, ...) values as (blocks, ..., lanes of a block)."""
        blocks = values.reshape(self._blocks, self._width, *values.shape[1:])
        return blocks.transpose(0, *range(2, blocks.ndim), 1)

    def _put(self, first: Hashable, table: NDArray[Any], rows: Rows) -> None:
        """Fill adjacent slots, from `first` on, with the columns of `table`."""
        start = self._slots[first]
        self._work[:, start : start + table.shape[1]] = self._by_block(table.take(rows, axis=0))

    def _series(self, table: Array, rows: Rows) -> Array32:
        """The (n, times, entries) `table` as (blocks, times, entries, lanes of a block)."""
        series = _aligned((self._blocks, *table.shape[1:], self._width))
        series[:] = self._by_block(table.take(rows, axis=0))
        return series


def _grown(ring: Array32, other: Array32) -> Array32:
    """A ring as long as the longer one. Both are powers of two, so each row keeps its time."""
    copies = max(1, other.shape[1] // ring.shape[1])
    longer = _aligned((len(ring), copies * ring.shape[1], *ring.shape[2:]))
    longer[:] = np.tile(ring, (1, copies, 1, 1))
    return longer


def _aligned(shape: tuple[int, ...]) -> Array32:
    """Zeros that start on a cache line, as the kernel's loads and stores need."""
    size = prod(shape)
    spare = np.zeros(size + 16, np.float32)
    skip = -spare.ctypes.data % 64 // 4
    return spare[skip : skip + size].reshape(shape)
