"""Closed-loop MuJoCo rollouts with randomized parameters, against bare physics and a plain loop.

Each pair is timed in turn several times, and the median ratio counts.
"""

import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np
import torch
from kernel import INTEGRATORS, loop_rate
from machine import describe
from mujoco.batch import Batch

from sim2real import Action, Env, Mjcf, load_env
from sim2real.domain.space import Array
from sim2real.env import Names
from sim2real.policies import Network
from sim2real.simulators import simulator_for
from sim2real.threads import available, serial_algebra

REPEATS = 7
SUFFIXES = {"angle": "pos", "velocity": "vel"}
RNG = np.random.default_rng(0)


def gentle(env: Env, hidden: list[int]) -> Network:
    blank = Network.zeros(env, hidden)
    return replace(blank, weights=RNG.normal(0, 0.02, len(blank.weights)))


def drawn(env: Env, n: int, *names: str) -> Array:
    return env.domains({f"{name}_factor": RNG.uniform(0.8, 1.2, n) for name in names})


def rollout_rate(env: Env, policy: Network, domains: Array, steps: int) -> float:
    simulator, start = simulator_for(env), time.perf_counter()
    with serial_algebra():
        simulator.rollout(policy, domains, steps=steps)
    return simulator.simulated_steps / (time.perf_counter() - start)


def compare(name: str, ours: Callable[[], float], theirs: Callable[[], float]) -> None:
    rates = np.array([[ours(), theirs()] for _ in range(REPEATS)])
    (a, b), ratios = np.median(rates, axis=0), rates[:, 0] / rates[:, 1]
    print(
        f"{name}: {a:,.0f} against {b:,.0f} control steps/s; ratio {np.median(ratios):.2f} "
        f"({ratios.min():.2f} to {ratios.max():.2f})",
        flush=True,
    )


def bare_rate(env: Env, policy: Network, domains: Array, steps: int) -> Callable[[], float]:
    """A batch of the nominal model, with the starts and commands of the rollouts."""
    assert isinstance(env.dynamics, Mjcf)
    model, n = env.dynamics.model, len(domains)
    trace = simulator_for(env).rollout(policy, domains, steps=steps, record=True).trace
    commands = np.nan_to_num([trace[f"command/{a.name}"][:, 1:] for a in env.actions]).T

    def rate() -> float:
        batch = Batch(model, n, available())
        batch.qpos, batch.qvel = np.split(env.draw_starts(n, 0), 2, axis=1)
        start = time.perf_counter()
        for batch.ctrl in commands:
            batch.step(nstep=env.substeps)
        return n * steps / (time.perf_counter() - start)

    return rate


def hopper(n: int) -> None:
    env = load_env("hopper")
    domains = drawn(env, n, "body.*.mass", "geom.*.friction", "joint.*.damping")
    job = env, gentle(env, [64, 64]), domains, 60
    name = f"hopper, {n} simulations, against Batch.step"
    compare(name, partial(rollout_rate, *job), bare_rate(*job))


def furuta(integrator: str, n: int = 4096) -> None:
    """The twin's model with the env's task, at one MuJoCo step per control step."""
    qube = load_env("furuta")
    assert qube.twin and qube.twin.plant
    plant: Any = qube.twin.plant(qube.nominal)
    plant.model.opt.timestep, plant.model.opt.integrator = qube.dt, INTEGRATORS.index(integrator)
    with tempfile.TemporaryDirectory() as folder:
        mujoco.mj_saveLastXML(f"{folder}/qube.xml", plant.model)
        xml = Path(folder, "qube.xml").read_text()
    renamed = {f"{j}_{a}": f"{j}_{b}" for j in ("arm", "pole") for a, b in SUFFIXES.items()}

    def ported(task: Any) -> Callable[[Names], object]:
        return lambda s: task(
            SimpleNamespace(voltage=s.motor, **{a: s[b] for a, b in renamed.items()})
        )

    env = Env(
        observation=ported(qube.observation),
        reward=ported(qube.reward),
        failure=ported(qube.failure),
        dynamics=Mjcf(xml, jitter=0.02),
        actions=[Action("motor", -4.5, 4.5, safe=0.0)],
        rate=qube.rate,
        steps=qube.steps,
    )
    job = env, gentle(env, [8]), drawn(env, n, "body.*.mass", "actuator.motor.gain"), 150
    ours, loop = partial(rollout_rate, *job), partial(loop_rate, 1, 8_000, integrator)
    compare(f"furuta, {integrator}, against a loop of MuJoCo and torch", ours, loop)
    compare(f"furuta, {integrator}, against Batch.step", ours, bare_rate(*job))


if __name__ == "__main__":
    print(describe())
    torch.set_num_threads(1)
    for lanes in (64, 512):
        hopper(lanes)
    for scheme in INTEGRATORS:
        furuta(scheme)
