"""PPO's loss and its gradient: by torch for any agent, and by hand for a plain one.

Both leave the gradient in each weight's `grad`, which must be 0 before, and return an estimate of
the KL divergence from the policy that collected the batch.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sim2real.learners.ppo.agent import Agent
from sim2real.learners.ppo.settings import Settings

EXCESS_WEIGHT = 0.01
"""Beyond the limits every sample acts alike, and nothing but this would bring a mean back."""


class Batch(NamedTuple):
    """Tensors of (steps, lanes, ...). The two states before the first step have one row."""

    inputs: Tensor
    secrets: Tensor
    first: Tensor
    samples: Tensor
    log_probs: Tensor
    advantages: Tensor
    targets: Tensor
    actor_state: Tensor
    critic_state: Tensor


def by_torch(agent: Agent, settings: Settings, batch: Batch) -> float:
    features = agent.body(batch.inputs, batch.actor_state[0], batch.first)
    mean = agent.mean(features)
    change = agent.log_prob(mean, batch.samples) - batch.log_probs
    ratio = change.exp()
    clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
    gain = torch.minimum(ratio * batch.advantages, clipped * batch.advantages).mean()
    beyond = torch.nn.functional.softshrink(agent.continuous(mean), 1.0)
    excess = beyond.square().mean() if agent.smooth else 0.0
    if agent.critic_body:
        inputs = agent.critic_input(batch.inputs, batch.secrets)
        features = agent.critic_body(inputs, batch.critic_state[0], batch.first)
    misfit = torch.nn.functional.mse_loss(agent.values(features, batch.secrets), batch.targets)
    entropy = settings.entropy * agent.entropy(mean)
    (settings.value_weight * misfit + EXCESS_WEIGHT * excess - gain - entropy).backward()
    return (ratio.detach() - 1 - change.detach()).mean().item()


def by_hand(agent: Agent, settings: Settings, batch: Batch) -> float:
    """For an agent that `is_plain`, and a batch of single steps in one row."""
    (actor, critic), log_sigma = agent.dense, agent.log_sigma
    inputs, secrets, _, samples, before, advantages, targets = (t.numpy()[0] for t in batch[:7])
    acting, count = actor.forward(inputs), len(inputs)
    mean, precision = acting[-1], np.exp(-log_sigma)
    error = (samples - mean) * precision
    with np.errstate(all="ignore"):  # the optimiser skips a gradient that is not finite
        change = -0.5 * np.einsum("na,na->n", error, error) - log_sigma.sum() - before
        ratio = np.exp(change)
        # The clipped gain is flat once the ratio has gone far enough in the advantage's direction.
        pull = ratio * advantages / count * ((ratio - 1) * np.sign(advantages) <= settings.clip)
        beyond = mean - mean.clip(-1, 1)
        actor.backward(
            acting, 2 * EXCESS_WEIGHT / mean.size * beyond - pull[:, None] * error * precision
        )
        agent.noise[0].grad.numpy()[:] = pull @ (1 - error * error) - settings.entropy

        judging = critic.forward(np.hstack([inputs, secrets]) if agent.secrets else inputs)
        critic.backward(
            judging, 2 * settings.value_weight / count * (judging[-1] - targets[:, None])
        )
        return float((ratio - 1 - change).sum() / count)
