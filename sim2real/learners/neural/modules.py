"""A policy's network in torch, and its weights in the order that policies keep them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sim2real.domain.space import Array
from sim2real.errors import InputError
from sim2real.learners.collector import Mask
from sim2real.learners.neural.moments import Normaliser
from sim2real.networks.activations import LINEAR, ActivationFunction
from sim2real.networks.forward import encode
from sim2real.policies.neural import NeuralPolicy


def find_device(name: str) -> torch.device:
    """The torch device of this name, or an `InputError` if a tensor cannot go there and back."""
    try:
        return torch.ones(1, device=name).add(1).cpu().to(name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        raise InputError(
            f'torch cannot use the device {name!r} here ({reason}). Set device = "cpu", or '
            "install a build of torch for that device."
        ) from None


def linear(inputs: int, units: int, gain: float) -> nn.Linear:
    """A layer with an orthogonal matrix times `gain`, and biases of 0."""
    layer = nn.Linear(inputs, units)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


class Encoder(nn.ModuleList):
    """Dense layers between these `sizes`. It is the `DenseBackend` for torch's tensors."""

    def __init__(self, sizes: Sequence[int], activation: str) -> None:
        super().__init__(linear(n, m, 2**0.5) for n, m in pairwise(sizes))
        self._activation = activation

    def affine(self, x: Tensor, layer: nn.Linear, activation: ActivationFunction = LINEAR) -> Any:
        return getattr(nn.functional, activation.module.lower())(layer(x))

    def forward(self, x: Tensor) -> Tensor:
        return encode(self, x, self, self._activation)


class Body(nn.Module):
    """An encoder, then a GRU if `memory` is above 0. Heads read its `size` features.

    The GRU is torch's fused cell, which trains faster than `networks.forward.gru` and computes the
    same function.
    """

    def __init__(self, inputs: int, hidden: Sequence[int], activation: str, memory: int) -> None:
        super().__init__()
        sizes = (inputs, *hidden)
        self.encoder, self.size = Encoder(sizes, activation), memory or sizes[-1]
        self.memory = nn.GRUCell(sizes[-1], memory) if memory else None

    @property
    def parts(self) -> dict[str, nn.Module | None]:
        """The modules by their names in a study file."""
        return {"encoder": self.encoder, "memory": self.memory}

    def step(self, x: Tensor, previous: Tensor) -> Tensor:
        """The features of (n, inputs), given those of the step before: they are the GRU's state."""
        x = self.encoder(x)
        return x if self.memory is None else self.memory(x, previous)

    def forward(self, x: Tensor, previous: Tensor, first: Tensor) -> Tensor:
        """The features of (steps, n, inputs), in which `first` marks the starts of episodes."""
        x = self.encoder(x)
        if self.memory is None:
            return x
        states = []
        for row, keep in zip(x, ~first[..., None], strict=True):
            previous = self.memory(row, previous * keep)
            states.append(previous)
        return torch.stack(states)


class PolicyModule(nn.Module):
    """The normaliser, the body and the head of `template` in torch, with fresh weights.

    `gain` is that of the head's first weights. Observations come as a `Collector` gives them, with
    their history side by side.
    """

    def __init__(self, template: NeuralPolicy, device: str, gain: float) -> None:
        super().__init__()
        self.template = template
        self.architecture = shape = template.architecture
        self.inputs, self.device = shape.observations * shape.history, find_device(device)
        self.body = Body(self.inputs, shape.hidden, shape.activation, shape.memory)
        self.head = linear(self.body.size, shape.outputs, gain)
        self.normaliser = Normaliser(template.offset, template.scale, shape.history, shape.clip)

    def tensor(self, array: NDArray[Any]) -> Tensor:
        """An array on the device, as booleans or float32."""
        kind = torch.bool if array.dtype == bool else torch.float32
        return torch.as_tensor(array, dtype=kind, device=self.device)

    def normalised(self, observations: Array) -> Tensor:
        """The body's (..., inputs) for as many entries of raw observations."""
        return self.tensor(self.normaliser(observations))

    def advance(self, inputs: Tensor, first: Mask, previous: Tensor) -> Tensor:
        """The features of one step in each lane, given those of the step before."""
        if self.architecture.memory:
            previous = previous * self.tensor(~first[:, None])
        return self.body.step(inputs, previous)

    def policy(self) -> NeuralPolicy:
        """The template with this module's weights and normaliser."""
        blocks = [torch.column_stack(layer).flatten() for layer in self._layers()]
        weights = np.asarray(torch.cat(blocks).detach().cpu().numpy(), float)
        offset, scale = self.normaliser.offset, self.normaliser.scale
        return replace(self.template, weights=weights, offset=offset, scale=scale)

    @torch.no_grad()
    def load(self, policy: NeuralPolicy) -> None:
        """Take over the weights and the normaliser of a policy of the template's shape."""
        self.normaliser.set(policy.offset, policy.scale)
        layers = self.architecture.unpack(np.asarray(policy.weights))
        for (matrix, bias), layer in zip(self._layers(), layers, strict=True):
            matrix.copy_(self.tensor(layer[0].T))
            bias.copy_(self.tensor(layer[1]))

    def _layers(self) -> Iterator[tuple[Any, Any]]:
        """Each layer's (units, inputs) matrix and its bias."""
        yield from ((each.weight, each.bias) for each in self.body.encoder)
        if gru := self.body.memory:
            yield from ((gru.weight_ih, gru.bias_ih), (gru.weight_hh, gru.bias_hh))
        yield self.head.weight, self.head.bias
