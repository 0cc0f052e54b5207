"""Actuator models on a model's joints, as the parameters, states, tie and law that they add."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from sim2real.domain import Parameter
from sim2real.env.actuator_model import ActuatorModel
from sim2real.env.declarations import State
from sim2real.env.mjcf.model import driven_joints, names
from sim2real.env.mjcf.replacement import take_targets, take_torques
from sim2real.env.mjcf.signals import SLIDE
from sim2real.env.patterns import matches
from sim2real.env.physics import Tie
from sim2real.env.schema import EnvSchema
from sim2real.env.tracing import Names
from sim2real.errors import require, unknown
from sim2real.graph import Graph
from sim2real.math import Value

Declared = TypeVar("Declared", Parameter, State)


class _Servo(NamedTuple):
    """An actuator model on the joint `name`, with the indices of that joint and of its actuator."""

    model: ActuatorModel
    name: str
    joint: int
    actuator: int

    @property
    def prefix(self) -> str:
        return f"servo.{self.name}."


class Servos:
    """The `actuators` of an `Mjcf`, which may be none. Making it edits `spec`.

    Attributes:
        commanded: The compiled model in which their joints have position servos. It is never
            simulated, but gives the targets' limits and starts as for any other servo.
        driven: Each joint that has one, with its model.
        parameters: Those of all the actuator models.
        states: Likewise.
        frictions: For each friction loss that the law sets, by name, its degree of freedom.
    """

    def __init__(
        self, spec: Any, model: Any, given: ActuatorModel | Mapping[str, ActuatorModel] | None
    ) -> None:
        chosen, joints = _chosen(model, given or {}), names(model, "joint")
        self._spec = spec
        self.commanded, actuators = take_targets(spec, model, list(chosen))
        self.driven = [_Servo(each, joints[j], j, actuators[j]) for j, each in chosen.items()]
        self.parameters: list[Parameter] = []
        self.states: list[State] = []
        for each in self.driven:
            slides = model.jnt_type[each.joint] == SLIDE
            self.parameters += _in_units(each.model.parameters(each.prefix), slides)
            self.states += _in_units(each.model.states(each.prefix), slides)
        self._tied = list(self._tie(Names("parameter", [each.name for each in self.parameters])))
        self.frictions = {
            name: int(model.jnt_dofadr[each.joint])
            for each in self.driven
            if (name := f"joint.{each.name}.frictionloss") in self._tied
        }

    def __bool__(self) -> bool:
        return bool(self.driven)

    def simulated(self) -> Any:
        """Edit the spec again, so that their joints have motors. Returns that model."""
        actuators = {each.joint: each.actuator for each in self.driven}
        rubbing = self.commanded.dof_jntid[list(self.frictions.values())].tolist()
        return take_torques(self._spec, self.commanded, actuators, rubbing)

    def tie(self, own: Tie | None) -> Tie | None:
        """The env's `own` tie, together with the values that the servos give their joints."""
        if not self._tied:
            return own
        return lambda p: {**self._tie(p), **(own(p) if own else {})}

    def law(
        self, env: EnvSchema, controls: Sequence[str], own: Graph | None
    ) -> Callable[[Names, Names], dict[str, Value]]:
        """The law that turns targets into torques. They come from the env's `own` law, if any."""

        def law(s: Names, p: Names) -> dict[str, Value]:
            if own:
                found = own({name: (p if name in env.nominal else s)[name] for name in own.reads})
            else:
                found = {name: s[name] for name in controls}
            for each in self.driven:
                control = controls[self.commanded.actuator_ctrladr[each.actuator]]
                drive = each.model.drive(
                    s,
                    p,
                    target=found[control],
                    position=f"{each.name}_pos",
                    speed=f"{each.name}_vel",
                    step=env.dt / env.substeps,
                    prefix=each.prefix,
                )
                found |= {control: drive.torque, **drive.rates}
                if drive.friction is not None:
                    found[f"joint.{each.name}.frictionloss"] = drive.friction
            return found

        return law

    def _tie(self, p: Names) -> dict[str, Value]:
        return {
            f"joint.{each.name}.{attribute}": value
            for each in self.driven
            for attribute, value in each.model.joint(p, each.prefix).items()
        }


def _chosen(
    model: Any, given: ActuatorModel | Mapping[str, ActuatorModel]
) -> dict[int, ActuatorModel]:
    """The actuator model of each joint that gets one, by the joint's index."""
    scalar = {k: j for j, k in enumerate(names(model, "joint")) if model.jnt_type[j] >= SLIDE}
    if isinstance(given, ActuatorModel):
        driven = driven_joints(model).values() if model.nu else scalar.values()
        chosen = {joint: given for joint in scalar.values() if joint in driven}
        require(
            chosen,
            "no actuator of the model is on a hinge or slide, so there is none to replace. Name "
            'the joints, as in actuators={"elbow": ...}.',
        )
        return chosen
    hits = {pattern: matches(pattern, tuple(scalar)) for pattern in given}
    for pattern, found in hits.items():
        require(found, f"in actuators: {unknown('joint', pattern, scalar)}")
    broadest_first = sorted(hits, key=lambda pattern: -len(hits[pattern]))
    chosen = {scalar[name]: given[pattern] for pattern in broadest_first for name in hits[pattern]}
    return dict(sorted(chosen.items()))


def _in_units(parts: list[Declared], slides: bool) -> list[Declared]:
    """Parts that are declared for a hinge, with the units of a slide if the joint is one."""

    def linear(unit: str) -> str:
        return unit.replace("N m", "N").replace("kg m^2", "kg").replace("rad", "m")

    return [replace(each, unit=linear(each.unit)) for each in parts] if slides else parts
