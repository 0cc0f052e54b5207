"""The control step on an export's tape: from readings to an observation, an action and a command.

An exported function runs between two readings, so what the step keeps passes through its state.
"""

from collections import defaultdict

from sim2real.export.deployment import DeploymentSpec
from sim2real.export.tape import ExportTape, Language
from sim2real.graph import Expr
from sim2real.math import Value
from sim2real.policies import Interface
from sim2real.policies.law import Law


def record_step(
    law: Law, interface: Interface, spec: DeploymentSpec | None, raw: bool, language: Language
) -> ExportTape:
    """The tape of one step of a policy's `law`.

    It starts at the observation, or with `raw` at the readings. It ends at the command, or without
    a `spec` at the action.
    """
    tape = ExportTape(language)
    values: dict[str, Value] = {}
    # The slots of the state by the name of the value that they keep, made when first asked for.
    kept: dict[str, Expr] = defaultdict(lambda: tape.recall(1))
    graphs = spec.step.graphs.values() if spec and raw else ()
    read = {name for graph in graphs for name in graph.reads}
    for a in spec.actions if spec else ():
        values[a.name] = tape.lift(a.initial)
        if a.increment or a.slew or a.name in read:
            values[a.name] = tape.after_start(kept[a.name], a.initial)
    if spec and raw:
        values |= _sense(tape, spec, kept)
        spec.step.remember(first := dict(values), {}, first=True)
        values |= {k: tape.after_start(kept[k], x) for k, x in first.items() if k not in values}
        observation = tape.join(spec.step.observe(values))
        spec.step.remember(values, {})
    else:
        observation = tape.read("observation", len(interface.observations))
    outputs = {"action": law(tape, observation)}
    if spec:
        commands = spec.step.act(values, tape.entries(outputs["action"]))
        outputs["command"] = tape.join(list(commands.values()))
        values |= commands
    for name, slot in kept.items():
        tape.keep(slot, values[name])
    tape.finish(outputs)
    return tape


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
