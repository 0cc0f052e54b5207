"""What is left of a task that reads the true state, where there are only a robot's readings."""

from collections.abc import Collection, Mapping
from functools import reduce
from operator import or_

from sim2real.env.memory import depending
from sim2real.env.schema import EnvSchema
from sim2real.graph import Graph, Tape

TRUE = "true."
"""Precedes the name of a state or a parameter in a graph's reads, and in an episode's columns."""

TERM = "reward."
"""Precedes the name of a term in the outputs of the reward's graph, and in an episode's columns."""


def truths(graphs: Mapping[str, Graph]) -> tuple[str, ...]:
    """The states and parameters whose true values any of the `graphs` reads."""
    reads = dict.fromkeys(name for graph in graphs.values() for name in graph.reads)
    return tuple(name.removeprefix(TRUE) for name in reads if name.startswith(TRUE))


def unmeasured(env: EnvSchema, graphs: Mapping[str, Graph]) -> list[str]:
    """Those of the `truths` for which a robot has no stand-in."""
    return [name for name in truths(graphs) if name not in (*env.signals, *env.nominal)]


def unknown(env: EnvSchema, graphs: Mapping[str, Graph]) -> set[str]:
    """What the `graphs` read that a robot cannot supply: true states, and the memory of those."""
    return depending(graphs, {TRUE + name for name in unmeasured(env, graphs)})


def from_readings(env: EnvSchema, graphs: Mapping[str, Graph]) -> dict[str, Graph]:
    """The `graphs` with readings in place of true states, and nominal values of parameters.

    What needs any other state is left out: a term of the reward (a plain reward becomes 0), one of
    the failure's conditions that `|` joins, the success, or a memory.
    """
    lacking = unknown(env, graphs)

    def known(graph: Graph, names: Collection[str]) -> Graph:
        return graph.only([n for n in names if lacking.isdisjoint(graph.only([n]).reads)])

    found = {role: graph for role, graph in graphs.items() if role != "critic"}
    for role in ("memory", "memory start") if "memory" in graphs else ():
        found[role] = graphs[role].only([n for n in graphs[role].outputs if n not in lacking])
    if "success" in graphs and not lacking.isdisjoint(graphs["success"].reads):
        del found["success"]

    tape, reward = Tape(), graphs["reward"]
    parts = tape.include(known(reward, list(reward.outputs)[1:] or ["reward"]))
    found["reward"] = tape.graph({"reward": sum(parts.values()), **parts})

    apart = _alternatives(graphs["failure"])
    conditions = tape.include(known(apart, apart.outputs)).values()
    found["failure"] = tape.graph({"failure": reduce(or_, conditions, tape.lift(0.0))})
    return {role: _measured(env, graph) for role, graph in found.items()}


def _alternatives(graph: Graph) -> Graph:
    """A graph with an output for each of the conditions that `|` joins into this one's."""
    joined = set(graph.outputs.values())
    for index, (kind, *args) in reversed(list(enumerate(graph.nodes))):
        if index in joined and kind == "logical_or":
            joined = joined - {index} | set(args)
    return Graph(graph.nodes, {str(index): index for index in sorted(joined)})


def _measured(env: EnvSchema, graph: Graph) -> Graph:
    tape = Tape()
    names = truths({"": graph})
    given = {TRUE + n: env.nominal[n] if n in env.nominal else tape.add("read", n) for n in names}
    return tape.graph(tape.include(graph, given)) if names else graph
