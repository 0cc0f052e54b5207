"""Figures of a run.

Each function but `animation` returns a matplotlib `Figure`, which shows in Jupyter with no magic.
Plotting imports no simulator, runs none of the env's code, and works while a run goes. A plot that
does not apply to a run raises an `InputError` that says why.

Colours are Okabe and Ito's and viridis, which stay apart under colour blindness. Neither `rcParams`
nor pyplot's state is changed.
"""

from sim2real.analysis.animation import Animation, animation
from sim2real.analysis.bayrn import candidates, gp_posterior
from sim2real.analysis.comparison import comparison
from sim2real.analysis.distributions import distributions, marginals
from sim2real.analysis.posterior import posterior
from sim2real.analysis.replays import replays
from sim2real.analysis.returns import learning_curves, returns
from sim2real.analysis.robustness import robustness
from sim2real.analysis.signals import episodes
from sim2real.analysis.terms import reward_terms
from sim2real.analysis.windows import windows

__all__ = [
    "Animation", "animation", "candidates", "comparison", "distributions", "episodes",
    "gp_posterior", "learning_curves", "marginals", "posterior", "replays", "returns",
    "reward_terms", "robustness", "windows",
]  # fmt: skip
