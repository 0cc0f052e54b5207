"""A physical constant of a robot."""

from dataclasses import KW_ONLY, dataclass
from math import inf, isfinite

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
