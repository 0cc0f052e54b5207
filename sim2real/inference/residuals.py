"""Replayed less recorded motion as a function of the parameters."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from sim2real.domain import Space
from sim2real.domain.space import Array
from sim2real.inference.grid import Rows, compared, hidden
from sim2real.inference.windows import Windows

WORST = 20.0
"""No error counts as more than this many times the typical motion, not even a divergence."""

SMOOTH_DIRECTIONS = 4
"""A model's own error is smooth, so within a window it lies in about this many directions."""

OUTLIER = 6.0
"""A window is an outlier if its error is over this many times that of a usual one in motion. The
windows of undisturbed real logs come near that, and must keep their weight."""

CHUNK = 50_000
"""So many windows are replayed at a time, which bounds the memory."""


def log_scaled(space: Space) -> Space:
    """The same ranges, with positive ones that span under a factor of 20 on a log scale.

    Inference works in its unit cube. Recordings mostly determine products and ratios of physical
    constants, which are linear on that scale.
    """
    return Space(
        replace(each, scale="log") if each.scale == "linear" and each.high < 20 * each.low else each
        for each in space
    )


class ShootingCorrection(NamedTuple):
    """The correction of multiple shooting, which allows for noise in the windows' start states."""

    starts: Array
    """(windows, states): the likeliest start states, given the rest of each window."""
    offsets: Array
    """What moving there from the recorded ones does to the errors, to first order."""
    weights: Array
    """A matrix for each window, which discounts the errors that a start state would explain."""


