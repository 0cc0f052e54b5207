"""A posterior's samples, alone and in pairs."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from sim2real.analysis.style import (
    BLUE,
    ORANGE,
    RED,
    Block,
    figure,
    labelled,
    legend,
    panels,
    scale,
    tidy,
)
from sim2real.domain import Range, Samples
from sim2real.domain.space import Array
from sim2real.errors import require, unknown
from sim2real.runs import Run

MOST_PAIRED = 20
PAIRED_BY_DEFAULT = 6

_DENSITY = LinearSegmentedColormap.from_list("density", ["white", BLUE])


def posterior(
    run: Run,
    parameters: Sequence[str] | None = None,
    step: str | None = None,
    fig: Figure | None = None,
) -> Figure:
    """Every pair of `parameters`, with the nominal values and the estimate marked.

    With more than six and none named, it shows each alone, and the most correlated pairs.
    By default it is the latest posterior; `step` is a key of `run.posteriors`. A slanted streak
    means that the data fixes a combination of the two better than either.
    """
    rounds = run.posteriors
    require(rounds, f"{run.folder} has no posterior. Only npdr and bayessim give one.")
    require(step is None or step in rounds, unknown("step", str(step), rounds))
    ended = step is None and run.findings_step
    samples = run.posterior() if ended else rounds[step or list(rounds)[-1]]
    names = [parameters] if isinstance(parameters, str) else parameters
    ranges = [samples.space[name] for name in names or samples.space.names]
    cloud = _Cloud.of(samples, run.provenance.get("nominal", {}))
    if names or len(ranges) <= PAIRED_BY_DEFAULT:
        require(len(ranges) <= MOST_PAIRED, f"choose at most {MOST_PAIRED} with parameters=[...].")
        fig = _corner(cloud, ranges, fig)
    else:
        fig = _overview(cloud, ranges, fig)
    legend(fig)
    return fig


@dataclass(frozen=True)
class _Cloud:
    values: Mapping[str, Any]
    estimate: Mapping[str, Any]
    nominal: Mapping[str, float]

    @classmethod
    def of(cls, samples: Samples, nominal: Mapping[str, float]) -> "_Cloud":
        space = samples.space
        known = {name: nominal.get(name, np.nan) for name in space.names}
        return cls(space.named(samples.values), space.named(samples.center), known)

    def bins(self, each: Range) -> Array:
        """Around the samples and the nominal value, as a posterior can be a speck in its range."""
        ends = np.quantile(self.values[each.name], [0.001, 0.999])
        ends = np.append(ends, np.clip(self.nominal[each.name], each.low, each.high))
        ends = ends[np.isfinite(ends)]
        if each.scale == "integer":
            return np.arange(min(ends) - 0.5, max(ends) + 1)
        unit = each.to_unit(ends)
        margin = 0.08 * np.ptp(unit) + 1e-4
        return each.from_unit(
            np.linspace(max(unit.min() - margin, 0), min(unit.max() + margin, 1), 41)
        )

    def alone(self, axes: Axes, x: Range) -> None:
        counts, edges = np.histogram(self.values[x.name], self.bins(x))
        axes.stairs(counts, edges, fill=True, color=BLUE, alpha=0.6, label="posterior")
        axes.axvline(self.nominal[x.name], color=RED, ls="--", label="nominal")
        axes.axvline(float(self.estimate[x.name]), color=ORANGE, lw=1, label="estimate")
        axes.set_yticks([])
        scale(axes, "x", x)

    def paired(self, axes: Axes, x: Range, y: Range) -> None:
        across, up = self.bins(x), self.bins(y)
        counts = np.histogram2d(self.values[y.name], self.values[x.name], [up, across])[0]
        axes.pcolormesh(across, up, np.sqrt(counts), cmap=_DENSITY, rasterized=True)
        axes.plot(self.nominal[x.name], self.nominal[y.name], "x", color=RED, clip_on=False)
        axes.plot(self.estimate[x.name], self.estimate[y.name], "o", color=ORANGE, ms=4)
        scale(axes, "x", x)
        scale(axes, "y", y)


def _corner(cloud: _Cloud, ranges: Sequence[Range], given: Figure | None) -> Figure:
    size = len(ranges)
    side = max(5.5, 1.3 * size + 1.7)
    fig = figure(given, side, side, "none")
    edges: dict[str, Any] = {"left": 1.3 / side, "bottom": 1.5 / side, "wspace": 0.1, "hspace": 0.1}
    edges |= {"right": 1 - 0.2 / side, "top": 1 - 0.2 / side}
    grid = fig.add_gridspec(size, size, **({} if fig.figure.get_layout_engine() else edges))
    for (row, y), (column, x) in product(enumerate(ranges), repeat=2):
        if column > row:
            continue
        axes = fig.add_subplot(grid[row, column])
        if row == column:
            cloud.alone(axes, x)
        else:
            cloud.paired(axes, x, y)
        bottom, left = row == size - 1, column == 0 < row
        tidy(axes)
        axes.set_xlabel(_stacked(x) * bottom, fontsize=8, parse_math=False)
        axes.set_ylabel(_stacked(y) * left, fontsize=8, parse_math=False)
        axes.tick_params(labelbottom=bottom, labelleft=left, labelsize=7)
        axes.tick_params("x", rotation=45)
    fig.align_labels()
    return fig


def _overview(cloud: _Cloud, ranges: Sequence[Range], given: Figure | None) -> Figure:
    ranks = np.argsort(np.argsort([cloud.values[each.name] for each in ranges]))
    spread = [np.ptp(cloud.values[each.name]) > 0 for each in ranges]
    correlation = np.corrcoef(ranks) * np.outer(spread, spread)
    pairs = sorted(combinations(range(len(ranges)), 2), key=lambda pair: -abs(correlation[pair]))
    title = "The posterior of each parameter, and the three most correlated pairs"
    fig, (singles, doubles) = panels(given, Block.of(len(ranges)), Block(3, 3, 2), title=title)
    for axes, each in zip(singles, ranges, strict=True):
        cloud.alone(axes, each)
        tidy(axes, labelled(each))
    for axes, (i, j) in zip(doubles, pairs, strict=False):
        cloud.paired(axes, ranges[i], ranges[j])
        # Beside the axis, a label would run into the panel before it.
        tidy(axes, f"↑ {labelled(ranges[j])}", f"{labelled(ranges[i])} →")
        text = f"rank correlation {correlation[i, j]:.2f}"
        axes.text(0.03, 0.97, text, transform=axes.transAxes, va="top", fontsize=8)
    return fig


def _stacked(each: Range) -> str:
    pieces = textwrap.wrap(
        re.sub(r"[._]", r"\g<0>\t", each.name), 20, expand_tabs=False, replace_whitespace=False
    )
    return "\n".join(
        [*(piece.replace("\t", "") for piece in pieces), *[f"({each.unit})"] * bool(each.unit)]
    )
