"""The Furuta pendulum (Quanser Qube): a motor turns an arm, and a pole swings freely at its tip.

The pole's angle is 0 hanging and pi upright. Nominal values are those of the Pyrado library.
"""

from sim2real import Action, Controller, Env, Parameter, State, Twin
from sim2real.env import Names
from sim2real.math import Value, atan2, clip, cos, exp, pi, sin, where, wrap

from .hardware import HARDWARE
from .twin import HIDDEN_VALUES, MujocoQube

DEGREE = pi / 180
ENCODER_STEP = 2 * pi / 2048


def dynamics(s: Names, p: Names) -> dict[str, Value]:
    """Lagrange's equations for a thin rod on a rotating arm, solved for the accelerations."""
    arm_inertia = (p.arm_mass / 12 + p.pole_mass) * p.arm_length**2
    pole_inertia = p.pole_mass * p.pole_length**2 / 3
    coupling = p.pole_mass * p.pole_length * p.arm_length / 2
    sine, cosine = sin(s.pole_angle), cos(s.pole_angle)
    arm, pole = s.arm_velocity, s.pole_velocity

    torque = (
        p.motor_constant / p.motor_resistance * s.voltage
        - (p.motor_constant**2 / p.motor_resistance + p.arm_damping) * arm
        - p.cable_stiffness * (s.arm_angle - p.cable_rest)
        - p.arm_friction * arm / (abs(arm) + 0.1)
    )
    swirl = pole_inertia * sine * cosine * arm
    on_arm = torque + (coupling * sine * pole - 2 * swirl) * pole
    on_pole = (
        swirl * arm - p.pole_damping * pole - p.pole_mass * p.gravity * p.pole_length / 2 * sine
    )

    total, cross = arm_inertia + pole_inertia * sine**2, coupling * cosine
    inverse = 1 / (total * pole_inertia - cross**2)
    return {
        "arm_velocity": (pole_inertia * on_arm - cross * on_pole) * inverse,
        "pole_velocity": (total * on_pole - cross * on_arm) * inverse,
    }


def observation(s: Names) -> dict[str, Value]:
    return {
        "sin_arm": sin(s.arm_angle),
        "cos_arm": cos(s.arm_angle),
        "sin_pole": sin(s.pole_angle),
        "cos_pole": cos(s.pole_angle),
        "arm_velocity": s.arm_velocity,
        "pole_velocity": s.pole_velocity,
    }


def reward(s: Names) -> Value:
    pose = 0.3 * s.arm_angle**2 + wrap(s.pole_angle - pi) ** 2
    motion = 0.02 * s.arm_velocity**2 + 0.005 * s.pole_velocity**2
    return exp(-(pose + motion + 0.004 * s.voltage**2))


def failure(s: Names) -> Value:
    too_fast = (abs(s.arm_velocity) > 20 * pi) | (abs(s.pole_velocity) > 20 * pi)
    return (abs(s.arm_angle) > 115 * DEGREE) | too_fast


def upright(s: Names) -> Value:
    return abs(wrap(s.pole_angle - pi)) < 20 * DEGREE


def swing_up(o: Names, k: Names) -> Value:
    """Pump energy into the pole, then balance it once it is within 20 degrees of upright."""
    arm, tilt = atan2(o.sin_arm, o.cos_arm), atan2(-o.sin_pole, -o.cos_pole)
    balance = (
        k.arm * arm + k.tilt * tilt + k.arm_speed * o.arm_velocity + k.tilt_speed * o.pole_velocity
    )
    mass, length = 0.024, 0.129
    energy = mass * length * (length * o.pole_velocity**2 / 24 + 9.81 * (1 - o.cos_pole) / 2)
    # Unlike `sign`, this is never 0, which nudges a pole that hangs at exact rest.
    direction = where(o.pole_velocity * o.cos_pole < 0, -1, 1)
    pump = k.pump * (energy - k.energy) * direction - k.centring * arm
    return where(abs(tilt) < 20 * DEGREE, balance, k.volts * clip(pump, -5, 5))


def drawing(s: Names) -> list[list[tuple[Value, Value]]]:
    """The base, the arm's reach, and arm and pole, seen from the front and a little from above."""

    def at(arm: Value, out: float, along: Value = 0, up: Value = 0) -> tuple[Value, Value]:
        return out * sin(arm) + along * cos(arm), up - 0.35 * (out * cos(arm) - along * sin(arm))

    tip = at(s.arm_angle, 0.085, 0.129 * sin(s.pole_angle), -0.129 * cos(s.pole_angle))
    return [
        [(0, 0), (0, -0.16), (-0.05, -0.16), (0.05, -0.16)],
        [at(angle * DEGREE, 0.085) for angle in range(-115, 116, 10)],
        [(0, 0), at(s.arm_angle, 0.085), tip],
    ]


env = Env(
    description="Furuta pendulum (Quanser Qube): swing the pole up and balance it",
    parameters=[
        Parameter("gravity", 9.81, "m/s^2", positive=True),
        Parameter("arm_mass", 0.095, "kg", positive=True),
        Parameter("arm_length", 0.085, "m", positive=True),
        Parameter("pole_mass", 0.024, "kg", positive=True),
        Parameter("pole_length", 0.129, "m", positive=True),
        Parameter("motor_constant", 0.042, "N m/A", positive=True),
        Parameter("motor_resistance", 8.4, "ohm", positive=True),
        Parameter("arm_damping", 5e-6, "N m s/rad", low=0),
        Parameter("pole_damping", 1e-6, "N m s/rad", low=0),
        Parameter("cable_stiffness", 0.0, "N m/rad", low=0),
        Parameter("cable_rest", 0.0, "rad"),
        Parameter("arm_friction", 0.0, "N m", low=0),
    ],
    states=[
        State("arm_angle", "rad", start=(-2 * DEGREE, 2 * DEGREE), resolution=ENCODER_STEP),
        State("pole_angle", "rad", start=(-DEGREE, DEGREE), resolution=ENCODER_STEP),
        State("arm_velocity", "rad/s", rate_of="arm_angle"),
        State("pole_velocity", "rad/s", rate_of="pole_angle"),
    ],
    actions=[Action("voltage", -4.5, 4.5, "V", safe=0.0)],
    rate=100,
    steps=600,
    # The device's own filter: v[n] = 0.9 v[n-1] + 50 (q[n] - q[n-1]) at 500 Hz.
    sensor_rate=500,
    velocity_filter=0.018,
    dynamics=dynamics,
    observation=observation,
    reward=reward,
    failure=failure,
    success=upright,
    success_hold=1.0,
    solved=480,
    unstable=lambda s: cos(s.pole_angle) < -0.9,
    twin=Twin(HIDDEN_VALUES, plant=MujocoQube),
    hardware=HARDWARE,
    drawing=drawing,
    controllers={
        "swing-up": Controller(
            swing_up,
            {"arm": 2, "tilt": -35, "arm_speed": 1.5, "tilt_speed": -3}
            | {"pump": 50, "energy": 0.025, "centring": 0.4, "volts": 1.615},
        )
    },
)
