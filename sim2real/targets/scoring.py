"""Where a target's returns come from, for a task that may read the true state."""

from typing import Any, Literal, TypedDict

from sim2real.env import Env
from sim2real.env.truth import unknown, unmeasured
from sim2real.errors import require
from sim2real.targets import kinds
from sim2real.targets.held_out import HeldOut

_SOURCES = {
    "simulator": "the twin",
    "readings": "what the robot measures",
    "person": "a person",
    "target": "the target itself",
}
_REMEDY = "Measure that, or have a person give each return with operator.score = true."


class Scoring(TypedDict):
    """Where the returns of target episodes come from."""

    source: Literal["simulator", "readings", "person", "target"]
    """The twin, with its true state; a robot's readings or its logs; a person; or a target that
    runs and scores its episodes by itself."""
    left_out: list[str]
    """The terms of the reward that readings cannot give, and `success` or `failure` if they
    cannot give all of those. It is empty for a twin."""
    unmeasured: list[str]
    """The true states that the task reads, and that a robot neither measures nor derives."""


def scoring(env: Env, target: Any, by_person: bool) -> Scoring:
    """How `target` is scored. `by_person` is the study's `operator.score`."""
    missing, measured = unmeasured(env, env.graphs), env.as_measured()
    if isinstance(target, HeldOut):
        return Scoring(source="simulator", left_out=[], unmeasured=missing)
    if not kinds.is_driven(target):
        return Scoring(source="target", left_out=[], unmeasured=missing)
    left_out = [term for term in env.terms if term not in measured.terms]
    left_out += ["success"] * ("success" in env.graphs and "success" not in measured.graphs)
    left_out += ["failure"] * (not unknown(env, env.graphs).isdisjoint(env.graphs["failure"].reads))
    source: Any = "person" if by_person else "readings"
    return Scoring(source=source, left_out=left_out, unmeasured=missing)


def check_return(env: Env, found: Scoring) -> None:
    """Raise an `InputError` if readings are to give the return, and no part of it is left."""
    if found["source"] == "readings" and env.graphs["reward"].reads:
        require(
            env.as_measured().graphs["reward"].reads,
            "a robot cannot give a return, since all of the reward needs "
            f"{', '.join(found['unmeasured'])}. {_REMEDY}",
        )


def describe(found: Scoring) -> str:
    """A sentence on it."""
    sentence = f"Returns come from {_SOURCES[found['source']]}."
    if found["source"] == "simulator" and found["unmeasured"]:
        sentence += f" The task reads {', '.join(found['unmeasured'])}, which a robot would lack."
    return sentence


def caution(found: Scoring) -> str | None:
    """A warning if the robot's episodes are judged by less than those in simulation."""
    if not found["left_out"]:
        return None
    lead = (
        f"The robot does not measure {', '.join(found['unmeasured'])}, so its episodes are judged "
        f"without the parts that need them: {', '.join(found['left_out'])}."
    )
    if "failure" in found["left_out"]:
        lead += " The policy keeps running after a failure that no reading shows."
    if found["source"] == "person" or set(found["left_out"]) <= {"success", "failure"}:
        return lead
    return f"{lead} Such returns differ from simulated ones, and can mislead a search. {_REMEDY}"
