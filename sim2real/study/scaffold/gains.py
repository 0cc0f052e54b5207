"""PD gains for a legged robot, and trials in MuJoCo of the step and the stance that they allow."""

from copy import copy
from dataclasses import dataclass, replace
from math import cos, inf, isfinite, pi, radians
from typing import Any

import numpy as np

from sim2real.domain.space import Array
from sim2real.env import Mjcf
from sim2real.env.mjcf.model import driven_joints
from sim2real.env.mjcf.signals import SLIDE
from sim2real.env.mjcf.structure import followers, mass_matrix
from sim2real.errors import InputError
from sim2real.study.scaffold.drives import drives
from sim2real.study.scaffold.legs import Frame

STIFFNESS = 1.57
"""kp in N m/rad, as a multiple of one leg's share of the weight times its length."""

LAG = 0.05
"""kd / kp, as a share of the gait's period."""

STEPS = (0.005, 0.004, 0.0025, 0.002, 0.001, 0.0005)
"""The physics steps to try, in s. Each divides a control step of 20 ms."""


@dataclass(frozen=True)
class Gains:
    """A hinge's `kp` in N m/rad, `kd` in N m s/rad and `max_torque` in N m, or a slide's in N."""

    kp: float
    kd: float
    max_torque: float


def efforts(mjcf: Mjcf, frame: Frame) -> dict[int, float]:
    """The joints that need PD control, each with its torque limit in N m, which may be infinite.

    They are those with a motor, or all if the model has no actuator. Position servos stay.
    """
    model = mjcf.model
    own = (model.jnt_type >= SLIDE) & (model.body_rootid[model.jnt_bodyid] == frame.base)
    if not model.nu:
        most = np.where(model.jnt_actfrclimited, abs(model.jnt_actfrcrange).max(axis=1), inf)
        return {int(j): most[j] for j in np.flatnonzero(own) if j not in followers(model)}
    return {d.index: d.effort for d in drives(mjcf) if d.kind != "position" and own[d.index]}


def choose_gains(mjcf: Mjcf, frame: Frame, pose: Array, frequency: float) -> dict[int, Gains]:
    """Gains by joint, that carry the robot in `pose` and swing its legs at `frequency` Hz.

    All of the legs' joints get the same. A weaker joint elsewhere gets less, in proportion.
    """
    import mujoco

    model, limits, data = mjcf.model, efforts(mjcf, frame), mujoco.MjData(mjcf.model)
    data.qpos = pose
    mujoco.mj_forward(model, data)
    in_legs = [joint for leg in frame.legs for joint in leg.joints]
    levers = np.where(model.jnt_type == SLIDE, frame.length**-2, 1.0)
    knees, rate = [leg.knee for leg in frame.legs], 2 * pi * frequency
    dofs = model.jnt_dofadr[knees]
    swing = np.diag(mass_matrix(model, data))[dofs] * rate**2 + model.dof_damping[dofs] * rate
    weight = model.body_subtreemass[frame.base] * np.linalg.norm(model.opt.gravity)
    kp = max(STIFFNESS * weight / len(knees) * frame.length, (swing / levers[knees]).max())
    usual, found = min((limits[j] for j in in_legs if j in limits), default=inf), {}
    for joint, limit in limits.items():
        weaker = joint not in in_legs and limit < usual < inf
        own = kp * levers[joint] * (limit / usual if weaker else 1)
        most = limit if isfinite(limit) else kp * levers[joint] ** 0.5
        found[joint] = Gains(rounded(own), rounded(own * LAG / frequency), rounded(most, 4))
    return found


def rounded(value: float, digits: int = 2) -> float:
    """A number with so many significant digits."""
    return float(f"{value:.{digits}g}")


def longest_step(mjcf: Mjcf, gains: dict[int, Gains]) -> float:
    """The first of `STEPS` at which no joint buzzes in the air, even with twice the gains.

    Raises:
        InputError: If there is none.
    """
    from mujoco import mjtDisableBit as Off

    doubled = {joint: Gains(2 * k.kp, 2 * k.kd, inf) for joint, k in gains.items()}
    pose = mjcf.rest.data.qpos
    for step in STEPS:
        model, data = _trial(mjcf, gains, step)
        model.opt.disableflags |= Off.mjDSBL_CONTACT.value | Off.mjDSBL_GRAVITY.value
        data.qvel = np.random.default_rng(0).uniform(-1, 1, model.nv)
        sound, before = _run(model, data, pose, doubled, 1.0), data.qvel.copy()
        if sound and _run(model, data, pose, doubled, step) and abs(data.qvel - before).max() < 0.1:
            return step
    raise InputError(
        f"the robot's joints buzz even at physics steps of {STEPS[-1]:g} s, since a link is too "
        "light for its gains. Give the joints an `armature`, the inertia of their motors' rotors."
    )


def stands(mjcf: Mjcf, frame: Frame, gains: dict[int, Gains], step: float) -> bool:
    """Whether the base tilts and sinks only a little in 2 s, and stays up with weaker motors."""
    for strength, degrees, share in ((1.0, 10, 0.2), (0.75, 20, 0.3)):
        model, data = _trial(mjcf, gains, step)
        weaker = {joint: replace(k, kp=strength * k.kp) for joint, k in gains.items()}
        sound = _run(model, data, mjcf.rest.data.qpos, weaker, 2.0)
        tilted = data.xmat[frame.base, 6:] @ frame.up < cos(radians(degrees))
        sunk = mjcf.rest.data.xpos[frame.base, 2] - data.xpos[frame.base, 2] > share * frame.length
        if tilted or sunk or not sound:
            return False
    return True


def _trial(mjcf: Mjcf, gains: dict[int, Gains], step: float) -> tuple[Any, Any]:
    """A copy of the model and of its start, in which the joints with `gains` have no actuator."""
    model = copy(mjcf.model)
    model.opt.timestep = step
    replaced = [actuator for actuator, joint in driven_joints(model).items() if joint in gains]
    model.actuator_gainprm[replaced] = model.actuator_biasprm[replaced] = 0
    return model, copy(mjcf.rest.data)


def _run(model: Any, data: Any, pose: Array, gains: dict[int, Gains], seconds: float) -> bool:
    """Hold a pose by PD control. Returns whether nothing diverged."""
    import mujoco

    entries, dofs = model.jnt_qposadr[list(gains)], model.jnt_dofadr[list(gains)]
    kp, kd, most = np.array([[k.kp, k.kd, k.max_torque] for k in gains.values()]).reshape(-1, 3).T
    for _ in range(round(seconds / model.opt.timestep)):
        torques = kp * (pose[entries] - data.qpos[entries]) - kd * data.qvel[dofs]
        data.qfrc_applied[dofs] = torques.clip(-most, most)
        mujoco.mj_step(model, data)
        if data.warning[mujoco.mjtWarning.mjWARN_BADQACC].number:
            return False
    return True
