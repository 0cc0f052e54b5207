"""An exported MJCF in plain MuJoCo, against our own simulator at the same values."""

import json
import shutil
import warnings
import xml.etree.ElementTree as ET

import gymnasium
import mujoco
import numpy as np
import pytest
from helpers import FIXTURES
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from mujoco.batch import Batch
from PIL import Image
from scipy.spatial.transform import Rotation

from sim2real import InputError, Mjcf, export_distribution, export_model, load_env, new_env
from sim2real.env.fingerprint import fingerprint
from sim2real.env.mjcf.model import quiet
from sim2real.export import mjcf
from sim2real.simulators import simulator_for

COMPILERS = [
    {},
    {"discardvisual": "true"},
    {"fusestatic": "true"},
    {"angle": "degree", "autolimits": "true"},
    {"settotalmass": "9", "inertiagrouprange": "0 0"},
    {"inertiafromgeom": "true", "boundmass": ".3"},
]
PHYSICAL = ("actuator_", "dof_", "jnt_", "tendon_", "pair_", "qpos", "eq_data", "body_mass")
PHYSICAL += ("body_ipos", "body_pos", "body_invweight0", "geom_size", "geom_pos", "geom_friction")
PHYSICAL += ("geom_solref",)

ARM = """<mujoco><option timestep="0.002"/>
<default><default class="link"><joint axis="0 1 0" damping=".1" range="-90 90"/></default></default>
<worldbody><body name="arm" childclass="link"><joint name="pitch"/>
<geom name="rod" type="capsule" fromto="0 0 0 0 0 -.3" size=".02"/></body></worldbody>
<actuator><position name="servo" joint="pitch" kp="3" dampratio=".5" inheritrange="1"/></actuator>
</mujoco>"""
TETRAHEDRON = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


def physics(model):
    found = {name: getattr(model, name) for name in dir(model) if name.startswith(PHYSICAL)}
    axes = Rotation.from_quat(model.body_iquat, scalar_first=True).as_matrix()
    found["inertia"] = axes * model.body_inertia[:, None] @ axes.transpose(0, 2, 1)
    found["geom_axes"] = Rotation.from_quat(model.geom_quat, scalar_first=True).as_matrix()
    del found["dof_simplenum"]  # only a hint that the inertia is diagonal
    return found | {"gravity": model.opt.gravity}


def motion(model):
    data, rng = mujoco.MjData(model), np.random.default_rng(0)
    for _ in range(20):
        data.ctrl = rng.uniform(0, 0.3, model.nu)
        mujoco.mj_step(model, data)
    assert not data.warning.number.any()
    return np.r_[data.qpos, data.qvel]


def assert_saved_as_simulated(source, share, seed):
    """Vary that share of all that the model offers, together."""
    rng, editor = np.random.default_rng(seed), Mjcf(source).editor
    values = {
        name: np.array([p.nominal * rng.uniform(0.6, 1.5) if 0 < abs(p.nominal) < 1e9 else small])
        for name, (p, *_) in editor.parameters.items()
        if (small := rng.uniform(0.05, 0.2)) and rng.random() < share
    }
    editor.write(batch := Batch(editor.model, 1, 1), np.arange(1), values)
    xml = mjcf.to_xml(source, editor, mjcf.edited_model(editor, values))
    with quiet(), warnings.catch_warnings(action="ignore"):
        plain = mujoco.MjModel.from_xml_string(xml)
    ours, theirs = physics(simulated := batch.get_model(0)), physics(plain)
    assert [k for k in ours if not np.allclose(ours[k], theirs[k], 1e-5, 1e-8)] == []
    assert motion(plain) == pytest.approx(motion(simulated), rel=1e-4, abs=1e-6)
    assert mjcf.differences(simulated, xml) == []
    assert mjcf.differences(editor.model, xml) or not values
    assert "statistic" not in xml and "simple" not in xml


