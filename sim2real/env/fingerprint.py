"""Digests of what an env means, part by part. Comments and layout do not count."""

from dataclasses import fields
from typing import Any

from sim2real.base.storage import digest
from sim2real.env.definition import Env
from sim2real.env.hardware import Hardware
from sim2real.env.twin import Twin

_SETTINGS = (
    "rate", "steps", "substeps", "sensor_rate", "velocity_filter", "action_delay",
    "failure_reward", "success_hold", "solved",
)  # fmt: skip


def fingerprint(env: Env) -> dict[str, str]:
    """A digest of each part of the env, by which a resumed run notices an edit."""
    parts: dict[str, Any] = {role: graph.to_json() for role, graph in env.graphs.items()}
    parts.pop("unstable", None)  # it only chooses which windows are scored
    for name, controller in env.controllers.items():
        parts[f"controller {name}"]["gains"] = list(controller.gains.items())
    parts["parameters"] = [_declared(part) for part in env.physics.digested(env.parameters)]
    for key in ("states", "actions", "inputs"):
        parts[key] = [_declared(part) for part in getattr(env, key)]
    parts |= {"pushes": [_declared(push) for push in env.pushes]} if env.pushes else {}
    parts |= {key: _number(getattr(env, key)) for key in _SETTINGS}
    if (model := env.physics.identity()) is not None:
        parts["model"] = model
    if env.twin:
        parts["twin"] = [dict(env.twin.parameters), _plant_files(env.twin, env.hardware)]
    return {name: digest(part) for name, part in parts.items()}


def _number(value: Any) -> Any:
    return float(value) if isinstance(value, int) else value


def _declared(part: Any) -> dict[str, Any]:
    # Defaults are left out, so that a field added in a later release changes no digest.
    return {f.name: _number(x) for f in fields(part) if (x := getattr(part, f.name)) != f.default}


def _plant_files(twin: Twin, hardware: Hardware) -> list[str]:
    """The text of a plant's files and of the models beside it, since a plant is not traced.

    The robot's routines are left out, so that a run can go on after a calibration is corrected.
    """
    files = [file for k, file in enumerate(twin.sources) if not k or file not in hardware.sources]
    files += sorted(files[0].parent.glob("*.xml")) if files else []
    return [file.read_text(encoding="utf-8-sig", errors="replace") for file in files]
