"""The least squared error within bounds, by Gauss-Newton steps that fill the simulator's lanes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from sim2real.domain import Distribution
from sim2real.domain.space import Array
from sim2real.inference.residuals import OUTLIER, ReplayResiduals

Bounds: TypeAlias = tuple[Array | float, Array | float]
"""The lowest and the highest point of a box in the unit cube."""

MANY = 20
"""With more parameters than this, random draws cover too little of the ranges to be of use."""

DAMPINGS = (0.0, 0.03, 0.3, 3.0, 30.0, 300.0, 3e3, 1e5)
"""Levenberg's, as multiples of the squared error. Each step tries them all at once."""

STRICT = 2.0
"""In place of `OUTLIER` in a rough fit. Outliers that have pulled a fit their way look usual."""

PULL = 0.01
"""Half the cube's width away from the anchor costs a quarter of a percent of the squared error."""

TOLERANCE = 1e-3
"""Squared errors that differ by less than this share are equally good."""


def descend(
    residuals: ReplayResiduals,
    start: Array,
    anchor: Array,
    bounds: Bounds = (0.0, 1.0),
    steps: int = 4,
    tolerance: float = TOLERANCE,
    outlier: float = OUTLIER,
) -> tuple[Array, bool]:
    """The point after up to so many `steps`, and whether the last gained under `tolerance`.

    Each step weights down the windows that are over `outlier` times the usual error.
    What the errors leave open stays near `anchor`.
    """
    point = np.clip(start, *bounds)
    errors = residuals.errors(point)[0]
    for _ in range(steps):
        cutoff = residuals.cutoff(errors, outlier)
        cost = residuals.cost(errors, cutoff) + 1e-30
        jacobian = residuals.jacobian(point)
        points = _steps(residuals, point, errors, jacobian, cutoff, anchor, bounds, DAMPINGS)
        tried = residuals.errors(points)
        pulls = PULL * (((points - anchor) ** 2).sum(axis=1) - ((point - anchor) ** 2).sum())
        gains = 1 - residuals.cost(tried, cutoff) / cost - pulls
        if gains.max() > 0:
            point, errors = points[gains.argmax()], tried[gains.argmax()]
        if gains.max() < tolerance:
            return point, True
    return point, False


def settle(residuals: ReplayResiduals, start: Array, anchor: Array) -> Array:
    """The point near the fit `start` at which the squared error has no slope, if that is as good.

    Near the least error, gains drown in the rounding of float32, so where `descend` stops depends
    on a log's last digits. Two full steps, with slopes over a hundredth of the ranges, do not.
    """
    point, errors = start, residuals.errors(start)[0]
    cutoff = residuals.cutoff(errors)
    cost = residuals.cost(errors, cutoff)
    for _ in range(2):
        jacobian = residuals.jacobian(point, 0.01)
        (point,) = _steps(residuals, point, errors, jacobian, cutoff, anchor, (0.0, 1.0), [0.0])
        errors = residuals.errors(point)[0]
    return point if residuals.cost(errors, cutoff) <= (1 + TOLERANCE) * cost else start


def _steps(
    residuals: ReplayResiduals,
    point: Array,
    errors: Array,
    jacobian: Array,
    cutoff: float,
    anchor: Array,
    bounds: Bounds,
    dampings: Sequence[float],
) -> Array:
    """(dampings, parameters): where a Gauss-Newton step with each of the `dampings` leads."""
    from scipy.optimize import lsq_linear

    eye = np.eye(len(point))
    weights, cost = residuals.weights(errors, cutoff), residuals.cost(errors, cutoff) + 1e-30
    jacobian = (jacobian * weights[:, None, None]).reshape(-1, len(point))
    curvature = jacobian.T @ jacobian / cost + PULL * eye
    slope = jacobian.T @ (errors * weights[:, None]).ravel() / cost + PULL * (point - anchor)
    box, moves = (bounds[0] - point, bounds[1] - point), []
    for damping in dampings:
        root = np.linalg.cholesky(curvature + (damping + 1e-12 * curvature.trace()) * eye)
        moves.append(lsq_linear(root.T, -np.linalg.solve(root, slope), box, "bvls").x)
    return np.asarray(np.clip(point + moves, *bounds))


def least_squares_fit(
    residuals: ReplayResiduals, start: Array, anchor: Array, bounds: Bounds = (0.0, 1.0)
) -> Array:
    """The point of least squared error within bounds. What is left open stays near `anchor`."""
    return descend(residuals, start, anchor, bounds, 30, 1e-4)[0]


def multistart_fit(
    residuals: ReplayResiduals,
    prior: Distribution,
    seed: int,
    starts: int = 4,
    progress: Callable[[float, float], object] = lambda done, total: None,
) -> Array:
    """The best of rough fits to a few windows, from the prior's centre and from its best draws.

    With `MANY` parameters, the draws are tried only if the first fit is poor.
    """
    few = residuals
    if residuals.whole is None:
        few = replace(residuals, windows=residuals.windows.at_most(60), correction=None)
    centre, turns = few.space.to_unit(prior.center), 5

    def fit_from(number: int, point: Array) -> Array:
        for turn in range(turns):
            progress(number * turns + turn, starts * turns)
            point, converged = descend(few, point, centre, tolerance=0.02, outlier=STRICT)
            if converged:
                break
        return point

    ends = [fit_from(0, centre)]
    if len(centre) > MANY and few.error(ends[0]) < 0.25:
        return ends[0]
    cutoff = few.cutoff(few.errors(ends[0])[0], STRICT)
    draws = few.space.to_unit(prior.sample(512, seed))
    best = draws[np.argsort(few.cost(few.errors(draws), cutoff))[: starts - 1]]
    ends += [fit_from(number, start) for number, start in enumerate(best, 1)]
    return ends[few.cost(few.errors(np.array(ends)), cutoff).argmin()]
