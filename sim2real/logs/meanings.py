"""What a column says about a joint, as its source states it or as its name suggests."""

import re
from typing import NamedTuple

from sim2real.logs.units import split_unit

INTERFACES = {
    **dict.fromkeys(("pos", "position", "positions", "qpos", "q", "angle"), "position"),
    **dict.fromkeys(("vel", "velocity", "velocities", "qvel", "dq", "speed"), "velocity"),
    **dict.fromkeys(("effort", "torque", "tau"), "effort"),
}
_COMMANDS = {
    "action", "actions", "cmd", "command", "commands", "ctrl", "des", "desired", "goal", "ref",
    "reference", "setpoint", "target", "targets",
}  # fmt: skip
_STATES = {"actual", "feedback", "meas", "measured", "present", "state", "states"}
_FILLERS = {"controller", "data", "obs", "observation"}


class Meaning(NamedTuple):
    """A column as a quantity of a robot.

    Attributes:
        group: The topic or array that it is part of, or "".
        joint: The joint's name, or an IMU's field. It is "" in an array without names.
        interface: "position", "velocity", "effort" or "imu", or "" if that is not stated.
        commanded: Whether it is sent to the robot, and not measured.
        place: Its index, if the group is an array whose order is fixed.
        rank: Of several columns for one quantity, the one of the lowest rank is used.
        caveat: What the reader assumed to make the column, to be reported if it is used.
    """

    group: str
    joint: str
    interface: str
    commanded: bool
    place: int | None = None
    rank: int = 0
    caveat: str = ""


def is_command(name: str) -> bool:
    """Return whether a topic or column is named like a command."""
    return not _COMMANDS.isdisjoint(_words(name))


def meaning_of(column: str) -> Meaning:
    """Return what a name such as `elbow_cmd`, `elbow.position (deg)` or `qpos[2]` suggests."""
    entry = re.fullmatch(r"(.+?)(?:\.data)?\[(\d+)\]", column)
    name = entry[1] if entry else split_unit(column, "rad")[0]
    words, commanded = _words(name), is_command(name)
    stated = [INTERFACES[word] for word in words if word in INTERFACES]
    default = "" if commanded or _STATES.isdisjoint(words) else "position"
    interface = stated[-1] if stated else default
    if entry:
        return Meaning(name, "", interface, commanded, int(entry[2]))
    others = {*INTERFACES, *_COMMANDS, *_STATES, *_FILLERS}
    return Meaning("", " ".join(w for w in words if w not in others), interface, commanded)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
