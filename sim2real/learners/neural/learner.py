"""A gradient learner's attempts, each a series of updates with the best checkpoint kept."""

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import ceil
from statistics import fmean
from typing import Self, TypeAlias

import numpy as np

from sim2real.domain import Distribution
from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.errors import InputError, require, unknown
from sim2real.learners.attempts import Validation, best_attempt, horizon_steps, threshold_of
from sim2real.learners.neural.averaging import Averaged
from sim2real.learners.neural.options import GradientOptions
from sim2real.learners.neural.trainer import Trainer, TrainingSpec, seeded
from sim2real.learners.protocol import Training
from sim2real.policies import Interface, Network, Policy, Recurrent
from sim2real.policies.neural import NeuralPolicy
from sim2real.simulators import Simulator

MAX_BATCH_FLOATS = 2**28


@dataclass(frozen=True)
class Snapshot:
    """An attempt of PPO or DQN as it stands after an update.

    Attributes:
        steps: The control steps that it has trained on so far.
        policies: The `live` actor, and each averaged copy by its name.
        seconds: The time spent so far on `acting`, `stepping`, `resetting` and `learning`.
        total_steps: The most control steps that it will train on.
        mean_return: That of the last `lanes` training episodes, or None before the first.
    """

    steps: int
    policies: Mapping[str, NeuralPolicy]
    seconds: Mapping[str, float]
    total_steps: int = 0
    mean_return: float | None = None


Watch: TypeAlias = Callable[[Snapshot], bool | None] | None


