"""Step 1: recognise a source's format, by its content before its suffix, and read its table."""

from __future__ import annotations

import codecs
import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sim2real.base.storage import DAMAGE, expanded
from sim2real.errors import InputError, require
from sim2real.logs import limits
from sim2real.logs.formats import arrays, delimited, hdf5, lerobot, nested, parquet, workbook
from sim2real.logs.formats.array_cells import spread_arrays
from sim2real.logs.formats.ros import bag
from sim2real.logs.formats.ros.topics import read_bag
from sim2real.logs.needs import Needs
from sim2real.logs.table import Table, distinct

if TYPE_CHECKING:
    from pandas import DataFrame

_REFUSED = {
    rb"\x80[\x02-\x05]": "a pickle, which could run code when opened. Save its data as CSV or npz.",
    rb"ARROW1": "a Feather file. Load it with pandas, and save it with to_parquet.",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": (
        "compressed. Unpack it first, or if it is part of a ROS 2 bag, name the bag's folder."
    ),
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the log itself with git lfs pull.",
}
"""The first bytes of each format that is not read, with its name and what to do."""
_BAG = re.compile(rb"#ROSBAG|\x89MCAP|SQLite format 3")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".ods")


def logs_among(paths: Iterable[Path]) -> tuple[list[Path], list[Path]]:
    """Return the logs to read among a folder's entries, and those to pass over.

    Beside plain tables, a bag or a workbook is likely their source or their summary.
    """
    logs = list(filter(is_log, paths))
    plain = [path for path in logs if path.suffix.lower() in limits.PLAIN_SUFFIXES] or logs
    return plain, sorted(set(logs) - set(plain))


def is_log(path: Path) -> bool:
    """Return whether an entry of a folder is one log: a file by its suffix, a bag or a data set."""
    if path.is_dir():
        return (path / bag.METADATA).is_file() or (path / lerobot.INFO).is_file()
    return path.suffix.lower() in limits.LOG_SUFFIXES and not path.name.startswith("~$")  # a lock


def bag_at(source: str | Path | DataFrame) -> Path | None:
    """Return the path of a source that is a ROS bag."""
    if not isinstance(source, str | Path):
        return None
    with readable(str(source)):
        path = expanded(source)
        if not path.is_file():
            return path if (path / bag.METADATA).is_file() else None
        with path.open("rb") as file:
            return path if _BAG.match(file.read(16)) else None


@contextmanager
def readable(name: str) -> Iterator[None]:
    """Turn what a parser raises for a missing or damaged file into an `InputError`."""
    try:
        yield
    except (OSError, *DAMAGE, MemoryError, csv.Error) as error:
        if isinstance(error, OSError) and error.errno:  # h5py and pyarrow report damage without one
            raise InputError(f"cannot read {name}: {error.strerror or error}.") from error
        raise InputError(
            f"{name} is damaged or cut off ({str(error).strip()}). Copy or export it again."
        ) from error


def read_tables(source: str | Path | DataFrame, needs: Needs, name: str | None) -> list[Table]:
    """Read a log: one table, or one for each sheet or group that is an episode.

    `name` is for messages.
    """
    if not isinstance(source, str | Path):
        return [spread_arrays(_from_frame(source, name or "the DataFrame"))]
    name, found = name or str(source), bag_at(source)
    with readable(name):
        if found:
            return [read_bag(found, name, needs)]
        return list(map(spread_arrays, _from_path(expanded(source), name, needs)))


def _from_frame(frame: DataFrame, name: str) -> Table:
    """Its columns, after each level of its index that has a name or holds dates."""
    import pandas as pd

    require(
        isinstance(frame, pd.DataFrame),
        f"a log must be a path or a DataFrame, not a {type(frame).__name__}.",
    )
    series = list(frame.items())
    for level, label in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if (label is not None or values.dtype.kind in "mM") and label not in frame.columns:
            series.insert(0, (label or "timestamp", values))
    names = distinct(".".join(map(str, k)).strip(".") if type(k) is tuple else k for k, _ in series)
    columns = [s.array.tz_convert(None) if getattr(s.dtype, "tz", None) else s for _, s in series]
    header = {str(k): v for k, v in frame.attrs.items() if isinstance(v, str | int | float)}
    named = {key: np.asarray(column) for key, column in zip(names, columns, strict=True)}
    return Table(name, named, np.arange(1, len(frame) + 1), header)


def _from_path(path: Path, name: str, needs: Needs) -> list[Table]:
    if (path / lerobot.INFO).is_file() and (info := lerobot.info_of(path, name)):
        return [lerobot.read_data_set(path, info, name, needs)]
    require(not path.is_dir(), f"{name} is a folder, but no bag or data set. Name a log in it.")
    size, suffix = path.stat().st_size, path.suffix.lower()
    require(path.is_file(), f"{name} is not an ordinary file. Save the log to one first.")
    with path.open("rb") as raw:
        start = raw.read(65536)
    for magic, remedy in _REFUSED.items():
        require(not re.match(magic, start), f"{name} is {remedy}")
    if start.startswith(b"PAR1"):
        if info := lerobot.info_of(path, name):
            return [lerobot.read_data_set(path, info, name, needs)]
        return [parquet.read_parquet(path, name, needs)]
    if start.startswith(b"MATLAB 7."):
        return [arrays.read_matlab(path, name, needs.options.variable)]
    if any(start[at:].startswith(b"\x89HDF") for at in (0, 512, 1024, 2048)):
        return hdf5.read_hdf5(path, name, needs)
    limits.check_size(name, size, limits.MAX_BYTES)
    if start.startswith(b"\xd0\xcf\x11\xe0") or (suffix in _WORKBOOKS and start.startswith(b"PK")):
        return workbook.read_workbook(path, name, needs)
    return [_from_file(path, start, name, needs.options.variable)]


def _from_file(path: Path, start: bytes, name: str, variable: list[str] | None) -> Table:
    """A file that is read whole, and begins with the bytes `start`."""
    size, suffix = path.stat().st_size, path.suffix.lower()
    if start.startswith(b"\x93NUMPY"):
        return arrays.read_npy(path, name, variable)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return arrays.read_npz(path, name, variable)
    if start.startswith(b"MATLAB 5.0 MAT") or suffix == ".mat":
        return arrays.read_matlab(path, name, variable)
    with path.open(encoding=_encoding(start), errors="replace") as file:
        text = file.read(4096).rstrip("\0")
        require(
            len(re.findall(r"[\0-\x08\x0e-\x19]", text)) <= len(text) // 100,
            f"{name} is a binary file of an unknown kind. Export it as CSV, Parquet or HDF5.",
        )
        file.seek(0)
        if suffix in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\{\s*"|\[\s*[\[{])', text):
            limits.check_size(name, size, limits.MAX_JSON_BYTES, " for JSON")
            return nested.read_json(file, name, variable)
        return delimited.read_delimited(file, name)


def _encoding(start: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32 as a file's first bytes show, and otherwise Windows-1252.

    Statistical detectors are no help here: a log is nearly all digits, and they take one with a
    single `°` for Japanese or for UTF-16.
    """
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if start[:8].count(0) == 4 and (not any(start[:8:2]) or not any(start[1:8:2])):
        return "utf-16-le" if start[0] else "utf-16-be"
    return "cp1252" if "\ufffd" in start.decode("utf-8", "replace")[:-1] else "utf-8-sig"
