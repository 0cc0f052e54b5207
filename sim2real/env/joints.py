"""An env's signals in the terms of robots' own software: joints by name, and an IMU."""

import re
from collections.abc import Collection, Iterable
from typing import Any, Literal, NamedTuple, TypeAlias

from sim2real.env.definition import Env
from sim2real.env.mjcf import Mjcf
from sim2real.env.mjcf.actuators import joint_of, kind_of, target_scale
from sim2real.env.mjcf.model import names
from sim2real.env.mjcf.signals import FREE, SLIDE, sensor_of

Interface: TypeAlias = Literal["position", "velocity", "effort"]

_IMU_SENSORS = {"ACCELEROMETER": "linear_acceleration", "GYRO": "angular_velocity"}


class JointSignal(NamedTuple):
    """A state or an action as a quantity of one joint, which is `scale * signal + offset`."""

    joint: str
    interface: Interface
    limits: tuple[float, float] | None = None
    """The joint's range of positions, if its model has one."""
    scale: float = 1.0
    offset: float = 0.0


def joint_states(env: Env) -> dict[str, JointSignal]:
    """The states that are a joint's position or velocity, measured or not.

    Without a model file, each state that is not the rate of another is a joint of its own name.
    """
    if isinstance(env.physics, Mjcf):
        model = env.physics.model
        scalar = [(k, j) for k, j in enumerate(names(model, "joint")) if model.jnt_type[k] >= SLIDE]
        positions = {f"{j}_pos": JointSignal(j, "position", _limits(model, k)) for k, j in scalar}
    else:
        free = [state.name for state in env.states if not state.rate_of]
        positions = {name: JointSignal(name.removesuffix("_pos"), "position") for name in free}
    rates = {s.name: positions[s.rate_of] for s in env.states if s.rate_of in positions}
    return positions | {name: each._replace(interface="velocity") for name, each in rates.items()}


def joint_commands(env: Env) -> dict[str, JointSignal]:
    """The joint and the interface that each action commands.

    An action that no actuator on a hinge or slide explains is a joint of its own name, whose
    position it commands if it is safe when held, and whose effort otherwise.
    """
    found = {
        a.name: JointSignal(a.name, "position" if a.safe == "hold" else "effort")
        for a in env.actions
    }
    if isinstance(physics := env.physics, Mjcf):
        model = physics.servos.commanded
        for control in physics.rest.controls:
            if control.name in found and (joint := joint_of(model, control.actuator)) is not None:
                plain = found[control.name]._replace(
                    joint=names(model, "joint")[joint], limits=_limits(model, joint)
                )
                # A law stands between the action and the actuator, and may change its meaning.
                found[control.name] = plain if physics.law else _geared(plain, model, control)
    return found


def imu_states(env: Env) -> dict[str, str]:
    """For each measured state that an IMU gives, its field in ROS's `Imu`, as `orientation.w`.

    These are the first free joint's orientation and angular velocity, gyros and accelerometers.
    """
    if not isinstance(env.physics, Mjcf):
        return {}
    import mujoco

    model, channels = env.physics.model, env.physics.channels
    found: dict[str, str] = {}
    for base in [j for k, j in enumerate(names(model, "joint")) if model.jnt_type[k] == FREE][:1]:
        found |= {f"{base}_q{axis}": f"orientation.{axis}" for axis in "wxyz"}
        found |= {f"{base}_w{axis}": f"angular_velocity.{axis}" for axis in "xyz"}
    for name, channel in channels.items():
        if channel.field == "sensordata":
            kind = mujoco.mjtSensor(model.sensor_type[sensor_of(model, channel.entry)]).name
            if field := _IMU_SENSORS.get(kind.removeprefix("mjSENS_")):
                found[name] = f"{field}.{name[-1]}"
    return {state.name: found[state.name] for state in env.measured if state.name in found}


def match_joints(ours: Iterable[str], theirs: Collection[str]) -> dict[str, str]:
    """For each of our joints that has exactly one namesake among a robot's or a log's, that name.

    Letter case and separators never matter. Failing a match, neither does the word "joint", and
    then neither does a prefix of theirs, as in `follower/elbow`. A name goes to the longest of
    the joints that it fits, and never serves two.
    """
    found: dict[str, str] = {}
    ours = list(ours)
    for alike in (str.__eq__, _same_letters, _same_words, _prefixed):
        free = [name for name in theirs if name not in found.values()]
        hits = {j: [name for name in free if alike(j, name)] for j in ours if j not in found}
        longest = {name: _size(j) for j in sorted(hits, key=_size) for name in hits[j]}
        hits = {j: [name for name in h if longest[name] == _size(j)] for j, h in hits.items()}
        claims = [name for each in hits.values() for name in each]
        found |= {j: h[0] for j, h in hits.items() if len(h) == 1 and claims.count(h[0]) == 1}
    return {joint: found[joint] for joint in ours if joint in found}


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    return [word for word in re.findall(r"[^\W\d_]+|\d+", spaced) if word != "joint"]


def _size(name: str) -> int:
    return len(_words(name))


def _same_letters(ours: str, theirs: str) -> bool:
    return re.sub(r"[\W_]", "", ours).casefold() == re.sub(r"[\W_]", "", theirs).casefold()


def _same_words(ours: str, theirs: str) -> bool:
    return _words(ours) == _words(theirs) != []


def _prefixed(ours: str, theirs: str) -> bool:
    words = _words(ours)
    return bool(words) and _words(theirs)[-len(words) :] == words


def _limits(model: Any, joint: int) -> tuple[float, float] | None:
    low, high = model.jnt_range[joint].tolist()
    return (low, high) if model.jnt_limited[joint] else None


def _geared(plain: JointSignal, model: Any, control: Any) -> JointSignal:
    """`plain` with the interface of an actuator's control, and the factor to its joint's unit."""
    index, kind = control.actuator, kind_of(model, control.actuator)
    gear = float(model.actuator_gear[model.actuator_outadr[index], 0])
    if control.meaning == "position":
        slope, offset = target_scale(model, index)
        return plain._replace(
            interface="position", scale=1 / (slope * gear), offset=-offset / (slope * gear) + 0.0
        )
    if control.meaning == "velocity":
        return plain._replace(interface="velocity", scale=1 / gear)
    gain = float(model.actuator_gainprm[index, 0]) if kind == "motor" else 1.0
    return plain._replace(interface="effort", scale=gear * gain)
