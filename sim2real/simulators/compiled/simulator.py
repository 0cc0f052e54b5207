"""The simulator that runs an env's equations or its MJCF model in a compiled kernel."""

import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace

import numpy as np

from sim2real.domain.space import Array
from sim2real.env import Env, Mjcf
from sim2real.env.control_step import DIVERGED, RUNNING
from sim2real.env.truth import TERM
from sim2real.errors import InputError, require
from sim2real.policies import Formula, Network, Parametric
from sim2real.simulators.base import BatchSimulator, run_policy
from sim2real.simulators.compiled.blocks import LaneBlocks
from sim2real.simulators.compiled.kernel import Kernel
from sim2real.simulators.compiled.network import kernel_weights
from sim2real.simulators.compiled.rigid.model import ModelEntries
from sim2real.simulators.compiled.rigid.support import unsupported
from sim2real.simulators.compiled.writer import Driver
from sim2real.simulators.protocol import Rollouts, Transition
from sim2real.simulators.setup import Array32, Mask, Rows, Setup, for_episodes, shaped

PIECE_FLOATS = 2**20
"""Work is cut into pieces of about this many floats a thread, which bounds its memory."""

WORTH_THREADS = 3e-4
"""Seconds. A shorter step of a `Stepper` is over before another thread has woken."""


