"""Reading a run folder whose files may be damaged: what can be used, and what is wrong.

The same command rebuilds `progress.json`, `policy.npz`, `prior.npz` and garbled or cut-off CSV
files. `identify`, `target.reuse` and `prior` refuse a run whose needed files are damaged. A robot's
episode that has a file but no record stops the run until the file is moved away; if both are gone,
it runs again with a warning. Two losses leave no trace: a run's last step with all its files, and
the log of an attempt that never ended.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from sim2real.base import storage
from sim2real.domain import Range, Samples, Space
from sim2real.episodes import Episode
from sim2real.errors import InputError, require, unknown
from sim2real.policies import load_policy
from sim2real.policies.files import POLICY_FILE
from sim2real.runs import attempts
from sim2real.runs.folder import (
    MANIFEST,
    PROGRESS,
    in_use,
    load_progress,
    no_progress,
    read_manifest,
)
from sim2real.runs.journal import EPISODE_KINDS, decode, gaps, pointers, read_records
from sim2real.runs.records import Manifest, StepRecord
from sim2real.runs.summary import ProgressRecord

PRIOR_FILE = "prior.npz"
"""Where a run keeps its prior, so that it does not depend on the run that this came from."""

ROUND = re.compile(r"[^/]+/round-\d+")
"""The name of a step that is a round of inference."""

_GROUPS = ("episodes/", "policies/", "arrays/")


class RunSnapshot:
    """A snapshot of a run folder, which reads each file when it is first needed.

    A file that cannot be used is left out, and `damaged` gets the reason under its path in the run.
    `busy` says whether a process is writing to the folder.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.damaged: dict[str, str] = {}
        # Asked first: while there is a writer, a file that is absent may just be on its way.
        self.busy = in_use(folder)

    @contextmanager
    def noting(self, name: str) -> Iterator[None]:
        """Leave the block if the file `name` cannot be used, and note why."""
        try:
            yield
        except InputError as error:
            if not (self.folder / name).exists():
                return self._note(name, f"{name} is missing.")
            reason = str(error).replace(str(self.folder / name), name)
            reason = reason.removesuffix(f" {storage.RESTORE}").removesuffix(f" {storage.REBUILD}")
            self._note(name, reason if name in reason else f"{name} is damaged: {reason}")

    @cached_property
    def manifest(self) -> Manifest:
        """It is empty if it is damaged, or not written yet."""
        if (self.folder / MANIFEST).exists() or not self.busy:
            with self.noting(MANIFEST):
                return read_manifest(self.folder)
        return {}

    @cached_property
    def space(self) -> Space | None:
        return Space(Range(**each) for each in self.manifest["space"]) if self.manifest else None

    @cached_property
    def progress(self) -> ProgressRecord:
        if (self.folder / PROGRESS).exists() or (not self.busy and self.records):
            with self.noting(PROGRESS):
                return load_progress(self.folder)
        return no_progress()

    @cached_property
    def records(self) -> dict[str, StepRecord]:
        return read_records(self.folder, self.noting)

    def unrecorded(self) -> list[str]:
        """The kind of each attempt on a robot that the journal does not have yet."""
        return attempts.unrecorded(self.folder, self.records, self.noting)

    def steps(self, *kinds: str) -> list[str]:
        """The names of the finished steps of these kinds, in order."""
        return [name for name, record in self.records.items() if record["kind"] in kinds]

    def result(self, step: str) -> Any:
        """What a step returned. An `InputError` says that it is unknown or damaged."""
        file = f"journal/{step}.json"
        if step not in self.records:
            self.find_lost_records()
            raise InputError(self.damaged.get(file) or unknown("step", step, self.records))
        with storage.reading(self.folder / file):
            return decode(self.folder, self.records[step]["value"])

    def load(self, step: str, key: str = "", convert: Callable[[Any], Any] = lambda x: x) -> Any:
        """`convert` of a step's result, or of its entry `key` alone. None if that is damaged."""
        with self.noting(name := f"journal/{step}.json"), storage.reading(self.folder / name):
            value = self.records[step]["value"][key] if key else self.records[step]["value"]
            file = next(pointers(value), name)
            with self.noting(file), storage.reading(self.folder / file):
                return convert(decode(self.folder, value))
        return None

    def episodes(self) -> dict[str, Episode]:
        """Every target episode that is whole, by step."""
        found = {step: e for step in self.steps(*EPISODE_KINDS) if (e := self.load(step))}
        self.find_lost_records()
        return found

    def inferences(self) -> Iterator[tuple[str, Samples]]:
        """The last step and the posterior of each inference that is whole, the latest first."""
        self.find_lost_records()
        for step in reversed(self.records):
            if not step.endswith("/findings") or not self.space:
                continue
            prefix = step.replace("/findings", "/round-")
            if any(name.startswith(f"journal/{prefix}") for name in self.damaged):
                continue  # an earlier round must not pass for the last
            rounds = [name for name in self.records if name.startswith(prefix)]
            if not (last := self.samples(rounds[-1]) if rounds else None) and rounds:
                continue
            with self.noting(name := f"journal/{step}.json"), storage.reading(self.folder / name):
                estimate = decode(self.folder, self.records[step]["value"]["estimate"])
                yield step, Samples(self.space, last.values if last else [estimate], estimate)

    def samples(self, step: str) -> Samples | None:
        """The posterior of a round of inference, or None if it or the manifest is damaged."""
        return self.load(step, "samples", partial(Samples, self.space)) if self.space else None

    def check(self, whole: bool) -> dict[str, str]:
        """Read every file, and return `damaged`. Unless `whole`, only an npz's header is read."""
        expected, found = self._expected(), self._found()
        for name in expected | found:
            if name.endswith(storage.PARTIAL) and not self.busy:
                self.damaged[name] = (
                    f"{name} was left half-written, and nothing depends on it. "
                    "Running the same command removes it."
                )
            with self.noting(name), storage.reading(file := self.folder / name):
                _check_file(file, name, whole)
        for step in filter(ROUND.fullmatch, self.records):
            self.samples(step)
        self.unrecorded()
        self.find_lost_records(found)
        return dict(sorted(self.damaged.items()))

    def find_lost_records(self, found: set[str] | None = None) -> None:
        """Note the records that are missing, from gaps in the numbers and files without a step.

        A kill also leaves files without a step, so those count only if there is a gap or the run
        has finished. `found` saves listing the folder again.
        """
        if self.busy:
            return
        lost = len(gaps(self.records))
        for name in self._found() if found is None else found:
            step = name.partition(".")[0].partition("/")[2]
            stored = name.startswith(_GROUPS) and name.endswith(".npz")
            if stored and step not in self.records and (lost or self.progress["finished"]):
                self._note(f"journal/{step}.json", f"journal/{step}.json is missing.")
        if (lost := lost - sum(name.startswith("journal/") for name in self.damaged)) > 0:
            self._note("journal", f"journal is missing the record of {lost} step(s).")

    def _note(self, name: str, reason: str) -> None:
        remedy = storage.RESTORE
        if name.endswith(".csv") and (self.folder / name).exists():  # a person may have saved it
            remedy = "Unless you have edited it, delete it, and the same command rebuilds it."
        elif name in (PROGRESS, POLICY_FILE, PRIOR_FILE) or name.endswith(".csv"):
            remedy = storage.REBUILD
        self.damaged.setdefault(name, f"{reason} {remedy}")

    def _expected(self) -> set[str]:
        """The files that the records, the manifest and the progress say should be there."""
        progress, manifest = self.progress, self.manifest
        names = {file for record in self.records.values() for file in pointers(record["value"])}
        kinds = {Path(name).suffix for name in names if name.startswith("policies/")}
        if progress["parameters_kind"] and kinds == {".npz"}:
            names.add(POLICY_FILE)
        if manifest and self.records and manifest["identity"].get("prior"):
            names |= set() if manifest.get("command") == "compare" else {PRIOR_FILE}
        return names.union(progress.get("files", ()))

    def _found(self) -> set[str]:
        """The npz and half-written files, less those of inner runs, a person or a learner."""
        names = set()
        for place, folders, files in os.walk(self.folder):
            here = Path(place).relative_to(self.folder).as_posix()
            prefix = "" if here == "." else f"{here}/"
            ours = (*_GROUPS, "journal/", f"{attempts.FOLDER}/")
            folders[:] = [
                f for f in folders if f"{prefix}{f}/".startswith(ours) and not f.endswith(".files")
            ]
            names |= {
                prefix + f
                for f in files
                if f.endswith(storage.PARTIAL) or (f.endswith(".npz") and not f.startswith("."))
            }
        return names


def _check_file(file: Path, name: str, whole: bool) -> None:
    """Read the file as what its `name` says it is, and raise if that fails."""
    if name.endswith(".csv"):
        lines = file.read_bytes().decode().split("\n")
        require(len(lines) > 2 and not lines[-1], "it breaks off.")
    elif name.endswith(".files"):
        file.stat()
    elif not name.endswith(".npz"):
        return
    elif name == POLICY_FILE or (whole and name.startswith("policies/")):
        load_policy(file)
    elif name.startswith("episodes/"):
        Episode.load(file) if whole else Episode.of(storage.peek_npz(file)[0], {})
    elif name.startswith("policies/"):
        storage.check_types(storage.peek_npz(file)[0], format=int, interface=dict)
    elif name.startswith("arrays/") or name == PRIOR_FILE:
        arrays = (storage.read_npz if whole else storage.peek_npz)(file)[1]
        require("values" in arrays, "it holds no values.")
