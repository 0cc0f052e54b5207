import shutil
import sqlite3
import sys
import tracemalloc
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim2real import Study, load_env
from sim2real.errors import InputError
from sim2real.logs import LogOptions, describe_log, limits
from sim2real.logs.formats.ros import bag as bag_module
from sim2real.logs.formats.ros.decoding import decode
from sim2real.logs.formats.ros.fields import columns_of
from sim2real.study.sources import inspect_log, read_recordings

from .conftest import JOINTS
from .writers import COMMANDS, START, BagWriter, arrays_of, open_writer, write_bag

pytest.importorskip("rosbags")

POINT = "trajectory_msgs/msg/JointTrajectoryPoint"
CONTROLLER = "control_msgs/msg/JointTrajectoryControllerState"
PARTS = ("reference", "feedback", "error", "output")
OWN_TYPES = (
    (
        CONTROLLER,
        "std_msgs/Header header\nstring[] joint_names\n"
        + "".join(f"trajectory_msgs/JointTrajectoryPoint {part}\n" for part in PARTS),
    ),
    ("rig/msg/Motor", "uint8 mode\nfloat32 q\nstring note\nint16[2] heat\nfloat64[] more"),
    ("rig/msg/Low", "bool on\nrig/Motor[] motors\nint64 tick\nfloat32 mv"),
)


@pytest.fixture
def rows(motion):
    return list(zip(*arrays_of(motion, JOINTS), strict=True))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "bag"


def point(bag, positions, due=0.0):
    duration = bag.make("builtin_interfaces/msg/Duration", *divmod(round(due * 1e9), 10**9))
    return bag.make(POINT, np.array(positions, float), *[np.empty(0)] * 3, duration)


def trajectory(bag, points, names=JOINTS):
    return bag.make("trajectory_msgs/msg/JointTrajectory", bag.header(None), names, points)


def without_definitions(folder):
    """Makes a sqlite3 bag like those up to ROS 2 Humble."""
    with closing(sqlite3.connect(next(folder.glob("*.db3")))) as base, base:
        base.execute("DROP TABLE message_definitions")
        base.execute("UPDATE schema SET schema_version = 3")


@pytest.mark.parametrize("storage", ["mcap", "sqlite3", "ros1"])
def test_a_bag_reads_with_no_options(read, arm, motion, holds, path, storage):
    path = path.with_suffix(".bag") if storage == "ros1" else path
    repairs = holds(read(write_bag(path, motion, JOINTS, storage), arm))
    assert repairs.splitlines() == [
        "Took pan_pos, shoulder_pos, elbow_pos and 2 more from '/joint_states' by name.",
        f"{COMMANDS!r} does not name its joints. Took it as pan, shoulder, elbow, wrist, roll, the "
        "env's order. If that is wrong, give joints in [logs].",
    ]
    if storage == "sqlite3":
        without_definitions(path)
        holds(read(path, arm))
    if storage != "ros1":
        holds(read(next(path.glob("bag.*")), arm))


@pytest.mark.parametrize("mode", ["FILE", "MESSAGE", "STORAGE"])
def test_compressed_and_split_bags(read, arm, rows, holds, tmp_path, mode):
    for name, part in (("a", rows[:25]), ("b", rows[25:])):
        with open_writer(tmp_path / name, "mcap", mode) as bag:
            for t, q, u in part:
                bag.write("/joint_states", t, bag.joint_state(t, JOINTS, q))
                bag.write(COMMANDS, t, bag.array(u))
    two = read_recordings(tmp_path, arm, LogOptions())
    assert [len(each.stretches[0]["pan"]) for each in two] == [25, 35]
    second = next((tmp_path / "b").glob("b.*"))
    shutil.copy(second, tmp_path / "a")
    meta, key = tmp_path / "a/metadata.yaml", "  relative_file_paths:\n"
    head, _, tail = meta.read_text().partition(key)
    first, _, rest = tail.partition("\n")
    meta.write_text(f"{head}{key}{first}\n{first.replace('a.mcap', 'b.mcap')}\n{rest}")
    holds(read(tmp_path / "a", arm))


