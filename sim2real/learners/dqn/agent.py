"""A Q-network, and exploring with it."""

from math import exp
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sim2real.domain.space import Array
from sim2real.learners.collector import Experience, Mask
from sim2real.learners.dqn.options import DQNOptions
from sim2real.learners.neural.modules import PolicyModule, linear
from sim2real.policies.neural import NeuralPolicy


class QNetwork(PolicyModule):
    """Q = `mean` + `spread` * (the sum over the actions of the output for each one's level).

    Dueling outputs are V + A - mean(A), with A from `head` and V from `value`, shared out evenly
    between the actions. That is linear in the features, so a policy holds it all in one last layer.
    """

    def __init__(self, options: DQNOptions, template: NeuralPolicy) -> None:
        # All Q-values start at 0, since any other guess would presume a size of the rewards.
        super().__init__(template, options.device, gain=0.0)
        self.value = linear(self.body.size, 1, 0.0) if options.dueling else None
        self.spans = [span for span, _ in template.interface.heads]
        self.mean, self.spread = 0.0, 1.0
        blocks = [torch.full((n, n), 1 / n) for n in map(len, template.interface.levels)]
        self._averaging = torch.block_diag(*blocks).to(self.device)
        self.to(self.device)

    @property
    def parts(self) -> dict[str, nn.Module | None]:
        """The modules by their names in a study file."""
        return self.body.parts | {"advantage": self.head, "value": self.value}

    def outputs(self, features: Tensor) -> Tensor:
        """The (..., outputs) terms of the normalised Q-value, one for each level of each action."""
        last = self._last_layer()
        return nn.functional.linear(features, last[:, :-1], last[:, -1])

    def greedy(self, outputs: Tensor) -> Tensor:
        """The (..., actions) indices, among all the outputs, of each action's best level."""
        return torch.stack([outputs[..., s].max(-1).indices + s.start for s in self.spans], -1)

    def following(self, experience: Experience, state: Tensor) -> Tensor:
        """The outputs after each step of `experience`, within that step's episode.

        `state` is the GRU's (lanes, memory) before the first step.
        """
        if self.architecture.memory:
            inputs, first = self.normalised(experience.observations), self.tensor(experience.first)
            state = self.body(inputs, state, first).flatten(0, 1)
        features = self.body.step(self.normalised(experience.following).flatten(0, 1), state)
        return self.outputs(features).unflatten(0, experience.first.shape)

    @torch.no_grad()
    def rescale(self, mean: float, spread: float) -> None:
        """Work in other units from now on, with no change in any Q-value (Pop-Art)."""
        for head in filter(None, (self.head, self.value)):
            for part in head.parameters():
                part.mul_(self.spread / spread)
        shift = (self.mean - mean) / spread
        if self.value:
            self.value.bias.add_(shift)
        else:
            self.head.bias.add_(shift / len(self.spans))
        self.mean, self.spread = mean, spread

    @torch.no_grad()
    def load(self, policy: NeuralPolicy) -> None:
        """Take over a policy's Q-values and normaliser, before any `rescale`."""
        super().load(policy)
        if self.value:
            for v, a in zip(self.value.parameters(), self.head.parameters(), strict=True):
                v.copy_(torch.stack([a[span].mean(0) for span in self.spans]).sum(0))
                a.sub_(self._averaging @ a)

    def policy(self) -> NeuralPolicy:
        """A policy whose outputs are the Q-values, in units of reward."""
        last = self.spread * self._last_layer().detach().cpu().numpy().astype(float)
        last[:, -1] += self.mean / len(self.spans)
        policy = super().policy()
        policy.weights[-last.size :] = last.ravel()
        return policy

    def _last_layer(self) -> Tensor:
        """For each output its weights, then its bias."""
        a = torch.column_stack([self.head.weight, self.head.bias])
        if not self.value:
            return a
        v = torch.column_stack([self.value.weight, self.value.bias])
        return v / len(self.spans) + a - self._averaging @ a


class EpsilonGreedyActor:
    """DQN's actor as a `Collector` calls it: greedy, but for spells of holding a random level.

    The lanes spend from none to `epsilon` of their time so, which needs no schedule: some always
    search widely, and some always show where the greedy policy leads.
    """

    def __init__(self, agent: QNetwork, options: DQNOptions, rng: np.random.Generator) -> None:
        self._agent, self._rng, interface = agent, rng, agent.template.interface
        steps = options.noise_time * interface.rate
        self._kept = exp(-1 / steps) if steps else 0.0
        self._shares = options.epsilon * np.linspace(1, 0, options.lanes)[:, None] ** 2
        self._draws = rng.random((2, options.lanes, len(agent.spans)))
        self._starts, self._ends = np.array([(s.start, s.stop) for s in agent.spans]).T
        self._levels = np.concatenate(interface.levels)
        self.features = agent.tensor(np.zeros((options.lanes, agent.body.size)))

    @torch.no_grad()
    def __call__(
        self, observations: Array, first: Mask, temperature: float
    ) -> tuple[Array, dict[str, NDArray[Any]]]:
        agent, shape = self._agent, self._draws.shape
        self.features = agent.advance(agent.normalised(observations), first, self.features)
        greedy = agent.greedy(agent.outputs(self.features)).cpu().numpy()
        anew = first[:, None] | (self._rng.random(shape[1:]) >= self._kept)
        self._draws = np.where(anew, self._rng.random(shape), self._draws)
        random = self._starts + (self._draws[1] * (self._ends - self._starts)).astype(int)
        chosen = np.where(self._draws[0] < temperature * self._shares, random, greedy)
        return self._levels[chosen], {"chosen": chosen, "greedy": (chosen == greedy).all(axis=1)}
