"""A start pose for an arm, and a box of goals that it reaches from there."""

from dataclasses import dataclass
from itertools import islice, product

import numpy as np

from sim2real.domain.space import Array
from sim2real.env.mjcf.model import names
from sim2real.errors import InputError
from sim2real.study.scaffold.workspace import Workspace

WIDEST = 0.3
"""How far a goal may be from the start along an axis, as a share of the arm's size."""

GROWTH_STEPS, MOST_TRIED = 7, 12


@dataclass(frozen=True)
class Plan:
    """`start` is a pose, and `paths` holds (steps, n, drives) poses on the way to n of the goals.

    `goals` is (2, 3), the corners of a box in m. If the tip moves on a curve or a curved surface,
    no box fits: it is then (2, drives), ranges of joint positions, and `in_joints` is true.
    """

    start: Array
    goals: Array
    in_joints: bool
    paths: Array


def plan(space: Workspace) -> Plan:
    """It keeps the model's own start pose if the arm moves freely from there."""
    axes = np.flatnonzero(np.ptp(space.position(space.samples), axis=0) > 1e-4 * space.size)
    in_joints = space.rank < len(axes)
    start = _start(space, np.zeros((1, 3)) if in_joints else np.eye(3)[axes])
    if in_joints:  # three joints span all that the tip can do, and bound the lattice
        axes = np.argsort(-np.linalg.norm(space.jacobian(start[None]), axis=(1, 2)))[:3]
    goals = _goals(space, start, axes.tolist(), in_joints)
    return Plan(start, goals, in_joints, space.paths(start, _targets(space, goals, in_joints)))


def _start(space: Workspace, directions: Array) -> Array:
    """The nearest pose that is about as dexterous as any, with room in the (n, 3) `directions`."""
    rng, own = np.random.default_rng(0), space.own.round(4)
    dexterity = np.quantile(space.dexterity(space.samples), 0.9)
    decoupling = np.median([space.decoupling(pose) for pose in space.samples[:20]])
    shakes = rng.uniform(-0.2, 0.2, (12, len(own))) * space.unit
    ways = np.vstack([directions, -directions]) * WIDEST * space.size / 2

    def is_sound(pose: Array, share: float) -> bool:
        return (
            space.dexterity(pose[None])[0] >= share * dexterity
            and space.decoupling(pose) >= share * decoupling / 2
            and all(map(space.is_free, [pose, *np.clip(pose + share * shakes, *space.limits)]))
        )

    def has_room(pose: Array, share: float) -> bool:
        return space.reaches(pose, space.position(pose[None]) + share * ways)

    if is_sound(own, 0.6) and has_room(own, 0.6):
        return own
    centre = np.clip(own, *space.limits)
    nearer = centre + (space.samples - centre) * rng.uniform(0.2, 1, (len(space.samples), 1))
    poses = np.vstack([nearer, space.samples]).round(3)
    nearest = poses[np.linalg.norm((poses - own) / space.unit, axis=1).argsort()]
    # The nearest sound poses are barely so. If they all lack room, others get their turn.
    for share, order in product((0.8, 0.4, 0.1), (nearest, poses)):
        sound = islice((pose for pose in order if is_sound(pose, share)), MOST_TRIED)
        if (start := next((pose for pose in sound if has_room(pose, share)), None)) is None:
            continue
        for k in range(len(own)):  # undo what the random pose changed for nothing
            plainer = np.where(np.arange(len(own)) == k, own, start)
            if is_sound(plainer, share) and has_room(plainer, share):
                start = plainer
        return start
    raise _no_room(space)


def _goals(space: Workspace, start: Array, axes: list[int], in_joints: bool) -> Array:
    """Push the sides of a box outward in turn, for as long as each stays within reach.

    Each goes at a pace in proportion to the room before it, or the first to meet the edge of the
    workspace would stop all the others.
    """
    centre = start if in_joints else space.position(start[None])[0]
    widest = 0.7 * space.unit if in_joints else np.full(3, WIDEST * space.size)
    box, paces = np.array([centre, centre]), {}

    def can_push(end: int, axis: int, way: float) -> bool:
        face = box.copy()
        face[:, axis] = box[end, axis] + way
        return space.reaches(start, _targets(space, face, in_joints))

    for axis, end in product(axes, (0, 1)):
        ways = (2 * end - 1) * widest[axis] * 0.7 ** np.arange(8)
        if room := next((way for way in ways if can_push(end, axis, way)), 0.0):
            paces[end, axis] = room / GROWTH_STEPS
    if not paces:
        raise _no_room(space)
    for _ in range(GROWTH_STEPS):
        for side, pace in list(paces.items()):
            if can_push(*side, pace):
                box[side] += pace
            else:
                del paces[side]
    return box


def _targets(space: Workspace, box: Array, in_joints: bool) -> Array:
    """The tip's positions for a box's corners, and the middles of its edges, faces and inside."""
    lattice = np.array(list(product(*(np.unique([a, (a + b) / 2, b]) for a, b in box.T))))
    return space.position(lattice) if in_joints else lattice


def _no_room(space: Workspace) -> InputError:
    remedy = "Give a free pose as the model's first keyframe."
    for pair in space.clashing[:1]:
        one, other = (names(space.model, "body")[body] for body in pair)
        remedy += f" Or, if {one!r} and {other!r} touch in the model only, <exclude> them."
    return InputError(f"no pose was found from which the arm moves freely. {remedy}")
