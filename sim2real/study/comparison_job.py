"""One run of a comparison, done here or on a worker that gets a copy of its folder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

from sim2real.base import storage
from sim2real.cluster import WorkerContext
from sim2real.errors import ClusterError, InputError, StorageError, explained, require
from sim2real.runs.damage import PRIOR_FILE, RunSnapshot
from sim2real.runs.folder import MANIFEST, PROGRESS, check_resumable, lock_folder, read_progress
from sim2real.runs.journal import read_records
from sim2real.runs.records import Manifest
from sim2real.simulators import EngineChoice, Simulator
from sim2real.study.resolved import ResolvedStudy
from sim2real.study.running import open_context, run_manifest, run_method
from sim2real.study.sources import reused_recordings
from sim2real.targets.session import TargetSession

Files: TypeAlias = dict[str, bytes]
"""The contents of a run's files, by their paths within it."""


@dataclass(frozen=True, eq=False)
class ComparisonJob:
    """One method on one seed. Its study is built at first use, so that its errors are its own."""

    shared: ResolvedStudy
    """The comparison's study, whose env, learner and target all jobs use."""
    method: str
    seed: int
    folder: Path
    engine: EngineChoice

    @property
    def _overrides(self) -> dict[str, Any]:
        """No run has a baseline: the nominal policy takes part as a method, if it is named."""
        return {"method.name": self.method, "seed": self.seed, "target.baseline": False}

    @cached_property
    def _study(self) -> ResolvedStudy:
        """A new seed goes as the method's stored ones began, so that their mean is one method's."""
        stored = sorted(self.folder.parent.glob(f"{self.method}-seed*/{MANIFEST}"))
        like = self.folder if not stored or self.folder / MANIFEST in stored else stored[0].parent
        return self.shared.changed(self._overrides).as_begun(like)

    @cached_property
    def _manifest(self) -> Manifest:
        return run_manifest(self._study, self.folder, self.engine)

    def check_unchanged(self) -> None:
        """Raise an `InputError` if the folder holds a run that this job cannot continue.

        That run would otherwise count as failed, and the mean be that of the new seeds alone.
        """
        if not (self.folder / MANIFEST).exists():
            return
        try:
            manifest = self._manifest
        except InputError:
            return  # `prepare` raises it again, as this job's result
        try:
            require(
                self._study.env.rules == self.shared.env.rules,
                f"{self.folder} began under other walls or state limits than the comparison.",
            )
            check_resumable(self.folder, manifest)
        except InputError as error:
            raise InputError(
                f"{error}\nTo redo this method alone, move its folders {self.method}-seed* away."
            ) from None

    def prepare(self) -> bool:
        """Bring the folder up to date, and return whether any work is left."""
        study, folder = self._study, self.folder
        before = check_resumable(folder, self._manifest).get("study", {})
        if (progress := read_progress(folder))["finished"]:
            same = before.get("target") == self._manifest["study"]["target"]
            if same and progress["policy"] and not RunSnapshot(folder).check(whole=False):
                return False
            # Before the new budget is stored, or a kill could leave the old result under it.
            storage.write_json(folder / PROGRESS, progress | {"finished": False})
        with (
            lock_folder(folder, self._manifest),
            open_context(study, folder, study.simulator()) as context,
        ):
            reused_recordings(study, context)  # only this machine has the logs
        return True

    def run_here(self, simulator: Simulator, target: TargetSession) -> None:
        """Run or resume the prepared run on this machine."""
        with lock_folder(self.folder, self._manifest):
            run_method(self._study, self.folder, simulator, target, False)

    def task(self) -> Callable[[WorkerContext], tuple[Files, str | None]]:
        """The prepared run as a worker's task. Only for the twin, whose episodes may repeat."""
        return partial(_run_on_worker, self._overrides, _read(self.folder))

    def receive(self, files: Files, error: str | None) -> None:
        """Write a task's files in their order, so that a kill leaves a run that can be resumed."""
        with lock_folder(self.folder, self._manifest):
            for name, data in files.items():
                storage.write_bytes(self.folder / name, data)
        if error:
            raise InputError(error)

    def release(self) -> None:
        """Drop the study and the manifest, since a comparison may have thousands of jobs."""
        for cached in ("_study", "_manifest"):
            vars(self).pop(cached, None)


def _run_on_worker(
    overrides: Mapping[str, Any], files: Files, worker: WorkerContext
) -> tuple[Files, str | None]:
    """Returns the new and changed files, and the error that stopped the run, if one did."""
    with TemporaryDirectory(dir=worker.folder) as name:
        folder, error = Path(name), None
        for path, data in files.items():
            storage.write_bytes(folder / path, data)
        prior = {"prior": folder / PRIOR_FILE} if PRIOR_FILE in files else {}
        study = worker.resolve({**overrides, **prior}).as_begun(folder)
        try:
            with study.session() as target:
                run_method(study, folder, worker.simulator, target, False)
        except StorageError as full:
            raise ClusterError(f"on a worker: {full}") from None
        except Exception as failure:
            error = explained(failure)
        return {k: data for k, data in _read(folder).items() if files.get(k) != data}, error


def _read(folder: Path) -> Files:
    """A run's files, with each step's record after the files that it names, and progress last."""
    last = [*(f"journal/{step}.json" for step in read_records(folder)), PROGRESS]
    found = {f.relative_to(folder).as_posix() for f in folder.rglob("[!.]*") if f.is_file()}
    names = [*sorted(found.difference(last)), *filter(found.__contains__, last)]
    return {name: storage.read_bytes(folder / name) for name in names}
