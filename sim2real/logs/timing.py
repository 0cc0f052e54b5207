"""What stamps say about a log: the order of its rows, where its clock restarts, and its rate."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sim2real.domain.space import Array
from sim2real.errors import require
from sim2real.logs import limits
from sim2real.logs.table import Rows, Table

EVEN = 0.01
"""Stamps within this share of a step from an even grid are on it, and were only rounded."""
_RUN = 5
"""How many rows on each side of a backward step tell a restart from a late row."""


@dataclass(frozen=True)
class Series:
    """The values of one signal, at times that rise strictly, and the table's row for each."""

    times: Array
    values: Array
    rows: Rows


@dataclass(frozen=True)
class Timeline:
    """`restarts` are the times at which a new run begins; runs are laid end to end."""

    series: dict[str, Series]
    restarts: Array
    duration: float
    repairs: list[str]


def arrange(table: Table, seconds: Array, signals: Mapping[str, Array], lead: str) -> Timeline:
    """Each signal by itself and in order. The rows of `lead` show where the clock restarts."""
    stamped = np.isfinite(seconds)
    known = {name: np.isfinite(values) for name, values in signals.items()}
    unstamped = np.flatnonzero(~stamped & np.any(list(known.values()), axis=0))
    repairs = table.note(unstamped, "row", "Dropped {} without a time")
    for name in signals:
        if (known[name] & known[lead]).sum() < min(known[name].sum(), known[lead].sum()) / 2:
            apart = np.flatnonzero(known[name] & ~known[lead])
            repairs += table.note(apart, "separate row", f"Merged {{}} of {name} with {lead}")
    cuts = _restarts(seconds, np.flatnonzero(stamped & known[lead]))
    require(
        len(cuts) < limits.MAX_STRETCHES,
        f"{table.name}: the time runs backwards {len(cuts):,} times. Check the time column.",
    )
    repairs += table.note(cuts, "restart", "Split the log at {} of its clock")
    times, starts, end = seconds.copy(), [], 0.0
    for run in np.split(times, cuts):
        run += end - np.nanmin(run)
        starts.append(end)
        end = float(np.nanmax(run)) + 1.0
    series, late, repeated = {}, [], []
    for name, values in signals.items():
        rows = np.flatnonzero(stamped & known[name])
        late.append(rows[1:][np.diff(times[rows]) < 0])
        rows = rows[np.argsort(times[rows], kind="stable")]
        again = np.flatnonzero(np.diff(times[rows]) == 0)
        repeated.append(rows[again + 1])
        rows = np.delete(rows, again)
        series[name] = Series(times[rows], values[rows], rows)
    repairs += table.note(np.unique(np.concatenate(late)), "row", "Sorted {} out of order")
    repairs += table.note(
        np.unique(np.concatenate(repeated)), "repeated time stamp", "Kept the later row at {}"
    )
    return Timeline(series, np.array(starts[1:]), end - len(starts), repairs)


def _restarts(seconds: Array, rows: Rows) -> Rows:
    """The first row of each later run: time rises, falls back by several rows, and rises again."""
    times = seconds[rows]
    back = np.flatnonzero(np.diff(times) < 0)[:, None]
    before = times[np.maximum(back + np.arange(1 - _RUN, 1), 0)]
    after = times[np.minimum(back + np.arange(1, _RUN + 1), len(times) - 1)]
    rising = (np.diff(before) >= 0).all(axis=1) & (np.diff(after) >= 0).all(axis=1)
    back = back[rising & (after[:, 0] <= before[:, 0]) & (after[:, -1] <= before[:, -1]), 0]
    # The new run may begin with rows of other signals, between these two rows of the lead.
    cuts = []
    for last, first in zip(rows[back], rows[back + 1], strict=True):
        earlier = seconds[last + 1 : first + 1] < (seconds[last] + seconds[first]) / 2
        cuts.append(last + 1 + int(np.argmax(earlier)))
    return np.array(cuts, np.intp)


def steps_of(times: Array, restarts: Array) -> Array:
    """The time from each stamp to the next, and infinity across a restart."""
    return np.where(np.diff(np.searchsorted(restarts, times, "right")), np.inf, np.diff(times))


def typical_rate(steps: Array) -> float:
    """Rows per second, apart from gaps; the roundest rate or period that the stamps allow."""
    steps = steps[np.isfinite(steps)]
    median = np.quantile(steps, 0.5, method="lower")
    # Under heavy jitter, short steps make up for long ones. Without them, a long step lost a row.
    jittery = np.mean(steps < 0.6 * median) > 0.02
    steps = steps[steps < (3.0 if jittery else 1.6) * median]
    step = float(steps.mean())
    wander = np.abs(np.cumsum(steps - step)).max()
    # Even stamps keep their rate, so that their values pass unchanged. The rest are resampled.
    slack = 1e-9 + (4 * wander / steps.sum() if wander < 1e-3 * step else 0.01)
    for digits in range(1, 6):
        for rate in (float(f"{1 / step:.{digits}g}"), 1 / float(f"{step:.{digits}g}")):
            if abs(rate * step - 1) <= slack:
                return rate
    return 1 / step


def even_positions(times: Array, start: float, rate: float) -> tuple[Array, Rows]:
    """The times in steps from `start`, whole if they all nearly are, and which are not."""
    positions = (times - start) * rate
    whole = np.round(positions)
    off = np.flatnonzero(np.abs(positions - whole) > EVEN)
    return positions if len(off) or (np.diff(whole) == 0).any() else whole, off


def longest_bridge(step: float) -> float:
    """The longest time without a value over which a straight line still stands for the motion."""
    return max(3.5 * step, 0.025)