def test_joints_in_any_order_from_publishers_with_other_clocks(read, arm, rows, holds, path):
    rng = np.random.default_rng(0)
    with open_writer(path) as bag:
        for t, q, u in rows:
            order = rng.permutation(3)
            names = [f"{JOINTS[k]}_joint" for k in order]
            bag.write("/joint_states", t, bag.joint_state(t, names, q[order], effort=[1, 2, 3]))
            bag.write("/joint_states", t, bag.joint_state(t + 7, ["wrist_joint"], q[3:4]))
            bag.write("/joint_states", t, bag.joint_state(t, ["wheel"], velocity=[3]))
            bag.write("/joint_states", t, bag.joint_state(t, ["pan_joint", "x"], [9]))
            bag.write("/hand/joint_states", t, bag.joint_state(None, ["roll_joint"], q[4:]))
            bag.write("/joint_commands", t, bag.joint_state(t, JOINTS[::-1], u[::-1]))
    repairs = holds(read(path, arm))
    assert "'elbow_joint' as elbow" in repairs
    assert "7.0 s off" in repairs
    assert "nameless position of '/joint_states'" in repairs


@pytest.mark.parametrize(
    ("start", "pace", "words"),
    [
        (START, 1.0, "arrive 4 ms after"),
        (START + 3 * 10**9, 1.0, "3.0 s before"),
        (0, 1.0, "not the bag's"),  # simulated time
        (0, 0.4, "gains or loses"),
    ],
)
def test_commands_without_a_header_keep_their_time(
    read, arm, rows, holds, path, start, pace, words
):
    with open_writer(path) as bag:
        for t, q, u in rows:
            bag.write("/joint_states", t / pace + 0.004, bag.joint_state(t, JOINTS, q, start=start))
            bag.write(COMMANDS, t / pace + 0.004, bag.array(u))
    assert words in holds(read(path, arm))


def test_the_option_stamps_and_jitter(read, arm, rows, motion, holds, path):
    late = 0.02 + np.random.default_rng(1).uniform(-0.003, 0.003, len(rows))
    with open_writer(path) as bag:
        for (t, q, u), latency in zip(rows, late, strict=True):
            bag.write(COMMANDS, t, bag.array(u))
            bag.write("/joint_states", t + latency, bag.joint_state(t, JOINTS, q))
    holds(read(path, arm, stamps="header"))
    (aligned,), (arrived,) = read(path, arm).stretches, read(path, arm, stamps="bag").stretches
    # A node sees each state one step late, so it goes with the next command.
    np.testing.assert_allclose(aligned["pan"][:-1], motion["pan"][1:], atol=2e-3)
    np.testing.assert_allclose(aligned["pan_pos"], motion["pan_pos"], atol=1e-9)
    assert 1e-4 < np.abs(arrived["pan_pos"][:50] - motion["pan_pos"][:50]).max() < 1e-2


def test_a_simulation_that_is_reset_gives_two_stretches(read, arm, rows, motion, path):
    with open_writer(path) as bag:
        for offset in (0, 5):
            for t, q, u in rows:
                bag.write("/joint_states", t + offset, bag.joint_state(t, JOINTS, q, start=10**6))
                bag.write(COMMANDS, t + offset, bag.array(u))
    first, second = read(path, arm).stretches
    np.testing.assert_allclose([first["roll"], second["roll"]], [motion["roll"]] * 2, atol=1e-9)


def test_commands_that_pause_are_held(read, arm, rows, motion, holds, path):
    with open_writer(path) as bag:
        for k, (t, q, u) in enumerate(rows):
            bag.write("/joint_states", t, bag.joint_state(t, JOINTS, q))
            if k < 20 or 40 <= k < 50:
                bag.write(COMMANDS, t, bag.array(u))
    sent = np.r_[:20, [19] * 20, 40:50, [49] * 10]
    holds(read(path, arm), motion | {joint: motion[joint][sent] for joint in JOINTS})


def test_the_order_of_unnamed_commands(read, arm, rows, holds, path):
    with open_writer(path) as bag:
        for t, q, u in rows:
            bag.write("/joint_states", t, bag.joint_state(t, JOINTS, q))
            bag.write("/hand/commands", t, bag.array(u[[1]]))
            bag.write("/arm/commands", t, bag.array(u[[4, 0, 3, 2]]))
    assert "roll, pan, wrist, elbow, the order in which" in holds(read(path, arm))
    joints = {"/arm/commands": ["roll", "pan", "wrist", "elbow"], "/hand/commands": ["shoulder"]}
    assert "does not name" not in holds(read(path, arm, joints=joints))
    swapped = read(path, arm, joints=["pan", "roll", "wrist", "elbow"]).stretches[0]
    assert swapped["pan"][0] == rows[0][2][4]
    with pytest.raises(InputError, match=r"has 4 entries, but logs\.joints gives it 1"):
        read(path, arm, joints={"/arm/commands": ["pan"]})


