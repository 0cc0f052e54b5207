"""`sim2real new`: the folder of a new env, copied from another or written around a model."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sim2real.base import storage
from sim2real.env.folders import find_env
from sim2real.errors import require
from sim2real.study.file import read_study
from sim2real.study.scaffold.folder import write_around

_NOT_COPIED = ("__pycache__", "runs")


def new_env(
    folder: str | Path,
    source: str | Path = "pendulum",
    *,
    mjcf: str | Path | None = None,
    task: str | None = None,
    tip: str | None = None,
    base: str | None = None,
    servos: bool = False,
) -> Path:
    """Make the folder of a new env, as a copy of another or around a model file.

    After an error, the folder is as it was before.

    Args:
        folder: Where to write. It must be absent or empty.
        source: The env to copy: a bundled name or a folder. It is not used with `mjcf`.
        mjcf: An MJCF or URDF file to write the env around.
        task: "reach", "walk", or None for a placeholder reward.
        tip: The site that reaches, or else the body or link whose origin does.
        base: "fixed" or "floating", for a URDF. By default it floats if it has a floating joint,
            or two limbs that hang down and no link `world`. For reaching it is fixed, and
            for walking it floats.
        servos: For a URDF, put position servos even on the joints that it commands by effort.
            Reaching implies it.

    Returns:
        The new `study.toml`, which runs as it is. If anything had to be guessed,
            `assumptions.txt` beside it has a line for each guess.

    Raises:
        InputError: If the folder is not empty, the source or the model cannot be used, or an
            argument for a model is given without `mjcf`.
    """
    folder = storage.expanded(folder)
    real = folder.resolve()  # `missing/..` does not exist, but the folder that it means does
    require(
        not real.exists() or (real.is_dir() and not any(real.iterdir())),
        f"{folder} exists and is not an empty folder. Choose another name.",
    )
    require(
        mjcf is not None or not (task or tip or base or servos),
        "--task, --tip, --base and --servos need a model. Add --mjcf FILE.",
    )
    with _undone_on_error(real):
        if mjcf is None:
            _copy(find_env(source), real)
        else:
            write_around(Path(mjcf), real, task, tip, base, servos)
    return (folder if folder.exists() else real) / "study.toml"


@contextmanager
def _undone_on_error(folder: Path) -> Iterator[None]:
    """On an error, empty the folder, and remove it and its parents if they did not exist before."""
    absent = [each for each in (folder, *folder.parents) if not each.exists()]
    try:
        yield
    except BaseException:
        with suppress(OSError):
            for entry in folder.iterdir():
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        for each in absent:
            with suppress(OSError):
                each.rmdir()
        raise


def _copy(origin: Path, folder: Path) -> None:
    """Copy an env's folder. Its main study becomes `study.toml`, and all point to the copy."""
    studies = [file for file in sorted(origin.glob("*.toml")) if "env" in read_study(file)]
    require(studies, f"{origin} has no study file to start from. Write one, or copy another env.")
    main = min(studies, key=lambda file: (file.name != "study.toml", file.name != "bayrn.toml"))
    for file in sorted(origin.rglob("*")):
        relative = file.relative_to(origin)
        if file in studies:
            text = re.sub(r"(?m)^\s*?env\s*=.*$", 'env = "."', storage.read_text(file), count=1)
            name = "study.toml" if file == main else relative
            storage.write_bytes(folder / name, text.encode())
        elif file.is_file() and not any(p[0] == "." or p in _NOT_COPIED for p in relative.parts):
            storage.write_bytes(folder / relative, storage.read_bytes(file))
