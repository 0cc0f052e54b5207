"""Whole episodes of MJCF envs in the kernel, against MuJoCo and against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import mjcf_env
from machine import ROBOTS
from models import go2, randomized, so101

from sim2real import Action, InputError, Parameter, State, load_env
from sim2real.math import clip
from sim2real.policies import Network
from sim2real.simulators import CompiledSimulator, SteppedSimulator, choose_engine
from sim2real.simulators.agreement import compare, motions_under
from sim2real.simulators.engines import RandomCommands

MODEL = """<mujoco><option {option}/><worldbody><geom name="floor" type="plane" size="1 1 1"/>
    <body name="puck" pos="0 0 .1"><joint name="x" type="slide" axis="1 0 0"/>
      <joint name="z" type="slide"/><geom name="puck" size=".1" mass="1"/><site name="top"/></body>
    </worldbody><actuator>{actuator}</actuator>{more}</mujoco>"""
MOTOR = '<motor name="push" joint="x" ctrlrange="-10 10"/>'


def puck(option="", actuator=MOTOR, more="", model=None, **changes):
    return mjcf_env(MODEL.format(option=option, actuator=actuator, more=more), model, **changes)


@pytest.fixture(scope="module")
def hopper():
    return CompiledSimulator(load_env("hopper"), 2)


def wobbling(env):
    blank = Network.zeros(env, [4])
    return replace(blank, weights=np.random.default_rng(1).normal(0, 0.05, len(blank.weights)))


def test_closed_loop_episodes_are_mujocos(hopper):
    job = wobbling(hopper.env), randomized(hopper.env, 20)
    ours, theirs = (
        each.rollout(*job, record=True) for each in (hopper, SteppedSimulator(hopper.env))
    )
    assert ours.failed.all() and ours.steps.tolist() == theirs.steps.tolist()
    assert ours.returns == pytest.approx(theirs.returns, abs=0.02)
    assert ours.trace.keys() == theirs.trace.keys()
    assert ours.trace["state/rootz_pos"] == pytest.approx(
        theirs.trace["state/rootz_pos"], abs=1e-4, nan_ok=True
    )


def test_no_bit_of_a_simulation_depends_on_its_neighbours_or_on_threads(hopper):
    env, order = hopper.env, np.random.default_rng(0).permutation(70)[:25]
    policy, domains, starts = wobbling(env), randomized(env, 70), env.draw_starts(70, 0)
    starts[3, -1] = 1e13
    whole = hopper.rollout(policy, domains, starts=starts)
    some = CompiledSimulator(env, 1).rollout(policy, domains[order], starts=starts[order])
    assert some.returns.tolist() == whole.returns[order].tolist()
    assert np.flatnonzero(whole.diverged).tolist() == [3]


def test_a_reset_lane_gets_its_own_model_and_a_nominal_one_forgets_the_last(hopper):
    env, lanes, actions = hopper.env, np.array([1, 17]), np.full((20, 3), 0.2)
    stepper = hopper.start(randomized(env, 20))
    for domains in (randomized(env, 2, 5), env.domains(n=2)):
        stepper.step(actions)
        stepper.reset(lanes, domains, 7)
        fresh = SteppedSimulator(env).start(domains, 7)
        for _ in range(10):
            ours, theirs = stepper.step(actions), fresh.step(actions[:2])
        assert ours.observation[lanes] == pytest.approx(theirs.observation, abs=1e-4)


@pytest.mark.parametrize("cone", ["pyramidal", "elliptic"])
def test_a_pairs_friction_stops_a_puck_where_coulomb_says(cone):
    pair = '<contact><pair name="ice" geom1="puck" geom2="floor"/></contact>'
    env, frictions = puck(f'cone="{cone}"', more=pair), np.array([0.0, 0.1, 0.2])
    domains = env.domains({"pair.ice.friction": frictions, "body.puck.mass": 3})
    states = CompiledSimulator(env).replay(domains, [[0, 0, 1, 0]], np.zeros((1, 750, 1)))
    assert states[:, 0, -1, 0] == pytest.approx([1.5, *(1 / (2 * 9.81 * frictions[1:]))], rel=0.03)


def test_a_law_and_a_tie_act_as_they_do_beside_mujoco():
    def firmware(s, p):
        error = s.target - s.top_x
        force = p.gain * error - 8 * s.speed + 20 * s.sum - 0.1 * s.shaking_x
        return {"push": clip(force, -9, 9), "sum": error}

    env = puck(
        more='<sensor><jointvel name="speed" joint="x"/>'
        '<accelerometer name="shaking" site="top"/></sensor>',
        model={
            "law": firmware,
            "tie": lambda p: {"body.puck.mass": p.load + 1, "geom.floor.friction": 0.1 * p.load},
            "measured": ["top_x", "speed", "shaking_x"],
        },
        parameters=[Parameter("gain", 30.0), Parameter("load", 0.5)],
        states=[State("sum", measured=False)],
        actions=[Action("target", -1, 1, safe="hold", initial=0)],
        rate=20,
    )
    domains = env.domains({"gain": [20, 40], "load": [0.5, 2], "geom.puck.friction": 0.01})
    job = domains, env.draw_starts(1, 0), np.full((1, 10, 1), 0.5)
    ours, theirs = (kind(env).replay(*job) for kind in (CompiledSimulator, SteppedSimulator))
    assert ours == pytest.approx(theirs, abs=1e-3) and np.ptp(theirs[:, 0, -1, 0]) > 0.05


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"option": 'integrator="implicit"'}, "the integrator implicit"),
        ({"option": 'noslip_iterations="2"'}, "noslip"),
        ({"option": 'density="1" integrator="implicitfast"'}, "fluid forces under implicitfast"),
        ({"more": '<option><flag override="enable"/></option>'}, "the flag override"),
        ({"more": '<equality><weld body1="puck"/></equality>'}, "a weld equality"),
        ({"actuator": MOTOR.replace("/>", ' delay=".01" nsample="9"/>')}, "push has delay"),
        ({"actuator": MOTOR.replace("/>", ' armature="1"/>')}, "push has armature"),
        ({"actuator": '<adhesion name="glue" body="puck" ctrlrange="0 1"/>'}, "glue is on neither"),
        (
            {"actuator": '<muscle name="arm" joint="x" lengthrange="0 1" ctrlrange="0 1"/>'},
            "arm is not affine",
        ),
        (
            {"more": '<sensor><clock name="t"/></sensor>', "model": {"measured": ["t"]}},
            "the measured sensor t is of the kind clock",
        ),
    ],
)
def test_what_does_not_compile_is_named_and_runs_on_mujoco(changes, reason):
    env = puck(**changes)
    engine = choose_engine(env)
    assert engine.name == "mujoco" and reason in engine.reason
    for refused in (CompiledSimulator, lambda env: choose_engine(env, "compiled")):
        with pytest.raises(InputError, match=reason):
            refused(env)


def test_a_sensor_that_nothing_reads_is_no_obstacle():
    assert choose_engine(puck(more='<sensor><clock name="t"/></sensor>')).name == "compiled"


@pytest.mark.skipif(not ROBOTS.is_dir(), reason="the vendors' models are not here")
@pytest.mark.parametrize("make", [so101, go2])
def test_vendors_robots_move_as_in_mujoco(make):
    env = make()
    motions = motions_under(CompiledSimulator(env), RandomCommands(env, 1), randomized(env, 8), 0.5)
    assert all(np.ptp(motion.mujoco[0, :, -1]) > 0.1 for motion in motions)
    error, objection = compare(env, motions)
    assert error < 1e-4 and objection is None


ARM = """<mujoco>{head}<worldbody><body name="base" mocap="true"><site name="goal"/>
    <geom name="floor" type="plane" size="1 1 1" pos="0 0 -.1"/></body>
    <body gravcomp=".5"><joint name="j" axis="0 1 0" actuatorgravcomp="true" {joint}/>
      <geom name="rod" type="capsule" fromto="0 0 0 .3 0 0" size=".02"/>{geom}<site name="tip"/>
    </body></worldbody><actuator><position name="a" joint="j" kp=".1" ctrlrange="-1 1"/></actuator>
    <sensor><framepos name="way" objtype="site" objname="goal" reftype="site" refname="tip"/>
    </sensor><keyframe><key name="start" mpos="0 0 .03" mquat="2 0 .1 0"/></keyframe></mujoco>"""


def arm(head="", joint="", geom=""):
    model = {"keyframe": "start", "measured": ["way_?"]}
    return mjcf_env(ARM.format(head=head, joint=joint, geom=geom), model, rate=50)


@pytest.mark.parametrize(
    "parts",
    [
        {},
        {"head": '<option><flag actuation="disable"/></option>'},
        {"head": '<option><flag spring="disable" damper="disable"/></option>'},
        {
            "head": '<contact><pair geom1="floor" geom2="rod" margin=".01"/>'
            '<pair geom1="rod" geom2="floor" condim="1"/></contact>'
        },
        {
            "head": '<asset><mesh name="m" scale="1e-5 1e-5 1e-5" '
            'vertex="0 0 0 2e4 0 0 0 1e4 0 0 0 5e3"/></asset>',
            "geom": '<geom type="mesh" mesh="m" contype="0" conaffinity="0"/>',
        },
    ],
)
def test_an_arm_falls_onto_a_mocap_floor_as_in_mujoco(parts):
    env = arm(**parts)
    job = env.domains({"body.*.mass_factor": [1, 2]}), env.draw_starts(1, 0), np.ones((1, 25, 1))
    ours, theirs = (kind(env).replay(*job) for kind in (CompiledSimulator, SteppedSimulator))
    assert ours == pytest.approx(theirs, abs=1e-3) and 0.05 < theirs[0, 0, -1, 0] < 0.3


@pytest.mark.parametrize(
    ("joint", "reason"),
    [('type="ball"', "servo on a ball joint"), ('range="-1 1" margin=".1"', "both its limits")],
)
def test_joints_that_mujoco_treats_in_ways_of_their_own_stay_there(joint, reason):
    assert reason in choose_engine(arm(joint=joint)).reason
