"""Every parameter that a model offers, against MuJoCo's compiler on the text with that value."""

import xml.etree.ElementTree as ET

import mujoco
import numpy as np
import pytest
from helpers import FIXTURES
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from mujoco.batch import Batch
from scipy.spatial.transform import Rotation

from sim2real import Mjcf
from sim2real.env.mjcf.model import load

COMPILERS = [
    {},
    {"discardvisual": "true"},
    {"fusestatic": "true"},
    {"settotalmass": "9", "inertiagrouprange": "0 0"},
    {"inertiafromgeom": "true", "boundmass": ".3"},
]

PHYSICAL = ("actuator_", "dof_", "jnt_", "tendon_", "pair_", "qpos", "body_mass", "body_ipos")
PHYSICAL += ("body_invweight0", "geom_size", "geom_pos", "geom_friction", "geom_rbound")
PHYSICAL += ("geom_solref", "geom_sameframe")


def numbers(element, key, default):
    values = [float(x) for x in element.get(key, "").split()]
    return np.array(values + list(default[len(values) :]), float)


def put(element, **attributes):
    for key, values in attributes.items():
        element.set(key, " ".join(map(repr, np.atleast_1d(values).astype(float).tolist())))


def write_actuator(element, attribute, value, nominal):
    """Set one attribute of a shortcut, or scale the gains of a servo."""
    if attribute == "force_limit":
        if element.tag == "dcmotor":
            return put(element, saturation=value)
        return put(element, forcerange=[0 if element.tag == "orientation" else -value, value])
    if element.tag == "general" and attribute != "gear":
        scale = value / nominal * np.ones(3)
        scale[{"kp": [2], "kv": [0, 1]}.get(attribute, [])] = 1
        gain, bias = (numbers(element, key, []) for key in ("gainprm", "biasprm"))
        return put(element, gainprm=gain * scale[0], biasprm=bias * scale)
    if "controller" in element.attrib and attribute in ("gain", "kp", "ki", "kv"):
        scale = [value / nominal if attribute in ("gain", k) else 1 for k in ("kp", "ki", "kv")]
        return put(element, controller=numbers(element, "controller", []) * scale)
    if element.tag == "cylinder" and attribute != "gear":
        return put(element, **{"area": value} if attribute == "gain" else {"bias": [0, 0, -value]})
    if attribute == "gain" and element.tag == "motor":
        element.tag, attribute = "general", "gainprm"
    elif attribute == "gain" and element.tag != "adhesion":
        powers = {"kp": 1, "ki": 1, "kv": 1, "dampratio": 0.5}
        present = powers.keys() & element.attrib.keys()
        return put(element, **{k: float(element.get(k)) * value ** powers[k] for k in present})
    elif attribute == "kv":
        element.attrib.pop("dampratio", None)
    return put(element, **{attribute: value})


def write(root, name, value, nominal):
    """Say in the text what the parameter says."""
    if name == "gravity":
        return put(root.find("option"), gravity=[0, 0, -value])
    kind, label, attribute = name.split(".")
    place = {"actuator": "actuator/*", "tendon": "tendon/*"}.get(kind, f".//{kind}")
    element = root.find(f"{place}[@name='{label}']")
    if kind == "actuator":
        write_actuator(element, attribute, value, nominal)
    elif attribute.startswith("size"):
        size = numbers(element, "size", [0, 0, 0])
        size[int(attribute[5:] or 0)] = value
        put(element, size=size)
    elif attribute == "friction":
        put(element, friction=[value] * (2 if kind == "pair" else 1))
    elif attribute == "softness":
        put(element, solref=[value])
    elif attribute == "slope":  # where the plane's x axis rises towards its normal
        level = mujoco.MjModel.from_xml_string(
            f"<mujoco><worldbody>{ET.tostring(element, 'unicode')}</worldbody></mujoco>"
        )
        x, y, z = Rotation.from_quat(level.geom_quat[0], scalar_first=True).as_matrix().T
        element.attrib.pop("zaxis", None)
        put(element, xyaxes=[*(np.cos(value) * x + np.sin(value) * z), *y])
    elif attribute == "length":
        put(element, range=[numbers(element, "range", [])[0], value])
    elif attribute == "offset":
        put(element, ref=numbers(element, "ref", [0]) + value)
    elif attribute == "encoder_bias":
        put(element, **{k: numbers(element, k, [0]) + value for k in ("ref", "springref", "range")})
        for tendon in root.findall(f"tendon/fixed/joint[@joint='{label}']/.."):
            shift = value * float(tendon.find(f"joint[@joint='{label}']").get("coef"))
            present = {"range", "springlength"} & tendon.attrib.keys()
            put(tendon, **{key: numbers(tendon, key, []) + shift for key in present})
    else:
        put(element, **{attribute: value})


