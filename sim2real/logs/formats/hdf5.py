"""HDF5 files. A dataset's path is dotted, and attributes give header fields and units.

As in `nested`, the datasets of the most common length form the table. That is settled from their
shapes, before any is read.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim2real.base.extras import optional
from sim2real.logs import limits
from sim2real.logs.formats.nested import is_within, tabulate
from sim2real.logs.needs import Needs
from sim2real.logs.table import Table, listed

_EPISODE = re.compile(r"(?i)(.*\.)?(demo|episode|ep|traj|trajectory|run|trial)[_ -]?(\d+)(?=\.)")
"""The path of a group that is one episode, such as robomimic's `data/demo_3`."""
_JOINTS = "joint_names"
"""The dataset or attribute that names the entries of a file's arrays."""


class _Array(NamedTuple):
    """A dataset, or the field with the path `fields` in a compound one."""

    dataset: Any
    fields: tuple[str, ...]
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    def read(self) -> NDArray[Any]:
        values = self.dataset.fields(list(self.fields[:1]))[()] if self.fields else self.dataset[()]
        for field in self.fields:
            values = values[field]
        return np.squeeze(_decoded(values))


def is_image(shape: Sequence[int], dtype: np.dtype[Any]) -> bool:
    """Return whether an array has too many entries a row to hold signals."""
    # Compressed frames are rows of bytes, which may be longer than there are frames.
    rows = shape[0] if dtype == np.uint8 and len(shape) > 1 else max(shape, default=1)
    return prod(shape) > limits.MAX_WIDTH * rows


def read_hdf5(path: Path, name: str, needs: Needs) -> list[Table]:
    """Read the needed datasets: as one table, or as one for each group that is an episode."""
    h5py = optional("h5py", "logs", f"{name}: reading HDF5")
    arrays, header = dict[str, _Array](), dict[str, Any]()
    orders = set[tuple[str, ...]]()

    def visit(place: str, node: Any) -> None:
        key = place.replace("/", ".")
        for label, value in _attributes(node).items():
            if value.size == 1 and not (isinstance(node, h5py.Dataset) and _is_unit(label)):
                header[f"{key}.{label}".lstrip(".")] = value.item()
            if label == _JOINTS:
                orders.add(tuple(map(str, value.ravel())))
        if isinstance(node, h5py.Dataset) and node.size:
            if key.rpartition(".")[2] == _JOINTS and node.size <= limits.MAX_WIDTH:
                orders.add(tuple(map(str, _decoded(node[()]).ravel())))
            arrays.update(_arrays(key, _Array(node, (), node.dtype, node.shape)))

    with h5py.File(path, "r", locking=False) as file:
        visit("", file)
        file.visititems(visit)
        for key in [key for key, array in arrays.items() if not array.shape]:
            header[key] = arrays.pop(key).read().item()
        variable, spent = needs.options.variable, [0]
        episodes = defaultdict[str, dict[str, _Array]](dict)
        for key, array in arrays.items():
            chosen = not variable or any(is_within(key, each) for each in variable)
            if chosen and (match := _EPISODE.match(key)):
                episodes[match[0]][key[match.end() + 1 :]] = array
        joints = list(orders.pop()) if len(orders) == 1 else []
        if not episodes:
            return [replace(_table(arrays, header, name, variable, needs, spent), joints=joints)]
        limits.check_episodes(name, len(episodes))
        shared = {key: value for key, value in header.items() if not _EPISODE.match(key)}
        outside = {key: array for key, array in arrays.items() if not _EPISODE.match(key)}
        tables = []
        for group in sorted(episodes, key=lambda group: (len(group), group)):
            own = {k[len(group) + 1 :]: v for k, v in header.items() if k.startswith(f"{group}.")}
            label = name + f"/{group.replace('.', '/')}" * (len(episodes) > 1)
            lengths = {max(array.shape) for array in episodes[group].values()}
            common = {key: array for key, array in outside.items() if max(array.shape) in lengths}
            tables.append(_table(common | episodes[group], shared | own, label, None, needs, spent))
        return [replace(table, joints=joints) for table in tables]


