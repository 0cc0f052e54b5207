"""From the fields of a topic's messages to columns, in which joints go by their names.

A column is the topic and the field's path, as in `/imu.orientation.w` or `/commands.data[0]`. Where
a message names its joints, it is `/joint_states.elbow.position`.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from sim2real.logs.formats.ros.decoding import Field
from sim2real.logs.meanings import INTERFACES, Meaning, is_command
from sim2real.logs.table import Rows

JOINT_STATE = "sensor_msgs/msg/JointState"
IMU = "sensor_msgs/msg/Imu"
TRAJECTORY = "trajectory_msgs/msg/JointTrajectory"
CONTROLLER_STATE = "control_msgs/msg/JointTrajectoryControllerState"

_OF_JOINTS = re.compile(r"(?:(.*)\.)?(positions?|velocity|velocities|effort)#")
_PARTS = {"reference": True, "desired": True, "feedback": False, "actual": False}
"""Whether each part of a controller's state is commanded. Older versions have the second names."""


@dataclass
class Columns:
    """What a batch of one topic's messages holds.

    Attributes:
        values: Each column's values. A trajectory has one for each point, so its rows repeat.
        meanings: Those of the columns of joints and of an IMU.
        offsets: For a trajectory's columns, each value's seconds from the trajectory's start.
        publishers: Each joint's messages, by which a topic's publishers are told apart.
        doubts: Sentences on what was left out.
    """

    values: dict[str, Field] = field(default_factory=dict)
    meanings: dict[str, Meaning] = field(default_factory=dict)
    offsets: dict[str, np.ndarray] = field(default_factory=dict)
    publishers: dict[str, Rows] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)


def nanoseconds(fields: Mapping[str, Field], path: str) -> Field | None:
    """Return the time or duration at `path`, if the messages have one."""
    if f"{path}.nanosec" not in fields:
        return None
    rows, seconds = fields[f"{path}.sec"]
    return Field(rows, seconds.astype(np.int64) * 10**9 + fields[f"{path}.nanosec"].values)


def columns_of(topic: str, kind: str, fields: Mapping[str, Field]) -> Columns:
    """Return the columns in the decoded `fields` of messages of the type `kind`."""
    names = {JOINT_STATE: "name", TRAJECTORY: "joint_names", CONTROLLER_STATE: "joint_names"}
    if kind in names and fields[f"{names[kind]}#"].values.any():
        return _by_joint(topic, kind, fields, names[kind])
    found = Columns()
    for path, each in fields.items():
        if each.values.dtype.kind != "S" and not re.search(
            r"#|^(header|layout)\.|covariance", path
        ):
            found.values[f"{topic}.{path}"] = each
    for part in ("orientation", "angular_velocity", "linear_acceleration") * (kind == IMU):
        paths = [path for path in fields if path.startswith(f"{part}.")]
        given = fields[f"{part}_covariance[0]"].values != -1  # which marks it as absent
        if part == "orientation":
            given &= np.any([fields[path].values != 0 for path in paths], axis=0)
        if not given.all():
            found.doubts.append(f"Left out the {part} where {topic!r} marks it as absent.")
        for path in paths:
            rows, values = found.values.pop(column := f"{topic}.{path}")
            if given.any():
                found.values[column] = Field(rows[given], values[given])
                found.meanings[column] = Meaning(topic, path, "imu", False)
    return found


def _by_joint(topic: str, kind: str, fields: Mapping[str, Field], names: str) -> Columns:
    found, widths = Columns(), fields[f"{names}#"].values
    places = list(_places(fields, names, int(widths.max())))
    for _, joint, rows in places:
        found.publishers[joint] = np.r_[found.publishers.get(joint, rows[:0]), rows]
    pieces, offsets = defaultdict[str, list[Field]](list), defaultdict[str, list[np.ndarray]](list)
    for path, counts in fields.items():
        if not (match := _OF_JOINTS.fullmatch(path)) or not counts.values.any():
            continue
        part, interface = match[1] or "", INTERFACES[match[2]]
        if kind == CONTROLLER_STATE and part not in {*_PARTS, "output", "error"}:
            continue
        group = f"{topic}.{part}" if kind == CONTROLLER_STATE else topic
        # Where an array has not one entry for each name, it is unclear which joint has which.
        whole = np.zeros(len(widths), bool)
        whole[counts.rows] = fitting = counts.values == widths[counts.rows]
        if counts.values[~fitting].any():
            found.doubts.append(f"Left out each nameless {interface} of {topic!r}.")
        start = nanoseconds(fields, f"{part}.time_from_start") if kind == TRAJECTORY else None
        for place, joint, rows in places:
            if not len(rows := rows[whole[rows]]) or not (
                entry := fields.get(f"{path[:-1]}[{place}]")
            ):
                continue
            column = f"{group}.{joint}.{interface}"
            pieces[column].append(Field(rows, _at(entry, rows)))
            offsets[column] += [_at(start, rows) * 1e-9] if start else []
            if kind != CONTROLLER_STATE:
                commanded = kind == TRAJECTORY or is_command(topic)
                found.meanings[column] = Meaning(group, joint, interface, commanded)
            elif part in _PARTS:
                rank = 1 + (part in ("desired", "actual"))
                found.meanings[column] = Meaning(group, joint, interface, _PARTS[part], None, rank)
            else:
                found.meanings[column] = Meaning(group, joint, "", False)
    for column, parts in pieces.items():
        found.values[column] = Field(*map(np.concatenate, zip(*parts, strict=True)))
        if kind == TRAJECTORY:
            found.offsets[column] = np.concatenate(offsets[column])
    return found


def _places(fields: Mapping[str, Field], names: str, width: int) -> Iterator[tuple[int, str, Rows]]:
    """Each place in the list of names, each joint that has it, and the messages in which."""
    for place in range(width):
        rows, texts = fields[f"{names}[{place}]"]
        for text in texts[:1] if (texts == texts[0]).all() else np.unique(texts):
            yield place, text.decode(errors="replace"), rows[texts == text]


def _at(each: Field, rows: Rows) -> np.ndarray:
    """A field's values in the messages `rows`, all of which have it."""
    return each.values if len(rows) == len(each.rows) else each.values[each.rows.searchsorted(rows)]
