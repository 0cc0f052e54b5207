"""Exports against Python, over whole episodes. `pytest -rP` shows each largest mismatch."""

import json
import subprocess
import sys
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
from helpers import integrator

from sim2real import Action, Controller, Env, Input, Memory, State, Twin, load_env
from sim2real.export import DeploymentSpec
from sim2real.math import cos, sign, sin, where, wrap
from sim2real.networks.activations import ACTIVATIONS
from sim2real.policies import Formula, Network, Primitive, Recurrent, save_policy
from sim2real.policies.chirp import chirp
from sim2real.targets import held_out

TOLERANCE = 1e-4


def law(o, k):
    return {"torque": k.p * wrap(o.goal - o.angle) - sign(o.speed), "servo": where(o.x > 0, -1, 1)}


@cache
def arm(limited=True):
    """It has all that a spec can hold. Without `limited`, its commands need no memory."""
    return Env(
        states=[
            State("angle", "rad", start=(-1, 1), noise=1e-3, resolution=3e-3),
            State("speed", "rad/s", rate_of="angle"),
            State("x", "m", noise=1e-3),
        ],
        actions=[
            Action("torque", -2.1, 3.3, "N m", safe=0.5, slew=40 if limited else None),
            Action("servo", -1, 2, "m", safe="hold", initial=0.3, increment=0.1 * limited or None),
        ],
        inputs=[Input("goal", (-1, 1), "rad", every=0.5)],
        rate=50,
        sensor_rate=150,
        substeps=3,
        velocity_filter=0.02,
        steps=120,
        dynamics=lambda s, p: {"speed": s.torque - 9 * sin(s.angle), "x": 5 * (s.servo - s.x)},
        observation=lambda s: (
            {"cos": cos(s.angle), **{k: s[k] for k in ("angle", "speed", "x", "goal", "servo")}}
        ),
        reward=lambda s: 0,
        controllers={"law": Controller(law, {"p": 3})},
        twin=Twin({}),
    )


def randomised(policy, spread=0.3, **changes):
    rng = np.random.default_rng(0)
    if hasattr(policy, "offset"):
        size = len(policy.offset)
        changes = {"offset": rng.normal(size=size), "scale": rng.uniform(0.5, 2, size)} | changes
    return replace(policy, weights=rng.normal(0, spread, len(policy.weights)), **changes)


POLICIES = {
    "linear": lambda env: randomised(Network.zeros(env)),
    **{
        name: lambda env, name=name: randomised(Network.zeros(env, [16, 8]), activation=name)
        for name in ACTIVATIONS
    },
    "squash-clip": lambda env: randomised(Network.zeros(env, [64, 64]), squash=True, clip=1.5),
    "history": lambda env: randomised(Recurrent.zeros(env, [8], history=3)),
    "gru": lambda env: randomised(Recurrent.zeros(env, [], memory=5)),
    "history-gru": lambda env: randomised(Recurrent.zeros(env, [8], 2, 5), activation="elu"),
    "formula": lambda env: Formula.of(env, "law"),
    "primitive": lambda env: randomised(Primitive.zeros(env, 7, duration=1.5), spread=1),
    "chirp": lambda env: replace(p := chirp(env, 0.8, 0), requests=p.requests[:100]),
}


def tapped(env, policy, seed):
    """All that passes through the held-out target's control loop, step by step."""
    steps, readings = [], []
    inputs = np.broadcast_to(env.draw_inputs(1, seed)[0], (env.steps + 1, len(env.inputs)))

    class Tap(held_out.SimulatedDevice):
        def reset(self):
            readings.append(np.tile(super().reset(), (env.readings_per_step, 1)))
            return readings[0][0]

        def step(self, commands, inputs):
            steps[-1]["command"] = np.array(list(commands.values()))
            readings.append(super().step(commands, inputs))
            return readings[-1]

    def act(observation):
        step = {"readings": readings[-1], "inputs": inputs[len(steps)]}
        steps.append(step | {"observation": observation, "action": policy(observation)})
        return steps[-1]["action"]

    act.reset = policy.reset
    with patch.object(held_out, "SimulatedDevice", Tap):
        held_out.HeldOut().episode(env, act, inputs, seed)
    return steps


def mismatch(env, policy, deploy, raw, episodes=2):
    """The largest in either format, as a share of the range of what the policy may ask for."""
    spec = DeploymentSpec.from_json(DeploymentSpec.of(env).to_json())
    ranges = np.ptp([action.bounds for action in env.actions], axis=1)
    kept = [state.name in spec.readings for state in env.measured]
    taps, largest = [tapped(env, policy, seed) for seed in range(episodes)], {}
    for format in ("onnx", "c"):
        exported, errors = deploy(policy, spec, format, raw), []
        for steps in taps:
            exported.reset()
            for step in steps:
                found = exported(**step | {"readings": step["readings"][:, kept].ravel()})
                errors += [abs(found[key] - step[key]) / ranges for key in ("action", "command")]
        largest[format] = np.max(errors)
        print(f"{format} in {exported.about['dtype']}: {largest[format]:.1e}")
    return np.max(list(largest.values()))


