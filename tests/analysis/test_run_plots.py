from dataclasses import replace
from itertools import combinations

import matplotlib
import numpy as np
import pytest
from analysis.made_up import MadeUp, swing
from helpers import FIXTURES
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from sim2real import Episode, InputError, load_env, open_run, plots


@pytest.fixture(scope="module")
def pendulum():
    return load_env("pendulum")


@pytest.fixture(scope="module")
def searched(tmp_path_factory, pendulum):
    return (
        MadeUp(tmp_path_factory.mktemp("made"), pendulum).search(8, withheld=[0, 3]).verdict().run
    )


def drawn(axes):
    return {line.get_label(): line.get_xydata() for line in axes.lines}


@pytest.mark.parametrize("name", sorted(set(plots.__all__) - {"Animation"}))
def test_an_empty_run_is_refused_with_a_reason(tmp_path, pendulum, name):
    with pytest.raises(InputError, match=r"has no|has fitted no|this plot"):
        getattr(plots, name)(MadeUp(tmp_path, pendulum).run)


def test_returns_show_the_search_and_the_verdict(searched):
    search, verdict = plots.returns(searched).axes
    lines, history = drawn(search), searched.history
    np.testing.assert_array_equal(lines["score on the target"][:, 1], history["score"])
    assert lines["simulated, withheld"][:, 0].tolist() == [0, 3]
    scores = [line.get_ydata() for line in verdict.lines if line.get_marker() == "."]
    assert np.array(scores) == pytest.approx(np.array([[6, 4, 2], [58, 62, 60]]))
    assert verdict.get_xticklabels()[1].get_text() == "final policy\n3 of 3 succeed"


def test_a_search_with_withheld_policies_plots(searched, tmp_path, pendulum):
    best = drawn(plots.candidates(searched).axes[0])["best so far"]
    assert best[-1, 1] == searched.history["score"].max()
    assert len(plots.gp_posterior(searched).axes[0].collections[1].get_offsets()) == 6
    untried = MadeUp(tmp_path, pendulum, 1).search(2, withheld=[0, 1]).run
    assert list(drawn(plots.candidates(untried).axes[0])) == [
        "simulated, withheld",
        "GP's maximiser",
    ]
    assert len(plots.gp_posterior(untried).axes[0].collections) == 1  # the band, and no candidates
    assert plots.returns(untried)._repr_png_().startswith(b"\x89PNG")


def test_learning_curves_are_named_when_few_and_ordered_when_many(searched):
    old = open_run(FIXTURES / "run-format-1")
    lines = drawn(plots.learning_curves(old).axes[0])
    assert lines["nominal policy"][:, 1] == pytest.approx(old.result("baseline/train")["curve"])
    assert lines["iter-1"][:, 1] == pytest.approx(old.result("iter-1/train")["curve"])
    curves = plots.learning_curves(searched).axes[0].collections[0].get_segments()
    assert len(curves) == 8
    assert curves[-1][:, 1] == pytest.approx(searched.result("iter-7/train")["curve"])


def test_a_plot_keeps_to_the_axes_or_the_figure_that_it_is_given(searched):
    before, fig = dict(matplotlib.rcParams), Figure(layout="constrained")
    left, right = fig.subplots(1, 2)
    assert plots.returns(searched, ax=left) is fig
    assert (fig.axes, fig.legends, list(right.lines)) == ([left, right], [], [])
    assert left.get_legend()
    own = Figure(figsize=(9, 7), layout="constrained")
    assert plots.episodes(searched, fig=own) is own and len(own.axes) == 4
    FigureCanvasAgg(own).draw()
    assert dict(matplotlib.rcParams) == before
    with pytest.raises(InputError, match="not both"):
        plots.learning_curves(searched, fig=fig, ax=right)


def test_episodes_pair_the_median_of_the_verdict_with_the_same_draw(searched):
    made = plots.episodes(searched).axes
    titles = ["angle (rad)", "velocity (rad/s)", "torque (N m)", "reward (per step)"]
    assert [axes.get_title("left") for axes in made] == titles
    lines = drawn(made[0])
    assert lines["final policy: return 60"][-1, 1] == pytest.approx(3)
    assert lines["nominal policy: return 2"][-1, 1] == pytest.approx(0.1)
    with pytest.raises(InputError, match="Did you mean 'iter-1/episode-0'"):
        plots.episodes(searched, "iter-1/episode")
    with pytest.raises(InputError, match="unknown column 'angel'"):
        plots.episodes(searched, columns=["angel"])


def test_a_run_from_before_units_were_stored_plots():
    old = open_run(FIXTURES / "run-format-1")
    columns = list(old.episodes["baseline/episode-0"].columns)[1:]
    assert [axes.get_title("left").split()[0] for axes in plots.episodes(old).axes] == columns


def test_episodes_of_a_robot_may_be_broken_bare_or_damaged(tmp_path, pendulum):
    made, whole = MadeUp(tmp_path, pendulum).report(), swing(pendulum, 1)
    clocks = dict.fromkeys(["wall_time", "own_time"], whole.columns["time"])
    attempts = [replace(whole, outcome="broken", columns=whole.columns | clocks), Episode(3), whole]
    for k, episode in enumerate(attempts):
        made.step(f"iter-0/episode-{k}", episode, "target_episodes")
    (tmp_path / "episodes/iter-0/episode-2.npz").write_bytes(b"PK")
    fig = plots.episodes(made.run)
    assert len(fig.axes) == 4
    assert list(drawn(fig.axes[0])) == ["iter-0/episode-0: return 20, broken"]
    with pytest.raises(InputError, match="episode-1 has no recorded signals"):
        plots.episodes(made.run, ["iter-0/episode-1"])


def test_a_posterior_shows_before_its_inference_has_ended(tmp_path, pendulum):
    run = MadeUp(tmp_path, pendulum, 1).inference(1).run
    (tmp_path / "journal/iter-0/findings.json").unlink()
    assert plots.posterior(run).axes[0].patches[0].get_data().values.sum() > 990


def test_twenty_parameters_have_a_panel_each_and_no_text_overlaps(tmp_path, pendulum):
    run = MadeUp(tmp_path, pendulum, 20).inference(1, 1).run
    fig = plots.posterior(run)
    assert [axes.get_title("left") for axes in fig.axes[:20:4]] == [
        f"cost $x^${k or ''} (kg)" for k in range(5)
    ]
    renderer = FigureCanvasAgg(fig).get_renderer()
    boxes = [each.get_tightbbox(renderer) for each in [*fig.axes, *fig.legends]]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(fig.bbox.contains(*box.min) and fig.bbox.contains(*box.max) for box in boxes)
