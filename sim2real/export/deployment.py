"""What lies around a policy on a robot, as data, so that an export needs none of the env's code."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from math import inf
from typing import Any

from sim2real.base import storage
from sim2real.env import Action, Env
from sim2real.env.control_step import ControlStep
from sim2real.env.memory import needed_by
from sim2real.env.rules import Rules, bare_entries
from sim2real.graph import Graph
from sim2real.policies import Interface

ENV_PARTS = (
    "observation", "memory", "memory start", "states", "actions", "inputs", "rate", "sensor_rate",
    "velocity_filter",
)  # fmt: skip
"""The parts of an env's fingerprint that its `DeploymentSpec` depends on."""


@dataclass(frozen=True)
class DeploymentSpec:
    """The parts of an env that an exported control step needs.

    Attributes:
        readings: The unit of each measured state that the observation needs, by name, and then of
            any that only the rules need.
        derived: The reading that each velocity among those is filtered from.
        lag: The time constant of the velocity filter in s.
        readings_per_step: The readings in one control step.
        inputs: The unit of each input, by name.
        observation: The observation as a function of signals, inputs and commands.
        actions: The actions, with their limits.
        rate: That of the control steps in Hz.
        memory: The graphs `memory` and `memory start` of what the observation needs, if anything.
        rules: The soft walls and the state limits.
    """

    readings: Mapping[str, str]
    derived: Mapping[str, str]
    lag: float
    readings_per_step: int
    inputs: Mapping[str, str]
    observation: Graph
    actions: tuple[Action, ...]
    rate: float
    memory: Mapping[str, Graph] = field(default_factory=dict)
    rules: Rules = field(default_factory=Rules)

    @classmethod
    def of(cls, env: Env) -> DeploymentSpec:
        """That of `env`."""
        graphs = needed_by(env.graphs, "observation")
        read = {name for graph in graphs.values() for name in graph.reads}
        ruled, source = env.rules.signals, env.derived
        # Those of the observation come first, so that a new rule moves none of them.
        needed = ({source.get(name, name) for name in names} for names in (read, ruled))
        return cls(
            readings={s.name: s.unit for names in needed for s in env.measured if s.name in names},
            derived={name: of for name, of in source.items() if name in read | ruled},
            lag=float(env.velocity_filter),
            readings_per_step=env.readings_per_step,
            inputs={each.name: each.unit for each in env.inputs},
            observation=graphs.pop("observation"),
            actions=tuple(env.actions),
            rate=float(env.rate),
            memory=graphs,
            rules=env.rules,
        )

    @property
    def interface(self) -> Interface:
        """The interface that a policy must have to be deployed like this."""
        return Interface.between(tuple(self.observation.outputs), self.actions, self.rate)

    @property
    def step(self) -> ControlStep:
        """The env's control step, without its reward and its failure test."""
        rates = {source: rate for rate, source in self.derived.items()}
        dt, graphs = 1 / self.rate, {"observation": self.observation, **self.memory}
        return ControlStep(self.actions, dt, dt / self.readings_per_step, rates, graphs, self.rules)

    def applied(self, raw: bool) -> Rules:
        """The rules of an export. Unless it is `raw`, it sees only bare entries of observations."""
        return self.rules if raw else self.rules.reading(bare_entries(self.observation))

    @property
    def observation_units(self) -> list[str]:
        """The unit of each entry of the observation that is a bare signal, and else empty text."""
        units = {**self.readings, **self.inputs, **{a.name: a.unit for a in self.actions}}
        units |= {name: f"{units[of]}/s" for name, of in self.derived.items() if units[of]}
        nodes = [self.observation.nodes[index] for index in self.observation.outputs.values()]
        return [units.get(node[1], "") if node[0] == "read" else "" for node in nodes]

    def to_json(self) -> dict[str, Any]:
        """The fields by name, as a run stores them."""
        # JSON has no infinity. The graph is text, since indented it would take five lines a node.
        actions = [
            {
                key: "inf" if value == inf else value
                for key, value in asdict(action).items()
                if key != "levels" or value
            }
            for action in self.actions
        ]
        graph = storage.to_json(self.observation.to_json(), None)
        memory = {role: storage.to_json(each.to_json(), None) for role, each in self.memory.items()}
        stored = {key: value for key, value in vars(self).items() if key not in ("memory", "rules")}
        return (
            stored
            | {"observation": graph, "actions": actions}
            | ({"memory": memory} if memory else {})
            | ({"rules": self.rules.to_json()} if self.rules else {})
        )

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> DeploymentSpec:
        """The inverse of `to_json`."""
        actions = tuple(
            Action(**each | {key: inf for key in ("slew", "increment") if each[key] == "inf"})
            for each in data["actions"]
        )
        graph = Graph.from_json(json.loads(data["observation"]))
        memory = {k: Graph.from_json(json.loads(v)) for k, v in data.get("memory", {}).items()}
        parsed = {"observation": graph, "actions": actions, "memory": memory}
        return cls(**{**data, **parsed, "rules": Rules.from_json(data.get("rules"))})
