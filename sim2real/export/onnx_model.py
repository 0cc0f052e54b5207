"""A `Program` as an ONNX model. Every tensor that goes in or out is (batch, size)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sim2real import storage
from sim2real.errors import InputError
from sim2real.export.program import Program, Rewrites
from sim2real.math import Value, cos, maximum, minimum, pi, sin, where
from sim2real.version import __version__

OPSET, IR_VERSION = 17, 8
"""Older than onnx's defaults, which runtimes take months to catch up with."""

MARK = b"\x12\x08sim2real"
"""The producer's name, as it is encoded at the start of a model."""

_NATIVE = {
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "negative": "Neg",
    "absolute": "Abs", "sin": "Sin", "cos": "Cos", "exp": "Exp", "log": "Log", "sqrt": "Sqrt",
    "tanh": "Tanh", "floor": "Floor", "rint": "Round", "minimum": "Min", "maximum": "Max",
    "power": "Pow",
}  # fmt: skip
_TESTS = {
    "less": "Less", "less_equal": "LessOrEqual", "greater": "Greater",
    "greater_equal": "GreaterOrEqual", "equal": "Equal",
}  # fmt: skip


def _arctan2(y: Value, x: Value) -> Value:
    # onnxruntime has Atan in float32 only. One Newton step restores the other digits.
    small, large = minimum(abs(x), abs(y)), maximum(abs(x), abs(y))
    ratio = where(small == large, large != 0, small / large)
    rough = x.tape.apply("rough_arctan", ratio)
    angle = rough + (ratio * cos(rough) - sin(rough)) / (cos(rough) + ratio * sin(rough))
    angle = where(abs(y) > abs(x), pi / 2 - angle, angle)
    angle = where(x + 1 / x < 0, pi - angle, angle)  # the reciprocal tells -0.0 from 0.0
    return angle * where(y + 1 / y < 0, -1, 1)


REWRITES: Rewrites = {
    "tan": lambda x: sin(x) / cos(x),
    "arctan": lambda x: _arctan2(x, x.tape.lift(1.0)),
    "arctan2": _arctan2,
}


def render(program: Program, about: Mapping[str, Any]) -> bytes:
    """`about` gives the `dtype`, and is stored in the metadata as JSON under `sim2real`."""
    try:
        from onnx import helper
    except ImportError as error:
        raise InputError(
            f"ONNX export needs the onnx package ({error}). Run `pip install onnx`, or export to C."
        ) from error

    graph = _Graph(program, about["dtype"])
    for index, (operation, *args) in program.operations():
        graph.compute(index, operation, args)
    for name, value in program.outputs.items():
        graph.nodes.append(helper.make_node("Identity", [graph.batched(value.index)], [name]))
    inputs, outputs = (
        [
            helper.make_tensor_value_info(name, graph.element, ["batch", program.size(value)])
            for name, value in side.items()
        ]
        for side in (program.inputs, program.outputs)
    )
    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", inputs, outputs, graph.initializers),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="sim2real",
        producer_version=__version__,
    )
    helper.set_model_props(model, {"sim2real": storage.to_json(about, None)})
    return model.SerializeToString()


class _Graph:
    def __init__(self, program: Program, dtype: str) -> None:
        import onnx

        self._onnx, self._program, self._dtype = onnx, program, dtype
        self.element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []
        self._names = {value.index: name for name, value in program.inputs.items()}
        self._per_episode = set(self._names)

    def compute(self, index: int, operation: str, args: list[int]) -> None:
        self._names[index] = self._translate(operation, args)
        if operation in ("part", "join", "affine") or self._per_episode.intersection(args):
            self._per_episode.add(index)

    def batched(self, index: int) -> str:
        """A value that follows from constants alone has no batch axis until it gets one here."""
        if index in self._per_episode:
            return self._name(index)
        batch = self._node("Shape", next(iter(self._program.inputs)), end=1)
        size = self._constant([self._program.sizes[index]], "int64")
        return self._node("Expand", self._name(index), self._node("Concat", batch, size, axis=0))

    def _translate(self, operation: str, args: list[int]) -> str:
        node, types = self._node, self._onnx.TensorProto
        if operation == "join":
            return node("Concat", *map(self.batched, args), axis=1)
        if operation == "part":
            start, end = self._program.constants[args[1]]
            limits = [self._constant([each], "int64") for each in (start, end, 1)]
            return node("Slice", self.batched(args[0]), *limits)
        first, *rest = names = [self._name(arg) for arg in args]
        if operation == "affine":
            return node("Gemm", self.batched(args[0]), *rest)
        if operation == "row":
            return node("GatherND", first, node("Cast", *rest, to=types.INT64))
        if operation == "where":
            return self._where(*names)
        if operation == "fmod":
            return node("Mod", *names, fmod=1)
        if operation == "rough_arctan":
            return node("Cast", node("Atan", node("Cast", first, to=types.FLOAT)), to=self.element)
        if operation in _TESTS:
            return node("Cast", node(_TESTS[operation], *names), to=self.element)
        return node(_NATIVE[operation], *names)

    def _where(self, condition: str, if_true: str, if_false: str) -> str:
        # onnxruntime's Where turns -0.0 into 0.0 in its first branch, which would flip an arctan2.
        node, one = self._node, self._constant([1])
        no = node("Equal", condition, self._constant([0]))
        yes = node("Xor", no, self._constant([True], "bool"))
        return node("Mul", node("Where", no, one, if_true), node("Where", yes, one, if_false))

    def _name(self, index: int) -> str:
        if index not in self._names:
            self._names[index] = self._constant(self._program.constants[index])
        return self._names[index]

    def _constant(self, value: Any, dtype: str | None = None) -> str:
        name, array = f"c{len(self.initializers)}", np.asarray(value, dtype or self._dtype)
        self.initializers.append(self._onnx.numpy_helper.from_array(array, name))
        return name

    def _node(self, operation: str, *inputs: str, **attributes: Any) -> str:
        name = f"v{len(self.nodes)}"
        self.nodes.append(self._onnx.helper.make_node(operation, inputs, [name], **attributes))
        return name
