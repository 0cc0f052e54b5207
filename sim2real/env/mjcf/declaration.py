"""`Mjcf`: what an env takes from a model, and what it may add to it."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

from sim2real.base.fields import check_types
from sim2real.base.storage import expanded
from sim2real.domain import Parameter, Space
from sim2real.domain.parameter import check_numbers
from sim2real.domain.space import Array
from sim2real.env.actuator_model import ActuatorModel
from sim2real.env.declarations import Action, State, ends
from sim2real.env.mjcf import signals
from sim2real.env.mjcf.controls import request_for_actions
from sim2real.env.mjcf.edits import ModelEditor
from sim2real.env.mjcf.files import digests, model_files
from sim2real.env.mjcf.friction import friction_warnings
from sim2real.env.mjcf.kinematics import BodyPoint, find_point, site_coordinate
from sim2real.env.mjcf.model import check_delays, load, names
from sim2real.env.mjcf.odometry import Odometry
from sim2real.env.mjcf.servos import Servos
from sim2real.env.mjcf.simplified import simplify
from sim2real.env.mjcf.start import Start, normalised
from sim2real.env.patterns import as_list, matches
from sim2real.env.physics import Completion, Physics, Scene, Tie, overridden, trace_tie, untied
from sim2real.env.schema import EnvSchema
from sim2real.env.tracing import Names
from sim2real.errors import InputError, require, unknown
from sim2real.graph import Graph
from sim2real.math import Value


class Mjcf(Physics):
    """A MuJoCo model as an env's `dynamics`.

    The model supplies the env's parameters, states and actions. One that the env lists replaces the
    model's of that name. Physics steps are the model's `timestep`, shortened if need be to divide
    the time between readings. An unnamed actuator takes its joint's name, and any other unnamed
    element is called by its index, as `geom3`.

    | In the model | Signals | By default |
    |---|---|---|
    | Hinge, slide | `<joint>_pos`, `_vel` | The position is measured, the velocity derived. |
    | Free joint | `<joint>_x`, `_y`, `_z`, `_vx`, `_vy`, `_vz`, and a ball joint's | Likewise. |
    | Ball joint | `<joint>_qw`, `_qx`, `_qy`, `_qz`, `_wx`, `_wy`, `_wz` | Measured. |
    | Site | `<site>_x`, `_y`, `_z` | Derived from joint readings and the nominal geometry. |
    | Sensor | `<sensor>`, or with `_w`, `_x`, `_y`, `_z` or `_0`, `_1`, ... | Only in `s.true`. |
    | Activation | `<actuator>_act` | Hidden. |

    Each control is an action within its `ctrlrange`. A position target, in whatever unit, is safe
    when it holds. It starts at the keyframe's `ctrl` or else at the start pose, and without a
    `ctrlrange` keeps to its joint's range. A force or velocity is safe at 0. Any other control, and
    any without limits, needs an `Action` in the env. Activations that neither the keyframe nor the
    env gives start at rest in the start pose.

    | Parameter | Meaning |
    |---|---|
    | `gravity` | Its size in m/s². The direction stays. |
    | `body.<name>.mass` | In kg. The inertia scales with it. |
    | `body.<name>.com_x`, `com_y`, `com_z` | In m, in the body's frame. |
    | `body.<name>.inertia` | The largest principal moment at nominal mass. All three scale. |
    | `geom.<name>.size`, `size_1`, `size_2` | Of solid primitives. An inferred inertia follows. |
    | `geom.<name>.friction`, `pair.<name>.friction` | Sliding friction. |
    | `geom.<name>.softness`, `pair.<name>.softness` | The time constant of a positive `solref`. |
    | `geom.<name>.slope` | In rad. A fixed plane tilts about its y axis, to rise along its x. |
    | `joint.<name>.damping`, `armature`, `frictionloss`, `stiffness` | Not of free joints. |
    | `joint.<name>.offset` | Added to its `ref`. Stops and springs move with the zero. |
    | `joint.<name>.encoder_bias` | Added to its readings. Stops and springs stay. |
    | `tendon.<name>.damping`, `armature`, `frictionloss`, `stiffness` | As in the model. |
    | `tendon.<name>.length` | The upper end of its range. |
    | `actuator.<name>.gain` | A motor's `gainprm`. A servo's is 1, and scales all its gains. |
    | `actuator.<name>.kp`, `ki`, `kv` | A servo's gains. `kv` is also a damper's, or back-EMF. |
    | `actuator.<name>.resistance`, `motorconst`, `force`, `scale` | Of a DC motor, or a muscle. |
    | `actuator.<name>.gear`, `force_limit` | The limit is 1e9 where the model has none. |

    Args:
        source: XML text, or a UTF-8 file that refers to at most 10,000 others. A relative path
            starts from the Python file that names it.
        keyframe: The name of the start pose. By default it is the model's own pose.
        jitter: Every position and velocity starts within this much of that pose, in its own unit.
        measured: Names or patterns of further signals that the robot reads: velocities, sensors,
            sites, activations. Logs must then hold them.
        hidden: Names or patterns of states that the robot cannot read.
        law: `law(s, p)` runs at every physics step, between the env's actions and the model's
            actuators. It reads true states, applied actions and parameters. It returns every
            actuator's control, and the time derivative of each state that the env adds. The env's
            `actions` then replace the model's.
        tie: `tie(p)` gives parameters of the model by name, as functions of the env's own, such as
            a rod's inertia from its length. A study cannot vary those that it only sets.
        actuators: A model from `sim2real.actuators` for every actuated hinge and slide, or for all
            if none is actuated. Or one for each name or pattern of joints, of which the narrowest
            counts. It replaces the joint's actuator, whose control becomes a position target, and
            its parameters are `servo.<joint>.<name>`. A `law` runs before it.
        contacts: Names or patterns of the only moving geoms that collide in simulation, such as
            feet. They touch nothing but fixed geoms. The twin keeps all of the model's contacts.
        timestep: The physics step of simulations in s, in place of the model's own, which the twin
            keeps.

    Attributes:
        model: The compiled `mujoco.MjModel`, with nominal values.
        actions: By control, its `Action`, or None where the model leaves its limits or its safe
            value open.

    Raises:
        InputError: If MuJoCo cannot load the model, a keyframe or signal is unknown, or `jitter` is
            negative.
    """

    label, engines = "an MJCF model", ("mujoco", "compiled")

    def __init__(
        self,
        source: str | Path,
        *,
        keyframe: str | None = None,
        jitter: float = 0.0,
        measured: Sequence[str] = (),
        hidden: Sequence[str] = (),
        law: Callable[[Names, Names], Any] | None = None,
        tie: Tie | None = None,
        actuators: ActuatorModel | Mapping[str, ActuatorModel] | None = None,
        contacts: Sequence[str] | None = None,
        timestep: float | None = None,
    ) -> None:
        measured, hidden = as_list(measured), as_list(hidden)
        given = {"source": source, "keyframe": keyframe, "measured": measured, "hidden": hidden}
        additions = {"law": law, "tie": tie, "actuators": actuators}
        contacts = None if contacts is None else as_list(contacts)
        self._simplified = {"contacts": contacts, "timestep": timestep}
        check_types("the model", Mjcf.__init__, given | additions | self._simplified)
        check_numbers("the model", {"jitter": jitter})
        require(jitter >= 0, "jitter cannot be negative.")
        if not str(source).lstrip().startswith("<"):
            home = Path(sys._getframe(1).f_globals.get("__file__", "_")).parent
            source = (home / expanded(source)).resolve()
        self.source, self.law, self._jitter = source, law, jitter
        self._arguments: dict[str, Any] = given | additions | {"source": source, "jitter": jitter}
        spec, model = load(source)
        model = simplify(spec, model, contacts, timestep)
        self.servos, self._digests = Servos(spec, model, actuators), digests(source)

        keys = names(model, "key")
        require(keyframe in [None, *keys], unknown("keyframe", str(keyframe), keys))
        self.keyframe = -1 if keyframe is None else keys.index(keyframe)
        self.rest = Start(spec, self.servos.commanded, self.keyframe, direct=law is None)
        self.controls = tuple(control.name for control in self.rest.controls)
        self.actions = self._own_actions(self.rest.data.ctrl)

        self.model, self._tie = self.servos.simulated(), self.servos.tie(tie)
        self.editor, self.channels = ModelEditor(spec, self.model), signals.channels(self.model)
        self._measured, self._hidden = self._matching(measured), self._matching(hidden)

    def start(self, name: str) -> float:
        """The value of the signal `name` in the start pose, without jitter."""
        channel = self.channels[name]
        return float(getattr(self.rest.data, channel.field).flat[channel.entry])

    def point(self, name: str, offset: Sequence[float] = (0.0, 0.0, 0.0)) -> BodyPoint:
        """A point on the robot, for use in task functions.

        Args:
            name: A site, or else a body, whose origin is then meant.
            offset: From there, in m along the body's axes.

        Returns:
            A point whose `position(s)` is its x, y and z in the world, in m, and whose
            `jacobian(s)` has their derivatives by joint name. With `s.true` in place of `s`, they
            are the true ones, and not those that the readings imply.

        Raises:
            InputError: If the name is unknown, or `offset` is not three numbers.
        """
        return find_point(self.model, name, offset)

    def complete(self, env: EnvSchema) -> Completion:
        readings = env.readings_per_step
        needed = max(env.substeps, env.dt / self.model.opt.timestep)
        substeps = readings * ceil(needed / readings - 1e-3)
        check_delays(self.model, env.dt / substeps)
        found = [each.parameter for each in self.editor.parameters.values()]
        found += self.servos.parameters
        states = self._states(env.states)
        return {
            "parameters": untied(self._tie, overridden(found, env.parameters)),
            "states": states,
            "actions": self._actions(env.actions, states),
            "substeps": substeps,
        }

    def trace(self, env: EnvSchema) -> dict[str, Graph]:
        tie, known = trace_tie(self._tie, env.parameters), self.editor.parameters
        for name in tie.outputs:
            require(name in known, f"in tie: {unknown('parameter of the model', name, known)}")
        graphs = {"tie": tie} if self._tie else {}
        own = [state.name for state in env.states if state.name not in self.channels]
        if self.law:
            others = {state.name for state in self.servos.states}
            outputs = [*self.controls, *(name for name in own if name not in others)]
            graphs["law"] = env.trace_physics("law", self.law, outputs)
        if self.servos:
            law = self.servos.law(env, self.controls, graphs.get("law"))
            outputs = [*self.controls, *own, *self.servos.frictions]
            graphs["law"] = env.trace_physics("actuators", law, outputs)
        return graphs

    def extras(self, env: EnvSchema) -> dict[str, Callable[[Names], Value]]:
        return {
            name: partial(site_coordinate, self.model, *divmod(channel.entry, 3))
            if channel.field == "site_xpos"
            else partial(_undeclared, name)
            for name, channel in self.channels.items()
            if channel.stage
        }

    def sensors(self) -> list[str]:
        return [name for name, channel in self.channels.items() if channel.field == "sensordata"]

    def detailed(self) -> "Mjcf | None":
        return Mjcf(**self._arguments) if self._is_simplified else None

    @property
    def _is_simplified(self) -> bool:
        return any(value is not None for value in self._simplified.values())

    def settled(self, env: EnvSchema, starts: Array) -> Array:
        return self.rest.settled(env, starts)

    def unlogged(
        self, env: EnvSchema, states: Array, commands: Array, rate: float
    ) -> dict[str, Array]:
        found = self.rest.unlogged(env, states, commands, rate)
        if odometry := Odometry.of(self.model, env):
            log = dict(zip([state.name for state in env.states], states.T, strict=True))
            found |= odometry(log, rate)
        return found

    def estimated(self, env: EnvSchema) -> list[str]:
        return odometry.states if (odometry := Odometry.of(self.model, env)) else []

    def digested(self, parameters: Sequence[Parameter]) -> Sequence[Parameter]:
        return self.editor.digested(parameters)

    def identity(self) -> Any:
        return [self._digests, self.keyframe, *[self._simplified] * self._is_simplified]

    def files(self) -> list[Path]:
        return model_files(self.source) if isinstance(self.source, Path) else []

    def is_position(self, state: str) -> bool:
        return state not in self.channels or self.channels[state].field == "qpos"

    def scene(self) -> Scene:
        joints = [name for name, channel in self.channels.items() if channel.field == "qpos"]
        return Scene(self.source, {name: self.start(name) for name in joints})

    def cautions(self, env: EnvSchema, space: Space) -> list[str]:
        return friction_warnings(self.editor, env, space)

    def check_replay(self) -> None:
        delays = [*self.model.actuator_delay, *self.model.sensor_delay]
        elements = [*names(self.model, "actuator"), *names(self.model, "sensor")]
        if delayed := [name for name, delay in zip(elements, delays, strict=True) if delay]:
            raise InputError(
                f"this model cannot be set to a recorded state, since {', '.join(delayed)} keeps "
                "a delay buffer of its own. Take `delay` out of the MJCF, and give the env an "
                "action_delay."
            )

    def _own_actions(self, commands: Array) -> dict[str, Action | None]:
        return {c.name: c.action(x) for c, x in zip(self.rest.controls, commands, strict=True)}

    def _matching(self, patterns: Sequence[str]) -> list[str]:
        found: list[str] = []
        for pattern in patterns:
            hits = matches(pattern, tuple(self.channels))
            require(hits, unknown("signal", pattern, self.channels))
            found += hits
        return found

    def _states(self, given: Sequence[State]) -> list[State]:
        known = [*self.channels, *(state.name for state in self.servos.states)]
        for state in given:
            require(
                self.law or state.name in known,
                f"{unknown('state', state.name, known)} A state of your own needs a `law`.",
            )
        states = []
        for name, channel in self.channels.items():
            if channel.stage and name not in self._measured:
                continue
            start = self.start(name)
            moves = channel.field in ("qpos", "qvel")
            seen = name in self._measured or (moves and not channel.rate_of)
            measured, unit = seen and name not in self._hidden, channel.unit
            span = (start - self._jitter, start + self._jitter) if moves else start
            states.append(State(name, unit, start=span, rate_of=channel.rate_of, measured=measured))
        return overridden(states + self.servos.states, given)

    def _actions(self, given: Sequence[Action], states: Sequence[State]) -> list[Action]:
        require(
            self.controls,
            "the model has no actuator. Add an <actuator> with a <motor>. A URDF cannot hold one, "
            "so convert it with `sim2real new DIR --mjcf FILE`.",
        )
        if self.law and given:
            return list(given)
        for action in given:
            require(
                action.name in self.controls,
                f"{unknown('actuator', action.name, self.controls)} "
                "An action of your own needs a `law`.",
            )
        pose = np.array([[np.mean(ends(state.start)) for state in states[: self.model.nq]]])
        commands = self.rest.commands(normalised(self.model, pose)[0])
        actions = self._own_actions(commands) | {action.name: action for action in given}
        pairs = zip(self.rest.controls, commands, strict=True)
        if undeclared := [(c, initial) for c, initial in pairs if actions[c.name] is None]:
            raise InputError(request_for_actions(undeclared))
        return [action for action in actions.values() if action]


def _undeclared(name: str, _: Names) -> Value:
    """Stands in for a sensor that `measured` does not list, so that reading it is an error."""
    raise InputError(
        f"{name} is a sensor of the model. If the robot has it too, say so with "
        f"Mjcf(..., measured=[{name!r}]). Otherwise, a reward may read it through s.true."
    )
