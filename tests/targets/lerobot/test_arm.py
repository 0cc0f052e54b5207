"""The adapter against the twin: what reaches the servos, and that the arm never drops or jumps."""

import gc
import json
import logging
import time
from dataclasses import replace
from math import radians

import numpy as np
import pytest

from sim2real.errors import TargetFault
from sim2real.targets.robot.adapter import Safety

ON, OFF = [1] * 6, [0] * 6
STEP = radians(360 / 4096)


def tick():
    time.sleep(0.04)


def test_lerobot_alone_makes_the_twin_jump_at_connect_and_fall_at_disconnect(serve):
    bench = serve()
    robot, _ = bench.target.build(bench.env)
    robot.connect(calibrate=False)
    time.sleep(0.8)
    assert bench.twin.jump > 0.3
    robot.disconnect()
    bench.wait_for("is falling")


def test_a_limp_twin_does_not_creep(serve):
    bench = serve()
    rest = bench.registers("present_position")
    for _ in range(3000):
        bench.twin.advance()
    assert bench.registers("present_position") == rest


def test_the_arm_goes_back_to_where_it_lay_before_its_torque_goes_off(serve):
    bench = serve()
    rest = bench.registers("present_position")
    adapter = bench.connected(position_p_coefficient=24)
    assert bench.registers("p_coefficient") == [24] * 6
    bench.move(adapter, pan=0.5)
    assert np.abs(np.subtract(bench.registers("present_position"), rest)).max() > 300
    adapter.park(tick)
    assert "torque off" in bench.wait_for("left")
    assert bench.registers("present_position") == pytest.approx(rest, abs=60)
    assert bench.twin.jump < 0.15
    assert max(bench.twin.fallen.values(), default=0) < 0.1


@pytest.mark.parametrize("degrees", [True, False])
def test_signs_offsets_and_units_reach_the_encoders(serve, so101, degrees):
    offset = 0.2 * degrees
    joints = so101().model_dump()["joints"] | {"pan": {"sign": -1, "offset": offset}}
    bench = serve(so101(joints=joints, use_degrees=degrees))
    adapter = bench.connected()
    bench.move(adapter, pan=0.7)
    goal = (bench.servo("shoulder_pan")["goal_position"] - 2048) * STEP
    assert goal == pytest.approx(offset - 0.7, abs=2 * STEP)
    assert bench.twin.commands["pan"] == pytest.approx(0.7, abs=2 * STEP)
    reading = adapter.reset()
    assert reading["pan_pos"] == pytest.approx(offset - bench.angle("shoulder_pan"), abs=0.01)
    assert reading["elbow_pos"] == pytest.approx(bench.angle("elbow_flex"), abs=0.01)
    assert bench.servo("gripper")["goal_position"] == 2048


def test_the_twin_has_its_hidden_delay(serve):
    bench = serve()
    bench.server.until = 0
    time.sleep(0.2)
    pan = bench.servo("shoulder_pan")
    before, moved = pan["present_position"], []
    pan["goal_position"], pan["torque_enable"] = before + 600, 1
    for _ in range(12):
        bench.twin.advance()
        moved.append(pan["present_position"] - before > 1)
    assert moved.index(True) in (8, 9)  # frames of 10 ms


def test_a_held_arm_neither_drops_nor_sags_over_episodes_and_connections(serve):
    bench = serve()
    rest = bench.registers("present_position")
    bench.move(adapter := bench.connected())
    goals, bench.twin.fallen = bench.registers("goal_position"), {}
    assert abs(goals[1] - bench.servo("shoulder_lift")["present_position"]) > 10  # its load
    for _ in range(4):
        adapter.close()
        adapter = bench.connected(position_p_coefficient=1)
        for _ in range(3):
            adapter.step(adapter.reset(), lambda: time.sleep(0.02))
    assert bench.registers("goal_position") == goals
    assert bench.registers("p_coefficient") == [16] * 6
    assert not bench.twin.fallen
    adapter.park(tick)
    assert bench.registers("torque_enable") == OFF
    assert bench.registers("present_position") == pytest.approx(rest, abs=60)


