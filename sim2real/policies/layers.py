"""Dense layers in NumPy, for k sets of weights at once."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sim2real.domain.space import Array
from sim2real.errors import require, unknown
from sim2real.math import Value, exp, maximum, minimum, tanh

Activation: TypeAlias = Literal["softsign", "tanh", "relu", "elu"]

ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "softsign": lambda x: x / (1 + abs(x)),
    "tanh": tanh,
    "relu": lambda x: maximum(x, 0),
    "elu": lambda x: maximum(x, 0) + (exp(minimum(x, 0)) - 1),
}

Shapes: TypeAlias = Sequence[tuple[int, int]]
"""The inputs and the units of each layer."""

Layer: TypeAlias = tuple[NDArray[Any], NDArray[Any]]
"""(k, inputs, units) matrices and (k, 1, units) biases."""


def count_weights(shapes: Shapes) -> int:
    return sum((inputs + 1) * units for inputs, units in shapes)


def unpack(weights: NDArray[Any], shapes: Shapes) -> list[Layer]:
    """Each of k rows goes layer by layer and unit by unit: its input weights, then its bias."""
    layers, start = [], 0
    for inputs, units in shapes:
        end = start + (inputs + 1) * units
        block = weights[:, start:end].reshape(-1, units, inputs + 1).transpose(0, 2, 1)
        layers.append((block[:, :-1].copy(), block[:, -1:].copy()))
        start = end
    return layers


def affine(x: NDArray[Any], layer: Layer) -> NDArray[Any]:
    result = x @ layer[0]
    result += layer[1]
    return result


def encode(x: NDArray[Any], layers: Sequence[Layer], activation: str) -> NDArray[Any]:
    for layer in layers:
        x = ACTIVATIONS[activation](affine(x, layer))
    return x


def check_network(
    activation: str, shapes: Shapes, weights: Array, inputs: int, offset: Array, scale: Array
) -> None:
    require(activation in ACTIVATIONS, unknown("activation", activation, ACTIVATIONS))
    count = count_weights(shapes)
    require(np.shape(weights) == (count,), f"this network takes {count} weights.")
    require(
        np.shape(offset) == np.shape(scale) == (inputs,) and all(scale),
        f"offset and scale need {inputs} entries each, and no scale can be 0.",
    )
