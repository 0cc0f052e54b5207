"""An open run: its journalled steps and its target episodes. The budget is the caller's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Any, TypeVar

from sim2real.base.seeds import derive
from sim2real.domain import Distribution
from sim2real.env import Env
from sim2real.episodes import Episode
from sim2real.errors import Waiting
from sim2real.inference.findings import Inference
from sim2real.inference.warnings import grave_warnings, lesser_warnings
from sim2real.policies import Policy
from sim2real.runs.attempts import attempted_policies
from sim2real.runs.journal import Journal
from sim2real.runs.progress import Progress
from sim2real.simulators import Simulator
from sim2real.targets.session import EpisodeRequest, TargetSession

T = TypeVar("T")


@dataclass
class RunContext:
    """What a command works with while it holds a run folder."""

    env: Env
    """With its twin, unlike the simulator's env."""
    simulator: Simulator
    target: TargetSession
    journal: Journal
    progress: Progress
    inference: Inference | None = None
    """The last one of this run."""
    _trained: dict[str, str] = field(default_factory=dict)
    """The digest of each training's policy, by its step."""

    def step(
        self, name: str, work: Callable[[int], T], inputs: Mapping[str, Any] | None, kind: str
    ) -> T:
        """`Journal.step`, shown on the progress bar and with a count of what it simulates."""
        counts: dict[str, int] = {}

        def counted(seed: int) -> T:
            if not kind.endswith("episodes"):
                self.target.check_present()  # now, and not after minutes of training
            self.progress.working_on(name, kind, self.journal.records)
            simulator = self.simulator
            steps, diverged = simulator.simulated_steps, simulator.diverged
            result = work(seed)
            if simulator.simulated_steps > steps:
                counts["simulated_steps"] = simulator.simulated_steps - steps
                counts["diverged_episodes"] = simulator.diverged - diverged
            if isinstance(result, Episode):
                counts.update(_counts(result))
            return result

        return self.journal.step(name, counted, inputs, kind, counts)

    def episodes(
        self,
        name: str,
        policies: Mapping[int, Policy],
        draws: str,
        kind: str,
        left: Callable[[], float] = lambda: inf,
        needs_signals: bool = False,
        then: Callable[[int, Episode], object] = lambda index, episode: None,
    ) -> list[Episode]:
        """One target episode for each policy, as the steps `<name>/episode-<index>`.

        Args:
            name: The batch.
            policies: By index.
            draws: With the index, this alone decides an episode's goals.
            kind: What the steps are counted as, one of `EPISODE_KINDS`.
            left: Gives the number of episodes that the budget still allows.
            logs: Whether the signals are needed, and not only a score.
            then: Gets each episode as soon as it is stored.

        Raises:
            BudgetSpent: If the budget ends before the batch does.
            Waiting: If a person has to record episodes first. It lists them all.
        """
        episodes: list[Episode] = []
        needs: list[Any] = []
        for index, policy in policies.items():
            if needs and left() <= len(needs):
                break
            goal_seed = derive(self.journal.seed, f"draws/{draws}/{index}")
            request = EpisodeRequest(
                self, name, index, policy, goal_seed, kind, needs_signals, left
            )
            try:
                episodes.append(self.target.fulfil(request))
            except Waiting as waiting:  # go on, so that a person can bring them all at once
                needs += waiting.args
                continue
            self.progress.warn(episodes[-1].notes.get("warning"))
            then(index, episodes[-1])
        if needs:
            raise Waiting(*needs)
        return episodes

    def set_answer(self, policy: Policy | None, kind: str, distribution: Distribution) -> None:
        """`Progress.set_answer`, with the error bars if it is the inference's point estimate."""
        self.progress.set_answer(policy, kind, distribution)
        if self.inference and distribution is self.inference.distribution:
            self.progress.update({"parameters": self.inference.parameters})

    def warn_of_inference(self) -> None:
        """Add the last inference's warnings. The grave ones go before all others."""
        if self.inference:
            self.progress.warn(*grave_warnings(self.inference), first=True)
            self.progress.warn(*lesser_warnings(self.inference))

    def unsolved_return(self, policy: Policy) -> float | None:
        """The simulated return of a policy that missed its threshold and was never sent."""
        return unsolved_return(self.journal, policy, self._trained)

    def clears(self, name: str, policy: Policy) -> bool:
        """Whether the target may get the policy of `name`. Only a robot's operator says no."""
        return self.target.clears(name, lambda: self.unsolved_return(policy))


def unsolved_return(
    journal: Journal, policy: Policy, trained: dict[str, str] | None = None
) -> float | None:
    """See `RunContext.unsolved_return`. `trained` caches the digest of each training's policy."""
    trained = {} if trained is None else trained
    records, digest = journal.records, journal.digest(policy)
    if digest in attempted_policies(journal.folder):
        return None
    values = []
    for name, record in records.items():
        if record["kind"].endswith("episodes") and record["inputs"].get("policy") == digest:
            return None
        if record["kind"] == "training":
            if name not in trained:
                trained[name] = journal.digest(journal.result(name)["policy"])
            values += [record["value"]] * (trained[name] == digest)
    missed = values and all(value["solved"] is False for value in values)
    return max(value["score"] for value in values) if missed else None


def _counts(episode: Episode) -> dict[str, int]:
    """What an episode adds to the run's totals."""
    counts = {
        "diverged_target_episodes": episode.outcome == "diverged",
        "broken_episodes": episode.outcome == "broken",
        "redone_episodes": episode.outcome == "redone",
        **{key: episode.notes.get(key, 0) for key in ("missed_deadlines", "wall_steps")},
    }
    return {key: int(count) for key, count in counts.items() if count}
