"""The layers of `NetworkRegressor`, `NetworkClassifier` and `GAN`. docs/layers.md lists them.

A layer only describes. Its inputs' sizes are inferred, and the model holds its parameters.
"""

import numbers
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar

from downslope.deep._graph import ACTIVATIONS, IMAGE, SEQUENCE, TOKENS, VECTOR, Graph, Tensor
from downslope_kernels.layers.recurrent import GRU_CELL, LSTM_CELL, PLAIN_CELL

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "Conv1D",
    "Conv2D",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "FourierFeatures",
    "LayerNorm",
    "MaxPool2D",
    "MeanPool",
    "PositionEmbedding",
    "Residual",
    "TransformerBlock",
]

_COUNTS = {
    "units",
    "filters",
    "heads",
    "hidden",
    "vocabulary",
    "width",
    "max_length",
    "frequencies",
}
_MOST = 2**24  # float32 holds every token up to here


def _is_count(value: Any) -> bool:
    return (
        isinstance(value, numbers.Integral)
        and not isinstance(value, bool)
        and 0 < int(value) <= _MOST
    )


def _pair(value: Any) -> tuple[int, int]:
    down, across = value if isinstance(value, tuple) else (value, value)
    return int(down), int(across)


@dataclass(frozen=True)
class Layer:
    _takes: ClassVar[tuple[str, ...]] = VECTOR, SEQUENCE, IMAGE
    _paddings: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if isinstance(value, list):
                object.__setattr__(self, name, value := tuple(value))
            if (value is not None or field.default is not None) and (
                wanted := self._fault(name, value)
            ):
                raise ValueError(f"{type(self).__name__}'s {name} must be {wanted}, not {value!r}.")

    def _fault(self, name: str, value: Any) -> str | None:
        if name in ("size", "stride") and IMAGE in self._takes:
            parts = value if isinstance(value, tuple) and len(value) == 2 else [value]
            return None if all(map(_is_count, parts)) else "a whole number above 0, or two"
        if name in _COUNTS or name in ("size", "stride"):
            return None if _is_count(value) else f"a whole number from 1 to {_MOST:,}"
        if name in ("rate", "dropout"):
            return (
                None
                if isinstance(value, numbers.Real) and 0 <= float(value) < 1
                else "from 0 to below 1"
            )
        if name == "sigma":
            return (
                None if isinstance(value, numbers.Real) and 0 < float(value) < _MOST else "above 0"
            )
        if name == "layers":
            is_stack = isinstance(value, tuple) and all(isinstance(each, Layer) for each in value)
            return None if is_stack else "a list of layers"
        choices = {"activation": tuple(ACTIVATIONS), "padding": self._paddings}.get(
            name, (False, True)
        )
        return None if value in choices else f"one of {choices}"

    def _add(self, graph: Graph, x: Tensor) -> Tensor:
        raise NotImplementedError


@dataclass(frozen=True)
class Dense(Layer):
    """Acts on the last axis: on a row, on each step, or on each pixel."""

    units: int
    activation: str | None = None

    def _add(self, graph: Graph, x: Tensor) -> Tensor:
        return graph.affine(x, self.units, self.activation)


@dataclass(frozen=True)
class Dropout(Layer):
    """In training, sets this share of the values to zero, and scales the rest up."""

    rate: float = 0.5

    def _add(self, graph: Graph, x: Tensor) -> Tensor:
        return graph.drop(x, self.rate)


@dataclass(frozen=True)
class LayerNorm(Layer):
    """Standardises the last axis, and then applies a learnt gain and bias."""

    def _add(self, graph: Graph, x: Tensor) -> Tensor:
        return graph.normalise(x)


@dataclass(frozen=True)
class Flatten(Layer):
    """Makes one row of an image, or of a sequence whose length is always the same."""

    def _add(self, graph: Graph, x: Tensor) -> Tensor:
        return graph.flatten(x)


@dataclass(frozen=True)
class Residual(Layer):
    """Adds its input to what `layers` make of it."""

    layers: Any

    def _add(self, graph: Graph, x: Tensor) -> Tensor:
        fork = graph.fork(x)
        return graph.join(fork, graph.extend(fork, self.layers))


@dataclass(frozen=True)
class Conv1D(Layer):
    """ "same" pads both ends of the sequence with zeros, and "causal" only its start."""

    filters: int
    size: int = 3
    _: KW_ONLY
    stride: int = 1
    padding: str = "valid"
    activation: str | None = None

    _takes = (SEQUENCE,)
    _paddings = "valid", "same", "causal"

    def _add(self, graph: Graph, x: Tensor) -> Tensor:
        size, stride = (int(self.size), 1), (int(self.stride), 1)
        return graph.convolve(x, self.filters, size, stride, self.padding, self.activation)


