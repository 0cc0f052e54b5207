"""The sensors' delays in a kernel, by a ring of the true values at past readings."""

from collections.abc import Sequence

from sim2real.env.signal_path import split_delay
from sim2real.math import Value
from sim2real.simulators.compiled.program import WORK, Index, Program


class PastReadings:
    """Sensors with these `delays`, whose readings are `dt` s apart.

    The ring's length is a power of two. While no sensor is late it is 1, and the ring is skipped.
    """

    def __init__(self, code: Program, delays: Sequence[Value], dt: float) -> None:
        self._code, self._delays, self._dt, self._end = code, delays, dt, Index("past_end")

    def fill(self, truths: Sequence[Value]) -> None:
        """Begin as if these values had always held."""
        with self._code.repeat(self._end + 1) as row:
            for n, truth in enumerate(truths):
                self._code.row("past", row * len(truths) + n).set(truth)

    def delayed(self, first: Index, truths: Sequence[Sequence[Value]]) -> list[list[Value]]:
        """What each sensor sees, given its true values at the readings from number `first` on."""
        code, width = self._code, len(truths)
        slots = [[code.slot("seen", n, m) for m in range(len(x))] for n, x in enumerate(truths)]
        for row, values in zip(slots, truths, strict=True):
            for slot, value in zip(row, values, strict=True):
                slot.set(value)
        with code.when(code.shared(self._end)), code.repeat(len(slots[0]) if slots else 0) as m:
            now, length = (first + m) & self._end, code.shared(self._end + 1)
            for n, delay in enumerate(self._delays):
                seen = code.row(WORK, m, slots[n][0].cell.key)
                code.row("past", now * width + n).set(seen.get())
                back, fraction = split_delay(delay, self._dt)
                rows = [code.shared(now) - back - k for k in (0, 1)]
                newer, older = (
                    code.gather("past", row + length * (row < 0), width, n) for row in rows
                )
                seen.set(newer + fraction * (older - newer))
        return [[slot.get() for slot in row] for row in slots]
