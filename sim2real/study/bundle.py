"""A study with its files, packed for workers that share no disk with the client."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim2real.base import storage
from sim2real.base.options import parse
from sim2real.cluster import WorkerContext
from sim2real.env.fingerprint import fingerprint
from sim2real.env.folders import find_env
from sim2real.env.rules import Rules
from sim2real.errors import ClusterError, InputError, require
from sim2real.runs.folder import MANIFEST
from sim2real.simulators import simulator_for
from sim2real.simulators.compiled.cache import cache_folder
from sim2real.study.components import choose
from sim2real.study.file import merge
from sim2real.study.resolved import ResolvedStudy, env_of
from sim2real.study.schema import StudyFile
from sim2real.targets.kinds import is_twin

MAX_FILES, MAX_BYTES = 10_000, 500_000_000

KEPT = 50
"""A worker's cache folder holds the files of so many studies."""


@dataclass(frozen=True, eq=False)
class StudyBundle:
    """All that a worker needs to load a study.

    The files keep their absolute paths, below a folder of the worker's, so that relative paths
    between them still hold.
    """

    table: Mapping[str, Any]
    paths: Mapping[str, str]
    """The keys of the table that name a file, with its place among the `files`."""
    files: Mapping[str, bytes]
    given: Mapping[str, Any]
    """Objects from Python. A target that may be a robot is never among them."""
    fingerprint: Mapping[str, str]
    engine: str | None
    rules: Rules
    """Those of the run, which the env's files and the table may no longer have."""

    @classmethod
    def of(cls, study: ResolvedStudy, engine: str | None) -> StudyBundle:
        """Pack the env's folder, its model, and the Python files beside a user's own classes."""
        paths, files = {}, set()
        if not study.file.env.startswith("gym:"):
            folder = find_env(study.file.env, study.base)
            paths["env"] = _without_root(folder)
            files |= set(_contents(folder))
        files |= set(study.env.physics.files())
        for role in ("method", "learner"):
            for name, options in (getattr(study.file, role).model_extra or {}).items():
                path, _, kind = str(options.get("class", "")).rpartition(":")
                if path and (file := (study.base / storage.expanded(path)).resolve()).is_file():
                    paths[f"{role}.{name}.class"] = f"{_without_root(file)}:{kind}"
                    files |= set(file.parent.glob("*.py"))
        require(
            sum(file.stat().st_size for file in files) <= MAX_BYTES,
            "compute.scheduler: the env's files, which go to every worker, take over "
            f"{MAX_BYTES // 10**6} MB. Move logs and videos out of its folder.",
        )
        contents = {_without_root(file): storage.read_bytes(file) for file in sorted(files)}
        given = {"learner": study.given.get("learner")}
        given["target"] = study.target if is_twin(study.target) else None
        return cls(study.table, paths, contents, given, study.fingerprint, engine, study.env.rules)

    def open(self, threads: int) -> WorkerContext:
        """Load the study on a worker. Raises a `ClusterError` if its env differs from ours."""
        root = self._unpack()
        table = merge(self.table, {key: root / path for key, path in self.paths.items()})
        with _loading():
            file = parse(StudyFile, table)
            env = self.rules.imposed_on(env_of(file))
            learner = self.given["learner"] or choose("learner", file.learner, root).instance
        found = fingerprint(env)
        if parts := [key for key, digest in self.fingerprint.items() if found.get(key) != digest]:
            raise ClusterError(
                f"on a worker, the env differs in: {', '.join(parts)}. Load the study again if you "
                "have edited it, and let the env depend on nothing outside its folder."
            )

        def resolve(overrides: Mapping[str, Any]) -> ResolvedStudy:
            require(self.given["target"], "only the client talks to this target.")
            with _loading():
                return ResolvedStudy(merge(table, overrides), root, self.given, (env, found))

        simulator = simulator_for(env.without_twin(), threads, self.engine)
        return WorkerContext(simulator, learner, root, resolve)

    def _unpack(self) -> Path:
        """Write the files into the cache, and remove the oldest other studies from it."""
        digests = {name: hashlib.sha256(data).hexdigest() for name, data in self.files.items()}
        root = cache_folder() / "studies" / storage.digest(digests)
        with storage.writing(root):
            root.mkdir(parents=True, exist_ok=True)
            os.utime(root)
        for name, data in self.files.items():
            if not (root / name).exists():
                storage.write_bytes(root / name, data)
        with suppress(OSError):  # another worker may be tidying too
            for old in sorted(root.parent.iterdir(), key=os.path.getmtime)[:-KEPT]:
                shutil.rmtree(old)
        return root


@contextmanager
def _loading() -> Iterator[None]:
    """Turn an `InputError` into a `ClusterError`, since the client could load the same study."""
    try:
        yield
    except InputError as error:
        raise ClusterError(
            f"a worker cannot load the study: {error}\nWorkers get the env's folder and its "
            "model. Move whatever else it reads into that folder, or install it on them."
        ) from None


def _without_root(path: Path) -> str:
    return path.relative_to(path.anchor).as_posix()


def _contents(folder: Path) -> Iterator[Path]:
    """The files below a folder, without hidden ones, runs and virtual environments."""
    count = 0
    for parent, folders, names in os.walk(folder, followlinks=True):
        if parent != str(folder) and {MANIFEST, "pyvenv.cfg"} & set(names):
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith((".", "__pycache__"))]
        require(
            (count := count + 1 + len(names)) <= MAX_FILES,
            f"compute.scheduler: {folder} goes to every worker, and holds over {MAX_FILES:,} "
            "files. Give the env a folder of its own.",
        )
        files = (Path(parent, name) for name in names if not name.startswith("."))
        yield from filter(Path.is_file, files)
