"""`Study.deploy`: a finished run's policy on the robot, until it is stopped."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from itertools import count
from math import ceil
from numbers import Real
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np

from sim2real.base import storage
from sim2real.base.console import say
from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.env.declarations import ends
from sim2real.errors import PolicyFault, Sim2RealError, explained, require, unknown
from sim2real.lab.context import unsolved_return
from sim2real.lab.verdict import withheld_message
from sim2real.logs.export import LiveLog
from sim2real.policies import Policy
from sim2real.runs import Run
from sim2real.runs.folder import MANIFEST, PROGRESS
from sim2real.runs.journal import Journal
from sim2real.study.components import BUNDLED
from sim2real.study.evaluate import verdict_step
from sim2real.study.hardware import robot_session
from sim2real.study.resolved import ResolvedStudy
from sim2real.targets.control_loop import Values
from sim2real.targets.robot.rig import Rig

Inputs: TypeAlias = Mapping[str, float] | Callable[[Mapping[str, float]], Mapping[str, float]]
"""Values by name, or a function from the latest signals to them."""

DAY = 86_400.0


class Deployment(TypedDict):
    """The result of `Study.deploy`."""

    ended: Literal["stopped", "time", "failed"]
    """By Ctrl-C or SIGTERM; after `seconds`; or by a state limit or the task's failure."""
    seconds: float
    """How long the policy acted."""
    folder: str
    """The folder of the logs, as `identify` takes it."""
    files: list[str]
    """The logs, in order. There are none if it was stopped before the policy began."""
    missed_deadlines: int
    """The number of steps that took over 1.5 periods."""
    errors: list[str]
    """What failed, if anything did. The exit status is then 3."""


def deploy(
    study: ResolvedStudy,
    run: Run,
    inputs: Inputs,
    seconds: float,
    folder: str | Path | None,
    yes: bool,
) -> Deployment:
    """See `Study.deploy`."""
    require(0 < seconds <= DAY, f"seconds must be above 0 and at most {DAY:,.0f}, not {seconds}.")
    run.require_intact(MANIFEST, PROGRESS)
    study = study.as_begun(run.folder)
    journal = Journal(run.folder, study.file.seed, study.learner)
    policy = _answer(run, journal, study)
    env, steps = study.env, ceil(seconds * study.env.rate - 1e-9)
    values = _checked(env, {} if callable(inputs) else inputs)
    place = storage.expanded(folder) if folder else _next_folder(run.folder / "deployments")
    require(
        not place.exists() or (place.is_dir() and not any(place.iterdir())),
        f"{place} is not an empty folder. Choose a new one with --out.",
    )
    found = Deployment(
        ended="stopped", seconds=0.0, folder=str(place), files=[], missed_deadlines=0, errors=[]
    )
    with robot_session(study, yes) as robot:
        cleared = robot.clears("this run", lambda: unsolved_return(journal, policy))
        require(cleared, withheld_message("final"))
        say(_plan(study, {} if callable(inputs) else values))
        robot.operator.confirm("the policy" if seconds == DAY else f"{seconds:,g} s of the policy")

        def rows(rig: Rig) -> Iterator[Array]:
            while True:
                values.update(_asked(env, inputs, rig.signals, values) if callable(inputs) else {})
                yield np.array(list(values.values()))

        def keep(row: Values, rig: Rig) -> None:
            log.add(row)
            found["seconds"], found["missed_deadlines"] = row["time"], rig.link.missed

        with closing(LiveLog(place)) as log:
            try:
                failure = robot.deploy(policy, dict(values), rows, steps, keep)
            except KeyboardInterrupt as interrupt:
                found["errors"] = getattr(interrupt, "__notes__", [])
            except Sim2RealError as error:
                if log.files:
                    error.add_note(f"What the robot did until then is in {place}.")
                raise
            else:
                found["ended"] = "failed" if failure else "time"
                found["errors"] = [f"The robot was stopped, since {failure}."] if failure else []
    found["files"] = list(map(str, log.files))
    return found


def _answer(run: Run, journal: Journal, study: ResolvedStudy) -> Policy:
    """The policy of a finished run, if the study has the env that it was trained in."""
    command = run.summary["command"]
    require(command == "run", f"{run.folder} is from `{command}` and has no policy.")
    step = verdict_step(run.folder)
    edited = set(storage.differing(run.provenance["env"], study.fingerprint)) - {"twin"}
    require(
        not edited,
        f"since {run.folder} was trained, the env has changed in: {', '.join(sorted(edited))}. "
        "Undo that, or train again.",
    )
    learner = run.provenance["study"]["learner"]["name"]
    require(
        learner in (*BUNDLED["learner"], study.parts["learner"].name),
        f"the run's policy needs its learner, {learner}. Name that in this study too.",
    )
    return journal.result(f"{step}/policy")


def _plan(study: ResolvedStudy, inputs: Values) -> str:
    """What is about to run where, and within which limits."""
    limits = [*study.env.hardware.limits.items(), *study.file.safety.limits.items()]
    within = ", ".join(f"{name} {low:g} to {high:g}" for name, (low, high) in limits)
    given = ", ".join(f"{name} = {value:g}" for name, value in inputs.items())
    return (
        f"Deploying on {study.parts['target'].name}{f' with {given}' if given else ''}. State "
        f"limits: {within or 'none'}. Ctrl-C stops it."
    )


def _checked(env: Env, given: Mapping[str, float], before: Values | None = None) -> Values:
    """Every input: as `given`, or else as `before`, or else the middle of its range."""
    ranges = {each.name: ends(each.value) for each in env.inputs}
    for name, value in given.items():
        require(name in ranges, unknown("input", name, ranges))
        low, high = ranges[name]
        require(
            isinstance(value, Real) and low <= float(value) <= high,
            f"the policy was trained with {name} from {low:g} to {high:g}, so {value!r} is no "
            "value for it. Choose one within that range.",
        )
    before = before or {name: (low + high) / 2 for name, (low, high) in ranges.items()}
    return before | {name: float(value) for name, value in given.items()}


def _asked(env: Env, function: Callable[..., Any], signals: Values, before: Values) -> Values:
    try:
        return _checked(env, function(dict(signals)), before)
    except Exception as error:
        raise PolicyFault(f"the function of the inputs failed: {explained(error)}") from error


def _next_folder(parent: Path) -> Path:
    return next(path for n in count() if not (path := parent / str(n)).exists())
