"""Whole commands through the target: episodes, faults, a killed study, and `serve`."""

import os
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest

from sim2real import Study
from sim2real.errors import InputError, TargetFault
from sim2real.policies import Formula
from sim2real.targets.robot.adapter import Safety
from sim2real.targets.robot.operator import Operator, OperatorOptions
from sim2real.targets.robot.session import RobotSession
from sim2real.targets.session import draw_goals

PATIENT = {"timeout": 5.0, "stale": 2.0, "ramp": 1.5}


def attempt(bench, env):
    safety, operator = Safety(**PATIENT, frozen=0.3), Operator(OperatorOptions(), True)
    session = RobotSession(env, bench.target, safety, operator)
    try:
        return session.attempt(Formula.of(env, "resolved-rate"), draw_goals(env, 0))
    finally:
        session.close()


def test_an_episode_records_the_goals_that_lerobot_let_through(serve, so101, arm):
    inputs = [replace(i, value=(0.25, 0.3)) if i.name == "goal_y" else i for i in arm.inputs]
    env, pushes = replace(arm, inputs=inputs), []
    for limit in (None, 0.5):
        caps = dict.fromkeys(["shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll"], 90.0)
        caps |= {"gripper": 90.0, "shoulder_pan": limit or 90.0}
        episode = attempt(serve(so101(id=f"{so101().id}{limit}", max_relative_target=caps)), env)
        lead = episode.columns["pan"][:-1] - episode.columns["pan_pos"][:-1]
        pushes.append(np.degrees(np.abs(lead).max()))
    assert pushes[1] < 1 < 3 < pushes[0]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("silent", "does not answer"),
        ("vanish", "does not answer"),
        ("spike", "impossible reading"),
        ("freeze", "stale|impossible reading"),
    ],
)
def test_after_a_fault_the_arm_holds_and_the_next_command_takes_it_over(serve, arm, fault, message):
    bench = serve(fault=fault, after=0.4)
    with pytest.raises(TargetFault, match=message):
        attempt(bench, replace(arm, steps=100))
    assert "torque on" in bench.wait_for("left")
    bench.connected().reset()
    assert bench.registers("torque_enable") == [1] * 6
    assert not bench.twin.fallen


def test_a_killed_study_leaves_the_arm_holding_and_the_same_command_parks_it(serve, tmp_path):
    bench = serve()
    rest = bench.registers("present_position")
    keys = {"target.name": "lerobot", **{f"safety.{key}": x for key, x in PATIENT.items()}}
    keys |= {"target.lerobot": bench.target.model_dump(exclude_none=True)}
    code = f"import sim2real; sim2real.Study.load('arm/npdr', {keys}).record(yes=True)"
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path) as study:
        for _ in range(1200):
            if study.poll() is not None or abs(bench.twin.commands["shoulder"] - 0.1) < 0.01:
                break
            time.sleep(0.05)
        study.kill()
    assert "torque on" in bench.wait_for("left")
    assert bench.angle("shoulder_lift") < 0.3
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, timeout=120)
    assert "torque off" in bench.wait_for("left", 2)
    assert bench.registers("present_position") == pytest.approx(rest, abs=60)
    assert not [line for line in bench.lines if "falling" in line]


def test_serve_keeps_out_of_the_users_calibration_and_removes_its_port(so101, tmp_path):
    table = so101(port="/no/such/port", calibration_dir=str(tmp_path)).model_dump()
    study = Study.load("arm/npdr", {"target.name": "lerobot", "target.lerobot": table})
    result = study.serve(seconds=0.1)
    assert result["device"].startswith(os.environ["SIM2REAL_CACHE"])
    assert not os.path.lexists(result["device"])
    assert not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="only the faults"):
        study.serve(fault="nan")


def test_a_twin_that_is_missing_doubled_or_of_other_servos_is_explained(serve, so101, arm):
    with pytest.raises(TargetFault, match="sim2real serve"):
        so101().adapter(arm, Safety()).connect()
    with pytest.raises(InputError, match="only Feetech"):
        serve(so101(type="koch_follower"))
    with pytest.raises(InputError, match="being served already"):
        serve().server.run(print)
