"""How far a fit replays without a restart: whole logs if the robot forgets its start, or windows.

Windows hide what acts slowly, such as a servo's friction. But a robot that is unstable, in contact
or free to drift leaves its log in a long replay, whatever the parameters.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from sim2real.domain import Space
from sim2real.domain.space import Array
from sim2real.inference.grid import compared
from sim2real.inference.residuals import ReplayResiduals
from sim2real.inference.windowing import InsufficientData, Windowing, subject
from sim2real.inference.windows import for_fitting, unshortened
from sim2real.logs import Recording
from sim2real.simulators import Simulator

LONGEST = 40
"""A whole log is restarted after so many windows, so that its parts can run side by side."""

FORGOTTEN = 0.3
"""A start is forgotten if at most this share of a change in it is left after one window."""

MOST_DRIFT = 5.0
"""The most by which the error of whole logs may exceed that of windows."""


def residuals_of(
    simulator: Simulator,
    recordings: Sequence[Recording],
    space: Space,
    domain: Array,
    options: Windowing,
) -> ReplayResiduals:
    """The residuals of whole logs if that is `options.horizon`, and otherwise those of windows.

    Raises:
        InsufficientData: The recordings hold under two windows.
    """
    cut = unshortened if options.horizon == "whole" else for_fitting
    windows = cut(simulator, recordings, space, domain, options)
    if len(windows) < 2:
        raise InsufficientData(f"{subject(recordings)} is too short between its gaps.")
    if options.horizon != "whole":
        return ReplayResiduals.of(windows, space)
    stretch = windows.stretch[:, 0]
    place = np.arange(len(windows)) - np.searchsorted(stretch, stretch)
    restarts = place % min(LONGEST, options.max_windows) == 0
    heads = np.flatnonzero(restarts)
    lengths = np.add.reduceat(windows.lengths, heads)
    whole = replace(windows, firsts=windows.firsts[heads], lengths=lengths)
    whole = whole.at_most(max(1, len(whole) * options.max_windows // len(windows)))
    kept = np.isin(windows.firsts[heads][np.cumsum(restarts) - 1], whole.firsts)
    return replace(ReplayResiduals.of(windows.take(np.flatnonzero(kept)), space), whole=whole)


def forgets_its_start(residuals: ReplayResiduals, whole: ReplayResiduals, point: Array) -> bool:
    """Whether, at `point`, a change of the start fades and errors do not add up over whole logs.

    The change is the typical motion of each state. It must fade in most of the windows of
    `residuals`, for every state. `whole` is the same logs without restarts.
    """
    windows = replace(residuals.windows.at_most(16), domain=residuals.domains(point))
    points, columns = windows.lengths.max(), compared(windows.simulator.env)
    windows = replace(windows, lengths=np.full(len(windows), 2 * points))

    def second_window(starts: Array) -> Array:
        return windows.replay(windows.domain, starts)[0, :, -points:]

    if not change_fades(second_window, windows.starts, columns, residuals.scale):
        return False
    return whole.error(point) < MOST_DRIFT * residuals.error(point)


def change_fades(
    later: Callable[[Array], Array], starts: Array, columns: Sequence[int], change: Array
) -> bool:
    """Whether a `change` in some `columns` of the (..., states) `starts` fades in most replays.

    `later(starts)` gives the (replays, steps, states) in which it must be `FORGOTTEN`.
    """
    moved = starts.copy()
    moved[..., columns] += change
    left = np.abs(later(moved) - later(starts))[..., columns].max(axis=1)
    return bool(np.all(np.median(left, axis=0) <= FORGOTTEN * change))
