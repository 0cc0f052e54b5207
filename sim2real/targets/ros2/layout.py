"""Which topic, controller and joint of a ROS 2 robot stands for each of an env's signals."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from sim2real.env.joints import Interface, JointSignal, match_joints
from sim2real.errors import require
from sim2real.targets.ros2.tables import RosController, RosQos


@dataclass(frozen=True)
class Layout:
    """`[target.ros2]` for one env, with its defaults filled in. The adapter and the twin share it.

    Attributes:
        configuration: Cyclone DDS's XML.
        states: The measured states of joints, scaled to the robot's signs and offsets.
        commands: Likewise the actions.
        imu_fields: The other measured states, each with its field in the IMU's message.
        mounted: Those of them that are the base's, and so in another frame than the IMU's.
    """

    domain: int
    configuration: str
    rehearsal: bool
    joint_states: str
    imu: str
    controllers: Mapping[str, RosController]
    qos: Mapping[str, RosQos]
    names: Mapping[str, str]
    states: Mapping[str, JointSignal]
    commands: Mapping[str, JointSignal]
    imu_fields: Mapping[str, str]
    mounted: Collection[str]
    mounting: Sequence[float]

    def topic(self, controller: str) -> str:
        """The topic on which a controller takes commands."""
        table = self.controllers[controller]
        usual = "joint_trajectory" if table.kind == "trajectory" else "commands"
        return table.topic or f"{controller}/{usual}"

    def interface(self, controller: str) -> Interface:
        """What a controller's commands mean."""
        kind = self.controllers[controller].kind
        return "position" if kind == "trajectory" else kind

    def matched(
        self, ours: Iterable[str], theirs: Collection[str], known: Mapping[str, str] = {}
    ) -> dict[str, str]:
        """The robot's name for each of our joints that `names` or `known` has, or `theirs` fits."""
        ours, given = list(dict.fromkeys(ours)), {**known, **self.names}
        fixed = {joint: given[joint] for joint in ours if joint in given}
        free = [name for name in theirs if name not in fixed.values()]
        return fixed | match_joints([joint for joint in ours if joint not in fixed], free)

    def assign(self, joints: Mapping[str, Sequence[str]]) -> dict[str, dict[str, str | None]]:
        """For each controller's `joints`, in order, the action that drives it, or None.

        Raises:
            InputError: If an action has no joint of its own, or one of another interface, or a
                joint is listed twice or cannot be held still.
        """
        listed = [name for each in joints.values() for name in each]
        for name in listed:
            require(listed.count(name) == 1, f"the controllers have {name} twice. Use it in one.")
        names = self.matched((signal.joint for signal in self.commands.values()), listed)
        actions: dict[str, str] = {}
        for action, signal in self.commands.items():
            require(
                (name := names.get(signal.joint, signal.joint)) in listed,
                f"no controller has the joint {name} of the action {action}, only "
                f"{', '.join(listed)}. Add its controller to target.ros2.controllers, or give "
                f"the robot's name for it as target.ros2.names.{signal.joint}.",
            )
            require(
                name not in actions,
                f"{actions.get(name)} and {action} both command {name}, and a controller takes "
                "one value for a joint. Check target.ros2.names, or drop an action.",
            )
            actions[name] = action
        for controller, each in joints.items():
            for name in each:
                self._check_interface(controller, name, actions.get(name))
        return {c: {name: actions.get(name) for name in each} for c, each in joints.items()}

    def _check_interface(self, controller: str, joint: str, action: str | None) -> None:
        interface = self.interface(controller)
        if action is None:
            require(
                interface != "effort",
                f"the env has no action for {joint}, and no effort is known that holds it still. "
                f"Take it out of {controller}.",
            )
        else:
            wanted = self.commands[action].interface
            require(
                interface == wanted,
                f"the action {action} is the {wanted} of {joint}, but {controller} takes its "
                f"{interface}. Use a controller of the kind {wanted}, or change the actuator.",
            )
