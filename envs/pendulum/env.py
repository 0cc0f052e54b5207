"""A pendulum whose motor is too weak to lift it directly. The angle is 0 hanging, pi upright."""

from sim2real import Action, Env, Parameter, State, Twin
from sim2real.env import Names
from sim2real.math import Value, cos, exp, pi, sin, wrap


def dynamics(s: Names, p: Names) -> dict[str, Value]:
    torque = s.torque - p.damping * s.velocity - p.mass * 9.81 * p.length * sin(s.angle)
    return {"velocity": torque / (p.mass * p.length**2)}


def reward(s: Names) -> Value:
    return exp(-(wrap(s.angle - pi) ** 2 + 0.02 * s.velocity**2 + 0.1 * s.torque**2))


env = Env(
    description="Pendulum with a weak motor: the shortest env, to copy",
    parameters=[
        Parameter("mass", 0.5, "kg", positive=True),
        Parameter("length", 0.3, "m", positive=True),
        Parameter("damping", 0.005, "N m s/rad", low=0),
    ],
    states=[State("angle", "rad", start=(-0.1, 0.1)), State("velocity", "rad/s", rate_of="angle")],
    actions=[Action("torque", -1.0, 1.0, "N m", safe=0.0)],
    rate=50,
    steps=250,
    dynamics=dynamics,
    observation=lambda s: {"sin": sin(s.angle), "cos": cos(s.angle), "velocity": s.velocity},
    reward=reward,
    success=lambda s: abs(wrap(s.angle - pi)) < 0.2,
    success_hold=0.5,
    solved=150,
    drawing=lambda s: [[(0, 0), (sin(s.angle), -cos(s.angle))], [(-0.2, 0), (0.2, 0)]],
    twin=Twin({"mass": 0.62, "length": 0.36, "damping": 0.01, "action_delay": 0.04}),
)
