"""Soft walls and state limits act alike on a robot, on the twin, in simulators and in exports."""

import json
from contextlib import closing
from dataclasses import replace
from math import inf
from pathlib import Path

import numpy as np
import pytest
from helpers import Script, driven, integrator, linear, mjcf_env

from sim2real import Action, Hardware, State, Wall
from sim2real.base import storage
from sim2real.env.rules import Rules
from sim2real.export import DeploymentSpec
from sim2real.gym import GymEnv
from sim2real.policies.chirp import Playback
from sim2real.simulators import simulator_for
from sim2real.targets import HeldOut, play
from sim2real.targets.held_out import SimulatedDevice
from sim2real.targets.robot.adapter import Safety
from sim2real.targets.robot.operator import Operator, OperatorOptions
from sim2real.targets.robot.session import RobotSession
from sim2real.targets.serving import PacedTwin, Serving
from sim2real.targets.session import draw_goals

WALL = Wall("x", -2, 3, action="u", stiffness=0.5, most=2)
STIFF = Wall("x", -inf, 10, action="u", stiffness=2, most=4)

# The integrator's x is the sum of its commands: (options, walls, requests, commands by hand).
BY_HAND = {
    "plain": ({}, [WALL], [2, 2, 2, 9, 2, -7, -9, 3, 0, -1, -1],
              [2, 2, -0.5, 9, -2, -7, -9, 3, 0, -1, 0.75]),
    "slew": ({"slew": 1.5}, [WALL], [2] * 6, [1.5, 2, 0.5, -0.5, 1, -0.5]),
    "increment": ({"increment": 1}, [WALL], [1] * 7, [1, 2, 3, 2, 1, 0, 1]),
    "levels": ({"levels": [-4, -1.5, 0, 1, 5]}, [WALL], [5, 5, -4, -4, -4], [5, -1.5, -4, -4, 1]),
    "two walls": ({}, [WALL, STIFF], [9, 9, 4, 4, 4, 4], [9, -2, 4, -2, 4, -4]),
}  # fmt: skip


def guarded(**rules):
    return Hardware(home=lambda rig: None, **rules)


def by_hand(name):
    options, walls, requests, commands = BY_HAND[name]
    actions = [Action("u", -10, 10, safe=0.0, **options)]
    env = integrator(actions=actions, steps=len(requests), hardware=guarded(walls=walls))
    return env, Playback(np.array(requests, float)[:, None]), commands


class Device:
    """An adapter around the env's own physics."""

    check_rate = False

    def __init__(self, env):
        self.device, self.names = (
            SimulatedDevice(env, env.nominal, 0),
            [s.name for s in env.measured],
        )

    def connect(self):
        pass

    def reset(self):
        return dict(zip(self.names, self.device.reset(), strict=True))

    def step(self, commands, wait):
        return dict(zip(self.names, self.device.step(commands, {})[-1], strict=True))

    def stop(self):
        pass


def on_robot(env, policy):
    operator = Operator(OperatorOptions(), yes=True)
    with closing(RobotSession(env, Device(env), Safety(frozen=1e9), operator)) as robot:
        return robot.attempt(policy, draw_goals(env, 0))


def simulated(env, policy, engine=None):
    return simulator_for(env, 1, engine).rollout(policy, env.domains(), record=True)


@pytest.mark.parametrize("case", BY_HAND)
def test_robot_twin_kernel_and_export_push_as_calculated_by_hand(case, deploy):
    env, policy, commands = by_hand(case)
    assert on_robot(env, policy).columns["u"][:-1].tolist() == commands
    assert play(HeldOut(), env, policy, 0, 0).columns["u"][:-1].tolist() == commands
    assert simulated(env, policy).trace["command/u"][0, 1:] == pytest.approx(commands, abs=1e-5)
    spec = DeploymentSpec.of(env)
    assert DeploymentSpec.from_json(json.loads(storage.to_json(spec.to_json()))) == spec
    for format, raw in [("onnx", True), ("onnx", False), ("c", False)]:
        exported, places = deploy(policy, spec, format, raw), np.cumsum([0, *commands[:-1]])
        assert [exported(readings=[x], observation=[x])["command"][0] for x in places] == commands
        assert "beyond" not in exported.about["outputs"]


def test_a_robot_has_the_present_wall_whatever_its_run_began_with():
    env, policy, commands = by_hand("plain")
    for begun in (Rules(), Rules((replace(WALL, stiffness=-1),), {"x": (-1, 1)})):
        assert on_robot(begun.imposed_on(env), policy).columns["u"][:-1].tolist() == commands


def test_the_public_push_of_a_wall():
    assert WALL.push(4, 1, 2) == -0.5 and WALL.push(-9, -1, 0, [-1, 0, 1, 3]) == 1
    assert WALL.push(4, -1, 2) is WALL.push(4, 1, -0.5) is WALL.push(3, 1, 2) is None


SLIDER = """<mujoco><option timestep="0.01"/><worldbody><body><joint name="x" type="slide"
axis="1 0 0"/><geom size="0.1" mass="1"/></body></worldbody>
<actuator><motor name="u" joint="x" ctrlrange="-3 3"/></actuator></mujoco>"""


