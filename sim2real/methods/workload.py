"""What a method expects to spend, for an estimate before it starts."""

from typing import NamedTuple


class Workload(NamedTuple):
    target_episodes: int = 0
    trainings: int = 1
    warm_starts: int = 0
    """So many of the trainings start from an earlier policy."""
    retries: int = 0
    """Further trainings, should all go badly."""
    simulations: int = 0
    """Episodes simulated outside training."""
    seconds: float = 0.0
    """A laptop's time for the method's own models."""
