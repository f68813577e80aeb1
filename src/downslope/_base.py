"""What every estimator shares: checked parameters, fits that are all or nothing, and reading."""

import functools
import numbers
from collections.abc import Callable
from typing import Any, ClassVar, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state, compute_class_weight
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from downslope._config import config_context
from downslope._data.reading import read_rows
from downslope._data.rows import Rows
from downslope._data.sample import Sample
from downslope._data.scaling import Moments
from downslope._data.targets import distinct, encode, read_labels, read_numbers, read_weights
from downslope._fields import Fields
from downslope._memory import Array

IMMUTABLE = {str, int, float, bool, type(None)}

AUTO = StrOptions({"auto"})
COUNT = Interval(numbers.Integral, 1, None, closed="left")
POSITIVE = Interval(numbers.Real, 0, None, closed="neither")
NOT_NEGATIVE = Interval(numbers.Real, 0, None, closed="left")
BELOW_ONE = Interval(numbers.Real, 0, 1, closed="left")
FRACTION = Interval(numbers.Real, 0, 1, closed="both")
CLASS_WEIGHT = [dict, StrOptions({"balanced"}), None]
N_JOBS = [numbers.Integral, None]


def fitting[Method: Callable[..., Any]](method: Method) -> Method:
    """Check the parameters first, and put the estimator back as it was if the fit fails.

    The method must replace fitted attributes, and change none in place until it can no longer fail.
    """

    @functools.wraps(method)
    def guarded(self: Estimator, *args: Any, **kwargs: Any) -> Any:
        self._check_parameters()
        before = dict(self.__dict__)
        try:
            if (before.get("n_jobs") or 0) < 1:
                return method(self, *args, **kwargs)
            with config_context(threads=before["n_jobs"]):
                return method(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, guarded)


def seed_from(random_state: Any) -> int:
    if isinstance(random_state, numbers.Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**32, dtype=np.int64))


class Estimator(BaseEstimator):
    _parameter_constraints: ClassVar[dict[str, Any]]
    _last_valid: ClassVar[dict[type, list[tuple[type, Any]]]] = {}

    @classmethod
    @functools.cache
    def _get_param_names(cls) -> list[str]:
        """scikit-learn would read the signature again for each `clone` and `save`."""
        return list(super()._get_param_names())

    def _check_parameters(self) -> None:
        """scikit-learn's check takes longer than a small fit, so a repeat of it is skipped."""
        values = [getattr(self, name) for name in self._parameter_constraints]
        seen = [(type(v), v if type(v) in IMMUTABLE else _frozen(v)) for v in values]
        if seen != self._last_valid.get(type(self)):
            self._validate_params()
            self._last_valid[type(self)] = seen

    def _read_rows(self, X: Any, *, reset: bool) -> Rows:
        return read_rows(self, X, reset=reset)

    def _rows_to_predict(self, X: Any) -> Rows:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._read_rows(X, reset=False)

    def _target_moments(self, sample: Sample) -> Moments | None:
        return None

    def _saved(self) -> dict[str, Any]:
        """All that fitting has left, as plain values under the names of docs/saving.md."""
        return {
            "features": self.n_features_in_,
            "feature_names": getattr(self, "feature_names_in_", None),
            "column_labels": getattr(self, "_column_labels", None),
            "stop_reason": self.stop_reason_,
        }

    def _restore(self, fields: Fields) -> None:
        """The reverse, from fields that may hold anything. Kernels will trust every size."""
        self.n_features_in_: int = fields.count("features", 1)
        self.stop_reason_: str = fields.take("stop_reason", str)
        if "feature_names" in fields:
            self.feature_names_in_ = fields.array("feature_names", self.n_features_in_, dtype=None)
        if "column_labels" in fields:
            self._column_labels = fields.take("column_labels", list)

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _frozen(value: Any) -> Any:
    """A tuple of integers stands for itself. Anything else never equals what was seen before."""
    is_shape = type(value) is tuple and all(type(item) is int for item in value)
    return value if is_shape else object()


class Regressor(RegressorMixin, Estimator):
    def _read(self, X: Any, y: Any, sample_weight: Any, *, reset: bool) -> Sample:
        rows = self._read_rows(X, reset=reset)
        targets = read_numbers(y, rows.size)
        return Sample.of(rows, targets, read_weights(sample_weight, rows.size))

    def _read_validation(self, X: Any, y: Any, sample_weight: Any) -> Sample:
        return self._read(X, y, sample_weight, reset=False)

    def _target_moments(self, sample: Sample) -> Moments:
        """A loss that shrugs off outliers must not take its scale from them."""
        is_robust = getattr(self, "loss", None) in ("absolute_error", "huber")
        return (sample.tamed() if is_robust else sample).target_moments()


