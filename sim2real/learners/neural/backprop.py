"""Dense layers, run and differentiated in NumPy.

On networks this small, torch spends two thirds of its time on bookkeeping.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim2real.networks.activations import ACTIVATIONS, LINEAR, ActivationFunction
from sim2real.networks.backend import Layer
from sim2real.networks.forward import feedforward

RELU, ELU = ACTIVATIONS["relu"], ACTIVATIONS["elu"]


class Backprop:
    """One pass of (n, inputs) `x` through `layers`, with the `activation` after all but the last.

    It is a `DenseBackend` that remembers what each layer read.

    Attributes:
        inputs: Each layer's (n, inputs).
        outputs: The last layer's (n, outputs).
    """

    def __init__(self, layers: Sequence[Layer], activation: str, x: NDArray[Any]) -> None:
        self._layers, self._activation = layers, ACTIVATIONS[activation]
        self.inputs: list[NDArray[Any]] = []
        self.outputs: NDArray[Any] = feedforward(self, x, layers, activation)

    def affine(self, x: NDArray[Any], layer: Layer, activation: ActivationFunction = LINEAR) -> Any:
        self.inputs.append(x)
        y = x @ layer[0]
        y += layer[1]
        # NumPy's `maximum` and `minimum` against a number take three times as long as `clip`.
        if activation is RELU:
            return y.clip(0, np.inf, out=y)
        if activation is ELU:
            below = y.clip(-np.inf, 0)
            np.exp(below, out=below)
            below -= 1
            return np.maximum(y, below, out=y)
        return activation.function(y)

    def backward(self, gradient: NDArray[Any], into: Sequence[Layer]) -> None:
        """Write each layer's gradient `into` arrays of its shapes, given that of the outputs."""
        ones = np.ones(len(gradient), gradient.dtype)
        for depth, (of_matrix, of_bias) in reversed(list(enumerate(into))):
            np.matmul(gradient.T, self.inputs[depth], out=of_matrix.T)
            np.matmul(ones, gradient, out=of_bias)
            if depth:
                gradient = np.dot(gradient, self._layers[depth][0].T)
                gradient *= self._slope(self.inputs[depth])

    def _slope(self, y: NDArray[Any]) -> Any:
        if self._activation is not ELU:
            return self._activation.slope(y)
        slope = y.clip(-np.inf, 0)
        slope += 1
        return slope
