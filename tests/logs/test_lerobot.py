"""Data sets laid out as LeRobot's are. `test_lerobot_writer.py` has those of its own writer."""

import json
import tomllib
from dataclasses import replace

import numpy as np
import pytest
from helpers import mjcf_env

from sim2real import Study
from sim2real.errors import InputError
from sim2real.logs import LogOptions, describe_log
from sim2real.logs.lerobot_modes import possible_modes
from sim2real.study.sources import inspect_log, read_recordings

from .conftest import JOINTS
from .writers import arrays_of

pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")

NAMES = [f"{joint}.pos" for joint in JOINTS]
HALF_RANGES = np.array([1.9, 1.6, 2.4, 1.7, 2.7])


def write(folder, episodes, names=NAMES, version=3, fps=50):
    """`episodes` are pairs of states and actions, each (rows, joints) in the data set's units."""
    width = episodes[0][0].shape[1]
    feature = {"dtype": "float32", "shape": [width], "names": names}
    features = {"action": feature, "observation.state": feature}
    features |= {"observation.images.top": {"dtype": "image", "shape": [48, 64, 3]}}
    features |= {key: {"shape": [1], "names": None} for key in ("timestamp", "episode_index")}
    kind, tables = pa.list_(pa.float32(), width if version == 3 else -1), []
    for index, (states, actions) in enumerate(episodes):
        columns = {
            "action": pa.array(actions.tolist(), kind),
            "observation.state": pa.array(states.tolist(), kind),
            "observation.images.top": [{"bytes": b"\x89PNG", "path": "a.png"}] * len(states),
            "timestamp": (np.arange(len(states)) / fps).astype(np.float32),
            "frame_index": np.arange(len(states)),
            "episode_index": np.full(len(states), index),
        }
        tables.append(pa.table(columns))
    (folder / "data/chunk-000").mkdir(parents=True)
    for k, table in enumerate([pa.concat_tables(tables)] if version == 3 else tables):
        stem = f"file-{k:03d}" if version == 3 else f"episode_{k:06d}"
        pq.write_table(table, folder / f"data/chunk-000/{stem}.parquet")
    frames = sum(map(len, tables))
    info = {"codebase_version": f"v{version}.0", "fps": fps, "total_frames": frames}
    (folder / "meta").mkdir()
    (folder / "meta/info.json").write_text(json.dumps(info | {"features": features}))
    return folder


@pytest.fixture
def radians(motion):
    return np.array(arrays_of(motion, JOINTS)[1:])


@pytest.mark.parametrize(
    ("names", "version", "words"),
    [
        (NAMES, 3, "by name."),
        ([f"main_{joint}" for joint in JOINTS], 2, "former calibration"),
        ({"motors": JOINTS}, 2, "by name."),
        (None, 2, "the env's order"),
        (["state"], 2, "the env's order"),
    ],
)
def test_names_of_every_age(read, arm, radians, holds, tmp_path, names, version, words):
    folder = write(tmp_path, [np.degrees(radians)], names, version)
    repairs = holds(read(folder, arm, lerobot_units="degrees"), atol=1e-7)
    assert words in repairs
    assert "as degrees" in repairs
    assert " row " not in repairs


@pytest.mark.parametrize("version", [2, 3])
def test_episodes_stay_apart(read, arm, radians, motion, holds, tmp_path, version):
    episodes = [radians, radians[:, :2], radians[:, ::-1], radians[:, :30] + 0.1]
    folder = write(tmp_path / "sets/a", episodes, version=version)
    options = LogOptions(lerobot_units="radians")
    for source in (folder, folder.parent):
        found = read_recordings(source, arm, options)
        assert [each.name for each in found] == [f"{folder}/episode-{k}" for k in (0, 2, 3)]
    assert "episode-1, with under 5 rows" in holds(found[0], atol=1e-7)
    assert (found[1].repairs, found[1].starts) == ((), (0.0,))
    whole = read(folder, arm, lerobot_units="radians")
    assert [len(each["pan"]) for each in whole.stretches] == [60, 60, 30]
    backwards = {name: values[::-1] for name, values in motion.items()}
    holds(read(folder, arm, lerobot_units="radians", where={"episode": 2}), backwards, 1e-7)
    file = sorted(folder.rglob("*.parquet"))[0]
    holds(read(file, arm, lerobot_units="radians", where={"episode_index": 0}), atol=1e-7)
    alone = read(file.read_bytes(), arm, "a.parquet", lerobot_units="radians", where={"episode": 0})
    assert "the env's order" in holds(alone, atol=1e-7)
    found = describe_log(folder)
    assert (found["rows"], found["episodes"], found["rate"], found["repairs"]) == (152, 4, 50, [])
    assert not any("image" in column for column in found["columns"])


