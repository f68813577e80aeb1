"""A stack's part of a saved file."""

import math
from typing import Any

import numpy as np

from downslope._fields import Fields
from downslope.deep._graph import NEEDS, Graph, Tensor
from downslope.deep._stack import Stack, size_of
from downslope.layers import Layer


def checked_layers(layers: Any, parameter: str) -> tuple[Layer, ...]:
    for layer in layers:
        if not isinstance(layer, Layer):
            raise ValueError(f"{parameter} must hold layers from downslope.layers, not {layer!r}.")
    return tuple(layers)


def saved_stack(stack: Stack, moments: int = 3) -> dict[str, Any]:
    graph = stack.graph
    return {
        "layers": list(graph.layers),
        "input": list(graph.input[:4]),
        "outputs": graph.output.channels,
        "state": stack.unpadded()[:moments],
    }


def restored_stack(fields: Fields) -> Stack:
    form, *sizes = fields.take("input", list)
    if form not in list(NEEDS) or [type(n) is int and 0 < n < 2**31 for n in sizes] != [True] * 3:
        raise ValueError("input must be a form and three sizes")
    given = Tensor(form, *sizes)
    if math.prod(given.shape) != math.prod(sizes):
        raise ValueError("input has sizes that its form cannot have")
    graph = Graph(
        checked_layers(fields.take("layers", list), "layers"), given, fields.count("outputs", 1)
    )
    precision = (
        "float32" if fields.array("state", None, None, dtype=None).itemsize == 4 else "float64"
    )
    state = fields.array(
        "state", None, sum(map(size_of, graph.parameters)), dtype=precision, finite=False
    )
    if not (len(state) and np.isfinite(state[0]).all()):
        raise ValueError("state holds NaN or infinity")
    return Stack.holding(graph, state)
