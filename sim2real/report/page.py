"""Filling the page with a run's assessment, tables and plots."""

import base64
import re
from collections.abc import Callable, Iterator
from functools import partial
from importlib.resources import files
from pathlib import Path

import jinja2
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from sim2real import plots
from sim2real.analysis.style import as_bytes
from sim2real.base import outputs, storage
from sim2real.episodes import UNSCORED, summarise
from sim2real.errors import InputError, require
from sim2real.report import recipe
from sim2real.report.assessment import assess
from sim2real.runs import Run, open_run
from sim2real.runs.folder import MANIFEST
from sim2real.runs.records import Manifest

NAME = "report.html"

_TITLE = b": sim2real report</title>"
"""It tells a report from any other page."""

MOST_PIXELS = 2_000_000
"""In one plot. It keeps the page small however many parameters there are."""

PLOTS: dict[str, Callable[[Run], Figure]] = {
    "The methods' returns on the target": plots.comparison,
    "Returns on the target and in simulation": plots.returns,
    "Episodes on the target": plots.episodes,
    "The training distributions that were tried": plots.candidates,
    "What the search expects of each distribution": plots.gp_posterior,
    "The posterior, round by round": plots.marginals,
    "How the parameters depend on each other": plots.posterior,
    "Predictions of the fitted logs": plots.windows,
    "Predictions of the validation logs": partial(plots.windows, validation=True),
    "The fitted logs, replayed whole": plots.replays,
    "The validation logs, replayed whole": partial(plots.replays, validation=True),
    "How the training distribution moved": plots.distributions,
    "Learning curves in simulation": plots.learning_curves,
    "The terms of the reward in training": plots.reward_terms,
}
"""Each refuses a run that it does not apply to."""

_UNKNOWN: Manifest = {"study": {"target": {"name": ""}}, "space": [], "versions": []}
"""What stands in for a damaged manifest."""


def write_report(run: Run | str | Path, out: str | Path | None = None) -> Path:
    """Write a run's result, plots and warnings as one HTML file, which loads nothing else.

    It needs neither the env's code nor a simulator. The page has no script. It holds the result in
    plain words, every plot that applies, the warnings and damaged files, and the study with all its
    defaults. Values of keys named like a password, secret, token or key are left out; a robot's
    host is not. The verdict includes the episodes that `evaluate` has added.

    A policy has transferred if at least 80% of the verdict's episodes succeeded, in part if some
    did, and not if none did. Where the env defines no success, the 95% intervals of the final and
    the nominal policy decide, by whether they overlap; without a baseline, transfer cannot be
    judged. Methods cannot be told apart if their 95% intervals over the seeds overlap, or there is
    one seed.

    A parameter is called wrong if the method infers, finds no misfit and determines it, and the
    nominal value is outside its 90% interval and over 2% of the range from the estimate.

    The recipe for making the run again cannot name the logs of `identify` or the policy of
    `record`, nor objects that were passed from Python.

    Args:
        run: A run of any command, finished or not, or its folder.
        out: The file, which must end in `.html` or `.htm`. By default `report.html` in the run.
            An earlier report there is replaced.

    Returns:
        The path of the file.

    Raises:
        InputError: If `run` is not a run, `out` has another suffix, or any other file is there.
    """
    run = run if isinstance(run, Run) else open_run(run)
    file = storage.expanded(out) if out else run.folder / NAME
    require(file.suffix.lower() in (".html", ".htm"), f"{file} must end in .html.")
    outputs.check_place(file, "report", lambda data: _TITLE in data[:2000])
    summary, damaged = run.summary, run.damaged
    if summary["policy"] and summary["evaluation_episodes"]:
        prefix = f"{summary['verdict_step']}/"
        fresh = [e for step, e in run.episodes.items() if step.startswith(prefix)]
        if scored := [episode for episode in fresh if episode.outcome not in UNSCORED]:
            summary["policy"] = summarise(scored)
    manifest = _UNKNOWN if MANIFEST in damaged else run.provenance
    warnings = "\n".join(summary["warnings"])  # which name most of the damaged files already
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["number"] = lambda x: "\N{EN DASH}" if x is None else f"{x:.4g}"
    environment.filters["coded"] = _coded
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    page = template.render(
        name=run.folder.name,
        env=_env_name(manifest),
        s=summary,
        manifest=manifest,
        assessment=assess(summary, manifest),
        units=run.units,
        figures=list(_figures(run)),
        damaged={name: why for name, why in damaged.items() if name not in warnings},
        study=recipe.study_file(manifest),
        command=summary["command"] and recipe.command(summary),
    )
    storage.write_bytes(file, page.encode(errors="replace"))
    return file


def _coded(text: str) -> Markup:
    """Text, with what stands between backticks set as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _env_name(manifest: Manifest) -> str:
    name = manifest["study"].get("env", "")
    return Path(manifest["base"]).name if name == "." else name


def _figures(run: Run) -> Iterator[tuple[str, str]]:
    """The title and the base64 PNG of each plot that applies."""
    for title, plot in PLOTS.items():
        try:
            figure = plot(run)
        except InputError:
            continue
        width, height = figure.get_size_inches()
        png = as_bytes(figure, dpi=min(110, (MOST_PIXELS / width / height) ** 0.5))
        yield title, base64.b64encode(png).decode()
