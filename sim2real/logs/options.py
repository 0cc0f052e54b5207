"""The `[logs]` table of a study."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from sim2real.base.options import DottedValues, Options, undotted
from sim2real.logs.units import factor


def _as_list(names: Any) -> Any:
    return [names] if isinstance(names, str) else names


def _unit_or_factor(unit: Any) -> Any:
    if not (unit is None or isinstance(unit, str) or (type(unit) in (int, float) and unit > 0)):
        raise ValueError(f'expected a unit such as "deg" or a factor above 0, not {unit!r}.')
    return unit


def _one_or_minus_one(sign: Any) -> int:
    if sign not in (1, -1):
        raise ValueError(f"must be 1 or -1, not {sign!r}. Give any other factor as unit.")
    return int(sign)


Names = Annotated[list[str], Field(min_length=1), BeforeValidator(_as_list)]


class ColumnAndUnit(Options):
    """A column of a log, and its unit. A name or a list of names stands for `{ column = ... }`."""

    column: Names | None = None
    """The column's name, or a list of names of which the first one present is used. Letter case,
    spaces, underscores and a unit suffix do not matter."""
    unit: Annotated[str | float | None, BeforeValidator(_unit_or_factor)] = None
    """The logged unit, such as `"deg"` or `"ms"`, or a factor above 0 that converts the logged
    values to the env's unit (for the time, to seconds). It overrides a unit that the file states,
    and turns off the check for angles in degrees. Known are the units of time, angle (`rad`,
    `deg`, `rev`, `rpm`), length, mass, voltage, current, force, torque and pressure, `%`, and
    their products and quotients."""

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, data: Any) -> Any:
        return {"column": data} if isinstance(data, str | list) else data


class Time(ColumnAndUnit):
    """Where a log's time comes from."""

    @model_validator(mode="after")
    def _unit_of_time(self) -> Self:
        if isinstance(self.unit, str) and not factor(self.unit, "s"):
            raise ValueError(
                f"{self.unit!r} is no unit of time. Use s, ms, us, ns, or the seconds per count."
            )
        return self


class Column(ColumnAndUnit):
    """Where one of an env's signals comes from: `sign * converted value + offset`.

    `column`, `header`, `value` and `files` exclude each other. The last three give a constant, so
    they are for inputs and actions only.
    """

    header: str | None = None
    """The name of a header field: a line such as `# gain = 32` or `gain: 32` above the table, or
    a single value or an attribute in a JSON, npz, HDF5, MATLAB or Parquet file."""
    value: float | None = None
    """A constant for all logs, in the env's unit unless `unit` is given."""
    files: Annotated[dict[str, float], DottedValues] | None = None
    """A constant per file, keyed by the end of its path, as in `{ "loaded.csv" = 0.2 }`. The
    longest key that matches is used."""
    time: Time | None = None
    """The time column of this signal, if it has one of its own: a name, or `{ column, unit }`. By
    default, where time columns stand between the signals, the one to its left."""
    sign: Annotated[int, BeforeValidator(_one_or_minus_one)] = 1
    """1 or -1. It multiplies the converted value, or reverses LeRobot's share of a range."""
    offset: float = 0.0
    """Added last, in the env's unit."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        keys = ("column", "header", "value", "files")
        given = [key for key in keys if getattr(self, key) is not None]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} exclude each other. Keep one.")
        return self


def _is_column(table: Mapping[str, Any]) -> bool:
    """False for `{value = "grip"}`, which comes from a signal named like `gripper.value`."""
    return not table or any(
        key in Column.model_fields
        and not (key in ("value", "offset") and isinstance(entry, str | list | Mapping))
        for key, entry in table.items()
    )


_DottedSignals = BeforeValidator(lambda columns: undotted(columns, _is_column))


class Long(Options):
    """The layout of a long table, in which each row says what it holds. A name stands for
    `{ names = ... }`."""

    names: str
    """The column that says which signal or joint a row is of."""
    values: Names | None = None
    """The columns with the values. Of one, each name becomes a column; of several, each pair does,
    as in `elbow.position`. By default the column `value`, else all numbers but the time."""
    units: str | None = None
    """The column with each row's unit. By default `unit` or `units`, if there is one."""

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, data: Any) -> Any:
        return {"names": data} if isinstance(data, str) else data


