"""A robot's readings, each checked for its value and its time."""

from collections.abc import Mapping
from math import isclose
from time import perf_counter
from typing import Any

from sim2real.env import Env
from sim2real.errors import TargetFault
from sim2real.targets.robot.adapter import Safety
from sim2real.targets.robot.driver import Driver
from sim2real.targets.robot.jumps import TINY, JumpCheck, violent_motions
from sim2real.targets.robot.readings import checked_number, sent_commands
from sim2real.targets.robot.watchdog import Watchdog

LATE = 1.5
"""A step that takes this many periods has missed its deadline."""

RATE_WINDOW, RATE_TOLERANCE = 0.5, 0.2
"""Over so many seconds, the rate may be off by this share."""

FROZEN_SHARE = 0.25
"""Commands that span this share of their range should change some reading."""


class Link:
    """A driver whose impossible readings and wrong timing raise a `TargetFault`.

    A control step is `frames` calls of the adapter's `step` with the same commands.

    Attributes:
        reading: The latest measured states, in the env's order and less the `offsets`.
        time: Seconds since `begin`, by the device's stamps if it gives any.
        clock: `perf_counter()` at the latest reading.
        own_time: Seconds from the reading before that to the command that followed it.
        sent: The latest commands that the driver says it has really sent, if it says so.
        missed: The number of steps that missed their deadline.
    """

    def __init__(self, env: Env, driver: Driver, safety: Safety, watchdog: Watchdog) -> None:
        self._env, self._driver, self._safety, self._watchdog = env, driver, safety, watchdog
        self.offsets = {state.name: 0.0 for state in env.measured}
        """What a calibration takes off each reading."""
        self._dt, self._stale = env.dt, safety.stale + env.dt
        self._timeout, self._window_steps = safety.timeout + env.dt, max(10, RATE_WINDOW * env.rate)
        self.real_time, self.parks = True, False
        self.frames, self._period = 1, env.dt
        violent_motions(env)  # now, since no time limit runs yet

    def connect(self) -> None:
        """Connect, and learn how many frames make a control step."""
        (rate, self.real_time, self.parks), ours = self._driver.connect(), self._env.rate
        self.frames, self._period = round(rate / ours), 1 / rate
        if not isclose(self.frames * ours, rate):
            raise TargetFault(
                f"the robot runs at {rate:g} Hz, which is no whole multiple of the env's "
                f"{ours:g} Hz. Change one of the two rates."
            )
        self._jumps = JumpCheck(self._env, self.frames, self._safety.jumps)

    def begin(self, inputs: Mapping[str, float]) -> Mapping[str, Any]:
        """Restart the clocks, and return what the adapter's `reset` gives."""
        given = self._driver.reset(inputs)
        self._jumps.begin(raw := self._measured(given, "reset"))
        self.reading, self._gap = self._zeroed(raw), 0.0
        self._stamp = checked_number(given, "time", "reset") if "time" in given else None
        self.clock = self._stamped = self._excused = perf_counter()
        self._window = self.clock, 0
        self._still: dict[str, tuple[float, float]] = {}
        self._still_steps = self.missed = 0
        self.time = self.own_time = 0.0
        self.sent: dict[str, float] = {}
        return given

    def step(self, drive: Mapping[str, float]) -> list[list[float]]:
        """Send commands and inputs for one control step. Returns (frames, measured states)."""
        readings, before = [], self.clock
        self.own_time = perf_counter() - before
        if self.real_time and self.own_time > self._stale:
            raise TargetFault(
                f"the last reading is stale: {self.own_time:.2g} s passed before its command was "
                "ready. Close other programs, use a smaller policy, or raise safety.stale."
            )
        for _ in range(self.frames):
            given = self._driver.step(drive)
            now, raw = perf_counter(), self._measured(given, "step")
            # A late reading may be an old one, and then the next has the jump.
            gap, self._gap = self._gap, (now - self.clock) / self._period * self.real_time
            self._jumps.check(raw, max(1.0, gap, self._gap))
            self.clock = now
            readings.append(self._zeroed(raw))
        self._keep_time(given, self.clock - before)
        self.sent = sent_commands(given, drive)
        if readings[-1] == self.reading:
            self._check_frozen(drive)
        elif self._still:
            self._still, self._still_steps = {}, 0
        self.reading = readings[-1]
        return readings

    def _measured(self, given: Mapping[str, Any], verb: str) -> list[float]:
        """The measured states in what the driver has just returned. The policy's time begins."""
        self._watchdog.allow(self._timeout, "policy")
        return [checked_number(given, name, verb) for name in self.offsets]

    def _zeroed(self, raw: list[float]) -> list[float]:
        """The reading less the offsets. A tiny value is 0, so that it cannot pass for motion."""
        pairs = zip(raw, self.offsets.values(), strict=True)
        return [(value if abs(value) > TINY else 0.0) - zero for value, zero in pairs]

    def _keep_time(self, given: Mapping[str, Any], took: float) -> None:
        """Advance `time` by the device's stamps, or else by our clock, or in lock step by dt."""
        dt = self._dt
        passed = took if self.real_time else dt
        if self._stamp is not None:
            stamp = checked_number(given, "time", "step")
            passed, self._stamp = stamp - self._stamp, stamp
            self._stamped = self.clock if passed > 0 else self._stamped
            if passed < 0 or self.clock - self._stamped > self._stale:
                raise TargetFault(
                    f"the readings are stale: their time, {stamp:g} s, has stopped advancing. "
                    "Check the robot's driver, or raise safety.stale."
                )
            if passed > max(took, dt) + self._stale:
                raise TargetFault(
                    f"impossible reading: the robot's time went on by {passed:.3g} s in one step. "
                    "Check its link, and that the adapter gives `time` in seconds."
                )
        self.time += passed
        if self.real_time:
            self.missed += took > LATE * dt
            self._check_rate(took)

    def _check_rate(self, took: float) -> None:
        """Check the mean rate over a window, but excuse a stall and the burst that follows it."""
        env, (start, steps) = self._env, self._window
        if took > self._stale:
            raise TargetFault(
                f"the readings are stale: a step of {env.dt:g} s took {took:.2g} s. Check the "
                "robot's link, close other programs, or raise safety.stale."
            )
        if took > 5 * self._dt:
            start, self._excused = start + took - 5 * self._dt, self.clock + 2 * RATE_WINDOW
        steps += 1
        self._window = start, steps
        if steps >= self._window_steps:
            rate, self._window = steps / (self.clock - start), (self.clock, 0)
            excess = rate / env.rate - 1
            if excess < -RATE_TOLERANCE or (excess > RATE_TOLERANCE and self.clock > self._excused):
                remedy = (
                    "Call wait() in the adapter's step, or for lock step set check_rate to false."
                    if rate > env.rate
                    else "Close other programs, speed up the link, or lower the env's rate."
                )
                raise TargetFault(
                    f"the robot runs at {rate:.3g} steps a second, not the env's {env.rate:g}. "
                    + remedy
                )

    def _check_frozen(self, drive: Mapping[str, float]) -> None:
        """Fault if the readings stay equal for too long while a command changes widely."""
        for action in self._env.actions:
            now = drive[action.name]
            low, high = self._still.get(action.name, (now, now))
            low, high = self._still[action.name] = min(low, now), max(high, now)
            if high - low <= FROZEN_SHARE * (action.high - action.low):
                continue
            self._still_steps += 1  # only from here, since a robot at rest takes time to answer
            if self._still_steps > self._safety.frozen * self._env.rate:
                raise TargetFault(
                    f"the readings are stale: none has changed for {self._safety.frozen:g} s, "
                    f"while {action.name} went from {low:.3g} to {high:.3g}. Check the sensors and "
                    "the motor's power. If the robot can stand so still, raise safety.frozen."
                )
            return
