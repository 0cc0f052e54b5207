"""What each task's `draft` takes and returns, and the templates and spelling that they share."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from sim2real.env import Mjcf
from sim2real.env.urdf.document import listed

RATE = 50


@dataclass(frozen=True)
class ModelFile:
    """The user's model, loaded from `path` within the new folder and starting from `keyframe`.

    `speeds` has the velocity limits that are known, by joint, in rad/s or m/s.
    """

    mjcf: Mjcf
    path: str
    keyframe: str | None
    speeds: Mapping[str, float]

    @property
    def rate(self) -> float:
        """The control rate in Hz nearest to `RATE` that takes whole physics steps."""
        timestep = float(self.mjcf.model.opt.timestep)
        return float(f"{1 / (max(1, round(1 / RATE / timestep)) * timestep):.6g}")

    def code(self, *arguments: str) -> str:
        """The source code of the `Mjcf(...)` that loads it, with further `arguments`."""
        keyframe = [f"keyframe={quoted(self.keyframe)}"] * bool(self.keyframe)
        return f"Mjcf({', '.join([quoted(self.path), *arguments, *keyframe])})"

    def action_code(self, name: str) -> str:
        """A control's entry in a list of actions, with its comma and a comment on any guess."""
        rest, entry = self.mjcf.rest, self.mjcf.controls.index(name)
        control = rest.controls[entry]
        action = control.guess(rest.data.ctrl[entry])
        parts = [quoted(name), repr(action.low), repr(action.high)]
        parts += [quoted(action.unit)] * bool(action.unit) + [f"safe={json.dumps(action.safe)}"]
        parts += [f"initial={action.initial!r}"] * (action.initial != action.safe)
        notes = ["a guess: the model sets no limits"] * (not control.is_limited)
        notes += ["choose `safe`: 0 may move it"] * (not control.meaning)
        return f"Action({', '.join(parts)})," + f"  # {'; '.join(notes)}" * bool(notes)

    def guessed_actions(self, names: Collection[str]) -> Iterator[str]:
        """A sentence on each kind of guess that `action_code` makes for these controls."""
        controls = [control for control in self.mjcf.rest.controls if control.name in names]
        if unlimited := listed(control.name for control in controls if not control.is_limited):
            yield f"The model sets no limits for {unlimited}, so those in env.py are made up."
        if unclear := listed(control.name for control in controls if not control.meaning):
            yield (
                f"The model does not show what is safe to send to {unclear}, so a fault calls the "
                "adapter's own stop. Choose `safe` in env.py before a robot moves."
            )


class Draft(NamedTuple):
    """The generated texts by their path in the new folder, and a sentence on each assumption.

    `lighter_study` is a study without inference, for a model that the kernel cannot run.
    """

    files: dict[str, str]
    assumptions: list[str]
    lighter_study: str | None = None


def render(template: str, **values: Any) -> str:
    """The text of `templates/<template>.jinja`, filled in with `values`."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader("sim2real.study.scaffold"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["toml"] = partial(json.dumps, ensure_ascii=False)
    templates.filters |= {"quoted": quoted, "short": short, "fine": fine}
    return templates.get_template(f"{template}.jinja").render(values)


def quoted(name: Any) -> str:
    """A name as a Python string literal, which is safe in code and in comments alike."""
    return json.dumps(name, ensure_ascii=False) if str(name).isprintable() else ascii(name)


def short(value: float) -> str:
    """A number as code, with three significant digits."""
    return repr(float(f"{value:.3g}"))


def fine(value: float) -> str:
    """A number as code, with four decimals."""
    return repr(round(float(value), 4) + 0.0)


def sum_code(terms: Iterable[str]) -> str:
    """The code of a sum, without terms of 0 and with no "+ -"."""
    first, *rest = (term for term in terms if term not in ("0", "-0"))
    return first + "".join(f" - {term[1:]}" if term[0] == "-" else f" + {term}" for term in rest)