def test_a_stale_goal_in_a_servo_under_torque_is_never_sent(serve):
    bench = serve()
    bench.twin.advance = lambda: None
    time.sleep(0.1)
    for axis in bench.twin.axes.values():
        axis.servo["goal_position"], axis.servo["torque_enable"] = 0, 1
    (adapter := bench.adapter()).connect()
    adapter.step(adapter.reset(), tick)
    positions = bench.registers("present_position")
    assert bench.registers("goal_position") == pytest.approx(positions, abs=2)


def test_stray_bytes_cost_only_a_retry(serve):
    bench = serve(fault="stray", after=0.2)
    bench.move(bench.connected(), pan=0.3)
    assert bench.angle("shoulder_pan") == pytest.approx(0.3, abs=0.05)
    assert bench.server._fault is None


def test_the_destructor_leaves_the_torque_on(serve, monkeypatch):
    monkeypatch.setattr(logging.getLogger("lerobot.robots.utils"), "filters", [])
    bench = serve()
    adapter = bench.target.adapter(bench.env, Safety())
    adapter.connect()
    del adapter
    gc.collect()
    assert "torque on" in bench.wait_for("left")


def test_a_rest_pose_outside_the_actions_limits_is_left_and_regained_slowly(serve, arm):
    bench = serve()
    rest = bench.angle("shoulder_lift")
    actions = [replace(a, high=0.15) if a.name == "shoulder" else a for a in arm.actions]
    assert rest > 0.4
    adapter = bench.connected(replace(arm, actions=actions))
    assert adapter.reset()["shoulder"] == pytest.approx(0.15)
    adapter.park(tick)
    assert bench.angle("shoulder_lift") == pytest.approx(rest, abs=0.1)
    assert bench.registers("torque_enable") == OFF
    assert bench.twin.jump < 0.15


@pytest.mark.parametrize(
    ("park", "message"),
    [
        ({"shoulder": 0.1, "elbow": 1.3, "wrist": 0.6}, "began to fall"),
        ({"shoulder": 1.6, "elbow": 1.5}, "does not follow|has not reached"),  # under the table
    ],
)
def test_the_torque_stays_on_if_the_park_pose_is_no_rest_or_out_of_reach(serve, park, message):
    bench = serve()
    adapter = bench.connected(park=park)
    with pytest.raises(TargetFault, match=message):
        adapter.park(tick)
    adapter.close()
    assert bench.registers("torque_enable") == ON
    assert max(bench.twin.fallen.values(), default=0) < 0.3


def test_the_torque_stays_on_if_the_study_says_so_or_no_rest_pose_is_known(serve, capsys):
    bench = serve()
    bench.servo("elbow_flex").write(42, bench.servo("elbow_flex").read(56, 2))
    (adapter := bench.connected()).park(tick)
    adapter.close()
    assert bench.registers("torque_enable") == ON
    assert "rest pose is unknown" in capsys.readouterr().err
    for axis in bench.twin.axes.values():
        axis.servo["torque_enable"] = 0
    bench.connected(disable_torque_on_disconnect=False).park(tick)
    assert bench.registers("torque_enable") == ON
    bench.connected().park(tick)
    assert bench.registers("torque_enable") == OFF


def test_parking_waits_for_an_arm_that_lerobot_slows_down(serve, caplog):
    bench = serve()
    bench.connected(max_relative_target=8, park={"pan": 1.5}).park(tick)
    assert bench.angle("shoulder_pan") == pytest.approx(1.5, abs=0.15)
    assert caplog.text.count("had to be clamped") == 1


