"""A thread for the robot, watched from the caller's.

Python cannot interrupt a call that hangs, and Ctrl-C could strike in the middle of a command. So
the robot's thread is only ever asked to halt, and if it does not answer, another makes it safe.
"""

import gc
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import partial
from math import inf
from queue import SimpleQueue
from time import perf_counter
from typing import Any, TypeVar

from sim2real.errors import TargetFault, explained

T = TypeVar("T")

GRACE = 0.25
"""Seconds on top of each allowance, so that an adapter's own timeout is raised first."""

CLOSING = 5.0
"""Seconds for an adapter's `close`."""

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP", "SIGBREAK")
SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


class Halted(BaseException):
    """Unwinds the robot's thread. No `except Exception` of a user's can swallow it."""


class Watchdog:
    """Runs jobs on the robot's thread, with time limits. It serves one connection."""

    def __init__(self) -> None:
        self.halted, self.hung = False, ""
        """`hung` names the call that did not return."""
        self.caught: list[int] = []
        """The signals that came during the latest job."""
        self._allowed: tuple[float, float, str] = inf, inf, ""
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self.thread = threading.Thread(target=self._serve, name="sim2real-robot", daemon=True)
        self.thread.start()

    def allow(self, seconds: float, what: str, halting: bool = False) -> None:
        """Give the call `what` so many seconds. The robot's thread calls this before each one.

        Raises `Halted` once a halt was asked for, unless the call is part of `halting`.
        """
        if self.halted and not halting:
            raise Halted
        self._allowed = perf_counter() + seconds + GRACE, seconds, what

    def run(self, job: Callable[[], T], rescue: Callable[[], object] | None = None) -> T:
        """`job()` on the robot's thread. A signal takes effect once the job has wound up.

        If the job overruns an allowance, `rescue` runs on a further thread.
        """
        with self._deferring_signals(), _quick_collections():
            future: Future[T] = Future()
            self.allow(CLOSING, "close", halting=True)
            self._jobs.put(partial(_run_into, future, job))
            try:
                self._watch(future)
            except BaseException:  # raised by a handler for some other signal
                self.halted = True
                self._watch(future)
                raise
            if future.done():
                return future.result()
            self.halted, (_, seconds, self.hung) = True, self._allowed
            if rescue:
                rescue()
            raise TargetFault(
                f"`{self.hung}` did not return within {seconds:.2g} s. See that the robot has "
                "stopped. If the call can take so long, raise the timeouts under [safety]."
            )

    def close(self) -> None:
        """Let the robot's thread end."""
        self.halted = True
        self._jobs.put(None)

    def _watch(self, future: Future[Any]) -> None:
        while not future.done():
            before = perf_counter()
            wait([future], timeout=0.05)
            # After the whole process was suspended, the robot's thread gets a turn to notice that.
            if before > self._allowed[0]:
                return

    def _serve(self) -> None:
        for job in iter(self._jobs.get, None):
            job()

    @contextmanager
    def _deferring_signals(self) -> Iterator[None]:
        """Turn a signal into a request to halt, and raise it again when the block has ended."""
        caught = self.caught = []

        def note(number: int, _: object) -> None:
            caught.append(number)
            self.halted = True

        main = threading.current_thread() is threading.main_thread()
        heeded = [n for n in SIGNALS if main and signal.getsignal(n) not in (signal.SIG_IGN, None)]
        before = {number: signal.signal(number, note) for number in heeded}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
            if caught:
                signal.raise_signal(caught[0])
                raise KeyboardInterrupt from None  # its handler has let the program go on


def run_in_thread(job: Callable[[], object], seconds: float) -> str:
    """Run `job` on a new thread, wait for it up to so many seconds, and say what went wrong."""
    future: Future[object] = Future()
    threading.Thread(target=_run_into, args=(future, job), daemon=True).start()
    if not wait([future], timeout=seconds + GRACE).done:
        return f"it did not return within {seconds:.2g} s"
    return explained(error) if (error := future.exception()) else ""


def _run_into(future: Future[T], job: Callable[[], T]) -> None:
    try:
        future.set_result(job())
    except BaseException as error:
        future.set_exception(error)


@contextmanager
def _quick_collections() -> Iterator[None]:
    """Hide all present objects from the garbage collector.

    With torch loaded, going through them lasts dozens of control steps.
    """
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
