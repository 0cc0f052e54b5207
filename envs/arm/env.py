"""A desktop arm with five position servos brings its tip to a goal that changes every episode."""

from sim2real import Controller, Env, Input, Mjcf, Twin
from sim2real.env import Names
from sim2real.math import Value, exp, pi
from sim2real.tasks.reach import Servo, damped_least_squares, length, scaled_to_fit

SERVOS = [
    Servo("pan", "pan", -1.9, 1.9, start=0.0, increment=0.04),
    Servo("shoulder", "shoulder", -1.6, 1.6, start=0.1, increment=0.04),
    Servo("elbow", "elbow", -2.4, 2.4, start=1.3, increment=0.04),
    Servo("wrist", "wrist", -1.7, 1.7, start=0.6, increment=0.04),
    Servo("roll", "roll", -2.7, 2.7, start=0.0, increment=0.04),
]

MODEL = Mjcf("arm.xml", keyframe="ready")
TIP = MODEL.point("tip")
TOLERANCE = 0.01  # m


def error(s: Names) -> list[Value]:
    """From the tip to the goal, in m. The tip is where the joints' readings put it."""
    x, y, z = TIP.position(s)
    return [s.goal_x - x, s.goal_y - y, s.goal_z - z]


def observation(s: Names) -> dict[str, Value]:
    """For each joint, how far it must move to take the tip to the goal, and its speed."""
    ways = damped_least_squares(TIP.jacobian(s), error(s), 0.009)
    errors = {f"{joint}_error": way for joint, way in ways.items()}
    return errors | {f"{joint}_vel": s[f"{joint}_vel"] for joint in ways}


def reward(s: Names) -> Value:
    """At most 1 a step: half for coming near, and half for being on the goal."""
    distance = length(error(s))
    return (exp(-distance / 0.09) + exp(-distance / TOLERANCE)) / 2


def resolved_rate(o: Names, k: Names) -> dict[str, Value]:
    """Each target moves by a share of its joint's error, less a share of its speed."""
    changes = {
        a.name: k.gain * o[f"{a.joint}_error"] - k.brake * o[f"{a.joint}_vel"] for a in SERVOS
    }
    return scaled_to_fit(changes, SERVOS)


env = Env(
    description="A five-joint servo arm: bring the tip to within 1 cm of a goal",
    dynamics=MODEL,
    states=[servo.state(resolution=2 * pi / 4096) for servo in SERVOS],
    actions=[servo.action for servo in SERVOS],
    inputs=[
        Input("goal_x", (0.14, 0.30), "m"),
        Input("goal_y", (-0.11, 0.11), "m"),
        Input("goal_z", (0.08, 0.26), "m"),
    ],
    rate=50,
    steps=150,
    observation=observation,
    reward=reward,
    success=lambda s: length(error(s)) < TOLERANCE,
    success_hold=0.2,
    solved=90,
    controllers={"resolved-rate": Controller(resolved_rate, {"gain": 0.1, "brake": 0.002})},
    twin=Twin(
        {
            "body.tool.mass": 0.15,
            "actuator.*.kp_factor": 0.7,
            "joint.*.damping_factor": 1.3,
            "joint.*.frictionloss_factor": 1.5,
            "action_delay": 0.08,
        }
    ),
)
