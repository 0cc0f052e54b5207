"""One episode of a policy on a robot, or on something that behaves like one."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from math import isfinite, nan
from typing import Any, Protocol, TypeAlias

import numpy as np

from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.env.control_step import DIVERGED, EARLIER, FAILED, ControlStep, EpisodeState
from sim2real.env.rules import Rules
from sim2real.env.truth import TERM, TRUE
from sim2real.episodes import Episode, Outcome
from sim2real.errors import InputError
from sim2real.graph import Graph, Tape
from sim2real.graph.scalar import Function, scalar
from sim2real.policies import Policy

Values: TypeAlias = dict[str, float]

_WATCHED = -1


class Controlled(Protocol):
    """A robot as the control loop sees it. It turns its readings into signals with a `Filter`.

    It applies its own `Walls` and state limits, since a real robot's may be newer than its run's.
    """

    signals: Values
    """As they are now. Further entries, such as a time, become columns of the episode."""
    commands: Values
    """Those in force, which may be other than the ones asked for."""
    truth: Values | None
    """A twin's true values by `TRUE` and their name, and None on anything else."""

    def advance(self, commands: Values, inputs: Values) -> bool:
        """Hold the commands for one control step. False ends the episode as failed."""


def control(
    env: Env,
    robot: Controlled,
    policy: Policy,
    inputs: Iterable[Array],
    steps: int,
    keep: Callable[[Values], object],
) -> Outcome:
    """Run one episode, by the same control step as the simulators, and return how it ended.

    `inputs` gives a row before the first of the `steps`, and one after each. `keep` gets each row
    of the episode as soon as it is complete.
    """
    env = as_seen_on(env, robot)
    act, judge, observe, begin, remember = _on_floats(env)
    remembered, earnings = env.remembered, list(env.graphs["reward"].outputs)
    actions, names = [a.name for a in env.actions], [each.name for each in env.inputs]
    rows, shape = iter(inputs), (len(actions),)
    held: Values = dict(zip(names, next(rows).tolist(), strict=True))
    outcome: Outcome = "complete"
    signals = robot.signals
    values: dict[Any, float] = {**signals, **held, **robot.commands, **(robot.truth or {})}
    values.update(zip(remembered, begin(values), strict=True))
    # Parameters stay out of the episode, which methods can read.
    shown = [name for name in robot.truth or () if name.removeprefix(TRUE) not in env.nominal]
    further = {name: values[name] for name in (*remembered, *shown)}
    policy.reset()
    with np.errstate(all="ignore"):  # a value that is not finite ends the episode below
        for _ in range(steps):
            request = np.asarray(policy(np.array(observe(values))), float)
            if request.shape != shape:
                raise InputError(
                    f"the policy must give one value each for {actions}, "
                    f"but its action has the shape {request.shape}."
                )
            values.update(enumerate(request.tolist()))
            commands = act(values)
            if remembered:
                values.update(zip(remembered, remember(values), strict=True))
            if not isfinite(sum(commands)):  # they are never sent
                outcome = "diverged"
                break
            within_limits = robot.advance(dict(zip(actions, commands, strict=False)), held)
            values |= robot.signals
            values |= robot.commands
            values |= robot.truth or {}
            values[_WATCHED] = sum(map(abs, robot.signals.values()))
            status, *earned = judge(values)
            if status == DIVERGED:
                outcome = "diverged"
                break
            keep({**signals, **held, **robot.commands, **dict(zip(earnings, earned)), **further})  # noqa: B905
            signals, further = robot.signals, {name: values[name] for name in further}
            if names:
                values |= (held := dict(zip(names, next(rows).tolist(), strict=True)))
            if status == FAILED or not within_limits:
                outcome = "failed"
                break
    keep(signals | held | dict.fromkeys([*actions, *earnings], nan) | further)
    return outcome


def whole_episode(env: Env, inputs: Array) -> tuple[Array, int]:
    """`inputs` and `steps` for `control`, from (steps + 1, inputs). Fewer rows end it sooner."""
    return np.asarray(inputs, float), min(env.steps, len(inputs) - 1)


def as_seen_on(env: Env, robot: Controlled) -> Env:
    """The env with the task that can be judged on this robot."""
    return env.as_measured() if robot.truth is None else env


