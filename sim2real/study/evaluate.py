"""`Study.evaluate`: fresh target episodes of any policy, or of a finished run's answer."""

from pathlib import Path
from typing import TypedDict

from sim2real.base.seeds import derive
from sim2real.episodes import UNSCORED, Episode, EpisodeStatistics, summarise
from sim2real.errors import Waiting, require
from sim2real.lab.context import RunContext
from sim2real.lab.verdict import withheld_message
from sim2real.policies import Parametric, Policy
from sim2real.runs import Run
from sim2real.runs.folder import MANIFEST, PROGRESS, lock_folder, read_progress
from sim2real.runs.summary import AwaitedEpisode
from sim2real.study.engine import stored_engine
from sim2real.study.manifest import make_manifest
from sim2real.study.resolved import ResolvedStudy
from sim2real.study.running import open_context
from sim2real.targets import play


class Evaluation(TypedDict, total=False):
    """The result of `Study.evaluate`."""

    policy: EpisodeStatistics
    """The new episodes' `mean` return with `low` and `high` of its 95% interval, and their
    `episodes`, `successes` and `failures`."""
    returns: list[float]
    """The return of each new episode."""
    run: str
    """The run's folder, if a run was evaluated."""
    pooled: EpisodeStatistics
    """Like `policy`, over all episodes that a run's answer has had since it was chosen."""
    state: str
    """Is "waiting" if a person has to bring episodes first. There are then no scores."""
    waiting: list[AwaitedEpisode]
    """The `folder`, the `episode` and what it `needs`, for each of those."""


def evaluate_policy(
    study: ResolvedStudy, policy: Policy, count: int, seed: int, yes: bool
) -> Evaluation:
    """Run `count` episodes, which `seed` picks, and store nothing."""
    if isinstance(policy, Parametric):
        policy.interface.check_fits(study.env)
    study.check_return()
    seeds = [derive(study.file.seed, f"evaluate/{seed}/{k}") for k in range(count)]
    with study.session(yes, count) as session:
        return _scores([play(session.as_target(), study.env, policy, s, s) for s in seeds])


def evaluate_run(study: ResolvedStudy, run: Run, count: int, yes: bool) -> Evaluation:
    """Run `count` more episodes of a finished run's answer, and keep them in that run."""
    run.require_intact(MANIFEST, PROGRESS)
    folder, command, before = run.folder, run.summary["command"], run.provenance
    require(command == "run", f"{folder} is from `{command}` and has no policy.")
    study = study.as_begun(folder)
    study.check_return()
    manifest = make_manifest(study, "run", folder, stored_engine(study, folder))
    # The run keeps the study that it was trained with, whatever this command has overridden.
    manifest |= {"study": before["study"], "identity": before["identity"] | manifest["identity"]}
    with (
        study.session(yes, count) as target,
        lock_folder(folder, manifest),
        open_context(study, folder, study.simulator(), target, count, True) as context,
    ):
        try:
            new, earlier = _more_episodes(context, count)
        except Waiting as waiting:  # caught here, since the run itself stays finished
            return {"state": "waiting", "waiting": list(waiting.args), "run": str(folder)}
    return {**_scores(new), "run": str(folder), "pooled": summarise(earlier + new)}


def verdict_step(folder: Path) -> str:
    """The step that holds a run's answer. Raises an `InputError` if the run is not finished."""
    progress = read_progress(folder)
    require(
        progress["finished"],
        f"{folder} has no answer yet. Finish it with the command that started it.",
    )
    return progress["verdict_step"]


def _scores(episodes: list[Episode]) -> Evaluation:
    return {"policy": summarise(episodes), "returns": [episode.score for episode in episodes]}


def _more_episodes(context: RunContext, count: int) -> tuple[list[Episode], list[Episode]]:
    """`count` new episodes of a finished run's answer, and all that it has had before."""
    journal, name = context.journal, verdict_step(context.journal.folder)
    policy = journal.result(f"{name}/policy")
    require(context.clears("this run", policy), withheld_message("final"))
    steps = [step for step in journal.records if step.startswith(f"{name}/") and "episode-" in step]
    earlier = {s: e for s in steps if (e := journal.result(s)).outcome not in UNSCORED}
    first = sum(step.startswith(f"{name}/more/") for step in earlier)
    asked = sum(step.startswith(f"{name}/more/request-") for step in journal.records)
    batch = range(first, first + count)
    if asked > first:  # a person has yet to bring some of the last batch
        missing = next(k for k in range(asked) if f"{name}/more/episode-{k}" not in earlier)
        batch = range(min(missing, max(0, asked - count)), asked)
    policies = dict.fromkeys(batch, policy)
    new = context.episodes(f"{name}/more", policies, "evaluation", "evaluation_episodes")
    again = [f"{name}/more/episode-{k}" for k in batch]
    return new, [episode for step, episode in earlier.items() if step not in again]
