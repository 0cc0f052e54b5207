"""What a study can vary in a model. Each parameter stands for one value in the MJCF."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from sim2real.domain import Parameter
from sim2real.env.mjcf.actuators import gains, kind_of
from sim2real.env.mjcf.inertia import SIZES
from sim2real.env.mjcf.model import names
from sim2real.env.mjcf.pairs import PLANE
from sim2real.env.mjcf.signals import BALL, HINGE, SLIDE

UNLIMITED = 1e9
"""The force limit of an actuator that has none."""

FEEDBACK = ("kp", "ki", "kv")
"""The gains that a servo's `gain` multiplies."""


class ModelParameter(NamedTuple):
    """A parameter that sets an `attribute` of the element of a `kind` with the index `element`."""

    parameter: Parameter
    kind: str
    attribute: str
    element: int


def model_parameters(spec: Any, model: Any) -> dict[str, ModelParameter]:
    """All parameters of a model by name, with the compiled values as their nominal ones.

    Those that it cannot offer are among them; see `withheld`.
    """
    gravity = Parameter("gravity", float(np.linalg.norm(model.opt.gravity)), "m/s^2", low=0)
    found = {"gravity": ModelParameter(gravity, "option", "gravity", 0)}
    kinds = {"body": _body, "geom": _geom, "pair": _pair, "joint": _joint, "tendon": _tendon}
    shells = {geom.id for geom in spec.geoms if int(geom.typeinertia)}
    for kind, attributes in (kinds | {"actuator": _actuator}).items():
        for index, element in enumerate(names(model, kind)):
            for attribute, value, unit, bound in attributes(model, index):
                if attribute.startswith("size") and index in shells:
                    continue
                # A bound that the model's own value breaks is dropped.
                low = 0 if bound == ">= 0" and value >= 0 else -np.inf
                name, positive = f"{kind}.{element}.{attribute}", bool(bound == "> 0" and value > 0)
                parameter = Parameter(name, float(value), unit, low=low, positive=positive)
                found[name] = ModelParameter(parameter, kind, attribute, index)
    return found


def is_digested(model: Any, each: ModelParameter) -> bool:
    """Whether a parameter is among those that an env's digest lists.

    Stored runs fix that list. It need not grow, since the model's files are digested too.
    """
    if each.kind != "actuator":
        later = {"joint": ["encoder_bias"], "tendon": ["armature", "frictionloss"]}
        later |= {"geom": ["softness", "slope"], "pair": ["softness"]}
        return each.attribute not in later.get(each.kind, ())
    kind = kind_of(model, each.element)
    if each.attribute in ("gear", "force_limit"):
        return kind != "orientation"
    affine = kind in ("motor", "position", "velocity", "foreign")
    return affine or (kind, each.attribute) == ("damper", "gain")


def is_fixed_plane(model: Any, geom: int) -> bool:
    """Whether a geom is a plane that no joint moves."""
    return bool(model.geom_type[geom] == PLANE and model.body_treeid[model.geom_bodyid[geom]] < 0)


_Attributes = Iterator[tuple[str, float, str, Literal["> 0", ">= 0", None]]]
"""The name, value, unit and physical bound of each attribute of an element."""


def _body(model: Any, body: int) -> _Attributes:
    if model.body_weldid[body] and model.body_mass[body] > 0:
        yield "mass", model.body_mass[body], "kg", "> 0"
        if not model.body_simple[body]:
            for axis, value in zip("xyz", model.body_ipos[body], strict=True):
                yield f"com_{axis}", value, "m", None
            if model.body_inertia[body].max() > 0:
                yield "inertia", model.body_inertia[body].max(), "kg m^2", "> 0"


def _geom(model: Any, geom: int) -> _Attributes:
    if model.geom_contype[geom] or model.geom_conaffinity[geom]:
        yield "friction", model.geom_friction[geom, 0], "", ">= 0"
        if model.geom_solref[geom, 0] > 0:
            yield "softness", model.geom_solref[geom, 0], "s", "> 0"
    if is_fixed_plane(model, geom):
        yield "slope", 0.0, "rad", None
    for axis in range(SIZES.get(model.geom_type[geom], 0)):
        yield f"size_{axis}" if axis else "size", model.geom_size[geom, axis], "m", "> 0"


def _pair(model: Any, pair: int) -> _Attributes:
    yield "friction", model.pair_friction[pair, 0], "", ">= 0"
    if model.pair_solref[pair, 0] > 0:
        yield "softness", model.pair_solref[pair, 0], "s", "> 0"


def _joint(model: Any, joint: int) -> _Attributes:
    kind, dof = model.jnt_type[joint], model.jnt_dofadr[joint]
    if kind in (BALL, SLIDE, HINGE):
        force, length, mass = ("N", "m", "kg") if kind == SLIDE else ("N m", "rad", "kg m^2")
        yield "damping", model.dof_damping[dof], f"{force} s/{length}", ">= 0"
        yield "armature", model.dof_armature[dof], mass, ">= 0"
        yield "frictionloss", model.dof_frictionloss[dof], force, ">= 0"
        yield "stiffness", model.jnt_stiffness[joint], f"{force}/{length}", ">= 0"
        if kind != BALL:
            yield "offset", 0.0, length, None
            yield "encoder_bias", 0.0, length, None


def _tendon(model: Any, tendon: int) -> _Attributes:
    yield "damping", model.tendon_damping[tendon], "N s/m", ">= 0"
    yield "stiffness", model.tendon_stiffness[tendon], "N/m", ">= 0"
    yield "frictionloss", model.tendon_frictionloss[tendon], "N", ">= 0"
    yield "armature", model.tendon_armature[tendon], "kg", ">= 0"
    if model.tendon_limited[tendon]:
        yield "length", model.tendon_range[tendon, 1], "m", "> 0"


def _actuator(model: Any, actuator: int) -> _Attributes:
    kind, output = kind_of(model, actuator), model.actuator_outadr[actuator]
    found = {name: gain.of(model, actuator) for name, gain in gains(model, actuator).items()}
    if kind in ("motor", "damper", "foreign"):
        if max(model.actuator_gaintype[actuator], model.actuator_biastype[actuator]) <= 1:
            yield "gain", model.actuator_gainprm[actuator, 0], "", ">= 0"
    elif any(found.get(name) for name in FEEDBACK):
        yield "gain", 1.0, "", ">= 0"
    elif kind == "dcmotor":  # it has no controller
        del found["kv"]
    for name, value in found.items():
        if name == "kv":
            yield name, value, "", ">= 0"
        elif value > 0:  # at 0, the actuator lacks that part
            yield name, value, "", "> 0"
    one_axis = model.actuator_outnum[actuator] == 1 and not model.actuator_gear[output, 1:].any()
    if one_axis and model.actuator_trntype[actuator] <= 3:
        yield "gear", model.actuator_gear[output, 0], "", None
    limit = np.abs(model.actuator_forcerange[actuator]).max()
    yield "force_limit", limit if model.actuator_forcelimited[actuator] else UNLIMITED, "", "> 0"
