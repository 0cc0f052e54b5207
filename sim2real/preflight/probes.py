"""Short simulations that tell whether a study is worth running."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from sim2real.domain import Space
from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.env.rules import Rules
from sim2real.env.truth import TRUE
from sim2real.errors import InputError
from sim2real.graph import Graph
from sim2real.policies import Formula, Policy
from sim2real.policies.chirp import chirp, random_steps
from sim2real.simulators import Simulator
from sim2real.targets import HeldOut, play
from sim2real.targets.control_loop import after_steps, at_rest
from sim2real.targets.plants import own_plant

SECONDS = 2.0
"""An effect is measured over so long. Much later, chaos would make any effect look large."""

STARTS = 4
CHECKED_STARTS = 100
MOST_CORNERS = 128

DEAD = 1e-3
"""A parameter with a smaller effect than this counts as dead."""


class Effect(TypedDict):
    """How much one parameter matters."""

    effect: float | None
    """The RMS change in the signal that changes most, in its own deviations, from `low` to `high`.
    None if the simulations diverged."""
    low: float
    """The range's low end."""
    high: float
    """Its high end."""
    unit: str
    """Their unit."""


class RangeCheck(TypedDict):
    """What short simulations say about the ranges."""

    parameters: dict[str, Effect]
    """By name."""
    corners: dict[str, int]
    """How many corners of the ranges were `tried`, and in how many a simulation `diverged`."""
    warnings: list[str]
    """A sentence for each trouble."""


def check_start(env: Env) -> None:
    """Refuse an env whose nominal robot can start beyond a state limit, sensor errors aside."""
    if not env.rules.limits:
        return
    plant, names = own_plant(env, env.nominal), [state.name for state in env.states]
    for row in env.draw_starts(CHECKED_STARTS, 0).tolist():
        state = dict(zip(names, row, strict=True))
        state |= taken if isinstance(taken := plant.reset(dict(state)), Mapping) else {}
        signals = at_rest(env, [state[each.name] for each in env.measured])
        if name := env.rules.first_beyond(signals):
            low, high = env.rules.limits[name]
            raise InputError(
                f"an episode can start at {name} = {signals[name]:.4g}, beyond its limits of "
                f"{low:g} to {high:g}, and would fail at once. Move the start within them, or "
                "widen them in the env's Hardware or under [safety] limits."
            )


def early_end_caution(env: Env) -> str | None:
    """A warning if leaving a state limit earns more than the nominal robot does near its start."""
    if not env.rules.limits:
        return None
    brief = Rules(env.rules.walls).imposed_on(env.without_twin())
    vars(brief).update(steps=min(env.steps, 25))
    episodes = (play(HeldOut(), brief, random_steps(brief, 0.3, k), k, k) for k in range(3))
    rewards = np.concatenate([episode.columns["reward"][:-1] for episode in episodes])
    if not len(rewards) or rewards.mean() >= env.failure_reward:
        return None
    return (
        f"Near the start a step earns about {rewards.mean():.2g}, and each step after a state "
        f"limit has ended the episode earns {env.failure_reward:g}. So a learner may drive into "
        "the limits on purpose. Set the env's failure_reward below its rewards."
    )


def check_task(env: Env) -> None:
    """Refuse a reward or an observation that is not finite in each of a few brief episodes."""
    brief = Rules().imposed_on(env.without_twin())
    silent = {"reward": Graph((("constant", 0.0),), {"reward": 0})}
    steps = min(env.steps, 25)
    vars(brief).update(graphs={**env.graphs, **silent}, truths=env.truths, steps=steps)
    nominal, faults = HeldOut(), []
    for seed in range(3):
        columns = play(nominal, brief, random_steps(brief, 0.3, seed), seed, seed).columns
        rows = len(columns["time"]) - 1
        after = {TRUE + name: np.full(rows, env.nominal[name]) for name in env.nominal}
        after |= after_steps(env, columns)
        with np.errstate(all="ignore"):
            entries = env.graphs["observation"](after)
            values = {"reward": env.graphs["reward"](after)["reward"]}
            values |= {f"observation {k}": entries[k] for k in entries}
        faults.append(
            {name: ~np.isfinite(x) for name, x in values.items() if not np.isfinite(x).all()}
        )
    for name in (name for name in faults[0] if all(name in each for each in faults)):
        row = int(np.argmax(faults[-1][name]))
        graph = env.graphs[name.split()[0]]
        read = [f"{signal} = {after[signal][row]:.3g}" for signal in graph.reads]
        raise InputError(
            f"the env's {name} is NaN or infinite on the nominal robot, at step {row + 1} with "
            f"{', '.join(read[:12]) or 'no signal read'}. Look for a sqrt or log of a negative "
            "number, or a division by zero."
        )


