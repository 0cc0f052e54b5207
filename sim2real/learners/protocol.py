"""What a learner is given, what it gives back, and what else it may offer.

A learner needs only `train`. Each optional capability is a protocol to test with `isinstance`, so a
user's learner has one just by having its members.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import isfinite
from typing import Protocol, runtime_checkable

import numpy as np

from sim2real.domain import Distribution
from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.errors import require
from sim2real.policies import Policy
from sim2real.simulators import Simulator


@dataclass(frozen=True, eq=False)
class Training:
    """A learner's result.

    Attributes:
        policy: The trained policy.
        score: Its mean return in simulation.
        curve: The mean return of the training episodes, generation by generation or update by
            update.
        solved: Whether the score reached the learner's threshold, or None if it has none.
        attempts: The score of every attempt.
        terms: For each of the reward's terms, its mean per training step, update by update.
        state: Arrays from which the learner can go on where it left off, such as a critic and an
            optimiser's moments. They are no part of the policy.

    Raises:
        InputError: If the score is not finite.
    """

    policy: Policy
    score: float
    curve: Array = field(default_factory=lambda: np.empty(0), repr=False)
    solved: bool | None = None
    attempts: tuple[float, ...] = ()
    terms: Mapping[str, Array] = field(default_factory=dict, repr=False)
    state: Mapping[str, Array] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        require(isfinite(self.score), f"a training's score must be finite, not {self.score}.")
        object.__setattr__(self, "attempts", tuple(self.attempts))


class Learner(Protocol):
    """Anything that trains a policy in simulation.

    It may also have `check(env)`, which is called before a study starts, and `workload(env)` with
    `attempts`, for an estimate of a study's time. One with policies of its own kind adds
    `save(policy, folder)` and `load(folder)`. If its `train` has an argument `state`, that gets the
    `Training.state` of the run's training that gave `start`.
    """

    def train(
        self, simulator: Simulator, distribution: Distribution, start: Policy | None, seed: int
    ) -> Training:
        """Train a policy for the domains of a distribution.

        Args:
            simulator: Where the episodes run.
            distribution: That of the parameters, from which each episode's domain is drawn.
            start: A policy to go on from, or None to start afresh.
            seed: The source of all its randomness.
        """


@runtime_checkable
class ChecksEnv(Protocol):
    """A learner that can refuse an env before a study starts."""

    def check(self, env: Env) -> None:
        """Raise an `InputError` if the learner's options cannot work on `env`."""


@runtime_checkable
class EstimatesWorkload(Protocol):
    """A learner from which a study's time can be estimated."""

    @property
    def attempts(self) -> int:
        """The most attempts per training."""

    def workload(self, env: Env) -> tuple[Learner, int, int]:
        """A brief copy to time, and the most steps that a fresh and a warm attempt simulate."""


@runtime_checkable
class CollectsOnWorkers(Protocol):
    """A learner that can use a cluster's workers itself."""

    @property
    def asynchronous(self) -> bool:
        """Whether it does. Its trainings must then not be sent to a worker."""
