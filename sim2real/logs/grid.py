"""Step 8: resample signals with times of their own to gap-free stretches on one even grid."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np

from sim2real.domain.space import Array
from sim2real.errors import require
from sim2real.logs import limits
from sim2real.logs.angles import unwrap
from sim2real.logs.table import Rows, Table
from sim2real.logs.timeline import TimedValues, Timeline, time_steps

EVEN = 0.01
"""Stamps within this share of a step from an even grid are on it, and were only rounded."""

_REPAIRS = {
    "split": ("long gap", "Split the log at {}"),
    "bridged": ("short gap", "Bridged {}"),
    "uneven": ("row", "Resampled {} with uneven time stamps to RATE Hz"),
    "held": (
        "row",
        "Held the commands or inputs of {} until the next, as they are logged less often",
    ),
    "dropped": ("row", "Left out {} without values on both sides, or in a piece too short to use"),
    "wraps": ("jump", "Unwrapped {} of a full turn in an angle"),
    "unclear": ("jump", "Left {} of over half a turn in an angle, not clearly from wrapping"),
}


def resample(
    table: Table, timeline: Timeline, held: Collection[str], angles: Collection[str], min_rows: int
) -> tuple[list[dict[str, Array]], tuple[float, ...]]:
    """Return the stretches of at least `min_rows` rows, and each one's start in seconds.

    Signals that are `held` keep their value until the next, and are averaged over each step. The
    others are interpolated, after `angles` are unwrapped. Each stretch starts at a stamp of the
    timeline's lead. There are no start times if the clock restarts.
    """
    lead, rate = timeline.lead, timeline.rate
    found: defaultdict[str, list[Rows]] = defaultdict(list)  # the rows of each of _REPAIRS
    gaps = [np.c_[timeline.restarts - 0.5, timeline.restarts - 0.5]]
    latched = table.origin == "ros"  # a controller keeps its last command, however long ago
    for name, signal in timeline.signals.items():
        gaps.append(_gaps(signal, timeline, name in held, latched, found))
    spans = _spans(lead.times, np.concatenate(gaps), rate)
    sizes = np.floor(np.diff(lead.times[spans])[:, 0] * rate + EVEN) + 1
    spans, sizes = spans[sizes >= min_rows], sizes[sizes >= min_rows]
    require(
        len(spans) <= limits.MAX_STRETCHES and sizes.sum() <= limits.MAX_ROWS,
        f"{table.name} would make {sizes.sum():,.0f} rows at {rate:g} Hz in {len(spans):,} "
        f"stretches; the limits are {limits.MAX_ROWS:,} and {limits.MAX_STRETCHES:,}. "
        "Check its time column, or split it into several logs.",
    )
    stretches, used = [], np.zeros(len(lead.times), bool)
    for (first, last), size in zip(spans, sizes.astype(int), strict=True):
        used[first : last + 1] = True
        start, stretch = lead.times[first], {}
        for name, signal in timeline.signals.items():
            end = lead.times[last] + (1 / rate if name in held else 0.0)
            part = _around(signal, start, end, EVEN / rate, name in held)
            positions, off = _positions(signal.times[part], start, rate)
            values, rows = signal.values[part], signal.rows[part]
            if name in angles:
                values, wraps, unclear = unwrap(values)
                found["wraps"].append(rows[wraps])
                found["unclear"].append(rows[unclear])
            if name in held:
                stretch[name] = _step_means(positions, values, size)
            else:
                stretch[name] = np.interp(np.arange(size), positions, values)
            found["uneven"].append(rows[off])
        stretches.append(stretch)
    found["dropped"].append(lead.rows[~used])
    for kind, (noun, text) in _REPAIRS.items():
        rows = np.unique(np.concatenate(found[kind] or [lead.rows[:0]]))
        table.report(table.rows[rows], noun, text.replace("RATE", f"{rate:g}"))
    return stretches, () if len(timeline.restarts) else tuple(lead.times[spans[:, 0]].tolist())


def _gaps(
    signal: TimedValues, timeline: Timeline, held: bool, latched: bool, found: dict[str, list[Rows]]
) -> Array:
    """The open intervals in which a signal is not known, as rows of (from, to)."""
    rate = timeline.rate
    times, steps = signal.times, time_steps(signal.times, timeline.restarts)
    within = np.isfinite(steps)
    step = float(np.quantile(steps[within], 0.5, method="lower")) if within.any() else np.inf
    limit = max(3.5 * step, 0.025)  # over longer, a straight line does not stand for the motion
    # A command that is logged only when it changes has no steady rate, and no gaps.
    if held and min(step, timeline.duration) > 1.6 / rate:
        steady = within.sum() >= 4 and np.mean(np.abs(steps[within] / step - 1) < 0.5) >= 0.8
        limit = limit if steady else np.inf
        found["held"].append(signal.rows)
    limit = np.inf if held and latched else limit
    long = (steps > limit) | ~within
    found["split"].append(signal.rows[1:][long & within])
    if np.isfinite(limit):
        found["bridged"].append(signal.rows[1:][~long & (steps > 1.75 * max(step, 1 / rate))])
    starts = np.r_[-np.inf, times[:-1][long], times[-1]]
    ends = np.r_[times[0], times[1:][long], np.inf]
    if held:  # It stays in force for a step of its own, but not into the next run.
        runs = np.r_[timeline.restarts - 0.5, np.inf]
        reach = 1.5 * max(step, 1 / rate) if np.isfinite(limit) else 1e18
        starts = np.minimum(starts + reach, runs[np.searchsorted(runs, starts)])
    return np.c_[starts, ends]


def _spans(times: Array, gaps: Array, rate: float) -> Rows:
    """The first and last index of each run of `times` that no gap touches."""
    count, slack = len(times), EVEN / rate
    firsts = np.searchsorted(times, gaps[:, 0] + slack, "right")
    afters = np.searchsorted(times, gaps[:, 1] - slack, "left")
    afters = np.maximum(afters, firsts)
    opened, closed = (np.bincount(each, minlength=count + 1) for each in (firsts, afters))
    good = np.cumsum(opened - closed)[:count] == 0
    joined = good[:-1] & good[1:] & (opened[1:count] == 0)
    return np.c_[
        np.flatnonzero(good & ~np.r_[False, joined]), np.flatnonzero(good & ~np.r_[joined, False])
    ]


def _around(signal: TimedValues, start: float, end: float, slack: float, held: bool) -> slice:
    """The values needed to resample the time from `start` to `end`."""
    first = np.searchsorted(signal.times, start + slack, "right") - 1
    return slice(max(int(first), 0), int(np.searchsorted(signal.times, end - slack)) + (not held))


def _positions(times: Array, start: float, rate: float) -> tuple[Array, Rows]:
    """The times in steps from `start`, rounded if all are nearly whole, and which ones are not."""
    positions = (times - start) * rate
    whole = np.round(positions)
    off = np.flatnonzero(np.abs(positions - whole) > EVEN)
    return positions if len(off) or (np.diff(whole) == 0).any() else whole, off


def _step_means(positions: Array, values: Array, size: int) -> Array:
    """The mean over each step [k, k + 1) of values that hold from their position on."""
    means = values[np.maximum(np.searchsorted(positions, np.arange(size), "right") - 1, 0)]
    # A change within a step counts for the share of the step that is left.
    later = positions[1:]
    inside = (later > 0) & (later < size)
    shares = (np.diff(values) * (np.ceil(later) - later))[inside]
    return means + np.bincount(later[inside].astype(int), shares, size)
