import re
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest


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
