"""How a study gets its engine, keeps it, and hears of a disagreement."""

import json
import shutil
from dataclasses import replace

import pytest
from helpers import FIXTURES, REACH, Script

from sim2real import InputError, Mjcf, Study, load_env, open_run
from sim2real.cli import main
from sim2real.simulators import CompiledSimulator, SteppedSimulator, choose_engine, simulator_for
from sim2real.simulators.agreement import compare, motions_under
from sim2real.simulators.compiled.program import Program
from sim2real.simulators.compiled.rigid import forces, sensors

SLED = FIXTURES / "sled"
QUICK = {"method.name": "uniform"}


def sled_with(tmp_path, body, overrides=None):
    folder = shutil.copytree(SLED, tmp_path / "robot")
    text = (folder / "sled.xml").read_text().replace("</worldbody>", f"{body}</worldbody>")
    (folder / "sled.xml").write_text(
        text.replace('<geom size="0.1"', '<geom name="hull" size="0.1"')
    )
    return Study.load(folder, QUICK | (overrides or {}))


def wall(x):
    return f'<geom name="wall" type="box" pos="{x + 0.5} 0 0" size="0.5 1 1"/>'


def test_a_model_is_compiled_and_judged_before_and_after(tmp_path, capsys):
    assert main(["check", str(SLED), "--json"]) == 0
    checked = json.loads(capsys.readouterr().out)["engine"]
    summary = sled_with(tmp_path, wall(50)).run(tmp_path / "run", progress=False).summary
    for engine in (checked, summary["engine"]):
        assert (engine["name"], engine["reason"]) == ("compiled", None)
        assert 0 < engine["disagreement"] < 1e-6
    assert 0 < summary["engine"]["policy_disagreement"] < 1e-5 and not summary["warnings"]
    assert main(["status", str(tmp_path / "run")]) == 0
    assert "Engine: compiled, off MuJoCo by a median of" in capsys.readouterr().out


def test_a_contact_that_random_motions_meet_puts_the_study_on_mujoco(tmp_path, capsys):
    summary = sled_with(tmp_path, wall(0.1)).run(tmp_path / "run").summary
    assert summary["engine"]["name"] == "mujoco"
    for text in (summary["engine"]["reason"], summary["warnings"][0], capsys.readouterr().err):
        assert "contacts matter that the kernel leaves out: hull with wall" in text
    assert "policy_disagreement" not in summary["engine"]


def test_a_forced_kernel_is_kept_with_a_warning(tmp_path):
    found = sled_with(tmp_path, wall(0.1), {"simulator.engine": "compiled"}).check()
    assert found["engine"]["name"] == "compiled" and "hull with wall" in found["warnings"][-1]


def test_a_contact_that_only_the_policy_finds_is_told_before_the_verdict(tmp_path):
    run = sled_with(tmp_path, wall(0.45)).run(tmp_path / "run", progress=False)
    assert run.summary["engine"]["name"] == "compiled"
    assert "final policy's own motions: in 16 of 16" in run.summary["warnings"][0]
    assert "hull with wall" in run.summary["warnings"][0]
    assert [step.rpartition("/")[2] for step in run.steps[-3:]] == [
        "engine",
        "episode-0",
        "episode-1",
    ]


def test_an_object_that_the_robot_could_push_needs_mujoco(tmp_path):
    box = '<body name="box" pos="3 0 0"><joint type="slide" axis="1 0 0"/><geom size=".1"/></body>'
    engine = choose_engine(sled_with(tmp_path, box).env)
    assert engine.name == "mujoco" and "separate objects, such as hull with box" in engine.reason


def test_wrong_physics_is_caught_and_its_joint_named(monkeypatch):
    monkeypatch.setattr(forces, "_dampers", lambda tree: 30 * tree.qvel)
    engine = choose_engine(load_env(SLED))
    assert engine.name == "mujoco" and engine.reason.endswith("most often in x_pos")
    assert engine.disagreement > 0.01 and engine.reason in engine.warning


def test_a_model_too_large_to_compile_runs_on_mujoco(monkeypatch):
    monkeypatch.setattr(Program, "limit", 20)
    assert choose_engine(load_env(SLED)).reason == "the kernel would take more than 20 operations"


def test_the_engine_is_asked_for_by_name():
    env = load_env(SLED)
    kinds = [type(simulator_for(env, engine=name)) for name in (None, "mujoco", "auto", "compiled")]
    assert kinds == [SteppedSimulator] * 2 + [CompiledSimulator] * 2
    with pytest.raises(InputError, match="Did you mean 'compiled'"):
        simulator_for(env, engine="compile")
    with pytest.raises(InputError, match=r"simulator\.engine: 'mujoco' cannot run equations"):
        Study.load(REACH, {"simulator.engine": "mujoco"})


def test_a_run_stays_on_its_engine(tmp_path):
    def run(engine):
        study = Study.load(SLED, QUICK | {"simulator.engine": engine})
        return study.run(tmp_path, progress=False).summary["engine"]

    assert run("mujoco") == run("auto") and run("auto")["reason"] == "it was asked for"
    with pytest.raises(InputError, match="began on the engine 'mujoco'"):
        run("compiled")


def test_a_released_run_of_a_model_goes_on_in_mujoco(tmp_path):
    folder = shutil.copytree(FIXTURES / "mjcf-format-1", tmp_path / "old")
    assert open_run(folder).summary["state"] == "interrupted"
    study = Study.load(SLED)
    run = study.run(folder, progress=False)
    assert run.summary["engine"]["name"] == "mujoco"
    # What the release itself made of this run:
    scores = [row["score"] for row in run.summary["history"]]
    assert scores[:3] == pytest.approx([28.0334, 29.6454, 30.5378], abs=0.01)
    assert run.summary["state"] == "finished"
    study.evaluate(run, 1)
    assert open_run(folder).provenance["engine"]["name"] == "mujoco"


def test_identify_judges_the_kernel_on_the_logs(tmp_path):
    study = sled_with(tmp_path, wall(0.45), {"method.name": "point-estimate"})
    (tmp_path / "robot/env.py").write_text(
        (tmp_path / "robot/env.py").read_text().replace("(-0.05, 0.05)", "0.34")
    )
    logs = Study.load(tmp_path / "robot").record("chirp", 2, tmp_path / "logs", amplitude=1)
    assert study.check()["engine"]["name"] == "compiled"
    engine = study.identify(logs, folder=tmp_path / "fit").summary["engine"]
    assert engine["name"] == "mujoco" and "hull with wall" in engine["reason"]


def test_the_last_moments_of_an_episode_are_judged_too(tmp_path):
    env = sled_with(tmp_path, wall(0.9)).env
    motions = motions_under(CompiledSimulator(env), Script([5] * 15), env.domains(), 0.75)
    assert motions[0].mujoco[0, :, 0].max() < 0.7
    assert "hull with wall" in compare(env, motions).objection


def test_a_wrong_sensor_is_caught_and_named(monkeypatch):
    env = replace(load_env(SLED), dynamics=Mjcf(SLED / "sled.xml", measured=["speed"]))
    assert choose_engine(env).name == "compiled"
    monkeypatch.setitem(sensors.KINDS, "jointvel", lambda *_: [0.0])
    assert choose_engine(env).reason.endswith("most often in speed")


def test_a_comparison_passes_on_what_its_runs_found(tmp_path):
    summary = sled_with(tmp_path, wall(0.45)).compare(["nominal"], 1, tmp_path / "c").summary
    assert summary["warnings"][0].startswith("nominal, seed 0: The kernel is wrong")
