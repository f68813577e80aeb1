"""Turns layers into the operations that kernels run, and infers their shapes on the way."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from downslope._memory import Array, round_up
from downslope_kernels.common import activations
from downslope_kernels.layers import program as ops
from downslope_kernels.layers.recurrent import GRU_CELL, LSTM_CELL, PLAIN_CELL

VECTOR, SEQUENCE, IMAGE, TOKENS = "a row", "a sequence", "an image", "tokens"
NEEDS = {
    VECTOR: "(features,)",
    SEQUENCE: "(steps, features)",
    IMAGE: "(height, width, channels)",
    TOKENS: "(steps,) of tokens",
}
HINTS = {
    (VECTOR, SEQUENCE): ". Pass X[..., None], or give the cell before it return_sequences=True",
    (SEQUENCE, IMAGE): ". For one channel, pass X[..., None]",
}
ACTIVATIONS = {
    "identity": activations.IDENTITY,
    "relu": activations.RELU,
    "leaky_relu": activations.LEAKY_RELU,
    "sigmoid": activations.SIGMOID,
    "tanh": activations.TANH,
}
PENALISED, FREE, FIXED = range(3)
GRAIN = 16  # the lanes of the widest Line
REMEMBERING = {PLAIN_CELL: [0], GRU_CELL: [0, 1, 0], LSTM_CELL: [-1, 1, 0, 0]}  # each gate's sign
NO_WINDOW = 1, 1, 0, 0


class Tensor(NamedTuple):
    """One sample's values at some level. A sequence's height is that of the longest."""

    form: str
    height: int
    breadth: int
    channels: int
    level: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        sizes = {VECTOR: (), SEQUENCE: (self.height,), IMAGE: (self.height, self.breadth)}
        return (self.height,) if self.form == TOKENS else (*sizes[self.form], self.channels)


class Parameter(NamedTuple):
    """(rows, parts * width), with each part padded in theta. It starts as `mean` plus noise."""

    name: str
    rows: int
    parts: int
    width: int
    group: int
    spread: float = 0.0
    mean: Any = 0.0


@dataclass
class Operation:
    kind: int
    source: Tensor
    out: Tensor
    label: str  # of the layer that it belongs to
    weights: Parameter | None = None
    biases: Parameter | None = None
    option: int = 0
    other: int = 0
    down: tuple[int, int, int, int] = NO_WINDOW
    across: tuple[int, int, int, int] = NO_WINDOW
    rate: float = 0.0

    def rows_from(self, rows: Any) -> Any:
        """A sample's rows in the result, given those in the source."""
        if self.kind >= ops.FLATTEN:
            return np.ones_like(rows)
        return _places(rows // self.source.breadth, self.down) * self.out.breadth


def _places(size: Any, window: tuple[int, int, int, int]) -> Any:
    return (size + window[3] - window[0]) // window[1] + 1


class Graph:
    def __init__(self, layers: Any, x: Tensor, outputs: int) -> None:
        """A dense layer of `outputs` follows the `layers`."""
        self.layers, self.input, self.operations = tuple(layers), x, list[Operation]()
        self.described: list[tuple[str, str, Tensor]] = []  # each layer's name, text and result
        self._name, self._label = "", ""
        x = self.extend(x, self.layers)
        self._name, self._label = "output.", "The output layer"
        if x.form not in (VECTOR, SEQUENCE):
            raise self._misfit(x, f"{NEEDS[VECTOR]}. End the layers with Flatten or MeanPool")
        self.output = self.affine(x, outputs, None)
        self.described.append((self._name, f"Dense(units={outputs})", self.output))

    def extend(self, x: Tensor, layers: Any) -> Tensor:
        outer = self._name, self._label
        for number, layer in enumerate(layers):
            self._name = name = f"{outer[0]}{number}."
            self._label = f"Layer {name[:-1]}, {layer!r},"
            if x.form not in layer._takes:
                hint = HINTS.get((x.form, layer._takes[0]), "")
                raise self._misfit(x, " or ".join(NEEDS[form] for form in layer._takes) + hint)
            x = layer._add(self, x)
            self.described += [] if outer[0] else [(name, repr(layer), x)]
        self._name, self._label = outer
        return x

    @property
    def parameters(self) -> list[Parameter]:
        return [part for op in self.operations for part in (op.weights, op.biases) if part]

    def rows_by_level(self, rows: Array) -> list[Array]:
        """For samples of these many rows, which must be ones that every layer can take."""
        found = [rows]
        for op in self.operations:
            given = found[op.source.level]
            found.append(op.rows_from(given))
            usual = op.source.height * op.source.breadth
            if op.kind == ops.FLATTEN and (given != usual).any():
                raise ValueError(
                    f"{op.label} needs {usual} steps in every sequence, and one has "
                    f"{given[given != usual][0]}. MeanPool takes any length."
                )
            if op.kind == ops.POSITION and op.weights and given.max() > op.weights.rows:
                raise ValueError(
                    f"{op.label} knows {op.weights.rows} steps, and a sequence has {given.max()}."
                )
            if found[-1].min() < 1:
                raise ValueError(f"{op.label} needs more steps than a sequence's {given.min()}.")
        return found

    def answers_for(self, rows: Array) -> Array:
        """The rows of the output, for samples of these many rows."""
        if (rows == self.input.height * self.input.breadth).all():
            return np.full(len(rows), self.output.height)
        return self.rows_by_level(rows)[-1]

    def _misfit(self, x: Tensor, wanted: str) -> ValueError:
        return ValueError(f"{self._label} gets {x.form} of shape {x.shape}, and needs {wanted}.")

    def _add(self, kind: int, x: Tensor, out: Tensor, **details: Any) -> Tensor:
        out = out._replace(level=len(self.operations) + 1)
        self.operations.append(Operation(kind, x, out, self._label, **details))
        return out

    def _map(self, name: str, inputs: int, parts: int, width: int, fans: int) -> dict[str, Any]:
        """Weights with the spread of Glorot and Bengio (2010)."""
        name, spread = self._name + name, math.sqrt(2 / fans)
        return {
            "weights": Parameter(f"{name}weights", inputs, parts, int(width), PENALISED, spread),
            "biases": Parameter(f"{name}biases", 1, parts, int(width), FREE),
        }

    def affine(self, x: Tensor, units: int, activation: str | None, name: str = "") -> Tensor:
        parts = self._map(name, x.channels, 1, units, x.channels + units)
        option = ACTIVATIONS[activation or "identity"]
        return self._add(ops.AFFINE_MAP, x, x._replace(channels=int(units)), option=option, **parts)

    def _side_by_side(self, x: Tensor, count: int, width: int, name: str) -> Tensor:
        parts = self._map(name, x.channels, count, width, x.channels + width)
        return self._add(ops.AFFINE_MAP, x, x._replace(channels=count * int(width)), **parts)

    def drop(self, x: Tensor, rate: float) -> Tensor:
        return self._add(ops.DROP, x, x, rate=float(rate)) if rate else x

    def normalise(self, x: Tensor, name: str = "") -> Tensor:
        if x.channels < 3:  # standardising so few would leave only a sign
            raise self._misfit(x, "at least 3 features: put a wider Dense before it")
        gains = Parameter(f"{self._name}{name}gains", 1, 1, x.channels, FREE, mean=1.0)
        biases = Parameter(f"{self._name}{name}biases", 1, 1, x.channels, FREE)
        return self._add(ops.NORMALISE, x, x, weights=gains, biases=biases)

    def flatten(self, x: Tensor) -> Tensor:
        row = Tensor(VECTOR, 1, 1, math.prod(x.shape))
        return x if x.form == VECTOR else self._add(ops.FLATTEN, x, row)

    def mean_pool(self, x: Tensor) -> Tensor:
        return self._add(ops.MEAN_POOL, x, Tensor(VECTOR, 1, 1, x.channels))

    def last_step(self, x: Tensor) -> Tensor:
        return self._add(ops.LAST_STEP, x, Tensor(VECTOR, 1, 1, x.channels))

    def fork(self, x: Tensor) -> Tensor:
        return self._add(ops.FORK, x, x)

    def join(self, fork: Tensor, x: Tensor) -> Tensor:
        # Sequences of any length must keep it, and not only the longest.
        windows = (op.down for op in self.operations[fork.level :])
        is_kept = x.form != SEQUENCE or all(w[1] == 1 and w[3] == w[0] - 1 for w in windows)
        if (x.form, x.shape) != (fork.form, fork.shape) or not is_kept:
            raise ValueError(
                f"{self._label} cannot add {fork.shape} to the {x.shape} that its layers give."
            )
        out = self._add(ops.JOIN, x, x, other=fork.level)
        self.operations[fork.level - 1].other = out.level
        return out

    def _windowed(self, x: Tensor, size: Any, stride: Any, padding: str) -> tuple[Tensor, Any]:
        windows = {}
        for way, extent, step in zip(("down", "across"), size, stride, strict=True):
            added = 0 if padding == "valid" else extent - 1
            windows[way] = extent, step, added if padding == "causal" else added // 2, added
        height, breadth = _places(x.height, windows["down"]), _places(x.breadth, windows["across"])
        if min(height, breadth) < 1:
            raise self._misfit(x, f"at least {(*size[: len(x.shape) - 1], x.channels)}")
        return x._replace(height=height, breadth=breadth), windows

    def convolve(
        self, x: Tensor, filters: int, size: Any, stride: Any, padding: str, activation: str | None
    ) -> Tensor:
        (out, windows), taps = self._windowed(x, size, stride, padding), math.prod(size)
        parts = self._map("", taps * x.channels, 1, filters, taps * x.channels)
        option = ACTIVATIONS[activation or "identity"]
        return self._add(
            ops.CONVOLVE, x, out._replace(channels=int(filters)), option=option, **windows, **parts
        )

    def max_pool(self, x: Tensor, size: Any, stride: Any) -> Tensor:
        out, windows = self._windowed(x, size, stride, "valid")
        return self._add(ops.MAX_POOL, x, out, **windows)

    def recur(self, x: Tensor, units: int, cell: int) -> Tensor:
        gates = self._side_by_side(x, cell, units, "input.")
        parts = self._map("state.", int(units), cell, units, 6 * units)
        # Memories start at every length up to the sequence's (Tallec and Ollivier, 2018).
        starts = np.outer(REMEMBERING[cell], np.log(np.linspace(1, x.height, units)))
        parts["biases"] = parts["biases"]._replace(mean=starts.ravel())
        return self._add(ops.RECUR, gates, x._replace(channels=int(units)), option=cell, **parts)

    def look_up(self, x: Tensor, vocabulary: int, width: int) -> Tensor:
        table = Parameter(f"{self._name}vectors", int(vocabulary), 1, int(width), PENALISED, 0.5)
        return self._add(ops.LOOK_UP, x, Tensor(SEQUENCE, x.height, 1, int(width)), weights=table)

    def position(self, x: Tensor, steps: int) -> Tensor:
        table = Parameter(f"{self._name}vectors", int(steps), 1, x.channels, PENALISED, 0.3)
        return self._add(ops.POSITION, x, x, weights=table)

    def attend(self, x: Tensor, heads: int, is_causal: bool) -> Tensor:
        if x.channels % heads:
            raise self._misfit(x, f"(steps, a multiple of {heads}): put a Dense before it")
        asked = self._side_by_side(x, 3, x.channels, "attention.")
        return self._add(ops.ATTEND, asked, x, option=-int(heads) if is_causal else int(heads))

    def waves(self, x: Tensor, count: int, sigma: float) -> Tensor:
        """A fixed map gives the row itself, and then pairs of waves a quarter turn apart."""
        first = round_up(x.channels, GRAIN)
        width = first + 2 * int(count)
        weights = Parameter(
            f"{self._name}weights", x.channels, 1, width, FIXED, sigma / (2 * np.pi)
        )
        biases = Parameter(
            f"{self._name}biases",
            1,
            1,
            width,
            FIXED,
            mean=0.25 * (np.arange(width) >= first + count),
        )
        turns = self._add(
            ops.AFFINE_MAP, x, x._replace(channels=width), weights=weights, biases=biases
        )
        return self._add(ops.RIPPLE, turns, turns, option=first)
