"""One name for many parameters, or for a multiple of their nominal values."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from sim2real.domain import Point, Space
from sim2real.errors import InputError, unknown

if TYPE_CHECKING:
    from sim2real.env.definition import Env

FACTOR = "_factor"


class Selection(NamedTuple):
    names: tuple[str, ...]
    relative: bool


def select(name: str, known: Collection[str]) -> Selection:
    """`*` is any text, `?` one character and `{a,b}` either. `_factor` at the end multiplies."""
    if name in known:
        return Selection((name,), False)
    stem = name.removesuffix(FACTOR)
    if found := matches(stem, known):
        return Selection(found, stem != name)
    # A model has hundreds of parameters, so list those of the kind that was meant.
    first, last = stem.partition(".")[0], stem.rpartition(".")[2]
    kin = [each for each in known if each.startswith(f"{first}.")]
    near = [each for each in kin if each.endswith(f".{last}")] or kin or known
    lead = "the pattern matches nothing: " if set(stem) & set("*?{") else ""
    raise InputError(lead + unknown("parameter", name, near))


def nominal_point(env: Env, space: Space) -> Point:
    """The nominal model. The matches of a pattern need not agree, so each gets its own entry."""
    ranges = {
        name: replace(each, name=name)
        for each in space
        for name in select(each.name, env.nominal).names
    }
    return Point(Space(ranges.values()), [env.nominal[name] for name in ranges])


def matches(pattern: str, names: Collection[str]) -> tuple[str, ...]:
    return _matches(pattern, tuple(names))


@lru_cache(1024)  # a learner asks anew for every episode that it begins
def _matches(pattern: str, names: tuple[str, ...]) -> tuple[str, ...]:
    expression = re.sub(r"(\\\*)+", ".*", re.escape(pattern)).replace(r"\?", ".")
    expression = re.sub(
        r"\\\{(.*?)\\\}", lambda m: "(" + "|".join(re.split(r",(?:\\ )*", m[1])) + ")", expression
    )
    return tuple(name for name in names if name == pattern or re.fullmatch(expression, name))
