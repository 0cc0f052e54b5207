"""The base of every table in a study file, and plain messages for what pydantic rejects."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from sim2real.errors import InputError, unknown

T = TypeVar("T", bound="Options")


def ordered(ends: list[float]) -> list[float]:
    """Return `ends` if they are [low, high] with low < high, and raise a `ValueError` if not."""
    if len(ends) != 2:
        raise ValueError(f"expected [low, high], not {ends}.")
    if ends[0] > ends[1]:
        raise ValueError(f"{ends} is reversed. Write {ends[::-1]}.")
    if ends[0] == ends[1]:
        raise ValueError(f"{ends} is empty. Make its high end larger than its low end.")
    return ends


Interval = Annotated[list[float], AfterValidator(ordered)]
Count = Annotated[int, Field(ge=1, le=1_000_000)]


class Options(BaseModel):
    """A table of a study file. It is frozen, is validated when made, and refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and cls.model_config["extra"] == "forbid":
            for key in data:
                if key not in cls.model_fields:
                    raise ValueError(unknown("key", key, cls.model_fields))
        return data


@dataclass(frozen=True)
class Formerly:
    """Annotates a new option of a method or a learner with the value that acts as before it came.

    With `restarts: Annotated[int, Formerly(0)] = 3`, a stored run that lacks the key goes on with
    0, and a new run gets 3 or its study's value. It works on the component's own fields, and not
    on those of a table within it.
    """

    value: Any


def former_values(options: object) -> dict[str, Any]:
    """The value of each `Formerly` among an object's fields, by the field's name."""
    fields = type(options).model_fields if isinstance(options, Options) else {}
    marks = ((key, mark) for key, field in fields.items() for mark in field.metadata)
    return {key: mark.value for key, mark in marks if isinstance(mark, Formerly)}


def undotted(table: Any, is_leaf: Callable[[Any], object]) -> Any:
    """Return `table` with keys such as `body.arm.mass`, which TOML splits at their dots, rejoined.

    `is_leaf` says of a nested table whether it is a value, and not the rest of a key.
    """
    if not isinstance(table, Mapping):
        return table
    flat: dict[str, Any] = {}
    for name, entry in table.items():
        if isinstance(entry, Mapping) and not is_leaf(entry):
            flat |= {f"{name}.{rest}": item for rest, item in undotted(entry, is_leaf).items()}
        else:
            flat[name] = entry
    return flat


def _holds_values(entry: Mapping[str, Any]) -> bool:
    return not entry or not all(isinstance(value, Mapping) for value in entry.values())


DottedValues = BeforeValidator(lambda table: undotted(table, lambda entry: not entry))
"""Annotates a dict whose keys may hold dots, and whose values are no tables."""
DottedTables = BeforeValidator(lambda table: undotted(table, _holds_values))
"""Annotates a dict whose keys may hold dots, and whose values may be tables."""


def parse(model: type[T], data: Any, place: str = "") -> T:
    """Return `data` validated as `model`.

    Raises:
        InputError: With one line per problem. Each key is named below the dotted key `place`.
    """
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = [_describe(problem, place) for problem in error.errors()]
        raise InputError("\n".join(dict.fromkeys(problems))) from None


def _describe(problem: Mapping[str, Any], place: str) -> str:
    key = ".".join(str(part) for part in (place, *problem["loc"]) if part != "")
    if problem["type"] == "value_error":
        text = str(problem["ctx"]["error"])
    elif problem["type"] == "missing":
        text = "this key is missing. Add it."
    elif problem["type"] in ("model_type", "dict_type"):
        text = f"expected a table such as {{ key = value }}, not {problem['input']!r}."
    else:
        text = f"{problem['msg'].replace('Input should', 'must')}, not {problem['input']!r}."
    return f"{key}: {text}" if key else text
