"""What a user writes to connect a robot, and the limits that the library holds it to."""

import operator
from collections.abc import Callable, Mapping
from inspect import signature
from typing import Annotated, Any, NamedTuple, Protocol

from pydantic import Field

from sim2real.base.options import DottedValues, Interval, Options
from sim2real.env import Env
from sim2real.errors import InputError, require

VERBS = ("connect", "reset", "step", "stop")


class Adapter(Protocol):
    """A robot's driver. The library adds the limits, the timeouts and the operator's questions.

    Readings are the env's measured states by name, in the env's units, and optionally the
    device's own `time` in seconds. The constructor must not touch the robot. All methods run on
    one thread, which is not the main one. If a call hangs, the safe action comes from another.
    Under `safety.guard`, all that happens in another process.

    These members are optional:

    - `close()` ends the connection.
    - `unpark(wait)` follows `connect`, and may move the robot into the actions' limits.
      `park(wait)` comes before `close` if the command has ended well and the operator agrees, and
      may move it to where it can be switched off. Each has `safety.connect_timeout` plus four
      times `safety.ramp`, and must call `wait()` between its commands, since that is where Ctrl-C
      and the guard break it off.
    - `send_safe(commands)` takes the place of `step` for the safe commands. It reads nothing, and
      raises if they may not have arrived.
    - `rate` is the number of calls of `step` a second, a whole multiple of the env's rate. Each
      command is then repeated. It is read after `connect`.
    - `check_rate = False` marks a stand-in that runs in lock step. Nothing then waits or is timed.
    - `check(env)` and `connection` are as for a `Target`.
    """

    def connect(self) -> None:
        """Open the connection. It is called once the operator has agreed, and after a fault."""

    def reset(self) -> Mapping[str, float]:
        """Read the robot before an episode, without moving it.

        Returns:
            Fresh readings. For each action with `safe="hold"`, they also have, under its name,
            the command that holds the servo where it stands. If that is 0 or unexpected, `reset`
            is called again, in case a read has failed.
        """

    def step(self, commands: Mapping[str, float], wait: Callable[[], None]) -> Mapping[str, float]:
        """Send the commands, call `wait()`, and read the robot.

        Args:
            commands: The absolute command of each action, and the env's inputs, by name.
            wait: Blocks until the next tick. Leave it out if the device sets the pace.

        Returns:
            The new readings. If the driver has changed a command, `"sent"` may hold a dict of
            what the robot really got, by action, which the episode then records.
        """

    def stop(self) -> None:
        """Stop the robot in its own way.

        It follows the safe commands, unless some action's `safe` is "hold" and none is "stop".
        """


class Safety(Options):
    """The table `[safety]`: the guards around a robot's adapter."""

    limits: Annotated[dict[str, Interval], DottedValues] = Field(default_factory=dict)
    """`<signal> = [low, high]` in the signal's unit, on top of the env's limits. Leaving them ends
    the episode as the policy's failure. They are suspended in the env's routines. Simulators, the
    twin and exports apply those that a run began with, and a robot the present ones."""
    jumps: Annotated[dict[str, Annotated[float, Field(gt=0)]], DottedValues] = Field(
        default_factory=dict, exclude_if=operator.not_
    )
    """`<measured state> = size` in its unit: how far a reading may jump, beyond three times its
    recent steps, before that is a fault of the link. By default it is derived from the model."""
    guard: bool | None = Field(default=None, exclude_if=lambda guard: guard is None)
    """Whether the adapter runs in a process of its own, which sends the safe action if the study
    is killed, hangs or is suspended. By default it does, but for an adapter of your own in a Python
    program, which may want to look at `Study.target`. The guard makes its own from the study file,
    so it cannot take an object."""
    timeout: float = Field(default=0.5, gt=0, le=600)
    """Seconds by which the adapter's `step` or `stop`, or the policy, may overrun."""
    connect_timeout: float = Field(default=30, gt=0, le=3600)
    """Seconds for the adapter's `connect`, and as many for its `reset`."""
    stale: float = Field(default=0.25, gt=0, le=600)
    """Seconds by which a step may be late, or for which the device's `time` may stand still."""
    frozen: float = Field(default=1.0, gt=0)
    """Seconds for which all readings may stay exactly equal after a command has crossed a quarter
    of its range. A position that stops dead from speed may stay so for a quarter as long."""
    ramp: float = Field(default=4.0, gt=0, le=600)
    """Seconds in which the ramp to the start would cross an action's whole range."""


class OptionalMembers(NamedTuple):
    """The members that an adapter may lack, with their defaults.

    Each is read only when it is needed, since `connect` may be what sets it.
    """

    owner: Any

    @property
    def factory(self) -> Callable[[Env, Safety], Adapter] | None:
        """`adapter(env, safety)`, by which a target makes a new adapter for each connection."""
        return make if callable(make := getattr(self.owner, "adapter", None)) else None

    @property
    def rate(self) -> float | None:
        return getattr(self.owner, "rate", None)

    @property
    def check_rate(self) -> bool:
        return bool(getattr(self.owner, "check_rate", True))

    def has(self, method: str) -> bool:
        return callable(getattr(self.owner, method, None))

    def send_safe(self, commands: Mapping[str, float]) -> None:
        if self.has("send_safe"):
            self.owner.send_safe(commands)
        else:
            self.owner.step(commands, lambda: None)

    def close(self) -> None:
        getattr(self.owner, "close", lambda: None)()


def check_adapter(adapter: Any) -> None:
    """Raise an `InputError` if a method of `Adapter` is missing, or `step` has other arguments."""
    missing = [verb for verb in VERBS if not callable(getattr(adapter, verb, None))]
    require(
        not missing,
        f"a robot's adapter needs the methods {', '.join(VERBS)}. Add {', '.join(missing)}.",
    )
    try:
        signature(adapter.step).bind({}, None)
    except TypeError:
        raise InputError(
            "the adapter's step must be `step(self, commands, wait)`. It sends the commands, "
            "calls wait() unless the device sets the pace, and returns the readings."
        ) from None
