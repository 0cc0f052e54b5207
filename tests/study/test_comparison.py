import json
import shutil

import numpy as np
import pytest
from helpers import FIXTURES, REACH, Counting, result
from scipy import stats

from sim2real import InputError, Study, TargetFault, open_run, plots
from sim2real.cli import main

QUICK = {"method.simopt": {"iterations": 2, "simulations": 64, "retries": 0}}
QUICK |= {"method.uniform.retries": 0, "method.nominal.retries": 0}


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    return Study.load(REACH, QUICK).compare(["simopt", "uniform"], 3, tmp_path_factory.mktemp("c"))


def test_each_seed_is_an_ordinary_run_and_the_interval_is_over_seeds(compared, tmp_path):
    simopt, uniform = compared.summary["methods"].values()
    alone = {"method.name": "simopt", "seed": 2, "target.baseline": False}
    run = Study.load(REACH, QUICK | alone).run(tmp_path)
    assert result(open_run(compared.folder / simopt["seeds"][2]["run"])) == result(run)
    returns = [row["return"] for row in simopt["seeds"]]
    assert returns[2] == run.summary["policy"]["mean"]
    expected = stats.t.interval(0.95, 2, np.mean(returns), stats.sem(returns))
    assert (simopt["low"], simopt["high"]) == pytest.approx(expected)
    assert (simopt["target_episodes"], uniform["target_episodes"]) == (4, 0)
    marks = [line for line in plots.comparison(compared).axes[0].lines if line.get_ls() == "None"]
    assert [line.get_xydata().tolist() for line in marks] == [
        [[4, simopt["mean"]]],
        [[0, uniform["mean"]]],
    ]


@pytest.mark.parametrize("error", [KeyboardInterrupt, TargetFault])
def test_it_resumes_and_grows_without_repeating_an_episode(error, tmp_path):
    first, second = Counting(9, error), Counting()
    with pytest.raises(error):
        Study.load(REACH, QUICK, target=first).compare(["simopt", "uniform"], 1, tmp_path)
    summary = open_run(tmp_path).summary
    assert summary["state"] == "interrupted" and summary["methods"]["simopt"]["mean"]
    larger = QUICK | {"target.episodes": 16}
    study = Study.load(REACH, larger, target=second)
    summary = study.compare(["simopt", "uniform", "nominal"], 2, tmp_path).summary
    assert [row["target_episodes"] for row in summary["methods"]["simopt"]["seeds"]] == [6, 4]
    assert (
        len(first.seeds + second.seeds) == summary["target_episodes"] + summary["verdict_episodes"]
    )


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("learner.cma.domains", "domains was 8"),
        ("method.uniform.retries", "move its folders uniform-seed"),
        ("target.episodes", "over the budget of 1"),
    ],
)
def test_another_study_is_refused_and_changes_nothing(compared, key, message, tmp_path):
    folder = shutil.copytree(compared.folder, tmp_path / "copy")
    study = Study.load(REACH, QUICK | {key: 1, "method.name": "nominal"})
    with pytest.raises(InputError, match=message):
        study.compare(["nominal", "uniform", "simopt"], 1, folder)
    assert open_run(folder).summary["methods"] == compared.summary["methods"]


def test_one_failing_method_does_not_end_it(tmp_path, capsys):
    (tmp_path / "mine.py").write_text("class Mine:\n    def search(self, lab):\n        1 / 0\n")
    command = ["compare", str(REACH), "--seeds", "2", "--out", str(tmp_path / "c")]
    command += ["--set", f"method.mine.class={tmp_path}/mine.py:Mine", "--set", "target.episodes=2"]
    assert main([*command, "--methods", "mine,bayrn,uniform", "--json"]) == 0
    mine, bayrn, uniform = json.loads(capsys.readouterr().out)["methods"].values()
    assert mine["seeds"][1]["error"] == "ZeroDivisionError: division by zero (mine.py, line 3)"
    assert "budget of 2 target episodes is too small" in bayrn["seeds"][0]["error"]
    assert (mine["mean"], mine["failed"], uniform["failed"]) == (None, 2, 0) and uniform["mean"]
    assert (tmp_path / "c/comparison.png").stat().st_size

    assert main(["status", str(tmp_path / "c")]) == 0
    assert capsys.readouterr().out.splitlines()[4].split() == ["mine", *"----", "failed", "failed"]
    assert main([*command, "--methods", "mine"]) == 2
    assert "every run failed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("methods", "seeds", "changes", "message"),
    [
        (["uniform", "sprll"], 1, {}, "Did you mean 'sprl'"),
        ([], 1, {}, "at least one method"),
        (["uniform"], 0, {}, "seeds must be from 1"),
        (["uniform"], 1, {"target.verdict_episodes": 0}, "compared by their verdicts"),
    ],
)
def test_bad_input_is_refused_before_any_run(methods, seeds, changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        Study.load(REACH, changes).compare(methods, seeds, tmp_path / "c")
    assert not (tmp_path / "c").exists()


def test_a_robot_is_opened_once_and_any_error_of_its_driver_stops_everything(tmp_path):
    (tmp_path / "robot.py").write_text(
        "import pathlib, sim2real\n"
        "class Robot:\n"
        "    def __init__(self):\n"
        "        pathlib.Path(__file__).with_name('port').touch(exist_ok=False)\n"
        "        self.left = 4\n"
        "    def episode(self, env, policy, inputs, seed):\n"
        "        self.left -= 1\n"
        "        if self.left < 0:\n"
        "            raise RuntimeError('emergency stop')\n"
        "        return sim2real.Episode(1.0)\n"
    )
    table = {"target.name": "robot", "target.robot.class": f"{tmp_path}/robot.py:Robot"}
    with pytest.raises(TargetFault, match="RuntimeError: emergency stop"):
        Study.load(REACH, QUICK | table).compare(["uniform"], 3, tmp_path / "c")
    assert sorted(f.name for f in tmp_path.glob("c/uniform*")) == ["uniform-seed0", "uniform-seed1"]
    assert main(["robustness", str(tmp_path / "c/uniform-seed0"), "mass"]) == 0


def test_a_stored_comparison_opens_with_its_recurrent_policy_and_goes_on(tmp_path):
    old = open_run(shutil.copytree(FIXTURES / "compare-format-1", tmp_path / "old"))
    (row,) = old.summary["methods"]["sprl"]["seeds"]
    run = open_run(old.folder / row["run"])
    (episode,), policy = run.episodes.values(), run.policy
    assert episode.score == row["return"] and plots.distributions(run) and plots.comparison(old)
    rows = episode.to_frame()[:-1]
    policy.reset()
    actions = [policy(each)[0] for each in rows[["position", "speed", "goal"]].to_numpy()]
    # The network runs in float32, whose rounding differs between processors. The limit is 10 N.
    assert actions == pytest.approx(rows["force"].to_numpy(), abs=1e-5)

    study = Study(run.provenance["study"], REACH)
    assert study.compare(["sprl"], 2, old.folder).summary["methods"]["sprl"]["seeds"][0] == row
