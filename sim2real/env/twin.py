"""The held-out simulator that stands in for a robot."""

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from sim2real.base.fields import check_fields
from sim2real.domain.parameter import check_numbers

USER_PACKAGE = "sim2real_user_"
"""The prefix of the names of the packages that users' files are loaded into."""


class Plant(Protocol):
    """The physics of a twin. The library adds delay, noise, encoders and the velocity filter."""

    def reset(self, state: Mapping[str, float]) -> Mapping[str, float] | None:
        """Start an episode.

        Args:
            state: The start value of every state, by name.

        Returns:
            None, or the state that it has taken if it computes part of it, such as sensors.
        """

    def advance(self, drive: Mapping[str, float], dt: float) -> Mapping[str, float]:
        """Simulate for a while.

        Args:
            drive: The applied actions and the inputs, by name. They are constant meanwhile.
            dt: The duration, in s.

        Returns:
            The new state, by name.
        """


@dataclass(frozen=True)
class Twin:
    """A held-out simulator that stands in for the robot, to try a study before one is at stake.

    Raises:
        InputError: If a value is not one finite number.
    """

    parameters: Mapping[str, float]
    """Its values by name, pattern or factor, which no method can see. The rest are nominal."""
    plant: Callable[[Mapping[str, float]], Plant] | None = None
    """Builds other physics from the values of all parameters. By default the twin runs the env's
    own dynamics in float64."""

    def __post_init__(self) -> None:
        if isinstance(self.parameters, Mapping):
            check_numbers("the twin", self.parameters)
        check_fields("the twin", self)

    @property
    def sources(self) -> list[Path]:
        """The file that defines the plant, then the others that its env folder has imported."""
        home = inspect.getmodule(getattr(self.plant, "func", self.plant))  # a partial has `func`
        if home is None or not getattr(home, "__file__", None):
            return []
        package = home.__name__.partition(".")[0]
        loaded = sorted(sys.modules) if package.startswith(USER_PACKAGE) else []
        names = [n for n in loaded if n.startswith(f"{package}.") and n != f"{package}.env"]
        files = [home.__file__, *(sys.modules[name].__file__ for name in names)]
        return [Path(file) for file in dict.fromkeys(files) if file]
