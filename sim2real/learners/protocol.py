"""What a learner is given, and what it gives back."""

from dataclasses import dataclass, field
from math import isfinite
from typing import Protocol

import numpy as np

from sim2real.domain import Distribution
from sim2real.domain.space import Array
from sim2real.errors import require
from sim2real.policies import Policy
from sim2real.simulators import Simulator


@dataclass(frozen=True, eq=False)
class Training:
    policy: Policy
    score: float
    """The policy's mean return in simulation."""
    curve: Array = field(default_factory=lambda: np.empty(0), repr=False)
    """The return as training went on."""
    solved: bool | None = None
    """Whether the score reached the learner's threshold, if it has one."""
    attempts: tuple[float, ...] = ()
    """The score of every attempt."""

    def __post_init__(self) -> None:
        require(isfinite(self.score), f"a training's score must be finite, not {self.score}.")
        object.__setattr__(self, "attempts", tuple(self.attempts))


class Learner(Protocol):
    """A learner may also have `check(env)`, which is called before a study starts.

    One with policies of its own kind adds `save(policy, folder)` and `load(folder)`.
    """

    def train(
        self, simulator: Simulator, distribution: Distribution, start: Policy | None, seed: int
    ) -> Training: ...
