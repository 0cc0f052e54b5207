"""A running mean and deviation that a simulation on its way to diverging cannot spoil."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim2real.domain.space import Array

MAX_Z = 10.0
"""The largest z-score: a value is clipped to so many standard deviations from the mean."""

MAX_INPUT = 30.0
"""The same for what a network reads in training. It is wider, since a policy clips nothing."""

MAX_UNFITTED = 1e6
"""The bound on an input before any has been seen, which keeps a network's sums finite."""


class Moments:
    """The running `mean` and `scale` of vectors of `size` entries, with outliers clipped."""

    def __init__(self, size: int) -> None:
        self.mean, self._variance, self.count = np.zeros(size), np.zeros(size), 0

    @property
    def state(self) -> Array:
        """(3, size), all that it has taken in."""
        return np.stack([self.mean, self._variance, np.full(len(self.mean), self.count)])

    def restore(self, state: Array) -> None:
        """Go on from an earlier `state`."""
        self.mean, self._variance, self.count = *state[:2].copy(), int(state[2].max(initial=0))

    @property
    def scale(self) -> Array:
        """The deviation, or 1 for what has not varied."""
        deviation = np.sqrt(self._variance)
        return np.where(deviation > 1e-6 * np.abs(self.mean) + 1e-12, deviation, 1.0)

    def add(self, values: Array) -> None:
        """Take in (n, size) values."""
        if self.count:
            low, high = self.mean - MAX_Z * self.scale, self.mean + MAX_Z * self.scale
        else:
            low, high = np.quantile(values, [0.01, 0.99], axis=0)
        values = np.clip(values, low, high)
        self.count += len(values)
        share, shift = len(values) / self.count, values.mean(axis=0) - self.mean
        self.mean = self.mean + share * shift
        self._variance += share * (values.var(axis=0) + (1 - share) * shift**2 - self._variance)


class Normaliser:
    """What a network reads of `history` vectors side by side: (x - `offset`) / `scale`, bounded.

    Attributes:
        seen: The moments of all that it was fitted to.
    """

    def __init__(
        self, offset: Array, scale: Array, history: int = 1, clip: float | None = None
    ) -> None:
        self.seen, self._history, self._clip = Moments(len(offset)), history, clip
        self.set(offset, scale)

    def set(self, offset: Array, scale: Array) -> None:
        """Use these (size,) values from now on."""
        self.offset, self.scale = offset, scale
        self._tiled = np.tile(offset, self._history), np.tile(scale, self._history)

    def fit(self, values: Array, follow: bool = True) -> None:
        """Take in the newest vector of each of (..., history * size) values.

        With `follow`, move to the mean and deviation of these and all earlier ones.
        """
        if values.size:
            self.seen.add(values[..., -len(self.offset) :].reshape(-1, len(self.offset)))
            if follow:
                self.set(self.seen.mean, self.seen.scale)

    def __call__(self, values: Array) -> NDArray[Any]:
        """(..., history * size) values normalised, in float32."""
        x = self._normalise(values)
        if not np.abs(x).max(initial=0) < MAX_INPUT:
            x = self._normalise(values.clip(*self._limits))
        return x.clip(-self._clip, self._clip) if self._clip else x

    def outliers(self, values: Array) -> NDArray[np.bool_]:
        """(...), true where any of the entries lies beyond `MAX_INPUT` deviations."""
        low, high = self._limits
        return np.any((values < low) | (values > high), axis=-1)

    @property
    def _limits(self) -> tuple[Array, Array]:
        mean, reach = self.seen.mean, MAX_INPUT * self.seen.scale
        if not self.seen.count:
            mean, reach = self.offset, MAX_UNFITTED * np.abs(self.scale)
        return np.tile(mean - reach, self._history), np.tile(mean + reach, self._history)

    def _normalise(self, values: Array) -> NDArray[Any]:
        x = values - self._tiled[0]
        x /= self._tiled[1]
        return x.astype(np.float32)
