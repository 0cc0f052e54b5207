"""`Study.run`, and what every command opens: its simulator and its run folder."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from sim2real.base.threads import serial_algebra
from sim2real.cluster import Cluster, ClusterSimulator
from sim2real.errors import Waiting
from sim2real.lab import verdict
from sim2real.lab.context import RunContext
from sim2real.methods import Lab
from sim2real.preflight.probes import early_end_caution
from sim2real.runs.folder import lock_folder
from sim2real.runs.journal import Journal
from sim2real.runs.progress import Progress
from sim2real.runs.records import Manifest
from sim2real.simulators import EngineChoice, Simulator
from sim2real.study.bundle import StudyBundle
from sim2real.study.design import designed
from sim2real.study.engine import engine_for, recheck_kernel, recorded_engine
from sim2real.study.manifest import make_manifest
from sim2real.study.resolved import ResolvedStudy
from sim2real.study.sources import note_logs, reused_recordings
from sim2real.targets.scoring import caution
from sim2real.targets.session import DirectSession, TargetSession


def run(study: ResolvedStudy, folder: Path, show: bool, yes: bool) -> None:
    """See `Study.run`."""
    study = study.as_begun(folder)
    study.check_sources(folder)
    manifest = run_manifest(study, folder)
    assert manifest["engine"]
    with (
        study.session(yes, study.total_episodes) as target,
        open_simulator(study, manifest["engine"]["name"]) as simulator,
        lock_folder(folder, manifest),
    ):
        run_method(study, folder, simulator, target, show)


def run_method(
    study: ResolvedStudy, folder: Path, simulator: Simulator, target: TargetSession, show: bool
) -> None:
    """Run or resume the method in a locked folder, and then the verdict on its answer."""
    settings, engine = study.file.target, recorded_engine(folder)
    with open_context(study, folder, simulator, target, study.total_episodes, show) as context:
        reused = reused_recordings(study, context)
        design = partial(designed, study, context, engine.name, show)
        lab = Lab(context, study.prior, study.learner, settings.episodes, reused, design)
        note_logs(study, lab, reused)
        for key, given in {"prior": study.file.prior, "reuse": settings.reuse}.items():
            if given and key in study.ignored:
                lab.warn(f"{study.parts['method'].name} makes no use of `{key}`.")
        context.progress.warn(*study.env.physics.cautions(study.env, study.space))
        context.progress.warn(engine.warning, now=True)
        context.progress.warn(early_end_caution(study.env), now=True)
        if study.total_episodes:
            context.progress.warn(caution(study.scoring()))
        answer = verdict.final_answer(study.method, lab)
        name = verdict.store_answer(context, answer)
        recheck_kernel(engine, context, name, answer)
        verdict.evaluate(lab, context, name, answer, settings.verdict_episodes, study.baseline)


def run_manifest(
    study: ResolvedStudy, folder: Path, engine: EngineChoice | None = None
) -> Manifest:
    """Make the checks that only a run needs, and return its manifest.

    Without an `engine`, it has the one that the folder began on, or else a new choice.
    """
    if study.total_episodes:
        study.check_target()
        study.check_return()
    study.check_env()
    engine = engine or engine_for(study, folder)
    identity = {
        "target.reuse": study.reuse,
        "logs": study.table.get("logs") if study.reuse else None,
        "operator.score": study.file.operator.score,
        "engine": engine.name,
    }
    return make_manifest(study, "run", folder, engine, identity)


@contextmanager
def open_simulator(study: ResolvedStudy, engine: str | None = None) -> Iterator[Simulator]:
    """The study's simulator, with the workers of `compute.scheduler` if it names one."""
    compute, local = study.file.compute, study.simulator(engine)
    if not compute.scheduler:
        yield local
        return
    bundle, limits = StudyBundle.of(study, engine), (compute.patience, compute.timeout)
    with closing(Cluster(compute.scheduler, bundle.open, local, *limits)) as cluster:
        yield ClusterSimulator(cluster)


@contextmanager
def open_context(
    study: ResolvedStudy,
    folder: Path,
    simulator: Simulator,
    target: TargetSession | None = None,
    episodes: int = 0,
    show: bool = False,
) -> Iterator[RunContext]:
    """Open a locked folder. If a person has to bring episodes, the run ends as `waiting`.

    Work that runs no episode passes no `target`, and so needs no operator. `episodes` is the
    length of the progress bar.
    """
    if study.inferred_prior:
        study.inferred_prior.save(folder)
    with serial_algebra(), closing(Progress(folder, episodes, show)) as progress:
        journal = Journal(folder, study.file.seed, study.learner)
        target = target or DirectSession(study.target)
        try:
            yield RunContext(study.env, simulator, target, journal, progress)
        except Waiting as waiting:
            progress.wait_for(waiting.args)
