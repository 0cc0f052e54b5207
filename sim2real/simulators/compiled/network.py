"""A dense network inside the kernel. Each lane has weights of its own."""

from collections.abc import Sequence

import numpy as np

from sim2real.domain.space import Array
from sim2real.math import Value, clip
from sim2real.policies import Formula, Network
from sim2real.policies.layers import ACTIVATIONS
from sim2real.simulators.compiled.program import WORK, Index, Program

UNROLLED = 400
"""A layer with more weights is a loop over its units, which keeps the code small."""

PARTIAL_SUMS = 4
"""In such a loop, so many sums grow side by side, and none waits for the one before."""


def kernel_weights(policy: Network | Formula, weights: Array) -> Array:
    """(k, weights) variants as the kernel reads them.

    A network's offset and scale go into its first layer, where they cost nothing per step. Its
    `clip` becomes limits on the raw observation, after the weights.
    """
    if isinstance(policy, Formula):
        return weights
    _, inputs, units = next(policy.layers())
    layer = weights[:, : (inputs + 1) * units].reshape(len(weights), units, -1).copy()
    layer /= np.append(policy.scale, 1)
    layer[..., -1] -= np.einsum("kui,i->ku", layer[..., :-1], policy.offset)
    parts = [layer.reshape(len(weights), -1), weights[:, (inputs + 1) * units :]]
    if policy.clip:
        limits = policy.offset + np.outer([-1, 1], policy.clip * np.abs(policy.scale))
        parts.append(np.tile(limits.ravel(), (len(weights), 1)))
    return np.hstack(parts)


def requests(code: Program, policy: Network | Formula, observation: Sequence[Value]) -> list[Value]:
    """What the policy asks for. The code depends on its shape, and not on its weights."""
    size = kernel_weights(policy, policy.weights[None]).shape[1]
    for n in range(size):
        code.slot("weight", n)
    if isinstance(policy, Formula):
        names = (*policy.interface.observations, *policy.gains)
        gains = [code.given("weight", n) for n in range(size)]
        return list(policy.graph(dict(zip(names, (*observation, *gains), strict=True))).values())

    x = list(observation)
    if policy.clip:
        limits = [code.given("weight", n) for n in range(len(policy.weights), size)]
        x = list(map(clip, x, limits, limits[len(x) :]))
    for depth, (start, inputs, units) in enumerate(policy.layers()):
        activation = ACTIVATIONS[policy.activation] if depth < len(policy.hidden) else lambda y: y
        if inputs * units <= UNROLLED:
            x = [activation(_weighted(code, x, start + n * (inputs + 1), 1)) for n in range(units)]
            continue
        outputs = [code.slot("unit", depth, n) for n in range(units)]
        with code.repeat(units) as unit:
            total = _weighted(code, x, unit * (inputs + 1) + start, PARTIAL_SUMS)
            code.row(WORK, unit, outputs[0].cell.key).set(activation(total))
        x = [each.get() for each in outputs]
    return policy.interface.decode(x, policy.squash)


def _weighted(code: Program, x: Sequence[Value], first: Index | int, parts: int) -> Value:
    def weight(k: int) -> Value:
        return code.row(WORK, first + k, ("weight", 0)).get()

    sums = [weight(len(x)), *[0.0] * (parts - 1)]
    for k, value in enumerate(x):
        sums[k % parts] += weight(k) * value
    return sum(sums)
