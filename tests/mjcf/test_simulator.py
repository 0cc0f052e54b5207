"""The MuJoCo simulator against closed forms, the compiled kernel, the twin and Gymnasium."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest
from helpers import FIXTURES, Script, driven, linear, mjcf_env
from hypothesis import given, settings
from hypothesis import strategies as st

from sim2real import Action, Input, Mjcf, Parameter, State, Study, load_env
from sim2real.inference.windowing import Windowing
from sim2real.inference.windows import for_fitting
from sim2real.math import clip
from sim2real.policies import Network
from sim2real.policies.chirp import Playback
from sim2real.simulators import simulator_for
from sim2real.simulators.stepped import simulator as stepped
from sim2real.study.sources import read_recordings
from sim2real.targets import HeldOut, play

CART = """<mujoco><option timestep="{step}" integrator="RK4"/><worldbody>
    <body name="cart"><joint name="x" type="slide" axis="1 0 0"/><geom size=".1" mass="1"/></body>
    </worldbody><actuator><motor name="force" joint="x" ctrlrange="-10 10"/></actuator></mujoco>"""


@pytest.fixture(scope="module")
def cart():
    return mjcf_env(
        CART.format(step=0.0125),
        {"jitter": 0.1},
        actions=[Action("force", -10, 10, safe=0.0, slew=150)],
        inputs=[Input("goal", (-1, 1), every=0.5)],
        rate=20,
        sensor_rate=40,
        steps=30,
        reward=lambda s: -((s.x_pos - s.goal) ** 2) - 0.01 * s.force**2,
        failure=lambda s: abs(s.x_pos) > 0.8,
        failure_reward=-3,
    )


def pd(env):
    return linear(env, [-2, -0.6, 2, 0])


def test_a_model_and_its_equations_give_the_same_episodes(cart):
    twin = replace(
        cart,
        parameters=[Parameter("body.cart.mass", 1.0)],
        dynamics=lambda s, p: {"x_vel": s.force / p["body.cart.mass"]},
    )
    values = {"body.cart.mass": np.linspace(0.7, 2, 12), "action_delay": np.linspace(0, 0.11, 12)}
    values |= {"velocity_filter": 0.02}
    ours, theirs = (
        simulator_for(env).rollout(pd(env), env.domains(values), 3, record=True)
        for env in (cart, twin)
    )
    assert 0 < ours.failed.sum() < 12
    assert ours.steps.tolist() == theirs.steps.tolist()
    assert ours.returns == pytest.approx(theirs.returns, abs=1e-3)
    assert ours.trace.keys() == theirs.trace.keys()
    for name, values in ours.trace.items():
        assert values == pytest.approx(theirs.trace[name], abs=1e-3, nan_ok=True)


@settings(max_examples=10)
@given(st.floats(0, 0.2), st.floats(0, 0.1), st.sampled_from([0, 0.01]), st.integers(0, 99))
def test_the_twin_agrees_with_the_simulator(cart, delay, lag, resolution, seed):
    values = {"action_delay": delay, "velocity_filter": lag, "x_pos_resolution": resolution}
    episode = play(HeldOut(parameters=values), cart, pd(cart), seed, seed)
    rollouts = simulator_for(cart).rollout(pd(cart), cart.domains(values), seed)
    assert rollouts.returns[0] == pytest.approx(episode.score, abs=1e-4)


def test_results_depend_on_no_other_simulation(cart, monkeypatch):
    values = {"action_delay": np.linspace(0, 0.1, 6), "x_pos_noise": 0.01, "force_noise": 1}
    domains, weights = cart.domains(values), pd(cart).weights * [[1], [0.5], [0]]
    whole = simulator_for(cart, 2).rollout(pd(cart), domains, weights=weights).returns
    monkeypatch.setattr(stepped, "PIECE", 4)
    pieces = simulator_for(cart, 1).rollout(pd(cart), domains, weights=weights).returns
    assert pieces == pytest.approx(whole, rel=1e-5)
    first = simulator_for(cart).rollout(replace(pd(cart), weights=weights[1]), domains[:2])
    assert first.returns == pytest.approx(whole[1, :2], rel=1e-5)


def test_noise_has_the_deviation_asked_for(cart):
    domains = cart.domains({"x_pos_noise": 0.02}, 300)
    trace = simulator_for(cart).rollout(Network.zeros(cart), domains, record=True).trace
    errors = trace["signal/x_pos"] - trace["state/x_pos"]
    assert (errors.mean(), errors.std()) == pytest.approx((0, 0.02), abs=6e-4)
    assert abs(np.corrcoef(errors[:, 1:].ravel(), errors[:, :-1].ravel())[0, 1]) < 0.04
    assert abs(np.corrcoef(errors[1:].ravel(), errors[:-1].ravel())[0, 1]) < 0.04


def test_a_reset_empties_the_delay_line_of_its_lanes_alone():
    env = mjcf_env(CART.format(step=1), {"measured": ["x_vel"]}, rate=1)
    stepper, speeds = simulator_for(env).start(env.domains({"action_delay": [0, 2]})), []
    for command in range(1, 8):
        if command == 5:
            stepper.reset(np.array([0]), env.domains({"action_delay": 2}), 0)
        before = stepper.observation[:, 1]
        speeds.append(stepper.step(np.full((2, 1), command)).observation[:, 1] - before)
    assert np.transpose(speeds) == pytest.approx(
        np.array([[1, 2, 3, 4, 0, 0, 5], [0, 0, 1, 2, 3, 4, 5]])
    )


def test_a_replay_at_another_rate_has_its_past_and_its_means(cart):
    states = simulator_for(cart).replay(
        cart.domains({"action_delay": 0.02}),
        np.zeros((1, 2)),
        np.zeros((1, 4, 1)),
        before=np.array([[[9.0], [2.0], [4.0]]]),
        inputs=np.zeros((1, 1, 1)),
        rate=100,
        every=2,
    )
    assert states[0, 0, :, 1] == pytest.approx([0, 0.04, 0.06])


def test_a_law_runs_at_every_substep_with_states_and_parameters_of_its_own():
    def firmware(s, p):
        error = s.target - s.x_pos
        return {"force": clip(p.gain * error - 8 * s.x_vel + 20 * s.sum, -9, 9), "sum": error}

    env = mjcf_env(
        CART.format(step=0.002),
        {"law": firmware},
        parameters=[Parameter("gain", 30.0)],
        states=[State("sum", measured=False)],
        actions=[Action("target", -1, 1, safe="hold", initial=0)],
        rate=10,
    )
    for gain, got in zip([20, 40], driven(env, {"gain": [20, 40]}, 10, 0.5)["x_pos"], strict=True):
        x = v = total = 0
        for _ in range(500):
            force = np.clip(gain * (0.5 - x) - 8 * v + 20 * total, -9, 9)
            total += 0.002 * (0.5 - x)
            x, v = x + 0.002 * v + force * 0.002**2 / 2, v + 0.002 * force
        assert got[-1] == pytest.approx(x)


def test_sites_and_sensors_agree_with_mujoco():
    places = [f"{site}_{axis}" for site in ("tip", "bob", "spot") for axis in "xyz"]
    env = mjcf_env(
        FIXTURES / "everything/robot.xml",
        {"measured": ["imu_*", "span", "bob_z"], "jitter": 0.2},
        observation=lambda s: [s[name] for name in [*places, "imu_x", "imu_y", "imu_z", "span"]],
        steps=20,
    )
    trace = simulator_for(env).rollout(Network.zeros(env), env.domains(), record=True).trace
    model = mujoco.MjModel.from_xml_path(str(FIXTURES / "everything/robot.xml"))
    data, sizes = mujoco.MjData(model), np.cumsum([model.nq, model.nv, model.na])
    for row in (0, 20):
        state = np.array([trace[f"state/{each.name}"][0, row] for each in env.states])
        data.qpos, data.qvel, data.act, _ = np.split(state, sizes)
        mujoco.mj_forward(model, data)
        wanted = [*(data.site(name).xpos for name in ("tip", "bob", "spot")), data.sensordata]
        seen = [trace[f"observation/{name}"][0, row] for name in env.observations]
        assert seen == pytest.approx(np.concatenate(wanted), abs=1e-4)


def test_the_hopper_earns_what_gymnasiums_does():
    import gymnasium

    env, theirs = load_env("hopper"), gymnasium.make("Hopper-v5")
    commands = np.random.default_rng(0).uniform(-0.3, 0.3, (1000, 3))
    ours = simulator_for(env).rollout(Playback(commands), env.domains(), record=True)
    theirs.reset(seed=0)
    theirs.unwrapped.set_state(*np.split(env.draw_starts(1, 0)[0], 2))
    steps = [theirs.step(command) for command in commands[: ours.steps[0]]]
    assert [step[2] for step in steps] == [False] * (len(steps) - 1) + [True]
    assert ours.returns[0] == pytest.approx(sum(step[1] for step in steps))


def test_a_tied_length_is_that_of_a_rod():
    env = load_env("cartpole")
    held = {"joint.cart.armature": 1e6, "joint.pole.damping": 0, "pole_length": 0.5}
    (angle,) = driven(env, held, 400, pole_pos=0.01, pole_vel=0)["pole_pos"]
    period = 2 * np.diff(np.flatnonzero(np.diff(np.sign(angle)))).mean() * env.dt
    assert period == pytest.approx(2 * np.pi * np.sqrt(2 * 0.5 / 3 / 9.81), rel=0.01)
    assert "body.pole.com_z" not in env.nominal


def test_a_keyframe_is_the_start_and_where_servos_hold():
    servo = CART.format(step=0.002).replace('<motor name="force"', '<position name="p" kp="50"')
    xml = servo.replace("</mujoco>", '<keyframe><key name="out" qpos="0.7"/></keyframe></mujoco>')
    (action,) = (env := mjcf_env(xml, {"keyframe": "out"})).actions
    assert (action.safe, action.initial, action.unit) == ("hold", 0.7, "m")
    rollouts = simulator_for(env).rollout(Script([0.7] * 100), env.domains(), record=True)
    assert rollouts.trace["signal/x_pos"] == pytest.approx(0.7)
    assert isinstance(replace(env, steps=3).dynamics, Mjcf)


def test_short_windows_stop_at_their_end_and_replay_as_long_ones_do(tmp_path):
    study = Study.load(FIXTURES / "sled")
    logs = read_recordings(study.record("chirp", 1, tmp_path), study.env, study.logs)
    simulator, domain = simulator_for(study.env), study.env.domains()
    whole = for_fitting(simulator, logs, study.space, domain, Windowing(window=0.4))
    mixed = replace(whole, lengths=np.minimum(whole.lengths, np.resize([1, 99, 3], len(whole))))
    expected = np.where(mixed.inside, whole.errors(domain), 0)
    before = simulator.simulated_steps
    assert np.array_equal(mixed.errors(domain), expected) and expected.any()
    assert simulator.simulated_steps - before < 0.6 * whole.lengths.sum() * whole.every
