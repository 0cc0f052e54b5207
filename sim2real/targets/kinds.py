"""The one place that tells the kinds of target apart.

| The object has | Its session |
|---|---|
| `episode` | `DirectSession` |
| an `Adapter`'s methods, or `adapter(env, safety)` to make one | `RobotSession` |
| the type `Manual` | `ManualSession` |

A new bundled robot is thus an `Options` class with `adapter`, like `Quanser`, and an entry in
`study.components.BUNDLED`.
"""

from collections.abc import Callable
from typing import Any

from sim2real.base.options import Options
from sim2real.env import Env
from sim2real.logs import LogOptions
from sim2real.targets import Gymnasium, HeldOut, Manual
from sim2real.targets.manual import ManualSession
from sim2real.targets.robot.adapter import VERBS, OptionalMembers, Safety, check_adapter
from sim2real.targets.robot.guard.client import AdapterRecipe
from sim2real.targets.robot.operator import Operator
from sim2real.targets.robot.session import RobotSession
from sim2real.targets.session import DirectSession, TargetSession


def open_session(
    target: Any,
    env: Env,
    logs: LogOptions,
    safety: Safety,
    operator: Operator,
    comparing: bool,
    guarded: Callable[[], AdapterRecipe | None],
) -> TargetSession:
    """The session for a target. A robot is not connected before its first episode.

    A comparison goes on after an error in one of its runs. When `comparing`, any error of a
    target that may be a robot is therefore a fault, which stops it. For a robot, `guarded` gives
    the recipe of its adapter if that is to run in a guard's process.
    """
    if isinstance(target, Manual):
        return ManualSession(env, target, logs, operator.options.score)
    if _is_robot(target):
        return RobotSession(env, guarded() or target, safety, operator)
    return DirectSession(target, errors_are_faults=comparing and not is_twin(target))


def required_method(target: Any) -> str | None:
    """The method that the library will call on a target, or None for a bundled kind without one.

    Raises an `InputError` if the target is an adapter that breaks the contract.
    """
    makes_adapter = isinstance(target, Options) and OptionalMembers(target).factory
    if makes_adapter or isinstance(target, Manual):
        return None
    if not _is_robot(target):
        return "episode"
    check_adapter(target)
    return "step"


def is_twin(target: Any) -> bool:
    """Whether the target is certainly no robot. A Gymnasium env or a subclass may be one."""
    return type(target) is HeldOut


def is_simulator(target: Any) -> bool:
    """Whether the target is meant as a simulator, so that by default it gets the baseline too."""
    return isinstance(target, HeldOut | Gymnasium)


def is_driven(target: Any) -> bool:
    """Whether the library scores its episodes from readings: those of a robot, or of its logs."""
    return isinstance(target, Manual) or _is_robot(target)


def _is_robot(target: Any) -> bool:
    """Whether the library drives it. A target with an `episode` of its own drives itself."""
    return not hasattr(target, "episode") and any(hasattr(target, v) for v in (*VERBS, "adapter"))
