"""Training a policy in simulation, on a distribution of parameters."""

from sim2real.learners.cma import CMA
from sim2real.learners.protocol import Learner, Training

__all__ = ["CMA", "Learner", "Training"]
