import json
import math

import numpy as np
import pytest

from sim2real import InputError
from sim2real import math as m
from sim2real.env.tracing import Names, trace
from sim2real.graph import Graph


def traced(function):
    return trace("law", function, Names("signal", ["a", "b"]), outputs=["y"])


def test_a_stored_graph_computes_what_the_function_does():
    def law(a, b):
        choice = m.where((a > 0) & ~(b > 1) | (a < -2), a**3, np.float64(2) ** b)
        return choice + a % 0.7 - m.clip(b, -np.inf, 0.5) / (1 + abs(m.wrap(9 * a)))

    text = json.dumps(traced(lambda s: law(s.a, s["b"])).to_json(), allow_nan=False)
    a, b = np.random.default_rng(0).normal(0, 2, (2, 200))
    assert Graph.from_json(json.loads(text))({"a": a, "b": b})["y"] == pytest.approx(law(a, b))


def test_conditions_count_as_numbers():
    graph = traced(lambda s: (s.a > 0) + (s.b > 0))
    assert graph({"a": np.ones(1), "b": np.ones(1)})["y"].tolist() == [2]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda s: 1 if s.a > 0 else 0, r"where\(condition, a, b\)"),
        (lambda s: max(s.a, 0), "maximum"),
        (lambda s: math.sin(s.a), "from sim2real.math import sin"),
        (lambda s: np.cumsum(s.a), "numpy's cumsum"),
        (lambda s: s.aa, "Did you mean 'a'"),
        (lambda s: None, "Add a `return`"),
        (lambda s: s.a * np.ones(3), "one signal or number"),
        (lambda s: [s.a, s.b], "must return"),
        (lambda s, p: s.a, r"function of \(signals\)"),
        (lambda s: sum(s.a * k for k in range(9999)), "Shorten its loops"),
    ],
)
def test_what_cannot_be_traced_says_what_to_write(function, message):
    with pytest.raises(InputError, match=message):
        traced(function)


@pytest.mark.parametrize("node", [["eval", 0], ["sin", 1], ["sin", -1]])
def test_a_stored_graph_holds_only_known_operations_on_earlier_nodes(node):
    with pytest.raises(ValueError, match="bad operation"):
        Graph.from_json({"nodes": [["read", "a"], node], "outputs": [["y", 1]]})
