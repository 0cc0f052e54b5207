"""The texts of the reach task for an arm."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from sim2real.env import Mjcf
from sim2real.env.mjcf.model import names, quiet
from sim2real.env.mjcf.structure import followers
from sim2real.env.urdf.document import listed
from sim2real.study.scaffold.arm import Arm
from sim2real.study.scaffold.draft import Draft, ModelFile, fine, quoted, render, short, sum_code
from sim2real.study.scaffold.drives import Drive
from sim2real.study.scaffold.loops import SPEED_LOOP, PositionLoop
from sim2real.study.scaffold.workspace import DAMPING

MAX_SECONDS, MAX_DELAY = 12, 0.1

PAYLOAD = 0.2
"""The most that the hand may carry, as a share of the arm's moving mass."""

GUESSES: dict[str, tuple[float, ...]] = {
    "actuator.*.gain": (0.6, 1.3, 0.8),
    "joint.*.damping": (0.5, 2.0, 1.3),
    "joint.*.frictionloss": (0.5, 2.5, 1.5),
}
"""As factors: the low and the high end of a range, and the twin's value."""


def draft(robot: ModelFile, tip: str | None) -> Draft:
    """An env in which `tip`, a site or a body, reaches for goals. By default it is guessed."""
    with quiet():
        arm = Arm(robot, tip)
    files, excluded = {}, [pair for pair in arm.overlaps if all(pair)]
    if excluded:  # the user's own files stay as they are
        original = PurePosixPath(robot.path)
        robot = replace(robot, path=str(original.with_name(f"{original.stem}-with-excludes.xml")))
        files[robot.path] = render("excludes", file=original.name, pairs=excluded)
    values = _values(robot, arm)
    files["env.py"] = render("reach-env", **values)
    files["study.toml"] = render("reach-study", **values, slow=not all(map(all, arm.overlaps)))
    lighter = render("reach-study", **values, slow=True)
    return Draft(files, list(_assumptions(robot, arm, guessed=not tip)), lighter)


def _values(robot: ModelFile, arm: Arm) -> dict[str, Any]:
    """What the templates read."""
    mjcf, model, rate, plan = robot.mjcf, robot.mjcf.model, robot.rate, arm.plan
    response = arm.lag + MAX_DELAY / 2
    seconds = min(ceil(arm.travel_time + 15 * response + 0.5), MAX_SECONDS)
    servos = {d: _servo(d, arm.starts[d.joint], speed / rate) for d, speed in arm.speeds.items()}
    firmware = {drive.actuator: _control(drive, loop) for drive, loop in arm.loops.items()}
    axes = {d.joint: d.unit for d in arm.carriers} if plan.in_joints else dict.fromkeys("xyz", "m")
    tied = [names(model, "joint")[joint] for joint in followers(model)]
    return {
        "robot": robot,
        "tip": arm.tip,
        "offset": tuple(arm.offset) if any(arm.offset) else None,
        "size": arm.space.size,
        "damping": DAMPING * arm.space.size,
        "tolerance": min(0.01, 0.025 * arm.space.size),
        "arm": [servos[drive] for drive in arm.carriers],
        "others": [code for drive, code in servos.items() if drive not in arm.carriers],
        "held": [name for name in mjcf.controls if name not in firmware],
        "firmware": None if all(drive.is_direct for drive in servos) else firmware,
        "followers": {
            f"{joint}_pos": (mjcf.channels[f"{joint}_pos"].unit, arm.starts[joint])
            for joint in tied
            if abs(arm.starts[joint] - mjcf.start(f"{joint}_pos")) > 1e-4
        },
        "goals": list(zip(axes, *plan.goals, axes.values(), strict=True)),
        "goal_pose": _goal_pose(mjcf, arm) if plan.in_joints else None,
        "gain": 1 / (3 * response * rate),
        "steps": round(seconds * rate),
        "substeps": round(arm.parts / rate / model.opt.timestep) if arm.parts > 1 else None,
        "guesses": _guesses(mjcf, arm),
        "max_delay": MAX_DELAY,
    }


