"""Angles that were logged within one turn, and angles that cannot be radians."""

import numpy as np

from sim2real.domain.space import Array
from sim2real.logs.table import Rows, Table
from sim2real.logs.timing import Series

TURN = 2 * np.pi
_FASTEST = 200.0
"""In rad/s, about 1,900 rpm. A shaft may spin faster, but nothing swings to and fro so fast."""


def check_radians(table: Table, name: str, column: str, series: Series) -> None:
    span, steps = np.ptp(series.values), np.diff(series.values)
    if span <= 1.01 * TURN:
        return
    fastest = _FASTEST * np.diff(series.times)
    wraps = (np.abs(steps) > 300) & (span <= 360.5) & (fastest < 3 * np.median(fastest))
    wild = np.abs(steps) > np.maximum(0.5, fastest)
    swings = min(np.mean(wild & (steps > 0)), np.mean(wild & (steps < 0))) > 0.02
    if wraps.any() or swings:
        at = int(np.argmax(wraps if wraps.any() else wild))
        raise table.error(
            series.rows[at + 1],
            f"{column!r} jumps from {series.values[at]:.4g} to {series.values[at + 1]:.4g}, so it "
            f"seems to be in degrees, not radians. Under [logs.columns], write "
            f'{name} = {{ column = "{column}", unit = "deg" }}, or unit = "rad" if it is right.',
        )


def unwrap(values: Array) -> tuple[Array, Rows, Rows]:
    """The angles made continuous, where they wrapped, and where a jump was left for doubt."""
    steps = np.diff(values)
    jumps = np.flatnonzero(np.abs(steps) > TURN / 2) + 1
    none = jumps[:0]
    if not len(jumps) or np.ptp(values) > 1.01 * TURN:
        return values, none, none
    if (np.abs(np.abs(steps) - TURN / 2) < TURN / 4).any():
        return values, none, jumps
    return np.unwrap(values), jumps, none
