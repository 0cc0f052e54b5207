"""What the bundled learners share: drawing domains, validating policies, and trying again."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol, TypeVar

import numpy as np

from sim2real.base.seeds import derive, stream
from sim2real.base.threads import serial_algebra
from sim2real.domain import Distribution
from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.errors import require
from sim2real.learners.protocol import Training
from sim2real.policies import Policy
from sim2real.simulators import Rollouts, Simulator

T = TypeVar("T")


class RetryOptions(Protocol):
    """The options of a learner that `best_attempt` reads."""

    attempts: int
    threshold: float | None
    validation_episodes: int


class Validation:
    """Policies on the same simulated episodes, compared as the candidates of one generation."""

    def __init__(self, simulator: Simulator, domains: Array, seed: int) -> None:
        self._simulator, self._domains, self._seed = simulator, domains, seed
        self._policies: list[Policy] = []
        self._results: list[Rollouts] = []

    def add(self, *policies: Policy, weights: Array | None = None) -> None:
        """Run one policy, or several that are the variants of the first with these `weights`."""
        rollouts = self._simulator.rollout(policies[0], self._domains, self._seed, weights=weights)
        self._policies += policies
        self._results.append(rollouts)

    @property
    def best(self) -> Training:
        """The policy with the highest mean return so far."""
        keys = ("returns", "steps", "failed", "diverged")
        joined = {key: np.vstack([getattr(r, key) for r in self._results]) for key in keys}
        scores = fitness(Rollouts(**joined, trace={}))
        return Training(self._policies[scores.argmax()], float(scores.max()))


def best_attempt(
    options: RetryOptions,
    attempt: Callable[[T | None, int, Validation], Training],
    simulator: Simulator,
    distribution: Distribution,
    start: T | None,
    seed: int,
) -> Training:
    """Call `attempt(start, seed, validation)` until one reaches the threshold, and keep the best.

    All are validated on the same episodes. Only the first starts from `start`, so that one local
    optimum cannot trap them all.
    """
    domains = draw(simulator, distribution, options.validation_episodes, stream(seed, "judge"))
    threshold = threshold_of(options, simulator.env)
    results: list[Training] = []
    with serial_algebra():
        for k in range(options.attempts):
            validation = Validation(simulator, domains, seed)
            results.append(attempt(None if k else start, derive(seed, f"{k}"), validation))
            if threshold is not None and results[-1].score >= threshold:
                break
    best = max(results, key=lambda result: result.score)
    solved = None if threshold is None else best.score >= threshold
    return replace(best, solved=solved, attempts=tuple(result.score for result in results))


def threshold_of(options: RetryOptions, env: Env) -> float | None:
    """The mean return that counts as solved, if any does."""
    return env.solved if options.threshold is None else options.threshold


def draw(
    simulator: Simulator, distribution: Distribution, n: int, rng: np.random.Generator
) -> Array:
    """`n` domains as (n, parameters of the env). Those outside the distribution are nominal."""
    return simulator.env.domains(distribution.space.named(distribution.sample(n, rng)))


def fitness(rollouts: Rollouts) -> Array:
    """Each candidate's mean return, from (candidates, episodes). Diverging never pays."""
    return rollouts.earned.mean(axis=1)


def horizon_steps(env: Env, seconds: float | None, key: str = "horizon") -> int:
    """The control steps in so many seconds of an episode, by default all of it.

    If they do not fit, the `InputError` names the option `key`.
    """
    duration = env.steps * env.dt
    require(
        seconds is None or env.dt <= seconds <= duration,
        f"{key} is in seconds and must be from {env.dt:g} to the episode's {duration:g}.",
    )
    return env.steps if seconds is None else round(seconds * env.rate)