def test_streamed_trajectories_and_topics_of_one_number(read, arm, rows, holds, path):
    with open_writer(path.with_suffix(".bag"), "ros1") as bag:
        for t, q, u in rows:
            bag.write("/joint_states", t, bag.joint_state(t, JOINTS, q))
            bag.write("/arm/command", t, trajectory(bag, [point(bag, u[:4], 0.02)], JOINTS[:4]))
            number = bag.make("std_msgs/msg/Float64", u[4])
            bag.write("/rig/roll_position_controller/command", t, number)
            bag.write("/rig/goal_x", t, bag.make("std_msgs/msg/Float32", 0.25))
    holds(recording := read(path.with_suffix(".bag"), arm))
    assert set(recording.stretches[0]["goal_x"]) == {0.25}


def test_planned_trajectories_follow_their_points(read, arm, rows, motion, path):
    with open_writer(path) as bag:
        for k, (t, q, _) in enumerate(rows):
            bag.write("/joint_states", t, bag.joint_state(t, JOINTS, q))
            if points := {0: [(0, 0), (1, 1)], 25: [(0.1, 0.4)]}.get(k):
                planned = [point(bag, [value] * 5, due) for value, due in points]
                bag.write("/arm/joint_trajectory", t, trajectory(bag, planned))
    recording = read(path, arm)
    expected = np.interp(motion["time"] + 0.01, [0, 0.5, 0.9], [0, 0.5, 0.1])
    np.testing.assert_allclose(recording.stretches[0]["elbow"], expected, atol=1e-6)
    assert any("straight lines" in repair for repair in recording.repairs)


@pytest.mark.parametrize("defined", [True, False])
def test_a_controllers_state_outranks_a_plan(read, arm, rows, holds, path, defined):
    with open_writer(path, "sqlite3", definitions=OWN_TYPES) as bag:
        bag.write("/arm/joint_trajectory", 0, trajectory(bag, [point(bag, [1] * 5, 2)]))
        for t, q, u in rows:
            parts = [point(bag, each) for each in (u, q, u - q, [])]
            bag.write(
                "/arm/controller_state", t, bag.make(CONTROLLER, bag.header(t), JOINTS, *parts)
            )
    if not defined:
        without_definitions(path)
    repairs = holds(read(path, arm))
    assert "controller_state.reference" in repairs
    assert "straight lines" not in repairs


def test_any_message_by_its_fields(read, frame, path):
    with open_writer(path, "sqlite3", definitions=OWN_TYPES) as bag:
        for t, volts, angle in frame.to_numpy():
            heat = np.zeros(2, np.int16)
            motors = [bag.make("rig/msg/Motor", 1, q, "ok", heat, np.empty(0)) for q in (0, angle)]
            bag.write("/low", t, bag.make("rig/msg/Low", True, motors, 7, 1e3 * volts))
    columns = {"angle": "/low.motors[1].q", "volts": {"column": "/low.mv", "unit": "mV"}}
    assert "/low.motors[1].q" in describe_log(path)["columns"]
    (stretch,) = read(path, columns=columns).stretches
    np.testing.assert_allclose(
        [stretch["angle"], stretch["volts"]], [frame.angle, frame.volts], 1e-6
    )
    with pytest.raises(InputError, match=r"no topic with the env's joints.*/low \(rig/msg/Low\)"):
        read(path)
    without_definitions(path)
    with pytest.raises(InputError, match=r"does not define rig/msg/Low.*ros2 bag convert"):
        read(path, columns=columns)


@pytest.mark.parametrize("absent", [False, True])
def test_an_imu_gives_a_floating_base(read, path, absent):
    env = load_env("quadruped")
    joints, rest = [action.name for action in env.actions], np.tile([0, 0.8, -1.5], 4)
    with open_writer(path) as bag:
        for k in range(40):
            turn = bag.make(
                "geometry_msgs/msg/Quaternion", x=np.sin(k / 99), y=0, z=0, w=np.cos(k / 99)
            )
            rate = bag.make("geometry_msgs/msg/Vector3", 1.0, 2.0, 3.0)
            fields = turn, np.r_[-1.0 * absent, np.zeros(8)], *[rate, np.zeros(9)] * 2
            bag.write(
                "/imu", k / 200, bag.make("sensor_msgs/msg/Imu", bag.header(k / 200), *fields)
            )
            if k % 2 == 0:
                bag.write(
                    "/joint_states", k / 200, bag.joint_state(k / 200, joints, rest + k / 200)
                )
                bag.write(COMMANDS, k / 200, bag.array(rest))
    if absent:
        with pytest.raises(InputError, match=r"no column 'base_qw'.*marks it as absent"):
            read(path, env)
        return
    (stretch,), k = read(path, env).stretches, np.arange(39)
    found = [stretch[name] for name in ("base_qw", "base_qx", "base_wy", "rear_left_roll_pos")]
    np.testing.assert_allclose(
        found, [np.cos(k / 99), np.sin(k / 99), 0 * k + 2, k / 200], atol=1e-9
    )


