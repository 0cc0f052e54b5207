"""A walking policy's raw C export on the plain MuJoCo model, with none of our code in the loop."""

import ctypes
import subprocess
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np

from sim2real import Run, export_policy
from sim2real.domain.space import Array


class Walk(NamedTuple):
    """One episode's mean speed error in m/s, and whether the robot fell."""

    error: float
    fell: bool


class ExportedWalker:
    """The run's policy, compiled into `folder`, on a `scene` of torque motors under PD control."""

    def __init__(self, run: Run, folder: Path, scene: Path, kp: float, kd: float) -> None:
        source, library = folder / "policy.c", folder / "policy.so"
        self.about = export_policy(run, "c", source, raw=True)
        subprocess.run(["gcc", "-O2", "-shared", "-fPIC", source, "-o", library, "-lm"], check=True)
        self._library, self._gains = ctypes.CDLL(str(library)), (kp, kd)
        self._model = model = mujoco.MjModel.from_xml_path(str(scene))
        driven = model.actuator_trnid[:, 0]
        self._qpos, self._qvel = model.jnt_qposadr[driven], model.jnt_dofadr[driven]

    def walk(self, commands: Array) -> Walk:
        """Follow (steps, 3) commands from the model's first keyframe."""
        model, data, (kp, kd) = self._model, mujoco.MjData(self._model), self._gains
        mujoco.mj_resetDataKeyframe(model, data, 0)
        state, action, target = np.zeros(10_000), np.zeros(model.nu), np.zeros(model.nu)
        self._library.policy_reset(state.ctypes)
        errors = []
        for command in np.ascontiguousarray(commands):
            readings = np.array(
                [self._read(data, n) for n in self.about["inputs"]["readings"]["names"]]
            )
            arguments = state, readings, command, action, target
            assert self._library.policy_step(*(each.ctypes for each in arguments)) == 0
            for _ in range(round(1 / self.about["rate"] / model.opt.timestep)):
                data.ctrl[:] = kp * (target - data.qpos[self._qpos]) - kd * data.qvel[self._qvel]
                mujoco.mj_step(model, data)
            axes = data.xmat[1].reshape(3, 3)
            errors.append(np.linalg.norm((data.qvel[:3] @ axes)[:2] - command[:2]))
            if axes[2, 2] < 0.5:
                return Walk(float(np.mean(errors)), True)
        return Walk(float(np.mean(errors)), False)

    def _read(self, data: mujoco.MjData, name: str) -> float:
        joint, _, part = name.rpartition("_")
        if part in ("pos", "vel"):
            return float(getattr(data.joint(joint), f"q{part}")[0])
        if part[0] == "q":
            return float(data.qpos[3 + "wxyz".index(part[1])])
        return float(data.qvel[3 + "xyz".index(part[1])])
