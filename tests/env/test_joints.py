import mujoco
import pytest

from sim2real import Env, Mjcf, load_env
from sim2real.env.joints import imu_states, joint_commands, joint_states, match_joints

GEARED = """
<mujoco><compiler angle="radian"/><option gravity="0 0 0"/><worldbody>
  <body><joint name="a" range="-1 2" damping="1"/><geom size=".1"/><site name="imu"/></body>
  <body pos="1 0 0"><joint name="b"/><geom size=".1"/></body>
  <body pos="2 0 0"><joint name="c"/><geom size=".1"/></body>
</worldbody><actuator>
  <general name="servo" joint="a" gear="2" gainprm="3" biastype="affine" biasprm="1 -6 0"
    ctrlrange="-1 1"/>
  <motor name="motor" joint="b" gear="7" ctrlrange="-1 1"/>
  <velocity name="wheel" joint="c" gear="4" kv=".01" ctrlrange="-1 1"/>
</actuator><sensor><gyro name="spin" site="imu"/></sensor></mujoco>
"""


def test_commands_mean_what_mujoco_makes_of_them():
    env = Env(
        dynamics=Mjcf(GEARED, measured=["spin_z"]), rate=50, steps=5, reward=lambda s: s.a_pos
    )
    model = mujoco.MjModel.from_xml_string(GEARED)
    data = mujoco.MjData(model)
    data.ctrl[:] = 0.5
    mujoco.mj_step(model, data, 3000)
    reached = {"servo": data.qpos[0], "motor": data.qfrc_actuator[1], "wheel": data.qvel[2]}
    commands = joint_commands(env)
    assert {n: c.scale * 0.5 + c.offset for n, c in commands.items()} == pytest.approx(reached)
    assert [c[:3] for c in commands.values()] == [
        ("a", "position", (-1, 2)), ("b", "effort", None), ("c", "velocity", None),
    ]  # fmt: skip
    assert joint_states(env)["a_vel"][:2] == ("a", "velocity")
    assert imu_states(env) == {"spin_z": "angular_velocity.z"}


def test_a_floating_base_is_an_imu_and_equations_are_joints():
    dog = load_env("quadruped")
    assert len(imu_states(dog)) == 7 and imu_states(dog)["base_qw"] == "orientation.w"
    assert {c.interface for c in joint_commands(dog).values()} == {"position"}
    assert {s.name for s in dog.measured} <= {*imu_states(dog), *joint_states(dog)}
    pendulum = load_env("pendulum")
    assert joint_states(pendulum)["angle"][:2] == ("angle", "position")
    assert joint_commands(pendulum)["torque"][:2] == ("torque", "effort")


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        (["elbow_flex"], ["Elbow Flex", "elbow"], {"elbow_flex": "Elbow Flex"}),
        (["FL_hip_joint"], ["fl_hip", "fr_hip"], {"FL_hip_joint": "fl_hip"}),
        (["pan", "lift"], ["follower/pan_joint"], {"pan": "follower/pan_joint"}),
        (["elbow"], ["left_elbow", "right_elbow"], {}),
        (["roll", "wrist_roll"], ["wrist_roll"], {"wrist_roll": "wrist_roll"}),
        (
            ["joint1", "finger_joint1"],
            ["panda_finger_joint1", "panda_joint1"],
            {"joint1": "panda_joint1", "finger_joint1": "panda_finger_joint1"},
        ),
        (["joint1"], ["joint11", "arm_joint1"], {"joint1": "arm_joint1"}),
    ],
)
def test_names_match_only_without_doubt(ours, theirs, expected):
    assert match_joints(ours, theirs) == expected
