"""`Study.record`: target episodes of a given policy, kept as a run and as CSV files."""

import codecs
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from sim2real.base import outputs, storage
from sim2real.episodes import Episode
from sim2real.errors import require, unknown
from sim2real.inference.design.search import check_design
from sim2real.lab.verdict import robot_warnings
from sim2real.logs import write_csv
from sim2real.policies import Formula, Parametric, Policy, load_policy
from sim2real.policies.chirp import CHIRP_AMPLITUDE
from sim2real.runs.folder import lock_folder
from sim2real.runs.journal import step_totals
from sim2real.study.design import DESIGN_AMPLITUDE, chirps, designed
from sim2real.study.engine import engine_for
from sim2real.study.manifest import make_manifest
from sim2real.study.resolved import ResolvedStudy
from sim2real.study.running import open_context


def record(
    study: ResolvedStudy,
    policy: str | Path | Parametric,
    count: int,
    amplitude: float | None,
    folder_for: Callable[[str], Path],
    show: bool,
    yes: bool,
) -> Path:
    """See `Study.record`. `folder_for(label)` gives the run's folder, which is returned."""
    study.check_episodes(count)
    designing = policy == "designed" and policy not in study.env.controllers
    if amplitude is None:
        amplitude = DESIGN_AMPLITUDE if designing else CHIRP_AMPLITUDE
    if designing:
        check_design(study.env, amplitude)
    policies = () if designing else _policies(study, policy, count, amplitude)
    engine = engine_for(study).name if designing else None
    identity = {"amplitude": amplitude} if designing else None
    folder = folder_for(f"designed-{amplitude:g}" if designing else _label(policy, amplitude))
    study = study.under_rules_of(folder)
    simulator, files = study.simulator(engine), []
    with (
        study.session(yes, count) as target,
        lock_folder(folder, make_manifest(study, "record", folder, None, identity, count)),
        open_context(study, folder, simulator, target, count, show) as context,
    ):
        progress = context.progress

        def keep(k: int, episode: Episode) -> None:
            files.append(f"episode-{k}.csv")
            if _is_edited(file := folder / files[-1], episode):
                progress.warn(
                    f"{file.name} differs from the recorded episode, and was left as it is. Name "
                    "the file to use it, since the run stands for the episodes as recorded. Remove "
                    "it to have it written again."
                )
            else:
                write_csv(episode, file)
            progress.add_row({"iteration": k, "score": episode.score, "outcome": episode.outcome})
            if episode.outcome != "complete":
                progress.warn(
                    f"Episode {k} ended early ({episode.outcome}). Its log still counts, but a "
                    "gentler policy or a lower --amplitude gives a longer one."
                )

        if engine:
            policies = designed(study, context, engine, show, "record", count, amplitude)
        numbered = dict(enumerate(policies))
        context.episodes(
            "record", numbered, "record", "target_episodes", needs_signals=True, then=keep
        )
        progress.warn(*robot_warnings(step_totals(context.journal.records)))
        progress.finish({"files": files})
    return folder


def _is_edited(file: Path, episode: Episode) -> bool:
    """Whether the file may hold a person's work. One that is garbled or cut in mid-row does not."""
    if not file.exists():
        return False
    found = storage.read_bytes(file)
    recorded = outputs.content_of(partial(write_csv, episode), file)
    if recorded.startswith(found):  # whole rows may have been dropped on purpose
        between_rows = found.endswith(b"\n") or recorded[len(found) :].startswith(b"\n")
        return found != recorded and between_rows
    wide = found.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return wide or not re.search(rb"[\x00-\x08]", found)


def _label(policy: str | Path | Parametric, amplitude: float) -> str:
    """The policy's part in the default name of the run's folder."""
    label = Path(policy).stem if isinstance(policy, str | Path) else "policy"
    return f"chirp-{amplitude:g}" if label == "chirp" else label


def _policies(
    study: ResolvedStudy, policy: str | Path | Parametric, count: int, amplitude: float
) -> Sequence[Policy]:
    """A policy for each of `count` episodes. Chirps differ between them, and all others do not."""
    env = study.env
    if isinstance(policy, str) and policy in env.controllers:
        return [Formula.of(env, policy)] * count
    if policy == "chirp":
        return chirps(study, count, amplitude)
    if isinstance(policy, str | Path):
        wrong = unknown("policy", str(policy), ["chirp", "designed", *env.controllers])
        require(storage.expanded(policy).exists(), f"{wrong} Or give a run or a policy's file.")
        policy = load_policy(policy)
    policy.interface.check_fits(env)
    return [policy] * count
