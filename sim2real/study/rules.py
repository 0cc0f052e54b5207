"""The walls and state limits of a run: stored at its first start, and kept from then on."""

import logging
from collections.abc import Mapping
from pathlib import Path

from sim2real.base import storage
from sim2real.env.rules import Rules
from sim2real.runs.folder import MANIFEST, read_manifest


def rules_for(folder: Path, present: Rules, fingerprint: Mapping[str, str]) -> Rules:
    """The rules with which the run in `folder` began. A warning says if the `present` ones differ.

    A run that has no step yet, or whose env has not this `fingerprint`, gets the `present` ones.
    """
    if not ((folder / MANIFEST).is_file() and (folder / "journal").is_dir()):
        return present
    manifest = read_manifest(folder)
    if storage.differing(manifest["env"], fingerprint):
        return present
    with storage.reading(folder / MANIFEST):
        rules = Rules.from_json(manifest["identity"].get("rules"))
    if rules != present and manifest.get("command") != "identify":  # which only replays
        logging.getLogger("sim2real").warning(
            f"{folder} began with {'other' if rules else 'no'} walls or state limits in "
            "simulation, and its simulator, twin and exports stay so. A robot gets the present "
            "ones. To train under those, choose a new folder with --out."
        )
    return rules
