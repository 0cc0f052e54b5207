"""The texts of the walk task for a legged robot."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sim2real.actuators import PdMotor
from sim2real.domain.space import Array
from sim2real.env import Mjcf
from sim2real.env.mjcf.model import compiling, keyframe_data, names
from sim2real.env.mjcf.signals import SLIDE
from sim2real.env.urdf.document import listed
from sim2real.errors import require
from sim2real.study.scaffold.draft import Draft, fine, quoted, render, sum_code
from sim2real.study.scaffold.feet import solid_geoms
from sim2real.study.scaffold.gains import rounded
from sim2real.study.scaffold.legs import Leg
from sim2real.study.scaffold.walker import ROTOR, Walker

REACH = {True: 0.8, False: 0.5}
"""In rad, how far a target may be from the standing pose, by whether its joint makes the stride."""

TOP_SPEED = 30.0
"""In rad/s, of a motor whose model gives none, at a `Walker.pace` of 1."""

PAYLOAD = -0.05, 0.2, 0.1
"""As shares of the robot's mass: the least and the most that it carries, and the twin's load."""

GAINS: dict[str, tuple[float, ...]] = {
    "servo.*.kp": (0.75, 1.2, 0.9),
    "servo.*.kd": (0.6, 1.8, 1.2),
}

GAITS = {2: "step in turn", 4: "trot", 6: "step as two tripods"}


def draft(folder: Path, file: Path, speeds: Mapping[str, float], converted: bool) -> Draft:
    """An env in which a robot follows a commanded velocity.

    Args:
        folder: The new folder. A scene is written beside the model.
        file: The robot's MJCF, relative to that.
        speeds: The velocity limits that are known, by joint, in rad/s or m/s.
        converted: Whether the MJCF was made from a URDF.
    """
    with compiling("the model in a scene for walking", "Mend the model, or leave out --task."):
        walker = Walker((folder / file).resolve(), converted)
    joints, top = names(walker.mjcf.model, "joint"), rounded(TOP_SPEED / walker.pace)
    motors = {
        joints[joint]: PdMotor(**vars(gains), max_speed=speeds.get(joints[joint], top))
        for joint, gains in walker.gains.items()
    }
    commanded = Mjcf(walker.scene, keyframe=walker.keyframe, actuators=motors)
    values = _values(walker) | _actions(walker, commanded)
    values |= {"motors": motors, "scene": file.with_name(walker.scene.name).as_posix()}
    files = {"env.py": render("walk-env", **values), "study.toml": render("walk-study", **values)}
    guessed = [name for name in motors if name not in speeds]
    notes = [*_about_body(walker, values), *_about_control(walker, values, guessed, converted)]
    return Draft(files, notes)


def _values(walker: Walker) -> dict[str, Any]:
    """What the templates read about the robot's body and its size."""
    model, frame, data = walker.mjcf.model, walker.frame, walker.mjcf.rest.data
    bodies, geoms = names(model, "body"), names(model, "geom")
    roots = model.body_rootid[model.geom_bodyid]
    loose = [g for g in solid_geoms(model) if model.body_treeid[roots[g]] >= 0]
    left = np.cross(frame.up, frame.forward)
    axes = np.array([np.cross(left, frame.up), left, frame.up * np.linalg.norm(left)])
    axes = (axes / np.linalg.norm(left)).round(3)
    return {
        "base": names(model, "joint")[frame.joint],
        "floor": geoms[walker.floor],
        "axes": None if np.allclose(axes, np.eye(3)) else [_product(a, list("xyz")) for a in axes],
        "feet": [(bodies[leg.foot.body], leg.foot, leg.phase) for leg in frame.legs],
        "soles": [geoms[geom] for leg in frame.legs for geom in leg.foot.geoms],
        "objects": [geoms[geom] for geom in loose if roots[geom] != frame.base],
        "guesses": _guesses(walker),
        "friction": "{geom,pair}.*.friction" if model.npair else "geom.*.friction",
        "speed": rounded(walker.pace),
        "turn": rounded(1 / walker.pace),
        "height": data.xpos[frame.base, 2] - 0.05 * frame.length,  # the legs give under it
        "lift": rounded(0.06 * walker.size),
        "strides": walker.frequency,
        "keyframe": walker.keyframe,
        "step": walker.step,
    }


def _guesses(walker: Walker) -> dict[str, tuple[float, ...]]:
    """As factors on parameters: the low and the high end of a range, and the twin's value."""
    model, base = walker.mjcf.model, walker.frame.base
    trunk = int((model.body_mass * (model.body_rootid == base)).argmax())
    shares = np.array(PAYLOAD) * model.body_subtreemass[base] / model.body_mass[trunk]
    masses = tuple((1 + shares).clip(0.5).round(2).tolist())
    gains = GAINS if walker.gains else {"actuator.*.gain": GAINS["servo.*.kp"]}
    return {f"body.{names(model, 'body')[trunk]}.mass": masses} | gains


