"""The calls of an adapter, in the process that holds it: paced, bounded, and safe in the end."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from threading import Thread
from time import perf_counter, sleep
from typing import Any, NamedTuple, Protocol

from sim2real.env import Env
from sim2real.errors import TargetFault, explained
from sim2real.targets.robot.adapter import Adapter, OptionalMembers, Safety
from sim2real.targets.robot.readings import checked_mapping, sent_commands
from sim2real.targets.robot.watchdog import Halted, Watchdog, run_in_thread

_SPIN = 3e-4  # a sleep overshoots by about this much, so the rest of a wait is a busy one

_HANGING: list[tuple[Adapter, Thread]] = []
"""Adapters that were left inside a call, from which a command may still come."""


class DriverSettings(NamedTuple):
    """What a driver needs to know of the env and of `[safety]`. It is plain data, for a guard."""

    safe: Mapping[str, float | str]
    """The `safe` of each action."""
    measured: list[str]
    rate: float
    timeout: float
    """Seconds for a `step` or a `stop`, the control period included."""
    connect_timeout: float
    stale: float
    """Seconds from a reading to the next command, the control period included."""
    move_timeout: float
    """Seconds for `park` or `unpark`, which take longer with a slower ramp."""

    @classmethod
    def of(cls, env: Env, safety: Safety) -> "DriverSettings":
        safe = {a.name: a.safe if isinstance(a.safe, str) else float(a.safe) for a in env.actions}
        limits = safety.timeout + env.dt, safety.connect_timeout, safety.stale + env.dt
        move = safety.connect_timeout + 4 * safety.ramp
        return cls(safe, [state.name for state in env.measured], float(env.rate), *limits, move)


class Connection(NamedTuple):
    """What a connected adapter says of itself."""

    rate: float
    """Calls of `step` a second."""
    real_time: bool
    parks: bool


class Driver(Protocol):
    """An adapter in this process or in a guard's. Every error of it becomes a `TargetFault`."""

    unsafe: str
    """Why the last safe action may not have reached the robot, or "" if it has."""
    verdict: str
    """Why the driver gave up on the study, or "". It explains any fault that follows."""

    def connect(self) -> Connection: ...

    def reset(self, inputs: Mapping[str, float]) -> Mapping[str, Any]:
        """Read the robot. From here until `make_safe`, it counts as moving."""

    def assume(self, commands: Mapping[str, float]) -> None:
        """Take these to be the commands in force, which a safe action may have to hold."""

    def step(self, drive: Mapping[str, float]) -> Mapping[str, Any]:
        """Send commands and inputs, wait for the next tick, and return the readings."""

    def make_safe(self, elsewhere: bool = False) -> None:
        """Send the safe action. With `elsewhere`, the caller is not the robot's thread."""

    def park(self) -> None: ...

    def close(self) -> None: ...


class LocalDriver:
    """The `Driver` of an adapter in this process."""

    def __init__(self, adapter: Adapter, settings: DriverSettings, watchdog: Watchdog) -> None:
        self._adapter, self._settings, self._watchdog = adapter, settings, watchdog
        self.unsafe = self.verdict = ""
        self.moving = False
        self.check_study: Callable[[], None] = lambda: None
        """Called at each tick of the adapter's own moves. It may raise `Halted`."""
        self._drive: dict[str, float] = {}

    def connect(self) -> Connection:
        _HANGING[:] = [(adapter, thread) for adapter, thread in _HANGING if thread.is_alive()]
        if any(adapter is self._adapter for adapter, _ in _HANGING):
            raise TargetFault("an earlier call of this adapter has not returned. Restart Python.")
        self._call("connect", self._settings.connect_timeout)
        members = OptionalMembers(self._adapter)
        rate = float(members.rate or self._settings.rate)
        self.connection = Connection(rate, members.check_rate, members.has("park"))
        if members.has("unpark"):
            self._move("unpark")
        return self.connection

    def reset(self, inputs: Mapping[str, float]) -> Mapping[str, Any]:
        self.moving, self._drive = True, dict(inputs)
        given = self._call("reset", self._settings.connect_timeout)
        self._tick = perf_counter()
        return checked_mapping(given, self._settings.measured, "reset")

    def assume(self, commands: Mapping[str, float]) -> None:
        self._drive |= commands

    def step(self, drive: Mapping[str, float]) -> Mapping[str, Any]:
        self._drive |= drive  # before the call, which may fail after the robot has got them
        given = self._call("step", self._settings.timeout, dict(drive), self._wait)
        given = checked_mapping(given, self._settings.measured, "step")
        self._drive |= sent_commands(given, self._settings.safe)
        return given

    def make_safe(self, elsewhere: bool = False) -> None:
        if not self.moving:
            return
        seconds = self._settings.timeout
        errors: list[str] = []
        for call in self._safe_calls():
            if elsewhere:
                errors += filter(None, [run_in_thread(call, seconds)])
                continue
            self._watchdog.allow(seconds, "stop", halting=True)
            try:
                call()
            except (Exception, SystemExit) as error:
                errors.append(explained(error))
        self.unsafe = errors[0] if errors else ""
        # A call of the adapter that hung may yet send its command, so then it is done once more.
        self.moving = elsewhere and self._watchdog.hung != "policy"

    def park(self) -> None:
        self._move("park")

    def close(self) -> None:
        watchdog, close = self._watchdog, OptionalMembers(self._adapter).close
        with suppress(Exception):  # the robot is safe, and an earlier error says more
            if watchdog.hung:
                run_in_thread(close, self._settings.timeout)
                if self.moving:
                    _HANGING.append((self._adapter, watchdog.thread))
            else:
                watchdog.run(close)

    def _move(self, verb: str) -> None:
        """Let the adapter move the robot by itself. If that breaks off, `make_safe` has work."""

        def wait() -> None:
            self._wait()
            self.check_study()
            if self._watchdog.halted:
                raise Halted

        self.moving, self._tick = True, perf_counter()
        self._drive = {k: x for k, x in self._drive.items() if k not in self._settings.safe}
        self._call(verb, self._settings.move_timeout, wait)
        self.moving = False

    def _safe_calls(self) -> list[Callable[[], object]]:
        """The calls of the adapter that make up the safe action. No slew limit applies to it."""
        safe = self._settings.safe
        kinds = {each if isinstance(each, str) else "value" for each in safe.values()}
        drive = self._drive | {name: x for name, x in safe.items() if not isinstance(x, str)}
        calls: list[Callable[[], object]] = []
        # Where the adapter has not said where it stands, nobody knows which command holds a servo.
        if kinds != {"stop"} and drive.keys() >= safe.keys():
            calls.append(lambda: OptionalMembers(self._adapter).send_safe(drive))
        if "stop" in kinds or "hold" not in kinds:  # a stop may let a servo go limp
            calls.append(self._adapter.stop)
        return calls

    def _call(self, verb: str, seconds: float, *arguments: Any) -> Any:
        self._watchdog.allow(seconds, verb)
        try:
            return getattr(self._adapter, verb)(*arguments)
        except TargetFault:
            raise
        except (Exception, SystemExit) as error:
            raise TargetFault(f"the robot's {verb} failed with {explained(error)}.") from error

    def _wait(self) -> None:
        """Block until the next tick. A late step shifts the ticks, so that no burst follows."""
        if not self.connection.real_time:
            return
        now = perf_counter()
        self._tick += 1 / self.connection.rate
        if now > self._tick:
            self._tick = now
        elif (rest := self._tick - now - _SPIN) > 0:
            sleep(rest)
        while perf_counter() < self._tick:
            pass
