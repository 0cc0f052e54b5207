"""`new` on a URDF: what the converted model does, what is reported, and bad input."""

import json
import struct
from pathlib import Path

import mujoco
import numpy as np
import pytest
from helpers import FIXTURES, driven, mjcf_env
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from sim2real import InputError, Study, load_env, new_env
from sim2real.cli import main
from sim2real.env.urdf import convert

MIMIC = (FIXTURES / "mimic.urdf").read_text()
LIMIT = '<limit lower="-2" upper="2" effort="5" velocity="3"/>'
BALL = '<collision><geometry><sphere radius="0.03"/></geometry></collision>'


def link(name, inside="", mass=1.0, com="0 0 -0.1", moments=(0.01, 0.01, 0.01)):
    inertia = 'ixx="{}" iyy="{}" izz="{}" ixy="0" ixz="0" iyz="0"'.format(*moments)
    inertial = f'<origin xyz="{com}"/><mass value="{mass}"/><inertia {inertia}/>'
    return f'<link name="{name}"><inertial>{inertial}</inertial>{inside}</link>'


def joint(name, parent, child, kind="revolute", xyz="0 0 0", rpy="0 0 0", axis="0 1 0", more=LIMIT):
    return (
        f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>'
        f'<origin xyz="{xyz}" rpy="{rpy}"/><axis xyz="{axis}"/>{more}</joint>'
    )


def robot(*parts):
    return f'<robot name="r">{link("base")}{"".join(parts)}</robot>'


def pendulum(inside="", **options):
    return robot(link("arm", inside), joint("swing", "base", "arm", **options))


def converted(folder, text, **options):
    """The model, its data in the start pose, and the notes as one text."""
    (folder / "robot.urdf").write_text(text, "utf-8")
    found = convert(folder / "robot.urdf", **options)
    meshes = {f"meshes/{name}": data for name, data in found.meshes.items()}
    data = mujoco.MjData(model := mujoco.MjModel.from_xml_string(found.xml, meshes))
    mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_forward(model, data)
    return model, data, "\n".join(found.assumptions)


def write_tetrahedron(file, size):
    corners = size * np.vstack([np.zeros(3), np.eye(3)])
    faces = [(0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3)]
    rows = [struct.pack("<12fH", 0, 0, 0, *corners[list(face)].ravel(), 0) for face in faces]
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(bytes(80) + struct.pack("<I", 4) + b"".join(rows))


def mesh(kind, address):
    return f'<{kind}><geometry><mesh filename="{address}"/></geometry></{kind}>'


def test_mimic_joints_share_one_motor(tmp_path, capsys):
    assert main(["new", str(tmp_path), "--mjcf", str(FIXTURES / "mimic.urdf"), "--json"]) == 0
    assert any(
        "mimic joints 'follow'" in x for x in json.loads(capsys.readouterr().out)["assumptions"]
    )
    env = load_env(tmp_path)
    assert [(a.name, a.low, a.high) for a in env.actions] == [("drive", -0.5, 0.5)]
    states = driven(env, command=0.04)
    rest = np.arcsin(0.04 / (2 * 0.1 * 9.81 * 0.05))
    assert [states[f"{n}_pos"][0, -1] for n in ("drive", "follow")] == pytest.approx(
        [rest, -rest], abs=1e-3
    )
    assert Study.load(tmp_path).space


def test_a_chain_of_mimics_starts_and_stays_on_its_ratios(tmp_path):
    rules = {"b": 'joint="a" multiplier="0.5" offset="0.1"', "c": 'joint="b" multiplier="-2"'}
    parts = [link(name) for name in "abc"] + [joint("a", "base", "a")]
    parts += [joint(n, "base", n, more=f"{LIMIT}<mimic {rule}/>") for n, rule in rules.items()]
    model, data, _ = converted(tmp_path, robot(*parts))
    assert model.nu == 1 and data.qpos == pytest.approx([0, 0.1, -0.2])
    data.ctrl = 0.6
    mujoco.mj_step(model, data, 500)
    a, b, c = data.qpos
    assert a > 0.5 and [b, c] == pytest.approx([0.5 * a + 0.1, -2 * b], abs=1e-3)


