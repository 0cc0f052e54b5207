"""A task that reads the true state, on a robot that has only readings."""

import numpy as np
import pytest
from helpers import Script

from sim2real import InputError, Study
from sim2real.cli import text

ENV = """
from sim2real import Action, Env, Parameter, State, Twin

task = dict(
    reward=lambda s: dict(far=s.true.x, hot=-s.true.heat, late=s.time),
    failure=lambda s: (s.true.x > 2.5) | (s.true.heat > 100),
    success=lambda s: s.true.heat > 1,
)
{changes}
env = Env(
    parameters=[Parameter("gain", 1.0)],
    states=[State("x"), State("heat", measured=False)],
    actions=[Action("u", -10, 10, safe=0.0)],
    rate=1,
    steps=4,
    dynamics=lambda s, p: [p.gain * s.u, 1],
    twin=Twin(dict()),
    **task,
)
"""


class Cart:
    check_rate = False

    def connect(self):
        self.x = 0.0

    def reset(self):
        return {"x": self.x}

    def step(self, commands, wait):
        self.x += commands["u"]
        return self.reset()

    def stop(self):
        pass


@pytest.fixture
def study(tmp_path):
    def make(target=None, changes="", **table):
        (tmp_path / "env.py").write_text(ENV.format(changes=changes))
        table |= {"env": ".", "parameters.gain.range": [0.5, 2], "method.name": "nominal"}
        return Study(table | {"learner.cma.generations": 2}, tmp_path, target=target)

    return make


def test_the_twin_is_judged_by_its_truth_and_a_robot_by_what_it_measures(study):
    twin = study().target.episode(study().env, Script([1] * 4), np.zeros((5, 0)), 0)
    assert (twin.score, twin.outcome) == (6 - 6 + 6, "failed")
    with study(Cart())._resolved.session(yes=True) as session:
        robot = session.as_target().episode(study().env, Script([1] * 4), np.zeros((5, 0)), 0)
    assert (robot.score, robot.outcome, robot.success) == (6 + 6, "failed", None)
    assert twin.success is False and "true.heat" in twin.columns
    assert [name for name in robot.columns if "." in name] == [
        "reward.far",
        "reward.late",
        "episode.steps",
    ]


def test_check_says_where_the_return_comes_from(study):
    twin, robot = study().check(), study(Cart()).check()
    person = study(Cart(), **{"operator.score": True}).check()
    assert twin["returns"] == {"source": "simulator", "left_out": [], "unmeasured": ["heat"]}
    assert robot["returns"]["left_out"] == ["hot", "success", "failure"]
    assert "Returns come from what the robot measures" in text.check(robot)
    assert "can mislead a search" in text.check(robot)
    assert "Returns come from a person" in text.check(person)
    assert "can mislead" not in text.check(person)


def test_a_robot_that_could_earn_nothing_never_moves(study, tmp_path):
    blind = study(cart := Cart(), changes='task["reward"] = lambda s: s.true.heat')
    with pytest.raises(InputError, match=r"all of the reward needs heat.*operator.score"):
        blind.run(tmp_path / "run", yes=True, progress=False)
    with pytest.raises(InputError, match="all of the reward needs heat"):
        blind.evaluate(Script([1] * 4), episodes=1, yes=True)
    assert not hasattr(cart, "x")
    blind.record(
        episodes=1, folder=tmp_path / "logs", yes=True, progress=False
    )  # it needs no return


@pytest.mark.parametrize("command", ["run", "record", "evaluate"])
def test_a_failure_test_that_is_left_out_is_told_before_the_robot_moves(
    study, command, tmp_path, caplog
):
    class Unplugged(Cart):
        def connect(self):
            raise KeyboardInterrupt

    folder = {"folder": tmp_path / "run", "progress": False}
    options = {"policy": Script([1] * 4)} if command == "evaluate" else folder
    with pytest.raises(KeyboardInterrupt):
        getattr(study(Unplugged()), command)(yes=True, **options)
    assert caplog.text.count("keeps running after a failure that no reading shows") == 1
