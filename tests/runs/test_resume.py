import errno
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import REACH, Counting, result
from hypothesis import given, settings
from hypothesis import strategies as st

from sim2real import Sim2RealError, Study, TargetFault, open_run


def run(folder, overrides=None, **objects):
    return Study.load(REACH, overrides, **objects).run(folder, progress=False)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    target = Counting()
    return result(run(tmp_path_factory.mktemp("whole"), target=target)), target.seeds


@settings(max_examples=8)
@given(
    st.lists(st.integers(0, 19), min_size=1, max_size=3),
    st.sampled_from([KeyboardInterrupt, TargetFault]),
)
def test_interruptions_change_nothing_and_repeat_no_episode(undisturbed, stops, error):
    target = Counting(error=error)
    with tempfile.TemporaryDirectory() as folder:
        for target.stop_at in sorted(stops):
            with pytest.raises(error):
                run(folder, target=target)
            assert open_run(folder).summary["state"] == "interrupted"
        target.stop_at = None
        assert (result(run(folder, target=target)), target.seeds) == undisturbed


@settings(max_examples=12)
@given(st.integers(0, 110))
def test_a_full_disk_at_any_write_leaves_a_run_that_resumes(finished, writes):
    left = iter(range(writes))

    def fsync(_):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with tempfile.TemporaryDirectory() as folder:
        with (
            pytest.MonkeyPatch.context() as patch,
            pytest.raises(Sim2RealError, match="Free some space"),
        ):
            patch.setattr(os, "fsync", fsync)
            run(folder)
        assert result(run(folder)) == result(finished)
        assert not list(Path(folder).rglob("*.partial"))


def test_no_episode_is_begun_that_could_not_be_saved(tmp_path, monkeypatch):
    target, usage = Counting(), shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=100))
    with pytest.raises(Sim2RealError, match="no room for another episode"):
        run(tmp_path, target=target)
    assert not target.seeds


def test_killed_processes_end_like_an_undisturbed_one(tmp_path, finished):
    command = [sys.executable, "-m", "sim2real", "run", str(REACH), "--out", str(tmp_path)]
    stamps = {}
    for steps, how, status in [
        (3, signal.SIGKILL, -9),
        (9, signal.SIGINT, 130),
        (14, signal.SIGKILL, -9),
    ]:
        with subprocess.Popen(
            command,
            stderr=subprocess.PIPE,
            text=True,
            # A shell that runs the tests in the background has them ignore Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            deadline = time.monotonic() + 120
            while (
                len(list(tmp_path.glob("journal/**/*.json"))) < steps
                and time.monotonic() < deadline
            ):
                time.sleep(0.002)
            process.send_signal(how)
            assert "Traceback" not in process.communicate(timeout=60)[1]
        assert process.returncode == status
        stamps = {f: f.stat().st_mtime_ns for f in tmp_path.glob("journal/**/*.json")} | stamps
    assert result(run(tmp_path)) == result(finished)
    assert {file: file.stat().st_mtime_ns for file in stamps} == stamps


@pytest.mark.parametrize("threads", [1, 3])
def test_the_thread_count_and_global_seeds_play_no_part(tmp_path, finished, threads):
    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    overrides = {"compute.threads": threads}
    assert result(run(tmp_path, overrides)) == result(finished)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before  # noqa: NPY002


def test_running_a_finished_run_again_changes_nothing(tmp_path, finished):
    folder = shutil.copytree(finished.folder, tmp_path / "copy")
    assert run(folder).summary | {"run": ""} == finished.summary | {"run": ""}


def test_raising_the_budget_continues_with_the_first_plan(tmp_path):
    target, derived = Counting(), {"method.bayrn": {"episodes": None, "initial": None}}
    first = run(tmp_path, derived | {"target.episodes": 8}, target=target).summary
    assert (
        "unspent"
        in run(tmp_path, derived | {"target.episodes": 9}, target=target).summary["warnings"][0]
    )
    second = run(tmp_path, derived | {"target.episodes": 14}, target=target).summary
    assert second["history"][:6] == first["history"]
    assert (second["state"], second["target_episodes"], len(second["history"])) == (
        "finished",
        14,
        10,
    )
    assert len(set(target.seeds)) == len(target.seeds) == 14 + second["verdict_episodes"]
    with pytest.raises(Sim2RealError, match=r"--set target\.episodes=14"):
        run(tmp_path, derived | {"target.episodes": 8}, target=target)


def test_an_episode_stored_just_before_a_kill_is_not_repeated(tmp_path, undisturbed):
    target = Counting(stop_at=3)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, target=target)
    (tmp_path / "journal/iter-1/episode-0.json").unlink()
    target.stop_at = None
    assert (result(run(tmp_path, target=target)), target.seeds) == undisturbed


def test_a_raise_that_spent_nothing_can_be_taken_back(tmp_path):
    before = run(tmp_path, target=Counting()).summary
    with pytest.raises(TargetFault, match="port closed"):
        run(tmp_path, {"target.episodes": 30}, target=Counting(0, OSError("port closed")))
    after = run(tmp_path, target=Counting(stop_at=0)).summary
    assert (after["state"], after["policy"]) == ("finished", before["policy"])


def test_a_budget_too_small_for_the_first_plan_is_refused(tmp_path):
    derived = {"method.bayrn": {"episodes": None, "initial": None}}
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, derived | {"target.episodes": 100}, target=Counting(stop_at=1))
    with pytest.raises(Sim2RealError, match="take 45"):
        run(tmp_path, derived | {"target.episodes": 25}, target=Counting())


@given(st.integers(2, 30), st.integers(0, 300))
def test_a_raised_budget_is_never_too_small(initial, extra):
    options = {"method.bayrn": {"episodes": None, "initial": initial}}
    assert Study.load(REACH, options | {"target.episodes": initial + 3 + extra}).budget > initial
