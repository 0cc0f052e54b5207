"""The reference of study keys, commands and JSON fields, as Markdown that is read off the code."""

import argparse
import re
from collections.abc import Iterable, Iterator, Sequence
from pkgutil import resolve_name
from typing import NotRequired, get_origin, get_type_hints

from fields import default, limits, meaning, nested, type_name
from typing_extensions import is_typeddict

from sim2real.base.options import Options
from sim2real.cli.arguments import parser
from sim2real.study.components import BUNDLED
from sim2real.study.schema import StudyFile

JSON_RECORDS = (
    "sim2real.runs.summary:Summary",
    "sim2real.study.preflight:StudyCheck",
    "sim2real.study.evaluate:Evaluation",
    "sim2real.study.deploy:Deployment",
    "sim2real.study.replay:ReplayResult",
    "sim2real.targets.robot.checker:RobotCheck",
    "sim2real.targets.serving:ServeResult",
    "sim2real.study.export_model:ModelExport",
    "sim2real.study.export_distribution:DistributionFile",
    "sim2real.cli.failure:Failure",
    "sim2real.runs.records:Manifest",
    "sim2real.runs.records:StepRecord",
    "sim2real.runs.records:AttemptHeader",
)
"""Dotted names of the TypedDicts that are stored or printed as JSON. Nested ones are found."""


def study_tables(path: str = "", model: type[Options] = StudyFile) -> dict[str, type[Options]]:
    """Every table of a study file from `path` down, by its dotted name. The top level is ""."""
    tables = {path: model}
    for key, field in model.model_fields.items():
        for place, inner in nested(field.annotation, f"{path}.{key}".lstrip(".")):
            if issubclass(inner, Options):
                tables |= study_tables(place, inner)
    for name, bundled in BUNDLED.get(path, {}).items():
        tables |= study_tables(f"{path}.{name}", bundled)
    return tables


def keys_page() -> str:
    """Every key of a study file. A table that repeats an earlier one links to it."""
    parts = [
        "# Study keys",
        "`NAME` stands for a name of your choice. [Study files](../studies.md) has an example.",
    ]
    first: dict[type[Options], str] = {}
    for path, model in study_tables().items():
        level = "###" if "." in path else "##"
        parts.append(f"{level} `[{path}]`" if path else "## Top level")
        if first.setdefault(model, path) != path:
            parts.append(f"It has the keys of [`[{first[model]}]`](#{_anchor(first[model])}).")
            continue
        parts.append((model.__doc__ or "").partition("\n\n")[0])
        rows = []
        for key, field in model.model_fields.items():
            kind = type_name(field.annotation).removesuffix(" or null")
            inner = [place for place, _ in nested(field.annotation, f"{path}.{key}".lstrip("."))]
            value = "see its keys" if inner and kind == "table" else default(field)
            name = f"[`{key}`](#{_anchor(inner[0])})" if inner else f"`{key}`"
            rows.append((name, ", ".join([kind, *limits(field)]), value, meaning(model, key)))
        parts.append(_table(("Key", "Type and limits", "Default", "Meaning"), rows))
    return "\n\n".join(parts)


def commands_page() -> str:
    """Every command with its usage and its arguments."""
    parts = ["# Commands", "[Runs](../runs.md) gives the exit statuses."]
    (commands,) = (a for a in parser()._actions if isinstance(a, argparse._SubParsersAction))
    for name, command in commands.choices.items():
        usage = " ".join(command.format_usage().split()[1:])
        rows = [
            (f"`{_invocation(action)}`", (action.help or "") % vars(action))
            for action in command._actions
            if action.dest != "help"
        ]
        purpose = f"{command.description[0].upper()}{command.description[1:].rstrip('.')}."
        parts += [f"## {name}", purpose, f"`{usage}`", _table(("Argument", "Meaning"), rows)]
    return "\n\n".join(parts)


def json_page(records: Sequence[str] = JSON_RECORDS) -> str:
    """The fields of `records`, which are dotted names of TypedDicts, and of those within them."""
    parts = ["# JSON fields", "[Runs](../runs.md#format-1) lists the files that hold these."]
    for record in _with_nested(map(resolve_name, records), set()):
        rows = []
        for name, hint in get_type_hints(record, include_extras=True).items():
            links = [
                f"[{inner.__name__}](#{_anchor(inner.__name__)})"
                for _, inner in nested(hint, name)
                if is_typeddict(inner)
            ]
            optional = get_origin(hint) is NotRequired or name in vars(record)["__optional_keys__"]
            kind = type_name(hint).replace("table", "object") + ", may be absent" * optional
            rows.append((f"`{name}`", "\n\n".join([kind, *links]), meaning(record, name)))
        about = " ".join((record.__doc__ or "").split())
        parts += [f"## {record.__name__}", about, _table(("Field", "Type", "Meaning"), rows)]
    return "\n\n".join(parts)


def _with_nested(records: Iterable[type], seen: set[type]) -> Iterator[type]:
    for record in records:
        if is_typeddict(record) and record not in seen:
            seen.add(record)
            yield record
            for hint in get_type_hints(record).values():
                yield from _with_nested((inner for _, inner in nested(hint, "")), seen)


def _invocation(action: argparse.Action) -> str:
    value = "|".join(action.choices) if action.choices else action.metavar or action.dest.upper()
    words = [*action.option_strings, *([str(value)] if action.nargs != 0 else [])]
    return " ".join(words) + "..." * (action.nargs in ("+", "*"))


def _anchor(title: str) -> str:
    return title.lower().replace(".", "")


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(_cell, line)) + " |" for line in lines)


def _cell(text: str) -> str:
    """`text` on one line. Outside code spans, a bar would end the cell and `<` begin a tag."""
    spans = text.split("`")
    spans[::2] = [span.replace("|", "\\|").replace("<", "&lt;") for span in spans[::2]]
    paragraphs = re.split(r"\n\n|\n(?=- )", "`".join(spans))
    return "<br>".join(" ".join(paragraph.split()) for paragraph in paragraphs)
