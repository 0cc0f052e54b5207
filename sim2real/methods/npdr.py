"""NPDR (Muratore et al., CoRL 2021), BayesSim (Ramos et al., 2019), and their classical baseline.

All three record episodes, infer the simulator's parameters, and train on the result.

In NPDR's rounds, the proposal is the prior times a Gaussian 2.5 times as wide as the last
posterior, and the top 0.5% of the importance weights are capped. With over 20 parameters, the first
round draws around the least-squares fit, and the rounds end once a posterior lies well within its
proposal. Positive ranges within a factor of 20 are on a log scale, where products of constants are
linear. If the logs lie outside all simulations, the nearest 100 stand in for the posterior.
"""

import operator
from typing import Annotated

from pydantic import Field

from sim2real.base.options import Formerly
from sim2real.domain import Distribution, Space, describe
from sim2real.episodes import Episode
from sim2real.errors import InputError, require
from sim2real.inference.posterior import LeastSquares, NeuralPosterior
from sim2real.inference.summaries import SummaryName
from sim2real.inference.windowing import InsufficientData
from sim2real.lab.lab import Answer, AnswerKind, Lab
from sim2real.learners import Training
from sim2real.policies import Policy
from sim2real.preflight.workload import Workload
from sim2real.search.schedule import EpisodeSchedule


class InferenceLoop(LeastSquares, EpisodeSchedule):
    """The loop of NPDR, with any kind of inference."""

    designed: bool = Field(default=False, exclude_if=operator.not_)
    """Spend the first iteration's episodes on designed motions, as `record --policy designed` does,
    and not on the policy that was trained on the prior."""
    trainings: Annotated[int | None, Formerly(1)] = Field(default=None, ge=1, le=100)
    """The fewest trainings on inferred parameters, not counting retries. By default it is
    `iterations`. If the budget pays for fewer, the run makes up the rest at its end and hands over
    the best, since one training often stops short. With 1 it never does, which saves time."""

    def search(self, lab: Lab) -> Answer:
        """Find a policy for `lab`'s target. With ξ the parameters and τ a target episode:

        π ← RL(p(ξ)), a first policy on the prior. Then, in each iteration:

        1. τ ← episodes of π on the target
        2. p̂(ξ | τ) ← inference from all episodes so far
        3. π ← RL(p̂), starting from π

        Step 3 is repeated at the end if it has run fewer than `trainings` times.
        """
        posterior = self._from_reused_logs(lab)
        training = self._train(lab, name := "start", posterior, None)
        informed = int(bool(lab.inference))
        episodes: list[Episode] = []
        for i, count in self.batches(lab):
            name, policy = f"iter-{i}", training.policy
            designed = self.designed and i == 0
            new = lab.experiment(name, count) if designed else lab.explore(name, policy, count)[1]
            episodes += new
            try:
                posterior = lab.infer(name, episodes, self)
            except InsufficientData as reason:
                lab.warn(f"Iteration {i} inferred nothing, since {reason}")
            training = self._train(lab, name, posterior, policy)
            informed += bool(lab.inference)
            _report(lab, i, new, training, posterior)
        for k in range(self._owed(informed) if informed else 0):
            further = self._train(lab, f"{name}/further-{k}", posterior, training.policy)
            training = max(training, further, key=lambda each: each.score)
        return Answer(training.policy, posterior, _kind(lab))

    def workload(self, space: Space, budget: int) -> Workload:
        """What a run over `space` with a `budget` of target episodes will spend."""
        work = super().workload(space, budget)
        further = self._owed(max(1, work.trainings - 1))
        return work._replace(
            trainings=work.trainings + further,
            warm_starts=work.warm_starts + further * self.warm_start,
            retries=work.retries + further * self.retries,
        )

    def _owed(self, done: int) -> int:
        return max(0, (self.trainings or self.iterations) - done)

    def _train(self, lab: Lab, name: str, on: Distribution, last: Policy | None) -> Training:
        # No retries on the bare prior: it may be unsolvable, and any motion gives data.
        retries = self.retries if lab.inference else 0
        return lab.train(name, on, last if self.warm_start else None, retries)

    def _from_reused_logs(self, lab: Lab) -> Distribution:
        """The posterior given `target.reuse`, or else the prior."""
        require(
            lab.budget or lab.reused,
            "there is nothing to infer from. Raise target.episodes, or name logs in target.reuse.",
        )
        posterior = lab.infer("logs", [], self) if lab.reused else lab.prior
        if lab.inference and lab.inference.findings["misfit"]:
            raise InputError(
                f"target.reuse: {lab.inference.findings['advice']} No episode was spent. This run "
                "keeps its copy of the logs, so start with mended logs in a new folder, by --out."
            )
        return posterior


class NPDR(NeuralPosterior, InferenceLoop):
    """Neural posterior estimation from a few episodes, then training on the posterior.

    The loop is `InferenceLoop.search`, and the rounds of its step 2 are `NeuralPosterior.infer`.
    """


class BayesSim(NPDR):
    """NPDR's loop with a mixture density network on fixed features."""

    summary: SummaryName = "bayessim"
    """The features of a simulation, as for NPDR. The default is those of Ramos et al."""


class PointEstimate(InferenceLoop):
    """Least squares on a few episodes, then training on that one parameter set."""


def _kind(lab: Lab) -> AnswerKind:
    return lab.inference.kind if lab.inference else "training"


def _report(
    lab: Lab, i: int, episodes: list[Episode], training: Training, posterior: Distribution
) -> None:
    returns = [episode.score for episode in episodes]
    row: dict[str, object] = {"iteration": i, "returns": returns}
    if lab.inference:
        fit = lab.inference.findings["fit"]
        row |= {"rmse": fit["rmse"], "share": fit["share"]}
    row |= {"score": sum(returns) / len(returns), "simulated_return": training.score}
    row |= {"parameters": describe(posterior)}
    lab.report(row, Answer(training.policy, posterior, _kind(lab)))
