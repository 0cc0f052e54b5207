"""How a method moved its distribution, and for a curriculum, the bounds that it moved within."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sim2real.analysis.style import BLUE, GREEN, GREY, ORANGE, RED, figure, labelled, legend, tidy
from sim2real.errors import require
from sim2real.runs import Run


def distributions(run: Run, fig: Figure | None = None) -> Figure:
    """Each parameter's estimate and central 90% by iteration.

    For SPRL and DORAEMON it adds the performance and the KL steps, each against its bound.
    """
    summary, space, nominal = run.summary, run.space, run.provenance.get("nominal", {})
    history = [row for row in summary["history"] if "parameters" in row]
    require(
        history,
        f"{run.folder} has no distribution by iteration. That takes an iteration of sprl, "
        "doraemon, simopt or an inferring method; for bayrn, use `candidates`.",
    )
    top, columns = int("kl" in history[0]), min(len(space), 2 if len(space) <= 4 else 4)
    rows = -(-len(space) // columns)
    fig = figure(fig, 1 + 2.6 * top + 1.9 * rows)
    grid = fig.add_gridspec(top + rows, columns, height_ratios=[1.4] * top + [1] * rows)
    x = [row["iteration"] for row in history]
    if top:
        cells = grid[0, :].subgridspec(1, 3)
        panels = [fig.add_subplot(cells[k]) for k in range(3)]
        _bounds(panels, x, history, summary["method"] == "doraemon")
    for index, each in enumerate(space):
        axes = fig.add_subplot(grid[top + index // columns, index % columns])
        low, middle, high = (
            [row["parameters"][each.name][key] for row in history]
            for key in ("low", "estimate", "high")
        )
        axes.vlines(x, low, high, color=BLUE, alpha=0.35, lw=4, label="central 90%")
        axes.plot(x, middle, ".-", color=BLUE, label="estimate")
        if each.low <= nominal.get(each.name, np.nan) <= each.high:
            axes.axhline(nominal[each.name], color=GREY, ls=":", label="nominal")
        axes.set_yscale("log" if each.scale == "log" else "linear")
        axes.update_datalim([(x[0], each.low), (x[0], each.high)])
        axes.autoscale_view()
        tidy(axes, labelled(each), "iteration")
    for axes in fig.axes:
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    legend(fig)
    return fig


def _bounds(panels: list[Axes], x: list[int], history: list[dict[str, Any]], rate: bool) -> None:
    def column(key: str) -> list[float]:
        return [row[key] for row in history]

    performance, step, distance = panels
    performance.plot(x, column("performance"), ".-", color=GREEN, label="measured")
    expected = column("expected")[:-1]
    performance.plot(x[1:], expected, "x", color=ORANGE, label="expected before training")
    performance.plot(x, column("performance_bound"), "--", color=RED, label="bound")
    tidy(performance, "Success rate" if rate else "Mean return", "iteration")
    step.bar(x, column("kl"), color=GREEN)
    step.plot(x, column("kl_bound"), "--", color=RED)
    tidy(step, "KL to the next distribution (nats)", "iteration")
    distance.plot(x, column("goal_kl"), ".-", color=GREEN)
    distance.set_ylim(bottom=0)
    tidy(distance, "KL to the goal (nats)", "iteration")
