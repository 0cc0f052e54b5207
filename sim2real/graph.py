"""Elementwise functions recorded as expression graphs.

A user's function is called once on `Expr` objects, which write each operation onto a `Tape`. The
resulting `Graph` is plain data: it can be evaluated on arrays, compiled, hashed and stored as JSON.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn, TypeAlias

import numpy as np

from sim2real.errors import InputError, require
from sim2real.math import Value

Node: TypeAlias = tuple[Any, ...]
"""`("read", name)`, `("constant", number)`, or an operation and the indices of its arguments."""


def _as_number(test: Callable[..., Value]) -> Callable[..., Value]:
    # Truth is 0.0 or 1.0 everywhere, so that a sum of two conditions means the same in the kernel.
    def number(*args: Value) -> Value:
        truth = test(*args)
        return truth if isinstance(truth, Expr) else np.float64(truth)

    return number


_UFUNCS = "sin cos tan arctan arctan2 exp log sqrt tanh sign floor rint minimum maximum power"
# Operators are some ten times faster than NumPy's functions on single numbers.
OPERATIONS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "negative": operator.neg,
    "absolute": operator.abs,
    "less": _as_number(operator.lt),
    "less_equal": _as_number(operator.le),
    "greater": _as_number(operator.gt),
    "greater_equal": _as_number(operator.ge),
    "equal": _as_number(operator.eq),
    "not_equal": _as_number(operator.ne),
    "logical_and": _as_number(lambda a, b: (a != 0) & (b != 0)),
    "logical_or": _as_number(lambda a, b: (a != 0) | (b != 0)),
    "logical_not": _as_number(lambda a: a == 0),
    "where": np.where,
    **{name: getattr(np, name) for name in _UFUNCS.split()},
}
"""Every operation that a graph may hold, under NumPy's name for it."""


class Tape:
    """Operations in the order they were met. Equal ones are kept once."""

    limit = 5_000

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._index: dict[Node, int] = {}

    def add(self, *node: Any) -> Expr:
        if node not in self._index:
            if len(self.nodes) == self.limit:
                raise InputError(
                    f"it takes more than {self.limit:,} operations. Shorten its loops."
                )
            self._index[node] = len(self.nodes)
            self.nodes.append(node)
        return Expr(self, self._index[node])

    def lift(self, value: Value) -> Expr:
        """A signal as it is, or a number as a constant."""
        if isinstance(value, Expr):
            require(value.tape is self, "a signal was kept from another function. Recompute it.")
            return value
        if np.ndim(value) or np.asarray(value).dtype.kind not in "biuf":
            raise InputError(
                f"expected one signal or number, not {value!r}. Write one expression per entry."
            )
        return self.add("constant", float(value))

    def apply(self, operation: str, *args: Value) -> Expr:
        return self.add(operation, *(self.lift(arg).index for arg in args))

    def needed_for(self, roots: Iterable[int], stop: Callable[[int], bool]) -> list[int]:
        """The nodes that `roots` depend on, in order, looking no further back than `stop`."""
        needed = set(roots)
        for index in reversed(range(len(self.nodes))):
            if index in needed and not stop(index):
                needed.update(arguments(self.nodes[index]))
        return sorted(needed)

    def graph(self, outputs: Mapping[str, Value]) -> Graph:
        """The part of the tape that computes `outputs`."""
        roots = {name: self.lift(value).index for name, value in outputs.items()}
        kept = self.needed_for(roots.values(), stop=lambda _: False)
        new = {old: index for index, old in enumerate(kept)}
        nodes = [
            (node[0], *(new[arg] for arg in arguments(node))) if arguments(node) else node
            for node in (self.nodes[old] for old in kept)
        ]
        return Graph(tuple(nodes), {name: new[root] for name, root in roots.items()})


def arguments(node: Node) -> tuple[int, ...]:
    return () if node[0] in ("read", "constant") else node[1:]


def _operator(operation: str, reflected: bool = False) -> Callable[..., Expr]:
    def method(*args: Expr) -> Expr:
        return args[0].tape.apply(operation, *(reversed(args) if reflected else args))

    return method


