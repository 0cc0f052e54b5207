"""The physical cart-pole: finding the middle of its rail, and getting back there."""

from collections.abc import Mapping
from math import pi, sin

from sim2real import Hardware, TargetFault, Wall
from sim2real.targets import Rig

STILL = {"cart_pos": 0.003, "pole_pos": 0.04}
"""Metres and radians. Smaller swings than these count as rest."""


def calibrate(rig: Rig) -> None:
    """The cart's zero lies midway between the rail's ends, and the pole's where it hangs."""
    rig.zero("pole_pos", rig.settle({"voltage": 0.0}, STILL, within=120)["pole_pos"])
    high = rig.find_end("voltage", 1.5, "cart_pos", still=0.003)
    low = rig.find_end("voltage", -1.5, "cart_pos", still=0.003)
    if high - low < 0.42:
        raise TargetFault(
            f"the cart went {high - low:.2f} m from -1.5 V to +1.5 V, and the task needs 0.42. "
            "Check the amplifier's power, the signs, and that the rail is free."
        )
    rig.zero("cart_pos", (high + low) / 2)
    rig.zero("pole_pos", centre(rig)["pole_pos"])


def home(rig: Rig) -> None:
    """The pole may have made whole turns."""
    rig.zero("pole_pos", 2 * pi * round(centre(rig)["pole_pos"] / (2 * pi)))


def centre(rig: Rig) -> Mapping[str, float]:
    """The cart leans after the pole, which damps its swing."""

    def law(s: Mapping[str, float]) -> dict[str, float]:
        volts = -30.0 * s["cart_pos"] + 8.0 * sin(s["pole_pos"])
        return {"voltage": min(max(volts, -3.0), 3.0)}

    return rig.settle(law, STILL, hold=1.5, within=120)


HARDWARE = Hardware(
    walls=[Wall("cart_pos", -0.17, 0.17, action="voltage", stiffness=200, most=6)],
    limits={"cart_pos": (-0.22, 0.22)},
    calibrate=calibrate,
    home=home,
    end_stops={"cart_pos": (-0.25, 0.25)},
)
