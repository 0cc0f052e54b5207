"""The parameters, signals and timing of an env, without its dynamics and task."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sim2real.base.seeds import stream
from sim2real.domain import Parameter, Point, Space
from sim2real.domain.space import Array
from sim2real.env.declarations import Action, Input, Span, State, ends
from sim2real.env.memory import Memory
from sim2real.env.patterns import select
from sim2real.env.pushes import Push
from sim2real.env.signal_path import MAX_DELAY
from sim2real.env.tracing import Names, trace
from sim2real.errors import require
from sim2real.graph import Graph


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EnvSchema:
    """The part of an `Env` that its physics, hardware and checks read."""

    parameters: Sequence[Parameter] = ()
    """The physical constants that the dynamics read. An `Mjcf` or `Gym` brings its own, and one
    listed here replaces that of the same name. The same holds for states and actions."""
    states: Sequence[State] = ()
    """The robot's state, at least one. All parameters, states, actions and inputs need different
    names, and none may be `time` or `reward`."""
    actions: Sequence[Action] = ()
    """The commands to the robot, at least one."""
    inputs: Sequence[Input] = ()
    """Known values such as a goal, which dynamics and task can read."""
    memory: Sequence[Memory] = ()
    """Values that are carried from one control step to the next, which the task can read."""
    pushes: Sequence[Push] = ()
    """Disturbances at random times in simulation, at most one for each state."""
    rate: float
    """The control rate, in Hz."""
    steps: int
    """Control steps per episode, from 1 to 1,000,000."""
    substeps: int = 1
    """Integration steps per control step, at most 1,000. Equations take Runge-Kutta (RK4) steps;
    raise this if they diverge. An `Mjcf` raises it until no step is longer than the model's
    `timestep`."""
    sensor_rate: float | None = None
    """Readings per second, by default `rate`. It must give 1 to 100 readings per control step, a
    number that divides `substeps` or is a multiple of it."""
    velocity_filter: float = 0.0
    """The nominal lag T of the filter that derives velocities, in s: `v[n] = (T v[n-1] + q[n] -
    q[n-1]) / (T + h)`, where h is the time between readings. It starts from 0."""
    action_delay: float = 0.0
    """The nominal delay of commands, from 0 to 2 s. It need not be a whole number of steps: each
    integration step applies the mean of the delayed command over that step."""

    @property
    def dt(self) -> float:
        """The length of a control step, in s."""
        return 1 / self.rate

    @property
    def readings_per_step(self) -> int:
        """How many sensor readings fall in one control step."""
        return round((self.sensor_rate or self.rate) / self.rate)

    @cached_property
    def measured(self) -> tuple[State, ...]:
        """The states that a robot measures."""
        return tuple(state for state in self.states if state.measured)

    @cached_property
    def derived(self) -> Mapping[str, str]:
        """For each velocity that the filter supplies, the measured state that it comes from."""
        measured = [state.name for state in self.measured]
        return {s.name: s.rate_of for s in self.states if not s.measured and s.rate_of in measured}

    @cached_property
    def signals(self) -> tuple[str, ...]:
        """The names of the states that task and policy can see: the measured and the derived."""
        return tuple(s.name for s in self.states if s.measured or s.name in self.derived)

    @cached_property
    def drives(self) -> tuple[str, ...]:
        """The names of the actions, then of the inputs."""
        return (*(each.name for each in self.actions), *(each.name for each in self.inputs))

    @cached_property
    def all_parameters(self) -> tuple[Parameter, ...]:
        """The declared parameters, then those of the signal path: the columns of a domain array.

        The signal path has `action_delay`, `velocity_filter`, `<name>_noise` for each action and
        measured state, and `<name>_resolution`, `sensor.<name>.bias` and `sensor.<name>.delay` for
        each measured state. Last comes `push.<state>` for each push.
        """
        measured = self.measured
        noisy: list[State | Action] = [*self.actions, *measured]
        delays: dict[str, Any] = {"low": 0, "high": MAX_DELAY}
        units = {state.name: state.unit for state in self.states}
        return (
            *self.parameters,
            Parameter("action_delay", self.action_delay, "s", **delays),
            Parameter("velocity_filter", self.velocity_filter, "s", low=0),
            *(Parameter(f"{s.name}_noise", s.noise, s.unit, low=0) for s in noisy),
            *(Parameter(f"{s.name}_resolution", s.resolution, s.unit, low=0) for s in measured),
            *(Parameter(f"sensor.{s.name}.bias", s.bias, s.unit) for s in measured),
            *(Parameter(f"sensor.{s.name}.delay", s.delay, "s", **delays) for s in measured),
            *(Parameter(p.parameter, p.size, units.get(p.state, ""), low=0) for p in self.pushes),
        )

    @cached_property
    def nominal(self) -> Mapping[str, float]:
        """The nominal value of each of `all_parameters`, by name."""
        return {parameter.name: float(parameter.nominal) for parameter in self.all_parameters}

    @cached_property
    def columns(self) -> Mapping[str, int]:
        """The index of each parameter's column in a domain array, by name."""
        return {name: index for index, name in enumerate(self.nominal)}

    def parameter(self, name: str) -> Parameter:
        """Look up a parameter.

        Args:
            name: A parameter's name, a pattern, or either with `_factor` at the end.

        Returns:
            The parameter. For a pattern, one whose nominal value is the mean of its matches; for a
            factor, one whose nominal value is 1.

        Raises:
            InputError: If nothing matches, or a factor would only multiply zeros.
        """
        names, relative = select(name, self.nominal)
        members = [self.all_parameters[self.columns[each]] for each in names]
        if relative:
            require(
                any(each.nominal for each in members),
                f"{name} multiplies a nominal value of 0. Give absolute values instead.",
            )
            return Parameter(name, 1.0, "x nominal")
        if names == (name,):
            return members[0]
        units = {each.unit for each in members}
        nominal = float(np.mean([each.nominal for each in members]))
        return Parameter(name, nominal, units.pop() if len(units) == 1 else "")

    def domains(self, values: Mapping[str, ArrayLike] | None = None, n: int = 1) -> Array:
        """Build the parameter values for a batch of simulations.

        Args:
            values: By name, one number or one for each simulation; the other parameters are
                nominal. In a name, `*` is any text, `?` one character and `{a,b}` either. Where
                patterns overlap, the one with fewer matches counts. A name that ends in `_factor`
                multiplies the outcome.
            n: The number of simulations, unless a longer entry of `values` sets it.

        Returns:
            An (n, len(all_parameters)) array in physical units, as simulators take it.

        Raises:
            InputError: If a name matches nothing, lengths differ, or a value is not physical.
        """
        given = {name: np.asarray(value, float) for name, value in (values or {}).items()}
        n = max([n, *(column.size for column in given.values())])
        table = np.tile(np.array(list(self.nominal.values())), (n, 1))
        chosen = {name: select(name, self.nominal) for name in given}
        touched: list[int] = []
        for name in sorted(given, key=lambda k: (chosen[k].relative, -len(chosen[k].names), k)):
            require(given[name].shape in ((), (1,), (n,)), f"{name} needs one value or {n}.")
            columns, value = [self.columns[each] for each in chosen[name].names], given[name]
            base = table[:, columns] if chosen[name].relative else 1
            table[:, columns] = value[..., None] * base
            touched += columns
        for column in touched:
            self.all_parameters[column].check(table[:, column].min())
            self.all_parameters[column].check(table[:, column].max())
        return table

    def draw_inputs(self, n: int, seed: int) -> Array:
        """Draw the inputs, each uniformly from its `Input.value`.

        Args:
            n: The number of episodes.
            seed: The same seed gives the same draws.

        Returns:
            An (n, steps + 1, inputs) array, or (n, 1, inputs) if none changes within an episode.
        """
        rows = self.steps + 1 if any(each.every for each in self.inputs) else 1
        inputs = np.empty((n, rows, len(self.inputs)))
        for index, each in enumerate(self.inputs):
            periods = self._periods(each.every, n, rows, seed)
            rng = stream(seed, f"input/{each.name}")
            draws = rng.uniform(*ends(each.value), (n, periods.max() + 1))
            inputs[..., index] = np.take_along_axis(draws, periods, axis=1)
        return inputs

    def _periods(self, every: Span | None, n: int, rows: int, seed: int) -> NDArray[np.intp]:
        """(n or 1, rows): how often an input has been drawn anew by each row."""
        low, high = (max(1, round(x * self.rate)) for x in ends(every)) if every else (rows, rows)
        if low == high:
            return np.arange(rows)[None] // low
        holds = stream(seed, f"every/{low}/{high}").integers(low, high + 1, (n, rows // low + 1))
        changes = np.zeros((n, rows + 1), bool)
        np.put_along_axis(changes, np.minimum(holds.cumsum(axis=1), rows), True, axis=1)
        return changes[:, :rows].cumsum(axis=1)

    def trace_physics(
        self, role: str, function: Callable[[Names, Names], Any], outputs: Sequence[str]
    ) -> Graph:
        """Record a function that, like `dynamics`, reads the simulator's true values.

        Args:
            role: What error messages call the function.
            function: Of the true states, applied actions and inputs, and of the parameters.
            outputs: The names that it must return.

        Raises:
            InputError: If it cannot be traced, or returns other names.
        """
        signals = Names("signal", [*(state.name for state in self.states), *self.drives])
        return trace(role, function, signals, Names("parameter", self.nominal), outputs=outputs)


def nominal_point(env: EnvSchema, space: Space) -> Point:
    """The nominal values of what `space` varies, with an entry for each match of a pattern."""
    ranges = {
        name: replace(each, name=name)
        for each in space
        for name in select(each.name, env.nominal).names
    }
    return Point(Space(ranges.values()), [env.nominal[name] for name in ranges])
