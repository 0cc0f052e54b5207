"""Running any method to its end, and judging its answer on episodes that chose nothing."""

from typing import Any

from sim2real.env.patterns import nominal_point
from sim2real.episodes import Episode, summarise
from sim2real.errors import InputError, require
from sim2real.methods import Method
from sim2real.methods.bench import Bench
from sim2real.methods.lab import Answer, BudgetSpent, Lab
from sim2real.runs.journal import tally
from sim2real.runs.reader import read_progress


def conclude(method: Method, lab: Lab, bench: Bench, episodes: int, baseline: bool) -> None:
    try:
        answer: Answer | None = method.search(lab)
    except BudgetSpent:
        answer = lab.best
        require(
            answer, "the budget ran out before the method reported a policy. Raise target.episodes."
        )
        lab.warn(
            "The budget ran out in mid-iteration; the answer is the best policy reported by then."
        )
    if not isinstance(answer, Answer):
        raise InputError("a method's `search` must return a sim2real.methods.Answer.")
    bench.progress.set_answer(answer.policy, answer.kind, answer.distribution)

    # Named after the policy: if it is still the answer under a raised budget, no episode repeats.
    name = f"verdict/{bench.journal.digest(answer.policy)}"
    lab.step(f"{name}/policy", lambda _: answer.policy)
    policies = {"policy": (name, answer.policy)} if episodes else {}
    if baseline and episodes:
        policies["baseline"] = (
            "baseline",
            lab.train("baseline", nominal_point(lab.env, lab.space)).policy,
        )
    verdict = {
        role: summarise(
            [
                bench.episode(prefix, k, policy, "verdict", "verdict_episodes")
                for k in range(episodes)
            ]
        )
        for role, (prefix, policy) in policies.items()
    }
    for text in _cautions(verdict, bench.journal.records):
        lab.warn(text)
    bench.progress.finish(verdict | {"verdict_step": name})


def evaluate_further(bench: Bench, count: int) -> tuple[list[Episode], list[Episode]]:
    """`count` new episodes of a finished run's answer, and those that judged it before."""
    journal, progress = bench.journal, read_progress(bench.journal.folder)
    require(
        progress["finished"],
        f"{journal.folder} has no answer yet. Finish it with the command that started it.",
    )
    name = progress["verdict_step"]
    policy = journal.result(f"{name}/policy")
    earlier = [
        step for step in journal.records if step.startswith(f"{name}/") and "episode-" in step
    ]
    first = sum(step.startswith(f"{name}/more/") for step in earlier)
    new = [
        bench.episode(f"{name}/more", k, policy, "evaluation", "evaluation_episodes")
        for k in range(first, first + count)
    ]
    return new, [journal.result(step) for step in earlier]


def _cautions(verdict: dict[str, Any], records: dict[str, Any]) -> list[str]:
    totals, policy, cautions = tally(records), verdict.get("policy"), []
    if count := totals["diverged_episodes"]:
        cautions.append(
            f"{count:,} simulated episodes diverged and count as failed. Raise the env's substeps, "
            "narrow the ranges, or look for a division by zero in the env."
        )
    if count := totals["diverged_target_episodes"]:
        cautions.append(f"{count:,} target episodes diverged and count as failed.")
    solved = {
        record["value"]["solved"]
        for name, record in records.items()
        if record["kind"] == "training" and name != "baseline/train"
    }
    if solved == {False}:
        cautions.append(
            "No training reached the learner's threshold in simulation. Let it train for longer, "
            "narrow the ranges, or lower the threshold."
        )
    if policy is None:
        return [*cautions, "The final policy is untried on the target: verdict_episodes is 0."]
    if count := policy["failures"]:
        cautions.append(f"The final policy failed in {count} of its verdict episodes.")
    if "baseline" in verdict and policy["mean"] <= verdict["baseline"]["mean"]:
        cautions.append(
            "The final policy did no better on the target than the nominal one. Either there is no "
            "gap to close, or the parameters and ranges miss it."
        )
    return cautions
