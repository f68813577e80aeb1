"""A loss on the scaled problem, and what it is worth in the user's units."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from downslope._data.sample import Sample
from downslope._data.scaling import Scaler
from downslope._memory import Array, lanes
from downslope_kernels.backend import run
from downslope_kernels.common import losses
from downslope_kernels.common.examples import Examples, total_loss
from downslope_kernels.common.losses import Loss

REGRESSION_LOSSES = {
    "squared_error": losses.SQUARED,
    "absolute_error": losses.ABSOLUTE,
    "huber": losses.HUBER,
    "poisson": losses.POISSON,
}
HUBER_SHARE = 0.1  # of the target's standard deviation, once wild values are clipped


def log_loss_for(outputs: int) -> int:
    """Two classes have one score, and more have one each."""
    return losses.SOFTMAX if outputs > 1 else losses.LOGISTIC


def huber_threshold(given: float | str, targets: Any) -> Any:
    """`targets` are the Moments of y."""
    if given != "auto":
        return given
    return HUBER_SHARE / Scaler.of(targets.mean, targets.spread).factor


@dataclass(frozen=True)
class Objective:
    loss: Loss
    scaler: Scaler | None  # of the targets; None for labels

    @classmethod
    def for_numbers(cls, kind: int, scaler: Scaler, threshold: Array | float, even: bool) -> Self:
        """Reports the mean over targets. With `even`, a small threshold keeps slopes of size 1."""
        scale = 1.0 / scaler.factor
        outputs = np.ones((len(scale), losses.OUTPUT_FIELDS))
        outputs[:, losses.THRESHOLD] = threshold * scaler.factor
        if kind == losses.HUBER and even:
            outputs[:, losses.GAIN] /= np.minimum(outputs[:, losses.THRESHOLD], 1.0)
        power = 2 if kind in (losses.SQUARED, losses.HUBER) else 1
        if np.abs(np.log10(scale)).max() * power > 280:
            raise ValueError(
                "y is too large or too small for float64 to hold its loss. Rescale it."
            )
        outputs[:, losses.UNIT] = scale**power / len(scale)
        return cls(Loss(kind, 0.0, outputs), scaler)

    @classmethod
    def for_labels(cls, kind: int, outputs: int, smoothing: float = 0.0) -> Self:
        fields = np.ones((outputs, losses.OUTPUT_FIELDS))
        fields[:, losses.THRESHOLD] = 0.0
        return cls(Loss(kind, smoothing, fields), None)

    @classmethod
    def for_squared_hinge(cls, outputs: int, reach: float) -> Self:
        """The square of a margin's shortfall as far as `reach`, and then a straight line."""
        fields = np.full((outputs, losses.OUTPUT_FIELDS), 2 * reach)
        fields[:, losses.THRESHOLD] = reach
        return cls(Loss(losses.HINGE, 0.0, fields), None)

    @property
    def unit(self) -> float:
        """The reported loss for a loss of 1 on the scaled problem."""
        if self.scaler is None:
            return 1.0
        return float((self.loss.outputs[:, losses.UNIT] / self.loss.outputs[:, losses.GAIN]).sum())

    @property
    def target_scale(self) -> float:
        """Of the first target; 1 for labels."""
        return 1.0 if self.scaler is None else 1.0 / float(self.scaler.factor[0])

    @property
    def is_smooth(self) -> bool:
        if self.loss.kind == losses.HINGE:
            return bool(self.loss.outputs[0, losses.THRESHOLD])
        return self.loss.kind != losses.ABSOLUTE

    def unitless(self) -> Self:
        """The loss whose gradient the kernels follow."""
        outputs = self.loss.outputs.copy()
        outputs[:, losses.UNIT] = outputs[:, losses.GAIN]
        return replace(self, loss=self.loss._replace(outputs=outputs))

    def examples(self, sample: Sample, precision: str) -> Examples:
        targets = sample.targets if self.scaler is None else self.scaler.apply(sample.targets)
        weights = None if sample.weights is None else sample.weights.astype(precision, copy=False)
        with np.errstate(over="ignore"):  # a row of no weight may hold anything
            targets = targets.astype(precision, copy=False)
        return Examples(sample.picked, sample.size, targets, targets.shape[1], weights)


class Judge:
    """Measures raw predictions for one sample, in float64."""

    def __init__(self, objective: Objective, sample: Sample) -> None:
        sample = sample.judged()
        self.size = sample.size
        weights = None if sample.weights is None else sample.pick(sample.weights)
        picked = Sample(sample.rows, sample.pick(sample.targets), weights)
        self._examples = objective.examples(picked, "float64")._replace(size=sample.size)
        self._loss, self._weight = objective.loss, sample.weight
        self._shares = (
            np.full(sample.size, 1 / sample.size) if weights is None else weights / sample.weight
        )

    def loss(self, raw: Array, smoothing: float | None = None) -> float:
        loss = self._loss if smoothing is None else self._loss._replace(smoothing=smoothing)
        scratch = np.zeros((2 * raw.shape[1] + 2) * lanes("float64"))
        summed = run(total_loss, "float64", raw, raw.shape[1], self._examples, loss, scratch, 1)
        return float(summed / self._weight)

    def score(self, raw: Array) -> float:
        """Accuracy or R², as the estimator's `score` would give."""
        targets = self._examples.targets
        if raw.shape[1] > targets.shape[1]:
            return min(1.0, float(self._mean(raw.argmax(1) == targets[:, 0])))
        if self._loss.kind > losses.POISSON:
            return min(1.0, float(self._mean(((raw > 0) == targets).all(1))))
        predicted = np.exp(raw.clip(max=300)) if self._loss.kind == losses.POISSON else raw
        error = self._mean(np.square(predicted - targets))
        variance = self._mean(np.square(targets - self._mean(targets)))
        unexplained = np.divide(error, variance, out=1.0 * (error > 0), where=variance > 0)
        return 1.0 - float(unexplained.sum()) / len(unexplained)

    def _mean(self, values: Array) -> Array:
        return np.asarray(np.einsum("i,i...", self._shares, values))  # BLAS would start threads
