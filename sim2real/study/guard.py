"""A study's adapter, made again in the guard's process."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sim2real.base.options import parse
from sim2real.env.fingerprint import fingerprint
from sim2real.errors import require
from sim2real.learners.protocol import ChecksEnv
from sim2real.study.components import choose
from sim2real.study.resolved import env_of
from sim2real.study.schema import StudyFile
from sim2real.targets.robot.adapter import Adapter, OptionalMembers

_WIRING = ("states", "actions", "inputs", "rate")
"""The parts of an env on which an adapter and its study must agree."""


def make_adapter(table: Mapping[str, Any], base: str, digests: Mapping[str, str]) -> Adapter:
    """The adapter of a study's `table`, whose env had these `digests` when it was loaded."""
    file = parse(StudyFile, table)
    target: Any = choose("target", file.target, Path(base)).instance
    make = OptionalMembers(target).factory
    if not (make or isinstance(target, ChecksEnv)):
        return target
    found = fingerprint(env := env_of(file, Path(base)))
    edited = [part for part in _WIRING if found[part] != digests[part]]
    require(not edited, f"the env's {' and '.join(edited)} changed. Load the study again.")
    if isinstance(target, ChecksEnv):  # it may keep what it learns there
        target.check(env)
    return make(env, file.safety) if make else target
