"""The twin for rehearsing with the `ros2` target."""

from collections.abc import Callable, Mapping

from sim2real.env import Env
from sim2real.targets.ros2.options import Ros2
from sim2real.targets.serving import ServeResult, Serving


def serve_ros2(
    target: Ros2,
    env: Env,
    values: Mapping[str, float],
    options: Serving,
    seed: int,
    say: Callable[[str], object],
) -> ServeResult:
    """Serve the twin with these `values`. `say` gets a line for each event."""
    raise NotImplementedError
