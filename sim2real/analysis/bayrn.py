"""What BayRn tried, and what its Gaussian process made of it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter

from sim2real.analysis.style import BLUE, GREEN, GREY, ORANGE, RED, figure, labelled, legend, tidy
from sim2real.domain import Range
from sim2real.errors import require
from sim2real.runs import Run


def candidates(run: Run, fig: Figure | None = None) -> Figure:
    """Scores on the target, and each parameter's training distribution, by iteration."""
    summary, space = run.summary, run.space
    history = _history(run, summary)
    columns = min(len(space), 2 if len(space) <= 4 else 4)
    rows = -(-len(space) // columns)
    fig = figure(fig, 3.6 + 1.9 * rows)
    grid = fig.add_gridspec(1 + rows, columns, height_ratios=[1.6] + [1] * rows)
    _scores(fig.add_subplot(grid[0, :]), summary, history)
    for index, each in enumerate(space):
        _parameter(fig.add_subplot(grid[1 + index // columns, index % columns]), each, history)
    for axes in fig.axes:
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    legend(fig)
    return fig


def gp_posterior(run: Run, iteration: int | None = None, fig: Figure | None = None) -> Figure:
    """The predicted score along each searched axis through the GP's maximiser.

    By default it is the latest GP. Candidates fade with their distance from the line shown.
    """
    history = _history(run, run.summary)
    steps = run.steps
    fitted = [row["iteration"] for row in history if f"iter-{row['iteration']}/model" in steps]
    require(fitted, f"{run.folder} has no GP yet. It comes after the initial candidates.")
    iteration = fitted[-1] if iteration is None else iteration
    require(iteration in fitted, f"iteration must be from {fitted[0]} to {fitted[-1]}.")
    belief, seen = run.result(f"iter-{iteration}/model"), history[: iteration + 1]
    searched = [Range(**fields) for fields in run.result("plan")["searched"]]
    values = np.array([[_entry(row["candidate"], each) for row in seen] for each in searched])
    peak = [_entry(belief["maximiser"], each) for each in searched]
    gaps = np.array(
        [(r.to_unit(v) - r.to_unit(p)) ** 2 for r, v, p in zip(searched, values, peak, strict=True)]
    )

    columns = min(len(searched), 4)
    rows = -(-len(searched) // columns)
    fig = figure(fig, 1.2 + 2.3 * rows)
    fig.suptitle(
        f"GP after iteration {iteration}, along each axis through its maximiser", fontsize=11
    )
    for index, (each, mean, std) in enumerate(zip(searched, *belief["slices"], strict=True)):
        axes = fig.add_subplot(rows, columns, index + 1, sharey=fig.axes[0] if index else None)
        x = each.from_unit(np.linspace(0, 1, len(mean)))
        axes.fill_between(
            x, mean - 2 * std, mean + 2 * std, color=BLUE, alpha=0.15, lw=0, label="±2 deviations"
        )
        axes.plot(x, mean, color=BLUE, label="posterior mean")
        nearness = 0.15 + 0.85 * np.exp(-2 * (gaps.sum(axis=0) - gaps[index]))
        scores = [row["score"] for row in seen]
        axes.scatter(
            values[index],
            scores,
            14,
            "black",
            alpha=nearness,
            lw=0,
            label="candidates (faint: far off)",
        )
        axes.axvline(peak[index], color=ORANGE, label="maximiser")
        axes.xaxis.set_major_locator(MaxNLocator(3))
        if each.scale == "log":
            axes.set_xscale("log")
            axes.set_xticks([float(f"{x:.2g}") for x in each.from_unit([0.1, 0.5, 0.9])])
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter(NullFormatter())
        tidy(axes, xlabel=labelled(each), ylabel="" if index % columns else "score on the target")
    legend(fig)
    return fig


def _history(run: Run, summary: dict[str, Any]) -> list[dict[str, Any]]:
    history: list[dict[str, Any]] = summary["history"]
    require(history, f"{run.folder} has no scored candidate yet. Let it run for longer.")
    require("candidate" in history[0], f"this plot is for bayrn, not for {summary['method']}.")
    return history


def _entry(candidate: dict[str, dict[str, float]], searched: Range) -> float:
    name, key = searched.name.rsplit(".", 1)
    return candidate[name][key]


def _scores(axes: Axes, summary: dict[str, Any], history: list[dict[str, Any]]) -> None:
    x, scores = [row["iteration"] for row in history], [row["score"] for row in history]
    episodes = np.array([(row["iteration"], value) for row in history for value in row["returns"]])
    axes.plot(*episodes.T, ".", color=BLUE, alpha=0.3, label="target episode")
    axes.plot(x, scores, "o", color=BLUE, label="candidate")
    axes.step(x, np.maximum.accumulate(scores), where="post", color=BLUE, lw=1, label="best so far")
    axes.plot(
        x, [row["simulated_return"] for row in history], "x", color=GREY, label="in simulation"
    )
    axes.plot(
        x, [row.get("predicted", np.nan) for row in history], color=ORANGE, label="GP's maximiser"
    )
    for key, label, colour, dashes in [
        ("policy", "final", GREEN, "--"),
        ("baseline", "nominal", RED, ":"),
    ]:
        if summary[key]:
            axes.axhline(
                summary[key]["mean"], color=colour, ls=dashes, label=f"verdict: {label} policy"
            )
    tidy(axes, "Scores", "iteration", "return")


def _parameter(axes: Axes, each: Range, history: list[dict[str, Any]]) -> None:
    x = [row["iteration"] for row in history]
    mean, std = (
        np.array([row["candidate"][each.name][k] for row in history]) for k in ("mean", "std")
    )
    low, high = (
        each.from_unit(np.clip(each.to_unit(mean) + sign * std / each.width, 0, 1))
        for sign in (-1, 1)
    )
    axes.vlines(x, low, high, color=BLUE, alpha=0.5, label="±1 deviation")
    axes.plot(x, mean, "o", color=BLUE, ms=4)
    peaks = [
        row["maximiser"][each.name]["mean"] if "maximiser" in row else np.nan for row in history
    ]
    axes.plot(x, peaks, color=ORANGE)
    if each.scale == "log":
        axes.set_yscale("log")
    axes.update_datalim([(x[0], each.low), (x[0], each.high)])
    axes.autoscale_view()
    tidy(axes, labelled(each), "iteration")
