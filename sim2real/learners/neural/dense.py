"""Dense torch layers, run and differentiated in NumPy on views of their own memory.

On networks this small, torch spends two thirds of its time on bookkeeping.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from sim2real.policies.layers import ACTIVATIONS, affine

Floats: TypeAlias = NDArray[Any]

_SLOPES: dict[str, Callable[[Floats], Floats]] = {
    "softsign": lambda y: np.square(1 - abs(y)),
    "tanh": lambda y: 1 - np.square(y),
    "relu": lambda y: y > 0,
    "elu": lambda y: np.minimum(y, 0) + 1,
}
"""Each activation's derivative, from its output."""


class Dense:
    """The linear layers of `modules`, with the `activation` after all but the last.

    Make it after any `Optimiser` of theirs, which moves their weights.
    """

    def __init__(self, modules: Iterable[nn.Module], activation: str) -> None:
        self._linears = [
            each for m in modules for each in m.modules() if isinstance(each, nn.Linear)
        ]
        self._layers = [
            (m.weight.detach().numpy().T, m.bias.detach().numpy()) for m in self._linears
        ]
        self._activation = activation

    @cached_property
    def _gradients(self) -> list[list[Floats]]:
        return [[cast(Tensor, part.grad).numpy() for part in m.parameters()] for m in self._linears]

    def forward(self, x: Floats) -> list[Floats]:
        """The (n, units) input of each layer, and then the output of the last."""
        values = [x]
        for layer in self._layers[:-1]:
            values.append(ACTIVATIONS[self._activation](affine(values[-1], layer)))
        return [*values, affine(values[-1], self._layers[-1])]

    def backward(self, values: list[Floats], slope: Floats) -> None:
        """Set each layer's `grad`, given `forward`'s values and the loss's slope at the output."""
        ones = np.ones(len(slope), slope.dtype)
        for depth, (of_matrix, of_bias) in reversed(list(enumerate(self._gradients))):
            np.dot(slope.T, values[depth], out=of_matrix)
            np.dot(ones, slope, out=of_bias)
            if depth:
                slope = np.dot(slope, self._layers[depth][0].T)
                slope *= _SLOPES[self._activation](values[depth])
