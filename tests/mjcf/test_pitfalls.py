"""Mistakes reported against other tools, each by its physical answer."""

import mujoco
import numpy as np
import pytest
from helpers import driven, mjcf_env

from sim2real.domain import Range, Space, Uniform
from sim2real.policies import Network
from sim2real.simulators import simulator_for

IDLE = '<body pos="9 9 9"><joint name="idle" axis="0 0 1"/><geom size=".1"/></body>'


def world(bodies, option="", actuator='<motor joint="idle" ctrlrange="-1 1"/>', **changes):
    xml = f"<worldbody>{bodies}{IDLE}</worldbody><actuator>{actuator}</actuator>"
    return mjcf_env(f"<mujoco><option {option}/>{xml}</mujoco>", **changes)


FLOOR = '<geom name="floor" type="plane" size="5 5 .1"/>'
BALL = '<body name="ball" pos="0 0 {z}"><freejoint name="ball"/><geom size="{r}"/></body>'
BOX = """<body pos="0 0 .05"><freejoint name="box"/>
    <geom name="box" type="box" size=".2 .2 .05" {}/></body>"""


def test_inertia_follows_mass():
    env = world("""<body name="rod"><joint name="hinge" axis="0 1 0"/>
        <geom type="cylinder" fromto="0 0 0 0 0 -1" size=".001"/></body>""")
    (angle,) = driven(env, {"body.rod.mass_factor": 2}, 2500, hinge_pos=0.01)["hinge_pos"]
    crossings = np.flatnonzero(np.diff(np.sign(angle))) * 0.002
    assert 2 * np.diff(crossings).mean() == pytest.approx(1.638, abs=0.003)


def test_derived_constants_follow_mass():
    env = world(FLOOR + BALL.format(z=0.1, r=0.1))
    height = driven(env, {"body.ball.mass_factor": 10}, 500)["ball_z"][0, -1]
    assert 0.1 - height == pytest.approx(0.367e-3, abs=2e-6)


def test_a_new_mass_keeps_the_pose():
    env = world(FLOOR + BALL.format(z=0.1, r=0.1), 'gravity="0 0 0"')
    assert driven(env, {"body.ball.mass": 7}, ball_z=2)["ball_z"] == pytest.approx(2)


def test_hidden_friction_is_told_and_the_remedies_work():
    def slide(env, name):
        told = env.physics.cautions(env, Space([Range(name, 0.2, 0.9)]))
        return driven(env, {name: 0.2}, 500, box_vx=1)["box_x"][0, -1], told

    plain, first = world(FLOOR + BOX.format("")), world(FLOOR + BOX.format('priority="1"'))
    distance, (warning,) = slide(plain, "geom.box.friction")
    assert distance < 0.06
    assert "geom.box.friction has no effect on contacts with floor" in warning
    for env, name in [(plain, "geom.*.friction"), (first, "geom.box.friction")]:
        assert slide(env, name) == (pytest.approx(0.254, abs=0.002), [])
    assert "no effect" in slide(first, "geom.floor.friction")[1][0]


def test_bounds_follow_size():
    slab = '<geom name="slab" type="box" size=".02 .02 .02"/>'
    env = world(slab + BALL.format(z=0.2, r=0.03))
    wide = {"geom.slab.size": 0.25, "geom.slab.size_1": 0.25}
    assert driven(env, wide, 1000, ball_x=0.15)["ball_z"][0, -1] == pytest.approx(0.0496, abs=1e-4)


def test_the_centre_of_mass_moves():
    env = world("""<body name="b"><joint name="hinge" axis="0 1 0"/>
        <inertial pos="0 0 0" mass="1" diaginertia=".01 .01 .01"/></body>""")
    speed = driven(env, {"body.b.com_x": 0.1}, 1)["hinge_vel"][0, 1]
    assert speed / 0.002 == pytest.approx(49.05)


@pytest.mark.parametrize("values", [{"actuator.idle.kp": 20}, {"actuator.idle.gain": 2}])
def test_a_stiffer_servo_settles_at_its_target(values):
    servo = '<position joint="idle" kp="10" kv="1" ctrlrange="-1 1"/>'
    env = world("", 'gravity="0 0 0"', servo)
    assert driven(env, values, 1000, 0.5)["idle_pos"][0, -1] == pytest.approx(0.5, abs=1e-4)


def test_a_divergence_fails_alone_and_silently(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    env = world(FLOOR + BALL.format(z=1, r=0.1), reward=lambda s: s.ball_z)
    simulator, policy, starts = simulator_for(env), Network.zeros(env), env.draw_starts(8, 0)
    calm = simulator.rollout(policy, env.domains(n=8), starts=starts)
    starts[3, [state.name for state in env.states].index("ball_vx")] = 1e12
    wild = simulator.rollout(policy, env.domains(n=8), starts=starts)
    assert wild.failed.tolist() == wild.diverged.tolist() == [i == 3 for i in range(8)]
    assert simulator.diverged == 1
    assert np.delete(wild.returns, 3).tolist() == np.delete(calm.returns, 3).tolist()
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")
    assert mujoco.MjLogConfig.get().logto_file


def test_draws_do_not_pile_up():
    cart = """<body name="b"><joint name="x" type="slide" axis="1 0 0"/>
        <geom size=".1" mass="1"/></body>"""
    env = world(cart, actuator='<motor joint="x" ctrlrange="-1 1"/>')
    heavy = env.domains({"body.b.mass_factor": 2})
    stepper, masses = simulator_for(env).start(heavy), []
    for domain in (heavy, heavy, heavy, env.domains()):
        stepper.reset(np.array([0]), domain, 0)
        speed = stepper.step(np.ones((1, 1))).observation[0, env.observations.index("x_vel")]
        masses.append(0.002 / speed)
    assert masses == pytest.approx([2, 2, 2, 1])


def test_one_draw_for_a_whole_surface():
    tile = '<geom name="tile{0}" type="box" size=".5 1 .1" pos="{0} 0 -.1" priority="1"/>'
    env = world("".join(map(tile.format, range(14))) + BOX.format(""))
    space = Space([Range("geom.tile*.friction", 0.2, 0.6)])
    draws = space.named(Uniform(space).sample(3, 0))
    first, last = (driven(env, draws, 400, box_x=x, box_vx=1)["box_x"][:, -1] - x for x in (0, 13))
    assert first == pytest.approx(last, abs=1e-6)
    assert first == pytest.approx(1 / (2 * 9.81 * draws["geom.tile*.friction"]), rel=0.03)
