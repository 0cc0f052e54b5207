"""The form of what an adapter returns."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from math import fabs
from typing import Any

from sim2real.env.control_step import RUNAWAY
from sim2real.errors import TargetFault


def checked_mapping(given: Any, measured: Iterable[str], verb: str) -> Mapping[str, Any]:
    """`given`, if it is a mapping. `verb` is the adapter's method that returned it."""
    if type(given) is not dict and not isinstance(given, Mapping):
        raise TargetFault(
            f"the robot's {verb} must return a dict with {', '.join(measured)}, "
            f"not a {type(given).__name__}."
        )
    return given


def checked_number(given: Mapping[str, Any], name: str, verb: str) -> float:
    """`given[name]`, if a sensor could give that. `verb` is the adapter's method that did."""
    if name not in given:
        raise TargetFault(f"the robot's {verb} gave no {name!r}, only {list(given)}. Add it.")
    with suppress(TypeError, OverflowError):
        if fabs(given[name]) < RUNAWAY:
            return float(given[name])
    raise TargetFault(
        f"impossible reading: the robot's {verb} gave {name} = {given[name]!r:.40}, which is not a "
        f"finite number under {RUNAWAY:g}. Check the sensor, its cable and the link's framing."
    )


def sent_commands(given: Mapping[str, Any], actions: Iterable[str]) -> dict[str, float]:
    """The commands that a step says the robot has really got, which are usually none."""
    if not isinstance(sent := given.get("sent"), Mapping):
        return {}
    return {name: checked_number(sent, name, "step") for name in actions if name in sent}
