"""The pages of the Python API, which mkdocstrings fills from the docstrings."""

import inspect
from collections.abc import Callable
from functools import cached_property
from importlib import import_module

import numpy as np
from fields import is_ours

from sim2real.base.options import Options

PUBLIC_MODULES = (
    "sim2real",
    "sim2real.math",
    "sim2real.domain",
    "sim2real.env",
    "sim2real.policies",
    "sim2real.tasks.reach",
    "sim2real.tasks.walk",
    "sim2real.actuators",
    "sim2real.simulators",
    "sim2real.logs",
    "sim2real.learners",
    "sim2real.methods",
    "sim2real.targets",
    "sim2real.gym",
    "sim2real.gym.sb3",
    "sim2real.plots",
)


def exports(module: str) -> dict[str, object]:
    """The objects in the `__all__` of `module`, by name."""
    loaded = import_module(module)
    return {name: getattr(loaded, name) for name in loaded.__all__}


def methods(kind: type) -> dict[str, Callable[..., object]]:
    """The public methods and properties that the library defines for a class, as functions."""
    found: dict[str, Callable[..., object]] = {}
    for name, member in inspect.getmembers_static(kind):
        match member:
            case property(fget=function) | cached_property(func=function):
                pass
            case _:
                function = getattr(member, "__func__", member)
        public = name == "__call__" or not name.startswith("_")
        if public and inspect.isfunction(function) and is_ours(function):
            found[name] = function
    return found


def module_page(module: str) -> str:
    """Markdown for one public module. What several modules export is described in the last."""
    later = PUBLIC_MODULES[PUBLIC_MODULES.index(module) + 1 :]
    parts = [f"# {module}", _directive(module, members="false", show_root_heading="false")]
    links, entries = [], []
    for name, value in exports(module).items():
        homes = [other for other in later if exports(other).get(name) is value]
        if inspect.ismodule(value):
            links.append(f"[`{name}`]({value.__name__}.md)")
        elif isinstance(value, np.ufunc) or value is np.pi:
            links.append(f"`{name}`")
        elif homes:
            links.append(f"[`{name}`][{homes[-1]}.{name}]")
        elif isinstance(value, type) and issubclass(value, Options):
            # Its fields are on the page of study keys.
            entries.append(_directive(f"{module}.{name}", members=str(list(methods(value)))))
        else:
            entries.append(_directive(f"{module}.{name}", show_if_no_docstring="true"))
    if any(isinstance(v, type) and issubclass(v, Options) for v in exports(module).values()):
        parts.append(
            "A class that a study can name takes [its table's keys](keys.md) as arguments."
        )
    if links:
        parts.append(f"This module also exports {', '.join(links)}.")
    return "\n\n".join(parts + entries)


def _directive(target: str, **options: str) -> str:
    lines = [f"      {key}: {value}" for key, value in options.items()]
    return "\n".join([f"::: {target}", "    options:", *lines])
