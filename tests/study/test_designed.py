"""`record --policy designed` on each kind of target, and NPDR's option `designed`."""

import io
import json
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES, LAG, Counting

from sim2real import InputError, Study
from sim2real.base import display
from sim2real.cli import main
from sim2real.errors import Aborted
from sim2real.methods import NPDR
from sim2real.runs import progress
from sim2real.study import design
from sim2real.targets.robot import operator

LIMITED = {"safety.limits.position": [-0.3, 0.3]}


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr(design, "GENERATIONS", 6)


def commands(run, k, batch="record"):
    return run.result(f"{batch}/design-{k}")["commands"][:, 0]


def test_a_resumed_recording_plays_its_stored_motions_and_adds_others(
    tmp_path, monkeypatch, capsys
):
    with pytest.raises(KeyboardInterrupt):
        Study.load(LAG, LIMITED, target=Counting(stop_at=0)).record("designed", 1, tmp_path)
    stored = (tmp_path / "arrays/record/design-0.npz").read_bytes()
    with pytest.raises(InputError, match="another set of limits"):
        Study.load(LAG, target=Counting()).record("designed", 1, tmp_path)
    with pytest.raises(InputError, match=r"amplitude was 0\.8"):
        Study.load(LAG, LIMITED, target=Counting()).record("designed", 1, tmp_path, amplitude=0.5)

    monkeypatch.setattr(design, "GENERATIONS", 5)
    monkeypatch.setattr(design, "MOST_MOTIONS", 2)
    run = Study.load(LAG, LIMITED, target=Counting()).record("designed", 3, tmp_path)
    assert (tmp_path / "arrays/record/design-0.npz").read_bytes() == stored
    assert not np.allclose(commands(run, 0), commands(run, 1))
    for k in range(3):
        log = pd.read_csv(tmp_path / f"episode-{k}.csv")
        assert log.request[:600].to_numpy() == pytest.approx(commands(run, k % 2), abs=1e-6)
        assert 0.05 < log.position.abs().max() < 0.3
    widths = run.summary["design"]["widths"]
    assert widths["mass"]["designed"] < 0.6 * widths["mass"]["chirp"]
    assert widths["colour"]["designed"] == pytest.approx(0.9, rel=0.05)  # it has no effect

    capsys.readouterr()  # with nothing left to run, limits may change and nothing is shown
    Study.load(LAG, target=Counting()).record("designed", 3, tmp_path)
    assert "Expected" not in capsys.readouterr().err


def test_a_long_search_says_how_far_it_is(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET", 0)
    Study.load(LAG, LIMITED, target=Counting()).record("designed", 1, tmp_path)
    assert "record/design-0: 50% done, up to" in capsys.readouterr().err


def test_an_operator_sees_the_design_before_the_question(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := io.StringIO())
    monkeypatch.setattr(operator, "_can_ask", lambda: True)
    seen = []

    def refuse(question, patience):
        seen.extend([screen.getvalue(), (tmp_path / "design.png").read_bytes()])
        return "no"

    monkeypatch.setattr(operator, "_ask", refuse)
    study = Study.load(FIXTURES / "servo")
    with pytest.raises(Aborted, match="has not moved"):
        study.record("designed", 1, tmp_path, progress=False)
    assert "chirp" in seen[0] and "\nlag " in seen[0] and "design.png" in seen[0]
    assert seen[1].startswith(b"\x89PNG")
    run = study.record("designed", 1, tmp_path, yes=True)
    (episode,) = run.episodes.values()
    assert episode.outcome == "complete"
    assert episode.columns["goal"][:40] == pytest.approx(commands(run, 0))


def test_the_manual_target_gets_the_commands_and_the_picture(tmp_path, capsys):
    words = ["record", str(LAG), "--policy", "designed", "--amplitude", "0.5", "--json"]
    assert main([*words, "--set", "target.name=manual", "--out", str(tmp_path)]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["state"] == "waiting" and (tmp_path / summary["design"]["picture"]).exists()
    assert "Nothing limits the states" in summary["warnings"][0]
    given = pd.read_csv(tmp_path / "manual/record/given-0.csv")
    assert len(given) == 600 and 3 < given.request.abs().max() <= 5


def test_a_notebook_shows_the_picture_and_that_a_chirp_would_do_better(tmp_path, monkeypatch):
    shown = []
    monkeypatch.setattr(display, "in_notebook", lambda: True)
    monkeypatch.setattr(display.Live, "show", lambda _, plain, html: shown.append(html))
    Study.load(LAG, {"target.name": "manual"}).record("designed", 1, tmp_path, amplitude=0.01)
    assert "data:image/png" in shown[0] and "The chirp, which need not be smooth" in shown[0]


def test_npdr_begins_with_designed_motions_and_goes_on_with_its_policy(tmp_path):
    method = {"method.name": "point-estimate", "method.point-estimate.designed": True}
    run = Study.load(LAG, LIMITED | method | {"target.episodes": 2}).run(tmp_path, progress=False)
    sent = run.episodes["iter-0/episode-0"].columns["request"][:600]
    assert sent == pytest.approx(commands(run, 0, "iter-0"))
    assert "iter-1/episode-0" in run.steps and "iter-1/design-0" not in run.steps
    assert run.summary["parameters"]["mass"]["estimate"] == pytest.approx(1.4, rel=0.02)


def test_the_option_is_no_part_of_the_identity_of_a_run_without_it():
    assert "designed" not in NPDR().model_dump() and NPDR(designed=True).model_dump()["designed"]
