"""A Gymnasium env as a simulator, against the same env stepped by hand."""

import subprocess
import sys
import tomllib
from dataclasses import replace
from importlib.resources import files

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from helpers import Script, linear

from sim2real import Gym, InputError, Mjcf, Parameter, Study, load_env
from sim2real.env.fingerprint import fingerprint
from sim2real.inference.discrepancy import differences
from sim2real.policies import Network
from sim2real.simulators import simulator_for
from sim2real.targets import HeldOut, play

ASSETS = files("gymnasium") / "envs/mujoco/assets"


def simulated(env, policy, values=None, steps=None):
    """The return and the observations of an episode that begins with `reset(seed=7)`."""
    starts = [[7.0 * (state.name == "reset_seed") for state in env.states]]
    done = simulator_for(env).rollout(
        policy, env.domains(values), starts=starts, steps=steps, record=True
    )
    seen = np.column_stack([done.trace[f"observation/{name}"][0] for name in env.observations])
    return done.returns[0], seen[: done.steps[0] + 1]


def by_hand(theirs, act, steps=1000):
    seen, total = [theirs.reset(seed=7)[0]], 0.0
    for _ in range(steps):
        observation, reward, terminated, truncated, _ = theirs.step(act(seen[-1]))
        seen.append(observation)
        total += reward
        if terminated or truncated:
            break
    return total, np.array(seen)


def agree(ours, theirs):
    np.testing.assert_allclose(ours[1], theirs[1], atol=1e-5)
    assert ours[0] == pytest.approx(theirs[0], rel=1e-5)


def test_attributes_are_parameters_and_a_reused_copy_forgets_them():
    env = load_env("gym:Pendulum-v1")
    policy = linear(env, [0.1, -0.5, -0.2, 0.1])
    assert (env.rate, env.steps) == (20, 200)
    for values in ({"m": 1.7, "g": 6.0}, {}):
        theirs = gymnasium.make("Pendulum-v1")
        vars(theirs.unwrapped).update(values)
        agree(simulated(env, policy, values), by_hand(theirs, lambda x: np.float32(policy(x))))


def test_discrete_actions_are_binned_and_derived_attributes_follow():
    env = load_env("gym:CartPole-v1")
    theirs = gymnasium.make("CartPole-v1")
    vars(theirs.unwrapped).update(masspole=0.6, total_mass=1.6, polemass_length=0.3)
    expected = by_hand(theirs, lambda x: int(x[2] > 0))
    agree(simulated(env, linear(env, [0, 0, 1, 0, 0]), {"masspole": 0.6}), expected)
    assert expected[0] < 500
    assert "total_mass" not in env.nominal


@pytest.mark.parametrize(
    ("name", "file", "old", "new", "values"),
    [
        ("Hopper-v5", "hopper", 'gear="200.0"', 'gear="120"', {"actuator.*.gear": 120}),
        ("Hopper-v5", "hopper", "<geom conaff", '<geom density="1500" conaff',
         {"body.*.mass_factor": 1.5}),
        ("Reacher-v5", "reacher", 'armature="1"', 'armature="0.4"', {"joint.joint?.armature": 0.4}),
        ("Pusher-v5", "pusher_v5", 'gravity="0 0 0"', 'gravity="0 0 -3"', {"gravity": 3}),
    ],
)  # fmt: skip
def test_an_edited_model_is_like_one_compiled_so(name, file, old, new, values, tmp_path):
    env, text = load_env(f"gym:{name}"), (ASSETS / f"{file}.xml").read_text()
    (tmp_path / "model.xml").write_text(text.replace(old, new))
    policy = Network.zeros(env)
    policy = replace(policy, weights=np.random.default_rng(0).normal(0, 0.05, policy.weights.shape))
    returns = []
    for given, kwargs in [(values, {"xml_file": str(tmp_path / "model.xml")}), ({}, {})]:
        expected = by_hand(gymnasium.make(name, **kwargs), lambda x: np.float32(policy(x)), 20)
        agree(simulated(env, policy, given, 20), expected)
        returns.append(expected[0])
    assert returns[0] != returns[1]
    assert [each.name for each in env.parameters] == list(Mjcf(text).editor.parameters)


