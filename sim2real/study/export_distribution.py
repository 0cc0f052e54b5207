"""`export_distribution`: a run's distribution as JSON, for other trainers."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypedDict

import numpy as np

from sim2real.base import outputs, storage
from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.env.definition import engine_values
from sim2real.env.patterns import select
from sim2real.errors import InputError
from sim2real.runs import Run
from sim2real.runs.damage import PRIOR_FILE
from sim2real.runs.summary import ParameterEstimate
from sim2real.study.answer import Answered
from sim2real.study.answer_samples import answer_samples
from sim2real.study.export_servos import ExportedServos

FORMAT = "sim2real distribution 1"


class ExportedParameter(ParameterEstimate):
    """One parameter, pattern or factor of the study."""

    unit: str
    """Its unit, which for a factor is `x nominal`."""


class DistributionFile(TypedDict):
    """The file of `export_distribution`. Its `--json` has `file` in place of the samples."""

    format: str
    """`sim2real distribution 1`."""
    method: str
    """The run's method."""
    parameters_kind: Literal["training", "posterior", "point"]
    """As in the run's summary."""
    describes_robot: bool
    """Whether the distribution was inferred from the robot, and not merely trained on."""
    warnings: list[str]
    """Sentences for the user."""
    parameters: dict[str, ExportedParameter]
    """The estimates and 90% intervals of the run's summary."""
    samples: dict[str, list[float]]
    """A column for each of `parameters`. Each row is one robot, so draw rows whole to keep the
    correlations. There are up to 4,000 rows, and one where `low` equals `high` throughout."""
    resolved_samples: dict[str, list[float]] | None
    """The same rows with patterns, factors and the tie resolved: a column of absolute values for
    each single parameter that they set. Actuator models also give the gains and the joint damping
    that they have in an exported MJCF. Null if the env cannot be loaded."""


def export_distribution(source: Run | str | Path, out: str | Path) -> DistributionFile:
    """Write the distribution behind a run's answer as JSON.

    For `identify` and the inferring methods it describes the robot. For any other method it is
    only what the policy trained on.

    Args:
        source: A run of any method, or its folder.
        out: The file to write. An earlier export there is replaced.

    Returns:
        The file's content. Under `parameters`, each has its `estimate`, `low`, `high` and `unit`,
            and `samples` keeps the correlations.

    Raises:
        InputError: If the run is damaged or has no estimate, or `out` is another file.
    """
    answer, file = Answered.of(source, "journal", "arrays", PRIOR_FILE), storage.expanded(out)
    outputs.check_place(file, "export of a distribution", _is_export)
    samples, exact = answer_samples(answer.run, answer.parameters)
    warnings, units, resolved = list(answer.warnings), answer.run.units, None
    if not exact:
        warnings.append(
            "The run does not store this distribution. The samples have its centres and 90% "
            "intervals, but no correlations."
        )
    try:
        env = answer.load_env()
        resolved = _resolved(env, samples)
        units = {name: env.parameter(name).unit for name in samples} | units
        warnings += answer.changes(env)
    except InputError as error:
        warnings.append(f"There are no resolved_samples, since they need the env: {error}")
    content: DistributionFile = {
        "format": FORMAT,
        "method": answer.run.provenance["study"]["method"]["name"],
        "parameters_kind": answer.kind,
        "describes_robot": answer.kind != "training",
        "warnings": warnings,
        "parameters": {
            name: {**each, "unit": units.get(name, "")} for name, each in answer.parameters.items()
        },
        "samples": {name: column.tolist() for name, column in samples.items()},
        "resolved_samples": resolved,
    }
    storage.write_json(file, content)
    return content


def _resolved(env: Env, samples: Mapping[str, Array]) -> dict[str, list[float]]:
    """The columns of the parameters that `samples` select, and of all that follow from them."""
    values = engine_values(env, env.domains(samples))
    varied = {each for name in samples for each in select(name, env.nominal).names}
    varied |= {*env.graphs["tie"].outputs} if "tie" in env.graphs else set()
    columns = {name: values[name] for name in values if name in varied}
    columns |= ExportedServos.of(env, values).written
    return {name: np.asarray(column).tolist() for name, column in columns.items()}


def _is_export(data: bytes) -> bool:
    with suppress(*storage.DAMAGE):
        return bool(json.loads(data)["format"] == FORMAT)
    return False
