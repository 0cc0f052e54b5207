"""The control step as a kernel's program, with the delay line, the noise and the trace."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, TypeAlias

from sim2real.env import Env
from sim2real.env import signal_path as path
from sim2real.env.control_step import EARLIER, RUNNING, ControlStep, EpisodeState, Named, Readings
from sim2real.env.truth import TERM, TRUE
from sim2real.graph.polynomials import normal, uniform
from sim2real.math import Value, minimum, where
from sim2real.policies import Formula, Network
from sim2real.simulators.base import trace_row
from sim2real.simulators.compiled import network
from sim2real.simulators.compiled.equations import RungeKutta
from sim2real.simulators.compiled.past import PastReadings
from sim2real.simulators.compiled.program import WORK, Index, Program, Variables
from sim2real.simulators.compiled.rigid.bodies import RigidBodies
from sim2real.simulators.setup import KEYS

Driver: TypeAlias = Network | Formula | Literal["requests", "replay"]
"""Where actions come from: a policy in the kernel, a caller's requests, or recorded commands."""

DYNAMICS = {"compiled": RungeKutta, "mujoco": RigidBodies}
"""The physics that compiles, by its reference engine, which is the first of `Physics.engines`."""

ARRAYS = (WORK, "ring", "feed", "inputs", "past", "trace")
"""A block's slots, its delay line as a ring buffer, `Setup.feed`, `Setup.inputs`, another ring of
the true values at past readings, and its trace."""

INTEGERS = (
    "first", "last", "mask", "feed_end", "inputs_end", "past_end", "delays", "noisy", "fresh",
    "substeps", "every", "recording",
)  # fmt: skip
"""The steps to take; the last rows of ring, feed, inputs and past; and the settings of a call."""

Draws: TypeAlias = Mapping[str, list[Value]]