def test_an_unclear_unit_is_asked_for(read, arm, radians, holds, tmp_path):
    folder = write(tmp_path, [100 * radians / HALF_RANGES])
    with pytest.raises(InputError, match="allow degrees or range_m100_100") as error:
        read(folder, arm)
    assert '# lerobot_units = "degrees"  # or "range_m100_100"' in error.value.logs_table
    holds(read(folder, arm, lerobot_units="range_m100_100"), atol=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_encoder_steps_tell_the_unit(seed):
    """The formulas are those of LeRobot's `MotorsBus._normalize`."""
    rng = np.random.default_rng(seed)
    low, high = rng.integers(600, 1200, 5), rng.integers(2900, 3500, 5)
    counts = rng.integers(1500, 2600, (40, 5))
    degrees = (counts - (low + high) / 2) * 360 / 4095
    shares = (counts - low) / (high - low) * 200 - 100

    def modes(values):
        return possible_modes(values.astype(np.float32).astype(float).T)[0]

    assert (modes(degrees), modes(shares)) == (["degrees"], ["range_m100_100"])
    smooth = rng.uniform(-1, 1, (40, 5))
    assert (len(modes(smooth)), len(modes(90 * smooth)), modes(150 * smooth)) == (3, 2, ["degrees"])
    assert len(modes(np.round(90 * smooth))) == len(modes(np.round(90 * smooth, 1))) == 2


def test_a_gripper_and_a_gear(read, tmp_path):
    (tmp_path / "hand.xml").write_text("""<mujoco><compiler angle="radian"/><worldbody>
      <body><joint name="wrist" range="-3 3"/><geom size=".1"/>
      <body><joint name="gripper" range="-0.2 1.8"/><geom size=".1"/></body></body></worldbody>
      <actuator><position name="turn" joint="wrist" gear="2" ctrlrange="-6 6"/>
      <position name="grip" joint="gripper" ctrlrange="-0.2 1.8"/></actuator></mujoco>""")
    env, ramp = mjcf_env(tmp_path / "hand.xml"), np.linspace(0, 1, 20)
    states = np.c_[120 * ramp, 100 * ramp]
    folder = write(tmp_path / "set", [(states, states / 2)], ["wrist.pos", "gripper.pos"])
    recording = read(folder, env, columns={"wrist_pos": {"sign": -1, "offset": 0.5}})
    (found,), turn = recording.stretches, np.radians(120) * ramp
    expected = {
        "wrist_pos": 0.5 - turn,
        "turn": turn,
        "gripper_pos": 2 * ramp - 0.2,
        "grip": ramp - 0.2,
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=1e-6, err_msg=name)
    assert "since they reach 120. Read gripper as 0 to 100" in recording.repairs[-1]
    wrong = read(folder, env, lerobot_units="range_m100_100")
    assert "Check logs.lerobot_units: the positions seem to be in degrees" in str(wrong.repairs)


def test_other_names_are_settled_by_the_ready_table(read, arm, radians, holds, tmp_path):
    names = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll"]
    folder = write(tmp_path, [np.degrees(radians)], [f"{name}.pos" for name in names])
    with pytest.raises(InputError, match="no column 'shoulder_pos'") as error:
        read(folder, arm)
    table = tomllib.loads(error.value.logs_table.replace("\n# ", "\n"))["logs"]
    holds(read(folder, arm, **table), atol=1e-7)
    holds(read(folder, arm, joints=JOINTS, lerobot_units="degrees"), atol=1e-7)
    ready = inspect_log(folder, LogOptions(joints=JOINTS, lerobot_units="degrees"), arm)
    holds(read(folder, arm, **tomllib.loads(ready["logs_table"])["logs"]), atol=1e-7)


def test_float32_stamps_of_a_long_episode_need_no_repair(read, joint, tmp_path):
    time = np.arange(1_500_000, 1_500_200) / 500
    columns = {"timestamp": time.astype(np.float32), "angle": np.sin(time), "volts": np.cos(time)}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    recording = read(tmp_path / "a.parquet", replace(joint, rate=50))
    assert (recording.rate, recording.repairs) == (500, ())
    assert recording.stretches[0]["angle"].tolist() == columns["angle"].tolist()


def test_doubtful_and_damaged_data_sets(read, arm, radians, tmp_path):
    states = radians[0]
    folder = write(tmp_path, [(states[:-1], states[1:])] * 2, version=2)
    first, second = sorted(folder.rglob("*.parquet"))
    second.write_bytes(second.read_bytes()[:-50])
    with pytest.raises(InputError, match=r"damaged or cut off \(episode_000001\.parquet"):
        read(folder, arm)
    second.unlink()
    repairs = " ".join(read(folder, arm, lerobot_units="radians").repairs)
    assert "Found 59 frames, where meta/info.json states 118" in repairs
    assert "repeats the measured state" in repairs
    first.unlink()
    with pytest.raises(InputError, match="no Parquet file under data/"):
        read(folder, arm)


def test_each_episode_is_replayed_into_its_own_file(radians, tmp_path):
    folder = write(tmp_path / "set", [radians, radians[:, :30]])
    overrides = {"logs.lerobot_units": "radians", "simulator.engine": "mujoco"}
    found = Study.load("arm/npdr", overrides).replay(folder, None, tmp_path / "out")
    assert [each["rows"] for each in found["logs"].values()] == [60, 30]
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == [
        "episode-0.csv",
        "episode-1.csv",
    ]


def test_a_travel_unlike_the_models_range_is_reported_with_its_factor(read, arm, radians, tmp_path):
    travels = np.round(2 * HALF_RANGES * 4095 / (2 * np.pi))
    travels[-1] = 4095  # LeRobot gives a wrist's roll the full turn
    counts = np.round(radians * 4095 / (2 * np.pi) + travels / 2)
    folder = write(tmp_path, [counts / travels * 200 - 100])
    (doubt,) = (each for each in read(folder, arm).repairs if each.startswith("Check"))
    assert "roll.pos': its steps show a calibrated travel of 6.28 rad" in doubt
    entry = {"unit": float(doubt.rpartition("unit = ")[2][:-1])}
    (found,) = read(folder, arm, columns={"roll": entry, "roll_pos": entry}).stretches
    np.testing.assert_allclose([found["roll_pos"], found["roll"]], radians[..., -1], atol=1e-3)


def test_a_reversed_gripper_stays_within_its_range(read, tmp_path):
    (tmp_path / "hand.xml").write_text("""<mujoco><compiler angle="radian"/><worldbody>
      <body><joint name="gripper" range="-0.2 1.8"/><geom size=".1"/></body></worldbody>
      <actuator><position name="grip" joint="gripper" ctrlrange="-0.2 1.8"/></actuator></mujoco>""")
    env, ramp = mjcf_env(tmp_path / "hand.xml"), np.linspace(0, 1, 20)
    folder = write(tmp_path / "set", [(100 * ramp[:, None], 50 * ramp[:, None])], ["gripper.pos"])
    columns = {"gripper_pos": {"sign": -1}, "grip": {"sign": -1}}
    (found,) = read(folder, env, lerobot_units="degrees", columns=columns).stretches
    np.testing.assert_allclose(found["gripper_pos"], 1.8 - 2 * ramp, atol=1e-6)
    np.testing.assert_allclose(found["grip"], 1.8 - ramp, atol=1e-6)
