"""The loop of a curriculum: widen the training distribution as fast as the policy learns."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Annotated, Any, Literal, TypeAlias, TypedDict

import numpy as np
from pydantic import Field, model_validator

from sim2real.base.options import Formerly, Options
from sim2real.domain import Space, describe
from sim2real.domain.space import Array
from sim2real.errors import require
from sim2real.lab.lab import Answer, Lab
from sim2real.learners import Training
from sim2real.policies import Formula, Network
from sim2real.preflight.workload import Workload, survey_size
from sim2real.search.families import StoredMember
from sim2real.search.trust_region import Member, TrustRegion

MAX_PARAMETERS = 64

BOUND_SHARE = 0.6
"""The default bound lies this far from the return of doing nothing to that of a good policy."""

BRIEF_SURVEY = 256
"""The default episodes behind an update of a learner that continues, whose trainings are brief."""

NEAR = 0.1
"""A distribution within so many nats of the goal has arrived."""

PATIENCE = 4
"""A curriculum has stalled after so many iterations that gained under `NEAR` nats in all."""

Phase: TypeAlias = Literal["approach", "improve", "stay", "end"]


class Update(TypedDict):
    """The step `iter-<i>/update`. All but `next` is also a row of the history."""

    simulated_return: float
    """The policy's mean return across the distribution that it trained on."""
    performance: float
    """What the method counts of those episodes: their mean return, or their success rate."""
    performance_bound: float
    """What that has to reach."""
    goal_kl: float
    """The distribution's divergence from the goal."""
    phase: Phase
    """The move that followed."""
    kl: float
    """Its size."""
    kl_bound: float
    """The limit on its size."""
    expected: float
    """The policy's predicted performance on the next distribution."""
    next: StoredMember
    """That distribution."""


Stages: TypeAlias = list[tuple[Answer, Update]]
"""Each finished iteration's policy and distribution, with their update."""