class Gradient(GradientOptions):
    """The loop of every gradient learner. Each adds its own trainer and modules."""

    @abstractmethod
    def _trainer(self, spec: TrainingSpec) -> Trainer: ...

    def _without_torch(self, template: NeuralPolicy) -> bool:
        return False

    @abstractmethod
    def extra_modules(self, body: list[str]) -> tuple[list[str], list[int]]:
        """What it trains beside the actor's body, for checking the options.

        Args:
            body: The names of the body's modules: `encoder`, and `memory` if there is a GRU.

        Returns:
            The names of its other modules, and the widths of the further arrays that it holds for
            each step of a batch.
        """

    def anatomy(self, body: list[str]) -> tuple[list[str], list[int]]:
        """The earlier name of `extra_modules`, with the same `body`."""
        return self.extra_modules(body)

    def trainer(
        self,
        simulator: Simulator,
        distribution: Distribution,
        template: NeuralPolicy,
        warm: bool,
        seed: int,
    ) -> Trainer:
        """One attempt, to be advanced with `update(progress)`. This may import torch.

        Args:
            simulator: Where the episodes run.
            distribution: That of their domains.
            template: A policy of the shape to train.
            warm: Whether to go on from the template's weights, and keep its normaliser as it is.
            seed: The attempt's seed.
        """
        return self._trainer(TrainingSpec(simulator, distribution, template, warm, seed))

    def interface(self, env: Env) -> Interface:
        """The interface of a fresh policy for `env`."""
        return Interface.of(env)

    def check(self, env: Env) -> None:
        """Check the options against `env`.

        Raises:
            InputError: If `horizon` does not fit the episode, a module or an averaged copy is
                unknown, a batch would take several GB, or torch cannot use the device.
        """
        horizon_steps(env, self.horizon)
        require("live" not in self.averages, "averages: 'live' is the actor itself. Rename it.")
        copies = ["live", *self.averages]
        require(self.deployed in copies, f"deploy: {unknown('copy', self.deployed, copies)}")
        body = ["encoder", *(["memory"] if self.memory else [])]
        further, widths = self.extra_modules(body)
        modules = [*body, *further]
        for name in self.modules:
            require(name in modules, f"modules: {unknown('module', name, modules)}")
        widths = [*self.hidden, *widths, 3 * self.memory, self.interface(env).outputs]
        require(
            self.lanes * self.segment * max(len(env.observations) * self.history, *widths)
            <= MAX_BATCH_FLOATS,
            f"a batch of {self.lanes * self.segment:,} steps would take several GB with this "
            "network. Lower lanes or segment.",
        )
        if self.device != "cpu":
            from sim2real.learners.neural.modules import find_device

            find_device(self.device)

    def workload(self, env: Env) -> tuple[Self, int, int]:
        """A brief copy to time, and the most steps of a fresh and of a warm attempt on `env`."""
        brief = {"steps": 3 * self.lanes * self.segment, "attempts": 1, "checkpoints": 1}
        judging = self.checkpoints * self.validation_episodes * env.steps // 2
        warm = self.warm_steps or self.steps // 3
        return self.model_copy(update=brief), self.steps + judging, warm + judging

    def train(
        self,
        simulator: Simulator,
        distribution: Distribution,
        start: Policy | None,
        seed: int,
        watch: Watch = None,
        state: Mapping[str, Array] | None = None,
    ) -> Training:
        """Train a network. The result depends on the seed alone, unless it collects asynchronously.

        Args:
            simulator: Where the episodes run.
            distribution: That of the parameters, from which each episode's domain is drawn.
            start: A `Network` or a `Recurrent` to go on from, or None to start afresh.
            seed: The source of all its randomness.
            watch: Called with a `Snapshot` after every update. A true result ends the attempt.
            state: The `Training.state` that came with `start`. PPO then goes on with that actor,
                critic, noise and optimiser. A state of other networks is ignored.

        Returns:
            The best checkpoint of the best attempt.

        Raises:
            InputError: If `check` fails, or `start` is no network or was made for another env.
        """
        self.check(simulator.env)
        if not isinstance(start, NeuralPolicy | None):
            name, kind = type(self).__name__.lower(), type(start).__name__
            raise InputError(f"{name} can start only from a network, not a {kind}.")
        if start:
            start.interface.check_fits(simulator.env)

        def attempt(origin: NeuralPolicy | None, own_seed: int, validation: Validation) -> Training:
            template, warm = origin or self._blank(simulator.env), origin is not None
            earlier = state if warm else None
            spec = TrainingSpec(simulator, distribution, template, warm, own_seed, earlier)
            with seeded(own_seed, self._without_torch(template)):
                return self._attempt(spec, validation, watch)

        return best_attempt(self, attempt, simulator, distribution, start, seed)

    def _attempt(self, spec: TrainingSpec, validation: Validation, watch: Watch) -> Training:
        trainer, batch = self._trainer(spec), self.lanes * self.segment
        steps = self.warm_steps or self.steps / 3 if spec.warm else self.steps
        updates, checkpoints = ceil(steps / batch), self.checkpoints
        if spec.state:
            checkpoints = min(checkpoints, ceil(checkpoints * steps / self.steps))
        copies = {name: Averaged(rule, spec.template) for name, rule in self.averages.items()}
        curve: list[float] = []
        recent: deque[float] = deque(maxlen=self.lanes)
        terms, scores, state = [], [], None
        if spec.warm:
            validation.add(spec.template)
        for done in range(1, updates + 1):
            returns = trainer.update((done - 1) / updates)
            curve += [returns.mean()] if len(returns) else []
            recent += returns.tolist()
            terms.append(trainer.terms)
            policies = {"live": trainer.policy()}
            for name, copy in copies.items():
                policies[name] = copy.follow(policies["live"], done / updates)
            so_far = dict(trainer.seconds), updates * batch, fmean(recent) if recent else None
            stop = watch and watch(Snapshot(done * batch, policies, *so_far))
            if stop or done * checkpoints % updates < checkpoints:
                validation.add(policies[self.deployed])
                if (best := validation.best).policy is policies[self.deployed]:
                    state = trainer.state()
                scores.append(best.score)
                if stop or self._has_ended(scores, spec.simulator.env):
                    break
        by_name = dict(zip(spec.simulator.env.terms, np.transpose(terms), strict=True))
        # Where no checkpoint has beaten the start, the learning still goes on from the last update.
        state = state or trainer.state()
        return replace(validation.best, curve=np.array(curve), terms=by_name, state=state)

    def _has_ended(self, scores: list[float], env: Env) -> bool:
        """Whether an attempt stops early, given its best score so far at each checkpoint."""
        if self.stop_at is not None and scores[-1] >= self.stop_at:
            return True
        if self.after_solved is None or (threshold := threshold_of(self, env)) is None:
            return False
        return sum(score >= threshold for score in scores) > self.after_solved

    def _blank(self, env: Env) -> NeuralPolicy:
        interface = self.interface(env)
        if self.history == 1 and not self.memory:
            return replace(Network.zeros(interface, self.hidden), activation=self.activation)
        blank = Recurrent.zeros(interface, self.hidden, self.history, self.memory)
        return replace(blank, activation=self.activation)