def test_what_lerobot_or_the_servo_clips_is_reported_as_sent(serve):
    bench = serve()
    adapter = bench.connected(max_relative_target=5)
    here = adapter.reset()
    assert "sent" not in adapter.step(here | {"roll": here["roll"] + 0.01}, lambda: None)
    sent = adapter.step(here | {"pan": here["pan"] + 1}, lambda: None)["sent"]
    assert sent == pytest.approx({"pan": here["pan_pos"] + radians(5)}, abs=3 * STEP)
    goal = (bench.servo("shoulder_pan")["goal_position"] - 2048) * STEP
    assert goal == pytest.approx(sent["pan"], abs=STEP)
    adapter.close()
    sent = bench.connected().step(here | {"pan": 2.5}, lambda: None)["sent"]
    assert sent == pytest.approx({"pan": 1.9}, abs=2 * STEP)


@pytest.mark.parametrize("flaw", ["no calibration file", "another calibration"])
def test_an_uncalibrated_arm_is_a_fault_and_is_not_touched(serve, tmp_path, flaw):
    bench = serve()
    robot, _ = bench.target.build(bench.env)
    if flaw == "another calibration":
        calibration = json.loads(robot.calibration_fpath.read_text())
        calibration["gripper"]["homing_offset"] += 1
        (tmp_path / robot.calibration_fpath.name).write_text(json.dumps(calibration))
    goals = bench.registers("goal_position")
    with pytest.raises(TargetFault, match=f"{flaw}.*lerobot-calibrate .*{robot.bus.port}"):
        bench.connected(port=robot.bus.port, calibration_dir=str(tmp_path))
    assert (bench.registers("goal_position"), bench.registers("torque_enable")) == (goals, OFF)


def test_an_offset_in_degrees_is_refused_before_the_torque_goes_on(serve, so101):
    bench = serve()
    with pytest.raises(TargetFault, match=r"outside the calibrated travel of shoulder_pan\.pos"):
        bench.connected(joints=so101().model_dump()["joints"] | {"pan": {"offset": 5}})
    assert bench.registers("torque_enable") == OFF


def test_a_servo_that_has_counted_a_turn_gets_no_torque(serve):
    bench = serve()
    bench.twin.advance = lambda: None
    time.sleep(0.1)
    bench.servo("gripper")["present_position"] = 2048 + 4096
    with pytest.raises(TargetFault, match=r"gripper\.pos stands 180 degrees outside"):
        bench.connected()
    assert bench.registers("torque_enable") == OFF


def test_a_servo_that_went_limp_between_episodes_is_a_fault(serve):
    bench = serve()
    adapter = bench.connected()
    bench.servo("elbow_flex")["torque_enable"] = 0
    with pytest.raises(TargetFault, match=r"torque of elbow_flex\.pos has gone off"):
        adapter.reset()


def test_a_travel_that_is_not_the_models_range_gets_a_warning(serve, so101):
    bench = serve(so101(use_degrees=False))
    assert not bench.target.build(bench.env)[1].warnings
    swapped = {"shoulder": "elbow_flex", "elbow": "shoulder_lift", "wrist": "wrist_flex"}
    warnings = so101(use_degrees=False, joints=swapped).build(bench.env)[1].warnings
    assert "travel of 4.8 rad" in warnings[0]


@pytest.mark.parametrize(
    ("kind", "prefix", "count"), [("bi_so_follower", "right_", 12), ("lekiwi", "arm_", 6)]
)
def test_other_robots_move_the_named_motors_and_hold_the_rest(serve, so101, kind, prefix, count):
    motors = {"pan": "shoulder_pan", "roll": "wrist_roll"}
    motors |= {joint: each.motor for joint, each in so101().joints.items()}
    bench = serve(so101(type=kind, joints={j: prefix + name for j, name in motors.items()}))
    bench.move(adapter := bench.connected(), pan=0.4)
    assert bench.angle(f"{prefix}shoulder_pan") == pytest.approx(0.4, abs=0.05)
    assert bench.registers("goal_position").count(2048) >= count - 5
    adapter.close()
    assert bench.registers("torque_enable") == [1] * count
    bench.connected().park(tick)
    assert bench.registers("torque_enable") == [0] * count
    assert max(bench.twin.fallen.values(), default=0) < 0.1
