"""The search for a motion: add wavelets to it, and keep each that is safe and tells more."""

from collections.abc import Callable, Sequence

import numpy as np

from sim2real.domain import Distribution
from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.errors import require
from sim2real.inference.design.information import Information
from sim2real.inference.design.limits import Limits
from sim2real.policies.chirp import FASTEST, on_levels
from sim2real.simulators import Simulator

STEPS = (20, 5000)
"""The shortest and the longest episode that a motion is designed for."""

CANDIDATES, DRAWS = 16, 3
"""The motions of one generation, and the draws of the prior at which their information counts."""

THOROUGH_EVERY = 10
"""So many generations are checked thoroughly together, and undone if they break a limit."""

HALVINGS = 2
"""How often a change that breaks a limit is tried again at half its size."""

SLEW_SHARE = 0.98
"""The share of an action's slew limit and increment that a motion may use."""

SMOOTHING = (0.25, 0.5, 0.25)
"""A moving mean. It rounds corners, and cannot leave a range or raise a slew."""


def design_motion(
    simulator: Simulator,
    prior: Distribution,
    limits: Limits,
    earlier: Sequence[Array],
    amplitude: float,
    generations: int,
    seed: int,
    progress: Callable[[float, float], object] = lambda done, total: None,
) -> Array:
    """The (steps, actions) commands that best complement the `earlier` motions.

    It minimises the geometric mean, over parameters and draws of the prior, of the posterior's
    deviations. The search is a (1 + λ) evolution strategy that starts at rest and falls back on the
    last motion that kept the `limits`, so its result is safe after any number of `generations`.

    Raises:
        InputError: If it finds no motion that is safe and tells more than rest does.
    """
    rng, shape = np.random.default_rng(seed), MotionShape(simulator.env, amplitude)
    information = Information(simulator, prior, DRAWS, seed)
    known = sum(information(motion[None]) for motion in earlier)

    def costs(motions: Array) -> Array:
        return np.log(information.deviations(known + information(motions))).mean(axis=(0, 2))

    best = np.zeros((simulator.env.steps, len(simulator.env.actions)))
    safe = best, (least := costs(shape.commands(best[None]))[0])
    for left in reversed(range(generations)):
        progress(generations - left - 1, generations)
        trials, unsafe = shape.varied(best, rng), np.arange(CANDIDATES)
        for _ in range(HALVINGS):
            if len(unsafe):
                unsafe = unsafe[~limits.likely_kept(shape.commands(trials[unsafe]))]
                trials[unsafe] = (trials[unsafe] + best) / 2
        found = costs(motions := shape.commands(trials))
        for k in np.argsort(found):
            if found[k] < least and limits.kept(motions[k], thorough=False):
                best, least = trials[k], found[k]
        if left % THOROUGH_EVERY == 0:
            safe = (best, least) if limits.kept(shape.commands(best[None])[0]) else safe
            best, least = safe
    require(
        best.any(),
        "no motion was found that keeps the limits and tells more about the parameters than "
        "standing still does. See whether they have an effect, with `sim2real check`, and whether "
        "the limits leave room around the start.",
    )
    return shape.commands(best[None])[0]


def check_design(env: Env, amplitude: float) -> None:
    """Raise an `InputError` unless a motion of this amplitude can be designed for the env."""
    require(0 < amplitude <= 1, f"amplitude is a share, above 0 and at most 1, not {amplitude}.")
    require(
        STEPS[0] <= env.steps <= STEPS[1],
        f"a designed motion has from {STEPS[0]} to {STEPS[1]:,} steps, and an episode of this env "
        f"has {env.steps:,}. Change the env's `steps`, or record a chirp.",
    )
    env.physics.check_replay()


class MotionShape:
    """Smooth motions that begin and end at the initial commands, and keep the actions' limits.

    The search holds a motion as (steps, actions) *offsets* from those commands, before smoothing.
    `amplitude` is the share of the way to each of an action's limits that it may go.
    """

    def __init__(self, env: Env, amplitude: float) -> None:
        self._env, actions = env, env.actions
        self._initial = np.array([action.initial for action in actions], float)
        ends = np.array([(action.low, action.high) for action in actions]).T
        low, high = amplitude * (ends - self._initial)
        self._reach = (high - low) / 2
        allowed = [min(a.increment or np.inf, (a.slew or np.inf) * env.dt) for a in actions]
        self._change = np.minimum(SLEW_SHARE * np.array(allowed), self._reach / 2)
        steps = np.arange(env.steps)
        from_ends = np.maximum(np.minimum(steps, steps[::-1]) - len(SMOOTHING) // 2, 0)
        self._low = np.maximum(low, -from_ends[:, None] * self._change)
        self._high = np.minimum(high, from_ends[:, None] * self._change)

    def varied(self, offsets: Array, rng: np.random.Generator) -> Array:
        """(`CANDIDATES`, steps, actions) offsets, each with random wavelets on some actions."""
        steps, actions = offsets.shape
        each, time = (CANDIDATES, 1, actions), np.arange(steps)[:, None]

        together = rng.random((CANDIDATES, 1, 1)) < 0.5  # joints load each other most in unison

        def uniform() -> Array:
            lots = rng.random(each)
            return np.where(together, lots[..., :1], lots)

        def log_uniform(low: float, high: float) -> Array:
            return low * (high / low) ** uniform()

        lots = rng.random(each)
        changed = (lots < rng.random((CANDIDATES, 1, 1))) | (lots == lots.min(2, keepdims=True))
        distance = (time / steps - uniform()) / log_uniform(0.05, 1)
        envelope = changed * np.exp(-(distance**2))
        cycles = time * log_uniform(0.5 / steps, FASTEST) + uniform()
        sizes = self._reach * log_uniform(0.1, 2) * rng.choice([-1, 1], each)
        wave, replaced = sizes * np.sin(2 * np.pi * cycles), offsets * (uniform() < 0.5)
        trials = np.clip(offsets + envelope * (wave - replaced), self._low, self._high)
        for t in range(1, steps):
            last = trials[:, t - 1]
            trials[:, t] = np.clip(trials[:, t], last - self._change, last + self._change)
        return trials

    def commands(self, offsets: Array) -> Array:
        """The (motions, steps, actions) commands for as many offsets."""
        from scipy.ndimage import convolve1d

        return on_levels(self._env, self._initial + convolve1d(offsets, SMOOTHING, axis=1))
