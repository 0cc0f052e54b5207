"""What acts on a robot. Nothing here needs torch, LLVM or the env's code."""

from sim2real.policies.files import load_policy, save_policy
from sim2real.policies.interface import Interface, Policy
from sim2real.policies.parametric import Formula, Network, Parametric
from sim2real.policies.primitive import Primitive
from sim2real.policies.recurrent import Recurrent

__all__ = [
    "Formula", "Interface", "Network", "Parametric", "Policy", "Primitive", "Recurrent",
    "load_policy", "save_policy",
]  # fmt: skip
