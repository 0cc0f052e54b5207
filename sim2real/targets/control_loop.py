"""One episode of a policy on a robot, or on something that behaves like one."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import isfinite
from typing import Protocol

import numpy as np

from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.env import signal_path as path
from sim2real.episodes import Episode, Outcome
from sim2real.errors import InputError
from sim2real.policies import Policy


class Device(Protocol):
    """Readings are the measured states, in the env's order."""

    def reset(self) -> Sequence[float]: ...

    def step(self, commands: Mapping[str, float], inputs: Mapping[str, float]) -> Array:
        """Hold the commands for one control step. One row for each reading taken meanwhile."""


def run_episode(env: Env, device: Device, policy: Policy, inputs: Array, lag: float) -> Episode:
    """Signals, rewards and failure follow from the readings just as they do in the simulator.

    `lag` is that of the velocity filter.
    """
    measured, graphs = [state.name for state in env.measured], env.graphs
    goals = [dict(zip([each.name for each in env.inputs], row, strict=True)) for row in inputs]
    commands = {action.name: np.float64(action.initial) for action in env.actions}
    signals = dict(zip(measured, np.asarray(device.reset(), float), strict=True))
    signals |= dict.fromkeys(env.derived, np.float64(0))
    rows: list[dict[str, np.float64]] = []
    outcome: Outcome = "complete"
    policy.reset()
    with np.errstate(all="ignore"):  # a value that is not finite ends the episode below
        for goal in goals[: env.steps]:
            observation = graphs["observation"](signals | goal | commands)
            commands = _commands(env, policy(np.array(list(observation.values()))), commands)
            if not isfinite(sum(commands.values())):
                outcome = "diverged"
                break
            after = _signals(env, signals, device.step(commands, goal), lag)
            visible = after | goal | commands
            reward = graphs["reward"](visible)["reward"]
            if not sum(map(abs, [reward, *after.values()])) < path.RUNAWAY:
                outcome = "diverged"
                break
            rows.append(signals | goal | commands | {"reward": reward})
            signals = after
            if graphs["failure"](visible)["failure"]:
                outcome = "failed"
                break
        rows.append(signals | goals[len(rows)] | dict.fromkeys([*commands, "reward"], np.nan))  # type: ignore[arg-type]
        return _episode(
            env, {name: np.array([row[name] for row in rows]) for name in rows[0]}, outcome
        )


def _commands(
    env: Env, request: Array, previous: Mapping[str, np.float64]
) -> dict[str, np.float64]:
    if np.shape(request) != (len(env.actions),):
        raise InputError(
            f"the policy must give one value each for {list(previous)}, "
            f"but its action has the shape {np.shape(request)}."
        )
    pairs = zip(env.actions, np.asarray(request, float), strict=True)
    return {a.name: a.command(value, previous[a.name], env.dt) for a, value in pairs}


def _signals(
    env: Env, before: Mapping[str, np.float64], readings: Array, lag: float
) -> dict[str, np.float64]:
    series = dict(zip([state.name for state in env.measured], readings.T, strict=True))
    signals = {name: values[-1] for name, values in series.items()}
    dt = env.dt / len(readings)
    for rate, name in env.derived.items():
        velocity = before[rate]
        for earlier, later in pairwise([float(before[name]), *series[name].tolist()]):
            velocity = path.filtered(velocity, later - earlier, lag, dt)
        signals[rate] = velocity
    return signals


def _episode(env: Env, columns: dict[str, Array], outcome: Outcome) -> Episode:
    steps = len(columns["reward"]) - 1
    unreached = env.steps - steps - (outcome == "diverged")
    score = float(columns["reward"][:-1].sum() + env.failure_reward * unreached)
    success = None
    if "success" in env.graphs:
        # Like the reward, it sees a step's inputs and commands with the signals that they led to.
        after = {n: c[1:] if n in env.signals else c[:-1] for n, c in columns.items()}
        held = np.broadcast_to(env.graphs["success"](after)["success"], steps)
        success = outcome == "complete" and bool(
            held[-max(1, round(env.success_hold * env.rate)) :].all()
        )
    return Episode(
        score, outcome, success, {"time": np.arange(steps + 1, dtype=float) * env.dt, **columns}
    )
