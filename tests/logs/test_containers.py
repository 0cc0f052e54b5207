"""Parquet, HDF5, MATLAB v7.3 and workbooks.

The files in `files/` hold the fixture `frame`, as hdf5storage, xlwt and odfpy write it.
"""

import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat

from sim2real.errors import InputError
from sim2real.logs import LogOptions, describe_log, limits
from sim2real.logs.needs import Needs
from sim2real.logs.source import read_tables
from sim2real.study.sources import read_recordings

from .conftest import JOINTS
from .writers import arrays_of

h5py, openpyxl = pytest.importorskip("h5py"), pytest.importorskip("openpyxl")
pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
pytest.importorskip("python_calamine")

FILES = Path(__file__).with_name("files")


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(list(row))
    book.save(path)
    return path


def cells(frame):
    return [list(frame.columns), *frame.to_numpy().tolist()]


def test_parquet_as_pandas_writes_it(read, frame, same, tmp_path):
    frame.attrs["load"] = 0.5
    stamps = pd.date_range("2024-03-31 01:59:59.9", periods=40, freq="4ms", tz="Europe/Berlin")
    dated = frame.drop(columns="time").set_index(stamps)
    for each in (
        frame,
        frame.set_index("time"),
        dated,
        frame.assign(mode=pd.Categorical(["a"] * 40)),
    ):
        each.to_parquet(tmp_path / "a.parquet")
        same(recording := read(tmp_path / "a.parquet"), *["as the time"] * (each is dated))
        assert set(recording.stretches[0]["load"]) == {0.5}


def test_parquet_lists_structs_and_units(read, frame, same, tmp_path, monkeypatch):
    columns = {
        "time": pa.array(frame.time),
        "q": pa.array([[0, q] for q in np.degrees(frame.angle)], pa.list_(pa.float64(), 2)),
        "cmd": pa.array([{"u": [[u]], "raw": b"1"} for u in frame.volts]),
        "embedding": pa.array([[0.0] * 300] * 40),
        "unused": pa.array([[0.0] * 100] * 40),
    }
    fields = [
        pa.field(k, v.type, metadata={"unit": "deg"} if k == "q" else None)
        for k, v in columns.items()
    ]
    pq.write_table(pa.table(columns, pa.schema(fields)), tmp_path / "a.parquet", row_group_size=7)
    assert len(describe_log(tmp_path / "a.parquet")["columns"]) == 104
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000)
    same(
        read(tmp_path / "a.parquet", columns={"angle": "q[1]", "volts": "cmd.u[0][0]"}), "from deg"
    )
    with pytest.raises(InputError, match="MB unpacked"):
        read(tmp_path / "a.parquet")


@settings(max_examples=25)
@given(st.lists(st.none() | st.lists(st.floats(allow_nan=False), max_size=4), min_size=1))
def test_ragged_cells_spread_alike_in_every_format(tmp_path_factory, rows):
    folder, width = tmp_path_factory.mktemp("ragged"), max(len(row or ()) for row in rows)
    expected = {f"x[{k}]": [(row or [])[k:][:1] or [np.nan] for row in rows] for k in range(width)}
    pq.write_table(pa.table({"x": pa.array(rows, pa.list_(pa.float64()))}), folder / "a.parquet")
    for source in (folder / "a.parquet", pd.DataFrame({"x": rows})):
        (table,) = read_tables(source, Needs(LogOptions()), None)
        for name, values in expected.items():
            np.testing.assert_array_equal(table.columns[name], np.ravel(values))


