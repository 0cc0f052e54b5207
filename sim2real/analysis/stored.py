"""What the plots take from a run, with one pass over its journal."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from sim2real.domain.space import Array
from sim2real.episodes import UNSCORED, Episode
from sim2real.errors import InputError, require, unknown
from sim2real.runs import Run
from sim2real.runs.damage import Contents
from sim2real.runs.journal import decode
from sim2real.runs.reader import EPISODE_KINDS


def column(history: Sequence[dict[str, Any]], key: str) -> Array:
    """NaN where a row has no such number."""
    return np.array([row.get(key) for row in history], float)


class Stored:
    """A long run holds thousands of files, of which a plot loads only those that it shows."""

    def __init__(self, run: Run) -> None:
        contents = Contents(run.folder)
        self.folder, self.progress, self.records = run.folder, contents.progress, contents.records
        self.episodes = self.steps(*EPISODE_KINDS)

    def steps(self, *kinds: str) -> list[str]:
        return [name for name, record in self.records.items() if record["kind"] in kinds]

    def result(self, step: str) -> Any:
        require(step in self.records, unknown("step", step, self.records))
        return decode(self.folder, self.records[step]["value"])

    def readable(self, steps: Sequence[str], key: str = "") -> Iterator[tuple[str, Any]]:
        """Each step's result, or its entry `key`. One damaged file does not hide the others."""
        for step in steps:
            value = self.records[step]["value"]
            with suppress(InputError):
                yield step, decode(self.folder, value[key] if key else value)

    def verdict(self) -> dict[str, dict[str, Episode]]:
        """The scored episodes of `baseline` and `policy`, where the run has a verdict on them."""
        steps = self.steps("verdict_episodes")
        prefixes = {"baseline": "baseline", "policy": self.progress.get("verdict_step")}
        return {
            role: {
                name: episode
                for name, episode in self.readable([s for s in steps if s.startswith(f"{prefix}/")])
                if episode.outcome not in UNSCORED
            }
            for role, prefix in prefixes.items()
            if self.progress[role]
        }

    def recorded_verdict(self) -> dict[str, dict[str, Episode]]:
        """Those with signals, and none unless the final policy has some."""
        found = {
            role: kept
            for role, episodes in self.verdict().items()
            if (kept := {name: e for name, e in episodes.items() if has_signals(e)})
        }
        return found if "policy" in found else {}

    def chosen(self, names: str | Sequence[str] | None, latest: int) -> dict[str, Episode]:
        """The episodes of these steps, or else the `latest` few that have signals."""
        if names is None:
            usable = (pair for pair in self.readable(self.episodes[::-1]) if has_signals(pair[1]))
            found = dict(reversed(list(islice(usable, latest))))
            require(found, f"{self.folder} has no target episode with recorded signals.")
            return found
        found = {}
        for name in [names] if isinstance(names, str) else names:
            require(name in self.episodes, unknown("episode", str(name), self.episodes))
            found[name] = self.result(name)
            require(has_signals(found[name]), f"the episode {name} has no recorded signals.")
        require(found, "name at least one episode. They are the keys of `run.episodes`.")
        return found


def has_signals(episode: Episode) -> bool:
    return len(episode.columns) > 1 and len(episode.columns.get("time", ())) > 1


def typical(verdict: dict[str, dict[str, Episode]]) -> dict[str, Episode]:
    """The final policy's median episode, and the nominal one's that had the same draws."""
    final = verdict["policy"]
    name = sorted(final, key=lambda name: final[name].score)[(len(final) - 1) // 2]
    place = list(final).index(name)
    return {role: list(each.values())[min(place, len(each) - 1)] for role, each in verdict.items()}
