"""The physical Qube: finding the zeros of its encoders, and getting back to the start."""

from collections.abc import Mapping
from math import pi

from sim2real import Hardware, TargetFault, Wall
from sim2real.targets import Rig

STILL = {"arm_angle": 0.02, "pole_angle": 0.03}
"""Radians. Smaller swings than these count as rest."""


def calibrate(rig: Rig) -> None:
    """The arm's zero lies midway between its end stops, and the pole's where it hangs."""
    rig.settle({"voltage": 0.0}, STILL)
    high = rig.find_end("voltage", 0.9, "arm_angle", still=0.02)
    low = rig.find_end("voltage", -0.9, "arm_angle", still=0.02)
    if not 3.5 < high - low < 5.5:
        raise TargetFault(
            f"the arm turned by {high - low:.2f} rad from -0.9 V to +0.9 V, where about 4.7 are "
            "expected. Check the amplifier's power, the signs, and that the arm is free."
        )
    rig.zero("arm_angle", (high + low) / 2)
    rig.zero("pole_angle", centre(rig)["pole_angle"])


def home(rig: Rig) -> None:
    """The pole may have made whole turns."""
    hanging = centre(rig)["pole_angle"]
    turns = 2 * pi * round(hanging / (2 * pi))
    if abs(hanging - turns) > 0.1:
        raise TargetFault(
            f"the pole rests at {hanging - turns:.2f} rad. It is stuck, or its encoder has lost "
            "counts. Free it; the same command then calibrates again."
        )
    rig.zero("pole_angle", turns)


def centre(rig: Rig) -> Mapping[str, float]:
    """A soft spring lets the arm take up the pole's swing, and an integral works off the cable."""
    bias = 0.0

    def law(s: Mapping[str, float]) -> dict[str, float]:
        nonlocal bias
        bias = min(max(bias - 3.0 * s["arm_angle"] * rig.env.dt, -1.5), 1.5)
        volts = bias - 4.0 * s["arm_angle"] - 0.25 * s["arm_velocity"]
        return {"voltage": min(max(volts, -2.0), 2.0)}

    return rig.settle(law, STILL, hold=1.0)


HARDWARE = Hardware(
    walls=[Wall("arm_angle", -1.5, 1.5, action="voltage", stiffness=10, most=2.5)],
    limits={"arm_angle": (-2.1, 2.1)},
    calibrate=calibrate,
    home=home,
)