def _assumptions(robot: ModelFile, arm: Arm, guessed: bool) -> Iterator[str]:
    mjcf = robot.mjcf
    kind = "site" if arm.tip in names(mjcf.model, "site") else "body"
    yield (
        f"The tip is the {kind} {arm.tip!r}"
        + f", moved by {tuple(arm.offset)} m to its far end" * any(arm.offset)
        + "."
        + " Name another site or body with --tip." * guessed
    )
    joints = listed(drive.joint for drive in arm.carriers)
    yield f"The joints {joints} move it, and any other actuators hold still."
    if not np.allclose(arm.plan.start, arm.space.home, atol=1e-4):
        yield (
            "The model's own pose is near a singularity, a limit or a contact, or is hard to hold, "
            f"so those joints start from {arm.plan.start.tolist()}."
        )
    if arm.plan.in_joints:
        yield "The tip keeps to a curve or a curved surface, so goals are drawn as joint positions."
    else:
        extent = " x ".join(f"{100 * side:.0f}" for side in np.ptp(arm.plan.goals, axis=0))
        yield f"Goals fill a box of {extent} cm that the tip reaches with no contact on the way."
    if indirect := listed(drive.actuator for drive in arm.loops if not drive.is_direct):
        yield (
            f"The actuators {indirect} are not commanded by position. `firmware` in env.py makes "
            "their controls from position targets, and the robot must do the same."
        )
    if pairs := listed(" with ".join(pair) for pair in arm.overlaps if all(pair)):
        yield (
            f"These bodies always overlap, which would jam the arm, so {robot.path!r} excludes "
            f"their contacts: {pairs}."
        )
    if not all(map(all, arm.overlaps)):
        yield "Unnamed bodies always overlap, which may jam the arm. Name and <exclude> them."
    if arm.lag > 0.5:
        yield (
            f"A joint takes {arm.lag:.2g} s to follow its target or to stop ringing, so the tip "
            "may not settle in time. Check the model's gains and damping."
        )
    yield from robot.guessed_actions(set(mjcf.controls) - {drive.actuator for drive in arm.loops})
    yield "The ranges in study.toml are guesses, and the twin's values are made up."


def _target(drive: Drive) -> str:
    """The action's name. It differs from the actuator's wherever their values do."""
    return drive.actuator if drive.is_direct else f"{drive.actuator}_target"


def _servo(drive: Drive, start: float, increment: float) -> str:
    low, high = ceil(drive.low * 1e4 - 1e-6) / 1e4, -ceil(-drive.high * 1e4 - 1e-6) / 1e4
    parts = [quoted(_target(drive)), quoted(drive.joint), fine(low), fine(high)]
    parts += [f"start={fine(min(max(start, low), high))}", f"increment={short(increment)}"]
    parts += ['unit="m"'] * (drive.unit == "m")
    return f"Servo({', '.join(parts)})"


def _control(drive: Drive, loop: PositionLoop) -> str:
    """The code that makes an actuator's control from its target."""
    target, scale = f"s[{quoted(_target(drive))}]", 1 / drive.per_control
    error = f"({target} - s[{quoted(f'{drive.joint}_pos')}])"
    if drive.kind == "position":
        return (
            target
            if drive.is_direct
            else sum_code([f"{scale:.6g} * {target}", f"{drive.zero:.6g}"])
        )
    if drive.kind == "velocity":
        return f"{short(SPEED_LOOP * scale)} * {error}"
    kp, kv = loop.kp, loop.kv
    speed = f"{short(-kv * scale)} * s[{quoted(f'{drive.joint}_vel')}]"
    return sum_code([f"{short(kp * scale)} * {error}", *[speed] * bool(kv)])


def _goal_pose(mjcf: Mjcf, arm: Arm) -> dict[str, str]:
    """For each joint that carries the tip, the code of its position at the goal."""
    joints = names(mjcf.model, "joint")
    goals = {drive.index: f"s[{quoted(f'goal_{drive.joint}')}]" for drive in arm.carriers}
    goals |= {
        joint: sum_code([f"{factor:.6g} * {goals[leader]}", f"{offset:.6g}"])
        for joint, (leader, factor, offset) in followers(mjcf.model).items()
        if leader in goals
    }
    return {f"{joints[k]}_pos": goals.get(k, fine(arm.starts[joints[k]])) for k in arm.joints}


def _guesses(mjcf: Mjcf, arm: Arm) -> dict[str, tuple[float, ...]]:
    """A payload, and those of `GUESSES` that scale something in this model.

    No fit could tell a factor on all masses from the one on all gains.
    """
    model = mjcf.model
    carried = np.isin(model.body_weldid, model.jnt_bodyid[arm.joints])
    on_hand = model.body_weldid == model.jnt_bodyid[arm.joints[-1]]
    hand = int((model.body_mass * on_hand).argmax())
    more = min(1.0, PAYLOAD * (model.body_mass @ carried) / model.body_mass[hand])
    factors = tuple(round(float(1 + share * more), 2) for share in (-0.25, 1, 0.5))
    parameters = mjcf.editor.parameters
    found = {f"{p.kind}.*.{p.attribute}" for p in parameters.values() if p.parameter.nominal}
    payload = {f"body.{names(model, 'body')[hand]}.mass": factors}
    return payload | {pattern: values for pattern, values in GUESSES.items() if pattern in found}