def test_two_robots_in_one_bag_are_not_guessed_at(read, arm, rows, holds, path):
    with open_writer(path) as bag:
        for t, q, u in rows:
            bag.write("/leader/joint_states", t, bag.joint_state(t, JOINTS, u))
            bag.write("/follower/joint_states", t, bag.joint_state(t, JOINTS, q))
            bag.write(COMMANDS, t, bag.array(u))
    with pytest.raises(
        InputError, match=r"(?s)variable.*# pan_pos = .*/follower/joint_states\.pan"
    ):
        read(path, arm)
    holds(read(path, arm, variable=["/follower/joint_states", COMMANDS]))
    columns = {joint: f"/leader/joint_states.{joint}.position" for joint in JOINTS}
    holds(read(path, arm, columns=columns))


def test_images_are_listed_but_not_decoded_or_counted(read, arm, rows, holds, path, monkeypatch):
    with open_writer(path) as bag:
        camera = bag.writer.add_connection("/camera", "sensor_msgs/msg/Image", typestore=bag.store)
        for t, q, u in rows:
            bag.writer.write(camera, START + round(t * 1e9), b"no image" * 1000)
            bag.write("/joint_states", t, bag.joint_state(t, JOINTS, q, q, q))
            bag.write(COMMANDS, t, bag.array(u))
    found = inspect_log(path, {})
    assert (found["rows"], found["rate"], found["duration"]) == (180, 50, 1.18)
    image = {"type": "sensor_msgs/msg/Image", "messages": 60, "rate": 50, "columns": []}
    assert found["topics"]["/camera"] == image
    assert "/joint_states.elbow.effort" in found["columns"]
    monkeypatch.setattr(bag_module, "_BATCH_BYTES", 2000)
    monkeypatch.setattr(limits, "MAX_BYTES", 60 * 10 * 8)
    holds(read(path, arm))
    monkeypatch.setattr(limits, "MAX_BYTES", 60 * 10 * 8 - 1)
    with pytest.raises(InputError, match="MB of needed values"):
        read(path, arm)


