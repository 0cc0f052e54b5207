"""Disturbances that hit a simulated robot at random times."""

from dataclasses import KW_ONLY, dataclass

from sim2real.base.fields import check_fields
from sim2real.domain.parameter import check_numbers
from sim2real.errors import require
from sim2real.math import Value, where


@dataclass(frozen=True)
class Push:
    """A sudden change of one state, such as a shove that adds to the base's velocity.

    Simulators and the twin apply it at the start of a control step. No function can read it, no
    log holds it, and no replay has it.

    Raises:
        InputError: If `size` is negative, or `every` is not above 0.
    """

    state: str
    """The name of the state that it changes."""
    size: float
    """The change is uniform within ± this, in the state's unit. It is the nominal value of the
    parameter `push.<state>`."""
    _: KW_ONLY
    every: float
    """The mean time between pushes, in s. Each step is as likely to have one as any other."""

    def __post_init__(self) -> None:
        owner = f"the push on {self.state}"
        check_fields(owner, self)
        check_numbers(owner, {"size": self.size, "every": self.every})
        require(self.size >= 0 and self.every > 0, f"{owner} needs size >= 0 and every > 0.")

    @property
    def parameter(self) -> str:
        """The name of the parameter that holds its size."""
        return f"push.{self.state}"

    def change(self, size: Value, dt: float, chance: Value, share: Value) -> Value:
        """What one control step adds to the state, which is mostly 0.

        Args:
            size: The value of its parameter.
            dt: The length of the step, in s.
            chance: A uniform draw from 0 to 1, which decides whether there is a push.
            share: Another, which decides its size and sign.
        """
        return where(chance < dt / self.every, size * (2 * share - 1), 0.0)