def test_hdf5_groups_attributes_and_compound_types(read, frame, same, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.attrs["load"] = 0.5
        file["log/time"], file["log/volts"] = frame.time, frame.volts.to_numpy()[:, None]
        file["log/angle"], file["log/names"] = np.degrees(frame.angle), ["a", "b"]
        file["log/angle"].attrs["units"] = np.bytes_("deg")
    same(recording := read(tmp_path / "a.h5"), "from deg")
    assert set(recording.stretches[0]["load"]) == {0.5}
    records = np.zeros(40, [("time", "i8"), ("state", [("q", "f8", 2)]), ("volts", "f8")])
    records["time"], records["volts"] = 4 * np.arange(40), frame.volts
    records["state"]["q"][:, 1] = frame.angle
    with h5py.File(tmp_path / "b.h5", "w", userblock_size=512) as file:
        file["log"], file["load"] = records, 2
        file["log"].attrs["units"] = ["ms", "rad", "V"]
    same(recording := read(tmp_path / "b.h5", columns={"angle": "state.q[1]"}), "as ms")
    assert set(recording.stretches[0]["load"]) == {2}


def test_array_cells_in_hdf5_json_and_a_workbook(read, frame, same, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["time"], file["volts"] = frame.time, frame.volts
        ragged = file.create_dataset("q", (40,), h5py.vlen_dtype(float))
        for k, angle in enumerate(frame.angle):
            ragged[k] = [0, angle, 1][: 2 + k % 2]
    texts = frame.drop(columns="angle").assign(q=[f"[0, {q!r}]" for q in frame.angle])
    texts.to_json(tmp_path / "a.json", orient="records", double_precision=15)
    book = workbook(tmp_path / "a.xlsx", log=cells(texts))
    for source in (tmp_path / "a.h5", tmp_path / "a.json", book):
        same(read(source, columns={"angle": "q[1]"}))


def test_aloha_and_robomimic_files_leave_their_images_unread(read, arm, motion, holds, tmp_path):
    _, positions, commands = arrays_of(motion, JOINTS)
    with h5py.File(tmp_path / "aloha.hdf5", "w") as file:
        file["observations/qpos"], file["action"] = positions, commands
        file["observations/qvel"] = np.zeros((60, 5))
        file.create_dataset("observations/images/top", (60, 4800, 6400, 3), "u1", chunks=True)
        file.create_dataset("observations/images/jpeg", (60, 10**7), "u1", chunks=True)
        file.create_dataset("observations/embedding", (60, 512), "f4")
    with pytest.raises(InputError, match=r'# joints = \["pan", "shoulder".*\n# rate = 50\.0$'):
        read(tmp_path / "aloha.hdf5", arm)
    holds(read(tmp_path / "aloha.hdf5", arm, rate=50, joints=JOINTS))
    with h5py.File(tmp_path / "mimic.hdf5", "w") as file:
        for k in (10, 2):
            demo = file.create_group(f"data/demo_{k}")
            demo["obs/robot0_joint_pos"], demo["actions"] = positions[k:], commands[k:]
            demo.create_dataset("obs/image", (60 - k, 8400, 8400, 3), "u1", chunks=True)
            demo.attrs["goal_x"] = k / 100
    found = read_recordings(tmp_path / "mimic.hdf5", arm, LogOptions(rate=50, joints=JOINTS))
    assert [(Path(each.name).name, each.stretches[0]["goal_x"][0]) for each in found] == [
        ("demo_2", 0.02),
        ("demo_10", 0.1),
    ]
    one = read(tmp_path / "mimic.hdf5", arm, rate=50, joints=JOINTS, variable="data.demo_10")
    holds(one, {name: values[10:] for name, values in motion.items()})


def test_only_needed_datasets_count_towards_the_limit(read, frame, same, tmp_path, monkeypatch):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(dict(frame.items()))
        file.create_dataset("audio", (10**9,), "f4", chunks=True)
        file["spare"] = np.zeros((40, 30))
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    same(read(tmp_path / "a.h5"))
    with pytest.raises(InputError, match="MB unpacked"):
        read(tmp_path / "a.h5", columns={"volts": "spare[3]"})
    with pytest.raises(InputError, match="over 10,000,000 rows"):
        read(tmp_path / "a.h5", variable="audio")


def test_matlab_v73_reads_like_v7(read, frame, same, tmp_path):
    arrays = {name: column.to_numpy() for name, column in frame.items()}
    runs, trials = np.empty(2, object), np.empty(2, [(name, object) for name in arrays])
    runs[:] = [{name: array[:30] for name, array in arrays.items()}, arrays]
    for name, array in arrays.items():
        trials[name][0], trials[name][1] = array[:30], array
    run = arrays | {"load": 0.5, "robot": "rig é", "none": np.zeros((0, 0))}
    savemat(
        tmp_path / "v7.mat", {"run": run, "m": frame.to_numpy(), "runs": runs, "trials": trials}
    )
    for variable in ("run", "runs[0]", "trials[1]", "m"):
        old, new = (
            describe_log(f, LogOptions(variable=variable))
            for f in (tmp_path / "v7.mat", FILES / "v73.mat")
        )
        assert sorted(old["columns"]) == sorted(new["columns"])
        assert [old[key] for key in ("rows", "rate", "header")] == [
            new[key] for key in ("rows", "rate", "header")
        ]
    same(read(FILES / "v73.mat", variable="trials[1]"))
    same(read(FILES / "v73.mat", variable="runs[0]"), expected=frame[:30])
    same(
        read(
            FILES / "v73.mat", variable="m", time="m[0]", columns={"volts": "m[1]", "angle": "m[2]"}
        )
    )


@pytest.mark.parametrize("file", ["log.xls", "log.ods"])
def test_other_workbooks(read, same, file):
    same(read(FILES / file))


def test_a_workbook_with_titles_units_and_dates(read, frame, same, tmp_path):
    start = datetime(2024, 1, 31, 23, 59, 59, 900000)
    for stamp in (lambda step: start + step, lambda step: (start + step).time(), lambda step: step):
        data = [
            [None, stamp(timedelta(seconds=t)), u, np.degrees(q)] for t, u, q in frame.to_numpy()
        ]
        top = [
            [],
            [None, "Rig 3"],
            [None, "load", 0.5],
            [None, *frame.columns],
            [None, None, "V", "deg"],
        ]
        recording = read(path := workbook(tmp_path / "a.xlsx", log=top + data))
        np.testing.assert_allclose(recording.stretches[0]["angle"], frame.angle, atol=1e-12)
        assert (recording.rate, recording.stretches[0]["load"][0]) == (250, 0.5)
    data[9][3] = "oops"
    with pytest.raises(InputError, match=r"a\.xlsx, row 15: 'oops'"):
        read(workbook(path, log=top + data))


def test_several_sheets(read, joint, frame, same, tmp_path):
    path, other = tmp_path / "a.xlsx", pd.DataFrame(np.ones((99, 4)), columns=list("wxyz"))
    workbook(path, notes=[["Recorded on Monday"]], other=cells(other), log=cells(frame))
    same(read(path), "read 'log'.")
    workbook(path, first=cells(frame), second=cells(frame[:30]))
    assert [Path(each.name).name for each in read_recordings(path, joint, LogOptions())] == [
        "first",
        "second",
    ]
    same(read(path, variable="second"), expected=frame[:30])
    with pytest.raises(InputError, match="unknown sheet 'Second'"):
        read(path, variable="Second")
    workbook(path, state=cells(frame[["time", "angle"]]), sent=cells(frame[["time", "volts"]]))
    same(read(path), "merged by time", "Merged 40 separate rows")


@pytest.mark.parametrize(
    ("suffix", "module"),
    [
        ("parquet", "pyarrow.parquet"),
        ("h5", "h5py"),
        ("xlsx", "python_calamine"),
        ("xls", "python_calamine"),
        ("mat", "h5py"),
    ],
)
def test_damage_and_missing_extras(read, frame, tmp_path, monkeypatch, suffix, module):
    frame.to_parquet(tmp_path / "a.parquet")
    workbook(tmp_path / "a.xlsx", log=cells(frame))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(dict(frame.items()))
    path = {"xls": FILES / "log.xls", "mat": FILES / "v73.mat"}.get(
        suffix, tmp_path / f"a.{suffix}"
    )
    with pytest.raises(InputError, match=rf"cut\.{suffix} is damaged or cut off.*again"):
        read(path.read_bytes()[: path.stat().st_size // 2], file=f"cut.{suffix}")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match="needs the extra `logs`"):
        read(path)


def test_a_folder_of_plain_tables_passes_over_what_they_came_from(joint, frame, tmp_path):
    workbook(tmp_path / "a.xlsx", log=cells(frame[:30]))
    frame[:20].to_parquet(tmp_path / "b.parquet")
    (tmp_path / "~$a.xlsx").write_bytes(b"the lock of an open workbook")
    assert len(read_recordings(tmp_path, joint, LogOptions())) == 2
    frame.to_csv(tmp_path / "a.csv")
    (only,) = read_recordings(tmp_path, joint, LogOptions())
    assert "Passed over a.xlsx, b.parquet" in only.repairs[-1]
