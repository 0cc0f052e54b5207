"""The lengths of joints, fixed tendons and actuators, with their derivatives."""

from typing import NamedTuple

from sim2real.env.mjcf.signals import BALL, FREE
from sim2real.math import Value
from sim2real.simulators.compiled.rigid import algebra as la
from sim2real.simulators.compiled.rigid.algebra import Tensor
from sim2real.simulators.compiled.rigid.kinematics import Tree

ON_TENDON, ON_SITE = 3, 4
"""Of `mjtTrn`. Lower values are joints."""


class Length(NamedTuple):
    """A number that depends on the joint positions."""

    value: Value
    moment: dict[int, Value]
    """Its derivative along each degree of freedom that moves it."""

    def rate(self, qvel: Tensor) -> Value:
        return sum(arm * qvel[dof] for dof, arm in self.moment.items())

    def exert(self, force: Value, forces: Tensor) -> None:
        """Add a force along it to the joint `forces`."""
        for dof, arm in self.moment.items():
            forces[dof] += arm * force

    def times(self, factor: Value) -> "Length":
        return Length(factor * self.value, {dof: factor * arm for dof, arm in self.moment.items()})

    def plus(self, other: "Length") -> "Length":
        added = {dof: self.moment.get(dof, 0.0) + arm for dof, arm in other.moment.items()}
        return Length(self.value + other.value, self.moment | added)


def joint_length(tree: Tree, joint: int) -> Length:
    """Of a hinge or slide joint."""
    m = tree.model
    return Length(tree.qpos[m.jnt_qposadr[joint]], {int(m.jnt_dofadr[joint]): 1.0})


def tendon_length(tree: Tree, tendon: int) -> Length:
    m, total = tree.model, Length(0.0, {})
    for wrap in range(m.tendon_adr[tendon], m.tendon_adr[tendon] + m.tendon_num[tendon]):
        total = total.plus(joint_length(tree, m.wrap_objid[wrap]).times(m.wrap_prm[wrap]))
    return total


def actuator_length(tree: Tree, actuator: int) -> Length:
    m = tree.model
    target, gear = m.actuator_trnid[actuator, 0], m.actuator_gear[m.actuator_outadr[actuator]]
    if m.actuator_trntype[actuator] == ON_TENDON:
        return tendon_length(tree, target).times(gear[0])
    if m.actuator_trntype[actuator] == ON_SITE:
        _, position, axes = tree.site(target)
        push = la.wrench(axes @ gear[:3], position) + la.spatial(axes @ gear[3:], la.zeros(3))
        carrier = m.dofs(m.body_weldid[m.site_bodyid[target]])
        dofs = m.ancestry(carrier[-1]) if carrier else []
        return Length(0.0, {dof: tree.axes[dof] @ push for dof in dofs})
    first = int(m.jnt_dofadr[target])
    if m.jnt_type[target] == FREE:
        return Length(0.0, dict(enumerate(gear, first)))
    if m.jnt_type[target] == BALL:
        angle, axis = la.angle_axis(tree.quaternion(target))
        return Length(angle * (axis @ gear[:3]), dict(enumerate(gear[:3], first)))
    return joint_length(tree, target).times(gear[0])
