"""What the kernel does in a control step: act, delay, integrate, sense, score, observe."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from sim2real.env import Env
from sim2real.env import signal_path as path
from sim2real.graph import Expr
from sim2real.math import Value, clip, tanh, where
from sim2real.policies import Formula, Network, Parametric
from sim2real.simulators.compiled.program import LANES, Program

Driver: TypeAlias = Parametric | Literal["requests", "replay"]
"""Where actions come from: a policy in the kernel, a caller's requests, or recorded commands."""

ARRAYS = ("work", "ring", "feed", "goals", "trace")
INTEGERS = ("blocks", "lanes", "first", "last", "mask", "feed_rows", "goal_rows", "noisy", "fresh")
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
        self.state = self.slots("state", [state.name for state in env.states])
        self.inputs = self.slots("input", [each.name for each in env.inputs])
        self.command = self.slots("command", [action.name for action in env.actions])
        self.signal = self.slots("signal", env.signals)
        self.observation = self.slots("observation", env.observations)
        self.visible = self.signal | self.inputs | self.command
        self.rates = {state.rate_of: state.name for state in env.states if state.rate_of}
        self.status, self.reward = code.slot("status"), code.slot("reward")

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
                self.read_sensors({s.name: self.state[s.name] for s in env.measured}, None)
            self.observe()
        with code.block("for t in range(first, last)"):
            self.act()
            self.read_delay_line()
            with code.block(f"for j in range({env.substeps})"):
                self.integrate()
                if self.closed_loop:
                    self.sense()
            self.score()
            channels = self.observe()
            with code.block(f"if t % 8 == 7 and all_set(work, {code.slots['status',] * LANES}, lanes)"):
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
        newest = [code.cell("ring", f"(t & mask) * {len(actions)} + {n}") for n in range(len(actions))]
        code.stage(zip([*self.command.values(), *newest], requests * 2, strict=True))

    def network(self, policy: Network) -> list[Value]:
        """Loops over units keep the source small however wide the layers are."""
        code = self.code
        weights = code.reserve("weight", len(policy.weights))
        layer = list(self.observation.values())
        for depth, (start, inputs, units) in enumerate(policy.layers()):
            outputs = code.reserve(("layer", depth), units)
            with code.block(f"for n in range({units})"):
                row = f"{weights + start} + n * {inputs + 1}"
                total: Value = code.cell("work", f"{row} + {inputs}")
                for k, value in enumerate(layer):
                    total = total + code.cell("work", f"{row} + {k}") * value
                hidden = depth < len(policy.hidden)
                code.stage([(code.cell("work", f"{outputs} + n"), tanh(total) if hidden else total)])
            layer = [code.slot(("layer", depth), n) for n in range(units)]
        limits = zip(layer, *policy.output_map, strict=True)
        return [middle + reach * clip(value, -1, 1) for value, middle, reach in limits]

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
        self.draw_noise(names, "t")

    def draw_noise(self, names: list[str], clock: str) -> dict[str, Expr]:
        """Noise is a function of the episode's key, the channel and the time. Unused, it stays 0."""
        code, noise = self.code, self.slots("noise", names)
        if self.closed_loop and names:
            with code.block("if noisy"):
                channels, key = [*self.command, *self.state], code.slot("key")
                draws = {}
                for name in names:
                    counter = code.scalar(f"({clock}) * {len(channels)} + {channels.index(name)}")
                    draws[name] = self.p[f"{name}_noise"] * code.apply("normal", key, counter)
                code.stage(self.assign(noise, draws))
        return noise

    def integrate(self) -> None:
        """One classical Runge-Kutta step. Short loops let the processor overlap the lanes."""
        code, env, x = self.code, self.env, self.state
        h, fraction = self.dt / env.substeps, path.split_delay(self.p["action_delay"], self.dt)[1]
        applied, substep = self.slots("applied", self.command), code.scalar("float32(j)")
        drive = {}
        for name in applied:
            newer, older, noise = (code.slot(kind, name) for kind in ("newer", "older", "noise"))
            drive[name] = path.delayed(newer, older, fraction, substep, env.substeps) + noise
        kept = {name: x[name] for pair in env.derived.items() for name in pair}
        code.stage(self.assign(applied, drive) + self.assign(self.slots("before", kept), kept))

        probe, total = self.slots("probe", x), self.slots("total", x)
        for stage, (weight, reach) in enumerate([(1, h / 2), (2, h / 2), (2, h), (1, None)]):
            at = probe if stage else x
            k = env.graphs["dynamics"](at | applied | self.inputs | self.p)
            k |= {position: at[rate] for position, rate in self.rates.items()}
            sums = {n: total[n] + weight * k[n] if stage else k[n] for n in x}
            if reach is None:
                code.stage([(x[n], x[n] + h / 6 * sums[n]) for n in x])
            else:
                code.stage(self.assign(total, sums) + [(probe[n], x[n] + reach * k[n]) for n in x])

    def sense(self) -> None:
        """Sensors faster than the integrator read the cubic through both ends of its step."""
        code, env = self.code, self.env
        every = max(1, env.substeps // env.readings_per_step)
        count = max(1, env.readings_per_step // env.substeps)
        with code.block(f"if j % {every} == {every - 1}"), code.block(f"for m in range({count})"):
            u, h = code.scalar(f"float32((m + 1) * {1 / count})"), self.dt / env.substeps
            truth = {state.name: self.state[state.name] for state in env.measured}
            for rate, name in env.derived.items() if count > 1 else ():
                gone = self.state[name] - code.slot("before", name)
                slopes = (u - 1) ** 2 * u * code.slot("before", rate)
                slopes = slopes + (u - 1) * u**2 * self.state[rate]
                truth[name] = truth[name] + (u**2 * (3 - 2 * u) - 1) * gone + h * slopes
            self.read_sensors(truth, f"(t * {env.substeps} + j) * {count} + m")

    def read_sensors(self, truth: Mapping[str, Value], clock: str | None) -> None:
        """Without a clock this is an episode's first reading, and derived velocities stay 0."""
        env, noise = self.env, self.draw_noise(list(truth), clock or "-1")
        new = {
            name: path.quantised(value + noise[name], self.p[f"{name}_resolution"])
            for name, value in truth.items()
        }
        lag, dt = self.p["velocity_filter"], self.dt / env.readings_per_step
        for rate, name in env.derived.items() if clock else ():
            new[rate] = path.filtered(self.signal[rate], new[name] - self.signal[name], lag, dt)
        self.code.stage(self.assign(self.signal, new))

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
        code, row = self.code, f"min(t + 1, goal_rows - 1) * {len(self.inputs)}"
        code.stage((s, code.cell("goals", f"{row} + {n}")) for n, s in enumerate(self.inputs.values()))
        groups = {"state": self.state}
        if self.closed_loop:
            code.stage(self.assign(self.observation, self.env.graphs["observation"](self.visible)))
            groups |= {"signal": self.signal, "observation": self.observation}
            groups |= {"input": self.inputs, "command": self.command}
        channels = {f"{kind}/{n}": s for kind, slots in groups.items() for n, s in slots.items()}
        channels |= {"reward": self.reward} if self.closed_loop else {}
        with code.block("if trace_size"):
            cells = [f"(t + 1) * {len(channels)} + {n}" for n in range(len(channels))]
            code.stage(zip([code.cell("trace", c) for c in cells], channels.values(), strict=True))
        return tuple(channels)
