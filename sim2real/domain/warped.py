"""A Gaussian that is bounded by a transform, so that its density and divergences stay exact."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from sim2real.domain import views
from sim2real.domain.distributions import Seed, Uniform
from sim2real.domain.space import Array, Space
from sim2real.errors import require

EDGE = 1e-9
"""The ends of a range lie at infinity, so a value there counts as this far inside."""


def probits(space: Space, values: ArrayLike) -> Array:
    """The z at which the standard normal's CDF equals each value's place in its range."""
    return special.ndtri(np.clip(space.to_unit(values), EDGE, 1 - EDGE))


@dataclass(frozen=True, eq=False)
class WarpedGaussian:
    """A normal with this `mean` and `covariance` over `probits`. The standard one is `Uniform`."""

    space: Space
    mean: Array
    covariance: Array

    _repr_html_ = views.as_html
    to_frame = views.sample_frame

    def __post_init__(self) -> None:
        for field in ("mean", "covariance"):
            object.__setattr__(self, field, np.array(getattr(self, field), float))
        size = len(self.space)
        require(
            self.mean.shape == (size,) and self.covariance.shape == (size, size),
            f"mean needs one value each for {self.space.names}, and covariance as many rows.",
        )
        require(
            np.isfinite(self.mean.sum() + self.covariance.sum())
            and np.allclose(self.covariance, self.covariance.T)
            and np.linalg.eigvalsh(self.covariance)[0] > 0,
            "mean must be finite, and covariance symmetric and positive definite.",
        )

    @property
    def center(self) -> Array:
        return self.space.from_unit(special.ndtr(self.mean))

    @cached_property
    def root(self) -> Array:
        """The covariance's Cholesky factor."""
        return np.asarray(np.linalg.cholesky(self.covariance), float)

    def sample(self, n: int, rng: Seed) -> Array:
        return self.space.from_unit(special.ndtr(self.sample_probits(n, rng)))

    def sample_probits(self, n: int, rng: Seed) -> Array:
        order = np.argsort(self.space.names)
        root = np.linalg.cholesky(self.covariance[np.ix_(order, order)])
        draws = np.random.default_rng(rng).standard_normal((n, len(order))) @ root.T
        return self.mean + draws[:, np.argsort(order)]

    def log_prob(self, values: ArrayLike) -> Array:
        require(
            all(each.scale != "integer" for each in self.space),
            "a WarpedGaussian has no density over integer ranges. Use a TruncatedNormal.",
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            excess = self.log_ratio(np.nan_to_num(probits(self.space, values)))
        return Uniform(self.space).log_prob(values) + excess

    def log_ratio(self, z: Array) -> Array:
        """The log of the density at these probits, over that of `Uniform`."""
        white = (z - self.mean) @ np.linalg.inv(self.root).T
        return 0.5 * (z**2 - white**2).sum(axis=-1) - np.log(np.diag(self.root)).sum()

    def divergence(self, other: WarpedGaussian) -> float:
        """KL(self, other), in nats. The transform leaves it that of the two normals."""
        white = np.linalg.solve(other.root, np.column_stack([self.root, self.mean - other.mean]))
        return float(0.5 * ((white**2).sum() - len(white)) - np.log(np.diag(white)).sum())
