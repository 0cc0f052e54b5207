"""The table `[target.ros2]`."""

from importlib.util import find_spec
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from sim2real.base.extras import optional
from sim2real.base.options import DottedValues, Options
from sim2real.env import Env
from sim2real.env.joints import JointSignal, imu_states, joint_commands, joint_states
from sim2real.env.mjcf import Mjcf
from sim2real.errors import require, unknown
from sim2real.targets.robot.adapter import Adapter, Safety
from sim2real.targets.ros2.discovery import LAST_DOMAIN, Range, configuration, ros_domain
from sim2real.targets.ros2.layout import Layout
from sim2real.targets.ros2.tables import RosController, RosName, RosQos


class Ros2(Options):
    """A ROS 2 robot under ros2_control, or `sim2real serve`.

    Each control step sends one message to every controller, and reads the latest joint states and
    IMU. It needs the extra `ros`, and no ROS. Only `rehearsal`, `signs`, `offsets` and
    `imu_mounting` must stay the same within a run.
    """

    connection: ClassVar[tuple[str, ...]] = (
        "controllers", "joint_states", "imu", "names", "qos", "domain", "discovery", "peers",
    )  # fmt: skip

    controllers: dict[RosName, RosController] = Field(default_factory=dict)
    """The controllers by their nodes' names, as in `arm_controller = { kind = "trajectory" }`. By
    default `forward_position_controller`, or its like for velocities or efforts, as the env's
    actuators need. A controller's joints that have no action are held still."""
    joint_states: RosName = "/joint_states"
    """The topic of `JointState`. Several nodes may publish on it, each its own joints. The latest
    value counts, so publish at several times the env's rate."""
    imu: RosName = "/imu_sensor_broadcaster/imu"
    """The topic of `Imu`. It is read if the env measures a floating base's orientation or angular
    velocity, a gyro or an accelerometer."""
    imu_mounting: list[float] = Field(default=[0.0, 0.0, 0.0], min_length=3, max_length=3)
    """Roll, pitch and yaw of the IMU in the base's frame, in rad, as `rpy` in a URDF. It turns the
    base's states. A gyro or an accelerometer of the model has its site's frame, and is not turned.
    """
    names: Annotated[dict[str, str], DottedValues] = Field(default_factory=dict)
    """`<the env's joint> = "the robot's"`, where they differ by more than case, separators, the
    word "joint" or a prefix. Without a model file, each state and action is a joint of its name."""
    signs: Annotated[dict[str, Literal[-1, 1]], DottedValues] = Field(default_factory=dict)
    """`<the env's joint> = -1` where the robot's turns the other way, in readings and commands."""
    offsets: Annotated[dict[str, float], DottedValues] = Field(default_factory=dict)
    """`<the env's joint> = position`: what the robot reads where the env's is 0, in rad or m."""
    qos: dict[RosName, RosQos] = Field(default_factory=dict)
    """The quality of service by topic, as in `"/joint_states" = { reliability = "reliable" }`."""
    domain: int | None = Field(default=None, ge=0, le=LAST_DOMAIN)
    """The DDS domain. By default `ROS_DOMAIN_ID`, or 0."""
    discovery: Range | None = None
    """Where to look: on the "subnet" by multicast, only on this machine and the "peers", or only
    on the "loopback" interface. By default `ROS_LOCALHOST_ONLY` and `ROS_AUTOMATIC_DISCOVERY_RANGE`
    decide, and else it is "subnet". `CYCLONEDDS_URI` applies on top, except with "loopback". A node
    under Cyclone DDS that uses multicast is found only with "subnet"."""
    peers: list[Annotated[str, Field(min_length=1)]] | None = None
    """Addresses to try without multicast, unless on "loopback". By default `ROS_STATIC_PEERS`."""
    rehearsal: bool = False
    """Talk to `sim2real serve`, and to nothing else. Both stay on loopback, whatever the other
    options and the environment say, under a DDS domain tag that shuts out every ROS node."""

    def check(self, env: Env) -> None:
        """Check the options against an env, without connecting.

        Args:
            env: The study's env.

        Raises:
            InputError: If the extra `ros` is missing, a joint or a topic is unknown, a measured
                state is neither a joint's nor an IMU's, or the controllers do not suit the actions.
        """
        if not find_spec("cyclonedds"):  # only the robot's own process needs to import it
            optional("cyclonedds", "ros", "the target ros2")
        resolve(self, env)

    def adapter(self, env: Env, safety: Safety) -> Adapter:
        """Make the adapter for one connection.

        Args:
            env: The study's env.
            safety: The study's table `[safety]`.

        Returns:
            An `Adapter` that is not connected yet.
        """
        from sim2real.targets.ros2.adapter import RosRobot

        return RosRobot(resolve(self, env), env, safety)


def resolve(options: Ros2, env: Env) -> Layout:
    """The options' layout for an env. It raises the `InputError`s of `Ros2.check`."""
    joints, commands, imu = joint_states(env), joint_commands(env), imu_states(env)
    measured = [state.name for state in env.measured if state.name not in imu]
    others = [name for name in measured if name not in joints]
    require(
        not others,
        f"the env measures {', '.join(others)}, which neither JointState nor Imu gives. Hide "
        "them in the env, or write an adapter of your own.",
    )
    known = list(dict.fromkeys(each.joint for each in (*joints.values(), *commands.values())))
    for key in ("names", "signs", "offsets"):
        for joint in getattr(options, key):
            require(joint in known, f"{key}: {unknown('joint', joint, known)}")
    named = [options.names.get(joint) for joint in {joints[name].joint for name in measured}]
    for name in filter(None, named):
        require(named.count(name) == 1, f"names gives {name} to two joints. Give each its own.")
    usual = {
        f"/forward_{signal.interface}_controller": RosController(kind=signal.interface)
        for signal in commands.values()
    }
    channels = env.physics.channels if isinstance(env.physics, Mjcf) else {}
    layout = Layout(
        domain=ros_domain() if options.domain is None else options.domain,
        configuration=configuration(options.discovery, options.peers, options.rehearsal),
        rehearsal=options.rehearsal,
        joint_states=options.joint_states,
        imu=options.imu,
        controllers=options.controllers or usual,
        qos=options.qos,
        names=options.names,
        states={name: _as_on_robot(options, joints[name]) for name in measured},
        commands={name: _as_on_robot(options, signal) for name, signal in commands.items()},
        imu_fields=imu,
        mounted=[name for name in imu if channels[name].field != "sensordata"],
        mounting=options.imu_mounting,
    )
    topics = [layout.joint_states, layout.imu, *map(layout.topic, layout.controllers)]
    for topic in topics:
        require(topics.count(topic) == 1, f"the topic {topic} has two uses. Give each its own.")
    for topic in options.qos:
        require(topic in topics, f"qos: {unknown('topic', topic, topics)}")
    if all(controller.joints for controller in layout.controllers.values()):
        layout.assign({name: each.joints or [] for name, each in layout.controllers.items()})
    return layout


def _as_on_robot(options: Ros2, signal: JointSignal) -> JointSignal:
    sign = options.signs.get(signal.joint, 1)
    zero = options.offsets.get(signal.joint, 0.0) if signal.interface == "position" else 0.0
    return signal._replace(scale=sign * signal.scale, offset=sign * signal.offset + zero)
