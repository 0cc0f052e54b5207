"""A run to be done here or on a worker, which gets a copy of its folder and sends one back."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

from sim2real import storage
from sim2real.cluster import Site
from sim2real.errors import ClusterError, InputError, StorageError, explained
from sim2real.runs import open_run
from sim2real.runs.folder import MANIFEST, PROGRESS
from sim2real.runs.journal import read_records
from sim2real.runs.reader import read_progress
from sim2real.simulators import Simulator
from sim2real.study.priors import PRIOR_FILE
from sim2real.study.resolved import Resolved
from sim2real.study.running import bench_in, checked_run, claimed, conduct, reused

Files: TypeAlias = dict[str, bytes]


class Errand:
    def __init__(self, study: Resolved, overrides: Mapping[str, Any], folder: Path) -> None:
        self._study = study.changed(overrides, method=None)
        self._overrides, self._folder = overrides, folder
        self._provenance = checked_run(self._study, folder)

    def prepare(self) -> bool:
        """Bring the folder up to date, and say whether any work is left."""
        study, folder = self._study, self._folder
        before = open_run(folder).provenance["study"] if (folder / MANIFEST).exists() else {}
        with claimed(study, folder, self._provenance):
            if (progress := read_progress(folder))["finished"]:
                if before.get("target") == self._provenance["study"]["target"]:
                    return False
                storage.write_json(folder / PROGRESS, progress | {"finished": False})
            with bench_in(study, folder, study.simulator(), 0, False) as bench:
                reused(study, bench)  # only this machine has the logs
        return True

    def run_here(self, simulator: Simulator) -> None:
        with claimed(self._study, self._folder, self._provenance):
            conduct(self._study, self._folder, simulator, False)

    def task(self) -> Callable[[Site], tuple[Files, str | None]]:
        """For a simulated target alone, whose episodes can simply be run again."""
        return partial(_work, self._overrides, _read(self._folder))

    def receive(self, files: Files, error: str | None) -> None:
        """In the order of their writing, so that a kill leaves a run that can be resumed."""
        with claimed(self._study, self._folder, self._provenance):
            for name, data in files.items():
                storage.write_bytes(self._folder / name, data)
        if error:
            raise InputError(error)


def _work(overrides: Mapping[str, Any], files: Files, site: Site) -> tuple[Files, str | None]:
    """The new and changed files, and what stopped the run, if anything did."""
    with TemporaryDirectory(dir=site.folder) as name:
        folder, error = Path(name), None
        for path, data in files.items():
            storage.write_bytes(folder / path, data)
        prior = {"prior": folder / PRIOR_FILE} if PRIOR_FILE in files else {}
        try:
            conduct(site.resolve({**overrides, **prior}), folder, site.simulator, False)
        except StorageError as full:
            raise ClusterError(f"on a worker: {full}") from None
        except Exception as failure:
            error = explained(failure)
        return {k: data for k, data in _read(folder).items() if files.get(k) != data}, error


def _read(folder: Path) -> Files:
    """A step's files come before its record, and the run's progress last."""
    last = [*(f"journal/{step}.json" for step in read_records(folder)), PROGRESS]
    found = {f.relative_to(folder).as_posix() for f in folder.rglob("[!.]*") if f.is_file()}
    names = [*sorted(found.difference(last)), *filter(found.__contains__, last)]
    return {name: storage.read_bytes(folder / name) for name in names}
