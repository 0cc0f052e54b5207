"""A mock robot on real DDS. It shares no code with the target, and rosbags makes its bytes.

All DDS here stays on loopback, without multicast.
"""

import ctypes
import os
import threading
import time
from contextlib import ExitStack
from itertools import count

import numpy as np
import pytest
from cyclonedds.core import Policy, Qos
from cyclonedds.domain import Domain, DomainParticipant
from cyclonedds.idl import make_idl_struct, types
from cyclonedds.internal import DDS
from cyclonedds.pub import DataWriter
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from sim2real import Action, Env, Mjcf, load_env
from sim2real.targets import Ros2
from sim2real.targets.robot.adapter import Safety

STORE = get_typestore(Stores.ROS2_JAZZY)
REQUEST, RESPONSE = (f"rcl_interfaces/srv/GetParameters_{end}" for end in ("Request", "Response"))
for name, field in {REQUEST: "string[] names", RESPONSE: "ParameterValue[] values"}.items():
    text = f"uint64 guid\nint64 seq\n{field}"  # rmw_cyclonedds's header comes first
    STORE.register(get_types_from_msg(text, name.replace("srv", "msg")))

LOOPBACK = """<CycloneDDS><Domain><General><AllowMulticast>false</AllowMulticast>
<Interfaces><NetworkInterface address="127.0.0.1"/></Interfaces></General>
<Discovery><ExternalDomainId>{}</ExternalDomainId><ParticipantIndex>auto</ParticipantIndex>
<Peers><Peer Address="127.0.0.1"/></Peers></Discovery></Domain></CycloneDDS>"""
LOCAL_IDS = count(1000)
"""Under an id of its own, a domain in this process is reached through UDP like any other."""


def new(kind, *values):
    return STORE.types[kind](*(np.array(v, float) if type(v) is tuple else v for v in values))


def header(seconds):
    stamp = new("builtin_interfaces/msg/Time", int(seconds), int(seconds % 1 * 1e9))
    return new("std_msgs/msg/Header", stamp, "base")


def idl(node, detail):
    """The DDS type of one of rosbags' descriptions of a field."""
    if node == Nodetype.BASE:
        return {"string": str, "bool": bool, "byte": types.uint8}.get(detail[0]) or getattr(
            types, detail[0]
        )
    if node == Nodetype.NAME:
        return struct(detail, detail)
    inner = idl(*detail[0])
    return types.array[inner, detail[1]] if node == Nodetype.ARRAY else types.sequence[inner]


def struct(name, known):
    """The type that rmw_cyclonedds announces, which leaves out a service's header."""
    package, folder, short = name.split("/")
    fields = {key: idl(*each) for key, each in STORE.fielddefs[known][1][2 * (name != known) :]}
    return make_idl_struct(short, f"{package}::{folder}::dds_::{short}_", fields)


def dds_type(name):
    """A DDS type that holds one of rosbags' messages, and whose bytes pass through rosbags."""
    known = name.replace("srv", "msg")
    kind = struct(name, known)
    kind.__init__ = lambda self, message=None, **_: setattr(self, "message", message)
    kind.serialize = lambda self, **_: bytes(STORE.serialize_cdr(self.message, known))
    kind.deserialize = lambda data: kind(STORE.deserialize_cdr(data, known))
    return kind


