"""The adapter against a mock robot, over UDP on loopback."""

import math
import time
from contextlib import closing, nullcontext
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import mujoco
import numpy as np
import pytest
from cyclonedds.core import Policy

from sim2real.errors import TargetFault
from sim2real.targets.robot.adapter import Safety
from sim2real.targets.robot.driver import DriverSettings, LocalDriver
from sim2real.targets.robot.watchdog import Watchdog

JOINTS = ["wrist", "pan", "roll", "elbow", "shoulder"]
FORWARD = "forward_position_controller"
ARRAY = "std_msgs/msg/Float64MultiArray"
SHORT = 0.3
"""Seconds of patience where a fault is expected."""


def pause():
    time.sleep(0.02)


def until(condition):
    end = time.perf_counter() + 10
    while not condition():
        assert time.perf_counter() < end
        time.sleep(0.005)


def fault(call, message):
    """Call until that raises a fault with the message. A loaded machine may raise others first."""
    seen = []

    def raised():
        try:
            call()
        except TargetFault as error:
            seen.append(str(error))
        return seen and message in seen[-1]

    try:
        until(raised)
    except AssertionError:
        pytest.fail(f"{message!r} is not in {seen[-1:]}")


@pytest.fixture
def refused(connect):
    """Checks that connecting and resetting ends in a fault with the message."""

    def check(env, message, **options):
        def attempt():
            adapter = connect(env, patience=SHORT, connected=False, **options)
            try:
                adapter.connect()
                adapter.reset()
            finally:
                adapter.close()

        fault(attempt, message)

    return check


@pytest.fixture
def robot(mock):
    """An arm under a forward position controller. Its joints stay where `positions` says."""
    process, positions = mock(), {joint: 0.1 * (k + 1) for k, joint in enumerate(JOINTS)}
    got, job = process.controller(FORWARD, JOINTS), process.broadcaster(positions)
    return SimpleNamespace(process=process, positions=positions, got=got, job=job)


def test_the_controllers_own_order_is_learnt_and_nothing_is_sent_before_a_step(arm, robot, connect):
    adapter = connect(arm)
    first = adapter.reset()
    assert first == robot.positions | {f"{j}_pos": x for j, x in robot.positions.items()}
    assert not robot.got
    adapter.step({"pan": 1.0, "shoulder": 1.1, "elbow": 1.2, "wrist": 1.3, "roll": 1.4}, pause)
    until(lambda: robot.got)
    assert robot.got[0].data.tolist() == [1.3, 1.0, 1.4, 1.2, 1.1]


def test_two_controllers_and_two_publishers_with_other_names_signs_and_offsets(arm, mock, connect):
    names = ["ur/Wrist_Joint", "ur/j1", "ur/elbow_joint", "ur/shoulder_joint"]
    body, hand = mock(), mock()
    points = body.controller("ur/arm", names, "trajectory")
    arrays = hand.controller("hand", ["finger", "roll"])
    body.broadcaster(dict(zip(names, [0.1, 0.2, 0.3, 0.4], strict=True)), clock=lambda: 0)
    hand.broadcaster({"finger": 0.015, "roll": 0.5}, clock=lambda: time.time() - 1e6)
    hand.broadcaster({}, {"roll": 9.0})
    controllers = {"ur/arm": {"kind": "trajectory"}, "/hand": {"kind": "position"}}
    adapter = connect(
        arm,
        controllers=controllers,
        names={"pan": "ur/j1"},
        signs={"pan": -1},
        offsets={"pan": 1.0},
    )
    first = adapter.reset()
    assert [first[name] for name in ("pan", "pan_pos", "roll_pos")] == [0.8, 0.8, 0.5]
    adapter.step({"pan": 0.25, "shoulder": 1.1, "elbow": 1.2, "wrist": 1.3, "roll": 1.4}, pause)
    until(lambda: points and arrays)
    assert arrays[0].data.tolist() == [0.015, 1.4]
    (point,), stamp = points[0].points, points[0].header.stamp
    assert (points[0].joint_names, point.positions.tolist()) == (names, [1.3, 0.75, 1.2, 1.1])
    assert not (
        stamp.sec or stamp.nanosec or point.time_from_start.nanosec or point.velocities.size
    )


def test_a_wrong_or_unknown_order_and_a_wrong_interface_send_nothing(arm, robot, refused, connect):
    listed = {FORWARD: {"kind": "position", "joints": sorted(JOINTS)}}
    refused(arm, f"has the joints {JOINTS}", controllers=listed)
    torques = robot.process.controller("torques", JOINTS, "effort")
    refused(arm, "takes the effort", controllers={"torques": {"kind": "position"}})
    mute = robot.process.controller("mute", JOINTS, tells=False)
    refused(arm, "ros2 param get /mute joints", controllers={"mute": {"kind": "position"}})
    assert not (robot.got or torques or mute)
    adapter = connect(arm, controllers={"mute": {"kind": "position", "joints": JOINTS}})
    adapter.step(adapter.reset(), pause)
    until(lambda: mute)
    assert mute[0].data.tolist() == list(robot.positions.values())


