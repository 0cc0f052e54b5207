"""The "real" side of a study: a policy goes in, and one episode comes out."""

from sim2real.targets.gym import Gymnasium
from sim2real.targets.held_out import HeldOut
from sim2real.targets.lerobot.options import LeRobot
from sim2real.targets.manual import Manual
from sim2real.targets.quanser import Quanser
from sim2real.targets.robot.adapter import Adapter
from sim2real.targets.robot.rig import Rig
from sim2real.targets.ros2.options import Ros2
from sim2real.targets.session import Target
from sim2real.targets.session import play as play

__all__ = [
    "Adapter",
    "Gymnasium",
    "HeldOut",
    "LeRobot",
    "Manual",
    "Quanser",
    "Rig",
    "Ros2",
    "Target",
]