def check_ranges(simulator: Simulator, space: Space) -> RangeCheck:
    """Probe each parameter's effect, and the corners of the ranges."""
    warnings, parameters = simulator.env.physics.cautions(simulator.env, space), {}
    warnings += filter(None, [early_end_caution(simulator.env)])
    for each, effect in zip(space, effects(simulator, space), strict=True):
        size = None if np.isnan(effect) else float(effect)
        parameters[each.name] = Effect(effect=size, low=each.low, high=each.high, unit=each.unit)
        if effect < DEAD:
            warnings.append(
                f"{each.name} is dead: over its range, it has no effect on any signal in these "
                "trials. Take it out or widen its range, unless it acts only in motions that they "
                "do not reach."
            )
    unit, diverged = corners(simulator, space)
    if diverged.any():
        warnings.append(
            f"The simulation is unstable: it diverged in {diverged.sum()} of {len(unit)} corners "
            f"of the ranges{_common_ends(space, unit[diverged], len(unit))}. Narrow the ranges, or "
            "raise the env's substeps."
        )
    counts = {"tried": len(unit), "diverged": int(diverged.sum())}
    return {"parameters": parameters, "corners": counts, "warnings": warnings}


def effects(simulator: Simulator, space: Space) -> Array:
    """For each range, the RMS change in the signal that changes most, from one end to the other.

    That is in deviations of the signal. The other parameters stay at their centres.
    """
    env, size = simulator.env, len(space)
    unit = np.full((2, size, size), 0.5)
    unit[:, np.eye(size, dtype=bool)] = [[0], [1]]
    domains = env.domains(space.named(space.from_unit(unit.reshape(-1, size))))
    # Each simulation draws noise of its own, which would pass for the effect of any parameter.
    noisy = [*(each.name for each in env.actions), *(each.name for each in env.measured)]
    noises = [env.columns[f"{name}_noise"] for name in noisy]
    noises += [env.columns[push.parameter] for push in env.pushes]
    low, high = np.split(domains, 2)
    domains[:, noises] *= np.tile(low[:, noises] != high[:, noises], (2, 1))

    def repeated(rows: Array) -> Array:
        return np.concatenate([rows] * len(domains))

    steps, traces = min(env.steps, max(20, round(SECONDS * env.rate))), []
    # A task that reads the true state can tell apart what no reading does, such as a wrong zero.
    watched = [f"signal/{name}" for name in env.signals] + ["reward"] * bool(env.truths)
    for seed, policy in enumerate(_stimuli(env)):
        trace = simulator.rollout(
            policy,
            np.repeat(domains, STARTS, axis=0),
            seed,
            steps=steps,
            starts=repeated(env.draw_starts(STARTS, seed)),
            inputs=repeated(env.draw_inputs(STARTS, seed)),
            record=True,
        ).trace
        traces.append([trace[name].reshape(2, size, -1) for name in watched])
    signals = np.ma.masked_invalid(np.concatenate(traces, axis=-1))  # (signals, end, range, time)
    change = np.ma.sqrt(((signals[:, 1] - signals[:, 0]) ** 2).mean(axis=-1))
    spread = signals.reshape(len(signals), -1).std(axis=1)[:, None]
    return (change / np.ma.maximum(spread, 1e-6)).max(axis=0).filled(np.nan)


def corners(simulator: Simulator, space: Space) -> tuple[Array, NDArray[np.bool_]]:
    """Corners of the unit cube, all or a random few, and whether a simulation diverged in each."""
    env, size = simulator.env, len(space)
    if 2**size <= MOST_CORNERS:
        unit = np.array(list(product([0.0, 1.0], repeat=size)))
    else:
        unit = np.random.default_rng(0).integers(2, size=(MOST_CORNERS, size)).astype(float)
        unit[:2] = [[0], [1]]
    domains, steps = env.domains(space.named(space.from_unit(unit))), min(env.steps, 1000)
    runs = [simulator.rollout(policy, domains, steps=steps) for policy in _stimuli(env)]
    return unit, np.any([run.diverged for run in runs], axis=0)


def _stimuli(env: Env) -> Iterator[Policy]:
    yield from (chirp(env, 0.2, 0), random_steps(env, 0.3, 0), random_steps(env, 1.0, 1))
    yield from (Formula.of(env, name) for name in env.controllers)


def _common_ends(space: Space, bad: Array, tried: int) -> str:
    """A phrase that names the ends which every diverged corner has."""
    ends = [
        f"{each.name} = {each.high if column[0] else each.low:g}"
        for each, column in zip(space, bad.T, strict=True)
        if len(bad) < tried and (column == column[0]).all()
    ]
    return f", always with {' and '.join(ends[:5])}" if ends else ""
