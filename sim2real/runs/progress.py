"""Showing how far a run is: in `progress.json` and `policy.npz`, and a terminal or a notebook."""

import json
import shutil
import time
from collections.abc import Mapping, Sequence
from math import ceil
from pathlib import Path
from typing import Any, cast

from tqdm import tqdm

from sim2real.base import storage
from sim2real.base.console import say
from sim2real.base.display import Live, in_notebook
from sim2real.domain import Distribution, describe
from sim2real.env import Env
from sim2real.errors import StorageError
from sim2real.policies import Parametric, Policy, save_policy
from sim2real.policies.files import POLICY_FILE
from sim2real.runs.folder import PROGRESS, no_progress, read_progress
from sim2real.runs.journal import EPISODE_KINDS, gaps, step_totals
from sim2real.runs.records import StepRecord
from sim2real.runs.views import brief

QUIET = 3.0


class Progress:
    """The writer of `progress.json` and `policy.npz`, and of the progress bar if `show` is true.

    Both files follow from the journal. While a resumed run only replays stored steps, neither is
    touched. `total_episodes` is the length of the bar.
    """

    def __init__(self, folder: Path, total_episodes: int, show: bool) -> None:
        self._folder, self._total, self._show = folder, total_episodes, show
        self._live = Live() if in_notebook() else None
        self._records: Mapping[str, StepRecord] = {}
        self._evaluating = False
        self._state = no_progress()
        self._state["seconds"] = read_progress(folder)["seconds"]
        self._started = time.perf_counter() - self._state["seconds"]
        self._unsaved: Policy | None = None
        self._bar: Any = None
        self._before = 0
        self._tasks: dict[str, tuple[float, float]] = {}
        self._counted = time.perf_counter()

    def add_row(self, row: Mapping[str, Any]) -> None:
        """Add a `HistoryRow`, which may hold NumPy values and a method's own fields."""
        text = storage.to_json(row, allow_nan=True)
        self._state["history"].append(json.loads(text, parse_constant=lambda _: None))
        if self._bar is not None and self._show and not self._live:
            numbers = (f"{key} {v:.4g}" for key, v in row.items() if isinstance(v, int | float))
            say(", ".join(numbers).replace("_", " "))

    def warn(self, *texts: str | None, now: bool = False, first: bool = False) -> None:
        """Add the texts that are not empty to the summary's warnings, each only once.

        With `now`, a terminal shows them at once too, and not only when a long run has ended. With
        `first`, they go before the others.
        """
        warnings, place = self._state["warnings"], 0
        for text in filter(None, texts):
            if now and self._show and not self._live:
                say(f"Warning: {text}")
            if text not in warnings:
                warnings.insert(place if first else len(warnings), text)
                place += 1

    def count(self, task: str, done: float, total: float, news: str = "") -> None:
        """Say how far a task is and how long it may still take, to a pipe too.

        A task may end before its `total`. At most one line is printed in `QUIET` seconds, with any
        `news` at its end.
        """
        now = time.perf_counter()
        began, before = self._tasks.setdefault(task, (now, done))
        if not self._show or now - self._counted < QUIET or not before < done < total:
            return
        left = ceil((now - began) / (done - before) * (total - done))
        text = f"{task}: {done / total:.0%} done, up to {left} s more{news and f'; {news}'}"
        self._counted = now
        if self._live:
            self._draw(text)
        else:
            say(text)

    def update(self, fields: Mapping[str, Any]) -> None:
        """Set fields of the summary: those of `Results`, or a method's own."""
        self._state |= cast(Any, fields)

    def set_answer(self, policy: Policy | None, kind: str, distribution: Distribution) -> None:
        """Name the best policy so far and its distribution, for the next `publish`."""
        self._unsaved = policy
        self.update({"parameters_kind": kind, "parameters": describe(distribution)})

    def working_on(self, step: str, kind: str, records: Mapping[str, StepRecord]) -> None:
        """Show that a new step is about to run, and publish what the `records` led to."""
        self._records, self._evaluating = records, kind == "evaluation_episodes"
        if self._bar is None:
            self._before = step_totals(records)["evaluation_episodes"]
            hidden = None if self._show and not self._live else True  # None: unless on a terminal
            self._bar = tqdm(
                total=self._total, initial=self._spent, unit="episode", disable=hidden, leave=False
            )
        self._bar.update(self._spent - self._bar.n)
        self._bar.set_description_str(f"{step.partition('/')[0]:9} {step.rpartition('/')[2]:10}")
        self._draw(f"Working on {step}")
        kept = self._folder / "episodes" / f"{step}.npz"
        if kind in EPISODE_KINDS and gaps(records) and not kept.exists():
            self.warn(f"The journal had lost a step, so {step} may have been run a second time.")
        if not self._evaluating:  # that leaves the run's result as it is
            self.publish()

    def announce(self, done: int, total: int, news: str) -> None:
        """Show that one of a comparison's runs has ended."""
        if self._live:
            self._live.show(*brief(news if done < total else "Finished", done, total, (), "runs"))
        else:
            say(f"{done}/{total} {news}")

    @property
    def _spent(self) -> int:
        totals = step_totals(self._records)
        if self._evaluating:
            return totals["evaluation_episodes"] - self._before
        return totals["target_episodes"] + totals["verdict_episodes"]

    def _draw(self, title: str) -> None:
        if self._live and self._show:
            self._live.show(*brief(title, self._spent, self._total, self._state["history"]))

    def check_room(self, env: Env) -> None:
        """Raise a `StorageError` if the disk has no room for an episode, before one is spent."""
        columns = 2 + len(env.states) + len(env.actions) + len(env.inputs)
        if shutil.disk_usage(self._folder).free < 16 * columns * env.steps + 65_536:
            raise StorageError(
                f"the disk of {self._folder} has no room for another episode. Free some space, "
                "then run the same command again. Finished work is kept."
            )

    def finish(self, fields: Mapping[str, Any]) -> None:
        """Publish the run as finished, with these last fields of the summary."""
        self.update({"finished": True, **fields})
        self.publish()

    def wait_for(self, needs: Sequence[Mapping[str, Any]]) -> None:
        """Publish the run as waiting for these `AwaitedEpisode`s."""
        self.update({"waiting": list(needs)})
        self.publish()

    def close(self) -> None:
        """Remove the bar, and leave a notebook's display in its final state."""
        if self._bar is not None:
            self._bar.close()
            if self._state["finished"] or (self._evaluating and self._spent >= self._total):
                self._total = self._spent  # a method need not spend its budget
                self._draw("Finished")
            elif self._state["waiting"]:
                self._draw("Waiting for episodes")
            else:
                self._draw("Stopped. Run the cell again to go on from here")

    def publish(self, timed: bool = False) -> None:
        """Write both files. `seconds` grows only once a new step has begun, or if `timed`."""
        if timed or self._bar is not None:
            self._state["seconds"] = round(time.perf_counter() - self._started, 2)
        if isinstance(self._unsaved, Parametric):
            save_policy(self._unsaved, self._folder / POLICY_FILE)
        self._unsaved = None
        storage.write_json(self._folder / PROGRESS, self._state)
