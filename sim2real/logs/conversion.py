"""From the units of LeRobot and of ROS to those of an env's signals, as a live robot's are."""

from collections.abc import Mapping

import numpy as np

from sim2real.env import Env
from sim2real.env.joints import joint_commands, joint_states
from sim2real.errors import InputError
from sim2real.logs.cells import numbers
from sim2real.logs.lerobot_modes import calibrated_travel, possible_modes
from sim2real.logs.lerobot_units import TRAVEL_TOLERANCE, Mode, to_joint
from sim2real.logs.meanings import Meaning
from sim2real.logs.needs import Needs
from sim2real.logs.options import Column
from sim2real.logs.ready_table import Draft
from sim2real.logs.table import Table, listed
from sim2real.logs.units import factor

_SI = ("rad", "m", "rad/s", "m/s", "N m", "N")
_SHARES = ("range_m100_100", "range_0_100")
_WORDS = {
    "degrees": "degrees from the model's zero",
    "range_m100_100": "-100 to 100 over each joint's range in the model",
    "range_0_100": "0 to 100 over each joint's range in the model",
    "radians": "radians",
}


def converted(
    table: Table,
    env: Env,
    needs: Needs,
    found: Mapping[str, str],
    meanings: Mapping[str, Meaning],
    draft: Draft,
) -> dict[str, Column]:
    """Return an entry with the unit and offset for each joint's signal that LeRobot or ROS logged.

    `found` has each signal's column. An entry that has a `unit` is left alone, and `sign` and
    `offset` apply after the conversion, with a share of a range turned about its middle. If
    LeRobot's unit is unclear, `draft` gets that question.
    """
    if not (table.origin or needs.options.lerobot_units):
        return {}
    joints = joint_states(env) | joint_commands(env)
    own = {
        name: column
        for name, column in found.items()
        if name in joints and needs.spec(name).unit is None
        if table.origin or column.startswith(("action", "observation.state"))  # as exported
        if meanings[column].interface or meanings[column].commanded
    }
    turned = {n: c for n, c in own.items() if joints[n].interface != "effort"}
    modes = _modes(table, needs, turned, draft) if turned and table.origin != "ros" else {}
    entries = {}
    for part in (part for part in needs.signals if part.name in own):
        joint, spec, mode = joints[part.name], needs.spec(part.name), modes.get(part.name)
        if (line := to_joint(mode, joint.limits) if mode else (1.0, 0.0)) is None:
            raise InputError(
                f"{table.name}: {own[part.name]!r} is a share of its joint's travel, but the env "
                f"has no range for {joint.joint!r}. Under [logs.columns], give {part.name} a "
                "factor as unit, and an offset."
            )
        size = next(filter(None, (factor(unit, part.unit) for unit in _SI)), 1.0)
        scale = spec.sign * size * line[0] / joint.scale
        shift = line[1] if joint.interface == "position" else 0.0
        if spec.sign < 0 and joint.interface == "position" and joint.limits and mode in _SHARES:
            shift -= sum(joint.limits)  # it runs over the same range, from the other end
        if mode == "range_m100_100" and joint.limits and not meanings[own[part.name]].commanded:
            _check_travel(table, own[part.name], joint.limits[1] - joint.limits[0])
        offset = spec.sign * size * (shift - joint.offset) / joint.scale + spec.offset
        update = {"unit": abs(scale), "sign": int(np.sign(scale)), "offset": offset}
        entries[part.name] = spec.model_copy(update=update)
    return entries


def _check_travel(table: Table, column: str, width: float) -> None:
    """Warn if a joint was calibrated over another travel than its `width` in the model."""
    travel = calibrated_travel(numbers(table, column).astype(float))
    if travel and abs(travel / width - 1) > TRAVEL_TOLERANCE:
        table.repairs.append(
            f"Check {column!r}: its steps show a calibrated travel of {travel:.3g} rad, but it was "
            f"read over the model's {width:.3g} rad. Mend the model, or under [logs.columns] give "
            f"that joint's position and action unit = {travel / 200:.5g}."
        )


def _modes(table: Table, needs: Needs, found: Mapping[str, str], draft: Draft) -> dict[str, Mode]:
    """LeRobot's unit for each signal that is not in SI units. A gripper runs from 0 to 100."""
    values = {name: numbers(table, column).astype(float) for name, column in found.items()}
    measured = [name for name in found if needs.quantities[name][1:] == ("position", False)]
    grippers = {
        needs.quantities[name][0]
        for name in measured
        if "gripper" in f"{name} {found[name]}".lower()
        if not (np.abs(values[name] - 50) > 55).any()
    }
    arm = [values[name] for name in measured if needs.quantities[name][0] not in grippers]
    possible, evidence = possible_modes(arm)
    given = needs.options.lerobot_units
    if not (given or evidence):
        draft.ask(
            f"{table.name} does not record the unit of its positions, and their values allow "
            f'{" or ".join(possible)}. Choose "degrees" if the robot had use_degrees = true, '
            'as LeRobot 0.7 has by default for an SO-101, and "range_m100_100" if it had not.',
            "lerobot_units",
            possible,
        )
        return {}
    mode = draft.keys["lerobot_units"] = given or possible[0]
    why = "" if given else f", since {evidence}"
    if evidence and mode not in (*possible, "range_0_100"):
        table.repairs.append(
            f"Check logs.lerobot_units: the positions seem to be in {possible[0]}, as {evidence}."
        )
    grippers = set() if mode == "radians" else grippers
    shares = f" Read {listed(sorted(grippers))} as 0 to 100 over its range." * bool(grippers)
    table.repairs.append(f"Read the positions as {_WORDS[mode]}{why}.{shares}")
    if mode == "radians":
        return {}
    modes = {n: "range_0_100" if needs.quantities[n][0] in grippers else mode for n in found}
    return modes  # type: ignore[return-value]
