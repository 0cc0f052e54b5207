"""The loops that infer from target episodes."""

import numpy as np
import pytest
from helpers import LAG, REACH, Counting, result

from sim2real import Episode, InputError, Study
from sim2real.domain import describe
from sim2real.methods import Answer
from sim2real.targets import HeldOut

POINT = {"method.name": "point-estimate"}


def run(folder, overrides=None, study=LAG, **objects):
    return Study.load(study, overrides, **objects).run(folder, progress=False)


class Watched:
    """The study's learner, noting what each training was given and gave."""

    def __init__(self):
        self.calls = []

    def train(self, simulator, distribution, start, seed):
        training = Study.load(LAG).learner.train(simulator, distribution, start, seed)
        self.calls.append((describe(distribution), start, training.policy))
        return training


def width(parameter):
    return parameter["high"] - parameter["low"]


@pytest.mark.parametrize(
    ("method", "kind", "episodes", "mass_width", "lag_width"),
    [  # the prior's 90% intervals are 1.35 and 0.117 wide
        ("npdr", "posterior", 2, 0.15, 0.03),
        ("bayessim", "posterior", 1, 0.9, 0.105),
        ("point-estimate", "point", 3, 0.05, 0.01),
        ("simopt", "training", 4, 0.4, 0.05),
    ],
)
def test_each_method_narrows_down_on_the_twin_and_trains_there(
    tmp_path, method, kind, episodes, mass_width, lag_width
):
    s = run(tmp_path, {"method.name": method}, learner=(learner := Watched())).summary
    assert (s["parameters_kind"], s["target_episodes"]) == (kind, episodes)
    for name, truth, widest in [("mass", 1.4, mass_width), ("lag", 0.08, lag_width)]:
        found = s["parameters"][name]
        assert found["estimate"] == pytest.approx(truth, rel=0.06)
        assert 0.98 * found["low"] <= truth <= 1.02 * found["high"]
        assert width(found) <= widest
    if kind != "training":
        assert width(s["parameters"]["colour"]) > 0.8, "no motion depends on it"
    *_, (_, _, earlier), (trained_on, start, _) = learner.calls
    assert trained_on == s["history"][-1]["parameters"]
    for name, found in s["parameters"].items():  # a point's error bars are not trained on
        point = dict.fromkeys(found, found["estimate"])
        assert trained_on[name] == (point if kind == "point" else found)
    assert np.array_equal(start.weights, earlier.weights)


def test_each_inference_sees_all_episodes_so_far(tmp_path):
    done = run(tmp_path, POINT)
    logs = [done.result(f"iter-{i}/findings")["logs"] for i in range(3)]
    assert [logs[2][:1], logs[2][:2]] == logs[:2] and len(set(logs[2])) == 3


def test_a_users_loop_over_infer_is_npdr(tmp_path):
    class ByHand:
        def search(self, lab):
            policy, episodes = lab.train("start", lab.prior).policy, []
            for i in range(2):
                episodes += lab.try_on_target(f"iter-{i}", policy, count=1)
                posterior = lab.infer(f"iter-{i}", episodes + episodes, Study.load(LAG).method)
                policy = lab.train(f"iter-{i}", posterior, start=policy).policy
            return Answer(policy, posterior, "posterior")

    ours, theirs = run(tmp_path / "ours"), run(tmp_path / "theirs", method=ByHand())
    assert np.array_equal(theirs.policy.weights, ours.policy.weights)
    assert np.array_equal(theirs.posterior().values, ours.posterior().values)
    for key in ("fit", "undetermined", "warnings"):
        assert theirs.summary[key] == ours.summary[key]
    assert any("does not determine colour" in text for text in theirs.summary["warnings"])


@pytest.mark.parametrize("method", ["npdr", "simopt"])
def test_an_interrupted_run_ends_like_an_undisturbed_one_at_another_thread_count(tmp_path, method):
    overrides = {"method.name": method, "method.npdr.rounds": 1, "method.npdr.summary": "strided"}
    whole = run(tmp_path / "whole", overrides, target=Counting())
    first, second = Counting(stop_at=1), Counting()
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "parts", overrides, target=first)
    parts = run(tmp_path / "parts", overrides | {"compute.threads": 1}, target=second)
    assert result(parts) == result(whole)
    assert not set(first.seeds) & set(second.seeds)


def test_a_large_budget_is_not_spent_but_a_raised_one_is(tmp_path):
    assert run(tmp_path, POINT | {"target.episodes": 50}).summary["target_episodes"] == 3
    assert run(tmp_path, POINT | {"target.episodes": 52}).summary["target_episodes"] == 5


def test_reused_episodes_cost_nothing(tmp_path, chirps):
    s = run(tmp_path, POINT | {"target.reuse": chirps.folder, "target.episodes": 0}).summary
    assert s["target_episodes"] == 0
    assert s["parameters"]["mass"]["estimate"] == pytest.approx(1.4, rel=0.02)
    with pytest.raises(InputError, match="another study"):
        run(tmp_path, POINT | {"target.reuse": chirps.folder / "episode-0.csv"})


