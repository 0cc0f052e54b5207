"""AdamW on one vector, with a rate, a decay and a gradient clip for each module of a network."""

from collections.abc import Mapping
from math import isfinite, sqrt
from typing import Any

import numpy as np

from sim2real.networks.settings import Tuning

BETAS, EPSILON = (0.9, 0.999), 1e-5
ROWS = 6


class AdamW:
    """AdamW on modules that lie one after another in a vector of `weights`.

    Args:
        table: (`ROWS`, weights) in NumPy or torch, which it changes in place. The first row holds
            the weights, and the others 0.
        sizes: Each module's number of weights, in order.
        common: All settings, for the modules that lack their own.
        own: Settings by module.

    Attributes:
        weights: The table's first row.
        gradient: Its second, which `descend` follows.
        count: The steps taken.
    """

    def __init__(
        self, table: Any, sizes: Mapping[str, int], common: Tuning, own: Mapping[str, Tuning]
    ) -> None:
        self.weights, self.gradient, self.first, self.second, self._rates, self._kept = table
        self._spans, self.count, end = {}, 0, 0
        for name, size in sizes.items():
            settings = common.model_dump() | own.get(name, common).model_dump(exclude_none=True)
            self._spans[name] = slice(end, end := end + size), settings
        self.schedule(0.0)

    def schedule(self, progress: float, factors: Mapping[str, float] | None = None) -> None:
        """Set the rates for when this share of the training has passed, times any `factors`."""
        for name, (span, settings) in self._spans.items():
            rate = settings["learning_rate"] * (1 - settings["anneal"] * progress)
            rate *= (factors or {}).get(name, 1)
            self._rates[span], self._kept[span] = rate, 1 - rate * settings["weight_decay"]

    def descend(self) -> None:
        """Follow the gradient, unless it is not finite."""
        gradient = self.gradient
        with np.errstate(all="ignore"):
            for span, settings in self._spans.values():
                norm = sqrt(gradient[span] @ gradient[span])
                if not isfinite(norm):
                    return
                if norm > settings["gradient_clip"]:
                    gradient[span] *= settings["gradient_clip"] / norm
        self.count += 1
        first, second = (1 - beta**self.count for beta in BETAS)
        self.first += (1 - BETAS[0]) * (gradient - self.first)
        self.second += (1 - BETAS[1]) * (gradient * gradient - self.second)
        size = self.second**0.5 * (first / sqrt(second)) + first * EPSILON
        self.weights *= self._kept
        self.weights -= self._rates * self.first / size
