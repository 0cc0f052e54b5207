"""Policies that are a vector of weights. Those defined here keep nothing between steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from operator import mul
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.env.levels import nearest
from sim2real.errors import require, unknown
from sim2real.graph import Graph, Tape
from sim2real.graph.scalar import scalar
from sim2real.math import Value, clip, tanh
from sim2real.policies import views
from sim2real.policies.interface import Interface, Policy, Stateless
from sim2real.policies.layers import (
    ACTIVATIONS,
    Activation,
    Layer,
    Shapes,
    affine,
    check_network,
    count_weights,
    encode,
    unpack,
)  # fmt: skip
from sim2real.policies.primitive import Primitive
from sim2real.policies.recurrent import Recurrent

UNROLLED = 300
"""A network with up to so many weights takes a single observation faster without NumPy."""


@dataclass(frozen=True, eq=False)
class Network:
    """A dense network, or with no hidden layer a linear law, on (observation - offset) / scale.

    Outputs of -1 and 1 stand for the action's limits; with `squash` they pass a tanh first.
    A discrete action has one output for each of its levels instead, and the highest wins.
    `weights` goes layer by layer and unit by unit: a unit's input weights, then its bias.
    With `clip`, the normalised observation is limited to ± that.
    """

    interface: Interface
    hidden: tuple[int, ...]
    weights: Array = field(repr=False)
    offset: Array = field(repr=False)
    scale: Array = field(repr=False)
    activation: Activation = "tanh"
    squash: bool = False
    clip: float | None = None

    _repr_html_ = views.as_html

    def __post_init__(self) -> None:
        arrays = self.weights, self.sizes[0], self.offset, self.scale
        check_network(self.activation, self.shapes, *arrays)
        require(self.clip is None or 0 < self.clip < np.inf, "clip must be finite and above 0.")

    @classmethod
    def zeros(cls, env: Env | Interface, hidden: Sequence[int] = ()) -> Network:
        """All weights 0 and no normalisation. Change it with `dataclasses.replace`."""
        interface = env if isinstance(env, Interface) else Interface.of(env)
        sizes = (len(env.observations), *hidden, interface.outputs)
        weights = np.zeros(count_weights(list(pairwise(sizes))))
        return cls(interface, tuple(hidden), weights, np.zeros(sizes[0]), np.ones(sizes[0]))

    @property
    def sizes(self) -> tuple[int, ...]:
        return (len(self.interface.observations), *self.hidden, self.interface.outputs)

    @property
    def shapes(self) -> Shapes:
        return list(pairwise(self.sizes))

    @property
    def output_map(self) -> tuple[Array, Array]:
        """The middle and the half-width of each action's limits."""
        return self.interface.output_map

    def layers(self) -> Iterator[tuple[int, int, int]]:
        """For each layer: where its weights start, its inputs and its units."""
        start = 0
        for inputs, units in pairwise(self.sizes):
            yield start, inputs, units
            start += (inputs + 1) * units

    def reset(self) -> None:
        """A network keeps nothing between steps."""

    def __call__(self, observation: ArrayLike) -> Array:
        array = self.interface.read(observation)
        if array.ndim == 1 and len(self.weights) <= UNROLLED:
            return self._single(array)
        return self._act(array, self._matrices)

    def variants(self, weights: Array) -> Policy:
        layers = unpack(np.asarray(weights, np.float32), self.shapes)
        return Stateless(lambda observation: self._act(observation, layers))

    @cached_property
    def _matrices(self) -> list[Layer]:
        layers = unpack(np.asarray(self.weights, float)[None], self.shapes)
        return [(matrix[0], bias[0, 0]) for matrix, bias in layers]

    @cached_property
    def _single(self) -> Callable[[Array], Array]:
        def outputs(x: list[Value]) -> list[Value]:
            x = [(each - a) / b for each, a, b in zip(x, self.offset, self.scale, strict=True)]
            x = [clip(each, -self.clip, self.clip) for each in x] if self.clip else x
            for k, (matrix, bias) in enumerate(self._matrices):
                x = [ACTIVATIONS[self.activation](each) for each in x] if k else x
                x = [sum(map(mul, x, column), b) for column, b in zip(matrix.T, bias, strict=True)]
            if self.interface.levels:
                return self.interface.decode(x, self.squash)
            x = [tanh(each) for each in x] if self.squash else x
            return [a + b * each for each, a, b in zip(x, *self.output_map, strict=True)]

        return _unrolled(self.interface, outputs)

    def _act(self, observation: Array, layers: list[Layer]) -> Array:
        x = ((observation - self.offset) / self.scale).astype(layers[0][0].dtype, copy=False)
        x = np.clip(x, -self.clip, self.clip) if self.clip else x
        output = affine(encode(x, layers[:-1], self.activation), layers[-1])
        return self.interface.from_outputs(output, self.squash)


@dataclass(frozen=True, eq=False)
class Formula:
    """An env's hand-written controller as a graph, with its gains as the weights."""

    interface: Interface
    graph: Graph = field(repr=False)
    gains: tuple[str, ...]
    weights: Array

    _repr_html_ = views.as_html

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
        return self._single(array) if array.ndim == 1 else self._act(array, self.weights)

    @cached_property
    def _single(self) -> Callable[[Array], Array]:
        def outputs(x: list[Value]) -> list[Value]:
            names = (*self.interface.observations, *self.gains)
            return list(self.graph(dict(zip(names, (*x, *self.weights), strict=True))).values())

        return _unrolled(self.interface, outputs)

    def variants(self, weights: Array) -> Policy:
        gains = np.asarray(weights, float).T[..., None]
        return Stateless(lambda observation: self._act(observation, gains))

    def _act(self, array: Array, gains: Array) -> Array:
        names = (*self.interface.observations, *self.gains)
        values = dict(zip(names, (*np.moveaxis(array, -1, 0), *gains), strict=True))
        action = np.empty((*array.shape[:-1], len(self.interface.actions)))
        with np.errstate(all="ignore"):  # `where` computes the branch that it discards too
            for index, value in enumerate(self.graph(values).values()):
                action[..., index] = value
        return self.interface.limit(action)


def _unrolled(
    interface: Interface, outputs: Callable[[list[Value]], list[Value]]
) -> Callable[[Array], Array]:
    """For one observation, as on a robot, where NumPy's overhead would be most of the work."""
    tape, names = Tape(), interface.observations
    tape.limit *= 2  # a controller may have used up its own
    with np.errstate(all="ignore"):
        values = outputs([tape.add("read", name) for name in names])
    inside = zip(map(clip, values, interface.low, interface.high), interface.heads, strict=True)
    limited = [nearest(tape.lift(x), levels) if levels else x for x, (_, levels) in inside]
    function = scalar(tape.graph(dict(zip(interface.actions, limited, strict=True))))
    return lambda x: np.array(function(dict(zip(names, x.tolist(), strict=False))))


Parametric: TypeAlias = Network | Formula | Recurrent | Primitive
"""The policies that have a file format, an `interface` and `weights`.

`variants(weights)` takes k rows of weights and makes a policy with a state of its own, from
(k, n, observations) to (k, n, actions).
"""