def test_a_reused_run_may_grow_and_a_misfit_in_one_costs_no_episode(tmp_path):
    logs = Study.load(LAG).record("chirp", 1, tmp_path / "logs").folder
    overrides, target = POINT | {"target.reuse": logs, "target.episodes": 1}, Counting()
    before = result(run(tmp_path / "run", overrides))
    Study.load(LAG).record("chirp", 2, logs)
    assert result(run(tmp_path / "run", overrides)) == before
    flipped = {"target.reuse": logs / "*.csv", "logs.columns.request.sign": -1}
    with pytest.raises(InputError, match="sign of request"):
        run(tmp_path / "flipped", overrides | flipped, target=target)
    assert not target.seeds


def test_what_cannot_be_used_is_said_before_any_episode(tmp_path, chirps):
    target = Counting()
    with pytest.raises(InputError, match="nothing to infer from"):
        run(tmp_path / "a", POINT | {"target.episodes": 0}, target=target)
    with pytest.raises(InputError, match=r"target\.reuse: there is no log"):
        run(tmp_path / "b", POINT | {"target.reuse": "missing.csv"}, target=target)
    with pytest.raises(InputError, match="unknown observation 'posiion'"):
        run(tmp_path / "c", {"method.name": "simopt", "method.simopt.weights.posiion": 2})
    assert not target.seeds
    s = run(tmp_path / "d", {"method.name": "prior", "target.reuse": chirps.folder}).summary
    assert s["warnings"] == ["prior makes no use of `reuse`."]


def test_an_episode_that_fails_at_once_does_not_end_the_run(tmp_path):
    class Stumbling(Counting):
        def episode(self, env, policy, inputs, seed):
            whole = super().episode(env, policy, inputs, seed)
            rows = {1: 1, 2: 30}.get(len(self.seeds))
            return Episode(0.0, columns={name: c[:rows] for name, c in whole.columns.items()})

    s = run(tmp_path, POINT, target=Stumbling()).summary
    assert [text[:28] for text in s["warnings"][:2]] == [
        f"Iteration {i} inferred nothing" for i in (0, 1)
    ]
    assert s["parameters"]["mass"]["estimate"] == pytest.approx(1.4, rel=0.05)


@pytest.mark.parametrize("method", ["point-estimate", "simopt"])
def test_a_target_that_gives_only_scores_is_refused_after_one_episode(tmp_path, method):
    class Judged(Counting):
        def episode(self, *arguments):
            return Episode(super().episode(*arguments).score)

    target = Judged()
    with pytest.raises(InputError, match="columns"):
        run(tmp_path, {"method.name": method, "method.simopt.episodes": 1}, target=target)
    assert len(target.seeds) == 1


def test_trainings_under_the_threshold_are_retried_and_the_best_is_kept(tmp_path):
    overrides = {"method.name": "prior", "method.prior.retries": 2, "learner.cma.threshold": 1e9}
    done = run(tmp_path, overrides, REACH)
    scores = [done.result(step)["score"] for step in done.steps if step.startswith("start/")]
    assert len(set(scores)) == 3
    assert done.history.simulated_return[0] == max(scores)


@pytest.mark.parametrize(
    ("episodes", "options", "further"), [(1, {}, 2), (3, {}, 0), (1, {"trainings": 1}, 0)]
)
def test_trainings_that_the_budget_leaves_out_are_made_up(tmp_path, episodes, options, further):
    overrides = POINT | {"target.episodes": episodes, "method.point-estimate": options}
    done = run(tmp_path, overrides, learner=(learner := Watched()))
    steps = [step for step in done.steps if step.endswith("/train")]
    assert len(steps) == 1 + episodes + further
    assert Study.load(LAG, overrides).method.workload(done.space, episodes).trainings == len(steps)
    last = learner.calls[episodes:]
    assert all(start and on == last[0][0] for on, start, _ in last)
    best = max((done.result(step) for step in steps[episodes:]), key=lambda each: each["score"])
    assert np.array_equal(done.policy.weights, best["policy"].weights)


def test_a_chirp_is_gentle_and_more_episodes_repeat_none(tmp_path, furuta):
    study = Study.load("furuta/identify", target=(target := Counting()))
    study.record("chirp", 1, tmp_path)
    episodes = study.record("chirp", 2, tmp_path).episodes.values()
    assert len(target.seeds) == 2
    for episode in episodes:
        assert episode.outcome == "complete"
        assert np.nanmax(np.abs(episode.columns["voltage"])) == pytest.approx(0.9, abs=0.01)
    with pytest.raises(InputError, match="another policy"):
        study.record("swing-up", 2, tmp_path)
    with pytest.raises(InputError, match="Did you mean 'swing-up'"):
        Study.load("furuta/identify", target=HeldOut()).record("swingup", 1, tmp_path / "other")
