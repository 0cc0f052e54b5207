"""Step 6: leave out values that were never measured, such as a servo's 0 for a failed read.

Suspect values are set aside, and a short run of them is a failed read if it lies far off the
course of the rest, while the rest goes on across it as if nothing had happened. A step, an impact
or noise bends the rest too, and so passes. A position cannot leap at all, whereas a command or a
force can, so only an error code or a value far outside its range is suspect there. A longer outage
shows as one value that is repeated between leaps.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.logs.angles import TURN
from sim2real.logs.ranges import FAR, declared_ranges, outside
from sim2real.logs.signals import Signal
from sim2real.logs.table import Rows, Table, listed
from sim2real.logs.timeline import TimedValues
from sim2real.logs.units import factor

Mask: TypeAlias = NDArray[np.bool_]

ERROR_CODES = (
    0, -1, -127, -128, -(2**15), -(2**31), 2**15,
    *(2**bits - 1 for bits in (8, 10, 12, 14, 15, 16, 24, 31, 32)),
    *(sign * (10**digits - 1) for sign in (1, -1) for digits in (3, 4, 5)),
)  # fmt: skip
"""What drivers return in place of a reading."""
SHORT = 10
"""The most rows in a short run, and how many on each side show the signal's course."""
MARGIN = 8.0
"""How many times a failed read must exceed whatever the signal does around it."""
STALE = 0.025
"""For how many seconds a sound sensor may repeat a reading in mid-motion."""


@dataclass(frozen=True)
class _Runs:
    """The runs of suspect values in a signal. All arrays but `member` have one entry per run."""

    member: Rows
    """For each suspect value, the index of its run."""
    length: Rows
    inner: Mask
    """Whether there are other values on both sides."""
    departure: Array
    """The largest distance from the line between its neighbours."""
    leap: Array
    """The smaller of the steps into the run and out of it."""
    step: Array
    """The largest step between other values nearby."""
    shift: Array
    """By how much its two neighbours differ more than such steps explain."""
    bend: Array
    """The largest distance of another value nearby from the line between its own neighbours."""

    def leaps(self, grain: float) -> Mask:
        """Which runs begin and end in a leap, for a signal whose smallest change is `grain`."""
        return self.leap > MARGIN * np.maximum(self.step + self.shift, grain)


def without_failed_reads(
    table: Table,
    env: Env,
    signals: Mapping[str, Signal],
    logged: Mapping[str, Array],
    timed: Mapping[str, TimedValues],
) -> dict[str, Array]:
    """Return the `logged` values with NaN for each failed read, and report those.

    `timed` holds the same values in the order of time.
    """
    ranges, cleaned = declared_ranges(env), dict(logged)
    states = {state.name: state for state in env.states}
    moving, actions = {s.rate_of for s in env.states}, {action.name for action in env.actions}
    broken = np.zeros(len(table.rows), bool)  # the rows in which a position failed
    for name, series in timed.items():  # the states come first
        if len(series.values) < SHORT:
            continue
        raw, state = np.asarray(signals[name].raw), states.get(name)
        unit = state.unit if state else ""
        turn, metric = TURN / (factor(unit, "rad") or 1), factor(unit, "rad") or factor(unit, "m")
        codes = np.isin(raw[series.rows], ERROR_CODES) | (np.abs(raw[series.rows]) > 1e30)
        grain = _grain(series.values, raw[series.rows])
        if state and env.physics.is_position(name) and (metric or name in moving or not unit):
            # A joint that never moves does not show its encoder's step, but none is this coarse.
            still = metric and len(np.unique(series.values)) < 4
            grain = min(grain, 0.05 / metric) if metric and still else grain
            failed = _in_position(series, codes, grain, turn, bool(metric) or name in moving)
            broken[series.rows[failed]] = True
        else:
            failed = _in_command(series, codes, grain, ranges.get(name), name in actions)
            failed |= codes & broken[series.rows] & (_held_for(series.values) <= SHORT)
        if len(rows := series.rows[failed]):
            cleaned[name] = logged[name].copy()
            cleaned[name][rows] = np.nan
            what = listed((f"{value:.10g}" for value in np.unique(raw[rows])), 4)
            text = f"Left out {{}} of {signals[name].column!r}, logged as {what}"
            table.report(table.rows[rows], "failed read", text)
    return cleaned


