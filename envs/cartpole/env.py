"""A cart on a short rail swings up a pole. The pole's angle is 0 hanging and pi upright."""

from sim2real import Action, Env, Mjcf, Parameter, Twin
from sim2real.env import Names
from sim2real.math import Value, cos, exp, pi, sin, wrap

from .hardware import HARDWARE

POLE_MASS = 0.125


def rod(p: Names) -> dict[str, Value]:
    return {
        "body.pole.com_z": -p.pole_length / 2,
        "body.pole.inertia": POLE_MASS * p.pole_length**2 / 12,
    }


def observation(s: Names) -> dict[str, Value]:
    angle = {"sin_pole": sin(s.pole_pos), "cos_pole": cos(s.pole_pos)}
    return {"cart_pos": s.cart_pos, **angle, "cart_vel": s.cart_vel, "pole_vel": s.pole_vel}


def reward(s: Names) -> Value:
    height = (1 - cos(s.pole_pos)) / 2
    return height * exp(-(2 * s.cart_pos**2 + 0.01 * s.pole_vel**2 + 0.002 * s.voltage**2))


env = Env(
    description="Cart-pole from an MJCF model: swing the pole up and balance it",
    dynamics=Mjcf("cartpole.xml", jitter=0.02, tie=rod),
    parameters=[Parameter("pole_length", 0.34, "m", positive=True)],
    actions=[Action("voltage", -8, 8, "V", safe=0.0)],
    rate=50,
    steps=250,
    observation=observation,
    reward=reward,
    failure=lambda s: abs(s.cart_pos) > 0.2,
    success=lambda s: abs(wrap(s.pole_pos - pi)) < 0.2,
    success_hold=1.0,
    solved=160,
    unstable=lambda s: cos(s.pole_pos) < -0.9,
    hardware=HARDWARE,
    twin=Twin(
        {
            "pole_length_factor": 1.25,
            "actuator.voltage.gain_factor": 0.75,
            "joint.cart.frictionloss": 0.5,
            "action_delay": 0.02,
        }
    ),
)
