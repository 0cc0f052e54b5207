"""The twin as a ros2_control robot: its broadcasters and its controllers."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from sim2real.base.seeds import stream
from sim2real.env import Env
from sim2real.errors import require
from sim2real.targets.ros2 import messages
from sim2real.targets.ros2.controllers import command_type
from sim2real.targets.ros2.imu import ImuFrame
from sim2real.targets.ros2.layout import Layout
from sim2real.targets.ros2.node import Node, taken
from sim2real.targets.serving import ClientRecord, PacedTwin, Serving

AWAY = 0.5
"""Seconds for which a twin that has vanished stays away."""


class TwinNode:
    """Serves whoever commands it, and like a controller keeps the last command afterwards.

    Every `JointState` has a new order. A joint that the twin does not measure follows its target.
    """

    def __init__(
        self, layout: Layout, env: Env, values: Mapping[str, float], options: Serving, seed: int
    ) -> None:
        self._layout, self._options, self._rng = layout, options, stream(seed, "serve")
        self._paced = PacedTwin(env, values, options, seed)
        self._actions = layout.assign(_dealt(layout, self._rng))
        self._names = dict(layout.names)
        self._unmeasured: dict[str, float] = {}
        for joints in self._actions.values():
            self._unmeasured |= dict.fromkeys(joints, 0.0)
            for joint, action in joints.items():
                if action:
                    signal = layout.commands[action]
                    self._names[signal.joint] = joint
                    start = self._paced.robot.commands[action]
                    self._unmeasured[joint] = signal.scale * start + signal.offset
        self._frame = ImuFrame(layout) if layout.imu_fields else None
        self._fault, self._served = options.fault, 0
        self._last: list[Any] = []
        self._open()
        self.topics = [e.topic.name[2:] for e in (*self._writers, *self._readers.values())]

    def run(self, say: Callable[[str], object]) -> list[ClientRecord]:
        """Serve for `seconds`, or until interrupted. A client counts from its first command."""
        clients: list[ClientRecord] = []
        self._end = time.perf_counter() + self._options.seconds
        while time.perf_counter() < self._end:
            record = ClientRecord(frames=0, largest=0.0, last=())
            self._cycle(record)
            if record["last"]:
                clients.append(record)
                self._serve_client(record, say)
        return clients

    def close(self) -> None:
        self._node.close()

    def _open(self) -> None:
        layout = self._layout
        self._node = node = Node(layout)
        request, self._response = messages.get_parameters(numbered=True)
        self._services = {
            name: (
                node.reader(f"{name}/get_parametersRequest", request, "rq"),
                node.writer(f"{name}/get_parametersReply", self._response, "rr"),
            )
            for name in self._actions
        }
        self._readers = {
            n: node.reader(layout.topic(n), command_type(layout, n)) for n in self._actions
        }
        self._writers = [node.writer(layout.joint_states, messages.JointState)]
        self._writers += [node.writer(layout.imu, messages.Imu)] if self._frame else []

    def _serve_client(self, record: ClientRecord, say: Callable[[str], object]) -> None:
        present = True
        try:
            while present and time.perf_counter() < self._end and self._active_fault != "vanish":
                # Before the cycle, so that it takes the last command of a client that has left.
                present = any(each.get_matched_publications() for each in self._readers.values())
                self._served, record["frames"] = self._served + 1, record["frames"] + 1
                self._cycle(record)
        finally:
            say(
                f"A client left after {record['frames']} frames: largest command "
                f"{record['largest']:g}, last {', '.join(f'{x:g}' for x in record['last'])}"
            )
        if self._active_fault == "vanish":
            self.close()
            time.sleep(AWAY)
            self._open()
        self._fault = None if self._active_fault else self._fault

    @property
    def _active_fault(self) -> str | None:
        return self._fault if self._served > self._options.after * self._paced.rate else None

    def _cycle(self, record: ClientRecord) -> None:
        """Take the commands, simulate one frame, and publish it."""
        robot = self._paced.robot
        for name in self._actions:
            self._answer(name)
            for values in self._commands(name):
                self._unmeasured |= values if self._layout.interface(name) == "position" else {}
                for joint, action in self._actions[name].items():
                    if action:
                        signal = self._layout.commands[action]
                        command = (values[joint] - signal.offset) / signal.scale
                        robot.commands = robot.commands | {action: command}
                        record["largest"] = max(record["largest"], abs(command))
                record["last"] = tuple(robot.commands.values())
        self._paced.advance()
        fault = self._active_fault
        if fault != "freeze":
            self._last = self._readings(broken=fault == "nan")
        if self._options.jitter:
            time.sleep(self._rng.uniform(0, self._options.jitter))
        if fault != "silent":
            for writer, message in zip(self._writers, self._last, strict=True):
                writer.write(message)

    def _commands(self, name: str) -> Iterator[dict[str, float]]:
        """A controller's new commands by joint. It drops any that is not for all its joints."""
        joints = self._actions[name]
        for message in taken(self._readers[name]):
            if isinstance(message, messages.JointTrajectory):
                names, values = message.joint_names, message.points[-1].positions
            else:
                names, values = joints, message.data
            if set(names) == set(joints) and len(values) == len(joints):
                yield dict(zip(names, values, strict=True))

    def _answer(self, name: str) -> None:
        """Tell a controller's parameters to those who have asked."""
        told = {
            "joints": (messages.STRING_ARRAY, "", list(self._actions[name])),
            "interface_name": (messages.STRING, self._layout.interface(name), []),
        }
        requests, replies = self._services[name]
        for request in taken(requests):
            values = [
                messages.ParameterValue(kind, False, 0, 0.0, text, [], [], [], [], texts)
                for kind, text, texts in (told.get(key, (0, "", [])) for key in request.names)
            ]
            replies.write(self._response(values))

    def _readings(self, broken: bool) -> list[Any]:
        signals = self._paced.robot.signals
        found = {"position": dict(self._unmeasured), "velocity": {}}
        for state, signal in self._layout.states.items():
            value = math.nan if broken else signal.scale * signals[state] + signal.offset
            found[signal.interface][self._names.get(signal.joint, signal.joint)] = value
        names = list(found["position"] | found["velocity"])
        self._rng.shuffle(names)
        # As ros2_control does, it gives NaN for a state interface that a joint lacks.
        arrays = [[each.get(name, math.nan) for name in names] for each in found.values()]
        header = messages.Header(messages.Time(*divmod(time.time_ns(), 10**9)), "")
        imu = [self._frame.message(header, signals)] if self._frame else []
        return [messages.JointState(header, names, *arrays, []), *imu]


def _dealt(layout: Layout, rng: np.random.Generator) -> dict[str, list[str]]:
    """Each controller's joints. Those that the study leaves open are dealt out at random."""
    joints = {name: list(each.joints or []) for name, each in layout.controllers.items()}
    listed, signals = [j for each in joints.values() for j in each], list(layout.commands.values())
    names = layout.matched((signal.joint for signal in signals), listed)
    unlisted = [name for name, each in joints.items() if not each]
    for k in rng.permutation(len(signals)):
        joint = names.get(signals[k].joint, signals[k].joint)
        takers = [name for name in unlisted if layout.interface(name) == signals[k].interface]
        if joint not in listed and takers:
            joints[min(takers, key=lambda name: len(joints[name]))].append(joint)
    for name, each in joints.items():
        require(
            each,
            f"the env has no joint left for {name}, which takes the {layout.interface(name)}. "
            f"Check its kind, or list target.ros2.controllers.{name[1:]}.joints.",
        )
    return joints
