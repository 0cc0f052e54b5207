import numpy as np
import pytest
from scipy import stats

from sim2real import Episode, InputError
from sim2real.episodes import summarise


def test_intervals_agree_with_scipy():
    scores = [3.0, 9.0, 4.0, 8.0, 7.5]
    summary = summarise([Episode(score, success=score > 5) for score in scores])
    mean = stats.ttest_1samp(scores, 0).confidence_interval()
    rate = stats.binomtest(3, 5).proportion_ci(method="wilson")
    assert (summary["low"], summary["high"]) == pytest.approx(tuple(mean))
    assert (summary["success_low"], summary["success_high"]) == pytest.approx(tuple(rate))


def test_one_bare_score_has_no_interval_and_no_success_rate():
    summary = summarise([Episode(1.0)])
    assert (summary["mean"], summary["low"], summary["successes"]) == (1, None, None)


def test_an_episode_survives_its_file(tmp_path):
    columns = {"header": np.array([0, np.nan]), "file": np.ones(2)}
    Episode(2.5, "failed", np.False_, columns).save(tmp_path / "e.npz")
    loaded = Episode.load(tmp_path / "e.npz")
    assert (loaded.score, loaded.outcome, loaded.success) == (2.5, "failed", False)
    np.testing.assert_equal(
        loaded.to_frame().to_dict("list"), {k: list(v) for k, v in columns.items()}
    )


def test_a_score_must_be_finite():
    with pytest.raises(InputError, match="finite"):
        Episode(np.nan)
