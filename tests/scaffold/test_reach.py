"""`new --task reach` on arms of many kinds, its kinematics, and the bundled arm."""

import json
from dataclasses import replace
from itertools import product
from pathlib import Path

import mujoco
import numpy as np
import pytest
from helpers import FIXTURES

from sim2real import InputError, Mjcf, Study, load_env, new_env
from sim2real.cli import main
from sim2real.domain import Range, Space
from sim2real.policies import Formula
from sim2real.preflight.probes import effects
from sim2real.simulators import simulator_for
from sim2real.study.components import BUNDLED
from sim2real.targets import HeldOut
from sim2real.tasks.reach import Servo, damped_least_squares, scaled_to_fit

SO101 = Path(__file__).resolve().parents[3] / "shared/robots/so101"
SERVO = 'position kp="20" kv="1" forcerange="-9 9"'
RESCALED = 'general gainprm="0.2" biastype="affine" biasprm="-25 -10 -0.5" ctrlrange="0 255"'
COUPLING = '<equality><joint joint1="j3" joint2="j2" polycoef="0 0.5 0 0 0"/></equality>'
JAWS = "".join(
    f'<body name="{name}" pos="0 {y} 0.15"><joint name="{name}" type="slide" axis="0 1 0" '
    f'range="-0.005 0.005" damping="5"/><geom size="0.004"/></body>'
    for name, y in {"left": 0.015, "right": -0.015}.items()
)
GRIP = (
    '<tendon><fixed name="gap"><joint joint="left" coef="1"/><joint joint="right" coef="-1"/>'
    '</fixed></tendon><actuator><motor name="grip" tendon="gap" ctrlrange="-1 1"/></actuator>'
)


def arm(axes="zyy", drive=SERVO, length=0.15, hand=None, more="", driven=None):
    """An arm that stands straight up on a floor, which is singular. A capital is a slide."""
    bodies, end = "", f"0 0 {length}"
    for k, axis in enumerate(axes):
        kind = f'type="slide" range="0 {length}"' if axis.isupper() else 'range="-2.4 2.4"'
        direction = " ".join(str(int(axis.lower() == each)) for each in "xyz")
        bodies += (
            f'<body name="link{k}" pos="0 0 {length if k else length / 2}">'
            f'<joint name="j{k}" axis="{direction}" armature="0.01" damping="0.05" {kind}/>'
            f'<geom type="capsule" fromto="0 0 0 {end}" size="{length / 15}"/>'
        )
    hand = f'<site name="tip" pos="{end}"/>' if hand is None else hand
    actuators = "".join(f'<{drive} joint="j{k}"/>' for k in driven or range(len(axes)))
    return (
        '<mujoco><compiler angle="radian"/><option timestep="0.005" integrator="implicitfast"/>'
        f'<worldbody><geom type="plane" size="1 1 1"/>{bodies}{hand}{"</body>" * len(axes)}'
        f"</worldbody><actuator>{actuators}</actuator>{more}</mujoco>"
    )


def made(folder, xml, **options):
    (folder / "arm.xml").write_text(xml, "utf-8")
    study = new_env(folder / "mine", mjcf=folder / "arm.xml", task="reach", **options)
    return load_env(study.parent), study.with_name("assumptions.txt").read_text("utf-8")


def on_the_twin(env, goal):
    inputs = np.tile(goal, (env.steps + 1, 1))
    return HeldOut().episode(env, Formula.of(env, "resolved-rate"), inputs, seed=0)


def poses_of(env, episode):
    """MuJoCo's data for every tenth row of an episode, and then for its last."""
    data = mujoco.MjData(model := env.dynamics.model)
    qpos = np.column_stack([episode.columns[state.name] for state in env.states[: model.nq]])
    for data.qpos in [*qpos[::10], qpos[-1]]:
        mujoco.mj_fwdPosition(model, data)
        yield data


def assert_reaches_the_corners(env, tip, within=0.01, every=1):
    """On the twin, with the controller as written, and with no contact."""
    for goal in list(dict.fromkeys(product(*(each.value for each in env.inputs))))[::every]:
        episode = on_the_twin(env, goal)
        for data in poses_of(env, episode):
            assert data.ncon == 0
        assert episode.success and np.linalg.norm(tip(data) - goal) < within


def site(data):
    return data.site_xpos[-1]


def test_a_point_and_its_jacobian_agree_with_mujoco():
    mjcf = Mjcf(FIXTURES / "everything/robot.xml")
    data, rng = mujoco.MjData(model := mjcf.model), np.random.default_rng(0)
    data.qpos += rng.normal(0, 0.3, model.nq)
    mujoco.mj_forward(model, data)
    readings = {n: data.qpos[c.entry] for n, c in mjcf.channels.items() if c.field == "qpos"}
    offset, columns = np.array([0.1, -0.2, 0.3]), np.zeros((3, model.nv))
    origins = {name: (data.body(name).xpos, model.body(name).id) for name in ("puck", "hand")}
    origins |= {n: (data.site(n).xpos, model.site(n).bodyid[0]) for n in ("spot", "tip", "bob")}
    for name, (origin, body) in origins.items():
        point, place = mjcf.point(name, offset), origin + data.xmat[body].reshape(3, 3) @ offset
        assert point.position(readings) == pytest.approx(place)
        mujoco.mj_jac(model, data, columns, None, place, body)
        found = point.jacobian(readings)
        for joint in map(model.joint, np.flatnonzero(model.jnt_type >= 2)):
            assert found.get(joint.name, [0] * 3) == pytest.approx(columns[:, joint.dofadr[0]])