@pytest.mark.parametrize("share", [0.15, 1])
@pytest.mark.parametrize("compiler", COMPILERS, ids=" ".join)
@settings(max_examples=2, phases=[Phase.generate])
@given(seed=st.integers(0, 2**32))
def test_every_offered_parameter_reaches_the_file(compiler, share, seed):
    root = ET.parse(FIXTURES / "zoo.xml").getroot()
    root.find("compiler").attrib.update(compiler)
    assert_saved_as_simulated(ET.tostring(root, "unicode"), share, seed)


@pytest.mark.parametrize("way", ['<compiler alignfree="true"/>', 'align="true"', ""])
def test_free_bodies_loops_and_sprung_joints(way):
    text = f"""<mujoco>{way * ("<" in way)}<worldbody>
    <body name="ball" pos="1 0 0"><freejoint/><geom size=".1"/></body>
    <body name="brick"><freejoint {way * ("<" not in way)}/><site name="s" pos="0 .1 0"/>
      <geom type="box" size=".1 .2 .3" pos=".1 0 0" euler="10 20 30"/></body>
    <frame pos="0 3 0" euler="0 30 0"><replicate count="2" offset="0 1 0"><body name="a">
      <joint name="j" axis="0 1 0" springdamper=".1 1"/><geom size=".1" pos=".3 0 0"/>
    </body></replicate></frame></worldbody>
    <equality><connect body1="a0" body2="a1" anchor=".3 .5 0"/></equality>
    <actuator><motor joint="j0"/></actuator></mujoco>"""
    for seed, share in enumerate([0, 0.2, 0.2, 0.5, 1]):
        assert_saved_as_simulated(text, share, seed)


def make_run(folder, estimate, env=None, name="."):
    """The stored run of an identification, with another env and estimate."""
    if env:
        (folder / "env.py").write_text(f"from sim2real import *\nenv = {env}\n")
    run = shutil.copytree(FIXTURES / "identify-format-1", folder / "run", dirs_exist_ok=True)
    manifest, progress = (json.loads((run / f).read_text()) for f in ("run.json", "progress.json"))
    ranges = {"gravity": {"range": [9, 10]}}
    manifest["study"] |= {"env": name, "parameters": ranges}
    manifest |= {"base": str(folder), "env": fingerprint(load_env(name, folder))}
    progress["parameters"] = {k: {"estimate": x, "low": x, "high": x} for k, x in estimate.items()}
    for file, content in {"run.json": manifest, "progress.json": progress}.items():
        (run / file).write_text(json.dumps(content))
    return run


def arm_run(folder, estimate, model="", fields="rate=50"):
    (folder / "arm.xml").write_text(ARM)
    env = f"Env(dynamics=Mjcf('arm.xml', {model}), steps=20, reward=lambda s: 0, {fields})"
    return make_run(folder, estimate, env)


def assert_moves_as_simulated(file, env, estimate, tolerance=1e-7):
    """Plain MuJoCo on the file, against the simulator under the same random commands."""
    low, high = np.array([(a.low, a.high) for a in env.actions]).T
    commands = np.random.default_rng(0).uniform(low, high, (20, len(low))) * 0.3
    start, simulator = env.draw_starts(1, 0), simulator_for(env, 1, engine="mujoco")
    ours, nominal = (
        simulator.replay(env.domains(values), start, commands[None])[0, 0]
        for values in (estimate, {})
    )
    model = mujoco.MjModel.from_xml_path(str(file))
    model.opt.timestep = env.dt / env.substeps
    data = mujoco.MjData(model)
    data.qpos, data.qvel = np.split(start[0, : model.nq + model.nv], [model.nq])
    for step, command in enumerate(commands, 1):
        data.ctrl = command
        mujoco.mj_step(model, data, env.substeps)
        assert data.qpos == pytest.approx(ours[step, : model.nq], abs=tolerance)
    assert abs(ours - nominal).max() > 1e-3


