"""Reading a run. It needs neither the env's code nor a simulator, and works while the run goes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sim2real import storage
from sim2real.domain import Range, Samples, Space
from sim2real.episodes import Episode
from sim2real.errors import InputError, require, unknown
from sim2real.policies import Parametric, load_policy
from sim2real.runs.folder import PROGRESS, in_use, read_manifest
from sim2real.runs.journal import decode, read_records, tally
from sim2real.runs.tape import unrecorded

if TYPE_CHECKING:
    import pandas as pd

EPISODE_KINDS = ("target_episodes", "verdict_episodes", "evaluation_episodes")
"""The kinds of step that are one target episode: for the search, the verdict, and `evaluate`."""

NO_PROGRESS: Mapping[str, Any] = {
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


def open_run(folder: str | Path) -> Run:
    return Run(storage.expanded(folder))


def read_progress(folder: Path) -> dict[str, Any]:
    file = folder / PROGRESS
    with storage.reading(file):
        return {**NO_PROGRESS, **(storage.read_json(file) if file.exists() else {})}


class Run:
    """A view of a run folder. Each property reads the folder as it is now."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._shown = folder.absolute(), str(folder)
        read_manifest(folder)

    def __repr__(self) -> str:
        return f"<Run {self._shown}>"

    @property
    def provenance(self) -> dict[str, Any]:
        """The resolved `study`, the digests of its `env`, and the `versions` that worked on it."""
        return read_manifest(self.folder)

    @property
    def space(self) -> Space:
        """The study's uncertain parameters."""
        return Space(Range(**fields) for fields in self.provenance["space"])

    @property
    def summary(self) -> dict[str, Any]:
        """What `sim2real status --json` prints."""
        manifest, progress = self.provenance, read_progress(self.folder)
        study = manifest["study"]
        records = read_records(self.folder)
        totals = tally(records)
        totals.update(unrecorded(self.folder, records))
        state = "finished"
        if not progress.pop("finished"):
            stopped = "waiting" if progress["waiting"] else "interrupted"
            state = "running" if in_use(self.folder) else stopped
        return {
            "state": state,
            "command": manifest.get("command", "run"),
            "method": study["method"]["name"],
            "seed": study["seed"],
            "run": self._shown,
            "seconds": progress.pop("seconds"),
            "budget": study["target"]["episodes"],
            **{key: totals[key] for key in EPISODE_KINDS},
            **{key: totals[key] for key in ("simulated_steps", "diverged_episodes")},
            **{
                key: totals[key]
                for key in ("broken_episodes", "redone_episodes", "missed_deadlines")
            },
            "withheld_policies": totals["withheld"],
            **progress,
        }

    @property
    def history(self) -> pd.DataFrame:
        """One row per iteration. Nested entries become dotted columns."""
        import pandas as pd

        return pd.json_normalize(read_progress(self.folder)["history"])

    @property
    def policy(self) -> Parametric:
        """The answer, or the best policy so far."""
        return load_policy(self.folder)

    @property
    def steps(self) -> list[str]:
        """The names of the finished steps, in order."""
        return list(read_records(self.folder))

    def result(self, step: str) -> Any:
        """What a finished step returned."""
        records = read_records(self.folder)
        require(step in records, unknown("step", step, records))
        return decode(self.folder, records[step]["value"])

    @property
    def posteriors(self) -> dict[str, Samples]:
        """The posterior of every finished round, by the name of its step."""
        space = self.space
        return {
            name: Samples(space, decode(self.folder, record["value"]["samples"]))
            for name, record in read_records(self.folder).items()
            if re.fullmatch(r"[^/]+/round-\d+", name)
        }

    @property
    def findings_step(self) -> str | None:
        """The step that ended the latest finished inference, if there is one."""
        return next((name for name in reversed(self.steps) if name.endswith("/findings")), None)

    def posterior(self) -> Samples:
        """The latest finished inference, with its estimate. A point estimate is one sample."""
        step = self.findings_step
        if step is None:
            raise InputError(
                f"{self._shown} has inferred no parameters. That takes a finished `identify`, or "
                "an iteration of npdr, bayessim or point-estimate."
            )
        estimate, prefix = self.result(step)["estimate"], step.replace("/findings", "/round-")
        rounds = [name for name in self.steps if name.startswith(prefix)]
        rows = self.result(rounds[-1])["samples"] if rounds else [estimate]
        return Samples(self.space, rows, estimate)

    @property
    def episodes(self) -> dict[str, Episode]:
        """Every target episode by the name of its step, broken and redone attempts included."""
        return {
            name: decode(self.folder, record["value"])
            for name, record in read_records(self.folder).items()
            if record["kind"] in EPISODE_KINDS
        }