class KernelWriter:
    """The `StepBackend` of a kernel. Its values are slots of the program `code`."""

    def __init__(self, env: Env, driver: Driver) -> None:
        self.env, self.driver, self.closed_loop = env, driver, driver != "replay"
        self.code = code = Program()
        self.p = {name: code.given("parameter", name) for name in env.nominal}
        # Logs come at any rate, so a replay learns only when it runs how finely to integrate.
        dt: Value = env.dt if self.closed_loop else code.given("dt")
        self.substeps: Value = env.substeps if self.closed_loop else code.given("substeps")
        self.state = code.named("state", (state.name for state in env.states))
        self.input = code.named("input", (each.name for each in env.inputs))
        self.command = code.named("command", (action.name for action in env.actions))
        signal = code.named("signal", env.signals)
        memory = code.named("memory", env.remembered)
        terms = code.named("term", (TERM + name for name in env.terms))
        walled = (EARLIER + wall.state for wall in env.rules.walls if self.closed_loop)
        groups = (signal, self.input, self.command, memory, terms, code.named("wall", walled))
        self.values = Variables({k: slot for group in groups for k, slot in group.data.items()})
        self.privileged = code.named("privileged", env.privileged * (driver == "requests"))
        self.observation = code.named("observation", env.observations)
        self.newer, self.older = (code.named(age, self.command) for age in ("newer", "older"))
        self._score = code.named("score", EpisodeState._fields)
        self.back, self.fraction = path.split_delay(self.p["action_delay"], dt)
        self.lag = self.p["velocity_filter"]
        self.step, self.measured = ControlStep.of(env), [state.name for state in env.measured]
        self.readings_per_substep = max(1, env.readings_per_step // env.substeps)
        delays = [path.Sensor.of(name, self.p).delay for name in self.measured]
        self._past = PastReadings(code, delays, self.step.reading_dt)
        status, timestep = self._score.data["status"], dt / self.substeps
        dynamics = DYNAMICS[env.physics.engines[0]]
        self.dynamics = dynamics(code, env, self.state, self.p, timestep, status)
        variables = self.state.data, self.values.data, self.observation.data
        row = trace_row(env, *variables, self._score.data["reward"])
        self.channels = row if self.closed_loop else self.state.data
        """The variables in each row of the trace, by name."""
        self.t = Index("first")
        """The control steps that have passed at the point of the program being written."""

    def write(self) -> Program:
        """The program: begin the episodes if they are `fresh`, then step from `first` to `last`."""
        code = self.code
        with code.when(code.shared(Index("fresh"))):
            self._begin()
            self._record()
        with code.repeat(Index("last"), Index("first")) as self.t:
            self._take_step()
            self._record()
            code.leave_unless(self.score.status == RUNNING)
        return code

    @property
    def score(self) -> EpisodeState:
        return EpisodeState(**self._score)

    @score.setter
    def score(self, score: EpisodeState) -> None:
        self._score.update(score._asdict())

    def advance(self, commands: Named) -> Iterator[Readings]:
        """It yields inside the loop over the substeps, so the caller's filter is written there."""
        code, env = self.code, self.env
        for n, command in enumerate(commands.values()):
            code.row("ring", (self.t & Index("mask")) * len(commands) + n).set(command)
        self._read_delay_line(self.t)
        if self.closed_loop:
            self._push()
        noise = self._draw_noise(commands, self.score.steps, 1, 0, 1)
        with code.repeat(env.substeps if self.closed_loop else Index("substeps")) as j:
            before = dict(self.state)
            self._integrate(j, noise)
            if self.closed_loop:
                yield from self._read_sensors(j, before)
        self.t += 1

    def truth(self) -> Named:
        return {TRUE + n: self.p[n] if n in self.p else self.state[n] for n in self.env.truths}

    def watched(self) -> list[Value]:
        return [*self.state.values(), *self.command.values()]

    def inputs(self) -> Named:
        code, end, width = self.code, Index("inputs_end"), len(self.input)
        if self.driver == "requests":  # its lanes restart one by one, each with its own time
            return {
                name: code.gather("inputs", minimum(self.score.steps, code.shared(end)), width, n)
                for n, name in enumerate(self.input)
            }
        first = self.t.at_most(end) * width
        return {name: code.row("inputs", first + n).get() for n, name in enumerate(self.input)}

    def _begin(self) -> None:
        """An episode's first observation. The caller has set its states and commands."""
        self.dynamics.begin()
        self._read_delay_line(self.t - 1)
        if not self.closed_loop:
            self.values.update(self.inputs())
            return
        self._past.fill([self.state[name] for name in self.measured])
        noise = self._draw_noise(self.measured, 0, 1, -1, self.readings_per_substep)
        reading = (
            (name, path.Sensor.of(name, self.p).read(self.state[name], errors[0]))
            for name, errors in noise.items()
        )
        for name, value in self.step.first_signals(reading):
            if self.code.number(value) != 0:  # slots start at 0
                self.values[name] = value
        self.values.update(self.inputs())
        self.step.remember(self.values, self.truth(), first=True)
        self.values.update(self.step.positions(self.values))
        self._store_observation(self.step.observe(self.values))

    def _take_step(self) -> None:
        code, count = self.code, len(self.command)
        if isinstance(self.driver, str):
            first = self.t.at_most(Index("feed_end")) * count
            requests = [code.row("feed", first + n).get() for n in range(count)]
        else:
            requests = network.requests(code, self.driver, list(self.observation.values()))
        if self.closed_loop:
            self._store_observation(self.step(self, requests))
            return
        # A replay has no limits, walls, sensors or task. Only a divergence ends it.
        self.command.update(commands := dict(zip(self.command, requests, strict=True)))
        list(self.advance(commands))
        self.dynamics.refresh()
        self.score = self.score.after(0.0, 0.0, self.watched())
        self.values.update(self.inputs())

    def _store_observation(self, entries: list[Value]) -> None:
        self.observation.update(zip(self.observation, entries, strict=True))
        if self.privileged:
            self.privileged.update(self.env.graphs["critic"]({**self.values, **self.truth()}))

    def _push(self) -> None:
        pushes = self.env.pushes
        for n, push in enumerate(pushes):
            key = KEYS - 1 - self.code.given("key")  # that of no noise in this episode
            draws = (uniform(key, self.score.steps, 2 * len(pushes), 2 * n + k) for k in (0, 1))
            self.state[push.state] += push.change(self.p[push.parameter], self.env.dt, *draws)

    def _read_delay_line(self, t: Index) -> None:
        """Set `newer` to the command that is due at step `t`, and `older` to the one before.

        Each lane picks the row of its own delay in a loop, which over a few rows beats a gather.
        """
        code = self.code
        self.older.update(dict(self.newer))
        with code.repeat(Index("delays")) as age:
            first = ((t - age) & Index("mask")) * len(self.newer)
            due = self.back == code.shared(age)
            for n, name in enumerate(self.newer):
                self.newer[name] = where(due, code.row("ring", first + n).get(), self.newer[name])

    def _draw_noise(
        self, names: Iterable[str], step: Value, substeps: int, substep: Value, count: int
    ) -> Draws:
        """`count` draws for each name at `substep` of `substeps` in `step`. A replay has none.

        They depend on episode, channel and time alone, and not on the other lanes.
        """
        code, channels = self.code, [*self.command, *self.state]
        if not self.closed_loop:
            return {name: [0.0] * count for name in names}
        slots = {name: [code.slot("noise", name, m) for m in range(count)] for name in names}
        with code.when(code.shared(Index("noisy"))):
            for name, (first, *_) in slots.items():
                deviation, stride = self.p[f"{name}_noise"], substeps * count * len(channels)
                with code.when(deviation > 0), code.repeat(count) as m:
                    place = (substep * count + code.shared(m)) * len(channels)
                    draw = normal(code.given("key"), step, stride, place + channels.index(name))
                    code.row(WORK, m, first.cell.key).set(deviation * draw)
        return {name: [slot.get() for slot in draws] for name, draws in slots.items()}

    def _integrate(self, j: Index, noise: Draws) -> None:
        """Take substep `j` under the delayed commands, with their `noise`."""
        substep = 0 if self.closed_loop and self.env.substeps == 1 else self.code.shared(j)
        drive = dict(self.input)
        for name, (error,) in noise.items():
            newer, older = self.newer[name], self.older[name]
            drive[name] = path.delayed(newer, older, self.fraction, substep, self.substeps) + error
        self.dynamics.advance(drive)

    def _read_sensors(self, j: Index, before: Named) -> Iterator[Readings]:
        """The readings of substep `j`, if any are due. It began at the states `before`."""
        code, env, count = self.code, self.env, self.readings_per_substep
        every, h = max(1, env.substeps // env.readings_per_step), env.dt / env.substeps

        def truths(name: str) -> list[Value]:
            # Sensors faster than the integrator read the cubic through both ends of its step.
            if rate := self.step.rates.get(name):
                return _cubic(before[name], h * before[rate], x[name], h * x[rate], count)
            return [x[name]] * count

        def series(name: str, seen: list[Value]) -> tuple[str, list[Value]]:
            readings = list(map(path.Sensor.of(name, self.p).read, seen, noise[name]))
            return name, readings if name in self.step.rates else readings[:1]

        with code.when(every == 1 or code.shared((j + 1) % every) == 0):
            self.dynamics.refresh()
            steps = self.score.steps
            noise = self._draw_noise(self.measured, steps, env.substeps, code.shared(j), count)
            x = dict(self.state)
            first = self.t * env.readings_per_step + j // every * count + 1
            yield map(series, self.measured, self._past.delayed(first, list(map(truths, noise))))

    def _record(self) -> None:
        """Write the trace's row for the present time. A replay sums `every` steps into a row."""
        code = self.code
        with code.when(code.shared(Index("recording"))):
            place = self.t if self.closed_loop else (self.t + Index("every") - 1) // Index("every")
            for n, slot in enumerate(self.channels.values()):
                cell = code.row("trace", place * len(self.channels) + n)
                cell.set(slot.get() if self.closed_loop else cell.get() + slot.get())


def _cubic(start: Value, start_slope: Value, end: Value, end_slope: Value, n: int) -> list[Value]:
    """Hermite's cubic over [0, 1], at 1/n, 2/n and so on up to 1."""
    third = start_slope + end_slope - 2 * (end - start)
    second = end - start - start_slope - third
    inner = (m / n for m in range(1, n))
    return [*(start + u * (start_slope + u * (second + u * third)) for u in inner), end]
