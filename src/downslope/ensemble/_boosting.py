"""Gradient boosting."""

import numbers
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import column_or_1d
from sklearn.utils._param_validation import Interval, StrOptions

from downslope._base import (
    AUTO,
    CLASS_WEIGHT,
    POSITIVE,
    Classifier,
    Regressor,
)
from downslope._data.sample import Sample
from downslope._memory import Array
from downslope._objective import REGRESSION_LOSSES, huber_threshold, log_loss_for
from downslope._scores import choices_from, log_probabilities_from, probabilities_from
from downslope.ensemble._boosted import BoostedTrees
from downslope.ensemble._losses import CUSTOM, LOG_LINKS, BoostedLoss
from downslope_kernels.common import losses

LOSSES = REGRESSION_LOSSES | {"quantile": losses.QUANTILE, "gamma": losses.GAMMA}


@dataclass(kw_only=True, repr=False, eq=False)
class HistGradientBoostingRegressor(Regressor, BoostedTrees):
    """A sum of small trees, each fitted to what the others leave. See docs/trees.md."""

    loss: Any = field(default="squared_error", kw_only=False)
    quantile: float | None = None
    huber_delta: float | str = "auto"

    _parameter_constraints: ClassVar[dict[str, Any]] = BoostedTrees._parameter_constraints | {
        "loss": [StrOptions(set(LOSSES)), callable],
        "quantile": [Interval(numbers.Real, 0, 1, closed="neither"), None],
        "huber_delta": [AUTO, POSITIVE],
    }

    def _read(self, X: Any, y: Any, sample_weight: Any, *, reset: bool) -> Sample:
        sample = super()._read(X, y, sample_weight, reset=reset)
        if np.asarray(y).ndim > 1:
            column_or_1d(sample.targets, warn=True)
        self._check_targets(sample, self.loss)
        return sample

    def _loss_for(self, sample: Sample) -> BoostedLoss:
        if callable(self.loss):
            return BoostedLoss(CUSTOM, function=self.loss)
        if self.loss == "huber":
            threshold = huber_threshold(self.huber_delta, self._target_moments(sample))
            return BoostedLoss(losses.HUBER, setting=float(np.squeeze(threshold)))
        if self.loss == "quantile" and self.quantile is None:
            raise ValueError("loss='quantile' needs a quantile between 0 and 1.")
        return BoostedLoss(LOSSES[self.loss], setting=self.quantile or 0.5)

    def _link_for(self, loss: BoostedLoss) -> str:
        return "exp" if loss.kind in LOG_LINKS else "identity"

    def _numbers(self, raw: Array) -> Array:
        return np.exp(raw[:, 0]) if self._link == "exp" else raw[:, 0]

    def predict(self, X: Any) -> Array:
        """One number for each row."""
        return self._numbers(self._raw(X))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        return map(self._numbers, self._stages(X))


@dataclass(kw_only=True, repr=False, eq=False)
class HistGradientBoostingClassifier(Classifier, BoostedTrees):
    """A sum of small trees for each class's score. See docs/trees.md."""

    loss: Any = field(default="log_loss", kw_only=False)
    class_weight: Any = None

    _parameter_constraints: ClassVar[dict[str, Any]] = BoostedTrees._parameter_constraints | {
        "loss": [StrOptions({"log_loss"}), callable],
        "class_weight": CLASS_WEIGHT,
    }

    def _outputs(self) -> int:
        return len(self.classes_) if len(self.classes_) > 2 else 1

    def _loss_for(self, sample: Sample) -> BoostedLoss:
        outputs = self._outputs()
        if callable(self.loss):
            return BoostedLoss(CUSTOM, outputs, function=self.loss, is_for_labels=True)
        kind = log_loss_for(outputs)
        return BoostedLoss(kind, outputs, is_for_labels=True)

    def _link_for(self, loss: BoostedLoss) -> str:
        return "softmax"

    def _labels(self, raw: Array) -> Array:
        return np.asarray(self.classes_[choices_from(raw)])

    def decision_function(self, X: Any) -> Array:
        """Each class's score or, with two classes, the second's log odds."""
        return _scores(self._raw(X))

    def predict(self, X: Any) -> Array:
        """The likeliest class."""
        return self._labels(self._raw(X))

    def predict_proba(self, X: Any) -> Array:
        """(rows, classes)."""
        return probabilities_from(self._raw(X))

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return log_probabilities_from(self._raw(X))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """`decision_function` after each round."""
        return map(_scores, self._stages(X))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        return map(self._labels, self._stages(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """`predict_proba` after each round."""
        return map(probabilities_from, self._stages(X))


def _scores(raw: Array) -> Array:
    return raw if raw.shape[1] > 1 else raw[:, 0]
