"""The interface between a run and its target, whatever kind of target that is."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.episodes import Episode
from sim2real.errors import TargetFault, explained, require
from sim2real.policies import Policy

if TYPE_CHECKING:  # an env imports this package for `Rig`, and should not pay for these
    from sim2real.runs.journal import Journal
    from sim2real.runs.progress import Progress

T = TypeVar("T")


class BudgetSpent(Exception):
    """Ends a method in mid-iteration. Its last reported answer then goes to the verdict."""


class Target(Protocol):
    """Anything that runs a policy for one episode.

    A target gets no safety layer and no operator. For a robot, write an `Adapter` instead.

    Two further members are optional. `check(env)` is called before a study starts, and may raise
    an `InputError`. A class attribute `connection` names the options, such as a host, that may
    change within a run.
    """

    def episode(self, env: Env, policy: Policy, inputs: Array, seed: int) -> Episode:
        """Run one episode.

        Args:
            env: The study's env.
            policy: Maps an observation to an action in physical units.
            inputs: The env's inputs, such as goals, with the shape (steps + 1, inputs).
            seed: For whatever the target itself draws.

        Returns:
            The episode. For inference it needs `columns`: the signals, actions and inputs by name.

        Raises:
            TargetFault: If the episode fails and the policy is not to blame. An `OSError` counts
                as one. The run stops, and repeats this episode at no cost when it resumes.
        """


class TargetSession(Protocol):
    """A study's target for the length of one command. `kinds.open_session` makes one.

    The last four methods default to those of a target that has no operator and no connection.
    """

    def fulfil(self, request: EpisodeRequest) -> Episode:
        """The requested episode: from the journal if it is there, and otherwise run and stored.

        Raises:
            BudgetSpent: If a new episode is needed and the budget allows none.
            Waiting: If a person has to bring the episode first.
        """

    def as_target(self) -> Target:
        """A target for episodes that no run keeps. Raises an `InputError` if there is none."""

    def check_present(self) -> None:
        """Raise an `InputError` if episodes need an operator, and there is no way to ask one."""
        return

    def clears(self, what: str, unsolved_return: Callable[[], float | None]) -> bool:
        """Whether the policy of `what` may be sent. `RunSteps` explains `unsolved_return`."""
        return True

    def park(self) -> None:
        """Let a robot go to its rest. It comes before `close`, if the command ended well."""
        return

    def close(self) -> None:
        """End the connection, if there is one."""
        return


class RunSteps(Protocol):
    """What a session needs of a run. `lab.context.RunContext` provides and documents it."""

    env: Env
    journal: Journal
    progress: Progress

    def step(
        self, name: str, work: Callable[[int], T], inputs: Mapping[str, Any] | None, kind: str
    ) -> T: ...

    def unsolved_return(self, policy: Policy) -> float | None:
        """The simulated return of a policy that missed its threshold and was never sent."""


@dataclass(frozen=True, eq=False)
class EpisodeRequest:
    """The episode number `index` of a batch, which is to become a step of `run`."""

    run: RunSteps
    batch: str
    index: int
    policy: Policy
    goal_seed: int
    kind: str
    """The step's kind, which says what the episode is counted as."""
    needs_signals: bool
    """Whether the method needs the signals, and not only the score."""
    left: Callable[[], float]
    """Gives the number of episodes that the budget still allows."""

    @property
    def step(self) -> str:
        return f"{self.batch}/episode-{self.index}"

    def check_affordable(self) -> None:
        """Raise unless both the budget and the disk have room for one more episode."""
        if self.left() < 1:
            raise BudgetSpent
        self.run.progress.check_room(self.run.env)

    def store(self, name: str, work: Callable[[int], Episode]) -> Episode:
        """The step `name` of this policy. `work(seed)` runs only if the journal lacks it."""
        return self.run.step(name, work, {"policy": self.policy}, self.kind)

    def once(self, obtain: Callable[[int], Episode]) -> Episode:
        """Fulfil the request by `obtain(seed)`, unless the episode is on disk already."""

        def work(seed: int) -> Episode:
            if rescued := self.run.journal.rescue(self.step):
                return rescued
            self.check_affordable()
            return obtain(seed)

        return self.store(self.step, work)


def draw_goals(env: Env, seed: int) -> Array:
    """An episode's inputs, (steps + 1, inputs). Policies that are compared get the same seed."""
    return np.broadcast_to(env.draw_inputs(1, seed)[0], (env.steps + 1, len(env.inputs)))


def play(
    target: Target, env: Env, policy: Policy, goal_seed: int, seed: int, fault_in: str = ""
) -> Episode:
    """One episode of a target, checked for its type. An `OSError` becomes a `TargetFault`.

    With `fault_in`, every error of the target becomes one, whose message starts with that place.
    """
    goals = draw_goals(env, goal_seed)
    try:
        episode = target.episode(env, policy, goals, seed)
    except Exception as error:
        if fault_in:
            raise TargetFault(f"{fault_in}: {explained(error)}") from error
        if not isinstance(error, OSError):
            raise
        raise TargetFault(
            f"the target failed with {type(error).__name__}: {error}. Restore the connection, "
            "then run the same command again. Finished episodes are kept."
        ) from error
    require(isinstance(episode, Episode), "a target's `episode` must return a sim2real.Episode.")
    return episode


@dataclass(frozen=True)
class DirectSession(TargetSession):
    """Calls the `episode` of the twin or another target. One that breaks off is run again."""

    target: Target
    errors_are_faults: bool = False
    """Whether to raise every error of the target as a `TargetFault`, which ends a comparison."""

    def fulfil(self, request: EpisodeRequest) -> Episode:
        run, policy, goal_seed = request.run, request.policy, request.goal_seed
        place = str(run.journal.folder) if self.errors_are_faults else ""
        return request.once(lambda seed: play(self.target, run.env, policy, goal_seed, seed, place))

    def as_target(self) -> Target:
        return self.target
