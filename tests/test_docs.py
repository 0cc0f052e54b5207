"""The manual's code runs, and its tables name every option."""

import re
import tomllib
from dataclasses import fields
from pathlib import Path

import pytest

from sim2real import Env, Study
from sim2real.study.components import BUNDLED
from sim2real.study.schema import Compute, StudyFile, TargetChoice, Uncertain
from sim2real.targets.robot.adapter import Safety
from sim2real.targets.robot.operator import Attendance

DOCS = Path(__file__).parents[1] / "docs"


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


@pytest.mark.parametrize(
    ("page", "made"),
    [
        ("runs.md", "gp.png"),
        ("extending.md", "runs/own/policy.npz"),
        ("inference.md", "windows.png"),
        ("comparing.md", "map.png"),
    ],
)
def test_the_examples_run(page, made, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(block(page, "python"), {})
    assert (tmp_path / made).stat().st_size


def test_the_example_env_and_study_load(tmp_path):
    (tmp_path / "env.py").write_text(block("envs.md", "python"))
    assert Study({"env": ".", "parameters.mass.range": [1, 2]}, tmp_path).env.controllers
    assert Study(tomllib.loads(block("studies.md", "toml"))).method.acquisition == "ucb"


def test_the_example_model_and_patterns_load(tmp_path):
    (tmp_path / "env.py").write_text(block("mjcf.md", "python"))
    study = Study({"env": ".", "parameters.body.arm.mass.range": [0.3, 0.6]}, tmp_path)
    assert study.env.parameter("actuator.servo.kp").nominal == 2
    table = tomllib.loads(
        re.findall(r"```toml\n(.*?)```", (DOCS / "studies.md").read_text(), re.S)[1]
    )
    assert len(Study(table | {"env": "hopper"}).space) == 5


def test_every_option_is_documented():
    models = [StudyFile, Uncertain, TargetChoice, Compute, Safety, Attendance]
    models += [model for kinds in BUNDLED.values() for model in kinds.values()]
    for page, keys in {
        "studies.md inference.md learners.md gymnasium.md randomization.md cluster.md "
        "hardware.md manual-target.md llm.md": {key for m in models for key in m.model_fields},
        "envs.md": {field.name for field in fields(Env) if field.init},
    }.items():
        assert keys <= set(
            re.findall(r"\w+", "".join((DOCS / p).read_text() for p in page.split()))
        )
