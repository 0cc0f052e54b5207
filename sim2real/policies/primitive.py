"""A movement primitive: a smooth motion in open loop."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.errors import require
from sim2real.policies import views
from sim2real.policies.interface import Interface, Policy, as_only_variant

WIDTH = 0.6
"""The deviation of a basis function, as a share of the distance to the next."""


@dataclass(frozen=True, eq=False)
class Primitive:
    """Commands of initial + (high - low) / 2 * features(time) @ weights, whatever is observed.

    `weights` goes basis by basis, with one entry per action. `initial`, `low` and `high` are those
    of the commands: an incremental action is asked for the change that follows the curve.
    """

    interface: Interface
    basis: int
    duration: float
    weights: Array = field(repr=False)
    initial: Array = field(repr=False)
    low: Array = field(repr=False)
    high: Array = field(repr=False)

    _repr_html_ = views.as_html

    def __post_init__(self) -> None:
        require(self.basis >= 1 and self.duration > 0, "basis and duration must be above 0.")
        actions = len(self.interface.actions)
        count = self.basis * actions
        require(np.shape(self.weights) == (count,), f"this primitive takes {count} weights.")
        require(
            np.shape(self.initial) == np.shape(self.low) == np.shape(self.high) == (actions,),
            f"initial, low and high need {actions} entries each.",
        )

    @classmethod
    def zeros(cls, env: Env, basis: int, duration: float | None = None) -> Primitive:
        """One that holds the initial commands. By default it lasts the whole episode."""
        limits = np.array([(a.initial, a.low, a.high) for a in env.actions], float).T
        seconds = env.steps * env.dt if duration is None else duration
        return cls(Interface.of(env), basis, seconds, np.zeros(basis * len(env.actions)), *limits)

    def features(self, time: float) -> Array:
        """Normalised Gaussians, faded in up to the first's centre. The last's is at `duration`."""
        place = min(time / self.duration, 1) * self.basis
        bumps = np.exp(-0.5 * ((place - np.arange(1, self.basis + 1)) / WIDTH) ** 2)
        return np.sin(np.pi / 2 * min(place, 1)) ** 2 * bumps / bumps.sum()

    def reset(self) -> None:
        self._own.reset()

    def __call__(self, observation: ArrayLike) -> Array:
        return as_only_variant(self._own, self.interface.read(observation))

    def variants(self, weights: Array) -> Policy:
        return _Running(self, np.reshape(weights, (len(weights), self.basis, -1)))

    @cached_property
    def _own(self) -> Policy:
        return self.variants(self.weights[None])


class _Running:
    def __init__(self, policy: Primitive, weights: Array) -> None:
        self._policy, self._swings = policy, weights * (policy.high - policy.low) / 2
        self.reset()

    def reset(self) -> None:
        self._step, self._reached = 0, self._policy.initial

    def __call__(self, observation: Array) -> Array:
        policy, interface = self._policy, self._policy.interface
        curve = policy.initial + policy.features(self._step / interface.rate) @ self._swings
        origin = np.where(interface.incremental, self._reached, 0)
        request = interface.limit(np.clip(curve, policy.low, policy.high) - origin)
        self._step, self._reached = self._step + 1, origin + request
        return np.repeat(request[:, None], observation.shape[1], axis=1)
