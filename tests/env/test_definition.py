import numpy as np
import pytest
from helpers import integrator

from sim2real import Action, Controller, Input, InputError, Parameter, State, Twin


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            lambda: {"states": [State("x", measured=False)], "observation": lambda s: s.u},
            "neither measured nor derived",
        ),
        (lambda: {"states": [State("x"), State("v", rate_of="xx")]}, "Did you mean 'x'"),
        (lambda: {"states": [State("x"), State("gain")]}, "taken twice"),
        (
            lambda: {"states": [State("x"), State("y")], "dynamics": lambda s, p: {"x": 0}},
            "return y",
        ),
        (lambda: {"states": [State("x", start=(1, 0))]}, "start of x"),
        (lambda: {"states": ["x"]}, "list of State"),
        (lambda: {"dynamics": lambda s, p: p.gian}, "Did you mean 'gain'"),
        (lambda: {"twin": Twin({"gian": 1})}, "Did you mean 'gain'"),
        (lambda: {"actions": [Action("u", 1, 2, safe=0)]}, "safe=0 of u must lie within"),
        (lambda: {"actions": [Action("u", 1, 2, safe="hold")]}, "needs initial="),
        (lambda: {"controllers": {"c": Controller(lambda o, k: k.x, {"x": 1})}}, "named like"),
        (lambda: {"inputs": [Input("goal", -1, 1)]}, "as one argument"),
        (lambda: {"states": [State("x", (-1, 1))]}, "as start="),
        (lambda: {"parameters": [Parameter("gain", 1, 0.1)]}, "unit of gain must be text"),
        (lambda: {"twin": Twin({"gain": (1, 2)})}, "one finite number"),
        (lambda: {"actions": [Action("u", 1, 2, safe=None)]}, "safe of u"),
        (lambda: {"controllers": {"c": Controller(abs, {"p": (0, 9)})}}, "one finite number"),
        (lambda: {"solved": "30"}, "solved of the env"),
        (lambda: {"sensor_rate": 2.5}, "whole times"),
        (lambda: {"sensor_rate": 5, "substeps": 2}, "substeps must divide"),
        (lambda: {"steps": 2.5}, "whole number"),
        (lambda: {"action_delay": 20}, "at most 2"),
    ],
)
def test_mistakes_in_a_declaration_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        integrator(**changes())


def test_inputs_are_drawn_per_episode_or_at_their_period():
    env = integrator(inputs=[Input("a", (0, 1)), Input("b", (5, 6), every=2), Input("c", 3)])
    a, b, c = np.moveaxis(env.draw_inputs(8, seed=1), -1, 0)
    assert len(set(a[:, 0])) == 8
    assert (a == a[:, :1]).all()
    assert (np.diff(b) != 0).tolist() == [[False, True, False, True]] * 8
    assert ((b >= 5) & (b <= 6) & (c == 3)).all()
    assert (env.draw_inputs(4, seed=1) == env.draw_inputs(8, seed=1)[:4]).all()


def test_hiding_the_twin_does_not_trace_again():
    factors = iter([2, 3])
    env = integrator(reward=lambda s: next(factors) * s.x, twin=Twin({"gain": 2}))
    assert env.without_twin().graphs["reward"]({"x": 1.0}) == {"reward": 2}
    assert (env.without_twin().twin, env.twin.parameters) == (None, {"gain": 2})
