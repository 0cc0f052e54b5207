"""The walking task's parts against MuJoCo, and the bundled quadruped. Training is a benchmark."""

from functools import cache
from types import SimpleNamespace

import mujoco
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from sim2real import load_env
from sim2real.env.mjcf.odometry import Odometry
from sim2real.export import DeploymentSpec
from sim2real.inference.windows import replay_grid
from sim2real.logs import Recording
from sim2real.logs.signals import needed_states
from sim2real.simulators import simulator_for
from sim2real.targets import HeldOut
from sim2real.tasks.walk import Base, Foot, Gait

LEGS = ["front_left", "front_right", "rear_left", "rear_right"]


@cache
def quadruped():
    return load_env("quadruped")


class Trot:
    """An open-loop trot that drifts forward, from the observation's clock."""

    def reset(self):
        pass

    def __call__(self, observation):
        sin, cos = (observation[..., k, None] * [1, -1, -1, 1] for k in (-2, -1))
        lift = np.maximum(sin, 0)
        targets = np.stack([0 * sin, 0.9 + 0.25 * lift + 0.15 * cos, -1.5 - 0.5 * lift], axis=-1)
        return targets.reshape(*observation.shape[:-1], 12)


@settings(max_examples=20)
@given(seed=st.integers(0, 10**6), slope=st.floats(-0.3, 0.3))
def test_what_policy_and_critic_read_is_what_mujoco_finds(seed, slope):
    env, rng = quadruped(), np.random.default_rng(seed)
    spec = mujoco.MjSpec.from_file(str(env.dynamics.source))
    spec.geom("floor").quat = Rotation.from_euler("y", -slope).as_quat(scalar_first=True)
    data = mujoco.MjData(model := spec.compile())
    data.qpos[:], data.qvel[:] = rng.normal(size=19), rng.normal(size=18)
    values = dict(zip([s.name for s in env.states], [*data.qpos, *data.qvel], strict=True))
    values |= {
        f"true.{k}": x for k, x in {**env.nominal, **values, "geom.floor.slope": slope}.items()
    }
    values |= dict.fromkeys([*env.drives, *env.remembered], 0.0)
    mujoco.mj_forward(model, data)

    trunk, motion = model.body("trunk").id, np.zeros(6)
    mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, trunk, motion, 1)
    seen, critic = (list(env.graphs[k](values).values()) for k in ("observation", "critic"))
    np.testing.assert_allclose(seen[:6], [*-data.xmat[trunk][6:], *motion[:3]], atol=1e-9)
    feet = [
        mujoco.mj_geomDistance(model, data, 0, model.geom(f"{leg}_foot").id, 99, None)
        for leg in LEGS
    ]
    height = data.geom_xmat[0][2::3] @ data.xpos[trunk]
    np.testing.assert_allclose(critic, [*motion[3:], height, *feet], atol=1e-9)


def test_it_starts_upright_with_any_heading():
    turns = Rotation.from_quat(quadruped().draw_starts(1000, 0)[:, 3:7], scalar_first=True)
    yaw, *tilts = turns.as_euler("ZYX").T
    assert np.abs(tilts).max() < 0.07 and np.histogram(yaw, 4, (-np.pi, np.pi))[0].min() > 200


def test_a_robot_owes_neither_logs_nor_exports_its_position_or_velocity():
    env = quadruped()
    assert len(DeploymentSpec.of(env).readings) == 4 + 3 + 12 + 12
    assert not {"base_x", "base_z", "base_vx"} & {state.name for state in needed_states(env)}
    assert "speed" not in env.as_measured().terms and "turning" in env.as_measured().terms


@cache
def trotting():
    """Two seconds of the nominal robot on the twin's physics, told to go at 0.25 m/s."""
    env = quadruped()
    calm = {"body.payload.mass": 0.5, "servo.*.kp": 25, "action_delay": 0, "push.*": 0}
    inputs = np.tile([0.25, 0, 0], (101, 1))
    return HeldOut(parameters=calm | {"geom.floor.friction": 1}).episode(env, Trot(), inputs, 0)


def test_a_foot_is_to_lift_behind_arch_over_and_land_as_far_ahead():
    """In a stance of 0.2 s, the ground passes at the command's speed, less what turning takes."""
    model, base = quadruped().dynamics, Base("base", "floor")
    foot = Foot("front_left_shank", (0, 0, -0.2), radius=0.022, phase=0.0)
    gait = Gait(model, base, [foot], frequency=2.5, lift=0.05)
    standing = {name: model.start(name) for name in model.channels}
    s = SimpleNamespace(time=np.array([0, 0.1, 0.2, 0.3]), true=standing)
    x, y, _ = model.point("front_left_shank", (0, 0, -0.2)).position(standing)
    wanted = -0.05 * np.array(gait.placement_errors(s, 1.0, 0.3, 2.0))
    ground = np.array([1.0, 0.3, 0]) + np.cross([0, 0, 2.0], [x, y, 0])
    np.testing.assert_allclose(wanted, np.outer(ground[:2], [-0.1, 0, 0.1, 0]), atol=1e-9)
    arch = gait.clearances(s)[0] - 0.05 * gait.lift_errors(s)[0]
    np.testing.assert_allclose(arch, [0, 0.05, 0, 0], atol=1e-9)


def test_sitting_down_is_a_fall():
    env = quadruped()
    values = {f"true.{k}": x for k, x in env.nominal.items()}
    values |= {
        f"true.{s.name}": x for s, x in zip(env.states, env.draw_starts(1, 0)[0], strict=True)
    }
    nose_up = Rotation.from_euler("y", [[0], [-0.4]]).as_quat(scalar_first=True).T
    values |= {f"true.base_q{k}": x for k, x in zip("wxyz", nose_up, strict=True)}
    assert env.graphs["failure"](values | {"true.base_z": 0.22})["failure"].tolist() == [
        False,
        True,
    ]


def test_the_kernel_scores_a_trot_as_the_twin_does():
    env, columns = quadruped(), trotting().columns
    domain = env.domains({"push.*": 0, "geom.floor.friction": 1})
    inputs = np.array([[[0.25, 0, 0]]])
    trace = (
        simulator_for(env, 1, "compiled")
        .rollout(Trot(), domain, steps=100, inputs=inputs, record=True)
        .trace
    )
    for term in env.terms:
        twin = columns[f"reward.{term}"][:-1].mean()
        assert trace[f"term/{term}"][0, 1:].mean() == pytest.approx(twin, rel=0.15, abs=2e-3)


def test_replays_start_from_the_height_and_velocity_that_the_legs_imply():
    env, episode = quadruped(), trotting()
    grid = replay_grid(env, [Recording.of("trot", episode, env)], env.domains(), 50, 0.1, 0.036)
    first, last, _ = grid.stretches[0]
    found = dict(zip([s.name for s in env.states], grid.states[first + 20 : last].T, strict=True))
    truth = {k: episode.columns[f"true.base_{k}"][20 : last - first] for k in ("z", "vx", "vy")}
    assert np.median(abs(found["base_z"] - truth["z"])) < 0.005
    errors = np.hypot(found["base_vx"] - truth["vx"], found["base_vy"] - truth["vy"])
    assert np.median(errors) < 0.3 * np.median(np.hypot(truth["vx"], truth["vy"]))
    assert Odometry.of(load_env("hopper").dynamics.model, load_env("hopper")) is None
