"""The pose in which a legged robot stands: one of the model's own, or else a computed one."""

import re
from typing import Any

import numpy as np

from sim2real.domain.space import Array
from sim2real.env.mjcf.model import keyframe_data, names
from sim2real.env.mjcf.signals import HINGE, SLIDE
from sim2real.env.mjcf.structure import followers
from sim2real.errors import require
from sim2real.study.scaffold.feet import lowest, solid_geoms
from sim2real.study.scaffold.legs import REMEDY, Frame, Leg

HEIGHT = {2: 0.9, 4: 0.7, 6: 0.7}
"""By the number of legs, the height of the hips above the feet, as a share of a leg's length."""

ROOM = 0.2
"""In rad. A computed pose keeps so far from the ends of a hinge's range, or a quarter of it."""


def find_stance(model: Any, frame: Frame) -> tuple[Array, str]:
    """The (nq,) standing pose with the feet at height 0, and a phrase that says where it is from.

    Raises:
        InputError: If no pose is found in which the feet alone carry the robot.
    """
    keys = names(model, "key")
    order = sorted(range(model.nkey), key=lambda k: not re.search("(?i)home|stand", keys[k]))
    for key in [*order, -1]:
        data = keyframe_data(model, key)
        if _is_ready(model, data, frame) and _is_on_its_feet(model, data, frame):
            source = f"the keyframe {keys[key]!r}" if key >= 0 else "the model's own pose"
            break
    else:
        data, source = _computed(model, frame), "computed, since the model has none with bent knees"
        require(
            _is_on_its_feet(model, data, frame),
            "found no pose in which the robot's feet alone carry it. If it has legs, make it "
            f'upright in the model, or add a <key name="home"> in which it stands. {REMEDY}',
        )
    first = model.jnt_qposadr[frame.joint]
    data.qpos[first : first + 3] = 0, 0, data.qpos[first + 2] - _soles(data, frame).min()
    return data.qpos.copy(), source


def _soles(data: Any, frame: Frame) -> Array:
    """The height of each foot's underside, in m."""
    return np.array([leg.foot.position(data)[2] - leg.foot.radius for leg in frame.legs])


def _stretch(data: Any, frame: Frame) -> Array:
    """How far each foot is from its hip, as a share of the leg's length."""
    ways = [(leg.foot.position(data) - data.xanchor[leg.hip]) / leg.length for leg in frame.legs]
    return np.linalg.norm(ways, axis=1)


def _is_on_its_feet(model: Any, data: Any, frame: Frame) -> bool:
    """Whether the feet are level, around the centre of mass, and well below all other links."""
    soles, feet = _soles(data, frame), [leg.foot.body for leg in frame.legs]
    links = model.body_weldid[model.geom_bodyid]
    own = [g for g in solid_geoms(model) if model.body_rootid[links[g]] == frame.base]
    # A link that turns about a point inside a flat foot is as low as that foot.
    feet += [model.jnt_bodyid[leg.joints[-2]] for leg in frame.legs if leg.foot.is_flat]
    clear = lowest(model, data, [geom for geom in own if links[geom] not in feet]) > soles.max()
    middle = np.mean([leg.foot.position(data) for leg in frame.legs], axis=0)
    x, y, z = (data.subtree_com[frame.base] - middle) / frame.length
    level, crouches = np.ptp(soles) < 0.03 * frame.length, _stretch(data, frame).min() < 0.5
    return bool(level and clear and not crouches and np.hypot(x, y) < 0.2 and z > 0.1)


def _is_ready(model: Any, data: Any, frame: Frame) -> bool:
    """Whether the base is upright, the legs within their limits, and the knees bent."""
    joints = [j for leg in frame.legs for j in leg.joints if model.jnt_limited[j]]
    angles, (low, high) = data.qpos[model.jnt_qposadr[joints]], model.jnt_range[joints].T
    bent = _stretch(data, frame).max() < (0.99 if len(frame.legs) == 2 else 0.92)
    upright = data.xmat[frame.base, 6:] @ frame.up > 0.99
    return bool(upright and bent and np.all((low <= angles) & (angles <= high)))


