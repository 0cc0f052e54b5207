"""Get a policy trained in simulation to work on a real robot.

Names load on first use, so that `import sim2real` and `sim2real --help` stay instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sim2real.version import __version__

if TYPE_CHECKING:  # the same names as in `_MODULES`, for type checkers and editors
    from sim2real import plots
    from sim2real.analysis.export import export_policy
    from sim2real.domain import Parameter
    from sim2real.env import Action, Controller, Env, Gym, Input, Mjcf, State, Twin, load_env
    from sim2real.env.hardware import Hardware, Wall
    from sim2real.env.memory import Memory
    from sim2real.env.pushes import Push
    from sim2real.episodes import Episode
    from sim2real.errors import InputError, Sim2RealError, TargetFault
    from sim2real.policies import load_policy
    from sim2real.report import write_report
    from sim2real.runs import Run, open_run
    from sim2real.study import Study, new_env
    from sim2real.study.export_distribution import export_distribution
    from sim2real.study.export_model import export_model

__all__ = [
    "Action", "Controller", "Env", "Episode", "Gym", "Hardware", "Input", "InputError", "Memory",
    "Mjcf", "Parameter", "Push", "Run", "Sim2RealError", "State", "Study", "TargetFault", "Twin",
    "Wall", "__version__", "export_distribution", "export_model", "export_policy", "load_env",
    "load_policy", "new_env", "open_run", "plots", "write_report",
]  # fmt: skip

_MODULES = {
    "analysis.export": ("export_policy",),
    "domain": ("Parameter",),
    "env": ("Action", "Controller", "Env", "Gym", "Input", "Mjcf", "State", "Twin", "load_env"),
    "env.hardware": ("Hardware", "Wall"),
    "env.memory": ("Memory",),
    "env.pushes": ("Push",),
    "episodes": ("Episode",),
    "errors": ("InputError", "Sim2RealError", "TargetFault"),
    "policies": ("load_policy",),
    "report": ("write_report",),
    "runs": ("Run", "open_run"),
    "study": ("Study", "new_env"),
    "study.export_distribution": ("export_distribution",),
    "study.export_model": ("export_model",),
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("sim2real.plots")
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"sim2real.{module}"), name)
    raise AttributeError(f"module 'sim2real' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
