"""Elementwise functions recorded as expression graphs.

A function is called once on `Expr` objects, which write each operation onto a `Tape`. The resulting
`Graph` is plain data: it can be evaluated on arrays, compiled, hashed and stored as JSON.
`operations` defines every operation for every back end, and `folding` simplifies while recording.
"""

from sim2real.graph.data import Graph, Node, arguments
from sim2real.graph.operations import OPERATIONS
from sim2real.graph.tape import Expr, Tape

__all__ = ["OPERATIONS", "Expr", "Graph", "Node", "Tape", "arguments"]
