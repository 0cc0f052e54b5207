"""Noticing that no parameter set explains the logs, and trying the usual reasons."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from sim2real.domain import Distribution
from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.inference.evidence import Evidence, search
from sim2real.inference.series import compared
from sim2real.inference.windows import Windowing, for_fitting
from sim2real.logs import Recording

MOST_SUSPECTS = 16

_MISTAKEN_UNITS = {"rad": ("deg", "degrees", np.pi / 180), "m": ("mm", "millimetres", 1e-3)}


def judge(
    evidence: Evidence,
    fit: Array,
    recordings: Sequence[Recording],
    prior: Distribution,
    options: Windowing,
    threshold: float,
) -> dict[str, Any]:
    """`share` is the best fit's error over that of predicting no motion, in all logs together.

    A single log over the threshold is a `misfit` too, and `advice` says what may be wrong.
    """
    share, each = _shares(evidence, fit, len(recordings))
    worst = int(each.argmax())
    if max(share, each[worst]) <= threshold:
        return {"share": share, "misfit": False, "advice": None}
    where = "the logs" if share > threshold else recordings[worst].name
    text = (
        f"Misfit: no parameter set explains {where}. The best fit's error is "
        f"{share if share > threshold else each[worst]:.0%} of that of predicting no motion, over "
        f"the limit of {threshold:.0%}, so do not trust these values. "
    )
    windows, found = evidence.windows, []
    groups = {"the logs": range(len(recordings))}
    if len(recordings) > 1:
        groups[recordings[worst].name] = range(worst, worst + 1)
    for cause, factors in islice(_suspects(windows.simulator.env), MOST_SUSPECTS):
        for label, group in groups.items():
            changed = [_scaled(r, factors) if i in group else r for i, r in enumerate(recordings)]
            few = options.model_copy(update={"max_windows": 40})
            cut = for_fitting(windows.simulator, changed, prior.space, evidence.domains(fit), few)
            other = Evidence.of(cut, prior.space)
            point = search(other, prior, 0, starts=2)
            total, parts = _shares(other.relaxed(point), point, len(recordings))
            found.append((max(total, parts.max()), total, cause.replace("{where}", label)))
    highest, total, cause = min(found)
    if highest <= threshold:
        text += f"{cause} With that change the error falls to {total:.0%}."
    else:
        text += (
            "Check the logs' signs, units, offsets and time stamps. Otherwise widen the ranges, "
            "add what the env's equations lack, or record larger motions."
        )
    return {"share": share, "misfit": True, "advice": text}


def _shares(evidence: Evidence, fit: Array, count: int) -> tuple[float, Array]:
    """In all, and for each recording. One that hardly moves is held to a tenth of usual motion."""
    errors, motion = evidence.share(fit).T
    source = evidence.windows.stretch[:, 2]
    floor = 0.01 * motion.mean() * np.maximum(np.bincount(source, minlength=count), 1)
    each = np.bincount(source, errors, count) / np.maximum(
        np.bincount(source, motion, count), floor
    )
    return float(np.sqrt(errors.sum() / motion.sum())), np.sqrt(each)


def _suspects(env: Env) -> Iterator[tuple[str, dict[str, float]]]:
    states = [env.states[i] for i in compared(env)]
    for unit, (short, word, factor) in _MISTAKEN_UNITS.items():
        if names := [state.name for state in states if state.unit == unit]:
            yield (
                f"In {{where}}, {' and '.join(names)} seem to be in {word}: "
                f'give each unit = "{short}" under [logs.columns].',
                dict.fromkeys(names, factor),
            )
    # With one state and one action, flipping either comes to the same.
    for name in [a.name for a in env.actions] + [s.name for s in states if len(states) > 1]:
        yield (
            f"In {{where}}, the sign of {name} seems to be flipped: "
            f"write {name} = {{ sign = -1 }} under [logs.columns].",
            {name: -1.0},
        )


def _scaled(recording: Recording, factors: Mapping[str, float]) -> Recording:
    stretches = tuple(
        {name: column * factors.get(name, 1.0) for name, column in stretch.items()}
        for stretch in recording.stretches
    )
    return replace(recording, stretches=stretches)
