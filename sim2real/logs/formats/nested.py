"""JSON, and turning nested data from JSON, NumPy or MATLAB files into one table."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain, takewhile
from typing import Any, TextIO, cast

import numpy as np
from numpy.typing import NDArray

from sim2real.errors import InputError, require
from sim2real.logs import limits
from sim2real.logs.table import Table, distinct, listed

_SEQUENCES = (list, np.ndarray)
_BETWEEN = re.compile(r"(?:[\s,]+|(?:#|//).*)*+")
"""What may stand between JSON values: white space, commas and comment lines."""


def read_json(file: TextIO, name: str, variable: list[str] | None) -> Table:
    """Read one JSON value, or several in a row as in JSON Lines."""
    values, rows, cut = _json_values(file.read().rstrip("\0\x1a \t\n"), name)
    data = values[0] if len(values) == 1 else values
    records = len(values) > 1 and all(isinstance(value, dict) for value in values[:2])
    if records and values[0].keys().isdisjoint(values[1]):
        data, rows = values[0] | {"": values[1:]}, rows[1:]  # the first line holds header fields
    table = tabulate(data, name, variable)
    table.report(cut, "row", "Dropped {} that was cut off at the end")
    return replace(table, rows=np.array(rows)) if len(rows) == len(table.rows) else table


def _json_values(text: str, name: str) -> tuple[list[Any], list[int], list[int]]:
    """The values, the line on which each starts, and the last line if it was cut off."""
    values, rows, decoder = list[Any](), list[int](), json.JSONDecoder()
    row, last, end = 1, 0, 0
    while (start := _BETWEEN.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        row, last = row + text.count("\n", last, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            unfinished = error.pos == len(text) or not text.endswith("}")
            if len(values) > 1 and unfinished and "\n" not in text[start:]:
                return values, rows, [row]
            raise InputError(
                f"{name}, row {error.lineno}, column {error.colno}: this is not valid JSON "
                f"({error.msg}). Correct it there, or export the log again."
            ) from None
        values.append(value)
        rows.append(row)
        if len(values) > limits.MAX_ROWS:
            break
    return values, rows, []


def tabulate(data: Any, name: str, variable: list[str] | None) -> Table:
    """Make a table of dicts, lists and arrays within one another.

    The series of the most common length become the columns, and single values the header. Names
    are paths such as `state.q[0]`, without a prefix that all columns share. `variable` keeps only
    the series at or below these paths.
    """
    series, header = {}, dict[str, float | str]()
    for key, value in _leaves(data, "", name, 0):
        if isinstance(value, np.ndarray):
            series[key] = value
        elif isinstance(value, str):
            header[key] = value
        elif isinstance(value, int | float) and abs(value) < 1e300:
            header[key] = float(value)
        limits.check_columns(name, len(series))
    require(series, f"{name} holds no series of numbers, so it is too short to be a log.")
    for each in variable or ():
        require(
            any(is_within(key, each) for key in series),
            f"{name} has no variable {each!r}. It holds {_sizes(series)}. "
            "Give variable in [logs] one or several such names, or how they start.",
        )
    if variable:
        series = {k: a for k, a in series.items() if any(is_within(k, each) for each in variable)}
    lengths = Counter(map(len, series.values()))
    length = max(lengths, key=lambda n: (n >= limits.MIN_ROWS, lengths[n], n))
    limits.check_rows(name, length)
    kept = [key for key in series if len(series[key]) == length]
    levels = map(set, zip(*(key.split(".")[:-1] for key in kept), strict=False))
    prefix = "".join(f"{shared}." for (shared,) in takewhile(lambda level: len(level) == 1, levels))
    names = distinct(key.removeprefix(prefix) for key in kept)
    columns = {short: series.pop(key) for short, key in zip(names, kept, strict=True)}
    header = {key.removeprefix(prefix): value for key, value in header.items()}
    rest = f"Left out what has another length: {_sizes(series)}. Choose with variable in [logs]."
    return Table(name, columns, np.arange(1, length + 1), header, left_out=rest if series else "")


def is_within(key: str, variable: str) -> bool:
    """Return whether the path `key` is `variable` or lies below it."""
    return key == variable or key.startswith((f"{variable}.", f"{variable}["))


def _sizes(series: Mapping[str, NDArray[Any]]) -> str:
    return listed(f"{key} ({len(values):,} values)" for key, values in series.items())


def _leaves(value: Any, key: str, name: str, depth: int) -> Iterator[tuple[str, Any]]:
    """The path of each series and each single value within `value`, with it."""
    require(depth < limits.MAX_DEPTH, f"{name} is nested over {limits.MAX_DEPTH} levels deep.")
    value = _canonical(value)
    if isinstance(value, dict):
        parts = value
    elif not isinstance(value, _SEQUENCES):
        yield key, value
        return
    elif isinstance(value, np.ndarray) and value.ndim > 1:  # time runs along the longest axis
        parts = _fields(np.moveaxis(value, int(np.argmax(value.shape)), -1))
    elif isinstance(value, np.ndarray) or not {dict, *_SEQUENCES} & set(map(type, value)):
        if len(value):
            yield key or "[0]", _column(value)
        return
    elif _longest(value[0]) > max(len(value), limits.MIN_ROWS):  # a list of series, not of rows
        parts = _fields(value)
    else:
        parts = _transposed(value, name)
    for part, item in parts.items():
        yield from _leaves(item, _path(key, part), name, depth + 1)


def _fields(value: Any) -> dict[Any, Any]:
    """A record as it is, a sequence by its indices, and a single value under None."""
    if isinstance(value, dict):
        return value
    if isinstance(value, _SEQUENCES):
        return dict(enumerate(value))
    return {} if value is None else {None: value}


def _path(key: str, field: str | int | None) -> str:
    if isinstance(field, str):
        return f"{key}.{field}" if key else field
    return key if field is None else f"{key}[{field}]"


def _transposed(rows: list[Any], name: str) -> dict[Any, list[Any]]:
    """A list of records or of short vectors, as one list per field."""
    records = list(map(_fields, rows))
    fields = dict.fromkeys(chain.from_iterable(records))
    most = min(limits.MAX_COLUMNS, 20 * limits.MAX_ROWS / len(rows))
    require(len(fields) < most + 1, f"{name} has too many different keys to be a log.")
    return {field: [record.get(field) for record in records] for field in fields}


def _canonical(value: Any) -> Any:
    """Record arrays, object arrays and the JSON layouts of pandas as plain dicts and lists."""
    if isinstance(value, np.generic | np.ndarray):
        if fields := value.dtype.names:
            return {field: cast(Any, value)[field] for field in fields}
        value = np.squeeze(value)
        return value.tolist() if value.dtype == object or value.ndim == 0 else value
    if isinstance(value, list) and value and isinstance(value[0], list):
        texts = [all(isinstance(cell, str) for cell in _fields(row).values()) for row in value[:2]]
        titled = texts[0] and value[1:2] != value[:1] and not (len(value[0]) == 1 and texts[-1])
        if titled and _rectangular(value[1:], len(value[0])):
            value = {"columns": value[0], "data": value[1:]}
    if isinstance(value, dict) and value:
        if all(key.isdecimal() for key in value) and len(value) >= limits.MIN_ROWS:
            return list(value.values())
        names, rows = value.get("columns"), value.get("data")
        if isinstance(names, list) and isinstance(rows, list) and _rectangular(rows, len(names)):
            rest = {key: item for key, item in value.items() if key not in ("columns", "data")}
            columns = map(list, zip(*rows, strict=True))
            return rest | dict(zip(distinct(names), columns, strict=False))
    return value


def _rectangular(rows: list[Any], width: int) -> bool:
    return all(isinstance(row, list) and len(row) == width for row in rows)


def _longest(entry: Any) -> int:
    """The length of `entry` if it is a series, or of the longest series among its fields."""
    items = entry.values() if isinstance(entry, dict) else [entry]
    sizes = (e.size if type(e) is np.ndarray else len(e) for e in items if type(e) in _SEQUENCES)
    return max(sizes, default=0)


def _column(values: list[Any] | NDArray[Any]) -> NDArray[Any]:
    """An array of numbers where that loses nothing, and otherwise of the values as they are."""
    if isinstance(values, np.ndarray):
        return values.astype(str) if values.dtype.kind == "S" else values
    kinds = set(map(type, values))
    with suppress(OverflowError):
        if kinds == {int}:
            return np.array(values, np.int64)
        if kinds <= {int, float, bool, type(None)}:
            column = np.array(values, float)
            # Nanosecond stamps with a few missing would lose digits as floats.
            if not (np.abs(column) > 2**53).any():
                return column
    return np.array(values, object)
