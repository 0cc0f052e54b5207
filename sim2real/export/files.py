"""Writing a policy in a format."""

import logging
from pathlib import Path
from typing import Any, cast

import numpy as np

from sim2real.base import outputs, storage
from sim2real.errors import require, unknown
from sim2real.export import c_file, onnx_model
from sim2real.export.deployment import DeploymentSpec
from sim2real.export.description import Description, left_out, ports, unapplied
from sim2real.export.precision import fits_single, keep_single_within
from sim2real.export.step import record_step
from sim2real.export.tape import Language
from sim2real.policies import Formula, Interface, Network, Primitive, Recurrent
from sim2real.policies.chirp import Playback

FORMATS = {"onnx": onnx_model, "c": c_file}

EXPORTABLE = (Network, Recurrent, Formula, Primitive, Playback)
"""By exact type, since a subclass may act in another way than its `law` says."""


def write_policy(
    policy: Any, spec: DeploymentSpec | None, format: str, file: str | Path, *, raw: bool = False
) -> dict[str, Any]:
    """Write a policy in one of the `FORMATS`, and return its `Description` with the `file`.

    It takes the observation, or with `raw` the readings and inputs. Without a `spec` it gives no
    command. An earlier export in that place is replaced, and any other file is refused.
    """
    require(format in FORMATS, unknown("format", format, FORMATS))
    interface, file = _interface(policy, spec), storage.expanded(file)
    require(
        spec or not raw,
        "a raw export needs the env's readings and observation, which a policy alone does not "
        "hold. Export its run folder, or leave out --raw.",
    )
    _check_place(file)
    with np.errstate(all="ignore"):  # constants are computed now, also in a discarded branch
        tape = record_step(policy.law(), interface, spec, raw, cast(Language, format))
    # Differences of readings, commands that add up and levels need the digits of a float64.
    exact = spec and any(a.increment or a.slew or a.levels for a in spec.actions)
    single = format == "onnx" and not raw and not exact and fits_single(policy)
    if single:
        keep_single_within(tape, interface)
    inputs, outputs = ports(tape, interface, spec)
    about = Description(
        format=format,
        policy=type(policy).__name__,
        raw=bool(raw),
        dtype="float32" if single else "float64",
        rate=interface.rate,
        inputs=inputs,
        outputs=outputs,
        left_out=left_out(spec, raw, format),
    )
    if spec and (rules := spec.applied(raw)):
        about["rules"] = rules.sentences()
    if format == "c":
        outputs.pop("beyond", None)  # it is the status of `policy_step`, and no argument
    storage.write_bytes(file, FORMATS[format].render(tape, about))
    if spec and unapplied(spec, raw):
        logging.getLogger("sim2real").warning(
            f"{file} lacks walls or state limits that the policy was trained under, and lists "
            "them as left out. Export with --raw to have them."
        )
    return {"file": str(file), **about}


def _interface(policy: Any, spec: DeploymentSpec | None) -> Interface:
    require(
        type(policy) in EXPORTABLE,
        f"a {type(policy).__name__} cannot be exported, since its code is not known to sim2real. "
        f"Use one of {', '.join(kind.__name__ for kind in EXPORTABLE)}, or your own exporter.",
    )
    if isinstance(policy, Playback):
        shape = np.shape(policy.requests)
        require(
            spec and shape[1:] == (len(spec.actions),) and shape[0],
            f"a Playback of shape {shape} needs the wiring of an env with as many actions as it "
            "has columns, and at least one row.",
        )
        assert spec
        return spec.interface
    if spec:
        policy.interface.check_matches(spec.interface)
    return policy.interface


def _check_place(file: Path) -> None:
    require(not file.is_dir(), f"{file} is a folder. Name a file, such as policy.onnx or policy.c.")
    require(
        file.suffix not in (".json", ".npz"),
        f"{file} is named like a run's own files. End its name in .onnx or .c.",
    )
    outputs.check_place(file, "export", _is_export)


def _is_export(data: bytes) -> bool:
    return any(each.MARK in data[: len(c_file.MARK)] for each in FORMATS.values())
