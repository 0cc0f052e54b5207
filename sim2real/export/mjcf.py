"""A user's MJCF with parameter values written in, as text that plain MuJoCo loads.

The values go through the `ModelEditor` that the simulators use. MuJoCo then copies the edited
model back into the file's `MjSpec`, and saves that in the notation in which it was written.
"""

import xml.etree.ElementTree as ET
from collections.abc import Mapping
from copy import copy
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

from sim2real.domain.space import Array
from sim2real.env.mjcf.edits import ModelEditor
from sim2real.env.mjcf.model import compiling, parse, quiet
from sim2real.env.mjcf.pairs import PLANE

_INFERENCE = {
    "inertiafromgeom": 2, "settotalmass": -1, "boundmass": 0, "boundinertia": 0,
    "balanceinertia": False,
}  # fmt: skip
"""The compiler's settings that overrule an `<inertial>`, at their defaults."""

_STATISTICS = ("meaninertia", "meanmass", "meansize", "extent", "center")
"""What is left to the compiler, unless the user gave it."""

_PHYSICAL = (
    "qpos", "body_mass", "body_pos", "body_ipos", "body_gravcomp", "jnt_", "dof_", "tendon_",
    "actuator_", "pair_", "geom_size", "geom_pos", "geom_friction", "geom_con", "geom_sol",
)  # fmt: skip
_IGNORED = ("dof_simplenum", "dof_Madr", "actuator_delay", "actuator_history")
"""The starts of the names of the fields that `differences` compares, and those that it does not."""


def edited_model(editor: ModelEditor, values: Mapping[str, Array]) -> Any:
    """The `MjModel` that a simulation has at these `values`, each of shape (1,)."""
    from mujoco.batch import Batch

    with quiet():
        batch = Batch(editor.model, 1, 1)
        editor.write(batch, np.arange(1), values)
        return batch.get_model(0)


def to_xml(
    source: Path | str, editor: ModelEditor, model: Any, delay: float = 0.0, timestep: float = 0.0
) -> str:
    """The text of a file or of XML text, changed so that it compiles to an edited `model`.

    Includes and attached models are merged in, and assets get absolute paths.

    Args:
        source: What `editor` was made from.
        editor: The editor that `model` came from.
        model: The result of `edited_model`.
        delay: Of every control, in s. It is 0, or at least the model's timestep.
        timestep: The one at which the delay was simulated, in s.

    Raises:
        InputError: If MuJoCo refuses one of the values.
    """
    with compiling("the model with the estimate", "Export the distribution instead."):
        spec, written = editor.spec.copy(), parse(source)
        compiled = spec.compile()
        _free_inertias(spec, compiled)
        _copy_back(spec, model)
        _locate_assets(spec, compiled)  # not sooner: paths count towards a model's structure
        written.compile()  # which may fuse bodies and discard geoms
        # Undo what `load` did for the simulators' sake.
        for body, own in zip(spec.bodies, written.bodies, strict=True):
            body.simple = own.simple
        for geom, own in zip(spec.geoms, written.geoms, strict=True):
            geom.mass = own.mass
        if delay:
            _delay_controls(spec, delay, timestep)
        spec.compiler.savecompiled = spec.compiler.savecanonical = False
        return str(spec.to_xml())


def _locate_assets(spec: Any, compiled: Any) -> None:
    """Give each asset the absolute path at which the `compiled` model found it."""

    def absolute(path: Path) -> str:
        return (path.parent.resolve() / path.name).as_posix()

    kinds = {"mesh": spec.meshes, "hfield": spec.hfields, "skin": spec.skins, "tex": spec.textures}
    for kind, assets in kinds.items():
        for asset, start in zip(assets, getattr(compiled, f"{kind}_pathadr"), strict=True):
            if asset.file:
                asset.file = absolute(Path(compiled.paths[start:].partition(b"\0")[0].decode()))
    for texture in spec.textures:  # MuJoCo does not note the paths of a cube's faces
        home = Path(spec.modelfiledir, texture.compiler.texturedir)
        texture.cubefiles = [face and absolute(home / face) for face in texture.cubefiles]
    spec.meshdir, spec.texturedir, spec.strippath = "", "", False


def _copy_back(spec: Any, model: Any) -> None:
    """Write the values in which `model` differs into `spec`."""
    statistics = {key: copy(getattr(spec.stat, key)) for key in _STATISTICS}
    # The second pass pins what the compiler derived anew from the first, as by `inheritrange`.
    for _ in range(2):
        spec.compile()
        spec.copy_back(model)
    for key, value in statistics.items():
        setattr(spec.stat, key, value)


