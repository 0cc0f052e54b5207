"""Step 4: find a table's time column, and turn its stamps into seconds."""

import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim2real.domain.space import Array
from sim2real.errors import InputError, require
from sim2real.logs.cells import numbers, tidy
from sim2real.logs.options import LogOptions, Time
from sim2real.logs.table import TIME_NAMES, Table, normalised, time_score
from sim2real.logs.units import factor, split_unit

_EPOCH = (9e8, 4.2e9)
"""Seconds since 1970 that fall between 1998 and 2103."""
_SERIALS = ((2e4, 8e4), (7.2e5, 7.7e5), (2.43e6, 2.5e6))
"""Today's dates in days, as spreadsheets, MATLAB and the Julian calendar count them."""
_DAY = 86400.0
_PLAUSIBLE = (1e-5, 0.999)
"""The seconds between rows at which a robot is logged."""
_DATED = re.compile(r"\d:\d\d|\d{4}-\d\d-\d\d|\d{8}T\d")
_DATE_AND_TIME = (
    r"(?i)^(?P<date>.*?)[ T,]*(?:(?P<hours>\d+):)?(?P<minutes>\d+):(?P<seconds>\d\d(?:\.\d*)?)"
    r" ?(?P<half>[ap]m)?(?: ?z| utc)?$"
)
_NANOSECONDS = {"sec": "nanosec", "secs": "nsecs"}
"""The two fields of a stamp in ROS 2 and in ROS 1."""


class NoClock(InputError):
    """The table is readable, but has no time column, or none with a clear unit."""


@dataclass(frozen=True)
class Clock:
    """The time of each row of a table."""

    column: str | None
    """None where the options' `rate` gives the time."""
    seconds: Array
    """Shape (rows,), from the earliest stamp. NaN where a row has none."""
    origin: float = 0.0
    """The earliest stamp in seconds, by which two clocks of one table are aligned."""


def read_clock(table: Table, options: LogOptions, control_step: float = 0.0) -> Clock:
    """Return the table's clock, or raise `NoClock`.

    Stamps without a unit count as seconds if they lie under 1 s or at most `control_step` apart.
    """
    column, time = time_column(table, options), options.time or Time()
    if column is None:
        if options.rate is None:
            raise NoClock(no_clock(table))
        return Clock(None, np.arange(len(table.rows)) / options.rate)
    if not time.column and time_score(column) < 2:
        table.repairs.append(f"Took column {column!r} as the time.")
    return clock_of(table, column, time.unit, control_step)


def no_clock(table: Table) -> str:
    """Return the message for a table with neither a time column nor a rate."""
    return (
        f"{table.name} has no time column with values. {table.contents} In the study's "
        '[logs] table, name it with time = "...", or give the rows per second as rate = ...'
    )


def clock_of(table: Table, column: str, unit: str | float | None, control_step: float) -> Clock:
    """Return the clock in `column`, whose numbers are in `unit` if that is given."""
    if is_dated(table.columns[column]):
        seconds, origin = _from_dates(table, column)
        # Beside a time of day there are the 12-hour clock, and a spreadsheet's 59:59.9.
        seconds = _rolled_over(table, seconds, (_DAY, _DAY / 2, 3600.0))
    else:
        seconds, origin = _from_counts(table, column, unit, control_step)
        seconds = _rolled_over(table, seconds, (_DAY,))
    earliest = float(np.fmin.reduce(seconds))
    return Clock(column, seconds - earliest, origin + earliest)


def _rolled_over(table: Table, seconds: Array, periods: tuple[float, ...]) -> Array:
    """Seconds that count on where the clock, in mid-stride, falls back by one of the `periods`."""
    rows = np.flatnonzero(np.isfinite(seconds))
    steps, seconds = np.diff(seconds[rows]), seconds.copy()
    slack = min(60.0, max(1.0, 20 * float(np.median(np.abs(steps))))) if len(steps) else 0.0
    for period in periods:
        turns = (np.abs(np.abs(steps) - period) < slack) * -np.sign(steps)
        if (turns > 0).any():
            seconds[rows[1:]] += period * np.cumsum(turns)
            where = "midnight" if period == _DAY else f"the end of the clock's {period / 3600:g} h"
            table.report(table.rows[rows[1:][turns > 0]], "time", f"Counted on past {where} {{}}")
    return seconds