@pytest.mark.parametrize(
    ("kind", "raw"),
    [(kind, False) for kind in POLICIES] + [(k, True) for k in POLICIES if k not in ACTIVATIONS],
)
def test_every_kind_matches_python(kind, raw, deploy):
    env = arm(limited=raw or kind in ("formula", "primitive"))
    assert mismatch(env, POLICIES[kind](env), deploy, raw) < TOLERANCE


def test_a_bundled_controller_matches_from_raw_readings(furuta, deploy):
    assert mismatch(furuta, Formula.of(furuta, "swing-up"), deploy, True, episodes=1) < TOLERANCE


@pytest.mark.parametrize("name", ["gym:Pendulum-v1", "hopper"])
def test_other_engines_match_from_raw_readings(name, deploy):
    env = load_env(name)
    assert not {"step_reward", "state_0"} & set(DeploymentSpec.of(env).readings)
    assert mismatch(env, randomised(Network.zeros(env, [8])), deploy, True, episodes=1) < TOLERANCE


def test_a_plain_network_is_a_batched_float32_model_within_its_limits(deploy):
    env = integrator(actions=[Action("u", -0.1, 0.1, safe=0.0)])
    policy = randomised(Network.zeros(env, [4]), spread=2)
    session = deploy(policy, DeploymentSpec.of(env), "onnx").session
    (only,) = session.get_inputs()
    batch = np.linspace(-9, 9, 50, dtype=np.float32)[:, None]
    action = session.run(None, {only.name: batch})[0].astype(float)
    assert action == pytest.approx(policy(batch), abs=TOLERANCE * 0.2)
    assert 0.0999999 < abs(action).max() <= 0.1


def test_a_network_that_magnifies_rounding_is_float64(deploy):
    policy = randomised(Network.zeros(arm(False), [32, 32]), spread=5)
    exported = deploy(policy, DeploymentSpec.of(arm(False)), "onnx")
    assert exported.about["dtype"] == "float64"


@pytest.mark.parametrize("kind", ["history-gru", "formula", "primitive", "chirp"])
def test_the_episodes_of_an_onnx_batch_are_independent(kind, deploy):
    policy, rng = POLICIES[kind](arm()), np.random.default_rng(0)
    exported = deploy(policy, DeploymentSpec.of(arm()), "onnx")
    state = np.zeros((3, exported.about["inputs"]["state"]["size"]))
    policy.reset()
    for batch in rng.normal(size=(9, 3, 6)):
        action, _, state = exported.session.run(None, {"observation": batch, "state": state})
        assert action == pytest.approx(policy(batch), abs=TOLERANCE * 0.2)


def test_a_narrow_normaliser_survives_in_a_new_process(tmp_path, load):
    """Observations of mean 100 and deviation 0.01, which float32 holds to 4e-4 deviations."""
    env = integrator()
    weights, offset, scale = np.array([0.9, 0.1]), np.array([100.000003]), np.array([0.01])
    policy = replace(Network.zeros(env), weights=weights, offset=offset, scale=scale)
    save_policy(policy, tmp_path / "p.npz")
    script = """if True:
        import json, sys, sim2real
        sim2real.load_policy("p.npz")([100.0])
        from sim2real.analysis.export import export_policy
        for format in ("c", "onnx"):
            assert not {"torch", "llvmlite", "onnx"} & set(sys.modules)
            print(json.dumps(export_policy("p.npz", format, f"{sys.argv[1]}/p.{format}")))
    """
    command = [sys.executable, "-c", script, tmp_path]
    lines = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    seen = np.random.default_rng(0).normal(100, 0.01, (300, 1))
    wanted = policy(seen)
    assert abs(policy(seen.astype(np.float32)) - wanted).max() > TOLERANCE * 20
    assert len(lines) == 2
    for exported in map(load, map(json.loads, lines)):
        found = [exported(observation=row)["action"] for row in seen]
        assert abs(found - wanted).max() < TOLERANCE * 20


def test_a_raw_export_keeps_the_memory_and_asks_only_for_the_readings_that_it_uses(deploy):
    env = replace(
        arm(limited=False),
        states=[*arm().states, State("heat", start=1.0)],
        dynamics=lambda s, p: {"speed": s.torque - 9 * sin(s.angle), "x": s.servo, "heat": 1},
        memory=[
            Memory("drift", lambda s: 0.9 * s.drift + s.x * s.goal, start=lambda s: s.angle),
            Memory("wear", lambda s: s.wear + s.true.heat + s.heat),
        ],
        observation=lambda s: [
            sin(3 * s.time), s.drift, s.previous.torque, s.previous.previous.speed, s.previous.goal
        ],
        reward=lambda s: s.wear,
        controllers={},
    )  # fmt: skip
    assert list(DeploymentSpec.of(env).readings) == ["angle", "x"]
    assert mismatch(env, POLICIES["tanh"](env), deploy, raw=True) < TOLERANCE