def test_a_servo_holds_its_target_within_the_effort_limit(tmp_path):
    model, data, notes = converted(tmp_path, pendulum())
    data.ctrl, forces = 1.5, []
    for _ in range(1000):
        mujoco.mj_step(model, data)
        forces.append(data.actuator_force[0])
    assert max(forces) == 5 and "position servos" in notes
    assert 5 / 0.1 * (1.5 - data.qpos[0]) == pytest.approx(0.981 * np.sin(data.qpos[0]), rel=1e-3)


def test_servos_can_replace_the_motors_of_an_effort_interface(tmp_path):
    env = load_env(new_env(tmp_path, mjcf=FIXTURES / "mimic.urdf", servos=True).parent)
    assert [(a.low, a.high, a.safe) for a in env.actions] == [(-1, 1, "hold")]


def test_efforts_and_ranges_that_are_missing(tmp_path):
    limits = {"known": LIMIT, "unknown": "", "loose": '<limit effort="0" velocity="0"/>'}
    parts = [link(n) + joint(n, "base", n, "continuous", more=x) for n, x in limits.items()]
    bent = '<limit lower="-3" upper="-1" effort="5" velocity="1"/>'
    model, data, notes = converted(
        tmp_path, robot(*parts, link("k"), joint("knee", "base", "k", more=bent))
    )
    assert [model.actuator(k).name for k in range(model.nu)] == ["known", "unknown", "knee"]
    assert model.actuator("unknown").forcerange[1] == pytest.approx(3 * 0.981, rel=0.02)
    assert model.jnt_limited.tolist() == [False, False, False, True]
    assert data.qpos.tolist() == [0, 0, 0, -2] and data.ctrl.tolist() == [0, 0, -2]
    assert "'loose' have an effort of 0" in notes and "'knee' cannot be at 0" in notes


def test_masses_that_are_missing_or_impossible(tmp_path):
    text = robot(
        *(link("flat", moments=(0.01, 0.01, 0.05)), f'<link name="cover">{BALL}</link>'),
        *(f'<link name="ball">{BALL}</link>', '<link name="bare"/>'),
        joint("on", "flat", "cover", "fixed"),
        *(joint(name, "base", name) for name in ("flat", "ball", "bare")),
    )
    model, _, notes = converted(tmp_path, text)
    masses = [model.body(name).mass[0] for name in ("flat", "cover", "ball", "bare")]
    assert masses == pytest.approx([1, 0, 1000 * 4 / 3 * np.pi * 0.03**3, 1e-3])
    assert sorted(model.body("flat").inertia) == pytest.approx([0.025, 0.025, 0.05], rel=1e-3)
    assert all(f"'{name}'" in notes for name in ("flat", "ball", "bare"))


def test_meshes_are_found_or_left_out_and_the_folder_stands_alone(tmp_path, monkeypatch, capsys):
    package, elsewhere = tmp_path / "source/arm-main", tmp_path / "source/far away"
    files = [package / "meshes/part.STL", package / "meshes/fine/part.stl", package / "urdf/a.stl"]
    files += [elsewhere / "b.stl", elsewhere / "tools/c.stl"]
    for k, file in enumerate(files):
        write_tetrahedron(file, 0.1 * (k + 1))
    (package / "meshes/skin.dae").write_text("<COLLADA/>")
    (package / "meshes/torn.stl").write_bytes(files[0].read_bytes()[:-20])
    monkeypatch.setenv("ROS_PACKAGE_PATH", str(elsewhere))
    addresses = ["meshes/fine/part.stl", "meshes/skin.dae", "meshes/torn.stl", "meshes/gone.stl"]
    addresses = [f"package://arm/{each}" for each in addresses]
    addresses += [".\\a.stl", files[3].as_uri(), "package://tools/c.stl"]
    shapes = mesh("collision", "$(find arm)/meshes/part.STL")
    (package / "urdf/arm.urdf").write_text(
        pendulum(shapes + "".join(mesh("visual", each) for each in addresses))
    )
    assert main(["new", str(tmp_path / "mine"), "--mjcf", str(package / "urdf/arm.urdf")]) == 0
    said = capsys.readouterr().out
    assert "'skin.dae', 'torn.stl' cannot be read" in said and "'gone.stl' were not found" in said
    (tmp_path / "source").rename(tmp_path / "moved")
    model = load_env(tmp_path / "mine").dynamics.model
    assert model.geom_contype.tolist() == [1, 0, 0, 0, 0]
    assert model.geom_rbound / model.geom_rbound[0] == pytest.approx([1, 2, 3, 4, 5], rel=1e-4)


