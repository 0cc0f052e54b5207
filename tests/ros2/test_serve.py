"""`sim2real serve` as a ROS 2 robot in another process."""

import re
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest

from sim2real import Study
from sim2real.errors import InputError, TargetFault
from sim2real.study.file import parse_override
from sim2real.targets import Ros2
from sim2real.targets.ros2.options import resolve
from sim2real.targets.ros2.server import TwinNode
from sim2real.targets.ros2.twin import serve_ros2
from sim2real.targets.serving import Serving

ENV = """
from sim2real import Action, Env, Mjcf, Twin

env = Env(
    dynamics=Mjcf("pair.xml"),
    actions=[Action(name, -1, 1, "rad", safe="hold", initial=0.1) for name in ("a", "b")],
    rate=10,
    steps=6,
    observation=lambda s: [s.a_pos, s.b_pos],
    reward=lambda s: s.a_pos,
    twin=Twin({"joint.a.damping": 0.2}),
)
"""
MODEL = """<mujoco><option gravity="0 0 0"/>
<default><joint damping=".1"/><geom size=".05"/></default>
<worldbody><body><joint name="a"/><geom/></body><body pos="1 0 0"><joint name="b"/><geom/></body>
</worldbody><actuator><position name="a" joint="a" kp="2"/><position name="b" joint="b" kp="2"/>
</actuator></mujoco>"""
STUDY = """
env = "."
parameters."joint.a.damping" = { range = [0.1, 0.3] }
safety = { timeout = 5.0, stale = 5.0, ramp = 0.1 }

[target]
name = "ros2"

[target.ros2]
discovery = "loopback"
controllers.arm = { kind = "trajectory", joints = ["spare", "a_joint"] }
controllers.hand = { kind = "position" }
names.b = "finger"
signs.a = -1
offsets.b = 0.5
"""


@pytest.fixture
def study(tmp_path):
    for name, text in {"env.py": ENV, "pair.xml": MODEL, "study.toml": STUDY}.items():
        (tmp_path / name).write_text(text)
    return tmp_path / "study.toml"


def test_a_rehearsal_by_the_printed_flags_reaches_the_twin_and_no_robot(
    study, domain, mock, tmp_path
):
    real = mock()
    moved = [real.controller("arm", ["spare", "a_joint"], "trajectory")]
    moved.append(real.controller("hand", ["finger"]))
    real.broadcaster({"spare": 0.9, "a_joint": 0.9, "finger": 0.9})
    command = [sys.executable, "-m", "sim2real", "serve", study, "--seconds=120", "--rate=50"]
    command.append(f"--set=target.ros2.domain={domain}")
    with ExitStack() as stack:
        server = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        stack.callback(server.kill)
        flags = dict(map(parse_override, re.findall(r"--set (\S+)", server.stderr.readline())))
        run = Study.load(study, flags).record("chirp", 1, tmp_path / "run", yes=True)
        largest, last = server.stderr.readline().partition("command")[2].split(", last")
    (episode,) = run.episodes.values()
    columns = episode.columns
    assert [columns[f"{joint}_pos"][0] for joint in "ab"] == pytest.approx([0.1, 0.1], abs=0.01)
    sent = np.array([columns[action][:-1] for action in "ab"])
    assert [float(x) for x in last.split(",")] == pytest.approx(sent[:, -1], abs=1e-5)
    assert float(largest) == pytest.approx(np.abs(sent).max(), abs=1e-5)
    assert min(np.ptp(columns[f"{joint}_pos"]) for joint in "ab") > 0.005
    assert moved == [[], []]
    with pytest.raises(InputError, match="rehearsal"):
        real_flags = flags | {"target.ros2.rehearsal": False}
        Study.load(study, real_flags).record("chirp", 1, tmp_path / "run", yes=True)


@pytest.mark.parametrize(
    ("fault", "message"),
    [("silent", "stale"), ("freeze", "stale"), ("nan", "gives nan"), ("vanish", "no subscriber")],
)
def test_each_fault_of_the_twin_is_one_of_the_target(arm, domain, connect, fault, message):
    layout = resolve(Ros2(rehearsal=True), arm)
    # A domain in this process needs an id of its own. On the wire it has the client's.
    wire = f"<Discovery><ExternalDomainId>{domain}</ExternalDomainId>"
    layout = replace(
        layout, domain=999, configuration=layout.configuration.replace("<Discovery>", wire)
    )
    twin = TwinNode(layout, arm, arm.nominal, Serving(fault=fault, after=0.05, seconds=60), 0)
    thread = threading.Thread(target=twin.run, args=[print], daemon=True)
    with ExitStack() as stack:
        stack.callback(twin.close)
        thread.start()
        stack.callback(thread.join, 10)
        stack.callback(setattr, twin, "_end", 0)
        adapter = connect(arm, rehearsal=True, stale=0.4 if message == "stale" else 5.0)
        commands = adapter.reset()
        with pytest.raises(TargetFault, match=message):
            for _ in range(500):
                adapter.step(commands, lambda: time.sleep(0.02))


@pytest.mark.parametrize("flags", [{"lock_step": True}, {"host": "robot"}, {"fault": "swap"}])
def test_flags_of_other_protocols_are_refused(arm, flags):
    with pytest.raises(InputError, match="the twin of ros2"):
        serve_ros2(Ros2(), arm, arm.nominal, Serving(**flags), 0, print)
