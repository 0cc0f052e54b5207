"""The end of every run: the method's answer, and its verdict on fresh target episodes.

The episodes of the search took part in choosing the answer, so their returns are biased upward.
"""

from collections import Counter
from typing import Any

from sim2real.env.schema import nominal_point
from sim2real.episodes import summarise
from sim2real.errors import InputError, require
from sim2real.lab.context import RunContext
from sim2real.lab.lab import Answer, Lab, Method
from sim2real.policies import Policy
from sim2real.runs.journal import step_totals
from sim2real.targets.session import BudgetSpent


def final_answer(method: Method, lab: Lab) -> Answer:
    """The method's answer, or the last one that it reported if the budget runs out first."""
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
    return answer


def store_answer(context: RunContext, answer: Answer) -> str:
    """Make it the run's answer, and return the name under which the verdict's steps go.

    The name follows the policy, so that no episode repeats if a raised budget leaves it the answer.
    """
    context.set_answer(answer.policy, answer.kind, answer.distribution)
    context.warn_of_inference()
    name = f"verdict/{context.journal.digest(answer.policy)}"
    context.step(f"{name}/policy", lambda _: answer.policy, None, "decision")
    return name


def evaluate(
    lab: Lab, context: RunContext, name: str, answer: Answer, episodes: int, baseline: bool
) -> None:
    """Try the answer on the target, and with `baseline` the nominal policy, and finish the run.

    Each gets so many `episodes`, with the same goals. `name` is the result of `store_answer`.
    """
    verdict: dict[str, Any] = {}

    def run_episodes(key: str, label: str, batch: str, policy: Policy) -> None:
        if context.clears(f"the {label} verdict", policy):
            policies = dict.fromkeys(range(episodes), policy)
            tried = context.episodes(batch, policies, "verdict", "verdict_episodes")
            verdict[key] = summarise(tried)
        else:
            lab.warn(withheld_message(label))

    if episodes:
        run_episodes("policy", "final", name, answer.policy)
    if baseline and "policy" in verdict:
        nominal = lab.train("baseline", nominal_point(lab.env, lab.space))
        run_episodes("baseline", "nominal", "baseline", nominal.policy)
    context.progress.warn(*_cautions(verdict, context.journal.records))
    if not episodes:
        lab.warn("The final policy is untried on the target: verdict_episodes is 0.")
    context.progress.finish(verdict | {"verdict_step": name})


def robot_warnings(totals: Counter[str]) -> list[str]:
    """A sentence for each kind of mishap on a robot that the `step_totals` of a run shows."""
    sentences = {
        "broken_episodes": "{} episode(s) broke off. They are kept and counted, but not scored.",
        "redone_episodes": "{} episode(s) were redone. They are kept and counted, but not scored.",
        "withheld": "{} training(s) missed the threshold in simulation, so the robot did not get "
        'their policies. To allow those, set operator.unsolved = "send".',
        "missed_deadlines": "{} control step(s) missed their deadline. If that is many, close "
        "other programs or use a smaller policy.",
        "wall_steps": "A soft wall replaced the policy's command in {} step(s). Before you "
        "deploy an export, see that it lists the wall among its rules.",
    }
    return [text.format(f"{totals[key]:,}") for key, text in sentences.items() if totals[key]]


def withheld_message(label: str) -> str:
    """What to tell the user if the "final" or the "nominal" policy was not sent to the robot."""
    return (
        f"The {label} policy missed its threshold in simulation and was not sent to the "
        "robot. To send it, run the same command with --set operator.unsolved=send."
    )


def _cautions(verdict: dict[str, Any], records: dict[str, Any]) -> list[str]:
    """The warnings that follow from the verdict and from the journal's records."""
    totals, policy = step_totals(records), verdict.get("policy")
    cautions = robot_warnings(totals)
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
        return cautions
    if count := policy["failures"]:
        cautions.append(f"The final policy failed in {count} of its verdict episodes.")
    if "baseline" in verdict and policy["mean"] <= verdict["baseline"]["mean"]:
        cautions.append(
            "The final policy did no better on the target than the nominal one. Either there is no "
            "gap to close, or the parameters and ranges miss it."
        )
    return cautions
