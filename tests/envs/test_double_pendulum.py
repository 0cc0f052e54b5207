import mujoco
import pytest

from sim2real import load_env
from sim2real.simulators import CompiledSimulator

MODEL = """
<mujoco><option timestep="0.001" integrator="RK4"/><worldbody><body>
  <joint axis="0 1 0"/><inertial pos="0 0 -0.3" mass="0.559" diaginertia="0.00319 0.00319 0.001"/>
  <body pos="0 0 -0.3">
    <joint axis="0 1 0"/>
    <inertial pos="0 0 -0.184" mass="0.604" diaginertia="0.00345 0.00345 0.001"/>
  </body>
</body></worldbody></mujoco>
"""


def test_the_rigid_bodies_move_as_in_mujoco():
    env, model = load_env("double-pendulum"), mujoco.MjModel.from_xml_string(MODEL)
    losses = [name for name in env.nominal if name.endswith(("damping", "friction"))]
    domain = env.domains(dict.fromkeys([*losses, "rotor_inertia"], 0))
    start, torques = [1.0, -2.0, 0.5, 3.0], [0.7, -0.2]
    data = mujoco.MjData(model)
    data.qpos, data.qvel, data.qfrc_applied = start[:2], start[2:], torques
    mujoco.mj_step(model, data, 500)
    ours = CompiledSimulator(env).replay(domain, [start], [[torques] * 50])[0, 0, -1]
    assert ours == pytest.approx([*data.qpos, *data.qvel], abs=1e-3)
