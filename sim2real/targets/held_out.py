"""The env's twin as a target, with a delay line and sensors of its own in float64."""

from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from sim2real.base.options import DottedValues, Options
from sim2real.base.seeds import stream
from sim2real.domain.space import Array
from sim2real.env import Env, Plant
from sim2real.env import signal_path as path
from sim2real.env.declarations import ends
from sim2real.env.folders import located_errors
from sim2real.env.patterns import select
from sim2real.env.rules import Rules
from sim2real.env.truth import TRUE
from sim2real.episodes import Episode
from sim2real.errors import InputError
from sim2real.policies import Policy
from sim2real.targets.control_loop import Filter, Values, Walls, at_rest, run_episode
from sim2real.targets.plants import EndStops, Stops, detailed, own_plant


class HeldOut(Options):
    """A held-out simulator: the env's twin."""

    parameters: Annotated[dict[str, float], DottedValues] = Field(default_factory=dict)
    """Values that replace the twin's hidden ones, each in its parameter's unit. No method can see
    them. A name may be a pattern or a factor, as in `Env.domains`. By default there are none, and
    an env without a twin needs at least one."""

    def check(self, env: Env) -> None:
        """Take one step of the twin, so that a mistake shows before a study starts.

        Args:
            env: The study's env.

        Raises:
            InputError: There is neither a twin nor a hidden value, a value is unknown or out of its
                bounds, or the twin's plant fails.
        """
        if env.twin is None and not self.parameters:
            raise InputError(
                "this env has no twin. Give it `twin=Twin({...})`, or list hidden values under "
                "[target.held-out.parameters]."
            )
        with np.errstate(all="ignore"):
            twin = TwinRobot(env, self.values(env), seed=0)
            twin.advance(twin.commands, {each.name: ends(each.value)[0] for each in env.inputs})

    def episode(self, env: Env, policy: Policy, inputs: Array, seed: int) -> Episode:
        """Run one episode on the twin, under the env's walls and state limits.

        Args:
            env: The study's env.
            policy: Maps an (observations,) array to an (actions,) one.
            inputs: (steps + 1, inputs) values.
            seed: Decides the start state and the noise.

        Raises:
            InputError: The policy's action has the wrong shape, or the twin's plant fails.
        """
        twin = TwinRobot(env, self.values(env), seed, rules=env.rules)
        episode = run_episode(env, twin, policy, inputs)
        limit = episode.outcome == "failed" and env.rules.first_beyond(twin.signals)
        return replace(episode, notes={"limit": limit}) if limit else episode

    def values(self, env: Env) -> dict[str, float]:
        """All parameters of the twin by name: the hidden ones, and the rest nominal.

        Args:
            env: The study's env.

        Raises:
            InputError: A hidden value is unknown or out of its bounds.
        """
        hidden = {**(env.twin.parameters if env.twin else {}), **self.parameters}
        domain, given = env.domains(hidden)[0], env.domains(self.parameters)[0]
        for names, relative in (select(key, env.nominal) for key in self.parameters):
            for name in () if relative else names:  # no factor of the twin's applies to these
                domain[env.columns[name]] = given[env.columns[name]]
        return dict(zip(env.nominal, domain.tolist(), strict=True))


class TwinRobot:
    """A `SimulatedDevice` with these arguments, as the `Controlled` robot of the control loop.

    Without `rules` it stands for a bare robot, which has no soft wall and no state limit.
    """

    def __init__(
        self,
        env: Env,
        values: Mapping[str, float],
        seed: int,
        stops: Stops | None = None,
        rules: Rules | None = None,
    ) -> None:
        self._rules = rules or Rules()
        self._walls = Walls(env, self._rules)
        self._dt, self._filter = env.dt, Filter(env, values["velocity_filter"])
        self._device = SimulatedDevice(env, values, seed, stops)
        self.signals = self._earlier = at_rest(env, self._device.reset())
        self.commands = {action.name: float(action.initial or 0) for action in env.actions}
        self.truth: Values | None = self._device.truth()

    def advance(self, commands: Values, inputs: Values) -> bool:
        commands, _ = self._walls(commands, self.commands, self.signals, self._earlier)
        readings, self._earlier = self._device.step(commands, inputs).tolist(), self.signals
        self.signals = self._filter(self.signals, readings, self._dt / len(readings))
        self.commands, self.truth = commands, self._device.truth()
        return not self._rules.first_beyond(self.signals)


