import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim2real import InputError, Parameter
from sim2real.domain import Range, Space

units = st.floats(0, 1)


@given(
    st.sampled_from(["linear", "log", "sqrt"]),
    st.floats(1e-6, 1e3),
    st.floats(1.01, 1e4),
    units,
    units,
)
def test_projectors_invert_and_keep_order(scale, low, ratio, a, b):
    each = Range("x", low, low * ratio, scale)
    assert each.low <= each.from_unit(a) <= each.high
    assert each.to_unit(each.from_unit(a)) == pytest.approx(a, abs=1e-9)
    assert each.from_unit(min(a, b)) <= each.from_unit(max(a, b))


@given(st.integers(-50, 50), st.integers(1, 30))
def test_every_integer_gets_an_equal_share_of_the_cube(low, span):
    each, whole = Range("n", low, low + span, "integer"), np.arange(low, low + span + 1)
    cells = (np.arange(10 * len(whole)) + 0.5) / (10 * len(whole))
    assert each.from_unit(cells).tolist() == np.repeat(whole, 10).tolist()
    assert each.from_unit(each.to_unit(whole)).tolist() == whole.tolist()
    assert each.from_unit([0, 1]).tolist() == [low, low + span]


def test_midpoints_match_closed_forms():
    space = Space([Range("a", 2, 4), Range("b", 1, 100, "log"), Range("c", 1, 9, "sqrt")])
    assert space.from_unit([0.5] * 3) == pytest.approx([3, 10, 4])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((2, 1), r"reversed. Write \[1, 2\]"),
        ((1, 1), "empty"),
        ((0, np.inf), "finite"),
        ((0, 1, "log"), "above 0"),
        ((-1, 1, "sqrt"), "negative"),
        ((0, 1.5, "integer"), "whole"),
        ((1, 2, "logg"), "Did you mean 'log'"),
    ],
)
def test_bad_ranges_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Range("x", *arguments)


def test_a_mass_cannot_be_zero_but_a_damping_can():
    Parameter("damping", 1, low=0).check(0)
    with pytest.raises(InputError, match="mass = 0 kg is not physical"):
        Parameter("mass", 1, "kg", positive=True).check(0)
