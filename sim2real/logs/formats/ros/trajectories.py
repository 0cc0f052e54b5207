"""The command that `JointTrajectory` messages give a joint over time."""

import numpy as np

from sim2real.domain.space import Array
from sim2real.logs import limits
from sim2real.logs.table import Rows

STREAMED = 0.1
"""A lone point that is due within so many seconds is a command from when it is sent."""
STEP = 0.005
"""The seconds between the samples of a longer trajectory."""


def is_streamed(messages: Rows, offsets: Array) -> bool:
    """Return whether the messages are a stream of single targets, as a policy sends them."""
    return len(np.unique(messages)) == len(messages) and bool(np.median(offsets) <= STREAMED)


def sampled(
    messages: Rows, starts: Array, offsets: Array, values: Array, name: str
) -> tuple[Rows, Array, Array]:
    """Return the message, the time and the value of samples along straight lines between points.

    The arguments have an entry for each point: its message's index, when that starts, its seconds
    from then, and its value. A trajectory sets out from the last command, and the next replaces it.
    """
    order = np.lexsort((offsets, messages, starts))
    parts = np.split(order, np.flatnonzero(np.diff(messages[order])) + 1)
    found, last, count = [], None, 0
    for part, end in zip(parts, [*(starts[each[0]] for each in parts[1:]), np.inf], strict=True):
        start, times, points = starts[part[0]], starts[part] + offsets[part], values[part]
        if last is not None and times[0] > start:
            times, points = np.r_[start, times], np.r_[last, points]
        stop = min(times[-1], end)
        limits.check_rows(name, count := count + int(max(stop - times[0], 0) / STEP) + 1)
        # Each sample is held, so it takes the value at the middle of its step.
        at = np.arange(times[0], stop - STEP / 100, STEP)
        held = np.interp((at + np.minimum(at + STEP, stop)) / 2, times, points)
        last = np.interp(stop, times, points)
        if stop < end or not len(at):
            at, held = np.r_[at, stop], np.r_[held, last]
        found.append((np.full(len(at), messages[part[0]]), at, held))
    rows, at, held = map(np.concatenate, zip(*found, strict=True))
    return rows, at, held
