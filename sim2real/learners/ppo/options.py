"""The options of PPO, beside those of every gradient learner."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from sim2real.base.options import Formerly
from sim2real.learners.neural.options import GradientOptions, Widths
from sim2real.networks.settings import Positive, Share
from sim2real.policies.neural import NeuralPolicy


class PPOOptions(GradientOptions):
    """The options of PPO."""

    connection: ClassVar[tuple[str, ...]] = ("wait",)

    critic_hidden: Widths | None = None
    """The widths of the critic's own encoder, by default those of `hidden`."""
    shared: bool = False
    """The critic reads the actor's encoder and GRU, which then learn from both losses."""
    privileged: bool = False
    """The critic also sees the episode's uncertain parameters, as it always sees the env's
    `privileged` signals. The policy sees neither."""

    sigma: float = Field(default=0.7, gt=0, le=10)
    """The first deviation of a continuous action's noise, as a share of half the action's range. It
    is learnt from there."""
    warm_sigma: float = Field(default=0.2, gt=0, le=10)
    """`sigma` for a warm start from a policy that this run did not train. In its first tenth only
    the critic learns."""
    # Left out at its default, so that runs from before it existed keep their identity.
    temperature: float = Field(default=1.0, ge=0.01, le=100, exclude_if=lambda value: value == 1)
    """Training draws a discrete action's level from the softmax of its scores over this. The
    trained policy takes the best level."""
    noise_time: float = Field(default=0.015, ge=0)
    """Seconds over which the noise forgets its past, for continuous and discrete actions alike. 0
    is white noise, which a heavy robot hardly feels."""
    state_dependent: bool = False
    """The noise is a random linear function of the actor's features, as in gSDE. That function
    changes over `noise_time`, so raise it too."""
    entropy: Share = 0.02
    """The weight of the entropy bonus, which keeps the noise from shrinking early."""

    algorithm: Literal["ppo", "a2c"] = "ppo"
    """With "a2c" it takes one gradient step on each whole batch."""
    epochs: int = Field(default=4, ge=1, le=100)
    """Passes over each batch."""
    minibatches: int = Field(default=8, ge=1, le=4096)
    """Gradient steps in each pass."""
    clip: Positive = 0.2
    """The relative change in an action's probability beyond which it gains nothing."""
    max_kl: Positive = 0.03
    """An update ends early once the policy has moved by this KL divergence, in nats."""
    target_kl: Annotated[Positive | None, Formerly(None)] = None
    """After each update, the actor's learning rates move towards those at which an update changes
    the policy by this KL divergence, in nats. They stay within 0.01 to 10 times their own, and
    `anneal` lowers the target too. Keep it under `max_kl`."""
    gae_lambda: Share = 0.95
    """The lambda of generalised advantage estimation, per control step."""
    value_weight: Positive = 0.5
    """The weight of the critic's loss."""

    asynchronous: bool = False
    """A cluster's workers collect batches with the newest policy while this machine learns from
    earlier ones. A batch from an older policy is weighted by how likely its actions are now, by at
    most 2, and results depend on timing. It can pay only where simulating takes longer than
    learning, as on the engine "mujoco". Without a scheduler, or in a comparison on workers, it has
    no effect."""
    staleness: int = Field(default=4, ge=0, le=1000)
    """An asynchronous batch is dropped if its policy is more updates old than this. One worker
    fewer than this collects at a time, and at least one."""
    wait: float = Field(default=600, gt=0, le=10**6)
    """Seconds to wait for an asynchronous batch before the study stops."""

    def is_plain(self, template: NeuralPolicy) -> bool:
        """Whether a policy of the shape of `template` trains in NumPy alone.

        That takes two dense networks on the CPU, with continuous and unsquashed actions.
        """
        shape = template.architecture
        special = self.shared or shape.memory or shape.squash or any(template.interface.levels)
        return self.device == "cpu" and not special
