"""The run's side of a lab: journalled steps and target episodes, with no budget to mind."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from sim2real.env import Env
from sim2real.episodes import Episode
from sim2real.policies import Policy
from sim2real.runs.journal import Journal
from sim2real.runs.progress import Progress
from sim2real.seeds import derive
from sim2real.simulators import Simulator
from sim2real.targets import Target, play

T = TypeVar("T")


@dataclass(frozen=True)
class Bench:
    env: Env
    simulator: Simulator
    target: Target
    journal: Journal
    progress: Progress

    def step(
        self, name: str, work: Callable[[int], T], inputs: Mapping[str, Any] | None, kind: str
    ) -> T:
        """A journal step that shows on the progress bar and counts what it simulates."""
        counts: dict[str, int] = {}

        def counted(seed: int) -> T:
            self.progress.working_on(name, kind, self.journal.records)
            simulator = self.simulator
            steps, diverged = simulator.simulated_steps, simulator.diverged
            result = work(seed)
            if simulator.simulated_steps > steps:
                counts["simulated_steps"] = simulator.simulated_steps - steps
                counts["diverged_episodes"] = simulator.diverged - diverged
            if isinstance(result, Episode) and result.outcome == "diverged":
                counts["diverged_target_episodes"] = 1
            return result

        return self.journal.step(name, counted, inputs, kind, counts)

    def episode(self, name: str, index: int, policy: Policy, draws: str, kind: str) -> Episode:
        """The step `<name>/episode-<index>`. Its goals depend on `draws` and `index` alone."""
        step = f"{name}/episode-{index}"

        def work(seed: int) -> Episode:
            if rescued := self.journal.rescue(step):
                return rescued
            self.progress.check_room(self.env)
            goal_seed = derive(self.journal.seed, f"draws/{draws}/{index}")
            return play(self.target, self.env, policy, goal_seed, seed)

        return self.step(step, work, {"policy": policy}, kind)
