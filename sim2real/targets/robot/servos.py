"""An env's position servos whose joints are measured, so that a reading has a target."""

from typing import NamedTuple

from sim2real.env import Env
from sim2real.env.joints import joint_commands, joint_states

NEAR = 0.05
"""A servo is on its target if it is within this share of its action's range."""


class MeasuredServo(NamedTuple):
    """The `action` that sets the target of the measured `state`. `near` is in the state's unit."""

    action: str
    state: str
    scale: float
    offset: float
    near: float

    def target(self, command: float) -> float:
        return self.scale * command + self.offset


def measured_servos(env: Env) -> list[MeasuredServo]:
    """One for each action that commands the position of a joint whose position is measured."""
    joints, commands = joint_states(env), joint_commands(env)
    states = {
        joints[state.name].joint: state.name
        for state in env.measured
        if state.name in joints and joints[state.name].interface == "position"
    }
    return [
        MeasuredServo(
            a.name, states[c.joint], c.scale, c.offset, NEAR * (a.high - a.low) * abs(c.scale)
        )
        for a in env.actions
        if (c := commands[a.name]).interface == "position" and c.joint in states
    ]
