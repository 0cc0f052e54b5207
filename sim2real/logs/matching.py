"""Step 3: decide which column holds each of an env's signals, or say what is left to decide."""

from collections.abc import Mapping
from dataclasses import replace
from difflib import SequenceMatcher

from sim2real.env import Env, Input, State
from sim2real.env.joints import joint_commands
from sim2real.logs.clock import no_clock, time_column
from sim2real.logs.conversion import converted
from sim2real.logs.joint_columns import (
    bare_positions,
    by_name,
    by_order,
    by_whole_name,
    fits,
    with_given_joints,
)
from sim2real.logs.meanings import Meaning, meaning_of
from sim2real.logs.needs import Needs
from sim2real.logs.options import LogOptions
from sim2real.logs.ready_table import Draft
from sim2real.logs.signals import Declared, may_be_absent
from sim2real.logs.table import Table, listed, normalised

_CANDIDATES = 3


def matched(table: Table, env: Env, needs: Needs) -> tuple[Table, LogOptions, str]:
    """Return the table, options that name each signal's column and unit, and a ready `[logs]`.

    A signal comes from the column that the options name or that has its own name. Failing that,
    it comes from the column of its joint. Of a bag or a data set, only those columns are kept.

    Raises:
        Undecided: The time, a signal's column or LeRobot's unit is unclear.
    """
    options, draft = needs.options, Draft()
    meanings = {
        column: table.meanings.get(column) or meaning_of(column) for column in table.columns
    }
    found: dict[str, str] = {}
    for part in needs.signals:
        given = needs.spec(part.name).column
        if column := table.find(given or [part.name], part.unit, bool(given)):
            found[part.name] = column
    time = time_column(table, options)
    further = _of_joints(table, env, needs, found, meanings, draft)
    found |= further
    free = {c: meaning for c, meaning in meanings.items() if c not in (time, *found.values())}

    if time is None and options.rate is None:
        draft.ask(no_clock(table), "rate", [float(env.rate)])
    lacking = [
        part
        for part in needs.signals
        if part.name not in found and (needs.spec(part.name).column or _required(table, env, part))
    ]
    if lacking:
        _ask_for_columns(table, needs, lacking, free, draft)
    entries = dict(options.columns) | converted(table, env, needs, found, meanings, draft)
    draft.check(options)
    table.repairs.extend(dict.fromkeys(filter(None, (meanings[c].caveat for c in found.values()))))
    for name, column in further.items():
        entries[name] = entries.get(name, needs.spec(name)).model_copy(update={"column": [column]})
    if table.origin:
        times = [spec.time.column or () for spec in entries.values() if spec.time]
        used = {time, table.episodes, *found.values(), *(name for each in times for name in each)}
        table = replace(table, columns={c: table.columns[c] for c in table.columns if c in used})
    return table, options.model_copy(update={"columns": entries}), draft.toml(options)


def _required(table: Table, env: Env, part: Declared) -> bool:
    return not (isinstance(part, Input) and may_be_absent(table, env, part))


def _of_joints(
    table: Table,
    env: Env,
    needs: Needs,
    found: Mapping[str, str],
    meanings: Mapping[str, Meaning],
    draft: Draft,
) -> dict[str, str]:
    """The columns that the joints' names or order give to the signals which are not `found`."""
    wanted = [p.name for p in needs.signals if p.name in (needs.spec(p.name).column or [p.name])]
    if not (wanted := [name for name in wanted if name not in found]):
        return {}
    geared = []
    if not table.origin and not needs.options.lerobot_units:
        # Such a column may be in the joint's unit or in the actuator's, so those must be the same.
        geared = [n for n, each in joint_commands(env).items() if each.scale != 1 or each.offset]
        wanted = [name for name in wanted if name not in geared]
    free = {column: meaning for column, meaning in meanings.items() if column not in found.values()}
    named = (by_name if table.origin else by_whole_name)(needs, wanted, free)
    lacking = [name for name in wanted if name not in named]
    named |= bare_positions(needs, lacking, {n: found[n] for n in found if n not in geared}, free)
    draft.columns |= named
    _report(table, needs, named, meanings)
    free = {column: meaning for column, meaning in free.items() if column not in named.values()}
    given = with_given_joints(table, needs, meanings)
    given = {column: meaning for column, meaning in given.items() if column in free}
    listed_apart = by_name(needs, [name for name in wanted if name not in named], given)
    if not needs.options.joints:
        _report(table, needs, listed_apart, given)
    named |= listed_apart
    free = {column: meaning for column, meaning in free.items() if column not in given}
    ordered = by_order(table, needs, {**found, **named}, free, draft)
    ordered = {name: column for name, column in ordered.items() if name in wanted}
    draft.in_open_keys.update(() if table.origin else ordered)
    return named | ordered if table.origin else named


def _report(
    table: Table, needs: Needs, named: Mapping[str, str], meanings: Mapping[str, Meaning]
) -> None:
    """Say where the signals came from, and spell out each name that is not the env's."""
    for group in dict.fromkeys(meanings[column].group for column in named.values()):
        own = {name: column for name, column in named.items() if meanings[column].group == group}
        if not group:
            pairs = listed(f"{column!r} as {name}" for name, column in own.items())
            table.repairs.append(f"Took {pairs}, by the names of the joints.")
            continue
        joints = {meanings[c].joint: needs.quantities.get(n, (n,))[0] for n, c in own.items()}
        others = listed(
            f"{theirs!r} as {ours}" for theirs, ours in joints.items() if theirs != ours
        )
        how = f" by name{others and ', with '}{others}"
        if meanings[next(iter(own.values()))].interface == "imu":
            how = ", as an IMU whose axes are those of the model"
        table.repairs.append(f"Took {listed(own, 3)} from {group!r}{how}.")


def _ask_for_columns(
    table: Table, needs: Needs, lacking: list[Declared], free: Mapping[str, Meaning], draft: Draft
) -> None:
    spellings = (needs.spec(part.name).column or [part.name] for part in lacking)
    wanted = listed((" or ".join(map(repr, each)) for each in spellings), 12)
    draft.questions.append(f"{table.name} has no column {wanted}. {table.contents}")
    if table.matching("value", ""):
        draft.questions.append('If each row holds one name and its value, write long = "<column>".')
    joints = [(*each[1:4], each.rank) for each in free.values() if each.joint and each.group]
    if table.origin == "ros" and len(set(joints)) < len(joints):
        draft.questions.append('Several topics hold one joint. variable = ["..."] chooses topics.')
    first: set[str] = set()
    for part in (part for part in lacking if part.name not in draft.in_open_keys):
        kind = needs.quantities.get(part.name, ("", "", False))

        def likeness(
            column: str, name: str = part.name, kind: tuple[str, str, bool] = kind
        ) -> float:
            ours, theirs = normalised(kind[0] or name), normalised(free[column].joint or column)
            alike = SequenceMatcher(None, ours, theirs).ratio()
            # Where the names say little, the columns are offered in their own order.
            fitting = fits(free[column], *kind[1:])
            return 2 * fitting + alike * (alike > 0.65) - 0.5 * (column in first)

        best = sorted(free, key=likeness, reverse=True)[:_CANDIDATES]
        first.update(best[:1])
        constant = [] if isinstance(part, State) else [{"value": 0.0}]
        draft.open_columns[part.name] = [*best, *constant] or ["<column>"]