def test_faults_of_the_graph_name_their_cause(arm, robot, refused):
    def other(kind="position", **more):
        return {"controllers": {"other": {"kind": kind, **more}}}

    refused(arm, f"There are subscribers on /{FORWARD}/commands", **other())
    refused(arm, "There are publishers on /joint_states", joint_states="states")
    topic = f"/{FORWARD}/commands"
    refused(arm, f"has the type {ARRAY}", **other("trajectory", topic=topic))
    robot.process.controller("other", JOINTS, policies=[Policy.Reliability.Reliable(0)])
    unreliable = {"other/commands": {"reliability": "best_effort"}}
    refused(arm, "the reliability of the subscriber", **other(), qos=unreliable)
    lasting = {"/joint_states": {"durability": "transient_local"}}
    refused(arm, "the durability of the publisher on /joint_states", qos=lasting)
    del robot.positions["roll"]
    refused(arm, "has no joint roll, only elbow, pan, shoulder, wrist")
    robot.positions["roll"] = math.nan
    refused(arm, "gives nan as the position of roll")


def test_a_slow_second_publisher_of_a_joint_is_found_before_any_command(arm, robot, refused):
    job, turns = robot.process.broadcaster({"pan": 0.0}), count()
    robot.process.jobs[-1] = lambda: next(turns) % 20 or job()
    refused(arm, "two nodes have published the position of pan")


@pytest.mark.parametrize("how", ["silent", "one joint", "old stamp", "slow queue"])
def test_stale_readings_are_a_fault_and_the_safe_action_still_goes_out(arm, mock, connect, how):
    process, positions, since = mock(), dict.fromkeys(JOINTS, 0.1), []

    def clock():
        pace = {"old stamp": 0, "slow queue": 0.3}.get(how, 1)
        return 7e5 + (since[0] + pace * (time.time() - since[0]) if since else time.time())

    got, job = process.controller(FORWARD, JOINTS), process.broadcaster(positions, clock=clock)
    adapter = connect(arm, stale=0.3)
    commands = adapter.reset()
    since.append(time.time())
    if how == "silent":
        process.jobs.remove(job)
    elif how == "one joint":
        del positions["elbow"]
    fault(lambda: adapter.step(commands, pause), "the readings are stale")
    assert time.time() - since[0] > 0.2
    # It listens with best effort, so only fresh readings suggest that it has heard.
    with nullcontext() if how == "one joint" else pytest.raises(TargetFault, match="stale"):
        adapter.send_safe(dict.fromkeys(JOINTS, 0.5))
    until(lambda: got and got[-1].data.tolist() == [0.5] * 5)


def test_a_pulled_cable_blocks_nothing_and_the_safe_action_is_not_confirmed(arm, mock, connect):
    process = mock()
    process.controller(FORWARD, JOINTS, policies=[Policy.Reliability.Reliable(0)])
    process.broadcaster(dict.fromkeys(JOINTS, 0.1))
    adapter = connect(arm, stale=0.3, timeout=0.2)
    commands = adapter.reset()
    process.unplug()
    fault(lambda: adapter.step(commands, lambda: None), "the readings are stale")
    start = time.perf_counter()
    with pytest.raises(TargetFault, match=r"has not acknowledged|has no subscriber"):
        adapter.send_safe(commands)
    with pytest.raises(TargetFault, match=r"has not acknowledged|has no subscriber"):
        adapter.stop()
    adapter.close()
    assert time.perf_counter() - start < 2


def test_reset_trusts_neither_a_backlog_nor_a_repeated_stamp(arm, robot, connect, refused):
    adapter = connect(arm, patience=0.7)
    adapter.reset()
    time.sleep(0.05)
    robot.process.jobs.remove(robot.job)
    time.sleep(0.05)
    with pytest.raises(TargetFault, match="brings no readings"):
        adapter.reset()
    adapter.stop()
    adapter.close()
    robot.process.broadcaster(robot.positions, clock=lambda: 12.5)
    refused(arm, "the stamps on /joint_states stand still")
    assert not robot.got


def test_a_second_publisher_of_commands_is_a_fault_and_a_recorder_is_none(
    arm, robot, mock, connect
):
    adapter, other, recorded = connect(arm), mock(), []
    commands = adapter.reset()
    other.subscribe(f"rt/{FORWARD}/commands", ARRAY, recorded.append)
    until(lambda: adapter.step(commands, pause) and recorded)
    _rival = other.publisher(f"rt/{FORWARD}/commands", ARRAY)
    fault(lambda: adapter.step(commands, pause), "another node also publishes")


def test_a_lost_or_restarted_controller_is_a_fault_despite_a_recorder(arm, mock, connect):
    control, rest = mock(), mock()
    control.controller(FORWARD, JOINTS)
    rest.broadcaster(dict.fromkeys(JOINTS, 0.1))
    rest.subscribe(f"rt/{FORWARD}/commands", ARRAY, lambda message: None)
    adapter = connect(arm)
    commands = adapter.reset()
    control.close()
    fault(lambda: adapter.step(commands, pause), f"/{FORWARD} does not listen")
    mock().controller(FORWARD, JOINTS[::-1])
    fault(lambda: adapter.step(commands, pause), "was restarted")


