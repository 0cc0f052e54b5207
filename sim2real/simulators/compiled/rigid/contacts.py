"""The contacts of spheres, capsules and boxes with fixed planes."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

from sim2real.env.mjcf.inertia import BOX, CAPSULE
from sim2real.env.mjcf.pairs import Pair, colliding
from sim2real.math import Value, maximum, minimum, sqrt, where
from sim2real.simulators.compiled.rigid import algebra as la
from sim2real.simulators.compiled.rigid import constraints
from sim2real.simulators.compiled.rigid.algebra import Tensor
from sim2real.simulators.compiled.rigid.constraints import STIFFEST, Constraint, Group, softness
from sim2real.simulators.compiled.rigid.kinematics import Pose, Tree
from sim2real.simulators.compiled.rigid.model import TracedModel
from sim2real.simulators.compiled.rigid.pairs import is_compiled

_FRICTION_MIX: dict[int, Callable[[Value, Value], Value]] = {
    0: maximum,
    1: lambda a, b: sqrt(a * b),
    2: minimum,
}
"""By `mjtFricMix`."""


class Contact(NamedTuple):
    """A point of a geom that may touch a plane."""

    position: Tensor
    normal: Tensor
    constraint: Constraint


class _Surfaces(NamedTuple):
    condim: int
    friction: Tensor
    """Two sliding, one torsional and two rolling coefficients."""
    solref: Sequence[float]
    solimp: Sequence[float]
    margin: float
    longer: Value
    """What a lane's `softness` adds to the time constant of `solref`."""


def plane_contacts(tree: Tree, timestep: Value, on: Value) -> Iterator[tuple[Group, list[Contact]]]:
    """A group of constraints for each pair of a plane and a geom, with its contacts.

    A pair that is apart in every lane that is `on` costs only its distance.
    """
    m = tree.model
    for pair in (p for p in colliding(m.nominal) if is_compiled(m.nominal, p.first, p.second)):
        plane, solid, surfaces = tree.geom(pair.first), tree.geom(pair.second), _surfaces(m, pair)
        normal = plane.axes[:, 2]
        size, shape = m.geom_size[pair.second], m.geom_type[pair.second]
        height = normal @ (solid.origin - plane.origin - plane.position) + normal @ solid.position
        # A capsule is a sphere swept along one axis, and a box a point swept along three.
        radius = 0.0 if shape == BOX else size[0]
        sweeps = {BOX: list(enumerate(size)), CAPSULE: [(2, size[1])]}.get(shape, [])
        rises = [half * (normal @ solid.axes[:, axis]) for axis, half in sweeps]
        active = on & (height - radius - sum(map(abs, rises)) < surfaces.margin)
        with m.code.when(active):
            arms = [la.scaled(half, solid.axes[:, axis]) for axis, half in sweeps]
            directions, contacts = _directions(normal, solid if shape == CAPSULE else None), []
            for offset in _lowest(arms, normal):
                distance = height + normal @ offset - radius
                point = solid.position + offset - la.scaled(radius + distance * 0.5, normal)
                body, violation = int(m.geom_bodyid[pair.second]), distance - surfaces.margin
                rows = [la.wrench(each, point) for each in directions]
                rows += [la.spatial(each, la.zeros(3)) for each in directions]
                constraint = _constraint(tree, body, rows, violation, surfaces, timestep)
                contacts.append(Contact(point, normal, constraint))
        yield Group(active, [contact.constraint for contact in contacts]), contacts


def _lowest(arms: list[Tensor], normal: Tensor) -> Iterator[Tensor]:
    """From a geom's centre to its points: both ends, or the lower of each two opposite corners."""
    if len(arms) < 3:
        yield from [arms[0], -arms[0]] if arms else [la.zeros(3)]
        return
    for across, up in product([arms[1], -arms[1]], [arms[2], -arms[2]]):
        corner = arms[0] + across + up
        yield la.scaled(where(normal @ corner > 0, -1.0, 1.0), corner)


def _directions(normal: Tensor, capsule: Pose | None) -> list[Tensor]:
    """A contact's frame, as MuJoCo lays it. A pyramid's friction depends on that."""
    by_y = where(abs(normal[1]) < 0.5, 1.0, 0.0)
    along = capsule.axes[:, 2] if capsule else la.vector([0.0, by_y, 1 - by_y])
    tangent = la.unit(along - la.scaled(normal @ along, normal))
    return [normal, tangent, la.cross(normal, tangent)]


def _constraint(
    tree: Tree,
    body: int,
    rows: list[Tensor],
    violation: Value,
    surfaces: _Surfaces,
    timestep: Value,
) -> Constraint:
    """A contact's constraint, from the first `condim` of its six `rows`."""
    m, rows = tree.model, rows[: surfaces.condim]
    soft = softness(m, surfaces.solref, surfaces.solimp, violation, timestep, surfaces.longer)
    reference = [-soft.damping * (row @ tree.velocities[body]) for row in rows]
    reference[0] += soft.restoring
    weight, friction = m.body_invweight0[body, 0], surfaces.friction[: len(rows) - 1]
    mu, cost = surfaces.friction[0] / float(m.opt.impratio) ** 0.5, partial(constraints.unilateral)
    if len(rows) > 1 and m.opt.cone:
        cost = partial(constraints.elliptic, friction=friction, mu=mu)
    elif len(rows) > 1:
        softer = 2 * mu * mu * (1 + friction[0] * friction[0])
        weight *= la.larger(softer, soft.hardness / STIFFEST)
        cost = partial(constraints.pyramidal, friction=friction)
    stiffness = where(violation < 0, soft.stiffness(weight), 0.0)
    jacobian = [dict(enumerate(row)) for row in rows]
    return Constraint(jacobian, reference, lambda x: cost(stiffness, x=x), body)


def _surfaces(m: TracedModel, pair: Pair) -> _Surfaces:
    """The contact parameters of a pair, mixed from its geoms' as MuJoCo does."""
    if (k := pair.explicit) is not None:
        friction = la.vector(maximum(x, 1e-5) for x in m.pair_friction[k])
        solref, solimp = m.pair_solref[k], m.pair_solimp[k]
        longer = m.change("pair_solref", k)[0]
        return _Surfaces(m.pair_dim[k], friction, solref, solimp, m.pair_margin[k], longer)
    both = [pair.first, pair.second]
    ruling = [geom for geom in both if m.geom_priority[geom] == m.geom_priority[both].max()]
    friction = la.vector(reduce(_FRICTION_MIX[m.opt.fricmix], x) for x in m.geom_friction[ruling].T)
    solrefs = m.nominal.geom_solref[ruling]
    solref = solrefs.mean(axis=0) if (solrefs[:, 0] > 0).all() else solrefs.min(axis=0)
    return _Surfaces(
        m.geom_condim[ruling].max(),
        la.vector(maximum(x, 1e-5) for x in friction[[0, 0, 1, 2, 2]]),
        solref.tolist(),
        m.nominal.geom_solimp[ruling].mean(axis=0).tolist(),
        m.geom_margin[both].sum(),
        sum(m.change("geom_solref", geom)[0] for geom in ruling) / len(ruling),
    )
