"""One episode of a policy on a robot, or on something that behaves like one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import isfinite, nan
from typing import Protocol, TypeAlias

import numpy as np

from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.env import signal_path as path
from sim2real.episodes import Episode, Outcome
from sim2real.errors import InputError
from sim2real.graph import Tape
from sim2real.graph.scalar import scalar
from sim2real.policies import Policy

Values: TypeAlias = dict[str, float]


class Controlled(Protocol):
    signals: Values
    """As they are now. Further entries, such as a time, become columns of the episode."""
    commands: Values
    """Those in force, which may be other than the ones asked for."""

    def advance(self, commands: Values, inputs: Values) -> bool:
        """Hold the commands for one control step. False ends the episode as failed."""


def control(
    env: Env, robot: Controlled, policy: Policy, inputs: Array, keep: Callable[[Values], object]
) -> Outcome:
    """Rewards and failure follow from the signals just as they do in the simulator.

    `keep` gets each row of the episode as soon as it is complete.
    """
    observe, reward_of, fails = (
        scalar(env.graphs[k]) for k in ("observation", "reward", "failure")
    )
    decide, actions = _decider(env, policy), [action.name for action in env.actions]
    names, rows = [each.name for each in env.inputs], iter(np.asarray(inputs, float))
    goal: Values = dict(zip(names, next(rows).tolist(), strict=True))
    outcome: Outcome = "complete"
    signals = robot.signals
    policy.reset()
    with np.errstate(all="ignore"):  # a value that is not finite ends the episode below
        for _ in range(env.steps):
            commands = decide(observe({**signals, **goal, **robot.commands}), robot.commands)
            if not isfinite(sum(commands)):
                outcome = "diverged"
                break
            within_limits = robot.advance(dict(zip(actions, commands, strict=False)), goal)
            visible = {**robot.signals, **goal, **robot.commands}
            [reward] = reward_of(visible)
            if not abs(reward) + sum(map(abs, robot.signals.values())) < path.RUNAWAY:
                outcome = "diverged"
                break
            keep({**signals, **goal, **robot.commands, "reward": reward})
            signals = robot.signals
            if names:
                goal = dict(zip(names, next(rows).tolist(), strict=True))
            if fails(visible)[0] or not within_limits:
                outcome = "failed"
                break
    keep(signals | goal | dict.fromkeys([*actions, "reward"], nan))
    return outcome


def _decider(env: Env, policy: Policy) -> Callable[[list[float], Values], list[float]]:
    """From an observation and the last commands to the next, within the actions' limits."""
    tape, names = Tape(), [action.name for action in env.actions]
    asked = [f"{name}/asked" for name in names]
    limited = {
        a.name: a.command(tape.add("read", key), tape.add("read", a.name), env.dt)
        for a, key in zip(env.actions, asked, strict=True)
    }
    limit, shape = scalar(tape.graph(limited)), (len(names),)

    def decide(observation: list[float], previous: Values) -> list[float]:
        request = np.asarray(policy(np.array(observation)), float)
        if request.shape != shape:
            raise InputError(
                f"the policy must give one value each for {names}, "
                f"but its action has the shape {request.shape}."
            )
        return limit(dict(zip(asked, request.tolist(), strict=False), **previous))

    return decide


def at_rest(env: Env, reading: Iterable[float]) -> Values:
    """The signals at a first reading, which lists the measured states in the env's order."""
    signals = dict(zip([state.name for state in env.measured], map(float, reading), strict=True))
    return signals | dict.fromkeys(env.derived, 0.0)


class Filter:
    """The signals that follow from readings, each a list of the measured states."""

    def __init__(self, env: Env, lag: float) -> None:
        self._names, self._lag = [state.name for state in env.measured], lag
        self._rates = [(rate, of, self._names.index(of)) for rate, of in env.derived.items()]

    def __call__(self, before: Values, readings: Sequence[Sequence[float]], dt: float) -> Values:
        """`dt` is the time from one reading to the next."""
        signals = dict(zip(self._names, readings[-1], strict=False))
        for rate, name, index in self._rates:
            velocity, position = before[rate], before[name]
            for reading in readings:
                velocity = path.filtered(velocity, reading[index] - position, self._lag, dt)
                position = reading[index]
            signals[rate] = velocity
        return signals


def tabulated(rows: Sequence[Values]) -> dict[str, Array]:
    return {name: np.array([row[name] for row in rows], float) for name in rows[0]}


def scored(env: Env, columns: Mapping[str, Array], outcome: Outcome) -> Episode:
    """Without a column `time`, the rows are one control step apart."""
    steps = len(columns["reward"]) - 1
    unreached = env.steps - steps - (outcome == "diverged")
    score = float(columns["reward"][:-1].sum() + env.failure_reward * unreached)
    success = None
    if "success" in env.graphs:
        # Like the reward, it sees a step's inputs and commands with the signals that they led to.
        after = {n: c[1:] if n in env.signals else c[:-1] for n, c in columns.items()}
        with np.errstate(all="ignore"):
            held = np.broadcast_to(env.graphs["success"](after)["success"], steps)
        success = outcome == "complete" and bool(
            held[-max(1, round(env.success_hold * env.rate)) :].all()
        )
    return Episode(
        score, outcome, success, {"time": np.arange(steps + 1, dtype=float) * env.dt, **columns}
    )


def run_episode(env: Env, robot: Controlled, policy: Policy, inputs: Array) -> Episode:
    rows: list[Values] = []
    outcome = control(env, robot, policy, inputs, rows.append)
    return scored(env, tabulated(rows), outcome)
