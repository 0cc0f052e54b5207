"""Recording an env's stick figure, so that a run can be animated without the env's code."""

from collections.abc import Callable
from typing import Any

from sim2real.env.tracing import Names, trace
from sim2real.errors import require
from sim2real.graph import Graph

_SHAPE = "it must be a function of the signals that returns lines, as [[(x, y), (x, y), ...], ...]."


def trace_drawing(drawing: Callable[[Names], Any], signals: Names) -> Graph:
    """Its outputs are `<line>.<point>.x` and `.y`, in order."""

    def flattened(s: Names) -> dict[str, Any]:
        require(callable(drawing), _SHAPE)
        lines = drawing(s)
        require(_listed(lines) and all(map(_listed, lines)), _SHAPE)
        require(all(_listed(p) and len(p) == 2 for line in lines for p in line), _SHAPE)
        return {
            f"{i}.{k}.{axis}": value
            for i, line in enumerate(lines)
            for k, point in enumerate(line)
            for axis, value in zip("xy", point, strict=True)
        }

    return trace("drawing", flattened, signals, outputs=None)


def _listed(value: Any) -> bool:
    return isinstance(value, list | tuple)
