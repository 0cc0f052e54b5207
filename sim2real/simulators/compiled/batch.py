"""The arrays of some blocks of simulations, and the calls that advance them."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.simulators.compiled.kernel import DIVERGED, Blueprint
from sim2real.simulators.compiled.program import LANES
from sim2real.simulators.protocol import Rollouts
from sim2real.simulators.setup import Setup
from sim2real.threads import spread


class Batch:
    """Lane l simulates row `rows[l]` of the setup, in its variant `variants[l]`."""

    def __init__(
        self,
        env: Env,
        blueprint: Blueprint,
        kernel: Callable[..., None],
        setup: Setup,
        rows: NDArray[np.intp],
        variants: NDArray[np.intp],
        recorded_steps: int | None = None,
    ) -> None:
        self._env, self._blueprint, self._kernel, self._setup = env, blueprint, kernel, setup
        self.size, self.time, self._fresh = len(rows), 0, True
        self._blocks = -(-self.size // LANES)
        # Spare lanes repeat the last simulation, so that they end when it does.
        self._lanes = np.minimum(np.arange(self._blocks * LANES), self.size - 1)
        rows, variants = rows[self._lanes], variants[self._lanes]

        self._work = _aligned((self._blocks, len(blueprint.slots), LANES))
        first_parameter = ("parameter", next(iter(env.nominal)))
        self._put(first_parameter, setup.domains, variants if setup.substeps else rows)
        self._put(("state", env.states[0].name), setup.starts, rows)
        self._put(("command", env.actions[0].name), setup.before[:, -1], rows)
        self._work[:, blueprint.slots["dt",]] = setup.dt
        if ("key",) in blueprint.slots:
            self._put(("key",), setup.keys[:, None], rows)
        if setup.substeps:
            self._work[:, blueprint.slots["substeps",]] = setup.substeps
        if setup.weights is not None and setup.weights.size:
            self._put(("weight", 0), setup.weights, variants)

        most = dict(zip(env.nominal, setup.domains.max(axis=0).tolist(), strict=True))
        self._noisy = any(value for name, value in most.items() if name.endswith("_noise"))
        length = 1 << int(most["action_delay"] / setup.dt + 3).bit_length()
        earlier = np.maximum(np.arange(-length, 0), -setup.before.shape[1])
        self._ring = _by_block(setup.before[:, earlier].take(rows, axis=0))
        self._feed, self._goals = _by_block(setup.feed[rows]), _by_block(setup.inputs[rows])
        trace_rows = 0 if recorded_steps is None else recorded_steps // setup.every + 1
        self._trace = _aligned((self._blocks, trace_rows, len(blueprint.channels), LANES))

    def advance(self, steps: int, threads: int = 1) -> None:
        """Zero steps at the start just take the first observation."""
        arrays = (self._work, self._ring, self._feed, self._goals, self._trace)
        addresses = [(array.ctypes.data, array[0].nbytes) for array in arrays]
        share = -(-self._blocks // threads)

        def run(first: int) -> None:
            self._kernel(
                *(address + first * size for address, size in addresses),
                *(size // 4 for _, size in addresses),
                *(min(share, self._blocks - first), LANES, self.time, self.time + steps),
                *(arrays[1].shape[1] - 1, arrays[2].shape[1], arrays[3].shape[1]),
                *(self._noisy, self._fresh, self._setup.substeps, self._setup.every),
            )

        spread(run, range(0, self._blocks, share), threads)
        self.time, self._fresh = self.time + steps, False

    def request(self, actions: Array) -> None:
        self._feed = _by_block(actions[self._lanes, None])

    def adopt(self, lanes: NDArray[np.intp], other: "Batch") -> None:
        """Put the simulations of a batch that has taken no step in place of those in `lanes`."""
        held, needed = self._ring.shape[1], other._ring.shape[1]
        if needed > held:  # lengths are powers of two, so every command keeps its place in time
            self._ring = np.tile(self._ring, (1, needed // held, 1, 1))
        blocks, places = np.divmod(lanes, LANES)
        theirs, at = np.divmod(np.arange(other.size), LANES)
        self._work[blocks, ..., places] = other._work[theirs, ..., at]
        self._goals[blocks, ..., places] = other._goals[theirs, ..., at]
        self._ring[blocks, ..., places] = other._ring[theirs, :1, :, at]  # all its rows are alike
        self._noisy |= other._noisy

    def read_all(self, kind: str, names: Sequence[str]) -> Array:
        """(simulations, names) values from adjacent slots."""
        first = self._blueprint.slots[kind, names[0]]
        values = self._work[:, first : first + len(names)].transpose(0, 2, 1)
        return values.astype(float, order="C").reshape(-1, len(names))[: self.size]

    def read(self, *key: str) -> Array:
        return self._work[:, self._blueprint.slots[key]].ravel()[: self.size].astype(float)

    def results(self, steps: int) -> Rollouts:
        """The outcome of episodes that were meant to last `steps`."""
        status, taken = self.read("status"), self.read("steps").astype(np.int64)
        returns = self.read("return") + self._env.failure_reward * (steps - taken)
        trace = {}
        if self._trace.size:
            times = np.arange(0, steps + 1, self._setup.every)
            values = self._trace.transpose(2, 0, 3, 1).reshape(-1, len(self._lanes), len(times))
            gone = times > (taken - (status == DIVERGED))[:, None]
            series = np.where(gone, np.nan, values[:, : self.size].astype(float))
            trace = dict(zip(self._blueprint.channels, series, strict=True))
        return Rollouts(returns, taken, status != 0, status == DIVERGED, trace)

    def _put(self, first: tuple[Any, ...], table: NDArray[Any], rows: NDArray[np.intp]) -> None:
        """Fill adjacent slots, from `first` on, with the columns of `table`."""
        start, lanes = (
            self._blueprint.slots[first],
            table.take(rows, axis=0).reshape(self._blocks, LANES, -1),
        )
        self._work[:, start : start + table.shape[1]] = lanes.transpose(0, 2, 1)


def _aligned(shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = prod(shape)
    spare = np.zeros(size + 16, np.float32)
    skip = -spare.ctypes.data % 64 // 4
    return spare[skip : skip + size].reshape(shape)


def _by_block(values: Array) -> NDArray[np.float32]:
    """(lanes, rows, columns) to the kernel's (blocks, rows, columns, LANES)."""
    blocks = values.reshape(len(values) // LANES, LANES, *values.shape[1:])
    return np.ascontiguousarray(blocks.transpose(0, 2, 3, 1), np.float32)
