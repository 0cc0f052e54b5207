"""What acts on a robot. Nothing here needs torch, numba or the env's code."""

from sim2real.policies.files import load_policy, save_policy
from sim2real.policies.parametric import Formula, Interface, Network, Parametric, Policy

__all__ = ["Formula", "Interface", "Network", "Parametric", "Policy", "load_policy", "save_policy"]
