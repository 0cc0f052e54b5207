"""An env's own physics as the plant of its twin."""

from collections.abc import Mapping

import numpy as np

from sim2real.domain.space import Array
from sim2real.env import Env, Plant
from sim2real.simulators.stepped.engine import engine_for


class Equations:
    """The env's own dynamics as a plant, by the classical Runge-Kutta method."""

    def __init__(self, env: Env, values: Mapping[str, float]) -> None:
        self._env, self._names = env, [state.name for state in env.states]
        self._values = {name: np.float64(value) for name, value in values.items()}

    def reset(self, state: Mapping[str, float]) -> None:
        self._x = np.array([state[name] for name in self._names])

    def advance(self, drive: Mapping[str, float], dt: float) -> Mapping[str, float]:
        given = self._values | {name: np.float64(value) for name, value in drive.items()}

        def slope(x: Array) -> Array:
            rates = self._env.derivatives(dict(zip(self._names, x, strict=True)) | given)
            return np.array([rates[name] for name in self._names])

        k1 = slope(self._x)
        k2 = slope(self._x + dt / 2 * k1)
        k3 = slope(self._x + dt / 2 * k2)
        k4 = slope(self._x + dt * k3)
        self._x = self._x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return dict(zip(self._names, self._x.tolist(), strict=True))


class OneLane:
    """The env's engine as a plant. Every step must be one of the env's substeps."""

    def __init__(self, env: Env, values: Mapping[str, float]) -> None:
        self._env, self._names = env, [state.name for state in env.states]
        self._engine = engine_for(env, 1, env.dt / env.substeps, 1)
        self._domain = np.array([[values[name] for name in env.nominal]])

    def reset(self, state: Mapping[str, float]) -> Mapping[str, float]:
        start = np.array([[state[name] for name in self._names]])
        return self._named(self._engine.reset(np.arange(1), self._domain, start))

    def advance(self, drive: Mapping[str, float], dt: float) -> Mapping[str, float]:
        row = np.array([[drive[name] for name in self._env.drives]])
        return self._named(self._engine.advance(row, 1, np.ones(1, bool)))

    def _named(self, states: Array) -> dict[str, float]:
        return dict(zip(self._names, states[0].tolist(), strict=True))


class Stopped:
    """A plant with end stops, at which a state loses its speed."""

    def __init__(self, env: Env, plant: Plant, stops: Mapping[str, tuple[float, float]]) -> None:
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
