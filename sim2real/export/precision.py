"""Whether an export can compute in float32, and keeping such a one within its limits."""

import numpy as np

from sim2real.export.tape import ExportTape
from sim2real.math import clip
from sim2real.policies import Interface
from sim2real.policies.neural import NeuralPolicy

SINGLE_UP_TO = 300.0
"""How far a float32 model may magnify its rounding: to about 1e-5 of an action's range."""


def fits_single(policy: object) -> bool:
    """Whether float32 is accurate enough. It would blur a mean of 100 with a deviation of 0.01.

    Only networks for continuous actions qualify. A formula or a choice of levels may jump where a
    rounded number crosses a threshold, and levels must also come out exact.
    """
    if not isinstance(policy, NeuralPolicy) or policy.interface.levels:
        return False
    (matrix, bias), *later = policy.architecture.unpack(np.asarray(policy.weights, float))
    gain = np.prod([max(1, *np.linalg.norm(each, axis=0)) for each, _ in later])
    typical = np.resize(abs(policy.offset / policy.scale) + 1, len(matrix))
    middle, reach = policy.interface.output_map
    terms = [*(gain * (typical @ abs(matrix) + abs(bias))), *(abs(middle) / reach)]
    return bool(np.max(terms) <= SINGLE_UP_TO)


def keep_single_within(tape: ExportTape, interface: Interface) -> None:
    """Clip the outputs to limits rounded inward: in float32, 0.1 would let 0.100000001 through."""
    low, high = np.array([interface.low, interface.high], np.float32)
    inner = (
        np.where(low < np.array(interface.low), np.nextafter(low, high), low),
        np.where(high > np.array(interface.high), np.nextafter(high, low), high),
    )
    sent = [name for name in ("action", "command") if name in tape.outputs]
    tape.outputs |= {name: clip(tape.outputs[name], *inner) for name in sent}
