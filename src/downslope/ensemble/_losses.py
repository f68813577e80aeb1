"""What boosting needs of a loss: a start, derivatives for each row, and a value for each leaf."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, softmax

from downslope._data.sample import Sample
from downslope._memory import Array, aligned_zeros, lanes, round_up
from downslope_kernels.backend import run
from downslope_kernels.common import losses
from downslope_kernels.common.losses import Loss
from downslope_kernels.tree.rounds import PIECE, TOTALS, Derivatives, differentiate

LOG_LINKS = losses.POISSON, losses.GAMMA
CURVED = *LOG_LINKS, losses.LOGISTIC, losses.SOFTMAX
BY_RANK = losses.ABSOLUTE, losses.QUANTILE, losses.HUBER  # their slopes say nothing of distance
CUSTOM = -1


class BoostedLoss(NamedTuple):
    kind: int
    outputs: int = 1
    setting: float = 0.5  # the quantile, or Huber's threshold
    function: Callable[[Array, Array], Any] | None = None
    is_for_labels: bool = False

    def baseline(self, sample: Sample) -> Array:
        """The best constant raw prediction."""
        y = sample.pick(sample.targets)[:, 0]
        weights = None if sample.weights is None else sample.pick(sample.weights)
        if self.is_for_labels:
            totals = np.bincount(y.astype(np.intp), weights, max(2, self.outputs))
            logs = np.log(np.maximum(totals / totals.sum(), 1e-15))
            return logs[1:] - logs[0] if self.outputs == 1 else logs - logs.mean()
        if self.kind == CUSTOM:
            return np.array([self._root_of_slopes(y, weights)])
        if self.kind in BY_RANK:
            return np.array([self.centre(y, weights)])
        mean = y[0] + np.average(y - y[0], weights=weights)
        return np.array([math.log(max(mean, 1e-300)) if self.kind in LOG_LINKS else mean])

    def usual_curvatures(self, sample: Sample) -> Array:
        """Those of a row of weight 1, at the baseline."""
        if self.is_for_labels:
            baseline = self.baseline(sample)
            chances = softmax(baseline) if self.outputs > 1 else expit(baseline)
            return np.asarray(chances * (1 - chances))
        return np.exp(self.baseline(sample)) if self.kind == losses.POISSON else np.ones(1)

    def _root_of_slopes(self, y: Array, weights: Array | None) -> float:
        def slope(constant: float) -> float:
            return float(np.average(self.call(y, np.full(len(y), constant))[0], weights=weights))

        way = -np.sign(slope(0.0))
        for far in way * 2.0 ** np.arange(200 if way else 0):
            if slope(far) * way >= 0:
                return float(brentq(slope, 0.0, far, xtol=1e-300, maxiter=200, disp=False))
        return 0.0

    def centre(self, residuals: Array, weights: Array | None) -> float:
        """The constant that suits these residuals, for a loss that goes by rank."""
        share = self.setting if self.kind == losses.QUANTILE else 0.5
        middle = _quantile(residuals, weights, share)
        if self.kind != losses.HUBER:
            return middle
        near = (residuals - middle).clip(-self.setting, self.setting)
        return middle + float(np.average(near, weights=weights))

    def call(self, y: Array, raw: Array) -> Array:
        """The user's function, as (2, *raw.shape)."""
        assert self.function is not None
        given = self.function(y.astype(np.intp) if self.is_for_labels else y.copy(), raw.copy())
        try:
            found = np.array([np.broadcast_to(part, raw.shape) for part in given], float)
        except TypeError, ValueError:
            found = np.zeros(0)
        if len(found) != 2:
            raise ValueError(f"loss must return gradients and Hessians, each of shape {raw.shape}.")
        if not np.isfinite(found).all():
            raise ValueError("loss returned a gradient or a Hessian that is NaN or infinite.")
        return found


def _quantile(values: Array, weights: Array | None, share: float) -> float:
    """Halfway between two values, if the share ends exactly between them."""
    if weights is None:
        reach = share * len(values) * np.array([1 - 1e-12, 1 + 1e-12])
        places = reach.astype(np.intp).clip(max=len(values) - 1)
        return float(np.partition(values, places)[places].mean())
    order = values.argsort()
    reached = np.cumsum(weights[order])
    places = reached.searchsorted(share * reached[-1] * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(values[order[places.clip(max=len(values) - 1)]].mean())


class Ledger:
    """A sample's raw predictions, and the loss and its derivatives at them.

    Raw predictions and targets count in `unit`s, which keeps extreme scales within range.
    """

    def __init__(
        self, loss: BoostedLoss, sample: Sample, raw: Array, first: int, unit: float, threads: int
    ) -> None:
        """The sample's rows begin at column `first` of `raw`, which has a Line to spare."""
        self._loss, self._threads, self._weight = loss, threads, sample.weight
        size, outputs, room = sample.size, loss.outputs, round_up(sample.size, lanes("float64"))
        self.raw = raw[:, first : first + size]

        def padded(rows: int) -> Array:
            return aligned_zeros(rows * room, "float64").reshape(rows, room)

        self.targets, self.weights = padded(2)
        self.targets[:size] = sample.pick(sample.targets)[:, 0] / unit
        self.weights[:size] = 1.0 if sample.weights is None else sample.pick(sample.weights)
        self.slopes = padded(outputs)
        is_curved = loss.kind in CURVED or loss.kind == CUSTOM
        self.curvatures: Any = padded(outputs) if is_curved else [None] * outputs
        if not is_curved and sample.weights is not None:
            self.curvatures = [self.weights]
        self._job = Derivatives(
            raw.ravel()[first:],
            raw.shape[1],
            outputs,
            size,
            self.targets,
            self.weights,
            self.slopes,
            self.curvatures if is_curved else None,
            np.zeros((-(-size // PIECE), 1 + TOTALS * outputs)),
            aligned_zeros(2 * PIECE * threads, "float64"),
        )
        fields = np.ones((outputs, losses.OUTPUT_FIELDS))
        self.threshold = loss.setting / (unit if loss.kind == losses.HUBER else 1)
        self.loss_unit = unit ** (2 if loss.kind in (losses.SQUARED, losses.HUBER) else 1)
        fields[:, losses.THRESHOLD], fields[:, losses.UNIT] = self.threshold, self.loss_unit
        self._kernel_loss = Loss(loss.kind, 0.0, fields)
        self._before, self.loss = self.raw.copy() if loss.kind == CUSTOM else raw, 0.0
        self.update()

    def update(self) -> None:
        """Also set `totals`: the kernel's TOTALS for each output in turn."""
        if self._loss.kind == CUSTOM:
            return self._ask_the_user()
        run(differentiate, "float64", self._job, self._kernel_loss, self._threads)
        summed, *self.totals = np.add.reduce(self._job.totals).tolist()
        self.loss = summed / self._weight

    def _ask_the_user(self) -> None:
        """The loss is known only by its slopes, so its change is their integral along the step."""
        size, raw = self.raw.shape[1], self.raw[0] if len(self.raw) == 1 else self.raw.T
        found = self._loss.call(self.targets[:size], raw).reshape(2, size, -1).transpose(0, 2, 1)
        slopes, curvatures = found * self.weights[:size]
        change = (slopes + self.slopes[:, :size]) / 2 * (self.raw - self._before)
        self.loss += float(change.sum()) / self._weight
        self._before = self.raw.copy()
        self.slopes[:, :size], self.curvatures[:, :size] = slopes, curvatures.clip(0)
        sums = np.abs(slopes).sum(1), np.square(slopes).sum(1), self.curvatures.sum(1)
        self.totals = np.column_stack(sums).ravel().tolist()