class SimulatedDevice:
    """A plant behind delay, noise and encoders. It takes at least one step for every reading.

    A reading lists the measured states in the env's order. `values` are all the parameters by name.
    """

    def __init__(
        self, env: Env, values: Mapping[str, float], seed: int, stops: Stops | None = None
    ) -> None:
        self._env, self._seed, self._values = env, seed, values
        build = env.twin.plant if env.twin else None
        source = env.twin.sources[:1] if env.twin else []
        self._blame = partial(located_errors, *source) if source else nullcontext
        simulated = env if build else detailed(env)
        with self._blame():
            self._plant: Plant = build(values) if build else own_plant(simulated, values)
        if stops:
            self._plant = EndStops(env, self._plant, stops)
        self._measured = [state.name for state in env.measured]
        self._substeps = max(simulated.substeps, env.readings_per_step)
        self._sensor = path.Sensor(*path.Sensor.table(self._measured, values))
        self._delay = path.SensorDelay(1, len(self._measured), env.dt / env.readings_per_step)
        # Hidden states come along, so that the episode can be drawn.
        hidden = [state.name for state in env.states if state.name not in env.signals]
        self._shown = list(dict.fromkeys([*env.truths, *hidden])) if env.truths else []
        self._needed = {
            state.name for state in env.states if env.pushes or state.name in env.truths
        }
        self._action_noise = np.array([values[f"{action.name}_noise"] for action in env.actions])
        back, fraction = path.split_delay(values["action_delay"], env.dt)
        self._back, n = int(back), self._substeps
        self._older_share = path.delayed(0.0, 1.0, fraction, np.arange(n), n).tolist()

    def reset(self) -> Sequence[float]:
        """Begin an episode, and return its first reading."""
        env, length = self._env, self._back + 2
        self._rng = stream(self._seed, "noise")
        self._pushing = stream(self._seed, "pushes")
        self._sent: deque[Mapping[str, Any]] = deque(
            [{action.name: action.initial for action in env.actions}] * length, length
        )
        start = env.draw_starts(1, self._seed)[0].tolist()
        state = dict(zip([state.name for state in env.states], start, strict=True))
        with self._blame():
            taken = self._plant.reset(dict(state))
        self._state = state | dict(taken if isinstance(taken, Mapping) else {})
        seen = np.array([[self._state[name] for name in self._measured]], float)
        self._delay.reset(np.arange(1), seen, self._sensor.delay[None])
        return self._read(seen)[0].tolist()

    def truth(self) -> Values:
        """The present true values that the task reads, and if there are any, the hidden states."""
        state, values = self._state, self._values
        return {TRUE + name: state[name] if name in state else values[name] for name in self._shown}

    def step(self, commands: Mapping[str, float], inputs: Mapping[str, float]) -> Array:
        """Hold the commands for one control step. Returns (readings, measured states)."""
        self._sent.append(commands)
        older, newer, dt = self._sent[0], self._sent[1], self._env.dt / self._substeps
        noise = self._action_noise * self._rng.standard_normal(len(commands))
        spans = [
            (name, float(newer[name] + error), float(older[name] - newer[name]))
            for name, error in zip(commands, noise.tolist(), strict=True)
        ]
        states, every = [], self._substeps // self._env.readings_per_step
        with self._blame():
            self._push()
            for share in self._older_share:
                drive = {name: value + share * excess for name, value, excess in spans}
                states.append(dict(self._plant.advance({**drive, **inputs}, dt)))
            if lacking := self._needed - states[-1].keys():
                raise InputError(
                    f"the twin's plant must also return {', '.join(sorted(lacking))} from "
                    "`advance`. It needs each state that the task reads through s.true, and for "
                    "pushes, all of them."
                )
            self._state |= states[-1]
            truths = [[state[n] for n in self._measured] for state in states[every - 1 :: every]]
            return self._read(np.vstack([self._delay(np.array([row], float)) for row in truths]))

    def _push(self) -> None:
        changes = {
            p.state: p.change(self._values[p.parameter], self._env.dt, *self._pushing.random(2))
            for p in self._env.pushes
        }
        if any(changes.values()):
            self._plant.reset({n: float(x + changes.get(n, 0)) for n, x in self._state.items()})

    def _read(self, seen: Array) -> Array:
        return self._sensor.read(seen, self._sensor.noise * self._rng.standard_normal(seen.shape))