def test_a_wrong_zero_moves_the_true_tip_as_in_mujoco_and_is_not_dead(tmp_path):
    env, names = made(tmp_path, xml := arm("zyY"))[0], ["joint.j0.offset", "joint.j0.encoder_bias"]
    goal = np.array([np.mean(each.value) for each in env.inputs])
    probe = replace(env, reward=lambda s: {axis: s.true[f"tip_{axis}"] for axis in "xyz"})
    inputs, policy = np.tile(goal, (env.steps + 1, 1)), Formula.of(env, "resolved-rate")
    twin = HeldOut(parameters={"joint.*.offset": 0.04, "joint.*.encoder_bias": -0.01})
    episode = twin.episode(probe, policy, inputs, seed=0)

    # An encoder whose zero is off by 0.03 is a joint with that `ref`.
    model = mujoco.MjModel.from_xml_string(xml.replace("<joint ", '<joint ref="0.03" '))
    data = mujoco.MjData(model)
    data.qpos = [episode.columns[f"true.j{k}_pos"][-1] for k in range(3)]
    mujoco.mj_kinematics(model, data)
    assert [episode.columns[f"reward.{axis}"][-2] for axis in "xyz"] == pytest.approx(site(data))
    assert np.linalg.norm(site(data) - goal) > 0.02 and not episode.success

    # The first axis is vertical, so no reading depends on its zero.
    space = Space([Range(name, -0.03, 0.03) for name in names])
    assert (effects(simulator_for(env, 1, "mujoco"), space) > 0.1).all()


def test_the_least_squares_step_and_its_scaling():
    rng = np.random.default_rng(0)
    matrix, error = rng.normal(size=(3, 5)), rng.normal(size=3)
    found = damped_least_squares(dict(zip("abcde", matrix.T, strict=True)), error, 0.3)
    expected = np.linalg.solve(matrix.T @ matrix + 0.09 * np.eye(5), matrix.T @ error)
    assert list(found.values()) == pytest.approx(expected)
    servos = [Servo(name, name, -1, 1, start=0, increment=0.1) for name in "abc"]
    assert scaled_to_fit({"a": 0.1, "b": -0.4}, servos) == pytest.approx(
        {"a": 0.025, "b": -0.1, "c": 0}
    )
    assert scaled_to_fit({"a": 0.05}, servos)["a"] == 0.05


@pytest.mark.parametrize(
    ("xml", "size"),
    [
        (arm(drive='motor gear="4" ctrlrange="-1 1"'), 0.45),
        (arm(drive='velocity kv="3" ctrlrange="-4 4"'), 0.45),
        (arm(drive=RESCALED), 0.45),
        (arm("yy", length=0.03), 0.06),
        (arm("XYZ", 'position kp="5000" kv="200"', length=0.5), 0.5),
        (arm("zyyy", more=COUPLING, driven=range(3)), 0.6),
    ],
    ids=["motors", "speeds", "rescaled", "tiny-planar", "gantry", "coupled"],
)
def test_any_arm_reaches_the_corners_of_its_goals(xml, size, tmp_path):
    env, _ = made(tmp_path, xml)
    sides = sorted(np.ptp(each.value) for each in env.inputs)
    assert sides[1] > 0.15 * size and all(action.increment for action in env.actions)
    assert_reaches_the_corners(env, site, within=min(0.01, size / 40), every=7 if sides[0] else 1)


def test_a_gripper_is_held_and_the_far_end_of_the_hand_is_the_tip(tmp_path):
    env, notes = made(tmp_path, arm(hand=JAWS, more=GRIP))
    assert "body 'link2', moved by (0.0, 0.0, 0.16)" in notes and "start from" in notes
    assert not any("left" in name for name in env.observations)
    hand = lambda data: data.xpos[3] + 0.16 * data.xmat[3, 2::3]  # noqa: E731
    assert_reaches_the_corners(env, hand, every=7)


