"""Memory, time, true state, terms, pushes and the sensor model, on all that runs a control step."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import Script, integrator, mjcf_env
from hypothesis import given, settings
from hypothesis import strategies as st

from sim2real import Input, InputError, Memory, Parameter, Push, State, Twin
from sim2real.env.fingerprint import fingerprint
from sim2real.inference.discrepancy import differences
from sim2real.math import cos, sin, where
from sim2real.policies import Network
from sim2real.simulators import simulator_for
from sim2real.targets import HeldOut, play

SLIDER = """<mujoco><option timestep="0.01" gravity="0 0 0"/><worldbody><body name="cart">
<joint name="rail" type="slide" axis="1 0 0"/><geom size="0.1" mass="2"/><site name="imu"/></body>
</worldbody><actuator><motor name="u" joint="rail" ctrlrange="-10 10"/></actuator>
<sensor><accelerometer name="felt" site="imu"/></sensor></mujoco>"""

FORCES = [4.0, -2.0, 6.0, 0.0, -8.0, 2.0, 2.0, 10.0]
RUNNERS = ["compiled", "mujoco", "twin"]


@cache
def slider():
    return mjcf_env(
        SLIDER,
        rate=10,
        sensor_rate=20,
        steps=len(FORCES),
        memory=[
            Memory("impulse", lambda s: s.impulse + 0.1 * s.u, start=1.0),
            Memory("home", lambda s: s.home, start=lambda s: s.rail_pos + 7),
        ],
        pushes=[Push("rail_vel", 0.0, every=0.4)],
        observation=lambda s: {
            "x": s.rail_pos,
            "time": s.time,
            "before": s.previous.u,
            "long_before": s.previous.previous.rail_pos,
            "impulse": s.impulse,
            "home": s.home,
        },
        reward=lambda s: {
            "place": s.true.rail_pos,
            "speed": s.true.rail_vel,
            "felt": s.true.felt_x,
            "mass": s.true["body.cart.mass"],
            "change": s.u - s.previous.u,
        },
        critic=lambda s: {"speed": s.true.rail_vel, "was": s.previous.true.rail_vel},
        twin=Twin({}),
    )


def run(runner, values=None, seed=0, forces=FORCES):
    """The observations of each row, and the reward and its terms of each step, by name."""
    env = slider()
    if runner != "twin":
        rollouts = simulator(runner).rollout(Script(forces), env.domains(values), seed, record=True)
        trace = {name: rows[0] for name, rows in rollouts.trace.items()}
        seen = {name: trace[f"observation/{name}"] for name in env.observations}
        terms = {name: trace[f"term/{name}"][1:] for name in env.terms}
        return seen | terms | {"reward": trace["reward"][1:]}
    columns = play(HeldOut(parameters=values or {}), env, Script(forces), seed, seed).columns
    sent = np.r_[0, columns["u"][:-1]]
    seen = env.graphs["observation"]({**columns, "u": sent})
    terms = {name: columns[f"reward.{name}"][:-1] for name in env.terms}
    return seen | terms | {"reward": columns["reward"][:-1]}


@cache
def simulator(engine):
    return simulator_for(slider(), 1, engine)


@pytest.mark.parametrize("runner", RUNNERS)
def test_time_earlier_values_and_memory_follow_their_definitions(runner):
    found = run(runner)
    np.testing.assert_allclose(found["time"], np.arange(9) / 10, atol=1e-6)
    np.testing.assert_allclose(found["before"], [0, 0, *FORCES[:-1]])
    np.testing.assert_allclose(found["long_before"], [0, 0, *found["x"][:-2]])
    np.testing.assert_allclose(found["impulse"], 1 + 0.1 * np.cumsum([0, 0, *FORCES[:-1]]), 1e-5)
    np.testing.assert_allclose(found["home"], 7)
    np.testing.assert_allclose(found["change"], np.diff([0, *FORCES]))


@pytest.mark.parametrize("runner", RUNNERS)
def test_the_reward_reads_the_truth_whatever_the_sensors_say(runner):
    errors = {"rail_pos_noise": 5.0, "sensor.rail_pos.bias": 3.0, "sensor.rail_pos.delay": 0.2}
    found = run(runner, errors | {"body.cart.mass": 4.0})
    np.testing.assert_allclose(found["felt"], np.array(FORCES) / 4, atol=1e-5)
    np.testing.assert_allclose(found["speed"], np.cumsum(FORCES) / 40, atol=1e-5)
    np.testing.assert_allclose(found["mass"], 4)
    assert abs(found["x"][1:] - found["place"]).mean() > 1
    np.testing.assert_allclose(found["reward"], sum(found[k] for k in slider().terms), atol=1e-5)


@pytest.mark.parametrize("runner", RUNNERS)
@settings(max_examples=8)
@given(delay=st.floats(0, 0.45), bias=st.floats(-1, 1))
def test_a_reading_is_the_truth_of_its_delay_ago_plus_its_bias(runner, delay, bias):
    found = run(runner, {"sensor.rail_pos.delay": delay, "sensor.rail_pos.bias": bias})
    places = np.r_[0, np.cumsum(np.cumsum(np.repeat(FORCES, 10) / 2 * 0.01) * 0.01)]
    late = np.interp(np.arange(9) / 10 - delay, np.arange(17) / 20, places[::5])
    np.testing.assert_allclose(found["x"], late + bias, atol=1e-5)


def test_simopt_works_out_the_memory_of_a_target_that_records_only_signals():
    env = slider()
    episode = play(HeldOut(), env, Script(FORCES), 0, 0)
    bare = replace(episode, columns={k: episode.columns[k] for k in (*env.signals, *env.drives)})
    observed, errors = differences(simulator("compiled"), Script(FORCES), bare, env.domains(), 0)
    np.testing.assert_allclose(observed.T, [run("twin")[name] for name in env.observations])
    assert abs(errors).max() < 1e-5


def test_a_sensor_that_is_faster_than_the_integrator_is_delayed_too():
    states = [State("x"), State("v", rate_of="x", start=2.0)]
    env = integrator(states=states, dynamics=lambda s, p: 0, sensor_rate=4)
    domains = env.domains({"sensor.x.delay": [0.0, 0.6, 1.75]})
    trace = simulator_for(env, 1).rollout(Network.zeros(env), domains, record=True).trace
    late = 2 * np.maximum(np.arange(5) - np.c_[[0.0, 0.6, 1.75]], 0)
    np.testing.assert_allclose(trace["signal/x"], late, atol=1e-5)


@pytest.mark.parametrize("engine", RUNNERS[:2])
def test_a_lane_that_restarts_forgets_its_past_and_leaves_the_others_theirs(engine):
    env, delays = slider(), {"sensor.rail_pos.delay": 0.33}
    stepper = simulator(engine).start(env.domains({"sensor.rail_pos.delay": [0.04, 0.0]}))
    seen = []
    for k, force in enumerate(FORCES):
        if k == 3:
            stepper.reset(np.array([1]), env.domains(delays), 0)
        seen.append(stepper.step(np.c_[[force, FORCES[k - 3]]]).observation)
    for lane, first, values in [(0, 0, {"sensor.rail_pos.delay": 0.04}), (1, 3, delays)]:
        alone = run(engine, values)
        expected = np.transpose([alone[name][1 : 9 - first] for name in env.observations])
        np.testing.assert_allclose(np.array(seen)[first:, lane], expected, atol=1e-5)
    speeds = np.cumsum(FORCES) / 20
    np.testing.assert_allclose(stepper.privileged, speeds[[[7, 6], [4, 3]]], atol=1e-5)
    np.testing.assert_allclose(stepper.terms[:, 1], speeds[[7, 4]], atol=1e-5)


@pytest.mark.parametrize("runner", RUNNERS)
def test_pushes_come_at_their_rate_and_are_uniform_within_their_size(runner):
    speeds = [run(runner, {"push.rail_vel": 3.0}, k, [0] * 8)["speed"] for k in range(40)]
    changes = np.diff(speeds, prepend=0).ravel()
    pushes = changes[abs(changes) > 1e-5]
    assert 55 < len(pushes) < 105  # a quarter of 320 steps
    assert 2.6 < abs(pushes).max() <= 3
    assert abs(pushes.mean()) < 0.6 and abs(pushes.std() - 3 / 3**0.5) < 0.3


def test_inputs_with_one_range_of_times_change_together_at_random_times():
    inputs = [Input("a", (0, 1), every=(2, 5)), Input("b", (0, 1), every=(2, 5))]
    drawn = integrator(inputs=inputs, steps=60).draw_inputs(200, 0)
    changes = np.diff(drawn, axis=1) != 0
    assert (changes[..., 0] == changes[..., 1]).all() and (drawn[..., 0] != drawn[..., 1]).all()
    holds = np.concatenate([np.diff(np.flatnonzero(row), prepend=-1) for row in changes[..., 0]])
    np.testing.assert_allclose(np.bincount(holds) / len(holds), [0, 0] + [0.25] * 4, atol=0.03)


def test_a_start_function_draws_what_independent_ranges_cannot():
    env = integrator(
        states=[State("x", start=(1, 2)), State("y"), State("z", start=5)],
        dynamics=lambda s, p: [0, 0, 0],
        start=lambda s, u: {"x": s.x * cos(6.2832 * u.angle), "y": s.x * sin(6.2832 * u.angle)},
    )
    x, y, z = env.draw_starts(2000, 0).T
    assert (abs(np.hypot(x, y) - 1.5) <= 0.5).all() and (z == 5).all()
    assert np.histogram(np.arctan2(y, x), 4)[0].min() > 430


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observation": lambda s: s.true.x}, "observation: true.x needs the true state"),
        ({"observation": lambda s: s.previous.true.x}, "previous.true.x needs the true state"),
        (
            {
                "memory": [Memory("a", lambda s: s.b), Memory("b", lambda s: s.true.gain)],
                "observation": lambda s: s.a,
            },
            "observation: a needs the true state",
        ),
        ({"reward": lambda s: s.true.y}, "unknown true value 'y'"),
        ({"reward": lambda s: s.previous.y}, "in reward: unknown signal 'y'"),
        ({"memory": [Memory("x", lambda s: 0)]}, "'x' is taken twice"),
        ({"pushes": [Push("y", 1, every=1)]}, "in pushes: unknown state 'y'"),
        ({"start": lambda s, u: {"y": u.y}}, "in start: unknown state 'y'"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        integrator(**changes)


def test_an_envs_own_names_keep_their_meaning():
    env = integrator(
        parameters=[Parameter("gain", 1.0), Parameter("true_bias", 0.0)],
        states=[State("true", start=2.0), State("previous", start=3.0)],
        dynamics=lambda s, p: [0, 0],
        reward=lambda s: {"reward": s.true * s.previous},
    )
    assert (env.truths, env.remembered, env.terms) == ((), (), ())
    assert simulator_for(env, 1).rollout(Network.zeros(env), env.domains()).returns == 24


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("s*", ["spring"]),
        ("*delay", ["action_delay"]),
        ("*x*", ["x_noise", "x_resolution"]),
        ("*.bias", ["sensor.x.bias"]),
        ("{action_,sensor.*.}delay", ["action_delay", "sensor.x.delay"]),
    ],
)
def test_a_pattern_takes_in_sensor_errors_only_where_it_means_them(pattern, expected):
    env = integrator(parameters=[Parameter("gain", 1.0), Parameter("spring", 1.0)])
    domain = env.domains({pattern: 0.5})[0]
    assert [name for name, x in zip(env.nominal, domain, strict=True) if x == 0.5] == expected


def test_each_addition_is_part_of_the_envs_digest():
    additions = [
        {},
        {"memory": [Memory("a", lambda s: s.x)]},
        {"memory": [Memory("a", lambda s: s.x, start=1.0)]},
        {"pushes": [Push("x", 1, every=1)]},
        {"pushes": [Push("x", 1, every=2)]},
        {"critic": lambda s: s.true.x},
        {"start": lambda s, u: {"x": u.x}},
        {"states": [State("x", delay=0.1)]},
    ]
    assert len({str(fingerprint(integrator(**each))) for each in additions}) == len(additions)


def test_without_the_truth_a_task_keeps_what_readings_can_give():
    env = integrator(
        states=[State("x"), State("heat", measured=False)],
        dynamics=lambda s, p: [s.u, 1],
        memory=[Memory("burnt", lambda s: s.true.heat), Memory("was", lambda s: s.true.x)],
        reward=lambda s: {"far": s.true.x * s.true.gain, "hot": s.burnt, "back": s.was},
        failure=lambda s: (s.true.x > 5) | ~(s.true.heat < 9) | where(s.x < -5, 1, 0),
        success=lambda s: s.true.heat > 1,
    )
    graphs = env.as_measured().graphs
    values = {"x": np.array([-6.0, 0, 6]), "was": 1.0}
    assert env.as_measured().terms == ("far", "back") and "success" not in graphs
    np.testing.assert_array_equal(graphs["reward"](values)["reward"], [-5, 1, 7])
    np.testing.assert_array_equal(graphs["failure"](values)["failure"], [1, 0, 1])
    assert env.as_measured().remembered == ("was",)


@pytest.mark.parametrize(
    "rule",
    [
        lambda far, late, hot: late & (far | hot),
        lambda far, late, hot: ~(~far & ~hot),
        lambda far, late, hot: where(far | hot, 1, 0),
        lambda far, late, hot: where(late, far | hot, hot),
        lambda far, late, hot: where(hot, far, late),
        lambda far, late, hot: ~where(hot, far, late),
        lambda far, late, hot: far & ~hot,
    ],
)
def test_a_robot_fails_wherever_its_readings_alone_decide_that(rule):
    env = integrator(
        states=[State("x"), State("y"), State("heat", measured=False)],
        dynamics=lambda s, p: [0, 0, 0],
        failure=lambda s: rule(s.true.x > 0, s.y > 0, s.true.heat > 0),
    )
    readings = {"x": np.array([0.0, 0, 1, 1]), "y": np.array([0.0, 1, 0, 1])}
    cold, hot = (
        env.graphs["failure"](readings | {"true.x": readings["x"], "true.heat": heat})["failure"]
        for heat in np.array([[0.0], [1.0]])
    )
    found = env.as_measured().graphs["failure"](readings)["failure"]
    np.testing.assert_array_equal(found != 0, np.logical_and(cold, hot))


@pytest.mark.parametrize(
    "changes", [{"reward": lambda s: s.true.heat}, {"pushes": [Push("x", 1, every=1)]}]
)
def test_a_twins_own_plant_must_give_the_hidden_states_that_are_needed(changes):
    plant = SimpleNamespace(reset=lambda state: None, advance=lambda drive, dt: {"x": 1.0})
    env = integrator(
        states=[State("x"), State("heat", measured=False)],
        dynamics=lambda s, p: [s.u, 1],
        twin=Twin({}, plant=lambda values: plant),
    )
    HeldOut().check(env)
    with pytest.raises(InputError, match="plant must also return heat"):
        HeldOut().check(replace(env, **changes))


def test_a_twins_episode_tells_no_method_its_parameters():
    twin = HeldOut(parameters={"body.cart.mass": 4.0})
    env = replace(slider(), reward=lambda s: s.true.rail_vel / s.true["body.cart.mass"] * 0)
    assert not [name for name in play(twin, env, Script(FORCES), 0, 0).columns if "mass" in name]


BLOCK = """<mujoco><option timestep="0.001"/><worldbody><geom type="plane" size="1 1 1"/>
<body pos="0 0 0.3"><joint name="lift" type="slide" axis="0 0 1"/>
<geom name="foot" size="0.05"/><geom name="belly" size="0.2"/></body></worldbody>
<actuator><motor joint="lift" ctrlrange="-1 1"/></actuator></mujoco>"""


@pytest.mark.parametrize("engine", RUNNERS[:2])
def test_simulations_have_the_named_contacts_and_the_twin_has_all(engine):
    model = {"contacts": ["foot"], "timestep": 0.005}
    env = mjcf_env(BLOCK, model, rate=50, steps=50, twin=Twin({}))
    trace = (
        simulator_for(env, 1, engine).rollout(Script([0] * 50), env.domains(), record=True).trace
    )
    twin = play(HeldOut(), env, Script([0] * 50), 0, 0).columns["lift_pos"]
    assert env.substeps == 4 and trace["state/lift_pos"][0, -1] == pytest.approx(-0.25, abs=2e-3)
    whole = mjcf_env(BLOCK, rate=50, steps=50, twin=Twin({}))
    np.testing.assert_array_equal(
        twin, play(HeldOut(), whole, Script([0] * 50), 0, 0).columns["lift_pos"]
    )
    assert twin[-1] == pytest.approx(-0.1, abs=2e-3)
    with pytest.raises(InputError, match="in contacts: unknown moving geom that collides 'feet'"):
        mjcf_env(BLOCK, {"contacts": ["feet"]})