def _in_position(series: TimedValues, codes: Mask, grain: float, turn: float, inert: bool) -> Mask:
    """The failed reads of a state: error codes off its course, and if it is `inert`, any leap."""
    values = series.values
    failed = np.zeros(len(values), bool)
    if inert:
        middle = _running_median(values)
        typical = _running_median(np.abs(np.diff(values, prepend=values[1])))
        suspect = np.abs(values - middle) > MARGIN * np.maximum(typical, grain)
        if runs := _runs(series, suspect, turn):
            # Unlike a quick true motion, it is at its full distance at once. Noise stays small.
            least = np.ptp(values[~suspect]) * np.where(runs.inner, 0.25, 1)
            far = runs.leap > np.maximum(0.8 * runs.departure, least)
            brief = runs.length <= np.where(runs.inner, SHORT, 1)
            failed[suspect] = (runs.leaps(grain) & far & brief)[runs.member]
    # A value that has failed once is this driver's error code, in whatever unit.
    codes = codes | np.isin(values, values[failed])
    suspect = failed | (codes & (_held_for(values) <= SHORT))
    if runs := _runs(series, suspect, turn):
        brief = runs.length <= np.where(runs.inner | (runs.step > 0), SHORT, 3)
        found = _off_course(runs, values, suspect, grain) | (runs.leaps(grain) & brief & inert)
        failed[suspect] |= found[runs.member]
    if inert:
        rest = TimedValues(series.times[~failed], values[~failed], series.rows[~failed])
        failed[~failed] = _outages(rest, codes[~failed], grain, turn)
    return failed


def _in_command(
    series: TimedValues, codes: Mask, grain: float, span: tuple[float, float] | None, sent: bool
) -> Mask:
    """The failed reads of a signal that may leap, and whose declared range is `span`.

    Any value within it may be meant if the signal is `sent` to the robot, or changes in steps.
    """
    values = series.values
    failed, allowed = np.zeros(len(values), bool), np.ones(len(values), bool)
    if span:
        impossible = (codes & outside(values, span, FAR)) | outside(values, span, 10 * FAR)
        # Where more than a few others are far outside too, the unit is wrong, and not the reading.
        if impossible.mean() < 0.25 and not outside(values[~impossible], span, FAR).any():
            failed = impossible
        allowed = ~outside(values, span, 0)
        failed |= codes & ~allowed & _outages(series, codes, grain, np.inf)
    elif not codes.all():
        rest = values[~codes]
        failed = codes & (np.abs(values) > 100 * np.abs(rest).max()) & (np.ptp(rest) > 0)
    suspect = (codes & (_held_for(values) <= SHORT)) | failed
    if runs := _runs(series, suspect, np.inf):
        rest = values[~suspect]
        varied, changes = len(np.unique(rest)) > 3, np.abs(np.diff(rest))
        smooth = varied and changes[changes > 0].mean() < np.ptp(rest) / 10
        off_course = _off_course(runs, values, suspect, grain if varied else 0.0)
        failed[suspect] |= off_course[runs.member] & (~allowed[suspect] | (smooth and not sent))
    return failed


def _outages(series: TimedValues, codes: Mask, grain: float, turn: float) -> Mask:
    """The rows in which a dead sensor repeats one value: an error code, or its last reading.

    Each run of equal values counts as one reading, so a sensor slower than the log passes.
    """
    changes, pauses = np.abs(np.diff(series.values)), np.diff(series.times)
    first = np.r_[0, np.flatnonzero(changes) + 1]
    if len(first) < 2:
        return np.zeros(len(codes), bool)
    changes = np.where(changes <= 1.01 * turn, np.minimum(changes, np.abs(turn - changes)), changes)
    steps = (changes / np.maximum(pauses / np.median(pauses), 1))[first[1:] - 1]
    held = np.diff(first, append=len(codes))

    out, over_next, moves_on = _exits(steps, held, grain)
    into, over_last, _ = (each[::-1] for each in _exits(steps[::-1], held[::-1], grain))
    length = np.minimum(over_next, over_last)
    # In a signal of a few levels, 0 is a rest like any other.
    coded = codes[first] & ((series.values[first] != 0) | (len(first) > SHORT))
    dead = (np.minimum(into, out) > 4) & (held > 1) & (coded | (length >= 2))
    # It leaps to catch up with a motion that goes on, whereas a quick true step dies away.
    stale = (out > 2) & moves_on & (length >= 4) & (held * np.median(pauses) > STALE)
    repeats = np.repeat(stale, held)
    repeats[first] = False
    return np.repeat(dead, held) | repeats


