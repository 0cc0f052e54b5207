"""A MuJoCo model as a kernel sees it: constants, and entries that each lane has for itself."""

import threading
import warnings
from functools import cache, cached_property, reduce
from typing import Any, TypeAlias, cast

import numpy as np

from sim2real.domain.space import Array
from sim2real.env import Env, Mjcf
from sim2real.env.definition import engine_values
from sim2real.env.mjcf.model import quiet
from sim2real.env.mjcf.parameters import is_fixed_plane
from sim2real.simulators.compiled.program import Program
from sim2real.simulators.compiled.rigid import algebra as la
from sim2real.simulators.compiled.rigid.algebra import Tensor

Entries: TypeAlias = tuple[tuple[str, int], ...]
"""Each is a field of a model, and an index into it when flattened."""

_ANY = slice(None)

PER_LANE: dict[str, Any] = {
    **dict.fromkeys(["body_mass", "body_ipos", "body_inertia", "body_iquat", "qpos0"], _ANY),
    **dict.fromkeys(["dof_damping", "dof_armature", "dof_frictionloss", "jnt_stiffness"], _ANY),
    **dict.fromkeys(["tendon_damping", "tendon_stiffness", "tendon_range"], _ANY),
    **dict.fromkeys(["actuator_forcelimited", "actuator_forcerange", "geom_size"], _ANY),
    **dict.fromkeys(["dof_invweight0", "body_invweight0", "tendon_invweight0"], _ANY),
    **dict.fromkeys(["tendon_length0", "geom_friction", "pair_friction"], _ANY),
    **dict.fromkeys(["tendon_frictionloss", "tendon_armature", "tendon_lengthspring"], _ANY),
    **dict.fromkeys(["jnt_range", "qpos_spring"], _ANY),
    "opt.gravity": 2,
    "actuator_gainprm": 0,
    "actuator_biasprm": 2,
    "actuator_gear": 0,
}
"""The fields that parameters reach, each with the columns in which a zero need not stay one.

Softness and slope are read through `TracedModel.change` instead.
"""

CHUNK = 256
"""The models that MuJoCo derives constants for at a time."""


def _field(model: Any, name: str) -> Any:
    return reduce(getattr, name.split("."), model)


class TracedModel:
    """A model with the attributes of an `MjModel`, whose `PER_LANE` entries are traced values.

    Mocap bodies stay where the `keyframe` puts them, or with -1 where the model does.
    """

    def __init__(self, code: Program, model: Any, keyframe: int) -> None:
        self.code, self.nominal = code, model
        self.gravity = self._per_lane("opt.gravity")
        if self.disables("GRAVITY"):
            self.gravity[:] = 0.0
        for body in np.flatnonzero(model.body_mocapid >= 0) if keyframe >= 0 else ():
            turn = model.key_mquat[keyframe].reshape(-1, 4)[model.body_mocapid[body]]
            self.body_pos[body] = model.key_mpos[keyframe].reshape(-1, 3)[model.body_mocapid[body]]
            self.body_quat[body] = turn / np.linalg.norm(turn)

    def __getattr__(self, name: str) -> Any:
        value = self._per_lane(name) if name in PER_LANE else getattr(self.nominal, name)
        if isinstance(value, np.ndarray) and value.dtype.kind == "f":
            value = value.astype(object)
        setattr(self, name, value)
        return value

    def change(self, name: str, row: int) -> Tensor:
        """How far a lane's row of a field is from the nominal one.

        It serves fields of which little varies, so that the rest can stay constant.
        """
        nominal = getattr(self.nominal, name)[row].tolist()
        entries = enumerate(nominal, int(row) * len(nominal))
        return la.vector(self.code.given("model", name, index) - x for index, x in entries)

    def tilt(self, geom: int) -> Tensor:
        """The quaternion by which its `slope` turns a geom in its own frame."""
        if not is_fixed_plane(self.nominal, geom):
            return la.vector([1.0, 0.0, 0.0, 0.0])
        w, _, y, _ = la.compose(la.conjugate(self.geom_quat[geom]), self.change("geom_quat", geom))
        return la.vector([1 + w, 0.0, y, 0.0])

    def disables(self, *flags: str) -> bool:
        """Whether any of these is switched off, such as "CONTACT" for `mjDSBL_CONTACT`."""
        from mujoco import mjtDisableBit

        bits = sum(int(getattr(mjtDisableBit, f"mjDSBL_{flag}")) for flag in flags)
        return bool(self.nominal.opt.disableflags & bits)

    def ancestry(self, dof: int) -> list[int]:
        """The degree of freedom, and those that carry it."""
        return [dof, *self.ancestry(int(self.dof_parentid[dof]))] if dof >= 0 else []

    def dofs(self, body: int) -> range:
        """The degrees of freedom of a body's joints."""
        first = int(self.body_dofadr[body])
        return range(first, first + self.body_dofnum[body])

    def joints(self, body: int) -> range:
        """The joints between a body and its parent."""
        first = int(self.body_jntadr[body])
        return range(first, first + self.body_jntnum[body])

    @property
    def moving(self) -> list[int]:
        """The bodies that are not fixed to the world, each after its parent."""
        return np.flatnonzero(self.body_treeid >= 0).tolist()

    def _per_lane(self, name: str) -> Any:
        nominal = _field(self.nominal, name)
        varies, entries = nominal != 0, nominal.astype(float).astype(object)
        varies[..., PER_LANE[name]] = True
        for index in np.flatnonzero(varies).tolist():
            entries.flat[index] = self.code.given("model", name, index)
        return entries


