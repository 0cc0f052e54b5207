"""NumPy and MATLAB files, as nested data. Nothing is unpickled."""

import json
import struct
import warnings
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from sim2real.errors import InputError, require
from sim2real.logs import limits

_COMPRESSED = 15
"""The type of a MAT-file element that holds a zlib stream."""
_EXPORT = (
    "In MATLAB, copy the signals into plain numeric arrays (t = x.Time; y = x.Data) and use "
    "save(file, 't', 'y', '-v7'), or write a CSV file with writetable or writetimetable."
)


def read_npz(path: Path, name: str) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        limits.check_size(name, sum(m.file_size for m in members), limits.MAX_BYTES, " unpacked")
        require(
            all(member.filename.endswith(".npy") for member in members),
            f"{name} is a spreadsheet or a zip archive. Save the sheet as CSV, or unpack the log.",
        )
        arrays = {}
        for member in members:
            with archive.open(member) as file:
                key = member.filename.removesuffix(".npy").removeprefix("column/")
                arrays[key] = read_npy(file, f"{name}: {key}")
    with suppress(KeyError, ValueError, TypeError):
        arrays = json.loads(str(arrays["header"])) | arrays
        del arrays["header"]
    return arrays


def read_npy(file: Any, name: str) -> Any:
    try:
        return np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        require(
            "allow_pickle" not in str(error),
            f"{name} holds pickled objects, which could run code. Save plain numeric arrays.",
        )
        raise


def read_mat(path: Path, name: str) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The variables that hold data, and a repair for objects that were passed over."""
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError, matfile_version

    try:
        version = matfile_version(path)[0]
        require(version < 2, f"{name} is a MATLAB v7.3 file, which cannot be read. {_EXPORT}")
        if version == 1:
            _check_unpacked(path, name)
        with warnings.catch_warnings(action="ignore"):
            loaded = loadmat(path, simplify_cells=True)
    except MatReadError as error:
        raise ValueError(str(error)) from error
    data = _without_objects({k: v for k, v in loaded.items() if not k.startswith("__")})
    if "__function_workspace__" not in loaded:  # where MATLAB keeps the contents of objects
        return data, ()
    if not _has_series(data):
        raise InputError(
            f"{name} holds MATLAB objects, such as a Simulink dataset, a timeseries or a table, "
            f"which only MATLAB can open. {_EXPORT}"
        )
    return data, ("Passed over the file's MATLAB objects, which only MATLAB can open.",)


def _without_objects(value: Any) -> Any:
    from scipy.io.matlab import MatlabFunction, MatlabObject, MatlabOpaque

    if isinstance(value, Mapping):
        return {key: _without_objects(item) for key, item in value.items()}
    return None if isinstance(value, MatlabOpaque | MatlabObject | MatlabFunction) else value


def _has_series(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(_has_series, value.values()))
    return isinstance(value, list) or (isinstance(value, np.ndarray) and value.size > 1)


def _check_unpacked(path: Path, name: str) -> None:
    """A MAT-file does not state its unpacked size, so this unpacks it piecewise and counts."""
    total, size = 0, path.stat().st_size
    with path.open("rb") as file:
        order = "<" if file.read(128).endswith(b"IM") else ">"
        for _ in range(size // 8):
            tag = file.read(8)
            if len(tag) < 8:
                return
            kind, length = struct.unpack(f"{order}II", tag)
            end, stream = min(file.tell() + length, size), zlib.decompressobj()
            for position in range(file.tell(), end, 16384) if kind == _COMPRESSED else ():
                total += len(stream.decompress(file.read(min(16384, end - position))))
                limits.check_size(name, total, limits.MAX_BYTES, " unpacked")
            file.seek(end)
