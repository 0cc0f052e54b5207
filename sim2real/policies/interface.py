"""What every policy has in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, zip_longest
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from sim2real.domain.space import Array
from sim2real.env import Action, Env
from sim2real.env.levels import best, nearest
from sim2real.errors import InputError, require
from sim2real.math import Value, clip, tanh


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
    levels: tuple[tuple[float, ...], ...] = ()
    """Those of each action, or nothing at all if every action is continuous."""

    @classmethod
    def of(cls, env: Env) -> Interface:
        return cls.between(env.observations, env.actions, env.rate)

    @classmethod
    def between(
        cls, observations: tuple[str, ...], actions: Sequence[Action], rate: float
    ) -> Interface:
        columns = [(a.name, a.unit, *map(float, a.bounds), bool(a.increment)) for a in actions]
        names, units, low, high, incremental = zip(*columns, strict=True)
        levels = tuple(a.choices for a in actions) if any(a.choices for a in actions) else ()
        return cls(observations, names, units, low, high, incremental, float(rate), levels)

    @cached_property
    def heads(self) -> list[tuple[slice, tuple[float, ...]]]:
        """Each action's outputs of a network, and its levels: one output, or a score per level."""
        levels = self.levels or ((),) * len(self.actions)
        ends = pairwise(accumulate((len(each) or 1 for each in levels), initial=0))
        return [(slice(*span), each) for span, each in zip(ends, levels, strict=True)]

    @property
    def outputs(self) -> int:
        """The width of a network's last layer."""
        return int(self.heads[-1][0].stop)

    def read(self, observation: ArrayLike) -> Array:
        array = np.asarray(observation, float)
        if array.shape[-1:] != (len(self.observations),):
            raise InputError(
                f"the policy reads {', '.join(self.observations)} along the last axis, "
                f"but the observation has shape {array.shape}."
            )
        return array

    def limit(self, action: Array) -> Array:
        inside = np.minimum(np.maximum(action, self._ends[0]), self._ends[1])
        return nearest(inside, self._table) if self.levels else inside

    @cached_property
    def _table(self) -> list[Array]:
        """Every action's first level, then every action's second, and so on."""
        return [np.array(row) for row in zip_longest(*self.levels, fillvalue=np.nan)]

    @cached_property
    def _ends(self) -> tuple[Array, Array]:
        return np.array(self.low), np.array(self.high)

    @cached_property
    def output_map(self) -> tuple[Array, Array]:
        """The middle and the half-width of each action's limits."""
        low, high = self._ends
        return (high + low) / 2, (high - low) / 2

    def from_unit(self, output: Array) -> Array:
        """The actions for outputs in which -1 and 1 stand for the limits."""
        middle, reach = self.output_map
        return self.limit(middle + reach * output)

    def decode(self, outputs: Sequence[Value], squash: bool = False) -> list[Value]:
        """The actions for a network's outputs, one by one. `squash` leaves scores as they are."""
        actions = []
        for (span, levels), middle, reach in zip(self.heads, *self.output_map, strict=True):
            if levels:
                actions.append(best(outputs[span], levels))
            else:
                x = outputs[span.start]
                actions.append(middle + reach * (tanh(x) if squash else clip(x, -1, 1)))
        return actions

    def from_outputs(self, output: Array, squash: bool = False) -> Array:
        """The same for a whole array, with the outputs along its last axis."""
        if not self.levels:
            return self.from_unit(np.tanh(output) if squash else output)
        return self.limit(np.stack(self.decode(list(np.moveaxis(output, -1, 0)), squash), -1))

    def check_fits(self, env: Env) -> None:
        self.check_matches(Interface.of(env))

    def check_matches(self, theirs: Interface) -> None:
        for key in ("observations", "actions", "incremental", "rate"):
            made_for, found = getattr(self, key), getattr(theirs, key)
            require(
                made_for == found,
                f"the policy was made for {key} {made_for}, but this env has {found}. "
                "Use it with the env that it was trained on.",
            )


@dataclass(frozen=True)
class Stateless:
    """A function as a policy."""

    function: Callable[[Array], Array]

    def reset(self) -> None:
        """It keeps nothing between steps."""

    def __call__(self, observation: Array) -> Array:
        return self.function(observation)


def as_only_variant(variant: Policy, observation: Array) -> Array:
    """Call a policy that takes (1, n, observations) with observations of any shape."""
    actions = variant(observation.reshape(1, -1, observation.shape[-1]))
    return actions.reshape(*observation.shape[:-1], -1)
