"""Collecting a batch with the actor and its noise: here, or on a worker with a copy of it."""

from collections.abc import Callable
from functools import partial
from math import exp, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from sim2real.base.seeds import stream
from sim2real.cluster import cluster_of
from sim2real.domain import Distribution
from sim2real.domain.space import Array
from sim2real.learners.asynchronous import AsynchronousCollector, Delivery
from sim2real.learners.collector import Experience, Mask
from sim2real.learners.neural.trainer import TrainingSpec, seeded
from sim2real.learners.ppo.agent import Agent, Floats, output_kinds
from sim2real.learners.ppo.dense import DenseAgent
from sim2real.learners.ppo.options import PPOOptions
from sim2real.policies.neural import NeuralPolicy
from sim2real.simulators import Simulator


class Sample(NamedTuple):
    """A segment in every lane, with what is needed to compute its probabilities again."""

    experience: Experience
    state: Floats
    """The actor's state before the first step."""
    log_sigma: Floats
    """The logarithm of each continuous action's deviation."""


class NoisyActor:
    """PPO's actor with exploration noise, as a `Collector` calls it.

    The noise is a standard normal at every step, and forgets its past over `noise_time`. Noise that
    depends on the state is a random linear function of the actor's features, scaled to length 1.
    For a discrete action the same draws become Gumbel noise, which picks each level with exactly
    its probability. Its notes are the normalised `inputs`, the outputs as `mean`, and the `sample`.
    """

    def __init__(self, agent: Agent, options: PPOOptions, rng: np.random.Generator) -> None:
        self._agent, self._rng, self._by_state = agent, rng, options.state_dependent
        self._interface, shape = agent.template.interface, agent.template.architecture
        self._continuous, self._discrete = output_kinds(self._interface)
        steps = options.noise_time * self._interface.rate
        self._kept = exp(-1 / steps) if steps else 0.0
        basis = shape.shapes[-1][0] + 1 if self._by_state else 1
        self._draws = rng.standard_normal((options.lanes, shape.outputs, basis), np.float32)
        self.state: Floats = np.zeros((options.lanes, shape.memory), np.float32)

    def __call__(
        self, observations: Array, first: Mask, temperature: float
    ) -> tuple[Array, dict[str, Floats]]:
        inputs = self._agent.normaliser(observations)
        mean, features = self._agent.act(inputs, first, self.state)
        self.state = features[:, : self.state.shape[1]]
        noise, sample = self._noise(first, features), mean.copy()
        continuous = self._continuous if self._discrete else slice(None)
        sample[:, continuous] += temperature * np.exp(self._agent.log_sigma) * noise[:, continuous]
        for span in self._discrete:
            scores = mean[:, span] - temperature * np.log(-log_ndtr(noise[:, span]))
            sample[:, span] = np.eye(scores.shape[1])[scores.argmax(axis=1)]
        notes = {"inputs": inputs, "mean": mean, "sample": sample}
        return self._interface.from_outputs(sample), notes

    def _noise(self, first: Mask, features: Floats) -> Floats:
        fresh = self._rng.standard_normal(self._draws.shape, np.float32)
        carried = self._kept * self._draws + sqrt(1 - self._kept**2) * fresh
        self._draws = np.where(first[:, None, None], fresh, carried)
        if not self._by_state:
            return self._draws[..., 0]
        basis = np.pad(features, [(0, 0), (0, 1)], constant_values=1)
        return np.einsum("naf,nf->na", self._draws, basis / np.linalg.norm(basis, axis=1)[:, None])


def new_agent(options: PPOOptions, spec: TrainingSpec, extras: int, sigma: float) -> Agent:
    """Fresh networks, whose critic reads so many `extras` and whose noise starts at `sigma`."""
    if options.is_plain(spec.template):
        rng, threads = stream(spec.seed, "weights"), getattr(spec.simulator, "threads", 1)
        return DenseAgent(options, spec.template, extras, sigma, rng, threads)
    from sim2real.learners.ppo.general import GeneralAgent

    return GeneralAgent(options, spec.template, extras, sigma)


def sampling(
    options: PPOOptions, agent: Agent, spec: TrainingSpec
) -> Callable[[], Delivery[Sample]]:
    """Each call gives the next batch, by the agent as it is then or was a few updates before."""
    if options.asynchronous and (cluster := cluster_of(spec.simulator)):
        begin = partial(_on_worker, options, spec.template, spec.distribution)
        workers = AsynchronousCollector(cluster, begin, spec.seed, options.staleness, options.wait)
        seen = agent.normaliser.seen
        return lambda: workers.collect((agent.policy(), agent.log_sigma, seen.state))
    sample = _sampler(options, agent, spec)
    return lambda: Delivery(sample(), 0, 0)


def _sampler(options: PPOOptions, agent: Agent, spec: TrainingSpec) -> Callable[[], Sample]:
    actor = NoisyActor(agent, options, stream(spec.seed, "exploration"))
    collector = spec.collector(options)

    def sample() -> Sample:
        state = actor.state
        experience = collector.collect(actor, steps=options.lanes * options.segment)
        return Sample(experience, state, agent.log_sigma)

    return sample


def _on_worker(
    options: PPOOptions,
    template: NeuralPolicy,
    distribution: Distribution,
    simulator: Simulator,
    seed: int,
) -> Callable[[tuple[NeuralPolicy, Floats, Array]], Sample]:
    """A worker's lanes, as a function to a batch from the newest policy, deviations and moments."""
    spec = TrainingSpec(simulator, distribution, template, True, seed)
    options = options.model_copy(update={"device": "cpu"})
    with seeded(seed, options.is_plain(template)):
        agent = new_agent(options, spec, 0, 1.0)
        sample = _sampler(options, agent, spec)

    def follow(newest: tuple[NeuralPolicy, Floats, Array]) -> Sample:
        policy, log_sigma, seen = newest
        with seeded(seed, options.is_plain(template)):
            agent.load(policy, log_sigma)
            agent.normaliser.seen.restore(seen)
            return sample()

    return follow
