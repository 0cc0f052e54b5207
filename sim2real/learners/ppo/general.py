"""Any agent, in torch: with a GRU, levels, a squashed output or a shared body, or on a GPU."""

from math import log

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sim2real.learners.collector import Mask
from sim2real.learners.neural.modules import Body, Encoder, PolicyModule, linear
from sim2real.learners.ppo.agent import (
    ACTOR_GAIN,
    CRITIC_GAIN,
    EXCESS_WEIGHT,
    Batch,
    Floats,
    log_prob,
    output_kinds,
)
from sim2real.learners.ppo.options import PPOOptions
from sim2real.networks.optimiser import Optimiser
from sim2real.policies.neural import NeuralPolicy


class GeneralAgent(PolicyModule):
    """An `Agent` for any options. Its first weights come from torch's global generator.

    Args:
        options: The learner's options.
        template: A policy of the actor's shape.
        extras: The number of inputs that only the critic reads.
        sigma: The first deviation of each continuous action.

    Attributes:
        critic_body: The critic's own body, or None if it shares the actor's.
    """

    def __init__(
        self, options: PPOOptions, template: NeuralPolicy, extras: int, sigma: float
    ) -> None:
        super().__init__(template, options.device, ACTOR_GAIN)
        self._options, shape = options, self.architecture
        self._continuous, self._discrete = output_kinds(template.interface)
        self.noise = nn.ParameterList([torch.full((len(self._continuous),), log(sigma))])
        hidden = shape.hidden if options.critic_hidden is None else options.critic_hidden
        self.critic_body = None
        if options.shared:  # a linear head could only add the extras' effect to the state's
            sizes = [self.body.size + extras, *(hidden[-1:] if extras else [])]
        else:
            self.critic_body = Body(self.inputs + extras, hidden, shape.activation, shape.memory)
            sizes = [self.critic_body.size]
        self.value = linear(sizes[-1], 1, CRITIC_GAIN)
        self.critic = nn.Sequential(Encoder(sizes, shape.activation), self.value)
        self.to(self.device)

        parts = self.body.parts | {"actor": self.head, "noise": self.noise, "critic": self.critic}
        own = self.critic_body.parts if self.critic_body else {}
        parts |= {f"critic_{name}": module for name, module in own.items()}
        self.optimiser = Optimiser(parts, options.tuning, options.modules)

    @property
    def log_sigma(self) -> Floats:
        return self.noise[0].numpy(force=True).copy()

    @torch.no_grad()
    def load(self, policy: NeuralPolicy, log_sigma: Floats | None = None) -> None:
        super().load(policy)
        if log_sigma is not None:
            self.noise[0].copy_(self.tensor(log_sigma))

    @torch.no_grad()
    def act(self, inputs: Floats, first: Mask, state: Floats) -> tuple[Floats, Floats]:
        features = self.advance(self.tensor(inputs), first, self.tensor(state))
        return self._outputs(features).numpy(force=True), features.numpy(force=True)

    @torch.no_grad()
    def evaluate(self, inputs: Floats, first: Mask, state: Floats) -> tuple[Floats, Floats]:
        x, body = self.tensor(inputs), self.critic_body or self.body
        own = x if self.critic_body else x[..., : self.inputs]
        features = body(own, self.tensor(state), self.tensor(first))
        states = features[..., : self.architecture.memory]
        return self._values(features, x).numpy(force=True), states.numpy(force=True)

    @torch.no_grad()
    def rescale(self, factor: float, shift: float) -> None:
        self.value.weight.mul_(factor)
        self.value.bias.mul_(factor).add_(shift)

    def differentiate(self, batch: Batch, columns: NDArray[np.intp]) -> float:
        tensors = [self.tensor(each.take(columns, 1)) for each in batch]
        inputs, first, samples, before, advantages, targets, actor_state, critic_state = tensors
        options, log_sigma = self._options, self.noise[0]
        features = self.body(inputs[..., : self.inputs], actor_state[0], first)
        outputs = self._outputs(features)
        now = log_prob(self.template.interface, outputs, samples, log_sigma, log_sigma.exp())
        ratio = (now - before).exp()
        clipped = ratio.clamp(1 - options.clip, 1 + options.clip)
        gain = torch.minimum(ratio * advantages, clipped * advantages).mean()
        beyond = nn.functional.softshrink(outputs[..., self._continuous], 1.0)
        excess = beyond.square().mean() if self._continuous else 0.0
        logs = [outputs[..., span] for span in self._discrete]
        entropy = sum((-(each.exp() * each).sum(-1).mean() for each in logs), log_sigma.sum())
        if self.critic_body:
            features = self.critic_body(inputs, critic_state[0], first)
        misfit = nn.functional.mse_loss(self._values(features, inputs), targets)
        costs = options.value_weight * misfit + EXCESS_WEIGHT * excess
        self.optimiser.differentiate(costs - gain - options.entropy * entropy)
        return (ratio - 1 - now + before).mean().item()

    def moments(self) -> Floats:
        rows = self.optimiser.weights, self.optimiser.first, self.optimiser.second
        return torch.stack([torch.as_tensor(row) for row in rows]).numpy(force=True)

    def restore(self, moments: Floats) -> None:
        rows = self.optimiser.weights, self.optimiser.first, self.optimiser.second
        for row, values in zip(rows, moments, strict=True):
            torch.as_tensor(row).copy_(torch.tensor(values))

    def _outputs(self, features: Tensor) -> Tensor:
        output = self.head(features)
        mean = output.tanh() if self.architecture.squash else output
        if not self._discrete:
            return mean
        scores = output / self._options.temperature
        parts = [
            scores[..., span].log_softmax(-1) if levels else mean[..., span]
            for span, levels in self.template.interface.heads
        ]
        return torch.cat(parts, -1)

    def _values(self, features: Tensor, inputs: Tensor) -> Tensor:
        """The normalised values for the features of the critic's body, which may be the actor's."""
        if not self.critic_body:
            features = torch.cat([features, inputs[..., self.inputs :]], -1)
        return self.critic(features)[..., 0]
