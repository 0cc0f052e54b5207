"""CMA-ES on a policy's weights, with whole episodes as the only signal."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from sim2real.domain import Distribution
from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.errors import InputError, require
from sim2real.learners.protocol import Training
from sim2real.options import Count, Options
from sim2real.policies import Formula, Network, Parametric, Policy
from sim2real.policies.parametric import Activation
from sim2real.seeds import derive, stream
from sim2real.simulators import Rollouts, Simulator
from sim2real.threads import serial_algebra

MAX_WEIGHTS = {"diagonal": 20_000, "full": 1_000}


class CMA(Options):
    """CMA-ES for small networks, linear laws and the gains of hand-written controllers."""

    hidden: list[Annotated[int, Field(ge=1, le=256)]] = Field(default_factory=lambda: [8])
    activation: Activation = "softsign"
    controller: str | None = None
    covariance: Literal["diagonal", "full"] = "diagonal"
    population: int = Field(default=64, ge=4, le=10_000)
    domains: int = Field(default=8, ge=1, le=10_000)
    horizon: float | None = Field(default=None, gt=0)
    generations: Count = 300
    sigma: float = Field(default=0.35, gt=0, le=100)
    warm_generations: Count = 120
    warm_sigma: float = Field(default=0.2, gt=0, le=100)
    threshold: float | None = None
    attempts: int = Field(default=2, ge=1, le=100)
    validation_episodes: Count = 128

    def check(self, env: Env) -> None:
        size, most = len(self._blank(env).weights), MAX_WEIGHTS[self.covariance]
        require(size, f"the controller {self.controller} has no gains to tune. Give it some.")
        require(
            size <= most,
            f"the policy has {size:,} weights, and a {self.covariance} covariance takes at most "
            f"{most:,}. Shrink `hidden`.",
        )
        duration = env.steps * env.dt
        require(
            self.horizon is None or env.dt <= self.horizon <= duration,
            f"horizon is in seconds and must be from {env.dt:g} to the episode's {duration:g}.",
        )

    def train(
        self, simulator: Simulator, distribution: Distribution, start: Policy | None, seed: int
    ) -> Training:
        """Only the first attempt starts from `start`, lest one local optimum claim them all."""
        self.check(simulator.env)
        if not isinstance(start, Parametric | None):
            raise InputError("cma can start only from a network or a formula.")
        threshold = simulator.env.solved if self.threshold is None else self.threshold
        domains = _draw(simulator, distribution, self.validation_episodes, stream(seed, "judge"))
        results: list[Training] = []
        with serial_algebra():
            for attempt in range(self.attempts):
                policies, curve = self._attempt(
                    simulator, distribution, None if attempt else start, derive(seed, f"{attempt}")
                )
                weights = np.array([policy.weights for policy in policies])
                scores = _fitness(simulator.rollout(policies[0], domains, seed, weights=weights))
                results.append(Training(policies[scores.argmax()], float(scores.max()), curve))
                if threshold is not None and results[-1].score >= threshold:
                    break
        best = max(results, key=lambda result: result.score)
        solved = None if threshold is None else best.score >= threshold
        return replace(best, solved=solved, attempts=tuple(result.score for result in results))

    def _attempt(
        self, simulator: Simulator, distribution: Distribution, start: Parametric | None, seed: int
    ) -> tuple[list[Parametric], Array]:
        """Some of the search's means, from its first to its last, and its learning curve."""
        from cmaes import CMA as FullCMA
        from cmaes import SepCMA

        rng = np.random.default_rng(seed)
        steps = round(self.horizon * simulator.env.rate) if self.horizon else simulator.env.steps
        sigma, generations = self.warm_sigma, self.warm_generations
        if start is None:
            start = self._fresh(simulator, distribution, steps, rng)
            sigma, generations = self.sigma, self.generations
        # Gains differ by orders of magnitude, so each moves in proportion to its size.
        unit = np.ones(len(start.weights))
        if isinstance(start, Formula):
            unit = np.where(start.weights == 0, 1.0, np.abs(start.weights))
        size = max(2, len(unit))  # the library needs two dimensions; a spare one is ignored
        search = (SepCMA if self.covariance == "diagonal" else FullCMA)(
            np.zeros(size), sigma, population_size=self.population, seed=seed % 2**32
        )

        policies, curve = [start], []
        for generation in range(generations):
            moves = np.array([search.ask() for _ in range(self.population)])
            if not np.abs(moves).max() < 1e9:  # only a flat return lets the search run away
                break
            weights = start.weights + unit * moves[:, : len(unit)]
            domains = _draw(simulator, distribution, self.domains, rng)
            rollouts = simulator.rollout(
                start, domains, derive(seed, f"{generation}"), weights=weights, steps=steps
            )
            fitness = _fitness(rollouts)
            search.tell(list(zip(moves, (-fitness).tolist(), strict=True)))
            curve.append(fitness.mean())
            if (generations - 1 - generation) % 10 == 0:
                policies.append(
                    replace(start, weights=start.weights + unit * search.mean[: len(unit)])
                )
        return policies[:1] + policies[1:][-7:], np.array(curve)

    def _blank(self, env: Env) -> Parametric:
        if self.controller:
            return Formula.of(env, self.controller)
        return replace(Network.zeros(env, self.hidden), activation=self.activation)

    def _fresh(
        self, simulator: Simulator, distribution: Distribution, steps: int, rng: np.random.Generator
    ) -> Parametric:
        """A network is normalised on what random networks see, with two deviations as its unit."""
        policy = self._blank(simulator.env)
        if isinstance(policy, Formula):
            return policy
        domains = _draw(simulator, distribution, 8, rng)
        weights = rng.normal(0, self.sigma, (32, len(policy.weights)))
        seed = int(rng.integers(2**32))
        trace = simulator.rollout(
            policy, domains, seed, weights=weights, steps=min(steps, 2000), record=True
        ).trace
        seen = np.ma.masked_invalid(
            [trace[f"observation/{n}"].ravel() for n in simulator.env.observations]
        )
        scale = 2 * seen.std(axis=1).filled(0)
        offset = seen.mean(axis=1).filled(0)
        return replace(
            policy, offset=offset, scale=np.where(scale > 1e-6 * np.abs(offset), scale, 1.0)
        )


def _draw(
    simulator: Simulator, distribution: Distribution, n: int, rng: np.random.Generator
) -> Array:
    return simulator.env.domains(distribution.space.named(distribution.sample(n, rng)))


def _fitness(rollouts: Rollouts) -> Array:
    """Each candidate's mean return. Diverging never pays: it gets the worst return in sight."""
    return np.where(rollouts.diverged, rollouts.returns.min(), rollouts.returns).mean(axis=1)
