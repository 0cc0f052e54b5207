"""Step 2: keep the rows that are asked for, and spread a long table into columns."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim2real.env import State
from sim2real.errors import InputError, require
from sim2real.logs import limits
from sim2real.logs.cells import numbers, tidy
from sim2real.logs.clock import time_column
from sim2real.logs.options import Column, LogOptions, Long
from sim2real.logs.table import Rows, Table, distinct, listed, normalised
from sim2real.logs.units import split_unit

_UNIT_OF = re.compile(r"(?i)(.+?)[ _.-]?units?|units?[ _.-](.+)")


def arranged(table: Table, options: LogOptions, states: Sequence[State]) -> Table:
    """Return the table after the options' `where` and `long`.

    Without `long`, it is spread if one of the `states` is no column, but a text within one.
    """
    for name, wanted in options.where.items():
        column = _column(table, name, "logs.where")
        codes, labels = labels_of(table.columns[column])
        asked = {label_of(each).casefold() for each in wanted}
        kept = np.array([label.casefold() in asked for label in labels], bool)[codes]
        require(
            kept.any(),
            f"{table.name} has no row with {' or '.join(map(repr, wanted))} in column {column!r}, "
            f"for logs.where. It holds {listed(map(repr, labels), 20)}.",
        )
        table = table.take(np.flatnonzero(kept))
    table = _with_named_units(table)
    long = None if table.origin else options.long or _evident_long(table, options, states)
    return _spread(table, long, time_column(table, options)) if long else table


def episodes_of(table: Table) -> list[Table]:
    """Return a table for each episode, named like `data/episode-3`, with no repairs so far."""
    if not table.episodes:
        return [replace(table, repairs=[])]
    codes, labels = labels_of(table.columns[table.episodes])
    limits.check_episodes(table.name, len(labels))
    parts = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    names = [table.name + f"/episode-{label}" * (len(labels) > 1) for label in labels]
    return [
        replace(table.take(rows), name=name, repairs=[])
        for name, rows in zip(names, parts, strict=True)
    ]


def label_of(cell: object) -> str:
    """Return a cell as text that compares alike however it was stored: 2, 2.0 and "2" give "2"."""
    text = tidy(cell).strip("\"'")
    return text.removesuffix(".0") if text.lstrip("-").removesuffix(".0").isdecimal() else text


def labels_of(cells: NDArray[Any]) -> tuple[Rows, list[str]]:
    """Return each cell's index among the column's different labels, and those labels."""
    import pandas as pd

    plain = list(map(str, cells)) if cells.dtype == object else cells
    codes, found = pd.factorize(pd.Series(plain), use_na_sentinel=False)
    merged, labels = pd.factorize(np.array([label_of(each) for each in found], object))
    return merged[codes], labels.tolist()


def _column(table: Table, name: str, key: str) -> str:
    column = table.find([name], "")
    require(column, f"{table.name} has no column {name!r} for {key}. {table.contents}")
    return str(column)


def _with_named_units(table: Table) -> Table:
    """The table with the units that a header field or a column such as `angle_unit` states."""
    stated = {}
    for key in [*table.header, *table.columns]:
        if match := _UNIT_OF.fullmatch(key):
            cells = table.columns[key] if key in table.columns else np.array([table.header[key]])
            if cells.dtype.kind in "OU":
                units = (label.strip("()[] ") for label in labels_of(cells)[1] if label)
                stated[normalised(match[1] or match[2])] = " or ".join(units)
    names = [*table.header, *table.columns]
    found = {name: stated[normalised(name)] for name in names if normalised(name) in stated}
    return replace(table, units={**found, **table.units})


def _evident_long(table: Table, options: LogOptions, states: Sequence[State]) -> Long | None:
    """The column of text that names a state which no column does."""
    for state in states:
        spec = options.columns.get(state.name, Column())
        spellings = spec.column or [state.name]
        if table.find(spellings, state.unit, bool(spec.column)):
            continue
        wanted = {normalised(part) for s in spellings for part in (s, s.rpartition(".")[0]) if part}
        for column, cells in table.columns.items():
            labels = labels_of(cells[:10_000])[1] if cells.dtype.kind in "OU" else []
            names = {normalised(n) for x in labels for n in (x, split_unit(x, state.unit)[0])}
            if wanted & names:
                table.repairs.append(f"Took column {column!r} as the name of each row's signal.")
                return Long(names=column)
    return None


def _spread(table: Table, long: Long, time: str | None) -> Table:
    """A column for each name and column of values, which is NaN in the rows of other names."""
    key = _column(table, long.names, "logs.long")
    unit = _column(table, long.units, "logs.long.units") if long.units else None
    unit = unit or table.find(["unit", "units"], "")
    sources = [_column(table, name, "logs.long.values") for name in long.values or ()]
    sources = sources or [*table.matching("value", ""), *table.matching("val", "")][:1]
    rest = [column for column in table.columns if column not in (key, time, unit)]
    sources = sources or [column for column in rest if table.columns[column].dtype.kind in "fiub"]
    sources = sources or rest
    require(sources, f"{table.name} has no column of values for logs.long. {table.contents}")
    require(time, f"{table.name} is a long table, so it needs a time column. {table.contents}")
    codes, spelled = labels_of(table.columns[key])
    # Names that would match the same signal, such as `Angle` and `angle`, are one.
    alike = list(map(normalised, spelled))
    _, firsts, same = np.unique(alike, return_index=True, return_inverse=True)
    codes, labels = same[codes], [spelled[index] for index in firsts]
    count = len(labels) * len(sources)
    require(
        count <= limits.MAX_COLUMNS and count * len(codes) <= 10 * limits.MAX_ROWS,
        f"{table.name}: the {len(labels):,} names in column {key!r} make too large a table. "
        f'In [logs], keep those that the env needs, with where = {{ "{key}" = ["...", "..."] }}.',
    )
    kept = {name: cells for name, cells in table.columns.items() if name not in (key, *sources)}
    pairs = [(code, source) for code in range(len(labels)) for source in sources]
    names = [labels[code] + f".{source}" * (len(sources) > 1) for code, source in pairs]
    columns, units = {}, dict(table.units)
    for name, (code, source) in zip(distinct([*kept, *names])[len(kept) :], pairs, strict=True):
        cells, own = table.columns[source], codes == code
        columns[name] = np.where(
            own, cells if cells.dtype.kind in "fiub" else cells.astype(object), np.nan
        )
        with suppress(InputError):  # a name whose values are text matters only if it is read
            columns[name] = numbers(replace(table, columns=columns), name).astype(float)
        stated = list(filter(None, labels_of(table.columns[unit][own])[1])) if unit else []
        units[name] = " or ".join(stated) or table.unit(source, "")
    return replace(table, columns=kept | columns, units=units)
