"""What the kernel asks of an env's dynamics, and the variables that they share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from sim2real.env import Env
from sim2real.math import Value
from sim2real.simulators.compiled.program import Program, Variable

Variables: TypeAlias = Mapping[str, Variable]


@dataclass(frozen=True)
class Context:
    code: Program
    env: Env
    state: Variables
    """The true states."""
    parameters: Mapping[str, Value]
    timestep: Value
    """The length of a substep in seconds."""
    status: Variable
    """0 while a lane's episode goes on."""


class Dynamics(Protocol):
    """It is made from a `Context`, and each method writes statements onto that program."""

    def begin(self) -> None:
        """Complete an episode's first state."""

    def advance(self, drive: Mapping[str, Value]) -> None:
        """Move the states on by a substep, under the applied actions and the inputs."""

    def refresh(self) -> None:
        """Bring the states that follow from the others up to date, before they are read."""


def values(variables: Variables, names: Iterable[str] | None = None) -> dict[str, Value]:
    return {name: variables[name].get() for name in (variables if names is None else names)}


def assign(variables: Variables, new: Mapping[str, Value]) -> None:
    for name, value in new.items():
        variables[name].set(value)
