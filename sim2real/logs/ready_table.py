"""A `[logs]` table to paste into a study: what is decided, and the candidates for the rest."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sim2real.errors import InputError
from sim2real.logs.options import LogOptions


class Undecided(InputError):
    """A log is readable, but the study has to say more about it.

    Attributes:
        logs_table: The `[logs]` table with which the message ends.
    """

    logs_table = ""


@dataclass
class Draft:
    """A `[logs]` table in the making.

    Attributes:
        keys: The keys directly under `[logs]` that the reader has decided.
        columns: The column that it has chosen for each signal.
        open_keys: The candidates for each undecided key, the likeliest first.
        open_columns: The same for each undecided signal.
        in_open_keys: The undecided signals that `open_keys` would settle.
        questions: Sentences on what is undecided.
    """

    keys: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)
    open_keys: dict[str, Sequence[Any]] = field(default_factory=dict)
    open_columns: dict[str, Sequence[Any]] = field(default_factory=dict)
    in_open_keys: set[str] = field(default_factory=set)
    questions: list[str] = field(default_factory=list)

    def ask(self, question: str, key: str, candidates: Sequence[Any]) -> None:
        """Add a question that a key directly under `[logs]` answers."""
        self.questions.append(question)
        self.open_keys[key] = candidates

    def toml(self, options: LogOptions) -> str:
        """Return the table with what the `options` hold already. Undecided lines are comments."""
        given = options.model_dump(exclude_defaults=True)
        entries = given.pop("columns", {})
        # The signal's own name comes second, so that the study still reads its own recordings.
        # It comes first where those have the other name too.
        for name, column in self.columns.items():
            names = [name, column] if column != name and column in self.columns else [column, name]
            entries[name] = entries.get(name, {}) | {"column": names}
        lines = ["[logs]", *_lines(given | self.keys, self.open_keys)]
        if columns := _lines(entries, self.open_columns):
            lines += ["", "[logs.columns]", *columns]
        return "\n".join(lines)

    def check(self, options: LogOptions) -> None:
        """Raise `Undecided` if there is a question."""
        if self.questions:
            table = self.toml(options)
            advice = "Put this into the study, and uncomment or correct the lines with a #:"
            error = Undecided("\n".join([*self.questions, advice, "", table]))
            error.logs_table = table
            raise error


def _lines(decided: Mapping[str, Any], undecided: Mapping[str, Sequence[Any]]) -> list[str]:
    lines = [_pair(key, value) for key, value in decided.items() if key not in undecided]
    for key, (first, *others) in undecided.items():
        if isinstance(decided.get(key), dict) and isinstance(first, str):  # keep its unit and sign
            first = decided[key] | {"column": first}
        lines.append(f"# {_pair(key, first)}{'  # or ' * bool(others)}{_toml(others)[1:-1]}")
    return lines


def _pair(key: str, value: Any) -> str:
    return f"{key if re.fullmatch(r'[A-Za-z0-9_-]+', key) else _toml(key)} = {_toml(value)}"


def _toml(value: Any) -> str:
    """A value on one line, which tomli-w does not offer. JSON's escapes are valid in TOML."""
    if isinstance(value, dict):
        if list(value) == ["column"]:
            names = value["column"]
            return _toml(names[0] if isinstance(names, list) and len(names) == 1 else names)
        return f"{{ {', '.join(_pair(key, item) for key, item in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
