"""Follows the guides for LeRobot and ROS 2 to the letter, from recordings of each study's twin.

The robots move in real time, so `make lerobot-check` runs this apart from the other tests.
"""

import os
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from machine import ROBOTS
from tutorial import PAGE, follow

from sim2real import Study, new_env, open_run

WRITERS = runpy.run_path(str(Path(__file__).parent / "logs/writers.py"))
LINKS = {"pan": ("0 0 1", 0.05), "lift": ("0 1 0", 0.1), "elbow": ("0 1 0", 0.2)}
LINKS |= {"wrist": ("0 1 0", 0.2)}


def urdf():
    parts, parent = ['<link name="base"/>'], "base"
    for name, (axis, height) in LINKS.items():
        parts.append(
            f'<link name="{name}"><inertial><origin xyz="0 0 0.05"/><mass value="0.3"/>'
            '<inertia ixx="1e-3" iyy="1e-3" izz="5e-4" ixy="0" ixz="0" iyz="0"/></inertial></link>'
            f'<joint name="{name}_joint" type="revolute"><parent link="{parent}"/>'
            f'<child link="{name}"/><origin xyz="0 0 {height}"/><axis xyz="{axis}"/>'
            '<limit lower="-2" upper="2" effort="5" velocity="3"/>'
            '<dynamics damping="0.1" friction="0.02"/></joint>'
        )
        parent = name
    tool = '<joint name="tool" type="fixed"><parent link="wrist"/><child link="tcp"/>'
    tool += '<origin xyz="0 0 0.1"/></joint><link name="tcp"/>'
    return f'<robot name="arm">{"".join(parts)}{tool}</robot>'


@pytest.fixture(autouse=True)
def fresh_folder(tmp_path, monkeypatch):
    """With a `sim2real` of this Python on the PATH, and a DDS domain of its own."""
    (command := tmp_path / "bin/sim2real").parent.mkdir()
    command.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m sim2real "$@"\n')
    command.chmod(0o755)
    monkeypatch.setenv("PATH", str(command.parent), os.pathsep)
    monkeypatch.setenv("HF_LEROBOT_HOME", str(tmp_path / "lerobot"))
    monkeypatch.setenv("SIM2REAL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("ROS_DOMAIN_ID", "87")
    monkeypatch.chdir(tmp_path)


def recorded(model):
    """The env that the guide will make, and three chirps on its twin."""
    study = Study.load(new_env("scratch", mjcf=model, task="reach"))
    run = study.record("chirp", 3, "scratch/logs", amplitude=0.4)
    return study.env, [dict(episode.columns) for episode in run.episodes.values()]


def assert_reaches(env):
    delay = open_run("runs/fit").summary["parameters"]["action_delay"]["estimate"]
    assert delay == pytest.approx(env.twin.parameters["action_delay"], abs=0.01)
    assert open_run("runs/rehearsal").summary["policy"]["successes"] == 3
    last = pd.read_csv("runs/rehearsal/deployments/0/log-0000.csv", comment="#").iloc[-2]
    assert last.time > 4.5 and env.as_measured().graphs["success"](dict(last))["success"]


def test_an_so101_from_a_data_set():
    pytest.importorskip("lerobot")
    if not (ROBOTS / "so101").is_dir():
        pytest.skip("the SO-101's model is not part of this repository; set SIM2REAL_ROBOTS")
    Path("so101").symlink_to(ROBOTS / "so101")
    env, episodes = recorded("so101/scene.xml")
    joints, step = [action.name for action in env.actions], 2 * np.pi / 4095
    for columns in episodes:
        columns |= {f"{j}_pos": np.round(columns[f"{j}_pos"] / step) * step for j in joints}
    gripper = tuple(env.physics.model.joint("gripper").range)
    WRITERS["write_lerobot"](Path("my-data"), episodes, joints, 50, gripper)
    follow(PAGE.with_name("lerobot.md").read_text())
    assert_reaches(env)


def test_a_ros_2_robot_from_a_bag():
    Path("robot.urdf").write_text(urdf())
    env, episodes = recorded("robot.urdf")
    WRITERS["write_bag"](Path("my-bag"), episodes[0], [action.name for action in env.actions])
    follow(PAGE.with_name("ros2.md").read_text())
    assert_reaches(env)
