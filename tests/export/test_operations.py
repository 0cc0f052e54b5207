"""Every operation of a graph means in an export what it means in NumPy."""

from itertools import product

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from sim2real.graph import OPERATIONS, Graph
from sim2real.policies import Formula, Interface

ARITY = {name: getattr(np, name).nin if name != "where" else 3 for name in OPERATIONS}
# Not 0.5: NumPy raises -inf to that power by its square root, which is NaN, unlike C's pow.
EDGES = [0.0, -0.0, 1.0, -1.0, 0.1, -0.1, -0.5, 1.5, 2.5, -2.5, 3.0, 1e-200, -700.0, 1e9]
WIDE = 1e30


def formula(nodes, outputs):
    names, n = tuple(f"out{index}" for index in outputs), len(outputs)
    limits = ("",) * n, (-WIDE,) * n, (WIDE,) * n, (False,) * n
    graph = Graph(tuple(nodes), dict(zip(names, outputs, strict=True)))
    return Formula(Interface(("a", "b"), names, *limits, 1.0), graph, (), np.zeros(0))


def compare(exported, policy, rows, tolerance):
    for row in rows:
        exported.reset()
        found, wanted = exported(observation=row)["action"], policy(row)
        if exported.about["format"] == "c" and np.isnan(wanted).any():
            assert exported.status == 2
        else:
            np.testing.assert_allclose(found, wanted, tolerance, tolerance, err_msg=str(row))


def test_each_operation_at_its_edges(format, deploy):
    """Dividing the readings brings in infinities and NaN, and a result's NaN shows as 12345."""
    nodes = [("read", "a"), ("read", "b"), ("constant", 12345.0), ("divide", 0, 1)]
    outputs = []
    for name, pair in product(OPERATIONS, [(0, 1, 2), (3, 0, 1), (1, 3, 0), (3, 3, 1)]):
        n = len(nodes)
        nodes += [(name, *pair[: ARITY[name]]), ("equal", n, n), ("where", n + 1, n, 2)]
        outputs.append(n + 2)
    policy = formula(nodes, outputs)
    compare(deploy(policy, None, format), policy, product(EDGES, EDGES), 1e-12)


def test_a_zero_keeps_its_sign_through_a_branch(format, deploy):
    nodes = [("read", "a"), ("read", "b"), ("constant", -1.0), ("where", 0, 1, 1)]
    policy = formula([*nodes, ("arctan2", 3, 2)], [4])
    compare(deploy(policy, None, format), policy, product([0, 1], [0.0, -0.0]), 1e-12)


@st.composite
def formulas(draw):
    """Jumps are fed exact values only, since the last digit of a sine differs between libraries."""
    nodes = [("read", "a"), ("read", "b"), ("constant", draw(st.sampled_from([*EDGES, np.inf])))]
    rounded = ["sin", "cos", "tan", "arctan", "arctan2", "exp", "log", "tanh", "power"]
    exact = sorted(set(OPERATIONS) - set(rounded))
    for name in draw(st.lists(st.sampled_from(exact), min_size=8, max_size=20)):
        nodes.append((name, *(draw(st.integers(0, len(nodes) - 1)) for _ in range(ARITY[name]))))
    last = draw(st.sampled_from(rounded))
    nodes.append((last, *(draw(st.integers(0, len(nodes) - 1)) for _ in range(ARITY[last]))))
    return formula(nodes, range(len(nodes)))


@settings(max_examples=15)
@given(formulas(), st.lists(st.tuples(*[st.floats(-9, 9)] * 2), min_size=5, max_size=5))
def test_random_graphs_match_numpy(deploy, policy, rows):
    for format in ("onnx", "c"):
        compare(deploy(policy, None, format), policy, rows, 1e-9)
