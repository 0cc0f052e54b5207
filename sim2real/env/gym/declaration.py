"""`Gym`: what an env takes from a Gymnasium env."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import cached_property, partial
from typing import Any

import numpy as np

from sim2real.base.fields import check_types
from sim2real.domain import Parameter, Space
from sim2real.env.declarations import Action, State
from sim2real.env.definition import Env
from sim2real.env.gym import attributes as stored
from sim2real.env.gym.instance import Instance, guarded
from sim2real.env.mjcf.edits import ModelEditor
from sim2real.env.mjcf.files import digests
from sim2real.env.mjcf.friction import friction_warnings
from sim2real.env.mjcf.signals import channels
from sim2real.env.patterns import as_list
from sim2real.env.physics import Completion, Part, Physics, Tie, overridden, trace_tie, untied
from sim2real.env.schema import EnvSchema
from sim2real.env.tracing import Names
from sim2real.errors import InputError, require, unknown
from sim2real.graph import Graph

SEEDS = 2.0**31
"""`reset_seed` is drawn from within ± this. Its middle, 0, is what a start from a log gets, and
there the given state replaces the one that the Gymnasium env draws."""

TRIAL_STEPS = 20
_RESERVED = ("time", "reward", "step_reward", "terminated", "reset_seed", "action_delay")


class Gym(Physics):
    """A registered Gymnasium env as an env's `dynamics`. `Gym(id).env()` gives the whole `Env`.

    | Signal | Meaning |
    |---|---|
    | `obs_0`, `obs_1`, ... | The observation, flattened as by `gymnasium.spaces.flatten`. |
    | `action_0`, ... | The action in the env's own units. A discrete one is rounded. |
    | `step_reward` | The reward. |
    | `terminated` | 1 once it has terminated or truncated itself early. That is a failure. |
    | `<joint>_pos`, ... or `state_0`, ... | The env's own state, for logs and replay. |

    An env built on Gymnasium's `MujocoEnv` has the parameters of an `Mjcf`. Any other offers each
    public attribute that is a number and stays the same in an episode, with no physical bounds. An
    attribute that the constructor computes from others by plain arithmetic is computed anew when
    they change, and is a parameter only if `attributes` lists it.

    Args:
        id: The registered name, or `package:Name-v0` for one that a package registers.
        kwargs: For `gymnasium.make`.
        attributes: Further parameters, as paths from the unwrapped env, such as "_gain",
            "motor.lag" or "gains.0".
        tie: `tie(p)` gives attributes or model parameters by name, as functions of the others. Use
            it for any dependence that is not plain arithmetic in the constructor.
        state: The attributes that hold the state, beside a MuJoCo model's. By default it is
            `["state"]`, where that holds floats. Methods that replay logs need all of it.

    Raises:
        InputError: If the env is not registered, raises an error, or gives NaN in its first 20
            steps; if its observation has over 1,000 numbers; if its actions are not a bounded
            `Box`, `Discrete` or `MultiDiscrete`; or if a path names no number.
    """

    label, engines = "a Gymnasium env", ("gymnasium",)
    draws_start = True

    def __init__(
        self,
        id: str,
        *,
        kwargs: Mapping[str, Any] | None = None,
        attributes: Sequence[str] = (),
        tie: Tie | None = None,
        state: Sequence[str] | None = None,
    ) -> None:
        require(isinstance(id, str), f'Gym takes an id such as "Name-v0", not {id!r}.')
        given = {"kwargs": kwargs, "attributes": as_list(attributes), "tie": tie}
        check_types(id, Gym.__init__, given | {"state": state and as_list(state)})
        self.id, self.kwargs, self._tie, self.state_paths = id, dict(kwargs or {}), tie, state
        self.idle: list[Instance] = []
        """Copies for engines to reuse. Making one can take as long as a whole episode."""
        with guarded(id):
            self.sample = sample = Instance(id, self.kwargs)
            root, file = sample.root, sample.file
            self.editor = ModelEditor(*sample.load_model()) if file else None
            before = stored.numbers(root)
            self.formulas = stored.formulas(root)
            self._check_finite(sample)
            sample.paths = self._state_paths(state)
            fixed = [k for k, value in before.items() if stored.read(root, k) == value]
            own = {*self.formulas, *sample.paths, *_RESERVED, "dt"}
            offered = [k for k in fixed if not (file or k in own or "screen" in k.lower())]
            self.attributes = {path: self._number(path) for path in offered + as_list(attributes)}
        self.formulas = {k: code for k, code in self.formulas.items() if k not in self.attributes}
        self.observations = [f"obs_{index}" for index in range(sample.entries)]
        self.states = self._states()

    def env(self, **fields: Any) -> Env:
        """An `Env` with the Gymnasium env's observation, reward and termination.

        Args:
            **fields: Any field of `Env` but `dynamics`, `substeps` and `sensor_rate`. By default
                `steps` is the registered time limit, and `rate` is 1 / `dt`, or else `render_fps`,
                or else 1 Hz.

        Raises:
            InputError: If there is neither a time limit nor `steps`, or `Env` refuses a field.
        """
        import gymnasium

        root = self.sample.root
        dt, fps = getattr(root, "dt", None), root.metadata.get("render_fps")
        spec = gymnasium.registry.get(root.spec.id, root.spec)
        steps = self.kwargs.get("max_episode_steps", spec.max_episode_steps)
        require(
            steps or "steps" in fields,
            f"the Gymnasium env {self.id} has no time limit. Register it with max_episode_steps, "
            f"or write `env = Gym({self.id!r}).env(steps=...)` in an env.py.",
        )
        given = {
            "description": f"Gymnasium's {self.id}",
            "rate": round(1 / float(dt), 9) if dt and stored.is_number(dt) else fps or 1,
            "steps": steps,
            "reward": lambda s: s.step_reward,
        }
        return Env(dynamics=self, **(given | fields))

    def make(self) -> Instance:
        """A new running copy of the Gymnasium env, for an engine."""
        instance = Instance(self.id, self.kwargs, self.sample.paths)
        if self.editor:
            instance.use_model(self.editor.model)
        return instance

    def complete(self, env: EnvSchema) -> Completion:
        require(
            env.substeps == env.readings_per_step == 1,
            "a Gymnasium env takes whole steps. Leave out substeps and sensor_rate.",
        )
        found = [each.parameter for each in self.editor.parameters.values()] if self.editor else []
        found += [Parameter(path, float(value)) for path, value in self.attributes.items()]
        # Only a tie can give a parameter of the env's own any effect.
        merge = overridden if self._tie else partial(self._replaced, "parameter")
        return {
            "parameters": untied(self._tie, merge(found, env.parameters)),
            "states": self._replaced("state", self.states, env.states),
            "actions": self._replaced("action", self.sample.actions(), env.actions),
        }

    def default_task(self, env: EnvSchema) -> dict[str, Callable[[Names], Any]]:
        seen = [*self.observations, *(each.name for each in env.inputs)]
        return {
            "observation": lambda s: {name: s[name] for name in seen},
            "failure": lambda s: s.terminated > 0.5,
        }

    def trace(self, env: EnvSchema) -> dict[str, Graph]:
        tie = trace_tie(self._tie, env.parameters)
        with guarded(self.id):
            for path in tie.outputs:
                if not (self.editor and path in self.editor.parameters):
                    self._number(path)
        return {"tie": tie} if self._tie else {}

    def choices(self) -> Mapping[Action, tuple[float, ...]]:
        return self.sample.choices()

    def digested(self, parameters: Sequence[Parameter]) -> Sequence[Parameter]:
        return self.editor.digested(parameters) if self.editor else parameters

    def identity(self) -> Any:
        """The id, arguments, source code and model files, since the env's code is not traced."""
        root, file = self.sample.root, self.sample.file
        given = {k: v for k, v in root.spec.kwargs.items() if " at 0x" not in repr(v)}
        given = {k: repr(v) for k, v in given.items() if not file or v != root.fullpath}
        return [self.id, given, stored.source(type(root)), digests(file) if file else []]

    def cautions(self, env: EnvSchema, space: Space) -> list[str]:
        return friction_warnings(self.editor, env, space) if self.editor else []

    def check_replay(self) -> None:
        lead = f"the Gymnasium env {self.id} cannot be set to a recorded state"
        remedy = (
            "Name the attributes that hold all of its state with Gym(..., state=[...]), or use a "
            "method that replays no logs, such as bayrn."
        )
        require(self.sample.paths, f"{lead}: it has neither `state` nor a MuJoCo model. {remedy}")
        held = ", ".join(self.sample.paths)
        require(self._is_replayable, f"{lead}: its next step depends on more than {held}. {remedy}")

    @cached_property
    def _is_replayable(self) -> bool:
        """Whether a fresh copy, given another's state in mid-episode, moves on as that does."""
        with guarded(self.id):
            first, second = self.make(), self.make()
            first.reset(1)
            second.reset(2)
            push = 0.2 * first.low + 0.8 * first.high
            for _ in range(3):
                first.step(push)
            start = first.state().copy()
            second.set_state(start)
            second.root.np_random = deepcopy(first.root.np_random)
            first.step(push)
            second.step(push)
        error, motion = second.state() - first.state(), first.state() - start
        return bool(np.linalg.norm(error) <= 1e-2 * np.linalg.norm(motion) + 1e-9)

    def _replaced(self, kind: str, found: Sequence[Part], given: Sequence[Part]) -> list[Part]:
        """`overridden`, where the env may replace parts but add none."""
        names = [part.name for part in found]
        for part in given:
            require(part.name in names, f"{self.id}: {unknown(kind, part.name, names)}")
        return overridden(found, given)

    def _check_finite(self, sample: Instance) -> None:
        sample.reset(0)
        middle = (sample.low + sample.high) / 2
        for step in range(1, TRIAL_STEPS + 1):
            observation, reward, *ended = sample.step(middle)
            for name, value in {"observation": observation, "reward": np.array(reward)}.items():
                require(
                    np.isfinite(value).all(),
                    f"its {name} is {value} in step {step}, with nominal values and the middle "
                    "action. It must be finite; mend its `step`.",
                )
            if any(ended):
                break

    def _state_paths(self, given: Sequence[str] | None) -> list[str]:
        """The attributes that hold the state: a MuJoCo model's, and those `given`."""

        def numeric(path: str) -> bool:
            value = stored.read(self.sample.root, path)
            parts = value if isinstance(value, list | tuple) else [value]
            return all(np.asarray(x).dtype.kind == "f" or stored.is_number(x) for x in parts)

        own = ["data.qpos", "data.qvel", "data.act"] if self.editor else []
        if given is None:
            return own or ["state"] * numeric("state")
        for path in as_list(given):
            require(numeric(path), f"state: {path!r} is no attribute of it that holds floats.")
        return [*own, *as_list(given)]

    def _number(self, path: str) -> Any:
        """The value of an attribute, which must be one number that can be set."""
        root = self.sample.root
        value, (parent, dot, _) = stored.read(root, path), path.rpartition(".")
        if value is None:
            near = stored.numbers(stored.read(root, parent) if parent else root)
            raise InputError(unknown("attribute", path, [parent + dot + name for name in near]))
        require(
            stored.is_number(value),
            f"the attribute {path} is {value!r}, not one number. Name an entry, as in {path}.0.",
        )
        stored.write(root, path, value)  # a read-only one fails here, and not in training
        return value

    def _states(self) -> list[State]:
        moving = channels(self.editor.model).values() if self.editor else ()
        own = [State(each.name, each.unit) for each in moving if not each.stage]
        own += [State(f"state_{k}") for k in range(len(self.sample.state()) - len(own))]
        return [
            *(State(name, logged=not own) for name in self.observations),
            State("step_reward", logged=False),
            State("terminated", logged=False),
            # With no state to start from, only its seed tells a simulation how an episode began.
            State("reset_seed", start=(-SEEDS, SEEDS), measured=not own, logged=False),
            *own,
        ]