def _free_inertias(spec: Any, compiled: Any) -> None:
    """Switch off what keeps the compiler from taking a body's inertia as it is given.

    Where it had a say, each body gets the inertia that it has in the `compiled` model.
    """
    spec.compiler.alignfree = False
    for joint in spec.joints:
        joint.align = False if joint.align == 1 or joint.compiler.alignfree else joint.align
    compilers = [body.compiler for body in spec.bodies]  # an attached model keeps its own
    if all(getattr(each, key) == x for each in compilers for key, x in _INFERENCE.items()):
        return
    for each in compilers:
        for key, value in _INFERENCE.items():
            setattr(each, key, value)
    for body in spec.bodies[1:]:
        own = compiled.body(body.id)
        body.explicitinertial, body.fullinertia[0], body.ialt.type = True, np.nan, 0
        body.mass, body.inertia = own.mass[0], own.inertia
        body.ipos, body.iquat = own.ipos, own.iquat


def _delay_controls(spec: Any, delay: float, timestep: float) -> None:
    """Give each step the mean of the delayed command, as ours do, by linear interpolation."""
    from mujoco import mjtIntegrator

    # Its stages read the buffer throughout a step, and so on average half a step later.
    delay += timestep / 2 * (spec.option.integrator == mjtIntegrator.mjINT_RK4)
    for actuator in spec.actuators:
        actuator.delay, actuator.interp = delay, 1
        actuator.nsample = max(actuator.nsample, ceil(delay / timestep) + 1)


def with_position_actuators(xml: str, gains: Mapping[int, Any], commanded: Any) -> str:
    """The result of `to_xml`, with the motors of actuator models turned into position actuators.

    Args:
        xml: The model's text.
        gains: By the index of an actuator, its `kp`, `kv` and `force_limit`, and the `damping` that
            its joint gains.
        commanded: The `MjModel` whose keyframes hold the position targets.
    """
    with compiling("the model with the estimate", "Export the distribution instead."):
        spec = parse(xml)
        for index, each in gains.items():
            actuator, control = spec.actuators[index], commanded.actuator_ctrladr[index]
            actuator.set_to_position(kp=each.kp, kv=each.kv)
            actuator.ctrllimited = int(commanded.actuator_ctrllimited[control])
            actuator.forcelimited = True
            actuator.forcerange = [-each.force_limit, each.force_limit]
            spec.joint(actuator.target).damping[0] += each.damping
            for key, targets in zip(spec.keys, commanded.key_ctrl, strict=False):
                if control < len(key.ctrl):
                    key.ctrl[control] = targets[control]
        spec.compile()
        spec.compiler.savecompiled = spec.compiler.savecanonical = False
        return str(spec.to_xml())


def relative_to(folder: Path, xml: str) -> str:
    """The result of `to_xml`, with relative paths to the assets that are inside `folder`."""
    folder = folder.resolve()
    root = ET.fromstring(xml, ET.XMLParser(target=ET.TreeBuilder(insert_comments=True)))
    for asset in root.iterfind("asset/*"):
        for key, path in asset.items():
            if key.startswith("file") and Path(path).is_relative_to(folder):
                asset.set(key, Path(path).relative_to(folder).as_posix())
    return ET.tostring(root, "unicode") + "\n"


def differences(model: Any, xml: str) -> list[str]:
    """The names of the physical fields in which `xml` compiles to something else than `model`."""
    from mujoco import MjModel

    with compiling("the model with the estimate", "Export the distribution instead."):
        ours, theirs = _physics(model), _physics(MjModel.from_xml_string(xml))
    return [name for name in ours if not np.allclose(ours[name], theirs[name], 1e-5, 1e-8)]


def _physics(model: Any) -> dict[str, Any]:
    from scipy.spatial.transform import Rotation

    names = [k for k in dir(model) if k.startswith(_PHYSICAL) and not k.startswith(_IGNORED)]
    axes = Rotation.from_quat(model.body_iquat, scalar_first=True).as_matrix()
    inertia = axes * model.body_inertia[:, None] @ axes.transpose(0, 2, 1)
    found = {name: getattr(model, name) for name in names}
    planes = model.geom_quat[model.geom_type == PLANE]
    found["geom_quat"] = planes[:, None] * planes[..., None]  # the same for q and -q
    return found | {"body_inertia": inertia, "gravity": model.opt.gravity}
