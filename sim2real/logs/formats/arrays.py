"""NumPy and MATLAB files. Nothing is unpickled.

The arrays of the most common length form the table, and single values are header fields.
"""

import json
import struct
import warnings
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from sim2real.errors import require
from sim2real.logs import limits
from sim2real.logs.formats.matlab_v73 import OBJECTS, load_v73
from sim2real.logs.formats.nested import tabulate
from sim2real.logs.table import Table

_COMPRESSED = 15
"""The type of a MAT-file element that holds a zlib stream."""
_EXPORT = (
    "In MATLAB, copy the signals into plain numeric arrays (t = x.Time; y = x.Data) and use "
    "save(file, 't', 'y'), or write a CSV file with writetable or writetimetable."
)


def read_npy(path: Path, name: str, variable: list[str] | None) -> Table:
    """Read one NumPy array."""
    return tabulate(_array(path.open("rb"), name), name, variable)


def read_npz(path: Path, name: str, variable: list[str] | None) -> Table:
    """Read an archive of NumPy arrays, which may be one of a run's episodes."""
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        limits.check_size(name, sum(m.file_size for m in members), limits.MAX_BYTES, " unpacked")
        require(
            all(member.filename.endswith(".npy") for member in members),
            f"{name} is a zip archive. Unpack the log, or give a workbook its suffix.",
        )
        keys = {m.filename.removesuffix(".npy").removeprefix("column/"): m for m in members}
        arrays = {key: _array(archive.open(m), f"{name}: {key}") for key, m in keys.items()}
    with suppress(KeyError, ValueError, TypeError):  # an episode keeps its header fields as JSON
        arrays = json.loads(str(arrays["header"])) | arrays
        del arrays["header"]
    return tabulate(arrays, name, variable)


def _array(file: IO[bytes], name: str) -> Any:
    """Read an array, and close the file."""
    try:
        with file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        require(
            "allow_pickle" not in str(error),
            f"{name} holds pickled objects, which could run code. Save plain numeric arrays.",
        )
        raise


def read_matlab(path: Path, name: str, variable: list[str] | None) -> Table:
    """Read a MAT-file, passing over any objects in it."""
    from scipy.io.matlab import MatReadError, loadmat, matfile_version

    try:
        version = matfile_version(path)[0]
        if version == 1:
            _check_unpacked(path, name)
        with warnings.catch_warnings(action="ignore"):
            new = version == 2
            loaded = load_v73(path, name, variable) if new else loadmat(path, simplify_cells=True)
    except MatReadError as error:
        raise ValueError(str(error)) from error
    data = _without_objects({k: v for k, v in loaded.items() if not k.startswith("__")})
    has_objects = "__function_workspace__" in loaded or OBJECTS in loaded  # their contents
    require(
        not has_objects or _has_series(data),
        f"{name} holds MATLAB objects, such as a Simulink dataset, a timeseries or a table, "
        f"which only MATLAB can open. {_EXPORT}",
    )
    table = tabulate(data, name, variable)
    if has_objects:
        table.repairs.append("Passed over the file's MATLAB objects, which only MATLAB can open.")
    return table


def _without_objects(value: Any) -> Any:
    from scipy.io.matlab import MatlabFunction, MatlabObject, MatlabOpaque

    if isinstance(value, dict):
        return {key: _without_objects(item) for key, item in value.items()}
    return None if isinstance(value, MatlabOpaque | MatlabObject | MatlabFunction) else value


def _has_series(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_has_series, value.values()))
    return isinstance(value, list) or (isinstance(value, np.ndarray) and value.size > 1)


def _check_unpacked(path: Path, name: str) -> None:
    """A MAT-file does not state its unpacked size, so this unpacks it up to the limit."""
    total = 0
    with path.open("rb") as file:
        order = "<" if file.read(128).endswith(b"IM") else ">"
        while len(tag := file.read(8)) == 8:
            kind, length = struct.unpack(f"{order}II", tag)
            element = file.read(min(length, limits.MAX_BYTES))
            if kind == _COMPRESSED:
                total += len(zlib.decompressobj().decompress(element, limits.MAX_BYTES + 1))
                limits.check_size(name, total, limits.MAX_BYTES, " unpacked")
