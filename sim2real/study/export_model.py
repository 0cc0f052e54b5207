"""`export_model`: a run's estimate in the user's own MJCF, and what that cannot hold."""

import hashlib
import re
import textwrap
from pathlib import Path
from typing import Literal, TypedDict, cast

import numpy as np

from sim2real.base import outputs, storage
from sim2real.env import Env, Gym, Mjcf
from sim2real.env.definition import engine_values
from sim2real.env.mjcf.edits import ModelEditor
from sim2real.env.mjcf.files import model_files
from sim2real.errors import InputError, require
from sim2real.export import mjcf
from sim2real.runs import Run
from sim2real.study.answer import Answered
from sim2real.study.export_servos import ExportedServos
from sim2real.targets.plants import detailed

_MARK = re.compile(rb"<!-- sim2real export (\w+)\n(.*)", re.DOTALL)
"""An export starts with the digest of its rest, so that an edited one is not replaced."""


class ModelExport(TypedDict):
    """The result of `export_model`."""

    file: str
    """The file that was written."""
    parameters_kind: Literal["training", "posterior", "point"]
    """As in the run's summary."""
    describes_robot: bool
    """Whether the values were inferred from the robot, and not merely trained on."""
    written: dict[str, float]
    """The values that the file holds in place of the model's own, with patterns, factors and the
    tie resolved."""
    not_written: dict[str, float]
    """The values that MJCF has no place for."""
    left_out: list[str]
    """Sentences about those values, and about all else in which the file differs from the env."""
    warnings: list[str]
    """Sentences for the user."""


def export_model(source: Run | str | Path, out: str | Path) -> ModelExport:
    """Write the env's MJCF with a run's estimate in it, for plain MuJoCo.

    It is one file, with the model's includes merged in. Meshes and textures stay where they are:
    those inside the folder of `out` get relative paths, and any others absolute ones.

    Args:
        source: A run or its folder. Its env must be an `Mjcf`, or a `Gym` on a MuJoCo model.
        out: The .xml file to write. An earlier export there is replaced, unless it was edited or
            is now part of the env's model.

    Returns:
        The `file`, the values that were `written` and `not_written`, and what is `left_out`.

    Raises:
        InputError: If the run has no estimate, its env is gone or has no MuJoCo model, or `out` is
            another file.
    """
    answer, file = Answered.of(source), storage.expanded(out)
    simulated = answer.load_env()
    env = detailed(simulated)
    editor, origin = _model_of(env, answer.run)
    _check_place(file, origin)
    estimate = dict(zip(simulated.nominal, simulated.domains(answer.estimate)[0], strict=True))
    columns = engine_values(env, np.array([[estimate.get(k, x) for k, x in env.nominal.items()]]))
    values = {name: float(column[0]) for name, column in columns.items()}
    own = {name: each.parameter.nominal for name, each in editor.parameters.items()}
    written = {name: x for name, x in values.items() if x != own.get(name, x)}
    servos = ExportedServos.of(env, values)
    written |= {name: x for name, x in servos.written.items() if x != own.get(name)}
    obstacle = _delay_obstacle(env, editor, servos, values["action_delay"])
    if values["action_delay"] and not obstacle:
        written["action_delay"] = values["action_delay"]
    model = mjcf.edited_model(editor, columns)
    delay = written.get("action_delay", 0.0)
    xml = mjcf.to_xml(origin, editor, model, delay, env.dt / env.substeps)

    warnings = answer.warnings + answer.changes(simulated)
    if apart := mjcf.differences(model, xml):
        warnings.append(f"The file differs from the simulated model in {', '.join(apart)}.")
    if isinstance(env.physics, Mjcf) and servos.actuators:
        xml = mjcf.with_position_actuators(xml, servos.actuators, env.physics.servos.commanded)
    held = {*own, *written, *servos.held}
    lost = _homeless(env, {k: x for k, x in values.items() if k not in held})
    left_out = _left_out(env, editor, servos, written, lost, obstacle)
    if env is not simulated:
        left_out.append("The env's `contacts` and `timestep`. The file keeps the model's own.")
    result: ModelExport = {
        "file": str(file),
        "parameters_kind": answer.kind,
        "describes_robot": answer.kind != "training",
        "written": written,
        "not_written": lost,
        "left_out": left_out,
        "warnings": warnings,
    }
    storage.write_bytes(file, _marked(mjcf.relative_to(file.parent, xml), result))
    return result


def _model_of(env: Env, run: Run) -> tuple[ModelEditor, Path | str]:
    """The editor of an env's MuJoCo model, and that model's file or text."""
    match env.physics:
        case Mjcf(editor=editor, source=source):
            return editor, source
        case Gym(editor=ModelEditor() as editor, sample=sample):
            return editor, cast(Path, sample.file).resolve()
    raise InputError(
        f"the env of {run.folder} has no MuJoCo model to write into, since its dynamics are "
        f"{env.physics.label}. Use --format distribution for the values."
    )


def _check_place(file: Path, origin: Path | str) -> None:
    require(
        isinstance(origin, str) or file.resolve() not in model_files(origin),
        f"{file} is part of the env's own model. Choose another name with --out.",
    )
    outputs.check_place(file, "export, or was edited since", _is_export)
    require(file.suffix == ".xml", f"MuJoCo takes only .xml for MJCF, so {file} must end in that.")


