import ast
import inspect
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from helpers import mjcf_env
from hypothesis import given
from hypothesis import strategies as st

from sim2real import Input
from sim2real.base.options import parse
from sim2real.errors import InputError
from sim2real.logs import LogOptions
from sim2real.logs.options import Column, ColumnAndUnit
from sim2real.logs.units import factor

TIME = np.arange(1000) / 250


def swing(angle):
    return pd.DataFrame({"time": TIME, "volts": 0.0, "angle": angle})


@pytest.mark.parametrize(
    ("unit", "into", "expected"),
    [
        ("rev", "rad", 2 * np.pi),
        ("rpm", "deg/s", 6),
        ("mNm", "N m", 1e-3),
        ("N-m", "N*m", 1),
        ("mm/s²", "m/s^2", 1e-3),
        ("µs", "s", 1e-6),
        ("%", "", 0.01),
        ("ticks/ms", "ticks/s", 1e3),
        ("deg", "m", None),
        ("deg/s", "rad", None),
        ("ticks", "rad", None),
    ],
)
def test_factors(unit, into, expected):
    assert factor(unit, into) == pytest.approx(expected)


def test_unit_sign_and_offset(read, frame, same):
    logged = frame.assign(angle=np.degrees(0.5 - frame.angle), volts=frame.volts * 4)
    logged.columns = ["time", "u", "q (mm)"]
    columns = {
        "angle": {"column": ["pos", "Q"], "unit": "deg", "sign": -1, "offset": 0.5},
        "volts": {"column": "u", "unit": 0.25},
    }
    same(recording := read(logged, columns=columns))
    assert list(recording.stretches[0]) == ["angle", "volts", "load"]


@pytest.mark.parametrize(
    ("logs", "message"),
    [
        ({"columns": {"angle": "q"}}, r"(?s)'time', 'volts', 'angle'.*\[logs.columns\]\n# angle ="),
        ({"columns": {"angel": "q"}}, "Did you mean 'angle'"),
        ({"columns": {"angle": {"unit": "mm"}}}, "angle.unit: 'mm' .* 'rad'"),
        ({"columns": {"angle": {"sign": 2}}}, "must be 1 or -1"),
        ({"columns": {"angle": {"value": 2}}}, "must come from a column"),
        ({"columns": {"load": {"value": 2, "header": "m"}}}, "exclude each other"),
        ({"columns": {"load": {"header": "m"}}}, "no header field 'm'"),
        ({"columns": {"load": {"files": {"a.csv": 1}}}}, "no value for.*a.csv"),
        ({"time": {"unit": "deg"}}, "no unit of time"),
        ({"time": "clock"}, "no column 'clock'"),
    ],
)
def test_bad_options(read, frame, logs, message):
    with pytest.raises(InputError, match=message):
        read(frame, **logs)


def test_unclear_columns_are_refused(read, frame, same):
    with pytest.raises(InputError, match="'ticks', which is unknown"):
        read(frame.rename(columns={"angle": "angle (ticks)"}))
    twice = pd.concat([frame, -frame.angle], axis=1)
    with pytest.raises(InputError, match="any of the columns angle, angle#2"):
        read(twice)
    same(read(twice, columns={"angle": {"column": "angle#2", "sign": -1}}))


@pytest.mark.parametrize(
    ("top", "source", "expected"),
    [
        ("", {}, 0.25),
        ("# Load = 2\n", {}, 2),
        ("mass: 300 g\n", {"header": "mass"}, 0.3),
        ("# load = 2\n", {"value": 7}, 7),
        ("", {"files": {"g.csv": 1, "log.csv": 0.2, "other/log.csv": 3}}, 0.2),
    ],
)
def test_inputs(read, frame, top, source, expected):
    recording = read(top + frame.to_csv(index=False), columns={"load": source})
    assert recording.stretches[0]["load"] == pytest.approx([expected] * 40)


def test_an_input_that_only_the_task_reads_needs_no_column(read, joint, frame):
    env = replace(joint, inputs=[*joint.inputs, Input("goal", (1, 2))], reward=lambda s: s.goal)
    recording = read(frame, env)
    assert recording.missing == ("goal",) and set(recording.stretches[0]["goal"]) == {1.5}
    recording = read(frame.assign(goal=1.25), env)
    assert recording.missing == () and set(recording.stretches[0]["goal"]) == {1.25}
    with pytest.raises(InputError, match="no column 'aim'"):
        read(frame, env, columns={"goal": "aim"})


def test_an_input_that_a_models_law_reads_must_be_logged(read, frame):
    xml = """<mujoco><worldbody><body><joint name="j"/><geom size="1"/></body></worldbody>
    <actuator><motor name="volts" joint="j" ctrlrange="-1 1"/></actuator></mujoco>"""
    inputs, log = [Input("goal", (1, 2))], frame.rename(columns={"angle": "j_pos"})
    assert read(log, mjcf_env(xml, inputs=inputs)).missing == ("goal",)
    with pytest.raises(InputError, match="no column 'goal'"):
        read(log, mjcf_env(xml, {"law": lambda s, p: s.volts * s.goal}, inputs=inputs))


@pytest.mark.parametrize(
    "reader",
    [{"dynamics": lambda s, p: s["goal.value"]}, {"unstable": lambda s: s["goal.value"] > 0.5}],
)
def test_a_drawn_input_that_a_replay_reads_must_be_logged(read, joint, frame, reader):
    env = replace(joint, inputs=[*joint.inputs, Input("goal.value", (0, 1))], **reader)
    with pytest.raises(InputError, match=r"no column 'goal\.value'"):
        read(frame, env)
    recording = read(frame, env, columns={"goal.value": "volts"})
    assert recording.stretches[0]["goal.value"].tolist() == frame.volts.tolist()


def test_options_survive_being_stored():
    table = {"time": "t", "variable": "a", "columns": {"a.b": {"files": {"x.csv": 1}}, "c": "d"}}
    options = parse(LogOptions, table)
    assert parse(LogOptions, options.model_dump()) == options


@pytest.mark.parametrize("model", [LogOptions, Column, ColumnAndUnit])
def test_every_key_is_documented(model):
    body = ast.parse(inspect.getsource(model)).body[0].body
    keys = [(a.target.id, b) for a, b in pairwise([*body, None]) if isinstance(a, ast.AnnAssign)]
    assert keys
    assert [key for key, below in keys if not isinstance(below, ast.Expr)] == []


@given(low=st.sampled_from([-np.pi, 0]), reach=st.floats(7, 30))
def test_wrapped_angles_are_unwrapped(read, low, reach):
    angle = 1 + reach * np.sin(3 * TIME)
    recording = read(swing((angle - low) % (2 * np.pi) + low))
    np.testing.assert_allclose(recording.stretches[0]["angle"], angle, atol=1e-9)
    assert "Unwrapped" in recording.repairs[0]


@pytest.mark.parametrize("angle", [np.where(TIME > 1, 3.5, 0), 300 * TIME, 20 * np.sin(TIME)])
def test_doubtful_angles_are_left_alone(read, angle):
    assert read(swing(angle)).stretches[0]["angle"].tolist() == angle.tolist()


@pytest.mark.parametrize("degrees", [90 * np.sin(10 * TIME), (100 * TIME) % 360])
def test_degrees_are_not_taken_for_radians(read, degrees):
    with pytest.raises(InputError, match=r'row \d+: .*unit = "deg"'):
        read(swing(degrees))
    recording = read(swing(degrees), columns={"angle": {"unit": "deg"}})
    np.testing.assert_allclose(recording.stretches[0]["angle"], np.unwrap(np.radians(degrees)))
