import json
import os
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from sim2real import Action, State
from sim2real.episodes import Episode
from sim2real.errors import InputError
from sim2real.logs import Recording, describe_log, limits, write_csv

SHARED = Path(__file__).parents[3] / "shared" / "recordings"
RECORDINGS = Path(os.environ.get("SIM2REAL_RECORDINGS", SHARED))
real = pytest.mark.skipif(not RECORDINGS.is_dir(), reason=f"no recordings at {RECORDINGS}")


@pytest.fixture
def arrays(frame):
    return {name: column.to_numpy() for name, column in frame.items()}


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table"])
def test_json_as_pandas_writes_it(read, frame, same, orient):
    same(read(frame.to_json(orient=orient, double_precision=15), file="log.json"))


def test_nested_json_with_a_header(read, frame, same):
    rows = [{"t": t, "cmd": {"u": u}, "q": [0, q]} for t, u, q in frame.to_numpy().tolist()]
    text = json.dumps({"meta": {"load": 3}, "data": rows})
    recording = read(text, columns={"volts": "cmd.u", "angle": "q[1]"})
    same(recording)
    assert set(recording.stretches[0]["load"]) == {3.0}


def test_json_lines(read, frame, same):
    lines = ['{"load": 2}', *map(json.dumps, frame.to_dict("records"))]
    same(read("\n".join(lines[1:])))
    same(read("\n".join(lines[1:])[:-9]), "cut off", expected=frame[:-1])
    assert set(read("\n".join(lines)).stretches[0]["load"]) == {2.0}
    lines[7] = lines[7].replace(":", "=")
    with pytest.raises(InputError, match=r"row 8, column \d+: this is not valid JSON"):
        read("\n".join(lines))


def test_npz(read, arrays, same, tmp_path):
    np.savez(tmp_path / "a.npz", **arrays, load=0.5, gains=[1, 2])
    same(recording := read(tmp_path / "a.npz"))
    assert set(recording.stretches[0]["load"]) == {0.5}
    np.savez(tmp_path / "b.npz", **arrays, extra=np.array([{}], object))
    with pytest.raises(InputError, match="extra holds pickled objects"):
        read(tmp_path / "b.npz")


def test_mat_structs_matrices_and_cells(read, frame, arrays, same, tmp_path):
    path = tmp_path / "a.mat"
    savemat(path, {"run": arrays}, do_compression=True)
    same(read(path))
    for matrix in (frame.to_numpy(), frame.to_numpy().T):
        savemat(path, {"m": matrix})
        same(read(path, time="m[0]", columns={"volts": "m[1]", "angle": "m[2]"}))
    cells = np.empty(2, object)
    cells[:] = [{name: array[:30] for name, array in arrays.items()}, arrays]
    savemat(path, {"runs": cells})
    same(read(path, variable="runs[1]"))
    same(read(path, variable="runs[0]"), expected=frame[:30])
    with pytest.raises(InputError, match=r"no variable 'x'.*runs\[0\]\.time \(30 values\)"):
        read(path, variable="x")


@pytest.mark.parametrize("suffix", ["npz", "mat"])
def test_packed_files_are_bounded_and_checked(read, tmp_path, monkeypatch, suffix):
    path, data = tmp_path / f"a.{suffix}", {"time": np.zeros(100_000)}
    if suffix == "npz":
        np.savez_compressed(path, **data)
    else:
        savemat(path, data, do_compression=True)
    with pytest.raises(InputError, match=f"cut.{suffix}"):
        read(path.read_bytes()[:300], file=f"cut.{suffix}")
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    with pytest.raises(InputError, match="MB unpacked"):
        read(path)


@pytest.mark.parametrize(
    ("file", "content", "remedy"),
    [
        ("a.feather", b"ARROW1", "Feather.*to_parquet"),
        ("a.sqlite", b"SQLite format 3", "end its name in .mcap or .db3"),
        ("a.csv", pickle.dumps([1]), "pickle"),
        ("a.bin", bytes(range(256)), "binary"),
    ],
)
def test_other_formats_are_refused_by_name(read, file, content, remedy):
    with pytest.raises(InputError, match=f"{file}.*{remedy}"):
        read(content, file=file)


def test_data_frames(read, frame, same):
    same(read(frame))
    same(read(frame.set_index("time")))
    stamps = pd.date_range("2024-03-31 01:59:59.9", periods=40, freq="4ms", tz="Europe/Berlin")
    same(read(frame.drop(columns="time").set_index(stamps)))


