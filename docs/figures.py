"""Draws the manual's pictures from small, seeded studies of the pendulum.

Usage: python docs/figures.py [NAME...] [--runs DIR]
"""

from argparse import ArgumentParser
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from sim2real import Run, Study, plots

PICTURES = Path(__file__).parent / "pictures"
BLUE, ORANGE, GREEN = "#0072B2", "#E69F00", "#009E73"
LABELS = {"mass": "mass (kg)", "length": "length (m)", "action_delay": "action delay (s)"}
TWIN = {"mass": 0.62, "length": 0.36, "action_delay": 0.04}
"""The values that envs/pendulum/env.py hides from the methods."""


def pendulum(method: str, overrides: Mapping[str, Any] | None = None) -> Study:
    """The bundled pendulum study, with seed 0, under another method."""
    return Study.load("pendulum/bayrn", {"method.name": method, **(overrides or {})})


def figure(height: float = 2.8) -> Figure:
    """An empty figure as wide as the manual's text."""
    return Figure((8, height), layout="constrained")


def randomization(runs: Path) -> Figure:
    """Robustness maps of policies that were trained on three fixed distributions."""
    studies = {
        "nominal": pendulum("nominal"),
        # As many generations as the first training and the six rounds of `worst` together.
        "uniform": pendulum("uniform", {"learner.cma.generations": 150 + 6 * 60}),
        "uniform, worst = 0.1": pendulum("uniform", {"method.uniform.worst": 0.1}),
    }
    fig = figure()
    row = fig.subplots(1, 3, sharey=True)
    for k, (axes, (title, study)) in enumerate(zip(row, studies.items(), strict=True)):
        run = study.run(runs / f"fixed-{k}", progress=False)
        grid = study.robustness(run, ["mass", "length"], others={"action_delay": 0.04})
        cells = axes.pcolormesh(*grid.values, grid.returns.T, vmin=0, vmax=230)
        axes.plot(TWIN["mass"], TWIN["length"], "*", color="white", mec="black", ms=13)
        axes.set(title=title, xlabel=LABELS["mass"])
    row[0].set_ylabel(LABELS["length"])
    fig.colorbar(cells, label="return")
    return fig


def searched(runs: Path) -> Run:
    """BayRn's search over three means, with the spread fixed."""
    study = pendulum("bayrn", {"method.bayrn": {"spread": 0.1, "episodes": 1}})
    return study.run(runs / "bayrn", progress=False)


def bayrn(runs: Path) -> Figure:
    """The Gaussian process at the end of the search."""
    return plots.gp_posterior(searched(runs), fig=figure(3.2))


def returns(runs: Path) -> Figure:
    """The returns by iteration, and the verdict."""
    return plots.returns(searched(runs), fig=figure(3.2))


def identified(runs: Path) -> Run:
    """NPDR's inference from one chirp on a twin with a noisy encoder."""
    noisy = {"target.held-out.parameters.angle_noise": 0.003}
    study = pendulum("npdr", {"parameters.damping.range": [0.001, 0.02], **noisy})
    chirp = study.record("chirp", 1, runs / "chirp", amplitude=0.8)
    return study.identify(chirp, folder=runs / "identified")


def windows(runs: Path) -> Figure:
    """Recorded windows beside their replays."""
    fig = plots.windows(identified(runs), fig=figure(4.2))
    for axes in fig.axes:  # every title would name the one recording
        axes.set_title("", loc="left")
    return fig


def inference(runs: Path) -> Figure:
    """The posterior after each of the first three rounds."""
    run, fig = identified(runs), figure()
    row = fig.subplots(1, 3, sharex=True, sharey=True)
    for r, axes in enumerate(row):
        samples = run.space.named(run.posteriors[f"logs/round-{r}"].sample(1000, 0))
        axes.plot(samples["mass"], samples["length"], ".", color=BLUE, ms=3, alpha=0.3, mew=0)
        axes.plot(TWIN["mass"], TWIN["length"], "*", color=ORANGE, mec="black", ms=13)
        axes.set(title=f"round {r}", xlabel=LABELS["mass"])
    row[0].set_ylabel(LABELS["length"])
    return fig


def simopt(runs: Path) -> Figure:
    """SimOpt's Gaussian by iteration, beside the twin's values."""
    run = pendulum("simopt").run(runs / "simopt", progress=False)
    fig = figure()
    for axes, name in zip(fig.subplots(1, 3), TWIN, strict=True):
        band(axes, run, name)
        axes.axhline(TWIN[name], color=ORANGE, ls="--", label="twin")
    fig.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return fig


def curricula(runs: Path) -> Figure:
    """How each curriculum widens the pendulum's length, and the performance that allows it."""
    wide: dict[str, Any] = {"parameters.length.range": [0.1, 0.8], "learner.cma.attempts": 1}
    wide |= {"method.sprl.bound": 150, "method.doraemon": {"bound": 150, "success_rate": 0.7}}
    fig = figure(4.4)
    columns = fig.subplots(2, 2, sharex=True).T
    measures = {"sprl": "mean return", "doraemon": "success rate"}
    for (above, below), (method, measure) in zip(columns, measures.items(), strict=True):
        run = pendulum(method, wide).run(runs / method, progress=False)
        band(above, run, "length")
        above.set(title=method.upper(), xlabel="")
        below.plot(run.history["performance"], ".-", color=GREEN)
        below.plot(run.history["performance_bound"], ":", color="black", label="bound")
        below.set(xlabel="iteration", ylabel=measure)
        below.legend()
    return fig


def band(axes: Axes, run: Run, name: str) -> None:
    """Draw the estimate and the central 90% of one parameter by iteration, over its range."""
    rows = [row["parameters"][name] for row in run.summary["history"]]
    low, estimate, high = ([row[key] for row in rows] for key in ("low", "estimate", "high"))
    axes.fill_between(range(len(rows)), low, high, color=BLUE, alpha=0.25, lw=0)
    axes.plot(estimate, ".-", color=BLUE, label="estimate, central 90%")
    axes.set(xlabel="iteration", ylabel=LABELS[name])
    axes.set_ylim(run.space[name].low, run.space[name].high)
    axes.locator_params("x", integer=True)


def main() -> None:
    """Draw the named pictures, or all of them."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: all but `walk`, the README's")
    parser.add_argument("--runs", type=Path, help="keep the runs here, to redraw without training")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        for draw in (randomization, bayrn, returns, windows, inference, simopt, curricula):
            if draw.__name__ in (arguments.names or [draw.__name__]):
                file = PICTURES / f"{draw.__name__}.png"
                draw(arguments.runs or Path(scratch)).savefig(file, dpi=130)
                Image.open(file).convert("RGB").quantize(128).save(file, optimize=True)
                print(file)
        if "walk" in arguments.names:  # it takes minutes
            study = Study.load("quadruped/npdr", {"seed": 1, "learner.ppo.warm_steps": 1_500_000})
            run = study.run((arguments.runs or Path(scratch)) / "walk")
            plots.animation(run, PICTURES.with_name("walk.gif"))


if __name__ == "__main__":
    main()
