"""The simulator of envs that are given as equations."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.errors import require
from sim2real.policies import Formula, Network, Parametric, Policy
from sim2real.policies.interface import Stateless
from sim2real.simulators.compiled.batch import Batch
from sim2real.simulators.compiled.cache import load_kernel
from sim2real.simulators.compiled.kernel import DIVERGED, Blueprint, Driver, write_kernel
from sim2real.simulators.compiled.program import LANES
from sim2real.simulators.protocol import Rollouts, Stepper, Transition
from sim2real.simulators.setup import Setup, for_episodes, for_replay, shaped
from sim2real.threads import available

PIECE_FLOATS = 2**20
"""Work is cut into pieces of about this many floats a thread, which bounds its memory."""


class CompiledSimulator:
    """See `Simulator` for the methods. Results do not depend on the number of threads.

    Networks and formulas run inside the kernel. Any other policy is called once per step.
    """

    def __init__(self, env: Env, threads: int | None = None) -> None:
        self.env, self.threads = env, threads or available()
        self.simulated_steps = self.episodes = self.diverged = 0
        self._kernels: dict[Hashable, tuple[Blueprint, Callable[..., None]]] = {}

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
        steps = self.env.steps if steps is None else steps
        require(steps >= 1, f"steps must be at least 1, not {steps}.")
        setup = for_episodes(self.env, domains, seed, starts, inputs)
        if not isinstance(policy, Parametric):
            require(weights is None, "only the library's own policies have weights to vary.")
            return self._step_through(policy, setup, steps, record, (len(setup.starts),))

        variants = policy.weights[None] if weights is None else np.asarray(weights, float)
        variants = shaped("weights", variants, (len(variants), len(policy.weights)), finite=False)
        n = len(setup.starts)
        shape = (n,) if weights is None else (len(variants), n)
        if not isinstance(policy, Network | Formula):
            policy.interface.check_fits(self.env)
            many = policy.variants(variants)
            many.reset()
            flat = Stateless(lambda x: many(x.reshape(-1, n, x.shape[1])).reshape(len(x), -1))
            return self._step_through(flat, setup, steps, record, shape)

        setup = replace(setup, weights=_absorb_normaliser(policy, variants).astype(np.float32))
        rollouts = self._run(policy, setup, steps, record, len(variants), shape)
        self.episodes += rollouts.diverged.size
        self.diverged += int(rollouts.diverged.sum())
        return rollouts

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
        timing: dict[str, Any] = {"rate": rate, "every": every, "substeps": substeps}
        setup = for_replay(
            self.env, domains, starts, commands, before=before, inputs=inputs, **timing
        )
        count = len(setup.domains)
        trace = self._run("replay", setup, setup.feed.shape[1], True, count, (count, -1)).trace
        states = np.stack(list(trace.values()), axis=-1)
        states[:, :, 1:] /= every
        return states

    def start(self, domains: Array, seed: int = 0) -> Stepper:
        return _Stepper(self, for_episodes(self.env, domains, seed))

    def kernel(self, driver: Driver) -> tuple[Blueprint, Callable[..., None]]:
        """The kernel for policies of this shape: from memory, from the cache, or compiled now."""
        key: Hashable = driver
        if isinstance(driver, Network):
            key = (driver.interface, driver.hidden, driver.activation, driver.squash, driver.clip)
        elif isinstance(driver, Formula):
            key = (
                driver.interface,
                driver.graph.nodes,
                *driver.graph.outputs.values(),
                driver.gains,
            )
        if key not in self._kernels:
            if not isinstance(driver, str):
                driver.interface.check_fits(self.env)
            blueprint = write_kernel(self.env, driver)
            self._kernels[key] = blueprint, load_kernel(blueprint.source)
        return self._kernels[key]

    def _step_through(
        self, policy: Policy, setup: Setup, steps: int, record: bool, shape: tuple[int, ...]
    ) -> Rollouts:
        """The setup's simulations, repeated to fill `shape`, under a policy outside the kernel."""
        stepper = _Stepper(self, setup, prod(shape[:-1]), steps if record else None)
        policy.reset()
        for _ in range(steps):
            if stepper.step(policy(stepper.observation)).failed.all():
                break
        done = stepper.batch.results(steps)
        return Rollouts(
            done.returns.reshape(shape),
            done.steps.reshape(shape),
            done.failed.reshape(shape),
            done.diverged.reshape(shape),
            {name: values.reshape(*shape, -1) for name, values in done.trace.items()},
        )

    def _run(
        self, driver: Driver, setup: Setup, steps: int, record: bool, count: int, shape: Any
    ) -> Rollouts:
        """Each of the setup's `count` variants on every one of its simulations."""
        blueprint, kernel = self.kernel(driver)
        n, times = len(setup.starts), steps // setup.every + 1
        total = n * count
        per_lane = len(blueprint.slots) + setup.feed[0].size + setup.inputs[0].size
        per_lane += record * times * len(blueprint.channels)
        blocks = self.threads * (PIECE_FLOATS // (per_lane * LANES) + 1)

        def piece(first: int) -> Rollouts:
            variants, rows = np.divmod(np.arange(first, min(first + blocks * LANES, total)), n)
            recorded = steps if record else None
            batch = Batch(self.env, blueprint, kernel, setup, rows, variants, recorded)
            batch.advance(steps, self.threads)
            return batch.results(steps)

        pieces = [piece(first) for first in range(0, total, blocks * LANES)]
        fields = [(p.returns, p.steps, p.failed, p.diverged) for p in pieces]
        returns, taken, failed, diverged = (
            np.concatenate(parts).reshape(shape) for parts in zip(*fields, strict=True)
        )
        trace = {
            name: np.concatenate([p.trace[name] for p in pieces]).reshape(*shape, times)
            for name in pieces[0].trace
        }
        self.simulated_steps += int(taken.sum())
        return Rollouts(returns, taken, failed, diverged, trace)


class _Stepper:
    def __init__(
        self, owner: CompiledSimulator, setup: Setup, copies: int = 1, recorded: int | None = None
    ) -> None:
        self._owner = owner
        self.batch = self._begin(setup, copies, recorded)

    @property
    def observation(self) -> Array:
        return self.batch.read_all("observation", self._owner.env.observations)

    @property
    def diverged(self) -> NDArray[np.bool_]:
        return self.batch.read("status") == DIVERGED

    def reset(self, lanes: NDArray[np.intp], domains: Array, seed: int) -> None:
        setup, size = for_episodes(self._owner.env, domains, seed), self.batch.size
        require(
            len(lanes) == len(setup.domains) and 0 <= np.min(lanes) <= np.max(lanes) < size,
            f"reset takes lanes from 0 to {size - 1}, and one row of domains for each.",
        )
        self.batch.adopt(lanes, self._begin(setup))

    def _begin(self, setup: Setup, copies: int = 1, recorded: int | None = None) -> Batch:
        owner, rows = self._owner, np.tile(np.arange(len(setup.domains)), copies)
        batch = Batch(owner.env, *owner.kernel("requests"), setup, rows, rows, recorded)
        batch.advance(0)
        owner.episodes += len(rows)
        return batch

    def step(self, actions: Array) -> Transition:
        batch, owner = self.batch, self._owner
        running = batch.read("status") == 0
        batch.request(shaped("actions", actions, (batch.size, len(owner.env.actions)), False))
        batch.advance(1)
        status = batch.read("status")
        owner.simulated_steps += int(running.sum())
        owner.diverged += int((running & (status == DIVERGED)).sum())
        return Transition(self.observation, batch.read("reward"), status != 0)


def _absorb_normaliser(policy: Network | Formula, weights: Array) -> Array:
    """Fold a network's offset and scale into its first layer, where they cost nothing per step."""
    if isinstance(policy, Formula):
        return weights
    _, inputs, units = next(policy.layers())
    layer = weights[:, : (inputs + 1) * units].reshape(len(weights), units, -1).copy()
    layer /= np.append(policy.scale, 1)
    layer[..., -1] -= np.einsum("kui,i->ku", layer[..., :-1], policy.offset)
    parts = [layer.reshape(len(weights), -1), weights[:, (inputs + 1) * units :]]
    if policy.clip:  # as limits on the raw observation, after the weights
        limits = policy.offset + np.outer([-1, 1], policy.clip * np.abs(policy.scale))
        parts.append(np.tile(limits.ravel(), (len(weights), 1)))
    return np.hstack(parts)
