"""A point on a robot, whose position and Jacobian a task can compute from the joints' readings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sim2real.env.mjcf.kinematics import carried_point
from sim2real.env.mjcf.model import names
from sim2real.env.mjcf.structure import followers
from sim2real.env.tracing import Names
from sim2real.errors import require, unknown
from sim2real.math import Value


@dataclass(frozen=True, eq=False)
class Point:
    """What `Mjcf.point` returns. It uses the nominal geometry, as a robot would have to.

    Its methods read `<joint>_pos` from a task's signals, or from a dict of numbers or arrays.
    """

    model: Any = field(repr=False)
    body: int
    offset: list[float]

    @classmethod
    def of(cls, model: Any, name: str, offset: Sequence[float] = (0.0, 0.0, 0.0)) -> Point:
        sites, bodies = names(model, "site"), names(model, "body")
        require(name in sites + bodies, unknown("site or body", name, sites + bodies[1:]))
        require(np.shape(offset) == (3,), f"an offset is three lengths in m, not {offset!r}.")
        if name in sites:
            site = sites.index(name)
            return cls(model, model.site_bodyid[site], (model.site_pos[site] + offset).tolist())
        return cls(model, bodies.index(name), [float(x) for x in offset])

    def position(self, s: Names | Mapping[str, Value]) -> list[Value]:
        """Its x, y and z in the world, in m."""
        return list(carried_point(self.model, self.body, self.offset, s)[0])

    def jacobian(self, s: Names | Mapping[str, Value]) -> dict[str, list[Value]]:
        """For each hinge and slide that moves it, d(x, y, z) / d(position), in m/rad or m/m.

        A joint that an equality ties to another counts towards that one.
        """
        joints, tied = names(self.model, "joint"), followers(self.model)
        columns: dict[str, list[Value]] = {}
        for joint, column in carried_point(self.model, self.body, self.offset, s)[1].items():
            leader, factor, _ = tied.get(joint, (joint, 1.0, 0.0))
            before = columns.get(joints[leader], [0.0] * 3)
            columns[joints[leader]] = [a + factor * b for a, b in zip(before, column, strict=True)]
        return columns
