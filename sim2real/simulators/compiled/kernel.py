"""What the kernel does in a control step: act, delay, integrate, sense, score, observe."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, TypeAlias

from sim2real.env import Env
from sim2real.env import signal_path as path
from sim2real.graph.polynomials import normal
from sim2real.math import Value, minimum, where
from sim2real.policies import Formula, Network
from sim2real.simulators.compiled import llvm_ir, network
from sim2real.simulators.compiled.dynamics import Context, Dynamics, Variables, assign, values
from sim2real.simulators.compiled.host import host
from sim2real.simulators.compiled.program import WORK, Index, Program
from sim2real.simulators.compiled.schedule import schedule

Driver: TypeAlias = Network | Formula | Literal["requests", "replay"]
"""Where actions come from: a policy in the kernel, a caller's requests, or recorded commands."""

ARRAYS = (WORK, "ring", "feed", "goals", "trace")
INTEGERS = (
    "first", "last", "mask", "feed_end", "goals_end", "delays", "noisy", "fresh", "substeps",
    "every", "recording",
)  # fmt: skip
"""The steps to take; the last rows of ring, feed and goals; and the settings of a call."""

FAILED, DIVERGED = 1, 2

INTERLEAVED = {700: 4, 3000: 2}
"""The registers that a vector spans, in a program of at most so many statements.

A short program is a few long chains of dependent operations. Several copies fill the gaps.
"""


@dataclass(frozen=True)
class Blueprint:
    source: str
    """The LLVM IR."""
    lanes: int
    """The simulations in a block."""
    slots: Mapping[Hashable, int]
    """The row of each key in a block's work array."""
    scratch_rows: int
    channels: tuple[str, ...]
    """The names in each row of a trace."""


def write_kernel(env: Env, dynamics: Callable[[Context], Dynamics], driver: Driver) -> Blueprint:
    """The source depends on a policy's shape but not on its weights or its normaliser."""
    writer = _Writer(env, dynamics, driver)
    channels = writer.write()
    plan = schedule(writer.code)
    copies = next((n for most, n in INTERLEAVED.items() if plan.size <= most), 1)
    lanes = copies * host().width
    source = llvm_ir.module(plan, lanes, ARRAYS, INTEGERS)
    return Blueprint(source, lanes, plan.rows[WORK], plan.scratch_rows, channels)


