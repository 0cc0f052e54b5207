"""Step 5: take an env's signals from a table, and convert them to the env's units."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from sim2real.domain.space import Array
from sim2real.env import Action, Env, Input, State
from sim2real.errors import InputError, require, unknown
from sim2real.logs.cells import numbers
from sim2real.logs.options import Column, LogOptions
from sim2real.logs.table import Table, listed, normalised
from sim2real.logs.units import factor, split_unit

Declared = State | Action | Input


@dataclass(frozen=True)
class Signal:
    """One of an env's signals as a log gives it, in the env's unit."""

    values: Array
    """Shape (rows,) with NaN where a row has no value, or shape () for a constant."""
    column: str | None = None
    """None for a constant."""
    unit_known: bool = True
    """Whether the log or the options state the logged unit."""
    raw: Array | None = None
    """The column's numbers before they were converted. None for a constant."""
    made_up: bool = False
    """Whether it only stands in for an input that the log lacks and that no replay reads."""


def needed_states(env: Env, velocities: bool = False) -> list[State]:
    """Return the states that a log must hold.

    These are the measured ones, except the rates of others: a robot's filter makes those lag. With
    `velocities`, their rates follow them.
    """
    measured = [state.name for state in env.measured]
    states = [state for state in env.measured if state.logged and state.rate_of not in measured]
    names = [state.name for state in states] * velocities
    return states + [state for state in env.states if state.rate_of in names]


def _optional_inputs(env: Env) -> set[str]:
    """The names of the inputs that no replay reads, so that they matter to the task alone."""
    graphs = [env.graphs[role] for role in ("dynamics", "law", "unstable") if role in env.graphs]
    return {each.name for each in env.inputs}.difference(*(graph.reads for graph in graphs))


def declared_signals(env: Env, options: LogOptions) -> list[Declared]:
    """Return the needed states, the actions and the inputs, after checking the options' names."""
    names = [part.name for parts in (env.states, env.actions, env.inputs) for part in parts]
    for name in options.columns:
        require(name != "time", 'logs.columns.time: write time = "..." directly under [logs].')
        require(name in names, f"logs.columns: {unknown('signal', name, names)}")
    return [*needed_states(env, options.velocities), *env.actions, *env.inputs]


def is_constant(spec: Column) -> bool:
    """Return whether an entry gives one value for a whole log."""
    return spec.header is not None or spec.value is not None or spec.files is not None


def may_be_absent(table: Table, env: Env, part: Input) -> bool:
    """Return whether an input has a header field or a fixed value, or no replay reads it."""
    known = _field(table, part.name, part.unit) or isinstance(part.value, float)
    return bool(known) or part.name in _optional_inputs(env)


def read_signals(table: Table, env: Env, options: LogOptions, path: str) -> dict[str, Signal]:
    """Return the `declared_signals`. `path` picks the per-file values."""
    return {
        p.name: _signal(table, env, p, options.columns.get(p.name, Column()), path)
        for p in declared_signals(env, options)
    }


def _signal(table: Table, env: Env, part: Declared, spec: Column, path: str) -> Signal:
    place, column, stated = f"logs.columns.{part.name}", None, ""
    require(
        not (is_constant(spec) and isinstance(part, State)),
        f"{place}: a state changes, so it must come from a column.",
    )
    values: Array | float
    if spec.value is not None:
        values = spec.value
    elif spec.files is not None:
        values = _per_file(spec.files, path, place)
    elif spec.header is not None:
        key = _field(table, spec.header, part.unit)
        if key is None:
            raise InputError(
                f"{table.name} has no header field {spec.header!r} for {part.name}. It has "
                f"{listed(table.header) or 'none'}. Add a line such as `# {spec.header} = 1.5` "
                f"above the table, or give {place} a value."
            )
        values, stated = _field_value(table, key, part.unit)
    elif column := table.find(spec.column or [part.name], part.unit, bool(spec.column)):
        values = numbers(table, column).astype(float, copy=False)
        # The end of the env's own name for a signal is no unit, whatever it looks like.
        own_name = column == part.name
        stated = table.units.get(column, "") if own_name else table.unit(column, part.unit)
        require(np.isfinite(values).any(), f"{table.name}: column {column!r} has no values.")
    elif not (isinstance(part, Input) and may_be_absent(table, env, part)):
        raise InputError(f"{table.name} has no column {part.name!r}. {table.contents}")
    elif key := _field(table, part.name, part.unit):
        values, stated = _field_value(table, key, part.unit)
    elif isinstance(part.value, float):
        return Signal(np.array(part.value))
    else:
        return Signal(np.array(np.mean(part.value)), made_up=True)
    scale = _scale(table, part, spec, column or spec.header or part.name, stated)
    converted = np.asarray(spec.sign * scale * values + spec.offset)
    return Signal(
        converted, column, bool(spec.unit or stated), np.asarray(values) if column else None
    )


