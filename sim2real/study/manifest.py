"""What a run folder records of its study, and which of that must stay the same on resuming."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from sim2real.domain import Space
from sim2real.env import Env
from sim2real.env.fingerprint import fingerprint
from sim2real.storage import digest
from sim2real.study.components import Component
from sim2real.study.priors import Inherited
from sim2real.study.schema import StudyFile
from sim2real.study.sources import locate

_ROLES = {"run": ("method", "learner", "target"), "identify": ("method",), "record": ("target",)}
"""The parts that each command uses, and that must stay the same when it resumes."""


@dataclass
class Manifest:
    file: StudyFile
    table: Mapping[str, Any]
    base: Path
    env: Env
    space: Space
    parts: Mapping[str, Component]
    inherited: Inherited | None

    def __post_init__(self) -> None:
        self._fingerprint = fingerprint(self.env)  # now, while the files are those that were loaded

    def of(
        self,
        command: str,
        folder: Path,
        episodes: int,
        extra: Mapping[str, Any] | None,
        keep: Mapping[str, Any] | None,
    ) -> dict[str, Any]:
        """`extra` adds to the run's identity, and `keep` is a manifest whose study is to stay."""
        resolved = self.file.model_dump() | {"logs": self.table.get("logs", {})}
        if self.file.prior:
            resolved["prior"] = str(locate(self.file.prior, self.base))
        if command != "run":
            resolved["target"]["episodes"] = episodes
        samples = self.inherited.samples.values if self.inherited else None
        identity = {"command": command, "seed": self.file.seed, "parameters": self.space.names}
        identity |= {"prior": None if samples is None else digest(samples), **(extra or {})}
        identity |= {f"parameters.{name}": table for name, table in resolved["parameters"].items()}
        for role, part in self.parts.items():
            resolved[role] |= {"name": part.name, part.name: part.options}
            identity |= part.identity if role in _ROLES[command] else {}
        return {
            "command": command,
            "study": keep["study"] if keep else resolved,
            "base": str(self.base),
            "base_from_run": _relative(self.base, folder),
            "identity": (keep["identity"] if keep else {}) | identity,
            "env": self._fingerprint,
            "space": [asdict(each) for each in self.space],
            "nominal": {name: self.env.parameter(name).nominal for name in self.space.names},
        }


def _relative(path: Path, start: Path) -> str:
    start = start.resolve()
    return os.path.relpath(path, start) if path.drive == start.drive else str(path)
