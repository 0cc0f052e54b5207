"""What a method works with. Every costly call goes through the journal, under a stable name."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias, TypeVar, runtime_checkable
from weakref import WeakKeyDictionary

from sim2real.base.seeds import derive
from sim2real.domain import Distribution, Point, Samples, Space
from sim2real.domain.space import Array
from sim2real.episodes import Episode
from sim2real.errors import require
from sim2real.inference.findings import Diagnosis, Inference
from sim2real.inference.posterior import LeastSquares, NeuralPosterior
from sim2real.inference.recordings import usable
from sim2real.lab.context import RunContext
from sim2real.lab.trainings import Trainings
from sim2real.learners import Learner, Training
from sim2real.logs import Recording
from sim2real.policies import Policy
from sim2real.policies.chirp import CHIRP_AMPLITUDE, chirp
from sim2real.runs.journal import step_totals

T = TypeVar("T")
AnswerKind: TypeAlias = Literal["training", "posterior", "point"]

MAX_ITERATIONS = 10_000
WITHHELD_BUDGETS = 4
"""A search ends when the episodes of withheld policies add up to so many budgets."""
_SEARCHING = ("target_episodes", "withheld")


@dataclass(frozen=True)
class Answer:
    """What a method returns.

    Attributes:
        policy: The policy for the target.
        distribution: The distribution of parameters behind it.
        kind: "training" if that is merely what the policy trained on. A "posterior" or a "point"
            describes the robot.
    """

    policy: Policy
    distribution: Distribution
    kind: AnswerKind = "training"


class Lab:
    """The operations of an outer loop: `train`, `try_on_target` and `infer`.

    Each is a step in the run's journal, under a `name` of lower-case letters, digits, -, _ and /.
    A finished step returns its stored result. So a method resumes without any logic of its own, if
    it asks for the same steps in the same order each time.

    A study makes the lab, from the `context` of its open run, its `learner`, and a `design` that
    gives the motions of `experiment`.

    Attributes:
        env: The env, without its twin.
        simulator: Its simulator.
        space: The ranges of the uncertain parameters.
        prior: The study's prior over them, by default uniform.
        budget: The target episodes that the search may spend in all.
        reused: The recordings of `target.reuse`.
        best: The answer that was last reported, or None.
        inference: The last result of `infer` with its `findings`, or None.
    """

    def __init__(
        self,
        context: RunContext,
        prior: Distribution,
        learner: Learner,
        budget: int,
        reused: Sequence[Recording] = (),
        design: Callable[[str, int], Sequence[Policy]] | None = None,
    ) -> None:
        self.simulator, self.env = context.simulator, context.simulator.env
        self.space, self.prior, self.budget, self.reused = prior.space, prior, budget, reused
        self.best: Answer | None = None
        self.inference: Inference | None = None
        self._context, self._records = context, context.journal.records
        self._trainings = Trainings(context, learner)
        self._design = design
        self._cleared: dict[tuple[str, str], bool] = {}
        self._spent_on: list[str] = []
        self._episode_names: WeakKeyDictionary[Episode, str] = WeakKeyDictionary()

    def train(
        self, name: str, distribution: Distribution, start: Policy | None = None, retries: int = 0
    ) -> Training:
        """Train a policy in simulation.

        Args:
            name: The step is `<name>/train`.
            distribution: What each simulation's parameters are drawn from.
            start: A policy to go on from, or None to start from scratch. If a training of this
                run gave it, PPO also goes on with that critic, noise and optimiser.
            retries: The most further trainings from scratch while the learner stays under its
                threshold. The best is kept.

        Returns:
            The `policy`, with its simulated `score` and its learning `curve`.
        """
        best = self._trainings.train(name, distribution, start)
        for k in range(retries):
            if best.solved is False:
                again = self._trainings.train(f"{name}/retry-{k}", distribution, None)
                best = max(best, again, key=lambda training: training.score)
        return best

    def try_on_target(
        self, name: str, policy: Policy, count: int, draws: str = "search"
    ) -> list[Episode]:
        """Run a policy on the target, and pay from the budget.

        If the budget runs out here, the search ends, and its last reported answer is judged.

        Args:
            name: The steps are `<name>/episode-<k>`.
            policy: One from `train` or `step`.
            count: How many episodes.
            draws: Calls with the same `draws` get the same goals, which makes them comparable.

        Returns:
            The episodes, or none if the policy is not `cleared`.
        """
        cleared = self.cleared(name, policy)
        return self._spend(name, [policy] * count, draws, False) if cleared else []

    def explore(self, name: str, policy: Policy, count: int) -> tuple[Policy, list[Episode]]:
        """Like `try_on_target`, for a method that needs the episodes' signals.

        Args:
            name: The steps are `<name>/episode-<k>`.
            policy: What to run. A gentle chirp stands in for it if it is not `cleared`.
            count: How many episodes.

        Returns:
            What was run, and its episodes.
        """
        if not self.cleared(name, policy):
            policy = chirp(
                self.env, CHIRP_AMPLITUDE, derive(self._context.journal.seed, f"{name}/chirp")
            )
        return policy, self._spend(name, [policy] * count, "search", True)

    def experiment(self, name: str, count: int) -> list[Episode]:
        """Run motions that are designed for the prior, as by `Study.record("designed")`.

        Args:
            name: The steps are `<name>/design-<k>`, `/expected-<count>` and `/episode-<k>`.
            count: How many episodes to pay from the budget.
        """
        assert self._design, "only a lab that runs a method has a target"
        return self._spend(name, self._design(name, count), "search", True)

    def infer(
        self,
        name: str,
        episodes: Sequence[Episode | Recording],
        options: LeastSquares | None = None,
    ) -> Samples | Point:
        """Infer the parameters from the prior, from `reused` and from these episodes.

        The fit and its diagnostics join the run's summary. Those of the last call also become
        warnings when the search ends.

        Args:
            name: The steps are `<name>/guess`, `/fit`, `/round-<r>`, `/findings` and others.
            episodes: All that are to count, with their signals. Each counts once.
            options: How to infer: by default as `NPDR()` does. Another `NPDR(...)`, a
                `BayesSim(...)` or a `PointEstimate(...)` supplies its settings.

        Returns:
            Samples of the posterior, or with a `PointEstimate` the best fit, in physical units.

        Raises:
            InputError: The episodes lack signals, are too short, or show no motion.
        """
        recordings: list[Recording] = []
        for k, each in enumerate({id(each): each for each in [*self.reused, *episodes]}.values()):
            if isinstance(each, Episode):
                label = self._episode_names.get(each, f"episode {k}")
                recordings += usable({label: each}, self.env)
            else:
                recordings.append(each)
        self.inference = found = (options or NeuralPosterior()).infer(self, name, recordings)
        self._context.inference = found
        self.publish({k: v for k, v in found.findings.items() if k in Diagnosis.__annotations__})
        return found.distribution

    def simulate(self, policy: Policy, values: Array, seed: int) -> Array:
        """Simulate one episode in each domain. Call it inside a `step`, or it runs on each resume.

        Args:
            policy: What acts.
            values: (n, parameters) in physical units, with columns as in `space.names`.
            seed: Decides start states, goals and noise.

        Returns:
            The (n,) returns. An episode that diverged gets the worst of them.
        """
        domains = self.env.domains(self.space.named(values))
        return self.simulator.rollout(policy, domains, seed).earned

    def step(
        self, name: str, work: Callable[[int], T], inputs: Mapping[str, Any] | None = None
    ) -> T:
        """Do anything costly or random, or any decision that reads the budget, exactly once.

        Args:
            name: The step's own name.
            work: A function of a seed, which follows from the study's seed and `name`. Its result
                may hold JSON values, arrays, episodes and policies.
            inputs: What the result depends on. It must be the same whenever the step is asked for.

        Returns:
            The result, as read back from the run.

        Raises:
            InputError: The name is malformed or taken, or the step was stored with other inputs.
        """
        return self._context.step(name, work, inputs, "decision")

    @property
    def remaining(self) -> int:
        """The budget, less every search episode that this run has ever spent."""
        return self.budget - step_totals(self._records)["target_episodes"]

    def iterations(self, cost: int, reserve: int = 0, spare: int = 0) -> Iterator[int]:
        """Count 0, 1, ... for as long as the budget allows. Name the steps `iter-<i>/...`.

        An iteration that an earlier start has spent episodes on is always repeated.

        Args:
            cost: The target episodes of one iteration.
            reserve: Episodes that must be left at the end.
            spare: Episodes that stay unspent too, unless they make up for lost attempts.
        """
        for i in range(MAX_ITERATIONS):
            searching = {k: r for k, r in self._records.items() if r["kind"] in _SEARCHING}
            begun = any(name.startswith(f"iter-{i}/") for name in searching)
            totals = step_totals(searching)
            lost = totals["broken_episodes"] + totals["redone_episodes"]
            hopeless = totals["withheld"] * cost > WITHHELD_BUDGETS * self.budget
            if not begun and (self.remaining < cost + reserve + max(0, spare - lost) or hopeless):
                return
            before = len(self._spent_on)
            yield i
            if not all(name.startswith(f"iter-{i}/") for name in self._spent_on[before:]):
                self.warn(
                    "The method's episodes within `lab.iterations` are not named iter-<i>, so this "
                    "run cannot be resumed. Start their names with that."
                )

    def cleared(self, name: str, policy: Policy) -> bool:
        """Whether the target may get a policy.

        Args:
            name: As in the `try_on_target` that is to follow.
            policy: If it missed its threshold in simulation, a robot's operator may withhold it.
        """
        key, step = (name, self._context.journal.digest(policy)), f"{name}/withheld"
        if key not in self._cleared:
            self._cleared[key] = step not in self._records and self._context.clears(name, policy)
            if not self._cleared[key]:
                self._context.step(step, lambda _: None, {"policy": policy}, "withheld")
        return self._cleared[key]

    def expect(self, trainings: Mapping[str, Distribution], start: Policy | None = None) -> None:
        """Let a cluster's workers begin the trainings that are likely to come next.

        It changes no result: work is dropped if `train` is then given other arguments. Each call
        replaces the one before.

        Args:
            trainings: The distribution for each name, in order.
            start: The policy that they all go on from.
        """
        self._trainings.expect(trainings, start)

    def report(self, row: Mapping[str, Any], best: Answer) -> None:
        """Add a row to the run's history.

        Args:
            row: JSON values by column. It needs the key `iteration`.
            best: The best answer so far.
        """
        require("iteration" in row, "a row of the history needs the key 'iteration'.")
        self._context.progress.add_row(row)
        self._context.set_answer(best.policy, best.kind, best.distribution)
        self.best = best

    def publish(self, fields: Mapping[str, Any]) -> None:
        """Add `fields`, which are JSON values by name, to the run's summary."""
        self._context.progress.update(fields)

    def warn(self, text: str) -> None:
        """Add the sentence `text` to the run's warnings."""
        self._context.progress.warn(text)

    def show_progress(self, task: str, done: float, total: float) -> None:
        """Now and then, print how far a long task is and how long it may still take.

        Args:
            task: Its name.
            done: The work so far, in any unit.
            total: The most work that it takes.
        """
        self._context.progress.count(task, done, total)

    def _spend(
        self, name: str, played: Sequence[Policy], draws: str, needs_signals: bool
    ) -> list[Episode]:
        policies = dict(enumerate(played))
        episodes = self._context.episodes(
            name, policies, draws, "target_episodes", lambda: self.remaining, needs_signals
        )
        self._spent_on.append(f"{name}/")
        self._episode_names |= {each: f"{name}/episode-{k}" for k, each in enumerate(episodes)}
        return episodes


class Method(Protocol):
    """An outer loop.

    It may also have `check(space, budget)`, which is called before a study starts. One that makes
    no use of the study's `prior` or `reuse` names them in an attribute `ignores`.
    """

    def search(self, lab: Lab) -> Answer:
        """Find a policy for the target, by the steps that `lab` offers."""


@runtime_checkable
class ChecksStudy(Protocol):
    """A method that can refuse a study before it starts."""

    def check(self, space: Space, budget: int) -> None:
        """Raise an `InputError` if it cannot work on these ranges with so many target episodes."""


@runtime_checkable
class IgnoresKeys(Protocol):
    """A method that makes no use of some of the study's keys."""

    ignores: Collection[str]
    """Those among "prior" and "reuse"."""
