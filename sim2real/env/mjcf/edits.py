"""Writing parameter values into a batch, so that each simulation is like a freshly compiled model.

Every edit starts from the compiled values, so draws never pile up.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from math import isnan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim2real.domain import Parameter
from sim2real.domain.space import Array
from sim2real.env.mjcf.actuators import gains, kind_of, target_scale
from sim2real.env.mjcf.derived import Derived, dofs
from sim2real.env.mjcf.inertia import SIZES, geom_masses, resized
from sim2real.env.mjcf.parameters import FEEDBACK, ModelParameter, is_digested, model_parameters
from sim2real.env.mjcf.structure import WRAP_JOINT, spanned
from sim2real.env.mjcf.withheld import withheld

_ORDER = {"kp": 1, "encoder_bias": 1, "gain": 2}
"""When an attribute is written; 0 by default. These scale or shift what others have set."""


class BatchFields(dict[str, Any]):
    """Fields of the model with a row per simulation. Each is copied when it is first read."""

    def __init__(self, model: Any, n: int) -> None:
        self.model, self._n = model, n

    def __missing__(self, name: str) -> Any:
        compiled = reduce(getattr, name.split("."), self.model)
        self[name] = np.repeat(compiled[None], self._n, axis=0)
        return self[name]


class ModelEditor:
    """Knows a model's `parameters`, and writes values of them into a `mujoco.batch.Batch`."""

    def __init__(self, spec: Any, model: Any) -> None:
        self.spec, self.model, found = spec, model, model_parameters(spec, model)
        barred = withheld(spec, model)
        self.parameters = {
            name: each
            for name, each in found.items()
            if (each.kind, each.element, each.attribute) not in barred
        }
        self._digested = {
            k: each.parameter for k, each in found.items() if is_digested(model, each)
        }
        self._masses, self._derived = geom_masses(spec, model), Derived(spec, model)
        # A box or ellipsoid that is given by `fromto` has one size for both axes across it.
        drawn = (geom for geom in spec.geoms if not isnan(geom.fromto[0]))
        self._square = [geom.id for geom in drawn if SIZES.get(int(geom.type)) == 3]
        self._written: set[str] = set()

    def digested(self, parameters: Sequence[Parameter]) -> list[Parameter]:
        """An env's `parameters` as its digest lists them, whichever ones the model offers."""
        given, offered = {each.name: each for each in parameters}, self.parameters
        listed = {k: p for k, p in self._digested.items() if k in given or k not in offered}
        own = {k: p for k, p in given.items() if k not in offered or p != offered[k].parameter}
        return list((listed | own).values())

    def write(self, batch: Any, lanes: NDArray[np.intp], values: Mapping[str, Array]) -> None:
        """Give the `lanes` of a batch their values. Reset the lanes afterwards.

        `values` has a (lanes,) array for any of the parameters. The others become nominal.
        """
        fields = BatchFields(self.model, len(lanes))
        changed = [
            (each, values[name])
            for name, each in self.parameters.items()
            if name in values and (values[name] != each.parameter.nominal).any()
        ]
        for each, value in changed:
            if each.kind == "geom":
                _set(fields, each, value)
        if "geom_size" in fields:
            fields["geom_size"][:, self._square, 1] = fields["geom_size"][:, self._square, 0]
            self._update_inertias(fields)
        for each, value in sorted(changed, key=lambda pair: _ORDER.get(pair[0].attribute, 0)):
            if each.kind != "geom":
                _set(fields, each, value)
            if each.attribute == "kp" and each.element in self._derived.damped:
                scale = (value / each.parameter.nominal) ** 0.5
                fields["actuator_biasprm"][:, each.element, 2] *= scale
        # What an earlier call gave these lanes goes back to the compiled value.
        self._written |= set(fields)
        stale = [name for name in tuple(self._written) if batch.expanded(name) is not None]
        for name in {*fields, *stale}:
            batch.expand(name)[lanes] = fields[name]
        if fields:
            batch.set_const(lanes)
            corrected = self._derived.update(batch, lanes, fields)
            self._written |= corrected
            for name in corrected:
                batch.expand(name)[lanes] = fields[name]

    def _update_inertias(self, fields: BatchFields) -> None:
        """Recompute the bodies whose inertia comes from a geom that was resized."""
        model, sizes = self.model, fields["geom_size"]
        differs = (sizes != model.geom_size).any(axis=2)
        for body in set(model.geom_bodyid[differs.any(axis=0)].tolist()):
            geoms = {g: mass for g, mass in self._masses.items() if model.geom_bodyid[g] == body}
            rows = differs[:, list(geoms)].any(axis=1)
            if rows.any() and model.body_mass[body] > 0:
                compiler = self.spec.bodies[body].compiler
                least = {"body_mass": compiler.boundmass, "body_inertia": compiler.boundinertia}
                for name, value in resized(model, body, geoms, sizes[rows]).items():
                    fields[name][rows, body] = np.maximum(value, least.get(name, -np.inf))
        if self.spec.compiler.settotalmass > 0:
            share = model.body_mass.sum() / fields["body_mass"].sum(axis=1, keepdims=True)
            fields["body_mass"] *= share
            fields["body_inertia"] *= share[..., None]