def walker():
    parts = []
    for k, (x, y) in enumerate([(0.2, 0.1), (0.2, -0.1), (-0.2, 0.1), (-0.2, -0.1)]):
        parts += [
            link(f"thigh{k}", mass=0.1),
            link(f"shin{k}", mass=0.1),
            link(f"foot{k}", BALL, 0),
        ]
        parts += [joint(f"hip{k}", "base", f"thigh{k}", xyz=f"{x} {y} 0")]
        parts += [joint(f"knee{k}", f"thigh{k}", f"shin{k}", xyz="0 0 -0.1")]
        parts += [joint(f"ankle{k}", f"shin{k}", f"foot{k}", "fixed", xyz="0 0 -0.1")]
    return robot(*parts)


def test_a_robot_with_legs_stands_on_a_floor_unless_told_otherwise(tmp_path):
    model, data, notes = converted(tmp_path, walker())
    assert model.nv == 14 and data.qpos[2] == pytest.approx(0.23) and "legs" in notes
    mujoco.mj_step(model, data, 500)
    assert data.qpos[2] == pytest.approx(0.23, abs=0.003) and data.ncon == 4
    assert converted(tmp_path, walker(), base="fixed")[0].nv == 8
    assert converted(tmp_path, pendulum())[0].nv == 1
    model, _, notes = converted(tmp_path, pendulum(xyz="0 0 -0.2"), base="floating")
    assert model.nv == 7 and "sinks into the floor" in notes


def test_a_floating_joint_floats_unless_told_otherwise(tmp_path):
    text = robot('<link name="world"/>', joint("root", "world", "base", "floating", more=""))
    text = text.replace("</robot>", link("arm", BALL) + joint("swing", "base", "arm") + "</robot>")
    assert [converted(tmp_path, text, base=base)[0].nv for base in (None, "fixed")] == [7, 1]
    with pytest.raises(InputError, match="cannot float"):
        converted(tmp_path, text.replace('type="floating"', 'type="revolute"'), base="floating")


def test_only_links_that_overlap_at_rest_pass_through_each_other(tmp_path):
    places = {"a": "0 0 0.2", "b": "0.04 0 0.2", "c": "0.3 0 0.2"}
    parts = [
        link(n, BALL) + joint(n, "base", n, "prismatic", xyz, axis="1 0 0")
        for n, xyz in places.items()
    ]
    model, data, notes = converted(tmp_path, robot(*parts))
    assert data.ncon == 0 and "'a with b'." in notes
    data.qpos[2] = -0.21
    mujoco.mj_forward(model, data)
    assert data.ncon == 1


numbers = st.tuples(*[st.floats(-1.5, 1.5).map(lambda x: round(x, 3))] * 3)
kinds = st.sampled_from(["revolute", "continuous", "prismatic", "fixed"])


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 9), kinds, numbers, numbers, numbers), max_size=5))
def test_a_random_tree_keeps_its_kinematics(tmp_path, branches):
    parts, frames, pose = [], [np.eye(4)], {}
    for k, (parent, kind, xyz, rpy, (a, b, q)) in enumerate(
        [(0, "revolute", (0, 0, 0), (0, 0, 0), (0, 0, 0.3)), *branches], 1
    ):
        parent, axis = parent % k, np.array([a, b, 1]) / np.linalg.norm([a, b, 1])
        spelled = (" ".join(map(str, each)) for each in (xyz, rpy, axis))
        parts += [link(k), joint(f"j{k}", parent or "base", k, kind, *spelled)]
        origin, motion = np.eye(4), np.eye(4)
        origin[:3, :3], origin[:3, 3] = Rotation.from_euler("xyz", rpy).as_matrix(), xyz
        if kind == "prismatic":
            motion[:3, 3] = q * axis
        elif kind != "fixed":
            motion[:3, :3] = Rotation.from_rotvec(q * axis).as_matrix()
        pose |= {} if kind == "fixed" else {f"j{k}": q}
        frames.append(frames[parent] @ origin @ motion)
    model, data, _ = converted(tmp_path, robot(*reversed(parts)), base="fixed")
    assert {model.actuator(k).name for k in range(model.nu)} == set(pose)
    for name, q in pose.items():
        data.joint(name).qpos = q
    mujoco.mj_kinematics(model, data)
    for k, frame in enumerate(frames[1:], 1):
        assert data.body(str(k)).xipos == pytest.approx((frame @ [0, 0, -0.1, 1])[:3], abs=1e-4)


