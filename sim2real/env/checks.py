"""Checks of an env's declaration, made before any function is traced. Each raises `InputError`."""

from math import isclose

from sim2real.domain import Parameter
from sim2real.domain.parameter import check_numbers
from sim2real.env.declarations import Action, Input, State
from sim2real.env.memory import Memory
from sim2real.env.pushes import Push
from sim2real.env.schema import EnvSchema
from sim2real.errors import require, unknown

MAX_STEPS = 1_000_000
MAX_SUBSTEPS = 1_000


def check_kinds(env: EnvSchema) -> None:
    """Each list must hold the right kind of declaration."""
    kinds = {"parameters": Parameter, "states": State, "actions": Action, "inputs": Input}
    for key, kind in (kinds | {"memory": Memory, "pushes": Push}).items():
        parts = getattr(env, key)
        listed = isinstance(parts, list | tuple) and all(isinstance(p, kind) for p in parts)
        require(listed, f"{key} must be a list of {kind.__name__}(...).")


def check_names(env: EnvSchema) -> None:
    """Names must be unique, and each `rate_of` must name another state."""
    require(env.states and env.actions, "an env needs at least one state and one action.")
    names = ["time", "reward", *(each.name for each in env.all_parameters)]
    names += [*(state.name for state in env.states), *env.drives, *(m.name for m in env.memory)]
    for name in names:
        require(isinstance(name, str) and name, f"{name!r} cannot be a name. Use some text.")
        require(
            names.count(name) == 1,
            f"the name {name!r} is taken twice. Rename one; the library itself takes time, "
            "reward, action_delay, velocity_filter, <name>_noise and <name>_resolution.",
        )
    states = [state.name for state in env.states]
    for push in env.pushes:
        require(push.state in states, f"in pushes: {unknown('state', push.state, states)}")
    rates = [state.rate_of for state in env.states if state.rate_of]
    for state in env.states:
        others = [other.name for other in env.states if other is not state]
        if of := state.rate_of:
            require(of in others, f"rate_of of {state.name}: {unknown('state', of, others)}")
            require(rates.count(of) == 1, f"two states are the rate of {of}. Keep one.")


def check_timing(env: EnvSchema) -> None:
    """The rates and counts of steps must be in range."""
    check_numbers("the env", {"rate": env.rate})
    check_numbers("the env", {"sensor_rate": env.sensor_rate}, optional=True)
    require(env.rate > 0, "rate must be above 0 Hz.")
    counts = [("steps", env.steps, MAX_STEPS), ("substeps", env.substeps, MAX_SUBSTEPS)]
    for key, value, most in counts:
        whole = isinstance(value, int) and 1 <= value <= most
        require(whole, f"{key} must be a whole number from 1 to {most:,}, not {value!r}.")
    readings = env.readings_per_step
    require(
        1 <= readings <= 100 and isclose(readings * env.rate, env.sensor_rate or env.rate),
        f"sensor_rate must be 1 to 100 whole times the rate of {env.rate:g} Hz.",
    )


def check_substeps(env: EnvSchema) -> None:
    """Readings and integration steps must line up."""
    readings = env.readings_per_step
    require(
        readings % env.substeps == 0 or env.substeps % readings == 0,
        f"substeps must divide the {readings} readings per step, or be a multiple of them.",
    )
