"""What an env and a `[logs]` table ask of a log, so that a reader can leave the rest unread."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from sim2real.env import Env, Input
from sim2real.env.joints import imu_states, joint_commands, joint_states
from sim2real.logs.options import Column, LogOptions
from sim2real.logs.signals import Declared, declared_signals, is_constant
from sim2real.logs.table import matches, normalised, time_score


@dataclass(frozen=True)
class Needs:
    """The signals to find. Without an `env`, everything but images is wanted."""

    options: LogOptions
    env: Env | None = None

    @cached_property
    def signals(self) -> list[Declared]:
        """The states, actions and inputs that may come from a column."""
        parts = declared_signals(self.env, self.options) if self.env else []
        return [part for part in parts if not is_constant(self.spec(part.name))]

    @cached_property
    def quantities(self) -> dict[str, tuple[str, str, bool]]:
        """For each signal of a joint or an IMU: its `Meaning`'s joint, interface and commanded."""
        if not self.env:
            return {}
        states, commands = joint_states(self.env), joint_commands(self.env)
        found = {name: (field, "imu", False) for name, field in imu_states(self.env).items()}
        found |= {name: (each.joint, each.interface, False) for name, each in states.items()}
        found |= {name: (each.joint, each.interface, True) for name, each in commands.items()}
        return {part.name: found[part.name] for part in self.signals if part.name in found}

    @cached_property
    def kinds(self) -> set[tuple[str, bool]]:
        """The interface and the role of each of the `quantities` that may be matched by joint."""
        spellings = {name: self.spec(name).column or [name] for name in self.quantities}
        return {each[1:] for name, each in self.quantities.items() if name in spellings[name]}

    def spec(self, name: str) -> Column:
        """Return a signal's entry in the options, or an empty one."""
        return self.options.columns.get(name, Column())

    def mentions(self, name: str) -> bool:
        """Return whether a signal or an option names a column, or a part of an array or topic."""
        options = self.options
        times = [options.time, *(spec.time for spec in options.columns.values())]
        named = [*options.where, *(s for time in times if time for s in time.column or ())]
        named += list(options.joints) if isinstance(options.joints, dict) else []
        return any(_covers(name, each, "s") for each in named) or bool(self.held_by([name]))

    def held_by(self, names: Collection[str]) -> set[str]:
        """Return the signals that have a column, an array or a topic among `names`."""
        return {
            part.name
            for part in self.signals
            for spelling in self.spec(part.name).column or [part.name]
            if any(_covers(name, spelling, part.unit) for name in names)
        }

    def choose(self, floats: Mapping[str, bool]) -> list[str]:
        """Return the columns or arrays to read, given for each name whether it holds fractions.

        If the names hold every state and action, other fractions are left out. Times, and the
        texts and integers that may label rows, are always read.
        """
        required = {part.name for part in self.signals if not isinstance(part, Input)}
        if not required or self.options.long or required - self.held_by(floats):
            return list(floats)
        return [n for n, real in floats.items() if not real or time_score(n) or self.mentions(n)]


def _covers(name: str, spelling: str, unit: str) -> bool:
    within = normalised(spelling).startswith((f"{normalised(name)}[", f"{normalised(name)}."))
    return within or matches(spelling, name, unit)
