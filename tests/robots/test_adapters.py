"""What the library guarantees around any adapter."""

import gc
import json
import re
import shutil
import signal
import socketserver
import threading
from pathlib import Path

import numpy as np
import pytest
from helpers import FIXTURES, Script, integrator
from hypothesis import given
from hypothesis import strategies as st

from sim2real import (
    Action,
    Hardware,
    InputError,
    State,
    Study,
    TargetFault,
    Wall,
    load_env,
    new_env,
    open_run,
)
from sim2real.base.options import Options
from sim2real.cli import main
from sim2real.env.fingerprint import fingerprint
from sim2real.runs.attempts import AttemptLog
from sim2real.targets.robot.adapter import Safety
from sim2real.targets.robot.checker import check_robot
from sim2real.targets.robot.operator import Operator, OperatorOptions
from sim2real.targets.robot.session import RobotSession
from sim2real.targets.session import draw_goals

SERVO = FIXTURES / "servo"


def record(tmp_path, guard=False, **options):
    """The exit status, and the commands and other calls that the servo got."""
    log = tmp_path / "calls.txt"
    log.write_text("")
    flags = [f"--set=target.servo.{k}={json.dumps(v)}" for k, v in options.items()]
    flags += [f"--set=target.servo.log={log}", "--set=safety.frozen=0.2", "--yes"]
    flags += [f"--set=safety.guard={json.dumps(guard)}"]
    status = main(["record", str(SERVO), "--policy=far", f"--out={tmp_path / 'run'}", *flags])
    calls = log.read_text().split()
    return status, [float(c) for c in calls if c[0].isdigit()], [c for c in calls if c.isalpha()]


def assert_gentle(sent, start=2.0):
    assert 0.5 <= min(sent) <= max(sent) <= 2.5
    assert np.abs(np.diff([start, *sent])).max() <= 2.0 / 50 + 1e-12
    assert sent[-1] == sent[-2], "it holds its position"


def test_a_servo_ramps_to_its_start_and_is_never_let_go(tmp_path):
    status, sent, calls = record(tmp_path)
    assert (status, calls) == (0, ["connect", "close"])
    assert_gentle(sent)
    # Half its range takes half of safety.ramp.
    assert sent[:125] == pytest.approx([*np.linspace(2, 1, 101)[1:], *[1] * 25])
    [episode] = open_run(tmp_path / "run").episodes.values()
    assert episode.columns["goal"][:-1].tolist() == sent[125:-1]
    assert (np.diff(episode.columns["wall_time"]) > 0).all()


@pytest.mark.parametrize(
    ("fault", "status", "cause"),
    [
        ("vanish", 3, "the cable is out"),
        ("silent", 3, "`step` did not return"),
        ("nan", 3, "not a finite number"),
        ("size", 3, "gave no 'angle'"),
        ("list", 3, "must return a dict"),
        ("freeze", 3, "stale"),
        ("SIGINT", 130, "interrupted"),
        ("SIGTERM", 130, "interrupted"),
    ],
)
@pytest.mark.parametrize("guard", [False, True])
def test_a_servo_holds_on_a_fault_and_the_run_resumes(
    tmp_path, capsys, fault, status, cause, guard
):
    found, sent, calls = record(tmp_path, guard, fault=fault, at=135)
    assert (found, calls) == (status, ["connect", "close"])
    assert cause in capsys.readouterr().err
    assert_gentle(sent)
    assert record(tmp_path)[0] == 0
    run = open_run(tmp_path / "run")
    assert [e.outcome for e in run.episodes.values()] == ["broken", "complete"]
    assert (run.summary["target_episodes"], len(run.summary["history"])) == (2, 1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fault": "fast", "check_rate": True}, "Call wait()"),
        ({"fault": "no pose"}, "the command that holds that servo"),
        ({"angle": 3.0}, "Move it there by hand"),
    ],
)
def test_a_fault_before_the_first_step_costs_no_episode(tmp_path, capsys, options, cause):
    status, sent, _ = record(tmp_path, **options)
    assert status == 3
    assert cause in capsys.readouterr().err
    if sent:
        assert_gentle(sent)
    assert bool(sent) == ("check_rate" in options)
    assert open_run(tmp_path / "run").summary["target_episodes"] == 0


