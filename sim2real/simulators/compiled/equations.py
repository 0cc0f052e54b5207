"""Dynamics that an env gives as equations."""

from collections.abc import Mapping
from dataclasses import dataclass

from sim2real.math import Value
from sim2real.simulators.compiled.dynamics import Context, assign, values


@dataclass(frozen=True)
class Equations:
    """A `Dynamics` by the classical Runge-Kutta method. Every state is integrated."""

    context: Context

    def begin(self) -> None:
        """No state follows from the others."""

    refresh = begin

    def advance(self, drive: Mapping[str, Value]) -> None:
        context, h = self.context, self.context.timestep
        x, given = values(context.state), {**drive, **context.parameters}
        total = slopes = context.env.derivatives(x | given)
        for reach, weight in [(h / 2, 2), (h / 2, 2), (h, 1)]:
            slopes = context.env.derivatives({n: x[n] + reach * slopes[n] for n in x} | given)
            total = {n: total[n] + weight * slopes[n] for n in x}
        assign(context.state, {n: x[n] + h / 6 * total[n] for n in x})
