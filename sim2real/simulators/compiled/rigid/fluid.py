"""The drag of air or water, by MuJoCo's model of a box with each body's inertia."""

from math import pi

from sim2real.math import maximum, sqrt
from sim2real.simulators.compiled.rigid import algebra as la
from sim2real.simulators.compiled.rigid.algebra import Tensor
from sim2real.simulators.compiled.rigid.kinematics import Tree


def drag(tree: Tree) -> dict[int, Tensor]:
    """The spatial force on each moving body that has a mass."""
    m = tree.model
    if not (m.opt.density > 0 or m.opt.viscosity > 0):
        return {}
    return {body: _on_box(tree, body) for body in m.moving if m.nominal.body_mass[body] > 1e-15}


def _on_box(tree: Tree, body: int) -> Tensor:
    m, centre, velocity = tree.model, tree.centre(body), tree.velocities[body]
    axes, inertia = tree.frames[body].axes @ la.rotation(m.body_iquat[body]), m.body_inertia[body]
    sides = [
        sqrt(6 * maximum(sum(inertia) - 2 * own, 1e-15) / m.body_mass[body]) for own in inertia
    ]
    spin, speed = axes.T @ velocity[:3], axes.T @ (la.at_point(velocity, centre) - m.opt.wind)
    diameter, torque, force = sum(sides) / 3, la.zeros(3), la.zeros(3)
    for i, side in enumerate(sides):
        a, b = sides[i - 1], sides[i - 2]
        turning = m.opt.density / 64 * side * (a**4 + b**4) * abs(spin[i])
        torque[i] = -(pi * m.opt.viscosity * diameter**3 + turning) * spin[i]
        pushing = m.opt.density / 2 * a * b * abs(speed[i])
        force[i] = -(3 * pi * m.opt.viscosity * diameter + pushing) * speed[i]
    return la.wrench(axes @ force, centre) + la.spatial(axes @ torque, la.zeros(3))
