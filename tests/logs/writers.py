"""An episode's columns as robots' software records them, written by each format's own library.

`columns` has `time`, and for each of the `joints` its command `<joint>` and its `<joint>_pos`, in
rad. A command of NaN, as in an episode's last row, is one that was not sent.
"""

from contextlib import contextmanager
from functools import cache

import numpy as np

JOINT_STATE, ARRAY = "sensor_msgs/msg/JointState", "std_msgs/msg/Float64MultiArray"
COMMANDS = "/forward_position_controller/commands"
START = 1_760_000_000 * 10**9
"""The wall clock at a bag's time 0, in ns."""


def arrays_of(columns, joints):
    """The times, the positions and the commands, the last two as (rows, joints)."""
    stack = [np.column_stack([columns[j + end] for j in joints]) for end in ("_pos", "")]
    return np.asarray(columns["time"]), *stack


def in_lerobot_units(values, joints, gripper=None):
    """Degrees, but a joint `gripper` runs from 0 to 100 over the range (low, high) in rad."""
    found = np.degrees(values)
    if gripper:
        k = joints.index("gripper")
        found[:, k] = 100 * (values[:, k] - gripper[0]) / (gripper[1] - gripper[0])
    return found.astype(np.float32)


def write_lerobot(folder, episodes, joints, fps, gripper=None):
    """A data set of format 3 from a list of columns, by LeRobot's writer, which needs torch."""
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    feature = {"dtype": "float32", "shape": (len(joints),), "names": [f"{j}.pos" for j in joints]}
    features = {"action": feature, "observation.state": feature}
    data = LeRobotDataset.create("local/arm", fps, features, folder, "so_follower", False)
    for columns in episodes:
        _, *both = arrays_of(columns, joints)
        for state, action in zip(
            *(in_lerobot_units(x, joints, gripper) for x in both), strict=True
        ):
            if np.isfinite(action).all():
                data.add_frame({"observation.state": state, "action": action, "task": "move"})
        data.save_episode()
    data.finalize()
    return folder


def write_bag(path, columns, joints, storage="mcap", latency=0.0):
    """A bag with /joint_states, sorted by name as ros2_control's is, and `COMMANDS` in order.

    `storage` is "mcap", "sqlite3" or "ros1". Every message arrives `latency` seconds late.
    """
    order = np.argsort(joints)
    with open_writer(path, storage) as bag:
        for time, positions, commands in zip(*arrays_of(columns, joints), strict=True):
            state = bag.joint_state(time, [joints[k] for k in order], positions[order])
            bag.write("/joint_states", time + latency, state)
            if np.isfinite(commands).all():
                bag.write(COMMANDS, time + latency, bag.array(commands))
    return path


@contextmanager
def open_writer(path, storage="mcap", compression=None, definitions=None):
    """A `BagWriter`. `compression` is "FILE", "MESSAGE" or "STORAGE"."""
    from rosbags import rosbag1, rosbag2

    if storage == "ros1":
        writer = rosbag1.Writer(path)
    else:
        plugin = rosbag2.StoragePlugin[storage.upper()]
        writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        yield BagWriter(writer, storage == "ros1", definitions)


@cache
def type_store(ros1, definitions=None):
    """ROS's standard types, and the (name, text) pairs of `definitions`."""
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_JAZZY)
    for name, text in definitions or ():
        store.register(get_types_from_msg(text, name))
    return store


class BagWriter:
    """Makes and writes messages. Times are in seconds from `START`."""

    def __init__(self, writer, ros1, definitions=None):
        self.writer, self.ros1, self.store = writer, ros1, type_store(ros1, definitions)
        self.connections = {}

    def make(self, kind, *values, **fields):
        return self.store.types[kind](*values, **fields)

    def header(self, time, start=START):
        """A header, whose stamp is zero if `time` is None."""
        nanoseconds = 0 if time is None else start + round(time * 1e9)
        stamp = self.make("builtin_interfaces/msg/Time", *divmod(nanoseconds, 10**9))
        return self.make("std_msgs/msg/Header", *[0] * self.ros1, stamp, "base")

    def joint_state(self, time, names, position=(), velocity=(), effort=(), start=START):
        arrays = (np.array(each, float) for each in (position, velocity, effort))
        return self.make(JOINT_STATE, self.header(time, start), list(names), *arrays)

    def array(self, values):
        layout = self.make("std_msgs/msg/MultiArrayLayout", [], 0)
        return self.make(ARRAY, layout, np.array(values, float))

    def serialized(self, message):
        serialize = self.store.serialize_ros1 if self.ros1 else self.store.serialize_cdr
        return serialize(message, message.__msgtype__)

    def write(self, topic, arrival, message):
        if topic not in self.connections:
            kind = message.__msgtype__
            self.connections[topic] = self.writer.add_connection(topic, kind, typestore=self.store)
        at = START + round(arrival * 1e9)
        self.writer.write(self.connections[topic], at, self.serialized(message))
