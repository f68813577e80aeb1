"""A network between its two scalers: the function from raw rows to raw targets."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from downslope._data.rows import Rows
from downslope._data.scaling import Scaler
from downslope._descent.pacing import LONGEST_CALL
from downslope._fields import Fields
from downslope._memory import (
    Array,
    aligned_zeros,
    empty_result,
    lanes,
    require_memory,
    scratch_zeros,
)
from downslope.neural_network._network import Layer, Network
from downslope_kernels.backend import FLOPS_PER_SECOND, run, threads_for
from downslope_kernels.common import links
from downslope_kernels.common.links import Link, result_width
from downslope_kernels.common.product import PANEL_LINES
from downslope_kernels.common.table import Table
from downslope_kernels.common.team import SEAT
from downslope_kernels.network import layout
from downslope_kernels.network.prediction import predict, predict_each, predict_together

TERM_COST = 5  # columns of a dense row, for each cell that is visited singly
# Weights that overflow the L2 cache take as long to read as several rows take to multiply.
LARGE_PARAMETERS, READING_ROWS, FEW_ROWS = 2**19, 4, 16


class Model:
    def __init__(
        self, network: Network, inputs: Scaler, outputs: Scaler, exponential: bool
    ) -> None:
        self.network, self.inputs, self.outputs = network, inputs, outputs
        self.exponential = exponential  # whether the network gives the target's logarithm
        shape, width = network.shape, network.shape.widths[-1]
        units = np.array([outputs.centre, 1.0 / outputs.factor])
        self._links = [Link(kind, result_width(kind, width), units) for kind in range(links.KINDS)]
        # Whole tiles and whole Lines of rows. Large weights must serve more rows for each visit.
        self._capacity = 192 if shape.size < 2**17 else 384
        if shape.values_per_row > 2**14:
            self._capacity = 48
        line = lanes(shape.precision)
        self._room = line * (1 + PANEL_LINES) + self._capacity * shape.values_per_row
        self._row_flops = 2 * shape.size + 200 * shape.depth
        self._brief_rows = max(1, int(LONGEST_CALL * FLOPS_PER_SECOND / self._row_flops))
        is_large = shape.size >= LARGE_PARAMETERS and not shape.embedding
        self._few_rows = FEW_ROWS if is_large else 0
        self._rounded = inputs.rounded_for(shape.precision)
        self._spare_scratch: list[Array] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.network, self.inputs, self.outputs, self.exponential)

    def saved(self) -> dict[str, Any]:
        return self.network.__getstate__() | {
            "input_scaling": self.inputs.scaling,
            "output_scaling": self.outputs.scaling,
            "exponential": self.exponential,
        }

    @classmethod
    def restored(cls, fields: Fields) -> Model:
        network = Network.restored(fields)
        inputs = fields.array("input_scaling", 2, network.shape.widths[0])
        outputs = fields.array("output_scaling", 2, network.shape.widths[-1])
        if not (inputs[1].all() and outputs[1].all()):
            raise ValueError("a scaling has a factor of zero")
        return cls(network, Scaler(inputs), Scaler(outputs), fields.take("exponential", bool))

    def copy(self) -> Model:
        return Model(self.network.copy(), self.inputs, self.outputs, self.exponential)

    def in_precision(self, precision: str) -> Model:
        """A copy. If the precision changes, so does the padding."""
        if precision == self.network.shape.precision:
            return self.copy()
        saved, network = self.network.__getstate__(), object.__new__(Network)
        network.__setstate__(saved | {"state": saved["state"].astype(precision)})
        return Model(network, self.inputs, self.outputs, self.exponential)

    def layers_for(self, inputs: Scaler, outputs: Scaler) -> list[Layer]:
        """In float64, the parameters that give this same function between other scalers."""
        layers = [Layer(w.astype(np.float64), b.astype(np.float64)) for w, b in self.network.layers]
        return rescaled(layers, (self.inputs, self.outputs), (inputs, outputs), self.exponential)

    def raw_layers(self) -> list[Layer]:
        return self.layers_for(*self._identities())

    def set_raw_layers(self, layers: list[Layer]) -> None:
        ours = self.inputs, self.outputs
        self.network.set_layers(rescaled(layers, self._identities(), ours, self.exponential))

    def _identities(self) -> tuple[Scaler, Scaler]:
        widths = self.network.shape.widths
        return Scaler.identity(widths[0]), Scaler.identity(widths[-1])

    def table(self, rows: Rows) -> Table:
        """The kernels' view of plain rows. It has them skip zeros, if enough stay zero."""
        shape, centred = self.network.shape, None
        if rows.is_sparse and shape.depth > 1 and shape.widths[1] <= PANEL_LINES:
            terms = len(self._centred) + rows.cells / rows.size
            centred = self._centred if TERM_COST * terms < rows.columns else None
        return rows.table(self.inputs.scaling, centred, self._rounded)

    def standardised(self, cells: Array) -> Array:
        """Dense rows, with the bits that the kernels would give them."""
        if self._rounded is None:
            return self.inputs.apply(cells)
        centre, factor, rest = self._rounded[:, : cells.shape[1]]
        gaps: Array = (cells - centre).astype(np.float32, copy=False)
        gaps *= factor
        gaps += rest
        return gaps

    @cached_property
    def _centred(self) -> Array:
        return np.flatnonzero(np.append(self.inputs.centre, 1.0)).astype(np.int32)

    def predict_briefly(self, X: Array, kind: int) -> Array | None:
        """The short way, for one call on a C-ordered float array. None if it needs more care."""
        rows, columns = X.shape
        if rows > self._brief_rows or columns != self.network.shape.widths[0]:
            return None
        link = self._links[kind]
        out = np.empty((rows, link.width))
        # A Table would be slower to make.
        table = X, X.itemsize, columns, None, None, self.inputs.scaling, None, self._rounded
        if rows <= self._few_rows:
            return out if self._predict_together(out, table, None, link) else None
        threads = threads_for(rows * self._row_flops) if rows > 1 else 1
        scratch = self._take_scratch(threads)
        net, precision = self.network.for_kernels, self.network.shape.precision
        room, block = self._room, self._capacity
        finite = run(
            predict, precision, out, net, table, None, link, scratch, room, block, 0, rows, threads
        )
        self._spare_scratch.append(scratch)
        return out if finite else None

    def predict(self, rows: Rows, kind: int) -> Array:
        out = self._empty(rows.size, kind)
        for where, chunk in rows.chunks():
            if not self.predict_into(out[where], chunk, None, kind):
                rows.refuse("X", self._overflow())
        return out

    def raw_predictions(self, rows: Rows, picked: Array | None) -> Array:
        """For plain rows, during training. They are NaN if the network has diverged."""
        out = self._empty(rows.size if picked is None else len(picked), links.RAW)
        self.predict_into(out, rows, picked, links.RAW)
        return out

    def predict_into(self, out: Array, rows: Rows, picked: Array | None, kind: int) -> bool:
        """Say whether every input and raw prediction was finite."""
        table, link = self.table(rows), self._links[kind]
        if 0 < len(out) <= self._few_rows and table.centred is None:
            return self._predict_together(out, table, picked, link)
        threads = threads_for(len(out) * self._row_flops)
        precision = self.network.shape.precision
        scratch = self._take_scratch(threads)
        fixed = out, self.network.for_kernels, table, picked, link
        step = threads * max(self._capacity, self._brief_rows)
        finite = True
        for first in range(0, len(out), step):
            span = first, min(first + step, len(out))
            finite &= run(
                predict, precision, *fixed, scratch, self._room, self._capacity, *span, threads
            )
        self._spare_scratch.append(scratch)
        return finite

    def _predict_together(self, out: Array, table: Any, picked: Array | None, link: Link) -> bool:
        threads = threads_for((len(out) + READING_ROWS) * self._row_flops)
        precision = self.network.shape.precision
        further_panels = (threads - 1) * PANEL_LINES * lanes(precision)
        scratch = self._take_scratch(1 + math.ceil(further_panels / self._room))
        given = out, self.network.for_kernels, table, picked, link
        space = scratch, self._capacity, np.zeros(threads * SEAT, np.int64)
        finite: bool = run(predict_together, precision, *given, *space, len(out), threads)
        self._spare_scratch.append(scratch)
        return finite

    def predict_each(self, thetas: Array, rows: Rows, kind: int) -> Array:
        """(members, rows, width), for plain rows and a table of unpadded thetas."""
        shape, link = self.network.shape, self._links[kind]
        padded = aligned_zeros(len(thetas) * shape.span + shape.overrun, shape.precision)
        for member, theta in enumerate(thetas):
            shape.pad_into(padded[member * shape.span :], theta)
        out = self._empty(len(thetas) * rows.size, kind).reshape(len(thetas), rows.size, -1)
        threads = min(len(thetas), threads_for(len(thetas) * rows.size * self._row_flops))
        members = self.network.for_kernels._replace(theta=padded), shape.span, len(thetas)
        given = self.table(rows), None, rows.size, link
        scratch = aligned_zeros(threads * self._room, shape.precision), self._room, self._capacity
        run(predict_each, shape.precision, out, *members, *given, *scratch, threads)
        return out

    def hidden_activations(self, rows: Rows) -> list[Array]:
        """Predict one block at a time, and read each level where the kernel left it."""
        shape, capacity = self.network.shape, self._capacity
        require_memory(8 * rows.size * sum(shape.widths[1:-1]), "The activations of X")
        found = [np.empty((rows.size, width)) for width in shape.widths[1:-1]]
        scratch = aligned_zeros(self._room, shape.precision)
        block, out = scratch[-capacity * shape.values_per_row :], self._empty(capacity, links.RAW)
        link, space = self._links[links.RAW], (scratch, 0, capacity)
        for first in range(0, rows.size, capacity):
            some = Rows(rows.data[first : first + capacity]).plain()
            table = self.table(some)._replace(centred=None)
            given = self.network.for_kernels, table, None, link
            if not run(predict, shape.precision, out, *given, *space, 0, some.size, 1):
                rows.refuse("X", self._overflow())
            for values, level in zip(found, shape.levels[1:], strict=False):
                cells = block[level[layout.VALUES] * capacity :][: some.size * level[layout.STRIDE]]
                cells = cells.reshape(some.size, -1)
                values[first : first + capacity] = cells[:, : values.shape[1]]
        return found

    def _empty(self, rows: int, kind: int) -> Array:
        return empty_result(rows, self._links[kind].width)

    def _take_scratch(self, rooms: int) -> Array:
        """Scratch is lent and returned, so that Python threads can share a model."""
        try:
            scratch = self._spare_scratch.pop()
            if len(scratch) >= rooms * self._room:
                return scratch
        except IndexError:
            pass
        precision = self.network.shape.precision
        return scratch_zeros(rooms, self._room, lanes(precision), precision)

    def _overflow(self) -> str:
        return (
            f"X has values so far from the training data that {self.network.shape.precision} "
            "overflows. Check its units."
        )


def rescaled(
    layers: list[Layer], old: tuple[Scaler, Scaler], new: tuple[Scaler, Scaler], exponential: bool
) -> list[Layer]:
    """The same function, moved from one pair of input and output scalers to another."""
    layers = list(layers)
    weights, biases = layers[0]
    shift = (new[0].centre - old[0].centre) * old[0].factor
    ratio = old[0].factor / new[0].factor
    layers[0] = Layer(weights * ratio[:, None], biases + np.einsum("i,ij", shift, weights))
    weights, biases = layers[-1]
    ratio = new[1].factor / old[1].factor
    if exponential:
        layers[-1] = Layer(weights, biases + np.log(ratio))
    else:
        shift = (old[1].centre - new[1].centre) * new[1].factor
        layers[-1] = Layer(weights * ratio, biases * ratio + shift)
    return layers
