"""Finding env folders, and running the Python files of users."""

import sys
import traceback
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from sim2real.base.storage import expanded
from sim2real.env.definition import Env
from sim2real.env.gym import Gym
from sim2real.env.twin import USER_PACKAGE
from sim2real.errors import InputError, Sim2RealError, require, unknown


def bundled_envs() -> dict[str, Path]:
    """The folder of each bundled env: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    root = package / "envs" if (package / "envs").is_dir() else package.parent / "envs"
    return {file.parent.name: file.parent for file in sorted(root.glob("*/env.py"))}


def find_env(name: str | Path, base: Path = Path()) -> Path:
    """The folder `name` relative to `base` if it holds an `env.py`, or else a bundled env's."""
    folder, bundled = base / expanded(name), bundled_envs()
    if (folder / "env.py").is_file():
        return folder.resolve()
    require(
        str(name) in bundled,
        f"{unknown('env', str(name), bundled)} Or name a folder that holds an env.py; "
        f"{folder.absolute()} does not. A Gymnasium env is named as gym:<id>.",
    )
    return bundled[str(name)]


def load_env(name: str | Path, base: Path = Path()) -> Env:
    """Load an env. Its file is run afresh at every call.

    Args:
        name: A folder with an `env.py` that defines `env`, the name of a bundled env, or `gym:<id>`
            for a registered Gymnasium env. A folder goes before a bundled name.
        base: Where a relative folder starts.

    Raises:
        InputError: If there is no such env, or its file fails. The message gives the line.
    """
    if isinstance(name, str) and name.startswith("gym:"):
        return Gym(name.removeprefix("gym:")).env()
    file = find_env(name, base) / "env.py"
    env = getattr(run_file(file), "env", None)
    if not isinstance(env, Env):
        raise InputError(f"{file} must define `env = sim2real.Env(...)`.")
    return env


def run_file(file: Path) -> ModuleType:
    """Run a user's file afresh, so that an edit always counts. It may `from .other import x`."""
    require(file.is_file(), f"there is no file {file}. Check the path.")
    package = ModuleType(f"{USER_PACKAGE}{uuid.uuid4().hex}")
    package.__path__ = [str(file.parent)]
    module = ModuleType(f"{package.__name__}.{file.stem}")
    module.__file__, module.__package__ = str(file), package.__name__
    sys.modules.update({package.__name__: package, module.__name__: module})
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with located_errors(file):
            exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    finally:
        sys.dont_write_bytecode = before
    return module


@contextmanager
def located_errors(file: Path) -> Iterator[None]:
    """Turn any error into an `InputError` at the innermost line in `file` or a file beside it."""
    try:
        yield
    except (Exception, SystemExit) as error:
        place, line = str(file), None
        for frame in traceback.extract_tb(error.__traceback__):
            if Path(frame.filename).parent == file.parent:
                place, line = f"{frame.filename}, line {frame.lineno}", frame.line
        kind = "" if isinstance(error, Sim2RealError) else f"{type(error).__name__}: "
        cause = f"{kind}{error}"
        if isinstance(error, SyntaxError):
            place = f"{error.filename or file}, line {error.lineno or 1}"
            cause, line = f"{kind}{error.msg}. The file must be Python, saved as UTF-8.", error.text
        elif isinstance(error, ModuleNotFoundError) and (file.parent / f"{error.name}.py").exists():
            cause += f". For a file beside this one, write `from .{error.name} import ...`."
        quoted = f"\n    {line.strip()}" if line else ""
        raise InputError(f"{place}: {cause}{quoted}") from error
