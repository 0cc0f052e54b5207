"""`sim2real replay` against closed forms."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES, LAG

from sim2real import InputError, Study
from sim2real.cli import main
from sim2real.inference import replay
from sim2real.policies import Formula
from sim2real.targets import HeldOut, play

SLED = FIXTURES / "sled"
TIME = np.arange(201) / 40


def pushed(mass, time=TIME):
    """The sled from 0.3 m/s under 0.5 N, by MuJoCo's Euler steps with implicit damping."""
    speeds = 0.5 - 0.2 * (mass / (mass + 0.025)) ** np.round(time * 40)
    return np.cumsum(np.r_[0, speeds[1:]]) / 40


def log(folder, name="push", mass=1.0, rows=slice(None), start=100.0):
    table = pd.DataFrame({"time": start + TIME, "x_pos": pushed(mass), "push": 0.5})
    table.iloc[rows].to_csv(file := folder / f"{name}.csv", index=False)
    return file


def run(capsys, *arguments):
    assert main(["replay", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("engine", ["auto", "compiled", "mujoco"])
def test_errors_build_up_over_a_whole_log(tmp_path, capsys, engine, monkeypatch):
    monkeypatch.setattr(replay, "PIECE", 64)
    right, heavy = log(tmp_path), log(tmp_path, "heavy", 2.0, slice(101))
    flags = "--out", tmp_path / "out", "--set", f"simulator.engine={engine}"
    found, gap = run(capsys, SLED, right, heavy, *flags), (pushed(1) - pushed(2))[:101]
    assert found["engine"]["name"] == engine.replace("auto", "compiled")
    assert found["logs"][str(right)]["mae"] < 3e-3
    assert found["logs"][str(heavy)]["mae"] == pytest.approx(gap.mean(), abs=2e-3)
    assert found["logs"][str(heavy)]["rmse"] == pytest.approx(np.sqrt((gap**2).mean()), abs=2e-3)
    assert found["mae"] == pytest.approx(gap.sum() / 302, abs=3e-3) and found["unit"] == "m"
    written = pd.read_csv(tmp_path / "out/push.csv")
    assert list(written) == ["time", "x_pos", "x_vel"]
    assert written.time.to_numpy() == pytest.approx(TIME)
    assert written.x_pos.to_numpy() == pytest.approx(pushed(1), abs=3e-3)


def test_a_run_gives_its_estimate(identified, chirps, capsys):
    held_back = sorted(chirps.folder.glob("*.csv"))[2]
    nominal, fitted = (run(capsys, each, held_back) for each in (LAG, identified.folder))
    assert fitted["rmse"] < nominal["rmse"] / 3 and not nominal["parameters"]
    estimates = {name: p["estimate"] for name, p in identified.summary["parameters"].items()}
    assert fitted["parameters"] == estimates
    assert main(["replay", str(chirps.folder), str(held_back)]) == 2
    assert "has no estimate" in capsys.readouterr().err


def test_a_gap_is_crossed_without_a_restart(tmp_path):
    file = log(tmp_path, mass=2.0, rows=np.r_[:40, 120:201])
    found = Study.load(SLED).replay(file, folder=tmp_path / "out")
    assert found["rows"] == 121 and "long gap" in found["repairs"][str(file)][0]
    assert found["mae"] == pytest.approx(
        (pushed(1) - pushed(2))[np.r_[:40, 120:201]].mean(), abs=3e-3
    )
    assert len(pd.read_csv(tmp_path / "out/push.csv")) == 201
    assert Study.load(SLED).replay(file, {"body.sled.mass": 2})["mae"] < 3e-3


def test_a_contact_in_a_log_goes_to_mujoco(tmp_path, capsys):
    model = shutil.copytree(SLED, tmp_path / "robot") / "sled.xml"
    wall = '<geom name="wall" type="box" pos="2.1 0 0" size="1 1 1"/></worldbody>'
    model.write_text(model.read_text().replace("</worldbody>", wall))
    clear = [log(tmp_path, f"short{k}", rows=slice(20 + k)) for k in range(10)]
    found = run(capsys, model.parent, *clear, log(tmp_path), "--out", tmp_path / "out")
    assert found["engine"]["name"] == "mujoco" and "with wall" in found["engine"]["reason"]
    assert pd.read_csv(tmp_path / "out/push.csv").x_pos.iloc[-1] == pytest.approx(1, abs=0.01)


def test_a_replay_that_diverges_has_no_score(tmp_path, capsys):
    found = Study.load(SLED).replay(log(tmp_path), {"actuator.push.gain": 1e20})
    assert found["mae"] is None and "diverged at 0.025 s" in found["warnings"][0]


def test_only_an_earlier_replay_is_written_over(tmp_path, capsys):
    study, file = Study.load(SLED), log(tmp_path)
    before = file.read_bytes()
    with pytest.raises(InputError, match="exists and is no earlier replay"):
        study.replay(file, folder=tmp_path)
    assert file.read_bytes() == before
    for _ in range(2):
        assert main(["replay", str(SLED), str(file), "--out", str(tmp_path / "out")]) == 0
    assert "mean error" in capsys.readouterr().out
    (tmp_path / "more").mkdir()
    study.replay([file, log(tmp_path / "more", mass=2)], folder=tmp_path / "out")
    assert (tmp_path / "out/more-push.csv").exists()


def test_a_log_of_several_runs_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"^the clock of .* starts over, so it holds several runs"):
        Study.load(SLED).replay(log(tmp_path, rows=np.r_[:100, :100]))


def test_an_incremental_servo_starts_from_its_initial_command():
    study, rate = Study.load("arm/npdr"), 50
    policy = Formula.of(study.env, "resolved-rate")
    episode = play(HeldOut(parameters={"action_delay": 0.1}), study.env, policy, 0, 0)
    values = {**study.env.twin.parameters, "action_delay": 0.1}
    assert study.replay(episode.to_frame()[:rate], values)["rmse"] < 2e-3
