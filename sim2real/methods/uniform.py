"""Plain domain randomization: the baseline that the adaptive methods have to beat."""

from typing import ClassVar

from pydantic import Field

from sim2real.domain import Space, Uniform
from sim2real.methods.lab import Answer, Lab
from sim2real.methods.workload import Workload
from sim2real.options import Options


class UniformRandomization(Options):
    """One training on the whole ranges of [parameters], with no target episodes."""

    ignores: ClassVar[tuple[str, ...]] = ("prior", "reuse")

    retries: int = Field(default=0, ge=0, le=100)

    def search(self, lab: Lab) -> Answer:
        distribution = Uniform(lab.space)
        training = lab.train("start", distribution, None, self.retries)
        answer = Answer(training.policy, distribution)
        lab.report({"iteration": 0, "simulated_return": training.score}, answer)
        return answer

    def workload(self, space: Space, budget: int) -> Workload:
        return Workload(retries=self.retries)
