"""Elementwise functions for dynamics, tasks and controllers.

They take numbers, NumPy arrays and the traced signals of an env alike. Signals also support
`+ - * / ** %`, comparisons, `abs`, and `& | ~` between comparisons.
"""

from typing import Any, TypeAlias

import numpy as np

__all__ = [
    "Value", "abs", "atan", "atan2", "clip", "cos", "exp", "floor", "log", "maximum", "minimum",
    "pi", "round", "sign", "sin", "sqrt", "tan", "tanh", "where", "wrap",
]  # fmt: skip

Value: TypeAlias = Any
"""A number, an array or a traced signal."""

pi = np.pi
sin, cos, tan, atan, atan2 = np.sin, np.cos, np.tan, np.arctan, np.arctan2
exp, log, sqrt, tanh = np.exp, np.log, np.sqrt, np.tanh
abs, sign, floor, round = np.absolute, np.sign, np.floor, np.rint
minimum, maximum = np.minimum, np.maximum


def where(condition: Value, if_true: Value, if_false: Value) -> Value:
    """The stand-in for `if`. Both branches are always computed."""
    return np.where(condition, if_true, if_false)


def clip(x: Value, low: Value, high: Value) -> Value:
    """`x` limited to [low, high]. NaN stays NaN."""
    return minimum(maximum(x, low), high)


def wrap(angle: Value) -> Value:
    """The same direction as `angle`, within [-pi, pi]."""
    return angle - 2 * pi * round(angle * (0.5 / pi))
