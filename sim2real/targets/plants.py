"""An env's own physics as the `Plant` of its twin."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from sim2real.domain.space import Array
from sim2real.env import Env, Plant
from sim2real.simulators.compiled.equations import runge_kutta
from sim2real.simulators.stepped.batch import PhysicsBatch
from sim2real.simulators.stepped.simulator import BATCHES

Stops: TypeAlias = Mapping[str, tuple[float, float]]
"""The (low, high) mechanical end stops of some states, by name."""


@lru_cache(4)
def detailed(env: Env) -> Env:
    """The env on its model as written, where simulations run on a simplified one."""
    physics = env.physics.detailed()
    return replace(env, dynamics=physics) if physics else env


def own_plant(env: Env, values: Mapping[str, float]) -> Plant:
    """The env's physics in float64, with these `values` of all its parameters."""
    kind = BATCHES.get(env.physics.engines[0])
    return BatchPlant(kind, env, values) if kind else EquationsPlant(env, values)


class EquationsPlant:
    """An env's equations. They get NumPy's floats, which give NaN where Python's would raise."""

    def __init__(self, env: Env, values: Mapping[str, float]) -> None:
        self._env, self._values = env, _as_numpy(values)

    def reset(self, state: Mapping[str, float]) -> None:
        self._x = _as_numpy(state)

    def advance(self, drive: Mapping[str, float], dt: float) -> Mapping[str, float]:
        self._x = runge_kutta(self._env, self._x, self._values | _as_numpy(drive), dt)
        return {name: float(value) for name, value in self._x.items()}


class BatchPlant:
    """A `PhysicsBatch` of one lane. Every step must be one of the env's substeps."""

    def __init__(self, kind: type[PhysicsBatch], env: Env, values: Mapping[str, float]) -> None:
        self._env, self._names = env, [state.name for state in env.states]
        self._batch = kind(env, 1, env.dt / env.substeps, 1)
        self._domain = np.array([[values.get(name, x) for name, x in env.nominal.items()]])

    def reset(self, state: Mapping[str, float]) -> Mapping[str, float]:
        start = np.array([[state[name] for name in self._names]])
        return self._named(self._batch.reset(np.arange(1), self._domain, start))

    def advance(self, drive: Mapping[str, float], dt: float) -> Mapping[str, float]:
        row = np.array([[drive[name] for name in self._env.drives]])
        return self._named(self._batch.advance(row, 1, np.ones(1, bool)))

    def _named(self, states: Array) -> dict[str, float]:
        return dict(zip(self._names, states[0].tolist(), strict=True))


class EndStops:
    """A plant with end stops, at which a state loses its speed."""

    def __init__(self, env: Env, plant: Plant, stops: Stops) -> None:
        self._plant, self._stops, self.reset = plant, stops, plant.reset
        self._rates = {state.rate_of: state.name for state in env.states}

    def advance(self, drive: Mapping[str, float], dt: float) -> Mapping[str, float]:
        state = dict(self._plant.advance(drive, dt))
        for name, (low, high) in self._stops.items():
            if state[name] < low or state[name] > high:
                state[name] = min(max(state[name], low), high)
                state |= {self._rates[name]: 0.0} if name in self._rates else {}
                self._plant.reset(dict(state))
        return state


def _as_numpy(values: Mapping[str, float]) -> dict[str, np.float64]:
    return {name: np.float64(value) for name, value in values.items()}
