"""`Study.compare`: methods by seeds, each an ordinary run in a folder under the comparison's."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Final, cast

from sim2real.cluster import Cluster, cluster_of
from sim2real.cluster.client import Future
from sim2real.episodes import interval
from sim2real.errors import ends_comparison, explained, require, unknown
from sim2real.runs import open_run
from sim2real.runs.folder import MANIFEST, lock_folder
from sim2real.runs.journal import Journal
from sim2real.runs.progress import Progress
from sim2real.runs.summary import AwaitedEpisode, SeedResult
from sim2real.study.comparison_job import ComparisonJob
from sim2real.study.components import BUNDLED
from sim2real.study.engine import engine_for
from sim2real.study.manifest import make_manifest
from sim2real.study.resolved import ResolvedStudy
from sim2real.study.running import open_simulator
from sim2real.targets.kinds import is_twin

MAX_SEEDS = 1_000
SPENT: Final = ("target_episodes", "verdict_episodes", "simulated_steps")
COSTS: Final = (*SPENT, "seconds")


def compare(
    study: ResolvedStudy, methods: Sequence[str], seeds: int, folder: Path, show: bool, yes: bool
) -> None:
    """See `Study.compare`."""
    study, methods = study.as_begun(folder), _names(study, methods)
    require(1 <= seeds <= MAX_SEEDS, f"seeds must be from 1 to {MAX_SEEDS:,}.")
    require(
        study.file.target.verdict_episodes,
        "methods are compared by their verdicts. Raise target.verdict_episodes above 0.",
    )
    study.check_target()
    study.check_sources(folder)
    file, engine = study.file, engine_for(study, folder)
    # Seed by seed, so that a comparison is a fair one whenever it is broken off.
    jobs = [
        ComparisonJob(study, method, seed, folder / f"{method}-seed{seed}", engine)
        for seed in range(file.seed, file.seed + seeds)
        for method in methods
    ]
    for job in jobs:
        job.check_unchanged()
    identity: dict[str, Any] = {"prior": file.prior, "parameters": list(file.parameters)}
    identity |= {"target.reuse": file.target.reuse}
    most = len(jobs) * (file.target.episodes + file.target.verdict_episodes)
    with (
        study.session(yes, most, comparing=True) as target,
        open_simulator(study, engine.name) as simulator,
        lock_folder(folder, make_manifest(study, "compare", folder, engine, identity)),
        closing(Progress(folder, 0, False)) as progress,
    ):
        target.check_present()
        # From its first step on, a folder refuses another study.
        Journal(folder, file.seed).step("begin", lambda _: None)
        progress.warn(engine.warning, now=True)
        results, cluster = ResultTable(jobs, progress, show), cluster_of(simulator)
        if cluster and is_twin(study.target):
            _run_on_workers(results, cluster)
        else:
            for job in jobs:
                with results.recording_failure(job):
                    if job.prepare():
                        job.run_here(simulator, target)
                    results.record(job)
        if results.waiting:
            return progress.wait_for(results.waiting)
        progress.finish({})
    failures = [row["error"] for row in results.rows.values() if row["error"]]
    require(len(failures) < len(jobs), f"every run failed. The first: {''.join(failures[:1])}")


class ResultTable:
    """The results so far, which it keeps up to date in the comparison's summary."""

    def __init__(self, jobs: Sequence[ComparisonJob], progress: Progress, show: bool) -> None:
        self.jobs, self._progress, self._show = jobs, progress, show
        self.rows: dict[ComparisonJob, SeedResult] = {}
        self.waiting: list[AwaitedEpisode] = []
        self._publish()

    @contextmanager
    def recording_failure(self, job: ComparisonJob) -> Iterator[None]:
        """Record an error as the job's result, unless it would stop any other job too."""
        try:
            yield
        except Exception as error:
            if ends_comparison(error):
                raise
            self.record(job, explained(error))

    def record(self, job: ComparisonJob, error: str | None = None) -> None:
        """Add the job's row from its folder, or note what its run is waiting for."""
        job.release()
        begun = (job.folder / MANIFEST).exists()
        summary: Mapping[str, Any] = open_run(job.folder).summary if begun else {}
        if not error and (needs := summary["waiting"]):
            self.waiting += [n | {"folder": f"{job.folder.name}/{n['folder']}"} for n in needs]
            return
        if not error and not summary["policy"]:
            error = "its policy missed the threshold in simulation, and was not sent to the robot."
        row: dict[str, Any] = {"seed": job.seed, "run": job.folder.name, "error": error}
        verdict = {} if error else summary["policy"]
        row |= {"return": verdict.get("mean"), "successes": verdict.get("successes")}
        self.rows[job] = cast(SeedResult, row | {key: summary.get(key, 0) for key in COSTS})
        label = f"{job.method}, seed {job.seed}"
        if error:
            self._progress.warn(f"{label}, failed and is left out of the mean: {error}")
        elif "policy_disagreement" in (engine := summary["engine"] or {}) and engine["warning"]:
            self._progress.warn(f"{label}: {engine['warning']}")
        if self._show:
            outcome = "failed" if error else f"return {row['return']:.4g}"
            self._progress.announce(len(self.rows), len(self.jobs), f"{label}: {outcome}")
        self._publish()

    def _publish(self) -> None:
        by_method: dict[str, list[SeedResult]] = {job.method: [] for job in self.jobs}
        for job in filter(self.rows.__contains__, self.jobs):
            by_method[job.method].append(self.rows[job])
        totals = {key: sum(row[key] for row in self.rows.values()) for key in SPENT}
        methods = {name: _over_seeds(rows) for name, rows in by_method.items()}
        self._progress.update({"method": ",".join(methods), "methods": methods, **totals})
        self._progress.publish(timed=True)


def _run_on_workers(results: ResultTable, cluster: Cluster) -> None:
    """Hand each job out only when a worker is free, since runs differ in length."""
    queue = list(results.jobs)
    running: dict[Future, ComparisonJob] = {}

    def hand_out() -> None:
        while queue and len(running) < max(1, cluster.workers):
            with results.recording_failure(job := queue.pop(0)):
                if job.prepare():
                    running[cluster.submit(job.task())] = job
                else:
                    results.record(job)

    hand_out()
    while running:
        job = running.pop(future := cluster.first(running, meanwhile=hand_out))
        try:
            hand_out()  # first, so that the worker need not wait for the disk
        finally:
            with results.recording_failure(job):
                job.receive(*cluster.result(future))
                results.record(job)


def _over_seeds(rows: list[SeedResult]) -> dict[str, Any]:
    """One method's entry in the summary: the mean return with its interval, and the mean costs."""
    done = [row for row in rows if not row["error"]]
    means = {key: interval([row[key] for row in done])["mean"] for key in COSTS}
    returns = interval([cast(float, row["return"]) for row in done])
    return returns | means | {"failed": len(rows) - len(done), "seeds": rows}


def _names(study: ResolvedStudy, methods: Sequence[str]) -> list[str]:
    """The methods, from a list or a text with commas, checked and without repeats."""
    given = methods.split(",") if isinstance(methods, str) else methods
    names = list(dict.fromkeys(name.strip() for name in given if name.strip()))
    require(names, "name at least one method, such as bayrn,uniform.")
    known = {**BUNDLED["method"], **(study.file.method.model_extra or {})}
    for name in names:
        require(name in known, unknown("method", name, known))
        require(
            re.fullmatch(r"\w[\w -]*", name),
            f"the method {name!r} cannot name a folder. Use letters, digits, - and _.",
        )
    return names
