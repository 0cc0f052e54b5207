"""A traced function as plain data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, TypedDict

import numpy as np

from sim2real.graph.operations import OPERATIONS
from sim2real.math import Value

Node: TypeAlias = tuple[Any, ...]
"""`("read", name)`, `("constant", number)`, or an operation and the indices of its arguments."""


class GraphJson(TypedDict):
    """A graph as it is stored. `outputs` holds pairs of a name and a node's index."""

    nodes: list[list[str | int]]
    outputs: list[list[str | int]]


def arguments(node: Node) -> tuple[int, ...]:
    """The indices of the nodes that a node is computed from."""
    return () if node[0] in ("read", "constant") else node[1:]


def needed_for(nodes: Sequence[Node], roots: Iterable[int]) -> list[int]:
    """The indices of `roots` and of all nodes that they depend on, in rising order."""
    needed = set(roots)
    for index in reversed(range(len(nodes))):
        if index in needed:
            needed.update(arguments(nodes[index]))
    return sorted(needed)


@dataclass(frozen=True)
class Graph:
    """A traced function: `nodes` in the order of evaluation, and each output's index in them."""

    nodes: tuple[Node, ...]
    outputs: Mapping[str, int]

    def __call__(self, values: Mapping[str, Value]) -> dict[str, Value]:
        """The outputs by name, from floats or arrays. `Expr`s record the graph onto their tape."""
        start, reads, operations = self._steps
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
        """The names of the values that it reads."""
        return [name for _, name in self._steps[1]]

    def only(self, names: Iterable[str]) -> Graph:
        """The part that computes these outputs."""
        outputs = {name: self.outputs[name] for name in names}
        kept = needed_for(self.nodes, outputs.values())
        new = {old: index for index, old in enumerate(kept)}
        nodes = [
            (node[0], *(new[arg] for arg in arguments(node))) if arguments(node) else node
            for node in (self.nodes[old] for old in kept)
        ]
        return Graph(tuple(nodes), {name: new[root] for name, root in outputs.items()})

    @cached_property
    def _steps(self) -> tuple[list[Value], list[Any], list[Any]]:
        """The results with the constants filled in, the reads, and the operations."""
        numbered = list(enumerate(self.nodes))
        return (
            [np.float64(node[1]) if node[0] == "constant" else None for node in self.nodes],
            [(index, node[1]) for index, node in numbered if node[0] == "read"],
            [(i, OPERATIONS[n[0]].numpy, n[1:]) for i, n in numbered if arguments(n)],
        )

    def to_json(self) -> GraphJson:
        """The stored form. Its digest identifies runs, so it must never change."""
        # Constants are text, since JSON has no infinity.
        nodes = [[n[0], repr(n[1])] if n[0] == "constant" else list(n) for n in self.nodes]
        return {"nodes": nodes, "outputs": [[name, index] for name, index in self.outputs.items()]}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Graph:
        """Read the stored form. Raises `ValueError` unless it is operations on earlier nodes."""
        nodes: list[Node] = []
        for kind, *args in data["nodes"]:
            if kind in ("read", "constant"):
                args = [str(args[0]) if kind == "read" else float(args[0])]
            elif kind not in OPERATIONS or any(arg not in range(len(nodes)) for arg in args):
                raise ValueError(f"bad operation {kind!r} on {args}")
            nodes.append((kind, *args))
        return cls(tuple(nodes), dict(data["outputs"]))
