"""Where a site is, as a formula of the joints' readings and the nominal geometry.

Traced like any task function, it is the same in simulation and on a robot, and needs no MuJoCo.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from sim2real.env.mjcf.model import names
from sim2real.env.mjcf.signals import BALL, COORDINATES, FREE, SLIDE
from sim2real.env.mjcf.structure import lineage
from sim2real.env.tracing import Names
from sim2real.math import Value, cos, sin, sqrt

Vector: TypeAlias = Sequence[Value]


def site_coordinate(model: Any, site: int, axis: int, s: Names) -> Value:
    """Carry the point from its body's frame out through every joint to the world's."""
    point, body, joints = (
        model.site_pos[site].tolist(),
        model.site_bodyid[site],
        names(model, "joint"),
    )
    for _ in range(model.nbody):
        if not body:
            break
        first = model.body_jntadr[body]
        for joint in reversed(range(first, first + model.body_jntnum[body])):
            kind = model.jnt_type[joint]
            q = [s[f"{joints[joint]}_{suffix}"] for suffix, _ in COORDINATES[kind][0]]
            if kind == FREE:
                return _add(q[:3], _turned(_unit(q[3:]), point))[axis]
            point = _through(model, joint, q, point)
        point = _add(model.body_pos[body].tolist(), _turned(model.body_quat[body].tolist(), point))
        body = model.body_parentid[body]
    return point[axis]


def carried_point(
    model: Any, body: int, point: Vector, s: Names | Mapping[str, Value]
) -> tuple[Vector, dict[int, Vector]]:
    """Where a `point` in a body's frame is in the world, and its derivatives by joint positions.

    The derivatives are those of the hinges and slides that carry it, from the base outward.
    """
    joints, axes = names(model, "joint"), {}
    origin: Vector = [0.0, 0.0, 0.0]
    turn: Vector = [1.0, 0.0, 0.0, 0.0]
    for link in lineage(model, body):
        origin = _add(origin, _turned(turn, model.body_pos[link].tolist()))
        turn = _composed(turn, model.body_quat[link].tolist())
        for joint in np.flatnonzero(model.jnt_bodyid == link).tolist():
            kind = model.jnt_type[joint]
            q = [s[f"{joints[joint]}_{suffix}"] for suffix, _ in COORDINATES[kind][0]]
            if kind == FREE:
                origin, turn = q[:3], _unit(q[3:])
                continue
            axis, pivot = model.jnt_axis[joint].tolist(), model.jnt_pos[joint].tolist()
            anchor = _add(origin, _turned(turn, pivot))
            if kind == BALL:
                turn = _composed(turn, _unit(q))
            else:
                axes[joint] = anchor, _turned(turn, axis)
                moved = _plus(q[0], -float(model.qpos0[model.jnt_qposadr[joint]]))
                if kind == SLIDE:
                    origin = _add(origin, _scaled(moved, axes[joint][1]))
                    continue
                turn = _composed(turn, [cos(moved / 2), *_scaled(sin(moved / 2), axis)])
            origin = _add(anchor, _turned(turn, _scaled(-1.0, pivot)))
    point = _add(origin, _turned(turn, point))
    return point, {
        joint: axis
        if model.jnt_type[joint] == SLIDE
        else _cross(axis, _add(point, _scaled(-1.0, anchor)))
        for joint, (anchor, axis) in axes.items()
    }


def _composed(first: Vector, second: Vector) -> Vector:
    """The product of two quaternions."""
    (a, *u), (b, *v) = first, second
    w = reduce(_plus, [-_times(x, y) for x, y in zip(u, v, strict=True)], _times(a, b))
    return [w, *_add(_add(_scaled(a, v), _scaled(b, u)), _cross(u, v))]


def _through(model: Any, joint: int, q: Vector, point: Vector) -> Vector:
    axis, anchor = model.jnt_axis[joint].tolist(), model.jnt_pos[joint].tolist()
    if model.jnt_type[joint] == BALL:
        turn = _unit(q)
    else:
        moved = _plus(q[0], -float(model.qpos0[model.jnt_qposadr[joint]]))
        if model.jnt_type[joint] == SLIDE:
            return _add(point, _scaled(moved, axis))
        turn = [cos(moved / 2), *_scaled(sin(moved / 2), axis)]
    return _add(anchor, _turned(turn, _add(point, _scaled(-1.0, anchor))))


def _unit(quaternion: Vector) -> Vector:
    return _scaled(1 / sqrt(sum(part * part for part in quaternion)), quaternion)


def _turned(quaternion: Vector, v: Vector) -> Vector:
    w, *u = quaternion
    t = _scaled(2.0, _cross(u, v))
    return _add(v, _add(_scaled(w, t), _cross(u, t)))


def _cross(a: Vector, b: Vector) -> Vector:
    return [_plus(_times(a[i - 2], b[i - 1]), -_times(a[i - 1], b[i - 2])) for i in range(3)]


def _add(a: Vector, b: Vector) -> Vector:
    return [_plus(x, y) for x, y in zip(a, b, strict=True)]


def _scaled(factor: Value, v: Vector) -> Vector:
    return [_times(factor, x) for x in v]


# Most of a model's geometry is zeros, and leaving those out keeps the formula short.
def _plus(a: Value, b: Value) -> Value:
    return b if _zero(a) else a if _zero(b) else a + b


def _times(a: Value, b: Value) -> Value:
    return 0.0 if _zero(a) or _zero(b) else a * b


def _zero(value: Value) -> bool:
    return isinstance(value, float) and value == 0
