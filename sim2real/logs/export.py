"""What a target did as CSV files, which the reader and any spreadsheet can open."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from math import isnan
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np

from sim2real.base import storage
from sim2real.episodes import Episode
from sim2real.errors import require

PART = 100_000_000

OWN = "sim2real signals"
"""The header field of a log that has the env's own names and units, whatever `[logs]` says."""


def write_csv(episode: Episode, path: Path) -> None:
    """Write an episode's columns as CSV: `time` first, every digit, and an empty cell for NaN.

    A name that starts with `=`, `+`, `-` or `@` gets an apostrophe before it, so that a spreadsheet
    never runs it as a formula. `read_log` removes the apostrophe again.

    Args:
        episode: An episode with columns.
        path: The file, which is replaced atomically.

    Raises:
        InputError: The episode has no columns, or they differ in length.
        StorageError: The file cannot be written.
    """
    require(episode.columns, f"cannot write {path}: the episode has a score but no signals.")
    names = sorted(episode.columns, key=lambda name: name != "time")
    columns = [np.asarray(episode.columns[name], float).tolist() for name in names]
    require(len(set(map(len, columns))) == 1, f"cannot write {path}: its columns differ in length.")
    storage.write_bytes(
        Path(path), _heading(names) + b"".join(map(_line, zip(*columns, strict=True)))
    )


class LiveLog:
    """Rows that go into `folder` as they come, so that a killed process loses none.

    A file is closed when it has `PART` bytes, and the next begins.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._file, self._size = folder, cast(BinaryIO, io.BytesIO()), PART
        self.files: list[Path] = []
        with storage.writing(folder):
            folder.mkdir(parents=True, exist_ok=True)

    def add(self, row: Mapping[str, float]) -> None:
        """Append a row, unbuffered. Every row must have the same keys in the same order."""
        row = {"time": row["time"], **row}
        with storage.writing(self._folder):
            if self._size >= PART:
                self._file.close()
                self.files.append(self._folder / f"log-{len(self.files):04}.csv")
                self._file = self.files[-1].open("xb", buffering=0)
                self._size = self._file.write(f"# {OWN} = yes\n".encode() + _heading(row))
            self._size += self._file.write(_line(row.values()))

    def close(self) -> None:
        """Close the last file. A folder that got none is removed."""
        self._file.close()
        with suppress(OSError):
            self._folder.rmdir()


def _heading(names: Iterable[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(
        re.sub(r"^(?='*[-=+@])", "'", name.strip()) for name in names
    )
    return text.getvalue().encode()


def _line(row: Iterable[float]) -> bytes:
    return f"{','.join('' if isnan(x) else repr(float(x)) for x in row)}\n".encode()
