"""One of the robot's controllers: who listens on its topic, and which joints it has."""

from collections.abc import Mapping
from contextlib import suppress
from time import perf_counter, sleep
from typing import Any
from uuid import UUID

from sim2real.errors import TargetFault
from sim2real.targets.ros2 import messages
from sim2real.targets.ros2.layout import Layout
from sim2real.targets.ros2.node import AGAIN, POLL, Node, taken

CYCLONE = b"\x01\x10"
"""The vendor's id, with which the GUID of an endpoint under Cyclone DDS begins."""

ASK_AGAIN = 0.1
"""Seconds after which a request is repeated. The node may not have discovered us at the last."""


def command_type(layout: Layout, controller: str) -> Any:
    """The type of the messages that a controller takes."""
    trajectory = layout.controllers[controller].kind == "trajectory"
    return messages.JointTrajectory if trajectory else messages.Float64MultiArray


class Controller:
    """The publisher of the commands for the controller `name`."""

    def __init__(self, node: Node, layout: Layout, name: str) -> None:
        self._node, self._name, self._table = node, name, layout.controllers[name]
        self._topic = layout.topic(name)
        self._writer = node.writer(self._topic, command_type(layout, name))
        self._service = f"{name}/get_parameters"
        self._server: Any = None
        """The endpoint at which its node takes requests for parameters, once that is seen."""
        self._checked: set[UUID] = set()
        """The subscribers that were there when its joints were learnt."""

    def send(self, values: Mapping[str, float]) -> None:
        """Publish a value for each of its joints, which are in its order."""
        numbers = list(values.values())
        if self._table.kind == "trajectory":
            # A stamp of 0 means now, by the robot's own clock. A point that was due any later
            # would make the controller start from the measured position, and drop the load.
            header = messages.Header(messages.Time(0, 0), "")
            point = messages.JointTrajectoryPoint(numbers, [], [], [], messages.Duration(0, 0))
            message = messages.JointTrajectory(header, list(values), [point])
        else:
            message = messages.Float64MultiArray(messages.ArrayLayout([], 0), numbers)
        self._writer.write(message)

    def unheard(self) -> str | None:
        """Why commands do not reach the controller, as of the node's last `look`."""
        if not (listeners := self._listeners()):
            if not self._writer.get_matched_subscriptions():
                return self._node.unmatched(self._writer)
            return f"{self._name} does not listen on {self._topic}. Start it, or mend its topic."
        if self._checked and not listeners & self._checked:
            return f"{self._name} was restarted, and may have other joints now. See that it runs."
        return None

    def unacknowledged(self, seconds: float) -> str | None:
        """The message if a reliable subscriber does not confirm the last command in time."""
        with suppress(AttributeError):  # by which cyclonedds 11.0 fails to report a timeout
            if self._writer.wait_for_acks(int(seconds * 1e9)):
                return None
        return f"{self._name} has not acknowledged the last command. Check the network."

    def rival(self) -> str | None:
        """The message for another publisher on its topic, if there is one."""
        topic = f"rt{self._topic}"
        if all(each.topic_name != topic for each in self._node.publishers.values()):
            return None
        return (
            f"another node also publishes on {self._topic}, and its commands would mix with ours. "
            f"Find it with `ros2 topic info -v {self._topic}`, and stop it."
        )

    def joints(self, seconds: float) -> list[str]:
        """Its joints in its order, as it tells them within `seconds`, or else as the study does.

        Raises:
            TargetFault: If neither does, or the study says otherwise than the controller.
        """
        kind, listed = self._table.kind, self._table.joints
        key = f"target.ros2.controllers.{self._name[1:]}"
        names = ["joints"] if kind == "trajectory" else ["joints", "interface_name"]
        told = self._parameters(names, seconds) if self._server else {}
        if (interface := told.get("interface_name", kind)) != kind:
            raise TargetFault(
                f"{self._name} takes the {interface} of its joints, not their {kind}. Mend "
                f"{key}.kind, or use another controller. {AGAIN}"
            )
        if not (joints := told.get("joints", listed)):
            raise TargetFault(
                f"{self._name} does not tell its joints. Give {key}.joints in the controller's "
                f"own order, as `ros2 param get {self._name} joints` prints them. {AGAIN}"
            )
        ordered = sorted if kind == "trajectory" else list
        if listed and ordered(listed) != ordered(joints):
            raise TargetFault(
                f"{self._name} has the joints {joints}, but {key}.joints is {listed}. Mend that, "
                f"or leave it out. {AGAIN}"
            )
        self._checked = self._listeners()
        return list(joints)

    def _listeners(self) -> set[UUID]:
        """The matched subscribers. Once its node is known, others such as a recorder's are none."""
        requests, subscribers = f"rq{self._service}Request", self._node.subscribers
        servers = (each for each in subscribers.values() if each.topic_name == requests)
        self._server = server = next(servers, self._server)
        # The library gives these handles with a sign, and those of the graph without.
        handles = {handle % 2**64 for handle in self._writer.get_matched_subscriptions()}
        matched = [subscribers[handle] for handle in handles & subscribers.keys()]
        return {e.key for e in matched if not server or e.participant_key == server.participant_key}

    def _parameters(self, names: list[str], seconds: float) -> dict[str, Any]:
        """Those of the node's parameters that hold text, or none if it does not answer."""
        numbered = self._server.key.bytes.startswith(CYCLONE)
        request, response = messages.get_parameters(numbered)
        replies = self._node.reader(f"{self._service}Reply", response, "rr")
        requests = self._node.writer(f"{self._service}Request", request, "rq")
        start, asked = perf_counter(), 0
        while (passed := perf_counter() - start) < seconds:
            if passed >= asked * ASK_AGAIN:
                requests.write(request(names))
                asked += 1
            sleep(POLL)
            for reply in taken(replies):  # those to other clients come here too
                types = [value.type for value in reply.values]
                if len(types) == len(names) and types[0] == messages.STRING_ARRAY:
                    texts = [v.string_array_value or v.string_value for v in reply.values]
                    return {name: text for name, text in zip(names, texts, strict=True) if text}
        return {}
