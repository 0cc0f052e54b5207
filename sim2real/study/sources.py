"""The logs that a study reads: from files, from tables, and from the episodes of runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from sim2real.base.options import parse
from sim2real.base.storage import expanded
from sim2real.env import Env
from sim2real.episodes import UNSCORED
from sim2real.errors import located, require
from sim2real.inference.recordings import digest_of, usable
from sim2real.lab.context import RunContext
from sim2real.logs import LogOptions, Recording
from sim2real.logs.description import described
from sim2real.logs.limits import LOG_SUFFIXES
from sim2real.logs.recording import read_episodes, repairs_of
from sim2real.logs.source import is_log, logs_among
from sim2real.logs.table import listed
from sim2real.methods import Lab
from sim2real.runs import Run, open_run
from sim2real.runs.folder import MANIFEST
from sim2real.study.file import locate, matches, merge
from sim2real.study.resolved import ResolvedStudy

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | Path | Run | pd.DataFrame"
"""A log, a folder or pattern of logs, or a run."""

MAX_LOGS = 10_000


def read_recordings(
    sources: Source | Sequence[Source], env: Env, options: LogOptions
) -> list[Recording]:
    """The recordings in the sources. A duplicate is dropped, or it would count as more evidence."""
    found: dict[str, Recording] = {}
    for index, source in enumerate(sources if isinstance(sources, list | tuple) else [sources]):
        if isinstance(source, str | Path):
            paths = matches(expanded(source))
            require(paths, f"there is no log, folder or run {source}. Check the path.")
            require(len(paths) <= MAX_LOGS, f"{source} holds over {MAX_LOGS:,} logs. Choose some.")
            new = [each for path in paths for each in _read(path, env, options)]
        elif isinstance(source, Run):
            new = _read(source.folder, env, options)
        else:
            new = read_episodes(source, env, options, f"table {index}")[0]
        for recording in new:
            if twin := found.get(key := digest_of([recording])):
                note = f"{recording.name} holds the same data, which was counted once."
                recording = replace(twin, repairs=(*twin.repairs, note))
            found[key] = recording
    return list(found.values())


def inspect_log(
    source: str | Path, options: LogOptions | Mapping[str, Any], env: Env | None = None
) -> dict[str, Any]:
    """The result of `sim2real logs`. With an `env`, it has `logs_table` and the env's `repairs`.

    `options` is a table `[logs]`, or overrides such as `{"logs.time": "t"}`.
    """
    if not isinstance(options, LogOptions):
        table = merge(options, {})
        require(set(table) <= {"logs"}, "without --study, --set takes only keys under logs.")
        options = parse(LogOptions, table.get("logs", {}), "logs")
    found = dict(described(source, options, env))
    if not env:
        return found
    recordings, ready = read_episodes(source, env, options)
    if "topics" in found:
        found["rate"] = recordings[0].rate
    return found | {"repairs": repairs_of(recordings), "logs_table": ready}


def _read(path: Path, env: Env, options: LogOptions) -> list[Recording]:
    """The recordings of a run, a log, or a folder of logs. Each episode is one."""
    if (path / MANIFEST).is_file():
        (run := open_run(path)).require_intact("journal", "episodes")
        episodes = {k: e for k, e in run.episodes.items() if e.outcome not in UNSCORED}
        require(episodes, f"the run {path} has no target episodes. Name logs, or another run.")
        return usable({f"{path}/{name}": e for name, e in episodes.items()}, env)
    whole = is_log(path) or not path.is_dir()
    files, passed = ([path], []) if whole else logs_among(sorted(path.glob("[!.]*")))
    require(
        files,
        f"{path} holds no file that ends in {', '.join(LOG_SUFFIXES)}, and no bag or data set. "
        "Name the logs.",
    )
    require(len(files) <= MAX_LOGS, f"{path} holds over {MAX_LOGS:,} logs. Choose some.")
    first, *others = (each for file in files for each in read_episodes(file, env, options)[0])
    if passed:
        names = listed((each.name for each in passed), 5)
        note = f"Passed over {names}, beside the folder's plain tables. Name them to read them too."
        first = replace(first, repairs=(*first.repairs, note))
    return [first, *others]


def reused_recordings(study: ResolvedStudy, context: RunContext) -> list[Recording]:
    """The recordings of `target.reuse`.

    They are read at a run's first start and kept in it, since a reused run may go on growing.
    """

    def read(_: int) -> list[Any]:
        paths = [locate(path, study.base) for path in study.reuse]
        return list(map(_packed, read_recordings(paths, study.env, study.file.logs)))

    with located("target.reuse"):
        stored = context.step("reuse", read, {}, "decision") if study.reuse else []
    return [
        Recording(name, rate, tuple(dict(zip(*s, strict=True)) for s in stretches), tuple(repairs))
        for name, rate, stretches, repairs in stored
    ]


def _packed(recording: Recording) -> tuple[Any, ...]:
    """A recording as the journal stores it, with one array of (columns, rows) for each stretch."""
    stretches = [(list(each), np.array(list(each.values()))) for each in recording.stretches]
    return recording.name, recording.rate, stretches, recording.repairs


def note_logs(
    study: ResolvedStudy, lab: Lab, fitted: Sequence[Recording], held_back: Sequence[Recording] = ()
) -> None:
    """Put the repairs into the run's summary, and warn of a log that the prior has seen."""
    if repairs := {each.name: each.repairs for each in [*fitted, *held_back] if each.repairs}:
        lab.publish({"repairs": repairs})
    prior = study.inferred_prior
    if twice := [each.name for each in fitted if prior and digest_of([each]) in prior.logs]:
        lab.warn(
            f"The prior came from {twice[0]} too, so that counts twice and the intervals are too "
            "narrow. Give each log only once."
        )