def test_an_episode_reads_alike_from_memory_csv_and_npz(read, joint, arrays, frame, same, tmp_path):
    episode = Episode(1.0, columns=arrays | {"volts": np.r_[arrays["volts"][:-1], np.nan]})
    episode.save(tmp_path / "a.npz")
    write_csv(episode, tmp_path / "a.csv")
    frame.loc[39, "volts"] = frame.volts[38]
    sources = [read(tmp_path / "a.npz"), read(tmp_path / "a.csv")]
    for recording in [Recording.of("first", episode, joint), *sources]:
        same(recording)
        # The parser of pandas 2 may miss the last bit.
        assert recording.stretches[0]["angle"] == pytest.approx(arrays["angle"], rel=0, abs=1e-15)
    assert (tmp_path / "a.csv").read_text().splitlines()[-1].startswith("0.156,,")


def test_an_episode_may_be_one_step_long_but_needs_columns(joint):
    columns = {"time": [0, 0.01], "angle": [0, 500], "volts": [1, np.nan]}
    recording = Recording.of("short", Episode(0.0, columns=columns), joint)
    assert (recording.rate, recording.repairs) == (100.0, ())
    assert recording.stretches[0]["volts"].tolist() == [1, 1]
    with pytest.raises(InputError, match="no signals"):
        Recording.of("bare", Episode(0.0), joint)


def test_exported_names_stay_text_in_a_spreadsheet(arrays, tmp_path):
    names = ["=1+1", "+a", "-b", "@c", "'=d", "e,f"]
    columns = dict.fromkeys(names, arrays["angle"]) | {"time": arrays["time"]}
    write_csv(Episode(0.0, columns=columns), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().startswith("time,'=1+1,'+a,'-b,'@c,''=d,\"e,f\"\n")
    assert describe_log(tmp_path / "a.csv")["columns"] == ["time", *names]


@real
def test_real_qube_logs_pass_unchanged(read, furuta):
    files = sorted(RECORDINGS.glob("qube/*/*.csv"))
    assert files
    for file in files:
        recording, table = read(file, furuta), pd.read_csv(file)
        assert (recording.rate, recording.repairs) == (250.0, ())
        for name, values in recording.stretches[0].items():
            np.testing.assert_allclose(values, table[name], rtol=1e-12)


@real
def test_real_double_pendulum_logs_stay_whole(read, joint):
    env = replace(
        joint,
        states=[State("angle", "rad")],
        actions=[Action("volts", -9, 9, "N m", safe=0.0)],
        dynamics=lambda s, p: {"angle": s.volts},
    )
    columns = {"angle": ["pos1", "pos_meas1"], "volts": ["tau1", "tau_con1"]}
    files = sorted(RECORDINGS.glob("double-pendulum/*/*.csv"))
    assert files
    for file in files:
        recording = read(file, env, columns=columns)
        (stretch,) = recording.stretches
        assert recording.rate in (200.0, 500.0)
        assert len(stretch["angle"]) / recording.rate == pytest.approx(10, abs=0.02)


@real
def test_real_awkward_files(read):
    folder = RECORDINGS / "awkward"
    indexed = describe_log(folder / "pandas_index_column.csv")
    assert (indexed["time"], indexed["rate"], indexed["repairs"]) == ("time", 100.0, [])
    repeated = describe_log(folder / "spaced_header_duplicate_time.csv")
    assert "1 repeated time stamp (at row 3)" in repeated["repairs"][0]
    bag = describe_log(folder / "rosbag_gripperpose.csv")
    assert (bag["rows"], bag["duration"]) == (299, 2.483680632)
    assert "Time_id[0]" in describe_log(folder / "matlab_cell_arrays.mat")["repairs"][0]
    cells = read(
        folder / "matlab_cell_arrays.mat",
        variable=["Time_vad[1]", "Y_vad[1]"],
        time="Time_vad[1]",
        columns={"angle": "Y_vad[1][0]", "volts": {"value": 0}},
    )
    assert (cells.rate, len(cells.stretches[0]["angle"])) == (1000.0, 9166)
    with pytest.raises(InputError, match=r"MATLAB objects.*writetable"):
        describe_log(folder / "simulink_dataset_object.mat")
