"""`sim2real check`: what to know about a study before it costs any time or episodes."""

from dataclasses import asdict
from typing import TypedDict, cast

from sim2real.base.threads import serial_algebra
from sim2real.learners.protocol import EstimatesWorkload
from sim2real.preflight.probes import RangeCheck, check_ranges
from sim2real.preflight.workload import HasWorkload, Workload, estimate_seconds
from sim2real.runs.records import Engine
from sim2real.study.engine import engine_for
from sim2real.study.resolved import ResolvedStudy
from sim2real.targets import kinds
from sim2real.targets.scoring import Scoring, caution


class Cost(TypedDict):
    """What a run is expected to spend."""

    seconds: list[float] | None
    """The least and the most computing time, or None with a method or learner of your own."""
    target_episodes: int
    """Those of the search."""
    verdict_episodes: int
    """Those of the verdict."""
    target_seconds: float
    """The time for which all these move the robot."""


class StudyCheck(RangeCheck):
    """The result of `check`."""

    engine: Engine
    """The engine that a run would choose, as in its summary."""
    estimate: Cost
    """What the run will cost."""
    returns: Scoring
    """Where the returns of its target episodes will come from."""


def check(study: ResolvedStudy) -> StudyCheck:
    """See `Study.check`."""
    study.check_sources()
    study.check_env()
    if kinds.is_driven(study.target):
        study.check_target()
    study.check_return()
    env, budget, verdict = study.env, study.file.target.episodes, study.verdict_episodes
    returns, engine = study.scoring(), engine_for(study)
    simulator, work, span = study.simulator(engine.name), Workload(budget), None
    with serial_algebra():
        found = check_ranges(simulator, study.space)
        if isinstance(study.method, HasWorkload):
            work = study.method.workload(study.space, budget)
            work = work._replace(trainings=work.trainings + (study.baseline and verdict > 0))
            if isinstance(study.learner, EstimatesWorkload):
                span = estimate_seconds(simulator, study.prior, study.learner, work)
    found["warnings"] += filter(None, [engine.warning, caution(returns)])
    cost = Cost(
        seconds=span,
        target_episodes=work.target_episodes,
        verdict_episodes=verdict,
        target_seconds=(work.target_episodes + verdict) * env.steps * env.dt,
    )
    chosen = cast(Engine, asdict(engine))
    return {**found, "engine": chosen, "estimate": cost, "returns": returns}
