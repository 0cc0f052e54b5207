"""From nested data, as JSON, npz and MATLAB files hold it, to one table."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from sim2real.errors import require
from sim2real.logs import limits
from sim2real.logs.table import Table, distinct, listed

SEQUENCES = (list, np.ndarray)


def tabulate(data: Any, name: str, variable: list[str] | None) -> Table:
    """The arrays of the most common length are the columns, and single values the header."""
    arrays, header = {}, dict[str, float | str]()
    for key, value in _leaves(data, "", name, 0):
        if isinstance(value, np.ndarray):
            arrays[key] = value
        elif isinstance(value, str):
            header[key] = value
        elif isinstance(value, int | float) and abs(value) < 1e300:
            header[key] = float(value)
        require(
            len(arrays) <= limits.MAX_COLUMNS, f"{name} has over {limits.MAX_COLUMNS:,} columns."
        )
    require(arrays, f"{name} holds no series of numbers, so it is too short to be a log.")
    for each in variable or ():
        require(
            any(_within(key, each) for key in arrays),
            f"{name} has no variable {each!r}. It holds {listed(_sized(arrays))}. "
            "Give variable in [logs] one or several such names, or how they start.",
        )
    if variable:
        arrays = {k: a for k, a in arrays.items() if any(_within(k, each) for each in variable)}
    lengths = Counter(len(array) for array in arrays.values())
    length = max(lengths, key=lambda n: (n >= limits.MIN_ROWS, lengths[n], n))
    columns = {key: array for key, array in arrays.items() if len(array) == length}
    others = _sized({key: array for key, array in arrays.items() if key not in columns})
    return _unwrapped(Table(name, columns, np.arange(1, length + 1), header, others=others))


def _within(key: str, variable: str) -> bool:
    return key == variable or key.startswith((f"{variable}.", f"{variable}["))


def _sized(arrays: Mapping[str, NDArray[Any]]) -> tuple[str, ...]:
    return tuple(f"{key} ({len(array):,} values)" for key, array in arrays.items())


def _unwrapped(table: Table) -> Table:
    """Without a prefix that all columns share, such as `data.`."""
    *shared, _ = next(iter(table.columns)).split(".")
    prefixes = [".".join(shared[:n]) + "." for n in range(len(shared), 0, -1)]
    prefix = next((p for p in prefixes if all(key.startswith(p) for key in table.columns)), "")
    names = distinct(key.removeprefix(prefix) for key in table.columns)
    return replace(
        table,
        columns=dict(zip(names, table.columns.values(), strict=True)),
        header={key.removeprefix(prefix): value for key, value in table.header.items()},
    )


def _leaves(value: Any, key: str, name: str, depth: int) -> Iterator[tuple[str, Any]]:
    require(depth < limits.MAX_DEPTH, f"{name} is nested over {limits.MAX_DEPTH} levels deep.")
    value = _simplified(value)
    if isinstance(value, Mapping):
        parts = [(f"{key}.{part}" if key else str(part), item) for part, item in value.items()]
    elif not isinstance(value, SEQUENCES):
        yield key, value
        return
    elif isinstance(value, np.ndarray) and value.ndim > 1:
        # Time runs along the longest axis.
        turned = np.moveaxis(value, int(np.argmax(value.shape)), -1)
        parts = [(f"{key}[{index}]", item) for index, item in enumerate(turned)]
    elif isinstance(value, np.ndarray) or not {dict, *SEQUENCES} & set(map(type, value)):
        if len(value):
            yield key or "[0]", _column(value)
        return
    elif _span(value[0]) > max(len(value), limits.MIN_ROWS):
        parts = [(f"{key}[{index}]", item) for index, item in enumerate(value)]
    else:
        parts = _transposed(value, key, name)
    for part, item in parts:
        yield from _leaves(item, part, name, depth + 1)


def _simplified(value: Any) -> Any:
    """One form for what has several: arrays of objects or records, and the layouts of pandas."""
    if isinstance(value, np.generic | np.ndarray):
        if fields := value.dtype.names:
            return {field: cast(Any, value)[field] for field in fields}
        value = np.squeeze(value)
        return value.tolist() if value.dtype == object or value.ndim == 0 else value
    if isinstance(value, list) and value and isinstance(value[0], list):
        titled = all(isinstance(cell, str) for cell in value[0]) and value[1:2] != value[:1]
        if titled and _rectangular(value[1:], len(value[0])):
            value = {"columns": value[0], "data": value[1:]}
    if isinstance(value, dict) and value:
        if all(key.isdecimal() for key in value) and len(value) >= limits.MIN_ROWS:
            return list(value.values())
        names, rows = value.get("columns"), value.get("data")
        if isinstance(names, list) and isinstance(rows, list) and _rectangular(rows, len(names)):
            rest = {key: item for key, item in value.items() if key not in ("columns", "data")}
            return rest | dict(
                zip(distinct(names), map(list, zip(*rows, strict=True)), strict=False)
            )
    return value


def _rectangular(rows: list[Any], width: int) -> bool:
    return all(isinstance(row, list) and len(row) == width for row in rows)


def _span(value: Any) -> int:
    """The length of the longest series in one entry of a list: a row has none longer than it."""
    entries = value.values() if isinstance(value, Mapping) else [value]
    sizes = (
        e.size if isinstance(e, np.ndarray) else len(e) for e in entries if type(e) in SEQUENCES
    )
    return max(sizes, default=0)


def _transposed(rows: list[Any], key: str, name: str) -> list[tuple[str, Any]]:
    """A list of records or of short vectors, as one list per field."""
    fields: dict[str, list[Any]] = {}
    for index, row in enumerate(rows):
        if isinstance(row, dict):
            cells = [(f"{key}.{field}" if key else field, cell) for field, cell in row.items()]
        elif isinstance(row, SEQUENCES):
            cells = [(f"{key}[{i}]", cell) for i, cell in enumerate(row)]
        else:
            cells = [] if row is None else [(key, row)]
        for field, cell in cells:
            if field not in fields:
                room = len(fields) < min(limits.MAX_COLUMNS, 20 * limits.MAX_ROWS / len(rows))
                require(room, f"{name} has too many different keys to be a log.")
                fields[field] = [None] * len(rows)
            fields[field][index] = cell
    return list(fields.items())


def _column(values: list[Any] | NDArray[Any]) -> NDArray[Any]:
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
