"""BayRn (Muratore et al., RA-L 2021): Bayesian optimisation of the training distribution."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field

from sim2real.domain import Distribution, Space
from sim2real.episodes import Episode
from sim2real.errors import require
from sim2real.methods.candidates import Candidate, Candidates, Limits, Setting
from sim2real.methods.lab import Answer, Lab
from sim2real.methods.surrogate import Acquisition, believe, space_filling
from sim2real.options import Count, Options


@dataclass(frozen=True)
class Trial:
    candidate: Candidate
    answer: Answer
    score: float


class BayRn(Options):
    """Bayesian optimisation of the means and spreads that policies train on."""

    acquisition: Acquisition = "ei"
    beta: float = Field(default=4.0, gt=0)
    score: Literal["mean", "lower-bound"] = "mean"
    confidence: float = Field(default=0.9, ge=0.5, lt=1)
    episodes: Count | None = None
    initial: int | None = Field(default=None, ge=2, le=1000)
    final_episodes: Count | None = None
    stop_at: float | None = None
    warm_start: bool = True
    spread: Setting = Field(default_factory=lambda: [0.05, 0.25])
    parameters: dict[str, Limits] = Field(default_factory=dict)

    def search(self, lab: Lab) -> Answer:
        candidates = Candidates(lab.space, self.spread, self.parameters)
        plan = lab.step("plan", lambda seed: self._design(candidates, lab.budget, seed))
        queue, trials, best = plan["initial"], [], None
        reserve = 2 * plan["final_episodes"]
        belief: dict[str, Any] = {}

        for i in lab.iterations(plan["episodes"], reserve):
            candidate = queue[i] if i < len(queue) else belief["next"]
            distribution = candidates.distribution(candidate)
            training = lab.train(f"iter-{i}", distribution, self._start(best))
            episodes = lab.try_on_target(f"iter-{i}", training.policy, plan["episodes"])
            trials.append(
                Trial(candidate, Answer(training.policy, distribution), self._score(episodes))
            )
            best = max(trials, key=lambda trial: trial.score)
            done = self.stop_at is not None and best.score >= self.stop_at
            if len(trials) >= len(queue) and not done:
                belief = self._update(lab, f"iter-{i}/model", candidates, trials)
            row = {
                "iteration": i,
                "score": trials[-1].score,
                "returns": [episode.score for episode in episodes],
                "simulated_return": training.score,
                "candidate": candidate,
            }
            lab.report(
                row | {k: belief[k] for k in ("maximiser", "predicted") if belief}, best.answer
            )
            if done:
                return best.answer

        assert best is not None
        answer = self._final(
            lab,
            f"final-{len(trials)}",
            best,
            candidates.distribution(belief["maximiser"]),
            plan["final_episodes"],
        )
        if lab.remaining >= plan["episodes"]:
            lab.warn(
                f"{lab.remaining} target episodes are unspent, since going on takes "
                f"{plan['episodes'] + reserve}: one more candidate and a new final."
            )
        return answer

    def _final(
        self, lab: Lab, name: str, best: Trial, maximiser: Distribution, count: int
    ) -> Answer:
        """The best of many noisy scores flatters its policy, so both finalists start afresh."""
        trained = Answer(lab.train(name, maximiser, self._start(best)).policy, maximiser)
        finalists = {"best-seen": best.answer, "maximiser": trained}
        scores = {
            key: self._score(lab.try_on_target(f"{name}/{key}", answer.policy, count, draws=name))
            for key, answer in finalists.items()
        }
        return finalists[lab.step(f"{name}/choice", lambda _: max(scores, key=scores.__getitem__))]

    def check(self, space: Space, budget: int) -> None:
        episodes, initial, final = self._plan(
            Candidates(space, self.spread, self.parameters), budget
        )
        require(
            self.score == "mean" or min(episodes, final) > 1,
            "a lower bound needs `episodes` and `final_episodes` of at least 2.",
        )
        needed = (initial + 1) * episodes + 2 * final
        require(
            budget >= needed,
            f"a budget of {budget} target episodes is too small: {initial} initial candidates "
            f"and one proposed, at {episodes} each, and two finalists at {final} each take "
            f"{needed}. Raise target.episodes, or lower `initial`, `episodes` or `final_episodes`.",
        )

    def _plan(self, candidates: Candidates, budget: int) -> tuple[int, int, int]:
        """Episodes per candidate, initial candidates, and episodes per finalist."""
        fewest = 1 if self.score == "mean" else 2
        episodes = self.episodes or int(np.clip(round(budget / 20), fewest, 5))
        final = self.final_episodes or episodes
        affordable = (budget - 2 * final) // episodes
        initial = self.initial or max(2, min(affordable // 3, 2 * len(candidates.searched)))
        return episodes, initial, final

    def _design(self, candidates: Candidates, budget: int, seed: int) -> dict[str, Any]:
        episodes, initial, final = self._plan(candidates, budget)
        points = space_filling(initial, len(candidates.searched), seed)
        return {
            "episodes": episodes,
            "final_episodes": final,
            "initial": [candidates.at(point) for point in points],
            "searched": [asdict(each) for each in candidates.searched],
        }

    def _start(self, best: Trial | None) -> Any:
        return best.answer.policy if best and self.warm_start else None

    def _score(self, episodes: list[Episode]) -> float:
        returns = np.array([episode.score for episode in episodes])
        if self.score == "mean":
            return float(returns.mean())
        resamples = np.random.default_rng(0).choice(returns, (2000, len(returns)))
        return float(np.quantile(resamples.mean(axis=1), 1 - self.confidence))

    def _update(
        self, lab: Lab, name: str, candidates: Candidates, trials: list[Trial]
    ) -> dict[str, Any]:
        def work(seed: int) -> dict[str, Any]:
            points = np.array([candidates.point(trial.candidate) for trial in trials])
            belief = believe(points, np.array(scores), self.acquisition, self.beta, seed)
            return {
                **belief,
                "next": candidates.at(belief["next"]),
                "maximiser": candidates.at(belief["maximiser"]),
            }

        scores = [trial.score for trial in trials]
        return lab.step(name, work, {"candidates": [trial.candidate for trial in trials]})