class CompiledSimulator(BatchSimulator):
    """A `Simulator` that runs physics, task and policy in one compiled kernel, in float32.

    Networks and formulas run inside the kernel. Any other policy is called once per step.
    Of an MJCF model's contacts it has only those with planes, and it does not check whether the
    others matter: `choose_engine` does.

    Args:
        env: An env whose dynamics are equations or an `Mjcf`.
        threads: The threads to use, by default one a core. Results do not depend on it.

    Raises:
        InputError: The env is a Gymnasium env, or its model does not compile.
    """

    def __init__(self, env: Env, threads: int | None = None) -> None:
        super().__init__(env, threads)
        if "compiled" not in env.physics.engines:
            raise InputError(f"{env.physics.label} does not compile. Use `simulator_for`.")
        reason = unsupported(env)
        require(not reason, f"this model does not compile: {reason}. Run it on MuJoCo.")
        self._entries = ModelEntries(env) if isinstance(env.physics, Mjcf) else None
        self._kernels: dict[Hashable, Kernel] = {}

    def kernel(self, driver: Driver) -> Kernel:
        """The kernel for policies of one shape: from memory, from the cache, or compiled now.

        Args:
            driver: A `Network` or `Formula`, "requests" for `start`, or "replay" for `replay`.

        Raises:
            InputError: The policy does not fit the env, or the kernel would be too large.
        """
        key: Hashable = driver
        if isinstance(driver, Network):
            key = (driver.interface, driver.hidden, driver.activation, driver.squash, driver.clip)
        elif isinstance(driver, Formula):
            graph = driver.graph
            key = (driver.interface, graph.nodes, *graph.outputs.values(), driver.gains)
        if key not in self._kernels:
            if not isinstance(driver, str):
                driver.interface.check_fits(self.env)
            self._kernels[key] = Kernel(self.env, driver)
        return self._kernels[key]

    def constants(self, kernel: Kernel, domains: Array) -> Array32:
        """What a kernel reads of each domain: parameters, then the entries of a model.

        Args:
            kernel: One of this simulator's kernels.
            domains: (n, parameters) values.

        Returns:
            (n, len(kernel.constant_rows)) values.
        """
        entries = [self._entries.of(domains, kernel.entries)] if self._entries else []
        return np.hstack([domains[:, kernel.columns], *entries], dtype=np.float32)

    def _stepper(self, setup: Setup) -> "KernelStepper":
        return KernelStepper(self, setup)

    def _rollouts(self, policy: Parametric, variants: Array, setup: Setup) -> list[Rollouts]:
        k, n = len(variants), len(setup.starts)
        if not isinstance(policy, Network | Formula):
            stepper = KernelStepper(self, setup, copies=k)
            return [run_policy(policy.variants(variants), stepper, (k, n), setup.steps)]
        setup = replace(setup, weights=kernel_weights(policy, variants).astype(np.float32))
        pieces = list(self._run(self.kernel(policy), setup, k))
        self.episodes += k * n
        self.diverged += sum(int(piece.diverged.sum()) for piece in pieces)
        return pieces

    def _replay(self, setup: Setup) -> Array:
        k, n = len(setup.domains), len(setup.starts)
        trace = Rollouts.join(list(self._run(self.kernel("replay"), setup, k)), (k, n)).trace
        states = np.stack(list(trace.values()), axis=-1)
        states[:, :, 1:] /= setup.every
        return states

    def _run(self, kernel: Kernel, setup: Setup, k: int) -> Iterator[Rollouts]:
        """Each of the setup's k variants on all of its n simulations, as flat pieces of (k, n)."""
        n, constants = len(setup.starts), self.constants(kernel, setup.domains)
        per_lane = len(kernel.slots) + setup.feed[0].size + setup.inputs[0].size
        per_lane += setup.record * (setup.steps // setup.every + 1) * len(kernel.channels)
        size = self.threads * (PIECE_FLOATS // (per_lane * kernel.lanes) + 1) * kernel.lanes
        for first in range(0, k * n, size):
            variants, rows = np.divmod(np.arange(first, min(first + size, k * n)), n)
            blocks = LaneBlocks(kernel, setup, constants, rows, variants)
            blocks.advance(setup.steps, self.threads)
            piece = blocks.results(setup.steps)
            del blocks  # so that the next piece can have its memory
            self.simulated_steps += int(piece.steps.sum())
            yield piece


class KernelStepper:
    """A `Reserving` stepper of so many `copies` of a setup. It adds to its `owner`'s counts."""

    def __init__(self, owner: CompiledSimulator, setup: Setup, copies: int = 1) -> None:
        self._owner, self._threads = owner, 1
        self._blocks = self._begin(setup, copies)
        self.results = self._blocks.results
        owner.episodes += self._blocks.size

    @property
    def observation(self) -> Array:
        return self._blocks.read_all("observation", self._owner.env.observations)

    @property
    def diverged(self) -> Mask:
        return self._blocks.read("score", "status") == DIVERGED

    @property
    def privileged(self) -> Array:
        return self._blocks.read_all("privileged", self._owner.env.privileged)

    @property
    def terms(self) -> Array:
        return self._blocks.read_all("term", [TERM + name for name in self._owner.env.terms])

    def reset(self, lanes: Rows, domains: Array, seed: int) -> None:
        size = self._blocks.size
        require(
            len(lanes) == len(np.atleast_2d(domains))
            and 0 <= np.min(lanes) <= np.max(lanes) < size,
            f"reset takes lanes from 0 to {size - 1}, and one row of domains for each.",
        )
        self.reserve(domains, seed)(lanes, 0)

    def reserve(self, domains: Array, seed: int) -> Callable[[Rows, int], None]:
        waiting = self._begin(for_episodes(self._owner.env, domains, seed), 1)

        def begin(lanes: Rows, first: int) -> None:
            self._blocks.adopt(lanes, waiting, first)
            self._owner.episodes += len(lanes)

        return begin

    def step(self, actions: Array) -> Transition:
        blocks, owner = self._blocks, self._owner
        running = blocks.read("score", "status") == RUNNING
        blocks.request(shaped("actions", actions, (blocks.size, len(owner.env.actions)), False))
        start = time.perf_counter()
        blocks.advance(1, self._threads)
        self._threads = owner.threads if time.perf_counter() - start > WORTH_THREADS else 1
        status = blocks.read("score", "status")
        owner._count_step(running, status)
        return Transition(self.observation, blocks.read("score", "reward"), status != RUNNING)

    def _begin(self, setup: Setup, copies: int) -> LaneBlocks:
        kernel, rows = self._owner.kernel("requests"), np.tile(np.arange(len(setup.starts)), copies)
        blocks = LaneBlocks(kernel, setup, self._owner.constants(kernel, setup.domains), rows, rows)
        blocks.advance(0)
        return blocks
