"""The guard's process."""

import gc
import json
import os
import signal
import socket
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from math import fabs
from multiprocessing.connection import Connection as Pipe
from pkgutil import resolve_name
from time import perf_counter
from typing import Any, cast

import psutil

from sim2real.base.console import Console
from sim2real.errors import TargetFault, explained
from sim2real.targets.robot.driver import DriverSettings, LocalDriver
from sim2real.targets.robot.guard.client import LINGER
from sim2real.targets.robot.watchdog import CLOSING, GRACE, SIGNALS, Halted, Watchdog

WATCH, IDLE = 0.01, 0.2
"""Seconds between two looks at the study's process, while the robot moves and while it is safe."""

_SUSPENDED = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)


def main(descriptor: int) -> None:
    """Serve the study at the other end of this socket, until either has had enough."""
    ours = socket.socket(fileno=descriptor)
    ours.set_inheritable(False)
    pipe = Pipe(ours.detach())
    for number in SIGNALS:
        signal.signal(number, signal.default_int_handler)
    if sys.stderr:  # an adapter's print must neither spoil the study's JSON nor fail without it
        sys.stdout = sys.stderr = cast(Any, Console(sys.stderr))
    with suppress(EOFError, OSError, psutil.Error):  # the study has gone before it began
        _, study, settings, function, arguments = json.loads(pipe.recv_bytes())
        watched = psutil.Process(study)
        try:
            adapter = resolve_name(function)(**arguments)
        except Exception as error:
            fault = (
                f"the guard cannot make the adapter: {explained(error)}\nIt makes a second one, in "
                "its own process. Open any device in `connect`, or set safety.guard = false."
            )
            _send(pipe, {"fault": fault, "unsafe": "", "verdict": ""})
        else:
            Guard(pipe, watched, adapter, DriverSettings(*settings)).run()
    # A thread that the adapter has left behind must not keep the process alive.
    (last := threading.Timer(CLOSING, os._exit, [0])).daemon = True
    last.start()


class Guard:
    """Makes the calls that the `study` asks for through `pipe`, and leaves the robot safe."""

    def __init__(
        self, pipe: Pipe, study: psutil.Process, adapter: Any, settings: DriverSettings
    ) -> None:
        self._pipe, self._study, self._settings = pipe, study, settings
        self._watchdog = Watchdog()
        self._driver = LocalDriver(adapter, settings, self._watchdog)
        self._driver.check_study = self._check_present

    def run(self) -> None:
        """Serve until the study hangs up or is lost, the adapter fails, or a signal comes."""
        driver, watchdog = self._driver, self._watchdog
        try:
            watchdog.run(self._serve, rescue=lambda: driver.make_safe(elsewhere=True))
        except (Exception, KeyboardInterrupt, Halted) as error:
            fault = explained(error) if isinstance(error, Exception) else ""
            _send(self._pipe, {"fault": fault, "unsafe": driver.unsafe, "verdict": driver.verdict})
        finally:
            if watchdog.hung or driver.unsafe:  # the study may be gone, or waiting for us to end
                cause = driver.unsafe or f"`{watchdog.hung}` hangs"
                print(f"sim2real's guard: see that the robot has stopped: {cause}", file=sys.stderr)
            if watchdog.hung:  # if the call returns, its thread sends the safe action once more
                watchdog.close()
                watchdog.thread.join(LINGER)
            driver.close()

    def _serve(self) -> None:
        result = None  # of the start
        try:
            while True:
                _send(self._pipe, {"result": result})
                if not (request := self._next_request()):
                    return
                verb, *arguments = request
                result = getattr(self._driver, verb)(*arguments)
                if verb in ("reset", "step"):
                    result = _plain(result)
                elif verb == "connect":
                    gc.freeze()  # what it has imported
                elif verb == "make_safe":
                    result = self._driver.unsafe
        finally:
            self._driver.make_safe()

    def _next_request(self) -> list[Any] | None:
        """The study's next call, or None if it has gone. A moving robot does not wait for long."""
        start, moving = perf_counter(), self._driver.moving
        try:
            while True:
                self._watchdog.allow(1.0, "policy")
                if self._pipe.poll(WATCH if moving else IDLE):
                    return json.loads(self._pipe.recv_bytes())
                # A child that the study has forked would keep the socket open.
                if (status := self._study.status()) == psutil.STATUS_ZOMBIE:
                    return None
                if moving:
                    self._check_study(status, perf_counter() - start)
        except (EOFError, OSError, psutil.Error):
            return None

    def _check_present(self) -> None:
        """Break off a move of the adapter's own if the study has hung up, died or is suspended."""
        with suppress(OSError, psutil.Error):
            if not self._pipe.poll() and (status := self._study.status()) != psutil.STATUS_ZOMBIE:
                return self._check_study(status, 0.0)
        raise Halted

    def _check_study(self, status: str, silence: float) -> None:
        """Raise a `TargetFault` if the study is suspended, or late by its own rules."""
        settings, real_time = self._settings, self._driver.connection.real_time
        if status in _SUSPENDED:
            self._driver.verdict = (
                "the study was suspended while the robot moved, so the guard sent the safe action. "
                "Run the same command again."
            )
            raise TargetFault(self._driver.verdict)
        if silence > (settings.stale if real_time else settings.timeout + 2 * GRACE):
            raise TargetFault(
                f"the last reading is stale: no command came for {silence:.2g} s, so the guard "
                "sent the safe action. Close other programs, use a smaller policy, or raise "
                f"safety.{'stale' if real_time else 'timeout'}."
            )


def _send(pipe: Pipe, message: Mapping[str, Any]) -> None:
    with suppress(OSError):  # the next read finds that the study has gone
        pipe.send_bytes(json.dumps(message).encode())


def _plain(value: Any, depth: int = 2) -> Any:
    """Readings as JSON can hold them. What is no number becomes a text, which the study refuses."""
    if type(value) is float:
        return value
    if depth and isinstance(value, Mapping):
        return {str(name): _plain(each, depth - 1) for name, each in value.items()}
    with suppress(TypeError, ValueError, OverflowError):
        fabs(value)
        return float(value)
    return value[:40] if isinstance(value, str) else f"<{type(value).__name__}>"
