"""A corrupt link is a fault and never a score, and real motion is never taken for one."""

import re
import socket
import struct
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import REACH
from hypothesis import given, settings
from hypothesis import strategies as st
from machine import RECORDINGS

from sim2real import Env, Hardware, InputError, Mjcf, Study, TargetFault, load_env, open_run
from sim2real.cli import main
from sim2real.policies import Formula
from sim2real.policies.chirp import random_steps
from sim2real.targets import HeldOut, Quanser
from sim2real.targets.held_out import SimulatedDevice
from sim2real.targets.quanser_speeds import SpeedCheck
from sim2real.targets.robot.adapter import Safety
from sim2real.targets.robot.jumps import DeadStopCheck, JumpCheck
from sim2real.targets.robot.operator import Operator, OperatorOptions
from sim2real.targets.robot.session import RobotSession
from sim2real.targets.session import draw_goals

BARE = Hardware(home=lambda rig: None)
QUBE = replace(load_env("furuta"), steps=150, hardware=BARE)
PENDULUM = replace(load_env("pendulum"), steps=60, hardware=BARE)


def attempt(env, target, policy, **safety):
    robot = RobotSession(env, target, Safety(**safety), Operator(OperatorOptions(), yes=True))
    try:
        return robot.attempt(policy, draw_goals(env, 0))
    finally:
        robot.close()


class Twin:
    """An env's twin as an adapter, whose readings go through `spoil(step, reading)`."""

    check_rate = False

    def __init__(self, env, spoil=lambda step, reading: reading):
        self.env, self.spoil, self.sent = env, spoil, []
        self.device = SimulatedDevice(env, HeldOut().values(env), 0)

    def connect(self):
        pass

    def reset(self):
        held = {action.name: action.initial for action in self.env.actions}
        return self.named(self.device.reset()) | held

    def step(self, commands, wait):
        self.sent.append(commands := dict(commands))
        inputs = {each.name: commands.pop(each.name) for each in self.env.inputs}
        return self.spoil(len(self.sent), self.named(self.device.step(commands, inputs)[-1]))

    def stop(self):
        pass

    def named(self, reading):
        return {state.name: x for state, x in zip(self.env.measured, reading, strict=True)}


@settings(max_examples=40)
@given(st.integers(1, 60), st.floats(0.3, 308), st.sampled_from([-1, 1]))
def test_a_spike_at_any_step_of_any_adapter_is_a_fault(at, exponent, sign):
    def spoil(step, reading):
        return {"angle": reading["angle"] + sign * 10.0**exponent * (step == at)}

    with pytest.raises(TargetFault, match="impossible reading"):
        attempt(PENDULUM, twin := Twin(PENDULUM, spoil), random_steps(PENDULUM, 1.0, 0))
    assert twin.sent[at:] == [{"torque": 0}]


@pytest.mark.parametrize(
    "spoilt",
    [{"angle": 10**400}, {"angle": "1"}, {"angle": 5e-320}, {"time": 1e6}, {"time": 1e300}],
)
def test_other_impossible_values_are_faults_too(spoilt):
    class Stamped(Twin):
        def reset(self):
            return super().reset() | {"time": 0.0}

    twin = Stamped(PENDULUM, lambda k, x: x | {"time": k / 50} | (spoilt if k == 60 else {}))
    with pytest.raises(TargetFault, match="impossible reading"):
        attempt(PENDULUM, twin, random_steps(PENDULUM, 0.01, 0))


def test_one_sensor_that_freezes_at_speed_is_a_fault_but_a_known_stop_is_not():
    kept = {}

    def freezing(step, reading):
        if step > 20 and not kept and abs(reading["pole_angle"] - last["pole_angle"]) > 0.12:
            kept["pole_angle"] = reading["pole_angle"]
        last.update(reading)
        return reading | kept

    env, last = replace(QUBE, sensor_rate=None, failure=lambda s: s.arm_angle > 99), {}
    with pytest.raises(TargetFault, match="pole_angle stopped dead"):
        attempt(env, Twin(env, freezing), Formula.of(env, "swing-up"))
    stops = {"pole_angle": sorted([kept.pop("pole_angle"), 99.0])}
    env = replace(env, hardware=replace(BARE, end_stops=stops))
    assert attempt(env, Twin(env, freezing), Formula.of(env, "swing-up")).outcome == "complete"


def test_a_failed_read_before_an_episode_is_never_sent_to_a_servo():
    class Failing(Twin):
        resets = 0

        def reset(self):
            self.resets += 1
            return super().reset() | ({"elbow": 0.0, "elbow_pos": 0.0} if self.resets == 1 else {})

    arm = replace(load_env("arm"), steps=30, success_hold=0.0, hardware=BARE)
    assert attempt(arm, twin := Failing(arm), random_steps(arm, 0.01, 0)).outcome == "complete"
    assert min(each["elbow"] for each in twin.sent) > 1.2


def test_a_quaternion_may_change_its_sign_but_not_its_order():
    model = """<mujoco><worldbody><body><joint name="j" type="ball" damping=".01"/>
    <geom type="capsule" fromto="0 0 0 0 0 -.3" size=".02"/></body></worldbody>
    <actuator><motor name="m" joint="j" gear="1 0 0" ctrlrange="-.2 .2"/></actuator></mujoco>"""
    env = Env(dynamics=Mjcf(model), rate=50, steps=20, reward=lambda s: s.j_qw, hardware=BARE)

    def play(change):
        def spoil(step, reading):
            values = list(reading.values())
            return dict(zip(reading, change(values[:4]) + values[4:], strict=True))

        return attempt(env, Twin(env, spoil), random_steps(env, 0.5, 0)).score

    assert play(lambda q: [-x for x in q]) == play(lambda q: q) > 19
    for change in (lambda q: q[1:] + q[:1], lambda q: [0.0] * 4):
        with pytest.raises(TargetFault, match="j_qw jumped"):
            play(change)


