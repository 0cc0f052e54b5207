"""`new --task walk` on legged robots of many kinds. MuJoCo judges how they stand."""

from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest

from sim2real import InputError, Study, load_env, new_env
from sim2real.cli import main
from sim2real.env.truth import TRUE
from sim2real.targets.held_out import HeldOut, TwinRobot

GO2 = Path(__file__).resolve().parents[3] / "shared/robots/go2"
GYMNASIUM = Path(gymnasium.__file__).parent / "envs/mujoco/assets"
CORNERS = [(0.2, 0.1), (0.2, -0.1), (-0.2, 0.1), (-0.2, -0.1)]
BALL = '<geom size="0.02" pos="0 0 -0.2" mass="0.05"/>'
MOTOR = 'motor ctrlrange="-20 20"'
ARM = (
    '<body pos="0 0 0.06"><joint name="shoulder" axis="0 1 0" armature="0.01"/>'
    '<geom type="capsule" size="0.01" fromto="0 0 0 0 0 0.4" mass="0.1"/><body pos="0 0 0.4">'
    '<joint name="elbow" axis="0 1 0" armature="0.01"/>'
    '<geom type="capsule" size="0.01" fromto="0 0 0 0 0 0.4" mass="0.1"/></body></body>'
)


def robot(hips=CORNERS, foot=BALL, knee="-2.6 -0.5", drive=MOTOR, more="", on_top="", axis="0 1 0"):
    """A robot of about 10 kg with straight legs of 0.4 m, whose only names are its joints'."""
    link = '<geom type="capsule" size="0.01" fromto="0 0 0 0 0 -0.17" mass="0.2"/>'
    legs = "".join(
        f'<body pos="{x} {y} 0"><joint name="hip{k}" axis="{axis}" armature="0.01"/>{link}'
        f'<body pos="0 0 -0.2"><joint name="knee{k}" axis="{axis}" range="{knee}" armature="0.01"/>'
        f"{link}{foot}</body></body>"
        for k, (x, y) in enumerate(hips)
    )
    joints = [f"{name}{k}" for k in range(len(hips)) for name in ("hip", "knee")]
    joints += ["shoulder", "elbow"] * (on_top == ARM)
    actuators = "".join(f'<{drive} joint="{joint}"/>' for joint in joints if drive)
    return (
        '<mujoco><compiler angle="radian"/><worldbody><body pos="0 0 1"><freejoint/>'
        f'<geom type="box" size="0.1 0.05 0.04" mass="8"/>{legs}{on_top}</body></worldbody>'
        f"<actuator>{actuators}</actuator>{more}</mujoco>"
    )


def urdf(foot='<cylinder radius="0.02" length="0.02"/>'):
    """The same quadruped, with a frame at each foot."""

    def link(name, mass, shape=""):
        inertia = '<inertia ixx="{0}" iyy="{0}" izz="{0}" ixy="0" ixz="0" iyz="0"/>'
        solid = f"<collision><geometry>{shape}</geometry></collision>" * bool(shape)
        inertial = f'<inertial><mass value="{mass}"/>{inertia.format(mass / 100)}</inertial>'
        return f'<link name="{name}">{inertial}{solid}</link>'

    def joint(parent, child, place, limits=None):
        limit = f'<axis xyz="0 1 0"/><limit {limits} effort="17" velocity="21"/>' * bool(limits)
        return (
            f'<joint name="to_{child}" type="{"revolute" if limits else "fixed"}">{limit}'
            f'<parent link="{parent}"/><child link="{child}"/><origin xyz="{place}"/></joint>'
        )

    parts = [link("trunk", 8, '<box size="0.2 0.1 0.08"/>')]
    for k, (x, y) in enumerate(CORNERS):
        parts += [link(f"thigh{k}", 0.2), link(f"shin{k}", 0.2), link(f"foot{k}", 0.05, foot)]
        parts += [joint("trunk", f"thigh{k}", f"{x} {y} 0", 'lower="-2" upper="2"')]
        parts += [joint(f"thigh{k}", f"shin{k}", "0 0 -0.2", 'lower="0.4" upper="2.6"')]
        parts += [joint(f"shin{k}", f"foot{k}", "0 0 -0.2")]
    return f'<robot name="dog">{"".join(parts)}</robot>'


