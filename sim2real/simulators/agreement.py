"""How closely a kernel follows MuJoCo, and which left-out contacts explain a difference."""

from collections import Counter
from copy import copy
from math import ceil
from typing import Any, NamedTuple, cast

import numpy as np

from sim2real.domain.space import Array
from sim2real.env import Env, Mjcf
from sim2real.env.definition import engine_values
from sim2real.env.mjcf.model import names, quiet
from sim2real.policies import Policy
from sim2real.simulators.compiled.rigid.pairs import is_compiled
from sim2real.simulators.protocol import Simulator
from sim2real.simulators.stepped.simulator import SteppedSimulator

WINDOW = 0.5
"""Seconds. Both engines start each window from MuJoCo's state, so chaos has no time to grow."""

TOLERANCE = 5e-3
"""A window is apart when a joint position is off by more than this, in rad or m."""

SENSOR_SHARE = 0.1
"""It is apart too when a measured sensor is off by this share of its largest value, on average."""

MOST_APART = 1 / 3
"""The share of windows that may be apart, since an impact can magnify any rounding."""

MOST_POSES = 200
"""So many poses of a window are searched for contacts."""


class Motion(NamedTuple):
    """The same commands on both engines. The states are (windows, rows, states), NaN once over."""

    domain: Array
    mujoco: Array
    kernel: Array


class Agreement(NamedTuple):
    """The result of comparing a kernel with MuJoCo."""

    error: float | None
    """The median over windows of the largest error of a joint position, if that is finite."""
    objection: str | None
    """Why the kernel is not accurate enough, as a phrase, or None."""


def compare(
    env: Env, motions: list[Motion], most_apart: float = MOST_APART, most_touching: float = 0.0
) -> Agreement:
    """Compare the engines on `motions`, and object if they differ too often.

    `most_apart` is the share of windows that may be apart. `most_touching` is the share of motions
    that may be apart while geoms touch whose contact the kernel leaves out: by default none, since
    rounding cannot explain that.
    """
    mjcf, states = cast(Mjcf, env.physics), [state.name for state in env.states]
    channels = [mjcf.channels[name] for name in states if name in mjcf.channels]
    joints = [states.index(channel.name) for channel in channels if channel.field == "qpos"]
    outputs = [states.index(channel.name) for channel in channels if channel.stage]
    errors, touched = [], 0
    worst: Counter[str] = Counter()
    pairs: Counter[str] = Counter()
    for domain, reference, found in motions:
        known = np.isfinite(reference)
        gaps = np.where(known, np.nan_to_num(abs(found - reference), nan=1e30, posinf=1e30), 0.0)
        drift = gaps[..., joints].max(axis=1)
        errors += drift[known[:, 1:].any(axis=(1, 2))].max(axis=1).tolist()
        # An impact may fall a step earlier or later, so a sensor is judged by its mean error.
        size = np.where(known, abs(reference), 0.0)[..., outputs].max(axis=(0, 1))
        misread = gaps[..., outputs].mean(axis=1) / np.maximum(SENSOR_SHARE * size, TOLERANCE)
        excess = np.hstack([drift / TOLERANCE, misread])
        apart = excess.max(axis=1) > 1
        worst.update(states[[*joints, *outputs][k]] for k in excess[apart].argmax(axis=1))
        if apart.any():
            touching = _left_out_contacts(env, mjcf, domain, reference[apart][..., joints])
            pairs.update(sorted(touching))
            touched += bool(touching)
    median, objection = float(np.median(errors or [1e30])), None
    if touched > most_touching * len(motions):
        objection = (
            f"in {touched} of {len(motions)} motions, contacts matter that the kernel leaves out: "
            + ", ".join(pair for pair, _ in pairs.most_common(3))
        )
    elif worst.total() > most_apart * len(errors):
        objection = (
            f"the kernel parts from MuJoCo in {worst.total()} of {len(errors)} comparisons, most "
            f"often in {worst.most_common(1)[0][0]}"
        )
    return Agreement(median if median < 1e12 else None, objection)


def motions_under(
    kernel: Simulator, policy: Policy, domains: Array, seconds: float, seed: int = 0
) -> list[Motion]:
    """A motion of at most `seconds` in each of the (n, parameters) `domains`.

    MuJoCo runs the policy, and the kernel replays its commands by windows.
    """
    env, domains = kernel.env, domains.copy()
    # A trace holds neither pushes nor the noise on the commands, so no replay could repeat them.
    domains[:, [env.columns[push.parameter] for push in env.pushes]] = 0
    domains[:, [env.columns[f"{action.name}_noise"] for action in env.actions]] = 0
    steps = min(env.steps, ceil(seconds * env.rate))
    trace = SteppedSimulator(env, 1).rollout(policy, domains, seed, steps=steps, record=True).trace

    def table(kind: str, parts: tuple[str, ...]) -> Array:
        columns = [trace[f"{kind}/{name}"] for name in parts]
        return np.reshape(columns, (len(parts), len(domains), steps + 1)).transpose(1, 2, 0)

    states = table("state", tuple(state.name for state in env.states))
    actions = len(env.actions)
    commands, inputs = table("command", env.drives[:actions]), table("input", env.drives[actions:])
    length, motions = min(steps, ceil(WINDOW * env.rate)), []
    firsts = np.minimum(np.arange(0, steps, length), steps - length)
    for k, domain in enumerate(domains):
        rows = firsts[np.isfinite(states[k, firsts]).all(axis=1), None] + np.arange(length + 1)
        delay = ceil(domain[env.columns["action_delay"]] * env.rate)
        # A trace's row has the command that led to it, and the inputs for the step after it.
        sent, earlier = np.nan_to_num(commands[k]), rows[:, :1] + np.arange(-delay - 1, 1)
        if len(rows):
            options = {"before": sent[earlier.clip(0)], "inputs": np.nan_to_num(inputs[k, rows])}
            found = kernel.replay(domain, states[k, rows[:, 0]], sent[rows[:, 1:]], **options)
            motions.append(Motion(domain, states[k, rows], found[0]))
    return motions


def describe_pair(model: Any, first: int, second: int) -> str:
    """Two geoms by name. One that has none goes by its body's."""
    geoms, bodies = names(model, "geom"), names(model, "body")
    owners = [int(model.geom_bodyid[geom]) for geom in (first, second)]
    return " with ".join(
        bodies[body] if body and not model.geom(geom).name else geoms[geom]
        for geom, body in zip((first, second), owners, strict=True)
    )


def _left_out_contacts(env: Env, mjcf: Mjcf, domain: Array, poses: Array) -> set[str]:
    """The pairs that touch in these (windows, rows, qpos) `poses`, and that no kernel has."""
    import mujoco
    from mujoco.batch import Batch

    batch, found = Batch(mjcf.model, 1, 1), set()
    with quiet():
        mjcf.editor.write(batch, np.arange(1), engine_values(env, domain[None]))
        model = batch.get_model(0, copy(mjcf.model))
        data = mujoco.MjData(model)
        mujoco.mj_resetDataKeyframe(model, data, mjcf.keyframe)
        for pose in np.concatenate(poses[:, :: ceil(poses.shape[1] / MOST_POSES)]):
            if np.isfinite(pose).all():
                data.qpos[:] = pose
                mujoco.mj_kinematics(model, data)
                mujoco.mj_collision(model, data)
                found |= set(map(tuple, data.contact.geom[data.contact.exclude == 0].tolist()))
    return {describe_pair(model, *pair) for pair in found if not is_compiled(model, *pair)}
