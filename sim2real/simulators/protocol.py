"""What learners and methods may ask of a simulator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.policies import Policy

COUNTS = ("simulated_steps", "episodes", "diverged")
"""The attributes in which a simulator counts its work."""


@dataclass(frozen=True, eq=False)
class Rollouts:
    """One entry per episode. A diverged episode is a failed one too.

    `trace` is filled on request. It holds (episodes, steps + 1) arrays named `state/<name>`,
    `signal/<name>`, `observation/<name>`, `input/<name>`, and for the step that led to each row,
    `command/<name>` and `reward`. Rows after the end of an episode are NaN.
    """

    returns: Array
    steps: NDArray[np.int64]
    failed: NDArray[np.bool_]
    diverged: NDArray[np.bool_]
    trace: Mapping[str, Array] = field(default_factory=dict, repr=False)

    @property
    def earned(self) -> Array:
        """The returns, but diverging never pays: it gets the worst return in sight."""
        return np.where(self.diverged, self.returns.min(), self.returns)

    @classmethod
    def join(cls, pieces: Sequence["Rollouts"], shape: tuple[int, ...]) -> "Rollouts":
        """The episodes of flat `pieces`, one after another, in `shape`."""
        fields = [(p.returns, p.steps, p.failed, p.diverged) for p in pieces]
        returns, steps, failed, diverged = (
            np.concatenate(parts).reshape(shape) for parts in zip(*fields, strict=True)
        )
        trace = {
            name: np.concatenate([p.trace[name] for p in pieces]).reshape(*shape, first.shape[-1])
            for name, first in pieces[0].trace.items()
        }
        return cls(returns, steps, failed, diverged, trace)


class Transition(NamedTuple):
    observation: Array
    reward: Array
    failed: NDArray[np.bool_]


class Stepper(Protocol):
    """A batch of episodes under way. One that has failed stays so, and earns nothing more.

    The time limit is the caller's to keep.
    """

    @property
    def observation(self) -> Array: ...

    @property
    def diverged(self) -> NDArray[np.bool_]:
        """Which of the failed episodes diverged. Their observations may be NaN."""

    def step(self, actions: Array) -> Transition: ...

    def reset(self, lanes: NDArray[np.intp], domains: Array, seed: int) -> None:
        """Begin new episodes in `lanes`, which are sorted, just as `start(domains, seed)` would."""


@runtime_checkable
class Reserving(Protocol):
    """A `Stepper` for which many episodes cost about as much to set up as one."""

    def reserve(self, domains: Array, seed: int) -> Callable[[NDArray[np.intp], int], None]:
        """Set up episodes as `start` would.

        Given some lanes and an index, the result begins the episodes from that index on in them.
        """


class Simulator(Protocol):
    """`domains` is an (n, parameters) array, as `Env.domains` makes it.

    `seed` decides start states, inputs and noise. Those of simulation i do not depend on n.
    """

    env: Env
    simulated_steps: int
    episodes: int
    diverged: int

    def rollout(
        self,
        policy: Policy,
        domains: Array,
        seed: int = 0,
        *,
        weights: Array | None = None,
        steps: int | None = None,
        starts: Array | None = None,
        inputs: Array | None = None,
        record: bool = False,
    ) -> Rollouts:
        """One closed-loop episode per domain.

        With (k, weights) `weights`, each of these k variants of the policy meets the same domains,
        starts, inputs and noise, and the results are (k, n).
        """

    def replay(
        self,
        domains: Array,
        starts: Array,
        commands: Array,
        *,
        before: Array | None = None,
        inputs: Array | None = None,
        rate: float | None = None,
        every: int = 1,
        substeps: int | None = None,
    ) -> Array:
        """Each of k domains under each of n series of (steps, actions) `commands` as sent.

        The result is (k, n, 1 + steps / every, states): the start, then the mean true state over
        each `every` steps. `before` holds the commands that preceded each series, oldest first, to
        fill the delay line. `rate` is that of the commands, if it is not the env's. By default,
        integration steps are no longer than the env's. Nothing is limited, no noise is added and
        nothing fails; states are NaN from where a simulation diverged.
        """

    def start(self, domains: Array, seed: int = 0) -> Stepper:
        """Fresh episodes, for a caller that chooses each action itself."""
