"""A connected robot behind its limits. Every command to it passes through here."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from math import ceil, inf, isfinite
from threading import Thread
from typing import Any, TypeAlias

import numpy as np

from sim2real.env import Action, Env
from sim2real.env.declarations import ends
from sim2real.errors import InputError, TargetFault, require, unknown
from sim2real.graph.scalar import scalar
from sim2real.targets.control_loop import Filter, Values, at_rest
from sim2real.targets.robot.adapter import Adapter, Safety
from sim2real.targets.robot.link import Link
from sim2real.targets.robot.watchdog import Watchdog, aside

Law: TypeAlias = Mapping[str, float] | Callable[[Values], Mapping[str, float]]
"""Commands by name, or a function from the signals to them."""

SETTLE = 0.5
"""Seconds at the initial commands before an episode, unless the env has a routine `home`."""

SAVING = 600
"""Seconds for storing an episode, once the robot is safe."""

LONGEST = 900
"""Seconds for all that comes before an episode."""

_HANGING: list[tuple[Adapter, Thread]] = []
"""Adapters that were left inside a call, from which a command may still come."""


class Rig:
    """An env's routines use `signals`, `step`, `settle`, `find_end` and `zero`.

    Walls and state limits hold only while it is `guarded`. Action and slew limits always do,
    and a discrete action is always rounded to a level.
    """

    def __init__(self, env: Env, adapter: Adapter, safety: Safety, watchdog: Watchdog) -> None:
        self.env, self._adapter, self._safety, self._watchdog = env, adapter, safety, watchdog
        self.link = Link(env, adapter, safety, watchdog)
        self._limits = [*env.hardware.limits.items(), *safety.limits.items()]
        self._filter = Filter(env, env.nominal["velocity_filter"])
        self._dt, self._walls = env.dt, env.hardware.walls
        self._ranges = [
            (a.name, float(a.low), float(a.high), (a.slew or inf) * env.dt) for a in env.actions
        ]
        self._actions = {action.name: action for action in env.actions}
        self.inputs: Values = {each.name: sum(ends(each.value)) / 2 for each in env.inputs}
        self.commands: Values = {}
        self.signals: Values = {}
        self.guarded, self.wall_steps = False, 0
        self.unsafe: BaseException | None = None
        """What kept the last safe action from the robot."""
        self._origin, self._safe = (0.0, 0.0), True

    def step(self, commands: Mapping[str, float] | None = None) -> Values:
        """The signals after one control step. An action that is not named keeps its command."""
        for name in commands or ():
            require(name in self.commands, unknown("action", name, self.commands))
        if self.link.time > LONGEST:
            raise TargetFault(f"the env's routines have not ended within {LONGEST} s. Bound them.")
        self.advance(self.commands | dict(commands or {}), self.inputs)
        return self.signals

    def settle(
        self, law: Law, still: Mapping[str, float], hold: float = 1.5, within: float = 60
    ) -> dict[str, float]:
        """Follow `law` until each signal in `still` has moved less than its value for `hold` s.

        Returns the middle of each one's motion in that time. Seconds are counted in steps.
        """
        spans: dict[str, tuple[float, float]] = {}
        quiet, restless = 0, list(still)
        for _ in range(ceil(within * self.env.rate)):
            now = self.step(law(self.signals) if callable(law) else law)
            for name in still:
                low, high = spans.get(name, (now[name], now[name]))
                spans[name] = min(low, now[name]), max(high, now[name])
            quiet += 1
            if moved := [name for name, (low, high) in spans.items() if high - low > still[name]]:
                spans, quiet, restless = {}, 0, moved
            elif quiet >= hold * self.env.rate:
                return {name: float(low + high) / 2 for name, (low, high) in spans.items()}
        raise TargetFault(
            f"{' and '.join(restless)} did not come to rest within {within:g} s. Let the robot "
            "stand still, and check that its readings are in the env's order and units."
        )

    def find_end(self, action: str, push: float, state: str, still: float) -> float:
        """The reading of `state` at the end stop to which the command `push` drives it.

        A cable or friction can stop it short, so the push grows until it gains under `still`.
        """
        require(action in self._actions, unknown("action", action, self._actions))
        require(  # or wherever the robot stands would pass for the stop
            not self._actions[action].choices or self._actions[action].rounded(push) * push > 0,
            f"no level of {action} is near the push of {push:g} that is to find an end stop. "
            "Add that level.",
        )
        end = self.settle({action: push}, {state: still}, hold=0.5)[state]
        for share in np.arange(1.5, 5.1, 0.5):
            before, end = end, self.settle({action: share * push}, {state: still}, hold=0.5)[state]
            if abs(end - before) < still:
                return before
        raise TargetFault(
            f"{state} met no end stop, with {action} raised to {self.commands[action]:.3g}. "
            "Check the stops, and that nothing holds the robot back."
        )

    def zero(self, state: str, value: float) -> None:
        """What now reads `value` is to read 0."""
        require(state in self.link.offsets, unknown("measured state", state, self.link.offsets))
        self.link.offsets[state] += value
        self.signals = self.signals | {state: self.signals[state] - value}

    def connect(self) -> None:
        _HANGING[:] = [(adapter, thread) for adapter, thread in _HANGING if thread.is_alive()]
        if any(adapter is self._adapter for adapter, _ in _HANGING):
            raise TargetFault("an earlier call of this adapter has not returned. Restart Python.")
        self.link.connect()

    def begin(self) -> None:
        """Learn where the robot stands, without moving it."""
        self.guarded, self._safe, self.commands = False, False, {}
        given = self.link.begin()
        self.commands = {a.name: float(a.rounded(_in_force(a, given))) for a in self.env.actions}
        self.signals = at_rest(self.env, self.link.reading)
        self._last, self._origin = self.signals, (0.0, self.link.clock)

    def ramp(self) -> None:
        """Move every command to its initial value in a straight line, and rest there."""
        env, start = self.env, self.commands
        gaps = {a.name: (a.initial or 0.0) - start[a.name] for a in env.actions}
        speeds = {
            a.name: min((a.high - a.low) / self._safety.ramp, a.slew or inf) for a in env.actions
        }
        steps = ceil(max(abs(gaps[name]) / speeds[name] for name in gaps) * env.rate)
        rest = 0 if env.hardware.home else max(10, ceil(SETTLE * env.rate))
        for k in range(1, steps + rest + 1):
            share = min(1.0, k / max(1, steps))
            self.step({name: start[name] + share * gap for name, gap in gaps.items()})

    def guard(self) -> None:
        """From here on it is an episode, whose time starts at 0."""
        failure = scalar(self.env.graphs["failure"])(self.signals | self.commands | self.inputs)[0]
        if (beyond := self.beyond()) or failure:
            pose = ", ".join(f"{name} = {self.signals[name]:.3g}" for name in self.env.signals)
            raise TargetFault(
                f"the robot is {f'outside the limits of {beyond}' if beyond else 'in a failure'} "
                f"before the episode begins, at {pose}. Move it to its start, or check its zero."
            )
        link = self.link
        self.guarded, self.wall_steps, link.missed = True, 0, 0
        self._origin = link.time, link.clock
        self.signals = self._timed(self.signals)

    def advance(self, commands: Values, inputs: Values) -> bool:
        link, before, sent = self.link, self.signals, {}
        for wall in self._walls if self.guarded else ():
            position, levels = before[wall.state], self._actions[wall.action].choices
            change = position - self._last[wall.state]
            push = wall.push(position, change, commands[wall.action], levels)
            if push is not None:
                commands, self.wall_steps = commands | {wall.action: push}, self.wall_steps + 1
        for name, low, high, slew in self._ranges:
            command, last = float(commands[name]), self.commands[name]
            if not isfinite(command):
                raise InputError(f"a routine of the env asked for {name} = {command}.")
            inside = min(max(command, last - slew, low), last + slew, high)
            sent[name] = float(self._actions[name].rounded(inside))
        # Before the call, since it may fail after the robot has got them.
        self.commands, self.inputs, start = sent, inputs, link.time
        readings = link.step({**sent, **inputs})
        dt = max(link.time - start, self._dt / 2) / len(readings)
        self._last, self.signals = before, self._timed(self._filter(before, readings, dt))
        return not self.beyond()

    def beyond(self) -> str | None:
        """A signal that is outside its limits, if there is one."""
        for name, (low, high) in self._limits:
            if not low <= self.signals[name] <= high:
                return name
        return None

    def make_safe(self, elsewhere: bool = False) -> None:
        """The env's safe action, at once and whatever fails on the way.

        With `elsewhere`, the robot's own thread hangs, and each call gets a new one.
        """
        if self._safe:
            return
        actions = self.env.actions
        calls: list[Callable[[], object]] = []
        kinds = {a.safe if isinstance(a.safe, str) else "value" for a in actions}
        safe: dict[str, Any] = {
            a.name: self.commands.get(a.name) if isinstance(a.safe, str) else a.safe
            for a in actions
        }
        # Where `reset` has failed, nobody knows which command would hold a servo.
        if kinds != {"stop"} and None not in safe.values():
            drive = {name: float(value) for name, value in (safe | self.inputs).items()}
            calls.append(lambda: self._adapter.step(drive, lambda: None))
        if "stop" in kinds or "hold" not in kinds:  # a stop may let a servo go limp
            calls.append(self._adapter.stop)
        seconds, errors = self._safety.timeout + self.env.dt, []
        for call in calls:
            if elsewhere:
                aside(call, seconds)
                continue
            self._watchdog.allow(seconds, "stop", halting=True)
            try:
                call()
            except (Exception, SystemExit) as error:
                errors.append(error)
        self.unsafe = errors[0] if errors else None
        # A call of the adapter that hung may yet send its command, so then it is done once more.
        self._safe = not elsewhere or self._watchdog.hung == "policy"
        if not elsewhere:
            self._watchdog.allow(SAVING, "saving", halting=True)

    def close(self) -> None:
        watchdog, close = self._watchdog, getattr(self._adapter, "close", lambda: None)
        with suppress(Exception):  # the robot is safe, and an earlier error says more
            if watchdog.hung:
                aside(close, self._safety.timeout)
                if not self._safe:
                    _HANGING.append((self._adapter, watchdog.thread))
            else:
                watchdog.run(close)
        watchdog.close()

    def _timed(self, signals: Values) -> Values:
        link, (time, clock) = self.link, self._origin
        times = {"time": link.time - time, "wall_time": link.clock - clock}
        return {**signals, **times, "own_time": link.own_time}


def _in_force(action: Action, given: Mapping[str, Any]) -> float:
    """The command from which the first one may differ by no more than the slew limit."""
    if action.name not in given:
        if action.safe == "hold":
            raise TargetFault(
                f"the robot's reset must also give {action.name!r}: the command that holds that "
                "servo where it is now. Without it, the first command could make it jump."
            )
        return (action.initial or 0.0) if isinstance(action.safe, str) else action.safe
    value = Link.number(given, action.name, "reset")
    inside = min(max(value, action.low), action.high)
    if abs(value - inside) > 0.02 * (action.high - action.low):
        raise TargetFault(
            f"{action.name} stands at {value:.3g}, outside its limits of {action.low:g} to "
            f"{action.high:g}, so any command would make it jump. Move it there by hand."
        )
    return inside