class Curriculum(Options):
    """The loop and the options that SPRL and DORAEMON share. Each brings its own `move`."""

    iterations: int = Field(default=20, ge=1, le=10_000)
    """Trainings. All but the first go on from the last policy."""
    kl: float | None = Field(default=None, gt=0, le=10)
    """The trust region ε, in nats. By default 0.06 for each parameter, and at most 0.5."""
    bound: float | None = None
    """The return that counts as good enough. By default it lies 60% of the way from that of doing
    nothing to the first training's return, or to the env's `solved` if that is lower."""
    spread: float = Field(default=0.2, gt=0, le=1)
    """The start's deviations, roughly, as a share of the goal's."""
    simulations: int | None = Field(default=None, ge=16, le=100_000)
    """Episodes behind each update. By default 256, but 8,192 for equations with a learner that is
    not `continual`."""
    retries: int = Field(default=5, ge=0, le=100)
    """Further first trainings from scratch while the learner stays under its threshold."""
    restarts: int = Field(default=1, ge=0, le=100)
    """The same for an iteration that follows one under the bound. What a policy learnt on a narrow
    distribution can be a dead end on a wide one."""
    continual: Annotated[bool, Formerly(False)] = True
    """A learner that can go on with its critic and optimiser, as PPO can, gets no `restarts`. By
    default it is true, unless the study asks for `restarts`."""

    @model_validator(mode="before")
    @classmethod
    def _restarts_asked_for(cls, data: Any) -> Any:
        asked = isinstance(data, Mapping) and data.get("restarts")
        return {"continual": False, **data} if asked else data

    def run_curriculum(self, lab: Lab, current: Member, goal: Member) -> Answer:
        """Train in `lab` while the distribution moves from `current` to `goal`. In iteration i:

        1. π_i ← RL(ν_i), starting from the last π
        2. simulate π_i for many ξ ~ ν_i, which gives its performance on any nearby ν as
           Ĵ(ν) = Σ w(ξ) outcome(ξ), with importance weights w ∝ ν(ξ) / ν_i(ξ)
        3. ν_(i+1) ← `move`, within KL(ν_i ‖ ν_(i+1)) ≤ ε
        """
        training = lab.train("iter-0", current.distribution, None, self.retries)
        bound = lab.step("bound", partial(self._bound, lab, current, training.score))
        stages: Stages = []
        for i in range(self.iterations):
            if stages:
                restarts = 0 if self._continues(training) or _met(stages[-1:]) else self.restarts
                training = lab.train(f"iter-{i}", current.distribution, training.policy, restarts)
            work = partial(self._evaluate_and_update, lab, training, current, goal, bound, stages)
            update = lab.step(f"iter-{i}/update", work, {"policy": training.policy})
            stages.append((Answer(training.policy, current.distribution), update))
            answer, _ = stages[-1] if _met(stages) else max(stages, key=_mean_return)
            row = {"iteration": i} | {key: x for key, x in update.items() if key != "next"}
            lab.report(row | {"parameters": describe(current.distribution)}, answer)
            current = current.restored(update["next"])
        for text in self._warnings(stages, bound):
            lab.warn(text)
        return answer

    follow = run_curriculum  # its released name

    @abstractmethod
    def move(
        self, region: TrustRegion[Any], goal: Any, needed: float, met: bool
    ) -> tuple[Phase, Any]:
        """The next distribution in the `region`, on the way to the `goal`.

        `met` says whether an earlier policy performed as `needed`.
        """

    @abstractmethod
    def outcomes(self, returns: Array, bound: float) -> tuple[Array, float]:
        """What counts of episodes with these `returns`, and the mean that `bound` asks for."""

    def shortfall(self, performance: float, bound: float) -> str:
        """The part of a warning that says how `performance` misses `bound`."""
        return f"Its mean return is {performance:.4g}, and `bound` is {bound:.4g}. Lower that"

    def check(self, space: Space, budget: int) -> None:
        """Raise an `InputError` if `space` has over 64 parameters. Any `budget` will do."""
        require(
            len(space) <= MAX_PARAMETERS,
            f"it takes at most {MAX_PARAMETERS} parameters, and there are {len(space)}. Let a "
            "pattern share one draw, or use `uniform`.",
        )

    def workload(self, space: Space, budget: int) -> Workload:
        """What a run will spend. It depends on neither `space` nor `budget`."""
        count, given = self.iterations, self.simulations or 0
        retries = self.retries + self.restarts * (count - 1)
        work = Workload(0, count, count - 1, retries, count * given, seconds=0.3 * count)
        return work._replace(surveys=0 if given else count)

    def _continues(self, training: Training) -> bool:
        return self.continual and bool(training.state)

    def _bound(self, lab: Lab, start: Member, first_score: float, seed: int) -> float:
        if self.bound is not None:
            return self.bound
        values = start.distribution.sample(32, seed)
        top = first_score if lab.env.solved is None else min(first_score, lab.env.solved)
        idle = min(top, lab.simulate(Network.zeros(lab.env), values, seed).mean())
        return float(idle + BOUND_SHARE * (top - idle))

    def _evaluate_and_update(
        self,
        lab: Lab,
        training: Training,
        current: Member,
        goal: Member,
        bound: float,
        stages: Stages,
        seed: int,
    ) -> Update:
        """Steps 2 and 3, after the earlier `stages`. The last iteration makes no move."""
        usual = BRIEF_SURVEY if self._continues(training) else survey_size(lab.env)
        points, values = current.draw(self.simulations or usual, np.random.default_rng(seed))
        returns = lab.simulate(training.policy, values, seed)
        outcomes, needed = self.outcomes(returns, bound)
        region = TrustRegion(current, points, outcomes, self.kl or min(0.06 * len(lab.space), 0.5))
        phase: Phase = "end"
        new = current
        if len(stages) + 1 < self.iterations:
            phase, new = self.move(region, goal, needed, _met(stages))
        return {
            "simulated_return": float(returns.mean()),
            "performance": region.performance,
            "performance_bound": needed,
            "goal_kl": current.divergence(goal),
            "phase": phase,
            "kl": abs(round(current.divergence(new), 12)),
            "kl_bound": region.kl,
            "expected": region.estimate(new),
            "next": new.stored(),
        }

    def _warnings(self, stages: Stages, bound: float) -> Iterator[str]:
        """Why the finished `stages` did not reach the goal, and whether the policy can adapt."""
        answer, last = stages[-1]
        stalled, distance = _stalled(stages), last["goal_kl"]
        missed = [stage[1]["performance"] for stage in stalled if not _met([stage])]
        if not _met(stages):
            best = max(stages, key=_mean_return)[1]["performance"]
            yield (
                "The performance bound was never met, so the answer is the best policy. "
                f"{self.shortfall(best, bound)}, start from easier values, "
                "or let the learner train for longer."
            )
        elif distance > NEAR and len(stalled) >= PATIENCE and missed:
            yield (
                f"The curriculum stalled for its last {len(stalled)} iterations, {distance:.3g} "
                f"nats from the goal, since the policy fell short in {len(missed)} of them. "
                f"{self.shortfall(missed[-1], bound)}, let the learner train for longer in each "
                "iteration, or narrow the ranges if no policy can cope with their ends."
            )
        elif distance > NEAR and any(_at_full_pace(update) for _, update in stages[-2:]):
            yield (
                f"The curriculum was still moving when it ended, {distance:.3g} nats from the "
                "goal. Raise `iterations` or `kl`."
            )
        if isinstance(answer.policy, Network | Formula):
            yield (
                "The policy reads only the latest observation, so it cannot adapt to its domain. "
                'On wide ranges, try the learner "ppo" with `history = 5`.'
            )


def _at_full_pace(update: Update) -> bool:
    """Whether only the trust region limited this move towards the goal."""
    return update["phase"] == "approach" and update["kl"] > 0.9 * update["kl_bound"]


def _stalled(stages: Stages) -> Stages:
    """The stages after the first that was about as near to the goal as any."""
    distances = np.array([update["goal_kl"] for _, update in stages])
    return stages[np.argmax(distances <= distances.min() + NEAR) + 1 :]


def _met(stages: Stages) -> bool:
    """Whether any of these stages reached its performance bound."""
    return any(update["performance"] >= update["performance_bound"] for _, update in stages)


def _mean_return(stage: tuple[Answer, Update]) -> float:
    return stage[1]["simulated_return"]


def nominal_start(lab: Lab) -> Array:
    """The nominal values in the unit cube, kept within the central 80% of each range."""
    nominal = [lab.env.parameter(name).nominal for name in lab.space.names]
    return np.clip(lab.space.to_unit(np.clip(nominal, lab.space.low, lab.space.high)), 0.1, 0.9)
