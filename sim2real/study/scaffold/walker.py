"""All that the walk task has to know about a legged robot, and the scene in which it stands."""

from dataclasses import replace
from math import sqrt
from pathlib import Path
from typing import Any

import numpy as np

from sim2real.base import storage
from sim2real.domain.space import Array
from sim2real.env import Mjcf
from sim2real.env.mjcf.model import keyframe_data, names, parse
from sim2real.env.mjcf.pairs import PLANE
from sim2real.env.urdf.conversion import readable
from sim2real.errors import require
from sim2real.study.scaffold.draft import render
from sim2real.study.scaffold.feet import add_fitted, solid_geoms
from sim2real.study.scaffold.gains import Gains, choose_gains, longest_step, rounded, stands
from sim2real.study.scaffold.legs import Frame, find_frame
from sim2real.study.scaffold.stance import find_stance

LEG = 0.426
"""In m, the length of leg for which the gait's numbers in `Walker` are given."""

ROTOR = 0.02
"""In s. A URDF's joint gets an armature of this times its kd."""


class Walker:
    """What the walk task needs to know about a robot. Making it writes a scene beside its file.

    Args:
        file: The robot's MJCF, within the new folder.
        converted: Whether we made that from a URDF, and so may change it.

    Attributes:
        scene: A file that includes `file`, the robot's own or an edited copy, and adds
            the keyframe `keyframe`.
        mjcf: That scene's model; `frame` is its base and legs, and `floor` the index of a geom.
        source: A phrase that says where the standing pose is from.
        fitted: The indices of the legs that were given a foot geom.
        added: Whether the scene adds the floor. The model's own was raised by `shift` m, to 0.
        overlaps: The names of pairs of bodies that overlap as it stands, and now never collide.
        size: Its legs' length over `LEG`. Times grow with `pace`, the root of that, and so do
            speeds. That keeps the Froude number.
        gains: By the index of each joint that gets PD control.
        step: The longest stable physics step, in s.
        stands: Whether the gains alone keep it standing.
    """

    def __init__(self, file: Path, converted: bool) -> None:
        mjcf = Mjcf(file)
        frame, model = find_frame(mjcf.model), mjcf.model
        require(model.opt.gravity[2] < 0, "walking needs gravity along -z. Set it under <option>.")
        pose, self.source = find_stance(model, frame)
        self.size, self.pace = frame.length / LEG, sqrt(frame.length / LEG)
        self.frequency = rounded(2.5 / self.pace)
        self.gains = choose_gains(mjcf, frame, pose, self.frequency)
        self.fitted = [k for k, leg in enumerate(frame.legs) if leg.foot.fitted]
        self.added, self.shift = not (floors := _floors(model)), 0.0
        if floors:
            self.shift = -float(keyframe_data(model, -1).geom_xpos[floors[0], 2])
        if self.fitted or self.shift or converted:
            spec = self._edited(file, model, frame)
            for joint, gains in self.gains.items() if converted else ():
                spec.joints[joint].armature = rounded(ROTOR * gains.kd)
            model = spec.compile()
            file = file if converted else _beside(file, f"{file.stem}-edited")
            storage.write_bytes(file, (readable(spec) if converted else spec.to_xml()).encode())
        self.file, self.scene = file, _beside(file, "walk")
        self.keyframe, self.overlaps = _unused("stand", names(model, "key")), _overlaps(model, pose)
        storage.write_bytes(self.scene, self._scene_text(model, pose).encode())
        self.mjcf = Mjcf(self.scene, keyframe=self.keyframe)
        self.frame, self.floor = find_frame(self.mjcf.model), _floors(self.mjcf.model)[0]
        self._stiffen()

    def _edited(self, file: Path, model: Any, frame: Frame) -> Any:
        """The spec of a file, with the changes that no including file can make."""
        spec, data = parse(file), keyframe_data(model, -1)
        spec.compile()
        for floor in _floors(model)[:1]:
            spec.geoms[floor].pos[2] += self.shift
        for k in self.fitted:
            add_fitted(spec, model, data, frame.legs[k].foot)
        return spec

    def _scene_text(self, model: Any, pose: Array) -> str:
        return render(
            "walk-scene",
            file=self.file.name,
            floor=_unused("floor", names(model, "geom")) if self.added else None,
            mask=np.bitwise_or.reduce(model.geom_contype | model.geom_conaffinity),
            light=not model.nlight,
            pairs=self.overlaps,
            keyframe=self.keyframe,
            pose=pose.tolist(),
        )

    def _stiffen(self) -> None:
        """Choose the step, and raise the gains if only that makes the robot stand."""
        first = self.gains
        for factor in (1, 1.25, 1.5, 2, 1):  # if none helps, the first gains stay
            self.gains = {joint: _scaled(gains, factor) for joint, gains in first.items()}
            self.step = longest_step(self.mjcf, self.gains)
            self.stands = stands(self.mjcf, self.frame, self.gains, self.step)
            if self.stands or len(self.frame.legs) == 2:  # a biped has to learn to balance
                break


def _scaled(gains: Gains, factor: float) -> Gains:
    return replace(gains, kp=rounded(factor * gains.kp), kd=rounded(factor * gains.kd))


def _floors(model: Any) -> list[int]:
    """The solid, level planes that are fixed to the world, the highest first."""
    data = keyframe_data(model, -1)
    fixed = (model.geom_type == PLANE) & (model.body_weldid[model.geom_bodyid] == 0)
    level = [g for g in solid_geoms(model) if fixed[g] and data.geom_xmat[g, 8] > 0.999]
    return sorted(level, key=lambda geom: -data.geom_xpos[geom, 2])


def _overlaps(model: Any, pose: Array) -> list[list[str]]:
    """The pairs of named bodies of one robot that touch in a pose."""
    import mujoco

    data = mujoco.MjData(model)
    data.qpos = pose
    mujoco.mj_forward(model, data)
    pairs = np.unique(np.sort(model.geom_bodyid[data.contact.geom[data.contact.dist < 0]]), axis=0)
    own = [pair for pair in pairs if len(set(model.body_rootid[pair])) == 1]
    return [found for pair in own if all(found := [model.body(body).name for body in pair])]


def _unused(name: str, taken: list[str]) -> str:
    choices = [name, *(f"{name}{k + 2}" for k in range(len(taken)))]
    return next(each for each in choices if each not in taken)


def _beside(file: Path, stem: str) -> Path:
    """A path for a new XML file in the same folder, so that the model's own paths still hold."""
    taken = [each.stem.lower() for each in file.parent.iterdir()]
    return file.with_name(f"{_unused(stem.lower(), taken)}.xml")
