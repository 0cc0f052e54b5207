"""Figures of a run. Each returns a matplotlib Figure, and leaves pyplot's state alone."""

from sim2real.analysis.bayrn import candidates, gp_posterior

__all__ = ["candidates", "gp_posterior"]
