"""From the cells of one column to numbers."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim2real.logs.table import Table

MISSING = {"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "nat", "<na>", "-", "--", "ovf"}
NUMBER = re.compile(r"[-+\u2212]?(\d+([.,]\d+)*[.,]?|[.,]\d+)([eE][-+]?\d+)?")

_FLAGS = {"true": "1", "false": "0"}
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,' ]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.' ]\d{3})+(,\d*)?"),
}


def tidy(cell: object) -> str:
    """A cell's text without padding or typography, and empty where it marks a missing value."""
    text = " ".join(str(cell).split()).replace("\u2212", "-").lstrip("'")
    return "" if text.lower() in MISSING else text


def decimal_mark(cells: Iterable[str]) -> str:
    """The mark that most numbers use, or "" where all could be thousands, as in 1,250."""
    votes = {".": 0, ",": 0}
    for cell in cells:
        if NUMBER.fullmatch(cell) and not _EITHER.fullmatch(cell):
            mark = max(votes, key=cell.rfind)
            votes[mark] += cell.count(mark) == 1
    return max(votes, key=votes.__getitem__) if any(votes.values()) else ""


def numbers(table: Table, column: str) -> NDArray[Any]:
    """Floats with NaN for what is missing, or int64 where all cells are whole numbers."""
    values = table.columns[column]
    if values.dtype.kind in "iub":
        return values.astype(np.int64)
    if values.dtype.kind != "f":
        values = _parsed(table, column)
    if values.dtype.kind == "i":
        return values
    return np.where(np.isfinite(values), values.astype(float), np.nan)


def _parsed(table: Table, column: str) -> NDArray[Any]:
    raw = table.columns[column]
    cells = [tidy(cell) for cell in raw]
    with suppress(ValueError, OverflowError):
        return np.array([int(cell) for cell in cells], np.int64)
    # A column may mix text with numbers that are parsed already, whose point says nothing.
    written = [cell for cell, was in zip(cells, raw, strict=True) if isinstance(was, str)]
    mark = decimal_mark(written[:: len(written) // 10_000 + 1]) or table.decimal
    values = np.empty(len(cells))
    for index, cell in enumerate(cells):
        grouped = mark and isinstance(raw[index], str) and _GROUPED[mark].fullmatch(cell)
        text = re.sub(rf"[^-\d{mark}]", "", cell) if grouped else cell
        text = text.replace(",", ".") if mark == "," else text
        try:
            values[index] = float(_FLAGS.get(text.lower(), text) or "nan")
        except ValueError:
            cause = (
                "has a comma that could mark decimals or thousands. Save it with decimal points"
                if NUMBER.fullmatch(cell)
                else "is not a number. Correct or empty that cell"
            )
            raise table.error(index, f"{cell[:40]!r} in column {column!r} {cause}.") from None
    return values