@pytest.mark.parametrize("delay", [0.002, 0.0451])
def test_patterns_factors_a_bias_and_the_delay_move_the_file_alike(tmp_path, delay):
    estimate = {"body.*.mass_factor": 1.4, "joint.*.{damping,armature}": 0.02}
    estimate |= {"action_delay": delay, "joint.pitch.encoder_bias": 0.1}
    found = export_model(arm_run(tmp_path, estimate), tmp_path / "out.xml")
    assert_moves_as_simulated(found["file"], load_env(tmp_path), estimate)
    assert found["written"]["joint.pitch.armature"] == 0.02 and len(found["written"]) == 5
    assert not found["not_written"] and not found["warnings"] and found["describes_robot"]
    assert ["mj_initCtrlHistory" in line for line in found["left_out"]] == [True, False]
    assert "qpos is what the encoder reads" in found["left_out"][1]


@pytest.mark.parametrize("integrator", ["implicitfast", "RK4"])
def test_the_delay_holds_at_the_envs_shorter_timestep(tmp_path, integrator):
    run = arm_run(tmp_path, estimate := {"action_delay": 0.0133}, fields="rate=50, substeps=30")
    (tmp_path / "arm.xml").write_text(ARM.replace("<option", f'<option integrator="{integrator}"'))
    found = export_model(run, tmp_path / "out.xml")
    assert_moves_as_simulated(found["file"], load_env(tmp_path), estimate, 2e-5)


def test_the_file_keeps_the_users_notation(tmp_path):
    export_model(arm_run(tmp_path, {"joint.pitch.damping": 0.123456789}), tmp_path / "out.xml")
    root = ET.parse(tmp_path / "out.xml").getroot()
    assert root.find(".//default[@class='link']/joint").get("range") == "-90 90"
    assert root.find(".//body/joint").attrib == {"name": "pitch", "damping": "0.123456789"}
    assert set(root.find(".//geom").attrib) == {"name", "type", "fromto", "size"}
    assert root.find(".//geom").get("fromto") and root.find(".//inertial") is None


@pytest.mark.parametrize(
    ("name", "estimate"),
    [
        ("cartpole", {"pole_length": 0.5}),
        ("hopper", {"body.*.mass_factor": 1.3, "geom.*.friction": 0.5}),
    ],
)
def test_bundled_envs_with_a_tie_and_with_inferred_inertias(tmp_path, name, estimate):
    found = export_model(make_run(tmp_path, estimate, name=name), tmp_path / "out.xml")
    assert_moves_as_simulated(found["file"], load_env(name), estimate)
    assert "pole_length" not in found["not_written"] and not found["warnings"]


def test_a_urdf_that_new_converted(tmp_path):
    env = load_env(new_env(tmp_path / "robot", mjcf=FIXTURES / "mimic.urdf", servos=True).parent)
    estimate = {"body.*.mass_factor": 3.0, "joint.*.damping": 0.7}
    found = export_model(make_run(tmp_path, estimate, name="robot"), tmp_path / "out.xml")
    assert_moves_as_simulated(found["file"], env, estimate)


def test_a_gymnasium_env_takes_its_model_back(tmp_path):
    name, estimate = "HalfCheetah-v5", {"body.torso.mass_factor": 2.0, "action_delay": 0.05}
    found = export_model(make_run(tmp_path, estimate, name=f"gym:{name}"), tmp_path / "out.xml")
    with quiet():  # Gymnasium's own file has a deprecated attribute
        old = gymnasium.make(name).unwrapped.model
    new = gymnasium.make(name, xml_file=found["file"]).unwrapped.model
    assert new.body_mass == pytest.approx(old.body_mass * [1, 2, 1, 1, 1, 1, 1, 1])
    assert found["not_written"] == {"action_delay": 0.05} and not new.actuator_delay.any()


