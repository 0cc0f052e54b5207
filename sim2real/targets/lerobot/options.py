"""The table `[target.lerobot]`."""

from sim2real.base.options import Options


class LeRobot(Options):
    """The target `lerobot`."""
