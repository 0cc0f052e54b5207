"""What policies earned: by iteration, in the verdict, and while they trained."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sim2real.analysis.stored import Stored, column
from sim2real.analysis.style import (
    BLUE,
    COLOURS,
    GREY,
    RED,
    ROLES,
    figure,
    finish,
    iterations,
    legend,
    single,
    tidy,
)
from sim2real.errors import require
from sim2real.runs import Run

NAMED_CURVES = [colour for colour in COLOURS[:7] if colour != RED]


def returns(run: Run, fig: Figure | None = None, ax: Axes | None = None) -> Figure:
    """Returns on the target and in simulation by iteration, and beside them the verdict.

    In an `ax`, the verdict is only its means, as lines.
    """
    stored = Stored(run)
    progress, history = stored.progress, stored.progress["history"]
    scored = any(np.isfinite(column(history, key)).any() for key in ("score", "simulated_return"))
    require(
        scored or progress["policy"],
        f"{run.folder} has no returns by iteration. That takes an iteration of `run` or `record`.",
    )
    if ax is not None or not progress["policy"]:
        axes = single(fig, ax, 4)
        by_iteration(axes, progress)
        return finish(axes, ax is not None)
    fig = figure(fig, 4.2)
    search, verdict = fig.subplots(1, 2, sharey=True, width_ratios=[2.6, 1])
    by_iteration(search, progress)
    _verdict(verdict, stored)
    legend(fig)
    return fig


def by_iteration(axes: Axes, progress: dict[str, Any], label: str = "score on the target") -> None:
    history = progress["history"]
    x, scores, simulated = (column(history, k) for k in ("iteration", "score", "simulated_return"))
    size = 6 if len(x) <= 50 else 3.5
    each = [(row["iteration"], value) for row in history for value in row.get("returns", ())]
    if len(each) > len(x):
        axes.plot(
            *np.transpose(each), ".", color=BLUE, ms=size, alpha=0.3, mew=0, label="target episode"
        )
    if np.isfinite(scores).any():
        axes.plot(x, scores, "o", color=BLUE, ms=size, zorder=3, label=label)
    withheld = np.array([row.get("score", 0) is None for row in history], bool)
    if np.isfinite(simulated[~withheld]).any():
        # An inferring method records with one policy, and then trains the next.
        later = {"parameters", "returns"} <= history[-1].keys()
        text = "next policy, simulated" if later else "in simulation"
        axes.plot(x[~withheld], simulated[~withheld], "x", color=GREY, ms=size, label=text)
    if withheld.any():
        style: dict[str, Any] = {"color": "black", "mfc": "none", "ms": size}
        axes.plot(x[withheld], simulated[withheld], "v", **style, label="simulated, withheld")
    for role, (text, colour, dashes) in ROLES.items():
        if progress[role]:
            axes.axhline(
                progress[role]["mean"], color=colour, ls=dashes, lw=1.2, label=f"verdict: {text}"
            )
    iterations(axes, list(x) or [0])
    tidy(axes, "Returns by iteration", "iteration", "return")


def _verdict(axes: Axes, stored: Stored) -> None:
    labels = []
    for place, (role, episodes) in enumerate(stored.verdict().items()):
        found, (label, colour, _) = stored.progress[role], ROLES[role]
        reach = None if found["low"] is None else found["high"] - found["mean"]
        axes.errorbar(place - 0.15, found["mean"], reach, color=colour, marker="D", capsize=4)
        scores = [episode.score for episode in episodes.values()]
        axes.plot(place + np.linspace(0.05, 0.3, len(scores)), scores, ".", color=colour, alpha=0.5)
        count = f"\n{found['successes']} of {found['episodes']} succeed"
        labels.append(label + count * (found["successes"] is not None))
    axes.set_xticks(range(len(labels)), labels)
    axes.set_xlim(-0.55, len(labels) - 0.45)
    tidy(axes, "Verdict, with 95% intervals")


def learning_curves(run: Run, fig: Figure | None = None, ax: Axes | None = None) -> Figure:
    """The simulated return during each training. Many trainings are coloured by their order."""
    stored = Stored(run)
    curves = {
        name.removesuffix("/train"): np.column_stack([np.arange(len(curve)) + 1, curve])
        for name, curve in stored.readable(stored.steps("training"), "curve")
        if len(curve)
    }
    require(curves, f"{run.folder} has no finished training with a learning curve.")
    axes, longest = single(fig, ax, 4), max(map(len, curves.values()))
    nominal = curves.pop("baseline", None)
    if len(curves) <= len(NAMED_CURVES):
        for (name, curve), colour in zip(curves.items(), NAMED_CURVES, strict=False):
            axes.plot(*curve.T, ".-", color=colour, lw=1.2, markevery=[-1], label=name)
    else:
        order, width = np.arange(len(curves)) + 1, 1 if len(curves) <= 40 else 0.5
        lines = LineCollection(list(curves.values()), array=order, cmap="viridis", lw=width)
        axes.add_collection(lines)
        # Dots show where each one stopped, and a training of one update at all.
        x, y = np.transpose([curve[-1] for curve in curves.values()])
        axes.scatter(x, y, 8, order, cmap="viridis")
        ticks = MaxNLocator(integer=True)
        axes.figure.colorbar(lines, ax=axes, label="training, in order", ticks=ticks, pad=0.02)
    if nominal is not None:
        label, colour, dashes = ROLES["baseline"]
        axes.plot(*nominal.T, color=colour, ls=dashes, marker=".", markevery=[-1], label=label)
    iterations(axes, [1, longest])
    tidy(axes, "Learning curves", "update of the learner", "simulated return, with exploration")
    return finish(axes, ax is not None)
