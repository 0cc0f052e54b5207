"""SPRL and DORAEMON on problems whose answers are known."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import LAG, REACH, linear, result
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from sim2real import InputError, Study, plots
from sim2real.domain import Range, Space, WarpedGaussian, describe
from sim2real.learners import Training
from sim2real.policies import Network
from sim2real.search.families import BetaFamily, GaussianFamily
from sim2real.search.trust_region import TrustRegion

SPACE = Space([Range("a", 0, 1), Range("b", 1, 100, "log")])

ENV = """
from sim2real import Action, Env, Parameter, State
from sim2real.math import where

env = Env(
    parameters=[Parameter("a", 0.2), Parameter("b", 0.5)],
    states=[State("x")],
    actions=[Action("u", -1, 1, safe=0.0)],
    rate=1,
    steps=1,
    dynamics=lambda s, p: {"x": %s},
    reward=lambda s: s.x,
    solved=%s,
)
"""


class Idle:
    """The return is then the env's own function of the parameters."""

    def train(self, simulator, distribution, start, seed):
        return Training(Network.zeros(simulator.env), 0.0)


def study(folder, returns, method, learner=Idle, solved=None, **options):
    (folder / "env.py").write_text(ENV % (returns, solved))
    table = {"env": ".", "parameters": {name: {"range": [0, 1]} for name in "ab"}}
    table |= {"method": {"name": method, method: options}}
    table |= {"target": {"episodes": 0, "verdict_episodes": 0}}
    return Study(table, folder, learner=learner()).run(folder / "run", progress=False)


def stages(run):
    """What each update left for the next iteration."""
    return [run.result(step)["next"] for step in run.steps if step.endswith("/update")]


def reference_kl(old, new):
    """By torch, from the stored numbers."""
    import torch
    from torch.distributions import Beta, MultivariateNormal, kl_divergence

    kind = Beta if "a" in old else MultivariateNormal
    p, q = (kind(*(torch.tensor(v, dtype=torch.double) for v in d.values())) for d in (old, new))
    return kl_divergence(p, q).sum().item()


MEMBERS = {
    "full": GaussianFamily(WarpedGaussian(SPACE, [0.5, -1], [[0.1, 0.05], [0.05, 0.2]])),
    "diagonal": GaussianFamily(WarpedGaussian(SPACE, [0.5, -1], np.diag([0.1, 0.2])), full=False),
    "beta": BetaFamily(SPACE, np.array([[20.0, 1.0], [8.0, 5.0]])),
}


def goal_of(member):
    flat = {"a": [1, 1], "b": [1, 1]} if isinstance(member, BetaFamily) else None
    return member.restored(flat or {"mean": [0, 0], "covariance": np.eye(2)})


@settings(max_examples=40)
@given(st.sampled_from(list(MEMBERS)), st.integers(0, 10**6), st.floats(1e-3, 3), st.booleans())
def test_every_update_keeps_its_bounds_and_gets_no_worse(kind, seed, kl, widen):
    current, rng = MEMBERS[kind], np.random.default_rng(seed)
    points, values = current.draw(200, rng)
    outcomes = np.sin(SPACE.to_unit(values) @ rng.normal(0, 5, 2)) + rng.normal(0, 0.3, 200)
    update, goal = TrustRegion(current, points, outcomes, kl), goal_of(current)
    bound = update.performance - rng.uniform(0, 0.3)
    new = update.minimise_kl(goal, bound) if widen else update.maximise_performance()
    assert reference_kl(current.stored(), new.stored()) <= kl + 1e-9
    assert update.estimate(new) >= (bound if widen else update.performance) - 1e-9
    assert not widen or new.divergence(goal) < current.divergence(goal)


@pytest.mark.parametrize("kind", MEMBERS)
def test_weights_predict_the_mean_under_another_member_near_the_bounds(kind):
    current, rng = MEMBERS[kind], np.random.default_rng(0)
    other = current.moved(np.full(current.dimensions, 0.25))
    points, values = current.draw(40_000, rng)
    truth = other.distribution.sample(40_000, 1)[:, 1].mean()
    assert abs(values[:, 1].mean() / truth - 1) > 0.1
    assert TrustRegion(current, points, values[:, 1], 1).estimate(other) == pytest.approx(
        truth, 0.03
    )


