import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sim2real import InputError
from sim2real.domain import (
    Beta,
    Gaussian,
    Point,
    Range,
    Samples,
    Space,
    TruncatedNormal,
    Uniform,
    describe,
)

RANGES = [Range("b", -1, 3), Range("c", 0.1, 10, "log"), Range("a", 1, 4, "sqrt")]
MEAN, STD = np.array([0.0, 2.0, 3.5]), np.array([1.5, 1.0, 0.4])
COVARIANCE = np.outer(STD, STD) * [[1, 0.6, 0], [0.6, 1, -0.3], [0, -0.3, 1]]
WITH_DENSITY = ["uniform", "normal", "beta", "gaussian"]


def make(kind, order=(0, 1, 2)):
    order = list(order)
    space = Space(RANGES[i] for i in order)
    return {
        "point": lambda: Point(space, MEAN[order]),
        "uniform": lambda: Uniform(space),
        "normal": lambda: TruncatedNormal(space, MEAN[order], STD[order]),
        "beta": lambda: Beta(space, np.array([2, 3, 4])[order], 2.5),
        "gaussian": lambda: Gaussian(space, MEAN[order], COVARIANCE[np.ix_(order, order)]),
        "samples": lambda: Samples(space, make("beta").sample(50, 1)[:, order]),
    }[kind]()


@given(
    st.sampled_from([*WITH_DENSITY, "point", "samples"]),
    st.permutations(range(3)),
    st.integers(0, 2**32),
)
def test_draws_depend_on_neither_order_nor_batch_size(kind, order, seed):
    few, many = make(kind).sample(4, seed), make(kind, order).sample(8, seed)
    assert many[:4].tolist() == few[:, order].tolist()
    assert make(kind).space.contains(few).all()


@pytest.mark.parametrize("kind", WITH_DENSITY)
def test_the_density_integrates_to_one_and_is_that_of_the_draws(kind):
    distribution = make(kind)
    low, high = distribution.space.low, distribution.space.high
    points = stats.qmc.scale(stats.qmc.Sobol(3, rng=0).random(2**16), low, high)
    weights = np.exp(distribution.log_prob(points)) * np.prod(high - low)
    draws = distribution.sample(40_000, 0)
    assert weights.mean() == pytest.approx(1, abs=0.005)
    assert np.average(points, 0, weights) == pytest.approx(draws.mean(0), abs=0.04)
    assert np.cov(points.T, aweights=weights) == pytest.approx(np.cov(draws.T), rel=0.04, abs=0.04)
    assert distribution.log_prob(high + 0.1) == -np.inf
    assert not np.isin(draws, [low, high]).any(), "bounded by truncation, not by clipping"


@given(st.floats(0, 1), st.floats(0.01, 5))
def test_the_truncated_normal_agrees_with_scipy(mean, std):
    ours = TruncatedNormal(Space([Range("x", 0, 1)]), mean, std)
    theirs = stats.truncnorm(-mean / std, (1 - mean) / std, mean, std)
    x = np.linspace(0, 1, 7)
    assert ours.log_prob(x[:, None]) == pytest.approx(theirs.logpdf(x), rel=1e-6, abs=1e-6)
    summary = describe(ours)["x"]
    assert summary["estimate"] == pytest.approx(theirs.median())
    assert theirs.cdf([summary["low"], summary["high"]]) == pytest.approx([0.05, 0.95], abs=0.015)


def test_integers_have_probabilities():
    distribution = TruncatedNormal(Space([Range("n", 1, 5, "integer")]), 2, 1.2)
    chances = np.exp(distribution.log_prob(np.arange(1.0, 6)[:, None]))
    counts = np.bincount(distribution.sample(40_000, 0)[:, 0].astype(int))[1:]
    assert chances.sum() == pytest.approx(1)
    assert counts / 40_000 == pytest.approx(chances, abs=0.01)


def test_the_estimate_of_two_clusters_is_a_real_sample():
    rows = [[0.1, 0.1], [0.11, 0.12], [0.9, 0.9], [0.88, 0.9]]
    assert Samples(Space([Range("a", 0, 1), Range("b", 0, 1)]), rows).center.tolist() in rows


def test_a_gaussian_that_is_mostly_outside_gives_up():
    with pytest.raises(InputError, match="Narrow its covariance"):
        Gaussian(Space(RANGES), MEAN, COVARIANCE * 1e6).sample(10, 0)


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (TruncatedNormal, (MEAN, 0), "above 0"),
        (TruncatedNormal, (MEAN + 9, 1), "inside the ranges"),
        (Point, ([1, 2],), "one value each"),
        (Gaussian, (MEAN, np.ones((3, 3)) - np.eye(3)), "positive definite"),
        (Samples, ([[9, 9, 9]],), "inside the ranges"),
    ],
)
def test_bad_distributions_are_refused(kind, arguments, message):
    with pytest.raises(InputError, match=message):
        kind(Space(RANGES), *arguments)
