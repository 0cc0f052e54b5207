"""What an exported file takes and gives, and what it leaves to its user."""

from collections.abc import Mapping
from math import inf
from typing import Any, NotRequired, TypedDict

from sim2real.env import Action
from sim2real.export.deployment import DeploymentSpec
from sim2real.export.tape import ExportTape
from sim2real.policies import Interface


class Port(TypedDict, total=False):
    """One input or output of an exported step. All have a `size` and a `meaning`."""

    size: int
    meaning: str
    names: list[str]
    """Those of its entries. The state and `beyond` have none."""
    units: list[str]
    rows: int
    """For the readings: how many rows of them one step takes."""
    limits: list[dict[str, Any]]
    """For the action and the command: each entry's options, as an `Action` names them."""


class Description(TypedDict):
    """An exported file. An ONNX model holds this as JSON, and a C file as its opening comment."""

    format: str
    policy: str
    """The name of the policy's class."""
    raw: bool
    dtype: str
    rate: float
    """Control steps per second, in Hz."""
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    rules: NotRequired[list[str]]
    """A sentence for each soft wall and state limit that the file applies, if it applies any."""
    left_out: list[str]
    """Sentences on what the caller has to do."""


def ports(
    tape: ExportTape, interface: Interface, spec: DeploymentSpec | None
) -> list[dict[str, Port]]:
    """The inputs and the outputs of a recorded step, each by name."""
    known = _known_ports(interface, spec)
    return [
        {name: Port(size=tape.size(value)) | known[name] for name, value in side.items()}
        for side in (tape.inputs, tape.outputs)
    ]


def _known_ports(interface: Interface, spec: DeploymentSpec | None) -> dict[str, Port]:
    names = interface.observations
    units = spec.observation_units if spec else [""] * len(names)
    ends = zip(interface.low, interface.high, interface.incremental, interface.heads, strict=True)
    limits = [{"low": a, "high": b, "incremental": c} | _levels(d) for a, b, c, (_, d) in ends]
    actions = dict(zip(interface.actions, interface.units, strict=True))
    known: dict[str, Port] = {
        "observation": _named("What the policy sees.", dict(zip(names, units, strict=True))),
        "action": _named("What the policy asks for: a change, where it is incremental.", actions)
        | {"limits": limits},
        "state": {"meaning": "Zeros at the start of an episode, and then the last next_state."},
        "next_state": {"meaning": "The state for the next step."},
        "beyond": {
            "meaning": "1 once a state limit has been left, and else 0. End the episode then. "
            'Meanwhile command is the safe one; where that is "hold" or "stop" it is the last '
            'one, and for "stop" you must stop the robot yourself.'
        },
    }
    if spec is None:
        return known
    rows, meaning = spec.readings_per_step, "What the robot measures now."
    if rows > 1:
        meaning = (
            f"The {rows} rows of readings taken at {rows * spec.rate:g} Hz since the last step, "
            "one after another and oldest first. In the first step, repeat the present row."
        )
    applied = "any walls, increments" if spec.rules.walls else "increments"
    return known | {
        "readings": _named(meaning, spec.readings) | {"rows": rows},
        "inputs": _named("The known values of this step, such as a goal.", spec.inputs),
        "command": _named(f"What to send: the action after {applied} and slew limits.", actions)
        | {"limits": [_limits(action) | _levels(action.choices) for action in spec.actions]},
    }


def _named(meaning: str, units: Mapping[str, str]) -> Port:
    return {"meaning": meaning, "names": list(units), "units": list(units.values())}


def _levels(levels: tuple[float, ...]) -> dict[str, Any]:
    return {"levels": list(levels)} if levels else {}


def _limits(action: Action) -> dict[str, Any]:
    keys = ("low", "high", "increment", "slew", "initial", "safe")
    values = {key: getattr(action, key) for key in keys}
    return {
        key: value if isinstance(value, str) else None if value in (None, inf) else float(value)
        for key, value in values.items()
    }


def unapplied(spec: DeploymentSpec, raw: bool) -> str | None:
    """What to say of the rules that an export cannot apply, if there are any."""
    if not (hidden := spec.rules.signals - spec.applied(raw).signals):
        return None
    return (
        f"The observation does not hold {', '.join(sorted(hidden))}, so this file lacks rules that "
        "the policy was trained under. Export with --raw, or apply them yourself: "
        + " ".join(spec.rules.reading(hidden).sentences())
    )


def left_out(spec: DeploymentSpec | None, raw: bool, format: str) -> list[str]:
    """Sentences on what an export does not do."""
    sentences = []
    if spec is None:
        sentences.append(
            "The env is not known, so there is no command: add up incremental actions, apply slew "
            "limits and send what is safe yourself. Compute the observation as the env does."
        )
    elif not raw:
        graph = spec.observation
        if any(graph.nodes[index][0] != "read" for index in graph.outputs.values()):
            sentences.append("The observation's formulas are left out. A raw export has them.")
        if spec.memory:
            kept = ", ".join(spec.memory["memory"].outputs)
            sentences.append(f"The env's memory ({kept}) is left out. A raw export has it.")
        if spec.derived:
            sentences.append(
                f"The velocity filter is left out. It is s / ({spec.lag:g} s + 1) by backward "
                f"differences at {spec.rate * spec.readings_per_step:g} Hz, starts at 0, and "
                f"gives {', '.join(spec.derived)}. A raw export has it."
            )
    if format == "onnx":
        sentences.append("Nothing guards against NaN: check that inputs and outputs are finite.")
    if spec and spec.rules:
        return [
            *filter(None, [unapplied(spec, raw)]),
            *sentences,
            "Timing, calibration, the env's failure test and the safe command at the end of an "
            "episode are left to the caller. So is any change to the walls and state limits since "
            "training began.",
        ]
    return [
        *sentences,
        "Timing, calibration, walls and limits on states, the env's failure test and the safe "
        "command at the end of an episode are left to the caller.",
    ]
