"""Keeping the last steps of a simulation that diverges out of what is learnt."""

from dataclasses import replace

import numpy as np

from sim2real.domain.space import Array
from sim2real.learners.collector import Experience, Mask


def doomed(experience: Experience) -> Mask:
    """(steps, lanes), true for the steps of the episodes that diverge within `experience`."""
    found = experience.diverged.copy()
    for t in reversed(range(len(found) - 1)) if found.any() else ():
        found[t] |= found[t + 1] & ~experience.first[t + 1]
    return found


def without_runaways(experience: Experience, outliers: Mask) -> Experience:
    """The experience in which a `doomed` episode diverges as soon as it runs away.

    Its steps from the first of the (steps, lanes) `outliers` on are no longer `valid`, and its
    rewards stay within the range of the other episodes'.
    """
    lost = doomed(experience)
    runaway = lost & outliers
    for t in range(1, len(runaway)):
        runaway[t] |= runaway[t - 1] & ~experience.first[t]
    diverged = experience.diverged | runaway
    diverged[:-1] |= runaway[1:] & ~experience.first[1:]
    rewards = experience.rewards
    if not lost.all():
        rewards = rewards.clip(rewards[~lost].min(), rewards[~lost].max())
    rewards = np.where(diverged, 0, rewards)
    failed, valid = experience.failed | diverged, experience.valid & ~runaway
    return replace(experience, rewards=rewards, failed=failed, diverged=diverged, valid=valid)


def mean_terms(experience: Experience) -> Array:
    """Each of the reward's terms on average per step, without the `doomed` ones. NaN if all are."""
    counted = ~doomed(experience)
    with np.errstate(invalid="ignore"):
        return np.tensordot(counted, experience.terms, 2) / counted.sum()
