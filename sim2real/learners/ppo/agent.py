"""A Gaussian actor and its critic."""

from dataclasses import replace
from math import exp, log, sqrt
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sim2real.domain.space import Array
from sim2real.learners.collector import Mask
from sim2real.learners.neural.modules import Body, dense, find_device, linear, read_weights
from sim2real.learners.ppo.settings import Settings
from sim2real.policies import Network, Recurrent


class Agent(nn.Module):
    """The actor has the shape of `template`, and works in units where the limits are -1 and 1."""

    def __init__(
        self, settings: Settings, template: Network | Recurrent, parameters: int, sigma: float
    ) -> None:
        super().__init__()
        self.template, self.offset, self.scale = template, template.offset, template.scale
        self.history, memory = getattr(template, "history", 1), getattr(template, "memory", 0)
        inputs, actions = len(self.offset) * self.history, len(template.interface.actions)
        hidden = template.hidden if settings.critic_hidden is None else settings.critic_hidden
        self.secrets = parameters if settings.privileged else 0

        self.body = Body(inputs, template.hidden, template.activation, memory)
        self.actor = linear(self.body.size, actions, 0.01)
        self.noise = nn.ParameterList([torch.full((actions,), log(sigma))])
        self.critic_body = None
        if settings.shared:  # a linear head could only add the parameters' effect to the state's
            sizes = [self.body.size + self.secrets, *(hidden[-1:] if self.secrets else [])]
        else:
            self.critic_body = Body(inputs + self.secrets, hidden, template.activation, memory)
            sizes = [self.critic_body.size]
        self.value = linear(sizes[-1], 1, 0.1)
        self.critic = dense(sizes, template.activation).append(self.value)
        self.device = find_device(settings.device)
        self.to(self.device)

    @property
    def parts(self) -> dict[str, nn.Module | None]:
        """The modules by their names in a study file."""
        parts: dict[str, nn.Module | None] = {"encoder": self.body.encoder}
        parts |= {"memory": self.body.memory, "actor": self.actor, "noise": self.noise}
        parts |= {"critic": self.critic}
        if body := self.critic_body:
            parts |= {"critic_encoder": body.encoder, "critic_memory": body.memory}
        return parts

    @property
    def acting(self) -> nn.Module:
        """The layers that a policy keeps."""
        return nn.ModuleList([self.body, self.actor])

    @property
    def log_sigma(self) -> NDArray[Any]:
        return self.noise[0].detach().cpu().numpy().copy()

    def policy(self) -> Network | Recurrent:
        weights = read_weights(self.acting)
        return replace(self.template, weights=weights, offset=self.offset, scale=self.scale)

    def tensor(self, array: NDArray[Any]) -> Tensor:
        kind = torch.bool if array.dtype == bool else torch.float32
        return torch.as_tensor(array, dtype=kind, device=self.device)

    def normalised(self, observations: Array) -> Tensor:
        apart = observations.reshape(*observations.shape[:-1], self.history, -1)
        x = self.tensor(((apart - self.offset) / self.scale).reshape(observations.shape))
        limit = getattr(self.template, "clip", None)
        return x.clamp(-limit, limit) if limit else x

    def mean(self, features: Tensor) -> Tensor:
        output = self.actor(features)
        return output.tanh() if getattr(self.template, "squash", False) else output

    def log_prob(self, mean: Tensor, actions: Tensor, log_sigma: Tensor | None = None) -> Tensor:
        """Up to a constant."""
        log_sigma = self.noise[0] if log_sigma is None else log_sigma
        return -0.5 * ((actions - mean) * (-log_sigma).exp()).square().sum(-1) - log_sigma.sum()

    def critic_input(self, x: Tensor, secrets: Tensor) -> Tensor:
        return torch.cat([x, secrets], -1) if self.secrets and self.critic_body else x

    def values(self, features: Tensor, secrets: Tensor) -> Tensor:
        """From the features of the critic's body, which may be the actor's."""
        if self.secrets and not self.critic_body:
            features = torch.cat([features, secrets], -1)
        return self.critic(features)[..., 0]


class Explorer:
    """The agent as a collector's actor.

    Its noise is a standard normal at every step, and forgets its past over `noise_time`. Noise that
    depends on the state is a random linear function of the actor's features, scaled to length 1.
    """

    def __init__(self, agent: Agent, settings: Settings, rng: np.random.Generator) -> None:
        self._agent, self._rng, self._by_state = agent, rng, settings.state_dependent
        interface, size = agent.template.interface, agent.body.size
        steps = settings.noise_time * interface.rate
        self._kept = exp(-1 / steps) if steps else 0.0
        shape = (settings.lanes, len(interface.actions), size + 1 if self._by_state else 1)
        self._draws = rng.standard_normal(shape, np.float32)
        self.features = agent.tensor(np.zeros((settings.lanes, size)))

    @torch.no_grad()
    def __call__(
        self, observations: Array, first: Mask, temperature: float
    ) -> tuple[Array, dict[str, NDArray[Any]]]:
        agent, previous = self._agent, self.features
        if agent.body.memory:
            previous = previous * agent.tensor(~first[:, None])
        self.features = agent.body.step(agent.normalised(observations), previous)
        mean, sigma = agent.mean(self.features).cpu().numpy(), agent.noise[0].exp().cpu().numpy()
        sample = mean + temperature * sigma * self._noise(first)
        return agent.template.interface.from_unit(sample), {"mean": mean, "sample": sample}

    def _noise(self, first: Mask) -> NDArray[Any]:
        fresh = self._rng.standard_normal(self._draws.shape, np.float32)
        self._draws = self._kept * self._draws + sqrt(1 - self._kept**2) * fresh
        self._draws[first] = fresh[first]
        if not self._by_state:
            return self._draws[..., 0]
        basis = np.pad(self.features.cpu().numpy(), [(0, 0), (0, 1)], constant_values=1)
        return np.einsum("naf,nf->na", self._draws, basis / np.linalg.norm(basis, axis=1)[:, None])
