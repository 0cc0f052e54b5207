"""The functions that kernels call: float32, inlined and free of branches.

A call into the C library would keep a loop scalar, so the transcendental functions are polynomials,
fitted here at Chebyshev nodes. They are good to a few float32 steps, and pass NaN on.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import float32, int32, uint32

from sim2real.simulators.compiled.program import LANES

# `fastmath=True` would assume that nothing is NaN, and divergence would go unseen.
FLAGS = {"fastmath": {"contract", "nsz"}, "error_model": "numpy"}

_inline = njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **FLAGS)

ZERO, HALF, ONE, TWO, INF, NAN = map(float32, (0, 0.5, 1, 2, np.inf, np.nan))
PI = float32(np.pi)
PI_HIGH, PI_LOW = float32(3.140625), float32(np.pi - 3.140625)
LN2_HIGH, LN2_LOW = float32(0.693359375), float32(np.log(2) - 0.693359375)
SHIFTER = float32(1.5 * 2**23)
"""Adding this rounds a float to a whole number, which can be read from the sum's low bits."""


def _horner(series: Any) -> Any:
    coefficients = np.asarray(series, float32).tolist()

    @intrinsic
    def horner(typing: Any, x: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            total, *rest = (context.get_constant(types.float32, c) for c in reversed(coefficients))
            for constant in rest:
                product = builder.fmul(total, args[0], flags=["contract"])
                total = builder.fadd(product, constant, flags=["contract"])
            return total

        return types.float32(types.float32), emit

    return horner


def _polynomial(function: Callable[[Any], Any], low: float, high: float, degree: int) -> Any:
    fit = np.polynomial.Chebyshev.interpolate(function, degree, (low, high))
    return _horner(fit.convert(kind=np.polynomial.Polynomial).coef)


def _tanh_fraction(reach: float = 9.0) -> tuple[Any, Any]:
    """Quartics with tanh x = x P(x^2) / Q(x^2), by least squares on x P - Q tanh x, reweighted."""
    x = reach * np.sin(np.linspace(0.001, np.pi / 2, 400))
    powers, y, q = (x[:, None] / reach) ** (2 * np.arange(5)), np.tanh(x), np.ones_like(x)
    system = np.hstack([x[:, None] * powers, -y[:, None] * powers[:, 1:]])
    for _ in range(8):
        solution = np.linalg.lstsq(system / (q * y)[:, None], 1 / q)[0]
        q = powers @ [1, *solution[5:]]
    units = reach ** (2 * np.arange(5))
    return _horner(solution[:5] / units), _horner([1, *solution[5:]] / units)


_tanh_above, _tanh_below = _tanh_fraction()
_sin = _polynomial(lambda z: (np.sin(z**0.5) / z**0.5 - 1) / z, 0, (np.pi / 2) ** 2, 3)
_cos = _polynomial(lambda z: (np.cos(z**0.5) - 1) / z, 0, (np.pi / 2) ** 2, 3)
_exp = _polynomial(lambda r: np.expm1(r) / r, -0.3466, 0.3467, 5)
_atan = _polynomial(lambda z: np.arctan(z**0.5) / z**0.5, 0, 1, 8)
_atanh = _polynomial(lambda z: np.arctanh(z**0.5) / z**0.5, 0, 0.03, 3)


@intrinsic
def shifted(typing: Any, pointer: Any, offset: Any) -> Any:
    return pointer(pointer, offset), lambda _, builder, __, args: builder.gep(args[0], [args[1]])


@intrinsic
def weighted_sum(typing: Any, work: Any, out: Any, weights: Any, inputs: Any, count: Any) -> Any:
    """Slot `out` becomes a unit's bias plus `count` products of adjacent weight and input slots.

    This is written in whole slots as vectors, because LLVM will not vectorise a loop that has so
    many addresses which it cannot tell apart.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        work, out, weights, inputs, count = args
        vector = ir.VectorType(ir.FloatType(), LANES)
        slots = builder.bitcast(work, vector.as_pointer())

        def load(first: Any, offset: Any) -> Any:
            return builder.load(builder.gep(slots, [builder.add(first, offset)]), align=4)

        total = cgutils.alloca_once_value(builder, load(weights, count))
        with cgutils.for_range(builder, count) as loop:
            pair = load(weights, loop.index), load(inputs, loop.index)
            product = builder.fmul(*pair, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        builder.store(builder.load(total), builder.gep(slots, [out]), align=4)
        return context.get_dummy_value()

    return types.void(work, *[types.int64] * 4), emit


@_inline
def all_set(work: Any, start: int, lanes: int) -> bool:
    for i in range(lanes):  # noqa: SIM110 (numba compiles no generators)
        if work[start + i] == ZERO:
            return False
    return True


@_inline
def where(condition: Any, a: Any, b: Any) -> Any:
    return a if condition != ZERO else b


less = _inline(lambda a, b: ONE if a < b else ZERO)
less_equal = _inline(lambda a, b: ONE if a <= b else ZERO)
greater = _inline(lambda a, b: ONE if a > b else ZERO)
greater_equal = _inline(lambda a, b: ONE if a >= b else ZERO)
equal = _inline(lambda a, b: ONE if a == b else ZERO)
not_equal = _inline(lambda a, b: ONE if a != b else ZERO)
logical_and = _inline(lambda a, b: ONE if (a != ZERO) & (b != ZERO) else ZERO)
logical_or = _inline(lambda a, b: ONE if (a != ZERO) | (b != ZERO) else ZERO)
logical_not = _inline(lambda a: ONE if a == ZERO else ZERO)
minimum = _inline(lambda a, b: b if (b < a) | (b != b) else a)
maximum = _inline(lambda a, b: b if (b > a) | (b != b) else a)
sign = _inline(lambda a: ONE if a > ZERO else (-ONE if a < ZERO else a))
_within = _inline(lambda a, limit: minimum(maximum(a, -limit), limit))
floor_divide = _inline(lambda a, b: np.floor(a / b))
negative = _inline(lambda a: -a)
absolute, sqrt, floor, rint = abs, np.sqrt, np.floor, np.rint


@_inline
def _half_turns(x: Any) -> Any:
    """x = k pi + r as r, and the sign bit of (-1)^k."""
    shifted_k = x * float32(1 / np.pi) + SHIFTER
    k = shifted_k - SHIFTER
    return x - k * PI_HIGH - k * PI_LOW, uint32(float32(shifted_k).view(uint32) << uint32(31))


@_inline
def _flip(x: Any, bit: Any) -> Any:
    return uint32(float32(x).view(uint32) ^ bit).view(float32)


@_inline
def sin(x: Any) -> Any:
    r, bit = _half_turns(x)
    return _flip(_within(r + r * (r * r) * _sin(r * r), ONE), bit)


@_inline
def cos(x: Any) -> Any:
    r, bit = _half_turns(x)
    return _flip(ONE + r * r * _cos(r * r), bit)


@_inline
def tan(x: Any) -> Any:
    return sin(x) / cos(x)


@_inline
def exp(x: Any) -> Any:
    """x = k log 2 + r, and 2^k is k written into a float's exponent."""
    shifted_k = x * float32(1 / np.log(2)) + (SHIFTER + float32(127))
    k = shifted_k - (SHIFTER + float32(127))
    r = x - k * LN2_HIGH - k * LN2_LOW
    scale = uint32(float32(shifted_k).view(uint32) << uint32(23)).view(float32)
    value = scale + scale * r * _exp(r)
    return ZERO if x < float32(-87) else (INF if x > float32(88) else value)


@_inline
def tanh(x: Any) -> Any:
    x = _within(x, float32(9))
    return _within(x * _tanh_above(x * x) / _tanh_below(x * x), ONE)


@_inline
def log(x: Any) -> Any:
    """x = m 2^e with m near 1, and log m = 2 atanh((m - 1) / (m + 1))."""
    bits = float32(x).view(int32)
    e = int32(int32(bits - float32(0.5**0.5).view(int32)) >> 23)
    m = int32(bits - (e << 23)).view(float32)
    s = (m - ONE) / (m + ONE)
    value = float32(e) * float32(np.log(2)) + TWO * s * _atanh(s * s)
    return (value if x < INF else x) if x > ZERO else (-INF if x == ZERO else NAN)


@_inline
def power(x: Any, y: Any) -> Any:
    size = exp(y * log(abs(x)))
    odd = rint(y * HALF) != y * HALF
    of_negative = (-size if odd else size) if rint(y) == y else NAN
    return ONE if y == ZERO else (of_negative if x < ZERO else size)


@_inline
def arctan2(y: Any, x: Any) -> Any:
    steep = abs(y) > abs(x)
    small, large = (abs(x) if steep else abs(y)), (abs(y) if steep else abs(x))
    ratio = small / (ONE if large == ZERO else large)
    angle = ratio * _atan(ratio * ratio)
    angle = HALF * PI - angle if steep else angle
    return np.copysign(PI - angle if x < ZERO else angle, y)


@_inline
def arctan(x: Any) -> Any:
    return arctan2(x, ONE)


@_inline
def _mix(h: Any) -> Any:
    """MurmurHash3's finaliser: every input bit reaches every output bit."""
    h = uint32(uint32(h ^ (h >> uint32(16))) * uint32(0x85EBCA6B))
    h = uint32(uint32(h ^ (h >> uint32(13))) * uint32(0xC2B2AE35))
    return uint32(h ^ (h >> uint32(16)))


@_inline
def normal(key: Any, counter: int) -> Any:
    """A standard normal by Box and Muller, from a hash: no state, and any order of use."""
    first = _mix(uint32(_mix(uint32(int32(key))) + _mix(uint32(counter))))
    second = _mix(uint32(first + uint32(0x9E3779B9)))
    u = (float32(int32(first >> uint32(9))) + HALF) * float32(2.0**-23)
    turn = float32(int32(second >> uint32(9))) * float32(2 * np.pi * 2.0**-23)
    return sqrt(-TWO * log(u)) * cos(turn)
