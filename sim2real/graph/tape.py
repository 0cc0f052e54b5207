"""Recording the operations that a function applies to its signals."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from sim2real.errors import InputError, require
from sim2real.graph.data import Graph, Node
from sim2real.graph.operations import OPERATIONS
from sim2real.math import Value


class Tape:
    """Records operations in order, up to `limit` of them. Equal ones are recorded once."""

    limit = 5_000

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._index: dict[Node, int] = {}

    def add(self, *node: Any) -> Expr:
        """Record a node unless an equal one exists, and return its signal."""
        if node not in self._index:
            if len(self.nodes) == self.limit:
                raise InputError(
                    f"it takes more than {self.limit:,} operations. Shorten its loops."
                )
            self._index[node] = len(self.nodes)
            self.nodes.append(node)
        return Expr(self, self._index[node])

    def lift(self, value: Value) -> Expr:
        """`value` as a signal of this tape: a number is recorded as a constant."""
        if isinstance(value, Expr):
            require(value.tape is self, "a signal was kept from another function. Recompute it.")
            return value
        if not isinstance(value, float) and (
            np.ndim(value) or np.asarray(value).dtype.kind not in "biuf"
        ):
            raise InputError(
                f"expected one signal or number, not {value!r}. Write one expression per entry."
            )
        return self.add("constant", float(value))

    def apply(self, operation: str, *args: Value) -> Expr:
        """Record an operation on signals or numbers, and return its result."""
        return self.add(operation, *(self.lift(arg).index for arg in args))

    def include(self, graph: Graph, given: Mapping[str, Value] | None = None) -> dict[str, Value]:
        """Record a graph and return its outputs. It reads what is not `given` from this tape."""
        reads = {name: self.add("read", name) for name in graph.reads}
        return graph(reads | {name: self.lift(x) for name, x in (given or {}).items()})

    def graph(self, outputs: Mapping[str, Value]) -> Graph:
        """The part of the tape that computes `outputs`."""
        roots = {name: self.lift(value).index for name, value in outputs.items()}
        return Graph(tuple(self.nodes), roots).only(roots)


def _operator(operation: str, reflected: bool = False) -> Callable[..., Expr]:
    """A method of `Expr` that records `operation`; `reflected` swaps the operands."""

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