@settings(max_examples=80)
@given(st.integers(0, len(MIMIC)), st.integers(0, 40), st.text('<>/="0-9.e x', max_size=4))
def test_a_damaged_file_converts_or_is_refused_by_name(tmp_path, start, length, filling):
    try:
        model = converted(tmp_path, MIMIC[:start] + filling + MIMIC[start + length :])[0]
    except InputError as error:
        assert "robot.urdf" in str(error)
    else:
        assert model.nu >= 1


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("ROBOT.URDF", MIMIC.replace("\n", "\r\n"), "utf-8-sig"),
        ("robot.urdf", MIMIC, "utf-16"),
        ("robot.xml", "\n  " + MIMIC.replace("<robot", "<!-- <b> ---- -->\n<robot"), "utf-8"),
        ("my robot", MIMIC.replace("</robot>", "<gazebo><sensor:ray/></gazebo></robot>"), "utf-8"),
        ("a.urdf", MIMIC.replace("<robot", '<robot xmlns="urn:a" xmlns:xacro="urn:b"'), "utf-8"),
        ("a.urdf", MIMIC.replace("<robot", "<!-- Größe -->\n<robot"), "cp1252"),
    ],
)
def test_a_urdf_reads_however_it_is_saved(name, text, encoding, tmp_path):
    (tmp_path / name).write_bytes(text.encode(encoding))
    new_env(tmp_path / "mine", mjcf=tmp_path / name)
    assert (tmp_path / "mine/model/robot.xml").read_text() == convert(FIXTURES / "mimic.urdf").xml


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</robot>", "<xacro:arm/></robot>", r"xacro template.*`xacro bad.urdf > robot.urdf`"),
        ('value="0.1"', 'value="${mass}"', "xacro template"),
        ("</robot>", "", "not valid XML.*line"),
        ('value="0.1"', 'value="0,1"', "link 'left', <mass> has value='0,1'"),
        ('value="0.1"', 'value="-1"', "'left', 'right' is negative"),
        ('<child link="left"', '<child link="lefty"', "Did you mean 'left'"),
        ('<child link="left"', '<child link="right"', "two parents"),
        ('"base"/><child link="left"', '"left"/><child link="left"', "'left' hang from a loop"),
        ('mimic joint="drive"', 'mimic joint="driver"', "mimics an unknown joint"),
        ('lower="-1"', 'lower="2"', "lower limit of 'drive'"),
        ("revolute", "fixed", "nothing can be driven"),
        ('"left"', '"world"', "MuJoCo cannot load"),
        ('"drive"', '"reward"', "'reward' is taken twice"),
    ],
)
def test_a_bad_urdf_is_explained_and_leaves_nothing(
    old, new, message, tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    Path("bad.urdf").write_text(MIMIC.replace(old, new))
    with pytest.raises(InputError, match=message):
        new_env("deep/mine", mjcf="bad.urdf")
    assert [each.name for each in tmp_path.iterdir()] == ["bad.urdf"]
    assert capfd.readouterr() == ("", "")


def test_an_env_on_a_bare_urdf_is_told_to_convert_it():
    with pytest.raises(InputError, match="convert it with `sim2real new"):
        mjcf_env(FIXTURES / "mimic.urdf")