@pytest.mark.parametrize(
    ("storage", "end"), [("mcap", "mcap"), ("sqlite3", "db3"), ("ros1", "bag")]
)
def test_a_cut_off_bag_says_how_to_mend_it(read, arm, motion, path, storage, end):
    write_bag(path, motion, JOINTS, storage)
    data = (path if storage == "ros1" else path / f"bag.{end}").read_bytes()
    with pytest.raises(InputError, match=rf"cut\.{end} is damaged or cut off.*reindex"):
        read(data[: len(data) // 2], arm, file=f"cut.{end}")


def test_an_mcap_without_a_message_index_says_so(read, arm, motion, path, tmp_path):
    reader, writer = (pytest.importorskip(f"mcap.{part}") for part in ("reader", "writer"))
    write_bag(path, motion, JOINTS)
    with (path / "bag.mcap").open("rb") as old, (tmp_path / "a.mcap").open("wb") as new:
        copy, channels = writer.Writer(new, index_types=writer.IndexType.CHUNK), {}
        copy.start("ros2")
        for schema, channel, message in reader.make_reader(old).iter_messages():
            if channel.id not in channels:
                kind = copy.register_schema(schema.name, schema.encoding, schema.data)
                channels[channel.id] = copy.register_channel(channel.topic, "cdr", kind)
            copy.add_message(channels[channel.id], message.log_time, message.data, message.log_time)
        copy.finish()
    with pytest.raises(InputError, match=r"has no index of them.*mcap recover"):
        read(tmp_path / "a.mcap", arm)


@pytest.mark.parametrize("stall", [0.0, 0.2])
def test_a_stalled_recorder_is_reported(read, arm, rows, path, stall):
    with open_writer(path) as bag:
        for time, positions, commands in rows:
            arrival = 0.61 + time * 1e-4 if 0.61 - stall < time < 0.61 else time
            bag.write("/joint_states", arrival, bag.joint_state(time, JOINTS, positions))
            bag.write(COMMANDS, arrival, bag.array(commands))
    repairs = " ".join(read(path, arm).repairs)
    assert ("180 ms of '/joint_states' arrive at once" in repairs) == bool(stall)
    assert ("at once" in repairs) == bool(stall)


def test_a_long_bag_takes_few_copies_of_its_signals(read, arm, path, monkeypatch):
    time = np.arange(8000) / 500
    columns = {"time": time} | {j + end: np.sin(time) for j in JOINTS for end in ("", "_pos")}
    write_bag(path, columns, JOINTS)
    monkeypatch.setattr(bag_module, "_BATCH_BYTES", 100_000)
    read(path, arm)  # the imports
    tracemalloc.start()
    read(path, arm)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 13 * sum(columns[name].nbytes for name in columns.keys() - {"time"})


def test_a_missing_extra_is_named(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "rosbags.rosbag1", None)
    with pytest.raises(InputError, match=r"a\.bag: reading a ROS bag needs the extra `ros`"):
        read(b"#ROSBAG V2.0\n", file="a.bag")


NUMBERS = st.floats(allow_nan=False, width=32)
ENCODINGS = st.sampled_from(["ros1", "little", "big"])


def round_trip(messages, bag, encoding):
    kind = messages[0].__msgtype__
    little = encoding == "little"
    data = [
        bag.serialized(m) if bag.ros1 else bag.store.serialize_cdr(m, kind, little_endian=little)
        for m in messages
    ]
    return decode(list(map(bytes, data)), kind, bag.store.fielddefs, bag.ros1)


@settings(max_examples=30)
@given(
    st.lists(st.dictionaries(st.text("abé_/", min_size=1, max_size=9), NUMBERS), min_size=1),
    ENCODINGS,
)
def test_joint_states_decode_as_rosbags_encodes_them(states, encoding):
    bag = BagWriter(None, encoding == "ros1")
    messages = [bag.joint_state(1.0, each, effort=list(each.values())) for each in states]
    found = columns_of("/j", messages[0].__msgtype__, round_trip(messages, bag, encoding)).values
    expected = {(k, f"/j.{n}.effort", x) for k, each in enumerate(states) for n, x in each.items()}
    assert {(k, c, x) for c, each in found.items() for k, x in zip(*each, strict=True)} == expected


MOTORS = st.lists(
    st.tuples(NUMBERS, st.text("ab", max_size=9), st.lists(NUMBERS, max_size=3)), max_size=3
)


@settings(max_examples=30)
@given(st.lists(st.tuples(MOTORS, st.integers(-(2**63), 2**63 - 1)), min_size=1), ENCODINGS)
def test_nested_messages_decode_as_rosbags_encodes_them(contents, encoding):
    bag, heat = BagWriter(None, encoding == "ros1", OWN_TYPES), np.array([-3, 4], np.int16)
    messages, expected = [], set()
    for k, (motors, tick) in enumerate(contents):
        made = [bag.make("rig/msg/Motor", 1, q, note, heat, np.array(m)) for q, note, m in motors]
        messages.append(bag.make("rig/msg/Low", True, made, tick, 0.5))
        expected |= {(k, "on", 1), (k, "tick", tick), (k, "mv", 0.5)}
        for j, (q, _, more) in enumerate(motors):
            fields = {"mode": 1, "q": q, "heat[0]": -3, "heat[1]": 4}
            fields |= {f"more[{i}]": x for i, x in enumerate(more)}
            expected |= {(k, f"motors[{j}].{name}", x) for name, x in fields.items()}
    found = {p: f for p, f in round_trip(messages, bag, encoding).items() if "#" not in p}
    values = {(k, p, x.item()) for p, each in found.items() for k, x in zip(*each, strict=True)}
    assert values == expected
    with pytest.raises(ValueError, match="shorter"):
        decode(
            [bytes(bag.serialized(messages[0]))[:-1]], "rig/msg/Low", bag.store.fielddefs, bag.ros1
        )


def test_a_person_may_bring_a_bag(tmp_path):
    overrides = {"target.name": "manual", "target.baseline": False, "simulator.engine": "mujoco"}
    goals = {f"logs.columns.goal_{axis}.value": 0.1 for axis in "xyz"}
    study = Study.load("arm/npdr", overrides | goals)
    (need,) = study.record("chirp", 1, tmp_path, progress=False).summary["waiting"]
    time = np.arange(study.env.steps + 1) / 50
    columns = {joint + end: 0.1 * np.sin(time) for joint in JOINTS for end in ("", "_pos")}
    write_bag(tmp_path / need["folder"] / need["episode"], columns | {"time": time}, JOINTS)
    (episode,) = study.record("chirp", 1, tmp_path, progress=False).episodes.values()
    np.testing.assert_allclose(episode.columns["elbow_pos"], columns["elbow_pos"], atol=1e-9)
