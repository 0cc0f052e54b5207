"""What BayRn tried, and what its Gaussian process made of it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from sim2real.analysis.returns import by_iteration
from sim2real.analysis.stored import Stored, column
from sim2real.analysis.style import (
    BLUE,
    ORANGE,
    Block,
    iterations,
    labelled,
    legend,
    panels,
    scale,
    tidy,
)
from sim2real.domain import Range
from sim2real.errors import require
from sim2real.runs import Run
from sim2real.runs.reader import read_progress


def candidates(run: Run, fig: Figure | None = None) -> Figure:
    """Scores on the target, and each parameter's training distribution, by iteration."""
    progress, space = read_progress(run.folder), run.space
    history, block = _history(run, progress), Block.of(len(space))
    fig, ((top,), made) = panels(fig, Block(1, 1, 2.5), block)
    x, scores, predicted = (column(history, key) for key in ("iteration", "score", "predicted"))
    by_iteration(top, progress, "candidate")
    if np.isfinite(scores).any():
        top.step(x, np.fmax.accumulate(scores), where="post", color=BLUE, lw=1, label="best so far")
    if np.isfinite(predicted).any():
        top.plot(x, predicted, color=ORANGE, label="GP's maximiser")
    for index, (axes, each) in enumerate(zip(made, space, strict=True)):
        _parameter(axes, each, history)
        tidy(axes, labelled(each), "iteration" * block.lowest(index))
    legend(fig)
    return fig


def gp_posterior(run: Run, iteration: int | None = None, fig: Figure | None = None) -> Figure:
    """The predicted score along each searched axis through the GP's maximiser.

    By default it is the latest GP. Candidates fade with their distance from the line shown.
    """
    stored = Stored(run)
    history, steps = _history(run, stored.progress), stored.records
    fitted = [row["iteration"] for row in history if f"iter-{row['iteration']}/model" in steps]
    require(fitted, f"{run.folder} has no GP yet. It comes after the initial candidates.")
    iteration = fitted[-1] if iteration is None else iteration
    require(iteration in fitted, f"iteration must be from {fitted[0]} to {fitted[-1]}.")
    belief, seen = stored.result(f"iter-{iteration}/model"), history[: iteration + 1]
    searched = [Range(**fields) for fields in stored.result("plan")["searched"]]
    values = np.array([[_entry(row["candidate"], each) for row in seen] for each in searched])
    peak = [_entry(belief["maximiser"], each) for each in searched]
    gaps = np.array(
        [(r.to_unit(v) - r.to_unit(p)) ** 2 for r, v, p in zip(searched, values, peak, strict=True)]
    )

    block = Block.of(len(searched))
    title = f"Predicted score on the target after iteration {iteration}, through the GP's maximiser"
    fig, (made,) = panels(fig, block, title=title, across=0.35)
    scores, (means, stds) = column(seen, "score"), np.asarray(belief["slices"])
    ends = np.concatenate([scores, np.ravel(means - 2 * stds), np.ravel(means + 2 * stds)])
    low, high = np.nanmin(ends), np.nanmax(ends)
    margin = 0.05 * (high - low) or 1
    for index, (axes, each, mean, std) in enumerate(zip(made, searched, means, stds, strict=True)):
        x = each.from_unit(np.linspace(0, 1, len(mean)))
        axes.fill_between(
            x, mean - 2 * std, mean + 2 * std, color=BLUE, alpha=0.15, lw=0, label="±2 deviations"
        )
        axes.plot(x, mean, color=BLUE, label="posterior mean")
        # With many axes every candidate is far off, so nearness is relative to the usual distance.
        distance = gaps.sum(axis=0) - gaps[index]
        nearness = 0.12 + 0.88 * np.exp(-2 * distance / max(1, np.median(distance)))
        tried = np.isfinite(scores)
        if tried.any():
            colours = np.outer(nearness[tried], [0, 0, 0, 1])
            size, label = 14 if len(seen) <= 50 else 6, "candidates (faint: far off)"
            axes.scatter(values[index][tried], scores[tried], size, colours, lw=0, label=label)
        axes.axvline(peak[index], color=ORANGE, label="maximiser")
        scale(axes, "x", each, whole=True)
        axes.set_ylim(low - margin, high + margin)
        first = index % block.columns == 0
        axes.yaxis.set_major_locator(MaxNLocator(4) if first else NullLocator())
        tidy(axes, xlabel=labelled(each), ylabel="score" * first)
    legend(fig)
    return fig


def _history(run: Run, progress: dict[str, Any]) -> list[dict[str, Any]]:
    history: list[dict[str, Any]] = progress["history"]
    require(history, f"{run.folder} has no scored candidate. That takes an iteration of bayrn.")
    require(
        "candidate" in history[0],
        f"this plot is for bayrn's candidates, and {run.folder} has none.",
    )
    return history


def _entry(candidate: dict[str, dict[str, float]], searched: Range) -> float:
    name, key = searched.name.rsplit(".", 1)
    return candidate[name][key]


def _parameter(axes: Axes, each: Range, history: list[dict[str, Any]]) -> None:
    x = [row["iteration"] for row in history]
    mean, std = (
        np.array([row["candidate"][each.name][k] for row in history]) for k in ("mean", "std")
    )
    low, high = (
        each.from_unit(np.clip(each.to_unit(mean) + sign * std / each.width, 0, 1))
        for sign in (-1, 1)
    )
    few = len(x) <= 50
    axes.plot(x, mean, "o", color=BLUE, ms=4 if few else 2, mew=0)
    # One line with gaps is much quicker than `vlines`.
    bars = np.column_stack([low, high, np.full(len(x), np.nan)]).ravel()
    alpha, width = (0.5, 1.5) if few else (0.25, 0.6)
    axes.plot(np.repeat(x, 3), bars, color=BLUE, alpha=alpha, lw=width, label="±1 deviation")
    peaks = [
        row["maximiser"][each.name]["mean"] if "maximiser" in row else np.nan for row in history
    ]
    axes.plot(x, peaks, color=ORANGE, lw=1.5 if few else 1)
    scale(axes, "y", each, whole=True)
    iterations(axes, x)
