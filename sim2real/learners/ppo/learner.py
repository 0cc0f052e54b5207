"""PPO as a learner."""

from sim2real.domain import Distribution
from sim2real.learners.neural.learner import Snapshot, Trainer
from sim2real.learners.ppo.settings import Settings
from sim2real.policies import Network, Recurrent
from sim2real.simulators import Simulator

__all__ = ["PPO", "Snapshot"]


class PPO(Settings):
    """Proximal policy optimisation of a network, which may have a history or a GRU."""

    def anatomy(self, body: list[str]) -> tuple[list[str], list[int]]:
        own = [] if self.shared else [f"critic_{name}" for name in body]
        return ["actor", "noise", "critic", *own], self.critic_hidden or []

    def trainer(
        self,
        simulator: Simulator,
        distribution: Distribution,
        template: Network | Recurrent,
        warm: bool,
        seed: int,
    ) -> Trainer:
        from sim2real.learners.ppo import trainer

        return trainer.Trainer(self, simulator, distribution, template, warm, seed)
