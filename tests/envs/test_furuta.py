"""The Furuta pendulum against independent answers: SciPy, MuJoCo and a real Qube."""

from dataclasses import replace

import numpy as np
import pytest
from physics import VALIDATION, engine_errors, reference_slope, window_error
from scipy.integrate import solve_ivp

from sim2real.policies import Formula
from sim2real.simulators import CompiledSimulator
from sim2real.targets import HeldOut

RELEASED = np.array([[0, np.pi / 2, 0, 0]])


def coast(env, seconds, rate):
    volts = np.zeros((1, round(seconds * rate), 1))
    return CompiledSimulator(env).replay(env.domains(), RELEASED, volts, rate=rate, substeps=1)[
        0, 0
    ]


def test_the_kernel_agrees_with_scipy_and_with_mujoco(furuta):
    errors = engine_errors(furuta, cases=4)
    assert errors["scipy"] < 1e-3
    assert errors["mujoco"] < 5e-3


def test_a_released_pole_decays_as_it_should(furuta):
    amplitude = np.degrees(np.abs(coast(furuta, 6, 100)[500:, 1]).max())
    assert amplitude == pytest.approx(12, abs=1)


def test_the_error_falls_with_the_fourth_power_of_the_step(furuta):
    exact = solve_ivp(
        reference_slope, (0, 0.4), RELEASED[0], args=(0, furuta.nominal), rtol=1e-11, atol=1e-12
    )
    errors = [np.linalg.norm(coast(furuta, 0.4, rate)[-1] - exact.y[:, -1]) for rate in (50, 100)]
    assert np.log2(errors[0] / errors[1]) == pytest.approx(4, abs=0.5)


@pytest.mark.skipif(not VALIDATION.is_dir(), reason="the recordings of a real Qube are not here")
def test_the_twins_values_replay_a_real_qube(furuta):
    assert window_error(furuta, furuta.twin.parameters) <= 0.03
    assert window_error(furuta, {}) == pytest.approx(0.111, abs=0.01)


def test_the_hand_written_controller_swings_up_in_both_engines(furuta):
    nominal = replace(furuta, twin=replace(furuta.twin, parameters={}))
    policy = Formula.of(furuta, "swing-up")
    episode = HeldOut().episode(nominal, policy, np.empty((601, 0)), seed=0)
    simulated = CompiledSimulator(furuta).rollout(policy, furuta.domains(), seed=0)
    assert episode.success
    assert simulated.returns[0] == pytest.approx(episode.score, rel=0.03)


@pytest.mark.parametrize("hidden", [{"motor_constant": 50.0}, {"cable_stiffness": 1e9}])
def test_a_twin_that_blows_up_is_a_quiet_diverged_episode(
    furuta, hidden, tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    target = HeldOut(parameters=hidden)
    episode = target.episode(furuta, Formula.of(furuta, "swing-up"), np.empty((601, 0)), 0)
    assert episode.outcome == "diverged"
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")
