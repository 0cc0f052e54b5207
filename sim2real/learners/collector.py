"""Experience for learners that work on single steps, from any simulator."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from math import isfinite
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sim2real.base.seeds import stream
from sim2real.domain import Distribution
from sim2real.domain.space import Array
from sim2real.errors import require
from sim2real.simulators import Simulator
from sim2real.simulators.protocol import Reserving

Mask: TypeAlias = NDArray[np.bool_]

RESERVE = 256
"""So many episodes are drawn and set up at a time, where the simulator can."""

_NOTHING = partial(np.empty, (0, 0, 0))


class Actor(Protocol):
    """What chooses the actions for a `Collector`."""

    def __call__(
        self, observations: Array, first: Mask, temperature: float
    ) -> tuple[Array, Mapping[str, NDArray[Any]]]:
        """Each lane's action, and any notes to keep with it. At temperature 0 nothing is random.

        `first` marks the lanes that begin an episode, where a memory must be cleared.
        """


@dataclass(frozen=True, eq=False)
class Experience:
    """The steps of one `Collector.collect`, as arrays of (steps, lanes, ...) that are all finite.

    A lane's episodes follow one another.

    Attributes:
        observations: (steps, lanes, history * observations), the last `history` observations side
            by side, oldest first.
        following: The same after the step, and before any reset. After diverging, it repeats the
            last.
        actions: (steps, lanes, actions), as the actor gave them, in physical units.
        rewards: (steps, lanes).
        parameters: (steps, lanes, parameters), the distribution's parameters in each step's
            episode, on the unit cube.
        first: (steps, lanes), true for an episode's first step.
        failed: (steps, lanes), true where the episode failed or diverged.
        diverged: (steps, lanes), true where the simulation diverged.
        timed_out: (steps, lanes), true where the episode was cut short without failing, so that its
            future still has a value.
        valid: (steps, lanes), false where a lane stood idle, which happens only on a budget of
            episodes.
        notes: The actor's own arrays by name, each (steps, lanes, ...).
        returns: (episodes,), the return of each episode that failed or reached the time limit.
        seconds: The time spent `acting`, `stepping` and `resetting`.
        aborted: Whether `abort` ended the collection.
        privileged: (steps, lanes, privileged), the env's signals for a critic, before the step.
        privileged_following: The same after the step, as `following` is.
        terms: (steps, lanes, terms), the values of the reward's terms. 0 on diverging.
    """

    observations: Array
    following: Array
    actions: Array
    rewards: Array
    parameters: Array
    first: Mask
    failed: Mask
    diverged: Mask
    timed_out: Mask
    valid: Mask
    notes: Mapping[str, NDArray[Any]]
    returns: Array
    seconds: Mapping[str, float]
    aborted: bool
    privileged: Array = field(default_factory=_NOTHING)
    privileged_following: Array = field(default_factory=_NOTHING)
    terms: Array = field(default_factory=_NOTHING)


class Collector:
    """Lanes of episodes that go on from one call to the next, each in a newly drawn domain.

    A collector shares nothing with another, so a second one evaluates, on any simulator and
    distribution, without disturbing the training.

    Args:
        simulator: Where the episodes run.
        distribution: That of the parameters, from which each episode's domain is drawn.
        lanes: The number of episodes that run side by side.
        seed: The source of all its randomness.
        time_limit: Control steps per episode, by default the env's.
        history: How many of the latest observations the actor gets, side by side.
        stagger: Whether to cut the first episodes short at random. The lanes then fall out of step,
            so that a few steps of all of them show every phase of the task.

    Raises:
        InputError: If `lanes`, `history` or `time_limit` is under 1, or an episode's first
            observation is not finite.
    """

    def __init__(
        self,
        simulator: Simulator,
        distribution: Distribution,
        lanes: int,
        seed: int,
        *,
        time_limit: int | None = None,
        history: int = 1,
        stagger: bool = False,
    ) -> None:
        self._env, self._distribution = simulator.env, distribution
        self._limit = self._env.steps if time_limit is None else time_limit
        require(min(lanes, history, self._limit) >= 1, "lanes, history and time_limit start at 1.")
        self._lanes, self._history, self._rng = lanes, history, stream(seed, "collector")
        self._parameters, domains, start_seed = self._draw(lanes)
        self._stepper = simulator.start(domains, start_seed)
        self._reserved, self._used = self._parameters[:0], 0
        self._reserving = self._stepper if isinstance(self._stepper, Reserving) else None
        self._none = np.empty((lanes, 0))
        self._window, self._privileged = self._first_sight(np.arange(lanes))
        self._age, self._earned = np.zeros(lanes, int), np.zeros(lanes)
        self._ends = np.full(lanes, self._limit)
        if stagger:
            self._ends = self._rng.integers(1, self._limit + 1, lanes)
        self._over = np.zeros(lanes, bool)

    def collect(
        self,
        actor: Actor,
        *,
        steps: int | None = None,
        episodes: int | None = None,
        temperature: float = 1.0,
        abort: Callable[[], bool] | None = None,
    ) -> Experience:
        """Run the lanes on, for a budget of either steps or episodes.

        Args:
            actor: `actor(observations, first, temperature)` gives the (lanes, actions) and a dict
                of arrays to keep. `observations` is (lanes, history * observations), and `first`
                marks the lanes that begin an episode.
            steps: Control steps over all lanes, rounded up to the same number in each.
            episodes: Exactly so many whole episodes; any under way are dropped first. They are
                counted as they begin, since counting their ends would favour the short ones.
            temperature: Passed to the actor. 0 means no exploration.
            abort: Called after each step. A true result ends the collection.

        Raises:
            InputError: Unless exactly one budget is given and is at least 1, or if `temperature` is
                negative.
        """
        budget = steps or episodes or 0
        require(
            (steps is None) != (episodes is None) and budget >= 1,
            "give a budget of at least 1, in either steps or episodes.",
        )
        require(temperature >= 0, f"temperature must be at least 0, not {temperature}.")
        rounds, unbegun = -(-budget // self._lanes), budget * self._lanes + self._lanes
        if episodes:
            rounds, unbegun, self._over[:] = rounds * self._limit + self._limit, episodes, True
        rows, notes, returns = [], [], []
        seconds, aborted = dict.fromkeys(("resetting", "acting", "stepping"), 0.0), False
        for _ in range(rounds):
            began = time.perf_counter()
            lanes = self._over.nonzero()[0][:unbegun]
            unbegun -= len(lanes)
            self._restart(lanes)
            if episodes and self._over.all():
                break
            reset, first = time.perf_counter(), self._age == 0
            actions, note = actor(self._window, first, temperature)
            acted = time.perf_counter()
            row, ended = self._step(actions)
            seconds["resetting"] += reset - began
            seconds["acting"] += acted - reset
            seconds["stepping"] += time.perf_counter() - acted
            rows.append(row | {"first": first})
            notes.append(note)
            returns.append(ended)
            if aborted := bool(abort and abort()):
                break
        return Experience(
            **_stacked(rows),
            notes=_stacked(notes),
            returns=np.concatenate(returns),
            seconds=seconds,
            aborted=aborted,
        )

    def _step(self, actions: Array) -> tuple[dict[str, Any], Array]:
        """A row of the experience, and the returns of the episodes that it completes."""
        observation, reward, failed = self._stepper.step(actions)
        privileged, terms = self._read("privileged"), self._read("terms")
        diverged = self._stepper.diverged
        for values in (reward[:, None], observation, privileged, terms):
            if values.size and not isfinite(values.sum()):
                diverged = diverged | ~np.isfinite(values.sum(axis=1))
        before, privileged_before, valid = self._window, self._privileged, ~self._over
        self._window = np.concatenate([before[:, observation.shape[1] :], observation], 1)
        self._privileged = privileged
        if np.count_nonzero(diverged):
            self._window[diverged] = before[diverged]
            privileged[diverged], terms[diverged] = privileged_before[diverged], 0
            failed, reward = failed | diverged, np.where(diverged, 0, reward)
        failed, reward = valid & failed, valid * reward
        self._age += 1
        self._earned += reward
        ended = failed | (valid & (self._age >= self._ends))
        self._over |= ended
        row = {
            "observations": before, "following": self._window, "privileged": privileged_before,
            "privileged_following": privileged, "actions": actions, "rewards": reward,
            "terms": terms, "parameters": self._parameters, "valid": valid, "failed": failed,
            "diverged": valid & diverged, "timed_out": ended ^ failed,
        }  # fmt: skip
        lanes = ended.nonzero()[0]
        if not len(lanes):
            return row, np.empty(0)
        whole = lanes[failed[lanes] | (self._age[lanes] == self._limit)]
        forfeit = self._env.failure_reward * (self._limit - self._age[whole])
        return row, self._earned[whole] + forfeit

    def _read(self, kind: str) -> Array:
        """A copy of the stepper's `privileged` or `terms`. It has them only if the env does."""
        if not getattr(self._env, kind):
            return self._none
        return np.array(getattr(self._stepper, kind), float)

    def _restart(self, lanes: NDArray[np.intp]) -> None:
        if not len(lanes):
            return
        # Earlier rows of the experience still point to these three.
        self._window, self._parameters = self._window.copy(), self._parameters.copy()
        self._privileged = self._privileged.copy()
        self._parameters[lanes] = self._begin(lanes)
        self._window[lanes], self._privileged[lanes] = self._first_sight(lanes)
        self._age[lanes], self._earned[lanes] = 0, 0
        self._ends[lanes], self._over[lanes] = self._limit, False

    def _begin(self, lanes: NDArray[np.intp]) -> Array:
        """Begin episodes in newly drawn domains, and give their parameters."""
        if not self._reserving:
            parameters, domains, seed = self._draw(len(lanes))
            self._stepper.reset(lanes, domains, seed)
            return parameters
        if self._used + len(lanes) > len(self._reserved):
            self._reserved, domains, seed = self._draw(max(RESERVE, len(lanes)))
            self._take, self._used = self._reserving.reserve(domains, seed), 0
        self._take(lanes, self._used)
        self._used += len(lanes)
        return self._reserved[self._used - len(lanes) : self._used]

    def _first_sight(self, lanes: NDArray[np.intp]) -> tuple[Array, Array]:
        """The window and the privileged signals of episodes that have just begun."""
        observation, privileged = self._stepper.observation[lanes], self._read("privileged")[lanes]
        require(
            np.isfinite(observation).all() and np.isfinite(privileged).all(),
            "an episode's first observation is not finite. Look for a division by zero in the "
            "env's observation or privileged signals, which see velocities of 0 at the start.",
        )
        return np.concatenate([observation] * self._history, 1), privileged

    def _draw(self, n: int) -> tuple[Array, Array, int]:
        space, values = self._distribution.space, self._distribution.sample(n, self._rng)
        domains = self._env.domains(space.named(values), n)
        return space.to_unit(values), domains, int(self._rng.integers(2**63))


def _stacked(rows: list[Any]) -> dict[str, Any]:
    return {key: np.array([row[key] for row in rows]) for key in rows[0]}
