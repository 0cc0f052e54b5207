"""SimOpt (Chebotar et al., ICRA 2019): move the training distribution to match target episodes.

Positive ranges within a factor of 20 are on a log scale. A step that a failed simulation did not
reach costs as much as the worst step of any. Each observation is divided by its deviation on the
target, and a floor under the Gaussian's deviations keeps it from collapsing.
"""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, ClassVar, TypedDict

import numpy as np
from pydantic import Field

from sim2real.base.options import Count
from sim2real.domain import Gaussian, Space, describe
from sim2real.domain.space import Array
from sim2real.episodes import Episode
from sim2real.errors import require, unknown
from sim2real.inference.discrepancy import differences, discrepancy
from sim2real.inference.proposal import gaussian_over
from sim2real.inference.residuals import log_scaled
from sim2real.lab.lab import Answer, Lab
from sim2real.policies import Policy
from sim2real.search.reps import refit, reps_weights
from sim2real.search.schedule import EpisodeSchedule


class _Update(TypedDict):
    """The step `iter-<i>/update`."""

    gaussian: dict[str, list[float]]
    discrepancy: float | None


class SimOpt(EpisodeSchedule):
    """REPS moves a Gaussian until the policy behaves in simulation as it does on the target."""

    ignores: ClassVar[tuple[str, ...]] = ("reuse",)

    iterations: Count = 5
    """Iterations of a new run. Episodes that are added to its budget later pay for more."""
    episodes: Count = 2
    """Target episodes in each iteration."""
    updates: int = Field(default=3, ge=1, le=1000)
    """REPS updates in each iteration."""
    simulations: int = Field(default=1024, ge=32, le=100_000)
    """Domains that each update draws."""
    kl: float = Field(default=1.0, gt=0, le=10)
    """The bound ε on each update's KL divergence, in nats."""
    floor: float = Field(default=0.04, gt=0, le=0.5)
    """The least deviation in any direction, as a share of the ranges."""
    l1: float = Field(default=0.5, ge=0)
    """The weight of the absolute difference between observations."""
    l2: float = Field(default=1.0, ge=0)
    """The weight of the squared difference."""
    smoothing: float = Field(default=0.05, ge=0, le=60)
    """Seconds over which differences are averaged first."""
    weights: dict[str, Annotated[float, Field(ge=0)]] = Field(default_factory=dict)
    """A weight for each observation, by default 1. It is divided by the deviation on the target."""

    def search(self, lab: Lab) -> Answer:
        """Find a policy for `lab`'s target. With p_φ a Gaussian over the parameters ξ:

        π ← RL(p_φ), for the φ of the prior. Then, in each iteration:

        1. τ_real ← episodes of π on the target
        2. τ_ξ ← the same in simulation, for many ξ ~ p_φ, and c(ξ) ← D(τ_ξ, τ_real)
        3. φ ← argmin E[c(ξ)], with KL(p_φ' ‖ p_φ) ≤ ε, by REPS
        4. π ← RL(p_φ), starting from π
        """
        for name in self.weights:
            known = lab.env.observations
            require(name in known, unknown("observation", name, known))
        space = log_scaled(lab.space)
        gaussian = Gaussian(space, **lab.step("gaussian", partial(_like_prior, lab, space)))
        policy = lab.train("start", gaussian).policy
        for i, count in self.batches(lab):
            name = f"iter-{i}"
            sent, episodes = lab.explore(name, policy, count)
            update = lab.step(f"{name}/update", partial(self._reps, lab, gaussian, sent, episodes))
            gaussian = Gaussian(space, **update["gaussian"])
            training = lab.train(name, gaussian, policy if self.warm_start else None, self.retries)
            policy, returns = training.policy, [episode.score for episode in episodes]
            row = {"iteration": i, "returns": returns, "score": float(np.mean(returns))}
            row |= {"discrepancy": update["discrepancy"], "simulated_return": training.score}
            lab.report(row | {"parameters": describe(gaussian)}, Answer(policy, gaussian))
        return Answer(policy, gaussian)

    def check(self, space: Space, budget: int) -> None:
        """Raise an `InputError` unless a `budget` of target episodes will do, on any `space`."""
        require(budget >= 1, "a budget of 0 target episodes is too small. Raise target.episodes.")
        require(self.l1 + self.l2 > 0, "`l1` and `l2` cannot both be 0.")

    def update_cost(self, new: int, total: int) -> tuple[int, float]:
        """The episodes simulated and the other seconds to learn from `new` of `total` episodes."""
        return new * self.updates * self.simulations, 0.0

    def _reps(
        self, lab: Lab, gaussian: Gaussian, policy: Policy, episodes: Sequence[Episode], seed: int
    ) -> _Update:
        """Steps 2 and 3, `updates` times over."""
        rng, needed = np.random.default_rng(seed), [*lab.env.signals, *lab.env.drives]
        for episode in episodes:
            missing = [name for name in needed if name not in episode.columns]
            require(not missing, f"simopt needs the columns {missing} in the target's episodes.")
        usable = [episode for episode in episodes if len(episode.columns[needed[0]]) > 1]
        if not usable:  # each ended before its first step, which says nothing of the robot
            return _Update(gaussian=_stored(gaussian), discrepancy=None)
        for _ in range(self.updates):
            values, costs = gaussian.sample(self.simulations, rng), np.zeros(self.simulations)
            domains = lab.env.domains(gaussian.space.named(values))
            for episode in usable:
                costs += self._costs(lab, policy, episode, domains, seed)
            gaussian = refit(gaussian, values, reps_weights(costs, self.kl), self.floor)
        median = float(np.median(costs)) / len(usable)
        return _Update(gaussian=_stored(gaussian), discrepancy=median)

    def _costs(
        self, lab: Lab, policy: Policy, episode: Episode, domains: Array, seed: int
    ) -> Array:
        """The discrepancy D from one target episode, for each domain."""
        observed, errors = differences(lab.simulator, policy, episode, domains, seed)
        weights = np.array([self.weights.get(name, 1.0) for name in lab.env.observations])
        deviation = observed.std(axis=0)
        errors *= weights / np.where(deviation > 1e-9, deviation, 1.0)
        return discrepancy(errors, round(self.smoothing * lab.env.rate), self.l1, self.l2)


def _like_prior(lab: Lab, space: Space, seed: int) -> dict[str, list[float]]:
    return _stored(gaussian_over(space, lab.prior.sample(4000, seed)))


def _stored(gaussian: Gaussian) -> dict[str, list[float]]:
    mean, covariance = np.asarray(gaussian.mean), np.asarray(gaussian.covariance)
    return {"mean": mean.tolist(), "covariance": covariance.tolist()}
