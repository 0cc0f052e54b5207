"""Forward kinematics, as formulas of the joints' readings and the nominal geometry.

Traced like any task function, they are the same in simulation and on a robot, and need no MuJoCo.
Quaternions have w first.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from sim2real.env.mjcf.model import names
from sim2real.env.mjcf.signals import BALL, COORDINATES, FREE, SLIDE
from sim2real.env.mjcf.structure import followers, lineage
from sim2real.env.tracing import Names
from sim2real.errors import require, unknown
from sim2real.math import Value, cos, sin, sqrt

Vector: TypeAlias = Sequence[Value]
Readings: TypeAlias = Names | Mapping[str, Value]


@dataclass(frozen=True, eq=False)
class BodyPoint:
    """A point fixed to a body, as `Mjcf.point` returns it.

    Its methods read `<joint>_pos` from a task's signals `s`, or from a dict of numbers or arrays,
    and use the nominal geometry, as a robot would have to. Given `s.true`, they allow for the
    joints' `offset` and `encoder_bias`, and so tell where the point really is.
    """

    model: Any = field(repr=False)
    body: int
    offset: list[float]

    def position(self, s: Readings) -> list[Value]:
        """Its x, y and z in the world, in m."""
        return list(_forward(self, s)[0])

    def jacobian(self, s: Readings) -> dict[str, list[Value]]:
        """For each hinge and slide that moves it, d(x, y, z) / d(position), in m/rad or m/m.

        A joint that an equality ties to another counts towards that one.
        """
        joints, tied = names(self.model, "joint"), followers(self.model)
        columns: dict[str, list[Value]] = {}
        for joint, column in _forward(self, s)[1].items():
            leader, factor, _ = tied.get(joint, (joint, 1.0, 0.0))
            before = columns.get(joints[leader], [0.0] * 3)
            columns[joints[leader]] = [a + factor * b for a, b in zip(before, column, strict=True)]
        return columns


def site_coordinate(model: Any, site: int, axis: int, s: Names) -> Value:
    """One coordinate of a site in the world, in m, by carrying it from its body to the root.

    `_forward` gives the same value by other operations. Both stay as they are, since the
    digests of their graphs identify stored runs.
    """
    point, joints = model.site_pos[site].tolist(), names(model, "joint")
    for body in reversed(lineage(model, model.site_bodyid[site])):
        for joint in reversed(np.flatnonzero(model.jnt_bodyid == body).tolist()):
            kind = model.jnt_type[joint]
            q = _coordinates(s, joints[joint], kind)
            if kind == FREE:
                return _add(q[:3], _rotate(_normalise(q[3:]), point))[axis]
            point = _across_joint(model, joint, q, point)
        point = _add(model.body_pos[body].tolist(), _rotate(model.body_quat[body].tolist(), point))
    return point[axis]


def _forward(target: BodyPoint, s: Readings) -> tuple[Vector, dict[int, Vector]]:
    """The point's position in the world, and its derivative by each joint's position, by index.

    The derivatives are those of the hinges and slides that move it, from the base outward.
    """
    model, joints, axes = target.model, names(target.model, "joint"), {}
    origin: Vector = [0.0, 0.0, 0.0]
    quat: Vector = [1.0, 0.0, 0.0, 0.0]
    for link in lineage(model, target.body):
        origin = _add(origin, _rotate(quat, model.body_pos[link].tolist()))
        quat = _compose(quat, model.body_quat[link].tolist())
        for joint in np.flatnonzero(model.jnt_bodyid == link).tolist():
            kind = model.jnt_type[joint]
            q = _coordinates(s, joints[joint], kind)
            if kind == FREE:
                origin, quat = q[:3], _normalise(q[3:])
                continue
            axis, pivot = model.jnt_axis[joint].tolist(), model.jnt_pos[joint].tolist()
            anchor = _add(origin, _rotate(quat, pivot))
            if kind == BALL:
                quat = _compose(quat, _normalise(q))
            else:
                axes[joint] = anchor, _rotate(quat, axis)
                moved = _plus(q[0], -float(model.qpos0[model.jnt_qposadr[joint]]))
                if kind == SLIDE:
                    origin = _add(origin, _scaled(moved, axes[joint][1]))
                    continue
                quat = _compose(quat, [cos(moved / 2), *_scaled(sin(moved / 2), axis)])
            origin = _add(anchor, _rotate(quat, _scaled(-1.0, pivot)))
    point = _add(origin, _rotate(quat, target.offset))
    return point, {
        joint: axis
        if model.jnt_type[joint] == SLIDE
        else _cross(axis, _add(point, _scaled(-1.0, anchor)))
        for joint, (anchor, axis) in axes.items()
    }


def _coordinates(s: Readings, joint: str, kind: int) -> list[Value]:
    """A joint's position, counted from the model's own zero where `s` knows that of the robot."""
    q = [s[f"{joint}_{suffix}"] for suffix, _ in COORDINATES[kind][0]]
    shifts = [f"joint.{joint}.{name}" for name in ("offset", "encoder_bias")]
    known = [s[name] for name in shifts if name in s]
    return [q[0] - sum(known)] if known else q


def _compose(first: Vector, second: Vector) -> Vector:
    """The product of two quaternions."""
    (a, *u), (b, *v) = first, second
    w = reduce(_plus, [-_times(x, y) for x, y in zip(u, v, strict=True)], _times(a, b))
    return [w, *_add(_add(_scaled(a, v), _scaled(b, u)), _cross(u, v))]


def _across_joint(model: Any, joint: int, q: Vector, point: Vector) -> Vector:
    """A point in the frame before a joint at position `q`, from one in the frame after it."""
    axis, anchor = model.jnt_axis[joint].tolist(), model.jnt_pos[joint].tolist()
    if model.jnt_type[joint] == BALL:
        quat = _normalise(q)
    else:
        moved = _plus(q[0], -float(model.qpos0[model.jnt_qposadr[joint]]))
        if model.jnt_type[joint] == SLIDE:
            return _add(point, _scaled(moved, axis))
        quat = [cos(moved / 2), *_scaled(sin(moved / 2), axis)]
    return _add(anchor, _rotate(quat, _add(point, _scaled(-1.0, anchor))))


def _normalise(quaternion: Vector) -> Vector:
    return _scaled(1 / sqrt(sum(part * part for part in quaternion)), quaternion)


def _rotate(quaternion: Vector, v: Vector) -> Vector:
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
    return b if _is_zero(a) else a if _is_zero(b) else a + b


def _times(a: Value, b: Value) -> Value:
    return 0.0 if _is_zero(a) or _is_zero(b) else a * b


def _is_zero(value: Value) -> bool:
    return isinstance(value, float) and value == 0


def find_point(model: Any, name: str, offset: Sequence[float]) -> BodyPoint:
    """The point at `offset` from a site or a body; see `Mjcf.point`."""
    sites, bodies = names(model, "site"), names(model, "body")
    require(name in sites + bodies, unknown("site or body", name, sites + bodies[1:]))
    require(np.shape(offset) == (3,), f"an offset is three lengths in m, not {offset!r}.")
    if name not in sites:
        return BodyPoint(model, bodies.index(name), [float(x) for x in offset])
    site = sites.index(name)
    return BodyPoint(model, model.site_bodyid[site], (model.site_pos[site] + offset).tolist())