@pytest.fixture(scope="module")
def slider():
    """Walls on a position and on a filtered speed, and a limit that the policy reaches anyway."""
    walls = [
        Wall("x_pos", -1, 0.4, action="u", stiffness=1, most=0.2),
        Wall("x_vel", -9, 0.5, action="u", stiffness=3, most=1),
    ]
    hardware = guarded(walls=walls, limits={"x_pos": (-inf, 0.7)})
    timing = {"rate": 20, "steps": 80, "velocity_filter": 0.05, "action_delay": 0.05}
    task = {"reward": lambda s: s.x_pos - s.u, "failure_reward": -2}
    env = mjcf_env(SLIDER, {"jitter": 0}, hardware=hardware, **timing, **task)
    policy = linear(env, [0.1, -0.1, 0.4])
    episode = on_robot(env, policy)
    assert episode.notes["wall_steps"] > 10 and episode.notes["limit"] == "x_pos"
    return env, policy, episode


@pytest.mark.parametrize("engine", ["compiled", "mujoco"])
def test_a_simulator_follows_the_robots_loop_on_the_same_plant(slider, engine):
    env, policy, episode = slider
    sent, found = episode.columns["u"][:-1], simulated(env, policy, engine)
    assert (found.steps[0], found.failed[0], found.diverged[0]) == (len(sent), True, False)
    assert found.trace["command/u"][0, 1 : len(sent) + 1] == pytest.approx(sent, abs=1e-4)
    assert found.returns[0] == pytest.approx(episode.score, abs=1e-3)


def test_the_twin_follows_the_robots_loop(slider):
    env, policy, episode = slider
    found = play(HeldOut(), env, policy, 0, 0)
    assert (found.outcome, found.notes) == ("failed", {"limit": "x_pos"})
    assert found.score == pytest.approx(episode.score, abs=1e-9)


@pytest.mark.parametrize("raw", [False, True])
def test_an_export_follows_the_robots_loop_and_is_safe_from_a_limit_on(slider, deploy, format, raw):
    env, policy, episode = slider
    exported, columns = deploy(policy, DeploymentSpec.of(env), format, raw), episode.columns

    def step(x, speed):
        found = exported(readings=[x], observation=[x, speed])
        return found["command"][0], exported.status / 3 if format == "c" else found["beyond"][0]

    commands, beyond = np.transpose(list(map(step, columns["x_pos"], columns["x_vel"])))
    assert commands == pytest.approx([*columns["u"][:-1], 0], abs=1e-5)
    assert beyond.tolist() == [0] * (len(beyond) - 1) + [1]
    assert step(0, 0) == (0, 1)
    exported.reset()
    assert step(0, 0) == (pytest.approx(columns["u"][0]), 0)
    assert list(exported.about["outputs"])[:3] == ["action", "command", "next_state"]
    assert "x_pos are -inf to 0.7" in exported.about["rules"][-1]


def test_a_servo_is_held_beyond_a_limit_that_the_observation_does_not_show(deploy, format, caplog):
    env = integrator(
        states=[State("heat */"), State("x")],
        actions=[Action("u", 1, 9, safe="hold", initial=2)],
        dynamics=lambda s, p: {"x": s.u, "heat */": 1},
        observation=lambda s: {"x": s.x},
        hardware=Hardware(limits={"heat */": (0, 60)}),
    )
    policy, spec = Playback(np.array([[3.0], [4], [5], [6]])), DeploymentSpec.of(env)
    exported = deploy(policy, spec, format, raw=True)
    assert exported.about["inputs"]["readings"]["names"] == ["x", "heat */"]
    assert [exported(readings=[0, t])["command"][0] for t in (0, 60, 61, 0)] == [3, 4, 4, 4]
    exported.reset()
    assert exported(readings=[0, 61])["command"][0] == 2
    assert not caplog.text

    about = deploy(policy, spec, format).about
    bare = deploy(policy, DeploymentSpec.of(replace(env, hardware=Hardware())), format).about
    assert (about["inputs"], about["outputs"]) == (bare["inputs"], bare["outputs"])
    assert "rules" not in about and "heat */ are 0.0 to 60.0" in about["left_out"][0]
    assert "Export with --raw" in caplog.text
    assert b"lacks rules" in Path(about["file"]).read_bytes()


def test_a_wall_hides_no_divergence_and_a_new_episode_forgets_the_last():
    env = integrator(states=[State("x", start=5.0)], hardware=Hardware(walls=[WALL]))
    assert simulated(env, Script([1, np.nan])).diverged[0]
    stepper = simulator_for(env, 1).start(env.domains())
    stepper.step([[-9]]), stepper.step([[1]])
    stepper.reset([0], env.domains(), 0)
    assert stepper.step([[1]]).observation == pytest.approx(6)


def test_gymnasium_sees_a_limit_as_the_end():
    hardware = Hardware(walls=[WALL], limits={"x": (-5, 5)})
    gym = GymEnv(integrator(hardware=hardware))
    gym.reset()
    steps = [gym.step([0.4]) for _ in range(3)]
    assert [step[0][0] for step in steps] == pytest.approx([4, 3.5, 7.5])
    assert [step[2] for step in steps] == [False, False, True]


def test_replay_and_the_served_twin_have_no_rules():
    env = integrator(hardware=Hardware(walls=[WALL], limits={"x": (-5, 5)}))
    assert driven(env, steps=4, command=4.0)["x"][0] == pytest.approx([0, 4, 8, 12, 16])
    twin = PacedTwin(env, env.nominal, Serving(lock_step=True), 0)
    twin.robot.commands = {"u": 4.0}
    for _ in range(4):
        twin.advance()
    assert twin.robot.signals["x"] == 16
