"""A network's shape and parameters, laid out as the kernels want them."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from downslope._fields import Fields
from downslope._memory import (
    ITEM_BYTES,
    Array,
    aligned_zeros,
    lanes,
    require_memory,
    round_up,
    skewed,
)
from downslope_kernels.common import activations
from downslope_kernels.network import layout
from downslope_kernels.network.embedding import CURVES, FIELDS

ACTIVATIONS = {
    "identity": activations.IDENTITY,
    "relu": activations.RELU,
    "sigmoid": activations.SIGMOID,
    "logistic": activations.SIGMOID,
    "hard_sigmoid": activations.HARD_SIGMOID,
    "tanh": activations.TANH,
}
PAGE_LINES = 64


class Layer(NamedTuple):
    weights: Array  # (inputs, units)
    biases: Array


class Embedding(NamedTuple):
    """The first layer of a network for tables. The kernel's module describes it."""

    numbers: int
    waves: int

    def width(self, inputs: int, precision: str) -> int:
        return round_up(inputs, lanes(precision)) + CURVES * round_up(
            self.numbers, lanes(precision)
        )


def parameters_of(widths: Sequence[int]) -> int:
    return sum((a + 1) * b for a, b in itertools.pairwise(widths))


class Shape:
    """Where everything lies, for networks of one architecture and precision."""

    def __init__(
        self,
        widths: tuple[int, ...],
        activation: str,
        precision: str,
        embedding: Embedding | None = None,
    ) -> None:
        """With an `embedding`, the second width must be its own."""
        self.widths, self.activation, self.precision = widths, activation, precision
        self.depth, self.embedding, line = len(widths) - 1, embedding, lanes(precision)
        needed = 3 * parameters_of(widths[bool(embedding) :]) * ITEM_BYTES[precision]
        require_memory(needed, f"A network of widths {widths}")
        strides = [skewed(width, precision) for width in widths[:-1]]
        # Each layer's rows, columns and row step, and then its biases.
        layers = [
            (a, b, step, b) for a, b, step in zip(widths, widths[1:], strides[1:], strict=False)
        ]
        layers.append((widths[-1], widths[-2], strides[-1], widths[-1]))
        if embedding:
            numbers = embedding.numbers
            layers[0] = FIELDS * embedding.waves, numbers, round_up(numbers, line), widths[0]
        self.parameters = sum(rows * columns + biases for rows, columns, _, biases in layers)
        sizes = [
            rows * step + max(step, round_up(biases, line)) for rows, _, step, biases in layers
        ]
        sizes[-1] = widths[-1] * strides[-1] + round_up(widths[-1], line)
        # A block's values come first, because prediction needs nothing else.
        rooms = [*strides, max(widths[-1], 2), 0, *strides[1:], widths[-1] + 1]
        starts = [0, *itertools.accumulate(rooms)]
        self.levels = np.zeros((len(widths), layout.LEVEL_FIELDS), np.int64)
        self.levels[:, layout.WIDTH] = widths
        self.levels[:-1, layout.STRIDE] = strides
        self.levels[1:-1, layout.ACTIVATION] = ACTIVATIONS[activation]
        self.levels[1, layout.KIND] = layout.EMBEDDING if embedding else layout.DENSE
        self.levels[1:, layout.ROWS : layout.BIASES + 1] = layers
        self.levels[1:, layout.THETA] = [0, *itertools.accumulate(sizes[:-1])]
        self.levels[:, layout.VALUES] = starts[: len(widths)]
        self.levels[:, layout.SLOPES] = starts[len(widths) : -1]
        self.values_per_row, self.room_per_row = starts[len(widths)], starts[-1]
        self.size = sum(sizes)
        # A third of a page more than whole pages, so that theta, m and v never alias in the cache.
        self.span = round_up(self.size, PAGE_LINES * line) + 21 * line
        self.overrun = line * max(strides)  # transposing reads whole squares

    def layers_in(self, flat: Array) -> list[Layer]:
        """Unpadded views of theta, or of anything laid out like it."""
        layers = []
        for i, level in enumerate(self.levels[1:].tolist(), 1):
            rows, columns, step, biases = level[layout.ROWS : layout.BIASES + 1]
            start = level[layout.THETA]
            end = start + rows * step
            weights = flat[start:end].reshape(rows, step)[:, :columns]
            layers.append(
                Layer(weights.T if i == self.depth else weights, flat[end : end + biases])
            )
        return layers

    def unpadded(self, flat: Array) -> Array:
        """All the weights, layer by layer, and then all the biases."""
        weights, biases = zip(*self.layers_in(flat), strict=True)
        return np.concatenate([part.ravel() for part in (*weights, *biases)])

    def pad_into(self, flat: Array, unpadded: Array) -> None:
        weights, biases = zip(*self.layers_in(flat), strict=True)
        start = 0
        for part in (*weights, *biases):
            part[...] = unpadded[start : start + part.size].reshape(part.shape)
            start += part.size


