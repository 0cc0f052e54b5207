"""Writing the new folder: the model, the task's texts, and what was found and assumed."""

import os
from pathlib import Path
from typing import cast

from sim2real.base import storage
from sim2real.env import Mjcf, load_env
from sim2real.env.mjcf.files import model_files
from sim2real.env.mjcf.parameters import UNLIMITED
from sim2real.env.urdf import convert, is_urdf
from sim2real.errors import require, unknown
from sim2real.simulators.engines import needs_mujoco
from sim2real.study.scaffold import placeholder, reach, walk
from sim2real.study.scaffold.draft import ModelFile

TASKS = ("reach", "walk")


def write_around(
    model: Path, folder: Path, task: str | None, tip: str | None, base: str | None, servos: bool
) -> None:
    """Write an env folder around a model, with a study that runs as it is.

    Args:
        model: An MJCF, which is copied to `model/` with all that it refers to, or a URDF, which is
            converted.
        folder: The new folder.
        task: "reach", "walk", or None for a placeholder reward.
        tip: The site or body that reaches, or None to guess it.
        base: For a URDF, "fixed" or "floating", or None to guess it.
        servos: For a URDF, whether joints that are commanded by effort get position servos too.

    Raises:
        InputError: If the model or an option is unusable. The caller removes the folder.
    """
    require(task in (None, *TASKS), unknown("task", str(task), TASKS))
    require(tip is None or task == "reach", "a tip is for the reach task. Add --task reach.")
    walks = task == "walk"
    require(
        not (walks and (base == "fixed" or servos)),
        "a walker's base floats, and its motors get PD control. Leave out --base and --servos.",
    )
    model, speeds, assumptions = storage.expanded(model).resolve(), {}, []
    if urdf := is_urdf(model):
        if task == "reach":
            base, servos = base or "fixed", True
        converted = convert(model, "floating" if walks else base, servos, walks)
        copy, speeds, assumptions = Path("model/robot.xml"), converted.speeds, converted.assumptions
        files = {Path("model/meshes", name): data for name, data in converted.meshes.items()}
        files[copy] = converted.xml.encode()
    else:
        copy, files = _mjcf_files(model, needs_actuators=not walks)
        require(
            base is None and not servos,
            f"--base and --servos are for a URDF, and {model} is an MJCF. Edit that file instead.",
        )
    for path, data in files.items():
        storage.write_bytes(folder / path, data)

    if walks:
        draft = walk.draft(folder, copy, speeds, urdf)
    else:
        robot = _loaded(folder, copy, speeds)
        draft = reach.draft(robot, tip) if task == "reach" else placeholder.draft(robot)
    for name, text in draft.files.items():
        storage.write_bytes(folder / name, text.encode())
    env = load_env(folder)  # any error shows now, while the caller can still remove the folder
    mjcf = cast(Mjcf, env.physics)
    storage.write_bytes(folder / "parameters.txt", _lines(_parameter_lines(mjcf)).encode())
    assumptions = assumptions + draft.assumptions
    if draft.lighter_study and (reason := needs_mujoco(env, mjcf)):
        storage.write_bytes(folder / "study.toml", draft.lighter_study.encode())
        assumptions.append(
            f"The model will run on MuJoCo ({reason!r}). Inference takes long there, so the study "
            "trains on the whole ranges."
        )
    if assumptions:
        storage.write_bytes(folder / "assumptions.txt", _lines(assumptions).encode())


def _loaded(folder: Path, copy: Path, speeds: dict[str, float]) -> ModelFile:
    """The model at `copy` within the folder, starting from its first keyframe if it has one."""
    mjcf = Mjcf(source := (folder / copy).resolve())
    keyframe = (mjcf.model.key(0).name or "key0") if mjcf.model.nkey else None
    mjcf = Mjcf(source, keyframe=keyframe) if keyframe else mjcf
    return ModelFile(mjcf, copy.as_posix(), keyframe, speeds)


def _lines(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _mjcf_files(model: Path, needs_actuators: bool) -> tuple[Path, dict[Path, bytes]]:
    """Where a usable MJCF goes in the new folder, and all its files by their places there."""
    mjcf = Mjcf(model)
    require(
        mjcf.controls or not needs_actuators,
        f"{model} has no actuator. Add an <actuator> with a <motor>.",
    )
    require(mjcf.model.njnt, f"{model} has no joint, so nothing in it can move. Add one.")
    files = model_files(model)
    root = Path(os.path.commonpath([file.parent for file in files]))
    copies = {"model" / file.relative_to(root): storage.read_bytes(file) for file in files}
    return "model" / model.relative_to(root), copies


def _parameter_lines(mjcf: Mjcf) -> list[str]:
    """A line for each element, with the nominal values of its parameters."""
    lines: dict[str, list[str]] = {}
    own = [each.parameter for each in mjcf.editor.parameters.values()]
    for parameter in own + mjcf.servos.parameters:
        value, (element, _, attribute) = parameter.nominal, parameter.name.rpartition(".")
        shown = "none" if value == UNLIMITED else f"{value:.4g} {parameter.unit}".strip()
        lines.setdefault(f"{element}: " if element else "", []).append(f"{attribute} {shown}")
    return [prefix + ", ".join(parts) for prefix, parts in lines.items()]
