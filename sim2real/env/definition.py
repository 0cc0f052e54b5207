"""The declaration of a robot and its task, and the tracing of its functions."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from sim2real.base import display
from sim2real.base.fields import check_fields
from sim2real.base.seeds import stream
from sim2real.domain.parameter import check_numbers
from sim2real.domain.space import Array
from sim2real.env.checks import check_kinds, check_names, check_substeps, check_timing
from sim2real.env.declarations import Controller, State, ends
from sim2real.env.hardware import Hardware
from sim2real.env.physics import Equations, Physics
from sim2real.env.rules import Rules
from sim2real.env.schema import EnvSchema
from sim2real.env.task import DRAW, trace_controllers, trace_start, trace_task
from sim2real.env.tracing import Names
from sim2real.env.truth import TERM, from_readings, truths
from sim2real.env.twin import Twin
from sim2real.errors import require, unknown
from sim2real.graph import Graph
from sim2real.math import Value


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Env(EnvSchema):
    """A robot's parameters, signals, dynamics and task. All arguments are keywords.

    Each function is called once, on symbols, and recorded as a graph, which is compiled for
    training and evaluated on a target. So write plain arithmetic with `sim2real.math`, up to 5,000
    operations a function. Helper functions and loops of fixed length work. Random numbers and state
    kept between calls become constants.

    The task functions take `s` alone:

    | Entry | Holds |
    |---|---|
    | `s.<name>` | A measured state, a velocity derived from one, an input, a command or a memory. |
    | `s.time` | The seconds since the episode began, in whole control steps. |
    | `s.previous.<name>` | Any entry one control step earlier, and at the start as it is then. |
    | `s.true.<name>` | The simulator's own value of a state, site, sensor or parameter. |

    The observation cannot depend on `s.true`. For what the rest becomes on a robot, see
    `as_measured`.

    Raises:
        InputError: If a field is out of range, a name is unknown or taken twice, or a function
            cannot be traced. The message names the function and says what to write.
    """

    dynamics: Callable[[Names, Names], Any] | Physics
    """An `Mjcf`, a `Gym`, or equations `dynamics(s, p)`. Equations read the true states, applied
    actions and inputs from `s` and the parameters from `p`. They return each state's time
    derivative by name, leaving out a state that another is the `rate_of`."""
    reward: Callable[[Names], Any]
    """`reward(s)` gives a step's reward, from the signals after it, its commands and its inputs.
    It may give a dict of named terms, which are added up, and logged and plotted one by one."""
    observation: Callable[[Names], Any] | None = None
    """`observation(s)` gives the policy's entries by name, from the signals, inputs and last
    commands. By default they are the signals, then the inputs."""
    failure: Callable[[Names], Any] | None = None
    """`failure(s)` says whether the episode ends after this step, which still earns its reward."""
    failure_reward: float = 0.0
    """Earned for each step that a failed episode does not reach. If your rewards are negative, set
    it below them, or failing early pays."""
    success: Callable[[Names], Any] | None = None
    """`success(s)` is a condition that must hold through the last `success_hold` seconds of an
    episode that did not fail."""
    success_hold: float = 0.0
    """In s, at most the length of an episode. With 0, the last step alone counts."""
    critic: Callable[[Names], Any] | None = None
    """`critic(s)` gives entries by name that PPO's critic reads beside the observation, such as
    true velocities. The policy never sees them."""
    start: Callable[[Names, Names], Any] | None = None
    """`start(s, u)` gives some start states by name, where independent ranges will not do, as for a
    random heading. `s` has the states as drawn from `State.start`, and `u.<any name>` is a further
    uniform draw from 0 to 1."""
    solved: float | None = None
    """A return that counts as good in simulation. Learners retry below it."""
    unstable: Callable[[Names], Any] | None = None
    """`unstable(s)` says where open-loop replay is hopeless, such as near a balance. Window errors
    leave such windows out."""
    twin: Twin | None = None
    """A held-out simulator that stands in for the robot, for the target `held-out`."""
    controllers: Mapping[str, Controller] = field(default_factory=dict)
    """Hand-written policies, by name."""
    hardware: Hardware = field(default_factory=Hardware)
    """Walls and state limits, which simulators and exports share, and the robot's routines."""
    drawing: Callable[[Names], Any] | None = None
    """`drawing(s)` gives a stick figure for animations: a list of lines, each a list of (x, y)
    points. Lines that read no signal are scenery. It may change while a run goes on."""
    description: str = ""
    """One line about the robot."""

    graphs: Mapping[str, Graph] = field(init=False)
    """The traced functions by role, and each controller as `controller <name>`."""

    sketch: Graph | None = field(init=False, default=None)
    """The traced `drawing`. It is not among `graphs`, since no result depends on it."""

    rules: Rules = field(init=False)
    """The walls and state limits of simulators, the twin and exports. They are `hardware`'s, to
    which a study adds `safety.limits`. In a run they are those that it began with."""

    def __post_init__(self) -> None:
        check_kinds(self)
        check_timing(self)
        object.__setattr__(self, "description", self.description or "")
        check_fields("the env", self)
        self._check_task()
        for key, value in self.physics.complete(self).items():
            object.__setattr__(self, key, value)
        for role, default in self.physics.default_task(self).items():
            object.__setattr__(self, role, getattr(self, role) or default)
        check_names(self)
        check_timing(self)  # the physics may have raised `substeps`
        check_substeps(self)
        require(
            not (self.start and self.physics.draws_start),
            f"{self.physics.label} chooses its own start. Leave out `start`, and change its reset.",
        )
        if self.pushes:
            self.physics.check_replay()  # a push sets the state
        self.hardware.check(self)
        object.__setattr__(self, "rules", Rules.of(self.hardware))
        if self.twin:
            self.domains(self.twin.parameters)
        object.__setattr__(self, "graphs", self._trace())

    def __repr__(self) -> str:
        return f"<Env: {self.description or ', '.join(state.name for state in self.states)}>"

    def _repr_html_(self) -> str:
        actions = [(a.name, a.low, a.high, a.unit, a.safe) for a in self.actions]
        parameters = [(p.name, p.nominal, p.unit) for p in self.parameters]
        return display.card(
            f"Env of {self.steps} steps at {self.rate:g} Hz",
            self.description,
            f"It observes {', '.join(self.observations)}.",
            display.table(["Action", "low", "high", "unit", "safe"], actions),
            display.table(["Parameter", "nominal", "unit"], parameters),
        )

    def without_twin(self) -> "Env":
        """A copy with no twin. It shares the graphs, as a new trace might record other values."""
        bare = copy(self)
        object.__setattr__(bare, "twin", None)
        return bare

    def discretised(self, levels: Mapping[str, int | Sequence[float]]) -> "Env":
        """A copy in which some actions are discrete.

        Args:
            levels: By action name, a count of evenly spaced levels or a list of them, as for
                `Action.levels`. An action that has levels already can keep some of them.

        Raises:
            InputError: If an action is unknown, or the levels do not suit it or a wall.
        """
        actions, changed = {action.name: action for action in self.actions}, copy(self)
        for name, given in levels.items():
            require(name in actions, unknown("action", name, actions))
            own = actions[name].choices
            actions[name] = replace(actions[name], levels=given)
            require(
                not own or set(actions[name].choices) <= set(own),
                f"{name} can only be sent {list(own)}. List some of those.",
            )
        object.__setattr__(changed, "actions", list(actions.values()))
        self.hardware.check(changed)
        return changed

    def draw_starts(self, n: int, seed: int) -> Array:
        """Draw start states, each uniformly from its `State.start`.

        Then `start` is applied. An `Mjcf` scales its quaternions to length 1, and moves its
        servos' activations to the drawn pose.

        Args:
            n: The number of episodes.
            seed: The same seed gives the same draws.

        Returns:
            An (n, states) array.
        """
        low, high = np.array([ends(state.start) for state in self.states]).T
        drawn = low + (high - low) * stream(seed, "starts").random((n, len(low)))
        if graph := self.graphs.get("start"):
            named = dict(zip([state.name for state in self.states], drawn.T, strict=True))
            named |= {k: stream(seed, k).random(n) for k in graph.reads if k.startswith(DRAW)}
            drawn = drawn.copy()
            for name, value in graph(named).items():
                drawn[:, list(named).index(name)] = value
        return self.physics.settled(self, drawn)

    @cached_property
    def physics(self) -> Physics:
        """`dynamics` behind the interface that all its kinds share."""
        return self.dynamics if isinstance(self.dynamics, Physics) else Equations(self.dynamics)

    @property
    def observations(self) -> tuple[str, ...]:
        """The names of the observation's entries, in order."""
        return tuple(self.graphs["observation"].outputs)

    @property
    def privileged(self) -> tuple[str, ...]:
        """The names of the entries of `critic`, in order."""
        return tuple(self.graphs["critic"].outputs) if "critic" in self.graphs else ()

    @property
    def terms(self) -> tuple[str, ...]:
        """The names of the reward's terms, in order. A plain reward has none."""
        return tuple(name.removeprefix(TERM) for name in self.graphs["reward"].outputs)[1:]

    @property
    def remembered(self) -> tuple[str, ...]:
        """The names of all memory: that declared, and that behind `s.time` and `s.previous`."""
        return tuple(self.graphs["memory"].outputs) if "memory" in self.graphs else ()

    @cached_property
    def truths(self) -> tuple[str, ...]:
        """The names of the states and parameters that the task reads through `s.true`."""
        return truths(self.graphs)

    def as_measured(self) -> "Env":
        """The env as it runs on a robot or a log, where there is no true state.

        Readings stand in for true states, and nominal values for parameters. What needs a state
        that is neither measured nor derived is left out: a term of the reward, the success, or a
        condition of the failure, which then holds where the other conditions decide it. A plain
        reward that needs one becomes 0.
        """
        return _as_measured(self) if self.truths else self

    def derivatives(self, values: Mapping[str, Value]) -> dict[str, Value]:
        """Evaluate the equations. An env with an `Mjcf` or a `Gym` has none.

        Args:
            values: By name, the states, actions, inputs and parameters, as numbers or arrays.

        Returns:
            The time derivative of every state, by name.
        """
        rates = {state.rate_of: values[state.name] for state in self.states if state.rate_of}
        return self.graphs["dynamics"](values) | rates

    def _check_task(self) -> None:
        numbers = {"failure_reward": self.failure_reward, "success_hold": self.success_hold}
        check_numbers("the env", numbers)
        check_numbers("the env", {"solved": self.solved}, optional=True)
        duration = self.steps / self.rate
        require(0 <= self.success_hold <= duration, f"success_hold must be 0 to {duration:g} s.")

    def _trace(self) -> dict[str, Graph]:
        graphs = self.physics.trace(self)
        roles = ("observation", "reward", "failure", "success", "unstable", "critic", "drawing")
        functions = {role: getattr(self, role) for role in roles}
        graphs |= trace_task(self, self.physics, functions, graphs.get("tie"))
        object.__setattr__(self, "sketch", graphs.pop("drawing", None))
        graphs |= trace_controllers(self, self.controllers, graphs["observation"])
        graphs |= {"start": trace_start(self, self.start)} if self.start else {}
        # An engine computes only the sensors that are states.
        missing = set(truths(graphs)).difference(self.nominal, (each.name for each in self.states))
        if added := [State(n, measured=False) for n in self.physics.sensors() if n in missing]:
            object.__setattr__(self, "states", [*self.states, *added])
        return graphs


@lru_cache(4)
def _as_measured(env: Env) -> Env:
    measured = copy(env)
    vars(measured).update(graphs=from_readings(env, env.graphs), truths=())
    return measured


def engine_values(env: Env, domains: Array) -> dict[str, Array]:
    """The (n,) columns of (n, parameters) `domains` by name, and the values that the tie sets."""
    values = dict(zip(env.nominal, domains.T, strict=True))
    tied = env.graphs["tie"](values) if "tie" in env.graphs else {}
    return values | {name: np.broadcast_to(value, len(domains)) for name, value in tied.items()}
