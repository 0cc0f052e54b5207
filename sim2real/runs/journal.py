"""Named steps that run once. Resuming a study is running its loop again over the same journal.

An inference under `iter-<i>/` or `logs/` has the steps `guess`, `pass-<k>`, `search-<k>`, `fit`,
`suspects`, `round-<r>` and `findings`. A round holds 4,000 `samples` in physical units, and its
network's `weights`. The adviser's steps are `briefing` and `iter-<i>/ask-<k>`. A comparison has one
step, and its table is in `progress.json`. An episode's own `format` is 2 for the outcomes `broken`
and `redone`. A policy's is 1 for formulas and plain softsign or tanh networks, 3 with discrete
actions, and otherwise 2.
"""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeVar, runtime_checkable

import numpy as np

from sim2real.base import storage
from sim2real.base.seeds import derive
from sim2real.episodes import Episode
from sim2real.errors import InputError, require
from sim2real.policies import Parametric, load_policy, save_policy
from sim2real.policies.chirp import Playback
from sim2real.policies.files import contents
from sim2real.runs.records import StepRecord

T = TypeVar("T")

_STEP_NAME = re.compile(r"[a-z0-9][a-z0-9_-]*(/[a-z0-9][a-z0-9_-]*)*")

UNDO = "Undo the change to continue that run, or choose a new folder with --out."

EPISODE_KINDS = ("target_episodes", "verdict_episodes", "evaluation_episodes")
"""The kinds of step that are one target episode: for the search, the verdict, and `evaluate`."""

Guard: TypeAlias = Callable[[str], AbstractContextManager[Any]]
"""A context around the reading of one file, which it gets by its path in the run.

Readers pass one that notes damage and goes on. Writers pass none, so that damage raises.
"""


class NamedArrays(dict[str, Any]):
    """Arrays by name, which a step stores in one file."""


@runtime_checkable
class StoresPolicies(Protocol):
    """A learner that keeps policies of its own kind, each in a folder."""

    def save(self, policy: Any, folder: Path, /) -> None: ...
    def load(self, folder: Path, /) -> Any: ...


def read_records(folder: Path, guard: Guard = nullcontext) -> dict[str, StepRecord]:
    """Every finished step's record by name, in the order in which they ran."""
    root, records = folder / "journal", {}
    for file in root.rglob("[!.]*.json"):
        name = file.relative_to(root).as_posix()
        with guard(f"journal/{name}"), storage.reading(file):
            record = storage.read_json(file)
            storage.check_types(
                record, number=int, kind=str, inputs=dict, counts=dict, value=object
            )
            storage.check_types(record["counts"], **dict.fromkeys(record["counts"], int | float))
            files = list(pointers(record["value"]))
            if record["kind"] in EPISODE_KINDS and files != [record["value"]["file"]]:
                raise ValueError("it points to no episode")
            records[name.removesuffix(".json")] = record
    return dict(sorted(records.items(), key=lambda item: item[1]["number"]))


def pointers(value: Any) -> Iterator[str]:
    """The files that a stored value points to."""
    if isinstance(value, dict) and value.get("$stored", "number") != "number":
        storage.check_types(value, file=str)
        yield value["file"]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            if isinstance(item, dict | list):
                yield from pointers(item)


def gaps(records: Mapping[str, StepRecord]) -> list[int]:
    """The numbers of lost records. The range is capped, since a damaged number may be huge."""
    numbers = {record["number"] for record in records.values()}
    return [n for n in range(min(max(numbers, default=0), 2 * len(numbers))) if n not in numbers]


def step_totals(records: Mapping[str, StepRecord]) -> Counter[str]:
    """How many steps there are of each kind, and the sums of their counts."""
    totals = Counter(record["kind"] for record in records.values())
    for record in records.values():
        totals.update(record["counts"])
    return totals


def decode(folder: Path, value: Any, load_other: Callable[[Path], Any] | None = None) -> Any:
    """A stored value, with the files that it points to loaded.

    `load_other` loads a policy of a learner's own kind. Without it, its folder's path stands in.
    """
    if isinstance(value, list):
        return [decode(folder, item, load_other) for item in value]
    if not isinstance(value, dict):
        return value
    if "$stored" not in value:
        return {key: decode(folder, item, load_other) for key, item in value.items()}
    if value["$stored"] == "number":
        return float(value["text"])
    loaders = {
        "episode": Episode.load,
        "policy": load_policy,
        "array": lambda file: storage.read_npz(file)[1]["values"],
        "arrays": lambda file: _named_arrays(*storage.read_npz(file)),
        "other": load_other or Path,
    }
    return loaders[value["$stored"]](folder / value["file"])


def _named_arrays(header: Mapping[str, Any], arrays: Mapping[str, Any]) -> NamedArrays:
    return NamedArrays({name: arrays[_member(k)] for k, name in enumerate(header["names"])})


def _member(k: int) -> str:
    return f"values.{k}" if k else "values"


