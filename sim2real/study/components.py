"""Methods, learners and targets by name: the bundled ones, and classes in users' files."""

from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Any

from sim2real import methods
from sim2real.base.options import Options, parse
from sim2real.base.storage import expanded
from sim2real.env import Env, load_env
from sim2real.env.folders import bundled_envs, located_errors, run_file
from sim2real.errors import InputError, located, require, unknown
from sim2real.learners import CEM, CMA, DQN, PPO, PoWER
from sim2real.learners.protocol import ChecksEnv
from sim2real.study.file import bundled_studies, merge, read_study
from sim2real.study.schema import Choice
from sim2real.targets import Gymnasium, HeldOut, LeRobot, Manual, Quanser, Ros2
from sim2real.targets.kinds import required_method

BUNDLED: Mapping[str, Mapping[str, type[Options]]] = {
    "method": {
        "bayrn": methods.BayRn,
        "npdr": methods.NPDR,
        "bayessim": methods.BayesSim,
        "simopt": methods.SimOpt,
        "point-estimate": methods.PointEstimate,
        "sprl": methods.SPRL,
        "doraemon": methods.Doraemon,
        "llm": methods.LLM,
        "prior": methods.Prior,
        "nominal": methods.Nominal,
        "uniform": methods.UniformRandomization,
    },
    "learner": {"cma": CMA, "cem": CEM, "power": PoWER, "ppo": PPO, "dqn": DQN},
    "target": {
        "held-out": HeldOut,
        "gymnasium": Gymnasium,
        "lerobot": LeRobot,
        "ros2": Ros2,
        "quanser": Quanser,
        "manual": Manual,
    },
}
_VERBS = {"method": "search", "learner": "train"}


@dataclass(frozen=True)
class Component:
    """A method, learner or target, under its name in the study.

    The `instance` may have an attribute `connection`: the options that may change within a run.
    """

    role: str
    name: str
    instance: Any
    options: Mapping[str, Any]
    """Its table in the resolved study, defaults included."""

    def __post_init__(self) -> None:
        role, instance = self.role, self.instance
        with located(f"{role}.{self.name}"):
            if verb := _VERBS.get(role) or required_method(instance):
                require(
                    callable(getattr(instance, verb, None)) and not isinstance(instance, type),
                    f"a {role} must be an object with the method `{verb}`.",
                )

    @property
    def identity(self) -> dict[str, Any]:
        """The settings that must stay the same throughout a run, by their dotted keys."""
        place, free = f"{self.role}.{self.name}", getattr(self.instance, "connection", ())
        options = {key: value for key, value in self.options.items() if key not in free}
        if self.name not in BUNDLED[self.role]:
            return {f"{self.role}.name": self.name, place: options}
        return {f"{self.role}.name": self.name} | {f"{place}.{k}": v for k, v in options.items()}

    def check_env(self, env: Env) -> None:
        """Let a learner or a target refuse the env."""
        if isinstance(self.instance, ChecksEnv):
            with located(f"{self.role}.{self.name}"):
                self.instance.check(env)


def catalogue() -> dict[str, dict[str, str]]:
    """The bundled envs, studies, methods, learners and targets, each with a line about it."""
    groups = {
        "envs": {name: load_env(folder).description for name, folder in bundled_envs().items()},
        "studies": {name: read_study(f)["description"] for name, f in bundled_studies().items()},
    }
    for role, kinds in BUNDLED.items():
        groups[f"{role}s"] = {
            name: str(kind.__doc__).splitlines()[0].rstrip(".") for name, kind in kinds.items()
        }
    return groups


def choose(role: str, choice: Choice, base: Path) -> Component:
    """Build the component that `choice` names, and check the tables of the other bundled ones."""
    tables, bundled = choice.model_extra or {}, BUNDLED[role]
    for key, table in tables.items():
        if key in bundled:
            parse(bundled[key], table, f"{role}.{key}")
        elif not isinstance(table, dict):
            names = sorted(bundled, key=lambda name: name != choice.name)
            homes = [f"[{role}.{name}]" for name in names if key in bundled[name].model_fields]
            wrong = unknown("key", key, type(choice).model_fields)
            raise InputError(f"{role}: " + (f"move {key!r} into {homes[0]}." if homes else wrong))
        elif "class" not in table:
            hint = 'One of your own needs class = "file.py:Name".'
            raise InputError(f"{role}.{key}: {unknown(role, key, bundled)} {hint}")
    name, table = choice.name, tables.get(choice.name, {})
    require(name in bundled or table, f"{role}.name: {unknown(role, name, {**bundled, **tables})}")
    if name in bundled:
        return wrap(role, parse(bundled[name], table, f"{role}.{name}"))
    with located(f"{role}.{name}"):
        instance = _instantiate(table, base)
    return Component(role, name, instance, table)


def wrap(role: str, instance: Any) -> Component:
    """An object as a component. The fields of a dataclass or of `Options` are its settings."""
    names = {kind: name for name, kind in BUNDLED[role].items()}
    name, options = names.get(type(instance), type(instance).__name__), {}
    if isinstance(instance, Options):
        options = instance.model_dump()
    elif is_dataclass(instance) and not isinstance(instance, type):
        simple = {
            k: v for k, v in vars(instance).items() if isinstance(v, str | int | float | tuple)
        }
        options = merge(simple, {})
    return Component(role, name, instance, options)


def _instantiate(table: Mapping[str, Any], base: Path) -> Any:
    """Make the table's `class`, with its other keys as arguments."""
    path, _, name = str(table["class"]).rpartition(":")
    require(
        path.endswith(".py"), f'class must look like "robot.py:MyRobot", not {table["class"]!r}.'
    )
    file = (base / expanded(path)).resolve()
    classes = {key: kind for key, kind in vars(run_file(file)).items() if isinstance(kind, type)}
    require(name in classes, f"{file}: {unknown('class', name, classes)}")
    with located_errors(file):
        return classes[name](**{key: value for key, value in table.items() if key != "class"})
