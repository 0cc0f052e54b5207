"""`[target.lerobot]`: LeRobot's configs, the joints' names and their units."""

import logging
import sys
import tomllib
from dataclasses import replace
from math import pi, radians

import pytest
from helpers import integrator

from sim2real import Action
from sim2real.errors import InputError, TargetFault
from sim2real.logs.lerobot_units import to_joint
from sim2real.study.components import wrap
from sim2real.targets import LeRobot
from sim2real.targets.robot.adapter import Safety

PLUGIN = """
from dataclasses import dataclass
from lerobot.robots import Robot, RobotConfig

@RobotConfig.register_subclass("turntable")
@dataclass
class TurntableConfig(RobotConfig):
    calibrated: bool = True
    disable_torque_on_disconnect: bool = True

class Turntable(Robot):
    config_class, name, is_connected, angle, events = TurntableConfig, "turntable", False, 0.5, []
    observation_features = action_features = {"x.pos": float}
    is_calibrated = property(lambda self: self.config.calibrated)
    calibrate = configure = None

    def __init__(self, config):
        super().__init__(config)
        self.config = config

    def connect(self, calibrate=True):
        self.is_connected = not calibrate

    def get_observation(self):
        return {"x.pos": self.angle}

    def send_action(self, action):
        self.angle = action["x.pos"]
        return action

    def disconnect(self):
        self.is_connected = False
        self.events.append((self.angle, self.config.disable_torque_on_disconnect))
"""


def test_without_the_library_the_remedy_is_named(arm, monkeypatch):
    monkeypatch.setitem(sys.modules, "lerobot.robots", None)
    with pytest.raises(InputError, match=r"pip install '.\[lerobot\]'") as error:
        LeRobot(type="so101_follower", port="twin").check(arm)
    assert ("Python 3.12" in str(error.value)) == (sys.version_info < (3, 12))


def test_ports_and_the_park_pose_may_change_within_a_run_and_the_rest_may_not():
    def identity(port, degrees=True, **more):
        table = {"left_arm_config": {"port": port, "use_degrees": degrees}}
        return wrap("target", LeRobot(type="bi_so_follower", **table, **more)).identity

    assert identity("a") == identity("b", id="c", park={"pan": 1.0}) != identity("a", False)
    assert identity("a") != identity("a", joints={"pan": {"sign": -1}})


@pytest.mark.parametrize("joints", [{}, {"elbow": {"motor": "elbo", "sign": -1}}])
def test_a_missing_or_wrong_name_gets_a_table_that_works(arm, so101, joints):
    with pytest.raises(InputError) as error:
        so101(joints=joints).check(arm)
    table = tomllib.loads(str(error.value).partition("\n\n")[2])["target"]["lerobot"]["joints"]
    commands = so101(joints=table).build(arm)[1].commands
    motors = "shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll"
    assert [each.key for each in commands.values()] == [f"{motor}.pos" for motor in motors]
    assert (commands["elbow"].scale < 0) == bool(joints)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"type": None}, "type is missing"),
        ({"type": "so101"}, "Did you mean 'so101_follower'"),
        ({"port": None}, "lerobot-find-port"),
        ({"type": "bi_so_follower", "port": "x"}, "left_arm_config.port and right_arm"),
        ({"type": "bi_so_follower", "left_arm_config": 3}, "must be a table"),
        ({"port": {"left_arm_config": "x"}}, "one port"),
        ({"max_relative_targe": 5}, "Did you mean 'max_relative_target'"),
        ({"position_p_coefficient": "high"}, "position_p_coefficient"),
        ({"max_relative_target": {"gripper": 5}}, "every motor"),
        ({"max_relative_target": 0}, "above 0"),
        ({"joints": {"elbo": "elbow_flex"}}, "Did you mean 'elbow'"),
        ({"joints": dict.fromkeys(["shoulder", "elbow", "wrist"], "gripper")}, "both use gripper"),
        ({"park": {"gripper": 0.0}}, "unknown commanded joint"),
        ({"park": {"elbow": 95.0}}, "in rad or m"),
    ],
)
def test_a_wrong_table_is_refused_before_anything_connects(arm, so101, changes, message):
    with pytest.raises(InputError, match=message):
        so101(**changes).check(arm)


def test_the_search_for_plugins_leaves_the_root_logger_alone(arm, so101, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    with pytest.raises(InputError, match="unknown type"):
        so101(type="none").check(arm)
    assert not logging.root.handlers


def test_an_action_that_is_no_position_is_refused(so101):
    with pytest.raises(InputError, match='safe="hold"'):
        so101(joints={}).check(integrator())


def test_cameras_are_left_out_even_where_they_are_the_default(arm, so101):
    camera = {"front": {"type": "opencv", "index_or_path": 0}}
    assert not so101(cameras=camera).build(arm)[0].cameras
    joints = {joint: f"arm_{each.motor}" for joint, each in so101().joints.items()}
    assert not so101(type="lekiwi", joints=joints).build(arm)[0].cameras


@pytest.mark.parametrize(
    ("changes", "mode"),
    [
        ({}, "degrees"),
        ({"use_degrees": False}, "range_m100_100"),
        ({"type": "koch_follower", "use_degrees": False}, "range_m100_100"),
        ({"type": "omx_follower", "use_degrees": True}, "degrees"),
    ],
)
def test_each_motor_has_its_own_unit_which_is_that_of_a_data_set(arm, so101, changes, mode):
    joints = so101().model_dump()["joints"] | {"roll": {"motor": "gripper", "sign": -1}}
    readings = so101(joints=joints, **changes).build(arm)[1].readings
    assert readings["elbow_pos"][1:] == to_joint(mode, (-2.4, 2.4))
    assert readings["elbow_pos"].ours(50) == pytest.approx(
        radians(50) if mode == "degrees" else 1.2
    )
    assert [readings["roll_pos"].ours(x) for x in (0, 100)] == pytest.approx([2.7, -2.7])


@pytest.fixture
def turntable(library, tmp_path, monkeypatch):
    """Makes the adapter of an installed plugin's robot, which has no bus."""
    (tmp_path / "lerobot_robot_turntable.py").write_text(PLUGIN)
    (info := tmp_path / "lerobot_robot_turntable-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: lerobot_robot_turntable\nVersion: 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    env = replace(integrator(), rate=100, actions=[Action("u", -pi, pi, safe="hold", initial=0.0)])

    def make(unit=2.0, **more):
        joints = {joint: {"motor": "x", "unit": unit} for joint in "xu"}
        return LeRobot(type="turntable", joints=joints, **more).adapter(env, Safety(ramp=0.1))

    return make


def test_a_plugin_without_a_bus_needs_a_unit_and_a_calibration(turntable):
    with pytest.raises(InputError, match=r"joints\.u\.unit"):
        turntable(unit=None)
    adapter = turntable(calibrated=False)
    with pytest.raises(TargetFault, match=r"lerobot-calibrate --robot\.type=turntable"):
        adapter.connect()
    adapter.close()


@pytest.mark.parametrize(("park", "end"), [({}, (0.5, False)), ({"u": -1.0}, (-0.5, True))])
def test_a_plugin_without_a_bus_is_switched_off_only_in_a_given_pose(turntable, park, end):
    adapter = turntable(park=park)
    adapter.connect()
    assert adapter.reset() == {"x": 1.0, "u": 1.0}
    assert adapter.step({"u": 3.0}, lambda: None) == {"x": 3.0}
    adapter.park(lambda: None)
    adapter.close()
    assert sys.modules["lerobot_robot_turntable"].Turntable.events[-1] == pytest.approx(end)
