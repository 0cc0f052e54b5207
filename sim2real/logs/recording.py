"""The steps of reading a log put together: its `Recording` for an env."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sim2real.env import Env
from sim2real.episodes import Episode
from sim2real.errors import require
from sim2real.logs import limits
from sim2real.logs.angles import check_radians, continuous_quaternions
from sim2real.logs.channels import on_own_clocks
from sim2real.logs.clock import read_clock
from sim2real.logs.export import OWN
from sim2real.logs.failed_reads import without_failed_reads
from sim2real.logs.grid import resample
from sim2real.logs.matching import matched
from sim2real.logs.needs import Needs
from sim2real.logs.options import Column, LogOptions, Time
from sim2real.logs.publishers import of_one_source
from sim2real.logs.ranges import report_out_of_range
from sim2real.logs.rows import arranged, episodes_of
from sim2real.logs.signals import needed_states, read_signals
from sim2real.logs.source import read_tables
from sim2real.logs.table import Table, listed
from sim2real.logs.timeline import timeline_of
from sim2real.logs.units import factor

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False)
class Recording:
    """A log or an episode as gap-free stretches on an even grid, in the env's units."""

    name: str
    """What messages and results call it."""
    rate: float
    """The grid's rows per second, in Hz."""
    stretches: tuple[Mapping[str, NDArray[np.float64]], ...] = field(repr=False)
    """Each maps every action and input, and each measured state that is not the rate of another,
    to an array of shape (rows,). Row k has the states at t_k, and the mean of each action and
    input from t_k to t_k+1."""
    repairs: tuple[str, ...] = ()
    """A sentence for each thing that the reader changed or assumed."""
    starts: tuple[float, ...] = ()
    """Seconds from the log's first row to each stretch. Empty if its clock restarts."""
    missing: tuple[str, ...] = ()
    """The inputs that the log lacks and the dynamics do not read, such as a goal. `stretches` has
    the middle of their ranges, which serves a replay but cannot score the task."""

    @classmethod
    def of(cls, name: str, episode: Episode, env: Env) -> Recording:
        """Return the recording of a target's episode, which may be as short as one step.

        Args:
            name: What messages and results call it.
            episode: Its columns are in the env's units. Without a `time` column, its rows are
                one control step apart.
            env: The env that it was run in.

        Raises:
            InputError: The episode lacks a signal, or its columns differ in length.
        """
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
        return _record(table, env, options, name, min_rows=2, trusted=True)


def read_log(
    source: str | Path | DataFrame,
    env: Env,
    options: LogOptions | None = None,
    name: str | None = None,
) -> Recording:
    """Read an env's signals from a log.

    Args:
        source: A DataFrame, or the path of a LeRobot data set, a ROS bag, a workbook, or a text,
            JSON, NumPy, MATLAB, HDF5 or Parquet file. It needs a time, every action, every input
            that the dynamics read, and every measured state that is not the rate of another.
        env: The env whose signals to find, and whose units to convert to.
        options: Which columns and units to use, where the log does not make that clear.
        name: What messages and results call the log. By default, its path.

    Returns:
        The signals on an even grid at the log's own rate, with the repairs that were made. Each
        episode begins a new stretch.

    Raises:
        InputError: The log is unreadable, ambiguous, too short or too large, or lacks a signal.
            The message names the cause, and the row where there is one.
    """
    first, *others = episodes = read_episodes(source, env, options or LogOptions(), name)[0]
    if not others:
        return first
    name = name or str(source)
    require(
        all(each.rate == first.rate for each in others),
        f"the episodes of {name} differ in rate. Choose one with where or variable in [logs].",
    )
    stretches = tuple(stretch for each in episodes for stretch in each.stretches)
    return Recording(name, first.rate, stretches, tuple(repairs_of(episodes)), (), first.missing)


