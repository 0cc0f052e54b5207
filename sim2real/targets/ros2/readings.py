"""The latest joint states and IMU message of a robot, and how old they are."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import inf, isfinite
from time import perf_counter
from typing import Any, NamedTuple

from sim2real.errors import TargetFault
from sim2real.targets.ros2.imu import ImuFrame
from sim2real.targets.ros2.layout import Layout
from sim2real.targets.ros2.messages import Imu, JointState
from sim2real.targets.ros2.node import AGAIN, Node, taken

DRIFT = 0.01
"""The share by which a publisher's clock may run slower than ours."""

ROLL_CALL = 0.25
"""Seconds for which a start waits to hear every publisher, since one may contradict another."""


@dataclass
class Clock:
    """A publisher's clock, which may be set to any time.

    `offset` is the least by which ours has been ahead of a stamp at its arrival. A message's age
    thus grows alike whether its successors are missing, repeat its stamp, or wait in a queue.
    """

    first: float
    offset: float = inf
    seen: float = 0.0

    def note(self, stamp: float, now: float) -> None:
        self.offset = min(self.offset + DRIFT * (now - self.seen), now - stamp)
        self.seen = now


class Heard(NamedTuple):
    value: Any
    stamp: float
    publisher: int


class Stream:
    """One topic's latest value of each quantity, which is named as in "the position of elbow"."""

    def __init__(self, node: Node, topic: str, kind: Any, stale: float) -> None:
        self.topic, self._node, self._stale = topic, node, stale
        self._reader = node.reader(topic, kind)
        self.restart()

    def restart(self) -> None:
        """Forget all, including what has piled up since the last `poll`."""
        taken(self._reader)
        self._start = perf_counter()
        self.latest: dict[tuple[str, str], Heard] = {}
        self._clocks: dict[int, Clock] = {}
        self._rivals: dict[tuple[str, str], Heard] = {}

    def poll(self) -> None:
        """Take the new messages."""
        messages = taken(self._reader)
        self._now = perf_counter()
        for message in messages:
            time, info = message.header.stamp, message.sample_info
            # Some drivers leave the stamp at 0. DDS then still tells when they wrote.
            stamp = time.sec + 1e-9 * time.nanosec or 1e-9 * info.source_timestamp
            publisher = info.publication_handle
            self._clocks.setdefault(publisher, Clock(stamp)).note(stamp, self._now)
            for key, value in _quantities(message):
                if (before := self.latest.get(key)) and before.publisher != publisher:
                    self._rivals[key] = before
                self.latest[key] = Heard(value, stamp, publisher)

    def problem(self, keys: Iterable[tuple[str, str]], starting: bool) -> str | None:
        """Why a (quantity, name) of these is not fresh. When `starting`, stamps must have risen."""
        for key in keys:
            what, heard = f"the {key[0]} of {key[1]}", self.latest.get(key)
            if heard is None:
                return self._absence() or f"{self.topic} {self._lack(key)}"
            if key in self._rivals:
                return (
                    f"two nodes have published {what} on {self.topic}, or one was restarted. Stop "
                    "any that is not the robot's driver, such as a joint_state_publisher."
                )
            clock = self._clocks[heard.publisher]
            if (age := self._now - heard.stamp - clock.offset) > self._stale:
                return self._absence() or (
                    f"the readings are stale: by its stamp, {what} on {self.topic} is {age:.2g} s "
                    "old. Check its driver, its clock and the network, or raise safety.stale."
                )
            if starting and heard.stamp <= clock.first:
                return f"the readings are stale: the stamps on {self.topic} stand still."
        early = starting and self._now < self._start + ROLL_CALL
        if early and len(self._clocks) < len(self._reader.get_matched_publications()):
            return f"a publisher on {self.topic} is yet to be heard. Raise safety.connect_timeout."
        return None

    def silence(self) -> str | None:
        """The message if nothing new has come for longer than a value counts."""
        self.poll()
        ages = (
            self._now - h.stamp - self._clocks[h.publisher].offset for h in self.latest.values()
        )
        if min(ages, default=inf) <= self._stale:
            return None
        return f"the readings on {self.topic} are stale. Check the robot and the network."

    def _absence(self) -> str | None:
        return (
            None if self._reader.get_matched_publications() else self._node.unmatched(self._reader)
        )

    def _lack(self, key: tuple[str, str]) -> str:
        if not self.latest:
            return "has a publisher, but brings no readings. Activate its broadcaster."
        names = sorted({name for _, name in self.latest})
        if key[1] in names:
            return f"gives no {key[0]} of {key[1]}. Publish it, or do not measure it in the env."
        return (
            f"has no joint {key[1]}, only {', '.join(names)}. Start its driver, or give the "
            "robot's name for it in target.ros2.names."
        )


_IMU = "message", "the IMU"


def _quantities(message: Any) -> Iterable[tuple[tuple[str, str], Any]]:
    """An array that is empty, or of another length than the names, says nothing of any joint."""
    if isinstance(message, Imu):
        yield _IMU, message
        return
    for field in ("position", "velocity"):
        if len(values := getattr(message, field)) == len(message.name):
            yield from (((field, n), value) for n, value in zip(message.name, values, strict=True))


class Readings:
    """An env's measured states, from the robot's topics.

    Args:
        stale: Seconds for which a value counts.
    """

    def __init__(self, node: Node, layout: Layout, stale: float) -> None:
        self._layout = layout
        self._joints = Stream(node, layout.joint_states, JointState, stale)
        self._imu = Stream(node, layout.imu, Imu, stale) if layout.imu_fields else None
        self._frame = ImuFrame(layout) if layout.imu_fields else None
        self._streams = [stream for stream in (self._joints, self._imu) if stream]

    def restart(self, commanded: Mapping[str, str], held: Iterable[str]) -> None:
        """Begin anew. The robot's names are known for the `commanded` joints, by the env's.

        The positions of the `held` ones are needed too, whether the env measures them or not.
        """
        self._commanded, self._held = commanded, [("position", name) for name in held]
        for stream in self._streams:
            stream.restart()

    def problem(self, starting: bool = False) -> str | None:
        """Take the new messages, and say why the readings cannot be used, if they cannot.

        While `starting`, the joints' names are matched.
        """
        for stream in self._streams:
            stream.poll()
        if starting:
            states, theirs = self._layout.states, {name for _, name in self._joints.latest}
            ours = (signal.joint for signal in states.values())
            names = self._layout.matched(ours, theirs, self._commanded)
            self._keys = {n: (s.interface, names.get(s.joint, s.joint)) for n, s in states.items()}
        return self._joints.problem([*self._keys.values(), *self._held], starting) or (
            self._imu.problem([_IMU], starting) if self._imu else None
        )

    def silence(self) -> str | None:
        """The message if no joint's state is fresh."""
        return self._joints.silence()

    def states(self) -> dict[str, float]:
        """The measured states by name, in the env's units."""
        found = {
            name: (self._value(self._keys[name]) - signal.offset) / signal.scale
            for name, signal in self._layout.states.items()
        }
        if self._imu and self._frame:
            found |= self._frame.states(self._imu.latest[_IMU].value)
        return found

    def positions(self) -> dict[str, float]:
        """Where the held joints stand, by the robot's names and in its terms."""
        return {key[1]: self._value(key) for key in self._held}

    def _value(self, key: tuple[str, str]) -> float:
        if not isfinite(value := self._joints.latest[key].value):
            raise TargetFault(
                f"impossible reading: {self._joints.topic} gives {value} as the {key[0]} of "
                f"{key[1]}. Check its driver, and that it has that state interface. {AGAIN}"
            )
        return value
