"""Step 7: sort each signal by time, and find where the clock restarts and the log's rate."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sim2real.domain.space import Array
from sim2real.errors import require
from sim2real.logs import limits
from sim2real.logs.clock import Clock
from sim2real.logs.table import Rows, Table

_RUN = 5
"""How many rows on each side of a backward step tell a restart from a late row."""


@dataclass(frozen=True)
class TimedValues:
    """One signal's values at times that rise strictly, with the table's index of each."""

    times: Array
    values: Array
    rows: Rows


@dataclass(frozen=True)
class Timeline:
    """A log's signals on one axis of seconds. After a restart, the axis goes on 1 s later."""

    signals: dict[str, TimedValues]
    lead: TimedValues
    """The signal whose stamps set the rate and start the stretches."""
    restarts: Array
    """The first time after each restart of the log's clock."""
    duration: float
    """Without the seconds inserted at restarts."""
    rate: float
    """In Hz."""


def timeline_of(table: Table, clock: Clock, signals: Mapping[str, Array], lead: str) -> Timeline:
    """Return the timeline of `signals`, each of shape (rows,) with NaN where it has no value.

    The rows of the signal `lead` give the rate, and show where the clock restarts.
    """
    stamped = np.isfinite(clock.seconds)
    known = {name: np.isfinite(values) for name, values in signals.items()}
    unstamped = ~stamped & np.any(list(known.values()), axis=0)
    table.report(table.rows[unstamped], "row", "Dropped {} without a time")
    for name in signals if table.origin != "ros" else ():  # each topic has rows of its own
        if (known[name] & known[lead]).sum() < min(known[name].sum(), known[lead].sum()) / 2:
            apart = table.rows[known[name] & ~known[lead]]
            table.report(apart, "separate row", f"Merged {{}} of {name} with {lead}")

    cuts = _restarts(clock.seconds, np.flatnonzero(stamped & known[lead]))
    require(
        len(cuts) < limits.MAX_STRETCHES,
        f"{table.name}: the time runs backwards {len(cuts):,} times. Check the time column.",
    )
    table.report(table.rows[cuts], "restart", "Split the log at {} of its clock")
    times, starts, end = clock.seconds.copy(), [], 0.0
    for run in np.split(times, cuts):
        run += end - np.nanmin(run)
        starts.append(end)
        end = float(np.nanmax(run)) + 1.0

    timed, (late, repeated) = dict[str, TimedValues](), np.zeros((2, len(times)), bool)
    for name, values in signals.items():
        # Signals of the same rows share their times, which are most of a long log's memory.
        if alike := next((timed[n] for n in timed if np.array_equal(known[n], known[name])), None):
            timed[name] = TimedValues(alike.times, values[alike.rows], alike.rows)
            continue
        rows = np.flatnonzero(stamped & known[name])
        late[rows[1:][np.diff(times[rows]) < 0]] = True
        rows = rows[np.argsort(times[rows], kind="stable")]
        again = np.flatnonzero(np.diff(times[rows]) == 0)
        repeated[rows[again + 1]] = True
        rows = np.delete(rows, again)
        timed[name] = TimedValues(times[rows], values[rows], rows)
    table.report(table.rows[late], "row", "Sorted {} out of order")
    table.report(table.rows[repeated], "repeated time stamp", "Kept the later row at {}")

    restarts = np.array(starts[1:])
    steps = time_steps(timed[lead].times, restarts)
    require(
        np.isfinite(steps).any(),
        f"{table.name} is too short: the time in column {clock.column!r} does not advance between "
        "its rows of values. Name the right column with time in [logs].",
    )
    return Timeline(timed, timed[lead], restarts, end - len(starts), _typical_rate(steps))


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


def time_steps(times: Array, restarts: Array) -> Array:
    """Return the seconds from each stamp to the next, and infinity across a restart."""
    return np.where(np.diff(np.searchsorted(restarts, times, "right")), np.inf, np.diff(times))


def _typical_rate(steps: Array) -> float:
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