@lru_cache(4)
def _on_floats(env: Env) -> list[Function]:
    """The control step's `act`, `judge`, `observe` and `remember`, in plain Python for speed.

    Each takes the values by name, with request k under the key k and the size of the signals under
    `_WATCHED`. They give the commands; the status, the reward and its terms; the observation; the
    first memory; and the next.
    """
    step, tape = replace(ControlStep.of(env), rules=Rules()), Tape()
    tape.limit = sys.maxsize  # each of the env's graphs has kept to the limit by itself
    values = {name: tape.add("read", name) for name in (*env.signals, *env.drives, *env.remembered)}
    truth = {TRUE + name: tape.add("read", TRUE + name) for name in env.truths}
    commands = step.act(values, [tape.add("read", k) for k in range(len(env.actions))])
    score = step.judge(values, EpisodeState(), [tape.add("read", _WATCHED)], truth)
    terms = {TERM + name: values[TERM + name] for name in env.terms}
    judged = {"status": score.status, "reward": score.reward, **terms}
    observed = dict(zip(env.observations, step.observe(values), strict=True))
    memory = [env.graphs.get(role, Graph((), {})) for role in ("memory start", "memory")]
    return [scalar(graph) for graph in (*map(tape.graph, (commands, judged, observed)), *memory)]


def at_rest(env: Env, reading: Iterable[float]) -> Values:
    """The signals at a first reading, which lists the measured states in the env's order."""
    named = zip([state.name for state in env.measured], map(float, reading), strict=True)
    return dict(ControlStep.of(env).first_signals(named))


def starts_failed(env: Env, values: Values) -> bool:
    """Whether a robot with these signals, commands and inputs fails before its first step."""
    env = env.as_measured()
    with np.errstate(all="ignore"):
        ControlStep.of(env).remember(values := dict(values), {}, first=True)
    return bool(scalar(env.graphs["failure"])(values)[0])


class Filter:
    """The signals that follow from a robot's readings. `lag` is the velocity filter's, in s."""

    def __init__(self, env: Env, lag: float) -> None:
        self._step, self._lag = ControlStep.of(env), lag
        self._names = [state.name for state in env.measured]
        self._at_rest = at_rest(env, [0.0] * len(self._names))

    def __call__(self, before: Values, readings: Sequence[Sequence[float]], dt: float) -> Values:
        """The signals after `readings`, which list the measured states and are `dt` s apart."""
        signals = self._at_rest.copy()  # which sets the order of an episode's columns
        series = zip(self._names, zip(*readings))  # noqa: B905 (`strict` adds half to the time)
        self._step.sense(signals, before, series, dt, self._lag)
        return signals


class Walls:
    """The control step's `push_back` under these `rules`, in plain Python for speed."""

    def __init__(self, env: Env, rules: Rules) -> None:
        self._step, tape = replace(ControlStep.of(env), rules=rules), Tape()
        tape.limit, self._names = sys.maxsize, [action.name for action in env.actions]
        read = (*env.signals, *self._names, *(EARLIER + wall.state for wall in rules.walls))
        asked = {name: tape.add("read", k) for k, name in enumerate(self._names)}
        sent, count = self._step.push_back({name: tape.add("read", name) for name in read}, asked)
        self._function = scalar(tape.graph({**sent, EARLIER: count}))

    def __call__(
        self, commands: Values, in_force: Values, signals: Values, earlier: Values
    ) -> tuple[Values, int]:
        """The commands to send, and how many walls have acted. `earlier` is a step ago."""
        if not self._step.rules.walls:
            return commands, 0
        values: dict[Any, float] = signals | in_force | self._step.positions(earlier)
        values.update(enumerate(commands[name] for name in self._names))
        *sent, count = self._function(values)
        return dict(zip(self._names, sent, strict=True)), int(count)


def tabulated(rows: Sequence[Values]) -> dict[str, Array]:
    """The rows of an episode as columns by name."""
    return {name: np.array([row[name] for row in rows], float) for name in rows[0]}


def after_steps(env: Env, columns: Mapping[str, Array]) -> dict[str, Array]:
    """An episode's columns as the task saw them: each step's drives, with what they led to."""
    return {name: c[:-1] if name in env.drives else c[1:] for name, c in columns.items()}


def scored(env: Env, robot: Controlled, columns: Mapping[str, Array], outcome: Outcome) -> Episode:
    """The episode of these columns from `control`, with its return and its success.

    Without a column `time`, the rows are one control step apart.
    """
    env, steps = as_seen_on(env, robot), len(columns["reward"]) - 1
    unreached = env.steps - steps - (outcome == "diverged")
    score = float(columns["reward"][:-1].sum() + env.failure_reward * unreached)
    success = None
    if "success" in env.graphs:
        after = {**(robot.truth or {}), **after_steps(env, columns)}
        with np.errstate(all="ignore"):
            held = np.broadcast_to(env.graphs["success"](after)["success"], steps)
        success = outcome == "complete" and bool(
            held[-max(1, round(env.success_hold * env.rate)) :].all()
        )
    return Episode(
        score, outcome, success, {"time": np.arange(steps + 1, dtype=float) * env.dt, **columns}
    )


def run_episode(env: Env, robot: Controlled, policy: Policy, inputs: Array) -> Episode:
    """Run and score one episode. `inputs` is (steps + 1, inputs)."""
    rows: list[Values] = []
    outcome = control(env, robot, policy, *whole_episode(env, inputs), rows.append)
    return scored(env, robot, tabulated(rows), outcome)
