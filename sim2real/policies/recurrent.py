"""Networks that remember: through their last few observations, a GRU, or both."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.errors import require
from sim2real.policies import views
from sim2real.policies.interface import Interface, Policy, as_only_variant
from sim2real.policies.layers import (
    Activation,
    Layer,
    Shapes,
    affine,
    check_network,
    count_weights,
    encode,
    unpack,
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Recurrent:
    """Dense layers, then a GRU of `memory` units if that is above 0, then a linear layer.

    It reads the last `history` values of (observation - offset) / scale, oldest first; the first of
    an episode stands in for earlier ones. Outputs and `weights` are as in a `Network`. The GRU is
    torch's, and counts as two layers: the three gates from its input, and those from its state.
    """

    interface: Interface
    hidden: tuple[int, ...]
    weights: Array = field(repr=False)
    offset: Array = field(repr=False)
    scale: Array = field(repr=False)
    activation: Activation = "tanh"
    history: int = 1
    memory: int = 0

    _repr_html_ = views.as_html

    def __post_init__(self) -> None:
        require(self.history >= 1 and self.memory >= 0, "history starts at 1, and memory at 0.")
        arrays = self.weights, len(self.interface.observations), self.offset, self.scale
        check_network(self.activation, self.shapes, *arrays)

    @classmethod
    def zeros(
        cls, env: Env | Interface, hidden: Sequence[int], history: int = 1, memory: int = 0
    ) -> Recurrent:
        """All weights 0 and no normalisation. Change it with `dataclasses.replace`."""
        interface = env if isinstance(env, Interface) else Interface.of(env)
        size = len(env.observations)
        weights = np.zeros(count_weights(_shapes(interface, hidden, history, memory)))
        arrays = weights, np.zeros(size), np.ones(size)
        return cls(interface, tuple(hidden), *arrays, history=history, memory=memory)

    @property
    def shapes(self) -> Shapes:
        return _shapes(self.interface, self.hidden, self.history, self.memory)

    def reset(self) -> None:
        self._own.reset()

    def __call__(self, observation: ArrayLike) -> Array:
        return as_only_variant(self._own, self.interface.read(observation))

    def variants(self, weights: Array) -> Policy:
        return _Running(self, unpack(np.asarray(weights, np.float32), self.shapes))

    @cached_property
    def _own(self) -> Policy:
        return self.variants(self.weights[None])


class _Running:
    def __init__(self, policy: Recurrent, layers: list[Layer]) -> None:
        self._policy, self._layers = policy, layers
        self._window: NDArray[np.float32] | None = None

    def reset(self) -> None:
        self._window = None

    def __call__(self, observation: Array) -> Array:
        policy, layers = self._policy, self._layers
        x = ((observation - policy.offset) / policy.scale).astype(np.float32)
        if self._window is None:
            self._window = np.tile(x, policy.history)
            self._state = np.zeros((*x.shape[:-1], policy.memory), np.float32)
        require(
            self._window.shape[:-1] == x.shape[:-1],
            "this policy remembers each episode. Call reset() before a batch of another size.",
        )
        self._window = np.concatenate([self._window[..., x.shape[-1] :], x], axis=-1)
        x = encode(self._window, layers[: len(policy.hidden)], policy.activation)
        if policy.memory:
            x = self._state = _gru(x, self._state, layers[-3], layers[-2])
        return policy.interface.from_outputs(affine(x, layers[-1]))


def _shapes(interface: Interface, hidden: Sequence[int], history: int, memory: int) -> Shapes:
    sizes = (len(interface.observations) * history, *hidden)
    gates = [(sizes[-1], 3 * memory), (memory, 3 * memory)] if memory else []
    return [*pairwise(sizes), *gates, (memory or sizes[-1], interface.outputs)]


def _gru(x: NDArray[Any], state: NDArray[Any], of_input: Layer, of_state: Layer) -> NDArray[Any]:
    a, b, size = affine(x, of_input), affine(state, of_state), state.shape[-1]
    gates = (1 + np.tanh((a[..., : 2 * size] + b[..., : 2 * size]) / 2)) / 2  # a safe sigmoid
    new = np.tanh(a[..., 2 * size :] + gates[..., :size] * b[..., 2 * size :])
    return new + gates[..., size:] * (state - new)
