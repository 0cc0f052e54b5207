"""An edited model against the same MJCF with that value written in, compiled and stepped alone."""

import xml.etree.ElementTree as ET

import mujoco
import numpy as np
import pytest
from helpers import FIXTURES, mjcf_env

from sim2real.simulators import simulator_for

FOLDER = FIXTURES / "everything"
COMMANDS = np.sin(np.arange(200)[:, None] / 20 + np.arange(5))

# The parameters' values, then the element, the attribute and the text that say the same.
CASES = [
    ({"gravity": 5}, "option", {"gravity": "0 0 -5"}),
    ({"body.arm.mass": 2}, "*/*/inertial", {"mass": "2", "diaginertia": ".02 .04 .04"}),
    ({"body.arm.inertia": 0.06}, "*/*/inertial", {"diaginertia": ".03 .06 .06"}),
    ({"body.arm.com_x": 0.2, "body.arm.com_y": 0.1}, "*/*/inertial", {"pos": ".2 .1 0"}),
    ({"body.bob.mass_factor": 3}, "geom bob", {"density": "3000"}),
    ({"body.puck.mass_factor": 3}, "geom puck", {"density": "3000"}),
    ({"geom.ball.size": 0.08}, "geom ball", {"size": ".08"}),
    ({"geom.puck.size": 0.04}, "geom puck", {"size": ".04"}),
    ({"geom.rod.size": 0.03, "geom.rod.size_1": 0.15}, "geom rod", {"size": ".03 .15"}),
    ({"geom.block.size_2": 0.08}, "geom block", {"size": ".02 .03 .08"}),
    ({"geom.egg.size*_factor": 2}, "geom egg", {"size": ".04 .06 .08"}),
    ({"geom.tin.size": 0.04}, "geom tin", {"size": ".04 .03"}),
    ({"geom.ball.friction": 0.9}, "geom ball", {"friction": ".9"}),
    ({"geom.floor.friction": 0.8}, "geom floor", {"friction": ".8"}),
    ({"pair.rub.friction": 0.1}, "pair rub", {"friction": ".1 .1"}),
    ({"geom.floor.softness": 0.05}, "geom floor", {"solref": ".05"}),
    ({"pair.rub.softness": 0.05}, "pair rub", {"solref": ".05"}),
    ({"geom.floor.slope": -0.1}, "geom floor", {"euler": "0 .1 0"}),
    ({"joint.shoulder.damping": 0.5}, "joint shoulder", {"damping": ".5"}),
    ({"joint.swivel.damping": 0.001}, "joint swivel", {"damping": ".001"}),
    ({"joint.puck_x.damping": 3}, "joint puck_x", {"damping": "3"}),
    ({"joint.wrist.armature": 0.05}, "joint wrist", {"armature": ".05"}),
    ({"joint.wrist.frictionloss": 0.3}, "joint wrist", {"frictionloss": ".3"}),
    ({"joint.wrist.stiffness": 2}, "joint wrist", {"stiffness": "2"}),
    ({"joint.shoulder.offset": 0.05}, "joint shoulder", {"ref": ".15"}),
    (
        {"joint.shoulder.encoder_bias": 0.05},
        "joint shoulder",
        {"ref": ".15", "springref": ".05", "range": "-.95 1.05"},
    ),
    ({"tendon.rope.length": 0.39}, "spatial rope", {"range": "0 .39"}),
    ({"tendon.rope.stiffness": 30}, "spatial rope", {"stiffness": "30"}),
    ({"tendon.rope.frictionloss": 0.5}, "spatial rope", {"frictionloss": ".5"}),
    ({"tendon.rope.armature": 0.5}, "spatial rope", {"armature": ".5"}),
    ({"tendon.rope.damping": 3}, "spatial rope", {"damping": "3"}),
    ({"actuator.motor.gear": 3}, "motor motor", {"gear": "3"}),
    ({"actuator.motor.force_limit": 0.2}, "motor motor", {"forcerange": "-.2 .2"}),
    ({"actuator.servo.force_limit": 0.2}, "position servo", {"forcerange": "-.2 .2"}),
    ({"actuator.servo.kp": 6}, "position servo", {"kp": "6"}),
    ({"actuator.servo.kv": 0.3}, "position servo", {"kv": ".3"}),
    ({"actuator.servo.gain": 2, "actuator.servo.kp": 4}, "position servo", {"kp": "8", "kv": ".2"}),
    ({"actuator.tuned.kp": 8}, "position tuned", {"kp": "8"}),
    ({"actuator.tuned.gear": 2}, "position tuned", {"gear": "2"}),
    ({"actuator.speed.kv": 5}, "velocity speed", {"kv": "5"}),
    ({"actuator.dc.gain": 1.5}, "general dc", {"gainprm": "1.5"}),
    ({"actuator.dc.kv": 0.4}, "general dc", {"biasprm": "0 0 -.4"}),
]


@pytest.fixture(scope="module")
def env():
    return mjcf_env(FOLDER / "robot.xml")


@pytest.fixture(scope="module")
def start(env):
    moving = {"ball_vx": 1.0, "puck_x_vel": 1.0, "swivel_wx": 1.0}
    return env.draw_starts(1, 0) + np.array([moving.get(s.name, 0) for s in env.states])


def compiled(start, place=None, attributes=None):
    root = ET.parse(FOLDER / "robot.xml").getroot()
    root.remove(root.find("include"))
    root.extend(ET.parse(FOLDER / "parts/ball.xml").getroot())
    root.find("compiler").set("meshdir", str(FOLDER / "meshes"))
    if place:
        tag, _, name = place.partition(" ")
        root.find(f".//{tag}[@name='{name}']" if name else tag).attrib.update(attributes)
    model = mujoco.MjModel.from_xml_string(ET.tostring(root, "unicode"))
    data, rows = mujoco.MjData(model), []
    data.qpos, data.qvel, data.act = np.split(start[0], [model.nq, model.nq + model.nv])
    for data.ctrl[:] in COMMANDS:
        mujoco.mj_step(model, data)
        rows.append(np.r_[data.qpos, data.qvel, data.act])
    return np.array(rows)


@pytest.fixture(scope="module")
def edited(env, start):
    """All cases in one batch, so that the last simulation has every field edited to no effect."""
    domains = np.vstack([*(env.domains(values) for values, *_ in CASES), env.domains()])
    return simulator_for(env).replay(domains, start, COMMANDS[None])[:, 0, 1:]


@pytest.mark.parametrize("index", range(len(CASES)), ids=[" ".join(case[0]) for case in CASES])
def test_an_edit_is_like_compiling_afresh(index, edited, start):
    assert np.abs(edited[index] - edited[-1]).max() > 1e-3
    assert edited[index] == pytest.approx(compiled(start, *CASES[index][1:]), abs=2e-5)


def test_nominal_values_change_nothing(env, edited, start):
    assert edited[-1] == pytest.approx(compiled(start), abs=1e-9)
    alone = simulator_for(env).replay(env.domains(), start, COMMANDS[None])[0, 0, 1:]
    assert edited[-1].tolist() == alone.tolist()


def test_every_kind_of_parameter_has_a_case(env):
    def kind(name):
        element, _, rest = name.removesuffix("_factor").partition(".")
        return element, rest.partition(".")[2].rstrip("_xyz12*")

    assert {kind(p.name) for p in env.parameters} == {kind(n) for case in CASES for n in case[0]}
