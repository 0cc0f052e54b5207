"""Where the bodies are and how they move, and what follows for the whole tree.

Axes are the world's. Positions and spatial vectors count from an origin that travels with each
tree, so float32 is as exact a kilometre away as at the start.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sim2real.env.mjcf.parameters import is_fixed_plane
from sim2real.env.mjcf.signals import BALL, FREE, HINGE, SLIDE
from sim2real.math import Value
from sim2real.simulators.compiled.rigid import algebra as la
from sim2real.simulators.compiled.rigid.algebra import Tensor
from sim2real.simulators.compiled.rigid.model import TracedModel


class Pose(NamedTuple):
    """The position and orientation of a body, site or geom."""

    origin: Tensor
    """The origin of its tree, in the world."""
    position: Tensor
    """From that origin."""
    axes: Tensor
    """The rotation matrix."""

    def child(self, position: Tensor, quaternion: Tensor) -> "Pose":
        """The pose of something that is fixed in this frame."""
        place = self.position + self.axes @ la.snapped(position)
        return Pose(self.origin, place, self.axes @ la.snapped(la.rotation(quaternion)))


class Inertia(NamedTuple):
    """A spatial inertia about the tree's origin."""

    mass: Value
    moment: Tensor
    """The mass times the position of its centre."""
    tensor: Tensor

    def plus(self, other: "Inertia") -> "Inertia":
        return Inertia(*(a + b for a, b in zip(self, other, strict=True)))

    def times(self, motion: Tensor) -> Tensor:
        w, v = motion[:3], motion[3:]
        angular = self.tensor @ w + la.cross(self.moment, v)
        return la.spatial(angular, la.scaled(self.mass, v) - la.cross(self.moment, w))