class Made:
    """The folder that `new` writes: its env, the globals of env.py, and its assumptions."""

    def __init__(self, folder, model, suffix=".xml"):
        if isinstance(model, str):
            (folder / f"robot{suffix}").write_text(model, "utf-8")
            model = folder / f"robot{suffix}"
        self.study = new_env(folder / "mine", mjcf=model, task="walk")
        self.env = load_env(self.study.parent)
        self.notes = self.study.with_name("assumptions.txt").read_text("utf-8")
        self.code = {"__file__": str(file := self.study.with_name("env.py"))}
        exec(file.read_text("utf-8"), self.code)
        self.model = mujoco.MjModel.from_xml_path(str(self.env.physics.source))
        self.data = mujoco.MjData(self.model)
        mujoco.mj_resetDataKeyframe(self.model, self.data, self.model.key("stand").id)
        mujoco.mj_forward(self.model, self.data)

    @property
    def homes(self):
        return [joint.home for joint in self.code["JOINTS"]]

    @property
    def phases(self):
        return [foot.phase for foot in self.code["FEET"]]

    def gaps(self):
        """From the floor to each geom that collides in training, by MuJoCo, in m."""
        model = self.env.physics.model
        floor = int(np.flatnonzero(model.geom_type == 0)[0])
        feet = np.flatnonzero(model.geom_conaffinity)
        return [mujoco.mj_geomDistance(self.model, self.data, floor, k, 1, None) for k in feet]

    def stands(self):
        """Whether the twin is still up after 1 s of being told to stand."""
        twin = TwinRobot(self.env, HeldOut().values(self.env), seed=0)
        for _ in range(50):
            twin.advance(twin.commands, {each.name: 0.0 for each in self.env.inputs})
        height = twin.truth[f"{TRUE}{self.code['BASE'].joint}_z"]
        return 0.7 < height / self.data.qpos[2] < 1.05


def test_the_go2_gets_its_usual_gains_and_gait(tmp_path):
    if not GO2.is_dir():
        pytest.skip("the Go2's model is not here")
    made = Made(tmp_path, GO2 / "scene.xml")
    gait = made.code["GAIT"]
    assert (made.code["SPEED"], made.code["TURN"], gait.lift, gait.frequency) == (1, 1, 0.06, 2.5)
    knee = made.code["MOTORS"]["FL_calf_joint"]
    assert (knee.kp, knee.kd, knee.max_torque) == (25, 0.5, 45.43)
    assert made.homes == [0, 0.9, -1.8] * 4 and made.env.substeps == 4
    assert (made.study.parent / "model/go2.xml").read_bytes() == (GO2 / "go2.xml").read_bytes()


@pytest.mark.parametrize(("knee", "side"), [("-2.6 -0.5", -1), ("0 2.6", 1)])
def test_straight_legs_bend_as_their_limits_allow(tmp_path, knee, side):
    made = Made(tmp_path, robot(knee=knee))
    angle = np.arccos(0.7)  # two equal links, with the foot under the hip
    assert made.homes == pytest.approx([-side * angle, 2 * side * angle] * 4, abs=0.04)
    assert made.gaps() == pytest.approx([0] * 4, abs=1e-3)
    assert made.phases == [0, 0.5, 0.5, 0] and made.stands()
    assert "adds a floor" in made.notes and made.model.nlight == 1


def test_a_keyframe_counts_only_if_the_robot_stands_in_it(tmp_path):
    poses = {"home": "1.3 -2.6 ", "leaning": "0 -1.4 ", "ready": "0.6 -1.2 "}
    keys = "".join(f'<key name="{k}" qpos="3 0 1 1 0 0 0 {4 * q}"/>' for k, q in poses.items())
    made = Made(tmp_path, robot(more=f"<keyframe>{keys}</keyframe>"))
    assert made.homes == [0.6, -1.2] * 4 and "keyframe 'ready'" in made.notes
    assert made.data.qpos[2] == pytest.approx(0.4 * np.cos(0.6) + 0.02, abs=1e-3)


def test_six_legs_step_as_tripods_and_two_in_turn(tmp_path_factory):
    hips = [(x, y) for y in (0.1, -0.1) for x in (0.4, 0, -0.4)]
    made = Made(tmp_path_factory.mktemp("six"), robot(hips))
    assert made.phases == [0, 0.5, 0, 0.5, 0, 0.5] and made.stands()
    made = Made(tmp_path_factory.mktemp("two"), robot([(0, 0.1), (0, -0.1)]))
    assert made.phases == [0, 0.5] and "balance" in made.notes and "upright" not in made.code


def test_an_arm_is_no_leg_and_is_held(tmp_path):
    made = Made(tmp_path, robot(on_top=ARM))
    assert len(made.phases) == 4 and len(made.env.actions) == 8
    assert "'shoulder', 'elbow' move no leg" in made.notes and made.stands()


@pytest.mark.parametrize("drive", ["", 'position kp="40" kv="1"', 'position kp="10" gear="2"'])
def test_joints_without_actuators_get_pd_control_and_servos_stay(tmp_path, drive):
    made = Made(tmp_path, robot(drive=drive))
    assert ("MOTORS" in made.code) == (not drive)
    assert len(made.env.actions) == 8 and made.stands()