def test_a_robot_that_does_jump_can_be_allowed_to():
    twin = Twin(PENDULUM, lambda step, reading: {"angle": reading["angle"] + 2 * (step > 9)})
    assert attempt(PENDULUM, twin, random_steps(PENDULUM, 0.1, 0), jumps={"angle": 3.0}).columns
    with pytest.raises(InputError, match=r"safety\.jumps: unknown measured state 'angel'"):
        Study.load("pendulum/bayrn", {"safety.jumps.angel": 3})


@pytest.mark.parametrize("name", ["furuta", "cartpole", "arm", "ball-in-cup", "hopper"])
def test_violent_motion_of_a_twin_is_no_fault_even_from_a_slow_sensor(name):
    env, kept = replace(load_env(name), steps=100, success_hold=0.0, hardware=BARE), {}

    def every_third(step, reading):
        kept.update(reading if step % 3 == 1 else {})
        return dict(kept)

    for seed, twin in enumerate([Twin(env), Twin(env, every_third)]):
        episode = attempt(env, twin, random_steps(env, 1.0, 100 + seed))
        assert len(episode.columns["time"]) > 5


@pytest.mark.skipif(not RECORDINGS.is_dir(), reason="no real recordings here")
def test_no_frame_of_a_real_qube_is_taken_for_corrupt():
    env = replace(QUBE, rate=250, steps=1500, sensor_rate=None)
    files = [*RECORDINGS.glob("qube/*/*.csv")]
    assert len(files) == 8
    for file in files:
        first, *frames = map(tuple, pd.read_csv(file)[list(env.signals)].to_numpy().tolist())
        jumps, speeds = JumpCheck(env, 1, {}), SpeedCheck(env, env.signals, 250, 0.25)
        stops = DeadStopCheck(env, 0.25)
        jumps.begin(first[:2])
        for frame in frames:
            jumps.check(list(frame[:2]), 1.0)
            stops.check(frame[:2], {})
            speeds.check(frame)
        with pytest.raises(TargetFault, match="jumped"):
            jumps.check([frames[-1][0] + 1, frames[-1][1]], 1.0)


@pytest.fixture(scope="module")
def swing_up():
    """The (frames, 4) that a bridge at 100 Hz sends while the twin swings up."""
    env = replace(QUBE, sensor_rate=None)
    episode = HeldOut().episode(env, Formula.of(env, "swing-up"), draw_goals(env, 0), 0)
    return np.column_stack([episode.columns[name] for name in env.signals])


@contextmanager
def replaying(data):
    """A bridge that answers each command with the next 32 bytes of `data`, and lists commands."""
    commands = []

    def answer():
        with suppress(OSError), listener.accept()[0] as client:
            while command := client.recv(8):
                client.sendall(data[32 * len(commands) :][:32] or bytes(32))
                commands.extend(struct.unpack(">d", command))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=answer, daemon=True)).start()
        options = {"port": listener.getsockname()[1], "check_rate": False, "rate": 100}
        yield Quanser(host="127.0.0.1", **options), commands
        thread.join(20)


def spoilt(frames, fault, at, rng):
    """The stream of a first frame, and then `frames` with a fault from the frame `at` on."""
    frames = np.vstack([frames[:1], frames])
    if fault == "spike":
        frames[at, rng.integers(2)] += rng.choice([-3, 3]) * 10 ** rng.exponential(3)
    head, tail = frames[:at].astype(">f8").tobytes(), frames[at:].astype(">f8").tobytes()
    changed = {
        "slip": tail[8:],
        "stray": rng.bytes(int(rng.integers(1, 8))) + tail,
        "swap": frames[at:].astype("<f8").tobytes(),
    }
    return head + changed.get(fault, tail)


@pytest.mark.parametrize("fault", ["slip", "stray", "spike", "swap"])
def test_a_corrupt_stream_is_never_scored_at_ten_random_moments(fault, swing_up, monkeypatch):
    monkeypatch.setattr("sim2real.targets.quanser.QUIET", 0.01)
    rng, policy = np.random.default_rng(0), Formula.of(QUBE, "swing-up")
    with replaying(spoilt(swing_up, None, 0, rng)) as (target, _):
        assert attempt(QUBE, target, policy).outcome == "complete"
    for at in rng.integers(2, len(swing_up), 10):
        with (
            replaying(spoilt(swing_up, fault, at, rng)) as (target, commands),
            pytest.raises(TargetFault, match="impossible reading") as caught,
        ):
            attempt(QUBE, target, policy)
        assert commands[-1] == 0 and len(commands) <= at + 15
        assert not hasattr(caught.value, "__notes__"), "the safe action went out"


@pytest.mark.parametrize("fault", ["slip", "stray", "spike", "swap"])
def test_a_corrupt_link_breaks_the_attempt_and_exits_with_3(fault, serve, tmp_path, capsys):
    server = serve(REACH, "--lock-step", f"--fault={fault}", "--after=1.5")
    command = ["record", str(REACH), "--policy=pd", f"--out={tmp_path}", "--yes", *server.flags]
    assert main(command) == 3
    assert re.search("impossible reading|as its speeds say", capsys.readouterr().err)
    run = open_run(tmp_path)
    assert list(run.episode_table.outcome) == ["broken"] and not run.summary["history"]
    assert server.visit()[1] == 0
