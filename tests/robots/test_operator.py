"""The operator's questions, and how methods fare with withheld policies and lost attempts."""

import os
import select
import sys
import termios
from termios import tcflush

import pytest
from helpers import LAG, REACH, linear
from jupyter_client.manager import run_kernel

from sim2real import InputError, Study, TargetFault, open_run
from sim2real.base.console import Console
from sim2real.errors import Aborted
from sim2real.learners import Training
from sim2real.methods import Answer
from sim2real.targets import HeldOut
from sim2real.targets.held_out import SimulatedDevice


class Twin:
    """An env's twin as an adapter. It breaks in the episodes that `broken` numbers."""

    check_rate = False

    def __init__(self, study=REACH, broken=()):
        self.env, self.broken, self.episodes = Study.load(study).env, broken, 0
        self.device = SimulatedDevice(self.env, HeldOut().values(self.env), 0)

    def connect(self):
        pass

    def reset(self):
        self.episodes, self.steps = self.episodes + 1, 0
        return {"position": self.device.reset()[0]}

    def step(self, commands, wait):
        self.steps += 1
        if self.episodes in self.broken and self.steps == 0.5 * self.env.rate + 9:
            raise OSError("gone")
        actions = {action.name: commands[action.name] for action in self.env.actions}
        return {"position": self.device.step(actions, commands)[-1, 0]}

    def stop(self):
        pass


def study(twin, file=REACH, **overrides):
    return Study.load(file, {"operator.patience": 5, **overrides}, target=twin)


def test_without_a_terminal_or_yes_nothing_moves_or_trains(tmp_path):
    twin = Twin()
    for command in (
        lambda s: s.run(tmp_path / "a"),
        lambda s: s.record(folder=tmp_path / "b"),
        lambda s: s.compare(["nominal"], 1, tmp_path / "c"),
        lambda s: s.check_robot(),
    ):
        with pytest.raises(InputError, match="--yes"):
            command(study(twin))
    assert (twin.episodes, open_run(tmp_path / "a").steps) == (0, [])


def test_clearing_one_policy_does_not_clear_another_under_its_name(tmp_path):
    class Scored:
        def train(self, simulator, distribution, start, seed):
            policy = linear(simulator.env, [0, 0, start is None, 0])
            return Training(policy, 0.0, solved=start is None)

    class Swapping:
        def search(self, lab):
            good = lab.train("good", lab.prior).policy
            assert lab.cleared("try", good)
            assert lab.try_on_target("try", lab.train("bad", lab.prior, good).policy, 1) == []
            return Answer(good, lab.prior)

    parts = {"target": (twin := Twin()), "learner": Scored(), "method": Swapping()}
    run = Study.load(REACH, {"target.verdict_episodes": 0}, **parts).run(tmp_path, yes=True)
    assert (twin.episodes, run.summary["withheld_policies"]) == (0, 1)


def test_identify_needs_no_operator(tmp_path, chirps):
    twin = Twin(LAG)
    fitting = study(twin, LAG, **{"method.name": "point-estimate"})
    run = fitting.identify(chirps.folder / "episode-0.csv", folder=tmp_path)
    assert (run.summary["state"], twin.episodes) == ("finished", 0)


def test_confirm_redo_abort_and_keep(tmp_path, typing, capsys):
    twin = Twin()
    typing("", "a", "no")
    with pytest.raises(Aborted, match="has not moved"):
        study(twin).record("pd", 3, tmp_path)
    assert "up to 3 episodes" in capsys.readouterr().err
    typing("y", "redo", "y", "abort")
    with pytest.raises(Aborted, match="asked about it again"):
        study(twin).record("pd", 3, tmp_path)
    assert twin.episodes == open_run(tmp_path).summary["target_episodes"] == 2
    typing("", "all")
    run = study(twin).record("pd", 3, tmp_path)
    assert twin.episodes == run.summary["target_episodes"] == 4
    assert [e.outcome == "redone" for e in run.episodes.values()] == [True, False, False, False]


def test_a_person_types_the_scores_and_is_not_waited_for_forever(tmp_path, typing):
    typing("good", "7,5", "nan", "7.5")
    judged = study(Twin(), **{"operator.score": True, "operator.patience": 0.2})
    with pytest.raises(Aborted, match="nobody answered"):
        judged.record("pd", 2, tmp_path, yes=True)
    typing("-1")
    history = judged.record("pd", 2, tmp_path, yes=True).summary["history"]
    assert [row["score"] for row in history] == [7.5, -1]


