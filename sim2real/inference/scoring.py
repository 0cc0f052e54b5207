"""How well a distribution predicts recordings: as a number, and as curves to plot."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sim2real.domain import Distribution
from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.inference.series import compared
from sim2real.inference.windowing import Windowing
from sim2real.inference.windows import Windows, for_scoring
from sim2real.logs import Recording
from sim2real.simulators import Simulator

DRAWS = 100
SHOWN = 12


def score(
    simulator: Simulator,
    recordings: Sequence[Recording],
    distribution: Distribution,
    options: Windowing,
) -> dict[str, Any]:
    """The RMS window error of the estimate, of the nominal model and of the median sample.

    Every window counts the same, whatever its log's rate. An error is None where there is no window
    or a replay diverged.
    """
    domains = _contenders(simulator.env, distribution)
    squares, windows = np.zeros(len(domains)), 0
    for recording in recordings:
        cut = for_scoring(simulator, recording, distribution.space, domains[0], options)
        for first in range(0, len(cut), 16):
            errors = cut.take(np.arange(first, min(first + 16, len(cut)))).errors(domains)
            squares += (errors**2).mean(axis=(2, 3)).sum(axis=1)
        windows += len(cut)
    rms = np.nan_to_num(np.sqrt(squares / (windows or np.nan)), nan=np.inf, posinf=np.inf)
    figures = {"rmse": rms[0], "nominal_rmse": rms[1], "sample_rmse": np.median(rms[2:])}
    units = dict.fromkeys(simulator.env.states[i].unit for i in compared(simulator.env))
    return {key: float(x) if np.isfinite(x) else None for key, x in figures.items()} | {
        "windows": windows,
        "unit": " and ".join(filter(None, units)),
    }


def preview(windows: Windows, names: Sequence[str], distribution: Distribution) -> dict[str, Any]:
    """Some windows in full: `curves` is (recorded, estimate, nominal, 5%, 95%) by window."""
    env, series = windows.simulator.env, windows.series
    shown = windows.take(np.flatnonzero(windows.lengths >= np.median(windows.lengths)))
    shown = shown.at_most(SHOWN)
    shown = replace(shown, lengths=shown.lengths * shown.every, every=1)
    replayed = shown.replay(_contenders(env, distribution))[..., compared(env)]
    band = np.quantile(replayed[2:], [0.05, 0.95], axis=0)
    curves = np.stack([shown.recorded, *replayed[:2], *band])
    curves[:, :, 1:] = np.where(shown.inside, curves[:, :, 1:], np.nan)
    return {
        "curves": curves.astype(np.float32),
        "rate": series.rate,
        "states": [[env.states[i].name, env.states[i].unit] for i in compared(env)],
        "sources": [names[index] for index in shown.stretch[:, 2]],
        "times": ((shown.firsts - shown.stretch[:, 0]) / series.rate).tolist(),
    }


def _contenders(env: Env, distribution: Distribution) -> Array:
    """The estimate, the nominal values, then draws."""
    values = np.vstack([distribution.center, distribution.sample(DRAWS, 0)])
    return np.insert(env.domains(distribution.space.named(values)), 1, env.domains(), axis=0)
