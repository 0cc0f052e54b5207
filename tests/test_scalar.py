from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim2real.graph import OPERATIONS, Graph
from sim2real.graph.scalar import scalar
from sim2real.policies import Network

BINARY = "add subtract multiply divide floor_divide less less_equal greater greater_equal equal"
BINARY += " not_equal logical_and logical_or arctan2 minimum maximum power"
numbers = st.floats() | st.sampled_from([0.0, -0.0, 0.5, 1.5, -2.5, 1.0])


@given(numbers, numbers, numbers)
def test_every_operation_agrees_with_numpy(a, b, c):
    values = {"a": a, "b'\n": b, "c": c}
    for name in OPERATIONS:
        count = 3 if name == "where" else 1 + (name in BINARY.split())
        graph = Graph((*(("read", key) for key in values), (name, *range(count))), {"y": 3})
        with np.errstate(all="ignore"):
            expected = graph({key: np.float64(x) for key, x in values.items()})["y"]
        np.testing.assert_allclose(scalar(graph)(values), [expected], rtol=1e-12, err_msg=name)


@pytest.mark.parametrize("activation", ["softsign", "tanh", "relu", "elu"])
def test_a_single_observation_gives_what_a_batch_does(furuta, activation):
    rng, zero = np.random.default_rng(0), Network.zeros(furuta, [5, 4])
    arrays = {
        key: rng.normal(size=getattr(zero, key).shape) for key in ("weights", "offset", "scale")
    }
    policy = replace(zero, activation=activation, squash=activation == "elu", clip=2.0, **arrays)
    batch = rng.normal(size=(20, 6))
    np.testing.assert_allclose([policy(row) for row in batch], policy(batch), atol=1e-12)
