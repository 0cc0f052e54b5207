"""A study's target for the length of one command."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from sim2real.study.resolved import Resolved
from sim2real.targets import Manual, Target
from sim2real.targets.manual import Courier
from sim2real.targets.robot.adapter import is_adapter
from sim2real.targets.robot.operator import Operator
from sim2real.targets.robot.session import Robot


@contextmanager
def attended(study: Resolved, yes: bool, episodes: int = 0) -> Iterator[Target | Courier]:
    """A robot is connected at its first episode. Its operator hears of the most `episodes`."""
    file, env, target = study.file, study.env, study.target
    if isinstance(target, Manual):
        yield Courier(env, target, file.logs, file.operator.score)
    elif is_adapter(target):
        seconds = episodes * env.steps * env.dt
        plan = f"This takes up to {episodes:,} episodes, or {seconds:,.0f} s of motion.\n"
        operator = Operator(file.operator, yes, plan if episodes > 1 else "")
        with closing(Robot(env, target, file.safety, operator)) as robot:
            yield robot
    else:
        yield target
