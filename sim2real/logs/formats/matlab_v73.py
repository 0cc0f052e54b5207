"""MATLAB's v7.3 files, which are HDF5 with each array's axes reversed."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from sim2real.base.extras import optional
from sim2real.errors import require
from sim2real.logs import limits
from sim2real.logs.formats.hdf5 import is_image

OBJECTS = "__objects__"
"""A key that the result has if the file holds objects."""


def load_v73(path: Path, name: str, variable: list[str] | None) -> dict[str, Any]:
    """Return the variables as SciPy gives an older file's, with None for objects and images.

    If `variable` names some, only these and the single values are read.
    """
    h5py = optional("h5py", "logs", f"{name}: reading MATLAB v7.3")
    spent = 0

    def load(node: Any, depth: int) -> Any:
        nonlocal spent
        require(depth < limits.MAX_DEPTH, f"{name} is nested over {limits.MAX_DEPTH} levels deep.")
        spent += 500  # so that cells which refer to each other come to an end
        attributes, kind = node.attrs, np.asarray(node.attrs.get("MATLAB_class", b""), "S").item()
        if {"MATLAB_object_decode", "MATLAB_sparse", "MATLAB_empty"} & set(attributes):
            return None
        if isinstance(node, h5py.Group):
            fields = {key: load(item, depth + 1) for key, item in node.items()}
            # In an array of structs, each field is a list of references with no class of its own.
            if fields and all("MATLAB_class" not in item.attrs for item in node.values()):
                records = zip(*map(_as_list, fields.values()), strict=True)
                return [dict(zip(fields, record, strict=True)) for record in records]
            return fields
        if is_image([size for size in node.shape[::-1] if size > 1], node.dtype):
            return None
        spent += node.size * max(node.dtype.itemsize, 8)
        limits.check_size(name, spent, limits.MAX_BYTES, " unpacked")
        values = node[()].T
        if h5py.check_ref_dtype(node.dtype):
            cells = [load(node.file[reference], depth + 1) for reference in values.ravel()]
            return cells[0] if len(cells) == 1 else cells
        if kind == b"char":
            lines = [row.astype("<u2").tobytes().decode("utf-16-le", "replace") for row in values]
            return lines[0] if len(lines) == 1 else lines
        return np.squeeze(values) if values.size > 1 else values.item()

    with h5py.File(path, "r", locking=False) as file:
        keys = [key for key in file if not key.startswith("#")]
        roots = {re.split(r"[.\[]", each)[0] for each in variable or ()}
        if roots and roots <= set(keys):
            keys = [key for key in keys if key in roots or _is_small(file[key])]
        found = {key: load(file[key], 0) for key in keys}
        return found | ({OBJECTS: None} if "#subsystem#" in file else {})


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_small(node: Any) -> bool:
    """Whether a variable is, or is a struct of, what may be header fields."""
    items = node.values() if hasattr(node, "values") else [node]
    return all(getattr(item, "size", 0) <= limits.MAX_WIDTH for item in items)