class Mock:
    """A process of the robot. A thread runs its `jobs` 200 times a second."""

    def __init__(self, domain):
        local = next(LOCAL_IDS)
        self.domain = Domain(local, LOOPBACK.format(domain))
        self.participant = DomainParticipant(local)
        self.jobs, self.running = [], True
        self.thread = threading.Thread(target=self.spin, daemon=True)
        self.thread.start()

    def spin(self):
        while self.running:
            for job in list(self.jobs):
                job()
            time.sleep(0.005)

    def close(self):
        self.running = False
        self.thread.join(5)
        self.domain.__del__()

    def unplug(self):
        """Drop all packets in both directions."""
        forever = ctypes.c_int64(2**63 - 1)
        assert DDS._dll_handle.dds_domain_set_deafmute(self.domain._ref, True, True, forever) == 0

    def publisher(self, topic, name, *policies):
        kind = dds_type(name)
        writer = DataWriter(self.participant, Topic(self.participant, topic, kind), Qos(*policies))
        return lambda message: writer.write(kind(message))

    def subscribe(self, topic, name, callback, *policies):
        topic = Topic(self.participant, topic, dds_type(name))
        reader = DataReader(self.participant, topic, Qos(Policy.History.KeepLast(99), *policies))
        self.jobs.append(
            lambda: [callback(s.message) for s in reader.take(99) if s.sample_info.valid_data]
        )
        return reader

    def broadcaster(self, positions, velocities=None, clock=time.time, policies=()):
        """Publish these dicts as they are at the time, in ever new orders. Returns the job."""
        send = self.publisher("rt/joint_states", "sensor_msgs/msg/JointState", *policies)
        rng = np.random.default_rng(0)

        def job():
            now = dict(positions)
            names = rng.permutation(list(now or velocities or ())).tolist()
            arrays = [tuple(each[n] for n in names if each) for each in (now, velocities)]
            send(new("sensor_msgs/msg/JointState", header(clock()), names, *arrays, ()))

        self.jobs.append(job)
        return job

    def imu(self, xyzw, spin, force=(0, 0, 0), orientation_variance=0.0):
        send, zeros = self.publisher("rt/imu", "sensor_msgs/msg/Imu"), (0,) * 9
        parts = [new("geometry_msgs/msg/Quaternion", *xyzw), (orientation_variance, *zeros[1:])]
        parts += [x for v in (spin, force) for x in (new("geometry_msgs/msg/Vector3", *v), zeros)]
        self.jobs.append(
            job := lambda: send(new("sensor_msgs/msg/Imu", header(time.time()), *parts))
        )
        return job

    def controller(self, name, joints, kind="position", policies=(), tells=True):
        """Returns the list of the messages that it gets."""
        got, trajectory = [], kind == "trajectory"
        if tells:
            self.parameters(
                name, {"joints": joints} | ({} if trajectory else {"interface_name": kind})
            )
        topic, message = (
            ("joint_trajectory", "trajectory_msgs/msg/JointTrajectory")
            if trajectory
            else ("commands", "std_msgs/msg/Float64MultiArray")
        )
        self.subscribe(f"rt/{name}/{topic}", message, got.append, *policies)
        return got

    def parameters(self, node, values):
        reply = self.publisher(f"rr/{node}/get_parametersReply", RESPONSE)

        def value(x):
            empty = [np.zeros(0, kind) for kind in (np.int8, bool, np.int64, float)]
            kind, text, texts = (4, x, []) if isinstance(x, str) else (9, "", x)
            return new(
                "rcl_interfaces/msg/ParameterValue", kind, False, 0, 0.0, text, *empty, texts
            )

        def answer(request):
            told = [value(values[name]) for name in request.names]
            reply(new(RESPONSE.replace("srv", "msg"), request.guid, request.seq, told))

        self.subscribe(f"rq/{node}/get_parametersRequest", REQUEST, answer)


@pytest.fixture
def domain():
    """One for each process, so that parallel tests do not meet. Its ports are no ephemeral ones."""
    worker = os.environ.get("PYTEST_XDIST_WORKER")
    return 1 + (int(worker[2:]) % 40 if worker else 40 + os.getpid() % 40)


@pytest.fixture
def mock(domain):
    """Makes a process of the robot."""
    with ExitStack() as stack:

        def start():
            stack.callback((made := Mock(domain)).close)
            return made

        yield start


@pytest.fixture
def connect(domain):
    """Makes a connected adapter. `patience` is the seconds that it waits for the robot."""
    with ExitStack() as stack:

        def start(env, patience=5.0, stale=5.0, timeout=5.0, connected=True, **options):
            target = Ros2(domain=domain, discovery="loopback", **options)
            safety = Safety(connect_timeout=3.0 * patience, stale=stale, timeout=timeout)
            adapter = target.adapter(env, safety)
            stack.callback(adapter.close)
            if connected:
                adapter.connect()
            return adapter

        yield start


@pytest.fixture(scope="session")
def type_store():
    return STORE


@pytest.fixture(scope="session")
def arm():
    return load_env("arm")


@pytest.fixture(scope="session")
def quadruped():
    return load_env("quadruped")


ROVER = """<mujoco><worldbody><body><freejoint name="base"/><geom size=".1"/><site name="imu"/>
<body><joint name="wheel"/><geom size=".05"/></body>
<body><joint name="tail"/><geom size=".05"/></body>
</body></worldbody><actuator><velocity name="drive" joint="wheel" kv=".01" gear="2"/>
<motor name="wag" joint="tail" gear="3"/></actuator>
<sensor><accelerometer name="force" site="imu"/></sensor></mujoco>"""


@pytest.fixture(scope="session")
def rover(tmp_path_factory):
    """A floating base with an accelerometer, a geared velocity servo and a geared motor."""
    (file := tmp_path_factory.mktemp("rover") / "rover.xml").write_text(ROVER)
    hidden = [f"base_{axis}" for axis in "xyz"]
    vectors = [f"{name}{axis}" for name in ("base_w", "force_") for axis in "xyz"]
    return Env(
        dynamics=Mjcf(file, hidden=hidden, measured=["wheel_vel", *vectors]),
        actions=[Action("drive", -5, 5, safe="stop", initial=0), Action("wag", -1, 1, safe=0.1)],
        rate=50,
        steps=10,
        observation=lambda s: [s.wheel_vel, s.force_x, s.force_y, s.force_z],
        reward=lambda s: s.wheel_vel,
    )
