"""A policy that cannot send a robot anything but numbers."""

from contextlib import suppress
from math import isfinite

import numpy as np

from sim2real.domain.space import Array
from sim2real.errors import PolicyFault, explained
from sim2real.policies import Policy


class CheckedPolicy:
    """A policy whose errors and invalid actions raise a `PolicyFault`, before anything is sent."""

    def __init__(self, policy: Policy, actions: int) -> None:
        self._policy, self._actions = policy, actions

    def warm_up(self, observations: int) -> None:
        """Call the policy once, since a first call may import or compile and miss a deadline."""
        with suppress(Exception), np.errstate(all="ignore"):  # zeros may be no valid observation
            self._policy.reset()
            self._policy(np.zeros(observations))

    def reset(self) -> None:
        try:
            self._policy.reset()
        except Exception as error:
            raise PolicyFault(f"the policy's reset raised {explained(error)}.") from error

    def __call__(self, observation: Array) -> Array:
        try:
            action = np.asarray(self._policy(observation), float)
        except Exception as error:
            raise PolicyFault(f"the policy raised {explained(error)}.") from error
        if action.shape != (self._actions,) or not isfinite(sum(action.tolist())):
            raise PolicyFault(
                f"the policy must give {self._actions} finite number(s), but gave "
                f"{action.tolist()} for the observation {observation.round(4).tolist()}."
            )
        return action
