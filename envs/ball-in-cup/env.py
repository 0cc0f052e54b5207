"""An arm with two position servos tosses a ball on a rope into the cup at its tip.

It all happens in one plane. Encoders read the joints, and a camera tracks the ball.
"""

from sim2real import Env, Mjcf, Twin
from sim2real.env import Names
from sim2real.math import Value, clip, cos, exp, sin


def ball_from_cup(s: Names) -> tuple[Value, Value]:
    """Across the cup, and along its axis."""
    x, z, tilt = s.ball_x - s.cup_x, s.ball_z - s.cup_z, s.shoulder_pos + s.elbow_pos
    return x * cos(tilt) + z * sin(tilt), z * cos(tilt) - x * sin(tilt)


def caught(s: Names) -> Value:
    across, along = ball_from_cup(s)
    return (abs(across) < 0.025) & (abs(along) < 0.025)


def reward(s: Names) -> Value:
    """1 in the cup, and on the way a little for height and for passing above the rim."""
    across, along = ball_from_cup(s)
    height, above = clip(1 + along / 0.3, 0, 1), clip((along - 0.03) / 0.03, 0, 1)
    return caught(s) + 0.05 * height * (1 - caught(s)) + 0.5 * above * exp(-((across / 0.1) ** 2))


env = Env(
    description="Ball-in-cup: position servos toss a ball on a rope into a cup",
    dynamics=Mjcf("ball-in-cup.xml", jitter=0.002),
    rate=50,
    steps=125,
    reward=reward,
    success=caught,
    success_hold=0.3,
    solved=60,
    twin=Twin({"tendon.rope.length_factor": 1.1, "body.ball.mass_factor": 1.2}),
)
