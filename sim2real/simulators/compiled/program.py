"""Writing a kernel's source as a series of loops that LLVM can vectorise.

Simulations run side by side as the lanes of a block. Each quantity has a slot of `LANES` floats in
one work array, at an offset known when compiling, so the compiler can prove that a loop over lanes
has no dependences. Only numbers go into the source; no name or text of a user does.
"""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from sim2real.graph import Expr, Tape, arguments
from sim2real.math import Value

LANES = 64

_INFIX = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}


class Program(Tape):
    """Whatever depends on fixed slots alone is computed once per episode, not once per step."""

    limit = 200_000

    def __init__(self) -> None:
        super().__init__()
        self.slots: dict[Hashable, int] = {}
        self._lines: list[str] = []
        self._depth = 0
        self._fixed: set[int] = set()
        self._hoisted: dict[int, Expr] = {}

    def add(self, *node: Any) -> Expr:
        if node[0] == "divide" and node[1] not in self._fixed and node[2] in self._fixed:
            return Expr(self, node[1]) * (1 / Expr(self, node[2]))
        expr, args = super().add(*node), arguments(node)
        if node[0] == "constant" or (args and self._fixed.issuperset(args)):
            self._fixed.add(expr.index)
        return expr

    def reserve(self, key: Hashable, count: int) -> int:
        """The first of `count` adjacent slots, which are `slot(key, 0)` and so on."""
        for n in range(count):
            self.slot(key, n)
        return self.slots[key, 0]

    def slot(self, *key: Hashable, fixed: bool = False) -> Expr:
        expr = self.cell("work", str(self.slots.setdefault(key, len(self.slots))))
        if fixed:
            self._fixed.add(expr.index)
        return expr

    def cell(self, array: str, row: str, lane: str = "i") -> Expr:
        """This lane's entry in a row of one of the kernel's arrays. `row` is code."""
        return self.add("read", f"{array}[({row}) * {LANES} + {lane}]")

    def scalar(self, code: str) -> Expr:
        """A value that all lanes share, such as a loop counter."""
        return self.add("read", code)

    def line(self, code: str) -> None:
        self._lines.append("    " * self._depth + code)

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        self._depth += 1
        yield
        self._depth -= 1

    def stage(self, assignments: Iterable[tuple[Expr, Value]], hoist: bool = True) -> None:
        """One loop over the lanes. All values are computed before any is stored."""
        pairs = [(self.code(target), self.lift(value).index) for target, value in assignments]
        if not pairs:
            return

        def hoisted(index: int) -> bool:
            return hoist and index in self._fixed and bool(arguments(self.nodes[index]))

        with self.block("for i in range(lanes)"):
            for index in self.needed_for((root for _, root in pairs), stop=hoisted):
                if hoisted(index):
                    self._hoisted[index] = self.slot("hoisted", index)
                    self.line(f"v{index} = {self.code(self._hoisted[index])}")
                elif self.nodes[index][0] != "constant":
                    self.line(f"v{index} = {self.code(Expr(self, index))}")
            for target, root in pairs:
                self.line(f"{target} = v{root}")

    def code(self, expr: Expr) -> str:
        kind, *args = self.nodes[expr.index]
        if kind == "read":
            return str(args[0])
        if kind in _INFIX:
            return f"v{args[0]} {_INFIX[kind]} v{args[1]}"
        return f"{kind}({', '.join(f'v{arg}' for arg in args)})"

    def source(self, parameters: Iterable[str], arrays: Iterable[str]) -> str:
        """A module whose `kernel` runs the stages on one block after another."""
        body, self._lines = self._lines, []
        for array in arrays:
            self.line(f"{array} = shifted({array}_start, block * {array}_size)")
        with self.block("if fresh"):
            self.line("pass")
            self.stage([(slot, Expr(self, i)) for i, slot in self._hoisted.items()], hoist=False)
        constants = [
            f"v{index} = float32('{node[1]!r}')"
            for index, node in enumerate(self.nodes)
            if node[0] == "constant"
        ]
        head = [f"def kernel({', '.join(parameters)}):", "    for block in range(blocks):"]
        return "\n".join([*constants, *head, *(" " * 8 + line for line in self._lines + body), ""])