def _set(fields: BatchFields, target: ModelParameter, value: Array) -> None:
    """Write one parameter, with a value for each row of `fields`."""
    model, index, nominal = fields.model, target.element, target.parameter.nominal
    match target.kind, *target.attribute.split("_"):
        case "option", "gravity":
            direction = model.opt.gravity / nominal if nominal else [0, 0, -1]
            fields["opt.gravity"][:] = np.outer(value, direction)
        case "body", "com", axis:
            fields["body_ipos"][:, index, "xyz".index(axis)] += value - nominal
        case "body", "inertia":
            fields["body_inertia"][:, index] *= (value / nominal)[:, None]
        case "body", "mass":
            fields["body_inertia"][:, index] *= (value / nominal)[:, None]
            fields["body_mass"][:, index] *= value / nominal
        case kind, "softness":
            fields[f"{kind}_solref"][:, index, 0] = value
        case "geom", "slope":  # its quaternion times that of a turn by -slope about y
            w, x, y, z = level = model.geom_quat[index]
            cos, sin = np.cos(value / 2), np.sin(value / 2)
            fields["geom_quat"][:, index] = np.outer(cos, level) + np.outer(sin, [y, z, -w, -x])
        case "geom", attribute, *entry:
            fields[f"geom_{attribute}"][:, index, int(entry[0]) if entry else 0] = value
        case "pair", "friction":
            along, across = model.pair_friction[index, :2]
            shape = [1, across / along if along else 1]
            fields["pair_friction"][:, index, :2] = np.outer(value, shape)
        case "joint", "offset":
            fields["qpos0"][:, model.jnt_qposadr[index]] += value
        case "joint", "encoder", "bias":
            _shift_readings(fields, index, value)
        case "joint", "stiffness":
            fields["jnt_stiffness"][:, index] = value
        case "joint", attribute:
            fields[f"dof_{attribute}"][:, dofs(model, index)] = value[:, None]
        case "tendon", "length":
            fields["tendon_range"][:, index, 1] = value
        case "tendon", "armature":
            fields["tendon_armature"][:, index] = value
            fields["body_simple"][np.ix_(value > 0, model.jnt_bodyid[spanned(model, index)])] = 0
        case "tendon", attribute:
            fields[f"tendon_{attribute}"][:, index] = value
        case "actuator", "gear":
            fields["actuator_gear"][:, model.actuator_outadr[index], 0] = value
        case "actuator", "force", "limit":
            limited = model.actuator_forcelimited[index]
            whole = [0, 1] if kind_of(model, index) == "orientation" else [-1, 1]  # of a norm
            shape = model.actuator_forcerange[index] / nominal if limited else whole
            fields["actuator_forcerange"][:, index] = np.outer(value, shape)
            fields["actuator_forcelimited"][:, index] = True
        case "actuator", attribute:
            _set_gain(fields, index, attribute, value)


def _shift_readings(fields: BatchFields, joint: int, bias: Array) -> None:
    """Count a joint's position from another zero, while its stops and springs stay in place."""
    model = fields.model
    fields["qpos0"][:, model.jnt_qposadr[joint]] += bias
    fields["qpos_spring"][:, model.jnt_qposadr[joint]] += bias
    if model.jnt_limited[joint]:
        fields["jnt_range"][:, joint] += bias[:, None]
    for wrap in np.flatnonzero((model.wrap_type == WRAP_JOINT) & (model.wrap_objid == joint)):
        tendon = np.searchsorted(model.tendon_adr, wrap, "right") - 1
        for name in ["tendon_lengthspring", *["tendon_range"] * int(model.tendon_limited[tendon])]:
            fields[name][:, tendon] += model.wrap_prm[wrap] * bias[:, None]


def _set_gain(fields: BatchFields, index: int, attribute: str, value: Array) -> None:
    """Write an actuator's "gain", or one of its `gains`. A servo's set point stays."""
    model, kind, places = fields.model, kind_of(fields.model, index), gains(fields.model, index)
    gain, bias = fields["actuator_gainprm"][:, index], fields["actuator_biasprm"][:, index]
    if attribute != "gain":
        field, entry, sign = places[attribute]
        fields[field][:, index, entry] = sign * value
        if attribute == "kp" and kind in ("position", "orientation"):
            slope, offset = target_scale(model, index)
            gain[:, 0], bias[:, 0] = value / slope, -offset * value / slope
        elif kind == "velocity":
            gain[:, 0] = value
        elif kind == "muscle":
            bias[:, entry] *= value / places[attribute].of(model, index)
    elif kind == "motor":
        gain[:, 0] = value
    elif kind == "dcmotor":
        gain[:, [places[name].entry for name in FEEDBACK]] *= value[:, None]
    else:
        gain *= value[:, None]
        bias *= value[:, None]