def _computed(model: Any, frame: Frame) -> Any:
    """An `MjData` with the feet level, each under its hip, and together under the centre of mass.

    A sprawling leg has its foot under its knee. Other joints are as near to 0 as they may be.
    """
    import mujoco

    data, zero = keyframe_data(model, -1), keyframe_data(model, -1)
    joints = np.flatnonzero(model.jnt_type >= SLIDE)
    entries = model.jnt_qposadr[joints]
    data.qpos[entries] = np.clip(data.qpos[entries], *_bounds(model, joints, room=0))
    forward = zero.xmat[frame.base].reshape(3, 3) @ frame.forward
    goals = np.array([zero.xanchor[leg.hip] for leg in frame.legs])
    for goal, leg in zip(goals, frame.legs, strict=True):  # a leg may be set off along its axes
        axis = zero.xaxis[leg.knee] * (model.jnt_type[leg.knee] == HINGE)
        goal += axis * (axis @ (leg.foot.position(zero) - goal))
    goals[:, 2] = np.mean(goals[:, 2]) - HEIGHT[len(goals)] * frame.length
    ahead = (goals - goals.mean(axis=0)) @ forward
    # Where the limits leave the choice, front knees point back and all others forward.
    knees = np.outer(np.where(ahead > 0.1 * frame.length, -1, 1), forward)
    for is_final in (False, True, True):
        for leg, goal, knee in zip(frame.legs, goals, knees, strict=True):
            _place(model, data, zero.xquat[leg.foot.body], leg, goal, knee, is_final)
        mujoco.mj_comPos(model, data)
        goals[:, :2] += (data.subtree_com[frame.base] - goals.mean(axis=0))[:2]
        goals[:, 2] = np.add(np.median(_soles(data, frame)), [a.foot.radius for a in frame.legs])
    return data


def _place(
    model: Any, data: Any, level: Array, leg: Leg, goal: Array, knee: Array, is_final: bool
) -> None:
    """Move a leg in `data` so that its foot is near `goal`, and in the end exactly as high.

    A flat foot keeps the orientation `level`. The knee points along `knee` if that costs nothing.
    """
    import mujoco
    from scipy.optimize import least_squares

    tied = followers(model)
    joints = [joint for joint in leg.joints if joint not in tied]
    entries, ends = model.jnt_qposadr[joints], _bounds(model, joints, ROOM)
    rest, turn = model.qpos0[entries], np.zeros(3)

    def errors(angles: Array) -> Array:
        data.qpos[entries] = angles
        for joint, (leader, factor, offset) in tied.items():
            data.joint(joint).qpos = offset + factor * data.joint(leader).qpos
        mujoco.mj_kinematics(model, data)
        mujoco.mju_subQuat(turn, data.xquat[leg.foot.body], level)
        foot, at_knee = leg.foot.position(data), data.xanchor[leg.knee]
        off = (foot - [*(at_knee if leg.sprawls else goal)[:2], goal[2]]) / leg.length
        off[2] *= 10 if is_final else 0.1 * (not leg.sprawls)
        wrong_way = min(0.0, (at_knee - foot) @ knee / leg.length) * (not leg.sprawls)
        return np.r_[off, turn * leg.foot.is_flat, 0.03 * wrong_way, 0.003 * (angles - rest)]

    bends = [rest + side * np.equal(joints, leg.knee) for side in (1, -1)]
    starts = [data.qpos[entries]] if is_final else bends
    fits = [least_squares(errors, x.clip(*ends), bounds=ends, max_nfev=50) for x in starts]
    errors(min(fits, key=lambda fit: fit.cost).x)


def _bounds(model: Any, joints: Any, room: float) -> tuple[Array, Array]:
    """The lowest and highest positions of joints, with some `room` to their limits."""
    (low, high), limited = model.jnt_range[joints].T, model.jnt_limited[joints]
    margin = np.minimum(room, (high - low) / 4)
    # A joint that the model draws near a limit, such as a hip that hardly turns in, may stay there.
    drawn = model.qpos0[model.jnt_qposadr[joints]]
    margin = np.where((low < drawn) & (drawn < high), margin / 4, margin)
    return np.where(limited, low + margin, -np.inf), np.where(limited, high - margin, np.inf)
