"""Columns with an array in each cell, as in a LeRobot table."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim2real.logs import limits
from sim2real.logs.cells import tidy
from sim2real.logs.table import Table

_ARRAY = re.compile(r"(?:[\w.]+\((?:'\w', )?)?\[(.*)\](?:(?:, \w+=[^()]*)*\))?|\((.*,.*)\)")
"""A list, a tuple, or an array of NumPy, torch or the standard library, as Python prints it."""


def spread_arrays(table: Table) -> Table:
    """Return the table with each column of arrays as the columns `name[0]`, `name[1]` and so on."""
    columns: dict[str, NDArray[Any]] = {}
    units = dict(table.units)
    for name, cells in table.columns.items():
        rows = _arrays(cells, table.decimal) if cells.dtype.kind in "OU" else []
        width = max(map(len, rows), default=0)
        if not width:
            columns[name] = cells
            continue
        limits.check_columns(table.name, len(columns) + width)
        for index, entries in enumerate(zip_longest(*rows, fillvalue="nan")):
            key = f"{name}[{index}]"
            columns[key], units[key] = np.array(entries, object), table.unit(name, "")
            with suppress(ValueError, TypeError):  # text stays, for its row to be named if read
                columns[key] = columns[key].astype(float)
    return replace(table, columns=columns, units=units)


def _arrays(cells: NDArray[Any], decimal: str) -> list[list[Any]]:
    """The entries of each cell, or nothing if the first cell that is filled holds no array."""
    rows: list[list[Any]] = []
    found = False
    for cell in cells:
        if isinstance(cell, list | tuple | np.ndarray):
            entries = np.ravel(np.array(cell, object)).tolist()
        elif not (text := tidy(cell)):
            entries = []
        elif match := _ARRAY.fullmatch(text):
            inner = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", match[1] or match[2] or "")
            between = r",\s|[\s;\[\]]" if decimal == "," else r"[\s,;\[\]]"
            entries = [entry.strip("'\"") for entry in re.split(between, inner) if entry]
        elif found:
            entries = [text]
        else:
            return []
        found = found or bool(entries)
        rows.append(entries)
    return rows
