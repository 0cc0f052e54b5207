import json

import numpy as np
import pytest
from helpers import FIXTURES, REACH, Script, integrator

from sim2real import InputError, Parameter, State, Study, plots
from sim2real.cli import main
from sim2real.domain import Range, Space
from sim2real.policies import Network
from sim2real.simulators import simulator_for
from sim2real.simulators.robustness import robustness_map


def test_cells_differ_by_their_parameters_alone():
    env = integrator(
        parameters=[Parameter("gain", 1.0), Parameter("drift", 0.0), Parameter("wind", 0.0)],
        states=[State("x", start=(-1, 1))],
        dynamics=lambda s, p: p.gain * s.u + p.drift + p.wind,
    )
    space = Space([Range("gain", 1, 100, "log"), Range("drift", 0, 1, "integer")])
    others = {"wind": 0.5, "gain_factor": 7.0}
    found = robustness_map(simulator_for(env), Script([2] * 4), space, others, 3, 5, 0)
    cells, start = found.to_frame(), env.draw_starts(5, 0).mean()
    assert np.allclose(cells.gain, [1, 1, 10, 10, 100, 100]) and found.others == {"wind": 0.5}
    assert np.allclose(cells["return"], 4 * start + 10 * (2 * cells.gain + cells.drift + 0.5))
    assert plots.robustness(found).axes[0].get_xscale() == "log"


def test_the_command_maps_a_run_around_its_estimates(finished, tmp_path, capsys):
    command = ["robustness", str(finished.folder), "--points", "5"]
    assert main([*command, "action_delay=0:0.4", "--json", "--out", str(tmp_path / "a.svg")]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["returns"][0] > found["returns"][-1] == found["worst"]
    assert found["others"]["mass"] == finished.summary["parameters"]["mass"]["estimate"]
    assert "<svg" in (tmp_path / "a.svg").read_text()
    assert main([*command, "mass", "slope", "--nominal"]) == 0
    assert capsys.readouterr().out.startswith("mass \\ slope  -1")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mas"], "Did you mean 'mass'"),
        (["action_delay"], "has no range in the study"),
        (["mass=1-2"], "NAME=LOW:HIGH"),
        (["mass=2:1"], "reversed"),
        (["mass=-1:1"], "mass"),
        (["mass", "slope", "action_delay=0:1"], "one or two parameters"),
        (["mass", "--points", "1"], "points must be"),
        (["mass", "--out", "map.jpeg"], "must end in .png"),
    ],
)
def test_bad_input_is_named(finished, arguments, message, capsys):
    assert main(["robustness", str(finished.folder), *arguments]) == 2
    assert message in capsys.readouterr().err


def test_it_maps_any_simulator_and_refuses_another_robots_policy():
    table = {"env": "gym:Pendulum-v1", "parameters.g.range": [0.1, 20]}
    for study in (Study.load(FIXTURES / "sled"), Study(table)):
        idle = Network.zeros(study.env)
        found = study.robustness(idle, study.space.names[:1], points=2, episodes=1)
        assert found.returns.shape == (2,) and np.isfinite(found.returns).all()
    with pytest.raises(InputError, match="policy"):
        Study.load(REACH).robustness(idle, ["mass"])


def test_a_cell_that_diverges_is_never_the_best():
    env = integrator(dynamics=lambda s, p: s.u / p.gain, reward=lambda s: -s.x)
    space = Space([Range("gain", 0, 2)])
    found = robustness_map(simulator_for(env), Script([1] * 4), space, {}, 3, 1, 0)
    assert found.returns.tolist() == pytest.approx([-10, -10, -5])
    assert found.failures.tolist() == [1, 0, 0]
