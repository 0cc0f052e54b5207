"""An open-loop sweep, for a robot's first recordings."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from sim2real.domain.space import Array
from sim2real.env import Action, Env
from sim2real.errors import require


@dataclass(eq=False)
class Playback:
    """A policy that plays (steps, actions) `requests`, whatever it observes."""

    requests: Array
    _step: int = field(default=0, init=False)

    def reset(self) -> None:
        self._step = 0

    def __call__(self, observation: ArrayLike) -> Array:
        request = self.requests[min(self._step, len(self.requests) - 1)]
        self._step += 1
        return np.tile(request, (*np.shape(observation)[:-1], 1))


def chirp(env: Env, amplitude: float, seed: int) -> Playback:
    """A sine about the initial command, from a tenth of the control rate down to 6 per episode.

    `amplitude` is a share of half the action's range. The sweep fades in while it is fast, so that
    a free mass does not drift off, and fades out again. Each action and seed has its own pace.
    A discrete action gets pulses whose mean is that sine.
    """
    require(0 < amplitude <= 1, f"amplitude is a share, above 0 and at most 1, not {amplitude}.")
    rng, steps = np.random.default_rng(seed), np.arange(env.steps)
    fade = np.sin(np.pi / 2 * np.minimum(np.minimum(steps, steps[::-1]) / env.steps * 10, 1)) ** 2
    columns = []
    for action in env.actions:
        cycles = np.geomspace(0.1, min(6 / env.steps, 0.05), env.steps) * rng.uniform(0.85, 1.15)
        wave = np.sin(2 * np.pi * (np.cumsum(cycles) + rng.random()))
        swing = amplitude * (action.high - action.low) / 2 * fade * wave
        initial = action.initial or 0.0
        commands = np.clip(initial + swing, action.low, action.high)
        commands = _pulses(action, commands) if action.choices else commands
        columns.append(np.diff(commands, prepend=initial) if action.increment else commands)
    return Playback(np.column_stack(columns))


def _pulses(action: Action, commands: Array) -> Array:
    """Each step makes up for the rounding so far. Rounding alone would erase a gentle sweep."""
    sent, owed = [], 0.0
    for command in np.clip(commands, action.choices[0], action.choices[-1]):
        sent.append(float(action.rounded(command + owed)))
        owed += command - sent[-1]
    return np.array(sent)
