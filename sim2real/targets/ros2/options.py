"""The table `[target.ros2]`."""

from sim2real.base.options import Options


class Ros2(Options):
    """The target `ros2`."""
