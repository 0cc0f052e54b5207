"""Where the last link of a limb touches the ground, and a primitive for it where it has none."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sim2real.domain.space import Array
from sim2real.env.mjcf.inertia import BOX, CAPSULE, SPHERE
from sim2real.env.mjcf.structure import geom_corners

MESH = 7
_CONTACT = ("contype", "conaffinity", "condim", "priority", "friction", "solref", "solimp")

SOLE = 0.2
"""A last link is a flat foot if its middle is within this share of the limb from its joint."""


@dataclass(frozen=True)
class Foot:
    """The end of a limb.

    Attributes:
        body: The index of the limb's last jointed body.
        point: In m, in that body's frame. It is `radius` m above the ground that the foot is on.
        is_flat: Whether it is a sole below an ankle, and not the end of a shin.
        geoms: The indices of the spheres, capsules and boxes that it stands on.
        fitted: If there are none, the size of a sphere, or the three of a box, to stand on.
    """

    body: int
    point: Array
    radius: float
    is_flat: bool
    geoms: list[int]
    fitted: list[float] | None

    def position(self, data: Any) -> Array:
        """Its point in the world, in m."""
        return data.xpos[self.body] + data.xmat[self.body].reshape(3, 3) @ self.point


def solid_geoms(model: Any) -> list[int]:
    """The geoms that can collide with something."""
    paired = np.isin(np.arange(model.ngeom), [model.pair_geom1, model.pair_geom2])
    return np.flatnonzero(paired | (model.geom_contype | model.geom_conaffinity != 0)).tolist()


def outline(model: Any, data: Any, geom: int) -> Array:
    """(n, 4): the centres in the world and the radii of balls whose hull holds a geom, in m."""
    kind, size, axes = model.geom_type[geom], model.geom_size[geom], data.geom_xmat[geom]
    points, radius = geom_corners(model, data, geom), 0.0
    if kind in (SPHERE, CAPSULE):
        half = axes[2::3] * size[1] * (kind == CAPSULE)
        points, radius = data.geom_xpos[geom] + [half, -half], size[0]
    if kind == MESH:
        mesh = model.geom_dataid[geom]
        vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        points = data.geom_xpos[geom] + vertices @ axes.reshape(3, 3).T
    return np.column_stack([points, np.full(len(points), radius)])


def lowest(model: Any, data: Any, geoms: list[int]) -> float:
    """The height in m of the lowest point of some geoms."""
    return min(((outline(model, data, g) @ [0, 0, 1, -1]).min() for g in geoms), default=np.inf)


def find_foot(model: Any, data: Any, body: int, span: float) -> Foot:
    """The foot on a `body` whose joint is `span` m along its limb. Soles are level in `data`."""
    balls, owners = _shapes(model, data, body, span)
    joint, solid = data.xanchor[model.body_jntadr[body]], solid_geoms(model)
    points, radii = balls[:, :3], balls[:, 3]
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    is_flat = bool(np.linalg.norm(middle - joint) < SOLE * span)
    reach = radii + (-points[:, 2] if is_flat else np.linalg.norm(points - joint, axis=1))
    length = span + np.linalg.norm(points[reach.argmax()] - joint)
    end = reach > reach.max() - 0.01 * length
    shapes = [geom for geom in np.unique(owners[end]).tolist() if geom >= 0]
    geoms = [g for g in shapes if g in solid and model.geom_type[g] in (SPHERE, CAPSULE, BOX)]
    if is_flat:
        low, high = points[end, :2].min(axis=0), points[end, :2].max(axis=0)
        half = np.maximum((high - low) / 2, 0.02 * length) if shapes else [length / 8, length / 16]
        point, radius = np.append((low + high) / 2, -reach.max()), 0.0
        size = [*half, 0.01 * length]
    elif (rounded := reach * radii.astype(bool) * np.isin(owners, geoms)).any():
        point, radius, size = points[rounded.argmax()], radii[rounded.argmax()], []
    else:
        along = (tip := points[end].mean(axis=0) - joint) / np.linalg.norm(tip)
        radius = min([0.05 * length, *(np.median(model.geom_aabb[g, 3:]) for g in shapes)])
        point, size = joint + along * (((points - joint) @ along + radii).max() - radius), [radius]
    local = (point - data.xpos[body]) @ data.xmat[body].reshape(3, 3)
    fitted = None if geoms else [round(float(each), 4) for each in size]
    return Foot(body, local, float(radius), is_flat, geoms, fitted)


def _shapes(model: Any, data: Any, body: int, span: float) -> tuple[Array, Any]:
    """The `outline` of a body and of all that is fixed to it, and each ball's geom, or -1.

    Without solid geoms, the visible ones count. Frames count where they lie far beyond those.
    """
    group, joint = model.body_weldid == body, data.xanchor[model.body_jntadr[body]]
    geoms = np.flatnonzero(group[model.geom_bodyid]).tolist()
    geoms = sorted(set(geoms) & set(solid_geoms(model))) or geoms
    parts, frames = [outline(model, data, geom) for geom in geoms], data.xpos[group]
    if geoms:
        balls = np.vstack(parts)
        reach = (np.linalg.norm(balls[:, :3] - joint, axis=1) + balls[:, 3]).max()
        frames = frames[np.linalg.norm(frames - joint, axis=1) > reach + 0.1 * span]
    else:
        frames = np.vstack([frames, data.site_xpos[group[model.site_bodyid]]])
        if abs(frames - joint).max() < 1e-3:  # a bare link has its mass halfway along
            frames = np.vstack([frames, 2 * data.xipos[body] - joint])
    parts.append(np.pad(frames, [(0, 0), (0, 1)]))
    return np.vstack(parts), np.repeat([*geoms, -1], [len(part) for part in parts])


def add_fitted(spec: Any, model: Any, data: Any, foot: Foot) -> None:
    """Give a foot its `fitted` primitive in `spec`. Its meshes and cylinders stop colliding."""
    own = [g for g in solid_geoms(model) if model.body_weldid[model.geom_bodyid[g]] == foot.body]
    size, up = foot.fitted or [], data.xmat[foot.body, 6:]
    added = spec.bodies[foot.body].add_geom(mass=0, group=3, contype=1, conaffinity=1, condim=3)
    added.type, added.size[: len(size)] = type(added.type)(BOX if foot.is_flat else SPHERE), size
    added.pos = foot.point + up * size[-1] * foot.is_flat
    added.quat = data.xquat[foot.body] * [1, -1, -1, -1]
    for geom in (each for each in spec.geoms if each.id in own):
        for name in _CONTACT:
            setattr(added, name, getattr(geom, name))
        if int(geom.type) not in (SPHERE, CAPSULE, BOX):
            geom.contype = geom.conaffinity = 0
