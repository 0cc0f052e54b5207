"""The twin for rehearsing with the `lerobot` target."""

from collections.abc import Callable, Mapping

from sim2real.env import Env
from sim2real.targets.lerobot.options import LeRobot
from sim2real.targets.serving import ServeResult, Serving


def serve_lerobot(
    target: LeRobot,
    env: Env,
    values: Mapping[str, float],
    options: Serving,
    seed: int,
    say: Callable[[str], object],
) -> ServeResult:
    """Serve the twin with these `values`. `say` gets a line for each event."""
    raise NotImplementedError
