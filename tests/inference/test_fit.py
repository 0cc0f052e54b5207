"""The fit's horizon, its optimisers and its diagnostics, on plants with closed forms."""

import shutil
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from helpers import integrator
from scipy.signal import lfilter
from scipy.stats import truncnorm

from sim2real import Action, InputError, Parameter, State, Study
from sim2real.cli import text
from sim2real.domain import Range, Space, Uniform
from sim2real.inference.fit import fit_parameters
from sim2real.inference.gauss_newton import least_squares_fit
from sim2real.inference.horizon import residuals_of
from sim2real.inference.population import ROUGH, population_search, roughness
from sim2real.inference.proposal import Proposal
from sim2real.inference.recordings import split_off
from sim2real.inference.windowing import Windowing
from sim2real.logs import Recording
from sim2real.math import floor
from sim2real.runs import progress
from sim2real.runs.tables import repairs
from sim2real.simulators import CompiledSimulator

RATE, TAU, GAIN = 50, 0.2, 1.5
SERVO = (
    "from sim2real import *\n"
    "env = Env(parameters=[Parameter('tau', 0.1), Parameter('gain', 1.0)], states=[State('x')],"
    " rate=50, steps=9, actions=[Action('u', -9, 9, safe=0)], reward=lambda s: 0,"
    " dynamics=lambda s, p: (p.gain * s.u - s.x) / p.tau)"
)
RANGES = {"tau": {"range": [0.05, 5.0]}, "gain": {"range": [0.5, 3.0]}}


