"""A graph with its parameters, laid out as the kernels want them."""

import itertools
from collections import deque
from typing import Any, Self

import numpy as np

from downslope._memory import ITEM_BYTES, Array, aligned_zeros, lanes, require_memory, round_up
from downslope.deep._graph import FIXED, FREE, GRAIN, PENALISED, Graph, Parameter
from downslope_kernels.layers import program as ops


class Stack:
    """Theta and the optimiser's two moments, in one buffer."""

    def __init__(self, graph: Graph, precision: str) -> None:
        self.graph, self.precision, self.line = graph, precision, lanes(precision)
        ordered = sorted(graph.parameters, key=lambda part: part.group)
        # Transposing reads whole squares, so weights have rows of zeros to fill the last.
        sizes = [
            (part.rows if part.group == FREE else round_up(part.rows, GRAIN)) * self.step_of(part)
            for part in ordered
        ]
        starts = [0, *itertools.accumulate(sizes)]
        self.places = {part.name: start for part, start in zip(ordered, starts, strict=False)}
        groups = [part.group for part in ordered]
        self.penalised, self.learnt = (
            starts[groups.count(PENALISED)],
            starts[len(groups) - groups.count(FIXED)],
        )
        self.span = starts[-1] + 21 * self.line
        require_memory(3 * self.span * ITEM_BYTES[precision], "A network of these layers")
        self.state = aligned_zeros(3 * self.span, precision).reshape(3, self.span)
        self.theta = self.state[0]
        self.spare_layout: deque[Any] = deque(maxlen=1)  # for prediction

    def step_of(self, part: Parameter) -> int:
        return part.parts * round_up(part.width, self.line)

    def view(self, flat: Array, part: Parameter) -> Array:
        """(rows, parts, width), of theta or of anything laid out like it."""
        start = self.places[part.name]
        cells = flat[start : start + part.rows * self.step_of(part)]
        return cells.reshape(part.rows, part.parts, -1)[:, :, : part.width]

    def named(self, flat: Array) -> dict[str, Array]:
        """Copies in float64: (rows, columns), or (columns,) for gains and biases."""
        return {
            part.name: self.view(flat, part).astype(np.float64).reshape(_shape_of(part))
            for part in self.graph.parameters
        }

    def assign(self, named: dict[str, Any]) -> None:
        parts = {part.name: part for part in self.graph.parameters}
        for name, values in named.items():
            if name not in parts:
                raise ValueError(f"There are no weights called {name!r}, only {list(parts)}.")
            given, view = np.asarray(values, np.float64), self.view(self.theta, parts[name])
            if given.shape != _shape_of(parts[name]) or not np.isfinite(given).all():
                raise ValueError(
                    f"{name} must be finite numbers of shape {_shape_of(parts[name])}."
                )
            view[...] = given.reshape(view.shape)

    def randomise(self, seed: int) -> None:
        rng = np.random.default_rng([seed, 0])
        for part in self.graph.parameters:
            noise = (
                rng.standard_normal(_shape_of(part), np.float32) * part.spread if part.spread else 0
            )
            view = self.view(self.theta, part)
            view[...] = np.broadcast_to(part.mean + noise, _shape_of(part)).reshape(view.shape)
        for mapping, waves in itertools.pairwise(self.graph.operations):
            if waves.kind == ops.RIPPLE and mapping.weights:
                weights = self.view(self.theta, mapping.weights)[:, 0]
                first, count = waves.option, (weights.shape[1] - waves.option) // 2
                weights[:, :first] = np.eye(len(weights), first)
                weights[:, first + count :] = weights[:, first : first + count]

    def unpadded(self) -> Array:
        """(3, parameters)."""
        parts = self.graph.parameters
        return np.array(
            [np.concatenate([self.view(flat, p).ravel() for p in parts]) for flat in self.state]
        )

    @classmethod
    def holding(cls, graph: Graph, unpadded: Array) -> Self:
        stack = cls(graph, unpadded.dtype.name)
        for flat, row in zip(stack.state, unpadded, strict=False):
            start = 0
            for part in graph.parameters:
                view = stack.view(flat, part)
                view[...] = row[start : start + view.size].reshape(view.shape)
                start += view.size
        return stack

    def copy(self) -> Self:
        twin = type(self)(self.graph, self.precision)
        twin.state[:] = self.state
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return self.holding, (self.graph, self.unpadded())


def size_of(part: Parameter) -> int:
    return part.rows * part.parts * part.width


def _shape_of(part: Parameter) -> tuple[int, ...]:
    is_row = part.group == FREE or part.name.endswith("biases")
    return (size_of(part),) if is_row else (part.rows, part.parts * part.width)
