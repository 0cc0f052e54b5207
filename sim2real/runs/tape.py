"""An attempt on a robot, on disk while it happens, so that not even a kill can hide it.

A tape has a line of JSON as its header, another with the names of the columns, and then rows of
little-endian float64s. A file beside it says how it ended. Both go once the journal holds it.
"""

import json
import os
import struct
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from sim2real import storage
from sim2real.episodes import Episode
from sim2real.errors import require

FOLDER = "attempts"


class Tape:
    """It becomes the step `name` unless it is kept. `policy` is the digest of what it runs."""

    def __init__(self, folder: Path, name: str, policy: str) -> None:
        self.name, self._policy = name, policy
        self._path, self._end = (folder / FOLDER / f"{name}.{end}" for end in ("tape", "json"))

    @contextmanager
    def recording(self, step: str, kind: str) -> Iterator[None]:
        storage.write_bytes(self._path, _line({"step": step, "kind": kind, "policy": self._policy}))
        self._row: struct.Struct | None = None
        with storage.writing(self._path), self._path.open("ab", buffering=0) as self._file:
            yield

    def add(self, row: Mapping[str, float]) -> None:
        if self._row is None:
            self._row = struct.Struct(f"<{len(row)}d")
            self._file.write(_line(list(row)))
        self._file.write(self._row.pack(*row.values()))

    def end(self, episode: Episode) -> None:
        os.fsync(self._file.fileno())
        storage.write_json(self._end, episode.header)

    def discard(self) -> None:
        with suppress(OSError):
            self._end.unlink(missing_ok=True)
            self._path.unlink()
            for parent in self._path.parents[: self.name.count("/") + 1]:
                parent.rmdir()

    def read(self, cause: str = "the process was killed") -> Episode | None:
        """None if the policy never acted. A tape without an end is broken off, by `cause`."""
        header, columns = _read(self._path)
        if not columns:
            return None
        require(
            header["policy"] == self._policy,
            f"{self._path} is an episode of another policy. Undo the change to continue that run, "
            "or choose a new folder with --out.",
        )
        if self._end.exists():
            with storage.reading(self._end):
                return Episode.of(storage.read_json(self._end), columns)
        score = float(np.nansum(columns["reward"]))
        return Episode(score, "broken", None, columns, {"cause": cause})


def unrecorded(folder: Path, steps: Container[str]) -> Iterator[str]:
    """The kind of each attempt that has moved the robot, but is not among the `steps` yet."""
    for path in (folder / FOLDER).rglob("[!.]*.tape"):
        name = path.relative_to(folder / FOLDER).with_suffix("").as_posix()
        header, columns = _read(path)
        if columns and name not in steps and header["step"] not in steps:
            yield header["kind"]


def _line(value: Any) -> bytes:
    return f"{json.dumps(value)}\n".encode()


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The header and the columns, without a row that is torn."""
    with storage.reading(path):
        try:
            first, second, data = [*path.read_bytes().split(b"\n", 2), b"", b""][:3]
        except FileNotFoundError:
            return {}, {}
        names = json.loads(second) if data else []
        if not names or not (rows := len(data) // 8 // len(names)):
            return {}, {}
        table = np.frombuffer(data, "<f8", rows * len(names)).reshape(rows, -1)
        header = {key: json.loads(first)[key] for key in ("step", "kind", "policy")}
        return header, dict(zip(names, table.T.copy(), strict=True))
