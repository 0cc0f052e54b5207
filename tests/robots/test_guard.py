"""The guard's process, and the parts of an adapter's contract that pass through it."""

import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from helpers import FIXTURES, Script

from sim2real import InputError, Study, TargetFault, open_run
from sim2real.cli import main
from sim2real.targets import Quanser

SAFE_END = [0.0, "stop", "close"]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_study_ends_in_the_safe_action_and_keeps_its_attempt(cart, tmp_path, how):
    command = ["record", cart.study, "--policy=pd", "--yes", f"--out={tmp_path / 'run'}"]
    command += [*cart.flags, "--set=safety.timeout=100", "--json"]
    with subprocess.Popen(
        [sys.executable, "-m", "sim2real", *command, "--set=target.cart.fault=slow"],
        stdout=subprocess.PIPE,
        process_group=0,
    ) as study:
        try:
            cart.wait_until(lambda: len(cart.forces) > 3)
            os.killpg(study.pid, how)
            cart.wait_until(lambda: "close" in cart.calls)
        finally:
            study.send_signal(signal.SIGCONT)
        printed = study.communicate(timeout=60)[0]
    assert cart.calls[-3:] == SAFE_END
    if how == signal.SIGSTOP:
        assert "was suspended" in json.loads(printed)["error"] and study.returncode == 3
    moved = cart.forces
    assert main([*command, "--set=safety.guard=false"]) == 0
    broken, whole = open_run(tmp_path / "run").episodes.values()
    assert (broken.outcome, whole.outcome) == ("broken", "complete")
    assert broken.columns["force"].tolist() in (moved, moved[:-1])


def test_a_study_that_hangs_with_the_interpreter_locked_is_made_safe_meanwhile(cart):
    class Locking(Script):
        def __call__(self, observation):
            if (action := super().__call__(observation)) == 2:
                ctypes.PyDLL(None).sleep(1)  # no thread of this process runs
                seen.extend(cart.calls)
            return action

    seen, options = [], cart.options | {"target.cart.check_rate": True, "safety.timeout": 5}
    with pytest.raises(TargetFault, match="stale"):
        Study.load(cart.study, options, guard=True).evaluate(Locking([1, 2]), 1, yes=True)
    assert seen[-4:] == [1.0, *SAFE_END]


def test_a_guard_that_crashes_says_that_the_robot_may_not_be_safe(cart):
    study = Study.load(cart.study, cart.options | {"target.cart.fault": "crash"}, guard=True)
    with pytest.raises(TargetFault, match="crashed") as caught:
        study.evaluate(Script([1] * 40), 1, yes=True)
    assert "not confirmed" in caught.value.__notes__[0]


def test_a_guard_changes_no_episode_and_what_was_really_sent_is_recorded(cart, tmp_path):
    columns = []
    for guard in (False, True):
        study = Study.load(cart.study, cart.options | {"target.cart.most": 0.1}, guard=guard)
        [episode] = study.record("pd", 1, tmp_path / str(guard), yes=True).episodes.values()
        columns.append(
            {name: episode.columns[name][:-1].tolist() for name in ("position", "force")}
        )
        assert bool(study.target.steps) != guard
    assert columns[0] == columns[1]
    assert max(map(abs, columns[0]["force"])) == 0.1
    assert cart.calls[-4:] == [0.0, "stop", "park", "close"]


def test_an_adapter_without_a_guard_is_warned_of(cart, caplog):
    adapter = Study.load(cart.study, cart.options).target
    Study.load(cart.study, target=adapter).evaluate(Script([0] * 40), 1, yes=True)
    assert "safety.guard = true" in caplog.text
    with pytest.raises(InputError, match="passed as an object"):
        Study.load(cart.study, {"safety.guard": True}, target=adapter).check_robot(yes=True)


def test_a_bundled_target_has_a_guard_which_notices_an_edited_env(tmp_path):
    folder = shutil.copytree(FIXTURES / "reach", tmp_path / "env")
    study = Study.load(folder, target=Quanser(host="127.0.0.1", port=1))
    (file := folder / "env.py").write_text(file.read_text().replace("-10, 10", "-20, 20"))
    assert "the env's actions changed" in study.check_robot(yes=True)["errors"][0]


@pytest.mark.parametrize(
    ("answers", "parks"), [(["all"], True), (["y", "y"], True), (["y", "n"], False)]
)
def test_a_robot_parks_only_with_its_operators_consent(cart, typing, answers, parks):
    typing(*answers)
    Study.load(cart.study, cart.options).evaluate(Script([0] * 40), 1)
    assert cart.calls[-2:] == ["park" if parks else "stop", "close"]


def test_a_robot_does_not_park_after_a_fault_and_failed_parking_loses_nothing(cart, caplog):
    study = Study.load(cart.study, cart.options | {"target.cart.fault": "park"})
    with pytest.raises(InputError, match="policy"):
        study.evaluate(Script([1]), 1, yes=True)
    assert "park" not in cart.calls
    assert study.evaluate(Script([0] * 40), 1, yes=True)["returns"]
    assert cart.calls[-4:] == ["park", *SAFE_END] and "it is stuck" in caplog.text
