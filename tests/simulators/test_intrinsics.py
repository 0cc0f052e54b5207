"""Every operation of a graph, in the compiled kernel against NumPy in float64."""

import numpy as np
import pytest
from helpers import Script, integrator

from sim2real import Input
from sim2real.graph import OPERATIONS
from sim2real.simulators import CompiledSimulator

UNARY = [
    "sin",
    "cos",
    "tan",
    "arctan",
    "exp",
    "log",
    "sqrt",
    "tanh",
    "sign",
    "floor",
    "rint",
    "negative",
    "absolute",
    "logical_not",
]
ARITY = {name: 1 if name in UNARY else 3 if name == "where" else 2 for name in OPERATIONS}


def apply(name, a, b):
    return getattr(np, name)(*[a, b, -b][: ARITY[name]])


@pytest.fixture(scope="module")
def computed():
    rng, special = np.random.default_rng(0), [0, 1, -1, 2, -3, 0.5]
    a, b = rng.normal(0, 1, (2, 4000)) * 10 ** rng.uniform(-4, 1.4, (2, 4000))
    a, b = np.append(a, np.repeat(special, 6)), np.append(b, np.tile(special, 6))
    inputs = np.stack([a, b], axis=-1)[:, None].astype(np.float32).astype(float)
    env = integrator(
        inputs=[Input("a", 0), Input("b", 0)],
        observation=lambda s: {name: apply(name, s.a, s.b) for name in OPERATIONS},
    )
    trace = (
        CompiledSimulator(env)
        .rollout(Script([0]), env.domains(n=len(a)), steps=1, inputs=inputs, record=True)
        .trace
    )
    return inputs[:, 0].T, trace


@pytest.mark.parametrize("name", OPERATIONS)
def test_the_kernel_agrees_with_numpy(computed, name):
    (a, b), trace = computed
    with np.errstate(all="ignore"):
        expected = apply(name, a, b).astype(float)
    fair = ~(np.abs(expected) > (50 if name in ("tan", "floor_divide") else 1e30))
    relative = {"tan": 3e-5, "power": 3e-5}.get(name, 1e-6)
    found = trace[f"observation/{name}"][:, 0]
    assert name not in ("sin", "cos", "tanh") or np.abs(found).max() <= 1
    np.testing.assert_allclose(found[fair], expected[fair], rtol=relative, atol=4e-7)
