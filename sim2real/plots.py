"""Figures of a run. Each returns a matplotlib Figure, and leaves pyplot's state alone.

A plot that does not apply to a run raises an `InputError` that says why. `animation` returns a GIF.
"""

from sim2real.analysis.animation import Animation, animation
from sim2real.analysis.bayrn import candidates, gp_posterior
from sim2real.analysis.comparison import comparison
from sim2real.analysis.distributions import distributions
from sim2real.analysis.inference import marginals, windows
from sim2real.analysis.posterior import posterior
from sim2real.analysis.returns import learning_curves, returns
from sim2real.analysis.robustness import robustness
from sim2real.analysis.traces import episodes

__all__ = [
    "Animation", "animation", "candidates", "comparison", "distributions", "episodes",
    "gp_posterior", "learning_curves", "marginals", "posterior", "returns", "robustness", "windows",
]  # fmt: skip
