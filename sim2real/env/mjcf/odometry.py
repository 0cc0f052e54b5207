"""Leg odometry: the height and the velocity of a floating base that no sensor reads.

It takes the lowest point of the robot to touch the floor, and the points that touch not to slide.
"""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from sim2real.domain.space import Array
from sim2real.env.mjcf.inertia import BOX, CAPSULE, SPHERE
from sim2real.env.mjcf.kinematics import BodyPoint
from sim2real.env.mjcf.model import names
from sim2real.env.mjcf.pairs import PLANE, colliding
from sim2real.env.mjcf.signals import FREE
from sim2real.env.schema import EnvSchema

TOUCHING = 0.01
"""A point that is higher than the lowest by this share of the base's height counts 1/e as much."""


class _Ball(NamedTuple):
    """A sphere, the end of a capsule or the corner of a box, in its body's frame."""

    body: int
    centre: Array
    radius: float


class Odometry(NamedTuple):
    """That of the free joint `base`, whose `balls` can touch a level plane at height `floor`."""

    model: Any
    base: str
    floor: float
    balls: list[_Ball]

    @classmethod
    def of(cls, model: Any, env: EnvSchema) -> "Odometry | None":
        """That of a robot whose joints and orientation are read, and whose position is not."""
        if not model.njnt or model.jnt_type[0] != FREE or (model.body_treeid > 0).any():
            return None
        if [state.measured for state in env.states[: model.nq]] != [False] * 3 + [True] * (
            model.nq - 3
        ):
            return None
        planes = (model.geom_type == PLANE) & (model.geom_bodyid == 0)
        level = planes & ~model.geom_quat[:, 1:3].any(axis=1)
        pairs = [pair for pair in colliding(model) if level[pair.first]]
        balls = [ball for pair in pairs for ball in _balls(model, pair.second)]
        floor = max((model.geom_pos[pair.first, 2] for pair in pairs), default=0.0)
        return cls(model, names(model, "joint")[0], floor, balls) if balls else None

    @property
    def states(self) -> list[str]:
        """The names of what it estimates."""
        return [f"{self.base}_{suffix}" for suffix in ("x", "y", "z", "vx", "vy", "vz")]

    def __call__(self, log: Mapping[str, Array], rate: float) -> dict[str, Array]:
        """Its `states` in each row of a `log` at `rate` Hz. Where the robot stands stays 0."""
        zeros = np.zeros(len(log[f"{self.base}_qw"]))
        pose = dict(log) | dict.fromkeys(self.states[:3], zeros)
        frames = {body: self._frame(body, pose) for body in {ball.body for ball in self.balls}}
        heights, speeds = [], []
        for body, offset, radius in self.balls:
            origin, axes = frames[body]
            centre = origin + axes @ offset
            # A ball rolls, so what rests is the point of it that is under its centre just now.
            rolling = np.einsum("tij,tj->ti", np.gradient(axes, axis=0), -radius * axes[:, 2])
            heights.append(centre[:, 2] - radius)
            speeds.append((np.gradient(centre, axis=0) + rolling) * rate)
        lowest = np.min(heights, axis=0)
        weights = np.exp((lowest - heights) / (TOUCHING * abs(np.median(lowest)) + 1e-9))
        velocity = -np.einsum("bt,bti->it", weights / weights.sum(axis=0), np.array(speeds))
        return dict(zip(self.states, [zeros, zeros, self.floor - lowest, *velocity], strict=True))

    def _frame(self, body: int, pose: Mapping[str, Array]) -> tuple[Array, Array]:
        """A body's (rows, 3) origin and (rows, 3, 3) axes, with the base at the world's origin."""
        points = (BodyPoint(self.model, body, x).position(pose) for x in np.eye(4, 3, -1).tolist())
        origin, *tips = (np.stack(np.broadcast_arrays(*point), axis=-1) for point in points)
        return origin, np.stack(tips, axis=-1) - origin[..., None]


def _balls(model: Any, geom: int) -> Iterator[_Ball]:
    import mujoco

    kind, size = model.geom_type[geom], model.geom_size[geom]
    ends = {
        SPHERE: [(0, 0, 0)],
        CAPSULE: [(0, 0, -size[1]), (0, 0, size[1])],
        BOX: list(product(*np.outer(size, [-1, 1]))),
    }
    for end in ends.get(kind, []):
        turned = np.zeros(3)
        mujoco.mju_rotVecQuat(turned, np.array(end, float), model.geom_quat[geom])
        radius = 0.0 if kind == BOX else float(size[0])
        yield _Ball(int(model.geom_bodyid[geom]), model.geom_pos[geom] + turned, radius)
