"""The JSON files that say what a run is and which steps it has done.

A run holds JSON and npz files, each replaced atomically. Nothing is pickled.
"""

from typing import Any, NotRequired, TypedDict


class Engine(TypedDict):
    """What simulated, and how closely it follows MuJoCo."""

    name: str
    """`compiled`, `mujoco` or `gymnasium`."""
    reason: str | None
    """Why it is not compiled."""
    disagreement: float | None
    """The median, over windows of 0.5 s, of the largest error of a joint position against MuJoCo,
    in rad or m. Null if there was nothing to compare."""
    policy_disagreement: NotRequired[float | None]
    """The same on the final policy's motions. Only the summary of a finished run of a compiled
    model has it."""
    warning: str | None
    """A disagreement as a sentence. It is among the summary's `warnings` too."""


class Manifest(TypedDict, total=False):
    """`run.json`, which is `Run.provenance`: what was run, and with which libraries.

    Runs of older releases may lack `command`, `engine`, `nominal`, `wiring` and `scene`.
    """

    format: int
    """The version of the run format, now 1. A run in a newer format is refused."""
    created: str
    """When the run first started, in ISO 8601 and UTC."""
    command: str
    """`run`, `identify`, `compare` or `record`. Without this field it is `run`."""
    study: dict[str, Any]
    """The study file's tables, with overrides applied and every default filled in."""
    base: str
    """The folder that the study's paths start from."""
    base_from_run: str
    """The same folder relative to the run, which finds it after both have moved."""
    identity: dict[str, Any]
    """The settings that must stay the same on resuming, by dotted key. `rules` has the `walls` and
    state `limits` that the run began with, if any. Its simulator, twin and exports keep them."""
    env: dict[str, Any]
    """A digest of each part of the env. These must stay the same too."""
    engine: Engine | None
    """The engine that the run began on, and stays on. Null for `record`."""
    space: list[dict[str, Any]]
    """The uncertain parameters in order, each with the fields of a `Range`: `name`, `low`, `high`,
    `scale` and `unit`."""
    nominal: dict[str, float]
    """The nominal value of each uncertain parameter, in its own unit."""
    wiring: dict[str, Any]
    """What an export needs of the env: its readings, inputs, observation, actions and rules."""
    scene: dict[str, Any]
    """What plots need of the env: the `units` of its signals, and any `drawing` or MJCF `model`."""
    versions: list[dict[str, str]]
    """The versions of the libraries, and the platform, of each set-up that worked on the run."""


class StepRecord(TypedDict):
    """`journal/<step>.json`: a finished step. It is written after the step's other files."""

    number: int
    """Its place in the order in which the steps ran, from 0."""
    kind: str
    """`training`, `withheld`, `decision`, or for one target episode `target_episodes`,
    `verdict_episodes` or `evaluation_episodes`."""
    inputs: dict[str, str]
    """A digest of each input. A resumed run that gives the step other inputs is refused."""
    seconds: float
    """How long it took."""
    counts: dict[str, int]
    """What it adds to the run's totals, such as `simulated_steps`."""
    value: Any
    """Its result. `{"$stored": ..., "file": ...}` points to `episodes/<step>.npz`,
    `policies/<step>.npz` or `arrays/<step>.npz`, which holds any other array as `values`. A
    training's `terms` and `state` are a file each, whose header `names` its `values`, `values.1`
    and so on. A step's further files end in `.1.npz`, `.2.npz` and so on. A number that is not
    finite is `{"$stored": "number", "text": ...}`."""


class AttemptHeader(TypedDict):
    """The first line of `attempts/<step>.tape`, a robot's episode until the journal has it.

    The second line has the names of the columns, and rows of little-endian float64 follow. A
    `.json` beside the file marks the episode's end, and counts its `rows`.
    """

    step: str
    """The step that the attempt becomes if it is kept."""
    kind: str
    """That step's kind, which says what the attempt counts towards."""
    policy: str
    """The digest of the policy that acts."""
