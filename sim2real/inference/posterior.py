"""The two ways to infer: least squares, and sequential neural posterior estimation on top of it."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from pydantic import Field

from sim2real.domain.space import Array
from sim2real.errors import InputError
from sim2real.inference.density import EstimatorName, Round, estimate
from sim2real.inference.findings import Inference, conclude
from sim2real.inference.fit import Fit, InferenceLab, fit_parameters
from sim2real.inference.gauss_newton import MANY
from sim2real.inference.noise import ResidualNoise
from sim2real.inference.proposal import Proposal
from sim2real.inference.seq2seq.options import Seq2Seq
from sim2real.inference.seq2seq.summary import seq2seq
from sim2real.inference.summaries import PILOT, SUMMARIES, RoundSimulator, SummaryName
from sim2real.inference.windowing import Windowing
from sim2real.logs import Recording


class LeastSquares(Windowing):
    """Infers one parameter set."""

    def infer(self, lab: InferenceLab, name: str, recordings: Sequence[Recording]) -> Inference:
        """Run the inference. A method calls `Lab.infer`, which also reports the findings.

        Args:
            lab: The simulator, the prior and the journal.
            name: The prefix of the steps.
            recordings: All the data so far.
        """
        return conclude(lab, name, fit_parameters(lab, name, recordings, self, settles=True))

    def update_cost(self, new: int, total: int) -> tuple[int, float]:
        """Roughly the episodes simulated, and the other seconds, for one inference.

        Args:
            new: The target episodes of this iteration.
            total: Those of all iterations so far.
        """
        return 1500 * total, 1.0


class NeuralPosterior(LeastSquares):
    """Infers samples of the posterior."""

    rounds: int = Field(default=4, ge=1, le=50)
    """Rounds in each inference. The first draws from the prior, and alone it is unreliable. With
    over 20 parameters it draws around the best fit, and the rounds end once they have settled."""
    simulations: int = Field(default=4000, ge=200, le=1_000_000)
    """Simulations to train on in each round."""
    summary: SummaryName = "learned"
    """The features of a simulation. "learned" is a ridge regression's predictions of the
    parameters, fitted anew each round; "bayessim" is commands times state changes, with those
    changes' mean and variance; "strided" is up to 128 of the states themselves; "seq2seq" is a
    recurrent encoder's code."""
    estimator: EstimatorName = "mdn"
    """The density estimator: a mixture density network, or the flows "maf" and "nsf"."""
    epochs: int = Field(default=40, ge=1, le=10_000)
    """The most epochs in each round."""
    noise: float = Field(default=1.0, ge=0, le=100)
    """A factor on the best fit's residuals, which every simulation gets as its noise."""
    calibration: int = Field(default=0, ge=0, le=10_000)
    """Further simulations, for a calibration check of the last round."""
    seq2seq: Seq2Seq = Seq2Seq()
    """The network of that summary. Other summaries ignore it."""

    @property
    def connection(self) -> tuple[str, ...]:
        """The keys that are no part of a run's identity, since they have no effect."""
        return () if self.summary == "seq2seq" else ("seq2seq",)

    def infer(self, lab: InferenceLab, name: str, recordings: Sequence[Recording]) -> Inference:
        """Estimate p(ξ | x_obs), the posterior of the parameters ξ given the recordings x_obs.

        Round r draws ξ from a proposal p̃(ξ), which is the prior at first and then a widened
        posterior. It replays the recordings under each ξ, adds noise, takes the summary x = f(τ),
        and fits q(ξ | x). The posterior is q(ξ | x_obs) p(ξ) / p̃(ξ).

        Args:
            lab: The simulator, the prior and the journal.
            name: The prefix of the steps.
            recordings: All the data so far.
        """
        fit = fit_parameters(lab, name, recordings, self)
        noise = ResidualNoise.of(fit.residuals, fit.point, self.noise)
        rounds: list[Round] = []
        hint, many = (fit.point, noise.covariance), len(fit.point) > MANY
        for r in range(self.rounds):
            last = rounds[-1]["samples"] if rounds else None
            proposal = Proposal.after(lab.prior, last, hint)
            if many and not rounds:  # no draw from the prior would come near the recordings
                proposal = proposal.around(*hint)
            checks = self.calibration if many or r == self.rounds - 1 else 0
            progress = partial(_show_round, lab, name, r, self.rounds)
            work = partial(self._round, fit, noise, proposal, checks, progress)
            rounds.append(lab.step(f"{name}/round-{r}", work))
            if many and rounds[-1].get("settled"):
                break
        return conclude(lab, name, fit, rounds)

    def update_cost(self, new: int, total: int) -> tuple[int, float]:
        """That of the fit, and of the rounds.

        Args:
            new: The target episodes of this iteration.
            total: Those of all iterations so far.
        """
        simulations, seconds = super().update_cost(new, total)
        simulations += total * self.rounds * (self.simulations + PILOT)
        if self.summary == "seq2seq":
            seconds += self.rounds * self.seq2seq.seconds(total * self.simulations)
        return simulations, seconds + self.rounds * self.simulations * self.epochs * 3e-5

    def _round(
        self,
        fit: Fit,
        noise: ResidualNoise,
        proposal: Proposal,
        checks: int,
        progress: Callable[[float], None],
        seed: int,
    ) -> Round:
        progress(0)
        rng = np.random.default_rng(seed)
        summaries = SUMMARIES | {"seq2seq": partial(seq2seq, self.seq2seq, self.estimator)}
        summarise = summaries[self.summary](RoundSimulator(fit.residuals, noise, proposal, rng))
        points = proposal.sample(self.simulations + checks, rng)
        parts: list[Array] = []
        for errors in fit.residuals.chunks(points):
            parts.append(summarise(errors + noise.draw(len(errors), rng)))
            progress(0.8 * sum(map(len, parts)) / len(points))  # training takes the rest
        features = np.vstack(parts)
        observed = summarise(np.zeros((1, *noise.jacobian.shape[:2])))[0]
        try:
            return estimate(
                proposal, points, features, observed, self.estimator, self.epochs, seed, checks
            )
        except InputError as error:
            raise InputError(f"{error} {fit.misfit['advice'] or ''}".strip()) from None


def _show_round(lab: InferenceLab, name: str, number: int, rounds: int, share: float) -> None:
    lab.show_progress(f"{name}/round", number + share, rounds)
