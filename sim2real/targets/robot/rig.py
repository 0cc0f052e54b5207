"""The moves before an episode: those of an env's routines, and the ramp to the start."""

from collections.abc import Callable, Mapping
from math import ceil, inf
from typing import TypeAlias

import numpy as np

from sim2real.errors import TargetFault, require, unknown
from sim2real.targets.control_loop import Values
from sim2real.targets.robot.guarded import GuardedRobot, most_change
from sim2real.targets.robot.servos import measured_servos

Law: TypeAlias = Mapping[str, float] | Callable[[Values], Mapping[str, float]]
"""Commands by name, or a function from the signals to them."""

SETTLE = 0.5
"""Seconds at the initial commands before an episode, unless the env has a routine `home`."""

ARRIVED = 0.01
"""The share of its range by which a command that the driver clips may fall short of its start."""

FOLLOWED = 0.1
"""Some servo must cover this share of its way to the start."""

ROUTINES = 900
"""Seconds for all that comes before an episode."""


class Rig(GuardedRobot):
    """A connected robot, as an env's routines `calibrate` and `home` get it.

    Routines use `signals`, `step`, `settle`, `find_end` and `zero`. The library makes the rig and
    calls its other methods. Limits, slew limits and increments always hold, and a discrete action
    is always rounded to a level. Walls and state limits hold only in an episode.

    Args:
        env: The study's env.
        adapter: The robot's driver, or how a guard's process can make it.
        safety: The study's table `[safety]`.
        watchdog: Bounds the time of each call of the adapter.

    Attributes:
        env: The study's env.
        signals: The latest measured and derived signals by name, in the env's units.
        commands: The commands in force, by action.
        inputs: The env's inputs by name, which are sent along with the commands.
        guarded: Whether an episode is running, so that walls and state limits hold.
        wall_steps: The number of the episode's commands that a soft wall has replaced.
    """

    def step(self, commands: Mapping[str, float] | None = None) -> Values:
        """Take one control step.

        Args:
            commands: Absolute commands by action. An action that is not named keeps its command.

        Returns:
            The signals after the step.

        Raises:
            InputError: If an action is unknown, or a command is not finite.
            TargetFault: If the robot fails, or the routines have taken over 900 s.
        """
        for name in commands or ():
            require(name in self.commands, unknown("action", name, self.commands))
        if self.link.time > ROUTINES:
            raise TargetFault(f"the env's routines have not ended within {ROUTINES} s. Bound them.")
        self.advance(self.commands | dict(commands or {}), self.inputs)
        return self.signals

    def settle(
        self, law: Law, still: Mapping[str, float], hold: float = 1.5, within: float = 60
    ) -> dict[str, float]:
        """Follow a control law until the robot is at rest. Seconds are counted in control steps.

        Args:
            law: Commands by action, or a function from the signals to them.
            still: For each signal that has to rest, the span within which it may still move.
            hold: Seconds for which all of them must stay within their spans.
            within: Seconds after which to give up.

        Returns:
            The resting value of each signal in `still`: the middle of its motion during `hold`.

        Raises:
            TargetFault: If the robot does not come to rest in time.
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
        """Drive against an end stop.

        A cable or friction can stop the robot short, so the push grows, up to fivefold, until it
        gains nothing.

        Args:
            action: The action to push with.
            push: Its first command. The sign chooses the end.
            state: The measured state that meets the stop.
            still: A change of `state` under this counts as none.

        Returns:
            The reading of `state` at the stop.

        Raises:
            InputError: If the action is unknown, or has no level near the push.
            TargetFault: If the state meets no stop.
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
        """Shift a measured state's zero, for as long as the robot stays connected.

        Args:
            state: The measured state.
            value: What now reads so much will read 0.

        Raises:
            InputError: If the env measures no such state.
        """
        require(state in self.link.offsets, unknown("measured state", state, self.link.offsets))
        self.link.offsets[state] += value
        self.signals = self.signals | {state: self.signals[state] - value}

    def ramp(self) -> None:
        """Move every command to its initial value in a straight line, and rest there.

        Raises:
            TargetFault: If the commands do not get there, or no servo follows them.
        """
        env, start, before, began = self.env, self.commands, self.signals, self.link.time
        gaps = {a.name: (a.initial or 0.0) - start[a.name] for a in env.actions}
        speeds = {
            a.name: min((a.high - a.low) / self._safety.ramp, most_change(a, env.dt) * env.rate)
            for a in env.actions
        }
        steps = ceil(max(abs(gaps[name]) / speeds[name] for name in gaps) * env.rate)
        rest = 0 if env.hardware.home else max(10, ceil(SETTLE * env.rate))
        seen = [
            self.step({name: start[name] + k / steps * gap for name, gap in gaps.items()})
            for k in range(1, steps + 1)
        ]
        end = {name: start[name] + gap for name, gap in gaps.items()}
        self._catch_up(end)
        seen += [self.step(end) for _ in range(rest)] or [self.signals]
        if self.link.time - began > self._safety.frozen:
            self._check_followed(gaps, before, seen)

    def _catch_up(self, end: Values) -> None:
        """Repeat the `end` commands while a driver that clips them lets more of them through."""
        least, waited = inf, 0
        while self.link.sent:
            short, name = max(
                (abs(self.commands[a.name] - a.rounded(end[a.name])) / (a.high - a.low), a.name)
                for a in self.env.actions
            )
            if short <= ARRIVED:
                return
            least, waited = (short, 0) if short < least - ARRIVED else (least, waited + 1)
            if waited > 2 * self._safety.frozen * self.env.rate:
                raise TargetFault(
                    f"the robot's driver keeps {name} at {self.commands[name]:.3g}, short of its "
                    f"start at {end[name]:.3g}. Clear its way, and check the driver's own limits, "
                    "such as LeRobot's max_relative_target and calibration."
                )
            self.step(end)

    def _check_followed(self, gaps: Values, before: Values, seen: list[Values]) -> None:
        """Refuse servos that all ignore their targets. Noise hides that from `safety.frozen`."""
        servos = measured_servos(self.env)
        ways = {s: way for s in servos if (way := abs(s.scale * gaps[s.action])) > s.near}
        moved = {s: max(abs(now[s.state] - before[s.state]) for now in seen) for s in ways}
        if ways and all(moved[servo] < FOLLOWED * way for servo, way in ways.items()):
            raise TargetFault(
                f"the robot has not followed {', '.join(s.action for s in ways)} to the start. "
                "Check that its motors have power and that its controller is active. If it can "
                "stand so still, raise safety.frozen."
            )
