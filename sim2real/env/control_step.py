"""The control step: all that happens between a policy's request and its next observation.

It is elementwise code, so a value may be a float, a NumPy batch or a traced symbol. The kernel and
the stepped simulator take whole steps, each on a `StepBackend` of its own. A robot's loop runs the
same parts compiled for floats, with the robot between them. An export has no plant and no task, and
records all but `judge`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeAlias

from sim2real.env.declarations import Action
from sim2real.env.definition import Env
from sim2real.env.hardware import response
from sim2real.env.rules import Rules
from sim2real.graph import Graph
from sim2real.math import Value, where

RUNNING, FAILED, DIVERGED = 0, 1, 2
"""The values of `EpisodeState.status`."""

RUNAWAY = 1e12
"""A simulation has diverged when a state, command or reward is this large, or NaN."""

EARLIER = "wall.previous."
"""Precedes the name of a signal with a wall, for its value one control step earlier."""

Named: TypeAlias = Mapping[str, Value]
Storage: TypeAlias = MutableMapping[str, Value]

Readings: TypeAlias = Iterable[tuple[str, Sequence[Value]]]
"""Measured states by name, each with its new readings from the oldest to the newest."""


class EpisodeState(NamedTuple):
    """How an episode stands. Every field starts at 0."""

    status: Value = RUNNING
    reward: Value = 0.0
    """Of the last step. It is 0 for a step that diverged, and for those after the end."""
    steps: Value = 0
    total: Value = 0.0
    """The sum of the rewards."""

    def after(self, reward: Value, failure: Value, watched: Iterable[Value]) -> EpisodeState:
        """The score one step later. The step diverged if `reward` or a `watched` value ran away."""
        finite, running = sum(map(abs, [reward, *watched])) < RUNAWAY, self.status == RUNNING
        earned = where(running & finite, reward, 0.0)
        status = where(finite, where(failure, FAILED, RUNNING), DIVERGED)
        status = where(running, status, self.status)
        return EpisodeState(status, earned, self.steps + running, self.total + earned)


class StepBackend(Protocol):
    """The storage and the plant of one episode, or of a batch of them."""

    score: EpisodeState
    lag: Value
    """The time constant of the velocity filter, in s."""

    @property
    def values(self) -> Storage:
        """All that task and policy can see, by name: signals, inputs, memory and commands.

        The step also leaves the terms of its reward here, and its `positions`.
        """

    def truth(self) -> Named:
        """The true values that the task reads, each with `TRUE` before its name."""

    def advance(self, commands: Named) -> Iterable[Readings]:
        """Move the plant on by one control step under `commands`, and give what is read."""

    def watched(self) -> Iterable[Value]:
        """The values whose absolute sum shows a divergence: the true states and the commands."""

    def inputs(self) -> Named:
        """The inputs of the step that comes after `score.steps` steps."""


@dataclass(frozen=True)
class ControlStep:
    """The rules of an env's control step."""

    actions: Sequence[Action]
    dt: float
    """The length of the step in s."""
    reading_dt: float
    """The nominal time from one reading to the next, in s."""
    rates: Mapping[str, str]
    """The name of the velocity that is derived from each measured state that has one."""
    graphs: Mapping[str, Graph]
    """The task's `observation`, `reward` and `failure`, and those of any memory."""
    rules: Rules = field(default_factory=Rules)
    """The soft walls and the state limits."""

    @classmethod
    def of(cls, env: Env) -> ControlStep:
        """The step of `env`."""
        rates = {source: rate for rate, source in env.derived.items()}
        reading_dt = env.dt / env.readings_per_step
        return cls(env.actions, env.dt, reading_dt, rates, env.graphs, env.rules)

    def __call__(self, backend: StepBackend, requests: Sequence[Value]) -> list[Value]:
        """Take a step with one request for each action, and return the next observation."""
        values = backend.values
        self.remember(values, backend.truth())
        commands, _ = self.push_back(values, self.act(values, requests))
        values.update(commands | self.positions(values))
        for readings in backend.advance(commands):
            self.sense(values, dict(values), readings, self.reading_dt, backend.lag)
        backend.score = self.judge(values, backend.score, backend.watched(), backend.truth())
        values.update(backend.inputs())
        return self.observe(values)

    def first_signals(self, reading: Iterable[tuple[str, Value]]) -> Iterator[tuple[str, Value]]:
        """The signals at an episode's first reading. Derived velocities start at 0."""
        yield from reading
        yield from ((rate, 0.0) for rate in self.rates.values())

    def remember(self, values: Storage, truth: Named, first: bool = False) -> None:
        """Store the memory's next values in `values`, or with `first` those at the start."""
        if graph := self.graphs.get("memory start" if first else "memory"):
            values.update(graph({**values, **truth}))

    def act(self, values: Named, requests: Sequence[Value]) -> dict[str, Value]:
        """The commands for a policy's requests, within limits, increments, slews and levels."""
        pairs = zip(self.actions, requests, strict=True)
        return {a.name: a.command(request, values[a.name], self.dt) for a, request in pairs}

    def positions(self, values: Named) -> dict[str, Value]:
        """What `push_back` needs of these signals a step later. The first step has its own."""
        return {EARLIER + wall.state: values[wall.state] for wall in self.rules.walls}

    def push_back(self, values: Named, commands: Named) -> tuple[dict[str, Value], Value]:
        """The `commands` after the soft walls, and how many of those have acted.

        Walls act in turn. Their push is then limited as a policy's request is.
        """
        actions, sent = {action.name: action for action in self.actions}, dict(commands)
        pushes: dict[str, Value] = {}
        for wall in self.rules.walls:
            name, position = wall.action, values[wall.state]
            change = position - values[EARLIER + wall.state]
            acts, push = response(wall, position, change, sent[name], actions[name].choices)
            sent[name], pushes[name] = where(acts, push, sent[name]), pushes.get(name, 0) + acts
        for name, count in pushes.items():
            action, last = actions[name], values[name]
            request = sent[name] - last if action.increment else sent[name]
            sent[name] = where(count, action.command(request, last, self.dt), commands[name])
        return sent, sum(pushes.values())

    def sense(
        self, values: Storage, before: Named, readings: Readings, dt: float, lag: Value
    ) -> None:
        """Store the signals in `values` that follow from those `before`, and from the readings.

        Readings are `dt` s apart. Velocities come from the filter s / (lag s + 1), by backward
        differences.
        """
        span = lag + dt
        decay = lag / span
        for name, series in readings:
            values[name] = series[-1]
            if rate := self.rates.get(name):
                velocity, earlier = before[rate], before[name]
                for later in series:
                    change = later - earlier
                    velocity, earlier = velocity * decay + change / span, later
                values[rate] = velocity

    def judge(
        self, values: Storage, score: EpisodeState, watched: Iterable[Value], truth: Named
    ) -> EpisodeState:
        """The score after a step, whose reward's terms go into `values`.

        The task sees the step's inputs and commands, and the new signals and `truth`. A signal
        beyond its limits is a failure too.
        """
        seen = {**values, **truth}  # each is read once, so a kernel shares what both graphs compute
        terms = self.graphs["reward"](seen)
        failure = self.graphs["failure"](seen)["failure"]
        for beyond in self.rules.beyond(seen).values():
            failure = where(beyond, 1.0, failure)
        later = score.after(terms.pop("reward"), failure, watched)
        for name, term in terms.items():
            values[name] = where((score.status == RUNNING) & (later.status != DIVERGED), term, 0.0)
        return later

    def observe(self, values: Named) -> list[Value]:
        """The entries of the observation."""
        return list(self.graphs["observation"](dict(values)).values())
