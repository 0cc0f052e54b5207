"""AdamW, with a rate, a decay and a gradient clip for each module of a network."""

from collections.abc import Container, Mapping
from math import isfinite, sqrt

import torch
from torch import Tensor, nn

from sim2real.learners.neural.settings import Tuning

BETAS, EPSILON = (0.9, 0.999), 1e-5


class Optimiser:
    """All weights become views of one vector, and so do their gradients.

    On small networks torch's own optimisers take a sixth of each step, and seconds to import.
    """

    def __init__(
        self, modules: Mapping[str, nn.Module | None], common: Tuning, own: Mapping[str, Tuning]
    ) -> None:
        groups = {name: list(each.parameters()) for name, each in modules.items() if each}
        parts = [part for group in groups.values() for part in group]
        self._weights = nn.utils.parameters_to_vector(parts).detach()
        zeros = self._weights.new_zeros((5, len(self._weights)))
        self._gradient, self._first, self._second, self._rates, self._kept = zeros
        self._spans, self._count, end = {}, 0, 0
        for name, group in groups.items():
            start = end
            for part in group:
                span = slice(end, end := end + part.numel())
                part.data = self._weights[span].view_as(part)
                part.grad = self._gradient[span].view_as(part)
            settings = common.model_dump() | own.get(name, common).model_dump(exclude_none=True)
            self._spans[name] = slice(start, end), settings
        self.schedule(0.0)

    def schedule(self, progress: float, frozen: Container[str] = ()) -> None:
        """Set the rates for when this share of the training has passed."""
        for name, (span, settings) in self._spans.items():
            rate = settings["learning_rate"] * (1 - settings["anneal"] * progress)
            rate *= name not in frozen
            self._rates[span], self._kept[span] = rate, 1 - rate * settings["weight_decay"]

    def step(self, loss: Tensor) -> None:
        """Descend, unless a gradient is not finite."""
        gradient = self._gradient.zero_()
        loss.backward()
        for span, settings in self._spans.values():
            norm = torch.linalg.vector_norm(gradient[span]).item()
            if not isfinite(norm):
                return
            if norm > settings["gradient_clip"]:
                gradient[span].mul_(settings["gradient_clip"] / norm)
        self._count += 1
        first, second = (1 - beta**self._count for beta in BETAS)
        self._first.lerp_(gradient, 1 - BETAS[0])
        self._second.lerp_(gradient.square(), 1 - BETAS[1])
        size = self._second.sqrt().div_(sqrt(second)).add_(EPSILON)
        self._weights.mul_(self._kept).addcdiv_(self._first * self._rates, size, value=-1 / first)
