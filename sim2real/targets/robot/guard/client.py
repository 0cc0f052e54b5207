"""The study's side of the guard."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from math import ceil
from multiprocessing.connection import Connection as Pipe
from threading import Lock
from typing import Any, NamedTuple

from sim2real.base.storage import to_json
from sim2real.errors import TargetFault
from sim2real.targets.robot.driver import Connection, DriverSettings
from sim2real.targets.robot.watchdog import CLOSING, GRACE, Watchdog

STARTING = 60.0
"""Seconds for the guard to start, and to make the adapter."""

LINGER = 10.0
"""Seconds that the guard waits for a call that hangs, after which the safe action is due again."""

_LOOK = 0.02

_MAIN = """
import sys
pipe, sys.path[:] = int(sys.argv[1]), sys.argv[2:]
from sim2real.targets.robot.guard.server import main
main(pipe)
"""


class AdapterRecipe(NamedTuple):
    """How another process can make the adapter."""

    function: str
    """As `module:name`."""
    arguments: Mapping[str, Any]
    """Plain data."""


class GuardClient:
    """The `Driver` of an adapter in a guard's process, which `connect` starts."""

    def __init__(self, recipe: AdapterRecipe, settings: DriverSettings, watchdog: Watchdog) -> None:
        self._recipe, self._settings, self._watchdog = recipe, settings, watchdog
        self.unsafe = self.verdict = ""
        self._process: subprocess.Popen[bytes] | None = None
        self._lock, self._moving, self._ended = Lock(), False, False
        self._rescue = 2 * (settings.timeout + GRACE) + 1.0
        """Seconds that the guard may take, after a call has overrun, to make safe and answer."""

    def connect(self) -> Connection:
        self._watchdog.allow(STARTING, "connect")
        self._socket, theirs = socket.socketpair()
        self._pipe = Pipe(self._socket.dup().detach())
        with theirs:
            theirs.set_inheritable(True)
            command = [sys.executable, "-c", _MAIN, str(theirs.fileno()), *map(str, sys.path)]
            # In a session of its own, it is spared what a shell sends to the study's whole job.
            self._process = subprocess.Popen(command, close_fds=False, start_new_session=True)
        self._call("start", STARTING, os.getpid(), self._settings, *self._recipe)
        seconds = self._settings.connect_timeout + self._settings.move_timeout
        return Connection(*self._call("connect", seconds))

    def reset(self, inputs: Mapping[str, float]) -> Mapping[str, Any]:
        self._moving = True
        return self._call("reset", self._settings.connect_timeout, inputs)

    def assume(self, commands: Mapping[str, float]) -> None:
        self._call("assume", self._settings.timeout, commands)

    def step(self, drive: Mapping[str, float]) -> Mapping[str, Any]:
        return self._call("step", self._settings.timeout, drive)

    def make_safe(self, elsewhere: bool = False) -> None:
        if self._moving and not self._ended:
            seconds = 2 * self._settings.timeout
            self._watchdog.allow(seconds + self._rescue + 1, "stop", halting=True)
            with suppress(TargetFault):  # `unsafe` then has the guard's last word
                self.unsafe, self._moving = self._exchange("make_safe", seconds), False

    def park(self) -> None:
        self._moving = True
        self._call("park", self._settings.move_timeout)
        self._moving = False

    def close(self) -> None:
        """Hang up, which the guard takes like the study's death, and wait for it to end."""
        if not self._process:
            return
        with self._lock, self._socket, self._pipe:
            self._ended = True
            self._hang_up()
        try:
            self._process.wait(self._rescue + LINGER + 2 * CLOSING)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _hang_up(self) -> None:
        """Unlike closing the socket, this works although a forked child of ours holds it too."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def _call(self, verb: str, seconds: float, *arguments: Any) -> Any:
        self._watchdog.allow(seconds + self._rescue + 1, verb)
        return self._exchange(verb, seconds, *arguments)

    def _exchange(self, verb: str, seconds: float, *arguments: Any) -> Any:
        """The result of one call. Raises a `TargetFault` if the guard has ended instead."""
        with self._lock:
            if self._ended:
                raise TargetFault(
                    "the connection has ended, and the robot has had its safe action."
                )
            with suppress(OSError):  # a guard that has ended may have left its last message
                self._pipe.send_bytes(to_json([verb, *arguments], None, allow_nan=True).encode())
            answer = self._answer(seconds + self._rescue, verb in ("connect", "park"))
            if "result" in answer:
                return answer["result"]
            self._ended, self.unsafe, self.verdict = True, answer["unsafe"], answer["verdict"]
        raise TargetFault(answer["fault"]) if answer["fault"] else KeyboardInterrupt

    def _answer(self, seconds: float, haltable: bool) -> dict[str, Any]:
        """The guard's next message, or a last one in its name. A halt ends a `haltable` call."""
        cause = f"has not answered for {seconds:.2g} s"
        try:
            for _ in range(ceil(seconds / _LOOK)):
                if self._pipe.poll(_LOOK):
                    return json.loads(self._pipe.recv_bytes())
                if haltable and self._watchdog.halted:
                    self._hang_up()
        except (EOFError, OSError):
            cause = "has crashed or was killed"
        fault = f"the guard, which runs the robot's adapter, {cause}. Check the adapter's library."
        return {"fault": fault, "unsafe": fault if self._moving else "", "verdict": ""}
