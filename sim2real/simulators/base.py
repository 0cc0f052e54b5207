"""What the compiled and the stepped simulator share: arguments, counts and results."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import ceil
from typing import Protocol

import numpy as np

from sim2real.base.threads import available
from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.env.checks import MAX_SUBSTEPS
from sim2real.env.control_step import DIVERGED, RUNNING, EpisodeState, Named
from sim2real.env.truth import TERM
from sim2real.errors import require
from sim2real.math import Value
from sim2real.policies import Parametric, Policy
from sim2real.simulators.protocol import Rollouts, Simulator, Stepper
from sim2real.simulators.setup import Mask, Setup, for_episodes, shaped


class RecordingStepper(Stepper, Protocol):
    """A `Stepper` that can give its episodes as rollouts."""

    def results(self, steps: int) -> Rollouts:
        """The outcome of episodes that were meant to last `steps`."""


class BatchSimulator(Simulator, ABC):
    """A `Simulator` up to the point where the engines differ."""

    def __init__(self, env: Env, threads: int | None = None) -> None:
        self.env, self.threads = env, threads or available()
        self.simulated_steps = self.episodes = self.diverged = 0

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
        """Run `policy` for one closed-loop episode in each of the (n, parameters) `domains`.

        `seed`, `weights`, `steps`, `starts`, `inputs` and `record` are as in `Simulator.rollout`.
        """
        steps = self.env.steps if steps is None else steps
        require(steps >= 1, f"steps must be at least 1, not {steps}.")
        setup = for_episodes(self.env, domains, seed, starts, inputs)
        setup, n = replace(setup, steps=steps, record=record), len(setup.starts)
        if not isinstance(policy, Parametric):
            require(weights is None, "only the library's own policies have weights to vary.")
            return run_policy(policy, self._stepper(setup), (n,), steps)

        policy.interface.check_fits(self.env)
        variants = policy.weights[None] if weights is None else np.asarray(weights, float)
        variants = shaped("weights", variants, (len(variants), len(policy.weights)), finite=False)
        pieces = self._rollouts(policy, variants, setup)
        return Rollouts.join(pieces, (n,) if weights is None else (len(variants), n))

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
        """Apply recorded `commands` from their `starts` in each of the `domains`, open loop.

        `before`, `inputs`, `rate`, `every` and `substeps` are as in `Simulator.replay`.
        """
        env = self.env
        rate = env.rate if rate is None else rate
        require(inputs is not None or not env.inputs, "this env's replay needs its inputs.")
        require(0 < rate <= 1e5, "rate must be above 0 and at most 100 kHz.")
        substeps = ceil(env.substeps * env.rate / rate - 1e-9) if substeps is None else substeps
        require(1 <= substeps <= MAX_SUBSTEPS, f"substeps must be from 1 to {MAX_SUBSTEPS:,}.")
        setup = for_episodes(env, domains, 0, starts, inputs, len(starts))
        series = (len(starts), None, len(env.actions))
        feed = shaped("commands", commands, series)
        require(every >= 1 and feed.shape[1] % every == 0, "every must divide the steps.")
        before = setup.before if before is None else shaped("before", before, series)
        setup = replace(setup, feed=feed, before=before, steps=feed.shape[1], record=True)
        return self._replay(replace(setup, dt=1 / rate, substeps=substeps, every=every))

    def start(self, domains: Array, seed: int = 0) -> Stepper:
        """Begin an episode in each of the `domains`, from `seed`. See `Simulator.start`."""
        return self._stepper(for_episodes(self.env, domains, seed))

    def _count_step(self, running: Mask, status: Array) -> None:
        """Count a step of the `running` episodes, which has left them with this `status`."""
        self.simulated_steps += int(np.count_nonzero(running))
        self.diverged += int(np.count_nonzero(running & (status == DIVERGED)))

    @abstractmethod
    def _stepper(self, setup: Setup) -> RecordingStepper:
        """The setup's episodes, at their start."""

    @abstractmethod
    def _rollouts(self, policy: Parametric, variants: Array, setup: Setup) -> Sequence[Rollouts]:
        """Each of the (k, weights) `variants` on all n episodes, as flat pieces of (k, n)."""

    @abstractmethod
    def _replay(self, setup: Setup) -> Array:
        """The result of `replay`."""


def run_policy(
    policy: Policy, stepper: RecordingStepper, shape: tuple[int, ...], steps: int
) -> Rollouts:
    """Flat rollouts of a policy that is called once a step, on (*shape, entries) observations."""
    observation = stepper.observation
    policy.reset()
    with np.errstate(all="ignore"):  # an episode that has diverged observes NaN
        for _ in range(steps):
            actions = np.asarray(policy(observation.reshape(*shape, -1)))
            actions = actions.reshape(len(observation), -1) if shape[1:] else actions
            observation, _, failed = stepper.step(actions)
            if failed.all():
                break
    return stepper.results(steps)


def trace_row(
    env: Env, states: Named, values: Named, observation: Named, reward: Value
) -> dict[str, Value]:
    """One moment of an episode under the names that `Rollouts.trace` describes."""
    groups = {
        "state": states,
        "signal": {name: values[name] for name in env.signals},
        "observation": observation,
        "input": {each.name: values[each.name] for each in env.inputs},
        "command": {action.name: values[action.name] for action in env.actions},
    }
    row = {f"{kind}/{name}": x for kind, group in groups.items() for name, x in group.items()}
    row |= {f"memory/{name}": values[name] for name in env.remembered}
    return row | {f"term/{name}": values[TERM + name] for name in env.terms} | {"reward": reward}


def rollouts_of(
    env: Env, score: EpisodeState, steps: int, trace: Mapping[str, Array], every: int = 1
) -> Rollouts:
    """Episodes that were meant to last `steps`, from their final (n,) score.

    `trace` holds (n, rows) values, one row for `every` steps. Those after an end become NaN.
    """
    taken, diverged = np.asarray(score.steps, np.int64), score.status == DIVERGED
    if trace:
        ended = np.arange(0, steps + 1, every) > (taken - diverged)[:, None]
        trace = {name: np.where(ended, np.nan, values) for name, values in trace.items()}
    returns = score.total + env.failure_reward * (steps - taken)
    return Rollouts(returns, taken, score.status != RUNNING, diverged, trace)
