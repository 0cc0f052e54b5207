"""Outer loops. Each is a plain loop over a `Lab`, which makes it resumable."""

from typing import Protocol

from sim2real.methods.bayrn import BayRn
from sim2real.methods.lab import Answer, Lab

__all__ = ["Answer", "BayRn", "Lab", "Method"]


class Method(Protocol):
    """A method may also have `check(space, budget)`, which is called before a study starts."""

    def search(self, lab: Lab) -> Answer: ...