def with_inertial(text, name, value, nominal):
    """The model with each body's inertia written out, and one of them changed."""
    spec, model = load(text)
    spec.compiler.inertiafromgeom, spec.compiler.settotalmass = False, -1
    spec.compiler.boundmass = 0
    _, label, attribute = name.split(".")
    for body in spec.bodies[1:]:
        own = model.body(body.name)
        body.explicitinertial, body.fullinertia[0], body.ialt.type = True, np.nan, 0
        body.mass, body.inertia = own.mass[0], own.inertia
        body.ipos, body.iquat = own.ipos, own.iquat
    body = spec.body(label)
    if attribute.startswith("com"):
        body.ipos["xyz".index(attribute[-1])] = value
    else:
        body.inertia *= value / nominal
        body.mass *= value / nominal if attribute == "mass" else 1
    return spec.compile()


def physics(model):
    found = {name: getattr(model, name) for name in dir(model) if name.startswith(PHYSICAL)}
    axes = Rotation.from_quat(model.body_iquat, scalar_first=True).as_matrix()
    found["inertia"] = axes * model.body_inertia[:, None] @ axes.transpose(0, 2, 1)
    found["geom_axes"] = Rotation.from_quat(model.geom_quat, scalar_first=True).as_matrix()
    # The edits leave the limits of commands alone, since those are the env's actions'.
    del found["actuator_ctrlrange"]
    del found["dof_simplenum"]  # only a hint that the inertia is diagonal
    return found | {"gravity": model.opt.gravity}


@pytest.mark.parametrize("compiler", COMPILERS, ids=" ".join)
@settings(max_examples=1, deadline=None, derandomize=True, phases=[Phase.generate])
@given(seed=st.integers(0, 2**32))
def test_each_offered_parameter_gives_the_recompiled_model(compiler, seed):
    rng, root = np.random.default_rng(seed), ET.parse(FIXTURES / "zoo.xml").getroot()
    root.find("compiler").attrib.update(compiler)
    text = ET.tostring(root, "unicode")
    mjcf = Mjcf(text)
    batch, wrong = Batch(mjcf.model, 1, 1), {}
    for name, (parameter, kind, *_) in mjcf.editor.parameters.items():
        if compiler and kind not in ("geom", "body"):
            continue
        nominal = parameter.nominal
        value = (
            nominal * rng.uniform(0.6, 1.5) if 0 < abs(nominal) < 1e9 else rng.uniform(0.05, 0.2)
        )
        mjcf.editor.write(batch, np.arange(1), {name: np.array([value])})
        if kind == "body":
            fresh = with_inertial(text, name, value, nominal)
        else:
            write(edited := ET.fromstring(text), name, value, nominal)
            fresh = load(ET.tostring(edited, "unicode"))[1]
        ours, theirs = physics(batch.get_model(0)), physics(fresh)
        if apart := [k for k in ours if not np.allclose(ours[k], theirs[k], 1e-5, 1e-8)]:
            wrong[name] = apart
    assert not wrong, str(wrong)


def test_what_the_text_cannot_set_is_not_offered():
    offered = set(Mjcf(FIXTURES / "zoo.xml").editor.parameters)
    assert not offered & {
        *("geom.rod.size_1", "geom.beam.size_2", "geom.fitted.size", "tendon.belt.armature"),
        *("actuator.flexor.gear", "actuator.brake.gain", "actuator.smart.resistance"),
        *("geom.wall.softness", "geom.paint.softness", "geom.rod.slope"),
    }
    assert offered >= {
        *("geom.rod.size", "actuator.extensor.gear", "actuator.brake.kv", "actuator.pid.ki"),
        *("actuator.dc.motorconst", "actuator.smart.kp", "actuator.turn.force_limit"),
        *("actuator.flexor.scale", "actuator.extensor.force", "tendon.track.armature"),
        *("geom.floor.softness", "pair.rub.softness", "geom.floor.slope", "geom.wall.slope"),
    }


@pytest.mark.parametrize("option", ["discardvisual", "fusestatic"])
def test_loading_leaves_the_masses_as_mujoco_compiles_them(option):
    text = (FIXTURES / "zoo.xml").read_text().replace("<compiler", f'<compiler {option}="true"')
    plain, loaded = mujoco.MjModel.from_xml_string(text), Mjcf(text).model
    assert loaded.body_mass.tolist() == plain.body_mass.tolist()
    assert loaded.body_inertia == pytest.approx(plain.body_inertia)


def test_an_attached_model_keeps_its_own_rule_for_inertia(tmp_path):
    (tmp_path / "part.xml").write_text(
        """<mujoco><compiler inertiafromgeom="true"/><worldbody><body name="b"><joint/>
        <inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/><geom size=".1"/></body></worldbody>
        </mujoco>"""
    )
    (tmp_path / "whole.xml").write_text(
        """<mujoco><asset><model name="part" file="part.xml"/></asset>
        <worldbody><attach model="part" body="b" prefix="p_"/></worldbody></mujoco>"""
    )
    assert Mjcf(tmp_path / "whole.xml").model.body_mass[1] == pytest.approx(4 / 3 * np.pi)
