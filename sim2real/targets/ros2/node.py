"""A DDS participant that publishes and subscribes as a ROS 2 node does, and sees who else does."""

from collections.abc import Iterator
from typing import Any

from cyclonedds import builtin
from cyclonedds.core import DDSException, InstanceState, Policy, Qos
from cyclonedds.domain import Domain, DomainParticipant
from cyclonedds.pub import DataWriter
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

from sim2real.errors import MOST_NAMES, TargetFault
from sim2real.targets.ros2.layout import Layout
from sim2real.targets.ros2.messages import HASHES
from sim2real.targets.ros2.tables import RosQos

AGAIN = "Then run the same command again."

POLL = 0.005
"""Seconds between two looks, while waiting for the robot."""

_MOST = 10_000
"""No queue is deeper."""
_BLOCKING = 20_000_000
"""Nanoseconds for which a reliable write may block."""
_POLICIES = {2: "durability", 4: "deadline", 8: "liveliness", 11: "reliability"}


class Node:
    """Our side of the ROS graph. Topics are named as in ROS. `close` ends all that it has made.

    Raises:
        TargetFault: If DDS does not start.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        try:
            self._domain = Domain(layout.domain, layout.configuration)
            self._participant = DomainParticipant(layout.domain)
        except (DDSException, UnicodeError) as error:
            raise TargetFault(
                f"cannot join the DDS domain {layout.domain} ({error}). Check CYCLONEDDS_URI and "
                f"target.ros2.peers, and that this process is not in it already. {AGAIN}"
            ) from None
        self._own = self._participant.guid
        self.publishers: dict[int, Any] = {}
        self.subscribers: dict[int, Any] = {}
        """The other participants' endpoints by their handles, as of the last `look`."""
        self._graph = [
            (builtin.BuiltinDataReader(self._participant, topic), found)
            for topic, found in (
                (builtin.BuiltinTopicDcpsPublication, self.publishers),
                (builtin.BuiltinTopicDcpsSubscription, self.subscribers),
            )
        ]

    def reader(self, topic: str, kind: Any, prefix: str = "rt") -> Any:
        """Subscribe. The `prefix` is "rq" for a service's requests, and "rr" for its replies."""
        qos = self._qos(topic, kind, "best_effort" if prefix == "rt" else "reliable", 1000)
        return DataReader(self._participant, Topic(self._participant, prefix + topic, kind), qos)

    def writer(self, topic: str, kind: Any, prefix: str = "rt") -> Any:
        """Advertise, with a `prefix` as for `reader`."""
        qos = self._qos(topic, kind, "reliable", 1)
        return DataWriter(self._participant, Topic(self._participant, prefix + topic, kind), qos)

    def look(self, most: int = _MOST) -> None:
        """Bring `publishers` and `subscribers` up to date, by at `most` so many changes each."""
        for reader, found in self._graph:
            for endpoint in reader.take(most):
                info = endpoint.sample_info
                if info.instance_state != InstanceState.Alive:
                    found.pop(info.instance_handle, None)
                elif endpoint.participant_key != self._own:
                    found[info.instance_handle] = endpoint

    def unmatched(self, ours: Any) -> str:
        """Why a reader or a writer of ours has nobody at the other end, and the remedy."""
        self.look()
        if isinstance(ours, DataReader):
            role, others = "publisher", self.publishers
            refused = ours.get_requested_incompatible_qos_status()
        else:
            role, others = "subscriber", self.subscribers
            refused = ours.get_offered_incompatible_qos_status()
        topic, kind = ours.topic.name, ours.topic.typename
        kinds = {each.type_name for each in others.values() if each.topic_name == topic}
        if kind in kinds and refused.total_count:
            policy = _POLICIES.get(refused.last_policy_id, "quality of service")
            return (
                f"the {policy} of the {role} on {topic[2:]} is incompatible with ours. See "
                f"`ros2 topic info -v {topic[2:]}`, and match it in target.ros2.qos or the robot."
            )
        if kinds - {kind}:
            return (
                f"the {role} on {topic[2:]} has the type {_ros_type(min(kinds - {kind}))}, not "
                f"{_ros_type(kind)}. Check the topic, and a controller's kind."
            )
        seen = sorted({e.topic_name[2:] for e in others.values() if e.topic_name.startswith("rt/")})
        if seen:
            remedy = (
                f"There are {role}s on {', '.join(seen[:MOST_NAMES])}. Start what is missing, or "
                "mend the names under [target.ros2]."
            )
        elif self._layout.rehearsal:
            remedy = "Start `sim2real serve`, and use the flags that it prints."
        else:
            remedy = "Nor has any topic. Start the robot, or mend target.ros2.domain and discovery."
        return f"{topic[2:]} has no {role} in the domain {self._layout.domain}. {remedy}"

    def close(self) -> None:
        """Leave the domain, once reliable messages are acknowledged or a short time has passed."""
        self._domain.__del__()  # the library's only way to delete an entity and its children

    def _qos(self, topic: str, kind: Any, reliability: str, depth: int) -> Any:
        given = self._layout.qos.get(topic, RosQos())
        reliable = (given.reliability or reliability) == "reliable"
        volatile = given.durability == "volatile"
        return Qos(
            Policy.Reliability.Reliable(_BLOCKING) if reliable else Policy.Reliability.BestEffort,
            Policy.Durability.Volatile if volatile else Policy.Durability.TransientLocal,
            Policy.History.KeepLast(given.depth or depth),
            Policy.DataRepresentation(use_cdrv0_representation=True),
            Policy.Userdata(f"typehash=RIHS01_{HASHES[kind.__name__]};".encode()),
        )


def taken(reader: Any) -> Iterator[Any]:
    """The messages that have come since the last call, oldest first."""
    return (sample for sample in reader.take(_MOST) if sample.sample_info.valid_data)


def _ros_type(name: str) -> str:
    return name.replace("::dds_", "").replace("::", "/").removesuffix("_")
