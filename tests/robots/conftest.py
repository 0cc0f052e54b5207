import os
import pty
import re
import signal
import subprocess
import sys
import termios
import time
from contextlib import ExitStack

import pytest
from helpers import FIXTURES


class Served:
    """`sim2real serve` in a process of its own."""

    def __init__(self, stack, study, flags):
        command = [sys.executable, "-m", "sim2real", "serve", str(study), "--port=0", *flags]
        self.process = stack.enter_context(
            subprocess.Popen([*command, "--seconds=300"], stderr=subprocess.PIPE, text=True)
        )
        stack.callback(self.process.kill)
        self.port = int(self.process.stderr.readline().rpartition(":")[2])
        self.options = {"target.name": "quanser", "target.quanser.host": "127.0.0.1"}
        self.options |= {"target.quanser.port": self.port, "target.quanser.check_rate": False}
        self.options |= {"safety.guard": False}  # which takes a second to start

    @property
    def flags(self):
        return [f"--set={key}={str(value).lower()}" for key, value in self.options.items()]

    def visit(self):
        """The largest and the last command of the next client to leave."""
        line = self.process.stderr.readline()
        return tuple(map(float, re.search(r"largest command (\S+), last (\S+)", line).groups()))


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda study, *flags: Served(stack, study, flags)


@pytest.fixture(autouse=True)
def heeding_ctrl_c():
    """A shell that runs the tests in the background has them ignore it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def typing(monkeypatch):
    """Lines typed into a real terminal."""
    ours, theirs = pty.openpty()
    with os.fdopen(theirs) as terminal:
        monkeypatch.setattr(sys, "stdin", terminal)
        monkeypatch.setattr(termios, "tcflush", lambda *_: None)  # so that tests can type ahead
        yield lambda *lines: os.write(ours, "".join(f"{line}\n" for line in lines).encode())
    os.close(ours)


class Cart:
    """The study of the fixture `cart`, and the calls that its robot has had."""

    study = str(FIXTURES / "cart")

    def __init__(self, folder):
        self.log = folder / "calls.txt"
        self.log.touch()
        self.options = {"target.cart.log": str(self.log)}
        self.flags = [f"--set=target.cart.log={self.log}"]

    @property
    def calls(self):
        return [call if call.isalpha() else float(call) for call in self.log.read_text().split()]

    @property
    def forces(self):
        return [call for call in self.calls if isinstance(call, float) and call]

    def wait_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, self.calls
            time.sleep(0.005)


@pytest.fixture
def cart(tmp_path):
    return Cart(tmp_path)
