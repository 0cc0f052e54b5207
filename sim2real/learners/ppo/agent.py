"""What PPO needs of an actor and its critic, and the loss that they learn from.

The actor is Gaussian for continuous actions and categorical for discrete ones, and works in units
in which an action's limits are -1 and 1. With the ratio r = pi(a | s) / pi_old(a | s), the
advantage A and the mean action mu, the loss is

    value_weight mean((V - target)^2) + EXCESS_WEIGHT mean(max(|mu| - 1, 0)^2)
    - mean(min(r A, clamp(r, 1 - clip, 1 + clip) A)) - entropy H(pi).
"""

from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sim2real.learners.collector import Mask
from sim2real.learners.neural.moments import Normaliser
from sim2real.networks.adamw import AdamW
from sim2real.policies import Interface
from sim2real.policies.neural import NeuralPolicy

Floats: TypeAlias = NDArray[Any]
"""An array of float32."""

EXCESS_WEIGHT = 0.01
"""Beyond an action's limits all samples act alike, so only this penalty brings a mean back."""

ACTOR_GAIN, CRITIC_GAIN = 0.01, 0.1
"""The sizes of the first weights of the two last layers."""


class Batch(NamedTuple):
    """Arrays of (steps, lanes, ...). The two states before the first step have one row."""

    inputs: Floats
    """The normalised observations, and then what only the critic reads."""
    first: Mask
    samples: Floats
    """The actions as they were drawn, before any limit."""
    log_probs: Floats
    advantages: Floats
    targets: Floats
    actor_state: Floats
    critic_state: Floats


class Agent(Protocol):
    """PPO's networks. A state is a GRU's (lanes, memory), which has no columns without one.

    Attributes:
        template: A policy of the actor's shape.
        normaliser: That of the observations.
        optimiser: That of all weights.
    """

    template: NeuralPolicy
    normaliser: Normaliser

    @property
    def optimiser(self) -> AdamW: ...

    @property
    def log_sigma(self) -> Floats:
        """A copy of the logarithm of each continuous action's deviation."""

    def policy(self) -> NeuralPolicy:
        """The actor, without exploration."""

    def load(self, policy: NeuralPolicy, log_sigma: Floats | None = None) -> None:
        """Take over the weights and the normaliser of a policy, and any deviations."""

    def act(self, inputs: Floats, first: Mask, state: Floats) -> tuple[Floats, Floats]:
        """The (lanes, outputs) for one step's normalised observations, and the features.

        Outputs are the mean of each continuous action, and the log-probability of each level. The
        features are what the last layer reads, and so with a GRU its next state.
        """

    def evaluate(self, inputs: Floats, first: Mask, state: Floats) -> tuple[Floats, Floats]:
        """The critic's (steps, lanes) normalised values, and its state after each step."""

    def rescale(self, factor: float, shift: float) -> None:
        """Turn every value V into factor V + shift."""

    def differentiate(self, batch: Batch, columns: NDArray[np.intp]) -> float:
        """Set the optimiser's gradient to that of the loss on these columns of a batch.

        A batch for an agent without a GRU has all its steps in one row. Returns
        mean(r - 1 - log r), an estimate of the KL divergence from the policy that collected it.
        """

    def moments(self) -> Floats:
        """A (3, weights) copy of the weights and of the optimiser's two moments."""

    def restore(self, moments: Floats) -> None:
        """Go on from earlier `moments`."""


def output_kinds(interface: Interface) -> tuple[list[int], list[slice]]:
    """The index of each continuous action's output, and the slice of each discrete action's."""
    continuous = [span.start for span, levels in interface.heads if not levels]
    return continuous, [span for span, levels in interface.heads if levels]


def log_prob(interface: Interface, outputs: Any, samples: Any, log_sigma: Any, sigma: Any) -> Any:
    """The log-probability of (..., outputs) samples, up to a constant, in NumPy or torch.

    A sample's levels are one-hot.
    """
    continuous, discrete = output_kinds(interface)
    error = ((samples - outputs)[..., continuous] if discrete else samples - outputs) / sigma
    chosen = ((outputs[..., span] * samples[..., span]).sum(-1) for span in discrete)
    return sum(chosen, -0.5 * (error * error).sum(-1) - log_sigma.sum())
