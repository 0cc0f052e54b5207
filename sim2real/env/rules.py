"""The soft walls and state limits under which a policy acts, as data that a run can store."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import asdict, dataclass, field
from math import inf, isfinite
from typing import Any, TypeVar

from sim2real.env.hardware import Hardware, Wall
from sim2real.env.schema import EnvSchema
from sim2real.graph import Graph
from sim2real.math import Value

E = TypeVar("E", bound=EnvSchema)


@dataclass(frozen=True)
class Rules:
    """What `ControlStep` applies beside the actions' own limits. It is false if there are none."""

    walls: tuple[Wall, ...] = ()
    limits: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """By signal, (low, high) in its unit. Either may be infinite."""

    @classmethod
    def of(cls, hardware: Hardware, further: Mapping[str, Sequence[float]] | None = None) -> Rules:
        """Those of `hardware`, narrowed by `further` limits."""
        limits: dict[str, tuple[float, float]] = {}
        for name, (low, high) in [*hardware.limits.items(), *(further or {}).items()]:
            least, most = limits.get(name, (-inf, inf))
            limits[name] = float(max(low, least)), float(min(high, most))
        return cls(tuple(hardware.walls), limits)

    def __bool__(self) -> bool:
        return bool(self.walls or self.limits)

    @property
    def signals(self) -> set[str]:
        """The signals that they read."""
        return {*(wall.state for wall in self.walls), *self.limits}

    def reading(self, signals: Collection[str]) -> Rules:
        """Those that need no other `signals` than these."""
        walls = tuple(wall for wall in self.walls if wall.state in signals)
        return Rules(walls, {name: ends for name, ends in self.limits.items() if name in signals})

    def imposed_on(self, env: E) -> E:
        """A copy of an `Env` whose simulators, twin and exports follow these rules."""
        ruled = copy(env)
        object.__setattr__(ruled, "rules", self)
        return ruled

    def beyond(self, signals: Mapping[str, Value]) -> dict[str, Value]:
        """For each limited signal, elementwise, whether it is outside its limits or NaN."""
        seen = {name: signals[name] for name in self.limits}
        return {k: ((seen[k] >= a) & (seen[k] <= b)) == 0 for k, (a, b) in self.limits.items()}

    def first_beyond(self, signals: Mapping[str, float]) -> str | None:
        """The name of one of a robot's signals that is outside its limits, or None."""
        return next((name for name, left in self.beyond(signals).items() if left), None)

    def sentences(self) -> list[str]:
        """Each rule in words, with its numbers in full."""
        walls = [
            f"While {w.state} is outside {w.low} to {w.high} and has moved outward in the last "
            f"step, a soft wall sets {w.action} to {-w.stiffness} times the excess, within "
            f"+-{w.most}, unless the policy brakes harder."
            for w in self.walls
        ]
        limits = [f"The state limits of {k} are {a} to {b}." for k, (a, b) in self.limits.items()]
        return walls + limits

    def to_json(self) -> dict[str, Any]:
        """The fields by name, as a run stores them."""
        walls = [{key: _stored(key, x) for key, x in asdict(wall).items()} for wall in self.walls]
        limits = {name: [_stored("", x) for x in ends] for name, ends in self.limits.items()}
        return {"walls": walls, "limits": limits}

    @classmethod
    def from_json(cls, data: Mapping[str, Any] | None) -> Rules:
        """The inverse of `to_json`. None, as in a run that has no rules, gives none."""
        if data is None:
            return cls()
        walls = (Wall(**w | {end: float(w[end]) for end in ("low", "high")}) for w in data["walls"])
        limits = {name: (float(low), float(high)) for name, (low, high) in data["limits"].items()}
        return cls(tuple(walls), limits)


def bare_entries(observation: Graph) -> dict[str, int]:
    """The place in the observation of each signal or other value that it holds unchanged."""
    nodes = (observation.nodes[index] for index in observation.outputs.values())
    return {node[1]: k for k, node in enumerate(nodes) if node[0] == "read"}


def _stored(key: str, value: Any) -> float | str:
    """A name as it is, and a number as a float. JSON has no infinity, so that becomes text."""
    return float(value) if key not in ("state", "action") and isfinite(value) else str(value)
