"""PPO as a learner: attempts, each a series of updates with the best checkpoint kept."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import ceil
from typing import Self

import numpy as np

from sim2real.domain import Distribution
from sim2real.env import Env
from sim2real.errors import InputError, require, unknown
from sim2real.learners.attempts import Judge, best_attempt, draw, horizon_steps
from sim2real.learners.neural.averaging import Averaged
from sim2real.learners.ppo.settings import Settings
from sim2real.learners.protocol import Training
from sim2real.policies import Network, Policy, Recurrent
from sim2real.seeds import stream
from sim2real.simulators import Simulator
from sim2real.threads import contained

MAX_BATCH_FLOATS = 2**28


@dataclass(frozen=True)
class Snapshot:
    """An attempt as it stands after an update."""

    steps: int
    policies: Mapping[str, Network | Recurrent]
    """The `live` actor, and each averaged copy by its name."""
    seconds: Mapping[str, float]
    """Spent so far on `acting`, `stepping`, `resetting` and `learning`."""


class PPO(Settings):
    """Proximal policy optimisation of a network, which may have a history or a GRU."""

    @property
    def deployed(self) -> str:
        """The name of the actor that is judged and returned."""
        return next(iter(self.averages), "live") if self.deploy is None else self.deploy

    def check(self, env: Env) -> None:
        horizon_steps(env, self.horizon)
        require("live" not in self.averages, "averages: 'live' is the actor itself. Rename it.")
        copies = ["live", *self.averages]
        require(self.deployed in copies, f"deploy: {unknown('copy', self.deployed, copies)}")
        body = ["encoder", *(["memory"] if self.memory else [])]
        modules = [*body, "actor", "noise", "critic"]
        modules += [] if self.shared else [f"critic_{name}" for name in body]
        for name in self.modules:
            require(name in modules, f"modules: {unknown('module', name, modules)}")
        widths = [*self.hidden, *(self.critic_hidden or []), 3 * self.memory]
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
        """A brief copy to time, and the most steps that a fresh and a warm attempt simulate."""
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
        watch: Callable[[Snapshot], bool | None] | None = None,
    ) -> Training:
        """`watch` is called after every update, and ends the attempt by returning true."""
        env = simulator.env
        self.check(env)
        if not isinstance(start, Network | Recurrent | None):
            raise InputError(f"ppo can start only from a network, not a {type(start).__name__}.")
        if start:
            start.interface.check_fits(env)
        domains = draw(simulator, distribution, self.validation_episodes, stream(seed, "judge"))

        def attempt(origin: Network | Recurrent | None, own_seed: int) -> Training:
            judge = Judge(simulator, domains, seed)
            with contained(own_seed):
                return self._attempt(simulator, distribution, origin, own_seed, judge, watch)

        threshold = env.solved if self.threshold is None else self.threshold
        return best_attempt(attempt, start, seed, self.attempts, threshold)

    def _attempt(
        self,
        simulator: Simulator,
        distribution: Distribution,
        start: Network | Recurrent | None,
        seed: int,
        judge: Judge,
        watch: Callable[[Snapshot], bool | None] | None,
    ) -> Training:
        from sim2real.learners.ppo.trainer import Trainer

        template, batch = start or self._blank(simulator.env), self.lanes * self.segment
        trainer = Trainer(self, simulator, distribution, template, start is not None, seed)
        updates = ceil((self.warm_steps or self.steps / 3 if start else self.steps) / batch)
        copies = {name: Averaged(rule, template) for name, rule in self.averages.items()}
        curve = []
        if start:
            judge.add(start)
        for done in range(1, updates + 1):
            returns = trainer.update((done - 1) / updates)
            curve += [returns.mean()] if len(returns) else []
            policies = {"live": trainer.agent.policy()}
            for name, copy in copies.items():
                copy.follow(policies["live"], done / updates)
                policies[name] = copy.policy
            stop = watch and watch(Snapshot(done * batch, policies, dict(trainer.seconds)))
            if stop or done * self.checkpoints % updates < self.checkpoints:
                judge.add(policies[self.deployed])
                if stop or (self.stop_at is not None and judge.best.score >= self.stop_at):
                    break
        return replace(judge.best, curve=np.array(curve))

    def _blank(self, env: Env) -> Network | Recurrent:
        if self.history == 1 and not self.memory:
            return replace(Network.zeros(env, self.hidden), activation=self.activation)
        blank = Recurrent.zeros(env, self.hidden, self.history, self.memory)
        return replace(blank, activation=self.activation)
