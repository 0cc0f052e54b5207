"""What the reader makes of a log without an env."""

from __future__ import annotations

from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, NotRequired, TypedDict

from sim2real.logs import limits
from sim2real.logs.channels import further_clocks
from sim2real.logs.clock import NoClock, read_clock, time_column
from sim2real.logs.formats.ros.bag import TopicDescription, list_topics
from sim2real.logs.grid import resample
from sim2real.logs.needs import Needs
from sim2real.logs.options import LogOptions
from sim2real.logs.recording import check_length, count_values
from sim2real.logs.rows import arranged, episodes_of
from sim2real.logs.source import bag_at, read_tables, readable
from sim2real.logs.table import Table
from sim2real.logs.timeline import timeline_of

if TYPE_CHECKING:
    from pandas import DataFrame

    from sim2real.env import Env


class LogDescription(TypedDict):
    """What `describe_log` returns, and `sim2real logs` prints."""

    rows: int
    """The number of rows of data."""
    columns: list[str]
    """The columns' names, as `[logs]` refers to them."""
    rate: float | None
    """The typical rows per second, in Hz. None if the time or its unit is unknown."""
    duration: float | None
    """The seconds that the log covers. None if the time or its unit is unknown."""
    repairs: list[str]
    """A sentence for each thing that the reader changed or assumed, or why the time is unknown."""
    time: str | None
    """The time column, if there is one."""
    header: dict[str, float | str]
    """The header fields."""
    episodes: NotRequired[int]
    """The number of episodes, if there are several."""
    topics: NotRequired[dict[str, TopicDescription]]
    """For a bag: each topic's `type`, `messages`, mean `rate` and `columns`. The log's `rate` is
    that of the busiest topic with joints, and its `rows` are all messages."""
    logs_table: NotRequired[str]
    """With `--study`: a `[logs]` table, as TOML, that states what the reader decided."""


def describe_log(
    source: str | Path | DataFrame, options: LogOptions | None = None
) -> LogDescription:
    """Return what the reader makes of a log without an env.

    Args:
        source: A path or a DataFrame, as for `read_log`.
        options: All of it applies but `columns`.

    Returns:
        The log's size, columns, timing, header fields and repairs. A time that is missing or has
        an unclear unit is explained among the repairs.

    Raises:
        InputError: The log is unreadable, too short or too large.
    """
    return described(source, options or LogOptions())


def described(
    source: str | Path | DataFrame, options: LogOptions, env: Env | None = None
) -> LogDescription:
    """Return `describe_log`'s result. With an `env`, columns that it does not need stay unread."""
    if bag := bag_at(source):
        with readable(str(source)):
            return _of_bag(*list_topics(bag, str(source)))
    tables = [
        arranged(each, options, ()) for each in read_tables(source, Needs(options, env), None)
    ]
    longest = max(tables, key=lambda table: len(table.rows))
    check_length(longest, limits.MIN_ROWS)
    episodes = [episode for table in tables for episode in episodes_of(table)]
    timings = [_timing(each, options) for each in episodes if len(each.rows) >= limits.MIN_ROWS]
    known = [timing for timing in timings if timing]
    repairs = [repair for table in [*tables, *episodes] for repair in table.repairs]
    found = LogDescription(
        rows=sum(len(table.rows) for table in tables),
        columns=list(longest.columns),
        rate=known[0][0] if known else None,
        duration=round(sum(seconds for _, seconds in known), 9) if known else None,
        repairs=list(dict.fromkeys(repairs)),
        time=time_column(longest, options),
        header={k: v for k, v in longest.header.items() if isinstance(v, str) or isfinite(v)},
    )
    if len(episodes) > 1:
        found["episodes"] = len(episodes)
    return found


def _timing(table: Table, options: LogOptions) -> tuple[float, float] | None:
    """A table's rate and duration, or None with the reason among its repairs."""
    try:
        clock = read_clock(table, options)
    except NoClock as error:
        table.repairs.append(str(error))
        return None
    # Not knowing which columns matter, time the rows of one that is filled as often as most.
    others = [values for key, values in table.columns.items() if key != clock.column]
    filled = [values for values in others if values.dtype.kind in "fiu" and count_values(values)]
    typical = sorted(filled, key=count_values)[(len(filled) - 1) // 2] if filled else clock.seconds
    for column in further_clocks(table, clock):
        table.repairs.append(f"Column {column!r} may be the clock of the columns after it.")
    timeline = timeline_of(table, clock, {"": typical.astype(float)}, "")
    resample(table, timeline, (), (), limits.MIN_ROWS)
    if table.left_out:
        table.repairs.append(table.left_out)
    return timeline.rate, timeline.duration


def _of_bag(topics: dict[str, TopicDescription], duration: float) -> LogDescription:
    rates = [
        (t["type"].endswith("/JointState"), t["rate"]) for t in topics.values() if t["columns"]
    ]
    return LogDescription(
        rows=sum(topic["messages"] for topic in topics.values()),
        columns=[column for topic in topics.values() for column in topic["columns"]],
        rate=max(rates)[1] if rates else None,
        duration=duration,
        repairs=[],
        time=None,
        header={},
        topics=topics,
    )
