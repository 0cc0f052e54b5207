"""The table that every format is read into, and how a column is found by its name.

A prefix that all columns share is dropped. An unnamed column is `column 3`, and a second `x` is
`x#2`.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sim2real.errors import InputError, require
from sim2real.logs.meanings import Meaning
from sim2real.logs.units import split_unit

Rows: TypeAlias = NDArray[np.intp]

TIME_NAMES = (
    "time", "t", "timestamp", "times", "timestamps", "stamp", "datetime", "elapsed", "elapsed time",
    "tout", "seconds", "millis", "micros", "x_value",
)  # fmt: skip
"""What a time column is commonly called, in order of preference."""


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns of one length, with their cells as the source has them.

    Attributes:
        name: What messages call the source.
        columns: Arrays of shape (rows,), of numbers, dates or text.
        rows: The number by which a user finds each row. In a text file, that is its line.
        header: The values that hold for the whole log, such as a gain.
        units: The units that the source states apart from the columns' names.
        decimal: The decimal mark of numbers that are still text, if the source shows it.
        aliases: For each column, what the other rows of a block of header rows call it.
        left_out: A sentence on the source's other data, which does not fit in this table.
        repairs: A sentence for each repair so far. Every step of reading appends its own.
        origin: The robot software that wrote it, whose units and conventions then hold.
        meanings: For the columns of joints and IMUs, what that software says they are.
        episodes: The column that tells the episodes apart, if the source has such a thing.
        joints: The joints in its arrays of that many entries, if the source lists them apart.
    """

    name: str
    columns: Mapping[str, NDArray[Any]]
    rows: Rows
    header: Mapping[str, float | str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    decimal: str = ""
    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)
    left_out: str = ""
    repairs: list[str] = field(default_factory=list)
    origin: Literal["", "lerobot", "ros"] = ""
    meanings: Mapping[str, Meaning] = field(default_factory=dict)
    episodes: str | None = None
    joints: list[str] = field(default_factory=list)

    def error(self, index: int, text: str) -> InputError:
        """Return an error that names the source and the row at `index`."""
        return InputError(f"{self.name}, row {self.rows[index]}: {text}")

    def report(self, rows: Rows | Sequence[int], noun: str, text: str) -> None:
        """Add a repair that concerns the rows with these numbers, unless there are none.

        The `{}` in `text` becomes their count with the `noun`, as in "3 short gaps".
        """
        if len(rows):
            count = f"1 {noun}" if len(rows) == 1 else f"{len(rows):,} {noun}s"
            where = "at" if len(rows) == 1 else "first at"
            self.repairs.append(f"{text.replace('{}', count, 1)} ({where} row {np.min(rows)}).")

    def unit(self, column: str, into: str) -> str:
        """Return the unit that the source states for a column that is wanted in `into`, or ""."""
        return split_unit(_unnumbered(column), into)[1] or self.units.get(column, "")

    def find(self, spellings: Sequence[str], unit: str, exact_wins: bool = True) -> str | None:
        """Return the column that matches the first of the `spellings` to have a match.

        Letter case, separators and a suffix that converts to `unit` are ignored. Several matches
        with different values are an error. Without `exact_wins`, so is a name that occurs twice.
        Aliases count only where no name matches.
        """
        for spelling in spellings:
            if spelling in self.columns and (exact_wins or f"{spelling}#2" not in self.columns):
                return spelling
            if found := self.matching(spelling, unit):
                return self.only(spelling, found)
        for spelling in spellings:
            if found := [
                column
                for column, aliases in self.aliases.items()
                if column in self.columns and any(matches(spelling, a, "") for a in aliases)
            ]:
                return self.only(spelling, found)
        return None

    def matching(self, spelling: str, unit: str) -> list[str]:
        """Return all columns whose names match `spelling`, as in `find`."""
        return [column for column in self.columns if matches(spelling, column, unit)]

    def only(self, spelling: str, found: Sequence[str]) -> str:
        """Return the first of the columns `found` for `spelling`, unless their values differ."""
        require(
            all(_same(self.columns[found[0]], self.columns[other]) for other in found[1:]),
            f"{self.name}: {spelling!r} could be any of the columns {listed(found)}. "
            "Name one of them in the study's [logs] table.",
        )
        return found[0]

    def take(self, indices: Rows) -> "Table":
        """Return the table of the rows at `indices`. It shares this one's list of repairs."""
        columns = {column: values[indices] for column, values in self.columns.items()}
        return replace(self, columns=columns, rows=self.rows[indices])

    @property
    def contents(self) -> str:
        """A sentence that lists the columns, for when one is missing."""
        return f"Its columns are {listed(map(repr, self.columns))}. {self.left_out}".strip()


def time_score(name: str) -> int:
    """Return 2 for one of `TIME_NAMES`, 1 for a name such as `t2` or `cmdTime`, and else 0."""
    bare = split_unit(_unnumbered(name), "s")[0]
    if normalised(bare) in map(normalised, TIME_NAMES):
        return 2
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", bare).lower())
    timed = {"t", "time", "times", "timestamp", "timestamps", "stamp", "clock"}
    return int(not timed.isdisjoint(words))


def _unnumbered(column: str) -> str:
    return re.sub(r"#\d+$", "", column)


def matches(spelling: str, column: str, unit: str) -> bool:
    """Return whether two names differ only in case, separators and a suffix that fits `unit`."""
    name = _unnumbered(column)
    return normalised(spelling) in (normalised(name), normalised(split_unit(name, unit)[0]))


def _same(a: NDArray[Any], b: NDArray[Any]) -> bool:
    return np.array_equal(a, b, equal_nan=a.dtype.kind == b.dtype.kind == "f")


def normalised(name: str) -> str:
    """Return a name in lower case, without spaces, underscores and hyphens."""
    return re.sub(r"[\s_\-\u200b\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold())


def distinct(names: Iterable[object]) -> list[str]:
    """Return unique names: an empty one becomes `column 3`, and the second `x` becomes `x#2`."""
    seen, result = Counter[str](), []
    for index, each in enumerate(names):
        name = " ".join(str(each).split()) or f"column {index + 1}"
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return result


def listed(names: Iterable[str], most: int = 60) -> str:
    """Join names for a message, which stays short however many there are."""
    names = [name[:80] for name in names]
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
