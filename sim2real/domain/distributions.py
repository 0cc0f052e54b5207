"""Distributions over a space.

Values and densities are in physical units. Each shape applies on a range's own scale: `Uniform` on
a log range is log-uniform, and a deviation there is one of log x. A draw depends on neither the
order of the ranges nor the number of draws made with it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from sim2real.domain import views
from sim2real.domain.space import Array, Space
from sim2real.errors import InputError, require

if TYPE_CHECKING:
    import pandas as pd

Seed: TypeAlias = np.random.Generator | int

MIN_GAUSSIAN_MASS = 1e-3


class Distribution(Protocol):
    @property
    def space(self) -> Space: ...

    @property
    def center(self) -> Array:
        """One coherent, typical parameter set."""

    def sample(self, n: int, rng: Seed) -> Array:
        """An (n, len(space)) array."""


@dataclass(frozen=True, eq=False)
class Point:
    """One parameter set. It may lie outside the ranges, as nominal values sometimes do."""

    space: Space
    values: ArrayLike

    _repr_html_ = views.as_html
    to_frame = views.sample_frame

    def __post_init__(self) -> None:
        _store_vector(self, "values")

    @property
    def center(self) -> Array:
        return np.asarray(self.values)

    def sample(self, n: int, rng: Seed) -> Array:
        return np.tile(self.center, (n, 1))


@dataclass(frozen=True, eq=False)
class Uniform:
    space: Space

    _repr_html_ = views.as_html
    to_frame = views.sample_frame

    @property
    def center(self) -> Array:
        return self.space.from_unit(np.full(len(self.space), 0.5))

    def sample(self, n: int, rng: Seed) -> Array:
        return self.space.from_unit(_uniforms(self.space, n, rng))

    def log_prob(self, values: ArrayLike) -> Array:
        return _independent_log_prob(self.space, values, np.zeros_like, np.positive)


@dataclass(frozen=True, eq=False)
class TruncatedNormal:
    """Independent normals cut off at the ranges. `mean` and `std` are those before the cut."""

    space: Space
    mean: ArrayLike
    std: ArrayLike

    _repr_html_ = views.as_html
    to_frame = views.sample_frame

    def __post_init__(self) -> None:
        _store_mean(self)
        _store_vector(self, "std", positive=True)

    @property
    def center(self) -> Array:
        return self._quantiles(0.5)

    def sample(self, n: int, rng: Seed) -> Array:
        return self._quantiles(_uniforms(self.space, n, rng))

    def _quantiles(self, levels: Array | float) -> Array:
        mean, std, below, mass = self._cut
        return self.space.from_unit(mean + std * special.ndtri(below + mass * levels))

    def log_prob(self, values: ArrayLike) -> Array:
        mean, std, _, mass = self._cut
        return _independent_log_prob(
            self.space,
            values,
            lambda u: -0.5 * ((u - mean) / std) ** 2 - np.log(np.sqrt(2 * np.pi) * std * mass),
            lambda u: special.ndtr((u - mean) / std) / mass,
        )

    @cached_property
    def _cut(self) -> tuple[Array, Array, Array, Array]:
        """Mean and deviation in the unit cube, and the normal's mass below and inside it."""
        mean, std = self.space.to_unit(self.mean), np.asarray(self.std) / self.space.width
        below = special.ndtr(-mean / std)
        return mean, std, below, special.ndtr((1 - mean) / std) - below


@dataclass(frozen=True, eq=False)
class Beta:
    """Independent Beta(a, b) distributions, each stretched over its range."""

    space: Space
    a: ArrayLike
    b: ArrayLike

    _repr_html_ = views.as_html
    to_frame = views.sample_frame

    def __post_init__(self) -> None:
        _store_vector(self, "a", positive=True)
        _store_vector(self, "b", positive=True)

    @property
    def center(self) -> Array:
        return self.space.from_unit(special.betaincinv(self.a, self.b, 0.5))

    def sample(self, n: int, rng: Seed) -> Array:
        levels = _uniforms(self.space, n, rng)
        return self.space.from_unit(special.betaincinv(self.a, self.b, levels))

    def log_prob(self, values: ArrayLike) -> Array:
        from scipy.stats import beta

        shape = beta(self.a, self.b)
        return _independent_log_prob(self.space, values, shape.logpdf, shape.cdf)


