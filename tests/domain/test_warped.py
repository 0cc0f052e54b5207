import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from sim2real import InputError
from sim2real.domain import Range, Space, Uniform, WarpedGaussian

SPACE = Space([Range("mass", 0.1, 10, "log"), Range("delay", 0, 0.02)])


def some(seed):
    rng = np.random.default_rng(seed)
    root = 0.25 * rng.normal(size=(2, 2)) + 0.6 * np.eye(2)
    return WarpedGaussian(SPACE, rng.uniform(-0.5, 0.5, 2), root @ root.T + 0.1 * np.eye(2))


def test_the_standard_one_is_uniform():
    standard = WarpedGaussian(SPACE, [0, 0], np.eye(2))
    values = standard.sample(4000, 0)
    assert np.allclose(standard.log_prob(values), Uniform(SPACE).log_prob(values))
    assert all(stats.kstest(column, "uniform").pvalue > 0.01 for column in SPACE.to_unit(values).T)


def test_the_density_is_that_of_the_samples_and_ends_at_the_ranges():
    one = WarpedGaussian(Space([SPACE["mass"]]), [0.8], [[0.4]])
    below = integrate.quad(lambda x: np.exp(one.log_prob([x])), 0.1, 3)[0]
    assert below == pytest.approx(np.mean(one.sample(40_000, 1) < 3), abs=0.01)
    assert one.log_prob([[-1], [11]]).tolist() == [-np.inf] * 2


@given(st.integers(0, 1000))
def test_the_divergence_is_the_mean_log_ratio_of_its_bounded_samples(seed):
    p, q = some(seed), some(seed + 1)
    values = p.sample(5000, seed)
    ratios = p.log_prob(values) - q.log_prob(values)
    assert SPACE.contains(values).all()
    assert abs(p.divergence(q) - ratios.mean()) < 5 * stats.sem(ratios)


def test_draws_depend_on_neither_order_nor_count():
    p = some(0)
    turned = WarpedGaussian(Space(SPACE.ranges[::-1]), p.mean[::-1], p.covariance[::-1, ::-1])
    assert np.allclose(p.sample(4, 1), turned.sample(8, 1)[:4, ::-1])


def test_a_singular_covariance_is_refused():
    with pytest.raises(InputError, match="positive definite"):
        WarpedGaussian(SPACE, [0, 0], np.ones((2, 2)))
