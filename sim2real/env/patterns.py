"""Patterns and factors: one name for many parameters, or for a multiple of their values."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import filterfalse
from typing import NamedTuple

from sim2real.errors import InputError, unknown

FACTOR = "_factor"

_SENSOR_ERROR = re.compile(r"sensor\..+\.(bias|delay)")


class Selection(NamedTuple):
    """The parameters that a name selects, and whether its value multiplies theirs."""

    names: tuple[str, ...]
    relative: bool


def select(name: str, known: Collection[str]) -> Selection:
    """The `known` parameters that a name selects. Raises an `InputError` if there are none.

    `*` is any text, `?` one character and `{a,b}` either. `_factor` at the end multiplies.
    A pattern takes in the sensors' biases and delays only if it says `sensor`, or has no other
    match.
    """
    if name in known:
        return Selection((name,), False)
    stem = name.removesuffix(FACTOR)
    if found := matches(stem, tuple(known)):
        own = () if "sensor" in stem else tuple(filterfalse(_SENSOR_ERROR.fullmatch, found))
        return Selection(own or found, stem != name)
    # A model has hundreds of parameters, so list those of the kind that was meant.
    first, last = stem.partition(".")[0], stem.rpartition(".")[2]
    same_kind = [each for each in known if each.startswith(f"{first}.")]
    near = [each for each in same_kind if each.endswith(f".{last}")] or same_kind or known
    lead = "the pattern matches nothing: " if set(stem) & set("*?{") else ""
    raise InputError(lead + unknown("parameter", name, near))


@lru_cache(1024)  # a learner asks anew for every episode that it begins
def matches(pattern: str, names: tuple[str, ...]) -> tuple[str, ...]:
    """The `names` that match a pattern, in their order."""
    expression = re.sub(r"(\\\*)+", ".*", re.escape(pattern)).replace(r"\?", ".")
    expression = re.sub(
        r"\\\{(.*?)\\\}", lambda m: "(" + "|".join(re.split(r",(?:\\ )*", m[1])) + ")", expression
    )
    return tuple(name for name in names if name == pattern or re.fullmatch(expression, name))


def as_list(names: Sequence[str]) -> list[str]:
    """Names or patterns as a list, where a user may also give a single one."""
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
