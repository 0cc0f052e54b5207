"""What an env gives a learner beside observations: the critic's signals and the reward's terms."""

import numpy as np
import pytest
from helpers import integrator

from sim2real import Input, Study, plots
from sim2real.domain import Point, Range, Space
from sim2real.learners import PPO, Collector
from sim2real.policies import Network
from sim2real.report.page import write_report
from sim2real.simulators import CompiledSimulator

GAIN = Point(Space([Range("gain", 0, 2)]), 1)
QUICK = {"lanes": 128, "segment": 2, "minibatches": 2, "hidden": [8], "learning_rate": 0.02}


def test_signals_and_terms_are_those_of_each_step_also_across_a_reset():
    env = integrator(
        steps=2, critic=lambda s: [10 * s.true.x + 1], reward=lambda s: {"a": s.x, "b": -s.u}
    )
    collector = Collector(CompiledSimulator(env), GAIN, 1, 0)
    experience = collector.collect(lambda *_: (np.full((1, 1), 3.0), {}), steps=3)
    assert experience.privileged.ravel() == pytest.approx([1, 31, 1])
    assert experience.privileged_following.ravel() == pytest.approx([31, 61, 31])
    assert experience.terms[:, 0] == pytest.approx(np.array([[3, -3], [6, -3], [3, -3]]))


@pytest.mark.parametrize("options", [{}, {"shared": True}])
def test_the_critic_values_a_signal_of_any_size_that_the_policy_never_sees(options):
    env = integrator(
        inputs=[Input("luck", (-1, 1))],
        steps=1,
        dynamics=lambda s, p: 0,
        observation=lambda s: [s.x],
        critic=lambda s: [5000 + 1000 * s.luck],
        reward=lambda s: s.luck,
    )
    learner, seen = PPO(**QUICK | options | {"discount": 0.5}), np.zeros((1, 3, 1), np.float32)
    trainer = learner.trainer(CompiledSimulator(env), GAIN, Network.zeros(env, [8]), False, 0)
    for _ in range(40):
        trainer.update(0.5)
    inputs = trainer._with_extras(seen, seen, np.array([[[4500.0], [5000], [5500]]]))
    values = trainer._values(inputs, np.zeros((1, 3), bool), seen[0, :, :0])[0][0]
    assert values == pytest.approx([-1, 0, 1], abs=0.15)  # luck / (1 - discount)
    assert trainer.policy().sizes[0] == 1


def test_a_run_stores_each_terms_mean_by_update_and_plots_it(tmp_path):
    terms = 'lambda s: {"alive $": 2 + 0 * s.x, "effort/all": -(s.u**2)}'
    (tmp_path / "env.py").write_text(f"""from sim2real import *
env = Env(parameters=[Parameter("gain", 1.0)], states=[State("x")], rate=1, steps=4,
    actions=[Action("u", -1, 1, safe=0.0)], dynamics=lambda s, p: p.gain * s.u, reward={terms},
    twin=Twin({{"gain": 1.1}}))""")
    (tmp_path / "study.toml").write_text('env = "."\nparameters.gain = { range = [0.5, 2] }')
    options = {"learner.name": "ppo", "learner.ppo": QUICK | {"steps": 10 * 256, "sigma": 0.2}}
    options |= {"method.name": "uniform", "target.verdict_episodes": 1}
    run = Study.load(tmp_path / "study.toml", options).run(tmp_path / "run", progress=False)
    stored = run.result("start/train")["terms"]
    assert stored["alive $"] == pytest.approx([2] * 10)
    assert stored["effort/all"][0] == pytest.approx(-(0.2**2), rel=0.25)  # the noise alone
    figure = plots.reward_terms(run)
    assert [axes.get_title("left") for axes in figure.axes] == list(stored)
    ours, nominal = figure.axes[1].lines
    assert ours.get_ydata() == pytest.approx(stored["effort/all"])
    assert nominal.get_xdata()[0] == 1
    assert "The terms of the reward" in write_report(run).read_text()
