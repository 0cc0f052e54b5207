"""A run keeps the walls and state limits that it began with, and a robot gets the present ones."""

import shutil

import pytest
from helpers import FIXTURES, REACH, integrator, mjcf_env, result

from sim2real import Hardware, InputError, State, Study, export_policy, open_run
from sim2real.preflight.probes import check_start, early_end_caution
from sim2real.study.bundle import StudyBundle

TIGHT = {"safety.limits.position": [-0.3, 0.3]}
SHORT = {"method.name": "nominal", "learner.cma.generations": 5, "target.baseline": False}
WALLED = """
from dataclasses import replace
from sim2real import Hardware, Wall
wall = Wall("position", -0.2, 0.2, action="force", stiffness=50, most=9)
env = replace(env, hardware=Hardware(walls=[wall], limits={"position": (-0.4, 0.4)}))
"""


@pytest.fixture(scope="module")
def walled(tmp_path_factory):
    folder = shutil.copytree(REACH, tmp_path_factory.mktemp("walled") / "env")
    (folder / "env.py").write_text((REACH / "env.py").read_text() + WALLED)
    return folder


def test_a_stored_run_goes_on_and_exports_without_the_rules(walled, tmp_path, caplog):
    found = []
    for base in (REACH, walled):
        old = open_run(shutil.copytree(FIXTURES / "run-format-1", tmp_path / base.name))
        study = Study(old.provenance["study"] | {"target.episodes": 8}, base)
        run = study.run(old.folder, progress=False)
        more = study.evaluate(run, 2)["returns"]
        grid = study.robustness(run, ["mass"], points=2).returns.tolist()
        export_policy(run, "c", file := tmp_path / "policy.c", raw=True)
        found.append((result(run), more, grid, file.read_text(), run.provenance["identity"]))
        assert ("began with no walls" in caplog.text) == (base == walled)
    assert found[0] == found[1]


def test_an_older_run_without_wiring_exports_without_the_rules(walled, tmp_path):
    old = shutil.copytree(FIXTURES / "run-format-1", tmp_path / "runs" / "old")
    manifest = open_run(old).provenance
    assert "wiring" not in manifest
    shutil.copytree(walled, old / manifest["base_from_run"], dirs_exist_ok=True)
    assert "rules" not in export_policy(old, "c", tmp_path / "policy.c", raw=True)


def test_a_new_run_keeps_its_rules_when_the_study_changes(tmp_path, caplog):
    run = Study.load(REACH, SHORT | TIGHT).run(tmp_path / "run", progress=False)
    limits = {"walls": [], "limits": {"position": [-0.3, 0.3]}}
    assert run.provenance["identity"]["rules"] == limits and not caplog.text
    reach = max(abs(episode.columns["position"]).max() for episode in run.episodes.values())
    assert 0.15 < reach < 0.3, "it has learnt to stop short of goals as far as 1"
    assert "position are -0.3" in export_policy(run, "c", tmp_path / "policy.c")["rules"][0]
    same = open_run(shutil.copytree(run.folder, tmp_path / "same"))
    expected = Study.of(same).evaluate(same, 3)["returns"]

    changed = Study.load(REACH, SHORT | {"safety.limits.position": [-0.15, 0.15]})
    assert changed.evaluate(changed.run(run.folder, progress=False), 3)["returns"] == expected
    assert "began with other walls or state limits" in caplog.text
    manifest = open_run(run.folder).provenance
    assert manifest["identity"]["rules"] == manifest["wiring"]["rules"] == limits

    begun = changed._resolved.as_begun(run.folder)
    worker = StudyBundle.of(begun, None).open(1)
    assert worker.simulator.env.rules.to_json() == worker.resolve({}).env.rules.to_json() == limits


def test_a_comparison_gives_its_rules_to_new_seeds(tmp_path):
    Study.load(REACH, SHORT | TIGHT).compare(["nominal"], 1, tmp_path, progress=False)
    later = Study.load(REACH, SHORT)
    later.compare(["nominal"], 2, tmp_path, progress=False)
    rules = [open_run(tmp_path / f"nominal-seed{k}").provenance["wiring"]["rules"] for k in (0, 1)]
    assert rules[0] == rules[1]
    other = SHORT | {"seed": 2}
    Study.load(REACH, other).run(tmp_path / "nominal-seed2", progress=False)
    with pytest.raises(InputError, match="other walls or state limits than the comparison"):
        later.compare(["nominal"], 3, tmp_path, progress=False)


def test_a_robot_gets_a_tighter_limit_within_a_run_and_loses_no_episode(tmp_path):
    options = {"target.servo.angle": 1.0}
    Study.load(FIXTURES / "servo", options).record("far", 1, tmp_path, yes=True)
    tighter = Study.load(FIXTURES / "servo", options | {"safety.limits.angle": [0.0, 1.5]})
    run = tighter.record("far", 2, tmp_path, yes=True)
    first, second = run.episodes.values()
    assert (first.outcome, second.outcome) == ("complete", "failed")
    assert second.columns["angle"][-2] <= 1.5 < second.columns["angle"][-1]
    assert run.provenance["identity"]["rules"]["limits"] == {"angle": [0.4, 2.6]}


def test_a_log_that_ends_at_a_limit_is_a_failed_episode(tmp_path):
    twin = Study.load(REACH, TIGHT).record("pd", 1, tmp_path / "twin", progress=False)
    manual = Study.load(REACH, TIGHT | {"target.name": "manual"})
    manual.record("pd", 1, tmp_path / "manual")
    shutil.copy(twin.folder / "episode-0.csv", tmp_path / "manual/manual/record")
    [logged], [true] = (
        r.episodes.values() for r in (manual.record("pd", 1, tmp_path / "manual"), twin)
    )
    assert (logged.outcome, true.outcome) == ("failed", "failed")
    assert logged.score == pytest.approx(true.score)


def test_a_start_beyond_a_limit_is_refused():
    with pytest.raises(
        InputError, match=r"start at position = 0\.0\d+, beyond its limits of -1 to"
    ):
        Study.load(REACH, {"safety.limits.position": [-1, 0.05]}).check()
    check_start(integrator(states=[State("x", start=1.0)], hardware=Hardware(limits={"x": (0, 1)})))
    xml = """<mujoco><worldbody><body pos="0 0 2"><joint name="x"/><geom size="0.1"/>
    <site name="tip"/></body></worldbody><actuator><motor joint="x" ctrlrange="-1 1"/></actuator>
    <sensor><framepos name="tip" objtype="site" objname="tip"/></sensor></mujoco>"""
    env = mjcf_env(xml, {"measured": "tip*"})
    with pytest.raises(InputError, match=r"start at tip.* = 2,"):
        check_start(
            mjcf_env(xml, {"measured": "tip*"}, hardware=Hardware(limits={env.signals[-1]: (0, 1)}))
        )


def test_a_limit_that_would_pay_to_hit_is_warned_of():
    task = {"reward": lambda s: -1, "hardware": Hardware(limits={"x": (-5, 5)})}
    assert "failure_reward" in early_end_caution(integrator(**task))
    assert early_end_caution(integrator(**task, failure_reward=-2)) is None
    assert early_end_caution(integrator(reward=task["reward"])) is None
