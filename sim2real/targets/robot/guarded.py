"""A connected robot behind its limits. Every command to it passes through here."""

from collections.abc import Mapping
from math import inf, isfinite
from typing import Any

from sim2real.env import Action, Env
from sim2real.env.declarations import ends
from sim2real.env.rules import Rules
from sim2real.errors import InputError, TargetFault
from sim2real.targets.control_loop import Filter, Values, Walls, at_rest, starts_failed
from sim2real.targets.robot.adapter import Adapter, Safety
from sim2real.targets.robot.driver import Driver, DriverSettings, LocalDriver
from sim2real.targets.robot.guard.client import AdapterRecipe, GuardClient
from sim2real.targets.robot.jumps import DeadStopCheck
from sim2real.targets.robot.link import Link
from sim2real.targets.robot.readings import checked_number
from sim2real.targets.robot.watchdog import Watchdog

SAVING = 600
"""Seconds for storing an episode, once the robot is safe."""


class GuardedRobot:
    """A robot that gets only commands within its limits, and in the end the safe action.

    Limits, slew limits and increments always hold, and a discrete action is always rounded to a
    level. Walls and state limits hold only in an episode, and are the present ones of
    `env.hardware` and `safety`, whatever a run began with. It is the `Controlled` robot of the
    control loop.

    `Rig` adds the moves before an episode, and documents the attributes.
    """

    def __init__(
        self, env: Env, adapter: Adapter | AdapterRecipe, safety: Safety, watchdog: Watchdog
    ) -> None:
        self.env, self._safety, self.watchdog = env, safety, watchdog
        settings = DriverSettings.of(env, safety)
        self.driver: Driver = (
            GuardClient(adapter, settings, watchdog)
            if isinstance(adapter, AdapterRecipe)
            else LocalDriver(adapter, settings, watchdog)
        )
        self.link = Link(env, self.driver, safety, watchdog)
        self._rules = Rules.of(env.hardware, safety.limits)
        self._filter = Filter(env, env.nominal["velocity_filter"])
        self._dt, self._walls = env.dt, Walls(env, self._rules)
        self._ranges = [
            (a.name, float(a.low), float(a.high), most_change(a, env.dt)) for a in env.actions
        ]
        self._actions = {action.name: action for action in env.actions}
        self.inputs: Values = {each.name: sum(ends(each.value)) / 2 for each in env.inputs}
        self.commands: Values = {}
        self.signals: Values = {}
        self.truth: Values | None = None
        self.guarded, self.wall_steps = False, 0
        self._origin = 0.0, 0.0

    def connect(self) -> None:
        """Connect the adapter, unless an earlier call of it still hangs."""
        self.link.connect()

    def begin(self) -> None:
        """Learn where the robot stands, without moving it."""
        held, self.guarded, self.commands = self.commands, False, {}
        given = self.link.begin(self.inputs)
        # A failed read would be sent as the command that holds a servo, so ask again if in doubt.
        for _ in range(2):
            if all(_as_held(a, given, held) for a in self.env.actions if a.safe == "hold"):
                break
            held, given = dict(given), self.link.begin(self.inputs)
        self.commands = {a.name: float(a.rounded(_in_force(a, given))) for a in self.env.actions}
        self.driver.assume(self.commands)
        self.signals = at_rest(self.env, self.link.reading)
        self._last, self._origin = self.signals, (0.0, self.link.clock)

    def guard(self) -> None:
        """Begin an episode: switch the walls and state limits on, and restart the time at 0.

        Raises:
            TargetFault: If the robot is outside its limits, or in a failure of the task.
        """
        failure = starts_failed(self.env, self.signals | self.commands | self.inputs)
        if (beyond := self.beyond()) or failure:
            pose = ", ".join(f"{name} = {self.signals[name]:.3g}" for name in self.env.signals)
            raise TargetFault(
                f"the robot is {f'outside the limits of {beyond}' if beyond else 'in a failure'} "
                f"before the episode begins, at {pose}. Move it to its start, or check its zero."
            )
        link = self.link
        self.guarded, self.wall_steps, link.missed = True, 0, 0
        self._origin = link.time, link.clock
        self._dead_stops = DeadStopCheck(self.env, self._safety.frozen / 4)
        self.signals = self._timed(self.signals)

    def advance(self, commands: Values, inputs: Values) -> bool:
        """Apply the walls and limits to the commands, and hold them for one control step.

        Args:
            commands: An absolute command for every action.
            inputs: A value for every input.

        Returns:
            Whether the signals are still within their limits.
        """
        link, before, sent = self.link, self.signals, {}
        if self.guarded:
            commands, pushes = self._walls(commands, self.commands, before, self._last)
            self.wall_steps += pushes
        for name, low, high, slew in self._ranges:
            command, last = float(commands[name]), self.commands[name]
            if not isfinite(command):
                raise InputError(f"a routine of the env asked for {name} = {command}.")
            inside = min(max(command, last - slew, low), last + slew, high)
            sent[name] = float(self._actions[name].rounded(inside))
        self.inputs, start = inputs, link.time
        readings = link.step({**sent, **inputs})
        self.commands = {name: link.sent.get(name, asked) for name, asked in sent.items()}
        if self.guarded:  # a calibration drives into stops
            self._dead_stops.check(readings[-1], self.commands)
        dt = max(link.time - start, self._dt / 2) / len(readings)
        self._last, self.signals = before, self._timed(self._filter(before, readings, dt))
        return not self.beyond()

    def beyond(self) -> str | None:
        """The name of a signal that is outside its limits, or None."""
        return self._rules.first_beyond(self.signals)

    def make_safe(self, elsewhere: bool = False) -> None:
        """Send the env's safe action, exempt from slew limits. An error is kept in `unsafe`.

        Args:
            elsewhere: Make each call from a new thread, because the robot's own thread hangs.
        """
        self.driver.make_safe(elsewhere)
        if not elsewhere:
            self.watchdog.allow(SAVING, "saving", halting=True)

    @property
    def unsafe(self) -> BaseException | None:
        """The error that kept the last safe action from the robot, if one did."""
        return TargetFault(self.driver.unsafe) if self.driver.unsafe else None

    def close(self) -> None:
        """Close the adapter, and end the robot's thread."""
        self.driver.close()
        self.watchdog.close()

    def _timed(self, signals: Values) -> Values:
        link, (time, clock) = self.link, self._origin
        times = {"time": link.time - time, "wall_time": link.clock - clock}
        return {**signals, **times, "own_time": link.own_time}


