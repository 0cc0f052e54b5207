import subprocess
import sys

import pytest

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


def test_reading_and_plotting_a_run_imports_nothing_heavy(finished):
    code = (
        "import sys, sim2real\n"
        "run = sim2real.open_run(sys.argv[1])\n"
        "run.summary, run.history, run.episodes, run.policy([0, 0, 0])\n"
        "sim2real.plots.candidates(run), sim2real.plots.gp_posterior(run)\n"
        "print({'torch', 'numba', 'llvmlite', 'mujoco', 'sim2real.simulators'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code, finished.folder], timeout=120)
        == b"set()\n"
    )
