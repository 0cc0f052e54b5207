"""The slope and the softness of the ground, against closed forms and on both engines."""

import numpy as np
import pytest
from helpers import mjcf_env

from sim2real.domain import Range, Space
from sim2real.simulators import CompiledSimulator, SteppedSimulator

G = 9.81
ENGINES = pytest.mark.parametrize("engine", [CompiledSimulator, SteppedSimulator])

WORLD = """<mujoco><option cone="elliptic" {option}/><worldbody>
    <geom name="floor" type="plane" size="0 0 1" {floor}/>
    <geom size=".1" pos="0 5 0" contype="0" conaffinity="0"/>{body}</worldbody>{more}
    <actuator><motor site="imu" ctrlrange="-1 1"/></actuator></mujoco>"""
BALL = """<body pos="0 0 .1"><joint name="z" type="slide"/><site name="imu"/>
    <geom name="ball" size=".1" solimp=".9 .9" {}/></body>"""
BOX = """<body><freejoint name="box"/><site name="imu"/>
    <geom type="box" size=".2 .2 .02"/><geom size=".01"/></body>"""
PAIR = '<contact><pair name="rub" geom1="floor" geom2="ball" solimp=".9 .9"/></contact>'


def world(body, floor="", more="", option="", **model):
    text = WORLD.format(body=body, floor=floor, more=more, option=option)
    return mjcf_env(text, model, rate=10)


def last_states(engine, env, values, start=None):
    """By name, each domain's state after 1 s."""
    names, starts = [state.name for state in env.states], env.draw_starts(1, 0)
    for name, value in (start or {}).items():
        starts[:, names.index(name)] = value
    states = engine(env).replay(env.domains(values), starts, np.zeros((1, 10, 1)))
    return dict(zip(names, states[:, 0, -1].T, strict=True))


@ENGINES
@pytest.mark.parametrize("slope", [0.3, -0.5])
def test_a_box_slides_down_where_the_slope_exceeds_the_friction(engine, slope):
    """Far from the origin, where the bounding volumes of a level floor would miss it."""
    imu = '<sensor><accelerometer name="a" site="imu"/></sensor>'
    env = world(BOX, more=imu, option='impratio="100"', measured=["a_?"])
    start = {"box_x": 20, "box_z": 20 * np.tan(slope) + 0.02 / np.cos(slope)}
    start |= {"box_qw": np.cos(slope / 2), "box_qy": -np.sin(slope / 2)}
    frictions = abs(np.tan(slope)) * np.array([1.03, 0.97, 0.5])
    values = {"geom.floor.slope": slope, "geom.*.friction": frictions}
    end = last_states(engine, env, values, start)
    pull = G * np.maximum(0, abs(np.sin(slope)) - frictions * np.cos(slope))
    speed = end["box_vx"] / np.cos(slope)
    assert speed == pytest.approx(-np.sign(slope) * pull, rel=0.05, abs=0.002)
    held = [end["a_x"][0], end["a_z"][0]]
    assert held == pytest.approx([G * np.sin(slope), G * np.cos(slope)], abs=0.02)


@ENGINES
@pytest.mark.parametrize(
    ("ball", "pair", "name", "lags"),
    [
        ("", "", "geom.*.softness", [0.004, 0.01, 0.06]),  # at least two steps
        ("", "", "geom.floor.softness", [0.0105, 0.015, 0.04]),
        ('priority="1"', "", "geom.ball.softness", [0.004, 0.01, 0.06]),
        ('priority="1"', "", "geom.floor.softness", [0.02] * 3),
        ("", PAIR, "pair.rub.softness", [0.004, 0.01, 0.06]),
    ],
)
def test_a_ball_rests_at_the_depth_of_the_contacts_time_constant(engine, ball, pair, name, lags):
    """At a constant impedance d and critical damping, that is g (1 - d) lag^2."""
    env = world(BALL.format(ball), 'solimp=".9 .9"', pair)
    depth = -last_states(engine, env, {name: [0.001, 0.01, 0.06]})["z_pos"]
    weight = env.dynamics.model.body_invweight0[1, 0] * env.dynamics.model.body_mass[1]
    assert depth == pytest.approx(weight * G * 0.1 * np.square(lags), rel=2e-3)


def test_a_foot_that_alone_overrules_the_floor_is_named():
    env = world(BALL.format('priority="1"/><geom name="knee" size=".01"'))
    (warning,) = env.physics.cautions(env, Space([Range("geom.floor.softness", 0.01, 0.06)]))
    assert "contacts with ball" in warning


def test_a_turned_plane_slopes_in_its_own_frame_for_contacts_and_sensors():
    """Its normal passes the place where MuJoCo lays a contact's frame anew."""
    on = 'objtype="geom" objname="floor"'
    sensors = f'<sensor><framequat name="q" {on}/><framezaxis name="n" {on}/></sensor>'
    env = world(BOX, 'pos="0 0 -.2" euler="0 0 90"', sensors, measured=["q_?", "n_?"])
    slopes = np.array([0.1, 0.6])
    values = {"geom.floor.slope": slopes, "geom.*.friction": 0.3}
    ours, theirs = (last_states(e, env, values) for e in (CompiledSimulator, SteppedSimulator))
    assert ours["n_y"] == pytest.approx(-np.sin(slopes), abs=1e-6)
    assert np.array([*ours.values()]) == pytest.approx(np.array([*theirs.values()]), abs=2e-3)


@pytest.mark.parametrize(
    ("floor", "pair", "option", "name", "cause"),
    [
        ("", "", "", "geom.ball.softness", None),
        ('priority="2"', "", "", "geom.ball.softness", 'give this geom priority="3"'),
        ('priority="2"', "", "", "geom.floor.softness", None),
        ('priority="2"', "", "", "geom.*.softness", None),
        ('solref="-900 -40"', "", "", "geom.*.softness", "negative solref"),
        ('solref="-900 -40"', "", 'solmix="series"', "geom.ball.softness", None),
        ('solref="-900 -40" priority="-1"', "", "", "geom.ball.softness", None),
        ("", PAIR, "", "geom.*.softness", "Vary pair.rub.softness"),
        ("", PAIR, "", "pair.rub.softness", None),
    ],
)
def test_a_softness_gets_a_warning_exactly_if_it_has_no_effect(floor, pair, option, name, cause):
    env = world(BALL.format(""), floor, pair, option)
    found = env.physics.cautions(env, Space([Range(name, 0.01, 0.06)]))
    assert [cause in warning for warning in found] == [True] * bool(cause)
    hard, soft = last_states(SteppedSimulator, env, {name: [0.01, 0.06]})["z_pos"]
    assert (hard == soft) == bool(cause)
