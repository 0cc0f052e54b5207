"""How to make a run again: its study with every default written out, and the command."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

import tomli_w

_SECRET = re.compile(r"passw|secret|token|credential|(^|_)key$", re.IGNORECASE)


def study_file(manifest: Mapping[str, Any]) -> str:
    """Without `compute`, which decides no result, and without an adapter's passwords."""
    return tomli_w.dumps(_shown({k: v for k, v in manifest["study"].items() if k != "compute"}))


def command(summary: Mapping[str, Any]) -> str:
    flags = {"identify": "LOG...", "record": f"--policy P --episodes {summary['budget']}"}
    if methods := summary.get("methods"):
        seeds = max(1, *(len(each["seeds"]) for each in methods.values()))
        flags["compare"] = f"--methods {shlex.quote(','.join(methods))} --seeds {seeds}"
    words = ["sim2real", summary["command"], "again.toml", flags.get(summary["command"])]
    return " ".join(filter(None, [*words, "--out runs/again"]))


def _shown(value: Any) -> Any:
    """TOML has no null, and a key that is left out takes its default."""
    if isinstance(value, Mapping):
        return {
            key: "(left out)" if isinstance(item, str) and _SECRET.search(key) else _shown(item)
            for key, item in value.items()
            if item is not None and item != {}
        }
    return [_shown(item) for item in value] if isinstance(value, list) else value
