"""Parsing cells that are still text: decimal commas, thousands, flags and missing values."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim2real.logs.table import Table

MISSING = {"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "nat", "<na>", "-", "--", "ovf"}
NUMBER = re.compile(r"[-+\u2212]?(\d+([.,]\d+)*[.,]?|[.,]\d+)([eE][-+]?\d+)?")
STAMP = re.compile(r"\d+[-/.:]\d+[-/.:]\d[^,;\t|]*(,\d+)?")

_FLAGS = {"true": "1", "false": "0"}
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,' ]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.' ]\d{3})+(,\d*)?"),
}


def tidy(cell: object) -> str:
    """Return a cell's text without padding, in ASCII signs, or "" for a missing value."""
    text = " ".join(str(cell).split()).replace("\u2212", "-").lstrip("'")
    return "" if text.lower() in MISSING else text


def is_data(cell: str) -> bool:
    """Return whether a cell is a number or a time stamp."""
    return bool(NUMBER.fullmatch(cell) or STAMP.fullmatch(cell))


def decimal_mark(cells: Iterable[str]) -> str:
    """Return the mark that most numbers use, or "" where all could be thousands, as in 1,250."""
    votes = {".": 0, ",": 0}
    for cell in cells:
        if NUMBER.fullmatch(cell) and not _AMBIGUOUS.fullmatch(cell):
            mark = max(votes, key=cell.rfind)
            votes[mark] += cell.count(mark) == 1
    return max(votes, key=votes.__getitem__) if any(votes.values()) else ""


def numbers(table: Table, column: str) -> NDArray[Any]:
    """Return a column as floats with NaN for what is missing, or as int64 if all are whole."""
    values = table.columns[column]
    values = values if values.dtype.kind in "iubf" else _parsed(table, column)
    if values.dtype.kind != "f":
        return values.astype(np.int64)
    if values.dtype == float and not np.isinf(values).any():
        return values  # a copy of each column would add much to a long log's memory
    return np.where(np.isfinite(values), values.astype(float), np.nan)


def _parsed(table: Table, column: str) -> NDArray[Any]:
    raw = table.columns[column]
    cells = [tidy(cell) for cell in raw]
    with suppress(ValueError, OverflowError):
        return np.array([int(cell) for cell in cells], np.int64)
    # A column may mix text with parsed numbers, which say nothing of the file's decimal mark.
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
