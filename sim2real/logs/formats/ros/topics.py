"""Choosing a bag's topics, and making one table of them with a row for each message."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim2real.domain.space import Array
from sim2real.errors import require, unknown
from sim2real.logs import limits
from sim2real.logs.formats.ros import trajectories
from sim2real.logs.formats.ros.bag import open_bag
from sim2real.logs.formats.ros.decoding import Field
from sim2real.logs.formats.ros.fields import (
    CONTROLLER_STATE,
    IMU,
    JOINT_STATE,
    TRAJECTORY,
    Columns,
    columns_of,
    nanoseconds,
)
from sim2real.logs.formats.ros.stamps import BagClock, Stamps
from sim2real.logs.meanings import Meaning, is_command, meaning_of
from sim2real.logs.needs import Needs
from sim2real.logs.table import Rows, Table, listed

_NUMBERS = re.compile(r"std_msgs/msg/(Float|U?Int|Bool)\d*(MultiArray)?")


@dataclass
class _Topic:
    """What has been read of a topic, as a list of batches. Rows count the topic's messages."""

    count: int = 0
    arrivals: list[Rows] = field(default_factory=list)
    headers: list[Rows] = field(default_factory=list)
    publishers: list[Rows] = field(default_factory=list)
    joints: dict[str, int] = field(default_factory=dict)
    columns: defaultdict[str, list[Field]] = field(default_factory=lambda: defaultdict(list))
    offsets: defaultdict[str, list[Array]] = field(default_factory=lambda: defaultdict(list))

    def add(self, arrivals: Rows, headers: Field | None, found: Columns, kept: list[str]) -> None:
        # Messages come from one publisher if the first of their joints to be seen is the same.
        publishers = np.full(len(arrivals), limits.MAX_COLUMNS)
        for joint, rows in found.publishers.items():
            code = self.joints.setdefault(joint, len(self.joints))
            publishers[rows] = np.minimum(publishers[rows], code)
        for column in kept:
            rows, values = found.values[column]
            self.columns[column].append(Field((rows + self.count).astype(np.int32), values))
            if column in found.offsets:
                self.offsets[column].append(found.offsets[column])
        self.arrivals.append(arrivals)
        self.headers.append(headers.values if headers else np.zeros_like(arrivals))
        self.publishers.append(publishers)
        self.count += len(arrivals)

    def stamps(self, topic: str) -> list[tuple[Rows, Stamps]]:
        """Each publisher's rows, and their stamps."""
        arrivals, headers, codes = map(
            np.concatenate, (self.arrivals, self.headers, self.publishers)
        )
        parts = (np.flatnonzero(codes == code) for code in np.unique(codes))
        return [(rows, Stamps(topic, arrivals[rows], headers[rows])) for rows in parts]


class _Sparse(Mapping[str, Array]):
    """Columns that are filled out with NaN only when they are asked for."""

    def __init__(self, fields: Mapping[str, Field], count: int) -> None:
        self._fields, self._count = fields, count

    def __getitem__(self, column: str) -> Array:
        values = np.full(self._count, np.nan)
        values[self._fields[column].rows] = self._fields[column].values
        return values

    def __contains__(self, column: object) -> bool:
        return column in self._fields

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)


def read_bag(path: Path, name: str, needs: Needs) -> Table:
    """Read the topics that may hold the env's signals. The rows are in the order of arrival."""
    read, meanings, doubts = defaultdict[str, _Topic](_Topic), dict[str, Meaning](), list[str]()
    unread, size = dict[str, None](), 0

    @cache
    def is_kept(column: str) -> bool:
        topic, meaning = column.partition(".")[0], meanings.get(column)
        plain = not meaning and _NUMBERS.fullmatch(bag.types[topic])
        # An unnamed array is kept, and so are the positions of a topic that may be the commands.
        meaning = meaning or (meaning_of(column) if bag.types[topic] == JOINT_STATE else None)
        joint = meaning and meaning.interface in {interface for interface, _ in needs.kinds}
        return bool(plain or joint or needs.mentions(column))

    with open_bag(path, name) as bag:
        for each in needs.options.variable or ():
            require(
                each in bag.types, f"{name}, logs.variable: {unknown('topic', each, bag.types)}"
            )
        chosen = [topic for topic, kind in bag.types.items() if _is_needed(topic, kind, needs)]
        for topic, arrivals, fields in bag.batches(chosen):
            found = columns_of(topic, bag.types[topic], fields)
            meanings |= found.meanings
            doubts += [doubt for doubt in found.doubts if doubt not in doubts]
            kept = list(filter(is_kept, found.values))
            unread |= dict.fromkeys(column for column in found.values if column not in kept)
            read[topic].add(arrivals, nanoseconds(fields, "header.stamp"), found, kept)
            size += 8 * sum(len(found.values[column].rows) for column in kept)
            limits.check_size(name, size, limits.MAX_BYTES, " of needed values")
            limits.check_rows(name, sum(each.count for each in read.values()))
            limits.check_columns(name, len(meanings))
    require(
        read or not chosen,
        f"{name} counts messages on {listed(chosen)}, but has no index of them, as when it is "
        "recorded with noMessageIndex. Write it anew with mcap recover or ros2 bag convert.",
    )
    others = [f"{topic} ({kind})" for topic, kind in bag.types.items() if topic not in read]
    left_out = f"Left {listed([*others, *unread], 30)} unread." if others or unread else ""
    require(
        any(each.columns for each in read.values()),
        f"{name} has no topic with the env's joints. {left_out} Under [logs.columns], name each "
        "signal's column, as `sim2real logs` lists them without --study.",
    )
    columns, repairs = _on_one_clock(read, bag.types, meanings, needs.options.stamps, name)
    # A topic of single numbers stands for the signal that it is named after.
    aliases = {c: [c[:-5].rpartition("/")[2]] for c in columns if c.endswith(".data")}
    return Table(
        name,
        columns,
        np.arange(1, len(columns["time"]) + 1),
        units={"time": "s"},
        aliases=aliases,
        left_out=" ".join([*doubts, left_out]).strip(),
        repairs=doubts + repairs,
        origin="ros",
        meanings=meanings,
    )


