"""`AdamW` for torch's modules."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from sim2real.networks.adamw import ROWS, AdamW
from sim2real.networks.settings import Tuning


class Optimiser(AdamW):
    """AdamW on `modules`, each with its `own` settings or else the `common` ones, which are full.

    All weights become views of one vector, and so do their gradients.
    On small networks torch's own optimisers take a sixth of each step, and seconds to import.
    On the CPU this one works on NumPy's view of the same memory, which is quicker still.
    """

    def __init__(
        self, modules: Mapping[str, nn.Module | None], common: Tuning, own: Mapping[str, Tuning]
    ) -> None:
        groups = {name: list(each.parameters()) for name, each in modules.items() if each}
        parts = [part for group in groups.values() for part in group]
        weights = nn.utils.parameters_to_vector(parts).detach()
        table, end = torch.vstack([weights, weights.new_zeros((ROWS - 1, len(weights)))]), 0
        for part in parts:
            span = slice(end, end := end + part.numel())
            part.data, part.grad = table[0, span].view_as(part), table[1, span].view_as(part)
        sizes = {name: sum(part.numel() for part in group) for name, group in groups.items()}
        super().__init__(table.numpy() if table.is_cpu else table, sizes, common, own)

    def step(self, loss: Tensor) -> None:
        """Take one step down the gradient of a scalar `loss`."""
        self.differentiate(loss)
        self.descend()

    def differentiate(self, loss: Tensor) -> None:
        """Set the gradient to that of a scalar `loss`."""
        self.gradient[:] = 0
        loss.backward()