@dataclass(frozen=True, eq=False)
class Gaussian:
    """A correlated normal cut off at the ranges. At least 0.1% of it must lie inside them."""

    space: Space
    mean: ArrayLike
    covariance: ArrayLike

    _repr_html_ = views.as_html
    to_frame = views.sample_frame

    def __post_init__(self) -> None:
        _store_mean(self)
        matrix, size = np.array(self.covariance, float), len(self.space)
        object.__setattr__(self, "covariance", matrix)
        require(matrix.shape == (size, size), f"covariance must be a {size} x {size} matrix.")
        unit = self._unit_covariance
        require(
            np.allclose(unit, unit.T) and np.linalg.eigvalsh(unit)[0] > 0,
            "covariance must be symmetric and positive definite.",
        )

    @property
    def center(self) -> Array:
        return self.space.from_unit(self.space.to_unit(self.mean))

    def sample(self, n: int, rng: Seed) -> Array:
        order, rng = np.argsort(self.space.names), np.random.default_rng(rng)
        mean = self.space.to_unit(self.mean)[order]
        root = np.linalg.cholesky(self._unit_covariance[np.ix_(order, order)])
        kept, count, batch = [], 0, 1024
        for _ in range(int(2 * (n + 100) / MIN_GAUSSIAN_MASS / batch)):
            draws = mean + rng.standard_normal((batch, len(order))) @ root.T
            kept.append(draws[np.all((draws >= 0) & (draws <= 1), axis=1)])
            if (count := count + len(kept[-1])) >= n:
                return self.space.from_unit(np.concatenate(kept)[:n, np.argsort(order)])
        raise InputError(
            f"less than {MIN_GAUSSIAN_MASS:.1%} of the Gaussian lies inside its ranges. "
            "Narrow its covariance or widen the ranges."
        )

    def log_prob(self, values: ArrayLike) -> Array:
        """The mass inside the ranges is integrated numerically, to about 1e-5."""
        require(
            all(each.scale != "integer" for each in self.space),
            "a Gaussian has no density over integer ranges. Use a TruncatedNormal.",
        )
        normal, log_mass = self._normal
        return _to_physical(self.space, values, lambda u: normal.logpdf(u) - log_mass)

    @cached_property
    def _unit_covariance(self) -> Array:
        return np.asarray(self.covariance) / np.outer(self.space.width, self.space.width)

    @cached_property
    def _normal(self) -> tuple[Any, float]:
        from scipy.stats import multivariate_normal

        normal = multivariate_normal(self.space.to_unit(self.mean), self._unit_covariance, seed=0)
        ones = np.ones(len(self.space))
        return normal, float(np.log(normal.cdf(ones, lower_limit=0 * ones)))


@dataclass(frozen=True, eq=False)
class Samples:
    """A set of parameter sets, such as a posterior. Rows are drawn whole, with replacement."""

    space: Space
    values: ArrayLike
    estimate: ArrayLike | None = None

    _repr_html_ = views.as_html

    def __post_init__(self) -> None:
        rows = np.array(self.values, float)
        object.__setattr__(self, "values", rows)
        require(
            rows.ndim == 2 and len(rows) and rows.shape[1] == len(self.space),
            f"values must have one row per sample and the columns {self.space.names}.",
        )
        require(self.space.contains(rows).all(), "every sample must lie inside the ranges.")
        if self.estimate is not None:
            _store_vector(self, "estimate")

    @property
    def center(self) -> Array:
        """`estimate`, or the row nearest the median, which itself may be far from every row."""
        if self.estimate is not None:
            return np.asarray(self.estimate)
        unit = self.space.to_unit(self.values)
        distances = np.linalg.norm(unit - np.median(unit, axis=0), axis=1)
        return np.asarray(self.values)[np.argmin(distances)]

    def sample(self, n: int, rng: Seed) -> Array:
        rows = np.asarray(self.values)
        return rows[(np.random.default_rng(rng).random(n) * len(rows)).astype(int)]

    def to_frame(self, n: int | None = None, rng: Seed = 0) -> "pd.DataFrame":
        """Every row as it is, or `n` draws."""
        import pandas as pd

        return pd.DataFrame(self.space.named(self.values if n is None else self.sample(n, rng)))


def describe(distribution: Distribution) -> dict[str, dict[str, float]]:
    """Each parameter's `estimate`, and `low` and `high` of its central 90% (from 4,000 draws)."""
    low, high = np.quantile(distribution.sample(4000, 0), [0.05, 0.95], axis=0).tolist()
    rows = zip(distribution.space.names, distribution.center.tolist(), low, high, strict=True)
    return {name: {"estimate": mid, "low": a, "high": b} for name, mid, a, b in rows}


def _uniforms(space: Space, n: int, rng: Seed) -> Array:
    """Rows fill one after another and columns go by sorted name, which makes draws stable."""
    return np.random.default_rng(rng).random((n, len(space)))[
        :, np.argsort(np.argsort(space.names))
    ]


def _independent_log_prob(
    space: Space, values: ArrayLike, log_pdf: Callable[..., Array], cdf: Callable[..., Array]
) -> Array:
    """From marginals in the unit cube. An integer takes the mass of its cell."""
    whole, half = np.array([each.scale == "integer" for each in space]), 0.5 / space.width

    def log_density(u: Array) -> Array:
        cell_average = (cdf(u + half) - cdf(u - half)) * space.width
        return np.where(whole, np.log(cell_average), log_pdf(u)).sum(axis=-1)

    return _to_physical(space, values, log_density)


def _to_physical(space: Space, values: ArrayLike, log_density: Callable[[Array], Array]) -> Array:
    """Change a density's variables from the unit cube to physical units."""
    columns = space.named(values)
    with np.errstate(divide="ignore", invalid="ignore"):
        slopes = sum(np.log(r.projector.slope(columns[r.name]) / r.width) for r in space)
        inside = log_density(space.to_unit(values)) + slopes
    return np.where(space.contains(values), inside, -np.inf)


def _store_vector(owner: Any, field: str, positive: bool = False) -> None:
    vector, names = np.array(getattr(owner, field), float), owner.space.names
    require(vector.shape in ((), (len(names),)), f"{field} needs one value each for {names}.")
    require(np.isfinite(vector).all(), f"{field} must be finite, not {vector}.")
    require(not positive or (vector > 0).all(), f"{field} must be above 0, not {vector}.")
    object.__setattr__(owner, field, np.broadcast_to(vector, len(names)))


def _store_mean(owner: Any) -> None:
    _store_vector(owner, "mean")
    require(owner.space.contains(owner.mean), f"mean {owner.mean} must lie inside the ranges.")
