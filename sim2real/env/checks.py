"""What makes an env's declaration unusable, before any of its functions is traced."""

from __future__ import annotations

from math import isclose
from typing import TYPE_CHECKING

from sim2real.domain import Parameter
from sim2real.domain.parameter import check_numbers
from sim2real.env.declarations import Action, Input, State
from sim2real.errors import require, unknown

if TYPE_CHECKING:
    from sim2real.env.definition import Env

MAX_STEPS = 1_000_000
MAX_SUBSTEPS = 1_000


def check_kinds(env: Env) -> None:
    kinds = {"parameters": Parameter, "states": State, "actions": Action, "inputs": Input}
    for key, kind in kinds.items():
        parts = getattr(env, key)
        listed = isinstance(parts, list | tuple) and all(isinstance(p, kind) for p in parts)
        require(listed, f"{key} must be a list of {kind.__name__}(...).")


def check_names(env: Env) -> None:
    require(env.states and env.actions, "an env needs at least one state and one action.")
    parts: list[Parameter | State | Action | Input] = [
        *env.all_parameters,
        *env.states,
        *env.actions,
        *env.inputs,
    ]
    names = ["time", "reward", *(part.name for part in parts)]
    for name in names:
        require(isinstance(name, str) and name, f"{name!r} cannot be a name. Use some text.")
        require(
            names.count(name) == 1,
            f"the name {name!r} is taken twice. Rename one; the library itself takes time, "
            "reward, action_delay, velocity_filter, <name>_noise and <name>_resolution.",
        )
    rates = [state.rate_of for state in env.states if state.rate_of]
    for state in env.states:
        others = [other.name for other in env.states if other is not state]
        if of := state.rate_of:
            require(of in others, f"rate_of of {state.name}: {unknown('state', of, others)}")
            require(rates.count(of) == 1, f"two states are the rate of {of}. Keep one.")


def check_timing(env: Env) -> None:
    check_numbers(
        "the env",
        {key: getattr(env, key) for key in ("rate", "failure_reward", "success_hold")},
    )
    check_numbers("the env", {"solved": env.solved, "sensor_rate": env.sensor_rate}, optional=True)
    require(env.rate > 0, "rate must be above 0 Hz.")
    for key, most in {"steps": MAX_STEPS, "substeps": MAX_SUBSTEPS}.items():
        value = getattr(env, key)
        whole = isinstance(value, int) and 1 <= value <= most
        require(whole, f"{key} must be a whole number from 1 to {most:,}, not {value!r}.")
    readings = env.readings_per_step
    require(
        1 <= readings <= 100 and isclose(readings * env.rate, env.sensor_rate or env.rate),
        f"sensor_rate must be 1 to 100 whole times the rate of {env.rate:g} Hz.",
    )
    duration = env.steps / env.rate
    require(0 <= env.success_hold <= duration, f"success_hold must be 0 to {duration:g} s.")


def check_substeps(env: Env) -> None:
    readings = env.readings_per_step
    require(
        readings % env.substeps == 0 or env.substeps % readings == 0,
        f"substeps must divide the {readings} readings per step, or be a multiple of them.",
    )
