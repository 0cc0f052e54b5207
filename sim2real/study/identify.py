"""`Study.identify`: inference from logs, with no training and no target."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from sim2real.base.options import former_values
from sim2real.base.storage import digest
from sim2real.errors import require
from sim2real.inference.recordings import digest_of, split_off
from sim2real.inference.replay import judge_on_logs
from sim2real.inference.scoring import preview, score, score_whole_logs
from sim2real.inference.windowing import Windowing
from sim2real.inference.windows import for_fitting, for_scoring, unshortened
from sim2real.lab.context import RunContext
from sim2real.logs import Recording
from sim2real.methods import NPDR, Lab
from sim2real.methods.npdr import InferenceLoop
from sim2real.runs.folder import lock_folder
from sim2real.study.engine import engine_for
from sim2real.study.file import merge
from sim2real.study.manifest import make_manifest
from sim2real.study.resolved import ResolvedStudy
from sim2real.study.running import open_context, open_simulator
from sim2real.study.sources import Source, note_logs, read_recordings


def identify(
    study: ResolvedStudy,
    logs: Source | Sequence[Source],
    validate: Source | Sequence[Source],
    calibrate: bool,
    split: float | None,
    folder_for: Callable[[str], Path],
    show: bool,
) -> Path:
    """See `Study.identify`. `folder_for(label)` gives the run's folder, which is returned."""
    if not isinstance(study.method, InferenceLoop):
        study = study.changed({"method.name": "npdr"})
    if calibrate:
        require(isinstance(study.method, NPDR), "a point estimate gives no posterior to calibrate.")
    if calibrate and not study.method.calibration:
        study = study.changed({}, method=study.method.model_copy(update={"calibration": 200}))
    study.env.physics.check_replay()
    fitted, held_back = (read_recordings(s, study.env, study.file.logs) for s in (logs, validate))
    require(fitted, "there is no log to infer from. Name at least one.")
    if split is not None:
        require(0 < split < 1, f"split is a share, so it must lie between 0 and 1, not {split}.")
        heads, tails = zip(*(split_off(each, split) for each in fitted), strict=True)
        fitted = [each for each in heads if each.stretches]
        held_back += [each for each in tails if each.stretches]
        require(fitted and held_back, f"a split of {split} leaves one side empty. Try 0.25.")
    identity = {"logs": digest_of(fitted)}
    folder = _folder(study, identity, folder_for)
    study = study.as_begun(folder)
    centre = study.env.domains(study.space.named(study.prior.center))
    judge = partial(judge_on_logs, fitted, centre, study.method.smoothing)
    engine = engine_for(study, folder, judge)
    with (
        open_simulator(study, engine.name) as simulator,
        lock_folder(folder, make_manifest(study, "identify", folder, engine, identity, budget=0)),
        open_context(study, folder, simulator, show=show) as context,
    ):
        context.progress.warn(engine.warning, now=True)
        lab = Lab(context, study.prior, study.learner, 0)
        note_logs(study, lab, fitted, held_back)
        method, domain = study.method.suited(lab.env, fitted), lab.env.domains()
        scored = [for_scoring(simulator, each, lab.space, domain, method) for each in held_back]
        require(
            not held_back or any(scored),
            "the validation logs are too short: they hold no stable window of "
            f"{method.window:g} s.",
        )
        distribution = lab.infer("logs", fitted, study.method)
        assert lab.inference
        context.set_answer(None, lab.inference.kind, distribution)
        validation = _validate(context, method, fitted, held_back)
        context.warn_of_inference()
        context.progress.finish(validation)
    return folder


def _folder(
    study: ResolvedStudy, logs: Mapping[str, str], folder_for: Callable[[str], Path]
) -> Path:
    """The run's folder. Its default name follows from the logs and the settings, but not `misfit`.

    An older run's name has `misfit` in it too, and is kept if that folder exists. No name has the
    options that are marked `Formerly`, so that the runs from before them are still found.
    """
    part, table = study.parts["method"], merge(study.table, {})
    table.pop("compute", None)
    identity = part.identity
    for role, each in study.parts.items():
        for key in former_values(each.instance):
            identity.pop(f"{role}.{each.name}.{key}", None)
            _remove(table, role, each.name, key)
    if (folder := folder_for(digest([logs, table, identity])[:6])).exists():
        return folder
    methods, key = table.get("method", {}), f"method.{part.name}.misfit"
    if methods.get(part.name, {}).pop("misfit", None) and not methods[part.name]:
        del methods[part.name]
    identity = {k: Windowing().misfit if k == key else v for k, v in identity.items()}
    return folder_for(digest([logs, table, identity])[:6])


def _remove(table: dict[str, Any], key: str, *below: str) -> None:
    """Remove a nested key if it is there, with the tables that held nothing else."""
    if table.get(key) and below:
        _remove(table[key], *below)
        if not table[key]:
            del table[key]
    elif not below:
        table.pop(key, None)


def _validate(
    context: RunContext,
    method: Windowing,
    fitted: Sequence[Recording],
    held_back: Sequence[Recording],
) -> dict[str, Any]:
    """Score the inference on the held-back logs, and return the summary's fields for that."""
    if not (held_back and context.inference):
        return {"validation": None, "validation_step": None}
    simulator, result = context.simulator, context.inference.distribution
    horizon = context.inference.findings["fit"].get("horizon", "windows")
    method = method.model_copy(update={"horizon": horizon})

    def work(_: int) -> dict[str, Any]:
        cut = unshortened if horizon == "whole" else for_fitting
        windows = cut(simulator, held_back, result.space, simulator.env.domains(), method)
        whole, replays = score_whole_logs(simulator, held_back, result, method)
        return {
            "score": score(simulator, held_back, result, method) | {"whole_logs": whole},
            "preview": preview(windows, [each.name for each in held_back], result),
            "replays": replays,
        }

    # Named after the logs, so that others can be scored later at no further cost.
    name = f"validation/{digest_of(held_back)}"
    scores = context.step(name, work, None, "decision")["score"]
    errors = scores["whole_logs"] if horizon == "whole" else scores
    ours, nominal = errors["rmse"], errors["nominal_rmse"]
    if ours is None or (nominal is not None and ours >= nominal):
        warning = (
            "The estimate predicts the validation logs no better than the nominal values do. "
            "Fit on logs that cover the same kind of motion, and were recorded in the same way."
        )
        context.progress.warn(warning, first=True)
    seen = {digest_of([each]) for each in fitted}
    if twice := [each.name for each in held_back if digest_of([each]) in seen]:
        warning = f"{twice[0]} is among the fitted logs too, so the validation error flatters."
        context.progress.warn(warning)
    return {"validation": scores, "validation_step": name}
