"""Opening a bag, listing its topics, and decoding their messages in batches."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from sim2real.base.extras import optional
from sim2real.errors import InputError, Sim2RealError, require
from sim2real.logs.formats.ros.decoding import Field, decode
from sim2real.logs.formats.ros.fields import CONTROLLER_STATE, columns_of
from sim2real.logs.table import Rows

METADATA = "metadata.yaml"
_BATCH_BYTES = 4_000_000
_SAMPLE = 20
"""How many of a topic's first messages show its columns."""
_NO_SIGNALS = re.compile(
    r"Image|PointCloud|LaserScan|CameraInfo|OccupancyGrid|/String|/Log$|Diagnostic|Marker|Event$"
)
_CONTROLLER_STATE = """
std_msgs/Header header
string[] joint_names
trajectory_msgs/JointTrajectoryPoint reference
trajectory_msgs/JointTrajectoryPoint feedback
"""
"""How this message begins in every ROS distribution. Up to Humble, a .db3 has no definitions."""


class TopicDescription(TypedDict):
    """One topic of a bag."""

    type: str
    """The type of its messages."""
    messages: int
    """Their number."""
    rate: float
    """Their number over the bag's duration, in Hz."""
    columns: list[str]
    """The columns in its first messages, as `[logs]` refers to them. None are listed for images
    and the like, or for a type that neither the bag nor ROS itself defines."""


class Bag:
    """An open bag.

    Attributes:
        types: The message type of each topic that has messages.
    """

    def __init__(self, reader: Any, ros1: bool, name: str) -> None:
        self.reader, self.ros1, self.name = reader, ros1, name
        self.connections = [each for each in reader.connections if each.msgcount]
        self.types: dict[str, str] = {each.topic: each.msgtype for each in self.connections}

    def batches(
        self, topics: Collection[str], most: int | None = None
    ) -> Iterator[tuple[str, Rows, dict[str, Field]]]:
        """Yield a topic, some of its messages' times of arrival in ns, and their fields."""
        connections = {each.id: each for each in self.connections if each.topic in topics}
        types = {key: self._definitions(each) for key, each in connections.items()}
        waiting = defaultdict[int, tuple[list[int], list[bytes]]](lambda: ([], []))

        def decoded() -> Iterator[tuple[str, Rows, dict[str, Field]]]:
            for key, (arrivals, messages) in waiting.items():
                topic, kind = connections[key].topic, connections[key].msgtype
                yield topic, np.array(arrivals), decode(messages, kind, types[key], self.ros1)
            waiting.clear()

        size = 0
        stream = self.reader.messages(list(connections.values())) if connections else ()
        for connection, arrival, message in islice(stream, most):
            arrivals, messages = waiting[connection.id]
            arrivals.append(arrival)
            messages.append(message)
            if (size := size + len(message)) > _BATCH_BYTES:
                yield from decoded()
                size = 0
        yield from decoded()

    def _definitions(self, connection: Any) -> dict[str, Any]:
        from rosbags.typesys import get_types_from_idl, get_types_from_msg

        require(
            connection.msgdef.data or connection.msgtype in _standard_types(),
            f"{self.name} does not define {connection.msgtype}, the type of {connection.topic}. "
            "Where that type is installed, convert the bag to MCAP with ros2 bag convert.",
        )
        text, types = connection.msgdef.data, dict(_standard_types())
        if text and connection.msgdef.format.name == "IDL":
            for part in filter(str.strip, re.split(r"={80}\nIDL: .*\n", text)):
                types |= get_types_from_idl(part)
        elif text:
            types |= get_types_from_msg(text, connection.msgtype)
        return types


@cache
def _standard_types() -> dict[str, Any]:
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    own = get_types_from_msg(_CONTROLLER_STATE, CONTROLLER_STATE)
    return {**get_typestore(Stores.ROS2_HUMBLE).fielddefs, **own}


@contextmanager
def open_bag(path: Path, name: str) -> Iterator[Bag]:
    """Open a ROS 2 bag's folder, a .db3 or .mcap file, or a ROS 1 bag."""
    ros1 = False
    if path.is_file():
        with path.open("rb") as file:
            ros1 = file.read(7) == b"#ROSBAG"
        require(
            ros1 or path.suffix in (".db3", ".mcap"),
            f"{name} is MCAP or SQLite. If it is a ROS 2 bag, end its name in .mcap or .db3.",
        )
    library = optional(f"rosbags.rosbag{1 if ros1 else 2}", "ros", f"{name}: reading a ROS bag")
    try:
        with library.Reader(path) as reader:
            yield Bag(reader, ros1, name)
    except (Sim2RealError, PermissionError):
        raise
    except Exception as error:  # the storage and compression libraries each have their own
        require(
            "Profile is not ros2" not in str(error),
            f"{name} is an MCAP file whose profile is not ros2. Name the bag that it was made "
            "from, or export its signals as CSV.",
        )
        tool = "rosbag reindex" if ros1 else "ros2 bag reindex, after mcap recover for an .mcap"
        raise InputError(
            f"{name} is damaged or cut off ({str(error).strip().rstrip('.')}). Copy it again, or "
            f"if the recorder was killed, mend it with {tool}."
        ) from error


def list_topics(path: Path, name: str) -> tuple[dict[str, TopicDescription], float]:
    """Return a bag's topics and its duration in seconds, from its index and first messages."""
    topics = {}
    with open_bag(path, name) as bag:
        from rosbags.typesys import TypesysError

        duration = round(max(bag.reader.duration - 1, 0) * 1e-9, 9)
        for topic, kind in sorted(bag.types.items()):
            count = sum(each.msgcount for each in bag.connections if each.topic == topic)
            columns: dict[str, Field] = {}
            # A topic that cannot be decoded matters only if it is read.
            with suppress(InputError, TypesysError, ValueError, LookupError, TypeError):
                shown = [] if _NO_SIGNALS.search(kind) else [topic]
                for _, _, fields in bag.batches(shown, min(count, _SAMPLE)):
                    columns |= columns_of(topic, kind, fields).values
            rate = float(f"{(count - 1) / duration:.4g}") if duration else 0.0
            topics[topic] = TopicDescription(
                type=kind, messages=count, rate=rate, columns=list(columns)
            )
    return topics, duration
