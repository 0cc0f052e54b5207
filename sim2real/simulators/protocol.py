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
    """The outcome of a batch of episodes.

    Each array has one entry per episode: (n,), or (k, n) for k variants of a policy.

    Attributes:
        returns: The sum of the rewards, with the env's `failure_reward` for each step that an early
            end cut off.
        steps: The control steps taken.
        failed: Whether it ended early. A diverged episode is a failed one too.
        diverged: Whether a state, command or reward became NaN or huge.
        trace: Empty unless it was asked for. It holds arrays with a last axis of steps + 1, named
            `state/<name>`, `signal/<name>`, `observation/<name>`, `input/<name>`, `memory/<name>`,
            and for the step that led to each row, `command/<name>`, `reward` and its `term/<name>`.
            Rows after the end are NaN.
    """

    returns: Array
    steps: NDArray[np.int64]
    failed: NDArray[np.bool_]
    diverged: NDArray[np.bool_]
    trace: Mapping[str, Array] = field(default_factory=dict, repr=False)

    @property
    def earned(self) -> Array:
        """The returns, with the batch's worst for a diverged episode, so diverging never pays."""
        return np.where(self.diverged, self.returns.min(), self.returns)

    @classmethod
    def join(cls, pieces: Sequence["Rollouts"], shape: tuple[int, ...]) -> "Rollouts":
        """Concatenate rollouts.

        Args:
            pieces: Rollouts of flat batches, with traces of the same names and length.
            shape: The shape to give all their episodes, in order.
        """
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
    """The result of one step of n episodes.

    Attributes:
        observation: (n, observations) after the step.
        reward: (n,) rewards, which are 0 for an episode that diverged or had already ended.
        failed: (n,) whether each has failed or diverged, now or earlier.
    """

    observation: Array
    reward: Array
    failed: NDArray[np.bool_]


class Stepper(Protocol):
    """A batch of episodes under way. One that has failed stays so, and earns nothing more.

    The time limit is the caller's to keep. For an env that has them, it also holds the present
    (n, `Env.privileged`) entries as `privileged`, and the last step's (n, `Env.terms`) as `terms`.
    """

    @property
    def observation(self) -> Array:
        """(n, observations) at present."""

    @property
    def diverged(self) -> NDArray[np.bool_]:
        """(n,) whether each episode has diverged. The observations of those may be NaN."""

    def step(self, actions: Array) -> Transition:
        """Take one control step.

        Args:
            actions: (n, actions) requests in the actions' units. The env's limits are applied.

        Raises:
            InputError: `actions` has another shape.
        """

    def reset(self, lanes: NDArray[np.intp], domains: Array, seed: int) -> None:
        """Begin new episodes in some lanes, just as `Simulator.start(domains, seed)` would.

        Args:
            lanes: The sorted indices of m episodes to replace.
            domains: (m, parameters) values for the new ones.
            seed: Decides their start states, inputs and noise.

        Raises:
            InputError: `domains` has another shape, or a value is out of its bounds.
        """


@runtime_checkable
class Reserving(Protocol):
    """A `Stepper` for which many episodes cost about as much to set up as one."""

    def reserve(self, domains: Array, seed: int) -> Callable[[NDArray[np.intp], int], None]:
        """Set up episodes as `start` would.

        Given some lanes and an index, the result begins the episodes from that index on in them.
        """


class Simulator(Protocol):
    """Batched simulation of an env, in domains that the caller gives. It never draws parameters.

    `domains` is always an array with a row of all parameters for each simulation, as `Env.domains`
    makes it. `seed` decides start states, inputs and noise. Those of simulation i do not depend on
    how many others there are.

    Attributes:
        env: The env that it simulates.
        simulated_steps: The control steps taken so far, in episodes and replays.
        episodes: The episodes begun so far.
        diverged: How many of those diverged.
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
        """Run one closed-loop episode per domain.

        Args:
            policy: Maps (n, observations) to (n, actions).
            domains: (n, parameters) values.
            seed: Decides start states, inputs and noise.
            weights: (k, weights) variants of one of the library's policies. Each meets the same
                domains, starts, inputs and noise.
            steps: The most control steps, by default the env's.
            starts: (n, states) start states, in place of drawn ones.
            inputs: (n, rows, inputs) in place of drawn ones, one row a step. The last row holds
                from then on.
            record: Whether to fill `Rollouts.trace`.

        Returns:
            Results of the shape (n,), or with `weights` (k, n).

        Raises:
            InputError: An array has the wrong shape or is not finite, a parameter is out of its
                bounds, or the policy does not fit the env.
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
        """Apply each of n series of recorded commands in each of k domains, open loop.

        Nothing is limited, no noise is added and nothing fails. The delay does apply.

        Args:
            domains: (k, parameters) values.
            starts: (n, states) start states.
            commands: (n, steps, actions) commands as they were sent.
            before: (n, rows, actions) commands that preceded each series, oldest first, to fill the
                delay line. By default the actions' initial ones.
            inputs: (n, rows, inputs), one row a step, if the env has any. The last row holds.
            rate: That of the commands in Hz, by default the env's.
            every: The steps to average into one row of the result. It must divide their number.
            substeps: The integration steps for each command. By default so many that none is
                longer than the env's.

        Returns:
            (k, n, 1 + steps / every, states): the start, then the mean true state over each `every`
            steps. States are NaN from where a simulation diverged.

        Raises:
            InputError: An argument has the wrong shape or is out of its bounds, or the engine
                cannot be set to a recorded state.
        """

    def start(self, domains: Array, seed: int = 0) -> Stepper:
        """Begin one episode per domain, for a caller that chooses each action itself.

        Args:
            domains: (n, parameters) values.
            seed: Decides start states, inputs and noise.

        Raises:
            InputError: `domains` has the wrong shape, or a value is out of its bounds.
        """
