"""Calling a user's function once on symbols, to get its graph."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import signature
from typing import Any

import numpy as np

from sim2real.errors import InputError, require, unknown
from sim2real.graph import Graph, Tape
from sim2real.math import Value

_SHAPE = "it must be a function of the signals that returns lines, as [[(x, y), (x, y), ...], ...]."


class Names:
    """The signals, parameters or gains that a traced function reads, as `s.name` or `s["name"]`.

    The library makes these; an env needs the class for type annotations only. Reading an unknown
    name raises an `InputError` that lists the valid ones.

    Args:
        kind: What messages call an entry, such as "signal".
        names: What can be read.
        withheld: For each name that exists but may not be read, the error message.
        computed: Further entries, each a function of the others.
        prefix: Precedes each name in what the graph reads.
    """

    def __init__(
        self,
        kind: str,
        names: Iterable[str],
        withheld: Mapping[str, str] | None = None,
        computed: Mapping[str, Callable[["Names"], Value]] | None = None,
        prefix: str = "",
    ) -> None:
        self._kind, self._names, self._withheld = kind, tuple(names), withheld or {}
        self._computed, self._prefix, self._tape = computed or {}, prefix, Tape()

    def __getitem__(self, name: str) -> Value:
        if name in self._withheld:
            raise InputError(self._withheld[name])
        if name in self._names:
            return self._read(name)
        if name not in self._computed:
            raise InputError(unknown(self._kind, str(name), [*self._names, *self._computed]))
        return self._computed[name](self)

    def __getattr__(self, name: str) -> Value:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __contains__(self, name: str) -> bool:
        return name in self._names or name in self._computed

    # These are for the library. A method without an underscore would hide a signal of its name.
    def _read(self, name: str) -> Value:
        return self._tape.add("read", self._prefix + name)

    def _within(self, outer: "Names") -> "Names":
        """These names as an entry of `outer`."""
        self._tape = outer._tape
        return self


class AnyNames(Names):
    """Names that are not known beforehand. `lookup(self, name)` gives each one's value."""

    def __init__(self, kind: str, lookup: Callable[[Names, str], Value]) -> None:
        super().__init__(kind, ())
        self._lookup = lookup

    def __getitem__(self, name: str) -> Value:
        return self._lookup(self, name)


def trace(
    role: str,
    function: Callable[..., Any],
    *arguments: Names,
    outputs: Sequence[str] | None,
    terms: str = "",
) -> Graph:
    """Record `function`, which must return exactly `outputs`, or any names if that is None.

    It may return a dict, a sequence in the order of `outputs`, or one bare value. An `InputError`
    names its `role`. With `terms`, it may return any dict in place of its one output, which is then
    their sum; they become further outputs, with `terms` before their names.
    """
    tape = Tape()
    for names in arguments:
        names._tape = tape
    try:
        _check_signature(function, arguments)
        result = function(*arguments)
        require(result is not None, "it returns nothing. Add a `return`.")
        if not isinstance(result, Mapping):
            values = list(result) if isinstance(result, list | tuple | np.ndarray) else [result]
            keys = outputs or [f"{role}_{index}" for index in range(len(values))]
            require(len(keys) == len(values), f"it must return {list(keys)}, not {result!r}.")
            result = dict(zip(keys, values, strict=True))
        require(result, "it must return at least one entry.")
        if terms and outputs and list(result) != list(outputs):
            parts = {f"{terms}{key}": tape.lift(term) for key, term in result.items()}
            return tape.graph({outputs[0]: sum(parts.values()), **parts})
        if outputs is not None:
            for key in result:
                require(key in outputs, unknown("entry", str(key), outputs))
            missing = [key for key in outputs if key not in result]
            require(not missing, f"it must also return {', '.join(missing)}.")
        return tape.graph({str(key): result[key] for key in outputs or result})
    except InputError as error:
        raise InputError(f"in {role}: {error}").with_traceback(error.__traceback__) from None


def _check_signature(function: Callable[..., Any], arguments: Sequence[Names]) -> None:
    try:
        signature(function).bind(*arguments)
    except TypeError:
        expected = ", ".join(f"{names._kind}s" for names in arguments)
        raise InputError(f"it must be a function of ({expected}).") from None


def trace_drawing(drawing: Callable[[Names], Any], signals: Names) -> Graph:
    """Record an env's stick figure. The outputs are `<line>.<point>.x` and `.y`, in order."""

    def flattened(s: Names) -> dict[str, Any]:
        require(callable(drawing), _SHAPE)
        lines = drawing(s)
        require(_is_list(lines) and all(map(_is_list, lines)), _SHAPE)
        require(all(_is_list(p) and len(p) == 2 for line in lines for p in line), _SHAPE)
        return {
            f"{i}.{k}.{axis}": value
            for i, line in enumerate(lines)
            for k, point in enumerate(line)
            for axis, value in zip("xy", point, strict=True)
        }

    return trace("drawing", flattened, signals, outputs=None)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)
