"""Figures of a run. Each returns a matplotlib Figure, and leaves pyplot's state alone."""

from sim2real.analysis.bayrn import candidates, gp_posterior
from sim2real.analysis.inference import marginals, posterior, windows

__all__ = ["candidates", "gp_posterior", "marginals", "posterior", "windows"]