def most_change(action: Action, dt: float) -> float:
    """How far its slew limit and its increment let a command move in a step of `dt` seconds."""
    return min((action.slew or inf) * dt, action.increment or inf)


def _as_held(action: Action, given: Mapping[str, Any], held: Mapping[str, Any]) -> bool:
    """Whether `reset` gives the command last `held`, or if none is known, anything but 0."""
    if action.name not in given:
        return True  # `_in_force` says what is missing
    value = checked_number(given, action.name, "reset")
    if action.name not in held:
        return value != 0
    return abs(value - held[action.name]) <= 0.05 * (action.high - action.low)


def _in_force(action: Action, given: Mapping[str, Any]) -> float:
    """The command from which the first one may differ by no more than the slew limit."""
    if action.name not in given:
        if action.safe == "hold":
            raise TargetFault(
                f"the robot's reset must also give {action.name!r}: the command that holds that "
                "servo where it is now. Without it, the first command could make it jump."
            )
        return (action.initial or 0.0) if isinstance(action.safe, str) else action.safe
    value = checked_number(given, action.name, "reset")
    inside = min(max(value, action.low), action.high)
    if abs(value - inside) > 0.02 * (action.high - action.low):
        raise TargetFault(
            f"{action.name} stands at {value:.3g}, outside its limits of {action.low:g} to "
            f"{action.high:g}, so any command would make it jump. Move it there by hand, or "
            "with its own software."
        )
    return inside
