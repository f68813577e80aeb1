"""Classifiers that take the columns to be independent within each class."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from downslope._base import NOT_NEGATIVE, Classifier, fitting
from downslope._data.reading import read_rows
from downslope._data.rows import CHUNK_CELLS, Rows
from downslope._data.sample import Sample
from downslope._data.scaling import Moments, Scaler, moments_of
from downslope._descent.watch import SOLVED
from downslope._fields import Fields
from downslope._formula import Formula
from downslope._memory import Array, require_memory
from downslope._scores import log_probabilities_from
from downslope.linear_model._forward import on_scaled_rows, predict
from downslope_kernels.backend import run
from downslope_kernels.common import links
from downslope_kernels.linear.counts import add_counts

IMPOSSIBLE = -1e250  # a logarithm of zero that sums can hold


class NaiveBayes(Classifier):
    class_weight = None
    class_count_: Array
    _fewest_classes = 1

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is (rows, features), and y holds a label for each row."""
        return self._learn(self._read(X, y, sample_weight, reset=True), fresh=True)

    @fitting
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add these rows to those already seen. The first call must name all the `classes`."""
        fresh = not self.__sklearn_is_fitted__()
        return self._learn(self._read_instalment(X, y, sample_weight, classes), fresh)

    def _learn(self, sample: Sample, fresh: bool) -> Self:
        shape = len(self.classes_), sample.rows.columns
        require_memory(6 * 8 * shape[0] * shape[1], f"A model of {shape[1]:,} columns")
        totals = sample.class_totals() * sample.weight_unit
        if fresh:
            self.class_count_ = np.zeros(shape[0])
        self._add(sample, shape if fresh else None)
        counts = self.class_count_.copy()
        counts[: len(totals)] += totals
        self.class_count_, self.stop_reason_ = counts, SOLVED
        self._settle()
        return self

    def _add(self, sample: Sample, blank: tuple[int, int] | None) -> None:
        """Take the rows into the statistics, which may start `blank`, but not yet the count."""
        raise NotImplementedError

    def _settle(self) -> None:
        """From the statistics to what predicts."""
        raise NotImplementedError

    def _answers(self, X: Any, link: int) -> Array:
        raise NotImplementedError

    def _prior(self, given: Any, name: str) -> Array:
        if given is None:
            return np.asarray(self.class_count_ / self.class_count_.sum())
        prior = np.asarray(given, np.float64)
        if prior.shape != self.classes_.shape or prior.min() < 0 or not np.isclose(prior.sum(), 1):
            raise ValueError(f"{name} must have a probability for each class, and add up to 1.")
        return prior

    def predict(self, X: Any) -> Array:
        """The likeliest class."""
        choices = self._answers(X, links.CHOICE).ravel().astype(np.intp)
        return self.classes_.take(choices, mode="clip")  # for a lone class

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`."""
        chances = self._answers(X, links.DISTRIBUTION)
        return chances if len(self.classes_) > 1 else np.ones((len(chances), 1))

    def predict_joint_log_proba(self, X: Any) -> Array:
        """log P(x, y), for each class."""
        return self._answers(X, links.RAW)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        joint = self.predict_joint_log_proba(X)
        return log_probabilities_from(joint) if joint.shape[1] > 1 else 0 * joint

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | {"class_count": self.class_count_}

    def _restore(self, fields: Fields) -> None:
        super()._restore(fields)
        self.class_count_ = fields.array("class_count", len(self.classes_))


def _log(chances: Array) -> Array:
    with np.errstate(divide="ignore"):
        logs = np.log(chances)
    return np.asarray(np.maximum(logs, IMPOSSIBLE, out=logs))


