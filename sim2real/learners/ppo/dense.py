"""A plain agent: two dense networks in NumPy, with the gradient of the loss written out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from math import log, sqrt
from operator import call

import numpy as np
from numpy.typing import NDArray

from sim2real.base.threads import spread
from sim2real.learners.collector import Mask
from sim2real.learners.neural.backprop import Backprop
from sim2real.learners.neural.moments import Normaliser
from sim2real.learners.ppo.agent import ACTOR_GAIN, CRITIC_GAIN, EXCESS_WEIGHT, Batch, Floats
from sim2real.learners.ppo.options import PPOOptions
from sim2real.networks.adamw import ROWS, AdamW
from sim2real.networks.backend import Layer
from sim2real.policies.neural import NeuralPolicy

WORTH_THREADS = 5e6
"""Samples times weights. Less work is over before another thread has woken."""

CHUNK = 1024
"""The samples that the critic values at a time, so that its layers stay in the cache."""


class DenseAgent:
    """An `Agent` for a policy that `PPOOptions.is_plain`. Actor and critic take a thread each.

    Args:
        options: The learner's options.
        template: A policy of the actor's shape.
        extras: The number of inputs that only the critic reads.
        sigma: The first deviation of each action.
        rng: The source of the first weights.
        threads: The most threads to use. Results do not depend on it.
    """

    def __init__(
        self,
        options: PPOOptions,
        template: NeuralPolicy,
        extras: int,
        sigma: float,
        rng: np.random.Generator,
        threads: int = 1,
    ) -> None:
        self.template, self._options, self._threads = template, options, threads
        shape = template.architecture
        self.normaliser = Normaliser(template.offset, template.scale, shape.history, shape.clip)
        self._inputs, self._activation = shape.observations * shape.history, shape.activation
        hidden = shape.hidden if options.critic_hidden is None else options.critic_hidden
        actor, critic = shape.shapes, list(pairwise([self._inputs + extras, *hidden, 1]))
        modules = {"encoder": actor[:-1], "actor": actor[-1:], "noise": [(0, shape.outputs)]}
        modules |= {"critic": critic[-1:], "critic_encoder": critic[:-1]}
        sizes = {name: sum((n + 1) * m for n, m in each) for name, each in modules.items()}
        table = np.zeros((ROWS, sum(sizes.values())), np.float32)
        self.optimiser = AdamW(table, sizes, options.tuning, options.modules)

        def networks(vector: Floats) -> tuple[list[Layer], Floats, list[Layer]]:
            layers, n = _views(vector, [s for each in modules.values() for s in each]), len(actor)
            return layers[:n], layers[n][1], [*layers[n + 2 :], layers[n + 1]]

        self._actor, self._noise, self._critic = networks(self.optimiser.weights)
        self._of_actor, self._of_noise, self._of_critic = networks(self.optimiser.gradient)
        self._noise[:] = log(sigma)
        for layers, last in ((self._actor, ACTOR_GAIN), (self._critic, CRITIC_GAIN)):
            for (matrix, _), gain in zip(
                layers, [*[sqrt(2)] * (len(layers) - 1), last], strict=True
            ):
                matrix[:] = gain * _orthogonal(rng, *matrix.shape)

    @property
    def log_sigma(self) -> Floats:
        return self._noise.copy()

    def policy(self) -> NeuralPolicy:
        blocks = [np.column_stack([matrix.T, bias]).ravel() for matrix, bias in self._actor]
        weights, normaliser = np.concatenate(blocks, dtype=float), self.normaliser
        return replace(
            self.template, weights=weights, offset=normaliser.offset, scale=normaliser.scale
        )

    def load(self, policy: NeuralPolicy, log_sigma: Floats | None = None) -> None:
        self.normaliser.set(policy.offset, policy.scale)
        layers = policy.architecture.unpack(np.asarray(policy.weights))
        for (matrix, bias), layer in zip(self._actor, layers, strict=True):
            matrix[:], bias[:] = layer
        if log_sigma is not None:
            self._noise[:] = log_sigma

    def act(self, inputs: Floats, first: Mask, state: Floats) -> tuple[Floats, Floats]:
        actor = Backprop(self._actor, self._activation, inputs)
        return actor.outputs, actor.inputs[-1]

    def evaluate(self, inputs: Floats, first: Mask, state: Floats) -> tuple[Floats, Floats]:
        x, values = inputs.reshape(first.size, -1), np.empty((first.size, 1), np.float32)

        def every_other_chunk(start: int) -> None:
            for at in range(start, len(x), 2 * CHUNK):
                rows = slice(at, at + CHUNK)
                values[rows] = Backprop(self._critic, self._activation, x[rows]).outputs

        self._both(lambda: every_other_chunk(0), lambda: every_other_chunk(CHUNK), len(x) // 2)
        return values.reshape(first.shape), inputs[..., :0]

    def rescale(self, factor: float, shift: float) -> None:
        matrix, bias = self._critic[-1]
        matrix[:], bias[:] = factor * matrix, factor * bias + shift

    def differentiate(self, batch: Batch, columns: NDArray[np.intp]) -> float:
        found = []
        self._both(
            lambda: found.append(self._differentiate_actor(batch, columns)),
            lambda: self._differentiate_critic(batch, columns),
            len(columns),
        )
        return found[0]

    def moments(self) -> Floats:
        return np.stack([self.optimiser.weights, self.optimiser.first, self.optimiser.second])

    def restore(self, moments: Floats) -> None:
        self.optimiser.weights[:], self.optimiser.first[:], self.optimiser.second[:] = moments

    @np.errstate(all="ignore")  # the optimiser skips a gradient that is not finite
    def _differentiate_actor(self, batch: Batch, columns: NDArray[np.intp]) -> float:
        needed = batch.inputs, batch.samples, batch.log_probs, batch.advantages
        inputs, samples, before, advantages = (each[0].take(columns, 0) for each in needed)
        actor = Backprop(self._actor, self._activation, inputs[:, : self._inputs])
        mean, count, precision = actor.outputs, len(columns), np.exp(-self._noise)
        error = (samples - mean) * precision
        squared = error * error
        change = squared @ np.full_like(precision, -0.5) - self._noise.sum() - before
        ratio = np.exp(change)
        # The clipped gain is flat once the ratio has gone far enough in the advantage's direction.
        pull = ratio * advantages / count
        pull *= (ratio - 1) * np.sign(advantages) <= self._options.clip
        excess = 2 * EXCESS_WEIGHT / mean.size * (mean - mean.clip(-1, 1))
        actor.backward(excess - pull[:, None] * error * precision, self._of_actor)
        self._of_noise[:] = pull.sum() - pull @ squared - self._options.entropy
        return float((ratio - 1 - change).sum() / count)

    @np.errstate(all="ignore")
    def _differentiate_critic(self, batch: Batch, columns: NDArray[np.intp]) -> None:
        critic = Backprop(self._critic, self._activation, batch.inputs[0].take(columns, 0))
        misfit = critic.outputs - batch.targets[0].take(columns)[:, None]
        critic.backward(2 * self._options.value_weight / len(columns) * misfit, self._of_critic)

    def _both(self, one: Callable[[], None], other: Callable[[], None], samples: int) -> None:
        """Call two functions that each take so many samples through a network."""
        if self._threads > 1 and samples * len(self.optimiser.weights) > WORTH_THREADS:
            spread(call, [one, other], 2)
        else:
            one()
            other()


def _views(vector: Floats, shapes: Sequence[tuple[int, int]]) -> list[Layer]:
    """Layers of these (inputs, units) in a vector, laid out as torch's parameters are."""
    layers, end = [], 0
    for inputs, units in shapes:
        matrix = vector[end : (end := end + inputs * units)].reshape(units, inputs)
        layers.append((matrix.T, vector[end : (end := end + units)]))
    return layers


def _orthogonal(rng: np.random.Generator, rows: int, columns: int) -> Floats:
    """A uniformly random matrix with orthonormal rows or columns, whichever are fewer."""
    left, _, right = np.linalg.svd(rng.standard_normal((rows, columns)), full_matrices=False)
    return left @ right
