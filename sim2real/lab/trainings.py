"""A training as a journal step, which a cluster's worker may have begun ahead of time."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from inspect import signature
from typing import Any

from sim2real.base.seeds import derive
from sim2real.base.storage import digest
from sim2real.cluster import WorkerContext, cluster_of
from sim2real.domain import Distribution
from sim2real.errors import InputError
from sim2real.lab.context import RunContext
from sim2real.learners.neural.learner import Gradient, Snapshot
from sim2real.learners.protocol import CollectsOnWorkers, Learner, Training
from sim2real.policies import Policy
from sim2real.runs.journal import NamedArrays, StoresPolicies

_GROUPS = ("terms", "state")


class Trainings:
    """The work behind `Lab.train` and `Lab.expect`.

    A training from a policy gets the learner's state from the latest one that gave that policy.
    """

    def __init__(self, context: RunContext, learner: Learner) -> None:
        self._context, self._learner = context, learner
        self._cluster = cluster_of(context.simulator)
        self._ahead: dict[str, Any] = {}
        self._states: dict[str, str] = {}  # by a policy's digest, the step that holds its state

    def train(self, name: str, distribution: Distribution, start: Policy | None) -> Training:
        def work(seed: int) -> Mapping[str, object]:
            if self._cluster and (future := self._ahead.get(self._key(name, distribution, start))):
                training = self._cluster.result(future)
            else:
                extras = self._handed_on(start) | self._watching(name)
                simulator = self._context.simulator
                training = self._learner.train(simulator, distribution, start, seed, **extras)
            if not isinstance(training, Training):
                raise InputError("a learner's `train` must return a sim2real.learners.Training.")
            plain = {key: v for key, v in vars(training).items() if key not in _GROUPS}
            return plain | {k: NamedArrays(v) for k in _GROUPS if (v := getattr(training, k))}

        inputs = {"distribution": _identity(distribution), "start": start}
        stored: Any = self._context.step(f"{name}/train", work, inputs, "training")
        if "state" in stored:
            self._states[self._context.journal.digest(stored["policy"])] = f"{name}/train"
        return Training(**stored)

    def expect(self, trainings: Mapping[str, Distribution], start: Policy | None) -> None:
        cluster, learner, journal = self._cluster, self._learner, self._context.journal
        # Policies of a learner's own kind cannot travel, and an asynchronous one needs the workers.
        asynchronous = isinstance(learner, CollectsOnWorkers) and learner.asynchronous
        if not cluster or isinstance(learner, StoresPolicies) or asynchronous:
            return
        new = [name for name in trainings if f"{name}/train" not in journal.records]
        begun, self._ahead = self._ahead, {}
        for name in new[: cluster.workers]:
            key = self._key(name, trainings[name], start)
            seed = derive(journal.seed, f"{name}/train")
            task = partial(_train_on_worker, trainings[name], start, seed, self._handed_on(start))
            self._ahead[key] = begun[key] if key in begun else cluster.submit(task)

    def _key(self, name: str, distribution: Distribution, start: Policy | None) -> str:
        policy = self._context.journal.digest(start)
        return digest([name, _identity(distribution), policy, self._states.get(policy)])

    def _handed_on(self, start: Policy | None) -> dict[str, Any]:
        """The learner's argument `state`, if it takes one and `start` came with one."""
        journal = self._context.journal
        step = self._states.get(journal.digest(start))
        return {"state": journal.result(step)["state"]} if step and self._takes("state") else {}

    def _watching(self, name: str) -> dict[str, Any]:
        """The argument `watch` of PPO or DQN, which shows the training's progress."""

        def watch(now: Snapshot) -> None:
            earned = "" if now.mean_return is None else f", return {now.mean_return:.4g}"
            news = f"{now.steps:,} steps{earned}"
            self._context.progress.count(f"{name}/train", now.steps, now.total_steps, news)

        gradient = isinstance(self._learner, Gradient) and self._takes("watch")
        return {"watch": watch} if gradient else {}

    def _takes(self, argument: str) -> bool:
        return argument in signature(self._learner.train).parameters


def _train_on_worker(
    distribution: Distribution,
    start: Policy | None,
    seed: int,
    extras: Mapping[str, Any],
    worker: WorkerContext,
) -> Training:
    return worker.learner.train(worker.simulator, distribution, start, seed, **extras)


def _identity(distribution: Distribution) -> object:
    """Its fields where it has them, since draws may differ in the last bit between machines."""
    if not is_dataclass(distribution):
        return distribution.sample(8, 0)
    values = {f.name: getattr(distribution, f.name) for f in fields(distribution)}
    return [type(distribution).__name__, values | {"space": distribution.space.names}]
