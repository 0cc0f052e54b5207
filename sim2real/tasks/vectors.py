"""Vector algebra on lists of signals, which the tasks share."""

from collections.abc import Sequence

from sim2real.math import Value


def cross(a: Sequence[Value], b: Sequence[Value]) -> list[Value]:
    """The cross product of two vectors of three entries."""
    return [a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)]