def _labels(given: Any) -> Any:
    labels = given if isinstance(given, list) else [given]
    if not labels or not all(isinstance(label, str | int | float) for label in labels):
        raise ValueError(f"expected a text, a number or a list of them, not {given!r}.")
    return labels


def _names_or_table_of_names(given: Any) -> Any:
    given = undotted(given, lambda entry: not entry)
    for names in given.values() if isinstance(given, dict) else [] if given is None else [given]:
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise ValueError(f'expected a list of joints such as ["pan", "elbow"], not {names!r}.')
    return given


Labels = Annotated[list[str | bool | int | float], BeforeValidator(_labels)]


class LogOptions(Options):
    """How to read logs: the `[logs]` table of a study. Every key is optional."""

    time: Time | None = None
    """The time column: a name, or `{ column, unit }`. By default, one named like `time`, `t` or
    `timestamp`. Dates and their serial numbers, times of day, ROS pairs of seconds and
    nanoseconds, and s, ms, µs or ns since 1970 are recognised. Other numbers are seconds if rows
    lie 10 µs to under 1 s apart, or at most one control step. Otherwise the unit must be stated."""
    rate: Annotated[float, Field(ge=1e-6, le=1e9)] | None = None
    """Rows per second, for a log with no time column. A time column takes precedence."""
    variable: Names | None = None
    """One name or several: a workbook's sheets, a bag's topics, or the arrays, groups, structs or
    cells of a JSON, npz, HDF5 or MATLAB file, such as `"runs[2]"`. By default, the sheets and
    topics that hold the env's signals, and the arrays of the most common length."""
    joints: Annotated[
        list[str] | dict[str, list[str]] | None, BeforeValidator(_names_or_table_of_names)
    ] = None
    """The joints in an array that does not name them as the env does, such as a
    `Float64MultiArray`, in its order. A list holds for every array of its length, and a table
    gives each its own, as in `{ "/arm_controller/commands" = ["pan", "elbow"] }`. By default, a bag
    or a LeRobot data set is taken to have the env's order, and an HDF5 file its `joint_names`."""
    lerobot_units: Literal["degrees", "range_m100_100", "range_0_100", "radians"] | None = None
    """The unit of the positions in a LeRobot data set, which does not record it: `"degrees"` if the
    robot had `use_degrees`, and else `"range_m100_100"`. The two ranges span the joint's range in
    the model. A gripper runs from 0 to 100, except with `"radians"`. By default the values decide,
    and the log is refused if they cannot."""
    stamps: Literal["aligned", "header", "bag"] = "aligned"
    """What times a bag's messages. `"aligned"` uses their headers, and moves a message without one
    onto that clock by when the joint states arrived. `"header"` takes the headers' clock and the
    bag's to be the same. `"bag"` uses only the times of arrival."""
    where: Annotated[dict[str, Labels], DottedValues] = Field(default_factory=dict)
    """The rows to read: for each column, the text or number that it must hold, or a list of them,
    as in `{ "field.name0" = "elbow", episode = [0, 2] }`. By default, all rows."""
    long: Long | None = None
    """For a table with one row per name and value: the column of names, or a table with the keys
    of `Long`. It is not needed where the names are those of the env's signals."""
    velocities: bool = False
    """Whether replays start from the logs' velocities, which every log must then hold. By default
    they start from a derivative of the positions, since a robot's own filter lags. It suits
    velocities that do not lag, beside positions that are coarse or logged slowly."""
    columns: Annotated[dict[str, Column], _DottedSignals] = Field(default_factory=dict)
    """For each signal: a column, a list of spellings, or a table with the keys of `Column`. A
    signal without an entry comes from the column of its name, whatever the letter case, spaces,
    underscores and unit suffix, so `Arm Angle (deg)` needs none. Failing that, it comes from the
    column of its joint. An input without such a column comes from a header field of its name, else
    from the env if that declares one fixed number. One that the dynamics do not read may be absent,
    except in a manual target's logs."""
