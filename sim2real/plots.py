"""Figures of a run. Each returns a matplotlib Figure, and leaves pyplot's state alone."""

from sim2real.analysis.bayrn import candidates, gp_posterior
from sim2real.analysis.comparison import comparison
from sim2real.analysis.distributions import distributions
from sim2real.analysis.inference import marginals, posterior, windows
from sim2real.analysis.robustness import robustness

__all__ = [
    "candidates", "comparison", "distributions", "gp_posterior", "marginals", "posterior",
    "robustness", "windows",
]  # fmt: skip
