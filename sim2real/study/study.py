"""A checked study, ready to run."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sim2real.domain import Range, Space
from sim2real.env import load_env
from sim2real.env.fingerprint import fingerprint
from sim2real.env.folders import find_env
from sim2real.episodes import summarise
from sim2real.errors import require
from sim2real.learners import Learner
from sim2real.methods import Lab, Method
from sim2real.methods.bench import Bench
from sim2real.methods.verdict import conclude, evaluate_further
from sim2real.options import parse
from sim2real.policies import Parametric, Policy
from sim2real.runs import Run, open_run
from sim2real.runs.folder import claim
from sim2real.runs.journal import Journal
from sim2real.runs.progress import Progress
from sim2real.seeds import derive
from sim2real.simulators import CompiledSimulator
from sim2real.study.components import choose, located, wrap
from sim2real.study.file import find_study, merge, read_study
from sim2real.study.schema import MAX_EPISODES, StudyFile
from sim2real.targets import HeldOut, Target, play
from sim2real.threads import serial_algebra


class Study:
    """All that can be checked without an episode is checked when a study is made.

    `table` is the content of a study file, and `base` the folder that its paths start from.
    A `method`, `learner` or `target` given as an object replaces the one that the table names.
    """

    def __init__(
        self,
        table: Mapping[str, Any],
        base: str | Path = ".",
        *,
        name: str = "study",
        method: Method | None = None,
        learner: Learner | None = None,
        target: Target | None = None,
    ) -> None:
        self.name, self._base = name, Path(base).resolve()
        self._file = file = parse(StudyFile, merge(table, {}))
        self.seed, self.budget = file.seed, file.target.episodes
        self._env_folder = find_env(file.env, self._base)
        self.env = load_env(self._env_folder)
        self.space = Space(self._range(name) for name in file.parameters)
        self._parts = {
            role: choose(role, getattr(file, role), self._base)
            if given is None
            else wrap(role, given)
            for role, given in {"method": method, "learner": learner, "target": target}.items()
        }
        self.method, self.learner, self.target = (part.instance for part in self._parts.values())
        self._parts["method"].check(self.space, self.budget)
        self._parts["learner"].check(self.env)
        self._parts["target"].check(self.env)
        self._fingerprint = fingerprint(self.env)

    @classmethod
    def load(
        cls, study: str | Path, overrides: Mapping[str, Any] | None = None, **objects: Any
    ) -> Study:
        """A study file or a bundled name. `overrides` maps dotted keys to values."""
        file = find_study(study)
        table, folder = read_study(file), file.resolve().parent
        with located(str(study)):
            table = merge(table, overrides or {})
            return cls(table, folder, name=f"{folder.name}-{file.stem}", **objects)

    @classmethod
    def of(cls, run: Run, overrides: Mapping[str, Any] | None = None, **objects: Any) -> Study:
        """The study that a run keeps a copy of. Its env stays put, or moves with the run."""
        provenance = run.provenance
        base = Path(provenance["base"])
        if not base.is_dir():
            base = run.folder / provenance["base_from_run"]
        with located(f"the study of {run.folder}"):
            return cls(merge(provenance["study"], overrides or {}), base, **objects)

    def __repr__(self) -> str:
        return f"<Study {self.name}: {self._parts['method'].name} on {', '.join(self.space.names)}>"

    def run(self, folder: str | Path | None = None, *, progress: bool = True) -> Run:
        """Run or resume the study in `folder`, by default `runs/<name>-seed<seed>`."""
        folder = Path(folder or f"runs/{self.name}-seed{self.seed}").expanduser()
        target = self._file.target
        baseline = isinstance(self.target, HeldOut) if target.baseline is None else target.baseline
        total = self.budget + target.verdict_episodes * (1 + baseline)
        with self._bench(folder, total, progress) as bench:
            lab = Lab(bench, self.space, self.learner, self.budget)
            conclude(self.method, lab, bench, target.verdict_episodes, baseline)
        return open_run(folder)

    def evaluate(
        self, policy: Policy | Run, episodes: int | None = None, seed: int = 0
    ) -> dict[str, Any]:
        """Fresh target episodes: their summary as `policy`, and their `returns`.

        Given a finished run, its answer is used, the episodes are kept in it, and `pooled` sums up
        all that it has had since it was chosen. Otherwise nothing is stored, and `seed` picks them.
        """
        count = self._file.target.verdict_episodes if episodes is None else episodes
        require(1 <= count <= MAX_EPISODES, f"episodes must be from 1 to {MAX_EPISODES:,}.")
        extra = {}
        if isinstance(policy, Run):
            total = policy.summary["evaluation_episodes"] + count
            with self._bench(policy.folder, total, True, policy.provenance["study"]) as bench:
                played, earlier = evaluate_further(bench, count)
            extra = {"pooled": summarise(earlier + played), "run": str(policy.folder)}
        else:
            if isinstance(policy, Parametric):
                policy.interface.check_fits(self.env)
            seeds = [derive(self.seed, f"evaluate/{seed}/{k}") for k in range(count)]
            played = [play(self.target, self.env, policy, each, each) for each in seeds]
        return {"policy": summarise(played), "returns": [e.score for e in played], **extra}

    def _range(self, name: str) -> Range:
        with located(f"parameters.{name}"):
            parameter, given = self.env.parameter(name), self._file.parameters[name]
            for end in given.range:
                parameter.check(end)
            return Range(name, given.range[0], given.range[1], given.scale, parameter.unit)

    @contextmanager
    def _bench(
        self, folder: Path, episodes: int, show: bool, keep: Mapping[str, Any] | None = None
    ) -> Iterator[Bench]:
        """Claim a run folder. `keep` is a resolved study to leave there in place of this one."""
        resolved = self._file.model_dump()
        identity = {"seed": self.seed, "parameters": self.space.names}
        identity |= {f"parameters.{name}": table for name, table in resolved["parameters"].items()}
        for role, part in self._parts.items():
            resolved[role] |= {"name": part.name, part.name: part.options}
            identity |= part.identity
        provenance = {
            "study": keep or resolved,
            "base": str(self._base),
            "base_from_run": _relative(self._base, folder),
            "identity": identity,
            "env": self._fingerprint,
            "space": [asdict(each) for each in self.space],
        }
        # Methods get the simulator's env, which must tell them nothing about the target.
        simulator = CompiledSimulator(self.env.without_twin(), self._file.compute.threads)
        with (
            claim(folder, provenance),
            serial_algebra(),
            closing(Progress(folder, episodes, show)) as progress,
        ):
            journal = Journal(folder, self.seed, self.learner)
            yield Bench(self.env, simulator, self.target, journal, progress)


def _relative(path: Path, start: Path) -> str:
    start = start.resolve()
    return os.path.relpath(path, start) if path.drive == start.drive else str(path)