def _table(
    arrays: Mapping[str, _Array],
    header: Mapping[str, Any],
    name: str,
    variable: list[str] | None,
    needs: Needs,
    spent: list[int],
) -> Table:
    """The table of some arrays. `spent` holds the bytes read from the file so far."""
    lengths = {max(array.shape) for array in arrays.values()}
    images = [key for key, array in arrays.items() if _is_frames(array, lengths)]
    series = [(key, array) for key, array in arrays.items() if key not in images]
    # Each stand-in is filled with its array's index, and takes no memory.
    stand_ins = {key: np.broadcast_to(k, array.shape) for k, (key, array) in enumerate(series)}
    outline = tabulate({**header, **stand_ins}, name, variable)
    owned = defaultdict[int, list[str]](list)
    for column, stand_in in outline.columns.items():
        owned[int(stand_in[0])].append(column)
    roots = {re.sub(r"(\[\d+\])+$", "", names[0]): k for k, names in owned.items()}
    chosen = needs.choose({root: series[k][1].dtype.kind == "f" for root, k in roots.items()})
    wanted = [(series[roots[root]][1], owned[roots[root]]) for root in chosen]
    spent[0] += sum(prod(array.shape) * max(array.dtype.itemsize, 8) for array, _ in wanted)
    limits.check_size(name, spent[0], limits.MAX_BYTES, " unpacked")
    columns, units = dict[str, NDArray[Any]](), dict[str, str]()
    for array, names in wanted:
        values = np.moveaxis(array.read(), int(np.argmax(array.shape)), -1)
        columns |= dict(zip(names, values.reshape(len(names), -1), strict=True))
        units |= dict(zip(names, _units(array, len(names)), strict=False))
    unread = [*images, *(root for root in roots if root not in chosen)]
    left_out = f"{outline.left_out} Left {listed(unread)} unread." if unread else outline.left_out
    return replace(outline, columns=columns, units=units, left_out=left_out.strip())


def _arrays(key: str, array: _Array) -> dict[str, _Array]:
    """An array without its axes of length 1, or each field of a compound one."""
    if not array.dtype.names:
        return {key: array._replace(shape=tuple(size for size in array.shape if size > 1))}
    found: dict[str, _Array] = {}
    for field in array.dtype.names:
        kind = array.dtype[field]
        part = _Array(array.dataset, (*array.fields, field), kind.base, array.shape + kind.shape)
        found |= _arrays(f"{key}.{field}", part)
    return found


def _is_frames(array: _Array, lengths: set[int]) -> bool:
    """Whether an array holds images, embeddings or opaque bytes. `lengths` are the others' rows."""
    cell = array.dtype.metadata and array.dtype.metadata.get("vlen")
    wide = array.shape[0] in lengths and prod(array.shape[1:]) > limits.MAX_WIDTH
    opaque = array.dtype.kind == "V" or (isinstance(cell, np.dtype) and cell == np.uint8)
    return wide or opaque or is_image(array.shape, array.dtype)


def _attributes(node: Any) -> dict[str, NDArray[Any]]:
    return {label: _decoded(value) for label, value in node.attrs.items()}


def _is_unit(label: str) -> bool:
    return label.lower() in ("unit", "units")


def _units(array: _Array, count: int) -> list[str]:
    """The unit of each of an array's `count` columns, if its attribute has one or one for each."""
    found = (each for label, each in _attributes(array.dataset).items() if _is_unit(label))
    units = [str(unit) for unit in next(found, np.empty(0)).ravel()]
    if array.fields:
        fields = array.dataset.dtype.names
        units = [units[fields.index(array.fields[0])]] if len(units) == len(fields) else []
    return units * count if len(units) == 1 else units if len(units) == count else []


def _decoded(values: Any) -> NDArray[Any]:
    """An array in which bytes have become text."""
    values = np.asarray(values)
    if values.dtype.kind not in "OS":
        return values
    text = np.frompyfunc(lambda x: x.decode(errors="replace") if isinstance(x, bytes) else x, 1, 1)
    return np.asarray(text(values), object)
