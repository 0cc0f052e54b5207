"""What is bundled, and copying an env as the start of one's own."""

import re
from pathlib import Path

from sim2real import storage
from sim2real.env import load_env
from sim2real.env.folders import bundled_envs, find_env
from sim2real.errors import require
from sim2real.study.components import BUNDLED
from sim2real.study.file import bundled_studies, read_study
from sim2real.study.scaffold import write_around

_NOT_COPIED = ("__pycache__", "runs")


def catalogue() -> dict[str, dict[str, str]]:
    """The bundled envs, studies, methods, learners and targets, each with a line about it."""
    return {
        "envs": {name: load_env(folder).description for name, folder in bundled_envs().items()},
        "studies": {
            name: read_study(file)["description"] for name, file in bundled_studies().items()
        },
        **{
            f"{role}s": {
                name: str(kind.__doc__).splitlines()[0].rstrip(".") for name, kind in kinds.items()
            }
            for role, kinds in BUNDLED.items()
        },
    }


def new_env(
    folder: str | Path, source: str | Path = "pendulum", *, mjcf: str | Path | None = None
) -> Path:
    """Copy the env `source` into a new folder, or write one around the model `mjcf`.

    Returns its `study.toml`, which runs as it is.
    """
    folder = storage.expanded(folder)
    require(
        not folder.exists() or (folder.is_dir() and not any(folder.iterdir())),
        f"{folder} exists and is not an empty folder. Choose another name.",
    )
    if mjcf is not None:
        write_around(Path(mjcf), folder)
        return folder / "study.toml"
    origin = find_env(source)
    studies = [file for file in sorted(origin.glob("*.toml")) if "env" in read_study(file)]
    require(studies, f"{origin} has no study file to start from. Write one, or copy another env.")
    main = min(studies, key=lambda file: (file.name != "study.toml", file.name != "bayrn.toml"))
    for file in sorted(origin.rglob("*")):
        relative = file.relative_to(origin)
        if file in studies:
            text = re.sub(r"(?m)^\s*?env\s*=.*$", 'env = "."', storage.read_text(file), count=1)
            storage.write_bytes(
                folder / ("study.toml" if file == main else relative), text.encode()
            )
        elif file.is_file() and not any(p[0] == "." or p in _NOT_COPIED for p in relative.parts):
            storage.write_bytes(folder / relative, storage.read_bytes(file))
    return folder / "study.toml"
