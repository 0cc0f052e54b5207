"""The control step on an export's tape: from readings to an observation, an action and a command.

An exported function runs between two readings, so what the step keeps passes through its state.
"""

from collections import defaultdict
from dataclasses import replace

from sim2real.env.control_step import ControlStep
from sim2real.env.rules import Rules, bare_entries
from sim2real.export.deployment import DeploymentSpec
from sim2real.export.tape import ExportTape, Language
from sim2real.graph import Expr
from sim2real.math import Value, where
from sim2real.policies import Interface
from sim2real.policies.law import Law


def record_step(
    law: Law, interface: Interface, spec: DeploymentSpec | None, raw: bool, language: Language
) -> ExportTape:
    """The tape of one step of a policy's `law`.

    It starts at the observation, or with `raw` at the readings. It ends at the command, or without
    a `spec` at the action. With state limits, its last output is `beyond`.
    """
    tape = ExportTape(language)
    values: dict[str, Value] = {}
    # The slots of the state by the name of the value that they keep, made when first asked for.
    kept: dict[str, Expr] = defaultdict(lambda: tape.recall(1))
    graphs = spec.step.graphs.values() if spec and raw else ()
    read = {name for graph in graphs for name in graph.reads}
    rules = spec.applied(raw) if spec else Rules()
    for a in spec.actions if spec else ():
        values[a.name] = tape.lift(a.initial)
        if a.increment or a.slew or a.name in read or (rules.limits and isinstance(a.safe, str)):
            values[a.name] = tape.after_start(kept[a.name], a.initial)
    if spec and raw:
        values |= _sense(tape, spec, kept)
        spec.step.remember(first := dict(values), {}, first=True)
        values |= {k: tape.after_start(kept[k], x) for k, x in first.items() if k not in values}
        observation = tape.join(spec.step.observe(values))
        spec.step.remember(values, {})
    else:
        observation = tape.read("observation", len(interface.observations))
        bare = bare_entries(spec.observation) if spec else {}
        values |= {n: tape.part(observation, k, 1) for n, k in bare.items() if n in rules.signals}
    outputs, last = {"action": law(tape, observation)}, {}
    if spec:
        step = replace(spec.step, rules=rules)
        positions = step.positions(values)
        earlier = {name: tape.after_start(kept[name], now) for name, now in positions.items()}
        asked = step.act(values, tape.entries(outputs["action"]))
        commands, _ = step.push_back(values | earlier, asked)
        if rules.limits:
            last["beyond"], commands = _end_at_limits(tape, step, values, commands)
        outputs["command"] = tape.join(list(commands.values()))
        values |= commands | positions
    for name, slot in kept.items():
        tape.keep(slot, values[name])
    tape.finish(outputs)
    tape.outputs |= last  # after `next_state`, so that every other output keeps its place
    return tape


def _end_at_limits(
    tape: ExportTape, step: ControlStep, values: dict[str, Value], commands: dict[str, Value]
) -> tuple[Expr, dict[str, Value]]:
    """Whether this episode has left a state limit, and the commands, which are then safe."""
    ended = slot = tape.recall(1)
    for beyond in step.rules.beyond(values).values():
        ended = ended | beyond
    tape.keep(slot, ended)
    safe = {a.name: values[a.name] if isinstance(a.safe, str) else a.safe for a in step.actions}
    return ended, {name: where(ended, safe[name], x) for name, x in commands.items()}


def _sense(tape: ExportTape, spec: DeploymentSpec, kept: dict[str, Expr]) -> dict[str, Value]:
    """The signals and inputs, from the exported function's arguments."""
    step, names, rows = spec.step, list(spec.readings), spec.readings_per_step
    entries = tape.entries(tape.read("readings", rows * len(names))) if names else []
    inputs = tape.entries(tape.read("inputs", len(spec.inputs))) if spec.inputs else []
    values = dict(zip(spec.inputs, inputs, strict=True))
    first = dict(step.first_signals([]))
    for name in dict.fromkeys([*step.rates, *names]):  # this order is the layout of the state
        series = entries[names.index(name) :: len(names)]
        step.sense(values, kept, [(name, series)], step.reading_dt, spec.lag)
        if rate := step.rates.get(name):
            values[rate] = tape.after_start(values[rate], first[rate])
    return values
