"""Rows that are kept aside to judge a fit as it goes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing

from downslope._base import Estimator
from downslope._data.sample import Sample
from downslope._descent.plan import Epoch


def given_validation(model: Estimator, given: tuple[Any, Any, Any]) -> Sample | None:
    """`given` is (X_val, y_val, sample_weight_val)."""
    if all(part is None for part in given):
        return None
    if given[0] is None or given[1] is None:
        raise ValueError("X_val and y_val must be given together.")
    validation: Sample = model._read_validation(*given)
    return validation


class Validated(Estimator):
    early_stopping: bool | str
    validation_fraction: float
    callback: Callable[[Any, Epoch], bool | None] | None

    def _split_off(
        self, sample: Sample, given: tuple[Any, Any, Any], seed: int, by_default: bool
    ) -> tuple[Sample, Sample | None]:
        """The training and validation rows."""
        if (validation := given_validation(self, given)) is not None:
            if validation.targets.shape[1] != sample.targets.shape[1]:
                raise ValueError("y_val must have as many columns as y.")
            return sample, validation
        automatic = self.early_stopping == "auto"
        if not (by_default if automatic else self.early_stopping):
            return sample, None
        held = self._draw_holdout(sample, seed)
        if held.sum() > 1:
            return sample.only(np.flatnonzero(~held)), sample.only(np.flatnonzero(held))
        if automatic:
            return sample, None
        raise ValueError(
            f"The validation set is too small: validation_fraction={self.validation_fraction} of "
            f"{sample.size} rows. Raise it, pass X_val, or set early_stopping=False."
        )

    def _draw_holdout(self, sample: Sample, seed: int) -> Any:
        """A mask that takes the same share of each class, and never a class's only row."""
        order = np.random.default_rng([seed, 1]).permutation(sample.size)
        keep = order[:1]
        if is_classifier(self) and sample.targets.shape[1] == 1:
            labels = sample.pick(sample.targets)[order, 0]
            by_class = np.argsort(
                labels.astype(np.min_scalar_type(len(self.classes_))), kind="stable"
            )
            order = order[by_class]
            keep = order[np.flatnonzero(np.diff(labels[by_class], prepend=-1))]
        held = np.zeros(sample.size, bool)
        given = self.validation_fraction
        count = min(int(given), sample.size) if given >= 1 else math.ceil(given * sample.size)
        held[order[((np.arange(count) + 0.5) * (sample.size / max(count, 1))).astype(int)]] = True
        held[keep] = False
        return held

    def _scorer(self, scoring: Any, validation: Sample | None) -> Callable[[], float]:
        if validation is None:
            raise ValueError("scoring needs validation rows: allow early_stopping, or pass X_val.")
        scorer = get_scorer(scoring)
        X, y = validation.rows.data, validation.pick(validation.targets)
        X = X if validation.picked is None else _safe_indexing(X, validation.picked)
        if y.shape[1] == 1:
            y = self.classes_[y[:, 0].astype(int)] if is_classifier(self) else y[:, 0]
        weights = validation.weights
        extra = {} if weights is None else {"sample_weight": validation.pick(weights)}

        def score() -> float:
            twin = self._as_it_stands()
            if not hasattr(X, "columns"):  # the rows were checked, and lost their names
                twin.__dict__.pop("feature_names_in_", None)
            return float(scorer(twin, X, y, **extra))

        return score

    def _tell_callback(self, epoch: Epoch) -> bool | None:
        return self.callback and self.callback(self._as_it_stands(), epoch)

    def _as_it_stands(self) -> Any:
        """A fitted copy that holds the parameters of this moment in the descent."""
        raise NotImplementedError
