"""Finding a robot's base and legs from the shape of its tree of bodies. Names play no part."""

from dataclasses import dataclass, replace
from math import pi
from typing import Any

import numpy as np

from sim2real.domain.space import Array
from sim2real.env.mjcf.model import keyframe_data, names
from sim2real.env.mjcf.signals import FREE, HINGE, SLIDE
from sim2real.env.mjcf.structure import lineage
from sim2real.env.urdf.document import listed
from sim2real.errors import require
from sim2real.study.scaffold.feet import Foot, find_foot

REMEDY = "For an arm give --task reach, and for any other robot leave out --task."


@dataclass(frozen=True)
class Leg:
    """A limb that carries the robot.

    Attributes:
        joints: The indices of its own hinges and slides, from the base to the `foot`.
        knee: The joint that shortens it most; `hip` is the first that swings it in the same plane.
        length: From the hip over the knee to the foot, in m.
        sprawls: Whether it stands out sideways on a vertical axis, like an insect's.
        phase: Its share of the gait's cycle at which it steps, 0 or 0.5.
    """

    foot: Foot
    joints: list[int]
    hip: int
    knee: int
    length: float
    sprawls: bool
    phase: float = 0.0


@dataclass(frozen=True)
class Frame:
    """A legged robot's free `joint`, its `base` body and its `legs`, in the model's order.

    `forward` and `up` are unit vectors in the base's frame.
    """

    joint: int
    base: int
    legs: list[Leg]
    forward: Array
    up: Array

    @property
    def length(self) -> float:
        """The mean length of the legs, in m."""
        return float(np.mean([leg.length for leg in self.legs]))


def find_frame(model: Any) -> Frame:
    """The base and legs of a robot that is upright in the model's own pose.

    Legs are the limbs that come in pairs and reach furthest down. Neighbours step in turn, which
    is a trot for four legs and two tripods for six.

    Raises:
        InputError: If the model has no floating base, has wheels, or has not 2, 4 or 6 legs.
    """
    free, data = np.flatnonzero(model.jnt_type == FREE), keyframe_data(model, -1)
    require(
        len(free),
        "walking needs a base that moves freely, and the model has no free joint. If it has legs, "
        f"give its base a <freejoint/> in place of any other joints. {REMEDY}",
    )
    roots = model.body_rootid[model.jnt_bodyid]
    joint = int(max(free, key=lambda each: (roots == roots[each]).sum()))
    base = int(model.jnt_bodyid[joint])
    limbs = [_leg(model, data, *limb) for limb in _limbs(model, data, base)]
    paired = [a for a in limbs if sum(_are_alike(data, a, b) for b in limbs) > 1]
    depths = [data.xpos[base, 2] - data.xanchor[a.hip, 2] + a.length for a in paired]
    legs = [a for a, depth in zip(paired, depths, strict=True) if depth > 0.75 * max(depths)]
    bodies = names(model, "body")
    wheels = listed(bodies[leg.foot.body] for leg in legs if _is_wheel(model, data, leg))
    require(not wheels, f"{wheels} seem to be wheels, and walking needs feet. {REMEDY}")
    require(
        len(legs) in (2, 4, 6),
        f"walking needs two, four or six legs, and {bodies[base]!r} has {len(legs) or 'none'}. "
        f"Legs come in pairs, and each has two or more hinges or slides. {REMEDY}",
    )
    axes = data.xmat[base].reshape(3, 3)
    hips = data.xanchor[[leg.hip for leg in legs]] - data.xpos[base]
    x, y, _ = (hips - hips.mean(axis=0)).T
    turns = np.arctan2(y, x).argsort().argsort()
    legs = [replace(a, phase=(k - turns[0]) % 2 / 2) for a, k in zip(legs, turns, strict=True)]
    first, second = (k for k in range(3) if k != abs(axes[2]).argmax())
    extent = np.ptp(hips @ axes, axis=0)
    along, across = extent[[first, second] if len(legs) > 2 else [second, first]]
    return Frame(joint, base, legs, np.eye(3)[second if across > 1.5 * along else first], axes[2])


def _limbs(model: Any, data: Any, base: int) -> list[tuple[list[int], Foot]]:
    """The joints and the end of each branch that is more than a finger, a toe or a wheel."""
    scalar = np.flatnonzero(model.jnt_type >= SLIDE).tolist()
    moving = [b for b in np.unique(model.jnt_bodyid[scalar]) if model.body_rootid[b] == base]
    chains = {
        int(body): [j for j in scalar if model.jnt_bodyid[j] in lineage(model, body)]
        for body in moving
    }

    def span(joints: list[int]) -> float:
        return float(np.linalg.norm(np.diff(data.xanchor[joints], axis=0), axis=1).sum())

    def own(body: int, others: list[int]) -> list[int]:
        return [j for j in chains[body] if not any(j in chains[b] for b in others if b != body)]

    ends: list[int] = []
    for body in sorted(chains, key=lambda b: (-round(span(chains[b]), 6), -len(chains[b]))):
        if len(joints := own(body, ends)) > 1 and span(joints) > span(chains[body]) / 3:
            ends.append(body)
    limbs = {body: own(body, ends) for body in sorted(ends)}
    return [(js, find_foot(model, data, b, span(js))) for b, js in limbs.items() if len(js) > 1]


def _leg(model: Any, data: Any, joints: list[int], foot: Foot) -> Leg:
    anchors, axes, tip = data.xanchor, data.xaxis, foot.position(data)

    def lever(joint: int) -> float:
        arms = np.array([anchors[joints[0]], tip]) - anchors[joint]
        arms = np.cross(arms, axes[joint]) if model.jnt_type[joint] == HINGE else arms
        return float(np.linalg.norm(arms, axis=1).min())

    knee = max(joints[1:], key=lever)
    hip = next((j for j in joints if j < knee and abs(axes[j] @ axes[knee]) > 0.9), joints[0])
    thigh = anchors[knee] - anchors[hip]
    length = np.linalg.norm(thigh) + np.linalg.norm(tip - anchors[knee])
    sprawls = abs(axes[joints[0], 2]) > 0.9 and -thigh[2] < np.hypot(*thigh[:2])
    return Leg(foot, joints, hip, knee, float(length), bool(sprawls))


def _are_alike(data: Any, one: Leg, other: Leg) -> bool:
    """Whether two limbs have as many joints, the same length, and hips at the same height."""
    gaps = one.length - other.length, data.xanchor[one.hip, 2] - data.xanchor[other.hip, 2]
    return len(one.joints) == len(other.joints) and max(map(abs, gaps)) < 0.1 * one.length


def _is_wheel(model: Any, data: Any, leg: Leg) -> bool:
    """Whether its last link turns without end, about an axis through its centre of mass."""
    joint, body = leg.joints[-1], leg.foot.body
    endless = not model.jnt_limited[joint] or np.ptp(model.jnt_range[joint]) > 2 * pi
    off_axis = np.cross(data.subtree_com[body] - data.xanchor[joint], data.xaxis[joint])
    centred = leg.foot.is_flat and np.linalg.norm(off_axis) < 0.01 * leg.length
    return bool(model.jnt_type[joint] == HINGE and endless and centred)