def _actions(walker: Walker, commanded: Mjcf) -> dict[str, Any]:
    """The legs' driven `joints`, and as `law` the code that makes each control from their targets.

    A control changes with the targets as it would with the pose. So a servo on a tendon or in other
    units, which is `mixed`, needs no rule of its own, and one outside the legs is `held`.
    """
    model, rest, controls = walker.mjcf.model, commanded.rest, commanded.controls
    joints, pose, home = names(model, "joint"), rest.data.qpos, rest.data.ctrl
    moved = [rest.commands(pose + 1e-4 * np.eye(model.nq)[entry]) for entry in model.jnt_qposadr]
    slopes = ((np.array(moved) - home) / 1e-4).round(3)
    driven = [(leg, j) for leg in walker.frame.legs for j in leg.joints if slopes[j].any()]
    for leg in walker.frame.legs:
        require(
            slopes[leg.joints].any(axis=1).sum() > 1,
            f"walking needs two driven joints in each leg, and that of {joints[leg.knee]!r} has "
            "fewer. Give each of its joints a <motor> or a <position> actuator.",
        )
    indices = [joint for _, joint in driven]
    matrix, homes = slopes[indices].T, pose[model.jnt_qposadr[indices]]
    offsets, actions = home - matrix @ homes, [f"{joints[joint]}_target" for joint in indices]
    for control, row, offset in zip(controls, matrix, offsets, strict=True):
        if row[row != 0].tolist() == [1] and abs(offset) < 1e-6:
            actions[row.argmax()] = control
    targets = [f"s[{quoted(action)}]" for action in actions]
    held = [control for control, row in zip(controls, matrix, strict=True) if not row.any()]
    return {
        "joints": [
            (action, joints[joint], position, *_reach(walker, leg, joint))
            for action, position, (leg, joint) in zip(actions, homes, driven, strict=True)
        ],
        "law": {c: _product(matrix[k], targets, offsets[k]) for k, c in enumerate(controls)},
        "held": held,
        "mixed": [control for control in controls if control not in held + actions],
    }


def _reach(walker: Walker, leg: Leg, joint: int) -> tuple[float, str]:
    """How far a joint's target may be from the standing pose, and the unit of that."""
    model = walker.mjcf.model
    room = np.ptp(model.jnt_range[joint]) / 2 if model.jnt_limited[joint] else np.inf
    if model.jnt_type[joint] == SLIDE:
        return rounded(min(room, leg.length / 4)), "m"
    axes = keyframe_data(model, -1).xaxis
    strides = leg.sprawls or abs(axes[joint] @ axes[leg.knee]) > 0.9
    return rounded(min(room, REACH[bool(strides)])), "rad"


def _product(factors: Array, terms: list[str], offset: float = 0.0) -> str:
    """The code of `offset` plus the sum of `factors` times `terms`."""
    pairs = [(f"{k:g} * ", term) for k, term in zip(factors, terms, strict=True) if k]
    parts = [{"1 * ": "", "-1 * ": "-"}.get(factor, factor) + term for factor, term in pairs]
    return sum_code(parts + [fine(offset)] * bool(abs(offset) >= 5e-5 or not parts))


def _about_body(walker: Walker, values: dict[str, Any]) -> Iterator[str]:
    frame, feet = walker.frame, [name for name, _, _ in values["feet"]]
    first = listed(name for name, _, phase in values["feet"] if not phase)
    yield (
        f"The base is the body {names(walker.mjcf.model, 'body')[frame.base]!r}, and forward is "
        f"its +{'xyz'[frame.forward.argmax()]} axis"
        + (
            ", going by the hips. If that is its back, change `upright` in env.py."
            if values["axes"]
            else "."
        )
    )
    yield f"The feet are on {listed(feet)}. They {GAITS[len(feet)]}, starting with {first}."
    if fitted := listed(feet[k] for k in walker.fitted):
        yield (
            f"{fitted} had no sphere, capsule or box to stand on, so one is fitted to each in "
            f"{walker.file.name!r}, in place of any mesh or cylinder. Check its size."
        )
    if walker.added:
        yield f"The model has no level plane, so {values['scene']!r} adds a floor."
    if walker.shift:
        yield f"The floor is moved to a height of 0 in {walker.file.name!r}."
    if objects := listed(values["objects"]):
        yield f"The robot meets the loose objects {objects} only on the twin. Better remove them."
    if pairs := listed(" with ".join(pair) for pair in walker.overlaps):
        yield f"These bodies overlap as the robot stands, so they never collide: {pairs}."
    yield (
        f"The standing pose is {walker.source}. The keyframe {walker.keyframe!r} in "
        f"{values['scene']!r} sets it on the floor."
    )
    yield (
        f"The legs are {frame.length:.2g} m long. By the Froude number, commands reach "
        f"{values['speed']:g} m/s and {values['turn']:g} rad/s, with steps of "
        f"{100 * values['lift']:.2g} cm at {walker.frequency:g} Hz."
    )


def _about_control(
    walker: Walker, values: dict[str, Any], guessed: list[str], converted: bool
) -> Iterator[str]:
    if motors := listed(values["motors"]):
        yield (
            f"The joints {motors} get PD control, with gains from the robot's weight and size. "
            "The robot must use the same gains. Torque limits are the model's, where it has any."
        )
    if guessed:
        yield f"The model gives no top speed for {listed(guessed)}, so `max_speed` is a guess."
    if converted:
        yield f"A URDF gives no rotor inertia, so each joint has an armature of {ROTOR:g} s x kd."
    if held := listed(values["held"]):
        yield f"The actuators {held} move no leg, and `firmware` in env.py holds them still."
    if mixed := listed(values["mixed"]):
        yield (
            f"The actuators {mixed} do not take a joint's position. `firmware` in env.py makes "
            "their controls from the joints' targets, and the robot must do the same."
        )
    if len(walker.frame.legs) == 2:
        yield "A biped has to learn to balance, and may need longer training and other rewards."
    elif not walker.stands:
        yield "In MuJoCo it did not stand for 2 s. Check its masses, torque limits and gains."
    yield f"Training has only the feet's contacts, and physics steps of {walker.step:g} s."
    yield "The ranges in study.toml are guesses, and the twin's values are made up."