def lagging(seed=0, tau=TAU, noise=1e-3, rows=600, size=1.0):
    """x' = (GAIN u - x) / tau under random steps, solved exactly."""
    rng, keep = np.random.default_rng(seed), np.exp(-1 / RATE / tau)
    u = size * np.repeat(rng.uniform(-1, 1, rows // 20), 20)
    x = GAIN * lfilter([0, 1 - keep], [1, -keep], u) + noise * rng.standard_normal(rows)
    return pd.DataFrame({"time": np.arange(rows) / RATE, "u": u, "x": x})


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    (base := tmp_path_factory.mktemp("servo")).joinpath("env.py").write_text(SERVO)

    def make(**options):
        method = {"name": "point-estimate", "point-estimate": options} if options else None
        table = {"env": ".", "parameters": RANGES, "method": method or {"name": "point-estimate"}}
        return Study(table, base)

    return make


@pytest.mark.parametrize(
    ("tau", "options", "horizon"),
    [
        (TAU, {}, "whole"),
        (4.0, {}, "windows"),
        (TAU, {"window": 0.5}, "windows"),
        (4.0, {"horizon": "whole"}, "whole"),
    ],
)
def test_whole_logs_are_fitted_where_the_start_is_forgotten(study, tmp_path, tau, options, horizon):
    s = study(**options).identify(lagging(tau=tau), (), tmp_path).summary
    assert s["fit"]["horizon"] == horizon
    found = [p["estimate"] for p in s["parameters"].values()]
    assert found == pytest.approx([tau, GAIN], rel=0.02)


def test_whole_logs_are_not_restarted_between_their_windows(study):
    made, log = study(), lagging(noise=0)
    recording = Recording("log", RATE, ({"u": log.u.to_numpy(), "x": log.x.to_numpy()},))
    options, simulator = Windowing(horizon="whole"), CompiledSimulator(made.env)
    residuals = residuals_of(simulator, [recording], made.space, made.env.domains(), options)
    errors = residuals.errors(residuals.space.to_unit([TAU, 2 * GAIN]))[0] * residuals.scale
    # Twice the gain gives twice the motion, so once the start has faded the error is the log.
    expected = residuals.windows.recorded[:, 1:, 0] * residuals.windows.inside[..., 0]
    assert errors[4:] == pytest.approx(expected[4:], abs=1e-3)


@pytest.mark.parametrize("horizon", ["whole", "windows"])
def test_a_knock_against_the_robot_does_not_move_the_fit(study, tmp_path, horizon):
    log = lagging()
    log.loc[200:240, "x"] += np.sin(np.linspace(0, np.pi, 41))
    s = study(horizon=horizon).identify(log, (), tmp_path).summary
    assert [p["estimate"] for p in s["parameters"].values()] == pytest.approx([TAU, GAIN], rel=2e-3)
    assert not s["misfit"]


def test_error_bars_are_those_of_linear_regression(study, tmp_path):
    """With white noise, the deviation of a gain is the noise over the norm of its response."""
    log = lagging(noise=0.01, rows=2000)
    gain = study().identify(log, (), tmp_path).summary["parameters"]["gain"]
    by_gain = lagging(noise=0, rows=2000).x / GAIN
    by_tau = (lagging(noise=0, rows=2000, tau=1.001 * TAU).x - GAIN * by_gain) / (0.001 * TAU)
    slopes = np.column_stack([by_gain, by_tau])
    deviation = 0.01 * np.sqrt(np.linalg.inv(slopes.T @ slopes)[0, 0])
    assert gain["high"] - gain["low"] == pytest.approx(2 * 1.645 * deviation, rel=0.25)


def test_one_slow_log_is_named_and_does_not_condemn_the_rest(study, tmp_path):
    stuck = lagging(2, size=0.3).assign(x=lambda log: 0.1 * log.x)
    s = study().identify([lagging(0), lagging(1), stuck], (), tmp_path).summary
    assert [each["misfit"] for each in s["fit"]["logs"].values()] == [False, False, True]
    assert not s["misfit"]
    assert "explains 2 of 3 logs, but not table 2" in s["warnings"][0]
    assert "sign" not in s["warnings"][0]
    assert s["parameters"]["gain"]["estimate"] == pytest.approx(GAIN, rel=0.01)


def test_the_search_for_a_flipped_sign_shows_progress(study, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET", 0)
    study().identify(lagging().assign(u=lambda log: -log.u), (), tmp_path)
    assert "logs/suspects: 3% done, up to" in capsys.readouterr().err


def test_a_threshold_changes_without_a_new_fit(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = lagging(noise=0.02)
    first = study().identify(log)
    spent, steps = first.summary["simulated_steps"], first.steps
    assert not first.summary["misfit"]
    strict = study(misfit=0.001).identify(log)
    assert strict.folder == first.folder and strict.steps == [*steps, "logs/suspects"]
    assert strict.summary["misfit"] and strict.summary["simulated_steps"] > spent
    assert not study().identify(log).summary["misfit"]
    with pytest.raises(InputError, match="another horizon"):
        study(horizon="windows").identify(log, (), first.folder)


def test_a_split_validates_on_the_end_and_scores_it_as_replay_does(study, tmp_path):
    log = lagging(noise=0.01)
    run = study().identify(log, (), tmp_path / "split", split=0.25)
    alone = study().identify(log[:450], (), tmp_path / "head")
    assert run.summary["parameters"] == alone.summary["parameters"]
    whole = run.summary["validation"]["whole_logs"]
    assert whole["rmse"] == pytest.approx(study().replay(log[450:], run)["rmse"], rel=1e-3)
    assert whole["nominal_mae"] == pytest.approx(study().replay(log[450:])["mae"], rel=1e-3)
    assert "Whole-log error" in text.summary(run.summary, {})
    with pytest.raises(InputError, match="between 0 and 1"):
        study().identify(log, (), tmp_path / "bad", split=25)


def test_a_split_counts_rows_across_gaps():
    stretches = ({"x": np.arange(6.0)}, {"x": np.arange(6.0, 10)})
    head, tail = split_off(Recording("log", 2.0, stretches, ("mended",), (0.0, 9.0)), 0.5)
    assert [each["x"].tolist() for each in head.stretches] == [[0, 1, 2, 3, 4]]
    assert [each["x"].tolist() for each in tail.stretches] == [[5], [6, 7, 8, 9]]
    assert (tail.starts, head.repairs) == ((2.5, 9.0), ("mended",))


def test_an_interrupted_fit_goes_on_from_its_last_pass_and_shows_progress(
    study, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(progress, "QUIET", 0)
    whole = study(horizon="windows").identify(lagging(), (), tmp_path / "whole")
    assert "logs/guess: 25% done, up to" in capsys.readouterr().err
    parts = shutil.copytree(whole.folder, tmp_path / "parts")
    for step in whole.steps[whole.steps.index("logs/pass-0") + 1 :]:
        (parts / f"journal/{step}.json").unlink()
    resumed = study(horizon="windows").identify(lagging(), (), parts)
    assert "logs/guess" not in capsys.readouterr().err
    assert resumed.summary["parameters"] == whole.summary["parameters"]


@dataclass
class OlderRun:
    """A lab whose journal has the `stored` steps."""

    simulator: CompiledSimulator
    prior: Uniform
    stored: dict

    def step(self, name, work, inputs=None):
        return self.stored[name] if name in self.stored else self.stored.setdefault(name, work(0))

    def show_progress(self, *_):
        pass


def test_an_older_run_keeps_its_windows_and_gets_no_new_steps(study):
    made, log = study(), lagging()
    logs = [Recording("log", RATE, ({"u": log.u.to_numpy(), "x": log.x.to_numpy()},))]
    lab = OlderRun(CompiledSimulator(made.env), made.prior, {"a/guess": np.array([0.1, 0.5])})
    fit = fit_parameters(lab, "a", logs, Windowing())
    assert list(lab.stored) == ["a/guess", "a/fit"] and fit.windowing.horizon == "windows"
    assert fit.residuals.space.from_unit(fit.point) == pytest.approx([TAU, GAIN], rel=0.02)
    lab.stored["a/fit"] = {"point": fit.point + 1e-3, "verdict": {}}
    assert np.array_equal(fit_parameters(lab, "a", logs, Windowing()).point, fit.point + 1e-3)


def test_a_new_fit_settles_whatever_the_last_digits_and_a_begun_one_does_not(study):
    made, log = study(), lagging(noise=0.02)

    def fitted(stored, dtype=float):
        logs = [Recording("log", RATE, ({n: log[n].to_numpy(dtype).astype(float) for n in "ux"},))]
        lab = OlderRun(CompiledSimulator(made.env), made.prior, stored)
        return fit_parameters(lab, "a", logs, Windowing(horizon="whole"), settles=True).point

    best = fitted(stored := {})
    del stored["a/fit"]
    stopped = {key: {"point": (best + 1e-3).tolist(), "done": True} for key in stored}
    np.testing.assert_allclose(
        fitted(stopped | {"a/guess": stored["a/guess"]}, np.float32), best, atol=2e-5
    )
    del stored["a/guess"]["settles"]
    assert np.array_equal(fitted(stopped | {"a/guess": stored["a/guess"]}), best + 1e-3)


def residuals_in(env, space, columns):
    recording = Recording("log", RATE, (columns,))
    return residuals_of(CompiledSimulator(env), [recording], space, env.domains(), Windowing())


def test_independent_joints_share_the_replays_of_a_jacobian():
    names = list("abcd")
    env = integrator(
        rate=RATE,
        parameters=[Parameter(f"k{n}", 1.0) for n in [*names, "all"]],
        states=[State(n) for n in names],
        actions=[Action("u", -9, 9, safe=0.0)],
        dynamics=lambda s, p: {n: p.kall * s.u - p[f"k{n}"] * s[n] for n in names},
        reward=lambda s: 0,
    )
    space, log = Space([Range(p.name, 0, 3) for p in env.parameters]), lagging()
    plain = residuals_in(env, space, {"u": log.u.to_numpy()} | dict.fromkeys(names, log.x.values))
    point, simulator = np.linspace(0.2, 1, 5), plain.windows.simulator
    shared, counts = plain.with_reach(point), [simulator.simulated_steps]
    found = []
    for residuals in (plain, shared):
        found.append(residuals.jacobian(point))
        counts.append(simulator.simulated_steps)
    assert found[1] == pytest.approx(found[0], abs=1e-6)
    assert np.diff(counts)[1] / np.diff(counts)[0] == pytest.approx(2 / 5)


def test_a_population_finds_what_no_slope_leads_to():
    """The gain acts in steps, so its slope is zero nearly everywhere."""
    space, u = Space([Range("gain", 0, 4)]), lagging().u.to_numpy()
    columns = {"u": u, "x": 3 * np.r_[0, np.cumsum(u)[:-1]] / RATE}
    smooth = integrator(rate=RATE)
    stepped = integrator(rate=RATE, dynamics=lambda s, p: floor(16 * p.gain) / 16 * s.u)
    residuals, start = residuals_in(stepped, space, columns), np.array([0.26])
    assert roughness(residuals_in(smooth, space, columns), start, 0) < ROUGH / 10
    assert roughness(residuals, start, 0) > ROUGH
    assert least_squares_fit(residuals, start, start) == pytest.approx(start)
    assert 3 <= space.from_unit(population_search(residuals, start, 0))[0] < 3 + 1 / 16


def test_a_proposal_with_forty_open_parameters_has_the_right_spread():
    space = Space([Range(f"p{k}", 0, 1) for k in range(40)])
    deviations = np.r_[0.01, np.full(39, 0.7)]
    proposal = replace(
        Proposal.after(Uniform(space), None), focus=(np.full(40, 0.3), np.diag(deviations))
    )
    points = proposal.sample(1000, np.random.default_rng(0))
    exact = truncnorm(-0.3 / deviations, 0.7 / deviations, 0.3, deviations)
    assert points.std(axis=0) == pytest.approx(exact.std(), rel=0.1)
    assert points.mean(axis=0) == pytest.approx(exact.mean(), abs=0.04)


def test_repairs_fold_into_one_line():
    line = repairs({"a.csv": ["Sorted the rows.", "Dropped one."], "b.csv": ["Sorted the rows."]})
    assert line.startswith("Repaired in a.csv: Sorted the rows.") and line.endswith("2 more.")


def test_logged_velocities_start_the_windows_if_asked_for(tmp_path):
    """At five rows a swing, no derivative of the positions comes near the velocity."""
    (tmp_path / "env.py").write_text(
        "from sim2real import *\n"
        "env = Env(parameters=[Parameter('k', 100.0)], rate=200, steps=9, reward=lambda s: 0,"
        " states=[State('x'), State('v', rate_of='x')], actions=[Action('u', -9, 9, safe=0)],"
        " dynamics=lambda s, p: s.u - p.k * s.x)"
    )
    time = np.arange(100) / 8
    log = pd.DataFrame(
        {"time": time, "u": 0.0, "x": np.sin(10 * time), "v": 10 * np.cos(10 * time)}
    )
    table = {"env": ".", "parameters.k.range": [50, 200]}
    derived, logged = (Study(table | {"logs.velocities": v}, tmp_path) for v in (False, True))
    assert logged.replay(log)["rmse"] < 1e-3 < 0.05 < derived.replay(log)["rmse"]
    with pytest.raises(InputError, match="v"):
        logged.replay(log.drop(columns="v"))