def _delay_obstacle(
    env: Env, editor: ModelEditor, servos: ExportedServos, delay: float
) -> str | None:
    """Why MuJoCo's own delay of controls cannot stand for the env's, if it cannot."""
    timestep = editor.model.opt.timestep
    if not isinstance(env.physics, Mjcf) or env.physics.law or servos.motors:
        return "the env's actions are not the model's controls"
    if editor.model.actuator_delay.any():
        return "the model has delays of its own, to which it adds"
    return f"MuJoCo's shortest is one timestep, {timestep:g} s" if delay < timestep else None


def _homeless(env: Env, values: dict[str, float]) -> dict[str, float]:
    """Those `values` from outside the model that have an effect, other than through the tie."""
    tied = env.graphs["tie"].reads if "tie" in env.graphs else ()
    used = {*env.graphs["law"].reads} if "law" in env.graphs else set()
    used |= {*env.physics.attributes} if isinstance(env.physics, Gym) else set()
    signal_path = {each.name for each in env.all_parameters[len(env.parameters) :]}
    return {
        name: x
        for name, x in values.items()
        if name in used or (x if name in signal_path else name not in tied)
    }


def _left_out(
    env: Env,
    editor: ModelEditor,
    servos: ExportedServos,
    written: dict[str, float],
    lost: dict[str, float],
    obstacle: str | None,
) -> list[str]:
    units = {each.name: each.unit for each in env.all_parameters}
    signal_path = {each.name for each in env.all_parameters[len(env.parameters) :]}
    shown = _folded({name: f"{x:.4g} {units.get(name, '')}".strip() for name, x in lost.items()})
    lines, timestep = [], env.dt / env.substeps
    if delay := shown.pop("action_delay", None):
        lines.append(f"{delay}, since {obstacle}. Delay the commands yourself.")
    if "action_delay" in written:
        lines.append(
            "The commands from before the start. action_delay is each actuator's `delay`, and "
            "MuJoCo resets its buffer to 0. Fill it with mj_initCtrlHistory."
        )
    if pushes := [shown.pop(push.parameter) for push in env.pushes if push.parameter in shown]:
        lines.append(f"The pushes: {', '.join(pushes)}.")
    if errors := [text for name, text in shown.items() if name in signal_path]:
        lines.append(f"Noise, the sensors' errors and the velocity filter: {', '.join(errors)}.")
    if isinstance(env.physics, Mjcf) and env.physics.law:
        lines.append(
            "The env's law. The file takes the controls that it computes, such as torques, and not "
            "the env's actions."
        )
    if servos.motors:
        lines.append(
            f"The actuator models of {', '.join(servos.motors)}. The file takes torques for these "
            "joints, and not position targets."
        )
    if servos.actuators:
        lines.append(
            "The rest of the actuator models, which became position actuators: friction that "
            "varies, supply resistance, backlash, a PD motor's torque-speed line and the torque "
            "switch. Replay a log in the file to see what that costs."
        )
    if isinstance(env.physics, Gym):
        lines.append(f"The code of {env.physics.id}. Give it the file's absolute path as xml_file.")
    elif abs(timestep / editor.model.opt.timestep - 1) > 1e-9:
        lines.append(f"The env's timestep of {timestep:.6g} s. The file keeps the model's own.")
    if own := [text for name, text in shown.items() if name not in signal_path]:
        lines.append(f"The parameters of the env's own code: {', '.join(own)}.")
    if biased := [name for name in written if name.endswith(".encoder_bias")]:
        lines.append(
            f"The true positions behind {', '.join(biased)}. MJCF has no encoder bias, so ref, "
            "range and springref are shifted, and qpos is what the encoder reads."
        )
    return lines


def _folded(texts: dict[str, str]) -> dict[str, str]:
    """Each as `name = text`. Servos that agree on a parameter share one pattern."""
    patterns = {name: re.sub(r"^servo\..+\.", "servo.*.", name) for name in texts}
    found = {}
    for name, text in texts.items():
        alike = [texts[other] for other in texts if patterns[other] == patterns[name]]
        key = patterns[name] if len(alike) > 1 == len(set(alike)) else name
        found[key] = f"{key} = {text}"
    return found


def _marked(xml: str, result: ModelExport) -> bytes:
    """The model's text, after a comment that says what the file holds."""
    lines = [
        "Values from a run of sim2real:",
        *(f"  {name} = {value:.6g}" for name, value in result["written"].items()),
        *(f"Left out: {line}" for line in result["left_out"]),
        *(f"Warning: {line}" for line in result["warnings"]),
    ]
    comment = "\n".join(textwrap.fill(line, 100, subsequent_indent="  ") for line in lines)
    rest = f"{re.sub('-(?=-)', '- ', comment)}\n-->\n{xml}".encode()
    return b"<!-- sim2real export %s\n%s" % (_digest(rest), rest)


def _is_export(data: bytes) -> bool:
    found = _MARK.match(data)
    return bool(found and found[1] == _digest(found[2]))


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest()[:16].encode()
