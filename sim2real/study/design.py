"""Designed motions as steps of a run, and what a person is shown before the robot moves.

Warnings say if the chirp promises more, and count the draws that reach a limit even under the
initial commands. Those draws may go further by 1% of the allowed range. After an operator's "no",
the same command offers the same motion again.
"""

import base64
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from sim2real.base import display
from sim2real.base.console import say
from sim2real.base.seeds import derive
from sim2real.domain.space import Array
from sim2real.inference.design.information import Information
from sim2real.inference.design.limits import Limits, state_bounds
from sim2real.inference.design.search import check_design, design_motion
from sim2real.lab.context import RunContext
from sim2real.policies.chirp import CHIRP_AMPLITUDE, Playback, chirp
from sim2real.runs.summary import Design, ExpectedWidth
from sim2real.study.resolved import ResolvedStudy
from sim2real.targets.robot.session import RobotSession

DESIGN_AMPLITUDE = 0.8

MOST_MOTIONS = 8
"""Further episodes repeat these motions in turn."""

GENERATIONS, SLOW_GENERATIONS = 120, 12
"""Of the search, on a compiled kernel and on any other engine."""

EXPECTING_DRAWS = 16
"""The draws of the prior over which the expected intervals are the median."""


def chirps(study: ResolvedStudy, count: int, amplitude: float = CHIRP_AMPLITUDE) -> list[Playback]:
    """The chirps of a recording's episodes."""
    seeds = (derive(study.file.seed, f"chirp/{k}") for k in range(count))
    return [chirp(study.env, amplitude, seed) for seed in seeds]


def designed(
    study: ResolvedStudy,
    context: RunContext,
    engine: str,
    show: bool,
    batch: str,
    count: int,
    amplitude: float = DESIGN_AMPLITUDE,
) -> list[Playback]:
    """A designed motion for each of the `count` episodes of `batch`.

    The steps are `<batch>/design-<k>` and `<batch>/expected-<count>`. The summary gets `design`,
    and the run's folder a picture. A robot's operator is shown both, and with `show` anybody.
    """
    env, simulator, prior = study.env, context.simulator, study.prior
    check_design(env, amplitude)
    bounds = state_bounds(env, study.file.safety.limits)
    generations = GENERATIONS if engine == "compiled" else SLOW_GENERATIONS
    pending = [k for k in range(count) if f"{batch}/episode-{k}" not in context.journal.records]
    motions: list[Array] = []
    spreads: list[Array] = []

    def search(k: int, seed: int) -> dict[str, object]:
        if show:
            say(f"Designing motion {k + 1} of {min(count, MOST_MOTIONS)}.")
        limits = Limits(simulator, prior, bounds, seed)
        progress = partial(context.progress.count, f"{batch}/design-{k}")
        motion = design_motion(
            simulator, prior, limits, motions, amplitude, generations, seed, progress
        )
        return {"commands": motion, "states": limits.spread(motion), "cautions": limits.cautions}

    cautions: list[str] = []
    for k in range(min(count, MOST_MOTIONS)):
        name = f"{batch}/design-{k}"
        # Limits may change within a run, but not between a motion's design and its episodes.
        if name in context.journal.records and all(j % MOST_MOTIONS != k for j in pending):
            stored = context.journal.result(name)
        else:
            stored = context.step(name, partial(search, k), {"set of limits": bounds}, "decision")
        motions.append(stored["commands"])
        spreads.append(stored["states"])
        cautions = cautions or stored["cautions"]
    played = [motions[k % MOST_MOTIONS] for k in range(count)]

    def expect(seed: int) -> Design:
        information = Information(simulator, prior, EXPECTING_DRAWS, seed)
        sweeps = [each.commands(env) for each in chirps(study, len(motions))]
        plays = np.bincount(np.arange(count) % MOST_MOTIONS)
        ours, theirs = (information.widths(each, plays) for each in (motions, sweeps))
        rows = zip(prior.space.names, information.prior_widths, theirs, ours, strict=True)
        widths = {
            name: ExpectedWidth(prior=before, chirp=swept, designed=after)
            for name, before, swept, after in rows
            if before > 0  # a prior of samples may fix a parameter
        }
        ratio = geometric_mean(each["designed"] / each["chirp"] for each in widths.values())
        return {"picture": "design.png", "widths": widths, "ratio": ratio}

    design = context.step(f"{batch}/expected-{count}", expect, None, "decision")
    if design["ratio"] > 1:
        cautions.append(
            "The chirp, which need not be smooth or keep the limits, promises narrower intervals "
            "than the designed motion. Where it is safe, record it too."
        )
    context.progress.update({"design": design})
    context.progress.warn(*cautions)
    file = context.journal.folder / design["picture"]
    if pending or not file.exists():
        from sim2real.analysis import design as drawing
        from sim2real.analysis import style

        style.save(drawing.design(env, motions, spreads, bounds, design), file)
    if pending and (show or isinstance(context.target, RobotSession)):
        _present(study, design, file, cautions)
    return [Playback.of(env, motion) for motion in played]


def _present(study: ResolvedStudy, design: Design, file: Path, cautions: list[str]) -> None:
    """Show the expected intervals, with the picture in a notebook and its path in a terminal."""
    head = ["Expected width of the 90% interval", "prior", "chirp", "designed", ""]
    rows = [
        [name, *(f"{w[key]:.2g}" for key in ("prior", "chirp", "designed")), study.space[name].unit]
        for name, w in design["widths"].items()
    ]
    ratio = f"These are {design['ratio']:.2g} times as wide as the chirp's, as a geometric mean."
    width = max(len(row[0]) for row in [head, *rows])
    lines = [name.ljust(width) + "".join(f"  {x:8}" for x in rest) for name, *rest in [head, *rows]]
    lines += [ratio, *(f"Warning: {text}" for text in cautions), f"The motion is drawn in {file}."]
    plain = "\n".join(line.rstrip() for line in lines)
    if not display.in_notebook():
        return say(plain)
    source = f'src="data:image/png;base64,{base64.b64encode(file.read_bytes()).decode()}"'
    parts = display.tag("img", attributes=source), display.table(head, rows), ratio
    card = display.card("The designed motion", *parts, *map(display.warning, cautions))
    display.Live().show(plain, card)
