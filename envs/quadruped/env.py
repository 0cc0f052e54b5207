"""A quadruped trots at a commanded velocity, which changes at random times, while it is pushed."""

from sim2real import Env, Input, Memory, Mjcf, Push, Twin
from sim2real.actuators import PdMotor
from sim2real.env import Names
from sim2real.math import Value, exp, sqrt
from sim2real.tasks.walk import Base, Foot, Gait, Joint, mean_square

LEGS = {"front_left": 0.0, "front_right": 0.5, "rear_left": 0.5, "rear_right": 0.0}  # a trot
POSE = {"roll": (0.0, 0.5), "pitch": (0.9, 0.8), "knee": (-1.55, 0.8)}  # rad: home and reach

BASE = Base("base", floor="floor")
FEET = [Foot(f"{leg}_shank", (0, 0, -0.2), radius=0.022, phase=LEGS[leg]) for leg in LEGS]
JOINTS = [
    Joint(f"{leg}_{part}", f"{leg}_{part}", home=home, reach=reach)
    for leg in LEGS
    for part, (home, reach) in POSE.items()
]

SPEED = 1.0  # m/s: the fastest command
TURN = 1.0  # rad/s
HEIGHT = 0.28  # m: of the base
RATE, STEPS = 50, 500

# Training has only the feet's contacts, and long steps. The twin runs the model as it is written.
MODEL = Mjcf(
    "quadruped.xml",
    keyframe="stand",
    jitter=0.02,
    measured=[f"{j.joint}_vel" for j in JOINTS],
    hidden=BASE.position,
    actuators=PdMotor(kp=25.0, kd=0.5, max_torque=24.0, max_speed=30.0),
    contacts=["*_foot"],
    timestep=0.005,
)
GAIT = Gait(MODEL, BASE, FEET, frequency=2.5, lift=0.06)


def observation(s: Names) -> dict[str, Value]:
    """What an IMU and the encoders read, the commanded velocity, the last targets and a clock."""
    return {
        **{f"down_{axis}": x for axis, x in zip("xyz", BASE.gravity(s), strict=True)},
        **{f"spin_{axis}": x for axis, x in zip("xyz", BASE.spin(s), strict=True)},
        **{"forward": s.forward, "sideways": s.sideways, "turn": s.turn},
        **{f"{j.joint}_offset": j.offset(s) for j in JOINTS},
        **{f"{j.joint}_vel": j.speed(s) for j in JOINTS},
        **{j.name: s[j.name] for j in JOINTS},
        **dict(zip(["clock_sin", "clock_cos"], GAIT.clock(s), strict=True)),
    }


def critic(s: Names) -> list[Value]:
    """What helps to judge a state while training, and what no robot reads."""
    return [*BASE.velocity(s.true), BASE.height(s.true), *GAIT.clearances(s)]


def speed_error(s: Names) -> Value:
    """From the commanded velocity to the true one, in m/s."""
    forward, sideways, _ = BASE.velocity(s.true)
    return sqrt((forward - s.forward) ** 2 + (sideways - s.sideways) ** 2)


def reward(s: Names) -> dict[str, Value]:
    """Up to 1 a step for following the command and the gait, less costs for bad style."""
    down, spin = BASE.gravity(s.true), BASE.spin(s.true)
    placement = GAIT.placement_errors(s, s.forward, s.sideways, s.turn)
    return {
        "speed": 0.55 * exp(-speed_error(s) / (0.3 * SPEED)),
        "turning": 0.125 * exp(-(((spin[2] - s.turn) / (0.5 * TURN)) ** 2)),
        "lift": 0.225 * exp(-4 * mean_square(GAIT.lift_errors(s))),
        "placement": 0.1 * exp(-mean_square(placement)),
        "height": -2 * (BASE.height(s.true) / HEIGHT - 1) ** 2,
        "tilt": -2 * mean_square(down[:2]),
        "wobble": -0.02 * mean_square([spin[0] / TURN, spin[1] / TURN]),
        "bounce": -0.2 * (BASE.velocity(s.true)[2] / SPEED) ** 2,
        "posture": -0.3 * mean_square(j.offset(s.true) / j.reach for j in JOINTS),
        "jerk": -0.5 * mean_square((s[j.name] - s.previous[j.name]) / j.reach for j in JOINTS),
    }


env = Env(
    description="A quadruped of 12 kg: trot at a commanded velocity for 10 s",
    dynamics=MODEL,
    actions=[joint.action for joint in JOINTS],
    inputs=[
        Input("forward", (-SPEED, SPEED), "m/s", every=(4, 8)),
        Input("sideways", (-SPEED / 2, SPEED / 2), "m/s", every=(4, 8)),
        Input("turn", (-TURN, TURN), "rad/s", every=(4, 8)),
    ],
    memory=[Memory("mean_speed_error", lambda s: s.mean_speed_error + speed_error(s) / STEPS)],
    pushes=[Push(f"{BASE.joint}_v{axis}", SPEED / 2, every=8) for axis in "xy"],
    start=BASE.random_heading,
    rate=RATE,
    steps=STEPS,
    observation=observation,
    critic=critic,
    reward=reward,
    failure=lambda s: (BASE.gravity(s.true)[2] > -0.5) | (GAIT.lowest_hip(s) < 0.6 * HEIGHT),
    success=lambda s: s.mean_speed_error < 0.2 * SPEED,
    unstable=lambda s: False,  # every window has impacts, and all are to be scored
    twin=Twin(
        {
            "body.payload.mass": 5.5,
            "servo.*.kp_factor": 0.65,
            "action_delay": 0.06,
            "geom.floor.friction": 0.35,
        }
    ),
)
