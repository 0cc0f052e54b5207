"""What is left of a task that reads the true state, where there are only a robot's readings."""

from collections.abc import Collection, Mapping

from sim2real.env.memory import depending
from sim2real.env.schema import EnvSchema
from sim2real.graph import Expr, Graph, Tape
from sim2real.graph.data import arguments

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

    What needs any other state is left out: a term of the reward (a plain reward becomes 0), the
    success, or a memory. The failure holds where the conditions that are left decide it.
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

    found["failure"] = _certain(graphs["failure"], lacking)
    return {role: _measured(env, graph) for role, graph in found.items()}


def _certain(condition: Graph, lacking: Collection[str]) -> Graph:
    """The graph that is true where `condition` holds whatever the `lacking` values are.

    It looks through `&`, `|`, `~` and `where`. Anything else that needs one may be true or false.
    """
    tape = Tape()
    exact: dict[int, Expr] = {}
    bounds: list[tuple[Expr, Expr]] = []  # whether each node is surely true, and whether it may be
    for index, node in enumerate(condition.nodes):
        kind, args = node[0], arguments(node)
        if all(arg in exact for arg in args) and not (kind == "read" and node[1] in lacking):
            exact[index] = tape.apply(kind, *map(exact.get, args)) if args else tape.add(*node)
            bounds.append((exact[index], exact[index]))
            continue
        match kind, [bounds[arg] for arg in args]:
            case "logical_and", [(a, may_a), (b, may_b)]:
                bounds.append((a & b, may_a & may_b))
            case "logical_or", [(a, may_a), (b, may_b)]:
                bounds.append((a | b, may_a | may_b))
            case "logical_not", [(a, may_a)]:
                bounds.append((~may_a, ~a))
            case "where", [(c, may_c), (a, may_a), (b, may_b)]:
                bounds.append((c & a | ~may_c & b | a & b, may_c & may_a | ~c & may_b))
            case _:
                bounds.append((tape.lift(0.0), tape.lift(1.0)))
    return tape.graph({name: bounds[index][0] for name, index in condition.outputs.items()})


def _measured(env: EnvSchema, graph: Graph) -> Graph:
    tape = Tape()
    names = truths({"": graph})
    given = {TRUE + n: env.nominal[n] if n in env.nominal else tape.add("read", n) for n in names}
    return tape.graph(tape.include(graph, given)) if names else graph
