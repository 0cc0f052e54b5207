"""The tables within `[target.ros2]`: a controller, and a topic's quality of service."""

import re
from typing import Annotated, Literal, TypeAlias

from pydantic import AfterValidator, Field

from sim2real.base.options import Options


def _absolute(name: str) -> str:
    if not re.fullmatch(r"(/[A-Za-z_][A-Za-z0-9_]*)+", full := "/" + name.removeprefix("/")):
        raise ValueError(
            f'{name!r} is no ROS name. Write letters, digits and _, as in "/robot/joint_states".'
        )
    return full


RosName: TypeAlias = Annotated[str, AfterValidator(_absolute)]
"""The name of a topic or a node, which gets its leading slash."""


class RosController(Options):
    """An entry of `[target.ros2.controllers]`: one of ros2_control's controllers."""

    kind: Literal["position", "velocity", "effort", "trajectory"]
    """The interface of a forward command controller, which gets a `Float64MultiArray`, or
    "trajectory" for a `joint_trajectory_controller`. That gets one point of positions a step,
    which is due at once, so that it does not interpolate."""
    joints: Annotated[list[str], Field(min_length=1)] | None = None
    """The controller's parameter `joints`: all of them, in its order. The controller is asked for
    it at each connection, and a difference is a fault. So the list is needed only for a node that
    does not answer, and then nothing can check it."""
    topic: RosName | None = None
    """Where it takes commands. By default `commands` or `joint_trajectory` under its name."""


class RosQos(Options):
    """An entry of `[target.ros2.qos]`. The defaults suit every usual publisher and subscriber."""

    reliability: Literal["reliable", "best_effort"] | None = None
    """By default readings are taken with "best_effort", and commands are sent "reliable"."""
    durability: Literal["volatile", "transient_local"] = "volatile"
    """With "transient_local", a controller that starts late still gets the last command."""
    depth: int | None = Field(default=None, ge=1, le=10_000)
    """The messages that are kept. By default 1 command, and 1,000 readings: a control step must
    not bring more, or a slow publisher's may be lost."""
