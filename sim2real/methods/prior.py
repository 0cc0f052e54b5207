"""From logs alone to a policy: `identify` gives the prior, and this trains on it."""

from typing import ClassVar

from pydantic import Field

from sim2real.domain import Space
from sim2real.methods.lab import Answer, Lab
from sim2real.methods.workload import Workload
from sim2real.options import Options


class Prior(Options):
    """One training on the study's prior, with no target episodes."""

    ignores: ClassVar[tuple[str, ...]] = ("reuse",)

    retries: int = Field(default=3, ge=0, le=100)

    def search(self, lab: Lab) -> Answer:
        training = lab.train("start", lab.prior, None, self.retries)
        answer = Answer(training.policy, lab.prior)
        lab.report({"iteration": 0, "simulated_return": training.score}, answer)
        return answer

    def workload(self, space: Space, budget: int) -> Workload:
        return Workload(retries=self.retries)
