"""The models that need no tuning."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import column_or_1d
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from downslope._base import (
    CLASS_WEIGHT,
    N_JOBS,
    POSITIVE,
    Classifier,
    Regressor,
    fitting,
    seed_from,
)
from downslope._data.rows import Rows
from downslope._data.sample import Sample
from downslope._data.scaling import Scaler
from downslope._data.schema import Schema, SchemaRows, open_table, rows_under
from downslope._descent.validation import given_validation
from downslope._fields import Fields
from downslope._memory import Array, empty_result
from downslope._scores import choices_from, log_probabilities_from, probabilities_from
from downslope._table_reader import CATEGORICAL_FEATURES, TableReader
from downslope.tabular._clock import Clock
from downslope.tabular._committee import Committee, Member, convene
from downslope.tabular._effort import EFFORTS, effort_for
from downslope.tabular._encoding import cells_of, chunks_of
from downslope.tabular._features import MOST_MEANS, Features
from downslope.tabular._folds import NEVER, deal_folds, deal_groups, read_groups, splits_of, thinned
from downslope.tabular._task import Task
from downslope_kernels.backend import thread_limit, without_compiling

FEWEST_FOR_FOLDS = 30
# What a second of a time limit can read and learn from, on each thread.
ROWS_PER_SECOND, CELLS_PER_SECOND, FEWEST_TIMED = 8000, 250_000, 200


@dataclass(kw_only=True, repr=False, eq=False)
class Tabular(TableReader):
    effort: str = "medium"
    time_limit: float | None = None
    categorical_features: Any = "from_dtype"
    n_jobs: int | None = None
    verbose: bool | int = False
    random_state: Any = None

    _most_levels = 100_000
    _drops_lone_levels = True
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "effort": [StrOptions(set(EFFORTS))],
        "time_limit": [POSITIVE, None],
        "categorical_features": CATEGORICAL_FEATURES,
        "n_jobs": N_JOBS,
        "verbose": ["verbose"],
        "random_state": ["random_state"],
    }

    @fitting
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """X is a pandas or Polars table, or an array, as you have it.

        If rows are not independent, give `groups` that must stay together, or a validation set.
        """
        clock, seed = Clock(self.time_limit), seed_from(self.random_state)
        rng = np.random.default_rng([seed, 3])
        sample: Any = self._read(X, y, sample_weight, reset=True)
        rows, sample = sample.size, self._affordable(sample, 1.0, rng, clock)
        table = sample.rows.some(sample.picked)
        self._learn_schema(table)
        parts = [(cells_of(rows_under(self._schema, table)), sample)]
        seconds = (self.time_limit or math.inf) * thread_limit()
        effort = effort_for(self.effort, rows, seconds)
        clock.was_short |= effort is not EFFORTS[self.effort]
        validation = given_validation(self, (X_val, y_val, sample_weight_val))
        if validation is not None:
            if groups is not None:
                raise ValueError("Give either groups or a validation set, not both.")
            validation = self._affordable(validation, 0.25, rng, clock)
            parts.append((validation.pick(cells_of(validation.rows)), validation))
            folds = np.repeat([NEVER, 0], [len(cells) for cells, _ in parts])
        elif groups is not None:
            codes = read_groups(groups, sample.rows.size)
            folds = deal_groups(effort.folds, sample.pick(codes), rng)
        else:
            folds = deal_folds(effort.folds, sample.size, self._labels(sample), rng)
            folds[:] = NEVER if len(folds) < FEWEST_FOR_FOLDS else folds
        splits = splits_of(folds) * (effort.folds // 2 if validation else 1)
        with without_compiling():
            task = self._task(parts, folds)
            self._committee = convene(task, splits, effort, seed, clock, bool(self.verbose))
        self._features = task.features
        self.stop_reason_ = "time_limit" if clock.was_short else "done"
        return self

    def _read_rows(self, X: Any, *, reset: bool) -> Rows:
        """The schema is learnt later, from only the rows that will be used."""
        table = open_table(self, X, reset=reset)
        return SchemaRows(table, Schema(0, {}, {})) if reset else rows_under(self._schema, table)

    def _labels(self, sample: Sample) -> Array | None:
        return sample.pick(sample.targets)[:, 0].astype(np.intp) if is_classifier(self) else None

    def _affordable(
        self, sample: Sample, share: float, rng: np.random.Generator, clock: Clock
    ) -> Any:
        """As many of the rows as there is time for."""
        if self.time_limit is None:
            return sample
        per_second = min(ROWS_PER_SECOND, CELLS_PER_SECOND / self.n_features_in_) * thread_limit()
        per_second *= min(1.0, 4 / self._outputs()) ** 0.5
        size = max(FEWEST_TIMED, int(min(share * per_second * self.time_limit, sample.size)))
        if size >= sample.size:
            return sample
        clock.was_short = True
        return thinned(sample, size, self._labels(sample), rng)

    def _task(self, parts: list[tuple[Array, Sample]], folds: Array) -> Task:
        cells = parts[0][0] if len(parts) == 1 else np.concatenate([cells for cells, _ in parts])
        y = np.concatenate([sample.pick(sample.targets) for _, sample in parts])
        weights = np.concatenate(
            [np.ones(s.size) if s.weights is None else s.pick(s.weights) for _, s in parts]
        )
        first, given = parts[0][1], None if weights.min() == weights.max() else weights
        classes = len(self.classes_) if is_classifier(self) else 0
        if classes:
            commonest = np.argsort(-np.bincount(y[:, 0].astype(np.intp)), kind="stable")
            means = 1.0 * (y == commonest[: min(MOST_MEANS, classes - 1)])
        else:
            moments = Sample(first.rows, y[: first.size], weights[: first.size]).target_moments()
            self._scaler = Scaler.of(moments.mean, moments.spread)
            y = means = self._scaler.apply(y)
        names = getattr(self, "feature_names_in_", ())
        features, inputs = Features.learn(self._schema, names, cells, means, weights, folds)
        return Task(features, inputs, Sample(inputs.scaled, y, given, first.weight_unit), classes)

    def _outputs(self) -> int:
        return len(self.classes_) if is_classifier(self) and len(self.classes_) > 2 else 1

    def _raw(self, X: Any) -> Array:
        rows = self._rows_to_predict(X)
        raw = empty_result(rows.size, self._outputs())
        for where, cells in chunks_of(rows, self._features.scaled_width):
            raw[where] = self._committee.predict(self._features.of(np.ascontiguousarray(cells)))
        return raw

    @property
    def members_(self) -> dict[str, Member]:
        """Each member's weight, and its score on rows that it had not seen."""
        check_is_fitted(self)
        return dict(self._committee.members)

    @property
    def oof_score_(self) -> float:
        """The blend's R² or accuracy on those rows."""
        check_is_fitted(self)
        return self._committee.score

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | self._features.saved() | self._committee.saved()

    def _restore(self, fields: Fields) -> None:
        super()._restore(fields)
        self._features = Features.restored(fields, self._schema)
        self._committee = Committee.restored(fields, self._features, self._outputs())


