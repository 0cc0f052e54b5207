"""The quanser target over real sockets, against `serve` in another process."""

import json
import signal
import socket
import struct
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import REACH, Script

from sim2real import InputError, Study, TargetFault, open_run
from sim2real.cli import main
from sim2real.policies import Formula


def record(server, folder, *flags):
    """The exit status of one episode of the controller pd."""
    command = ["record", str(REACH), "--policy=pd", f"--out={folder}", "--yes"]
    return main([*command, *server.flags, *flags])


def outcomes(folder):
    return [episode.outcome for episode in open_run(folder).episodes.values()]


def test_the_wire_holds_big_endian_floats_and_nothing_else(serve):
    server = serve(REACH, "--lock-step", "--set=target.held-out.parameters.action_delay=0")
    with socket.create_connection(("127.0.0.1", server.port), 20) as link:
        frames = []
        for _ in range(2):
            link.sendall(struct.pack(">d", 5.0))
            frames.append(struct.unpack(">2d", link.recv(99)))
    (first, _), (second, speed) = frames
    # (5 N + 3 N of slope) / 1.6 kg, from 0.05 s to 0.1 s
    assert second - first == pytest.approx(5 / 2 * (0.1**2 - 0.05**2), rel=0.02)
    assert speed == pytest.approx((second - first) / 0.05)
    assert server.visit() == (5, 5)


@pytest.mark.parametrize(("study", "limit"), [("furuta/bayrn", 4.5), ("cartpole/npdr", 8)])
def test_calibration_undoes_unknown_offsets(serve, tmp_path, study, limit):
    server, twin = serve(study, "--lock-step", "--seed=3"), Study.load(study)
    policy = "swing-up" if twin.env.controllers else "chirp"
    run = Study.load(study, server.options).record(policy, 2, tmp_path / "robot", yes=True)
    alike = twin.record(policy, 2, tmp_path / "twin")
    for episode, other in zip(run.episodes.values(), alike.episodes.values(), strict=True):
        first = twin.env.signals[0]
        assert episode.outcome == other.outcome == "complete"
        assert [episode.columns[name][0] for name in twin.env.signals[:2]] == pytest.approx(
            [0, 0], abs=0.04
        )
        assert np.ptp(episode.columns[first]) == pytest.approx(np.ptp(other.columns[first]), 0.3)
        assert np.diff(episode.columns["time"]) == pytest.approx(twin.env.dt)
    largest, last = server.visit()
    assert (0 < largest <= limit, last) == (True, 0)


@pytest.mark.parametrize(
    "flags", [["--lock-step", "--fault=split"], ["--stream", "--rate=100", "--fault=join"]]
)
def test_split_and_joined_frames_read_like_whole_ones(serve, tmp_path, flags):
    server = serve(REACH, *flags, "--set=target.held-out.parameters.slope=0")
    rate = ["--set=target.quanser.rate=100"] * ("--stream" in flags)
    assert record(server, tmp_path, *rate) == 0
    [episode] = open_run(tmp_path).episodes.values()
    assert episode.outcome == "complete"
    assert np.abs(np.diff(episode.columns["position"])).max() < 0.1
    assert server.visit()[1] == 0


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("silent", "no whole frame"),
        ("vanish", "lost the bridge"),
        ("nan", "not a finite number"),
        ("freeze", "stale"),
    ],
)
def test_a_fault_in_mid_episode(serve, tmp_path, capsys, fault, cause):
    server = serve(REACH, "--lock-step", f"--fault={fault}", "--after=1.5")
    assert record(server, tmp_path) == 3
    assert cause in capsys.readouterr().err
    largest, last = server.visit()
    assert largest <= 10
    assert last == 0 or fault == "vanish"
    [broken] = open_run(tmp_path).episodes.values()
    assert (broken.outcome, cause in broken.notes["cause"]) == ("broken", True)
    assert 15 < len(broken.columns["position"]) < 30

    with socket.create_connection(("127.0.0.1", server.port), 20) as link:  # push the cart back
        position = speed = 0
        for _ in range(200):
            link.sendall(struct.pack(">d", np.clip(-3 - 9 * position - 5 * speed, -9, 9)))
            position, speed = struct.unpack(">2d", link.recv(16))
    assert record(server, tmp_path, "--episodes=1") == 0
    summary = open_run(tmp_path).summary
    assert (summary["target_episodes"], summary["broken_episodes"]) == (2, 1)
    assert [row["score"] for row in summary["history"]] == [
        open_run(tmp_path).episodes["record/episode-0"].score
    ]


@pytest.mark.parametrize(
    ("flags", "option", "cause"),
    [
        (["--lock-step"], "check_rate=true", "set check_rate = false"),
        (["--rate=50"], "check_rate=true", "frames a second, not"),
        (["--lock-step", "--frame=1"], "check_rate=false", "frames of 8 bytes"),
        (["--lock-step"], "frame=1", "frames of 16 bytes"),
    ],
)
def test_a_wrong_rate_or_frame_is_refused_before_anything_moves(
    serve, tmp_path, capsys, flags, option, cause
):
    server = serve(REACH, *flags, "--set=target.held-out.parameters.slope=0")
    assert record(server, tmp_path, f"--set=target.quanser.{option}") == 3
    assert cause in capsys.readouterr().err
    assert server.visit() == (0, 0)
    assert open_run(tmp_path).summary["target_episodes"] == 0
    if "--lock-step" in flags:
        assert record(server, tmp_path, *["--set=target.quanser.frame=1"] * (len(flags) - 1)) == 0


