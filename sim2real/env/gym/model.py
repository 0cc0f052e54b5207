"""The model of a MuJoCo-based Gymnasium env, made ready for the edits of an MJCF env."""

from copy import copy
from pathlib import Path
from typing import Any

import numpy as np

from sim2real.env.mjcf.edits import Editor
from sim2real.env.mjcf.model import load
from sim2real.errors import require


def model_file(root: Any) -> Path | None:
    """That of an env which is built like Gymnasium's `MujocoEnv`."""
    built = all(hasattr(root, name) for name in ("fullpath", "model", "data", "set_state"))
    return Path(root.fullpath) if built else None


def editor_for(root: Any, file: Path) -> Editor:
    """What the env's constructor has changed in its model stays so."""
    import mujoco

    spec, model = load(file)
    plain = mujoco.MjModel.from_xml_path(str(file))
    require(
        plain.nbuffer == root.model.nbuffer,
        f"its model is not the one in {file}. Save the model that it builds, and load that file.",
    )
    for ours, theirs, before in [
        (model, root.model, plain),
        (model.opt, root.model.opt, plain.opt),
    ]:
        for name in dir(theirs):
            value = getattr(theirs, name)
            if isinstance(value, np.ndarray):
                if not np.array_equal(value, getattr(before, name)):
                    getattr(ours, name)[:] = value
            elif ours is not model and np.isscalar(value) and value != getattr(before, name):
                setattr(ours, name, value)
    return Editor(spec, model)


def adopt(root: Any, model: Any) -> None:
    """Freeing a centre of mass changes a model's sizes. Otherwise the env keeps its own objects."""
    import mujoco

    if (root.model.body_simple != model.body_simple).any():
        root.model = copy(model)
        root.data = mujoco.MjData(root.model)