def _scale(table: Table, part: Declared, spec: Column, source: str, stated: str) -> float:
    """The factor to the env's unit from the options' unit, else from the one that is `stated`."""
    into = repr(part.unit) if part.unit else "a plain number"
    if spec.unit is not None:
        scale = factor(spec.unit, part.unit) if isinstance(spec.unit, str) else spec.unit
        if scale is None:
            raise InputError(
                f"logs.columns.{part.name}.unit: {spec.unit!r} is unknown or does not convert to "
                f"{into}, the env's unit. Give a unit that does, or the factor as a number."
            )
        return scale
    scale = factor(stated, part.unit) if stated.strip("-") else 1.0
    if scale is None and part.unit:
        raise InputError(
            f"{table.name}: {source!r} is in {stated!r}, which is unknown or does not convert to "
            f"{into}. Under [logs.columns], give {part.name} the right unit or a factor, such as "
            "{ unit = 1 }."
        )
    left = f"Left {source!r} in {stated}, as the env declares no unit for {part.name}."
    converted = f"Converted {source!r} from {stated}, as the file states, to {part.unit or into}."
    if scale != 1:
        table.repairs.append(left if scale is None else converted)
    return 1.0 if scale is None else scale


def _field(table: Table, name: str, unit: str) -> str | None:
    """The header field of this name, also within a group such as `meta.`."""
    if name in table.header:
        return name
    keys = {key: normalised(split_unit(key, unit)[0]) for key in table.header}
    found = [key for key, bare in keys.items() if bare == normalised(name)]
    found = found or [key for key, bare in keys.items() if bare.endswith(f".{normalised(name)}")]
    require(
        len(found) < 2,
        f"{table.name}: {name!r} could be any of the header fields {listed(found)}. Name one.",
    )
    return found[0] if found else None


def _field_value(table: Table, key: str, unit: str) -> tuple[float, str]:
    """A header field's number, and the unit that follows it or its name."""
    value, stated = table.header[key], split_unit(key, unit)[1] or table.units.get(key, "")
    if not isinstance(value, str):
        require(np.isfinite(value), f"{table.name}: the header field {key!r} is {value}.")
        return value, stated
    text = value.replace(",", ".") if table.decimal == "," else value
    match = re.fullmatch(r"([-+]?\d{0,30}\.?\d+(?:[eE][-+]?\d\d?)?)\s*([^\d.,].*)?", text.strip())
    if match is None:
        raise InputError(f"{table.name}: the header field {key!r} is {value!r}, not a number.")
    return float(match[1]), (match[2] or stated).strip("()[] ")


def _per_file(files: dict[str, float], path: str, place: str) -> float:
    """The value of the longest key with which the path ends."""
    parts = PurePosixPath(path.replace("\\", "/")).parts
    ends = {key: PurePosixPath(key.replace("\\", "/")).parts for key in files}
    found = [key for key, end in ends.items() if parts[-len(end) :] == end]
    require(found, f"{place}.files has no value for {path}. Add one; it has {listed(files)}.")
    return files[max(found, key=lambda key: len(ends[key]))]
