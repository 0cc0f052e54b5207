"""The levels of a discrete action, and traceable formulas that choose among them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from sim2real.errors import require
from sim2real.math import Value, maximum, where

MAX_LEVELS = 64


def resolve_levels(name: str, levels: Any, low: float, high: float) -> tuple[float, ...]:
    """Check an action's levels and sort them. A count gives evenly spaced ones."""
    if isinstance(levels, int | np.integer) and 2 <= levels <= MAX_LEVELS:
        # Rounded, so that a level is the 0 or 0.1 that a user would write as the safe value.
        digits = 12 - int(np.log10(high - low))
        levels = [low, *np.linspace(low, high, levels)[1:-1].round(digits) + 0.0, high]
    listed = isinstance(levels, list | tuple | range | np.ndarray)
    numbers = listed and all(isinstance(x, int | float | np.number) for x in levels)
    require(
        numbers and 2 <= len(set(levels)) == len(levels) <= MAX_LEVELS,
        f"levels of {name} must be a count from 2 to {MAX_LEVELS}, or a list of as many different "
        f"numbers, not {levels!r}.",
    )
    require(
        all(low <= level <= high for level in levels),
        f"the levels {levels} of {name} must lie within [{low}, {high}].",
    )
    return tuple(sorted(map(float, levels)))


def nearest(x: Value, levels: Sequence[Value]) -> Value:
    """The closest of the rising `levels`, or the lower of two. NaN stays NaN, and is no level."""
    chosen = where(x <= ((levels[0] + levels[1]) / 2 if levels[1:] else np.inf), levels[0], x)
    for lower, upper in pairwise(levels):
        chosen = where(x > (lower + upper) / 2, upper, chosen)
    return chosen


def best(scores: Sequence[Value], levels: Sequence[float]) -> Value:
    """The level with the highest score, or NaN if a score is.

    A tie goes to the more central one, so that a network of zeros idles as a continuous one does.
    """
    middle = (levels[0] + levels[-1]) / 2
    pairs = sorted(zip(scores, levels, strict=True), key=lambda pair: abs(pair[1] - middle))
    top, chosen = pairs[0]
    for score, level in pairs[1:]:
        top, chosen = maximum(top, score), where(score > top, level, chosen)
    return where(top <= np.inf, chosen, top)
