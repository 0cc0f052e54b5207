"""What `serve` takes and gives, and the twin that it puts behind a robot's protocol."""

import math
import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Literal, NotRequired, TypeAlias, TypedDict

import numpy as np
from pydantic import Field

from sim2real.base.options import Options
from sim2real.env import Env
from sim2real.env.declarations import ends
from sim2real.errors import require
from sim2real.targets.held_out import TwinRobot
from sim2real.targets.quanser import PORT

Fault: TypeAlias = Literal[
    "split", "join", "silent", "vanish", "nan", "freeze", "slip", "stray", "spike", "swap"
]


class Serving(Options):
    """The flags of `sim2real serve`, and the arguments of `Study.serve`."""

    host: str = Field(default="127.0.0.1", min_length=1)
    """The address to listen on. The server has no authentication."""
    port: int = Field(default=PORT, ge=0, le=65_535)
    """The TCP port. 0 takes a free one."""
    rate: float | None = Field(default=None, ge=1, le=10_000)
    """Frames a second. By default the env's `sensor_rate`, or else its control rate. For `ros2`
    it is at least 200."""
    frame: int | None = None
    """How many of the env's signals a frame holds. By default all."""
    lock_step: bool = False
    """One frame per command, as fast as they come. The client needs `check_rate = false`."""
    stream: bool = False
    """In real time, send frames without waiting for commands."""
    jitter: float = Field(default=0.0, ge=0, le=10)
    """Delay each frame by up to so many seconds."""
    fault: Fault | None = None
    """Misbehave until that client leaves: "split" or "join" frames, go "silent", "vanish", send
    "nan", "freeze", "slip" by one value, insert "stray" bytes, send one "spike" of 3 or more, or
    "swap" the byte order. "join" needs `stream`. The twin of `lerobot` has only "silent",
    "vanish", "freeze", "spike" and "stray", and that of `ros2` the first three and "nan"."""
    after: float = Field(default=0.0, ge=0)
    """Seconds of frames before the fault begins."""
    seconds: float = Field(default=86_400, gt=0, le=10**7)
    """Seconds after which the server ends."""

    def refuse_others(self, target: str, flags: Collection[str], faults: Collection[str]) -> None:
        """Raise an `InputError` if a flag or a fault is given that the twin of `target` lacks."""
        for flag in sorted(self.model_fields_set - {"fault", "after", "seconds", *flags}):
            require(
                getattr(self, flag) == Serving.model_fields[flag].default,
                f"--{flag.replace('_', '-')} means nothing to the twin of {target}. Leave it out.",
            )
        require(
            self.fault in (None, *faults),
            f"the twin of {target} has only the faults {', '.join(faults)}. Choose one of those.",
        )


class ClientRecord(TypedDict):
    """What one client did. The commands are as they came, before any limit of the robot's."""

    frames: int
    """The number of frames that it was served."""
    largest: float
    """The largest magnitude of any command."""
    last: tuple[float, ...]
    """Its last command for each action."""


class ServeResult(TypedDict):
    """The result of `Study.serve`."""

    port: int | None
    """The TCP port that was served, for `quanser`."""
    device: NotRequired[str]
    """The serial port that was served, for `lerobot`."""
    rate: float
    """Frames a second."""
    clients: list[ClientRecord]
    """One record for each client, in order."""


class PacedTwin:
    """The twin as a device that keeps its last commands. It is in real time, unless in lock step.

    Attributes:
        rate: Frames a second.
        robot: Its `commands` may be replaced at any time, and its `signals` are the latest frame.
    """

    def __init__(self, env: Env, values: Mapping[str, float], options: Serving, seed: int) -> None:
        self.rate, self._lock_step = options.rate or env.sensor_rate or env.rate, options.lock_step
        self.robot = TwinRobot(_at_rate(env, self.rate), values, seed, env.hardware.end_stops)
        self._inputs = {each.name: float(np.mean(ends(each.value))) for each in env.inputs}
        self._tick = -math.inf

    def advance(self) -> None:
        """Simulate one frame. In real time, then wait for the next tick."""
        self.robot.advance(self.robot.commands, self._inputs)
        if not self._lock_step:
            self._tick = max(self._tick + 1 / self.rate, time.perf_counter() - 1 / self.rate)
            time.sleep(max(0.0, self._tick - time.perf_counter()))


def _at_rate(env: Env, rate: float) -> Env:
    """The env with one control step a frame, and with physics at least as fine as before."""
    finest = max(env.substeps, env.readings_per_step) * env.rate
    readings = (env.sensor_rate or env.rate) / rate
    sensor_rate = env.sensor_rate if readings > 1 and readings.is_integer() else None
    per_frame = int(readings) if sensor_rate else 1
    substeps = per_frame * math.ceil(finest / rate / per_frame)
    return replace(env, rate=rate, sensor_rate=sensor_rate, substeps=substeps, success_hold=0.0)