def _exits(steps: Array, held: Rows, grain: float) -> tuple[Array, Array, Mask]:
    """Each reading's step out and its rows as multiples of the next five's, and if those keep pace.

    `steps` lie between the readings. Both multiples are infinite for the last reading.
    """
    later, lasting = (sliding_window_view(np.r_[x[1:], np.zeros(5)], 5) for x in (steps, held))
    largest, usual = later.max(axis=1), np.median(lasting[:-1], axis=1)
    return (
        np.r_[steps / np.maximum(largest, 4 * grain), np.inf],
        np.r_[held[:-1] / np.where(usual, usual, np.inf), np.inf],
        np.r_[np.median(later, axis=1) > 0.3 * largest, False],
    )


def _off_course(runs: _Runs, values: Array, suspect: Mask, grain: float) -> Mask:
    """Which runs are short, and lie far off a course that goes on smoothly across them."""
    # A dead zone makes a signal leap to 0 too, but only from the nearest values that it takes.
    levels, first = np.unique(values[~suspect]), values[suspect][np.cumsum(runs.length) - 1]
    above = np.searchsorted(levels, first)
    hole = levels[np.minimum(above, len(levels) - 1)] - levels[np.maximum(above - 1, 0)]
    least = np.maximum(MARGIN * np.maximum(runs.bend + runs.shift, grain / 2), runs.step + hole)
    return runs.inner & (runs.length <= SHORT) & (runs.departure > least)


def _runs(series: TimedValues, suspect: Mask, turn: float) -> _Runs | None:
    """Measure the runs of `suspect` values against the others. Angles may wrap at `turn`."""
    from scipy.ndimage import maximum_filter1d

    at, others = np.flatnonzero(suspect), np.flatnonzero(~suspect)
    if not len(at) or np.sum(np.diff(others) == 1) < SHORT / 2:
        return None
    times, rest, values = series.times[others], series.values[others], series.values[at]
    wraps = np.maximum(values, rest.max()) - np.minimum(values, rest.min()) <= 1.01 * turn
    if np.ptp(rest) <= 1.01 * turn < np.inf:
        rest = np.unwrap(rest, period=turn)

    def distance(to: Array) -> Array:
        apart = np.abs(values - to)
        return np.where(wraps, np.minimum(apart % turn, turn - apart % turn), apart)

    after = np.searchsorted(others, at)
    following, starts, member, length = np.unique(
        after, return_index=True, return_inverse=True, return_counts=True
    )
    into = distance(rest[np.maximum(after - 1, 0)])[starts]
    out = distance(rest[np.minimum(after, len(rest) - 1)])[starts + length - 1]
    share = (times[1:-1] - times[:-2]) / (times[2:] - times[:-2])
    bends = np.r_[0, np.abs(rest[1:-1] - rest[:-2] - share * (rest[2:] - rest[:-2])), 0]
    near = np.minimum(following, len(rest) - 1)
    steps = np.r_[0, np.abs(np.diff(rest)) * (np.diff(others) == 1)]
    step = maximum_filter1d(steps, 2 * SHORT)[near]
    shift = np.abs(rest[near] - rest[np.maximum(following - 1, 0)]) - (length + 1) * step
    return _Runs(
        member,
        length,
        inner=(following > 0) & (following < len(rest)),
        departure=np.maximum.reduceat(distance(np.interp(series.times[at], times, rest)), starts),
        leap=np.minimum(into, out),
        step=step,
        shift=np.maximum(shift, 0),
        bend=maximum_filter1d(bends, 2 * SHORT)[near],
    )


def _running_median(values: Array) -> Array:
    """Over `SHORT` values to each side. SciPy 1.15 crashes in its filter for one dimension."""
    from scipy.ndimage import median_filter

    return median_filter(values[:, None], (2 * SHORT + 1, 1), mode="mirror")[:, 0]


def _held_for(values: Array) -> Rows:
    """For each value, the number of rows in a row that have it."""
    run = np.cumsum(np.r_[0, np.diff(values) != 0])
    return np.bincount(run)[run]


def _grain(values: Array, raw: Array) -> float:
    """The smallest change that a signal can show: one count, or the smallest that it does show."""
    if not np.ptp(raw):
        return 0.0
    if (raw == np.round(raw)).all():
        return float(np.ptp(values) / np.ptp(raw))
    return float(np.diff(np.unique(values)).min())
