"""LeRobot's data sets of formats 2 and 3: Parquet files under `data/`, named by `meta/info.json`.

LeRobot reads a frame's state and then sends that frame's action. So a row has the state at its
time and the command from then on, as in any other log, and nothing is shifted.
"""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim2real.errors import require
from sim2real.logs import limits
from sim2real.logs.formats.parquet import column_names, read_columns
from sim2real.logs.meanings import INTERFACES, Meaning, meaning_of
from sim2real.logs.needs import Needs
from sim2real.logs.table import Table

INFO = "meta/info.json"
_INDICES = ("timestamp", "episode_index")
_MAIN = ("observation.state", "action")


def info_of(path: Path, name: str) -> dict[str, Any] | None:
    """Return the `INFO` of a data set or of one of its files, and None for another Parquet file.

    A file that was taken out of its data set is known by its columns, and has no names.
    """
    # Links are not followed, since those of Hugging Face's cache lead out of the data set.
    above = Path(os.path.normpath(path.absolute())).parents[:2]
    for root in [path, *(folder.parent for folder in above if folder.name == "data")]:
        if (root / INFO).is_file():
            info = json.loads((root / INFO).read_text("utf-8-sig"))
            require(info.get("features"), f"{root / INFO} lists no features, as LeRobot's does.")
            return info
    columns = column_names(path, name)
    ours = {*_MAIN, *_INDICES, "frame_index"} <= set(columns)
    return {"features": {column: {} for column in columns}} if ours else None


def read_data_set(path: Path, info: Mapping[str, Any], name: str, needs: Needs) -> Table:
    """Read a data set's folder or one of its files. Images and videos stay unread.

    An array's entries are named as in `action.elbow.pos`, and `action[2]` finds them too.
    """
    features = info["features"]
    files = sorted(path.glob("data/**/[!.]*.parquet")) if path.is_dir() else [path]
    require(files, f"{name} has no Parquet file under data/. Download the whole data set.")
    entries = {key: _entry_names(feature.get("names")) for key, feature in features.items()}
    wanted = {key for key in features if _is_wanted(key, features[key], entries[key], needs)}
    parts = []
    for file in files:
        try:
            parts.append(read_columns(file, name, lambda held: [k for k in held if k in wanted]))
        except ValueError as error:
            raise ValueError(f"{file.name}: {error}") from error
        size = 8 * len(parts[0].columns) * sum(len(part.rows) for part in parts)
        limits.check_size(name, size, limits.MAX_BYTES, " unpacked")
    parts = [part for part in parts if len(part.rows)] or parts
    require(
        all(part.columns.keys() == parts[0].columns.keys() for part in parts),
        f"{name}: its Parquet files differ in their columns. Name those that belong together.",
    )
    stored = {key: np.concatenate([p.columns[key] for p in parts]) for key in parts[0].columns}
    columns, aliases, meanings = _named(stored, entries)
    count = sum(len(part.rows) for part in parts)
    table = Table(
        name,
        columns,
        np.arange(1, count + 1),
        {key: info[key] for key in ("codebase_version", "robot_type", "fps") if info.get(key)},
        {"timestamp": "s"},
        aliases=aliases | {"episode_index": ["episode"]},
        origin="lerobot",
        meanings=meanings,
        episodes="episode_index" if "episode_index" in columns else None,
    )
    if path.is_dir() and (stated := info.get("total_frames", count)) != count:
        table.repairs.append(f"Found {count:,} frames, where {INFO} states {stated:,}.")
    _report_doubts(table, stored)
    return table


def _entry_names(names: Any) -> list[str]:
    """A feature's names from a list, a list of lists, `{"motors": [...]}` or `{name: index}`."""
    if isinstance(names, dict):
        indexed = all(isinstance(index, int) for index in names.values())
        names = sorted(names, key=names.__getitem__) if indexed else list(names.values())
    if isinstance(names, list):
        return [name for each in names for name in _entry_names(each)]
    return [names] if isinstance(names, str) else []


def _is_wanted(key: str, feature: Mapping[str, Any], entries: list[str], needs: Needs) -> bool:
    if feature.get("dtype") in ("image", "video"):
        return False
    joints = any(_meaning(key, entry, 0)[2:4] in needs.kinds for entry in entries or [""])
    named = needs.mentions(key) or needs.held_by(entries)
    return bool(not needs.env or key in _INDICES or meaning_of(key).commanded or joints or named)


def _meaning(feature: str, entry: str, place: int) -> Meaning:
    """The meaning of an entry such as `elbow.pos`, whose suffix overrules its feature's name."""
    whole = meaning_of(f"{feature}[{place}]")._replace(rank=int(feature not in _MAIN))
    joint, _, suffix = entry.rpartition(".")
    if joint and suffix in INTERFACES:
        return whole._replace(joint=joint, interface=INTERFACES[suffix])
    return whole._replace(joint=entry)


def _named(
    stored: Mapping[str, NDArray[Any]], entries: Mapping[str, list[str]]
) -> tuple[dict[str, NDArray[Any]], dict[str, list[str]], dict[str, Meaning]]:
    """The columns under their entries' names, their former names, and their meanings."""
    columns, aliases, meanings = {}, {}, {}
    for key, values in stored.items():
        match = re.fullmatch(r"([^\[]+)\[(\d+)\]", key)
        feature, place = (match[1], int(match[2])) if match else (key, 0)
        names = entries.get(feature, [])
        width = sum(each.partition("[")[0] == feature for each in stored)
        entry = names[place] if len(set(names)) == len(names) == width else ""
        column = f"{feature}.{entry}" if entry else feature if width == 1 else key
        column = feature if feature in _INDICES else column
        columns[column], aliases[column] = values, [key]
        if match or feature in _MAIN or entry:
            meanings[column] = _meaning(feature, entry, place)
    return columns, aliases, meanings


def _report_doubts(table: Table, stored: Mapping[str, NDArray[Any]]) -> None:
    """Warn of a data set whose zeros or actions are not what a replay takes them for."""
    if any(meaning.joint.startswith("main_") for meaning in table.meanings.values()):
        table.repairs.append(
            "Check each joint's zero and direction: names with main_ come from LeRobot's former "
            "calibration, which counted from the outstretched arm. Correct them with sign and "
            "offset under [logs.columns]."
        )
    states, actions = ([v for k, v in stored.items() if k.startswith(f"{m}[")] for m in _MAIN)
    if states and len(states) == len(actions) and len(table.rows) > 1:
        x, u = np.array(states), np.array(actions)
        moving = (x[:, 1:] != x[:, :-1]).any(axis=0)
        copied = [(u[:, :-1] == each).all(axis=0)[moving] for each in (x[:, :-1], x[:, 1:])]
        if moving.any() and max(map(np.mean, copied)) > 0.9:
            table.repairs.append(
                "Check 'action': it repeats the measured state, so it is not what was sent to the "
                "robot, and says nothing of its dynamics."
            )