@dataclass(frozen=True, eq=False)
class ReplayResiduals:
    """The windows' errors in units of the typical motion, as one flat vector for each window.

    A *point* is a parameter set in the unit cube of `space`.
    """

    windows: Windows
    space: Space
    scale: Array
    """The typical motion of each compared state. States of one unit share it."""
    correction: ShootingCorrection | None = None
    whole: Windows | None = None
    """Longer windows that are replayed in their place, of which `windows` are the parts."""
    reach: Array | None = None
    """(parameters, compared states): whether each moves each, if that is known."""
    trust: Array | None = None
    """A weight for each window, under 1 for an outlier."""

    @classmethod
    def of(cls, windows: Windows, space: Space) -> Self:
        """The residuals of these windows as a function of `space`, with no correction yet."""
        env = windows.simulator.env
        units = np.array([env.states[i].unit or env.states[i].name for i in compared(env)])
        power = (windows.motion**2).sum(axis=(0, 1)) / windows.inside.sum()
        scale = np.sqrt([power[units == unit].mean() for unit in units])
        return cls(windows, log_scaled(space), np.where(scale > 0, scale, 1.0))

    @property
    def starts(self) -> Array:
        """(replays, states): where the replays start."""
        return self.correction.starts if self.correction else (self.whole or self.windows).starts

    def domains(self, points: Array) -> Array:
        """(points, all of the env's parameters), in physical units, as a simulator takes them."""
        values = self.space.from_unit(np.atleast_2d(points))
        return self.windows.simulator.env.domains(self.space.named(values))

    def chunks(self, points: Array) -> Iterator[Array]:
        """The (points, windows, errors) of a few points at a time. A divergence is NaN."""
        size, correction = CHUNK // len(self.windows) + 1, self.correction
        for first in range(0, len(points), size):
            errors = self._unweighted(self.domains(points[first : first + size]), self.starts)
            if correction:
                errors = each_window(errors - correction.offsets, correction.weights)
            yield errors if self.trust is None else errors * self.trust[:, None]

    def errors(self, points: Array) -> Array:
        """(points, windows, errors). A divergence counts as `WORST`."""
        chunks = list(self.chunks(np.atleast_2d(points)))
        return np.nan_to_num(np.concatenate(chunks), nan=WORST)

    def cutoff(self, errors: Array, factor: float = OUTLIER) -> float:
        """The squared norm from which a window of these (windows, errors) counts as an outlier.

        That is `factor` times the median error of the half of the windows that move most, since
        any model explains a robot at rest.
        """
        if len(errors) < 8:
            return np.inf
        moving = np.argsort((self.windows.motion**2).sum(axis=(1, 2)))[len(errors) // 2 :]
        return factor**2 * float(np.median((errors[moving] ** 2).sum(axis=1))) + 1e-12

    @staticmethod
    def cost(errors: Array, cutoff: float) -> Array:
        """The sum over (..., windows, errors) of squares, which grow as logs past the `cutoff`."""
        squares = (errors**2).sum(axis=-1)
        growth = 1 + np.log(np.maximum(squares / cutoff, 1))
        return (np.minimum(squares, cutoff) * growth).sum(axis=-1)

    @staticmethod
    def weights(errors: Array, cutoff: float) -> Array:
        """The weights of the (windows, errors) under which least squares has the `cost`'s slope."""
        return np.maximum((errors**2).sum(axis=1) / cutoff, 1) ** -0.5

    def error(self, point: Array) -> float:
        """The RMS error at `point` as a share of the typical motion, with outliers discounted."""
        errors = self.errors(point)[0]
        count = self.windows.inside.sum() * len(self.scale)
        return float(np.sqrt(self.cost(errors, self.cutoff(errors)) / count))

    def without_outliers(self, point: Array) -> Self:
        """Weight down for good the windows that are outliers at `point`."""
        errors = self.errors(point)[0]
        return replace(self, trust=self.weights(errors, self.cutoff(errors)))

    def jacobian(self, point: Array, width: float = 2e-3) -> Array:
        """(windows, errors, parameters), by central differences of a `width` that suits float32.

        Parameters that `reach` no state in common, such as those of two legs, share their replays.
        """
        reach = np.ones((len(point), len(self.scale))) if self.reach is None else self.reach
        group = _groups(reach)
        members = group == np.arange(group.max() + 1)[:, None]
        step = np.array([1 / r.width if r.scale == "integer" else width for r in self.space])
        above, below = np.minimum(point + step, 1), np.maximum(point - step, 0)
        points = np.vstack([np.where(members, end, point) for end in (above, below)])
        higher, lower = np.split(self.errors(points), 2)
        slopes = np.moveaxis((higher - lower)[group], 0, -1) / (above - below)
        return slopes * np.tile(reach.T, (self.windows.lengths.max(), 1))

    def with_reach(self, point: Array) -> Self:
        """Find which states each parameter moves. One that moves none at `point` may move any."""
        if len(self.scale) == 1:
            return self
        far = np.where(np.eye(len(point)), np.where(point < 0.5, 0.75, 0.25), point)
        errors = self.errors(np.vstack([point, far]))
        sizes = np.abs(errors[1:] - errors[0]).reshape(len(point), -1, len(self.scale)).max(axis=1)
        reach = sizes >= 1e-3 * sizes.max(axis=1, keepdims=True)
        # What is left out must be so weak that it would not show beside any other parameter.
        return replace(self, reach=(reach | (sizes > 1e-4)).astype(float))

    def with_shooting(self, point: Array) -> Self:
        """Let each start state move as far as the sensors' noise allows: multiple shooting.

        Starting from noisy states biases a fit, however many windows there are. Where the model's
        own error is larger than that noise, this changes little, and a robot that is replayed
        `whole` forgets its start anyway.
        """
        if self.whole:
            return self
        windows = replace(self.windows, domain=self.domains(point))
        spread, columns = windows.grid.spread[windows.firsts], compared(windows.simulator.env)
        # Hidden states come from a simulation under one parameter set, so they may move too.
        unseen = hidden(windows.simulator.env)
        spread[:, unseen] = 0.3 * windows.starts[:, unseen].std(axis=0)
        moves = np.zeros_like(spread)  # in deviations
        for _ in range(4):  # Gauss-Newton
            starts = windows.starts + spread * moves
            effects = windows.response(starts, spread)[:, :, columns] / self.scale[:, None]
            effects = np.clip(effects * windows.inside[..., None], -WORST, WORST)
            effects = effects.reshape(len(windows), -1, moves.shape[1])
            offsets = np.einsum("wes,ws->we", effects, moves)
            errors = np.nan_to_num(self._unweighted(windows.domain, starts)[0]) - offsets
            axes, sizes, turns = np.linalg.svd(effects, full_matrices=False)
            along = np.einsum("wea,we->wa", axes, errors) * (sizes > 0)
            # The noise level is that of the errors which no start state explains.
            rest = ((errors**2).sum() - (along**2).sum()) / len(windows) / SMOOTH_DIRECTIONS
            total = sizes**2 + max(rest, 1e-9)
            moves = np.clip(np.einsum("was,wa->ws", turns, -along * sizes / total), -5, 5)
        discount = 1 - np.sqrt(max(rest, 1e-9) / total)
        weights = np.eye(errors.shape[1]) - (axes * discount[:, None]) @ axes.transpose(0, 2, 1)
        return replace(self, correction=ShootingCorrection(starts, offsets, weights))

    def squares(self, domains: Array) -> Array:
        """(domains + 1, windows, states): each one's squared error, then that of no motion."""
        motion = (
            self._parts(self.whole.motion) if self.whole else self.windows.motion
        ) / self.scale
        errors = self._unweighted(domains, self.starts).reshape(-1, *motion.shape)
        squares = (np.vstack([np.nan_to_num(errors, nan=WORST), motion[None]]) ** 2).sum(axis=2)
        return squares if self.trust is None else squares * self.trust[:, None] ** 2

    def _unweighted(self, domains: Array, starts: Array) -> Array:
        errors = (self.whole or self.windows).errors(domains, starts) / self.scale
        errors = self._parts(errors) if self.whole else errors
        return np.clip(errors, -WORST, WORST).reshape(*errors.shape[:2], -1)

    def _parts(self, values: Array) -> Array:
        """(..., windows, points, states) values from those of the `whole` logs."""
        assert self.whole
        windows, whole = self.windows, self.whole
        log = np.searchsorted(whole.firsts, windows.firsts, "right") - 1
        first = (windows.firsts - whole.firsts[log]) // windows.every
        points = np.minimum(first[:, None] + np.arange(windows.lengths.max()), values.shape[-2] - 1)
        return np.where(windows.inside, values[..., log[:, None], points, :], 0.0)


def _groups(reach: Array) -> Rows:
    """A group for each parameter, in which no two reach the same state (Curtis, Powell, Reid)."""
    taken, groups = np.zeros_like(reach), []
    for row in reach:
        groups.append(np.argmax(taken @ row == 0))
        taken[groups[-1]] += row
    return np.array(groups)


def each_window(errors: Array, matrices: Array) -> Array:
    """(n, windows, errors) times one matrix per window."""
    return (errors.transpose(1, 0, 2) @ matrices).transpose(1, 0, 2)