def test_a_failed_solve_keeps_the_old_distribution(monkeypatch):
    def astray(function, start, **_):
        function(start + 1.5)
        function(start + np.nan)

    current = MEMBERS["full"]
    points, values = current.draw(100, np.random.default_rng(0))
    monkeypatch.setattr("scipy.optimize.minimize", astray)
    assert (
        TrustRegion(current, points, values[:, 0], 0.1).minimise_kl(goal_of(current), 0) is current
    )


def test_the_floor_stops_a_collapse():
    current = replace(MEMBERS["full"], free_mean=False)
    points, _ = current.draw(2000, np.random.default_rng(0))
    peaked = -((points - current.distribution.mean) ** 2).sum(axis=1)
    floor = 0.9 * current.deviations
    assert (TrustRegion(current, points, peaked, 1).maximise_performance().deviations < floor).all()
    held = TrustRegion(replace(current, floor=floor), points, peaked, 1).maximise_performance()
    assert np.allclose(held.deviations, floor, rtol=0.01) and (held.deviations >= floor).all()


@pytest.mark.parametrize("method", ["sprl", "doraemon"])
def test_with_no_obstacle_it_reaches_the_goal_in_bounded_steps(method, tmp_path):
    run = study(tmp_path, "1 + 0 * p.a", method, bound=0.5, simulations=64)
    steps = list(map(reference_kl, stages(run), stages(run)[1:]))
    assert np.allclose(steps, run.history.kl[1:]) and max(steps) <= 0.12
    assert run.history.goal_kl[0] > 2 and run.history.goal_kl.iloc[-1] < 1e-3
    assert run.summary["parameters"]["a"] == pytest.approx(
        {"estimate": 0.5, "low": 0.05, "high": 0.95}, abs=0.02
    )
    assert len(plots.distributions(run).axes) == 5


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_sprl_ends_at_the_nearest_gaussian_that_keeps_the_bound(covariance, tmp_path):
    """The return is 1 - a, whose mean is Phi(-m / sqrt(1 + s^2)) for probits of N(m, s^2)."""
    options = {"bound": 0.7, "iterations": 30, "simulations": 4000, "covariance": covariance}
    run = study(tmp_path, "1 - p.a", "sprl", **options)
    z = stats.norm.ppf(0.7)
    s = optimize.minimize_scalar(lambda s: (s**2 + z**2 * (1 + s**2)) / 2 - np.log(s), (0.5, 1)).x
    last = stages(run)[-1]
    assert last["mean"] == pytest.approx([-z * np.hypot(1, s), 0], abs=0.06)
    assert np.allclose(last["covariance"], np.diag([s**2, 1]), atol=0.08)


def test_a_full_covariance_follows_a_ridge(tmp_path):
    options = {"bound": -0.03, "simulations": 2000, "start": {"a": {"mean": 0.5}}}
    run = study(tmp_path, "-(p.a - p.b) ** 2", "sprl", **options)
    (a, both), (_, b) = stages(run)[-1]["covariance"]
    assert both / np.sqrt(a * b) > 0.6


def test_doraemon_ends_at_the_beta_of_most_entropy_that_succeeds_often_enough(tmp_path):
    options = {"bound": 0.5, "success_rate": 0.6, "iterations": 30, "simulations": 4000}
    run = study(tmp_path, "where(p.a < 0.3, 1, 0)", "doraemon", **options)
    best = optimize.minimize(
        lambda x: -stats.beta(*x).entropy(),
        [1, 3],
        bounds=[(1, 50)] * 2,
        constraints={"type": "ineq", "fun": lambda x: stats.beta(*x).cdf(0.3) - 0.6},
    ).x
    last = stages(run)[-1]
    assert np.allclose([last["a"], last["b"]], np.c_[best, [1, 1]], rtol=0.08)
    assert run.history.expected.min() > 0.6 - 1e-6 and run.history.performance.min() > 0.57


@pytest.mark.parametrize("method", ["sprl", "doraemon"])
def test_from_a_hard_start_it_first_moves_to_where_the_bound_holds(method, tmp_path):
    run = study(tmp_path, "p.a", method, bound=0.3, simulations=500)
    phases = list(run.history.phase)
    assert phases[0] == "improve" and "approach" in phases and run.history.goal_kl.iloc[-1] < 0.1
    assert not [text for text in run.summary["warnings"] if "never met" in text]


