"""What every format is read into: named columns as the file has them, and how to find one."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sim2real.errors import InputError, require
from sim2real.logs.units import split_unit

Rows: TypeAlias = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Table:
    """`rows` numbers each row as its user finds it: in a text file, by its line."""

    name: str
    columns: Mapping[str, NDArray[Any]]
    rows: Rows
    header: Mapping[str, float | str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    repairs: tuple[str, ...] = ()
    decimal: str = ""
    """The decimal mark of numbers that are still text, where the file shows it."""
    others: tuple[str, ...] = ()
    """What else the file holds, which does not fit in this table."""

    def error(self, index: int, text: str) -> InputError:
        return InputError(f"{self.name}, row {self.rows[index]}: {text}")

    def note(self, indices: Rows, noun: str, text: str) -> list[str]:
        """The sentence for a repair of these rows, or none where there are none."""
        return noted(self.rows[indices], noun, text)

    def unit(self, column: str, into: str) -> str:
        """The unit that the file states for a column."""
        return split_unit(column, into)[1] or self.units.get(column, "")

    def find(self, spellings: Sequence[str], unit: str, exact_wins: bool = True) -> str | None:
        """The column of the first spelling that has one. Two that differ are never guessed at."""
        for spelling in spellings:
            if spelling in self.columns and (exact_wins or f"{spelling}#2" not in self.columns):
                return spelling
            found = [
                column
                for column in self.columns
                for bare in [re.sub(r"#\d+$", "", column)]
                if plain(spelling) in (plain(bare), plain(split_unit(bare, unit)[0]))
            ]
            require(
                all(_same(self.columns[found[0]], self.columns[other]) for other in found[1:]),
                f"{self.name}: {spelling!r} could be any of the columns {listed(found)}. "
                "Name one of them in the study's [logs] table.",
            )
            if found:
                return found[0]
        return None

    @property
    def contents(self) -> str:
        """A sentence for when a column is missing."""
        return f"Its columns are {listed(map(repr, self.columns))}. {self.elsewhere}".strip()

    @property
    def elsewhere(self) -> str:
        text = f"Left out what has another length: {listed(self.others)}."
        return f"{text} Choose with variable in [logs]." if self.others else ""


def _same(a: NDArray[Any], b: NDArray[Any]) -> bool:
    return np.array_equal(a, b, equal_nan=a.dtype.kind == b.dtype.kind == "f")


def plain(name: str) -> str:
    """A name without what people vary: letter case, spaces, underscores and hyphens."""
    return re.sub(r"[\s_\-\u200b\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold())


def distinct(names: Iterable[object]) -> list[str]:
    """An empty name becomes `column 3`, and the second `x` becomes `x#2`."""
    seen, result = Counter[str](), []
    for index, each in enumerate(names):
        name = " ".join(str(each).split()) or f"column {index + 1}"
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return result


def listed(names: Iterable[str], most: int = 60) -> str:
    names = [name[:80] for name in names]
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def noted(rows: Rows | Sequence[int], noun: str, text: str) -> list[str]:
    """`text` with its {} filled by a count of `noun`, and the first of the rows."""
    if not len(rows):
        return []
    count, first = (f"1 {noun}", "") if len(rows) == 1 else (f"{len(rows):,} {noun}s", "first ")
    return [f"{text.replace('{}', count, 1)} ({first}at row {np.min(rows)})."]
