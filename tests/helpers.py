"""Small envs and stand-ins that several test files share."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from sim2real import Action, Env, Mjcf, Parameter, State
from sim2real.policies import Network
from sim2real.simulators import simulator_for
from sim2real.targets import HeldOut

FIXTURES = Path(__file__).parent / "fixtures"
REACH = FIXTURES / "reach"
LAG = FIXTURES / "lag"


def integrator(**changes):
    """x' = gain * u at 1 Hz, so that each step's change in x is the action that was applied."""
    fields = {
        "parameters": [Parameter("gain", 1.0)],
        "states": [State("x")],
        "actions": [Action("u", -10, 10, safe=0.0)],
        "rate": 1,
        "steps": 4,
        "dynamics": lambda s, p: p.gain * s.u,
        "reward": lambda s: s.x,
    }
    return Env(**fields | changes)


def linear(env, weights):
    return replace(Network.zeros(env), weights=np.array(weights, float))


def result(run):
    """Everything in a run that must not depend on how it came about."""
    summary = {key: value for key, value in run.summary.items() if key not in ("run", "seconds")}
    scores = {name: episode.score for name, episode in run.episodes.items()}
    return summary, scores, run.policy.weights.tolist()


class Script:
    """A policy that plays given actions, one per step."""

    def __init__(self, actions):
        self.actions = actions

    def reset(self):
        self.rest = iter(self.actions)

    def __call__(self, observation):
        return np.full((*np.shape(observation)[:-1], 1), next(self.rest), float)


class Counting:
    """The twin, noting each finished episode, and raising `error` in place of episode `stop_at`."""

    def __init__(self, stop_at=None, error=KeyboardInterrupt):
        self.seeds, self.inputs, self.stop_at, self.error = [], [], stop_at, error

    def episode(self, env, policy, inputs, seed):
        if len(self.seeds) == self.stop_at:
            raise self.error
        self.seeds.append(seed)
        self.inputs.append(inputs)
        return HeldOut().episode(env, policy, inputs, seed)


def mjcf_env(xml, model=None, **changes):
    """An env around a model, one control step to a step of MuJoCo's default 2 ms."""
    fields = {"rate": 500, "steps": 100, "reward": lambda s: 0}
    return Env(dynamics=Mjcf(xml, **model or {}), **fields | changes)


def driven(env, values=None, steps=100, command=0.0, **start):
    """The true states by name, as (domains, steps + 1), under one held command."""
    names = [state.name for state in env.states]
    starts = env.draw_starts(1, 0)
    for name, value in start.items():
        starts[0, names.index(name)] = value
    commands = np.full((1, steps, len(env.actions)), command)
    states = simulator_for(env, 1).replay(env.domains(values), starts, commands)[:, 0]
    return dict(zip(names, np.moveaxis(states, -1, 0), strict=True))
