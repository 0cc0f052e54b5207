"""`sim2real deploy`: a run's policy on a robot, past an episode's end."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES

from sim2real import InputError, Study, open_run
from sim2real.cli import main
from sim2real.logs import export

SOLVED = {"operator.unsolved": "send"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Trained with the twin as its target."""
    study = Study.load(FIXTURES / "cart", {"target.name": "held-out"} | SOLVED)
    return study.run(tmp_path_factory.mktemp("deploy") / "run")


def table(found):
    return pd.concat([pd.read_csv(file, comment="#") for file in found["files"]])


def test_it_follows_live_goals_and_its_logs_give_the_robots_mass(run, cart, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "PART", 20_000)
    study = Study.of(run, cart.options | {"target.name": "cart"})
    goals = lambda s: {"goal": 0.5 if s["time"] % 8 < 4 else -0.5}  # noqa: E731
    found = study.deploy(run, goals, 20, tmp_path / "logs", yes=True)
    assert (found["ended"], found["seconds"]) == ("time", pytest.approx(20))
    log = table(found)
    assert len(found["files"]) > 1 and len(log) == 401
    assert log.position.iloc[[79, 159]].tolist() == pytest.approx([0.5, -0.5], abs=0.03)
    assert log.force.iloc[:-1].tolist() == pytest.approx(cart.calls[-404:-4], abs=1e-12)
    assert cart.calls[-4:] == [0.0, "stop", "park", "close"]
    # The table [logs] is for the robot's own recordings, and must not touch these.
    foreign = {"method.name": "point-estimate", "logs.columns.position": {"sign": -1}}
    fit = Study.of(run, foreign).identify(found["folder"], folder=tmp_path / "fit")
    assert fit.summary["parameters"]["mass"]["estimate"] == pytest.approx(1.6, rel=0.01)


@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 0), (signal.SIGKILL, -9)])
def test_a_signal_stops_it_with_the_safe_action_and_a_whole_log(run, cart, tmp_path, how, status):
    command = [sys.executable, "-m", "sim2real", "deploy", str(run.folder), "--yes", "--json"]
    command += [f"--study={cart.study}", "--input=goal=0.3", f"--out={tmp_path / 'logs'}"]
    command += [*cart.flags, "--set=operator.unsolved=send", "--set=safety.timeout=20"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            cart.wait_until(lambda: len(cart.forces) > 100)
        finally:
            process.send_signal(how)
        printed = process.communicate(timeout=60)[0]
    cart.wait_until(lambda: "close" in cart.calls)
    assert process.returncode == status and cart.calls[-3:] == [0.0, "stop", "close"]
    assert how == signal.SIGKILL or json.loads(printed)["ended"] == "stopped"
    log = pd.read_csv(tmp_path / "logs/log-0000.csv", comment="#")
    assert set(log.goal) == {0.3} and len(cart.forces) - np.count_nonzero(log.force) <= 1


def test_after_ctrl_c_the_operator_is_asked_again_before_it_parks(run, cart, tmp_path, typing):
    def goals(signals):
        if 1 < signals["time"] < 1.06:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.2)
        return {}

    study = Study.of(run, cart.options | {"target.name": "cart"})
    for answer, last in {"no": "stop", "yes": "park"}.items():
        typing("all", answer)
        assert study.deploy(run, goals, 30, tmp_path / answer)["ended"] == "stopped"
        assert cart.calls[-2:] == [last, "close"]


def test_a_state_limit_stops_it(run, cart, capsys):
    command = ["deploy", str(run.folder), "--yes", "--input=goal=1", "--set=target.name=cart"]
    command += ["--set=safety.limits.position=[-1,0.5]", "--set=safety.guard=false", *cart.flags]
    assert main(command) == 3
    assert "position left its limits" in capsys.readouterr().out
    assert cart.calls[-3:] == [0.0, "stop", "close"]
    positions = pd.read_csv(run.folder / "deployments/0/log-0000.csv", comment="#").position
    assert positions.iloc[-2] <= 0.5 < positions.iloc[-1]
    assert open_run(run.folder).summary["state"] == "finished"


@pytest.mark.parametrize(
    ("changes", "arguments", "cause"),
    [
        ({"target.name": "held-out"}, {}, "is no robot"),
        ({}, {"inputs": {"gaol": 0}}, "Did you mean 'goal'"),
        ({}, {"inputs": {"goal": 2}}, "from -1 to 1"),
        ({}, {"inputs": {"goal": float("nan")}}, "from -1 to 1"),
        ({}, {"seconds": 0}, "seconds must be"),
        ({}, {"folder": FIXTURES}, "not an empty folder"),
        ({}, {"yes": False}, "--yes"),
    ],
)
def test_bad_input_is_refused_before_anything_moves(run, cart, changes, arguments, cause):
    study = Study.of(run, cart.options | {"target.name": "cart"} | changes)
    with pytest.raises(InputError, match=cause):
        study.deploy(run, **{"yes": True} | arguments)
    assert not cart.calls


def test_a_policy_that_never_solved_its_task_needs_consent(cart, tmp_path):
    hopeless = {"learner.cma.threshold": 1e6, "learner.cma.generations": 2}
    study = Study.load(cart.study, cart.options | hopeless)
    with pytest.raises(InputError, match=r"operator\.unsolved=send"):
        study.deploy(study.run(tmp_path / "run", yes=True), yes=True)
    assert not cart.calls
