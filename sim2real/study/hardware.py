"""What comes before a robot's first episode: `Study.serve` and `Study.check_robot`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from sim2real.base.console import say
from sim2real.base.options import parse
from sim2real.errors import InputError
from sim2real.study.components import choose
from sim2real.study.resolved import ResolvedStudy
from sim2real.targets import HeldOut, LeRobot, Ros2
from sim2real.targets.lerobot.twin import serve_lerobot
from sim2real.targets.quanser_twin import TwinServer
from sim2real.targets.robot.checker import RobotCheck, check_robot
from sim2real.targets.robot.session import RobotSession
from sim2real.targets.ros2.twin import serve_ros2
from sim2real.targets.serving import ServeResult, Serving


def serve(study: ResolvedStudy, options: Mapping[str, Any]) -> ServeResult:
    """See `Study.serve`."""
    choice, target = study.file.target, study.target
    twin = choose("target", choice.model_copy(update={"name": "held-out"}), study.base)
    twin.check_env(study.env)
    served = study.env, twin.instance.values(study.env), parse(Serving, options), study.file.seed
    if isinstance(target, HeldOut) and choice.name in ("lerobot", "ros2"):
        target = choose("target", choice, study.base).instance
    if isinstance(target, LeRobot):
        return serve_lerobot(target, *served, say)
    if isinstance(target, Ros2):
        return serve_ros2(target, *served, say)
    return TwinServer(*served).run(say)


def check(study: ResolvedStudy, amplitude: float, yes: bool) -> RobotCheck:
    """See `Study.check_robot`."""
    with robot_session(study, yes) as robot:
        return check_robot(robot, study.env, amplitude)


@contextmanager
def robot_session(study: ResolvedStudy, yes: bool) -> Iterator[RobotSession]:
    """`ResolvedStudy.session`, for a command that only a robot can serve."""
    study.check_target()
    with study.session(yes) as target:
        if not isinstance(target, RobotSession):
            raise InputError(
                f"the target {study.parts['target'].name} is no robot that sim2real drives. Set "
                'target.name to "lerobot", "ros2", "quanser" or an adapter of your own.'
            )
        yield target