@dataclass(kw_only=True, repr=False, eq=False)
class TabularRegressor(Regressor, Tabular):
    """Networks, boosted trees and a linear model, bagged and blended. See docs/tables.md."""

    def _read(self, X: Any, y: Any, sample_weight: Any, *, reset: bool) -> Sample:
        sample = super()._read(X, y, sample_weight, reset=reset)
        if np.asarray(y).ndim > 1:
            column_or_1d(sample.targets, warn=True)
        return sample

    def predict(self, X: Any) -> Array:
        """One number for each row."""
        standard = self._raw(X)[:, 0]
        return np.asarray(standard / self._scaler.factor + self._scaler.centre)

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | {"output_scaling": self._scaler.scaling}

    def _restore(self, fields: Fields) -> None:
        super()._restore(fields)
        self._scaler = Scaler(fields.array("output_scaling", 2, 1))
        if not self._scaler.factor.all():
            raise ValueError("output_scaling has a factor of zero")


@dataclass(kw_only=True, repr=False, eq=False)
class TabularClassifier(Classifier, Tabular):
    """Networks, boosted trees and a linear model, bagged and blended. See docs/tables.md."""

    class_weight: Any = None

    _parameter_constraints: ClassVar[dict[str, Any]] = Tabular._parameter_constraints | {
        "class_weight": CLASS_WEIGHT
    }

    def predict(self, X: Any) -> Array:
        """The likeliest class."""
        choices = choices_from(self._raw(X))
        return np.asarray(self.classes_[choices])

    def predict_proba(self, X: Any) -> Array:
        """(rows, classes), calibrated on rows that the members had not seen."""
        return probabilities_from(self._raw(X))

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return log_probabilities_from(self._raw(X))