shape_of = functools.lru_cache(maxsize=64)(Shape)


class Network:
    """Theta and the optimiser's two moments, in one buffer."""

    def __init__(
        self,
        widths: tuple[int, ...],
        activation: str,
        precision: str,
        embedding: Embedding | None = None,
    ) -> None:
        self.shape = shape_of(widths, activation, precision, embedding)
        self._allocate()

    def _allocate(self) -> None:
        shape = self.shape
        buffer = aligned_zeros(3 * shape.span + shape.overrun, shape.precision)
        self.state = buffer[: 3 * shape.span].reshape(3, shape.span)
        self.theta = self.state[0]
        self.for_kernels = layout.Network(shape.levels, shape.depth, self.theta)
        # Factors on the rate and the penalty, for each level's weights and biases.
        self.paces = np.tile([1.0, 1.0, 1.0, 0.0], (shape.depth + 1, 1))

    @property
    def layers(self) -> list[Layer]:
        return self.shape.layers_in(self.theta)

    def set_layers(self, layers: list[Layer]) -> None:
        for ours, theirs in zip(self.layers, layers, strict=True):
            ours.weights[...], ours.biases[...] = theirs

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.shape = self.shape
        twin._allocate()
        twin.state[:] = self.state
        return twin

    def randomise(self, seed: int) -> None:
        """Uniform weights and biases, within the bound of Glorot and Bengio (2010)."""
        random = np.random.default_rng([seed, 0])
        # A sigmoid's slope is a quarter of tanh's, so its weights must be four times as large.
        gain = (
            4.0
            if "sigmoid" in self.shape.activation or self.shape.activation == "logistic"
            else 1.0
        )
        for i, layer in enumerate(self.layers, 1):
            bound = (6 / sum(layer.weights.shape)) ** 0.5 * (gain if i < self.shape.depth else 1.0)
            for part in layer:
                draws = random.random(part.shape, np.float32)
                draws -= 0.5
                np.multiply(draws, 2 * bound, out=part)

    @classmethod
    def restored(cls, fields: Fields) -> Self:
        widths, activation = fields.take("widths", list), fields.take("activation", str)
        if len(widths) < 2 or not all(type(width) is int and width > 0 for width in widths):
            raise ValueError("widths must be two or more whole numbers above zero")
        if activation not in ACTIVATIONS:
            raise ValueError(f"this version has no activation called {activation!r}")
        precision = "float32" if fields.take("state", np.ndarray).itemsize == 4 else "float64"
        state = fields.array("state", 3, parameters_of(widths), dtype=precision, finite=False)
        if not np.isfinite(state[0]).all():  # a second moment may overflow, and do no harm
            raise ValueError("state holds NaN or infinity")
        network = object.__new__(cls)
        network.__setstate__({"widths": widths, "activation": activation, "state": state})
        return network

    def __getstate__(self) -> dict[str, Any]:
        shape = self.shape
        return {
            "widths": list(shape.widths),
            "activation": shape.activation,
            "state": np.array([shape.unpadded(part) for part in self.state]),
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        state = saved["state"]
        self.shape = shape_of(tuple(saved["widths"]), saved["activation"], state.dtype.name)
        self._allocate()
        for padded, unpadded in zip(self.state, state, strict=True):
            self.shape.pad_into(padded, unpadded)