def test_the_centre_of_a_body_that_compiles_as_simple_can_move(tmp_path):
    wheel = '<body name="wheel" pos="0 2 3"><joint axis="0 1 0" limited="false"/>'
    wheel += '<geom size=".1" pos="{} 0 0"/>'
    text = (ASSETS / "hopper.xml").read_text()
    for x in (0, 0.1):
        model = text.replace("</worldbody>", wheel.format(x) + "</body></worldbody>")
        (tmp_path / f"{x}.xml").write_text(model)
    env = Gym("Hopper-v5", kwargs={"xml_file": str(tmp_path / "0.xml")}).env()
    theirs = gymnasium.make("Hopper-v5", xml_file=str(tmp_path / "0.1.xml"))
    expected = by_hand(theirs, lambda _: np.zeros(3), 10)
    agree(simulated(env, Network.zeros(env), {"body.wheel.com_x": 0.1}, 10), expected)
    assert expected[1][-1, -1] > 0.2 and env.dynamics.sample.root.model.body("wheel").simple


def test_what_a_constructor_does_to_its_model_stays():
    from gymnasium.envs.mujoco.hopper_v5 import HopperEnv

    def weak():
        hopper = HopperEnv()
        hopper.model.actuator_gear[:, 0], hopper.model.opt.viscosity = 50, 2.0
        return hopper

    gymnasium.register("tests/Weak-v0", weak, max_episode_steps=20)
    env = load_env("gym:tests/Weak-v0")
    policy = linear(env, [0] * 11 + [0.5] + [0] * 24)
    expected = by_hand(gymnasium.make("tests/Weak-v0"), lambda x: np.float32(policy(x)))
    agree(simulated(env, policy), expected)
    assert env.nominal["actuator.leg_joint.gear"] == 50