@pytest.mark.parametrize(
    ("foot", "depth"), [('<cylinder radius="0.02" length="0.02"/>', 0.21), ("", 0.2)]
)
def test_a_urdf_floats_and_its_feet_get_spheres(tmp_path, foot, depth):
    made = Made(tmp_path, urdf(foot), ".urdf")
    fitted = made.code["FEET"][0]
    assert fitted.radius - fitted.offset[2] == pytest.approx(depth, abs=2e-3)
    motor = made.code["MOTORS"]["to_shin0"]
    assert (motor.max_torque, motor.max_speed) == (17, 21)
    assert made.gaps() == pytest.approx([0] * 4, abs=2e-3) and made.stands()
    assert "is fitted" in made.notes and "Give the feet" not in made.notes


def test_a_mesh_foot_and_a_lowered_floor_are_edited_in_a_copy(tmp_path):
    corners = "0 0 -0.02 0.02 0 0 -0.02 0 0 0 0.02 0 0 -0.02 0 0 0 0.02"
    more = (
        f'<asset><mesh name="toe" vertex="{corners}"/></asset>'
        '<worldbody><geom type="plane" size="1 1 1" pos="0 0 -0.3"/></worldbody>'
    )
    xml = robot(foot='<geom type="mesh" mesh="toe" pos="0 0 -0.2" mass="0.05"/>', more=more)
    made = Made(tmp_path, xml)
    assert (made.study.parent / "model/robot.xml").read_text("utf-8") == xml
    assert made.model.body_mass.sum() == pytest.approx(9.8)
    assert made.gaps() == pytest.approx([0] * 4, abs=1e-3) and made.stands()


def test_a_robot_that_is_drawn_along_y_walks_along_y(tmp_path):
    made = Made(tmp_path, robot([(y, x) for x, y in CORNERS], axis="1 0 0"))
    s = dict(
        zip(
            ["joint0_" + k for k in ("vx", "vy", "vz", "qw", "qx", "qy", "qz")],
            [1, 2, 3, 1, 0, 0, 0],
            strict=True,
        )
    )
    assert made.code["BASE"].velocity(s) == [2, -1, 3]
    assert "+y axis" in made.notes and made.stands()


def test_light_links_get_shorter_steps(tmp_path):
    made = Made(tmp_path, robot().replace('armature="0.01"', "").replace('"0.2"', '"0.05"'))
    assert made.env.substeps > 4 and made.stands()


def test_the_ant_sprawls_and_the_humanoid_has_two_feet(tmp_path_factory):
    ant = Made(tmp_path_factory.mktemp("ant"), GYMNASIUM / "ant.xml")
    assert ant.gaps() == pytest.approx([0] * 4, abs=1e-3) and ant.stands()
    assert ant.code["SPEED"] == pytest.approx((0.6 * 2**0.5 / 0.426) ** 0.5, abs=0.05)
    human = Made(tmp_path_factory.mktemp("human"), GYMNASIUM / "humanoid.xml")
    assert [foot.body for foot in human.code["FEET"]] == ["right_shin", "left_shin"]
    assert human.gaps() == pytest.approx([0] * 2, abs=1e-3) and len(human.env.actions) == 8


def test_names_stay_text(tmp_path):
    made = Made(tmp_path, robot().replace('"knee0"', '"k&quot;{0}\\ é"'))
    assert made.code["JOINTS"][1].joint == 'k"{0}\\ é' and made.stands()


def test_the_command_writes_a_study_whose_twin_is_within_its_ranges(tmp_path, capsys):
    (tmp_path / "dog.urdf").write_text(urdf(), "utf-8")
    command = [
        "new",
        str(tmp_path / "mine"),
        "--mjcf",
        str(tmp_path / "dog.urdf"),
        "--task",
        "walk",
    ]
    assert main([*command, "--base", "fixed"]) == 2 and "floats" in capsys.readouterr().err
    assert main(command) == 0 and "They trot" in capsys.readouterr().out
    study = Study.load(tmp_path / "mine/study.toml")
    hidden = study.env.twin.parameters
    assert all(each.low < hidden[each.name] < each.high for each in study.space)


WHEELED = robot(foot='<inertial pos="0 0 0" mass="1" diaginertia="0.01 0.01 0.01"/>', knee="-9 9")
WHEELED = WHEELED.replace('fromto="0 0 0 0 0 -0.17"', 'fromto="0 -0.01 0 0 0.01 0"')


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        (robot().replace("<freejoint/>", ""), "no free joint.*<freejoint/>"),
        (robot([], on_top=ARM), "has none.*--task reach"),
        (robot(CORNERS[:3]), "two, four or six legs.* has 3"),
        (WHEELED, "seem to be wheels"),
        (robot(knee="-2.9 -2.7"), 'no pose.*<key name="home">'),
        (robot().replace(f'<{MOTOR} joint="knee2"/>', ""), "two driven joints.*knee2"),
    ],
    ids=["fixed", "arm", "tripod", "wheels", "folded", "passive"],
)
def test_what_cannot_walk_is_refused_with_a_remedy(tmp_path, xml, message):
    with pytest.raises(InputError, match=message):
        Made(tmp_path, xml)
    assert not (tmp_path / "mine").exists()
