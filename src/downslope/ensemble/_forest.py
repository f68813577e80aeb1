"""Random forests."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils._param_validation import StrOptions

from downslope._base import COUNT, N_JOBS, fitting, seed_from
from downslope._data.sample import Sample
from downslope._descent.watch import progress_bar
from downslope._fields import Fields
from downslope._memory import Array
from downslope.tree import DecisionTreeClassifier, DecisionTreeRegressor
from downslope.tree._averaged import (
    SHARE,
    AveragedClassifier,
    AveragedRegressor,
    AveragedTrees,
    count_of,
)
from downslope.tree._trees import Trees
from downslope_kernels.common.matrix import Span

SHARED_WITH_TREES = "n_features_in_", "feature_names_in_", "stop_reason_", "classes_", "_schema"


@dataclass(kw_only=True, repr=False, eq=False)
class Forest(AveragedTrees):
    n_estimators: int = field(default=100, kw_only=False)
    bootstrap: bool = True
    max_samples: float | None = None
    oob_score: Any = False
    n_jobs: int | None = None
    verbose: bool | int = False
    warm_start: bool = False

    _charges_levels = True
    _out_of_bag_name: ClassVar[str]
    _parameter_constraints: ClassVar[dict[str, Any]] = AveragedTrees._parameter_constraints | {
        "n_estimators": [COUNT],
        "bootstrap": ["boolean"],
        "max_samples": [COUNT, SHARE, None],
        "oob_score": ["boolean", callable],
        "n_jobs": N_JOBS,
        "verbose": ["verbose"],
        "warm_start": ["boolean"],
    }

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X may have missing cells and, if it is a pandas or Polars table, text and dates."""
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            raise ValueError("oob_score and max_samples need bootstrap=True.")
        earlier = [self._trees] if self.warm_start and self.__sklearn_is_fitted__() else []
        done = sum(map(len, earlier))
        if done > self.n_estimators:
            raise ValueError(f"With warm_start, n_estimators must be at least {done}, as before.")
        sample = self._read(X, y, sample_weight, reset=not earlier)
        if earlier and sample.targets.shape[1] != self.n_outputs_:
            raise ValueError(f"With warm_start, y must have {self.n_outputs_} columns, as before.")
        self._seed: int = self._seed if earlier else seed_from(self.random_state)
        if wanted := range(done, self.n_estimators):
            with progress_bar(bool(self.verbose), len(wanted), "tree") as show:
                draw = partial(self._draw, sample)
                earlier.append(self._grow(sample, self._seed, wanted, draw, show))
        self._trees = Trees.joined(earlier)
        for name in "oob_score_", self._out_of_bag_name:
            self.__dict__.pop(name, None)
        if self.oob_score:
            self._score_out_of_bag(sample)
        return self

    def _draw(self, sample: Sample, tree: int) -> Array | None:
        """How many times a tree has each row. A heavier row is drawn more often."""
        weights = None if sample.weights is None else sample.pick(sample.weights)
        if not self.bootstrap:
            return weights
        draws = count_of(self.max_samples or sample.size, sample.size, round)
        rng = np.random.default_rng([self._seed, 2, tree])
        if weights is None or weights.min() == weights.max():
            return np.bincount(rng.integers(sample.size, size=draws), None, sample.size) * 1.0
        return np.asarray(rng.multinomial(draws, weights / weights.sum()) * 1.0)

    def _score_out_of_bag(self, sample: Sample) -> None:
        trees, rows = self._trees, sample.rows.plain()
        sums, votes = np.zeros((rows.size, trees.values.shape[1])), np.zeros((rows.size, 1))
        counted = sample.pick(np.arange(rows.size))
        for number in range(len(trees)):
            unseen = np.ones((rows.size, 1))
            unseen[counted, 0] = self._draw(sample, number) == 0
            tree = np.zeros_like(sums)
            trees.walker.add(tree, rows, Span(number, 1), None)
            sums += tree * unseen
            votes += unseen
        means = np.divide(sums, votes, out=np.full_like(sums, np.nan), where=votes > 0)
        means = means if is_classifier(self) or means.shape[1] > 1 else means[:, 0]
        setattr(self, self._out_of_bag_name, means)
        counted = counted[votes[counted, 0] > 0]
        if len(counted) < 2:
            raise ValueError("Too few rows are out of any bag for oob_score. Raise n_estimators.")
        truth, found = sample.targets[counted], means[counted]
        truth = truth[:, 0] if truth.shape[1] == 1 else truth
        if is_classifier(self):
            truth, found = self.classes_[truth.astype(int)], self.classes_[found.argmax(1)]
        usual = accuracy_score if is_classifier(self) else r2_score
        self.oob_score_ = float(
            (self.oob_score if callable(self.oob_score) else usual)(truth, found)
        )

    @property
    def estimators_(self) -> list[Any]:
        """The trees, each as a fitted model."""
        trees = self._fitted_trees()
        kind = DecisionTreeClassifier if is_classifier(self) else DecisionTreeRegressor
        settings = {
            name: getattr(self, name)
            for name in AveragedTrees.__dataclass_fields__
            if name[0] != "_"
        }
        shared = {name: value for name, value in vars(self).items() if name in SHARED_WITH_TREES}
        members = [kind(**settings) for _ in range(len(trees))]
        for number, member in enumerate(members):
            member.__dict__.update(shared, _trees=trees.some(number, number + 1))
        return members

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | {
            "seed": self._seed,
            "oob_score": getattr(self, "oob_score_", None),
            "oob_predictions": getattr(self, self._out_of_bag_name, None),
        }

    def _restore(self, fields: Fields) -> None:
        super()._restore(fields)
        self._seed = fields.count("seed")
        if "oob_score" in fields:
            self.oob_score_ = fields.take("oob_score", float)
            setattr(self, self._out_of_bag_name, fields.take("oob_predictions", np.ndarray))


@dataclass(kw_only=True, repr=False, eq=False)
class RandomForestRegressor(AveragedRegressor, Forest):
    """The mean of trees grown on random draws of the rows. docs/trees.md has the parameters."""

    criterion: str = "squared_error"
    max_features: float | str | None = 1.0

    _out_of_bag_name = "oob_prediction_"
    _parameter_constraints: ClassVar[dict[str, Any]] = (
        Forest._parameter_constraints | AveragedRegressor._parameter_constraints
    )


@dataclass(kw_only=True, repr=False, eq=False)
class RandomForestClassifier(AveragedClassifier, Forest):
    """The mean of trees grown on random draws of the rows. docs/trees.md has the parameters."""

    criterion: str = "gini"
    max_features: float | str | None = "sqrt"
    class_weight: Any = None

    _out_of_bag_name = "oob_decision_function_"
    _parameter_constraints: ClassVar[dict[str, Any]] = (
        Forest._parameter_constraints
        | AveragedClassifier._parameter_constraints
        | {"class_weight": [dict, StrOptions({"balanced", "balanced_subsample"}), None]}
    )