@dataclass(frozen=True)
class Conv2D(Layer):
    """ "same" pads with zeros, so that a stride of 1 keeps the image's size."""

    filters: int
    size: int | tuple[int, int] = 3
    _: KW_ONLY
    stride: int | tuple[int, int] = 1
    padding: str = "valid"
    activation: str | None = None

    _takes = (IMAGE,)
    _paddings = "valid", "same"

    def _add(self, graph: Graph, x: Tensor) -> Tensor:
        size, stride = _pair(self.size), _pair(self.stride)
        return graph.convolve(x, self.filters, size, stride, self.padding, self.activation)


@dataclass(frozen=True)
class MaxPool2D(Layer):
    """The stride is the size, unless it is given."""

    size: int | tuple[int, int] = 2
    stride: int | tuple[int, int] | None = None

    _takes = (IMAGE,)

    def _add(self, graph: Graph, x: Tensor) -> Tensor:
        return graph.max_pool(x, _pair(self.size), _pair(self.stride or self.size))


@dataclass(frozen=True)
class MeanPool(Layer):
    """The mean over all steps or pixels."""

    _takes = SEQUENCE, IMAGE

    def _add(self, graph: Graph, x: Tensor) -> Tensor:
        return graph.mean_pool(x)


@dataclass(frozen=True)
class _Recurrent(Layer):
    units: int
    return_sequences: bool = False

    _takes = (SEQUENCE,)
    _cell: ClassVar[int]

    def _add(self, graph: Graph, x: Tensor) -> Tensor:
        states = graph.recur(x, self.units, self._cell)
        return states if self.return_sequences else graph.last_step(states)


class RNN(_Recurrent):
    """A tanh cell. It gives its last state, or with `return_sequences` every one."""

    _cell = PLAIN_CELL


class GRU(_Recurrent):
    """A gated recurrent unit. It gives its last state, or with `return_sequences` every one."""

    _cell = GRU_CELL


class LSTM(_Recurrent):
    """A long short-term memory. It gives its last state, or with `return_sequences` every one."""

    _cell = LSTM_CELL


@dataclass(frozen=True)
class Embedding(Layer):
    """A learnt vector for each token from 0 to `vocabulary` - 1. It must come first."""

    vocabulary: int
    width: int

    _takes = (TOKENS,)

    def _add(self, graph: Graph, x: Tensor) -> Tensor:
        return graph.look_up(x, self.vocabulary, self.width)


@dataclass(frozen=True)
class PositionEmbedding(Layer):
    """Adds a learnt vector to each step, up to `max_length` or else the longest in `fit`."""

    max_length: int | None = None

    _takes = (SEQUENCE,)

    def _add(self, graph: Graph, x: Tensor) -> Tensor:
        return graph.position(x, self.max_length or x.height)


@dataclass(frozen=True)
class TransformerBlock(Layer):
    """Attention and then `hidden` ReLUs, four times the width by default.

    Each has a LayerNorm before it and a residual connection around it.
    """

    heads: int = 4
    hidden: int | None = None
    _: KW_ONLY
    causal: bool = False
    dropout: float = 0.0

    _takes = (SEQUENCE,)

    def _add(self, graph: Graph, x: Tensor) -> Tensor:
        fork = graph.fork(x)
        mixed = graph.attend(graph.normalise(fork, "norm1."), self.heads, self.causal)
        x = graph.join(
            fork, graph.drop(graph.affine(mixed, x.channels, None, "mix."), self.dropout)
        )
        fork = graph.fork(x)
        hidden = graph.affine(
            graph.normalise(fork, "norm2."), self.hidden or 4 * x.channels, "relu", "up."
        )
        return graph.join(
            fork, graph.drop(graph.affine(hidden, x.channels, None, "down."), self.dropout)
        )


@dataclass(frozen=True)
class FourierFeatures(Layer):
    """Follows a row with waves along fixed random directions, which lets a network see fine detail.

    `sigma` is the spread of their frequencies, in radians.
    """

    frequencies: int = 16
    sigma: float = 3.0

    _takes = (VECTOR,)

    def _add(self, graph: Graph, x: Tensor) -> Tensor:
        return graph.waves(x, self.frequencies, self.sigma)
