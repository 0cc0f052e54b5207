"""Putting a bag's messages on one clock.

A header's stamp is exact, but comes from its publisher's clock, which may be set differently or
run in simulated time. The bag's stamp is the arrival, and is all that a `Float64MultiArray` has.
Any error between the two would be taken for the robot's action delay. So the clock is that of the
joint states' headers, and another message gets the stamp of a joint state that arrives with it.
The delay is then the one that a node beside the recorder meets, as a deployed policy does.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sim2real.domain.space import Array
from sim2real.logs.table import Rows

_BLOCK = 25
"""How many messages share one median of the time from stamp to arrival."""
_JUMP = 0.25
"""The seconds by which that time changes where a clock is set, or a simulation paused or reset."""
SAME_CLOCK = 0.05
"""Within how many seconds two publishers' stamps must agree, on arrival, to be of one clock."""
_NOTICED = 0.002
_AT_ONCE = 0.005
"""Messages that arrive within so many seconds, with stamps over `SAME_CLOCK` apart, were queued."""


@dataclass(frozen=True)
class Stamps:
    """One publisher's messages: their arrivals and their headers' stamps, in ns. 0 is no stamp."""

    topic: str
    arrivals: Rows
    headers: Rows

    @property
    def stamped(self) -> np.ndarray:
        """Which messages have a stamp that may be a time. Simulated time begins with one 0."""
        zero = self.headers == 0
        given = ~zero | (zero.sum() == 1 and zero[0] and self.headers[1:2].sum() < 10**9)
        return given & (given.any() and np.ptp(self.headers[given]) > 0)


class BagClock:
    """The seconds of a bag's messages, by the option `stamps`.

    Attributes:
        repairs: A sentence for each thing that was assumed.
    """

    def __init__(self, states: Sequence[Stamps], first_arrival: int, mode: str) -> None:
        """Follow the busiest of the `states` that has stamps, and failing that the bag's clock."""
        self.mode, self.repairs = mode, list[str]()
        self.first_arrival = self.first_stamp = first_arrival
        self._knots, self._lags, self._note = np.zeros(1), np.zeros(1), ""
        self._queued = 0.0
        self.lead = max(states, key=lambda each: each.stamped.sum(), default=None)
        if mode != "aligned" or not self.lead or self.lead.stamped.sum() < 2:
            self.lead = None
            return
        stamped = self.lead.stamped
        arrivals, headers = self.lead.arrivals[stamped], self.lead.headers[stamped]
        self.first_stamp = int(headers[0])
        arrived = (arrivals - first_arrival) * 1e-9
        self._knots, self._lags = _smoothed(arrived, arrived - (headers - headers[0]) * 1e-9)
        last = np.searchsorted(arrivals, arrivals + int(_AT_ONCE * 1e9), "right") - 1
        burst = last - np.arange(len(last)) > 2
        self._queued = float((headers[last] - headers)[burst].max(initial=0)) * 1e-9
        lag, drift = np.median(arrivals - headers) * 1e-9, np.ptp(self._lags)
        self._note = (
            f"which arrive {_span(abs(lag))} {'after' if lag > 0 else 'before'} their stamps"
        )
        if drift > SAME_CLOCK:
            self._note = f"whose clock gains or loses {_span(drift)} against the bag's"
        elif abs(lag) > 3600:
            self._note = "whose clock is not the bag's"
        elif abs(lag) < 1e-4:
            self._note = ""

    def of_arrivals(self, arrivals: Rows) -> Array:
        """Return the seconds of messages that arrived at these ns."""
        arrived = (arrivals - self.first_arrival) * 1e-9
        return arrived - np.interp(arrived, self._knots, self._lags)

    def seconds(self, stamps: Stamps, starts: bool = False) -> Array:
        """Return the time of each message: its stamp if that is of this clock, else its arrival.

        With `starts`, a stamp says when to begin a trajectory, which may be well ahead.
        """
        topic, stamped = stamps.topic, stamps.stamped
        arrived, own = self.of_arrivals(stamps.arrivals), (stamps.headers - self.first_stamp) * 1e-9
        if self.mode == "bag":
            return arrived
        if starts:
            stamped = (stamps.headers != 0) & (np.abs(own - arrived) < 60)
        elif stamped.any() and np.mean(np.diff(own[stamped]) == 0) > 0.5:
            self._report(f"Timed {topic!r} by its arrivals, as most of its stamps repeat.")
            return arrived
        elif stamped.any() and self.mode == "aligned" and stamps is not self.lead:
            apart = float(np.median((own - arrived)[stamped]))
            other = repr(self.lead.topic) if self.lead else "the bag"
            text = f"{topic!r} has stamps {_span(abs(apart))} off those of {other} on arrival"
            if abs(apart) > SAME_CLOCK:
                self._report(f"{text}, so it was timed by its arrivals.")
                return arrived
            if abs(apart) > _NOTICED:
                self._report(
                    f"Check the clocks: {text}, and both were trusted. If they come from computers "
                    'whose clocks differ, write stamps = "bag" in [logs].'
                )
        if not stamped.all() and self.lead and self._note:
            self._report(
                f"Timed {topic!r}, which has no stamps, by the messages of {self.lead.topic!r}, "
                f"{self._note}. See stamps in [logs]."
            )
        if not stamped.all() and self.lead and self._queued > SAME_CLOCK:
            self._report(
                f"Check the timing of {topic!r}: it has no stamps, and {_span(self._queued)} of "
                f"{self.lead.topic!r} arrive at once, so it may be off by as much there. Record "
                "fewer topics, or commands with a header."
            )
        return np.where(stamped, own, arrived)

    def _report(self, text: str) -> None:
        if text not in self.repairs:
            self.repairs.append(text)


def _smoothed(arrived: Array, lags: Array) -> tuple[Array, Array]:
    """The knots of a line through the lags: each block's median, and both sides of each jump."""
    import pandas as pd

    first = np.r_[True, np.abs(np.diff(lags)) > _JUMP]
    blocks = np.cumsum(first | (np.arange(len(lags)) % _BLOCK == 0))
    medians = pd.DataFrame({"at": arrived, "lag": lags}).groupby(blocks).median().to_numpy()
    ends = first | np.r_[first[1:], True]
    knots = np.vstack([medians, np.c_[arrived[ends], lags[ends]]])
    knots = knots[np.argsort(knots[:, 0], kind="stable")]
    return knots[:, 0], knots[:, 1]


def _span(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:,.1f} s"