def _is_needed(topic: str, kind: str, needs: Needs) -> bool:
    """Whether the study names a topic, or its type and name fit a signal that has no column."""
    numbers, chosen = _NUMBERS.fullmatch(kind), needs.options.variable
    if needs.mentions(topic) and not (chosen and topic not in chosen):
        return True
    if chosen:
        return topic in chosen
    if numbers and needs.held_by([topic.rpartition("/")[2]]):
        return True
    if kind == IMU:
        return ("imu", False) in needs.kinds
    commands = any(commanded for _, commanded in needs.kinds)
    if kind == TRAJECTORY or numbers:
        return commands and (kind == TRAJECTORY or is_command(topic))
    return bool(needs.kinds) and kind in (JOINT_STATE, CONTROLLER_STATE)


def _on_one_clock(
    read: Mapping[str, _Topic],
    types: Mapping[str, str],
    meanings: dict[str, Meaning],
    mode: str,
    name: str,
) -> tuple[_Sparse, list[str]]:
    """The columns of all topics with their `time`, and what was assumed to time them."""
    stamps = {topic: each.stamps(topic) for topic, each in read.items() if each.columns}
    timed = [topic for topic in stamps if types[topic] != TRAJECTORY]
    states = [t for t in timed if types[t] == JOINT_STATE and not is_command(t)] or timed
    first = min(int(each.arrivals.min()) for parts in stamps.values() for _, each in parts)
    clock = BagClock([each for topic in states for _, each in stamps[topic]], first, mode)
    arrivals, times, fields, count = list[Rows](), list[Array](), dict[str, Field](), 0
    for topic, parts in stamps.items():
        own, seconds = read[topic], np.empty(read[topic].count)
        for rows, each in parts:
            seconds[rows] = clock.seconds(each, starts=types[topic] == TRAJECTORY)
        arrived, start = np.concatenate(own.arrivals), count
        arrivals, times, count = [*arrivals, arrived], [*times, seconds], count + own.count
        for column in list(own.columns):
            rows, values = map(np.concatenate, zip(*own.columns.pop(column), strict=True))
            offsets = np.concatenate(own.offsets[column]) if column in own.offsets else None
            if offsets is None or trajectories.is_streamed(rows, offsets):
                fields[column] = Field(rows + start, values)
                continue
            rows, at, values = trajectories.sampled(rows, seconds[rows], offsets, values, name)
            fields[column] = Field(count + np.arange(len(at)), values)
            later = ((at - seconds[rows]) * 1e9).astype(np.int64)
            arrivals, times, count = (
                [*arrivals, arrived[rows] + later],
                [*times, at],
                count + len(at),
            )
            caveat = (
                f"Joined the points of {topic!r} by straight lines. For the exact course, record "
                "the controller's state too."
            )
            meanings[column] = meanings[column]._replace(rank=3, caveat=caveat)
    limits.check_rows(name, count)
    order = np.argsort(np.concatenate(arrivals), kind="stable")
    place: NDArray[Any] = np.empty(count, np.int32)
    place[order] = np.arange(count)
    fields = {column: Field(place[rows], values) for column, (rows, values) in fields.items()}
    return _Sparse({"time": Field(place, np.concatenate(times)), **fields}, count), clock.repairs
