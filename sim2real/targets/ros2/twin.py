"""`sim2real serve` for the target `ros2`."""

from collections.abc import Callable, Mapping
from contextlib import closing

from sim2real.env import Env
from sim2real.errors import located
from sim2real.targets.ros2.options import Ros2, resolve
from sim2real.targets.serving import ServeResult, Serving

RATE = 200.0
"""The default messages a second. As on a robot, the twin's loop is faster than a policy's."""


def serve_ros2(
    target: Ros2,
    env: Env,
    values: Mapping[str, float],
    options: Serving,
    seed: int,
    say: Callable[[str], object],
) -> ServeResult:
    """Serve the twin with these `values`. `say` gets a line for each event."""
    options.refuse_others("ros2", ("rate", "jitter"), ("silent", "freeze", "nan", "vanish"))
    target = target.model_copy(update={"rehearsal": True})
    with located("target.ros2"):
        target.check(env)
    from sim2real.targets.ros2.server import TwinNode

    rate = options.rate or max(RATE, env.sensor_rate or env.rate)
    layout, options = resolve(target, env), options.model_copy(update={"rate": rate})
    with closing(TwinNode(layout, env, values, options, seed)) as twin:
        say(
            f"Serving {', '.join(twin.topics)} at {rate:g} Hz on loopback. Rehearse with: --set "
            "target.name=ros2 --set target.ros2.rehearsal=true --set "
            f"target.ros2.domain={layout.domain}"
        )
        return {"port": None, "rate": rate, "clients": twin.run(say)}
