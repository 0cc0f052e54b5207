"""Decoding many messages of one type at once, from ROS 2's CDR or from ROS 1's format.

`rosbags` makes Python objects of one message at a time, which is too slow for an hour of joint
states. Here each field is read from all messages together, with one position for each message.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim2real.logs import limits
from sim2real.logs.table import Rows

_BASE, _NAME, _ARRAY = 1, 2, 3
"""The values of `rosbags.interfaces.Nodetype`. The fourth is a sequence, which has a count."""
_SYNONYMS = {"bool": "uint8", "byte": "uint8", "char": "uint8", "octet": "uint8"}
_LONGEST_NAME = 256
_MOST_FIELDS = 1_000_000


class Field(NamedTuple):
    """The values of one field, with the rising indices of the messages that have it."""

    rows: Rows
    values: NDArray[Any]


def decode(
    messages: Sequence[bytes], kind: str, types: Mapping[str, Any], ros1: bool
) -> dict[str, Field]:
    """Return the fields of `messages` by paths such as `points[0].positions[2]`.

    `types` has the definitions as `rosbags` parses them. A sequence's length is under its path
    with `#`. Texts are returned, as bytes, only from lists of names. Long arrays are passed over.

    Raises:
        ValueError: A message does not fit the definition.
    """
    reader = _Reader(messages, types, ros1)
    reader.value((_NAME, kind), "", np.arange(len(messages)), 0)
    return reader.fields


class _Reader:
    def __init__(self, messages: Sequence[bytes], types: Mapping[str, Any], ros1: bool) -> None:
        self.types, self.ros1, self.fields = types, ros1, dict[str, Field]()
        self.data = b"".join([*messages, bytes(_LONGEST_NAME)])
        sizes = np.fromiter(map(len, messages), np.int64, len(messages))
        self.ends = np.cumsum(sizes)
        self.starts, self.order, self.steps = self.ends - sizes, "<", 0
        if not ros1:
            marks = np.unique(self.view(">u2")[self.starts]).tolist()
            if marks not in ([0], [1]):
                raise ValueError("a message is not plain CDR")
            self.starts, self.order = self.starts + 4, "><"[marks[0]]
        self.at = self.starts.copy()

    def view(self, dtype: str) -> NDArray[Any]:
        """The data as values that start at every byte."""
        count = len(self.data) - np.dtype(dtype).itemsize + 1
        return np.ndarray((count,), dtype, self.data, strides=(1,))

    def take(self, rows: Rows, size: Any, alignment: int = 1) -> Rows:
        """Pass `size` bytes in each of the messages `rows`, and return where those begin."""
        at = self.at[rows]
        if not self.ros1 and alignment > 1:
            at += ((self.starts[rows] - at) & (alignment - 1)) * (np.asarray(size) > 0)
        if (at + size > self.ends[rows]).any():
            raise ValueError("a message is shorter than its type says")
        self.at[rows] = at + size
        return at

    def count(self, rows: Rows) -> NDArray[np.int64]:
        return self.view(f"{self.order}u4")[self.take(rows, 4, 4)].astype(np.int64)

    def value(self, definition: Any, path: str, rows: Rows, depth: int) -> None:
        """Read one value in each of the messages `rows`."""
        self.steps += 1
        if depth > limits.MAX_DEPTH or self.steps > _MOST_FIELDS:
            raise ValueError("a message has too many fields")
        node, detail = definition
        if node == _NAME:
            for field, each in self.types[detail][1]:
                if not (self.ros1 and field == "structure_needs_at_least_one_member"):
                    self.value(each, f"{path}.{field}".lstrip("."), rows, depth + 1)
        elif node == _BASE and detail[0] == "string":
            self.text(path, rows)
        elif node == _BASE:
            dtype = self.dtype(detail[0])
            at = self.take(rows, dtype.itemsize, dtype.itemsize)
            self.fields[path] = Field(rows, self.view(dtype.str)[at])
        else:
            counts = np.full(len(rows), detail[1]) if node == _ARRAY else self.count(rows)
            self.fields[f"{path}#"] = Field(rows, counts)
            self.entries(detail[0], path, rows, counts, depth)

    def entries(self, definition: Any, path: str, rows: Rows, counts: Rows, depth: int) -> None:
        node, detail = definition
        fewest, most = int(counts.min()), int(counts.max())
        if node == _BASE and detail[0] != "string":
            dtype = self.dtype(detail[0])
            at, view = (
                self.take(rows, counts * dtype.itemsize, dtype.itemsize),
                self.view(dtype.str),
            )
            for k in range(most if most <= limits.MAX_WIDTH else 0):
                has = slice(None) if k < fewest else counts > k
                self.fields[f"{path}[{k}]"] = Field(rows[has], view[at[has] + k * dtype.itemsize])
        else:
            for k in range(most):
                own = rows if k < fewest else rows[counts > k]
                self.value(definition, f"{path}[{k}]", own, depth + 1)

    def text(self, path: str, rows: Rows) -> None:
        sizes = self.count(rows)
        at = self.take(rows, sizes)
        if path.startswith(("name[", "joint_names[")):
            width = int(np.clip(sizes.max(), 1, _LONGEST_NAME))
            letters = self.view(f"V{width}")[at].view(np.uint8).reshape(-1, width)
            letters *= np.arange(width) < sizes[:, None]
            self.fields[path] = Field(rows, letters.view(f"S{width}")[:, 0])

    def dtype(self, name: str) -> np.dtype[Any]:
        name = "int8" if self.ros1 and name == "byte" else _SYNONYMS.get(name, name)
        return np.dtype(name).newbyteorder(self.order)  # type: ignore[arg-type]
