"""The interface between an env and its dynamics, and its simplest case: equations."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeAlias, TypedDict, TypeVar

from sim2real.domain import Parameter, Space
from sim2real.domain.space import Array
from sim2real.env.declarations import Action, State
from sim2real.env.schema import EnvSchema
from sim2real.env.tracing import Names, trace
from sim2real.graph import Graph
from sim2real.math import Value

Tie: TypeAlias = Callable[[Names], Mapping[str, Any]]
"""Parameters of an engine as functions of the env's own."""

Part = TypeVar("Part", Parameter, State, Action)


class Scene(NamedTuple):
    """A model and a pose, from which a run can be rendered."""

    source: Path | str
    """An MJCF file, or its text."""
    qpos: Mapping[str, float]
    """The start pose, by signal."""


class Completion(TypedDict, total=False):
    """The fields of an env that its physics fills in."""

    parameters: Sequence[Parameter]
    states: Sequence[State]
    actions: Sequence[Action]
    substeps: int


class Physics(ABC):
    """An env's dynamics: `Equations`, an `Mjcf` or a `Gym`. The defaults suit equations."""

    label: ClassVar[str]
    """What a message calls it, such as "a Gymnasium env"."""
    engines: ClassVar[tuple[str, ...]]
    """The engines that can run it. The first is the reference, and runs it by default."""
    cheap: ClassVar[bool] = False
    """Whether a step costs so little that batches need no trimming."""
    draws_start: ClassVar[bool] = False
    """Whether the engine chooses an episode's start by itself."""

    @abstractmethod
    def trace(self, env: EnvSchema) -> dict[str, Graph]:
        """The graphs of `env` that the engines evaluate, by role."""

    def complete(self, env: EnvSchema) -> Completion:
        """New values for fields of `env`, such as its states. Completing twice changes nothing."""
        return {}

    def default_task(self, env: EnvSchema) -> Mapping[str, Callable[[Names], Any]]:
        """By role, such as "failure", the task functions for an env that gives none."""
        return {}

    def extras(self, env: EnvSchema) -> Mapping[str, Callable[[Names], Value]]:
        """Further signals for the task of `env`, each a function of the others."""
        return {}

    def sensors(self) -> Sequence[str]:
        """The outputs that the engine can add to an env's states, for a task to read as true."""
        return ()

    def detailed(self) -> "Physics | None":
        """The physics of the twin, if this is a simplified version of it."""
        return None

    def settled(self, env: EnvSchema, starts: Array) -> Array:
        """(n, states) `starts` of `env`, with the entries that depend on others made to fit."""
        return starts

    def unlogged(
        self, env: EnvSchema, states: Array, commands: Array, rate: float
    ) -> Mapping[str, Array]:
        """By name, the (rows,) hidden states of `env` that follow from a log at `rate` Hz alone.

        `states` is (rows, states). `commands` has one more row, first, from before the log.
        """
        return {}

    def estimated(self, env: EnvSchema) -> Sequence[str]:
        """The states of `env` that `unlogged` tells better than a simulation along the log."""
        return ()

    def digested(self, parameters: Sequence[Parameter]) -> Sequence[Parameter]:
        """An env's `parameters` as its digest lists them."""
        return parameters

    def identity(self) -> Any:
        """JSON-like data that changes whenever the physics does, or None if the graphs show it."""
        return None

    def files(self) -> list[Path]:
        """The model files that a worker needs beside the env's folder."""
        return []

    def cautions(self, env: EnvSchema, space: Space) -> list[str]:
        """Warnings about the ranges in `space`, over which a study varies `env`."""
        return []

    def check_replay(self) -> None:
        """Raise an `InputError` if the engine cannot be set to a recorded state."""
        return None

    def is_position(self, state: str) -> bool:
        """Whether a logged state counts as a position, and not as a sensor with its own unit."""
        return True

    def choices(self) -> Mapping[Action, tuple[float, ...]]:
        """The levels of the actions that the engine itself takes as discrete."""
        return {}

    def scene(self) -> Scene | None:
        """What is needed to render the robot without the env's code, if there is a model."""
        return None


@dataclass(frozen=True)
class Equations(Physics):
    """Dynamics as a function that gives the states' time derivatives; see `Env.dynamics`."""

    derivatives: Callable[[Names, Names], Any]

    label, engines, cheap = "equations", ("compiled",), True

    def trace(self, env: EnvSchema) -> dict[str, Graph]:
        integrals = [state.rate_of for state in env.states]
        outputs = [state.name for state in env.states if state.name not in integrals]
        return {"dynamics": env.trace_physics("dynamics", self.derivatives, outputs)}


def overridden(found: Sequence[Part], given: Sequence[Part]) -> list[Part]:
    """The parts `found` in a model, each replaced by a `given` namesake; then the other `given`."""
    return list({part.name: part for parts in (found, given) for part in parts}.values())


def trace_tie(tie: Tie | None, parameters: Sequence[Parameter]) -> Graph:
    """The graph of `tie`. Without one, it has no outputs."""
    names = Names("parameter", [each.name for each in parameters])
    return trace("tie", tie, names, outputs=None) if tie else Graph((), {})


def untied(tie: Tie | None, parameters: Sequence[Parameter]) -> list[Parameter]:
    """`parameters` less those that `tie` sets without reading, which no study could vary."""
    graph = trace_tie(tie, parameters)
    tied = graph.outputs.keys() - graph.reads
    return [each for each in parameters if each.name not in tied]