class Classifier(ClassifierMixin, Estimator):
    class_weight: Any
    classes_: Array
    _takes_several_labels: ClassVar[bool] = False
    _fewest_classes: ClassVar[int] = 2
    _multilabel = False
    _class_factors: Array | None = None

    def _read(
        self, X: Any, y: Any, sample_weight: Any, *, reset: bool, classes: Any = None
    ) -> Sample:
        """With `reset`, the classes are `classes`, or else those of the rows that have weight."""
        rows = self._read_rows(X, reset=reset)
        labels = read_labels(y, rows.size, several=self._takes_several_labels)
        weights = read_weights(sample_weight, rows.size)
        if reset:
            self._multilabel = labels.ndim == 2
        if self._multilabel:
            if self.class_weight is not None:
                raise ValueError("class_weight needs one label for each row. Use sample_weight.")
            self.classes_ = np.arange(labels.shape[1]) if reset else self.classes_
            return self._labelled(rows, labels, weights)
        if classes is not None:
            declared = distinct(read_labels(classes, len(classes), several=False))[0]
            if not reset and declared.tolist() != self.classes_.tolist():
                raise ValueError(f"classes={declared} differs from the earlier {self.classes_}.")
            self.classes_ = declared
        if reset and classes is None:
            self.classes_, codes = distinct(labels)
        else:
            codes = self._codes(labels, weights)
        self._class_factors = self._weigh_classes(codes, weights)
        sample = self._labelled(rows, codes, weights)
        if reset and classes is None and sample.picked is not None:
            kept = np.unique(codes[sample.picked])
            self.classes_ = self.classes_[kept]
            self._class_factors = None if self._class_factors is None else self._class_factors[kept]
            sample.targets[:, 0] = np.searchsorted(kept, codes).clip(max=len(kept) - 1)
        if len(self.classes_) < self._fewest_classes:
            raise ValueError(
                f"Fitting needs two classes, but y has only one class: {self.classes_}."
            )
        return sample

    def _read_instalment(self, X: Any, y: Any, sample_weight: Any, classes: Any) -> Sample:
        fresh = not self.__sklearn_is_fitted__()
        if fresh and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight 'balanced' is not supported for partial_fit, which sees only part of "
                "the data. Pass a dict, from sklearn.utils.compute_class_weight."
            )
        return self._read(X, y, sample_weight, reset=fresh, classes=classes)

    def _read_validation(self, X: Any, y: Any, sample_weight: Any) -> Sample:
        rows = self._read_rows(X, reset=False)
        labels = read_labels(y, rows.size, several=self._takes_several_labels)
        weights = read_weights(sample_weight, rows.size)
        codes = labels if self._multilabel else self._codes(labels, weights)
        return self._labelled(rows, codes, weights)

    def _codes(self, labels: Array, weights: Array | None) -> Array:
        if labels.ndim == 2:
            raise ValueError("y has several columns, but the model was fitted to one.")
        counts = slice(None) if weights is None else weights > 0
        codes = np.zeros(len(labels), np.intp)
        codes[counts] = encode(labels[counts], self.classes_)
        return codes

    def _weigh_classes(self, codes: Array, weights: Array | None) -> Array | None:
        if self.class_weight is None:
            return None
        if isinstance(self.class_weight, str):
            totals = np.bincount(codes, weights, len(self.classes_))
            return np.asarray(totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, 1))
        factors = compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_)
        if not (np.isfinite(factors).all() and factors.min() >= 0):
            raise ValueError(f"class_weight must be finite and not negative: {self.class_weight}.")
        return np.asarray(factors)

    def _labelled(self, rows: Rows, codes: Array, weights: Array | None) -> Sample:
        if self._multilabel:
            if codes.shape[1:] != self.classes_.shape:
                raise ValueError(f"y must have {len(self.classes_)} columns, one for each label.")
        elif self._class_factors is not None:
            weights = self._class_factors[codes] * (1.0 if weights is None else weights)
        return Sample.of(rows, codes, read_weights(weights, rows.size))

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | {
            "classes": self.classes_,
            "multilabel": self._multilabel,
            "class_factors": self._class_factors,
        }

    def _restore(self, fields: Fields) -> None:
        self.classes_ = fields.array("classes", None, dtype=None)
        self._multilabel = fields.take("multilabel", bool)
        if len(self.classes_) < self._fewest_classes:
            raise ValueError("classes has too few entries")
        if "class_factors" in fields:
            self._class_factors = fields.array("class_factors", len(self.classes_))
        super()._restore(fields)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return np.asarray(np.log(self.predict_proba(X)))
