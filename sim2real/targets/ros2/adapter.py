"""The `Adapter` of a ROS 2 robot."""

from collections.abc import Callable, Mapping
from time import perf_counter, sleep

from sim2real.env import Env
from sim2real.errors import InputError, TargetFault
from sim2real.targets.robot.adapter import Safety
from sim2real.targets.ros2.controllers import Controller
from sim2real.targets.ros2.layout import Layout
from sim2real.targets.ros2.node import AGAIN, POLL, Node
from sim2real.targets.ros2.readings import Readings

PATIENCE = 1 / 3
"""The share of `safety.connect_timeout` after which a wait ends, with its own message."""

NEAR_SHARE, NEAR = 0.05, 0.01
"""A joint has not been moved if it is within this share of its action's range, or without an action
within so many rad or m."""

REPEATS = 4
"""How often the safe commands are sent. Under Fast DDS, controllers listen with best effort."""

CHANGES = 8
"""The changes of the graph that a step takes in, so that a node's start does not delay it."""


class RosRobot:
    """It publishes nothing before the first `step`, and by then has checked the whole layout."""

    def __init__(self, layout: Layout, env: Env, safety: Safety) -> None:
        self._layout, self._env, self._safety = layout, env, safety
        self._patience = PATIENCE * safety.connect_timeout
        self._node: Node | None = None
        self._actions: dict[str, dict[str, str | None]] = {}
        """For each controller's joints, the action that drives it."""
        self._values: dict[str, float] = {}
        """The command in force for each joint, by the robot's name and in its terms."""
        self._states: dict[str, float] = {}
        self._sent = False

    def connect(self) -> None:
        layout = self._layout
        self._node = node = Node(layout)
        self._readings = Readings(node, layout, self._safety.stale)
        self._controllers = {name: Controller(node, layout, name) for name in layout.controllers}
        self._await(self._blocked)
        share = self._patience / len(self._controllers)
        joints = {name: each.joints(share) for name, each in self._controllers.items()}
        try:
            self._actions = layout.assign(joints)
        except InputError as error:
            raise TargetFault(f"{error} {AGAIN}") from None
        self._joints = {a: j for each in self._actions.values() for j, a in each.items() if a}
        self._held = [j for c in joints if layout.interface(c) == "position" for j in joints[c]]
        self._positions: dict[str, float] = {}

    def reset(self) -> Mapping[str, float]:
        commands, left = self._layout.commands, self._positions
        before = self._values if self._sent else {}
        self._values = {}
        self._readings.restart({commands[a].joint: j for a, j in self._joints.items()}, self._held)
        self._await(lambda: self._blocked() or self._readings.problem(starting=True))
        self._read()
        values = {j: before.get(j, 0.0) for each in self._actions.values() for j in each}
        values |= self._positions
        near = {
            self._joints[a.name]: NEAR_SHARE * (a.high - a.low) * abs(commands[a.name].scale)
            for a in self._env.actions
        }
        # A servo under load stands off its target, and would sag again if told to stay there. So
        # the last target stays in force, unless the joint has since been moved away from it.
        for joint in left.keys() & before.keys():
            target = before[joint]
            if abs(values[joint] - target) <= abs(left[joint] - target) + near.get(joint, NEAR):
                values[joint] = target
        self._values = values
        return self._states | {
            a.name: (values[joint] - commands[a.name].offset) / commands[a.name].scale
            for a in self._env.actions
            if (joint := self._joints[a.name]) in self._held or a.safe == "hold"
        }

    def step(self, commands: Mapping[str, float], wait: Callable[[], None]) -> Mapping[str, float]:
        self._send(commands)
        wait()
        self._look(CHANGES)
        for controller in self._controllers.values():
            _raise(controller.unheard() or controller.rival())
        _raise(self._readings.problem())
        self._read()
        return self._states

    def send_safe(self, commands: Mapping[str, float]) -> None:
        """Send the commands several times, and raise a `TargetFault` if they may be lost."""
        if not self._values:  # `reset` has failed, so nothing has moved
            return
        for _ in range(REPEATS):
            self._send(commands)
            sleep(POLL)
        self._look(CHANGES)
        seconds = self._safety.timeout / 2 / len(self._controllers)
        for controller in self._controllers.values():
            _raise(controller.unheard() or controller.unacknowledged(seconds))
        # A subscriber with best effort acknowledges nothing. Only readings show that it is there.
        _raise(self._readings.silence())

    def stop(self) -> None:
        """Send each action's safe value. Without one, hold a position, and zero anything else."""
        self.send_safe(
            {
                action.name: 0.0 if isinstance(action.safe, str) else action.safe
                for action in self._env.actions
                if not isinstance(action.safe, str) or self._joints[action.name] not in self._held
            }
        )

    def close(self) -> None:
        node, self._node = self._node, None
        if node:
            node.close()

    def _send(self, commands: Mapping[str, float]) -> None:
        """Publish the commands in force with these changes."""
        for action, signal in self._layout.commands.items():
            if action in commands:
                self._values[self._joints[action]] = signal.scale * commands[action] + signal.offset
        self._sent = True
        for name, joints in self._actions.items():
            self._controllers[name].send({joint: self._values[joint] for joint in joints})

    def _read(self) -> None:
        self._states, self._positions = self._readings.states(), self._readings.positions()

    def _look(self, *most: int) -> None:
        if self._node:
            self._node.look(*most)

    def _blocked(self) -> str | None:
        """Why some controller cannot be commanded."""
        self._look()
        problems = (each.unheard() or each.rival() for each in self._controllers.values())
        return next(filter(None, problems), None)

    def _await(self, problem: Callable[[], str | None]) -> None:
        """Wait until there is no `problem`, and raise the one that lasts."""
        end = perf_counter() + self._patience
        while (found := problem()) and perf_counter() < end:
            sleep(POLL)
        _raise(found)


def _raise(problem: str | None) -> None:
    if problem:
        raise TargetFault(f"{problem} {AGAIN}")