class Tree:
    """The model at positions `qpos` and velocities `qvel`."""

    def __init__(self, model: TracedModel, qpos: Tensor, qvel: Tensor) -> None:
        self.model, self.qpos, self.qvel = model, qpos, qvel
        self.frames = [Pose(la.zeros(3), la.zeros(3), np.eye(3).astype(object))]
        self.axes: list[Tensor] = []
        """The spatial motion of each degree of freedom."""
        for body in range(1, model.nbody):
            self.frames.append(self._frame(body))

    def quaternion(self, joint: int) -> Tensor:
        """The unit quaternion of a ball or free joint."""
        first = self.model.jnt_qposadr[joint] + 3 * (self.model.jnt_type[joint] == FREE)
        return la.unit(self.qpos[first : first + 4])

    def displacement(self, joint: int) -> Value:
        """How far a hinge or slide joint is from the pose in which the model is written."""
        place = self.model.jnt_qposadr[joint]
        return self.qpos[place] - self.model.qpos0[place]

    def site(self, site: int) -> Pose:
        """The pose of a site."""
        m = self.model
        return self.frames[m.site_bodyid[site]].child(m.site_pos[site], m.site_quat[site])

    def geom(self, geom: int) -> Pose:
        """The pose of a geom."""
        m = self.model
        pose = self.frames[m.geom_bodyid[geom]].child(m.geom_pos[geom], m.geom_quat[geom])
        if is_fixed_plane(m.nominal, geom):
            return pose._replace(axes=la.snapped(pose.axes) @ la.rotation(m.tilt(geom)))
        return pose

    def centre(self, body: int) -> Tensor:
        """The centre of mass."""
        frame = self.frames[body]
        return frame.position + frame.axes @ self.model.body_ipos[body]

    @cached_property
    def inertias(self) -> dict[int, Inertia]:
        """The spatial inertia of each moving body."""
        return {body: self._inertia(body) for body in self.model.moving}

    @cached_property
    def velocities(self) -> list[Tensor]:
        """Each body's spatial velocity."""
        return self.motions(self.qvel)

    @cached_property
    def bias_accelerations(self) -> list[Tensor]:
        """Each body's spatial acceleration when `qacc` is 0.

        Gravity enters as an upward acceleration of the world.
        """
        m, found = self.model, [la.spatial(la.zeros(3), -self.model.gravity)]
        for body in range(1, m.nbody):
            velocity, total = self.velocities[m.body_parentid[body]], found[m.body_parentid[body]]
            dofs = list(m.dofs(body))
            while dofs:  # a ball's three axes turn together, and so do a free joint's
                count = 3 if m.jnt_type[m.dof_jntid[dofs[0]]] <= BALL else 1
                own = self.qvel[dofs[:count]] @ np.stack([self.axes[d] for d in dofs[:count]])
                total, velocity = total + la.cross_motion(velocity, own), velocity + own
                del dofs[:count]
            found.append(total)
        return found

    def motions(self, rates: Tensor) -> list[Tensor]:
        """Each body's Jacobian times `rates`."""
        m, found = self.model, [la.zeros(6)]
        for body in range(1, m.nbody):
            parts = (la.scaled(rates[dof], self.axes[dof]) for dof in m.dofs(body))
            found.append(sum(parts, found[m.body_parentid[body]]))
        return found

    def generalised(self, wrenches: Mapping[int, Tensor]) -> Tensor:
        """The joint forces of spatial forces on moving bodies."""
        m, carried, forces = self.model, dict(wrenches), la.zeros(self.model.nv)
        for body in reversed(m.moving):
            if body in carried:
                for dof in m.dofs(body):
                    forces[dof] = self.axes[dof] @ carried[body]
                parent = int(m.body_parentid[body])
                carried[parent] = carried.get(parent, la.zeros(6)) + carried[body]
        return forces

    def _frame(self, body: int) -> Pose:
        m, parent = self.model, self.model.body_parentid[body]
        origin, position, axes = self.frames[parent].child(m.body_pos[body], m.body_quat[body])
        # Until a tree's first rotation, all that moves is its origin.
        if leading := m.body_treeid[parent] < 0:
            origin, position = origin + position, la.zeros(3)
        for joint in m.joints(body):
            kind, axis, pivot = m.jnt_type[joint], la.snapped(m.jnt_axis[joint]), m.jnt_pos[joint]
            if kind == SLIDE:
                self.axes.append(la.spatial(la.zeros(3), axes @ axis))
                shift = la.scaled(self.displacement(joint), axes @ axis)
                origin, position = (
                    (origin + shift, position) if leading else (origin, position + shift)
                )
                continue
            if kind == FREE:
                origin, axes = self.qpos[m.jnt_qposadr[joint] :][:3], np.eye(3).astype(object)
                self.axes += [la.spatial(la.zeros(3), row) for row in axes]
            anchor, leading = position + axes @ la.snapped(pivot), False
            if kind == HINGE:
                directions, axes = [axes @ axis], axes @ la.about(axis, self.displacement(joint))
            else:
                axes = axes @ la.rotation(self.quaternion(joint))
                directions = list(axes.T)
            self.axes += [la.spatial(each, la.cross(anchor, each)) for each in directions]
            position = anchor - axes @ la.snapped(pivot)
        return Pose(origin, position, axes)

    def _inertia(self, body: int) -> Inertia:
        m, axes, centre = self.model, self.frames[body].axes, self.centre(body)
        principal = la.rotation(m.body_iquat[body])
        turned = axes @ ((principal * m.body_inertia[body]) @ principal.T)
        moment, tensor = la.scaled(m.body_mass[body], centre), np.empty((3, 3), object)
        for i in range(3):
            others = [k for k in range(3) if k != i]
            tensor[i, i] = sum((moment[k] * centre[k] for k in others), turned[i] @ axes[i])
            for j in range(i):
                tensor[i, j] = tensor[j, i] = turned[i] @ axes[j] - moment[i] * centre[j]
        return Inertia(m.body_mass[body], moment, tensor)
