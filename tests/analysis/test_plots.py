import subprocess
import sys

import pytest
from helpers import FIXTURES

from sim2real import InputError, plots


def test_the_candidates_plot_shows_the_history(finished):
    scores, mass, slope = plots.candidates(finished).axes
    lines = {line.get_label(): line.get_ydata() for line in scores.lines}
    assert list(lines["candidate"]) == finished.history["score"].tolist()
    assert lines["verdict: final policy"][0] == finished.summary["policy"]["mean"]
    assert list(slope.lines[0].get_ydata()) == finished.history["candidate.slope.mean"].tolist()
    assert (mass.get_title("left"), mass.get_yscale()) == ("mass (kg)", "log")


def test_each_slice_of_the_gp_peaks_at_the_maximiser(finished):
    figure, history = plots.gp_posterior(finished), finished.history
    assert len(figure.axes) == 4
    assert figure._repr_png_().startswith(b"\x89PNG")
    for axes in figure.axes:
        assert max(axes.lines[0].get_ydata()) == pytest.approx(
            history["predicted"].iloc[-1], rel=0.01
        )
    with pytest.raises(InputError, match="from 2 to 4"):
        plots.gp_posterior(finished, iteration=0)


def test_a_run_stores_the_units_of_its_signals(finished, reach):
    titles = [axes.get_title("left") for axes in plots.episodes(finished).axes]
    assert {f"{each.name} ({each.unit})" for each in [*reach.states, *reach.actions]} < set(titles)


def test_reading_and_plotting_a_run_imports_no_simulator(finished):
    code = """
import sys, sim2real
from sim2real import plots
drawn = set()
for folder in sys.argv[1:]:
    run = sim2real.open_run(folder)
    run.summary, run.history, run.episodes
    for name in set(plots.__all__) - drawn - {"Animation"}:
        try:
            getattr(plots, name)(run)
            drawn.add(name)
        except sim2real.InputError:
            pass
sim2real.open_run(sys.argv[1]).policy([0, 0, 0])
heavy = {"torch", "llvmlite", "mujoco", "gymnasium", "sim2real.simulators"}
print((heavy | {"matplotlib.pyplot"}) & set(sys.modules), sorted(set(plots.__all__) - drawn))
"""
    comparison = FIXTURES / "compare-format-1"
    folders = [
        finished.folder,
        FIXTURES / "identify-format-1",
        comparison,
        *comparison.glob("*-seed*"),
    ]
    printed = subprocess.check_output(
        [sys.executable, "-c", code, *folders], text=True, timeout=120
    )
    assert printed == "set() ['Animation', 'replays', 'reward_terms', 'robustness']\n"