def test_sprl_stays_once_a_bound_that_it_met_is_lost(tmp_path):
    history = study(tmp_path, "1 - p.a", "sprl", bound=0.7, simulations=100).history[:-1]
    lost = history[history.performance < 0.7]
    assert len(lost) and (lost.phase == "stay").all() and (lost.kl == 0).all()


@pytest.mark.parametrize(("freeze", "moved"), [("mean", "covariance"), ("covariance", "mean")])
def test_a_frozen_part_stays(freeze, moved, tmp_path):
    run = study(tmp_path, "1 + 0 * p.a", "sprl", bound=0, freeze=freeze, iterations=3)
    start, last = run.result("plan")["start"], stages(run)[-1]
    assert last[freeze] == start[freeze] and last[moved] != start[moved]


def test_start_and_goal_are_given_in_physical_units(tmp_path):
    ends = {"start": {"a": {"mean": 0.4, "std": 0.02}}, "goal": {"a": {"mean": 0.6, "std": 0.05}}}
    history = study(tmp_path, "1 + 0 * p.a", "sprl", bound=0, simulations=16, **ends).history
    for row, mean, std in [(0, 0.4, 0.02), (-1, 0.6, 0.05)]:
        found = [history[f"parameters.a.{key}"].iloc[row] for key in ("low", "high")]
        assert found == pytest.approx(stats.norm(mean, std).interval(0.9), abs=0.005)


def test_the_goal_can_be_a_posterior(identified, tmp_path):
    table = {"prior": identified.folder, "method.name": "sprl", "target.verdict_episodes": 0}
    table |= {"method.sprl": {"bound": -1e6, "simulations": 16, "iterations": 12}}
    found = Study.load(LAG, table, learner=Idle()).run(tmp_path).summary["parameters"]["mass"]
    posterior = identified.summary["parameters"]["mass"]
    slack = 0.15 * (posterior["high"] - posterior["low"])
    assert all(abs(found[end] - posterior[end]) < slack for end in ("low", "high"))


@pytest.mark.parametrize("method", ["sprl", "doraemon"])
def test_each_training_is_on_the_last_moves_distribution_and_from_the_last_policy(method, tmp_path):
    class Counting:
        def train(self, simulator, distribution, start, seed):
            seen.append(describe(distribution))
            count = 0 if start is None else start.weights[0] + 1
            return Training(linear(simulator.env, [count, 0]), 0.0)

    seen = []
    run = study(tmp_path, "1 + 0 * p.a", method, Counting, bound=0.5, simulations=16, iterations=4)
    assert seen == [row["parameters"] for row in run.summary["history"]]
    assert (np.diff([each["a"]["high"] - each["a"]["low"] for each in seen]) > 0).all()
    assert run.policy.weights[0] == 3


@pytest.mark.parametrize("method", ["sprl", "doraemon"])
def test_a_bound_never_met_gives_a_warning_and_the_best_policy(method, tmp_path):
    table = {"method.name": method, f"method.{method}": {"bound": 41, "iterations": 4}}
    run = Study.load(REACH, table).run(tmp_path)
    assert "bound was never met" in run.summary["warnings"][0]
    best = run.result(f"iter-{run.history.simulated_return.argmax()}/train")["policy"]
    assert np.array_equal(run.policy.weights, best.weights)