@dataclass(kw_only=True, repr=False, eq=False)
class GaussianNB(NaiveBayes):
    """Each column is Gaussian within each class.

    `var_smoothing` is the share of a column's own variance that is added to each class's.
    """

    priors: Any = None
    var_smoothing: float = 1e-9

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "priors": ["array-like", None],
        "var_smoothing": [NOT_NEGATIVE],
    }

    def _add(self, sample: Sample, blank: tuple[int, int] | None) -> None:
        means, spreads = (
            np.zeros((2, *blank)) if blank else (self.theta_.copy(), self._spreads.copy())
        )
        labels = sample.pick(sample.targets)[:, 0].astype(np.min_scalar_type(len(means)))
        order: Any = sample.only(labels.argsort(kind="stable")).picked
        ends = np.cumsum(np.bincount(labels)).tolist()
        step = max(4096, 4 * CHUNK_CELLS // sample.rows.columns)
        for k, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
            seen = Moments(self.class_count_[k], means[k], spreads[k])
            for first in range(start, end, step):
                some = order[first : min(first + step, end)]
                weights = None if sample.weights is None else sample.weights[some]
                found = moments_of(Rows(sample.rows.data[some]), weights, "X", sample.weight_unit)
                seen = seen.merged(found) if seen.weight else found
            means[k], spreads[k] = seen.mean, seen.spread
        self.theta_: Array = means
        self._spreads: Array = spreads

    def _settle(self) -> None:
        """Scores are linear in the standardised columns and their squares."""
        shares = self.class_count_ / self.class_count_.sum()
        pivot = self.theta_[shares.argmax()]
        centre = pivot + shares @ (self.theta_ - pivot)
        parts = np.sqrt(shares)[:, None] * np.hypot(self._spreads, self.theta_ - centre)
        whole = np.hypot.reduce(parts, initial=0.0)
        is_live = whole > np.maximum(1e-15 * np.abs(centre), 1e-300)
        self._scaler = Scaler(np.array([centre, 1 / np.where(is_live, whole, np.inf)]))
        self._floors = whole * max(self.var_smoothing, 1e-14) ** 0.5
        means = self._scaler.apply(self.theta_) * (shares > 0)[:, None]
        variances = np.where(
            is_live, (np.hypot(self._spreads, self._floors) * self._scaler.factor) ** 2, 1
        )
        self.class_prior_ = self._prior(self.priors, "priors")
        constants = (
            means**2 / variances
            + np.log(2 * np.pi * variances)
            + 2 * np.log(np.where(is_live, whole, 1))
        )
        intercepts = _log(self.class_prior_ * (shares > 0)) - (constants * is_live).sum(1) / 2
        self._theta = np.column_stack([means / variances, -0.5 / variances, intercepts])

    @property
    def var_(self) -> Array:
        check_is_fitted(self)
        return np.asarray(self._spreads**2 + self._floors**2)

    @property
    def epsilon_(self) -> Array:
        """What was added to each column's variances."""
        check_is_fitted(self)
        return np.asarray(self._floors**2)

    def _answers(self, X: Any, link: int) -> Array:
        rows = self._rows_to_predict(X)
        return on_scaled_rows(self._theta, self._scaler.scaling, link)(rows)

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | {"means": self.theta_, "spreads": self._spreads}

    def _restore(self, fields: Fields) -> None:
        super()._restore(fields)
        shape = len(self.classes_), self.n_features_in_
        self.theta_, self._spreads = fields.array("means", *shape), fields.array("spreads", *shape)
        self._check_parameters()
        self._settle()


@dataclass(repr=False, eq=False)
class MultinomialNB(NaiveBayes):
    """Each row holds counts, as of words, drawn from its class's own distribution.

    `alpha`, one number or one for each column, is added to every count.
    """

    _: KW_ONLY
    alpha: Any = 1.0
    force_alpha: bool = True
    fit_prior: bool = True
    class_prior: Any = None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "alpha": [NOT_NEGATIVE, "array-like"],
        "force_alpha": ["boolean"],
        "fit_prior": ["boolean"],
        "class_prior": ["array-like", None],
    }

    def _read_rows(self, X: Any, *, reset: bool) -> Rows:
        return read_rows(self, X, reset=reset, counts=True)

    def _add(self, sample: Sample, blank: tuple[int, int] | None) -> None:
        sums = np.zeros(blank) if blank else self.feature_count_.copy()
        for where, chunk in sample.rows.chunks():
            weights = None if sample.weights is None else sample.weights[where] * sample.weight_unit
            table = chunk.table()
            is_sound = run(
                add_counts, "float64", sums, table, sample.targets[where], weights, chunk.size, 1
            )
            if not (is_sound and np.isfinite(sums).all()):
                sample.rows.refuse(
                    "X", "Negative values in data passed to MultinomialNB, which takes counts."
                )
        self.feature_count_: Array = sums

    def _settle(self) -> None:
        alpha = np.asarray(self.alpha, np.float64)
        if (
            alpha.shape not in ((), (self.n_features_in_,))
            or not 0 <= alpha.min() <= alpha.max() < np.inf
        ):
            raise ValueError("alpha must be a number that is not negative, or one for each column.")
        smoothed = self.feature_count_ + (alpha if self.force_alpha else alpha.clip(1e-10))
        totals = smoothed.sum(1, keepdims=True)
        smoothed /= np.where(totals > 0, totals, 1)
        self.feature_log_prob_ = _log(smoothed)
        even = np.full(len(self.classes_), 1 / len(self.classes_))
        given = even if self.class_prior is None and not self.fit_prior else self.class_prior
        self.class_log_prior_ = _log(self._prior(given, "class_prior"))

    def _answers(self, X: Any, link: int) -> Array:
        rows = self._rows_to_predict(X)
        shape = len(self.classes_), rows.columns
        if (
            np.shape(self.feature_log_prob_) != shape
            or np.shape(self.class_log_prior_) != shape[:1]
        ):
            raise ValueError(f"feature_log_prob_ must be {shape}, with a prior for each row.")
        return predict(rows, self.feature_log_prob_, self.class_log_prior_, link)

    def _formula(self) -> Formula:
        return Formula([(self.feature_log_prob_.T, self.class_log_prior_)], "softmax")

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | {
            "feature_count": self.feature_count_,
            "feature_log_prob": self.feature_log_prob_,
            "class_log_prior": self.class_log_prior_,
        }

    def _restore(self, fields: Fields) -> None:
        super()._restore(fields)
        shape = len(self.classes_), self.n_features_in_
        self.feature_count_ = fields.array("feature_count", *shape)
        self.feature_log_prob_ = fields.array("feature_log_prob", *shape)
        self.class_log_prior_ = fields.array("class_log_prior", shape[0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.classifier_tags.poor_score = True
        return tags
