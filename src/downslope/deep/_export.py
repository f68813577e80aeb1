"""A stack's operations as ONNX nodes, in float32 and with channels last."""

from typing import Any

import numpy as np

from downslope._formula import StackFormula
from downslope.deep._graph import IMAGE, SEQUENCE, TOKENS, Operation, Parameter
from downslope_kernels.common import activations
from downslope_kernels.layers import program as ops
from downslope_kernels.layers.attention import HIDDEN_SCORE
from downslope_kernels.layers.recurrent import GRU_CELL, LSTM_CELL, PLAIN_CELL
from downslope_kernels.layers.simple import NORM_EPSILON

ACTIVATIONS: dict[int, tuple[str, dict[str, float]]] = {
    activations.IDENTITY: ("Identity", {}),
    activations.RELU: ("Relu", {}),
    activations.LEAKY_RELU: ("LeakyRelu", {"alpha": activations.LEAK}),
    activations.SIGMOID: ("Sigmoid", {}),
    activations.TANH: ("Tanh", {}),
}
# ONNX's name for each cell, and our gates in its order.
CELLS = {PLAIN_CELL: ("RNN", [0]), GRU_CELL: ("GRU", [1, 0, 2]), LSTM_CELL: ("LSTM", [0, 3, 1, 2])}


def _ints(*values: int) -> Any:
    return np.array(values, np.int64)


class Exporter:
    def __init__(self, graph: Any, formula: StackFormula) -> None:
        self._node, self._formula, self._stack = graph, formula, formula.stack
        self._values: list[str] = []

    def raw_predictions(self) -> str:
        """Also declares the input, and whether the outputs have steps."""
        node, graph, scaler = self._node, self._stack.graph, self._formula.inputs
        x, is_fixed = graph.input, any(op.kind == ops.FLATTEN for op in graph.operations)
        shape: list[Any] = list(x.shape)
        if x.form in (SEQUENCE, TOKENS) and not is_fixed:
            shape[0] = "steps"
        node.declare(
            np.int64 if x.form == TOKENS else np.float32, shape, graph.output.form == SEQUENCE
        )
        scaled = "X"
        if x.form != TOKENS:
            scaled = node(
                "Mul", node("Sub", node.cast("X", np.float64), scaler.centre), scaler.factor
            )
            scaled = node.cast(scaled, np.float32)
        self._values = [scaled]
        for op in graph.operations:
            self._values.append(self._translate(op, self._values[op.source.level]))
        return str(node.cast(self._values[-1], np.float64))

    def _part(self, part: Parameter | None) -> Any:
        """(rows, parts, width)."""
        assert part is not None
        return self._stack.view(self._stack.theta, part).astype(np.float32)

    def _affine(self, op: Operation, x: str, part: int = 0) -> Any:
        product = self._node("MatMul", x, self._part(op.weights)[:, part])
        return self._node("Add", product, self._part(op.biases)[0, part])

    def _activated(self, op: Operation, x: str) -> Any:
        name, attributes = ACTIVATIONS[op.option]
        return self._node(name, x, **attributes)

    def _translate(self, op: Operation, x: str) -> Any:
        node, following = self._node, self._stack.graph.operations[op.out.level :]
        match op.kind:
            case ops.AFFINE_MAP if following and following[0].kind in (ops.RECUR, ops.ATTEND):
                return x  # the next operation applies these weights itself
            case ops.AFFINE_MAP:
                return self._activated(op, self._affine(op, x))
            case ops.NORMALISE:
                parts = self._part(op.weights)[0, 0], self._part(op.biases)[0, 0]
                return node("LayerNormalization", x, *parts, epsilon=NORM_EPSILON)
            case ops.JOIN:
                return node("Add", x, self._values[op.other])
            case ops.LOOK_UP:
                return node("Gather", self._part(op.weights)[:, 0], x)
            case ops.POSITION:
                steps = node("Shape", x, start=1, end=2)
                return node("Add", x, node("Slice", self._part(op.weights)[:, 0], _ints(0), steps))
            case ops.RECUR:
                return self._recur(op, x)
            case ops.ATTEND:
                return self._attend(op, x)
            case ops.RIPPLE:
                turn = node("Sub", x, node("Round", x))
                bend = node("Sub", np.float32(8), node("Mul", node("Abs", turn), np.float32(16)))
                return node(
                    "Where", np.arange(op.out.channels) < op.option, x, node("Mul", turn, bend)
                )
            case ops.CONVOLVE | ops.MAX_POOL:
                return self._slide(op, x)
            case ops.FLATTEN:
                return node("Flatten", x)
            case ops.MEAN_POOL:
                return node(
                    "ReduceMean", x, axes=[1, 2] if op.source.form == IMAGE else [1], keepdims=0
                )
            case ops.LAST_STEP:
                return node("Gather", x, np.int64(-1), axis=1)
        return x  # a fork, or dropout

    def _slide(self, op: Operation, x: str) -> Any:
        node, ways = self._node, [op.down, op.across][: len(op.source.shape) - 1]
        sizes, axes = [way[0] for way in ways], list(range(1, len(ways) + 1))
        pads = [way[2] for way in ways] + [way[3] - way[2] for way in ways]
        window = {"kernel_shape": sizes, "strides": [way[1] for way in ways], "pads": pads}
        x = node("Transpose", x, perm=[0, len(ways) + 1, *axes])
        if op.kind == ops.MAX_POOL:
            x = node("MaxPool", x, **window)
        else:
            filters = self._part(op.weights).reshape(*sizes, op.source.channels, -1)
            filters = np.moveaxis(filters, (-1, -2), (0, 1))
            x = self._activated(op, node("Conv", x, filters, self._part(op.biases)[0, 0], **window))
        return node("Transpose", x, perm=[0, *(axis + 1 for axis in axes), 1])

    def _recur(self, op: Operation, x: str) -> Any:
        node, (name, order) = self._node, CELLS[op.option]
        both = self._stack.graph.operations[op.source.level - 1], op
        weights = [self._part(each.weights)[:, order] for each in both]
        weights = [each.reshape(len(each), -1).T[None] for each in weights]
        biases = np.concatenate([self._part(each.biases)[0, order].ravel() for each in both])[None]
        extra = {"linear_before_reset": 1} if op.option == GRU_CELL else {}
        x = node(
            name,
            node("Transpose", x, perm=[1, 0, 2]),
            *weights,
            biases,
            hidden_size=op.out.channels,
            **extra,
        )
        return node("Transpose", node("Squeeze", x, _ints(1)), perm=[1, 0, 2])

    def _attend(self, op: Operation, x: str) -> Any:
        node, heads, asking = (
            self._node,
            abs(op.option),
            self._stack.graph.operations[op.source.level - 1],
        )
        size, orders = op.out.channels // heads, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        queries, keys, values = (
            node(
                "Transpose",
                node("Reshape", self._affine(asking, x, part), _ints(0, 0, heads, size)),
                perm=order,
            )
            for part, order in enumerate(orders)
        )
        scores = node("Mul", node("MatMul", queries, keys), np.float32(size**-0.5))
        if op.option < 0:
            hidden = node("Expand", np.float32(HIDDEN_SCORE), node("Shape", scores, start=2))
            scores = node("Add", scores, node("Trilu", hidden, np.int64(1)))
        mixed = node("Transpose", node("MatMul", node("Softmax", scores), values), perm=orders[0])
        return node("Reshape", mixed, _ints(0, 0, -1))