@pytest.mark.parametrize("out", ["out.xml", "model/out.xml", "far/away/out.xml", "link/out.xml"])
def test_includes_attachments_and_assets_are_found_from_anywhere(tmp_path, monkeypatch, out):
    home = tmp_path / "project"
    files = {
        "scene.xml": """<mujoco><compiler meshdir="meshes" texturedir="pictures"/>
            <include file="parts/robot.xml"/>
            <asset><texture name="t" type="2d" file="t.png"/><mesh file="a.obj"/>
            <texture name="c" fileleft="t.png"/><model name="tool" file="tool/tool.xml"/></asset>
            <worldbody><geom type="mesh" mesh="a" pos="2 0 0"/>
            <attach model="tool" body="b" prefix="tool_"/></worldbody></mujoco>""",
        "parts/robot.xml": ARM.replace(
            "<worldbody>", '<asset><mesh file="b.obj"/></asset><worldbody>'
        ),
        "tool/tool.xml": """<mujoco><compiler meshdir="meshes" inertiafromgeom="true"/>
            <asset><mesh file="a.obj"/></asset><worldbody><body name="b" pos="1 0 0"><joint/>
            <geom type="mesh" mesh="a"/></body></worldbody></mujoco>""",
        "meshes/a.obj": TETRAHEDRON,
        "parts/b.obj": TETRAHEDRON.replace(".1", ".2"),
        "tool/meshes/a.obj": TETRAHEDRON.replace(".1", ".3"),
        "pictures/t.png": "",
    }
    for name, text in files.items():
        (home / "model" / name).parent.mkdir(parents=True, exist_ok=True)
        (home / "model" / name).write_text(text)
    Image.new("RGB", (4, 4), "red").save(home / "model/pictures/t.png")
    (tmp_path / "elsewhere").mkdir()
    (home / "link").symlink_to(tmp_path / "elsewhere")
    env = "Env(dynamics=Mjcf('model/scene.xml'), rate=50, steps=20, reward=lambda s: 0)"
    run = make_run(home, {"body.*.mass_factor": 2.0}, env)
    old = mujoco.MjModel.from_xml_path(str(home / "model/scene.xml"))
    monkeypatch.chdir(home)
    assert not export_model(run, out)["warnings"]
    monkeypatch.chdir(tmp_path)
    if out in ("out.xml", "model/out.xml"):  # the assets are inside its folder, and can move along
        home = home.rename(tmp_path / "moved")
    new = mujoco.MjModel.from_xml_path(str(home / out))
    assert new.body_mass == pytest.approx(2 * old.body_mass)
    assert (new.mesh_vert == old.mesh_vert).all() and (new.tex_data == old.tex_data).all()
    assert new.names == old.names


def test_a_model_given_as_text_finds_its_mesh_behind_a_link(tmp_path, monkeypatch):
    (tmp_path / "store").mkdir()
    (tmp_path / "store/a.obj").write_text(TETRAHEDRON)
    (tmp_path / "meshes").symlink_to("store")
    monkeypatch.chdir(tmp_path)
    text = ARM.replace("<option", '<asset><mesh file="meshes/a.obj"/></asset><option')
    env = f"Env(dynamics=Mjcf({text!r}), rate=50, steps=20, reward=lambda s: 0)"
    export_model(make_run(tmp_path, {"body.arm.mass": 2.0}, env), "far/out.xml")
    monkeypatch.chdir("far")
    model = mujoco.MjModel.from_xml_path("out.xml")
    assert (model.nmeshvert, model.body_mass[1]) == (4, 2)


def test_it_says_what_mjcf_cannot_hold(tmp_path):
    estimate = {"action_delay": 0.01, "pitch_pos_noise": 0.002, "boost": 1.5, "load": 2.0}
    model = "law=lambda s, p: p.boost * s.servo, tie=lambda p: {'body.arm.mass': p.load}"
    fields = "rate=30, parameters=[Parameter('boost', 1), Parameter('load', 1)]"
    found = export_model(arm_run(tmp_path, estimate, model, fields), tmp_path / "out.xml")
    assert found["written"] == {"body.arm.mass": 2.0}
    assert found["not_written"] == {k: x for k, x in estimate.items() if k != "load"}
    comment = " ".join((tmp_path / "out.xml").read_text().partition("-->")[0].split())
    for words in ("action_delay = 0.01 s", "noise = 0.002 rad", "boost = 1.5", "law", "timestep"):
        assert any(words in line for line in found["left_out"]) and words in comment
    assert not mujoco.MjModel.from_xml_path(found["file"]).actuator_delay.any()