def test_in_lock_step_the_speeds_tell_a_wrong_rate(serve):
    server = serve("furuta/bayrn", "--lock-step", "--rate=250")
    study = Study.load("furuta/bayrn", server.options)
    with pytest.raises(TargetFault, match=r"times as fast as its speeds say"):
        study.evaluate(Formula.of(study.env, "swing-up"), 1, yes=True)
    assert server.visit()[1] == 0


@pytest.mark.parametrize(
    ("actions", "cause"), [([99] * 5, "raised StopIteration"), ([99] * 5 + [np.nan], "finite")]
)
def test_a_policy_that_raises_or_gives_nan(serve, actions, cause):
    server = serve(REACH, "--lock-step")
    with pytest.raises(InputError, match=cause):
        Study.load(REACH, server.options).evaluate(Script(actions), 1, yes=True)
    assert server.visit() == (10, 0)


@pytest.mark.parametrize(
    ("how", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
)
def test_a_signal_in_mid_episode(serve, tmp_path, how, status):
    calm = "--set=target.held-out.parameters.slope=0"
    server = serve(REACH, calm, "--lock-step", "--jitter=0.05")
    command = [sys.executable, "-m", "sim2real", "record", str(REACH), "--policy=pd", "--yes"]
    command += [f"--out={tmp_path}", *server.flags, "--set=safety.guard=true"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            if any(log.stat().st_size > 500 for log in tmp_path.rglob("*.tape")):
                break
            time.sleep(0.005)
        process.send_signal(how)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == status
    assert server.visit()[1] == 0
    summary = open_run(tmp_path).summary
    assert (summary["state"], summary["target_episodes"]) == ("interrupted", 1)
    assert record(server, tmp_path) == 0
    assert outcomes(tmp_path) == ["broken", "complete"]
    assert not (tmp_path / "attempts").exists()


def test_a_streaming_bridge_in_real_time_is_measured_and_its_backlog_skipped(serve, capsys):
    server = serve(REACH, "--stream", "--rate=100", "--set=target.held-out.parameters.slope=0")
    flags = [*server.flags, "--set=target.quanser.check_rate=true", "--set=safety.stale=5"]
    assert main(["check-robot", str(REACH), "--yes", "--json", *flags]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["frames_per_step"] == 5
    assert found["actions"]["force"]["agrees"]
    assert found["actions"]["force"]["delay"] > 0.05  # the twin's own


RAIL = """
from sim2real import Action, Env, Hardware, Parameter, State, Twin


def calibrate(rig):
    ends = [rig.find_end("force", push, "position", still=0.005) for push in (2, -2)]
    rig.zero("position", sum(ends) / 2)


def home(rig):
    rig.settle(lambda s: {"force": -10 * s["position"]}, {"position": 0.002}, hold=0.2)


env = Env(
    parameters=[Parameter("mass", 0.02, positive=True)],
    states=[State("position", "m"), State("speed", "m/s", rate_of="position")],
    actions=[Action("force", -4, 4, safe=0.0)],
    rate=100,
    sensor_rate=500,
    steps=80,
    dynamics=lambda s, p: {"speed": (s.force - s.speed) / p.mass},
    reward=lambda s: 1 - 5 * abs(s.position - 0.1),
    twin=Twin({"mass": 0.025}),
    hardware=Hardware(calibrate=calibrate, home=home, end_stops={"position": (-0.2, 0.2)}),
)
"""


def test_calibration_and_a_study_on_a_bridge_that_streams_at_500_hz(serve, tmp_path):
    """The frames that pile up during the training must not reach the episode after it."""
    (tmp_path / "env.py").write_text(RAIL)
    (tmp_path / "study.toml").write_text('env = "."\nparameters.mass.range = [0.015, 0.03]')
    server = serve(tmp_path, "--stream")
    table = {"method.name": "point-estimate", "target.episodes": 1, "target.verdict_episodes": 1}
    table |= {"learner.cma": {"hidden": [], "generations": 30, "domains": 2, "attempts": 1}}
    table |= {"method.point-estimate.window": 0.2, "safety.timeout": 20}
    run = Study.load(tmp_path, table | server.options).run(tmp_path / "run", yes=True)
    assert list(run.episode_table.outcome) == ["complete"] * 2
    for episode in run.episodes.values():
        position = episode.columns["position"]
        assert position[[0, -1]] == pytest.approx([0, 0.1], abs=0.03)
        assert np.diff(episode.columns["time"]) == pytest.approx(0.01)
    assert server.visit()[1] == 0


def test_no_bridge_and_no_host_are_named(tmp_path):
    with pytest.raises(InputError, match=r"target\.quanser: host is missing"):
        Study.load(REACH, {"target.name": "quanser"})
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        options = {"host": "127.0.0.1", "port": taken.getsockname()[1]}
        study = Study.load(REACH, {"target": {"name": "quanser", "quanser": options}})
        with pytest.raises(TargetFault, match="cannot connect"):
            study.record("pd", 1, tmp_path, yes=True)
