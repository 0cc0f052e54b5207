"""Actuators for a URDF's joints, which say only how hard they can push."""

from math import pi, sqrt
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from sim2real.env.mjcf.model import keyframe_data
from sim2real.env.mjcf.structure import mass_matrix
from sim2real.env.urdf.document import MOVING, notes_on, number
from sim2real.errors import require

FULL_EFFORT_AT = {"rad": 0.1, "m": 0.02}
"""The error at which a servo pushes with its joint's whole effort."""

FASTEST = 100.0
"""In rad/s. A servo's rotor inertia keeps its natural frequency under this, so steps are stable."""


def add_actuators(spec: Any, robot: Element, servos: bool, walks: bool) -> list[str]:
    """Give `spec` an actuator for each driven joint, named like it. Returns notes on them.

    It is a position servo, unless `servos` is false and the URDF commands the joint by effort.
    A robot that `walks` gets motors throughout, for its env's PD control.
    """
    import mujoco

    joints = {
        joint.attrib["name"]: joint
        for joint in robot.findall("joint")
        if joint.get("type") in MOVING and joint.find("mimic") is None
    }
    require(joints, "it has no revolute, continuous or prismatic joint, so nothing can be driven.")
    efforts = {name: abs(number(joint, "limit", "effort")) for name, joint in joints.items()}
    interfaces = _interfaces(robot)
    # Exporters write 0 for every effort that they do not know; among real ones, 0 means none.
    passive = [
        name
        for name, joint in joints.items()
        if joint.find("limit[@effort]") is not None
        and not efforts[name]
        and any(efforts.values())
        and name not in interfaces
    ]
    driven = [each.name for each in spec.joints if each.name in joints.keys() - passive]
    guessed = [name for name in driven if not efforts[name]]
    by_effort = [name for name in driven if not servos and interfaces.get(name) == {"effort"}]
    motors = driven if walks else by_effort

    model = spec.compile()
    inertias = np.diag(mass_matrix(model, keyframe_data(model, 0)))
    for name in driven:
        joint, slides = spec.joint(name), joints[name].get("type") == "prismatic"
        effort = efforts[name] or _default_effort(model, joint.id, slides)
        actuator = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        # On the actuator, the limit is a parameter that a study can vary.
        joint.actfrcrange, joint.actfrclimited = [0, 0], mujoco.mjtLimited.mjLIMITED_AUTO
        actuator.forcerange = [-effort, effort]
        if name in motors:
            actuator.set_to_motor()
            actuator.ctrlrange = [-effort, effort]
            continue
        kp = effort / FULL_EFFORT_AT["m" if slides else "rad"]
        joint.armature = kp / FASTEST**2
        inertia = inertias[model.jnt_dofadr[joint.id]] + joint.armature
        actuator.set_to_position(kp=kp, kv=float(f"{2 * sqrt(kp * inertia):.3g}"))
        endless = [-1.0, 1.0] if slides else [-2 * pi, 2 * pi]
        actuator.ctrlrange = joint.range if model.jnt_limited[joint.id] else endless
    notes = {
        "The joints {} got critically damped position servos that reach their effort limit at an "
        f"error of {FULL_EFFORT_AT['rad']:g} rad or {FULL_EFFORT_AT['m']:g} m, and an armature of "
        f"kp / {FASTEST**2:,.0f}. Put in your own values.": [n for n in driven if n not in motors],
        "The joints {} are commanded by effort, so they got motors within that limit. For "
        "position servos, give --servos.": [] if walks else motors,
        "The joints {} give no effort limit, and got three times what holds their load.": guessed,
        "The joints {} have an effort of 0 and no transmission, so nothing drives them.": passive,
    }
    return notes_on(notes)


def _interfaces(robot: Element) -> dict[str, set[str]]:
    """For each joint that ros_control or ros2_control commands, "effort", "other" or both."""
    found: dict[str, set[str]] = {}
    for joint in [*robot.findall("transmission/joint"), *robot.findall("ros2_control/joint")]:
        names = [each.text or "" for each in joint.findall("hardwareInterface")]
        names += [each.get("name", "") for each in joint.findall("command_interface")]
        kinds = {"effort" if "effort" in name.lower() else "other" for name in names}
        found.setdefault(joint.get("name", ""), set()).update(kinds)
    return found


def _default_effort(model: Any, joint: int, slides: bool) -> float:
    """Three times the weight of all that a joint carries, for a hinge at full stretch."""
    levers = np.zeros(model.nbody)
    carried = [first := model.jnt_bodyid[joint]]
    for body in range(first + 1, model.nbody):
        if (parent := model.body_parentid[body]) in carried:
            carried.append(body)
            levers[body] = levers[parent] + np.linalg.norm(model.body_pos[body])
    levers += np.maximum(np.linalg.norm(model.body_ipos, axis=1), 0.05)
    load = model.body_mass[carried] @ (np.ones(len(carried)) if slides else levers[carried])
    return float(f"{3 * 9.81 * load:.2g}")