def time_column(table: Table, options: LogOptions) -> str | None:
    """Return the column that the options name, else one of `TIME_NAMES`, else the likely one."""
    if options.time and options.time.column:
        return named_clock(table, options.time.column, "logs.time")
    order = list(table.columns)
    for name in TIME_NAMES:
        found = table.matching(name, "s")
        places = list(map(order.index, found))
        # With a clock per channel, each has a column of its own after it, or each one before it.
        ends = ([*places, len(order)], [-1, *places])
        per_channel = any((np.diff(each) > 1).all() for each in ends)
        column = found and (found[0] if per_channel else table.only(name, found))
        if column and _filled(table.columns[column]):
            return column
    filled = [column for column, values in table.columns.items() if _filled(values)]
    stamped = [
        c for c in filled if re.search(r"(stamp|(\b|_)time)$", split_unit(c, "s")[0].lower())
    ]
    paired = [column for column in filled if _nanoseconds(table, column)]
    dated = [column for column in filled if is_dated(table.columns[column])]
    alternating = len(order) > 3 and all(map(time_score, order[::2])) and len(order) % 2 == 0
    likely = (stamped, paired, dated, order[:1] if alternating else [])
    return next((found[0] for found in likely if len(found) == 1), None)


def named_clock(table: Table, spellings: list[str], key: str) -> str:
    """Return the time column that the study's `key` names."""
    column, wanted = table.find(spellings, "s"), " or ".join(map(repr, spellings))
    require(column, f"{table.name} has no column {wanted} for {key}. {table.contents}")
    require(_filled(table.columns[str(column)]), f"{table.name}: column {column!r} is empty.")
    return str(column)


def _nanoseconds(table: Table, column: str) -> str | None:
    """The column with the nanoseconds, if `column` holds the seconds of a ROS stamp."""
    start, dot, end = column.rpartition(".")
    other = f"{start}{dot}{_NANOSECONDS.get(end)}"
    return other if other in table.columns else None


def _filled(values: NDArray[Any]) -> bool:
    return not (values.dtype.kind in "fmM" and np.isnan(values).all())


def is_dated(values: NDArray[Any]) -> bool:
    """Return whether a column holds dates, times of day or durations."""
    texts = map(str, values[:20] if values.dtype.kind in "OU" else ())
    return values.dtype.kind in "mM" or any(map(_DATED.search, texts))


def _from_counts(
    table: Table, column: str, given: str | float | None, longest: float
) -> tuple[Array, float]:
    """Seconds and their origin from numbers, in the unit `given`, else stated, else evident."""
    values = numbers(table, column)
    values = _unrounded(values) if table.columns[column].dtype == np.float32 else values
    known = values[np.isfinite(values)]
    require(len(known), f"{table.name}: the time column {column!r} is empty.")
    counts = (values - known.min()).astype(float)  # subtracted before floats can lose digits
    stated = table.unit(column, "s") or {"millis": "ms", "micros": "us"}.get(normalised(column))
    unit = given or stated or _evident_unit(table, column, counts, float(np.median(known)), longest)
    scale = factor(unit, "s") if isinstance(unit, str) else unit
    if scale is None:
        raise NoClock(
            f"{table.name}: column {column!r} is in {unit!r}, which is no known unit of time. "
            f'In [logs], write time = {{ column = "{column}", unit = "s" }} with the right unit.'
        )
    if scale != 1 and not given:
        evident = "the serial number of a date" if unit == "days" else "counted from 1970"
        reason = "as the file states" if stated else evident
        table.repairs.append(f"Read column {column!r} as {unit}, {reason}.")
    if fraction := _nanoseconds(table, column):
        counts = counts + numbers(table, fraction) * 1e-9
    return counts * scale, float(known.min()) * scale


def _unrounded(stamps: Array) -> Array:
    """Stamps that were float32 as multiples of a round step, if they are that to the last bit."""
    steps = np.diff(stamps)
    if not len(steps := steps[steps > 0]):
        return stamps
    step = steps[steps < 1.5 * np.median(steps)].mean()
    for digits in range(1, 5):
        for rate in (float(f"{1 / step:.{digits}g}"), 1 / float(f"{step:.{digits}g}")):
            even = np.round(stamps * rate) / rate
            if not (np.abs(even - stamps) > np.finfo(np.float32).eps * np.abs(stamps)).any():
                return even if abs(rate * step - 1) < 0.01 else stamps
    return stamps


