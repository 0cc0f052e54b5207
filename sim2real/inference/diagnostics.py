"""How far an inference can be trusted, as data and as plain sentences."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sim2real.domain import Distribution, Space
from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.inference.noise import Noise

OPEN = 0.5
"""A parameter is undetermined when this share of its prior variance is left."""

LOOSE, TIED = 0.015, 0.2
"""One that keeps the first share is tied to others if knowing them would cut it by the second."""

COMBINED = 0.15
"""Tied parameters are undetermined together when one of them keeps this share."""


def undetermined(noise: Noise, space: Space, posterior: Distribution | None) -> list[list[str]]:
    """Groups of parameters that can change together unnoticed. A group of one does so alone.

    Groups come from the slopes at the best fit, which show them more sharply than samples do.
    """
    from scipy.sparse.csgraph import connected_components

    left = 12 * noise.covariance  # as a share of a uniform prior's variance
    shares = np.diag(left)
    tied = (shares > LOOSE) & (1 / np.diag(np.linalg.inv(left)) < TIED * shares)
    linked = (np.abs(left) > 0.3 * np.sqrt(np.outer(shares, shares))) & np.outer(tied, tied)
    labels = connected_components(linked)[1]
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    groups = [group for group in groups if len(group) == 1 or shares[group].max() > COMBINED]
    if posterior is not None:
        shares = 12 * posterior.space.to_unit(posterior.sample(4000, 0)).var(axis=0)
    return [[space.names[i] for i in g] for g in groups if len(g) > 1 or shares[g] > OPEN]


def pressed(env: Env, distribution: Distribution, loose: Sequence[str]) -> dict[str, str]:
    """The parameters that crowd the `low` or `high` end of a range which could be widened.

    The median of a normal cut off at its peak lies 0.35 of its 90% interval from the cut.
    """
    space, found = distribution.space, {}
    levels = np.quantile(space.to_unit(distribution.sample(4000, 0)), [0.05, 0.5, 0.95], axis=0)
    for each, (low, median, high) in zip(space, levels.T, strict=True):
        parameter, reach = env.parameter(each.name), max(0.35 * (high - low), 0.005)
        if each.name not in loose or high - low < 0.25:  # a wide one leans as its prior does
            if median < reach and each.low > parameter.low:
                found[each.name] = "low"
            elif 1 - median < reach and each.high < parameter.high:
                found[each.name] = "high"
    return found


def calibration(ranks: Array, space: Space) -> dict[str, Any]:
    """Simulation-based calibration: a true value's rank among posterior samples is uniform."""
    from scipy.stats import kstest

    covered = (ranks >= 0.05) & (ranks <= 0.95)
    tests = {name: float(kstest(r, "uniform").pvalue) for name, r in space.named(ranks).items()}
    return {
        "simulations": len(ranks),
        "coverage": float(covered.mean()),
        "p_values": tests,
        "passed": min(tests.values()) > 0.01 / len(space),
    }


def sentences(findings: Mapping[str, Any], space: Space) -> list[str]:
    texts = [findings["advice"]] if findings["advice"] else []
    if alone := [group[0] for group in findings["undetermined"] if len(group) == 1]:
        texts.append(
            f"The data does not determine {_listed(alone)}: the range says about as much. Record "
            "motion in which that matters, or leave it out of [parameters]."
        )
    texts += [
        f"The data does not determine {_listed(group)} separately, only in combination. Changed "
        "together they predict the same motion, so use them as a set, or measure one and fix it."
        for group in findings["undetermined"]
        if len(group) > 1
    ]
    texts += [
        f"{name} is pressed against the {end} end of its range, {getattr(space[name], end):g}. "
        "Widen the range if that is physical; otherwise the model may lack a term."
        for name, end in findings["pressed"].items()
    ]
    if findings["fit"]["fitted_windows"] < 8:
        texts.append(
            f"There are only {findings['fit']['fitted_windows']} windows to judge the noise by, so "
            "the result is rough. Record for longer."
        )
    if not findings["fit"]["windows"]:
        texts.append(
            "The fit has no window error, since no whole window is stable and free of gaps. "
            "Shorten `window`, or say in the env's `unstable` which motion to leave out."
        )
    if count := findings["failed_simulations"]:
        texts.append(
            f"{count:,} simulations diverged and were left out of the inference. If the robot may "
            "be like those, raise the env's substeps."
        )
    if findings["outside"]:
        texts.append(
            "The data lies outside all that was simulated, so the samples are merely the nearest "
            "simulations. Widen the ranges or drop the `prior`, or check the logs and the env."
        )
    if (check := findings["calibration"]) and not check["passed"]:
        texts.append(
            f"The calibration check failed: 90% intervals held {check['coverage']:.0%} of the true "
            "values, and the ranks are not uniform. Raise `simulations` or `rounds`."
        )
    return texts


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
