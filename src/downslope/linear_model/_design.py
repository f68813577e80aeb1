"""A sample on the scaled problem. Each method is one pass over the rows."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, singledispatch
from typing import Any

import numpy as np
from scipy import sparse

from downslope._data.coordinates import Coordinates
from downslope._data.rows import CHUNK_CELLS, Rows
from downslope._data.sample import Sample
from downslope._data.scaling import Scaler
from downslope._memory import Array, empty_result, require_memory, round_up, scratch_zeros, skewed
from downslope.linear_model._forward import (
    LINE,
    PAGE,
    blank_model,
    block_rows,
    forward_into,
    room_for,
    row_cost,
    scratch_for,
    unscaled,
)
from downslope.linear_model._summation import Summation
from downslope_kernels.backend import run, threads_for
from downslope_kernels.common import links
from downslope_kernels.common.examples import Examples
from downslope_kernels.common.losses import GAIN, HINGE, LOGISTIC, SOFTMAX, THRESHOLD, Loss
from downslope_kernels.common.product import PANEL_LINES
from downslope_kernels.linear.gram import BAND, Terms, add_gram
from downslope_kernels.linear.hefts import add_hefts
from downslope_kernels.linear.passes import Scratch
from downslope_kernels.linear.residuals import add_exact_gradient
from downslope_kernels.linear.slopes import Frame, lay_out_theta, loss_and_gradient

GRAM_ROWS = 128
SILENCED = Scaler(np.zeros((2, 1)))  # with no target, the squared loss's gradient is Gram @ theta
SPLITTABLE = 1e290
FAINT = 1e-3
FAR_OFF = 8.0  # a centre this many scales from zero would cancel digits, if it were implicit


Slopes = Callable[[Array], tuple[float, Array]]


class Design(Coordinates):
    def __init__(
        self, sample: Sample, scaler: Scaler, intercept: bool, outputs: Scaler | None = None
    ) -> None:
        """`outputs` scales the targets."""
        super().__init__(scaler, intercept)
        self.sample, self.rows, self.size = sample, sample.rows.plain(), sample.size
        self.targets = sample.targets if outputs is None else outputs.apply(sample.targets)
        self.scaling = unscaled(self.columns)  # as the kernels read the rows
        self.implicit: Array | None = None  # the centring that they leave undone
        if self.rows.is_sparse:
            self.rows, self.implicit = _centre_far_columns(self.rows, scaler)
        else:
            self.scaling = np.array([scaler.centre, self.scaling[1]])
        undone = None if self.implicit is None else np.append(self.implicit, 0.0)
        self._frame = Frame(self.factors, undone, self.columns)

    def examples(self, picked: Array | None = None) -> Examples:
        picked = self.sample.picked if picked is None else picked
        size = self.size if picked is None else len(picked)
        return Examples(picked, size, self.targets, self.targets.shape[1], self.sample.weights)

    def some_rows(self, count: int) -> Sample:
        """The same draw each time. Evenly spaced rows could fall in step with the data."""
        if count >= self.size:
            return self.sample
        return self.sample.only(np.sort(np.random.default_rng(0).integers(self.size, size=count)))

    def runs(self, size: int) -> Iterator[Sample]:
        for first in range(0, self.size, size):
            yield self.sample.only(np.arange(first, min(first + size, self.size)))

    def predict(self, theta: Array, part: Sample, kind: int = links.RAW) -> Array:
        out = empty_result(part.size, links.result_width(kind, len(theta)))
        model = blank_model(len(theta), self.columns)[0]
        run(lay_out_theta, "float64", model, np.ascontiguousarray(theta), self._frame, 1)
        forward_into(out, model, self.rows, self.scaling, part.picked, kind)
        return out

    def mean_square(self, theta: Array) -> float:
        """Of the predictions, summed over the outputs."""
        whole = 0.0
        for part in self.runs(1 + 8 * CHUNK_CELLS // len(theta)):
            squares = np.square(self.predict(theta, part)).sum(1)
            whole += (squares if part.weights is None else squares * part.pick(part.weights)).sum()
        return float(whole / self.sample.weight)

    def largest_prediction(self, theta: Array) -> float:
        parts = self.runs(1 + 8 * CHUNK_CELLS // len(theta))
        return max(float(np.abs(self.predict(theta, part)).max()) for part in parts)

    def hefts(self, intercept: float) -> Array:
        """The squared length of every row, where its 1 counts for so much."""
        return self._squared_lengths(self.scaler.factor, intercept)

    def raw_hefts(self) -> Array:
        """The same for rows that are only centred, and have no 1."""
        return self._squared_lengths(np.ones(self.columns), 0.0)

    def _squared_lengths(self, factor: Array, base: float) -> Array:
        scaling = np.array([self.scaler.centre if self.implicit is None else self.implicit, factor])
        if self.implicit is not None:
            base += np.square(scaling.prod(0)).sum()
        hefts, threads = np.full(self.rows.size, base), threads_for(self.pass_cost(1))
        run(add_hefts, "float64", hefts, self.rows.table(scaling), len(hefts), threads)
        return hefts

    def pass_cost(self, outputs: int) -> float:
        return self.size * row_cost(self.rows, outputs)

    def gram_cost(self, factors: int) -> float:
        """For one row."""
        if self.rows.is_sparse:
            return 30 * factors**2 * self._square_of_stored
        return (factors * (self.columns + 1) + 24) ** 2 + 40 * self.columns + 2000

    @cached_property
    def _square_of_stored(self) -> float:
        return float(np.square(np.diff(self.rows.data.indptr) + 2.0).mean())

    def slopes(self, loss: Loss, part: Sample | None = None) -> Slopes:
        """From theta to the mean loss and its gradient, over all the rows or a `part` of them."""
        part, shape = part or self.sample, (len(loss.outputs), self.columns)
        tally, cost = block_rows(self.rows, shape[0]), row_cost(self.rows, shape[0])
        sums = Summation(loss_and_gradient, tally + room_for(*shape), part.size, cost)
        model, scratch = blank_model(*shape)[0], scratch_for(self.rows, shape[0], sums.threads)
        rows = self.rows.table(self.scaling), self.examples(part.picked)
        fixed = self._frame, float(part.weight), model, *rows, loss, scratch

        def at(theta: Array) -> tuple[float, Array]:
            gradient = np.empty(theta.shape)
            return sums.run(gradient, np.ascontiguousarray(theta), *fixed), gradient

        return at

    def gram(self, part: Sample, factors: Array | None, targets: Array | None = None) -> Array:
        """The weighted mean of u u', where u is a row times each of its `factors` in turn.

        With `targets`, u goes on with those, and the result has a column for each.
        """
        if part.weights is not None:
            roots = np.sqrt(part.pick(part.weights))[:, None]
            factors = roots if factors is None else factors * roots
        blocks, extra = (1 if a is None else a.shape[1] for a in (factors, targets))
        terms = Terms(part.picked, targets, 0 if targets is None else extra, factors, blocks)
        size, width = blocks * (self.columns + 1), blocks * (self.columns + 1) + terms.target_width
        stride = skewed(width + LINE * (blocks > 1), "float64")
        require_memory(4 * 8 * size * stride, f"A fit of {size:,} coefficients")
        capacity = min(GRAM_ROWS, round_up(part.size, LINE))
        room = PANEL_LINES * LINE + capacity * BAND + (capacity + 3) * stride + PAGE
        sums = Summation(add_gram, size * stride, part.size, self.gram_cost(blocks))
        scratch = Scratch(scratch_zeros(sums.threads, room, 0, "float64"), room, capacity, stride)
        gram = sums.total(self.rows.table(self.scaler.scaling), terms, scratch)
        gram = gram[: size * stride].reshape(size, stride)[:, :width] / part.weight
        square = gram[:, :size]
        np.copyto(square, square.T.copy(), where=np.arange(size)[:, None] > np.arange(size))
        last = slice(self.columns, size, self.columns + 1)
        if self.implicit is not None:
            shifts = np.append(self.implicit * self.scaler.factor, 0.0)
            gram -= (gram[last, None, :] * shifts[:, None]).reshape(size, width)
            square -= (gram[:, last, None] * shifts).reshape(size, size)
        if not self.factors[-1]:
            gram[last] = gram[:, last] = 0.0
        return gram

    def normal_equations(self) -> Array:
        return self.gram(self.sample, None, self.sample.pick(self.targets))

    def hessian(self, theta: Array, count: int, loss: Loss) -> Array:
        """From about `count` rows: theta's shape twice over. The squared loss's stands in for
        Huber's."""
        part, shape = self.some_rows(count), 2 * theta.shape
        if loss.kind == HINGE:
            return self.gram(part, self._hinge_roots(theta, part, loss)).reshape(shape)
        if loss.kind not in (LOGISTIC, SOFTMAX):
            return self.gram(part, None).reshape(shape)
        chances = self.predict(theta, part, links.DISTRIBUTION)
        if len(theta) == 1:
            return self.gram(part, np.sqrt(chances[:, :1] * chances[:, 1:])).reshape(shape)
        # p (1 - p) is the sum of p q over the other classes, and that sum cancels nothing.
        hessian, each = -self.gram(part, chances).reshape(shape), np.arange(len(theta))
        hessian[each, :, each] = 0.0
        hessian[each, :, each] = -hessian.sum(2)
        return hessian

    def _hinge_roots(self, theta: Array, part: Sample, loss: Loss) -> Array:
        """Only rows on the rounded corner bend the loss. A trace of the others keeps it regular."""
        width, gain = loss.outputs[0, [THRESHOLD, GAIN]]
        shortfalls = 1 - (2 * part.pick(self.targets) - 1) * self.predict(theta, part)
        is_bent = (shortfalls > 0) & (shortfalls < width)
        return np.where(is_bent, 1.0, FAINT) * math.sqrt(gain / width)

    def class_hessians(self, theta: Array, count: int) -> Array:
        """The softmax's Hessian without what ties one class to another: a square for each."""
        part = self.some_rows(count)
        chances = self.predict(theta, part, links.DISTRIBUTION)
        roots = np.sqrt(chances * (1 - chances)).T
        return np.array([self.gram(part, root[:, None].copy()) for root in roots])

    def exact_gradient(self, coefs: Array, intercept: float, target: int) -> Array:
        """Of the mean squared loss on one of the sample's own targets, for raw parameters."""
        sample, last = self.sample, round_up(self.columns, LINE)
        theta = np.zeros(last + LINE)
        theta[: self.columns], theta[last] = coefs, intercept
        examples = self.examples()._replace(targets=sample.targets.ravel()[target:])
        rows = sample.rows if sample.rows.is_sparse else self.rows
        cost, room = 2 * row_cost(rows, 1) + 1000, 2 * len(theta)
        sums = Summation(add_exact_gradient, room + 2 * LINE, self.size, cost)
        sums.run(theta, rows.table(self.scaling), examples)
        parts = sums.slabs[:, :room].reshape(-1, len(theta))[:, [*range(self.columns), last]]
        if not np.abs(parts).max() < SPLITTABLE / (1 + np.abs(self.scaler.centre).max()):
            return np.full(self.columns + 1, np.nan)
        # Centring cancels digits too, so its products are taken in halves, which are exact.
        centres = _halves(np.append(self.scaler.centre, 0.0))
        shifts = -_halves(parts[:, -1]).reshape(-1, 1, 1) * centres
        terms = np.vstack([parts, *shifts]).T.tolist()
        return np.array([math.fsum(each) for each in terms]) * (self.factors / sample.weight)

    def triangle(self) -> Array:
        """The R of a QR factorisation of the weighted columns, without the intercept's."""
        upper: Any = np.empty((0, self.columns))
        for part in self.runs(max(4 * self.columns, CHUNK_CELLS // self.columns)):
            cells: Any = part.pick(self.sample.rows.data)
            cells = self.scaler.apply(cells.toarray() if self.rows.is_sparse else cells)
            if part.weights is not None:
                cells *= np.sqrt(part.pick(part.weights))[:, None]
            upper = np.linalg.qr(np.vstack([upper, cells]), mode="r")
        return np.asarray(upper / math.sqrt(self.sample.weight))


@singledispatch
def design_of(
    sample: Any, scaler: Scaler, intercept: bool, outputs: Scaler | None = None
) -> Design:
    """The exact solvers ask here, so that rows on other machines can offer the same passes."""
    return Design(sample, scaler, intercept, outputs)


def _halves(numbers: Array) -> Array:
    """Two numbers of 26 bits that add up to each (Veltkamp's split)."""
    spread = numbers * (2.0**27 + 1)
    high = spread - (spread - numbers)
    return np.array([high, numbers - high])


def _centre_far_columns(rows: Rows, scaler: Scaler) -> tuple[Rows, Array]:
    """A column far from zero has few zeros, so it can be centred outright at little cost."""
    far = np.abs(scaler.centre) * scaler.factor > FAR_OFF
    far |= (scaler.factor == 0) & (scaler.centre != 0)  # a constant
    if not far.any():
        return rows, scaler.centre
    centres = sparse.csr_array(np.ones((rows.size, 1))) @ sparse.csr_array([scaler.centre * far])
    centred = rows.data - centres
    centred.sort_indices()
    return Rows(centred), scaler.centre * ~far
