"""A run folder's manifest, progress file and lock. It has one study, and one writer at a time.

An env's comments may change within a run, except in the files of a twin's own physics.
"""

import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from sim2real.base import storage
from sim2real.domain import Range, Space
from sim2real.errors import InputError, require
from sim2real.runs.journal import UNDO, read_records, step_totals
from sim2real.runs.records import Manifest
from sim2real.runs.summary import ProgressRecord
from sim2real.version import installed

FORMAT = 1
MANIFEST, PROGRESS, LOCK = "run.json", "progress.json", ".lock"

_IGNORED = (LOCK, ".DS_Store", "Thumbs.db", "desktop.ini", "lost+found", ".gitkeep")
"""A folder that holds only these files counts as empty."""

_THRESHOLD = re.compile(r"method\.[^.]+\.misfit")
"""This setting only judges stored steps, so it may change. Older runs have it in their identity."""


def read_manifest(folder: Path) -> Manifest:
    """`run.json`. An `InputError` says that it is missing, damaged or in a newer format."""
    require(
        (folder / MANIFEST).is_file(),
        f"{folder} is not a run folder: it has no {MANIFEST}. "
        "Name the folder that `sim2real run` wrote.",
    )
    manifest: Manifest = storage.read_json(folder / MANIFEST)
    storage.check_format(folder / MANIFEST, manifest, FORMAT)
    with storage.reading(folder / MANIFEST):
        storage.check_types(manifest, identity=dict, env=dict, versions=list)
        storage.check_types(manifest, base=str, base_from_run=str)
        study = manifest["study"]
        study["seed"], study["method"]["name"], study["target"]["episodes"]
        Space(Range(**fields) for fields in manifest["space"])
    return manifest


def no_progress() -> ProgressRecord:
    """The progress of a run that has not begun."""
    return {
        "finished": False,
        "waiting": [],
        "seconds": 0.0,
        "policy": None,
        "baseline": None,
        "parameters_kind": None,
        "parameters": {},
        "history": [],
        "warnings": [],
    }


def load_progress(folder: Path) -> ProgressRecord:
    """`progress.json`, with the fields that older runs lack. An `InputError` if it is damaged."""
    stored = storage.read_json(file := folder / PROGRESS)
    with storage.reading(file):
        storage.check_types(stored, finished=bool, history=list, warnings=list)
        found = no_progress() | stored
        storage.check_types(found, waiting=list, seconds=int | float, parameters=dict)
        storage.check_types(found, policy=dict | None, baseline=dict | None)
        if not all(isinstance(row, dict) for row in found["history"] + found["waiting"]):
            raise TypeError("a row is not a table")
        for each in found["parameters"].values():
            storage.check_types(each, estimate=int | float, low=int | float, high=int | float)
    return found


def read_progress(folder: Path) -> ProgressRecord:
    """As `load_progress`, but a damaged file counts as none, so that a writer makes it anew."""
    with suppress(InputError):
        return load_progress(folder)
    return no_progress()


def check_openable(folder: Path) -> None:
    """Refuse a folder that is no run, or is in a newer format.

    A run that has steps, or is just starting, opens even without a readable manifest.
    """
    try:
        version = storage.read_json(folder / MANIFEST)["format"]
    except (InputError, LookupError, TypeError):
        version = None
    begun = (folder / "journal").is_dir() or in_use(folder)
    if not begun or (isinstance(version, int) and version > FORMAT):
        read_manifest(folder)


@contextmanager
def lock_folder(folder: Path, manifest: Manifest) -> Iterator[None]:
    """Lock the folder for writing, store its manifest, and remove half-written files.

    The `manifest` gets its `format`, `created` and `versions` here. Its `identity` and `env` must
    match an earlier start's. The system drops the lock when the process ends, however that happens.
    """
    require(not folder.is_file(), f"{folder} is a file. Choose a folder with --out.")
    if folder.is_dir() and not (folder / MANIFEST).exists():
        require(
            all(f.name in _IGNORED or f.suffix == storage.PARTIAL for f in folder.iterdir()),
            f"{folder} holds other files and is not a run. Choose a new folder with --out.",
        )
    with storage.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(folder / LOCK).acquire(timeout=1)  # outlasts a reader's probe
        except Timeout:
            raise InputError(
                f"{folder} is in use by another process. Wait for it, follow it with "
                f"`sim2real status {folder}`, or choose another folder with --out."
            ) from None
    with lock:
        _update_manifest(folder, manifest)
        for leftover in folder.rglob(f".*{storage.PARTIAL}"):
            with suppress(OSError):
                leftover.unlink()
        yield


def in_use(folder: Path) -> bool:
    """Whether a writer holds the lock now."""
    if not (folder / LOCK).exists():
        return False
    try:
        with FileLock(folder / LOCK, timeout=0):
            return False
    except OSError as error:  # other than a timeout, it is a read-only copy
        return isinstance(error, Timeout)


def check_resumable(folder: Path, new: Manifest) -> Manifest:
    """The manifest of an earlier start, or an empty one.

    It raises an `InputError` if that start has steps, and `new` names another study or a budget
    below what is spent.
    """
    old: Manifest = read_manifest(folder) if (folder / MANIFEST).exists() else {}
    if old and (folder / "journal").exists():
        _check_same(folder, old, new)
        budget = new["study"]["target"]["episodes"]
        spent = step_totals(read_records(folder))["target_episodes"]
        flag = "--episodes " if old.get("command") == "record" else "--set target.episodes="
        require(
            budget >= spent,
            f"{folder} has spent {spent} target episodes, over the budget of {budget}. "
            f"Continue it with {flag}{old['study']['target']['episodes']}, "
            "or choose a new folder with --out.",
        )
    return old


def _update_manifest(folder: Path, new: Manifest) -> None:
    old = check_resumable(folder, new)
    versions = installed() | {"platform": f"{platform.system()} {platform.machine()}"}
    known = old.get("versions", [])
    manifest: Manifest = {
        "format": FORMAT,
        "created": old.get("created", datetime.now(UTC).isoformat(timespec="seconds")),
        **new,
        "versions": known if versions in known else [*known, versions],
    }
    if storage.digest(manifest) != storage.digest(old):
        storage.write_json(folder / MANIFEST, manifest)


def _check_same(folder: Path, old: Manifest, new: Manifest) -> None:
    before, now = old["identity"], new["identity"]
    # A key that only one side has is an option of another release, or follows from a changed name.
    changes = [
        f"  {key} was {storage.to_json(value, None)} and is now {storage.to_json(now[key], None)}"
        for key, value in before.items()
        if key in now and storage.digest(now[key]) != storage.digest(value)
        if not _THRESHOLD.fullmatch(key)
    ]
    if parts := storage.differing(old["env"], new["env"]):
        changes.append(f"  the env differs in: {', '.join(parts)}")
    require(not changes, "\n".join([f"{folder} holds a run of another study:", *changes, UNDO]))
