"""Noticing the logs that no parameter set explains, and trying the usual reasons."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, product
from typing import TypedDict

import numpy as np

from sim2real.domain import Distribution
from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.inference.gauss_newton import multistart_fit
from sim2real.inference.horizon import residuals_of
from sim2real.inference.residuals import ReplayResiduals
from sim2real.inference.windowing import Windowing
from sim2real.logs import Recording
from sim2real.logs.signals import needed_states
from sim2real.runs.summary import LogFit

MOST_SUSPECTS, REFITTED = 64, 3
"""The most changes of sign or unit to try, and how many of the likeliest get a fit of their own."""

REFIT_COST = 10
"""Such a fit takes about as long as trying so many changes."""

MOST_NAMED = 3

_MISTAKEN_UNITS = {"rad": ("deg", "degrees", np.pi / 180), "m": ("mm", "millimetres", 1e-3)}


class Misfit(TypedDict):
    """Whether the best fit explains the recordings."""

    logs: dict[str, LogFit]
    misfit: bool
    advice: str | None
    """If any log is unexplained, a warning that names the likely cause."""


class Suspect(TypedDict):
    """The step `<name>/suspects`: the change of sign or unit that helps most."""

    text: str
    before: float
    after: float
    """The median `_badness` of the logs that it changes, without it and with it."""


def check_misfit(
    residuals: ReplayResiduals,
    fit: Array,
    recordings: Sequence[Recording],
    prior: Distribution,
    options: Windowing,
    step: Callable[[Callable[[int], Suspect]], Suspect],
    progress: Callable[[float, float], object],
) -> Misfit:
    """Which recordings the `fit` explains, and if it fails on any, which sign or unit would not.

    It is a misfit if it fails on most of them, or if such a change explains those that it fails on.
    The search for one goes through `step`, tells its `progress`, and ignores the threshold.
    """
    env, limit = residuals.windows.simulator.env, options.misfit
    ours, nominal = _shares(residuals, fit, len(recordings))
    badness, fitted = _badness(ours, nominal), np.unique(residuals.windows.stretch[:, 2])
    states = badness.argmax(axis=1)
    logs: dict[str, LogFit] = {
        recordings[i].name: {
            "share": float(ours[i].max()),
            "nominal_share": float(nominal[i].max()),
            "misfit": bool(badness[i].max() > limit),
        }
        for i in fitted
    }
    bad = [i for i in np.argsort(-badness.max(axis=1)) if badness[i].max() > limit]
    if not bad:
        return {"logs": logs, "misfit": False, "advice": None}
    worst = bad[0], states[bad[0]]
    figures = (
        f"For {needed_states(env)[worst[1]].name} in {recordings[worst[0]].name}, the best fit's "
        f"error is {ours[worst]:.0%} of that of predicting no motion, and the nominal model's is "
        f"{nominal[worst]:.0%}."
    )
    found = step(lambda _: _best_suspect(residuals, fit, recordings, prior, options, progress))
    opening = f"Misfit: no parameter set explains the logs, so do not trust these values. {figures}"
    if found["before"] > limit and found["after"] <= min(limit, found["before"] / 2):
        text = f"{opening} {found['text']} That brings the error down to {found['after']:.0%}."
        return {"logs": logs, "misfit": True, "advice": text}
    if misfit := 2 * len(bad) > len(fitted):
        text = (
            f"{opening} Widen the ranges, add what the env's equations lack, raise its substeps if "
            "replays diverge, or record larger motions. If this fit will do, the same command with "
            f"the method's option `misfit` raised from {limit:g} to "
            f"{np.ceil(100 * badness.max()) / 100:g} accepts it, and fits nothing again."
        )
    else:
        names = ", ".join(recordings[i].name for i in bad[:MOST_NAMED])
        more = f" and {len(bad) - MOST_NAMED} more" * (len(bad) > MOST_NAMED)
        text = (
            f"The fit explains {len(fitted) - len(bad)} of {len(fitted)} logs, but not {names}"
            f"{more}. {figures} The model may lack what matters in such motion."
        )
    return {"logs": logs, "misfit": misfit, "advice": text}


def _shares(residuals: ReplayResiduals, fit: Array, count: int) -> Array:
    """(2, recordings, states): the errors of the `fit` and of the nominal values over no motion's.

    No motion counts as less than a tenth of the usual.
    """
    env, source = residuals.windows.simulator.env, residuals.windows.stretch[:, 2]
    squares = residuals.squares(np.vstack([residuals.domains(fit), env.domains()]))
    sums = np.zeros((count, 3, len(residuals.scale)))
    np.add.at(sums, source, squares.transpose(1, 0, 2))
    weights = np.ones(len(source)) if residuals.trust is None else residuals.trust**2
    usual = squares[2].mean() / weights.mean()
    floor = 0.01 * usual * np.bincount(source, weights, count) + 1e-30
    return np.sqrt(sums[:, :2].transpose(1, 0, 2) / np.maximum(sums[:, 2], floor[:, None]))


def _badness(ours: Array, nominal: Array) -> Array:
    """The fit's error over that of the worse rival: no motion, or the nominal model.

    The nominal model counts for at most twice as bad, which is what a flipped sign makes it.
    """
    return ours / np.clip(nominal, 1, 2)


def _best_suspect(
    residuals: ReplayResiduals,
    fit: Array,
    recordings: Sequence[Recording],
    prior: Distribution,
    options: Windowing,
    progress: Callable[[float, float], object],
) -> Suspect:
    """Try each change on all logs and on each of the worst alone, and refit for the likeliest."""
    simulator, count = residuals.windows.simulator, len(recordings)
    shares = _shares(residuals, fit, count)
    before, fitted = _badness(*shares).max(axis=1), np.unique(residuals.windows.stretch[:, 2])
    worst = np.argsort(-shares[0].max(axis=1))[: min(MOST_NAMED, len(fitted)) * (count > 1)]
    few, trials = options.model_copy(update={"max_windows": 60}), []
    groups: list[Sequence[int]] = [range(count), *([int(i)] for i in worst)]
    changes = list(product(islice(_suspects(simulator.env), MOST_SUSPECTS), groups))
    total = len(changes) + REFITTED * REFIT_COST
    for done, (suspect, group) in enumerate(changes):
        progress(done, total)
        factors = {s.name: suspect[2].get(s.rate_of or "", 1.0) for s in simulator.env.states}
        logs = [
            _scaled(r, factors | suspect[2]) if i in group else r for i, r in enumerate(recordings)
        ]
        other = residuals_of(simulator, logs, prior.space, residuals.domains(fit), few)
        costs = other.cost(other.errors(np.array([fit, other.space.to_unit(prior.center)])), np.inf)
        trials.append((costs.min() / other.windows.inside.sum(), suspect, group, other))
    found: list[tuple[float, Suspect]] = []
    for _, (cause, remedy, _), group, other in sorted(trials, key=lambda t: t[0])[:REFITTED]:
        progress(len(trials) + len(found) * REFIT_COST, total)
        point = multistart_fit(replace(other, reach=residuals.reach), prior, 0, starts=2)
        after = _badness(*_shares(other.with_shooting(point), point, count)).max(axis=1)
        text = f"It seems that {cause}. Under [logs.columns], {remedy}."
        if len(group) < count:
            name = recordings[group[0]].name
            text = f"In {name}, and that log alone, {cause}. Correct it or leave it out."
        seen = np.intersect1d(group, other.windows.stretch[:, 2])
        old, new = (float(np.median(x[seen])) if len(seen) else 0.0 for x in (before, after))
        found.append((after.sum(), {"text": text, "before": old, "after": new}))
    return min(found, key=lambda pair: pair[0])[1]


def _suspects(env: Env) -> Iterator[tuple[str, str, dict[str, float]]]:
    """A cause, its remedy, and the factors that undo it."""
    states = needed_states(env)
    for unit, (short, word, factor) in _MISTAKEN_UNITS.items():
        if names := [state.name for state in states if state.unit == unit]:
            yield (
                f"{' and '.join(names)} {'are' if names[1:] else 'is'} in {word}",
                f'give {"each" if names[1:] else "it"} unit = "{short}"',
                dict.fromkeys(names, factor),
            )
    # With one state and one action, flipping either comes to the same.
    for name in [a.name for a in env.actions] + [s.name for s in states if len(states) > 1]:
        yield (
            f"the sign of {name} is flipped",
            "give it sign = -1, or take that away if it has it",
            {name: -1.0},
        )


def _scaled(recording: Recording, factors: Mapping[str, float]) -> Recording:
    stretches = tuple(
        {name: column * factors.get(name, 1.0) for name, column in stretch.items()}
        for stretch in recording.stretches
    )
    return replace(recording, stretches=stretches)
