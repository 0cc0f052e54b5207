import numpy as np
import pandas as pd
import pytest

from sim2real import Action, Env, Input, Parameter, State, load_env
from sim2real.base.options import parse
from sim2real.logs import LogOptions, read_log
from sim2real.study.file import merge


@pytest.fixture(scope="session")
def joint():
    return Env(
        parameters=[Parameter("gain", 1.0)],
        states=[State("angle", "rad"), State("speed", "rad/s", rate_of="angle", measured=True)],
        actions=[Action("volts", -1, 1, "V", safe=0.0)],
        inputs=[Input("load", 0.25, "kg")],
        rate=100,
        steps=10,
        dynamics=lambda s, p: {"speed": p.gain * s.volts - s.load},
        reward=lambda s: s.angle,
    )


@pytest.fixture
def frame():
    """40 clean rows at 250 Hz. The command is beyond the env's limits, and must stay so."""
    k = np.arange(40)
    return pd.DataFrame({"time": k / 250, "volts": 2 * np.cos(k), "angle": np.sin(k / 9) - 0.3})


@pytest.fixture
def read(joint, tmp_path):
    """Reads text, bytes, a path or a frame, with a [logs] table as the study loader passes it."""

    def read(source, env=joint, file="log.csv", **logs):
        if isinstance(source, str | bytes):
            (tmp_path / file).write_bytes(source.encode() if isinstance(source, str) else source)
            source = tmp_path / file
        return read_log(source, env, parse(LogOptions, merge(logs, {}), "logs"))

    return read


@pytest.fixture
def same(frame):
    """Asserts that a recording is the clean frame, with one repair for each of the given words."""

    def same(recording, *words, expected=frame):
        (stretch,) = recording.stretches
        assert recording.rate == 250.0
        for name in ("volts", "angle"):
            np.testing.assert_allclose(stretch[name], expected[name], rtol=0, atol=1e-12)
        assert len(recording.repairs) == len(words), recording.repairs
        for word, repair in zip(words, recording.repairs, strict=True):
            assert word in repair

    return same


JOINTS = ["pan", "shoulder", "elbow", "wrist", "roll"]


@pytest.fixture(scope="session")
def arm():
    """The bundled arm, whose joints are `JOINTS`."""
    return load_env("arm")


@pytest.fixture
def motion():
    """60 rows at 50 Hz, in which each of the arm's joints lags behind a command of its own."""
    time = np.arange(60) / 50
    columns = {"time": time}
    for k, name in enumerate(JOINTS):
        wave = [0.3 * np.sin((2 + k) * t + k) + 0.2 * k - 0.4 for t in (time, time - 0.05)]
        columns[name], columns[f"{name}_pos"] = wave
    return columns


@pytest.fixture
def holds(motion):
    """Asserts that a recording is the motion in one stretch, and returns its repairs as text."""

    def holds(recording, expected=motion, atol=1e-9):
        (stretch,) = recording.stretches
        assert recording.rate == 50.0
        for name in expected.keys() - {"time"}:
            np.testing.assert_allclose(stretch[name], expected[name], 0, atol, err_msg=name)
        return "\n".join(recording.repairs)

    return holds