def test_a_delay_under_one_timestep_is_left_out(tmp_path):
    found = export_model(arm_run(tmp_path, {"action_delay": 0.0005}), tmp_path / "out.xml")
    assert found["not_written"] == {"action_delay": 0.0005} and "0.002 s" in found["left_out"][0]
    assert not mujoco.MjModel.from_xml_path(found["file"]).actuator_delay.any()


def test_a_name_cannot_break_out_of_the_comment(tmp_path):
    run = arm_run(tmp_path, {"body.*.mass": 2.0})
    (tmp_path / "arm.xml").write_text(ARM.replace('"arm"', '"a---&gt;b"'))
    found = export_model(run, tmp_path / "out.xml")
    assert ET.parse(found["file"]).find(".//body").get("name") == "a--->b"
    assert "The env has changed since the run, in: model" in found["warnings"][0]


def test_only_an_unedited_export_that_is_not_the_model_is_replaced(tmp_path):
    run, out = arm_run(tmp_path, {"body.arm.mass": 2.0}), tmp_path / "out.xml"
    export_model(run, out)
    export_model(run, out)
    (tmp_path / "other.xml").write_text(ARM)
    (tmp_path / "edited.xml").write_text(out.read_text().replace("pitch", "roll"))
    (tmp_path / "alias.xml").symlink_to("arm.xml")
    shutil.copy(out, tmp_path / "arm.xml")
    before = {file: file.read_bytes() for file in tmp_path.glob("*.*")}
    causes = {"arm.xml": "own model", "alias.xml": "own model", "other.xml": "no earlier export"}
    for name, cause in (causes | {"edited.xml": "edited", "new.mjb": "must end in"}).items():
        with pytest.raises(InputError, match=cause):
            export_model(run, tmp_path / name)
    assert {file: file.read_bytes() for file in tmp_path.glob("*.*")} == before
    export_model(run, out)  # from a model that is itself an export
    assert out.read_text().count("sim2real export") == 1


def test_a_stored_run_of_bayrn_warns_that_it_only_trained_on_the_values(tmp_path):
    found = export_model(FIXTURES / "mjcf-format-1", tmp_path / "out.xml")
    model = mujoco.MjModel.from_xml_path(found["file"])
    assert (model.body_mass[1], model.dof_damping[0]) == pytest.approx((2.158154837, 0.940877265))
    assert not found["describes_robot"] and "need not describe" in found["warnings"][0]


@pytest.mark.parametrize(
    ("run", "cause"),
    [("identify", "are equations"), ("compare", "one of its runs"), ("robot", "only holds logs")],
)
def test_a_run_without_a_model_or_an_estimate_is_refused(tmp_path, run, cause):
    with pytest.raises(InputError, match=cause):
        export_model(FIXTURES / f"{run}-format-1", tmp_path / "out.xml")
    assert not list(tmp_path.iterdir())


MOTOR_ARM = """<mujoco><compiler autolimits="false"/><option timestep="0.002"/>
<default><default class="drive"><motor gear="3" ctrllimited="true" ctrlrange="-.1 .1"/></default>
</default><worldbody><body><joint name="a" axis="0 1 0" limited="true" range="-170 170"/>
<geom type="capsule" fromto="0 0 0 0 0 -.3" size=".02"/>
<body pos="0 0 -.3"><joint name="b" axis="0 1 0" limited="true" range="-170 170"/>
<geom size=".04" pos="0 0 -.1"/></body></body></worldbody>
<actuator><motor class="drive" joint="a"/><motor class="drive" joint="b"/></actuator>
<keyframe><key qpos=".3 .4" ctrl=".05 .05"/></keyframe></mujoco>"""
BUS = (
    "BusServo(kp=5, kd=.1, voltage=7, torque_constant=1.2, resistance=3, armature=.03, damping=.1)"
)
PD = "PdMotor(kp=4, kd=.2, max_torque=1, max_speed=1e9)"


