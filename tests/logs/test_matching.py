import tomllib

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim2real.cli import text
from sim2real.errors import InputError
from sim2real.logs import LogOptions
from sim2real.logs.ready_table import Draft
from sim2real.study.sources import inspect_log

from .conftest import JOINTS


def renamed(motion, state, command):
    names = {f"{j}_pos": state.format(j) for j in JOINTS} | {j: command.format(j) for j in JOINTS}
    return pd.DataFrame(motion).rename(columns=names)


@pytest.mark.parametrize(
    ("state", "command"),
    [
        ("/joint_states/{}_joint/position", "/joint_commands/{}_joint/position"),
        ("{}Angle", "{}Target"),
        ("q_{}", "q_des_{}"),
        ("{}", "{}_cmd"),
        ("{}_actual", "{}_target"),
        ("Present_Position.{}", "Goal_Position.{}"),
        ("observation.state.{}.pos", "action.{}.pos"),
    ],
)
def test_columns_are_matched_to_joints(read, arm, motion, holds, state, command):
    frame = renamed(motion, state, command).assign(pan_velocity=1.0, elbow_pos_error=0.0)
    assert "by the names of the joints" in holds(read(frame, arm))


def test_the_ready_table_reads_the_log_and_the_studys_own(read, arm, motion, holds, tmp_path):
    frame = renamed(motion, "{} position", "{}_cmd").rename(columns={"time": "tick"})
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    found = inspect_log(path, LogOptions(time=["tick", "time"]), arm)
    assert text.log("a.csv", found).endswith(found["logs_table"])
    table = tomllib.loads(found["logs_table"])["logs"]
    assert table["columns"]["elbow"] == ["elbow_cmd", "elbow"]
    assert holds(read(path, arm, **table)) == holds(read(pd.DataFrame(motion), arm, **table)) == ""


def test_a_position_with_its_actions_name_is_not_taken_for_that(read, arm, motion, holds, tmp_path):
    renamed(motion, "{}", "{}_cmd").to_csv(path := tmp_path / "a.csv", index=False)
    table = tomllib.loads(inspect_log(path, LogOptions(), arm)["logs_table"])["logs"]
    assert holds(read(path, arm, **table)) == holds(read(pd.DataFrame(motion), arm, **table)) == ""


@pytest.mark.parametrize(("state", "command"), [("error_pos_{}", "{}"), ("{}_pos", "pwm_cmd_{}")])
def test_a_further_word_makes_a_column_only_a_candidate(read, arm, motion, holds, state, command):
    with pytest.raises(InputError, match="has no column") as error:
        read(frame := renamed(motion, state, command), arm)
    holds(read(frame, arm, **tomllib.loads(error.value.logs_table.replace("\n# ", "\n"))["logs"]))


@pytest.mark.parametrize("as_attribute", [False, True])
def test_hdf5_arrays_follow_the_files_joint_names(read, arm, motion, holds, tmp_path, as_attribute):
    order = JOINTS[::-1]
    with pytest.importorskip("h5py").File(path := tmp_path / "a.h5", "w") as file:
        file["time"] = motion["time"]
        file["qpos"] = pd.DataFrame(motion)[[f"{joint}_pos" for joint in order]].to_numpy()
        file["action"] = pd.DataFrame(motion)[order].to_numpy()
        (file.attrs if as_attribute else file)["joint_names"] = order
    assert "from 'qpos' by name" in holds(read(path, arm))


def test_undecided_columns_get_candidates(read, arm, motion, holds):
    names = {"elbow_pos": "elbw_pos", "wrist": 'u "4"'}
    frame = pd.DataFrame(motion).rename(columns=names)
    with pytest.raises(InputError, match="has no column 'elbow_pos', 'wrist'") as error:
        read(frame, arm, columns={"elbow_pos": {"unit": "rad"}})
    table = error.value.logs_table
    assert str(error.value).endswith(table)
    assert tomllib.loads(table) == {"logs": {"columns": {}}}
    chosen = tomllib.loads(table.replace("\n# ", "\n"))["logs"]
    assert chosen["columns"]["elbow_pos"] == {"column": "elbw_pos", "unit": "rad"}
    holds(read(frame, arm, **chosen))


def test_two_columns_for_one_joint_are_not_guessed_at(read, arm, motion):
    frame = pd.DataFrame(motion).rename(columns={"pan_pos": "left_pan_pos"})
    with pytest.raises(InputError, match='# pan_pos = "left_pan_pos"  # or "right_pan_pos"'):
        read(frame.assign(right_pan_pos=0.0), arm)


TEXT = st.text("a.é😀 \"'\\#=[\n\r\t\0\x1b\x7f", min_size=1)


@given(TEXT, TEXT, TEXT)
def test_any_text_is_quoted_in_the_ready_table(signal, column, label):
    draft = Draft(columns={signal: column}, open_columns={signal + "2": [column, label]})
    table = draft.toml(LogOptions(where={column: [label]}))
    decided = {"where": {column: [label]}, "columns": {signal: [column, signal]}}
    assert tomllib.loads(table) == {"logs": decided}
    assert tomllib.loads(table.replace("\n# ", "\n"))["logs"]["columns"][signal + "2"] == column
