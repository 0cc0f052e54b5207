"""MuJoCo's common sensors, as functions of the forward dynamics."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sim2real.env.mjcf.inertia import BOX, SPHERE
from sim2real.env.mjcf.signals import FREE, HINGE, SLIDE
from sim2real.math import Value, sqrt, where
from sim2real.simulators.compiled.program import Sums
from sim2real.simulators.compiled.rigid import algebra as la
from sim2real.simulators.compiled.rigid.algebra import Tensor
from sim2real.simulators.compiled.rigid.contacts import Contact
from sim2real.simulators.compiled.rigid.forces import inertial_wrenches
from sim2real.simulators.compiled.rigid.forward import Forward
from sim2real.simulators.compiled.rigid.kinematics import Pose
from sim2real.simulators.compiled.rigid.transmissions import joint_length, tendon_length

BODY, XBODY, GEOM, SITE = 1, 2, 5, 6
"""Of `mjtObj`. A body's frame is its inertial one, and an xbody's its own."""

TOUCH_SHAPES = (SPHERE, BOX)


class _Object(NamedTuple):
    """Something with a frame."""

    body: int
    frame: Pose
    quaternion: Tensor
    """In its body's frame."""

    @property
    def place(self) -> Tensor:
        return self.frame.origin + self.frame.position


def kind_of(model: Any, sensor: int) -> str:
    """The lower-case name of its `mjtSensor`, such as `gyro`."""
    from mujoco import mjtSensor

    return mjtSensor(model.sensor_type[sensor]).name.removeprefix("mjSENS_").lower()


class SensorReader:
    """One of the model's sensors at one instant. `target` is the index of the element it is on."""

    def __init__(self, now: Forward, sensor: int) -> None:
        self.now, self.tree, self._m = now, now.tree, now.model
        self._sensor, self.target = sensor, now.model.sensor_objid[sensor]

    def read(self) -> Tensor:
        """Its entries of `sensordata`, after its cutoff."""
        m, sensor = self._m, self._sensor
        if m.disables("SENSOR"):
            return la.zeros(m.sensor_dim[sensor])
        values = la.vector(KINDS[kind_of(m, sensor)](self))
        if (cutoff := m.sensor_cutoff[sensor]) > 0 and m.sensor_datatype[sensor] <= 1:
            return la.vector(la.clamped(x, -cutoff, cutoff) for x in values)
        return values

    def _of_length(self, owner: str, rate: bool) -> list[Value]:
        if owner == "actuator":
            length = self.now.actuators[self.target].length
        else:
            length = {"joint": joint_length, "tendon": tendon_length}[owner](self.tree, self.target)
        return [length.rate(self.tree.qvel) if rate else length.value]

    def _position(self) -> Tensor:
        seen, viewer = self._objects()
        return viewer.frame.axes.T @ (seen.place - viewer.place)

    def _axis(self, axis: int) -> Tensor:
        seen, viewer = self._objects()
        return viewer.frame.axes.T @ seen.frame.axes[:, axis]

    def _orientation(self) -> Tensor:
        seen, viewer = (la.compose(self._turn(o.body), o.quaternion) for o in self._objects())
        return la.compose(la.conjugate(viewer), seen)

    def _velocity(self, part: slice, local: bool = False) -> Tensor:
        seen, viewer = self._objects()
        ours, theirs = (self.tree.velocities[each.body] for each in (seen, viewer))
        spin = ours[:3] - theirs[:3]
        speed = la.at_point(ours, seen.frame.position) - la.at_point(theirs, viewer.frame.position)
        speed -= la.cross(theirs[:3], seen.place - viewer.place)
        return (seen if local else viewer).frame.axes.T @ la.spatial(spin, speed)[part]

    def _acceleration(self, part: slice, local: bool = False) -> Tensor:
        (body, frame, _), _ = self._objects()
        velocity, change = self.tree.velocities[body], self.now.body_accelerations[body]
        turning = la.cross(velocity[:3], la.at_point(velocity, frame.position))
        found = la.spatial(change[:3], la.at_point(change, frame.position) + turning)[part]
        return frame.axes.T @ found if local else found

    def _magnetic_field(self) -> Tensor:
        return self._objects()[0].frame.axes.T @ self._m.opt.magnetic.astype(object)

    def _subtree_mean(self, rate: bool) -> Tensor:
        tree, total, mass = self.tree, la.zeros(3), 0.0
        for body in self._subtree(self.target):
            centre, own = tree.centre(body), self._m.body_mass[body]
            speed = la.at_point(tree.velocities[body], centre)
            place = tree.frames[body].origin + centre
            total, mass = total + la.scaled(own, speed if rate else place), mass + own
        return la.scaled(1 / mass, total)

    def _load(self, part: slice) -> Tensor:
        """What a site's body gets from its parent, as a force and a torque in the site's frame."""
        (body, frame, _), _ = self._objects()
        needed, sums = inertial_wrenches(self.tree, self.now.body_accelerations), Sums(self._m.code)
        bodies = self._subtree(body)
        for contact, forces in self._contact_forces(bodies):
            for k in range(6):
                sums.add(k, forces @ la.vector(row[k] for row in contact.constraint.jacobian))
        total = sum((needed[each] for each in bodies), -la.vector(sums[k] for k in range(6)))
        torque = total[:3] - la.cross(frame.position, total[3:])
        return frame.axes.T @ la.spatial(torque, total[3:])[part]

    def _touch(self) -> list[Value]:
        """The normal forces of contacts from which a ray into the plane meets the site."""
        site, m = self.target, self._m
        frame, size, sums = self.tree.site(site), m.site_size[site], Sums(m.code)
        for contact, forces in self._contact_forces([m.site_bodyid[site]]):
            start = frame.axes.T @ (contact.position - frame.position)
            way = frame.axes.T @ -contact.normal
            if m.site_type[site] == SPHERE:
                ahead = -(start @ way)
                meets = ahead + sqrt(ahead * ahead - start @ start + size[0] ** 2) >= 0
            else:
                enter, leave = 0.0, np.inf
                for x, rate, half in zip(start, way, size, strict=True):
                    inverse = 1 / where(abs(rate) < 1e-12, 1e-12, rate)
                    enter = la.larger(enter, -x * inverse - half * abs(inverse))
                    leave = la.smaller(leave, -x * inverse + half * abs(inverse))
                meets = enter <= leave
            sums.add("force", where(meets, forces[0], 0.0))
        return [sums["force"]]

    def _contact_forces(self, bodies: Sequence[int]) -> Iterator[tuple[Contact, Tensor]]:
        """The contacts of `bodies` with their forces. It yields inside each contact's branch."""
        qacc = self.now.qacc
        motions = self.tree.motions(qacc)
        for group, contacts in self.now.contacts:
            if contacts[0].constraint.body in bodies:
                with self._m.code.when(group.active):
                    for contact in contacts:
                        residual = contact.constraint.residual(qacc, motions)
                        yield contact, -la.vector(contact.constraint.cost(residual).gradient)

    def _subtree(self, root: int) -> list[int]:
        bodies = [int(root)]
        for body in range(root + 1, self._m.nbody):
            bodies += [body] * (self._m.body_parentid[body] in bodies)
        return bodies

    def _turn(self, body: int) -> Tensor:
        """A body's quaternion. One made from its matrix might have the other sign."""
        m, tree = self._m, self.tree
        if not body:
            return m.body_quat[0]
        turn = la.compose(self._turn(m.body_parentid[body]), m.body_quat[body])
        for joint in m.joints(body):
            if m.jnt_type[joint] == HINGE:
                turn = la.compose(turn, la.turn(m.jnt_axis[joint], tree.displacement(joint)))
            elif m.jnt_type[joint] != SLIDE:
                own = tree.quaternion(joint)
                turn = own if m.jnt_type[joint] == FREE else la.compose(turn, own)
        return turn

    def _objects(self) -> tuple[_Object, _Object]:
        """What the sensor is on, and what it is seen from: by default the world."""
        m, sensor = self._m, self._sensor
        kind, index = m.sensor_reftype[sensor], m.sensor_refid[sensor]
        seen = self._object(m.sensor_objtype[sensor], self.target)
        return seen, self._object(kind, index) if index >= 0 else self._object(XBODY, 0)

    def _object(self, kind: int, index: int) -> _Object:
        m, tree = self._m, self.tree
        if kind == SITE:
            return _Object(m.site_bodyid[index], tree.site(index), m.site_quat[index])
        if kind == GEOM:
            turn = la.compose(m.geom_quat[index], m.tilt(index))
            return _Object(m.geom_bodyid[index], tree.geom(index), turn)
        frame = tree.frames[index]
        if kind == XBODY:
            return _Object(index, frame, m.body_quat[0])
        axes = frame.axes @ la.rotation(m.body_iquat[index])
        return _Object(index, Pose(frame.origin, tree.centre(index), axes), m.body_iquat[index])


