"""Parquet files. Lists become `name[0]`, `name[1]` and so on, and structs `name.field`."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim2real.base.extras import optional
from sim2real.logs import limits
from sim2real.logs.needs import Needs
from sim2real.logs.table import Table, distinct, listed

_ENTRIES = re.compile(r"\.list\.(element|item)\b.*")
"""How Parquet continues the path of a list."""
_LIBRARIES = ("pandas", "PANDAS_ATTRS", "huggingface", "ARROW:schema")
"""Keys of a file's metadata that are no header fields."""


def read_parquet(path: Path, name: str, needs: Needs) -> Table:
    """Read the needed columns. The file's metadata is the header, and a field's gives its unit."""
    return read_columns(path, name, needs.choose)


def column_names(path: Path, name: str) -> list[str]:
    """Return the names of a file's top-level columns."""
    return _library(name).read_schema(path).names


def _library(name: str) -> Any:
    return optional("pyarrow.parquet", "logs", f"{name}: reading Parquet")


def read_columns(path: Path, name: str, choose: Callable[[Mapping[str, bool]], list[str]]) -> Table:
    """Read the columns that `choose` picks, as `Needs.choose` does. It is not offered images."""
    with _library(name).ParquetFile(path) as file:
        meta = file.metadata
        limits.check_rows(name, meta.num_rows)
        roots, floats, sizes = {}, {}, {}
        for index in range(meta.num_columns):
            leaf = meta.schema.column(index)
            chunks = [meta.row_group(k).column(index) for k in range(meta.num_row_groups)]
            count = sum(chunk.num_values for chunk in chunks)
            roots[leaf.path] = root = _ENTRIES.sub("", leaf.path)
            binary = leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type == "NONE"
            if not binary and count <= limits.MAX_WIDTH * meta.num_rows:
                floats[root] = leaf.physical_type in ("FLOAT", "DOUBLE")
                sizes[leaf.path] = max(8 * count, sum(c.total_uncompressed_size for c in chunks))
        chosen = set(choose(floats))
        leaves = [leaf for leaf in sizes if roots[leaf] in chosen]
        limits.check_size(name, sum(map(sizes.__getitem__, leaves)), limits.MAX_BYTES, " unpacked")
        data = file.read(leaves, use_threads=False)
    found, units = [], []
    for field, column in zip(data.schema, data.columns, strict=True):
        stated = _texts(field.metadata)
        found += (own := list(_flattened(field.name, column.combine_chunks(), name)))
        units += [stated.get("unit") or stated.get("units")] * len(own)
        limits.check_columns(name, len(found))
    names = distinct(key for key, _ in found)
    unread = [root for root in dict.fromkeys(roots.values()) if root not in chosen]
    return Table(
        name,
        {key: values for key, (_, values) in zip(names, found, strict=True)},
        np.arange(1, meta.num_rows + 1),
        _header(_texts(meta.metadata)),
        {key: unit for key, unit in zip(names, units, strict=True) if unit},
        left_out=f"Left {listed(unread)} unread." if unread else "",
    )


def _flattened(key: str, array: Any, name: str) -> Iterator[tuple[str, NDArray[Any]]]:
    """The plain columns within an Arrow array. Where a list is short, its entries are missing."""
    import pyarrow as pa
    import pyarrow.compute as compute

    array = getattr(array, "storage", array)  # of an extension type, such as a tensor
    kind = array.type
    if pa.types.is_struct(kind):
        for field, child in zip(kind, array.flatten(), strict=True):
            yield from _flattened(f"{key}.{field.name}", child, name)
    elif pa.types.is_dictionary(kind):
        yield from _flattened(key, array.dictionary_decode(), name)
    elif pa.types.is_nested(kind) and not pa.types.is_map(kind):
        lengths = compute.list_value_length(array).fill_null(0).to_numpy().astype(np.int64)
        entries, starts, width = (
            array.flatten(),
            np.cumsum(lengths) - lengths,
            lengths.max(initial=0),
        )
        limits.check_size(name, 8 * int(width) * len(array), limits.MAX_BYTES, " unpacked")
        for k in range(width):
            entry = entries.take(pa.array(starts + k, mask=lengths <= k))
            yield from _flattened(f"{key}[{k}]", entry, name)
    elif not pa.types.is_nested(kind):
        plain = array.cast(pa.float64()) if pa.types.is_decimal(kind) else array
        yield key, plain.to_numpy(zero_copy_only=False)


def _texts(metadata: Mapping[bytes, bytes] | None) -> dict[str, str]:
    pairs = (metadata or {}).items()
    return {key.decode(errors="replace"): value.decode(errors="replace") for key, value in pairs}


def _header(metadata: Mapping[str, str]) -> dict[str, float | str]:
    """The file's own keys, and the `attrs` of the DataFrame that it was saved from."""
    fields = {key: value for key, value in metadata.items() if key not in _LIBRARIES}
    fields |= json.loads(metadata.get("PANDAS_ATTRS", "{}"))
    return {key: value for key, value in fields.items() if isinstance(value, str | int | float)}