class Journal:
    """The writer of a run's steps. Each step's seed derives from `seed` and the step's name.

    `learner` stores any policies of its own kind, and must then be a `StoresPolicies`.
    """

    def __init__(self, folder: Path, seed: int, learner: Any = None) -> None:
        self.folder, self.seed, self._learner = folder, seed, learner
        self.records = read_records(folder)
        self._asked: set[str] = set()
        self._others: dict[Path, Any] = {}

    def step(
        self,
        name: str,
        work: Callable[[int], T],
        inputs: Mapping[str, Any] | None = None,
        kind: str = "decision",
        counts: Mapping[str, int] | None = None,
    ) -> T:
        """The stored result of the step `name`. A new step first runs `work(seed)` and is stored.

        A result is JSON-like data that may hold arrays, episodes and policies. The caller always
        gets it as read back from disk, so a resumed run sees just what an undisturbed one does.
        `counts` is stored as it stands once the work is done.
        """
        require(
            _STEP_NAME.fullmatch(name),
            f"{name!r} cannot name a step. Use lower-case letters, digits, -, _ and /.",
        )
        require(name not in self._asked, f"two steps are named {name}. Give each its own name.")
        self._asked.add(name)
        digests = {key: storage.digest(self._comparable(v)) for key, v in (inputs or {}).items()}
        file = self.folder / "journal" / f"{name}.json"
        if name not in self.records:
            start = time.perf_counter()
            result = work(derive(self.seed, name))
            last = max((r["number"] for r in self.records.values()), default=-1)
            record: StepRecord = {
                "number": min(gaps(self.records), default=last + 1),  # a lost step gets its place
                "kind": kind,
                "inputs": digests,
                "seconds": round(time.perf_counter() - start, 4),
                "counts": dict(counts or {}),
                "value": self._encode(result, name, []),
            }
            storage.write_json(file, record)  # last: the step is finished when this file exists
            self.records[name] = storage.read_json(file)
        changed = storage.differing(self.records[name]["inputs"], digests)
        require(
            not changed,
            f"the step {name} of {self.folder} ran with another {' and '.join(changed)} than it is "
            f"given now. {UNDO}",
        )
        return self.result(name)

    def result(self, name: str) -> Any:
        """What the finished step `name` returned."""
        with storage.reading(self.folder / "journal" / f"{name}.json"):
            return decode(self.folder, self.records[name]["value"], self._load_other)

    def rescue(self, name: str) -> Episode | None:
        """An episode whose process died after storing it, but before recording its step."""
        file = self.folder / "episodes" / f"{name}.npz"
        return Episode.load(file) if file.exists() else None

    def digest(self, policy: Any) -> str:
        """A short hash that identifies a policy, also after resuming."""
        return storage.digest(self._comparable(policy))

    def _comparable(self, value: Any) -> Any:
        """A step's input as data that can be hashed."""
        if isinstance(value, Parametric):
            return contents(value)
        if isinstance(value, Playback):
            return value.requests
        if not callable(value):
            return value
        for file, policy in self._others.items():
            if policy is value:
                return file.relative_to(self.folder).as_posix()
        raise InputError(
            f"a {type(value).__name__} cannot be told from another on resuming. "
            "Get policies from `lab.train` or `lab.step`."
        )

    def _encode(self, value: Any, name: str, files: list[str]) -> Any:
        """`value` as JSON. Episodes, policies and arrays go to files, which `files` collects."""

        def place(kind: str, group: str, suffix: str = ".npz") -> tuple[Path, dict[str, str]]:
            files.append(f"{group}/{name}{f'.{len(files)}' if files else ''}{suffix}")
            return self.folder / files[-1], {"$stored": kind, "file": files[-1]}

        if isinstance(value, NamedArrays) and value:
            file, pointer = place("arrays", "arrays")
            arrays = {_member(k): each for k, each in enumerate(value.values())}
            storage.write_npz(file, {"names": list(value)}, arrays)
            return pointer
        if isinstance(value, Mapping):
            return {key: self._encode(item, name, files) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._encode(item, name, files) for item in value]
        if isinstance(value, float | np.floating) and not np.isfinite(value):
            return {"$stored": "number", "text": str(value)}
        if isinstance(value, Episode):
            file, pointer = place("episode", "episodes")
            value.save(file)
        elif isinstance(value, Parametric):
            file, pointer = place("policy", "policies")
            save_policy(value, file)
        elif isinstance(value, np.ndarray):
            file, pointer = place("array", "arrays")
            storage.write_npz(file, {}, {"values": value})
        elif callable(value):
            require(
                isinstance(self._learner, StoresPolicies),
                f"a {type(value).__name__} cannot be stored. Give the learner "
                "`save(policy, folder)` and `load(folder)`, or return a Network or a Formula.",
            )
            file, pointer = place("other", "policies", ".files")
            with storage.writing(file):
                file.mkdir(parents=True, exist_ok=True)
                self._learner.save(value, file)
        else:
            return value
        return pointer

    def _load_other(self, file: Path) -> Any:
        if file not in self._others:
            self._others[file] = self._learner.load(file)
        return self._others[file]
