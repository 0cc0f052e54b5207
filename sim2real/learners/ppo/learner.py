"""PPO as a learner."""

from sim2real.learners.neural.learner import Gradient
from sim2real.learners.neural.trainer import Trainer, TrainingSpec
from sim2real.learners.ppo.options import PPOOptions
from sim2real.learners.ppo.trainer import PPOTrainer
from sim2real.policies.neural import NeuralPolicy


class PPO(PPOOptions, Gradient):
    """Proximal policy optimisation of a network, which may have a history or a GRU.

    This is PPO (Schulman et al., 2017) with generalised advantage estimation, for continuous and
    discrete actions, which an env may mix. Observations are normalised inside the policy, and the
    critic rescales its targets itself, so rewards may have any size.

    The defaults suit a fast simulator. Where steps are dear or the task is hard, learn more from
    each, with small batches and more `epochs`. Dense networks on the CPU with continuous actions
    and a critic of their own train in NumPy, without torch, and large ones on two threads.
    """

    def extra_modules(self, body: list[str]) -> tuple[list[str], list[int]]:
        """The names of its heads and of the critic's own `body`, and the critic's widths."""
        own = [] if self.shared else [f"critic_{name}" for name in body]
        return ["actor", "noise", "critic", *own], self.critic_hidden or []

    def _without_torch(self, template: NeuralPolicy) -> bool:
        return self.is_plain(template)

    def _trainer(self, spec: TrainingSpec) -> Trainer:
        return PPOTrainer(self, spec)