def _evident_unit(table: Table, column: str, counts: Array, median: float, longest: float) -> str:
    """Seconds if the steps are plausible, or another unit if the `median` stamp is then a date."""
    stamps = counts[np.isfinite(counts)]
    steps = np.diff(stamps)
    steps = steps if (steps < 0).sum() < len(steps) / 4 else np.diff(np.sort(stamps))
    step = float(np.quantile(steps[steps > 0], 0.75)) if (steps > 0).any() else 0.1
    low, high = _PLAUSIBLE[0], max(_PLAUSIBLE[1], 1.01 * longest)
    serial = any(first < median < last for first, last in _SERIALS)
    if serial and step < 1.5 / _DAY:  # as seconds, that would be some 60 kHz or more
        return "days"
    whole = step < 1e-3 and abs(step * _DAY - round(step * _DAY)) < 0.02
    if whole and (serial or round(step * _DAY) in (1, 2, 5, 10)):
        raise NoClock(
            f"{table.name}: the time in column {column!r} advances by {step:g} a row, which is "
            f"{step * _DAY:.0f} s if it counts days, as a spreadsheet does. In [logs], write "
            f'time = {{ column = "{column}", unit = "day" }}, or unit = "s" if it is in seconds.'
        )
    for unit, scale in {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}.items():
        if low <= step * scale <= high and (unit == "s" or _EPOCH[0] < median * scale < _EPOCH[1]):
            return unit
    if _nanoseconds(table, column):
        return "s"
    guess = "day" if step < low else "ms" if step <= 200 else "us" if step <= 2e5 else "ns"
    raise NoClock(
        f"{table.name}: the time in column {column!r} advances by {step:g} a row, so its unit is "
        f'unclear. In [logs], write time = {{ column = "{column}", unit = "{guess}" }}, with the '
        "right one of s, ms, us and ns, or with the seconds per count as a number."
    )


def _from_dates(table: Table, column: str) -> tuple[Array, float]:
    """Seconds and their origin from dates, times of day or durations."""
    import pandas as pd

    values = table.columns[column]
    if values.dtype.kind in "mM":
        stamps = best = pd.Series(values)
    else:
        stamps = pd.Series([tidy(cell) or None for cell in values], dtype=object)
        candidates = _interpretations(stamps.str.replace(r"(?<=:\d\d),(?=\d)", ".", regex=True))
        # Of day-first and month-first, the wrong one makes a jump of weeks at midnight.
        best = min(candidates, key=lambda r: (-r.count(), r.max() - r.min() if r.count() else 0))
    if len(bad := np.flatnonzero(stamps.notna() & best.isna())):
        raise table.error(
            bad[0],
            f"{str(values[bad[0]])[:40]!r} in column {column!r} cannot be read as a time like the "
            "others. Write it as 2024-01-31 14:05:09.250, or as seconds.",
        )
    require(best.count(), f"{table.name}: the time column {column!r} is empty.")
    seconds = ((best - best.min()) / pd.Timedelta(seconds=1)).to_numpy(float, na_value=np.nan)
    return seconds, best.min().value / 1e9


def _interpretations(text: Any) -> list[Any]:
    """The ways in which a pandas Series of dates or times of day can be read.

    The time of day is split off first. pandas' `format="mixed"` would read 12:34.5 as hours and
    minutes, decide between day and month anew in every row, and take several times as long.
    """
    import pandas as pd

    iso = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    if iso.count() == text.count():
        return [iso]
    parts = text.str.extract(_DATE_AND_TIME)
    hours, half = parts.hours.astype(float).fillna(0), parts.half.str.lower()
    hours = hours.where(half.isna(), hours % 12 + 12 * (half == "pm"))
    seconds = 3600 * hours + 60 * parts.minutes.astype(float) + parts.seconds.astype(float)
    # Beside a date, 14:05 is a time of day without seconds.
    seconds = seconds.where(parts.hours.notna() | (parts.date == ""), 60 * seconds)
    clock = pd.to_timedelta(seconds, unit="s")
    if parts.date.nunique() == 1:
        return [clock, iso]
    candidates = [iso]
    for first in (False, True):
        with warnings.catch_warnings(action="ignore"), suppress(ValueError):
            dates = pd.to_datetime(parts.date, dayfirst=first, utc=True, errors="coerce")
            candidates.append(dates + clock)
    return candidates
