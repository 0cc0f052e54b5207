"""Training a policy in simulation, on a distribution of parameters."""

from sim2real.learners.cma import CMA
from sim2real.learners.collector import Collector, Experience
from sim2real.learners.dqn.learner import DQN
from sim2real.learners.elites import CEM, PoWER
from sim2real.learners.ppo.learner import PPO, Snapshot
from sim2real.learners.protocol import Learner, Training

__all__ = [
    "CEM", "CMA", "DQN", "PPO", "Collector", "Experience", "Learner", "PoWER", "Snapshot",
    "Training",
]  # fmt: skip
