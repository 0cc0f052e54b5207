"""The held-out Qube, in MuJoCo: another engine than the one in which policies train."""

from collections.abc import Mapping
from math import nan
from pathlib import Path

HIDDEN_VALUES = {
    "arm_mass": 0.135,
    "arm_length": 0.0845,
    "pole_mass": 0.021,
    "pole_length": 0.122,
    "motor_constant": 0.036,
    "motor_resistance": 9.4,
    "arm_damping": 6e-5,
    "pole_damping": 2e-6,
    "cable_stiffness": 5.5e-4,
    "cable_rest": -0.4,
    "arm_friction": 3.3e-4,
    "action_delay": 0.008,
}
"""Rounded from least-squares fits to Fabio Muratore's recordings of a real Qube (SimuRLacra)."""

STATES = ("arm_angle", "pole_angle", "arm_velocity", "pole_velocity")
RUNAWAY = 1e4  # rad/s; past it the simulation has diverged


class MujocoQube:
    def __init__(self, p: Mapping[str, float]) -> None:
        import mujoco

        template = Path(__file__).with_name("twin.xml").read_text(encoding="utf-8-sig")
        xml = template.format(
            **p,
            arm_inertia=p["arm_mass"] * p["arm_length"] ** 2 / 12,
            pole_inertia=p["pole_mass"] * p["pole_length"] ** 2 / 12,
            pole_centre=p["pole_length"] / 2,
            torque_per_volt=p["motor_constant"] / p["motor_resistance"],
            back_emf=p["motor_constant"] ** 2 / p["motor_resistance"],
        )
        self.model = mujoco.MjModel.from_xml_string(xml)
        self.data = mujoco.MjData(self.model)
        self._step, self._clear = mujoco.mj_step, mujoco.mj_resetData
        self._quiet = mujoco.MjLogConfig.get()
        self._quiet.logto_file = self._quiet.logto_console = False
        self._friction = p["arm_friction"]

    def reset(self, state: Mapping[str, float]) -> None:
        self._clear(self.model, self.data)
        values = [state[name] for name in STATES]
        self.data.qpos, self.data.qvel = values[:2], values[2:]

    def advance(self, drive: Mapping[str, float], dt: float) -> Mapping[str, float]:
        data = self.data
        arm, pole = data.qvel.tolist()
        if not abs(arm) + abs(pole) < RUNAWAY:
            return dict.fromkeys(STATES, nan)
        self.model.opt.timestep = dt
        data.ctrl[0] = drive["voltage"]
        # MuJoCo's own dry friction sticks, whereas the fitted law is smooth.
        data.qfrc_applied[0] = -self._friction * arm / (abs(arm) + 0.1)
        # Left alone, MuJoCo reports a divergence in a log file in the user's working folder.
        found = self._quiet.get()
        try:
            self._quiet.set()
            self._step(self.model, data)
        finally:
            found.set()
        return dict(zip(STATES, data.qpos.tolist() + data.qvel.tolist(), strict=True))
