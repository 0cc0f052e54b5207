"""A log as inference needs it, and a summary of any log for its user."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sim2real.env import Env
from sim2real.episodes import Episode
from sim2real.errors import require
from sim2real.logs import limits
from sim2real.logs.angles import check_radians
from sim2real.logs.grid import resample
from sim2real.logs.options import Column, LogOptions, Time
from sim2real.logs.signals import needed_states, read_signals
from sim2real.logs.sources import load
from sim2real.logs.stamps import Clock, NoClock, read_clock, time_column
from sim2real.logs.table import Table
from sim2real.logs.timing import Timeline, arrange, steps_of, typical_rate
from sim2real.logs.units import factor

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False)
class Recording:
    """Gap-free stretches on an even grid of `rate` Hz, in the env's units.

    A stretch holds every action and input, and each measured state that is not the rate of another.
    Row k has the states at t_k, and the mean of each action and input from t_k to t_k+1.
    """

    name: str
    rate: float
    stretches: tuple[Mapping[str, NDArray[np.float64]], ...] = field(repr=False)
    repairs: tuple[str, ...] = ()
    starts: tuple[float, ...] = ()
    """Seconds from the log's first row to each stretch. Empty if its clock starts over."""

    @classmethod
    def of(cls, name: str, episode: Episode, env: Env) -> Recording:
        """A target's episode. One that failed early counts from a single step on."""
        require(
            episode.columns,
            f"{name} has a score but no signals, so nothing can be inferred from it. "
            "Have the target return its episodes with columns.",
        )
        columns = {key: np.asarray(values, float) for key, values in episode.columns.items()}
        lengths = {values.shape for values in columns.values()}
        require(len(lengths) == 1, f"the columns of {name} differ in length.")
        table = Table(name, columns, np.arange(1, len(next(iter(columns.values()))) + 1))
        # A target gives the env's units, so even a diverging episode is not suspected of degrees.
        known = {state.name: Column(unit=1.0) for state in env.states}
        rate = None if "time" in columns else float(env.rate)
        options = LogOptions(time=Time(unit=1.0), rate=rate, columns=known)
        return _record(table, env, options, name, fewest=2)


def read_log(
    source: str | Path | DataFrame,
    env: Env,
    options: LogOptions | None = None,
    name: str | None = None,
) -> Recording:
    """Read a file or a DataFrame. `name` stands for it in messages; by default, its path."""
    options = options or LogOptions()
    table = load(source, options.variable, name)
    path = str(Path(source).absolute()) if isinstance(source, str | Path) else table.name
    return _record(table, env, options, path, limits.MIN_ROWS)


def describe_log(
    source: str | Path | DataFrame, options: LogOptions | None = None
) -> dict[str, Any]:
    """What the reader makes of a log without an env: its table, its timing and the repairs."""
    options = options or LogOptions()
    table = load(source, options.variable, None)
    _check_length(table, limits.MIN_ROWS)
    repairs, rate, duration = list(table.repairs), None, None
    try:
        clock = read_clock(table, options)
    except NoClock as error:
        repairs.append(str(error))
    else:
        # Not knowing which columns matter, time the rows of one that is filled as often as most.
        numeric = [
            a for key, a in table.columns.items() if a.dtype.kind in "fiu" and key != clock.column
        ]
        filled = sorted(filter(_count, numeric), key=_count) or [clock.seconds]
        values = filled[(len(filled) - 1) // 2].astype(float)
        timeline = arrange(table, clock.seconds, {"": values}, "")
        rate, duration = _rate(table, timeline, "", clock), round(timeline.duration, 9)
        repairs += clock.repairs + timeline.repairs
        repairs += resample(table, timeline, rate, "", (), (), limits.MIN_ROWS)[1]
    header = {k: v for k, v in table.header.items() if isinstance(v, str) or isfinite(v)}
    if table.others and rate:
        repairs.append(table.elsewhere)
    return {
        "rows": len(table.rows),
        "columns": list(table.columns),
        "rate": rate,
        "duration": duration,
        "repairs": repairs,
        "time": time_column(table, options),
        "header": header,
    }


def _count(values: NDArray[Any]) -> int:
    return int(np.isfinite(values).sum())


def _check_length(table: Table, fewest: int) -> None:
    rows = len(table.rows)
    require(
        rows >= fewest,
        f"{table.name} is too short: a log needs {fewest} rows of data or more, not {rows}.",
    )


def _rate(table: Table, timeline: Timeline, lead: str, clock: Clock) -> float:
    steps = steps_of(timeline.series[lead].times, timeline.restarts)
    require(
        np.isfinite(steps).any(),
        f"{table.name} is too short: the time in column {clock.column!r} does not advance between "
        "its rows of values. Name the right column with time in [logs].",
    )
    return typical_rate(steps)


def _record(table: Table, env: Env, options: LogOptions, path: str, fewest: int) -> Recording:
    _check_length(table, fewest)
    states = needed_states(env)
    require(states, "the env measures no state, so no log can say anything about it.")
    clock = read_clock(table, options, env.dt)
    signals = read_signals(table, env, options, path)
    logged = {name: signal.values for name, signal in signals.items() if signal.column}
    for name, values in logged.items():
        column = signals[name].column
        require(_count(values + clock.seconds), f"{table.name}: no {column!r} value has a time.")
    lead = max((state.name for state in states), key=lambda name: _count(logged[name]))
    timeline = arrange(table, clock.seconds, logged, lead)
    rate = _rate(table, timeline, lead, clock)
    require(
        len(timeline.series[lead].times) > 0.45 * _count(logged[lead] + clock.seconds),
        f"{table.name}: most rows share their stamp in column {clock.column!r}, so it is too "
        "coarse to time them. In [logs], name a finer one as time, or remove it and give rate.",
    )
    angles = [state.name for state in states if factor(state.unit, "rad") == 1]
    for name in angles:
        if not signals[name].unit_known:
            check_radians(table, name, str(signals[name].column), timeline.series[name])
    held = set(logged) - {state.name for state in states}
    stretches, regridded, starts = resample(table, timeline, rate, lead, held, angles, fewest)
    repairs = [*table.repairs, *clock.repairs]
    repairs += [repair for signal in signals.values() for repair in signal.repairs]
    repairs += timeline.repairs + regridded
    if options.rate and clock.column and abs(options.rate / rate - 1) > 0.02:
        repairs.append(f"Followed column {clock.column!r}, at {rate:g} Hz, and not logs.rate.")
    require(
        stretches,
        f"{table.name} is too short: nowhere does it have {fewest} rows in a row with values for "
        f"all of {', '.join(logged)}. {' '.join(repairs)}".strip(),
    )
    complete = tuple(
        {n: part.get(n, s.values) * np.ones(len(part[lead])) for n, s in signals.items()}
        for part in stretches
    )
    on_one_clock = () if len(timeline.restarts) else tuple(starts)
    return Recording(table.name, rate, complete, tuple(repairs), on_one_clock)
