"""Against real ROS 2 nodes. SIM2REAL_ROS_PYTHON names a Python that has rclpy, from Iron on."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest

from sim2real.errors import TargetFault
from sim2real.targets.ros2.discovery import configuration

PYTHON = os.environ.get("SIM2REAL_ROS_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="SIM2REAL_ROS_PYTHON is not set")

LOCATOR = "<locator><udpv4><address>127.0.0.1</address></udpv4></locator>"
FAST_DDS_ON_LOOPBACK = f"""<?xml version="1.0"?>
<profiles xmlns="http://www.eprosima.com"><transport_descriptors><transport_descriptor>
<transport_id>lo</transport_id><type>UDPv4</type>
<interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>
</transport_descriptor></transport_descriptors>
<participant profile_name="lo" is_default_profile="true"><rtps>
<userTransports><transport_id>lo</transport_id></userTransports>
<useBuiltinTransports>false</useBuiltinTransports><builtin>
<metatrafficUnicastLocatorList>{LOCATOR}</metatrafficUnicastLocatorList>
<initialPeersList>{LOCATOR}</initialPeersList></builtin></rtps></participant></profiles>"""


@pytest.fixture
def nodes(quadruped, domain, tmp_path):
    joints = [f"{action.name}_joint" for action in reversed(quadruped.actions)]
    (profile := tmp_path / "profile.xml").write_text(FAST_DDS_ON_LOOPBACK)
    variables = {
        "ROS_DOMAIN_ID": str(domain),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
        "ROS_LOG_DIR": str(tmp_path),
        "FASTRTPS_DEFAULT_PROFILES_FILE": str(profile),
        "FASTDDS_DEFAULT_PROFILES_FILE": str(profile),
        "CYCLONEDDS_URI": configuration("loopback", None, False),
    }
    script = Path(__file__).with_name("rclpy_robot.py")
    command = [PYTHON, script, json.dumps({"rear": joints[:6], "front": joints[6:]})]
    with subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE) as robot:
        try:
            assert robot.stdout.readline() == b"ready\n"
            yield
        finally:
            robot.kill()


CONTROLLERS = {"rear": {"kind": "position"}, "front": {"kind": "trajectory"}}


def test_real_nodes_tell_their_joints_follow_commands_and_give_an_imu(nodes, quadruped, connect):
    adapter = connect(quadruped, controllers=CONTROLLERS, patience=5)
    first = adapter.reset()
    assert [first[f"base_q{axis}"] for axis in "wxyz"] == pytest.approx([0.8, 0, 0, 0.6])
    assert (first["base_wy"], first["rear_left_knee_vel"]) == (0.3, 0.5)
    commands = {action.name: k / 10 for k, action in enumerate(quadruped.actions)}
    for _ in range(25):
        reading = adapter.step(commands, lambda: time.sleep(0.02))
    assert {name: reading[f"{name}_pos"] for name in commands} == commands


def test_a_rehearsal_does_not_see_real_nodes(nodes, quadruped, connect):
    with pytest.raises(TargetFault, match="Start `sim2real serve`"):
        connect(quadruped, controllers=CONTROLLERS, rehearsal=True, patience=2)
