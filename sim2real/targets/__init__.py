"""The "real" side of a study: a policy goes in, and one episode comes out."""

from typing import Protocol

import numpy as np

from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.episodes import Episode
from sim2real.errors import TargetFault, require
from sim2real.policies import Policy
from sim2real.targets.gym import Gymnasium
from sim2real.targets.held_out import HeldOut
from sim2real.targets.manual import Manual
from sim2real.targets.quanser import Quanser
from sim2real.targets.robot.adapter import Adapter
from sim2real.targets.robot.rig import Rig

__all__ = ["Adapter", "Gymnasium", "HeldOut", "Manual", "Quanser", "Rig", "Target"]


class Target(Protocol):
    """A target may also have `check(env)`, which is called before a study starts.

    Options named in a class attribute `connection`, such as a host, may change within a run.
    """

    def episode(self, env: Env, policy: Policy, inputs: Array, seed: int) -> Episode:
        """`inputs` is (steps + 1, inputs). Raise `TargetFault` when the policy is not to blame."""


def draw_goals(env: Env, seed: int) -> Array:
    """The library draws them, so that compared policies can share them."""
    return np.broadcast_to(env.draw_inputs(1, seed)[0], (env.steps + 1, len(env.inputs)))


def play(target: Target, env: Env, policy: Policy, goal_seed: int, seed: int) -> Episode:
    try:
        episode = target.episode(env, policy, draw_goals(env, goal_seed), seed)
    except OSError as error:
        raise TargetFault(
            f"the target failed with {type(error).__name__}: {error}. Restore the connection, "
            "then run the same command again. Finished episodes are kept."
        ) from error
    require(isinstance(episode, Episode), "a target's `episode` must return a sim2real.Episode.")
    return episode
