"""Libraries that only some users need, which are installed as extras."""

from importlib import import_module
from typing import Any

from sim2real.errors import InputError


def optional(module: str, extra: str, purpose: str) -> Any:
    """Import a module, or raise an `InputError` that names the `extra` which `purpose` needs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the extra `{extra}` ({error}). In sim2real's folder, run "
            f"pip install '.[{extra}]'."
        ) from None
