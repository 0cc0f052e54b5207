"""BayRn (Muratore et al., RA-L 2021): Bayesian optimisation of the training distribution.

If a robot's operator withholds a policy, its candidate trains again with the narrowest deviations,
and failing that counts as the worst. The GP infers its noise level, since most noise comes from
training and not from the episodes.
"""

from collections.abc import Callable
from functools import partial
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from sim2real.base.options import Count, DottedTables, Options
from sim2real.domain import Space
from sim2real.episodes import Episode
from sim2real.errors import require
from sim2real.lab.lab import Answer, Lab
from sim2real.policies import Policy
from sim2real.preflight.workload import Workload
from sim2real.search.candidates import Candidate, Candidates, Limits, Setting
from sim2real.search.surrogate import Acquisition, SurrogateResult, fit_surrogate
from sim2real.search.trials import BudgetSplit, Suggestion, Trial, Trials, initial_design


class BayRn(Options):
    """Bayesian optimisation of the means and spreads that policies train on."""

    ignores: ClassVar[tuple[str, ...]] = ("prior", "reuse")

    acquisition: Acquisition = "ei"
    """Expected improvement, the upper confidence bound, or the probability of improvement."""
    beta: float = Field(default=4.0, gt=0)
    """The upper confidence bound is the mean plus sqrt(beta) deviations."""
    score: Literal["mean", "lower-bound"] = "mean"
    """A candidate's score: its mean return, or a one-sided bootstrap lower bound on that."""
    confidence: float = Field(default=0.9, ge=0.5, lt=1)
    """The level of that lower bound."""
    episodes: Count | None = None
    """Target episodes for each candidate. By default a twentieth of the budget, from 1 to 5."""
    initial: int | None = Field(default=None, ge=2, le=1000)
    """Space-filling candidates before the first surrogate. By default a third of all, and at most
    twice as many as there are searched settings."""
    final_episodes: Count | None = None
    """Fresh target episodes for each of the two finalists. By default `episodes`."""
    stop_at: float | None = None
    """Stop once a candidate scores this much on the target."""
    warm_start: bool = True
    """Start each training from the best policy so far."""
    batch: int = Field(default=1, ge=1, le=64)
    """Candidates that are proposed at once, so that workers can train them side by side."""
    spread: Setting = Field(default_factory=lambda: [0.05, 0.25])
    """Each deviation as a share of its range: a number to fix it, or [low, high] to search it."""
    parameters: Annotated[dict[str, Limits], DottedTables] = Field(default_factory=dict)
    """The mean and deviation of single parameters, by name."""

    def search(self, lab: Lab) -> Answer:
        """Find a policy for `lab`'s target. With φ the means and deviations of the parameters:

        1. φ ← the next initial candidate, or else argmax a(φ, D), the acquisition's maximiser
        2. π ← RL(ν(ξ; φ)), and Ĵ ← the score of π in n_τ = `episodes` on the target
        3. D ← D + (φ, Ĵ); fit the Gaussian process to D; stop if Ĵ ≥ J_succ = `stop_at`

        Last, train at the maximiser of the posterior mean, and set that against the best π seen.
        """
        candidates = Candidates(lab.space, self.spread, self.parameters)
        suggest = self.suggester(lab, candidates)
        initial, split = initial_design(lab, candidates, self._split_budget(lab.space, lab.budget))
        trials = Trials(initial, self.batch)
        for i in lab.iterations(split.episodes, reserve=2 * split.final_episodes):
            phi = suggest(trials)  # 1
            trial = self._train_and_score(lab, candidates, trials, phi.candidate, split.episodes)
            trials.done.append(trial)  # 3
            if trials.initialised:  # the fit also maximises a(φ, D), for the next step 1
                trials.surrogates.append(self._fit(lab, f"iter-{i}/model", candidates, trials))
            lab.report(trials.row(phi), trials.best())
            if self.stop_at is not None and trial.score is not None and trial.score >= self.stop_at:
                return trials.best()
        if not trials.surrogates:  # broken attempts on a robot have used up the budget
            return trials.best()
        answer = self._final(lab, candidates, trials, split.final_episodes)
        split.warn_of_unspent(lab)
        return answer

    def suggester(self, lab: Lab, candidates: Candidates) -> Callable[[Trials], Suggestion]:
        """What picks each of the `candidates` that `lab` is to try. Here, the surrogate alone."""
        return lambda trials: Suggestion(trials.pending[0])

    def check(self, space: Space, budget: int) -> None:
        """Raise an `InputError` unless a `budget` of target episodes will do for this `space`."""
        split = self._split_budget(space, budget)
        require(
            self.score == "mean" or min(split.episodes, split.final_episodes) > 1,
            "a lower bound needs `episodes` and `final_episodes` of at least 2.",
        )
        split.check(budget)

    def workload(self, space: Space, budget: int) -> Workload:
        """What a run over `space` with a `budget` of target episodes will spend."""
        episodes, _, final = self._split_budget(space, budget)
        count = (budget - 2 * final) // episodes
        spent = count * episodes + 2 * final
        return Workload(spent, count + 1, count * self.warm_start, seconds=5 + 0.3 * count)

    def _train_and_score(
        self, lab: Lab, candidates: Candidates, trials: Trials, candidate: Candidate, count: int
    ) -> Trial:
        """Step 2: train on the candidate, and score the policy by `count` target episodes."""
        i = len(trials.done)
        name, start = f"iter-{i}", self._start(trials, i - trials.in_batch)
        coming = enumerate([candidate, *trials.pending[1:]], i)
        lab.expect({f"iter-{k}": candidates.distribution(each) for k, each in coming}, start)
        training = lab.train(name, candidates.distribution(candidate), start)
        if not lab.cleared(name, training.policy):  # the spread may be to blame, and not the means
            name, candidate = f"{name}/narrow", candidates.narrowest(candidate)
            training = lab.train(name, candidates.distribution(candidate), training.policy)
        episodes = lab.try_on_target(name, training.policy, count)
        answer = Answer(training.policy, candidates.distribution(candidate))
        score = self._score(episodes) if episodes else None
        return Trial(candidate, answer, score, [each.score for each in episodes], training.score)

    def _fit(self, lab: Lab, name: str, candidates: Candidates, trials: Trials) -> SurrogateResult:
        """The surrogate of all trials. After a batch's last trial, it proposes the next batch."""
        tried, count = [t.candidate for t in trials.done], 1 if trials.in_batch else self.batch
        data = candidates, tried, trials.scores
        work = partial(fit_surrogate, *data, self.acquisition, self.beta, count)
        return lab.step(name, work, {"candidates": tried})

    def _final(self, lab: Lab, candidates: Candidates, trials: Trials, count: int) -> Answer:
        """The better of the best policy seen and one trained at the surrogate's maximiser.

        Both get fresh episodes, since the best of many noisy scores is biased upward.
        """
        name, best = f"final-{len(trials.done)}", trials.best()
        peak = candidates.distribution(trials.surrogates[-1]["maximiser"])
        trained = Answer(lab.train(name, peak, self._start(trials, len(trials.done))).policy, peak)
        if not lab.cleared(f"{name}/maximiser", trained.policy):
            return best
        if all(trial.score is None for trial in trials.done):
            return trained
        finalists = {"best-seen": best, "maximiser": trained}
        scores = {
            key: self._score(lab.try_on_target(f"{name}/{key}", answer.policy, count, draws=name))
            for key, answer in finalists.items()
        }
        return finalists[lab.step(f"{name}/choice", lambda _: max(scores, key=scores.__getitem__))]

    def _split_budget(self, space: Space, budget: int) -> BudgetSplit:
        """Divide the budget, with defaults for the options that are not set."""
        size = len(Candidates(space, self.spread, self.parameters).searched)
        fewest = 1 if self.score == "mean" else 2
        most = max(fewest, min(round(budget / 20), 5))
        for count in [self.episodes] if self.episodes else range(most, fewest - 1, -1):
            final = self.final_episodes or count
            affordable = (budget - 2 * final) // count
            initial = self.initial or max(2, min(affordable // 3, 2 * size))
            if initial < affordable:
                break
        return BudgetSplit(count, initial, final)

    def _start(self, trials: Trials, count: int) -> Policy | None:
        """The policy that a training goes on from: the best of the first `count` trials."""
        return trials.best(count).policy if count and self.warm_start else None

    def _score(self, episodes: list[Episode]) -> float:
        returns = np.array([episode.score for episode in episodes])
        if self.score == "mean":
            return float(returns.mean())
        resamples = np.random.default_rng(0).choice(returns, (2000, len(returns)))
        return float(np.quantile(resamples.mean(axis=1), 1 - self.confidence))
