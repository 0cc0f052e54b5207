"""What an inference found: how its posterior narrowed, and what it predicts."""

from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sim2real.analysis.style import (
    BLUE,
    GREY,
    RED,
    Block,
    labelled,
    legend,
    panels,
    scale,
    tidy,
    with_unit,
)
from sim2real.domain.space import Array
from sim2real.errors import require
from sim2real.runs import Run
from sim2real.runs.reader import read_progress


def marginals(run: Run, fig: Figure | None = None) -> Figure:
    """Each parameter's central 90% over its whole range, by iteration and round."""
    space, nominal = run.space, run.provenance.get("nominal", {})
    levels = {
        name: np.quantile(np.asarray(each.values), [0.05, 0.5, 0.95], axis=0)
        for name, each in run.posteriors.items()
    } or {
        f"iter-{row['iteration']}/": np.array(
            [
                [row["parameters"][n][key] for n in space.names]
                for key in ("low", "estimate", "high")
            ]
        )
        for row in read_progress(run.folder)["history"]
        if "parameters" in row
    }
    require(levels, f"{run.folder} has no posterior, and no iteration that moved a distribution.")
    groups = [name.partition("/")[0].removeprefix("iter-") for name in levels]
    names, by_round = list(dict.fromkeys(groups)), "round-" in next(iter(levels))
    x = np.arange(len(groups)) + by_round * np.array([names.index(group) for group in groups])
    ticks = {name: x[np.array(groups) == name].mean() for name in names}
    xlabel = "iteration, and its rounds" if by_round else "iteration"
    if names == ["logs"]:
        ticks, xlabel = {str(r): r for r in x}, "round"
    shown = list(ticks)[:: len(ticks) // 7 + 1]

    block = Block.of(len(space))
    fig, (made,) = panels(fig, block)
    for index, (axes, each) in enumerate(zip(made, space, strict=True)):
        low, middle, high = np.array(list(levels.values()))[..., index].T
        axes.axhspan(each.low, each.high, color=GREY, alpha=0.1, lw=0, label="range")
        axes.vlines(
            x, low, high, color=BLUE, lw=3 if len(x) < 30 else 1, alpha=0.5, label="central 90%"
        )
        axes.plot(x, middle, "o", color=BLUE, ms=4 if len(x) < 30 else 2, label="centre")
        axes.axhline(nominal.get(each.name, np.nan), color=RED, ls="--", label="nominal")
        axes.set_xticks([ticks[name] for name in shown], shown)
        axes.set_xlim(-0.7, x[-1] + 0.7)
        scale(axes, "y", each)
        tidy(axes, labelled(each), xlabel * block.lowest(index))
    legend(fig)
    return fig


def windows(run: Run, validation: bool = False, fig: Figure | None = None) -> Figure:
    """Recorded windows against their replays. The band shows the parameters' uncertainty alone."""
    fitted = run.findings_step
    require(fitted, f"{run.folder} has fitted no windows. It takes an inference or `identify`.")
    step = read_progress(run.folder).get("validation_step") if validation else fitted
    require(step, f"{run.folder} has no validation logs. Give `identify` some with --validate.")
    preview = run.result(str(step))["preview"]
    curves, states = preview["curves"], preview["states"]
    count = min(curves.shape[1], 12 if len(states) == 1 else 8 if len(states) == 2 else 4)
    chosen = np.linspace(0, curves.shape[1] - 1, count).round().astype(int)
    columns = min(count, 4)
    block = Block(-(-count // columns) * len(states) * columns, columns, 1.2)
    fig, (made,) = panels(fig, block)
    for (place, window), (index, (name, unit)) in product(enumerate(chosen), enumerate(states)):
        axes = made[(place // columns * len(states) + index) * columns + place % columns]
        time = preview["times"][window] + np.arange(curves.shape[2]) / preview["rate"]
        _window(axes, time, curves[:, window, :, index])
        source = preview["sources"][window]
        tidy(
            axes,
            (source if len(source) < 25 else f"…{source[-23:]}") * (index == 0),
            "time (s)" * (index == len(states) - 1 and place >= count - columns),
            with_unit(name, unit) * (place % columns == 0),
        )
    for axes in made:
        if not axes.lines:
            axes.remove()
    legend(fig)
    return fig


def _window(axes: Axes, time: Array, curves: Array) -> None:
    recorded, estimate, nominal, low, high = curves
    axes.plot(time, recorded, color="black", lw=1.8, label="recorded")
    axes.plot(time, estimate, color=BLUE, label="estimate")
    axes.fill_between(time, low, high, color=BLUE, alpha=0.25, lw=0, label="central 90% of samples")
    axes.plot(time, nominal, color=RED, ls="--", lw=1, label="nominal")
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.yaxis.set_major_locator(MaxNLocator(4))
