"""What a method works with. Every costly call goes through the journal, under a stable name."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Literal, TypeVar

from sim2real.domain import Distribution
from sim2real.episodes import Episode
from sim2real.errors import InputError, require
from sim2real.learners import Learner, Training
from sim2real.logs import Recording
from sim2real.methods.bench import Bench
from sim2real.policies import Policy
from sim2real.runs.journal import tally

T = TypeVar("T")

MAX_ITERATIONS = 10_000


@dataclass(frozen=True)
class Answer:
    """A policy, and the distribution behind it. Only a posterior or a point describes the robot."""

    policy: Policy
    distribution: Distribution
    kind: Literal["training", "posterior", "point"] = "training"


class BudgetSpent(Exception):
    """Ends a method in mid-iteration. Its last reported answer then goes to the verdict."""


class Lab:
    def __init__(
        self,
        bench: Bench,
        prior: Distribution,
        learner: Learner,
        budget: int,
        reused: Sequence[Recording] = (),
    ) -> None:
        self.simulator, self.env = bench.simulator, bench.simulator.env
        self.space, self.prior, self.budget, self.reused = prior.space, prior, budget, reused
        self.best: Answer | None = None
        self._bench, self._learner, self._records = bench, learner, bench.journal.records

    @property
    def remaining(self) -> int:
        """The budget, less every search episode that this run has ever spent."""
        return self.budget - tally(self._records)["target_episodes"]

    def iterations(self, cost: int, reserve: int = 0) -> Iterator[int]:
        """0, 1, ... while `cost` more episodes leave `reserve`, or `iter-<i>/` has spent some."""
        for i in range(MAX_ITERATIONS):
            begun = any(
                name.startswith(f"iter-{i}/") and record["kind"] == "target_episodes"
                for name, record in self._records.items()
            )
            if not begun and self.remaining < cost + reserve:
                return
            yield i

    def step(
        self, name: str, work: Callable[[int], T], inputs: Mapping[str, Any] | None = None
    ) -> T:
        """`work(seed)`, run once and stored. `inputs` must be the same whenever it is asked for."""
        return self._bench.step(name, work, inputs, "decision")

    def train(
        self, name: str, distribution: Distribution, start: Policy | None = None, retries: int = 0
    ) -> Training:
        """Under the learner's threshold, train up to `retries` more from scratch; keep the best."""
        best = self._train(name, distribution, start)
        for k in range(retries):
            if best.solved is False:
                again = self._train(f"{name}/retry-{k}", distribution, None)
                best = max(best, again, key=lambda training: training.score)
        return best

    def _train(self, name: str, distribution: Distribution, start: Policy | None) -> Training:
        def work(seed: int) -> dict[str, Any]:
            training = self._learner.train(self.simulator, distribution, start, seed)
            if not isinstance(training, Training):
                raise InputError("a learner's `train` must return a sim2real.learners.Training.")
            return vars(training)

        inputs = {"distribution": _identity(distribution), "start": start}
        return Training(**self._bench.step(f"{name}/train", work, inputs, "training"))

    def try_on_target(
        self, name: str, policy: Policy, count: int, draws: str = "search"
    ) -> list[Episode]:
        """Episodes paid from the budget. Those under one name of `draws` get the same goals."""
        episodes = []
        for k in range(count):
            if f"{name}/episode-{k}" not in self._records and self.remaining < 1:
                raise BudgetSpent
            episodes.append(self._bench.episode(name, k, policy, draws, "target_episodes"))
        return episodes

    def report(self, row: Mapping[str, Any], best: Answer) -> None:
        """Add a row to the history, and name the best answer so far."""
        require("iteration" in row, "a row of the history needs the key 'iteration'.")
        self._bench.progress.add_row(row)
        self._bench.progress.set_answer(best.policy, best.kind, best.distribution)
        self.best = best

    def publish(self, fields: Mapping[str, Any]) -> None:
        """Add fields to the run's summary."""
        self._bench.progress.update(fields)

    def warn(self, text: str) -> None:
        """Add a sentence to the run's warnings."""
        self._bench.progress.warn(text)


def _identity(distribution: Distribution) -> Any:
    """Its fields where it has them, since draws may differ in the last bit between machines."""
    if not is_dataclass(distribution):
        return distribution.sample(8, 0)
    values = {f.name: getattr(distribution, f.name) for f in fields(distribution)}
    return [type(distribution).__name__, values | {"space": distribution.space.names}]
