"""Values that an episode carries from one control step to the next."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np

from sim2real.base.fields import check_fields
from sim2real.domain.parameter import check_numbers
from sim2real.domain.space import Array
from sim2real.env.tracing import AnyNames, Names, trace
from sim2real.graph import Graph, Tape
from sim2real.math import Value

STEPS = "episode.steps"
"""The memory behind `s.time`. It counts steps, which float32 adds up without error."""

PREVIOUS = "previous."
"""Precedes the name of the memory behind each `s.previous.<name>`."""


@dataclass(frozen=True)
class Memory:
    """A value that is carried between control steps, such as a clock or a foot's time in the air.

    Simulators, targets and exports all keep it alike. The policy may read it, unless it depends on
    `s.true`.

    Raises:
        InputError: If `update` is no function, or `start` neither that nor a finite number.
    """

    name: str
    """What functions read it as (`s.<name>`), and its column in episodes."""
    update: Callable[[Names], Any]
    """`update(s)` gives its next value. All memory is updated together, just before each command
    is sent, from what the last observation saw."""
    _: KW_ONLY
    start: float | Callable[[Names], Any] = 0.0
    """Its value at the first observation: a number, or a function of the signals then."""

    def __post_init__(self) -> None:
        check_fields(self.name, self)
        if not callable(self.start):
            check_numbers(self.name, {"start": self.start})


class MemoryTracer:
    """An env's declared memory, and that which its functions ask for as they are traced."""

    def __init__(self, declared: Sequence[Memory], dt: float) -> None:
        self._memory, self._dt = {each.name: each for each in declared}, dt

    def time(self, s: Names) -> Value:
        """`s.time`."""
        self._memory.setdefault(STEPS, Memory(STEPS, lambda s: s._read(STEPS) + 1))
        return s._read(STEPS) * self._dt

    def previous(self, s: Names, path: tuple[str, ...] = ()) -> Value:
        """`s.previous`, followed by the names in `path`."""

        def present(s: Names) -> Value:
            return reduce(getitem, path, s)

        if isinstance(present(s), Names):
            return AnyNames("signal", lambda _, name: self.previous(s, (*path, name)))
        name = PREVIOUS + ".".join(path)
        self._memory.setdefault(name, Memory(name, present, start=present))
        return s._read(name)

    def graphs(self, signals: Names) -> dict[str, Graph]:
        """`memory` and `memory start`, or nothing if there is no memory. Call it last."""
        updates, starts = {}, {}
        while pending := [each for each in self._memory.values() if each.name not in updates]:
            for each in pending:
                start, role = each.start, f"the memory {each.name}"
                first = start if callable(start) else lambda _, start=start: start
                updates[each.name] = trace(role, each.update, signals, outputs=[each.name])
                starts[each.name] = trace(role, first, signals, outputs=[each.name])
        return {"memory": _together(updates), "memory start": _in_turn(starts)} if updates else {}


def _together(graphs: Mapping[str, Graph]) -> Graph:
    """One graph with the output of each."""
    tape = Tape()
    return tape.graph({name: tape.include(graph)[name] for name, graph in graphs.items()})


def _in_turn(graphs: Mapping[str, Graph]) -> Graph:
    """Likewise, but each reads the outputs before it, and 0 for the others."""
    tape, found = Tape(), dict.fromkeys(graphs, 0.0)
    for graph in graphs.values():
        found |= tape.include(graph, found)
    return tape.graph(found)


def depending(graphs: Mapping[str, Graph], names: set[str]) -> set[str]:
    """`names`, and the memory in an env's `graphs` that follows from any of them."""
    parts = [graphs[role] for role in ("memory", "memory start") if role in graphs]
    reads = [(name, set(graph.only([name]).reads)) for graph in parts for name in graph.outputs]
    for _ in reads:
        names = names | {name for name, read in reads if read & names}
    return names


def needed_by(graphs: Mapping[str, Graph], role: str) -> dict[str, Graph]:
    """The graph of `role`, with those of the memory that it needs, if any."""
    if "memory" not in graphs:
        return {role: graphs[role]}
    reads = set(graphs[role].reads)
    for _ in range(len(graphs["memory"].outputs) + 1):
        kept = [name for name in graphs["memory"].outputs if name in reads]
        found = {key: graphs[key].only(kept) for key in ("memory", "memory start") if kept}
        reads.update(*(graph.reads for graph in found.values()))
    return {role: graphs[role], **found}


def memory_along(
    graphs: Mapping[str, Graph], role: str, rows: Mapping[str, Array], count: int
) -> dict[str, Array]:
    """The memory that `role` needs, given (..., count) `rows` of all else that it reads."""
    needed = needed_by(graphs, role)
    if "memory" not in needed:
        return {}
    found = [needed["memory start"]({name: x[..., 0] for name, x in rows.items()})]
    for k in range(count - 1):
        found.append(needed["memory"]({name: x[..., k] for name, x in rows.items()} | found[-1]))
    series = {name: np.broadcast_arrays(*(row[name] for row in found)) for name in found[0]}
    return {name: np.stack(values, axis=-1) for name, values in series.items()}
