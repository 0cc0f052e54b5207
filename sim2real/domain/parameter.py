"""A physical constant of a robot."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from math import inf, isfinite
from numbers import Real

from sim2real.errors import require


@dataclass(frozen=True)
class Parameter:
    """A named constant, with the bounds outside which it makes no physical sense.

    `low` and `high` are inclusive. `positive` excludes zero too, as a mass or a length must.
    """

    name: str
    nominal: float
    unit: str = ""
    _: KW_ONLY
    low: float = -inf
    high: float = inf
    positive: bool = False

    def __post_init__(self) -> None:
        check_unit(self.name, self.unit, "Give bounds as low= and high=.")
        check_numbers(self.name, {"nominal": self.nominal})
        self.check(self.nominal)

    def check(self, value: float) -> None:
        """Refuse a value that is not physical."""
        if self.low <= value <= self.high and isfinite(value) and (value > 0 or not self.positive):
            return
        rules = {
            "be finite": isfinite(value),
            "be above 0": value > 0 or not self.positive,
            f"be at least {self.low:g}": value >= self.low,
            f"be at most {self.high:g}": value <= self.high,
        }
        amount = f"{value:g} {self.unit}".strip()
        for rule, holds in rules.items():
            require(holds, f"{self.name} = {amount} is not physical: it must {rule}.")


def check_unit(name: str, unit: object, hint: str) -> None:
    """A number in a unit's place is nearly always an argument that has slipped."""
    require(isinstance(unit, str), f"the unit of {name} must be text, not {unit!r}. {hint}")


def check_numbers(owner: str, values: Mapping[str, object], optional: bool = False) -> None:
    for key, value in values.items():
        require(
            (optional and value is None) or (isinstance(value, Real) and isfinite(value)),
            f"{key} of {owner} must be one finite number, not {value!r}.",
        )