def servo_export(folder, actuators, estimate):
    (folder / "arm.xml").write_text(MOTOR_ARM)
    model = f"Mjcf('arm.xml', actuators={actuators})"
    env = f"Env(dynamics={model}, rate=50, steps=20, reward=lambda s: 0)"
    run = make_run(folder, estimate, f"None\nfrom sim2real.actuators import *\nenv = {env}")
    return export_model(run, folder / "out.xml")


@pytest.mark.parametrize(
    ("model", "estimate"),
    [
        (BUS, {"servo.*.torque_constant": 0.9, "servo.*.friction": 0.05, "servo.b.kp": 2.0}),
        (PD, {"servo.*.max_torque": 0.6, "servo.a.kp": 2.0, "action_delay": 0.01}),
    ],
    ids=["bus", "pd"],
)
def test_actuator_models_become_position_actuators_that_move_alike(tmp_path, model, estimate):
    found = servo_export(tmp_path, model, estimate)
    # MuJoCo integrates a joint's damping implicitly, and the model's back-EMF is explicit.
    tolerance = 3e-3 if model == BUS else 1e-7
    assert_moves_as_simulated(found["file"], load_env(tmp_path), estimate, tolerance)
    assert not found["warnings"] and not {"servo.a.kp", "action_delay"} & {*found["not_written"]}
    plain = mujoco.MjModel.from_xml_path(found["file"])
    assert plain.key_ctrl.tolist() == [[0.3, 0.4]]
    rows = export_distribution(tmp_path / "run", tmp_path / "out.json")["resolved_samples"]
    assert rows["joint.a.damping"] == pytest.approx(plain.dof_damping[:1])
    assert rows["actuator.a.kp"] == pytest.approx(plain.actuator_gainprm[:1, 0])


def test_what_an_export_lacks_of_a_servo_is_said_briefly(tmp_path):
    varying = BUS.replace("kp=5", "kp=lambda s: 5 + s.b_pos")
    found = servo_export(tmp_path, f"dict(a={BUS}, b={varying})", {"servo.*.stiction": 0.02})
    said = " ".join(found["left_out"])
    assert "models of b. The file takes torques" in said and "servo.*.stiction = 0.02 N m" in said
    assert "servo.b.voltage" in said and "servo.a." not in said
    assert found["written"]["actuator.a.force_limit"] == pytest.approx(7 * 1.2 / 3)


def test_an_export_has_the_contacts_and_the_timestep_that_training_left_out(tmp_path):
    xml = """<mujoco><option timestep="0.001"/><worldbody><geom type="plane" size="1 1 1"/>
    <body name="box" pos="0 0 0.3"><joint name="lift" type="slide" axis="0 0 1"/>
    <geom name="foot" size="0.05"/><geom name="belly" size="0.2"/></body></worldbody>
    <actuator><motor joint="lift" ctrlrange="-1 1"/></actuator></mujoco>"""
    model = f"Mjcf({xml!r}, contacts=['foot'], timestep=0.005)"
    task = "rate=50, steps=20, reward=lambda s: 0, pushes=[Push('lift_vel', 1, every=1)]"
    estimate = {"body.box.mass": 3.0, "geom.f*.friction": 0.4}
    run = make_run(tmp_path, estimate, f"Env(dynamics={model}, {task})")
    found = export_model(run, tmp_path / "out.xml")
    data = mujoco.MjData(plain := mujoco.MjModel.from_xml_path(found["file"]))
    mujoco.mj_step(plain, data, 1000)
    assert (data.time, data.qpos[0]) == pytest.approx((1, -0.1), abs=2e-3)  # on its belly
    assert (plain.body("box").mass[0], plain.geom("foot").friction[0]) == pytest.approx((3, 0.4))
    assert "The pushes: push.lift_vel = 1 m/s." in found["left_out"] and not found["warnings"]
