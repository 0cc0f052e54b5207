"""The transcendental functions of a kernel, as float32 formulas without branches.

The C library has no vector versions, so they are polynomials, fitted here at Chebyshev nodes. They
are good to a few float32 steps, and pass NaN on. Each takes and returns traced signals.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from sim2real.math import Value, clip, pi, round, sqrt, where

PI_HIGH, LN2_HIGH = 3.140625, 0.693359375
"""The leading bits of pi and log 2: so few that whole multiples are exact in float32. The remainder
of each constant is subtracted separately."""

SHIFTER = 1.5 * 2**23
"""Adding this rounds a float32 to a whole number, which can be read from the sum's low bits."""

_FITS: dict[str, tuple[Callable[[Any], Any], float, float, int]] = {
    "sin": (lambda z: (np.sin(z**0.5) / z**0.5 - 1) / z, 0, (pi / 2) ** 2, 3),
    "cos": (lambda z: (np.cos(z**0.5) - 1) / z, 0, (pi / 2) ** 2, 3),
    "exp": (lambda r: np.expm1(r) / r, -0.3466, 0.3467, 5),
    "atan": (lambda z: np.arctan(z**0.5) / z**0.5, 0, 1, 8),
    "atanh": (lambda z: np.arctanh(z**0.5) / z**0.5, 0, 0.03, 3),
}
"""What each polynomial stands for, the ends of its interval, and its degree."""


@cache
def _coefficients(name: str) -> Sequence[float]:
    function, low, high, degree = _FITS[name]
    fit = np.polynomial.Chebyshev.interpolate(function, degree, (low, high))
    return [float(x) for x in fit.convert(kind=np.polynomial.Polynomial).coef]


@cache
def _tanh_fraction(reach: float = 9.0) -> tuple[Sequence[float], Sequence[float]]:
    """Quartics with tanh x = x P(x^2) / Q(x^2), by least squares on x P - Q tanh x, reweighted."""
    x = reach * np.sin(np.linspace(0.001, np.pi / 2, 400))
    powers, y, q = (x[:, None] / reach) ** (2 * np.arange(5)), np.tanh(x), np.ones_like(x)
    system = np.hstack([x[:, None] * powers, -y[:, None] * powers[:, 1:]])
    for _ in range(8):
        solution = np.linalg.lstsq(system / (q * y)[:, None], 1 / q)[0]
        q = powers @ [1, *solution[5:]]
    units = reach ** (2 * np.arange(5))
    return (solution[:5] / units).tolist(), ([1, *solution[5:]] / units).tolist()


def horner(coefficients: Sequence[float], x: Value) -> Value:
    """Evaluate the polynomial with these coefficients, the constant one first, at `x`."""
    total: Value = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _half_turns(x: Value) -> tuple[Value, Value]:
    """Reduce x = k pi + r. Returns r, and a float whose low bits hold k."""
    shifted = x * (1 / pi) + SHIFTER
    k = shifted - SHIFTER
    return x - k * PI_HIGH - k * (pi - PI_HIGH), shifted


def sin(x: Value) -> Value:
    r, k = _half_turns(x)
    near = r + r * (r * r) * horner(_coefficients("sin"), r * r)
    return x.tape.apply("flip_if_odd", clip(near, -1.0, 1.0), k)


def cos(x: Value) -> Value:
    r, k = _half_turns(x)
    return x.tape.apply("flip_if_odd", 1.0 + r * r * horner(_coefficients("cos"), r * r), k)


def exp(x: Value) -> Value:
    """x = k log 2 + r, and 2^k is k written into a float's exponent."""
    shifted = x * (1 / np.log(2)) + (SHIFTER + 127)
    k = shifted - (SHIFTER + 127)
    r = x - k * LN2_HIGH - k * (np.log(2) - LN2_HIGH)
    scale = x.tape.apply("as_exponent", shifted)
    value = scale + scale * r * horner(_coefficients("exp"), r)
    return where(x < -87, 0.0, where(x > 88, np.inf, value))


def tanh(x: Value) -> Value:
    x, (above, below) = clip(x, -9.0, 9.0), _tanh_fraction()
    return clip(x * horner(above, x * x) / horner(below, x * x), -1.0, 1.0)


def log(x: Value) -> Value:
    """x = m 2^e with m near 1, and log m = 2 atanh((m - 1) / (m + 1))."""
    e, m = x.tape.apply("exponent", x), x.tape.apply("mantissa", x)
    s = (m - 1) / (m + 1)
    value = e * np.log(2) + 2 * s * horner(_coefficients("atanh"), s * s)
    return where(x > 0, where(x < np.inf, value, x), where(x == 0, -np.inf, np.nan))


def power(x: Value, y: Value) -> Value:
    size = np.exp(y * np.log(abs(x)))
    odd = round(y * 0.5) != y * 0.5
    of_negative = where(round(y) == y, where(odd, -size, size), np.nan)
    return where(y == 0, 1.0, where(x < 0, of_negative, size))


def arctan2(y: Value, x: Value) -> Value:
    steep = abs(y) > abs(x)
    small, large = where(steep, abs(x), abs(y)), where(steep, abs(y), abs(x))
    ratio = small / where(large == 0, 1.0, large)
    angle = ratio * horner(_coefficients("atan"), ratio * ratio)
    angle = where(steep, pi / 2 - angle, angle)
    return y.tape.apply("copysign", where(x < 0, pi - angle, angle), y)


def uniform(key: Value, clock: Value, stride: Value, offset: Value) -> Value:
    """A uniform draw between 0 and 1, from the same hash as `normal`."""
    return (key.tape.apply("hash", key, clock, stride, offset) + 0.5) * 2.0**-23


def normal(key: Value, clock: Value, stride: Value, offset: Value) -> Value:
    """A standard normal by Box and Muller, from a hash: no state, and any order of use.

    The arguments are whole numbers. Each `key` has a draw for every `clock * stride + offset`.
    """
    first = uniform(key, clock, stride, offset)
    second = key.tape.apply("second_hash", key, clock, stride, offset)
    return sqrt(-2 * np.log(first)) * np.cos(second * (2 * pi * 2.0**-23))
