"""Delay, limits, noise, encoders and the filter: in the kernel and in the twin alike."""

import numpy as np
import pytest
from helpers import Script, integrator
from scipy import signal, stats

from sim2real import Action, State
from sim2real.simulators import CompiledSimulator
from sim2real.targets import HeldOut


@pytest.fixture(params=["kernel", "twin"])
def play(request):
    """Plays actions and gives the signals, by name."""

    def in_kernel(env, actions, seed=0, **values):
        rollouts = CompiledSimulator(env).rollout(
            Script(actions), env.domains(values), seed, record=True
        )
        return {name: rollouts.trace[f"signal/{name}"][0] for name in env.signals}

    def in_twin(env, actions, seed=0, **values):
        target = HeldOut(parameters=values)
        return target.episode(env, Script(actions), np.empty((env.steps + 1, 0)), seed).columns

    return in_kernel if request.param == "kernel" else in_twin


def test_old_actions_do_not_leak_through_the_delay(play):
    env = integrator()
    assert np.diff(play(env, [1, 2, 3, 4], action_delay=2)["x"]) == pytest.approx([0, 0, 1, 2])
    assert np.diff(play(env, [5, 6, 7, 8], action_delay=2)["x"]) == pytest.approx([0, 0, 5, 6])


def test_one_simulator_starts_each_batch_with_an_empty_delay_line():
    env = integrator()
    simulator = CompiledSimulator(env)
    for sent, applied in [([1, 2, 3, 4], [0, 0, 1, 2]), ([5, 6, 7], [0, 0, 5])]:
        stepper = simulator.start(env.domains({"action_delay": 2}))
        x = [stepper.step(np.array([[u]])).observation[0, 0] for u in sent]
        assert np.diff([0, *x]) == pytest.approx(applied)


@pytest.mark.parametrize("substeps", [1, 4])
def test_the_delay_is_continuous(play, substeps):
    x = play(integrator(substeps=substeps), [4, 8, 0, 0], action_delay=1.3)["x"]
    assert np.diff(x) == pytest.approx([0, 0.7 * 4, 0.3 * 4 + 0.7 * 8, 0.3 * 8], abs=1e-5)


def test_limits_increments_and_slew(play):
    assert np.diff(play(integrator(), [99, -99, 0, 3])["x"]) == pytest.approx([10, -10, 0, 3])
    servo = Action("u", 1, 6, safe="hold", initial=2, increment=3, slew=2.5)
    x = play(integrator(actions=[servo]), [9, 9, -1, -9])["x"]
    assert np.diff(x) == pytest.approx([4.5, 6, 5, 2.5])


@pytest.mark.parametrize("substeps", [1, 10])
def test_encoder_and_filter_follow_the_devices_recurrence(play, substeps):
    env = integrator(
        states=[State("x", resolution=0.003), State("v", rate_of="x")],
        rate=100,
        steps=30,
        substeps=substeps,
        sensor_rate=500,
        velocity_filter=0.018,
    )
    found = play(env, [7.3137] * 30)
    readings = np.round(7.3137 / 2 * (np.arange(151) / 500) ** 2 / 0.003) * 0.003
    assert found["x"] == pytest.approx(readings[::5], abs=1e-6)
    assert found["v"] == pytest.approx(
        signal.lfilter([50, -50], [1, -0.9], readings)[::5], abs=1e-4
    )


def test_noise_is_white_normal_and_seeded(play):
    env, rest = integrator(steps=3000), [0] * 3000
    sensor = play(env, rest, x_noise=0.5)["x"]
    motor = np.diff(play(env, rest, u_noise=2.0)["x"])
    for draws in (sensor[1:] / 0.5, motor / 2):
        assert stats.kstest(draws, "norm").pvalue > 0.001
        assert abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < 0.06
    assert abs(np.corrcoef(sensor[1:], motor)[0, 1]) < 0.06
    assert (play(env, rest, x_noise=0.5)["x"] == sensor).all()
    assert (play(env, rest, seed=1, x_noise=0.5)["x"] != sensor).all()
