"""Telling others how far a run is: `progress.json`, `policy.npz` and the terminal."""

import json
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from tqdm import tqdm

from sim2real import storage
from sim2real.domain import Distribution, describe
from sim2real.env import Env
from sim2real.errors import InputError, StorageError
from sim2real.policies import Parametric, Policy, save_policy
from sim2real.policies.files import POLICY_FILE
from sim2real.runs.folder import PROGRESS
from sim2real.runs.journal import tally
from sim2real.runs.reader import NO_PROGRESS, read_progress


class Progress:
    """Both files follow from the journal. While it is only being replayed, neither is touched."""

    def __init__(self, folder: Path, total_episodes: int, show: bool) -> None:
        self._folder, self._total, self._show = folder, total_episodes, show
        self._state: dict[str, Any] = deepcopy(dict(NO_PROGRESS))
        with suppress(InputError):  # a damaged file is simply written anew
            self._state["seconds"] = read_progress(folder)["seconds"]
        self._started = time.perf_counter() - self._state["seconds"]
        self._unsaved: Policy | None = None
        self._bar: Any = None
        self._before = 0

    def add_row(self, row: Mapping[str, Any]) -> None:
        text = storage.to_json(row, allow_nan=True)
        self._state["history"].append(json.loads(text, parse_constant=lambda _: None))
        if self._bar is not None and self._show:
            numbers = (f"{key} {v:.4g}" for key, v in row.items() if isinstance(v, int | float))
            tqdm.write(", ".join(numbers).replace("_", " "), file=sys.stderr)

    def warn(self, text: str) -> None:
        if text not in self._state["warnings"]:
            self._state["warnings"].append(text)

    def update(self, fields: Mapping[str, Any]) -> None:
        self._state |= fields

    def set_answer(self, policy: Policy | None, kind: str, distribution: Distribution) -> None:
        self._unsaved = policy
        self._state |= {"parameters_kind": kind, "parameters": describe(distribution)}

    def working_on(self, step: str, kind: str, records: Mapping[str, Any]) -> None:
        """A step that the journal does not have is about to run."""
        totals, evaluating = tally(records), kind == "evaluation_episodes"
        spent = totals["target_episodes"] + totals["verdict_episodes"]
        if evaluating:
            self._before = totals[kind] if self._bar is None else self._before
            spent = totals[kind] - self._before
        if self._bar is None:
            hidden = None if self._show else True  # None hides it unless on a terminal
            self._bar = tqdm(
                total=self._total, initial=spent, unit="episode", disable=hidden, leave=False
            )
        self._bar.update(spent - self._bar.n)
        self._bar.set_description_str(f"{step.partition('/')[0]:9} {step.rpartition('/')[2]:10}")
        if not evaluating:  # that leaves the run's result as it is
            self.publish()

    def check_room(self, env: Env) -> None:
        """An episode that could not be saved would be wasted, so it is not begun."""
        columns = 2 + len(env.states) + len(env.actions) + len(env.inputs)
        if shutil.disk_usage(self._folder).free < 16 * columns * env.steps + 65_536:
            raise StorageError(
                f"the disk of {self._folder} has no room for another episode. Free some space, "
                "then run the same command again. Finished work is kept."
            )

    def finish(self, verdict: Mapping[str, Any]) -> None:
        self._state |= {"finished": True, **verdict}
        self.publish()

    def wait_for(self, needs: Sequence[Mapping[str, Any]]) -> None:
        self._state["waiting"] = list(needs)
        self.publish()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def publish(self, timed: bool = False) -> None:
        """Time counts from the first new step on, or if `timed`."""
        if timed or self._bar is not None:
            self._state["seconds"] = round(time.perf_counter() - self._started, 2)
        if isinstance(self._unsaved, Parametric):
            save_policy(self._unsaved, self._folder / POLICY_FILE)
        self._unsaved = None
        storage.write_json(self._folder / PROGRESS, self._state)
