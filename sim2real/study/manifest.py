"""What a run folder records of its study, and which of that must stay the same on resuming."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

from sim2real.base.storage import digest, to_json
from sim2real.env import Action, Env, Input, State
from sim2real.export import DeploymentSpec
from sim2real.runs.records import Engine, Manifest
from sim2real.simulators import EngineChoice
from sim2real.study.file import locate
from sim2real.study.resolved import ROLES, ResolvedStudy

_USED = {
    "run": ROLES,
    "identify": ("method",),
    "record": ("target",),
    "compare": ("learner", "target"),
}
"""The parts that each command uses, and that must stay the same when it resumes."""


def make_manifest(
    study: ResolvedStudy,
    command: str,
    folder: Path,
    engine: EngineChoice | None = None,
    extra: Mapping[str, Any] | None = None,
    budget: int | None = None,
) -> Manifest:
    """The content of `run.json`, for `runs.folder.lock_folder`.

    `extra` adds to the `identity`, the settings that must stay the same when the run resumes.
    A `budget` replaces the study's `target.episodes`.
    """
    file, space = study.file, study.space
    resolved = file.model_dump() | {"logs": study.table.get("logs", {})}
    if file.prior:
        resolved["prior"] = str(locate(file.prior, study.base))
    if budget is not None:
        resolved["target"]["episodes"] = budget
    prior = digest(study.inferred_prior.samples.values) if study.inferred_prior else None
    identity = {"command": command, "seed": file.seed, "parameters": space.names, "prior": prior}
    identity |= extra or {}
    identity |= {"rules": study.env.rules.to_json()} if study.env.rules else {}
    identity |= {f"parameters.{name}": table for name, table in resolved["parameters"].items()}
    for role, part in study.parts.items():
        resolved[role] |= {"name": part.name, part.name: part.options}
        identity |= part.identity if role in _USED[command] else {}
    return {
        "command": command,
        "study": resolved,
        "base": str(study.base),
        "base_from_run": _relative(study.base, folder),
        "identity": identity,
        "env": dict(study.fingerprint),
        "engine": cast(Engine, asdict(engine)) if engine else None,
        "space": [asdict(each) for each in space],
        "nominal": {name: study.env.parameter(name).nominal for name in space.names},
        "wiring": DeploymentSpec.of(study.env).to_json(),
        "scene": scene(study.env, folder),
    }


def scene(env: Env, folder: Path) -> dict[str, Any]:
    """What plots and animations need of an env. None of it is part of the run's identity."""
    parts: list[State | Action | Input] = [*env.states, *env.actions, *env.inputs]
    found: dict[str, Any] = {"units": {each.name: each.unit for each in parts if each.unit}}
    if env.sketch:
        found["drawing"] = to_json(env.sketch.to_json(), None)
    if model := env.physics.scene():
        found["model"] = {"qpos": model.qpos}
        if isinstance(file := model.source, Path):
            found["model"] |= {"file": str(file), "file_from_run": _relative(file, folder)}
        else:
            found["model"]["text"] = model.source
    return found


def _relative(path: Path, start: Path) -> str:
    start = start.resolve()
    return os.path.relpath(path, start) if path.drive == start.drive else str(path)
