"""Data sets by LeRobot's own writer, and values by its own conversion from a servo's counts."""

import numpy as np
import pytest

from sim2real.logs import LogOptions, describe_log
from sim2real.logs.lerobot_modes import possible_modes
from sim2real.study.sources import read_recordings

from .conftest import JOINTS
from .writers import write_lerobot

pytest.importorskip("lerobot")


def test_a_data_set_of_two_episodes(arm, motion, holds, tmp_path):
    backwards = {name: values[::-1] for name, values in motion.items()}
    folder = write_lerobot(tmp_path / "set", [motion, backwards], JOINTS[::-1], 50)
    for source in (folder, next(folder.glob("data/*/*.parquet"))):
        first, second = read_recordings(source, arm, LogOptions(lerobot_units="degrees"))
        assert " row " not in holds(first, atol=1e-7)
        assert holds(second, backwards, 1e-7) == ""
    found = describe_log(folder)
    assert (found["rows"], found["episodes"], found["repairs"]) == (120, 2, [])
    assert "observation.state.elbow.pos" in found["columns"]


@pytest.mark.parametrize("mode", ["degrees", "range_m100_100"])
def test_the_unit_is_told_from_what_a_bus_gives(mode):
    from lerobot.motors import Motor, MotorCalibration, MotorNormMode, SerialMotorsBus

    motors = {name: Motor(k + 1, "sts3215", MotorNormMode(mode)) for k, name in enumerate(JOINTS)}
    ranges = {n: MotorCalibration(m.id, 0, 0, 800 + 37 * m.id, 3300) for n, m in motors.items()}
    bus = SerialMotorsBus("unopened", motors, ranges)
    counts = np.random.default_rng(0).integers(1500, 2600, (40, 5)).tolist()
    values = [list(bus._normalize(dict(enumerate(row, 1))).values()) for row in counts]
    assert possible_modes(np.float32(values).astype(float).T)[0] == [mode]
