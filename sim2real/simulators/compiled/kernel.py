"""What the kernel does in a control step: act, delay, integrate, sense, score, observe."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, TypeAlias

from sim2real.env import Env
from sim2real.env import signal_path as path
from sim2real.graph import Expr
from sim2real.math import Value, clip, where
from sim2real.policies import Formula, Network
from sim2real.policies.layers import ACTIVATIONS
from sim2real.simulators.compiled.program import LANES, Program

Driver: TypeAlias = Network | Formula | Literal["requests", "replay"]
"""Where actions come from: a policy in the kernel, a caller's requests, or recorded commands."""

ARRAYS = ("work", "ring", "feed", "goals", "trace")
INTEGERS = (
    "blocks", "lanes", "first", "last", "mask", "feed_rows", "goal_rows", "noisy", "fresh",
    "substeps", "every",
)  # fmt: skip
"""The kernel takes each array's address, then each one's size per block, then these."""

FAILED, DIVERGED = 1, 2


@dataclass(frozen=True)
class Blueprint:
    source: str
    slots: Mapping[Hashable, int]
    channels: tuple[str, ...]


def write_kernel(env: Env, driver: Driver) -> Blueprint:
    """The source depends on a policy's shape but not on its weights or its normaliser."""
    return _Writer(env, driver).write()