class Hanging(Script):
    released = threading.Event()

    def __call__(self, observation):
        action = super().__call__(observation)
        return action if action < 5 else (self.released.wait(20), action)[1]


@pytest.mark.parametrize(
    ("policy", "error"),
    [
        (Script([2] * 5), InputError),
        (Script([2, np.inf]), InputError),
        (Hanging([2, 9]), TargetFault),
    ],
)
def test_a_servo_holds_when_its_policy_goes_wrong(policy, error):
    study = Study.load(SERVO)
    handlers = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
    with pytest.raises(error, match="policy"):
        study.evaluate(policy, 1, yes=True)
    assert_gentle(study.target.sent)
    assert handlers == [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
    assert gc.isenabled()


class Slide:
    """The integrator as a robot."""

    check_rate = False

    def __init__(self, x=0.0, stamp=None):
        self.x, self.stamp, self.calls = x, stamp, []

    def connect(self):
        pass

    def reset(self):
        return {"x": self.x} | ({} if self.stamp is None else {"time": self.stamp})

    def step(self, commands, wait):
        self.calls.append(commands["u"])
        self.x += commands["u"]
        return self.reset()

    def stop(self):
        self.calls.append("stop")


def attempt(env, adapter, actions, **safety):
    robot = RobotSession(env, adapter, Safety(**safety), Operator(OperatorOptions(), yes=True))
    try:
        return robot.attempt(Script(actions), draw_goals(env, 0))
    finally:
        robot.close()


def homed(**hardware):
    """With a routine `home` that does nothing, no step comes before the episode."""
    return Hardware(**{"home": lambda rig: None} | hardware)


@given(st.lists(st.floats(-1e30, 1e30), min_size=12, max_size=12))
def test_no_command_passes_a_limit_but_the_safe_one_skips_the_slew(asked):
    def routine(rig):
        for value in asked[:4]:
            rig.step({"u": value})

    wall = Wall("x", -1, 1, action="u", stiffness=50, most=50)
    env = integrator(
        actions=[Action("u", -3, 5, safe=0.0, slew=2)],
        steps=8,
        hardware=Hardware(walls=[wall], calibrate=routine),
    )
    attempt(env, slide := Slide(), asked[4:])
    *sent, safe, stop = slide.calls
    assert (safe, stop) == (0, "stop")
    assert -3 <= min(sent) <= max(sent) <= 5
    assert np.abs(np.diff([0, *sent])).max() <= 2 + 1e-12


def test_a_wall_pushes_back_only_while_moving_outward():
    wall = Wall("x", -9, 3, action="u", stiffness=0.5, most=2)
    episode = attempt(integrator(steps=5, hardware=homed(walls=[wall])), Slide(), [2, 2, 2, 9, 2])
    assert episode.columns["u"][:-1].tolist() == [2, 2, -0.5, 9, -2]
    assert episode.notes["wall_steps"] == 2
    braking = attempt(integrator(steps=2, hardware=homed(walls=[wall])), Slide(), [4, -7])
    assert braking.columns["u"][1] == -7


def test_state_limits_fail_an_episode_but_not_a_calibration():
    def calibrate(rig):
        rig.step({"u": 99})
        rig.step({"u": 0})
        rig.zero("x", 10)

    env = integrator(hardware=homed(limits={"x": (-5, 5)}, calibrate=calibrate), failure_reward=-1)
    episode = attempt(env, Slide(), [1, 2, 2, 2], limits={"x": [-9.0, 4.0]})
    assert (episode.outcome, episode.notes["limit"]) == ("failed", "x")
    assert episode.score == 1 + 3 + 5 - 1
    with pytest.raises(TargetFault, match="outside the limits of x before the episode"):
        attempt(env, Slide(x=7), [0] * 4)


def test_where_stop_is_safe_no_further_command_is_sent():
    env = integrator(actions=[Action("u", -9, 9, safe="stop", initial=0)], hardware=homed())
    attempt(env, slide := Slide(), [1] * 4)
    assert slide.calls == [1, 1, 1, 1, "stop"]


def test_a_faster_robot_gets_each_command_for_whole_frames():
    env, slide = integrator(steps=2, hardware=homed()), Slide()
    slide.rate = 3
    assert attempt(env, slide, [1, 2]).columns["x"].tolist() == [0, 3, 9]
    slide.rate = 2.5
    with pytest.raises(TargetFault, match="no whole multiple"):
        attempt(env, slide, [1, 2])


def test_a_time_stamp_that_stands_still_is_stale():
    env = integrator(rate=1e6, steps=100_000, hardware=homed())
    with pytest.raises(TargetFault, match="stopped advancing"):
        attempt(env, Slide(stamp=5.0), [1] * 100_000, stale=1e-3)


def test_late_steps_are_counted_and_their_times_recorded():
    class Late(Slide):
        check_rate = True

        def step(self, commands, wait):
            threading.Event().wait(0.06 * (commands["u"] == 2))
            wait()
            return super().step(commands, wait)

    episode = attempt(integrator(rate=50, hardware=homed()), Late(), [1, 2, 1, 1], stale=20)
    assert episode.notes["missed_deadlines"] >= 1
    assert np.diff(episode.columns["time"])[1] >= 0.06
    assert episode.columns["time"][-1] >= 0.12, "no step is hurried to catch up"


def test_a_robot_at_rest_may_answer_its_first_command_late():
    class Sluggish(Slide):
        def step(self, commands, wait):
            self.x += self.calls[-1] if self.calls else 0
            self.calls.append(commands["u"])
            return self.reset()

    assert attempt(integrator(rate=10), Sluggish(), [9] * 4).outcome == "complete"


def test_a_call_that_hung_cannot_reach_into_a_later_episode():
    study = Study.load(SERVO, {"target.servo.fault": "silent", "safety.timeout": 0.05})
    for cause in ("did not return", "has not returned"):
        with pytest.raises(TargetFault, match=cause):
            study.evaluate(Script([2] * 40), 1, yes=True)
    study.target.released.set()


def test_a_slow_disk_breaks_no_episode(tmp_path, monkeypatch):
    monkeypatch.setattr(AttemptLog, "end", lambda *_: threading.Event().wait(0.7))
    run = Study.load(SERVO, {"safety.timeout": 0.3}).record("far", 1, tmp_path, yes=True)
    assert run.summary["history"][0]["outcome"] == "complete"


def test_a_routine_that_never_settles_ends():
    hardware = Hardware(home=lambda rig: rig.settle({"u": 1}, {"x": 0.5}, within=20))
    with pytest.raises(TargetFault, match="x did not come to rest within 20 s"):
        attempt(integrator(hardware=hardware), slide := Slide(), [])
    assert slide.calls[-2:] == [0, "stop"]


def test_declarations_and_adapters_are_checked_at_once():
    with pytest.raises(InputError, match="unknown signal 'y'"):
        integrator(hardware=Hardware(limits={"y": (0, 1)}))
    with pytest.raises(InputError, match=r"safety\.limits: unknown signal"):
        Study.load(SERVO, {"safety.limits.angel": [0, 1]})
    with pytest.raises(InputError, match="Add connect, stop"):
        Study.load(SERVO, target=type("Half", (), {"reset": print, "step": print})())
    with pytest.raises(InputError, match=r"step\(self, commands, wait\)"):
        Study.load(SERVO, target=type("Old", (Slide,), {"step": lambda self, commands: 0})())


def test_options_that_make_an_adapter_are_a_robot_with_a_new_adapter_after_a_fault(tmp_path):
    made = []

    class Maker(Options):
        def adapter(self, env, safety):
            made.append(Study.load(SERVO, {} if made else {"target.servo.fault": "nan"}).target)
            return made[-1]

    study = Study.load(SERVO, target=Maker())
    with pytest.raises(InputError, match="--yes"):
        study.record("far", 2, tmp_path)
    assert not made
    with pytest.raises(TargetFault, match="not a finite number"):
        study.record("far", 2, tmp_path, yes=True)
    assert len(study.record("far", 2, tmp_path, yes=True).history) == len(made) == 2


def test_the_checker_finds_a_flipped_sign_and_a_broken_contract():
    study = Study.load(SERVO)
    found = study.check_robot(yes=True)
    assert (found["errors"], found["actions"]["goal"]["agrees"]) == ([], True)
    assert np.ptp(study.target.sent) == pytest.approx(0.2)

    class Flipped(type(study.target)):
        def step(self, commands, wait):
            return {"angle": 4 - super().step(commands, wait)["angle"]}

    assert "other way" in Study.load(SERVO, target=Flipped()).check_robot(yes=True)["errors"][0]
    flags = ["--set=target.servo.fault=size", "--set=target.servo.at=9", "--yes"]
    assert main(["check-robot", str(SERVO), *flags]) == 3


def test_a_flipped_encoder_is_found_although_another_joint_gives_way():
    env = integrator(
        states=[State("hip", "rad"), State("knee", "rad")],
        actions=[Action("u", -1, 1, "rad", safe=0.0)],
        dynamics=lambda s, p: [20 * (0.5 * s.u - s.hip), 20 * (s.u - s.knee)],
        reward=lambda s: 0,
        rate=50,
    )

    class Leg(Slide):
        def reset(self):
            return {"hip": 0.5 * self.x, "knee": -self.x}

        def step(self, commands, wait):
            self.x += 0.3 * (commands["u"] - self.x)
            return self.reset()

    robot = RobotSession(env, Leg(), Safety(), Operator(OperatorOptions(), yes=True))
    [error] = check_robot(robot, env, 0.1)["errors"]
    robot.close()
    assert "u moves knee the other way" in error


def test_no_nudge_and_no_ramp_is_faster_than_an_actions_increment():
    env = integrator(
        actions=[Action("u", -9, 9, safe="hold", initial=0, increment=0.06)],
        dynamics=lambda s, p: {"x": 20 * (s.u - s.x)},
        rate=50,
    )

    class Servo(Slide):
        def reset(self):
            return {"x": self.x, "u": self.x}

        def step(self, commands, wait):
            self.calls.append(commands["u"])
            self.x += 0.3 * (commands["u"] - self.x)
            return self.reset()

    robot = RobotSession(env, servo := Servo(), Safety(), Operator(OperatorOptions(), yes=True))
    response = check_robot(robot, env, 0.1)["actions"]["u"]
    robot.close()
    assert np.abs(np.diff(servo.calls)).max() == pytest.approx(0.06)
    assert servo.calls[-1] == 0 and response["change"] == pytest.approx(response["expected"], 0.1)
    episode = attempt(env, servo := Servo(x=5.0), [0] * 4)
    assert np.abs(np.diff(servo.calls)).max() <= 0.06
    assert episode.columns["u"][0] == 0


def test_the_manuals_adapter_drives_a_pendulum(tmp_path):
    class Controller(socketserver.StreamRequestHandler):
        def handle(self):
            for line in self.rfile:
                requests.append(json.loads(line))
                self.wfile.write(b'{"radians": %f}\n' % (len(requests) * 1e-4))

    page, requests = (Path(__file__).parents[2] / "docs/hardware.md").read_text(), []
    toml, python = (re.search(rf"```{k}\n(.*?)```", page, re.S)[1] for k in ("toml", "python"))
    (tmp_path / "robot.py").write_text(python + "    check_rate = False\n")
    (tmp_path / "study.toml").write_text(
        f'env = "pendulum"\nparameters.mass.range = [1, 2]\n{toml}'
    )
    with socketserver.TCPServer(("127.0.0.1", 0), Controller) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        study = Study.load(tmp_path, {"target.my-robot.port": server.server_address[1]})
        run = study.record(folder=tmp_path / "run", yes=True)
    assert run.summary["history"][0]["outcome"] == "complete"
    assert requests[-3:] == [{"torque": 0}, {"read": True}, {"brake": True}]


def test_mending_a_calibration_does_not_cost_a_run(tmp_path):
    folder = new_env(tmp_path / "qube", "furuta").parent
    before = fingerprint(load_env(folder))
    (file := folder / "hardware.py").write_text(file.read_text().replace("0.9", "1.1"))
    assert fingerprint(load_env(folder)) == before


def test_a_stored_run_with_a_broken_attempt_and_an_open_tape_resumes(tmp_path):
    folder = shutil.copytree(FIXTURES / "robot-format-1", tmp_path / "run")
    summary = open_run(folder).summary
    assert (summary["target_episodes"], summary["broken_episodes"]) == (3, 1)
    run = Study.load(SERVO).record("far", 2, folder, yes=True)
    assert list(run.episode_table.outcome) == ["broken", "complete", "broken", "complete"]
