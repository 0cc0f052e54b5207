"""Graphs as straight-line Python on plain floats, which is some ten times faster than NumPy's."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from sim2real.graph import Graph, Node

Function: TypeAlias = Callable[[Mapping[str, float]], list[float]]

_INFIX = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//"}
_TESTS = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
_TESTS |= {"equal": "==", "not_equal": "!=", "logical_and": "and", "logical_or": "or"}
_CALLS = {name: name for name in ("sin", "cos", "tan", "exp", "log", "sqrt", "tanh")}
_CALLS |= {"arctan": "atan", "absolute": "fabs"}
_SOURCE = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in _INFIX.items()},
    **{name: f"1.0 if {{0}} {sign} {{1}} else 0.0" for name, sign in _TESTS.items()},
    **{name: f"{call}({{0}})" for name, call in _CALLS.items()},
    "negative": "-{0}",
    "logical_not": "0.0 if {0} else 1.0",
    "where": "{1} if {0} else {2}",
    "arctan2": "atan2({0}, {1})",
    "power": "pow({0}, {1})",
    "sign": "copysign(1.0, {0}) if {0} > 0 or {0} < 0 else fabs({0})",
    "floor": "copysign(floor({0}), {0})",
    "rint": "copysign(round({0}), {0})",
    "minimum": "{0} if {0} < {1} or {0} != {0} else {1}",
    "maximum": "{0} if {0} > {1} or {0} != {0} else {1}",
}


def scalar(graph: Graph) -> Function:
    """The outputs in order, from floats by name. NumPy takes over where Python would raise."""
    plain = _compiled(graph.nodes, tuple(graph.outputs.values()))

    def function(values: Mapping[str, float]) -> list[float]:
        try:
            return plain(values)
        except (ArithmeticError, ValueError):
            with np.errstate(all="ignore"):
                found = graph({name: np.float64(values[name]) for name in graph.reads})
            return [float(value) for value in found.values()]

    return function


@lru_cache(64)
def _compiled(nodes: tuple[Node, ...], outputs: tuple[int, ...]) -> Function:
    """Names and constants enter as variables, so no text of a user's becomes code."""
    space: dict[str, Any] = {name: f for name, f in vars(math).items() if callable(f)}
    lines = ["def function(values):"]
    for index, (kind, *args) in enumerate(nodes):
        if kind == "constant":
            space[f"x{index}"] = args[0]
        elif kind == "read":
            space[f"name{index}"] = args[0]
            lines.append(f"    x{index} = values[name{index}]")
        else:
            lines.append(f"    x{index} = {_SOURCE[kind].format(*(f'x{int(k)}' for k in args))}")
    lines.append(f"    return [{', '.join(f'x{int(index)}' for index in outputs)}]")
    exec("\n".join(lines), space)
    return space["function"]