@dataclass(frozen=True, eq=False)
class Expr:
    """A traced signal. It stands for a whole batch, so it has no single value."""

    tape: Tape
    index: int

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__ = _operator("floor_divide")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __and__ = __rand__ = _operator("logical_and")
    __or__ = __ror__ = _operator("logical_or")
    __neg__, __abs__ = _operator("negative"), _operator("absolute")
    __invert__, __rpow__ = _operator("logical_not"), _operator("power", True)

    def __repr__(self) -> str:
        return "<signal>"

    def __pos__(self) -> Expr:
        return self

    def __pow__(self, exponent: Value) -> Value:
        if isinstance(exponent, Expr) or exponent not in range(1, 17):
            return self.tape.apply("power", self, exponent)
        return self if exponent == 1 else self ** (exponent - 1) * self

    def __mod__(self, divisor: Value) -> Value:
        return self - divisor * (self // divisor)

    def __bool__(self) -> NoReturn:
        raise InputError(
            "a signal cannot decide an `if`, `and`, `or`, `not`, `min`, `max` or `a < x < b`, "
            "because it stands for many simulations at once. Write `where(condition, a, b)`, "
            "`(a) & (b)`, `(a) | (b)`, `~(a)`, `minimum` or `maximum`, from sim2real.math."
        )

    def __float__(self, *_: Any) -> NoReturn:
        raise InputError(
            "a signal is not a single number, so `math.sin`, `float` and the like cannot take it. "
            "Write `from sim2real.math import sin` (or cos, exp, sqrt, ...) and call that."
        )

    __int__ = __round__ = __float__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Value, **options: Any) -> Expr:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        return self._numpy(name.replace("bitwise", "logical"), args, options)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Expr:
        return self._numpy(function.__name__, args, options)

    def _numpy(self, name: str, args: tuple[Value, ...], options: Mapping[str, Any]) -> Expr:
        require(
            name in OPERATIONS and not options,
            f"numpy's {name} cannot take a signal. Write it with the functions of sim2real.math.",
        )
        return self.tape.apply(name, *args)


@dataclass(frozen=True)
class Graph:
    """Named outputs as functions of named values."""

    nodes: tuple[Node, ...]
    outputs: Mapping[str, int]

    def __call__(self, values: Mapping[str, Value]) -> dict[str, Value]:
        """Evaluate on NumPy floats or arrays. On `Expr`s this records the graph onto their tape."""
        start, reads, operations = self._program
        results = start.copy()
        for index, name in reads:
            results[index] = values[name]
        for index, function, args in operations:
            if len(args) == 2:  # by far the commonest, and worth sparing a list
                results[index] = function(results[args[0]], results[args[1]])
            else:
                results[index] = function(*map(results.__getitem__, args))
        return {name: results[index] for name, index in self.outputs.items()}

    @property
    def reads(self) -> list[str]:
        """The names that it depends on."""
        return [name for _, name in self._program[1]]

    @cached_property
    def _program(self) -> tuple[list[Value], list[Any], list[Any]]:
        """The constants in their places, what to read, and what to compute."""
        numbered = list(enumerate(self.nodes))
        return (
            [np.float64(node[1]) if node[0] == "constant" else None for node in self.nodes],
            [(index, node[1]) for index, node in numbered if node[0] == "read"],
            [(i, OPERATIONS[node[0]], node[1:]) for i, node in numbered if arguments(node)],
        )

    def to_json(self) -> dict[str, Any]:
        # Constants are text, since JSON has no infinity.
        nodes = [[n[0], repr(n[1])] if n[0] == "constant" else list(n) for n in self.nodes]
        return {"nodes": nodes, "outputs": list(map(list, self.outputs.items()))}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Graph:
        """Raises `ValueError` on anything but known operations on earlier nodes."""
        nodes: list[Node] = []
        for kind, *args in data["nodes"]:
            if kind in ("read", "constant"):
                args = [str(args[0]) if kind == "read" else float(args[0])]
            elif kind not in OPERATIONS or any(arg not in range(len(nodes)) for arg in args):
                raise ValueError(f"bad operation {kind!r} on {args}")
            nodes.append((kind, *args))
        return cls(tuple(nodes), dict(data["outputs"]))
