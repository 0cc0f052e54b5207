"""How a converted robot stands: its base, its start pose, and the links that touch at rest."""

from typing import Any

import numpy as np

from sim2real.env.mjcf.signals import FREE, SLIDE
from sim2real.env.mjcf.structure import followers, lineage
from sim2real.env.urdf.document import listed
from sim2real.errors import require

NUDGE, TRIALS = 0.02, 16
"""Links count as touching at rest if they do in any of `TRIALS` poses near the start pose. Those
move each hinge by up to `NUDGE` rad, and each slide by that share of its travel."""


def start_pose(model: Any) -> tuple[Any, list[str]]:
    """An `MjData` in the start pose, and the names of the joints that do not start at 0.

    Those are the joints whose range leaves out 0. They start in the middle of it.
    """
    import mujoco

    data, moved, tied = mujoco.MjData(model), [], followers(model)
    for joint, (low, high) in enumerate(model.jnt_range):
        simple = model.jnt_type[joint] >= SLIDE and joint not in tied
        if simple and model.jnt_limited[joint] and not low <= 0 <= high:
            data.qpos[model.jnt_qposadr[joint]] = (low + high) / 2
            moved.append(model.joint(joint).name)
    for joint, (leader, factor, offset) in tied.items():
        data.joint(joint).qpos = offset + factor * data.joint(leader).qpos
    mujoco.mj_kinematics(model, data)
    return data, moved


def has_legs(model: Any) -> bool:
    """Whether two or more limbs of at least two joints each hang down from the base."""
    data, hips = start_pose(model)[0], set()
    for body in range(1, model.nbody):
        jointed = [each for each in lineage(model, body) if model.body_jntnum[each]]
        if model.body_jntnum[jointed].sum() >= 2 and data.xpos[body, 2] < 0:
            x, y, z = data.xpos[body] - data.xpos[jointed[0]]
            if -z > np.hypot(x, y):
                hips.add(jointed[0])
    return len(hips) >= 2


def add_floating_base(spec: Any) -> list[str]:
    """Let the base float, and stand it on a floor. Returns a note if its feet have no shape."""
    import mujoco

    bases = spec.worldbody.bodies
    loose = len(bases) == 1 and all(int(joint.type) == FREE for joint in bases[0].joints)
    require(
        loose,
        "its link `world` holds it in place, so it cannot float. Use --base fixed, or for a robot "
        "that moves about remove that link and its joint.",
    )
    if not bases[0].joints:
        taken = {joint.name for joint in spec.joints}
        bases[0].add_freejoint(name="floating_base" if "base" in taken else "base")
    name = "" if any(geom.name == "floor" for geom in spec.geoms) else "floor"
    floor = spec.worldbody.add_geom(name=name, type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 0.05])
    model = spec.compile()
    data, _ = start_pose(model)
    heights = [
        mujoco.mj_geomDistance(model, data, floor.id, geom, np.inf, None)
        for geom in np.flatnonzero(model.geom_contype * model.geom_bodyid)
    ]
    lowest = 1 + int(data.xpos[1:, 2].argmin())
    bases[0].pos[2] -= min([*heights, data.xpos[lowest, 2]])
    note = (
        f"No collision shape reaches down to the link {model.body(lowest).name!r}, so it sinks "
        "into the floor. Give the feet a <geom>."
    )
    return [note] * bool(min(heights, default=np.inf) > data.xpos[lowest, 2] + 0.01)


def add_start_pose(spec: Any) -> list[str]:
    """Add the keyframe "home", and return a note on the joints that do not start at 0."""
    data, moved = start_pose(spec.compile())
    spec.add_key(name="home", qpos=data.qpos)
    note = f"The joints {listed(moved)} cannot be at 0, and start in the middle of their range."
    return [note] * bool(moved)


def exclude_overlaps(spec: Any) -> list[str]:
    """Exclude contacts of links that touch in or near the start pose. Returns a note on them."""
    import mujoco

    model, rng = spec.compile(), np.random.default_rng(0)
    data, _ = start_pose(model)
    joints = np.flatnonzero(model.jnt_type >= SLIDE)
    reach = NUDGE * np.where(model.jnt_type == SLIDE, np.ptp(model.jnt_range, axis=1), 1)[joints]
    home, pairs = data.qpos[model.jnt_qposadr[joints]], set()
    for trial in range(TRIALS):
        data.qpos[model.jnt_qposadr[joints]] = home + rng.uniform(-reach, reach) * bool(trial)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        pairs |= {tuple(sorted(bodies)) for bodies in model.geom_bodyid[data.contact.geom].tolist()}
    floats = FREE in model.jnt_type
    # A floating robot must keep its contacts with the floor, which belongs to body 0.
    touching = [[model.body(b).name for b in p] for p in sorted(pairs) if p[0] or not floats]
    # MuJoCo skips contacts of a link with its parent, unless the parent is fixed to the world.
    solid = np.unique(model.geom_bodyid[model.geom_contype > 0])
    heads = model.body_weldid[solid]
    first = solid[(heads > 0) & (model.body_weldid[model.body_parentid[heads]] == 0)]
    jointed = [[model.body(a).name, model.body(b).name] for a in solid[heads == 0] for b in first]
    jointed = [] if floats else jointed
    touching = [pair for pair in touching if pair not in jointed and pair[::-1] not in jointed]
    for one, other in jointed + touching:
        spec.add_exclude(bodyname1=one, bodyname2=other)
    shown = listed(" with ".join(pair) for pair in touching)
    return [f"These links touch at rest, so they never collide: {shown}."] * bool(touching)