class _Writer:
    def __init__(self, env: Env, dynamics: Callable[[Context], Dynamics], driver: Driver) -> None:
        self.env, self.driver, self.closed_loop = env, driver, driver != "replay"
        self.code = code = Program()
        self.p = {name: code.given("parameter", name) for name in env.nominal}
        # Logs come at any rate, so a replay learns only when it runs how finely to integrate.
        self.dt: Value = env.dt if self.closed_loop else code.given("dt")
        self.substeps: Value = env.substeps if self.closed_loop else code.given("substeps")
        self.state = self.slots("state", (state.name for state in env.states))
        self.inputs = self.slots("input", (each.name for each in env.inputs))
        self.command = self.slots("command", (action.name for action in env.actions))
        self.signal = self.slots("signal", env.signals)
        self.observation = self.slots("observation", env.observations)
        self.visible = {**self.signal, **self.inputs, **self.command}
        self.newer, self.older = (self.slots(age, self.command) for age in ("newer", "older"))
        self.status, self.reward = code.slot("status"), code.slot("reward")
        self.steps, self.total = code.slot("steps"), code.slot("return")
        self.back, self.fraction = path.split_delay(self.p["action_delay"], self.dt)
        self.rates = {state.rate_of: state.name for state in env.states if state.rate_of}
        self.count = max(1, env.readings_per_step // env.substeps)  # readings in one substep
        timestep = self.dt / self.substeps
        self.dynamics = dynamics(Context(code, env, self.state, self.p, timestep, self.status))

    def slots(self, kind: str, names: Iterable[str]) -> Variables:
        return {name: self.code.slot(kind, name) for name in names}

    def write(self) -> tuple[str, ...]:
        """Returns the names of the trace's channels."""
        code, env = self.code, self.env
        with code.when(code.shared(Index("fresh"))):
            self.dynamics.begin()
            self.read_delay_line(Index("first") - 1)
            if self.closed_loop:
                self.sense_first()
            self.observe(Index("first"))
        with code.repeat(Index("last"), Index("first")) as t:
            self.act(t)
            self.read_delay_line(t)
            noise = self.draw_noise(self.command, self.steps.get(), 1, 0)
            with code.repeat(env.substeps if self.closed_loop else Index("substeps")) as j:
                before = values(self.state)
                self.integrate(j, noise)
                if self.closed_loop:
                    self.sense(j, before)
            if not self.closed_loop:
                self.dynamics.refresh()
            self.score()
            channels = self.observe(t + 1)
            code.leave_unless(self.status.get() == 0)
        return channels

    def act(self, t: Index) -> None:
        code, actions = self.code, self.env.actions
        if isinstance(self.driver, str):
            first = t.at_most(Index("feed_end")) * len(actions)
            requests = [code.row("feed", first + n).get() for n in range(len(actions))]
        else:
            requests = network.requests(code, self.driver, [*values(self.observation).values()])
        for n, (action, request) in enumerate(zip(actions, requests, strict=True)):
            slot = self.command[action.name]
            command = action.command(request, slot.get(), self.dt) if self.closed_loop else request
            slot.set(command)
            code.row("ring", (t & Index("mask")) * len(actions) + n).set(command)

    def read_delay_line(self, t: Index) -> None:
        """Each lane picks the row of its own delay. Over a few rows, that beats a gather."""
        code = self.code
        assign(self.older, values(self.newer))
        with code.repeat(Index("delays")) as age:
            first, due = (
                ((t - age) & Index("mask")) * len(self.newer),
                self.back == code.shared(age),
            )
            for n, slot in enumerate(self.newer.values()):
                slot.set(where(due, code.row("ring", first + n).get(), slot.get()))

    def draw_noise(
        self, names: Iterable[str], step: Value, substeps: int, substep: Value, count: int = 1
    ) -> dict[str, list[Value]]:
        """`count` draws for each name, which depend on episode, channel and time alone."""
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

    def integrate(self, j: Index, noise: Mapping[str, list[Value]]) -> None:
        substep = 0 if self.closed_loop and self.env.substeps == 1 else self.code.shared(j)
        drive = values(self.inputs)
        for name, (error,) in noise.items():
            newer, older = self.newer[name].get(), self.older[name].get()
            drive[name] = path.delayed(newer, older, self.fraction, substep, self.substeps) + error
        self.dynamics.advance(drive)

    def reading(self, name: str, truth: Value, error: Value) -> Value:
        return path.quantised(truth + error, self.p[f"{name}_resolution"])

    def sense_first(self) -> None:
        """An episode's first reading. Derived velocities start at 0."""
        names = [state.name for state in self.env.measured]
        for name, errors in self.draw_noise(names, 0, 1, -1, self.count).items():
            self.signal[name].set(self.reading(name, self.state[name].get(), errors[0]))

    def sense(self, j: Index, before: Mapping[str, Value]) -> None:
        """Sensors faster than the integrator read the cubic through both ends of its step."""
        code, env = self.code, self.env
        every, h = max(1, env.substeps // env.readings_per_step), env.dt / env.substeps
        lag, dt = self.p["velocity_filter"], env.dt / env.readings_per_step
        with code.when(every == 1 or code.shared((j + 1) % every) == 0):
            self.dynamics.refresh()
            names = [state.name for state in env.measured]
            noise = self.draw_noise(
                names, self.steps.get(), env.substeps, code.shared(j), self.count
            )
            x, signal = values(self.state), values(self.signal)
            for name, errors in noise.items():
                rate, truths = self.rates.get(name, ""), [x[name]]
                if rate in env.derived:
                    truths = _cubic(
                        before[name], h * before[rate], x[name], h * x[rate], self.count
                    )
                readings = [self.reading(name, *pair) for pair in zip(truths, errors, strict=False)]
                self.signal[name].set(readings[-1])
                if rate in env.derived:
                    for earlier, later in pairwise([signal[name], *readings]):
                        signal[rate] = path.filtered(signal[rate], later - earlier, lag, dt)
                    self.signal[rate].set(signal[rate])

    def score(self) -> None:
        graphs, visible, before = self.env.graphs, values(self.visible), self.status.get()
        reward = graphs["reward"](visible)["reward"] if self.closed_loop else 0.0
        failure = graphs["failure"](visible)["failure"] if self.closed_loop else 0.0
        watched = [reward, *values(self.state).values(), *values(self.command).values()]
        sound, running = sum(map(abs, watched)) < path.RUNAWAY, before == 0
        earned = where(running & sound, reward, 0.0)
        self.reward.set(earned)
        self.total.set(self.total.get() + earned)
        self.steps.set(self.steps.get() + running)
        self.status.set(where(running, where(sound, where(failure, FAILED, 0), DIVERGED), before))

    def observe(self, t: Index) -> tuple[str, ...]:
        """Take in the inputs of step `t`, form the observation and record the row."""
        code, end, width = self.code, Index("goals_end"), len(self.inputs)
        for n, slot in enumerate(self.inputs.values()):
            if self.driver == "requests":  # its lanes restart one by one, each with its own time
                row = minimum(self.steps.get(), code.shared(end))
                slot.set(code.gather("goals", row, width, n))
            else:
                slot.set(code.row("goals", t.at_most(end) * width + n).get())
        groups = {"state": self.state}
        if self.closed_loop:
            assign(self.observation, self.env.graphs["observation"](values(self.visible)))
            groups |= {"signal": self.signal, "observation": self.observation}
            groups |= {"input": self.inputs, "command": self.command}
        channels = {f"{kind}/{n}": s for kind, slots in groups.items() for n, s in slots.items()}
        channels |= {"reward": self.reward} if self.closed_loop else {}
        with code.when(code.shared(Index("recording"))):
            place = t if self.closed_loop else (t + Index("every") - 1) // Index("every")
            for n, slot in enumerate(channels.values()):
                cell = code.row("trace", place * len(channels) + n)
                cell.set(slot.get() if self.closed_loop else cell.get() + slot.get())
        return tuple(channels)


def _cubic(start: Value, start_slope: Value, end: Value, end_slope: Value, n: int) -> list[Value]:
    """Hermite's cubic over [0, 1], at 1/n, 2/n and so on up to 1."""
    third = start_slope + end_slope - 2 * (end - start)
    second = end - start - start_slope - third
    inner = (m / n for m in range(1, n))
    return [*(start + u * (start_slope + u * (second + u * third)) for u in inner), end]
