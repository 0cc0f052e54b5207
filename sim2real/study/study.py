"""A checked study, ready to run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sim2real.domain import Range, Space, Uniform
from sim2real.env import load_env
from sim2real.episodes import summarise
from sim2real.errors import require
from sim2real.learners import Learner
from sim2real.methods import NPDR, Lab, Method, offline
from sim2real.methods.alternating import Inferring
from sim2real.methods.bench import Bench
from sim2real.methods.fitting import digest_of
from sim2real.methods.verdict import conclude, evaluate_further
from sim2real.methods.workload import Workload
from sim2real.options import parse
from sim2real.policies import Parametric, Policy
from sim2real.policies.chirp import chirp
from sim2real.runs import Run, open_run
from sim2real.runs.folder import claim
from sim2real.runs.journal import Journal
from sim2real.runs.progress import Progress
from sim2real.seeds import derive
from sim2real.simulators import Simulator, simulator_for
from sim2real.storage import digest
from sim2real.study import preflight
from sim2real.study.components import choose, located, wrap
from sim2real.study.file import find_study, merge, read_study
from sim2real.study.manifest import Manifest
from sim2real.study.priors import PRIOR_FILE, Inherited
from sim2real.study.probes import check_task
from sim2real.study.ranges import read_ranges
from sim2real.study.schema import MAX_EPISODES, StudyFile
from sim2real.study.sources import (
    Source,
    find_policy,
    keep_recordings,
    locate,
    note_logs,
    read_recordings,
)
from sim2real.targets import Gymnasium, HeldOut, Target, play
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
        self._table = merge(table, {})
        self._file = file = parse(StudyFile, self._table)
        self.seed, self.budget, self.logs = file.seed, file.target.episodes, file.logs
        self.env = load_env(file.env, self._base)
        require(
            file.parameters or file.prior,
            "parameters: this table is missing or empty. Name what is uncertain, such as "
            f"{next(iter(self.env.nominal))} = {{ range = [low, high] }}.",
        )
        ranges = read_ranges(self.env, file.parameters)
        self._parts = {
            role: choose(role, getattr(file, role), self._base)
            if given is None
            else wrap(role, given)
            for role, given in {"method": method, "learner": learner, "target": target}.items()
        }
        self.method, self.learner, self.target = (part.instance for part in self._parts.values())
        self._ignored = getattr(self.method, "ignores", ())
        self._inherited = self._inherit(ranges)
        self.prior = self._inherited.samples if self._inherited else Uniform(Space(ranges))
        self.space = self.prior.space
        self._parts["method"].check(self.space, self.budget)
        self._parts["learner"].check(self.env)
        if self.env.twin or self.target != HeldOut():  # logs alone need no target
            self._parts["target"].check(self.env)
        self._manifest = Manifest(
            file, self._table, self._base, self.env, self.space, self._parts, self._inherited
        )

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
        kept = {"prior": run.folder / PRIOR_FILE} if (run.folder / PRIOR_FILE).exists() else {}
        with located(f"the study of {run.folder}"):
            return cls(merge(provenance["study"], {**kept, **(overrides or {})}), base, **objects)

    def __repr__(self) -> str:
        return f"<Study {self.name}: {self._parts['method'].name} on {', '.join(self.space.names)}>"

    def run(self, folder: str | Path | None = None, *, progress: bool = True) -> Run:
        """Run or resume the study in `folder`, by default `runs/<name>-seed<seed>`."""
        folder = Path(folder or f"runs/{self.name}-seed{self.seed}").expanduser()
        target, baseline = self._file.target, self._baseline
        total = self.budget + target.verdict_episodes * (1 + baseline)
        if total:
            self._parts["target"].check(self.env)
        self._check_env()
        reuse = [] if "reuse" in self._ignored else target.reuse
        extra = {"target.reuse": reuse, "logs": self._table.get("logs") if reuse else None}
        with self._bench(folder, total, progress, extra=extra) as bench:
            with located("target.reuse"):
                paths = [locate(path, self._base) for path in reuse]
                reused = keep_recordings(bench, paths, self.logs) if paths else []
            lab = Lab(bench, self.prior, self.learner, self.budget, reused)
            note_logs(lab, self._inherited, reused)
            for key, given in {"prior": self._file.prior, "reuse": target.reuse}.items():
                if given and key in self._ignored:
                    lab.warn(f"{self._parts['method'].name} makes no use of `{key}`.")
            for text in self.env.physics.cautions(self.env, self.space) if self.env.physics else ():
                lab.warn(text)
            conclude(self.method, lab, bench, target.verdict_episodes, baseline)
        return open_run(folder)

    def check(self) -> dict[str, Any]:
        """Each parameter's `effect`, unstable corners, and an `estimate` of the cost.

        It spends no target episode, and stores nothing.
        """
        self._check_env()
        simulator, work = self._simulator(), Workload(self.budget)
        verdict, time = self._file.target.verdict_episodes * (1 + self._baseline), None
        with serial_algebra():
            found = preflight.examine(simulator, self.space)
            if hasattr(self.method, "workload"):
                work = self.method.workload(self.space, self.budget)
                work = work._replace(trainings=work.trainings + (self._baseline and verdict > 0))
                if hasattr(self.learner, "workload"):
                    time = preflight.seconds(simulator, self.prior, self.learner, work)
        moving = (work.target_episodes + verdict) * self.env.steps * self.env.dt
        episodes = {"target_episodes": work.target_episodes, "verdict_episodes": verdict}
        return found | {"estimate": {"seconds": time, **episodes, "target_seconds": moving}}

    def identify(
        self,
        logs: Source | Sequence[Source],
        validate: Source | Sequence[Source] = (),
        folder: str | Path | None = None,
        *,
        calibrate: bool = False,
        progress: bool = True,
    ) -> Run:
        """Infer the parameters from logs, and score the result on the logs in `validate`.

        It uses the study's method if that infers from windows, and `[method.npdr]` otherwise.
        """
        if not isinstance(self.method, Inferring):
            study = Study(merge(self._table, {"method.name": "npdr"}), self._base, name=self.name)
            return study.identify(logs, validate, folder, calibrate=calibrate, progress=progress)
        if calibrate and not getattr(self.method, "calibration", 0):
            require(
                isinstance(self.method, NPDR), "a point estimate gives no posterior to calibrate."
            )
            method = self.method.model_copy(update={"calibration": 200})
            study = Study(self._table, self._base, name=self.name, method=method)
            return study.identify(logs, validate, folder, progress=progress)
        if self.env.physics:
            self.env.physics.check_replay()
        fitted, held_back = (read_recordings(s, self.env, self.logs) for s in (logs, validate))
        require(fitted, "there is no log to infer from. Name at least one.")
        extra = {"logs": digest_of(fitted)}
        label = digest([extra, self._table, self._parts["method"].identity])[:6]
        folder = Path(folder or f"runs/{self.name}-{label}-seed{self.seed}").expanduser()
        with self._bench(folder, 0, progress, "identify", extra) as bench:
            lab = Lab(bench, self.prior, self.learner, 0)
            note_logs(lab, self._inherited, fitted, held_back)
            offline.identify(self.method, lab, bench, fitted, held_back)
        return open_run(folder)

    def record(
        self,
        policy: str | Path | Parametric = "chirp",
        episodes: int = 1,
        folder: str | Path | None = None,
        *,
        amplitude: float = 0.2,
        progress: bool = True,
    ) -> Run:
        """Target episodes as a run and as CSV files, for `identify` and `reuse`.

        `policy` is "chirp", the name of one of the env's controllers, or a stored policy.
        """
        require(1 <= episodes <= MAX_EPISODES, f"episodes must be from 1 to {MAX_EPISODES:,}.")
        self._parts["target"].check(self.env)
        if policy == "chirp" and policy not in self.env.controllers:
            seeds = [derive(self.seed, f"chirp/{k}") for k in range(episodes)]
            policies: list[Policy] = [chirp(self.env, amplitude, seed) for seed in seeds]
        else:
            policies = [find_policy(policy, self.env)] * episodes
        label = Path(policy).stem if isinstance(policy, str | Path) else "policy"
        label += f"-{amplitude:g}" if label == "chirp" else ""
        folder = Path(folder or f"runs/{self.name}-record-{label}-seed{self.seed}").expanduser()
        with self._bench(folder, episodes, progress, "record") as bench:
            offline.record(bench, policies)
        return open_run(folder)

    def evaluate(
        self, policy: Policy | Run, episodes: int | None = None, seed: int = 0
    ) -> dict[str, Any]:
        """Fresh target episodes: their summary as `policy`, and their `returns`.

        Given a finished run, its answer is used, the episodes are kept in it, and `pooled` sums up
        all that it has had since it was chosen. Otherwise nothing is stored, and `seed` picks them.
        """
        count = (self._file.target.verdict_episodes or 10) if episodes is None else episodes
        require(1 <= count <= MAX_EPISODES, f"episodes must be from 1 to {MAX_EPISODES:,}.")
        self._parts["target"].check(self.env)
        extra = {}
        if isinstance(policy, Run):
            command = policy.summary["command"]
            require(command == "run", f"{policy.folder} is from `{command}` and has no policy.")
            total = policy.summary["evaluation_episodes"] + count
            with self._bench(policy.folder, total, True, keep=policy.provenance) as bench:
                played, earlier = evaluate_further(bench, count)
            extra = {"pooled": summarise(earlier + played), "run": str(policy.folder)}
        else:
            if isinstance(policy, Parametric):
                policy.interface.check_fits(self.env)
            seeds = [derive(self.seed, f"evaluate/{seed}/{k}") for k in range(count)]
            played = [play(self.target, self.env, policy, each, each) for each in seeds]
        return {"policy": summarise(played), "returns": [e.score for e in played], **extra}

    @property
    def _baseline(self) -> bool:
        asked = self._file.target.baseline
        return isinstance(self.target, HeldOut | Gymnasium) if asked is None else asked

    def _check_env(self) -> None:
        if self.env.physics and isinstance(self.method, Inferring):
            self.env.physics.check_replay()
        check_task(self.env)

    def _simulator(self) -> Simulator:
        """Methods get the simulator's env, which must tell them nothing about the target."""
        return simulator_for(self.env.without_twin(), self._file.compute.threads)

    def _inherit(self, ranges: Sequence[Range]) -> Inherited | None:
        if self._file.prior is None or (ranges and "prior" in self._ignored):
            return None
        with located("prior"):
            found = Inherited.read(locate(self._file.prior, self._base), ranges, self.env)
            require(
                found.kind == "posterior" or not isinstance(self.method, NPDR),
                "a point estimate leaves nothing uncertain to infer. Give its logs again, through "
                "target.reuse or to `identify`.",
            )
        return found

    @contextmanager
    def _bench(
        self,
        folder: Path,
        episodes: int,
        show: bool,
        command: str = "run",
        extra: Mapping[str, Any] | None = None,
        keep: Mapping[str, Any] | None = None,
    ) -> Iterator[Bench]:
        """Claim a run folder. The arguments are those of `Manifest.of`."""
        with (
            claim(folder, self._manifest.of(command, folder, episodes, extra, keep)),
            serial_algebra(),
            closing(Progress(folder, episodes, show)) as progress,
        ):
            if self._inherited:
                self._inherited.save(folder)
            journal = Journal(folder, self.seed, self.learner)
            yield Bench(self.env, self._simulator(), self.target, journal, progress)
