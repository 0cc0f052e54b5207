"""Policies that are a vector of weights: networks and hand-written controllers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.errors import InputError, require, unknown
from sim2real.graph import Graph
from sim2real.math import Value, tanh

Activation: TypeAlias = Literal["softsign", "tanh"]

ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "softsign": lambda x: x / (1 + abs(x)),
    "tanh": tanh,
}


class Policy(Protocol):
    """Any batched callable with `reset`."""

    def reset(self) -> None: ...

    def __call__(self, observation: Any) -> Any:
        """(observations,) or (n, observations) in; (actions,) or (n, actions) out."""


@dataclass(frozen=True)
class Interface:
    """What a policy reads and writes, and how often."""

    observations: tuple[str, ...]
    actions: tuple[str, ...]
    units: tuple[str, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    incremental: tuple[bool, ...]
    rate: float

    @classmethod
    def of(cls, env: Env) -> Interface:
        columns = [(a.name, a.unit, *map(float, a.bounds), bool(a.increment)) for a in env.actions]
        names, units, low, high, incremental = zip(*columns, strict=True)
        return cls(env.observations, names, units, low, high, incremental, float(env.rate))

    def read(self, observation: ArrayLike) -> Array:
        array = np.asarray(observation, float)
        if array.shape[-1:] != (len(self.observations),):
            raise InputError(
                f"the policy reads {', '.join(self.observations)} along the last axis, "
                f"but the observation has shape {array.shape}."
            )
        return array

    def limit(self, action: Array) -> Array:
        return np.minimum(np.maximum(action, self.low), self.high)

    def check_fits(self, env: Env) -> None:
        theirs = Interface.of(env)
        for key in ("observations", "actions", "incremental", "rate"):
            made_for, found = getattr(self, key), getattr(theirs, key)
            require(
                made_for == found,
                f"the policy was made for {key} {made_for}, but this env has {found}. "
                "Use it with the env that it was trained on.",
            )


@dataclass(frozen=True, eq=False)
class Network:
    """A dense network, or with no hidden layer a linear law, on (observation - offset) / scale.

    Outputs of -1 and 1 stand for the action's limits. `weights` goes layer by layer and unit by
    unit: a unit's input weights, then its bias.
    """

    interface: Interface
    hidden: tuple[int, ...]
    weights: Array = field(repr=False)
    offset: Array = field(repr=False)
    scale: Array = field(repr=False)
    activation: Activation = "tanh"

    def __post_init__(self) -> None:
        require(self.activation in ACTIVATIONS, unknown("activation", self.activation, ACTIVATIONS))
        count, inputs = sum((n + 1) * m for n, m in pairwise(self.sizes)), self.sizes[0]
        require(np.shape(self.weights) == (count,), f"this network takes {count} weights.")
        require(
            np.shape(self.offset) == np.shape(self.scale) == (inputs,) and all(self.scale),
            f"offset and scale need {inputs} entries each, and no scale can be 0.",
        )

    @classmethod
    def zeros(cls, env: Env, hidden: Sequence[int] = ()) -> Network:
        """All weights 0 and no normalisation. Change it with `dataclasses.replace`."""
        sizes = (len(env.observations), *hidden, len(env.actions))
        weights = np.zeros(sum((n + 1) * m for n, m in pairwise(sizes)))
        return cls(Interface.of(env), tuple(hidden), weights, np.zeros(sizes[0]), np.ones(sizes[0]))

    @property
    def sizes(self) -> tuple[int, ...]:
        return (len(self.interface.observations), *self.hidden, len(self.interface.actions))

    def layers(self) -> Iterator[tuple[int, int, int]]:
        """For each layer: where its weights start, its inputs and its units."""
        start = 0
        for inputs, units in pairwise(self.sizes):
            yield start, inputs, units
            start += (inputs + 1) * units

    @cached_property
    def _matrices(self) -> list[tuple[Array, Array]]:
        blocks = [self.weights[i : i + (n + 1) * m].reshape(m, -1) for i, n, m in self.layers()]
        return [(block[:, :-1].T.copy(), block[:, -1].copy()) for block in blocks]

    @cached_property
    def output_map(self) -> tuple[Array, Array]:
        """The middle and the half-width of each action's limits."""
        low, high = np.array(self.interface.low), np.array(self.interface.high)
        return (high + low) / 2, (high - low) / 2

    def reset(self) -> None:
        """A network keeps nothing between steps."""

    def __call__(self, observation: ArrayLike) -> Array:
        x = (self.interface.read(observation) - self.offset) / self.scale
        for matrix, bias in self._matrices[:-1]:
            x = ACTIVATIONS[self.activation](x @ matrix + bias)
        (matrix, bias), (middle, reach) = self._matrices[-1], self.output_map
        return self.interface.limit(middle + reach * (x @ matrix + bias))


@dataclass(frozen=True, eq=False)
class Formula:
    """An env's hand-written controller as a graph, with its gains as the weights."""

    interface: Interface
    graph: Graph = field(repr=False)
    gains: tuple[str, ...]
    weights: Array

    def __post_init__(self) -> None:
        require(np.shape(self.weights) == (len(self.gains),), f"the weights are {self.gains}.")

    @classmethod
    def of(cls, env: Env, name: str) -> Formula:
        require(name in env.controllers, unknown("controller", name, env.controllers))
        gains = env.controllers[name].gains
        weights = np.array(list(gains.values()), float)
        return cls(Interface.of(env), env.graphs[f"controller {name}"], tuple(gains), weights)

    def reset(self) -> None:
        """A formula keeps nothing between steps."""

    def __call__(self, observation: ArrayLike) -> Array:
        array = self.interface.read(observation)
        names = (*self.interface.observations, *self.gains)
        values = dict(zip(names, (*np.moveaxis(array, -1, 0), *self.weights), strict=True))
        action = np.empty((*array.shape[:-1], len(self.interface.actions)))
        with np.errstate(all="ignore"):  # `where` computes the branch that it discards too
            for index, value in enumerate(self.graph(values).values()):
                action[..., index] = value
        return self.interface.limit(action)


Parametric: TypeAlias = Network | Formula
"""The policies that run inside the compiled kernel and have a file format."""
