"""Dynamics that come from another engine than the env's own equations."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, runtime_checkable

from sim2real.domain import Parameter, Space
from sim2real.env.declarations import Action, State
from sim2real.env.tracing import Names
from sim2real.graph import Graph
from sim2real.math import Value

if TYPE_CHECKING:
    from sim2real.env.definition import Env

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
    return list({part.name: part for part in [*found, *given]}.values())