class ModelEntries:
    """The traced entries in given domains, derived by MuJoCo as for its own simulations."""

    def __init__(self, env: Env) -> None:
        self._env, self._mjcf, self._lock = env, cast(Mjcf, env.physics), threading.Lock()
        self._nominal = env.domains()[0]
        self._names = np.array(list(env.nominal), object)
        self._tied = list(env.graphs["tie"].outputs) if "tie" in env.graphs else []
        self._layout = cache(self._lay_out)

    def of(self, domains: Array, entries: Entries) -> Array:
        """(domains, entries) values."""
        fields, nominal = self._layout(entries)
        table = np.tile(nominal, (len(domains), 1))
        for first in range(0, len(domains), CHUNK):
            part = domains[first : first + CHUNK]
            values, count = engine_values(self._env, part), len(part)
            names = [*self._names[(part != self._nominal).any(axis=0)], *self._tied]
            changed = {name: values[name] for name in names}
            with self._lock, quiet():
                self._mjcf.editor.write(self._batch, np.arange(count), changed)
                for name, (columns, indices) in fields.items():
                    if (own := self._batch.expanded(name)) is not None:
                        chosen = own[:count].reshape(count, -1)[:, indices]
                        table[first : first + count, columns] = chosen
        return table

    @cached_property
    def _batch(self) -> Any:
        from mujoco.batch import Batch

        spec, model = self._mjcf.editor.spec, self._mjcf.model
        return Batch(_lightened(spec, model) if model.nmesh else model, CHUNK, 1)

    def _lay_out(self, entries: Entries) -> tuple[dict[str, Any], Array]:
        """The columns and the indices of each field, and the nominal values."""
        places: dict[str, list[tuple[int, int]]] = {}
        for column, (name, index) in enumerate(entries):
            places.setdefault(name, []).append((column, index))
        nominal = [_field(self._mjcf.model, name).flat[index] for name, index in entries]
        return {name: np.transpose(each) for name, each in places.items()}, np.array(nominal, float)


def _lightened(spec: Any, model: Any) -> Any:
    """The model with the same inertias and a tetrahedron for each mesh, which no kernel reads.

    `mj_setConst` goes through every polygon, and spends most of its time on a vendor's meshes.
    """
    light = spec.copy()
    light.compiler.inertiafromgeom, light.compiler.settotalmass = False, -1
    for ours, theirs in zip(light.bodies[1:], spec.bodies[1:], strict=True):
        body = model.body(theirs.id)
        ours.explicitinertial, ours.fullinertia[0], ours.ialt.type = True, np.nan, 0
        ours.mass, ours.inertia = body.mass[0], body.inertia
        ours.ipos, ours.iquat = body.ipos, body.iquat
    for mesh in light.meshes:
        mesh.file, mesh.uservert, mesh.scale = "", np.eye(4, 3).ravel().tolist(), [1, 1, 1]
        mesh.userface = mesh.usernormal = mesh.usertexcoord = []
        mesh.userfacenormal = mesh.userfacetexcoord = []
    with warnings.catch_warnings(action="ignore"):
        return light.compile()