def test_what_was_typed_before_the_question_moves_nothing(tmp_path, typing, monkeypatch):
    typing("yes")
    select.select([sys.stdin], [], [], 5)
    monkeypatch.setattr(termios, "tcflush", tcflush)
    with pytest.raises(Aborted, match="nobody answered"):
        study(twin := Twin(), **{"operator.patience": 0.1}).record("pd", 1, tmp_path)
    assert twin.episodes == 0


def test_a_question_that_nobody_sees_moves_nothing(tmp_path, typing, monkeypatch):
    typing("yes")
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        monkeypatch.setattr(sys, "stderr", Console(pipe))
        with pytest.raises(Aborted, match="nobody can see"):
            study(twin := Twin()).record("pd", 1, tmp_path)
    assert twin.episodes == 0


def test_jupyter_asks_in_the_notebook(tmp_path):
    servo = REACH.with_name("servo")
    code = (
        f"import sim2real; sim2real.Study.load({str(servo)!r}).record('far', 1, {str(tmp_path)!r})"
    )
    answers, prompts = iter(["yes", "keep"]), []

    def answer(message):
        prompts.append(message["content"]["prompt"])
        client.input(next(answers))

    with run_kernel() as client:
        unattended = client.execute_interactive(
            code, allow_stdin=False, timeout=120, output_hook=id
        )
        assert "--yes" in unattended["content"]["evalue"]
        client.execute_interactive(code, allow_stdin=True, stdin_hook=answer, timeout=120)
    assert ["Is it clear?" in prompts[0], "redo" in prompts[1]] == [True, True]
    assert open_run(tmp_path).summary["state"] == "finished"


def test_yes_sends_neither_an_unsolved_policy_nor_the_baseline(tmp_path):
    twin, hopeless = Twin(), {"learner.cma.threshold": 99, "target.baseline": None}
    hopeless |= {"target.episodes": 6, "method.bayrn": {"episodes": 1, "initial": 2}}
    hopeless |= {"learner.cma.generations": 2, "learner.cma.warm_generations": 2}
    summary = study(twin, **hopeless).run(tmp_path, yes=True).summary
    assert (twin.episodes, summary["state"], summary["policy"]) == (0, "finished", None)
    assert len(summary["history"]) == 13, "it gives up once it has withheld four budgets"
    assert "operator.unsolved=send" in summary["warnings"][0]
    with pytest.raises(InputError, match="not sent"):
        study(twin, **hopeless).evaluate(open_run(tmp_path), 1, yes=True)
    allowed = study(twin, **hopeless, **{"operator.unsolved": "send"}).run(tmp_path, yes=True)
    assert allowed.summary["history"] == summary["history"]
    assert (twin.episodes, allowed.summary["baseline"]) == (3, None)


def test_an_unsolved_policy_is_asked_about_once(tmp_path, typing):
    options = {"learner.cma.threshold": 99, "method.name": "nominal", "target.baseline": False}
    typing("yes", "all")
    run = study(Twin(), **options, **{"method.nominal.retries": 0}).run(tmp_path)
    assert run.summary["policy"]["episodes"] == 3


@pytest.mark.parametrize("method", ["point-estimate", "simopt"])
def test_a_chirp_stands_in_and_a_lost_attempt_is_made_up_for(tmp_path, method):
    twin = Twin(LAG, broken=[1])
    options = {"method.name": method, "learner.cma.threshold": 99, "target.episodes": 3}
    options[f"method.{method}"] = {"iterations": 2, "episodes": 1, "retries": 0}
    with pytest.raises(TargetFault):
        study(twin, LAG, **options).run(tmp_path, yes=True)
    run = study(twin, LAG, **options).run(tmp_path, yes=True)
    assert (len(run.history), run.summary["target_episodes"], twin.episodes) == (2, 3, 3)
    assert abs(run.episodes["iter-0/episode-0"].columns["request"][:-1]).max() <= 2
    if method == "point-estimate":
        assert run.summary["parameters"]["mass"]["estimate"] == pytest.approx(1.4, rel=0.05)


def test_broken_attempts_count_against_the_budget_and_are_never_scored(tmp_path):
    twin, send = Twin(broken=[2, 5, 16]), {"operator.unsolved": "send", "target.baseline": False}
    for _ in range(3):
        with pytest.raises(TargetFault, match="gone"):
            study(twin, **send).run(tmp_path, yes=True)
    run = study(twin, **send).run(tmp_path, yes=True)
    summary = run.summary
    assert (summary["target_episodes"], summary["verdict_episodes"], twin.episodes) == (14, 4, 18)
    assert (len(summary["history"]), summary["policy"]["episodes"]) == (4, 3)
    broken = {e.score for e in run.episodes.values() if e.outcome == "broken"}
    assert not broken & {score for row in summary["history"] for score in row["returns"]}
    assert study(twin, **send).evaluate(run, 1, yes=True)["pooled"]["episodes"] == 4