def test_a_sagging_joint_keeps_its_target_and_a_moved_one_does_not(arm, mock, connect):
    process, positions = mock(), dict.fromkeys([*JOINTS, "jaw"], 0.5)
    got = process.controller(FORWARD, list(positions))
    process.broadcaster(positions)
    adapter = connect(arm)
    commands = adapter.reset()
    positions.update(jaw=0.47, shoulder=0.2)
    until(lambda: adapter.step(commands, pause)["shoulder_pos"] == 0.2)
    positions.update(elbow=1.5)
    pause()
    again = adapter.reset()
    assert (again["shoulder"], again["shoulder_pos"], again["elbow"]) == (0.5, 0.2, 1.5)
    adapter.step(again, pause)
    until(lambda: got[-1].data[3] == 1.5)
    assert got[-1].data[5] == 0.5


def test_a_safe_value_beside_held_joints_is_repeated_while_the_connection_lasts(
    arm, robot, connect
):
    env = replace(
        arm, actions=[replace(a, safe=0.7) if a.name == "roll" else a for a in arm.actions]
    )
    settings = DriverSettings.of(env, Safety(timeout=5.0))
    with closing(Watchdog()) as watchdog:
        driver = LocalDriver(connect(env, connected=False), settings, watchdog)
        driver.connect()
        given = driver.reset({})
        until(lambda: driver.step({joint: given[joint] for joint in JOINTS}) and robot.got)
        driver.make_safe()
    until(lambda: sum(0.7 in message.data for message in robot.got) > 1)
    assert not driver.unsafe
    assert robot.got[-1].data.tolist() == list((robot.positions | {"roll": 0.7}).values())


@pytest.fixture
def wheels(mock):
    process = mock()
    speeds = process.controller("forward_velocity_controller", ["idler", "wheel"], "velocity")
    efforts = process.controller("forward_effort_controller", ["tail"], "effort")
    process.broadcaster({"wheel": 1.0, "tail": 2.0}, {"wheel": 3.0, "tail": math.nan})
    return SimpleNamespace(process=process, speeds=speeds, efforts=efforts)


def test_velocities_and_efforts_are_geared_and_stop_sends_what_is_safe(rover, wheels, connect):
    wheels.process.imu((0, 0, 0, 1), (0, 0, 0))
    adapter = connect(rover, imu="imu", signs={"wheel": -1}, offsets={"wheel": 4.0})
    first = adapter.reset()
    assert (first["wheel_pos"], first["wheel_vel"]) == (3.0, -3.0)
    adapter.step({"drive": 3.0, "wag": 0.5}, pause)
    until(lambda: wheels.speeds and wheels.efforts)
    assert (wheels.speeds[0].data.tolist(), wheels.efforts[0].data.tolist()) == ([0, -1.5], [1.5])
    adapter.stop()
    adapter.close()
    until(lambda: not wheels.speeds[-1].data.any() and wheels.efforts[-1].data[0] == 3 * 0.1)


def test_the_imu_is_turned_by_its_mounting_as_in_mujoco(rover, wheels, connect):
    rpy, pose, spin = [0.3, -1.1, 2.0], np.array([0.5, 0.1, -0.7, 0.5]), [0.2, -0.4, 0.9]
    model = mujoco.MjModel.from_xml_string(
        f"""<mujoco><compiler angle="radian" eulerseq="XYZ"/><worldbody><body><freejoint/>
        <geom size="1"/><site name="s" euler="{rpy[0]} {rpy[1]} {rpy[2]}"/></body></worldbody>
        <sensor><framequat objtype="site" objname="s"/><gyro site="s"/></sensor></mujoco>"""
    )
    data = mujoco.MjData(model)
    data.qpos[3:], data.qvel[3:] = pose, spin
    mujoco.mj_forward(model, data)
    job = wheels.process.imu(np.roll(data.sensordata[:4], -1), data.sensordata[4:], (1, 2, 3))
    adapter = connect(rover, imu="imu", imu_mounting=rpy, stale=0.3)
    got = adapter.reset()
    assert abs(pose @ [got[f"base_q{axis}"] for axis in "wxyz"]) == pytest.approx(1)
    assert [got[f"base_w{axis}"] for axis in "xyz"] == pytest.approx(spin)
    assert [got[f"force_{axis}"] for axis in "xyz"] == [1, 2, 3]
    wheels.process.jobs.remove(job)
    fault(lambda: adapter.step({"drive": 0, "wag": 0}, pause), "the readings are stale")


@pytest.mark.parametrize(("w", "variance"), [(1, -1), (0, 0)])
def test_an_imu_without_orientation_is_refused(rover, wheels, refused, w, variance):
    wheels.process.imu((0, 0, 0, w), (0, 0, 0), orientation_variance=variance)
    refused(rover, "/imu gives no orientation", imu="imu")
