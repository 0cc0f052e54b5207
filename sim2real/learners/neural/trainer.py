"""One attempt of a gradient learner: what it is given, and what the learner's loop asks of it."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

import numpy as np

from sim2real.base.threads import contained
from sim2real.domain import Distribution
from sim2real.domain.space import Array
from sim2real.learners.attempts import horizon_steps
from sim2real.learners.collector import Collector
from sim2real.learners.neural.options import GradientOptions
from sim2real.policies.neural import NeuralPolicy
from sim2real.simulators import Simulator


class TrainingSpec(NamedTuple):
    """What one attempt trains, and on what.

    Attributes:
        simulator: Where the episodes run.
        distribution: That of their domains.
        template: A policy of the shape to train.
        warm: Whether to go on from the template's weights, and keep its normaliser as it is.
        seed: The attempt's seed.
        state: That of an earlier training to continue, if any.
    """

    simulator: Simulator
    distribution: Distribution
    template: NeuralPolicy
    warm: bool
    seed: int
    state: Mapping[str, Array] | None = None

    def collector(self, options: GradientOptions) -> Collector:
        """The lanes of training episodes."""
        return Collector(
            self.simulator,
            self.distribution,
            options.lanes,
            self.seed,
            time_limit=horizon_steps(self.simulator.env, options.horizon),
            history=self.template.architecture.history,
            stagger=True,
        )


class Trainer(Protocol):
    """One attempt of an algorithm, which the learner's loop advances update by update."""

    @property
    def seconds(self) -> Mapping[str, float]:
        """The time spent so far on `acting`, `stepping`, `resetting` and `learning`."""

    @property
    def terms(self) -> Array:
        """Each of the reward's terms on average per step of the last batch."""

    def update(self, progress: float) -> Array:
        """Collect a batch and learn from it, when this share of the attempt has passed.

        Returns the returns of the training episodes that ended meanwhile.
        """

    def policy(self) -> NeuralPolicy:
        """The live actor, without exploration."""

    def state(self) -> dict[str, Array]:
        """A copy of all that a later training needs to continue this one, if it can."""


def seeded(seed: int, without_torch: bool) -> AbstractContextManager[object]:
    """The context to train in, which is silent and leaves global settings as they were."""
    return np.errstate(all="ignore") if without_torch else contained(seed)