class _Writer:
    def __init__(self, env: Env, driver: Driver) -> None:
        self.env, self.driver, self.closed_loop = env, driver, driver != "replay"
        self.code = code = Program()
        self.p = {name: code.slot("parameter", name, fixed=True) for name in env.nominal}
        self.dt = code.slot("dt", fixed=True)
        # Logs come at any rate, so a replay learns only when it runs how finely to integrate.
        self.substeps: Value = (
            env.substeps if self.closed_loop else code.slot("substeps", fixed=True)
        )
        self.state = self.slots("state", [state.name for state in env.states])
        self.inputs = self.slots("input", [each.name for each in env.inputs])
        self.command = self.slots("command", [action.name for action in env.actions])
        self.signal = self.slots("signal", env.signals)
        self.observation = self.slots("observation", env.observations)
        self.visible = self.signal | self.inputs | self.command
        self.rates = {state.rate_of: state.name for state in env.states if state.rate_of}
        self.count = max(1, env.readings_per_step // env.substeps)  # readings in one substep
        self.status, self.reward = code.slot("status"), code.slot("reward")
        # A stepper's lanes restart one by one, so each takes its time from its own count of steps.
        own = f"int32({code.code(code.slot('steps'))})" if driver == "requests" else ""
        self.before_step, self.after_step = own or "t", own or "t + 1"

    def slots(self, kind: str, names: Value) -> dict[str, Expr]:
        return {name: self.code.slot(kind, name) for name in names}

    def assign(self, slots: Mapping[str, Expr], values: Mapping[str, Value]) -> list[Value]:
        return [(slots[name], value) for name, value in values.items()]

    def write(self) -> Blueprint:
        code, env = self.code, self.env
        with code.block("if fresh"):
            code.line("t = -1")
            self.read_delay_line()
            if self.closed_loop:
                self.sense_first()
            self.observe()
        with code.block("for t in range(first, last)"):
            self.act()
            self.read_delay_line()
            noise = {name: self.draw_noise(name, self.before_step)[0] for name in self.command}
            with code.block(f"for j in range({env.substeps if self.closed_loop else 'substeps'})"):
                self.integrate(noise)
                if self.closed_loop:
                    self.sense()
            self.score()
            channels = self.observe()
            with code.block(
                f"if t % 8 == 7 and all_set(work, {code.slots['status',] * LANES}, lanes)"
            ):
                code.line("break")
        names = [f"{a}_{part}" for part in ("start", "size") for a in ARRAYS] + list(INTEGERS)
        return Blueprint(code.source(names, ARRAYS), code.slots, channels)

    def act(self) -> None:
        code, actions = self.code, self.env.actions
        if isinstance(self.driver, Network):
            requests = self.network(self.driver)
        elif isinstance(self.driver, Formula):
            gains = {n: code.slot("weight", i, fixed=True) for i, n in enumerate(self.driver.gains)}
            requests = list(self.driver.graph(self.observation | gains).values())
        else:
            row = f"min(t, feed_rows - 1) * {len(actions)}"
            requests = [code.cell("feed", f"{row} + {n}") for n in range(len(actions))]
        if self.closed_loop:
            requests = [
                action.command(request, self.command[action.name], self.dt)
                for action, request in zip(actions, requests, strict=True)
            ]
        newest = [
            code.cell("ring", f"(t & mask) * {len(actions)} + {n}") for n in range(len(actions))
        ]
        code.stage(zip([*self.command.values(), *newest], requests * 2, strict=True))

    def network(self, policy: Network) -> list[Value]:
        """Loops over units keep the source small however wide the layers are."""
        code, count, size = self.code, len(policy.weights), len(self.observation)
        weights = code.reserve("weight", count + 2 * size * bool(policy.clip))
        source = code.slots["observation", policy.interface.observations[0]]
        if policy.clip:
            source = code.reserve("clipped", size)
            limits = [code.slot("weight", count + n) for n in range(2 * size)]
            code.stage(
                (code.slot("clipped", n), clip(entry, limits[n], limits[size + n]))
                for n, entry in enumerate(self.observation.values())
            )
        for depth, (start, inputs, units) in enumerate(policy.layers()):
            outputs = code.reserve(("layer", depth), units)
            with code.block(f"for n in range({units})"):
                row = f"{weights + start} + n * {inputs + 1}"
                code.line(f"weighted_sum(work, {outputs} + n, {row}, {source}, {inputs})")
                if depth < len(policy.hidden):
                    cell = code.cell("work", f"{outputs} + n")
                    code.stage([(cell, ACTIVATIONS[policy.activation](cell))])
            source = outputs
        layer = [code.slot(("layer", depth), n) for n in range(units)]
        return policy.interface.decode(layer, policy.squash)

    def read_delay_line(self) -> None:
        """Each lane has its own delay, so each reads another row of the ring."""
        code, names = self.code, list(self.command)
        newer, older = self.slots("newer", names), self.slots("older", names)
        back = code.slot("back")
        with code.block("if t < 0"):
            code.stage([(back, path.split_delay(self.p["action_delay"], self.dt)[0])])
        row = f"((t - int32({code.code(back)})) & mask) * {len(names)}"
        arrived = {name: code.cell("ring", f"{row} + {n}") for n, name in enumerate(names)}
        code.stage(self.assign(older, newer))
        code.stage(self.assign(newer, arrived))

    def draw_noise(self, name: str, clock: str, count: int = 1) -> list[Expr]:
        """`count` draws that depend on episode, channel and clock alone. Unused, they stay 0."""
        code, channels = self.code, [*self.command, *self.state]
        first = code.reserve(("noise", name), count)
        if self.closed_loop:
            with code.block("if noisy"), code.block(f"for m in range({count})"):
                counter = f"(({clock}) * {count} + m) * {len(channels)} + {channels.index(name)}"
                draw = code.apply("normal", code.slot("key"), code.scalar(counter))
                code.stage([(code.cell("work", f"{first} + m"), self.p[f"{name}_noise"] * draw)])
        return [code.slot(("noise", name), m) for m in range(count)]

    def integrate(self, noise: Mapping[str, Expr]) -> None:
        """One classical Runge-Kutta step. Short loops let the processor overlap the lanes."""
        code, env, x = self.code, self.env, self.state
        h, fraction = self.dt / self.substeps, path.split_delay(self.p["action_delay"], self.dt)[1]
        applied = self.slots("applied", self.command)
        substep = 0 if self.closed_loop and env.substeps == 1 else code.scalar("float32(j)")
        drive = {}
        for name in applied:
            newer, older = code.slot("newer", name), code.slot("older", name)
            drive[name] = path.delayed(newer, older, fraction, substep, self.substeps) + noise[name]
        kept = {name: x[name] for pair in env.derived.items() for name in pair}
        code.stage(self.assign(applied, drive) + self.assign(self.slots("before", kept), kept))

        probe, total = self.slots("probe", x), self.slots("total", x)
        for stage, (weight, reach) in enumerate([(1, h / 2), (2, h / 2), (2, h), (1, None)]):
            at = probe if stage else x
            k = env.derivatives(at | applied | self.inputs | self.p)
            sums = {n: total[n] + weight * k[n] if stage else k[n] for n in x}
            if reach is None:
                code.stage([(x[n], x[n] + h / 6 * sums[n]) for n in x])
            else:
                code.stage(self.assign(total, sums) + [(probe[n], x[n] + reach * k[n]) for n in x])

    def readings(self, name: str, truths: list[Value], clock: str) -> list[Value]:
        noise, resolution = self.draw_noise(name, clock, self.count), self.p[f"{name}_resolution"]
        return [path.quantised(x + e, resolution) for x, e in zip(truths, noise, strict=False)]

    def sense_first(self) -> None:
        """An episode's first reading. Derived velocities start at 0."""
        for name in (state.name for state in self.env.measured):
            (reading,) = self.readings(name, [self.state[name]], "-1")
            self.code.stage([(self.signal[name], reading)])

    def sense(self) -> None:
        """Sensors faster than the integrator read the cubic through both ends of its step."""
        code, env, x = self.code, self.env, self.state
        every, h = max(1, env.substeps // env.readings_per_step), self.dt / env.substeps
        lag, dt = self.p["velocity_filter"], self.dt / env.readings_per_step
        with code.block(f"if j % {every} == {every - 1}"):
            for name in (state.name for state in env.measured):
                rate, truths = self.rates.get(name, ""), [x[name]]
                if rate in env.derived:
                    start = code.slot("before", name), h * code.slot("before", rate)
                    truths = _cubic(*start, x[name], h * x[rate], self.count)
                readings = self.readings(name, truths, f"{self.before_step} * {env.substeps} + j")
                new = {name: readings[-1]}
                if rate in env.derived:
                    new[rate] = self.signal[rate]
                    for earlier, later in pairwise([self.signal[name], *readings]):
                        new[rate] = path.filtered(new[rate], later - earlier, lag, dt)
                code.stage(self.assign(self.signal, new))

    def score(self) -> None:
        code, graphs = self.code, self.env.graphs
        reward = graphs["reward"](self.visible)["reward"] if self.closed_loop else 0.0
        failure = graphs["failure"](self.visible)["failure"] if self.closed_loop else 0.0
        size = sum(abs(value) for value in [reward, *self.state.values(), *self.command.values()])
        sound, running = size < path.RUNAWAY, self.status == 0
        earned = where(running & sound, reward, 0.0)
        status = where(sound, where(failure, FAILED, 0), DIVERGED)
        total, steps = code.slot("return"), code.slot("steps")
        code.stage(
            [
                (self.reward, earned),
                (total, total + earned),
                (steps, steps + running),
                (self.status, where(running, status, self.status)),
            ]
        )

    def observe(self) -> tuple[str, ...]:
        """Take in the next step's inputs, form the observation and record the row."""
        code, row = self.code, f"min({self.after_step}, goal_rows - 1) * {len(self.inputs)}"
        code.stage(
            (s, code.cell("goals", f"{row} + {n}")) for n, s in enumerate(self.inputs.values())
        )
        groups = {"state": self.state}
        if self.closed_loop:
            code.stage(self.assign(self.observation, self.env.graphs["observation"](self.visible)))
            groups |= {"signal": self.signal, "observation": self.observation}
            groups |= {"input": self.inputs, "command": self.command}
        channels = {f"{kind}/{n}": s for kind, slots in groups.items() for n, s in slots.items()}
        channels |= {"reward": self.reward} if self.closed_loop else {}
        with code.block("if trace_size"):
            code.line("row = t + 1" if self.closed_loop else "row = (t + every) // every")
            cells = [
                code.cell("trace", f"row * {len(channels)} + {n}") for n in range(len(channels))
            ]
            pairs = zip(cells, channels.values(), strict=True)
            code.stage((cell, x if self.closed_loop else cell + x) for cell, x in pairs)
        return tuple(channels)


def _cubic(start: Value, start_slope: Value, end: Value, end_slope: Value, n: int) -> list[Value]:
    """Hermite's cubic over [0, 1], at 1/n, 2/n and so on up to 1."""
    third = start_slope + end_slope - 2 * (end - start)
    second = end - start - start_slope - third
    inner = (m / n for m in range(1, n))
    return [*(start + u * (start_slope + u * (second + u * third)) for u in inner), end]