_ANGULAR, _LINEAR = slice(3), slice(3, 6)

KINDS: dict[str, Callable[[SensorReader], Any]] = {
    **{
        f"{owner}{what}": partial(SensorReader._of_length, owner=owner, rate=what == "vel")
        for owner in ("joint", "tendon", "actuator")
        for what in ("pos", "vel")
    },
    **{f"frame{name}axis": partial(SensorReader._axis, axis=k) for k, name in enumerate("xyz")},
    "actuatorfrc": lambda s: [s.now.actuators[s.target].force],
    "jointactfrc": lambda s: [s.now.forces[1][s.tree.model.jnt_dofadr[s.target]]],
    "ballquat": lambda s: s.tree.quaternion(s.target),
    "ballangvel": lambda s: s.tree.qvel[s.tree.model.jnt_dofadr[s.target] :][:3],
    "framepos": SensorReader._position,
    "framequat": SensorReader._orientation,
    "frameangvel": partial(SensorReader._velocity, part=_ANGULAR),
    "framelinvel": partial(SensorReader._velocity, part=_LINEAR),
    "gyro": partial(SensorReader._velocity, part=_ANGULAR, local=True),
    "velocimeter": partial(SensorReader._velocity, part=_LINEAR, local=True),
    "frameangacc": partial(SensorReader._acceleration, part=_ANGULAR),
    "framelinacc": partial(SensorReader._acceleration, part=_LINEAR),
    "accelerometer": partial(SensorReader._acceleration, part=_LINEAR, local=True),
    "magnetometer": SensorReader._magnetic_field,
    "subtreecom": partial(SensorReader._subtree_mean, rate=False),
    "subtreelinvel": partial(SensorReader._subtree_mean, rate=True),
    "torque": partial(SensorReader._load, part=_ANGULAR),
    "force": partial(SensorReader._load, part=_LINEAR),
    "touch": SensorReader._touch,
}
"""How each kind that compiles is read."""
