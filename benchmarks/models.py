"""The envs on which the kernel is set against MuJoCo, with the parameters that are randomized."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np
from machine import ROBOTS

from sim2real import Action, Env, Mjcf, load_env
from sim2real.domain.space import Array
from sim2real.env import Names

KP, KD = 40.0, 1.0
"""The Go2's PD control, in N m/rad and N m s/rad."""

FACTORS = (
    "body.*.mass", "joint.*.damping", "joint.*.armature", "joint.*.frictionloss",
    "actuator.*.gain", "geom.*.friction",
)  # fmt: skip


def furuta() -> Env:
    """The twin's model, with its RK4 at 2 ms, under the task of the Furuta's equations."""
    qube = load_env("furuta")
    assert qube.twin and qube.twin.plant
    plant: Any = qube.twin.plant(qube.nominal)
    with tempfile.TemporaryDirectory() as folder:
        mujoco.mj_saveLastXML(f"{folder}/qube.xml", plant.model)
        xml = Path(folder, "qube.xml").read_text()
    suffixes = {"angle": "pos", "velocity": "vel"}
    renamed = {f"{j}_{a}": f"{j}_{b}" for j in ("arm", "pole") for a, b in suffixes.items()}

    def ported(task: Any) -> Callable[[Names], object]:
        return lambda s: task(
            SimpleNamespace(voltage=s.motor, **{a: s[b] for a, b in renamed.items()})
        )

    return Env(
        observation=ported(qube.observation),
        reward=ported(qube.reward),
        failure=ported(qube.failure),
        dynamics=Mjcf(xml, jitter=0.02),
        actions=[Action("motor", -4.5, 4.5, safe=0.0)],
        rate=qube.rate,
        steps=qube.steps,
    )


def so101() -> Env:
    """The vendor's scene as it is. Servo targets stay within 0.15 rad, clear of the floor."""
    model = Mjcf(ROBOTS / "so101/scene.xml", jitter=0.02)
    return Env(
        dynamics=model,
        actions=[Action(name, -0.15, 0.15, "rad", safe=0.0) for name in model.controls],
        rate=50,
        steps=150,
        reward=lambda s: -((s.gripperframe_z - 0.25) ** 2),
    )


def go2() -> Env:
    """The vendor's scene as it is, standing under a PD `law` whose targets move by 0.15 rad."""
    file = ROBOTS / "go2/scene.xml"
    plain = Mjcf(file, keyframe="home")
    home = {name: plain.start(f"{name}_joint_pos") for name in plain.controls}

    def law(s: Names, _: Names) -> dict[str, Any]:
        return {n: KP * (s[n] - s[f"{n}_joint_pos"]) - KD * s[f"{n}_joint_vel"] for n in home}

    return Env(
        dynamics=Mjcf(file, keyframe="home", law=law),
        actions=[Action(n, x - 0.15, x + 0.15, "rad", safe=x) for n, x in home.items()],
        rate=50,
        steps=150,
        reward=lambda s: -((s.joint0_z - 0.27) ** 2),
    )


def available_envs() -> dict[str, Callable[[], Env]]:
    envs = {"furuta": furuta, "hopper": lambda: load_env("hopper")}
    if not ROBOTS.is_dir():
        print(f"Skipping the SO-101 and the Go2: there is no {ROBOTS}. Set SIM2REAL_ROBOTS.")
        return envs
    return envs | {"so101": so101, "go2": go2}


def randomized(env: Env, n: int, seed: int = 0) -> Array:
    """n domains. Each of the `FACTORS` is drawn for each element, and the delay up to a step."""
    rng, kinds = np.random.default_rng(seed), [factor.split("*") for factor in FACTORS]
    values = {
        name: value * rng.uniform(0.7, 1.3, n)
        for name, value in env.nominal.items()
        if any(name.startswith(kind) and name.endswith(attribute) for kind, attribute in kinds)
    }
    return env.domains(values | {"action_delay": rng.uniform(0, env.dt, n)})
