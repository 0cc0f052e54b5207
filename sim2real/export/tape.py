"""One control step as a list of operations on vectors, which each format renders.

It is a `Tape`, so the library's own formulas (activations, limits, the velocity filter) record
themselves onto it. A value of size 1 broadcasts against a longer one.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from sim2real.domain.space import Array
from sim2real.graph import Expr, Graph, Node, Tape, arguments
from sim2real.graph.data import needed_for
from sim2real.graph.operations import spelling
from sim2real.math import Value, minimum, where
from sim2real.networks.activations import LINEAR, ActivationFunction
from sim2real.networks.backend import Layer

Language: TypeAlias = Literal["c", "onnx"]
"""A column of the table of operations."""


class ExportTape(Tape):
    """The `Backend` that records a control step, whose protocol describes most of the methods.

    Beside a graph's operations, its nodes can be `affine`, `part`, `join` and `row`.

    Attributes:
        sizes: The number of entries of each value, by the index of its node.
        constants: The array of each constant, by the index of its node.
        inputs: What the exported step takes, by name.
        outputs: What it gives, by name, once `finish` has been called.
    """

    limit = sys.maxsize

    def __init__(self, language: Language) -> None:
        super().__init__()
        self._language = language
        self.sizes: dict[int, int] = {}
        self.constants: dict[int, Array] = {}
        self.inputs: dict[str, Expr] = {}
        self.outputs: dict[str, Expr] = {}
        self._kept: dict[int, Expr] = {}
        self._state = self._sized(0, "read", "state")
        self._started: Expr | None = None

    def size(self, value: Expr) -> int:
        return self.sizes[value.index]

    def read(self, name: str, size: int) -> Expr:
        """Declare an input of the exported step."""
        self.inputs[name] = self._sized(size, "read", name)
        return self.inputs[name]

    def lift(self, value: Value) -> Expr:
        """Constants may be vectors, or the matrices of `affine` and `row`."""
        if isinstance(value, Expr):
            return value
        array = np.atleast_1d(np.asarray(value, float))
        constant = self._sized(array.shape[-1], "constant", array.shape, array.tobytes())
        self.constants[constant.index] = array
        return constant

    def apply(self, operation: str, *args: Value) -> Expr:
        values = [self.lift(arg) for arg in args]
        if callable(formula := spelling(operation, self._language)):
            return formula(*values)
        return self._record(max(map(self.size, values)), operation, *values)

    def evaluate(self, graph: Graph, values: Mapping[str, Value]) -> Expr:
        return self.join(list(graph({k: self.lift(v) for k, v in values.items()}).values()))

    def affine(self, x: Expr, layer: Layer, activation: ActivationFunction = LINEAR) -> Expr:
        return activation.function(self._record(layer[0].shape[1], "affine", x, *layer))

    def total(self, x: Expr) -> Expr:
        return self.affine(x, (np.ones((self.size(x), 1)), np.zeros(1)))

    def row(self, table: Array, index: Value) -> Expr:
        # Limited again, so that no state that a caller makes up can reach outside the table.
        inside = where(index > 0, minimum(index, len(table) - 1), 0)
        return self._record(table.shape[1], "row", table, inside)

    def part(self, x: Expr, start: int, size: int) -> Expr:
        return x if size == self.size(x) else self._record(size, "part", x, (start, start + size))

    def entries(self, x: Expr) -> list[Expr]:
        return [self.part(x, start, 1) for start in range(self.size(x))]

    def join(self, pieces: Sequence[Value]) -> Expr:
        values = [self.lift(piece) for piece in pieces]
        size = sum(map(self.size, values))
        return values[0] if len(values) == 1 else self._record(size, "join", *values)

    def step_number(self, last: float) -> Expr:
        step: Value = self.recall(1)
        self.keep(step, minimum(step + 1, last))
        return step

    def recall(self, size: int) -> Expr:
        start = self.size(self._state)
        self.sizes[self._state.index] += size
        slot = self._record(size, "part", self._state, (start, start + size))
        self._kept[slot.index] = slot
        return slot

    def keep(self, slot: Expr, value: Value) -> None:
        self._kept[slot.index] = self.lift(value)

    def after_start(self, later: Value, first: Value, copies: int = 1) -> Expr:
        first = self.join([first] * copies) if copies > 1 else first
        if self._started is None:
            self._started = self.recall(1)
            self.keep(self._started, 1.0)
        return self.apply("where", self._started, later, first)

    def finish(self, outputs: Mapping[str, Expr]) -> None:
        """Declare the outputs. Any memory becomes the input `state` and the output `next_state`."""
        self.outputs = dict(outputs)
        if self._kept:
            self.inputs["state"] = self._state
            self.outputs["next_state"] = self.join(list(self._kept.values()))

    def operations(self) -> list[tuple[int, Node]]:
        """The operations that the outputs need, in order, each with the index of its node."""
        needed = needed_for(self.nodes, [x.index for x in self.outputs.values()])
        return [(index, self.nodes[index]) for index in needed if arguments(self.nodes[index])]

    def _record(self, size: int, operation: str, *args: Value) -> Expr:
        return self._sized(size, operation, *(self.lift(arg).index for arg in args))

    def _sized(self, size: int, *node: Any) -> Expr:
        value = self.add(*node)
        self.sizes[value.index] = size
        return value
