"""How a method moved its distribution, and for a curriculum, the bounds that it moved within."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sim2real.analysis.style import (
    BLUE,
    GREEN,
    ORANGE,
    RED,
    Block,
    iterations,
    labelled,
    legend,
    panels,
    scale,
    tidy,
)
from sim2real.errors import require
from sim2real.runs import Run
from sim2real.runs.reader import read_progress


def distributions(run: Run, fig: Figure | None = None) -> Figure:
    """Each parameter's estimate and central 90% by iteration.

    For SPRL and DORAEMON it adds the performance and the KL steps, each against its bound.
    """
    space, manifest = run.space, run.provenance
    nominal, method = manifest.get("nominal", {}), manifest["study"]["method"]["name"]
    history = [row for row in read_progress(run.folder)["history"] if "parameters" in row]
    require(
        history,
        f"{run.folder} has no distribution by iteration. That takes an iteration of sprl, "
        "doraemon, simopt or an inferring method; for bayrn, use `candidates`.",
    )
    top, block = "kl" in history[0], Block.of(len(space))
    fig, made = panels(fig, *[Block(3, 3, 1.9)] * top, block)
    x = [row["iteration"] for row in history]
    if top:
        _bounds(made[0], x, history, method == "doraemon")
    for index, (axes, each) in enumerate(zip(made[-1], space, strict=True)):
        low, middle, high = (
            [row["parameters"][each.name][key] for row in history]
            for key in ("low", "estimate", "high")
        )
        axes.vlines(
            x, low, high, color=BLUE, alpha=0.35, lw=min(4, 80 / len(x)), label="central 90%"
        )
        axes.plot(x, middle, ".-", color=BLUE, ms=6 if len(x) < 30 else 0, label="estimate")
        if each.low <= nominal.get(each.name, np.nan) <= each.high:
            axes.axhline(nominal[each.name], color=RED, ls="--", label="nominal")
        scale(axes, "y", each, whole=True)
        tidy(axes, labelled(each), "iteration" * block.lowest(index))
    for axes in (axes for row in made for axes in row):
        iterations(axes, x)
    legend(fig)
    return fig


def _bounds(made: list[Axes], x: list[int], history: list[dict[str, Any]], rate: bool) -> None:
    def column(key: str) -> list[float]:
        return [row[key] for row in history]

    performance, step, distance = made
    performance.plot(x, column("performance"), ".-", color=GREEN, label="measured")
    expected = column("expected")[:-1]
    performance.plot(x[1:], expected, "x", color=ORANGE, label="expected before training")
    performance.plot(x, column("performance_bound"), ":", color="black", label="bound")
    tidy(performance, "Success rate" if rate else "Mean return", "iteration")
    step.bar(x, column("kl"), color=GREEN)
    step.plot(x, column("kl_bound"), ":", color="black")
    tidy(step, "KL to the next distribution (nats)", "iteration")
    distance.plot(x, column("goal_kl"), ".-", color=GREEN)
    distance.set_ylim(bottom=0)
    tidy(distance, "KL to the goal (nats)", "iteration")
