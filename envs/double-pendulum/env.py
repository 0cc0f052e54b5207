"""A double pendulum with both joints driven. Zero is hanging, and the elbow's angle is relative.

Nominal values are the model that the DFKI Underactuated Robotics Lab identified for its design A.0.
Inertias are about the centres of mass, so that every parameter set is a physical one.
"""

from sim2real import Action, Env, Parameter, State, Twin
from sim2real.env import Names
from sim2real.math import Value, atan, cos, exp, pi, sin, wrap

GEAR = 6
ENCODER_STEP = 25 / 2**16


def dynamics(s: Names, p: Names) -> dict[str, Value]:
    """The manipulator equations, with each motor's rotor turning behind its gear."""
    upper = p.upper_inertia + p.upper_mass * p.upper_centre**2 + p.lower_mass * p.upper_length**2
    lower = p.lower_inertia + p.lower_mass * p.lower_centre**2
    coupling = p.lower_mass * p.upper_length * p.lower_centre
    along, across = coupling * cos(s.elbow_angle), coupling * sin(s.elbow_angle)
    first = upper + lower + 2 * along + (GEAR**2 + 1) * p.rotor_inertia
    cross, second = lower + along - GEAR * p.rotor_inertia, lower + GEAR**2 * p.rotor_inertia

    def drive(joint: str) -> Value:
        speed = s[f"{joint}_velocity"]
        losses = p[f"{joint}_damping"] * speed + p[f"{joint}_friction"] * atan(100 * speed)
        return p[f"{joint}_gain"] * s[f"{joint}_torque"] - losses

    shoulder, elbow = s.shoulder_velocity, s.elbow_velocity
    moment = p.upper_mass * p.upper_centre + p.lower_mass * p.upper_length
    sag = p.gravity * p.lower_mass * p.lower_centre * sin(s.shoulder_angle + s.elbow_angle)
    weight = p.gravity * moment * sin(s.shoulder_angle) + sag
    on_shoulder = drive("shoulder") - weight + across * (2 * shoulder + elbow) * elbow
    on_elbow = drive("elbow") - sag - across * shoulder**2
    inverse = 1 / (first * second - cross**2)
    return {
        "shoulder_velocity": (second * on_shoulder - cross * on_elbow) * inverse,
        "elbow_velocity": (first * on_elbow - cross * on_shoulder) * inverse,
    }


def observation(s: Names) -> dict[str, Value]:
    entries = {}
    for joint in ("shoulder", "elbow"):
        entries[f"sin_{joint}"] = sin(s[f"{joint}_angle"])
        entries[f"cos_{joint}"] = cos(s[f"{joint}_angle"])
        entries[f"{joint}_velocity"] = s[f"{joint}_velocity"]
    return entries


def tilt(s: Names) -> Value:
    return wrap(s.shoulder_angle - pi) ** 2 + wrap(s.elbow_angle) ** 2


def drawing(s: Names) -> list[list[tuple[Value, Value]]]:
    x, y = 0.3 * sin(s.shoulder_angle), -0.3 * cos(s.shoulder_angle)
    lower = s.shoulder_angle + s.elbow_angle
    return [[(-0.1, 0), (0.1, 0)], [(0, 0), (x, y), (x + 0.2 * sin(lower), y - 0.2 * cos(lower))]]


env = Env(
    description="Double pendulum (DFKI, design A.0) with two motors: raise it and hold it upright",
    parameters=[
        Parameter("gravity", 9.81, "m/s^2", positive=True),
        Parameter("upper_length", 0.3, "m", positive=True),
        Parameter("upper_mass", 0.559, "kg", positive=True),
        Parameter("upper_centre", 0.3, "m", positive=True),
        Parameter("upper_inertia", 0.00319, "kg m^2", low=0),
        Parameter("lower_mass", 0.604, "kg", positive=True),
        Parameter("lower_centre", 0.184, "m", positive=True),
        Parameter("lower_inertia", 0.00345, "kg m^2", low=0),
        Parameter("rotor_inertia", 7.66e-5, "kg m^2", low=0),
        Parameter("shoulder_damping", 0.001, "N m s/rad", low=0),
        Parameter("elbow_damping", 0.001, "N m s/rad", low=0),
        Parameter("shoulder_friction", 0.093, "N m", low=0),
        Parameter("elbow_friction", 0.078, "N m", low=0),
        Parameter("shoulder_gain", 1.0, positive=True),  # torque delivered per torque commanded
        Parameter("elbow_gain", 1.0, positive=True),
    ],
    states=[
        State("shoulder_angle", "rad", start=(-0.02, 0.02), resolution=ENCODER_STEP),
        State("elbow_angle", "rad", start=(-0.02, 0.02), resolution=ENCODER_STEP),
        State("shoulder_velocity", "rad/s", rate_of="shoulder_angle"),
        State("elbow_velocity", "rad/s", rate_of="elbow_angle"),
    ],
    actions=[
        Action("shoulder_torque", -5.0, 5.0, "N m", safe=0.0),
        Action("elbow_torque", -2.0, 2.0, "N m", safe=0.0),
    ],
    rate=100,
    steps=500,
    substeps=5,  # the friction law is steep around zero speed
    dynamics=dynamics,
    observation=observation,
    reward=lambda s: exp(-0.5 * tilt(s) - 0.005 * (s.shoulder_velocity**2 + s.elbow_velocity**2)),
    failure=lambda s: (abs(s.shoulder_velocity) > 40) | (abs(s.elbow_velocity) > 40),
    success=lambda s: tilt(s) < 0.05,
    success_hold=1.0,
    drawing=drawing,
    # Made up, for rehearsal.
    twin=Twin({"lower_mass": 0.66, "elbow_gain": 0.85, "action_delay": 0.006}),
)
