"""What an inference found: the posterior, how it narrowed, and what it predicts."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sim2real.analysis.style import BLUE, GREY, ORANGE, RED, figure, labelled, legend, tidy
from sim2real.domain import Range
from sim2real.domain.space import Array
from sim2real.errors import require, unknown
from sim2real.runs import Run

MOST_PAIRED = 20

_DENSITY = LinearSegmentedColormap.from_list("density", ["white", BLUE])


def posterior(
    run: Run,
    parameters: Sequence[str] | None = None,
    step: str | None = None,
    fig: Figure | None = None,
) -> Figure:
    """Every pair of `parameters`, with the nominal values and the estimate marked.

    By default it is the latest posterior; `step` is a key of `run.posteriors`. A slanted streak
    means that the data fixes a combination of the two better than either.
    """
    rounds = run.posteriors
    require(rounds, f"{run.folder} has no posterior. Only npdr and bayessim give one.")
    require(step is None or step in rounds, unknown("step", str(step), rounds))
    samples = run.posterior() if step is None else rounds[step]
    ranges = [samples.space[name] for name in parameters or samples.space.names]
    size = len(ranges)
    require(size <= MOST_PAIRED, f"choose at most {MOST_PAIRED} with parameters=[...].")
    values, estimate = samples.space.named(samples.values), samples.space.named(samples.center)
    nominal = run.provenance["nominal"]
    bins = {each.name: _bins(each, values[each.name], nominal[each.name]) for each in ranges}

    side = max(4.5, 1.15 * size + 1.5)
    fig = figure(fig, side, side)
    grid = fig.add_gridspec(size, size)
    for (row, y), (column, x) in product(enumerate(ranges), repeat=2):
        if column > row:
            continue
        axes = fig.add_subplot(grid[row, column])
        if row == column:
            axes.hist(values[x.name], list(bins[x.name]), color=BLUE, alpha=0.6, label="posterior")
            axes.axvline(nominal[x.name], color=RED, ls="--", label="nominal")
            axes.axvline(float(estimate[x.name]), color=ORANGE, label="estimate")
        else:
            counts = np.histogram2d(values[y.name], values[x.name], [bins[y.name], bins[x.name]])[0]
            axes.pcolormesh(bins[x.name], bins[y.name], np.sqrt(counts), cmap=_DENSITY)
            axes.plot(nominal[x.name], nominal[y.name], "x", color=RED, clip_on=False)
            axes.plot(estimate[x.name], estimate[y.name], "o", color=ORANGE, ms=4)
            _scale(axes, "y", y)
        _scale(axes, "x", x)
        bottom, left = row == size - 1, column == 0 < row
        tidy(axes, "", _stacked(x) * bottom, _stacked(y) * left)
        axes.tick_params(labelbottom=bottom, labelleft=left, left=row > column, labelsize=7)
        axes.tick_params("x", rotation=45)
        for label in (axes.xaxis.label, axes.yaxis.label):
            label.set_fontsize(8)
    fig.align_labels()
    legend(fig)
    return fig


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
        for row in run.summary["history"]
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
    shown = list(ticks)[:: len(ticks) // 10 + 1]

    columns = min(len(space), 2 if len(space) <= 4 else 4)
    rows = -(-len(space) // columns)
    fig = figure(fig, 0.8 + 2.1 * rows)
    for index, each in enumerate(space):
        axes = fig.add_subplot(rows, columns, index + 1)
        low, middle, high = np.array(list(levels.values()))[..., index].T
        axes.axhspan(each.low, each.high, color=GREY, alpha=0.1, lw=0, label="range")
        axes.vlines(x, low, high, color=BLUE, lw=3, alpha=0.5, label="central 90%")
        axes.plot(x, middle, "o", color=BLUE, ms=4, label="centre")
        axes.axhline(nominal[each.name], color=RED, ls="--", label="nominal")
        axes.set_xticks([ticks[name] for name in shown], shown)
        axes.set_xlim(-0.7, x[-1] + 0.7)
        _scale(axes, "y", each)
        tidy(axes, labelled(each), xlabel * (index >= len(space) - columns))
    legend(fig)
    return fig


def windows(run: Run, validation: bool = False, fig: Figure | None = None) -> Figure:
    """Recorded windows against their replays. The band shows the parameters' uncertainty alone."""
    fitted = run.findings_step
    require(fitted, f"{run.folder} has fitted no windows. It takes an inference or `identify`.")
    step = run.summary.get("validation_step") if validation else fitted
    require(step, f"{run.folder} has no validation logs. Give `identify` some with --validate.")
    preview = run.result(str(step))["preview"]
    curves, states = preview["curves"], preview["states"]
    count = min(curves.shape[1], 12 if len(states) == 1 else 8 if len(states) == 2 else 4)
    chosen = np.linspace(0, curves.shape[1] - 1, count).round().astype(int)
    columns = min(count, 4)
    rows = -(-count // columns) * len(states)
    fig = figure(fig, 0.8 + 1.8 * rows)
    for (place, window), (index, (name, unit)) in product(enumerate(chosen), enumerate(states)):
        row = place // columns * len(states) + index
        axes = fig.add_subplot(rows, columns, row * columns + place % columns + 1)
        time = preview["times"][window] + np.arange(curves.shape[2]) / preview["rate"]
        _window(axes, time, curves[:, window, :, index])
        source = preview["sources"][window]
        tidy(
            axes,
            (source if len(source) < 25 else f"…{source[-23:]}") * (index == 0),
            "time (s)" * (index == len(states) - 1),
            (f"{name} ({unit})" if unit else name) * (place % columns == 0),
        )
    legend(fig)
    return fig


def _window(axes: Axes, time: Array, curves: Array) -> None:
    recorded, estimate, nominal, low, high = curves
    axes.plot(time, recorded, color="black", lw=1.8, label="recorded")
    axes.plot(time, estimate, color=BLUE, label="estimate")
    axes.fill_between(time, low, high, color=BLUE, alpha=0.25, lw=0, label="central 90% of samples")
    axes.plot(time, nominal, color=RED, ls="--", lw=1, label="nominal")
    axes.xaxis.set_major_locator(MaxNLocator(4))


def _bins(each: Range, values: Array, nominal: float) -> Array:
    """Around the samples and the nominal value, since a posterior can be a speck in its range."""
    ends = [*np.quantile(values, [0.001, 0.999]), np.clip(nominal, each.low, each.high)]
    unit = each.to_unit(ends)
    margin = 0.08 * np.ptp(unit) + 1e-4
    if each.scale == "integer":
        return np.arange(min(ends) - 0.5, max(ends) + 1)
    return each.from_unit(np.linspace(max(unit.min() - margin, 0), min(unit.max() + margin, 1), 41))


def _scale(axes: Axes, which: str, each: Range) -> None:
    axis: Any = getattr(axes, f"{which}axis")
    low, high = axis.get_view_interval()
    if each.scale == "log" and high > 10 * max(low, each.low):
        getattr(axes, f"set_{which}scale")("log")
    else:
        axis.set_major_locator(MaxNLocator(3))
        axis.set_major_formatter("{x:.4g}")


def _stacked(each: Range) -> str:
    return f"{each.name}\n({each.unit})" if each.unit else each.name