def read_episodes(
    source: str | Path | DataFrame, env: Env, options: LogOptions, name: str | None = None
) -> tuple[list[Recording], str]:
    """Return a recording for each episode of a log, and the `[logs]` table that reads it so.

    What was assumed for the whole log is among the repairs of the first. An episode of too few
    rows is left out. The arguments and errors are those of `read_log`.
    """
    needs, states = Needs(options, env), needed_states(env)
    recordings, shared, short, ready = list[Recording](), list[str](), list[str](), ""
    tables = read_tables(source, needs, name)
    if OWN in tables[0].header:  # the options are for the robot's own software, which this is not
        options = LogOptions(velocities=options.velocities)
        needs, timed = Needs(options, env), tables[0].columns.items()
        tables = [replace(tables[0], columns={k: x for k, x in timed if k != "wall_time"})]
    path = str(Path(source).absolute()) if isinstance(source, str | Path) else tables[0].name
    while tables:
        table = arranged(tables.pop(0), options, states)
        if len(table.rows) < limits.MIN_ROWS and (tables or recordings):
            short.append(Path(table.name).name)
            continue
        check_length(table, limits.MIN_ROWS)
        table, named, ready = matched(table, env, needs)
        episodes = episodes_of(table)
        for episode in episodes:
            if len(episode.rows) < limits.MIN_ROWS:
                short.append(Path(episode.name).name)
                continue
            episode.repairs.extend(each for each in table.repairs if each not in shared)
            shared += episode.repairs
            recordings.append(_record(episode, env, named, path, limits.MIN_ROWS))
    require(recordings, f"{path} is too short: no episode has {limits.MIN_ROWS} rows or more.")
    if short:
        note = f"Left out {listed(short, 5)}, with under {limits.MIN_ROWS} rows."
        recordings[0] = replace(recordings[0], repairs=(*recordings[0].repairs, note))
    return recordings, ready


def repairs_of(recordings: Sequence[Recording]) -> list[str]:
    """Return the repairs of a log's episodes. One that concerns rows says of which episode."""
    return [
        f"{Path(each.name).name}: " * (len(recordings) > 1 and " row " in repair) + repair
        for each in recordings
        for repair in each.repairs
    ]


def _record(
    table: Table, env: Env, options: LogOptions, path: str, min_rows: int, trusted: bool = False
) -> Recording:
    """Steps 4 to 8. `path` picks the per-file values.

    The values of a `trusted` table come from a target, which has checked them as they arrived.
    """
    check_length(table, min_rows)
    states = needed_states(env, options.velocities)
    require(states, "the env measures no state, so no log can say anything about it.")
    clock = read_clock(table, options, env.dt)
    signals = read_signals(table, env, options, path)
    if not trusted:
        signals = of_one_source(table, clock, signals, states)
        table, clock, signals = on_own_clocks(table, clock, signals, options, env.dt)

    logged = {name: signal.values for name, signal in signals.items() if signal.column}
    for name, values in logged.items():
        column = signals[name].column
        require(
            count_values(values + clock.seconds), f"{table.name}: no {column!r} value has a time."
        )
    logged |= continuous_quaternions(table, clock.seconds, logged)
    lead = max((state.name for state in states), key=lambda name: count_values(logged[name]))
    if not trusted:
        # The timeline's own repairs are reported once, below, when the failed reads are gone.
        timed = timeline_of(replace(table, repairs=[]), clock, logged, lead).signals
        logged = without_failed_reads(table, env, signals, logged, timed)
        del timed
    timeline = timeline_of(table, clock, logged, lead)
    require(
        len(timeline.lead.times) > 0.45 * count_values(logged[lead] + clock.seconds),
        f"{table.name}: most rows share their stamp in column {clock.column!r}, so it is too "
        "coarse to time them. In [logs], name a finer one as time, or remove it and give rate.",
    )

    angles = [state.name for state in states if factor(state.unit, "rad") == 1]
    for name in angles:
        if not signals[name].unit_known:
            check_radians(table, name, str(signals[name].column), timeline.signals[name])
    if not trusted:
        report_out_of_range(table, env, signals, timeline.signals)
    held = set(logged) - {state.name for state in states}
    stretches, starts = resample(table, timeline, held, angles, min_rows)
    rate, repairs = timeline.rate, table.repairs
    if options.rate and clock.column and abs(options.rate / rate - 1) > 0.02:
        repairs.append(f"Followed column {clock.column!r}, at {rate:g} Hz, and not logs.rate.")
    require(
        stretches,
        f"{table.name} is too short: nowhere does it have {min_rows} rows in a row with values for "
        f"all of {', '.join(logged)}. {' '.join(repairs)}".strip(),
    )
    with_constants = tuple(
        {n: part[n] if s.column else np.full(len(part[lead]), s.values) for n, s in signals.items()}
        for part in stretches
    )
    missing = tuple(name for name, signal in signals.items() if signal.made_up)
    return Recording(table.name, rate, with_constants, tuple(repairs), starts, missing)


def count_values(values: NDArray[Any]) -> int:
    """Return how many values are not missing."""
    return int(np.isfinite(values).sum())


def check_length(table: Table, min_rows: int) -> None:
    """Refuse a table of fewer than `min_rows` rows, or of too many."""
    rows = len(table.rows)
    limits.check_rows(table.name, rows)
    require(
        rows >= min_rows,
        f"{table.name} is too short: a log needs {min_rows} rows of data or more, not {rows}.",
    )
