"""The declaration of a robot and its task."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from math import isclose
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sim2real.domain import Parameter
from sim2real.domain.parameter import check_numbers
from sim2real.domain.space import Array
from sim2real.env.declarations import Action, Controller, Input, State, Twin, ends
from sim2real.env.signal_path import MAX_DELAY
from sim2real.env.tracing import Names, trace
from sim2real.errors import InputError, require, unknown
from sim2real.graph import Graph
from sim2real.math import Value
from sim2real.seeds import stream

MAX_STEPS = 1_000_000
MAX_SUBSTEPS = 1_000


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Env:
    """A robot's parameters, signals, equations and task. `docs/envs.md` describes every field.

    `dynamics(s, p)` reads true states and returns time derivatives. The task functions take `s`
    alone and read what a robot would give: measured and derived signals, inputs and commands.
    """

    parameters: Sequence[Parameter]
    states: Sequence[State]
    actions: Sequence[Action]
    inputs: Sequence[Input] = ()
    rate: float
    steps: int
    dynamics: Callable[[Names, Names], Any]
    reward: Callable[[Names], Any]
    observation: Callable[[Names], Any] | None = None
    failure: Callable[[Names], Any] | None = None
    failure_reward: float = 0.0
    success: Callable[[Names], Any] | None = None
    success_hold: float = 0.0
    solved: float | None = None
    unstable: Callable[[Names], Any] | None = None
    substeps: int = 1
    sensor_rate: float | None = None
    velocity_filter: float = 0.0
    action_delay: float = 0.0
    twin: Twin | None = None
    controllers: Mapping[str, Controller] = field(default_factory=dict)
    description: str = ""

    graphs: Mapping[str, Graph] = field(init=False)
    """The traced functions by role, and each controller as `controller <name>`."""

    def __post_init__(self) -> None:
        self._check_names()
        self._check_numbers()
        if self.twin:
            self.domains(self.twin.parameters)
        object.__setattr__(self, "graphs", self._trace())

    def __repr__(self) -> str:
        return f"<Env: {self.description or ', '.join(state.name for state in self.states)}>"

    def without_twin(self) -> "Env":
        """A copy that shares these graphs. Tracing again might record other constants."""
        bare = copy(self)
        object.__setattr__(bare, "twin", None)
        return bare

    @property
    def dt(self) -> float:
        return 1 / self.rate

    @property
    def readings_per_step(self) -> int:
        return round((self.sensor_rate or self.rate) / self.rate)

    @cached_property
    def measured(self) -> tuple[State, ...]:
        return tuple(state for state in self.states if state.measured)

    @cached_property
    def derived(self) -> Mapping[str, str]:
        """For each velocity that the filter supplies, the measured state that it comes from."""
        measured = [state.name for state in self.measured]
        return {s.name: s.rate_of for s in self.states if not s.measured and s.rate_of in measured}

    @cached_property
    def signals(self) -> tuple[str, ...]:
        """The states that task and policy can see, measured or derived."""
        return tuple(s.name for s in self.states if s.measured or s.name in self.derived)

    @cached_property
    def drives(self) -> tuple[str, ...]:
        """The names of the actions, then of the inputs."""
        return (*(each.name for each in self.actions), *(each.name for each in self.inputs))

    @property
    def observations(self) -> tuple[str, ...]:
        """The names of the observation's entries, in order."""
        return tuple(self.graphs["observation"].outputs)

    @cached_property
    def all_parameters(self) -> tuple[Parameter, ...]:
        """The declared parameters, then those of the signal path: the columns of a domain array."""
        noisy: list[State | Action] = [*self.actions, *self.measured]
        return (
            *self.parameters,
            Parameter("action_delay", self.action_delay, "s", low=0, high=MAX_DELAY),
            Parameter("velocity_filter", self.velocity_filter, "s", low=0),
            *(Parameter(f"{s.name}_noise", s.noise, s.unit, low=0) for s in noisy),
            *(
                Parameter(f"{s.name}_resolution", s.resolution, s.unit, low=0)
                for s in self.measured
            ),
        )

    @cached_property
    def nominal(self) -> Mapping[str, float]:
        return {parameter.name: float(parameter.nominal) for parameter in self.all_parameters}

    def parameter(self, name: str) -> Parameter:
        for parameter in self.all_parameters:
            if parameter.name == name:
                return parameter
        raise InputError(unknown("parameter", name, self.nominal))

    def domains(self, values: Mapping[str, ArrayLike] | None = None, n: int = 1) -> Array:
        """An (n, parameters) array for a simulator: nominal, except for `values`.

        Each value is one number or one per simulation, and the latter sets n.
        """
        columns = {name: np.asarray(value, float) for name, value in (values or {}).items()}
        n = max([n, *(column.size for column in columns.values())])
        table = np.tile(np.array(list(self.nominal.values())), (n, 1))
        for name, column in columns.items():
            parameter = self.parameter(name)
            require(column.shape in ((), (1,), (n,)), f"{name} needs one value or {n}.")
            parameter.check(column.min())
            parameter.check(column.max())
            table[:, list(self.nominal).index(name)] = column
        return table

    def derivatives(self, values: Mapping[str, Value]) -> dict[str, Value]:
        """The time derivative of every state, given states, actions, inputs and parameters."""
        rates = {state.rate_of: values[state.name] for state in self.states if state.rate_of}
        return self.graphs["dynamics"](values) | rates

    def draw_starts(self, n: int, seed: int) -> Array:
        """(n, states) start states."""
        low, high = np.array([ends(state.start) for state in self.states]).T
        return low + (high - low) * stream(seed, "starts").random((n, len(low)))

    def draw_inputs(self, n: int, seed: int) -> Array:
        """(n, steps + 1, inputs) values, or (n, 1, inputs) when none changes within an episode."""
        rows = self.steps + 1 if any(each.every for each in self.inputs) else 1
        inputs = np.empty((n, rows, len(self.inputs)))
        for index, each in enumerate(self.inputs):
            hold = max(1, round(each.every * self.rate)) if each.every else rows
            periods = np.arange(rows) // hold
            rng = stream(seed, f"input/{each.name}")
            inputs[..., index] = rng.uniform(*ends(each.value), (n, periods[-1] + 1))[:, periods]
        return inputs

    def _check_names(self) -> None:
        kinds = {"parameters": Parameter, "states": State, "actions": Action, "inputs": Input}
        for key, kind in kinds.items():
            parts = getattr(self, key)
            listed = isinstance(parts, list | tuple) and all(isinstance(p, kind) for p in parts)
            require(listed, f"{key} must be a list of {kind.__name__}(...).")
        require(self.states and self.actions, "an env needs at least one state and one action.")
        parts = [*self.all_parameters, *self.states, *self.actions, *self.inputs]
        names = ["time", "reward", *(part.name for part in parts)]
        for name in names:
            require(isinstance(name, str) and name, f"{name!r} cannot be a name. Use some text.")
            require(
                names.count(name) == 1,
                f"the name {name!r} is taken twice. Rename one; the library itself takes time, "
                "reward, action_delay, velocity_filter, <name>_noise and <name>_resolution.",
            )
        rates = [state.rate_of for state in self.states if state.rate_of]
        for state in self.states:
            others = [other.name for other in self.states if other is not state]
            if of := state.rate_of:
                require(of in others, f"rate_of of {state.name}: {unknown('state', of, others)}")
                require(rates.count(of) == 1, f"two states are the rate of {of}. Keep one.")

    def _check_numbers(self) -> None:
        check_numbers(
            "the env",
            {key: getattr(self, key) for key in ("rate", "failure_reward", "success_hold")},
        )
        check_numbers(
            "the env", {"solved": self.solved, "sensor_rate": self.sensor_rate}, optional=True
        )
        require(self.rate > 0, "rate must be above 0 Hz.")
        for key, most in {"steps": MAX_STEPS, "substeps": MAX_SUBSTEPS}.items():
            value = getattr(self, key)
            whole = isinstance(value, int) and 1 <= value <= most
            require(whole, f"{key} must be a whole number from 1 to {most:,}, not {value!r}.")
        readings = self.readings_per_step
        require(
            1 <= readings <= 100 and isclose(readings * self.rate, self.sensor_rate or self.rate),
            f"sensor_rate must be 1 to 100 whole times the rate of {self.rate:g} Hz.",
        )
        require(
            readings % self.substeps == 0 or self.substeps % readings == 0,
            f"substeps must divide the {readings} readings per step, or be a multiple of them.",
        )
        duration = self.steps / self.rate
        require(0 <= self.success_hold <= duration, f"success_hold must be 0 to {duration:g} s.")

    def _trace(self) -> dict[str, Graph]:
        states = [state.name for state in self.states]
        actions = [action.name for action in self.actions]
        inputs = [each.name for each in self.inputs]
        hidden = {
            name: f"{name} is neither measured nor derived, so a robot could not supply it. "
            "Declare it with measured=True, or as the rate_of a measured state."
            for name in states
            if name not in self.signals
        }
        visible = Names("signal", [*self.signals, *inputs, *actions], hidden)
        integrals = [state.rate_of for state in self.states]
        graphs = {
            "dynamics": trace(
                "dynamics",
                self.dynamics,
                Names("signal", [*states, *inputs, *actions]),
                Names("parameter", self.nominal),
                outputs=[name for name in states if name not in integrals],
            ),
            "observation": trace(
                "observation",
                self.observation or (lambda s: {n: s[n] for n in [*self.signals, *inputs]}),
                visible,
                outputs=None,
            ),
            "reward": trace("reward", self.reward, visible, outputs=["reward"]),
            "failure": trace(
                "failure", self.failure or (lambda s: 0), visible, outputs=["failure"]
            ),
        }
        if self.success:
            graphs["success"] = trace("success", self.success, visible, outputs=["success"])
        if self.unstable:
            graphs["unstable"] = trace("unstable", self.unstable, visible, outputs=["unstable"])
        entries = Names("observation", graphs["observation"].outputs)
        for name, controller in self.controllers.items():
            role, gains = f"controller {name}", Names("gain", controller.gains)
            shared = set(controller.gains) & set(graphs["observation"].outputs)
            require(not shared, f"in {role}: the gains {shared} are named like observations.")
            graphs[role] = trace(role, controller.law, entries, gains, outputs=actions)
        return graphs
