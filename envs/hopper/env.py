"""Gymnasium's one-legged hopper, with the model, the reward and the limits of Hopper-v5."""

from importlib.resources import files

from sim2real import Env, Mjcf, Twin
from sim2real.env import Names
from sim2real.math import Value, clip, where

MOTORS = ("thigh_joint", "leg_joint", "foot_joint")
JOINTS = ("rootx", "rootz", "rooty", *MOTORS)


def observation(s: Names) -> dict[str, Value]:
    positions = {f"{joint}_pos": s[f"{joint}_pos"] for joint in JOINTS[1:]}
    return positions | {f"{joint}_vel": clip(s[f"{joint}_vel"], -10, 10) for joint in JOINTS}


def fallen(s: Names) -> Value:
    return (s.rootz_pos <= 0.7) | (abs(s.rooty_pos) >= 0.2)


def reward(s: Names) -> Value:
    return s.rootx_vel + where(fallen(s), 0, 1) - 0.001 * sum(s[motor] ** 2 for motor in MOTORS)


env = Env(
    description="Gymnasium's hopper: hop forward on one leg without falling",
    dynamics=Mjcf(
        str(files("gymnasium") / "envs/mujoco/assets/hopper.xml"),
        jitter=0.005,
        # The forward speed alone is derived, which makes it the progress over a step.
        measured=[f"{joint}_vel" for joint in JOINTS[1:]],
    ),
    rate=125,
    steps=1000,
    observation=observation,
    reward=reward,
    failure=fallen,
    success=lambda s: s.rootx_pos > 4,
    solved=1500,
    twin=Twin(
        {
            "body.thigh.mass_factor": 1.3,
            "body.leg.mass_factor": 0.7,
            "body.foot.mass_factor": 1.3,
            "geom.*.friction_factor": 0.5,
            "body.torso.mass_factor": 1.2,
        }
    ),
)