def test_a_divergence_is_counted_quietly(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    env = load_env("gym:Hopper-v5")
    domains = env.domains({"joint.leg_joint.stiffness": [0, 1e14]})
    done = simulator_for(env).rollout(Network.zeros(env), domains, steps=10)
    assert done.diverged.tolist() == [False, True]
    assert not list(tmp_path.iterdir()) and capfd.readouterr() == ("", "")


def test_paths_ties_and_delay_act_lane_by_lane(cart, recwarn):
    gym = Gym(cart, attributes=["motor.lag", "GEARS.1"], tie=lambda p: {"inverse": 1 / p.mass})
    env = gym.env(parameters=[Parameter("mass", 2.0, "kg", positive=True)])
    values = {"motor.lag": 1, "GEARS.1": [2, 6], "mass": [4, 1], "action_delay": [0, 0.1]}
    trace = simulator_for(env).rollout(Script([1, 0.5]), env.domains(values), steps=2, record=True)
    moves = np.diff(trace.trace["observation/obs_0"])
    np.testing.assert_allclose(moves, [[0.5, 0.25], [0, 6]], atol=1e-6)
    assert gymnasium.make(cart).unwrapped.GEARS == [1, 2]
    assert not recwarn.list


def test_dict_observations_multidiscrete_actions_and_own_truncation(cart):
    sees = spaces.Dict(side=spaces.Discrete(2), x=spaces.Box(-9, 9, (1,)))
    kwargs = {"sees": sees, "acts": spaces.MultiDiscrete([3, 2], start=[-1, 0]), "stop": 3}
    env = Gym(cart, kwargs=kwargs).env()
    theirs = gymnasium.wrappers.FlattenObservation(gymnasium.make(cart, **kwargs))
    with pytest.warns(match="every step"):
        expected = by_hand(theirs, lambda _: np.array([1, 1]))
    agree(simulated(env, linear(env, [0, 0, 0, 1, 0, 0, 0, 0.1])), expected)


@pytest.mark.parametrize(
    ("name", "values"), [("Hopper-v5", {"body.torso.mass": 5}), ("CartPole-v1", {"length": 0.7})]
)
def test_a_replay_resumes_in_mid_episode(name, values):
    env = load_env(f"gym:{name}")
    domains, policy = env.domains(values), Network.zeros(env)
    trace = simulator_for(env).rollout(policy, domains, steps=8, record=True).trace
    states = np.column_stack([trace[f"state/{state.name}"][0] for state in env.states])
    commands = np.column_stack([trace[f"command/{each.name}"][0] for each in env.actions])
    replayed = simulator_for(env).replay(domains, states[3:4], commands[None, 4:])
    np.testing.assert_allclose(replayed[0, 0, 1:], states[4:], atol=1e-6)
    with pytest.raises(InputError, match="Give it logs at"):
        simulator_for(env).replay(domains, states[3:4], commands[None, 4:], rate=3 * env.rate)


@pytest.mark.parametrize("state", [None, ["x", "push"]])
def test_simopt_starts_a_simulation_where_the_episode_began(cart, state):
    env = Gym(cart, state=state).env()
    policy = linear(env, [-0.5, 0.1])
    episode = play(HeldOut(parameters={"inverse": 0.3}), env, policy, 0, 0)
    domains = env.domains({"inverse": [0.3, 0.5]})
    errors = np.abs(differences(simulator_for(env), policy, episode, domains, 5)[1])
    assert errors[0].max() < 1e-6 < 0.01 < errors[1].max()


def test_identify_finds_the_hidden_values(cart, tmp_path):
    gym = f"sim2real.Gym({cart!r}, attributes=['motor.lag'], state=['x', 'push'])"
    (tmp_path / "env.py").write_text(f"import sim2real\nenv = {gym}.env(steps=16)")
    hidden = {"inverse": 0.8, "motor.lag": 0.3}
    table = {
        "env": ".",
        "parameters": {name: {"range": [0.1, 1]} for name in hidden},
        "method.name": "point-estimate",
        "target": {"name": "gymnasium", "gymnasium": {"id": cart, "parameters": hidden}},
    }
    study = Study(table, tmp_path)
    logs = study.record("chirp", 1, tmp_path / "logs", progress=False).folder.glob("*.csv")
    found = study.identify(list(logs), folder=tmp_path / "fit", progress=False).summary
    estimates = {name: each["estimate"] for name, each in found["parameters"].items()}
    assert estimates == pytest.approx(hidden, rel=0.01)


def test_an_env_that_cannot_be_set_to_a_state_says_so(cart):
    with pytest.raises(InputError, match=r"cannot be set to a recorded state.*state=\["):
        Gym(cart).check_replay()
    with pytest.raises(InputError, match="depends on more than x"):
        Gym(cart, state=["x"]).check_replay()
    Gym(cart, state=["x", "push"]).check_replay()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"id": "Pendulm-v1"}, "not registered.*Did you mean: `Pendulum`"),
        ({"id": "absent_package:Arm-v0"}, "package that is missing.*absent_package"),
        ({"id": "Blackjack-v1"}, "no time limit.*steps="),
        ({"kwargs": {"colour": 1}}, "TypeError.*colour"),
        ({"attributes": ["motor.lagg"]}, "Did you mean 'motor.lag'"),
        ({"attributes": ["GEARS"]}, "not one number.*GEARS.0"),
        ({"tie": lambda p: {"invers": p.mass}}, "Did you mean 'inverse'"),
        ({"state": ["y"]}, "'y' is no attribute"),
        ({"kwargs": {"reward": np.nan}}, "reward is nan in step 1"),
        ({"kwargs": {"reward": np.zeros(2)}}, "reward must be one number"),
        ({"kwargs": {"sees": spaces.Box(0, 255, (64, 64, 3), np.uint8)}}, "Images are not"),
        ({"kwargs": {"sees": spaces.Box(0, 1, (2,))}}, "has 1 entries, but"),
        ({"kwargs": {"acts": spaces.Box(-np.inf, np.inf, (1,))}}, "finite limits"),
        ({"kwargs": {"acts": spaces.MultiBinary(2)}}, "action space is MultiBinary"),
    ],
)
def test_bad_input_is_named(cart, arguments, message):
    with pytest.raises(InputError, match=message):
        Gym(**{"id": cart} | arguments).env()


def test_a_run_notices_other_arguments():
    first, same, other = (fingerprint(Gym("Hopper-v5", kwargs={"healthy_reward": r}).env())
                          for r in (1, 1, 2))  # fmt: skip
    assert first == same != other


def test_the_manuals_study_runs_and_its_env_loads(examples, tmp_path):
    small = {"target.episodes": 6, "target.verdict_episodes": 2, "method.name": "uniform"}
    small |= {"learner.cma": {"generations": 3, "population": 8, "domains": 1, "attempts": 1}}
    study = Study(tomllib.loads(examples[0]) | small)
    summary = study.run(tmp_path / "run", progress=False).summary
    assert summary["policy"]["episodes"] == summary["baseline"]["episodes"] == 2
    (tmp_path / "env.py").write_text(examples[1])
    assert Study({"env": ".", "parameters.gravity.range": [9, 10]}, tmp_path).env.solved == 1000


def test_gymnasium_is_imported_only_when_needed():
    code = "import sys, sim2real.cli, sim2real.study; sys.exit('gymnasium' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_start_function_that_the_reset_would_override_is_refused(cart):
    with pytest.raises(InputError, match="a Gymnasium env chooses its own start"):
        replace(Gym(cart, state=["x", "push"]).env(), start=lambda s, u: {"state_0": u.x})