def test_a_good_keyframe_and_a_named_tip_are_kept(tmp_path, capsys):
    (tmp_path / "a.xml").write_text(
        arm("zyyy", more='<keyframe><key qpos="0 0.3 1.4 0"/></keyframe>')
    )
    words = ["new", str(tmp_path / "mine"), "--mjcf", str(tmp_path / "a.xml"), "--task", "reach"]
    assert main([*words, "--tip", "link3", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["assumptions"][0] == "The tip is the body 'link3'."
    env = load_env(tmp_path / "mine")
    assert [action.initial for action in env.actions] == [0, 0.3, 1.4, 0]
    assert_reaches_the_corners(env, lambda data: data.body("link3").xpos, every=7)


def test_goals_on_a_sphere_are_drawn_as_joint_positions(tmp_path):
    env, notes = made(tmp_path, arm("zy"))
    assert [each.name for each in env.inputs] == ["goal_j0", "goal_j1"] and "curved" in notes
    goal = [each.value[1] for each in env.inputs]
    episode = on_the_twin(env, goal)
    assert [episode.columns[f"j{k}_pos"][-1] for k in (0, 1)] == pytest.approx(goal, abs=0.01)
    assert abs(goal[0] - env.actions[0].initial) > 0.3


def test_a_scene_that_needs_mujoco_gets_a_study_without_inference(tmp_path):
    cube = '<body pos="1 0 0.02"><freejoint/><geom type="box" size="0.02 0.02 0.02"/></body>'
    _, notes = made(tmp_path, arm("y").replace("</worldbody>", f"{cube}</worldbody>"))
    assert isinstance(Study.load(tmp_path / "mine").method, BUNDLED["method"]["uniform"])
    assert "separate objects" in notes


def test_a_base_that_overlaps_the_first_link_does_not_jam_it(tmp_path):
    xml = arm().replace("<worldbody>", '<worldbody><geom type="cylinder" size="0.03 0.08"/>')
    env, notes = made(tmp_path, xml)
    assert "'world with link0'" in notes and (tmp_path / "mine/model/arm.xml").read_text() == xml
    assert_reaches_the_corners(env, site, every=7)


def test_an_arms_names_stay_text(tmp_path):
    name = "a&quot;]); import os #&#13;{{b}} é\\"
    xml = arm("y", 'motor ctrlrange="-1 1"').replace('"j0"', f'"{name}"')
    env, notes = made(tmp_path, xml.replace('"tip"', f'"{name}"').replace('"link0"', f'"{name}"'))
    assert Study.load(tmp_path / "mine").space.names[0].startswith('body.a"]); import os #\r')
    assert env.actions[0].name == 'a"]); import os #\r{{b}} é\\_target'
    assert all(line.startswith("The ") for line in notes.splitlines())


@pytest.mark.parametrize(
    ("xml", "options", "message"),
    [
        (arm(), {"tip": "tips"}, "Did you mean 'tip'"),
        (arm(), {"tip": "world"}, "no actuator moves 'world'"),
        (arm(), {"tip": "link0"}, "do not move that tip"),
        (arm(), {"base": "fixed"}, "for a URDF"),
        (arm("y" * 17), {}, "at most 16"),
        (
            arm()
            .replace('<body name="link0"', '<body><freejoint/><geom size="0.01"/><body')
            .replace("</worldbody>", "</body></worldbody>"),
            {},
            "free or ball joint",
        ),
        (arm(drive='damper kv="1" ctrlrange="0 1"'), {}, "needs motors or servos"),
    ],
    ids=["unknown", "static", "on-axis", "base", "long", "floating", "dampers"],
)
def test_what_cannot_reach_is_explained_and_an_empty_folder_stays(xml, options, message, tmp_path):
    (tmp_path / "mine").mkdir()
    with pytest.raises(InputError, match=message):
        made(tmp_path, xml, **options)
    assert list((tmp_path / "mine").iterdir()) == []


def test_options_need_what_they_belong_to(tmp_path):
    with pytest.raises(InputError, match="Add --mjcf"):
        new_env(tmp_path / "a", task="reach")
    with pytest.raises(InputError, match="Add --task reach"):
        new_env(tmp_path / "a", mjcf=FIXTURES / "mimic.urdf", tip="left")
    with pytest.raises(InputError, match="unknown task 'fly'"):
        new_env(tmp_path / "a", mjcf=FIXTURES / "mimic.urdf", task="fly")


def test_the_written_study_runs_on_the_kernel(tmp_path):
    study = new_env(tmp_path / "mine", mjcf=FIXTURES / "mimic.urdf", task="reach")
    brief = {"method.name": "point-estimate", "target.baseline": False}
    summary = Study.load(study, brief).run(tmp_path / "run", progress=False).summary
    assert summary["engine"]["name"] == "compiled" and summary["policy"]["successes"] == 10
    assert summary["parameters"]["action_delay"]["estimate"] == pytest.approx(0.05, abs=0.01)


def test_the_bundled_arm_reaches_the_corners_of_its_goals():
    assert_reaches_the_corners(load_env("arm"), site, every=3)


@pytest.mark.skipif(not SO101.is_dir(), reason=f"the vendor's model is not at {SO101}")
def test_a_vendors_urdf_reaches_where_its_mjcf_says(tmp_path):
    study = new_env(tmp_path, mjcf=SO101 / "so101_new_calib.urdf", task="reach")
    theirs = mujoco.MjData(model := mujoco.MjModel.from_xml_path(str(SO101 / "scene.xml")))

    def tip(data):
        theirs.qpos = data.qpos
        mujoco.mj_kinematics(model, theirs)
        return theirs.site("gripperframe").xpos

    assert_reaches_the_corners(load_env(study.parent), tip, every=7)
