"""From a URDF file to the text of an MJCF, with a note on everything that had to be assumed."""

from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

from sim2real.env.mjcf.model import compiling
from sim2real.env.urdf import document, inertials, meshes, mounting
from sim2real.env.urdf.actuators import add_actuators
from sim2real.env.urdf.document import MOVING, attribute, notes_on, number
from sim2real.errors import InputError, require, unknown

BASES = ("fixed", "floating")


@dataclass(frozen=True)
class Conversion:
    """`xml` expects `meshes` in the folder `meshes/` beside it.

    `speeds` holds the velocity limits by joint, in rad/s or m/s, which an MJCF has no place for.
    """

    xml: str
    meshes: dict[str, bytes]
    speeds: dict[str, float]
    assumptions: list[str]


def convert(
    file: Path, base: str | None = None, servos: bool = False, walks: bool = False
) -> Conversion:
    """The MJCF of a URDF, with actuators and the keyframe "home".

    `base` is "fixed" or "floating". By default it floats if the robot has legs or a floating joint.
    With `servos`, joints that the URDF commands by effort get position servos like the others.
    If it `walks`, all get motors, and the feet and the standing pose are left to the caller.
    """
    require(base in (None, *BASES), unknown("base", str(base), BASES))
    robot = document.read(file)
    with compiling(file, "Mend the URDF."):
        try:
            document.check_tree(robot)
            document.check_values(robot)
            return _convert(robot, file, base, servos, walks)
        except InputError as error:
            raise InputError(f"{file}: {error}") from None


def _convert(robot: Element, file: Path, base: str | None, servos: bool, walks: bool) -> Conversion:
    import mujoco

    files, about_meshes = meshes.collect(robot, file)
    about_joints = _repair_joints(robot, fixed=base == "fixed")
    floating, about_base = _choose_base(robot, files, base)
    notes = [about_base, *about_joints, *about_meshes, *inertials.repair(robot, floating)]
    spec = _parse(robot, files)
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    for equality in spec.equalities:  # gears and linkages are as stiff as the step allows
        equality.solref[0], equality.solimp[:2] = 2.5 * spec.option.timestep, (0.99, 0.999)
    about_pose = mounting.add_floating_base(spec) if floating else []
    about_pose += mounting.add_start_pose(spec)
    notes += [] if walks else about_pose
    notes += add_actuators(spec, robot, servos, walks)
    notes += mounting.exclude_overlaps(spec)
    model = spec.compile()
    spec.key("home").ctrl = [
        model.key_qpos[0, model.jnt_qposadr[joint]] if model.actuator_biastype[actuator] else 0.0
        for actuator, joint in enumerate(model.actuator_trnid[:, 0])
    ]
    spec.meshdir = "meshes" if files else ""
    spec.assets = {f"meshes/{name}": data for name, data in files.items()}
    speeds = {j.attrib["name"]: number(j, "limit", "velocity") for j in robot.findall("joint")}
    return Conversion(readable(spec), files, {k: v for k, v in speeds.items() if v > 0}, notes)


def readable(spec: Any) -> str:
    """Its XML, with <position> and <motor> where MuJoCo writes the raw terms of <general>."""
    root = fromstring(spec.to_xml())
    for element, actuator in zip(root.findall("actuator/general"), spec.actuators, strict=True):
        kept = {key: element.attrib[key] for key in ("name", "joint", "ctrlrange", "forcerange")}
        element.tag, element.attrib = "motor", kept
        if int(actuator.biastype):
            element.tag = "position"
            element.attrib |= {"kp": f"{actuator.gainprm[0]:g}", "kv": f"{-actuator.biasprm[2]:g}"}
    return tostring(root, "unicode") + "\n"


def _repair_joints(robot: Element, fixed: bool) -> list[str]:
    """Drop the limits and mimics that mean nothing. Returns notes on those, and on the mimics."""
    joints = {joint.attrib["name"]: joint for joint in robot.findall("joint")}
    moving = [name for name, joint in joints.items() if joint.get("type") in MOVING]
    tied, endless = [], []
    for name, joint in joints.items():
        if fixed and joint.get("type") == "floating":
            joint.set("type", "fixed")
        if name in moving and attribute(joint, "mimic", "joint") in moving:
            tied.append(name)
        else:
            joint[:] = [child for child in joint if child.tag != "mimic"]
        low, high = number(joint, "limit", "lower"), number(joint, "limit", "upper")
        if name not in moving:
            continue
        bounded = joint.get("type") != "continuous"
        require(low <= high or not bounded, f"the lower limit of {name!r} is above the upper one.")
        endless += [name] * (bounded and low == high)
        for limit in joint.findall("limit"):
            limit.attrib = {k: v for k, v in limit.items() if k in ("velocity", "effort")}
            if bounded and low < high:
                limit.attrib |= {"lower": repr(low), "upper": repr(high)}
    notes = {
        "The mimic joints {} follow their leaders by equality constraints, with no actuator.": tied,
        "The joints {} give no range, and are taken to have no end stops.": endless,
    }
    return notes_on(notes)


def _choose_base(robot: Element, files: dict[str, bytes], base: str | None) -> tuple[bool, str]:
    """Whether the base floats, and a note that says so."""
    floating, reason = base == "floating", ""
    if base is None and robot.find("joint[@type='floating']") is not None:
        floating, reason = True, ", since the URDF has a floating joint"
    elif base is None and robot.find("link[@name='world']") is None:
        trial = deepcopy(robot)
        inertials.repair(trial, floating=False)
        floating = mounting.has_legs(_parse(trial, files).compile())
        reason = ", since the robot seems to have legs" * floating
    state = "floats above a floor" if floating else "is fixed, with no floor"
    remedy = f" Otherwise give --base {BASES[not floating]}." * (base is None)
    return floating, f"The base {state}{reason}.{remedy}"


def _parse(robot: Element, files: dict[str, bytes]) -> Any:
    """MuJoCo's spec, with a body for every link."""
    from mujoco import MjSpec

    bare = Element("robot", name=robot.get("name", "robot"))
    bare.extend(part for part in robot if part.tag in ("link", "joint", "material"))
    taken = set()
    for shape in [*bare.findall("link/collision[@name]"), *bare.findall("link/visual[@name]")]:
        if (name := shape.attrib["name"]) in taken:  # MuJoCo would print a warning
            del shape.attrib["name"]
        taken.add(name)
    extension = SubElement(bare, "mujoco")
    SubElement(extension, "compiler", fusestatic="false", discardvisual="false")
    extension.extend(robot.findall("mujoco/option"))
    return MjSpec.from_string(tostring(bare, "unicode"), assets=files)
