"""Tracing an env's task: what each of its functions may read, and what it must return."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

from sim2real.env.declarations import Controller
from sim2real.env.memory import MemoryTracer, depending
from sim2real.env.physics import Physics
from sim2real.env.schema import EnvSchema
from sim2real.env.tracing import AnyNames, Names, trace, trace_drawing
from sim2real.env.truth import TERM, TRUE, truths
from sim2real.errors import require, unknown
from sim2real.graph import Graph
from sim2real.math import Value

Function: TypeAlias = Callable[[Names], Any]

DRAW = "uniform."


def trace_task(
    env: EnvSchema, physics: Physics, functions: Mapping[str, Function | None], tie: Graph | None
) -> dict[str, Graph]:
    """The graphs of the `functions` by role, and those of the memory that they need.

    `tie` gives the parameters that follow from the env's own.
    """
    actions = [action.name for action in env.actions]
    observed = [*env.signals, *(each.name for each in env.inputs)]
    hidden = {
        state.name: f"{state.name} is neither measured nor derived, so a robot could not "
        "supply it. Declare it with measured=True, or as the rate_of a measured state. Reward, "
        f"failure, success and critic may read it as s.true.{state.name}."
        for state in env.states
        if state.name not in env.signals
    }
    extras, memory = physics.extras(env), MemoryTracer(env.memory, env.dt)
    instant = Names("signal", [*observed, *actions], hidden, extras)
    views = {
        "time": memory.time,
        "previous": memory.previous,
        "true": _truth(env, physics, tie)._within,
    }
    names = [*observed, *actions, *(each.name for each in env.memory)]
    signals = Names("signal", names, hidden, views | dict(extras))

    defaults = {
        "observation": lambda s: {name: s[name] for name in observed},
        "failure": lambda s: 0,
    }
    graphs = {}
    for role, given in functions.items():
        if not (function := given or defaults.get(role)):
            continue
        if role == "drawing":
            graphs[role] = trace_drawing(function, instant)
        elif role == "unstable":  # it is evaluated on logs, which have no memory
            graphs[role] = trace(role, function, instant, outputs=[role])
        else:
            outputs = None if role in ("observation", "critic") else [role]
            terms = TERM if role == "reward" else ""
            graphs[role] = trace(role, function, signals, outputs=outputs, terms=terms)
    graphs |= memory.graphs(signals)
    barred = depending(graphs, {TRUE + name for name in truths(graphs)})
    for name in graphs["observation"].reads:
        require(
            name not in barred,
            f"in observation: {name} needs the true state, which a robot could not supply. Read "
            "a measured signal, or move it to `critic`.",
        )
    return graphs


def _truth(env: EnvSchema, physics: Physics, tie: Graph | None) -> Names:
    """`s.true`: the states, the engine's sensors and the parameters, and what follows from them."""

    def tied(name: str, s: Names) -> Value:
        assert tie
        return tie({read: s[read] for read in tie.reads})[name]

    computed = {name: partial(tied, name) for name in (tie.outputs if tie else ())}
    names = [*(state.name for state in env.states), *physics.sensors(), *env.nominal]
    return Names("true value", names, None, {**physics.extras(env), **computed}, TRUE)


def trace_controllers(
    env: EnvSchema, controllers: Mapping[str, Controller], observation: Graph
) -> dict[str, Graph]:
    """The graph of each controller, as `controller <name>`."""
    entries, graphs = Names("observation", observation.outputs), {}
    for name, controller in controllers.items():
        role, gains = f"controller {name}", Names("gain", controller.gains)
        shared = set(controller.gains) & set(observation.outputs)
        require(not shared, f"in {role}: the gains {shared} are named like observations.")
        actions = [action.name for action in env.actions]
        graphs[role] = trace(role, controller.law, entries, gains, outputs=actions)
    return graphs


def trace_start(env: EnvSchema, start: Callable[[Names, Names], Any]) -> Graph:
    """The graph of `Env.start`. It reads the drawn states, and each further draw after `DRAW`."""
    states = [state.name for state in env.states]
    draws = AnyNames("draw", lambda u, name: u._read(DRAW + name))
    graph = trace("start", start, Names("state", states), draws, outputs=None)
    for name in graph.outputs:
        require(name in states, f"in start: {unknown('state', name, states)}")
    return graph
