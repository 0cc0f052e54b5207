"""Dynamics that come from another engine than the env's own equations."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar, runtime_checkable

import numpy as np

from sim2real.domain import Parameter, Space
from sim2real.domain.space import Array
from sim2real.env.declarations import Action, State
from sim2real.env.tracing import Names, trace
from sim2real.graph import Graph
from sim2real.math import Value

if TYPE_CHECKING:
    from sim2real.env.definition import Env

Tie: TypeAlias = Callable[[Names], Mapping[str, Any]]
"""Parameters of an engine as functions of the env's own."""

Part = TypeVar("Part", Parameter, State, Action)


@runtime_checkable
class Physics(Protocol):
    """What an env asks of an `Mjcf` or a `Gym`. The simulators layer has an engine for each."""

    def complete(self, env: Env) -> Mapping[str, Any]:
        """New values for fields of `env`, such as its states. Completing twice changes nothing."""

    def trace(self, env: Env) -> dict[str, Graph]:
        """The graphs that take the place of `dynamics`."""

    def extras(self, env: Env) -> Mapping[str, Callable[[Names], Value]]:
        """Further signals for the task, each a function of the others."""

    def identity(self) -> Any:
        """JSON-like data that changes whenever the physics does."""

    def cautions(self, env: Env, space: Space) -> list[str]:
        """Warnings about the ranges of a study."""

    def check_replay(self) -> None:
        """Raise an `InputError` if the engine cannot be set to a recorded state."""


def overridden(found: Sequence[Part], given: Sequence[Part]) -> list[Part]:
    """What a model has, each replaced by the env's own of that name, and then the env's others."""
    return list({part.name: part for parts in (found, given) for part in parts}.values())


def trace_tie(tie: Tie | None, parameters: Sequence[Parameter]) -> dict[str, Graph]:
    """The graph `tie`, if there is one."""
    names = Names("parameter", [each.name for each in parameters])
    return {"tie": trace("tie", tie, names, outputs=None)} if tie else {}


def untied(tie: Tie | None, parameters: Sequence[Parameter]) -> list[Parameter]:
    """Less those that `tie` sets without reading them, since varying them would do nothing."""
    graphs = trace_tie(tie, parameters).values()
    tied = {name for graph in graphs for name in graph.outputs if name not in graph.reads}
    return [each for each in parameters if each.name not in tied]


def engine_values(env: Env, domains: Array) -> dict[str, Array]:
    """The columns of `domains` by name, and what the env's tie makes of them."""
    values = dict(zip(env.nominal, domains.T, strict=True))
    tied = env.graphs["tie"](values) if "tie" in env.graphs else {}
    return values | {name: np.broadcast_to(value, len(domains)) for name, value in tied.items()}
