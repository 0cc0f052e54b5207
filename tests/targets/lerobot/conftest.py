"""The real LeRobot and rustypot, with the twin on a pseudo-terminal in a thread of this process."""

import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from math import tau
from threading import Thread

import pytest

import sim2real
from sim2real.targets import HeldOut, LeRobot
from sim2real.targets.lerobot.twin import BusServer
from sim2real.targets.robot.adapter import Safety
from sim2real.targets.serving import Serving

NAMES = {"shoulder": "shoulder_lift", "elbow": "elbow_flex", "wrist": "wrist_flex"}


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_LEROBOT_HOME", str(tmp_path_factory.mktemp("lerobot")))
        patch.delenv("HF_LEROBOT_CALIBRATION", raising=False)
        motors = pytest.importorskip("lerobot.motors")
        patch.setattr(motors.SerialMotorsBus, "default_timeout", 300)  # ms, for loaded cores
        yield


@pytest.fixture(scope="session")
def arm():
    return replace(sim2real.load_env("arm"), rate=25, steps=25)


@pytest.fixture
def so101(library, tmp_path):
    """Makes the target of the bundled arm. Each test has a twin's folder of its own."""
    table = {"type": "so101_follower", "port": "twin", "id": str(hash(tmp_path)), "joints": NAMES}
    return lambda **changes: LeRobot.model_validate(table | changes)


class Bench:
    """A twin that is being served, and adapters for it."""

    def __init__(self, stack, env, target, **flags):
        self.env, self.target, self.lines, self._stack = env, target, [], stack
        values = HeldOut().values(env)
        self.server = BusServer(target, env, values, Serving(rate=100.0, **flags), 0)
        self.twin = self.server.arm
        thread = Thread(target=self.server.run, args=[self.lines.append], daemon=True)
        thread.start()
        stack.callback(thread.join, 10)
        stack.callback(setattr, self.server, "until", 0)
        self.wait_for("Serving")

    def adapter(self, env=None, **changes):
        target = LeRobot.model_validate(self.target.model_dump() | changes)
        adapter = target.adapter(env or self.env, Safety(ramp=1.5))
        self._stack.callback(adapter.close)
        return adapter

    def connected(self, env=None, **changes):
        (adapter := self.adapter(env, **changes)).connect()
        adapter.unpark(lambda: time.sleep(self.env.dt))
        return adapter

    def move(self, adapter, **goals):
        """Ramp to the env's start, or to these goals, and wait there. Returns the commands."""
        start = adapter.reset()
        end = {action.name: action.initial for action in self.env.actions} | goals
        for k in range(1, 36):
            commands = {n: start[n] + min(k / 20, 1) * (x - start[n]) for n, x in end.items()}
            adapter.step(commands, lambda: time.sleep(0.03))
        return end

    def servo(self, motor):
        return self.twin.axes[f"{motor}.pos"].servo

    def registers(self, name):
        return [axis.servo[name] for axis in self.twin.axes.values()]

    def angle(self, motor):
        """From the middle of the encoder's turn, in rad."""
        return (self.servo(motor)["present_position"] - 2048) * tau / 4096

    def wait_for(self, text, count=1):
        for _ in range(1000):
            with suppress(IndexError):
                return [line for line in self.lines if text in line][count - 1]
            time.sleep(0.01)
        raise AssertionError(self.lines)


@pytest.fixture
def serve(arm, so101):
    with ExitStack() as stack:
        yield lambda target=None, env=arm, **flags: Bench(stack, env, target or so101(), **flags)
