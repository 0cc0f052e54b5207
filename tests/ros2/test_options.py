"""`[target.ros2]` and the types on the wire. No test here starts DDS."""

import sys
from xml.etree import ElementTree

import pytest

from sim2real import Action, Env, Mjcf
from sim2real.base.options import parse
from sim2real.errors import InputError
from sim2real.targets import Ros2
from sim2real.targets.ros2 import messages
from sim2real.targets.ros2.imu import ImuFrame
from sim2real.targets.ros2.options import resolve

JOINTS = ["pan", "shoulder", "elbow", "wrist", "roll"]
VARIABLES = ["DOMAIN_ID", "LOCALHOST_ONLY", "AUTOMATIC_DISCOVERY_RANGE", "STATIC_PEERS"]


def controller(kind="position", joints=JOINTS):
    return {"controllers": {"arm": {"kind": kind, "joints": joints}}}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (controller(joints=JOINTS[1:]), "no controller has the joint pan"),
        (controller(joints=[*JOINTS, "pan"]), "have pan twice"),
        (controller(joints=[*JOINTS[1:], "left_pan", "right_pan"]), "target.ros2.names.pan"),
        (controller("effort"), "is the position of pan, but /arm takes its effort"),
        (controller("effort", ["jaw", *JOINTS]), "no effort is known that holds it still"),
        ({"names": {"pan": "a", "roll": "a"}}, "names gives a to two joints"),
        ({"signs": {"elbw": -1}}, "Did you mean 'elbow'"),
        ({"signs": {"elbow": 2}}, "must be -1 or 1"),
        ({"qos": {"joint_state": {}}}, "Did you mean '/joint_states'"),
        ({"joint_states": "~/joint states"}, "is no ROS name"),
        ({"imu": "joint_states"}, "has two uses"),
    ],
)
def test_bad_tables_name_their_cause(arm, table, message):
    with pytest.raises(InputError, match=message):
        parse(Ros2, table).check(arm)


def test_a_state_that_no_topic_gives_is_refused(tmp_path):
    (file := tmp_path / "ball.xml").write_text(
        """<mujoco><worldbody><body><joint name="j" type="ball"/><geom size="1"/></body></worldbody>
        <actuator><motor name="m" joint="j" ctrlrange="-1 1"/></actuator></mujoco>"""
    )
    task = {"observation": lambda s: [s.j_qw], "reward": lambda s: s.j_qw}
    env = Env(dynamics=Mjcf(file), actions=[Action("m", -1, 1, safe=0)], rate=50, steps=9, **task)
    with pytest.raises(InputError, match=r"measures j_qw, .*Hide them"):
        Ros2().check(env)


def test_a_missing_extra_is_named(arm, monkeypatch):
    monkeypatch.setitem(sys.modules, "cyclonedds", None)
    with pytest.raises(InputError, match="needs the extra `ros`"):
        Ros2().check(arm)


@pytest.fixture
def discovery(arm, monkeypatch):
    """(domain, interface, multicast, peers, tag, the user's file) for options and variables."""

    def configured(options, **variables):
        monkeypatch.setenv("CYCLONEDDS_URI", "file:///own.xml")
        for name in VARIABLES:
            monkeypatch.setenv(f"ROS_{name}", variables.get(name, ""))
        layout = resolve(Ros2(**options), arm)
        ours, end, own = layout.configuration.partition("</CycloneDDS>")
        root = ElementTree.fromstring(ours + end)
        return (
            layout.domain,
            [each.get("address") for each in root.iter("NetworkInterface")],
            root.findtext(".//AllowMulticast") != "false",
            [each.get("Address") for each in root.iter("Peer")],
            bool(root.findtext(".//Tag")),
            own == ",file:///own.xml",
        )

    return configured


def test_discovery_follows_ros_unless_the_study_says_otherwise(discovery):
    loopback = (0, ["127.0.0.1"], False, ["127.0.0.1"], False, False)
    assert discovery({}) == (0, [], True, [], False, True)
    assert discovery({}, DOMAIN_ID="7", STATIC_PEERS="a;b") == (
        7,
        [],
        True,
        ["a", "b"],
        False,
        True,
    )
    assert discovery({}, LOCALHOST_ONLY="1", STATIC_PEERS="a") == loopback
    assert discovery({}, AUTOMATIC_DISCOVERY_RANGE="OFF") == loopback
    near = discovery({"peers": ['a"<']}, AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", STATIC_PEERS="b")
    assert near == (0, [], False, ["localhost", 'a"<'], False, True)
    assert discovery({"discovery": "loopback", "domain": 0}, DOMAIN_ID="7") == loopback
    with pytest.raises(InputError, match="ROS_DOMAIN_ID must be 0 to 232"):
        discovery({}, DOMAIN_ID="233")


def test_nothing_takes_a_rehearsal_off_loopback(discovery):
    options = {"rehearsal": True, "discovery": "subnet", "peers": ["robot"]}
    found = discovery(options, AUTOMATIC_DISCOVERY_RANGE="SUBNET", STATIC_PEERS="robot")
    assert found == (0, ["127.0.0.1"], False, ["127.0.0.1"], True, False)


@pytest.mark.parametrize(
    "name",
    [
        "sensor_msgs/msg/JointState",
        "sensor_msgs/msg/Imu",
        "std_msgs/msg/Float64MultiArray",
        "trajectory_msgs/msg/JointTrajectory",
    ],
)
def test_type_hashes_are_those_of_rosbags(type_store, name):
    assert f"RIHS01_{messages.HASHES[name.rpartition('/')[2]]}" == type_store.hash_rihs01(name)


def test_the_twins_imu_gives_back_its_states(rover):
    frame = ImuFrame(resolve(Ros2(imu_mounting=[0.3, -1.1, 2.0]), rover))
    states = {f"base_q{axis}": x for axis, x in zip("wxyz", [0.5, 0.1, -0.7, 0.5], strict=True)}
    for k, axis in enumerate("xyz"):
        states |= {f"base_w{axis}": k - 0.5, f"force_{axis}": k + 7.0}
    assert frame.states(frame.message(None, states)) == pytest.approx(states)
