"""Finding the columns of an env's joints: by the joints' names, or by their order in an array."""

from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np

from sim2real.env.joints import match_joints
from sim2real.errors import require
from sim2real.logs.meanings import Meaning
from sim2real.logs.needs import Needs
from sim2real.logs.ready_table import Draft
from sim2real.logs.table import Table, listed, normalised


def fits(meaning: Meaning, interface: str, commanded: bool) -> bool:
    """Return whether a column may hold such a quantity. A command need not state its interface."""
    unstated = commanded and not meaning.interface
    return meaning.commanded == commanded and (meaning.interface == interface or unstated)


def by_name(needs: Needs, wanted: Collection[str], free: Mapping[str, Meaning]) -> dict[str, str]:
    """Return the column of each `wanted` signal that just one `free` column is named for."""
    found: dict[str, str] = {}
    for kind in sorted(needs.kinds):
        ours = {name: each[0] for name, each in needs.quantities.items() if each[1:] == kind}
        for rank in sorted({meaning.rank for meaning in free.values()}):
            pool = {c: m.joint for c, m in free.items() if m.rank == rank and fits(m, *kind)}
            columns = {joint: column for column, joint in pool.items()}
            theirs = match_joints(dict.fromkeys(ours.values()), list(filter(None, pool.values())))
            for name, joint in ours.items():
                if name in wanted and joint in theirs:
                    found.setdefault(name, columns[theirs[joint]])
    # An entry of an array may also have the very name of a signal, such as a goal or a sensor.
    for name in (name for name in wanted if name not in found):
        roles = needs.quantities[name][2:] if name in needs.quantities else (False, True)
        same = [
            column
            for column, meaning in free.items()
            if meaning.place is not None and meaning.commanded in roles
            if normalised(meaning.joint) == normalised(name) and column not in found.values()
        ]
        found |= {name: same[0]} if len(same) == 1 else {}
    return found


def by_whole_name(
    needs: Needs, wanted: Collection[str], free: Mapping[str, Meaning]
) -> dict[str, str]:
    """Return the columns of `by_name` that have no prefix.

    In a table of unknown origin it may change the quantity, as in `pwm_cmd_pan` or `error_pos_pan`.
    """
    return {
        name: column
        for name, column in by_name(needs, wanted, free).items()
        if match_joints([free[column].joint], [needs.quantities.get(name, (name,))[0]])
    }


def bare_positions(
    needs: Needs, lacking: Collection[str], found: Mapping[str, str], free: Mapping[str, Meaning]
) -> dict[str, str]:
    """Return the columns of each servo that is logged as just `elbow` and `elbow_cmd`.

    There `elbow` is the `lacking` position, although it was `found` for the action of that name.
    """
    positions = {each: name for name, each in needs.quantities.items() if name in lacking}
    servos = [n for n in found if needs.quantities.get(n) == (n, "position", True)]
    columns: dict[str, str] = {}
    for action, command in by_whole_name(needs, servos, free).items():
        position = positions.get((action, "position", False))
        if position and not needs.spec(action).column:
            columns |= {position: found[action], action: command}
    return columns


def arrays_of(meanings: Mapping[str, Meaning]) -> dict[str, list[str]]:
    """Return the columns of each array whose order is fixed, in that order."""
    arrays = defaultdict(list)
    for column, meaning in meanings.items():
        if meaning.place is not None:
            arrays[meaning.group].append(column)
    return {g: sorted(each, key=lambda c: meanings[c].place or 0) for g, each in arrays.items()}


def with_given_joints(
    table: Table, needs: Needs, meanings: Mapping[str, Meaning]
) -> dict[str, Meaning]:
    """Return the meanings of the entries of those arrays that `logs.joints` or the file names."""
    given, named = needs.options.joints or table.joints, dict[str, Meaning]()
    for group, columns in arrays_of(meanings).items():
        names = given.get(group, []) if isinstance(given, dict) else given or []
        require(
            not isinstance(given, dict) or len(names) in (0, len(columns)),
            f"{table.name}: {group!r} has {len(columns)} entries, but logs.joints gives it "
            f"{len(names)} names. Name every entry, also those that the env lacks.",
        )
        if len(names) == len(columns):
            named |= {c: meanings[c]._replace(joint=n) for c, n in zip(columns, names, strict=True)}
    return named


def by_order(
    table: Table, needs: Needs, found: Mapping[str, str], free: Mapping[str, Meaning], draft: Draft
) -> dict[str, str]:
    """Return columns for the signals not `found`, from nameless arrays with one entry for each.

    Their order is taken to be the env's, unless a bag's position commands clearly show another.
    A table of unknown origin may hold anything, so there `draft` only gets the suggestion.
    """
    arrays = arrays_of({column: m for column, m in free.items() if not m.joint})
    chosen: dict[str, str] = {}
    orders: dict[str, list[str]] = {}
    for kind in sorted(needs.kinds):
        names = [n for n, each in needs.quantities.items() if each[1:] == kind and n not in found]
        groups = [g for g, columns in arrays.items() if fits(free[columns[0]], *kind)]
        ranks = {group: free[arrays[group][0]].rank for group in groups}
        groups = [group for group in groups if ranks[group] == min(ranks.values())]
        groups.sort(key=lambda group: -len(arrays[group]))  # an arm comes before its gripper
        columns = [column for group in groups for column in arrays[group]]
        if not names or len(names) != len(columns):
            continue
        followed = table.origin == "ros" and kind == ("position", True)
        shown = _followed_order(table, needs, found, columns, names) if followed else []
        chosen |= dict(zip(shown or names, columns, strict=True))
        joints = {column: needs.quantities[name][0] for name, column in chosen.items()}
        for group in groups:
            orders[group] = [joints[column] for column in arrays[group]]
            why = "the order in which the joints follow it" if shown else "the env's order"
            if table.origin:
                table.repairs.append(
                    f"{group!r} does not name its joints. Took it as {listed(orders[group])}, "
                    f"{why}. If that is wrong, give joints in [logs]."
                )
    if orders:
        first, *others = orders.values()
        value = first if all(each == first for each in others) else orders
        if not table.origin:
            draft.open_keys["joints"] = [value]
        elif not needs.options.joints:
            draft.keys["joints"] = value
    return chosen


def _followed_order(
    table: Table, needs: Needs, found: Mapping[str, str], columns: list[str], names: list[str]
) -> list[str]:
    """The actions in the order of the `columns`, if that fits the positions far better."""
    from scipy.optimize import linear_sum_assignment

    states = {q[0]: n for n, q in needs.quantities.items() if q[1:] == ("position", False)}
    measured = [found.get(states.get(needs.quantities[name][0], "")) for name in names]
    if None in measured:
        return []

    def series(column: str) -> tuple[np.ndarray, np.ndarray]:
        values = table.columns[column]
        rows = np.flatnonzero(np.isfinite(values))
        rows = rows[:: len(rows) // 20_000 + 1]
        return rows, values[rows]

    commands, positions = list(map(series, columns)), [series(str(each)) for each in measured]
    if not all(len(rows) for rows, _ in [*commands, *positions]):
        return []
    apart = np.array(
        [[np.abs(np.interp(rows, *each) - u).mean() for each in positions] for rows, u in commands]
    )
    places, order = linear_sum_assignment(apart)
    moved = places != order
    clear = apart[places, order][moved].sum() < 0.5 * apart.diagonal()[moved].sum()
    return [names[k] for k in order] if clear else []