@pytest.mark.parametrize("learner", ["cma", "ppo"])
def test_it_trains_with_either_kind_of_learner_and_resumes(learner, tmp_path):
    table = {"method.name": "sprl", "method.sprl": {"iterations": 3, "retries": 0}}
    table |= {"learner.name": learner, "target.baseline": False}
    table |= {"learner.ppo": {"steps": 30_000, "lanes": 64, "discount": 0.9}}
    run = Study.load(REACH, table).run(tmp_path)
    whole = result(run)
    assert run.history.goal_kl.is_monotonic_decreasing and list(run.history.phase[:2]) == 2 * [
        "approach"
    ]
    for step in run.steps[run.steps.index("iter-1/update") :]:
        (tmp_path / f"journal/{step}.json").unlink()
    assert result(Study.load(REACH, table).run(tmp_path)) == whole


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start.mas.mean": 1}, "Did you mean 'mass'"),
        ({"goal.mass.mean": 5}, r"must lie in \[0.5, 2.0\]"),
        ({"kl": 0}, "kl: must be greater than 0"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Study.load(REACH, {"method.name": "sprl", "method.sprl": options})


class Unsolved:
    def train(self, simulator, distribution, start, seed):
        return Training(Network.zeros(simulator.env), 0.0, solved=False)


class Continuing:
    def train(self, simulator, distribution, start, seed, state=None):
        count = state["count"] + 1 if state else np.zeros(1)
        return Training(Network.zeros(simulator.env), 0.0, solved=False, state={"count": count})


def warnings(run):
    return " ".join(run.summary["warnings"])


@pytest.mark.parametrize(
    ("learner", "options", "restarts", "episodes"),
    [
        (Continuing, {}, 0, 256),
        (Continuing, {"restarts": 2}, 4, 8192),
        (Continuing, {"continual": False}, 2, 8192),
        (Unsolved, {}, 2, 8192),
    ],
)
def test_a_learner_that_continues_is_never_reset(learner, options, restarts, episodes, tmp_path):
    run = study(tmp_path, "p.a", "doraemon", learner, bound=2, iterations=3, retries=0, **options)
    assert sum("retry" in step for step in run.steps) == restarts
    assert run.summary["simulated_steps"] == 3 * episodes
    assert restarts or run.result("iter-2/train")["state"]["count"] == 2


def test_a_run_from_before_continual_goes_on_with_its_restarts(tmp_path):
    options = {"bound": 2, "iterations": 2, "retries": 0}
    old = study(tmp_path, "p.a", "sprl", Continuing, continual=False, **options)
    steps, manifest = old.steps, json.loads((old.folder / "run.json").read_text())
    del manifest["study"]["method"]["sprl"]["continual"]
    del manifest["identity"]["method.sprl.continual"]
    (old.folder / "run.json").write_text(json.dumps(manifest))
    for step in steps[steps.index("iter-1/train") :]:
        (old.folder / f"journal/{step}.json").unlink()
    assert "iter-1/retry-0/train" in study(tmp_path, "p.a", "sprl", Continuing, **options).steps


@pytest.mark.parametrize(("solved", "bound"), [(None, 0.3), (10, 0.3), (0.25, 0.15)])
def test_the_default_bound_lies_under_what_the_policy_earned(solved, bound, tmp_path):
    class Half:
        def train(self, simulator, distribution, start, seed):
            return Training(linear(simulator.env, [0, 0.5]), 0.5)

    run = study(tmp_path, "s.u", "sprl", Half, solved, iterations=2, simulations=16)
    assert run.history.simulated_return[0] == pytest.approx(0.5)
    assert run.history.performance_bound[0] == pytest.approx(bound)


@pytest.mark.parametrize(("method", "key"), [("sprl", "bound"), ("doraemon", "success_rate")])
def test_a_stall_is_reported_with_its_length_cause_and_remedy(method, key, tmp_path):
    class Worsening:
        """The return is 1 for three iterations, and 0 in the six that follow."""

        def train(self, simulator, distribution, start, seed):
            return Training(linear(simulator.env, [0, next(actions)]), 0.0)

    actions = iter([1] * 3 + [0] * 6)
    text = warnings(study(tmp_path, "s.u", method, Worsening, bound=0.5, iterations=9))
    assert "stalled for its last 5 iterations" in text and "fell short in 5 of them" in text
    assert f"`{key}` is" in text and "Lower" in text and "still moving" not in text


@pytest.mark.parametrize(("iterations", "early"), [(3, True), (20, False)])
def test_ending_on_the_way_is_reported_and_waiting_at_the_goal_is_not(iterations, early, tmp_path):
    run = study(tmp_path, "1 + 0 * p.a", "doraemon", bound=0.5, iterations=iterations)
    assert ("Raise `iterations` or `kl`" in warnings(run)) == early
    assert "stalled" not in warnings(run)


@pytest.mark.parametrize("history", [1, 3])
def test_a_policy_without_a_history_gets_a_hint(history, tmp_path):
    table = {"method.name": "doraemon", "method.doraemon": {"iterations": 1, "retries": 0}}
    table |= {"learner.name": "ppo", "target.verdict_episodes": 0}
    table |= {"learner.ppo": {"steps": 1, "lanes": 8, "history": history}}
    assert ("`history = " in warnings(Study.load(REACH, table).run(tmp_path))) == (history == 1)
