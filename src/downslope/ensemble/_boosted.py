"""What boosted regressors and classifiers share: parameters, a fit's rounds, and its record."""

import copy
import math
import numbers
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer_names
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from downslope._base import AUTO, COUNT, NOT_NEGATIVE, POSITIVE, fitting, seed_from
from downslope._data.sample import Sample
from downslope._data.schema import column_number
from downslope._descent.plan import Epoch, Vigil
from downslope._descent.validation import Validated
from downslope._descent.watch import Watch
from downslope._fields import Fields
from downslope._formula import TreeFormula
from downslope._memory import Array, empty_result
from downslope._table_reader import CATEGORICAL_FEATURES
from downslope.ensemble._booster import Booster, Recipe
from downslope.ensemble._losses import BoostedLoss
from downslope.tree._averaged import TWO_OR_MORE
from downslope.tree._base import TreeEstimator
from downslope.tree._growth import Size
from downslope.tree._trees import Trees
from downslope_kernels.common.matrix import Span

SHARE = Interval(numbers.Real, 0, 1, closed="right")
HOLDOUT_ROWS = 10_000
USUAL_LEAF, SMALL_SHARE = 20, 0.2


@dataclass(kw_only=True, repr=False, eq=False)
class BoostedTrees(TreeEstimator, Validated):
    learning_rate: float = 0.1
    max_iter: int = 100
    max_leaf_nodes: int | None = 31
    max_depth: int | None = None
    min_samples_leaf: int | str = "auto"
    l2_regularization: float = 0.0
    max_features: float = 1.0
    subsample: float = 1.0
    max_bins: int = 255
    categorical_features: Any = "from_dtype"
    monotonic_cst: Any = None
    warm_start: bool = False
    early_stopping: bool | str = "auto"
    scoring: Any = "loss"
    validation_fraction: Any = 0.1
    n_iter_no_change: int = 10
    tol: float = 1e-7
    verbose: bool | int = False
    random_state: Any = None
    callback: Callable[[Any, Epoch], bool | None] | None = None

    _weighs_trees_alike = False
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "learning_rate": [POSITIVE],
        "max_iter": [COUNT],
        "max_leaf_nodes": [TWO_OR_MORE, None],
        "max_depth": [COUNT, None],
        "min_samples_leaf": [AUTO, COUNT],
        "l2_regularization": [NOT_NEGATIVE],
        "max_features": [SHARE],
        "subsample": [SHARE],
        "max_bins": [Interval(numbers.Integral, 2, 255, closed="both")],
        "categorical_features": CATEGORICAL_FEATURES,
        "monotonic_cst": ["array-like", dict, None],
        "warm_start": ["boolean"],
        "early_stopping": [AUTO, "boolean"],
        "scoring": [StrOptions({"loss", *get_scorer_names()}), callable, None],
        "validation_fraction": [COUNT, Interval(numbers.Real, 0, 1, closed="neither"), None],
        "n_iter_no_change": [COUNT],
        "tol": [NOT_NEGATIVE],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "callback": [callable, None],
    }

    def _loss_for(self, sample: Sample) -> BoostedLoss:
        raise NotImplementedError

    def _link_for(self, loss: BoostedLoss) -> str:
        raise NotImplementedError

    def _outputs(self) -> int:
        return 1

    @fitting
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """X may have missing cells and, if it is a pandas or Polars table, text and dates."""
        earlier = [self._trees] if self.warm_start and self.__sklearn_is_fitted__() else []
        done = self.n_iter_ if earlier else 0
        if done > self.max_iter:
            raise ValueError(f"With warm_start, max_iter must be at least {done}, as before.")
        sample = self._read(X, y, sample_weight, reset=not earlier)
        if done == self.max_iter:
            return self
        self._seed: int = self._seed if earlier else seed_from(self.random_state)
        is_large, validation = sample.size > HOLDOUT_ROWS, None
        given = X_val, y_val, sample_weight_val
        if self.validation_fraction is not None or any(part is not None for part in given):
            sample, validation = self._split_off(sample, given, self._seed, is_large)
        automatic = is_large or validation is not None
        stops = bool(automatic if self.early_stopping == "auto" else self.early_stopping)

        loss = self._loss_for(sample)
        if earlier and self._link_for(loss) != self._link:
            raise ValueError("With warm_start, loss cannot change to or from a log scale.")
        self._link: str = self._link_for(loss)
        self._baseline: Array = self._baseline if earlier else loss.baseline(sample)
        starts = [self._start_of(each, bool(earlier)) for each in (sample, validation) if each]
        booster = Booster(self._recipe(sample.size), loss, (sample, validation), starts, done)
        first = booster.loss, *(booster.validate() or (math.nan, math.nan))
        self._curves: Array = self._curves[: done + 1] if earlier else np.array([first])
        self.do_early_stopping_, self.best_epoch_, self.stop_reason_ = stops, None, "max_iter"
        self._underway = earlier, booster
        try:
            watch = self._boost(booster, validation, self.max_iter - done)
        finally:
            del self._underway
        self._trees = Trees.joined([*earlier, booster.trees()])
        self._curves = np.r_[self._curves, np.array([epoch[1:] for epoch in watch.epochs], float)]
        self.best_epoch_, self.stop_reason_ = watch.best and done + watch.best.number, watch.reason
        return self

    def _start_of(self, sample: Sample, is_resumed: bool) -> Array:
        if is_resumed:
            return sample.pick(self._trees.walker.sums(sample.rows, self._baseline, None))
        return np.broadcast_to(self._baseline, (sample.size, len(self._baseline)))

    def _recipe(self, rows: int) -> Recipe:
        # With the usual leaf, a few dozen rows could hardly be split. A limit on each leaf's share
        # of the curvature takes its place, which also keeps a classifier from growing too sure.
        is_small = self.min_samples_leaf == "auto" and rows < 3 * USUAL_LEAF
        leaf = int(USUAL_LEAF if self.min_samples_leaf == "auto" else self.min_samples_leaf)
        return Recipe(
            float(self.learning_rate),
            Size(self.max_leaf_nodes, self.max_depth, 2, 1 if is_small else leaf),
            SMALL_SHARE if is_small else 0.0,
            float(self.l2_regularization),
            int(self.max_bins),
            math.ceil(self.max_features * self.n_features_in_),
            self.subsample,
            self._signs(),
            self._schema.categorical,
            self._seed,
        )

    def _signs(self) -> Array | None:
        given = self.monotonic_cst
        if isinstance(given, dict):
            named = {column_number(self, key, "monotonic_cst"): way for key, way in given.items()}
            given = [named.get(j, 0) for j in range(self.n_features_in_)]
        if given is None:
            return None
        if np.shape(given) != (self.n_features_in_,) or not np.isin(given, (-1, 0, 1)).all():
            raise ValueError("monotonic_cst must give -1, 0 or 1 for each column of X.")
        signs = np.array(given, float)
        if signs[self._schema.categorical].any() or (signs.any() and self._outputs() > 1):
            raise ValueError("monotonic_cst cannot apply to a category, or to over two classes.")
        return signs if signs.any() else None

    def _boost(self, booster: Booster, validation: Sample | None, rounds: int) -> Watch:
        scoring = self.scoring or ("accuracy" if is_classifier(self) else "r2")
        is_scored = scoring != "loss" and (validation is not None or self.do_early_stopping_)
        if is_scored and validation is None:
            raise ValueError("scoring needs validation rows: give validation_fraction or X_val.")
        vigil = Vigil(
            epochs=rounds,
            tol=self.tol,
            patience=self.n_iter_no_change - 1 if self.do_early_stopping_ else math.inf,
            stops_early=self.do_early_stopping_ and validation is not None,
            verbose=bool(self.verbose),
            scorer=self._scorer(scoring, validation) if is_scored else None,
            callback=None if self.callback is None else self._tell_callback,
        )
        if is_scored and len(self._curves) == 1:
            self._curves[0, 2] = math.nan  # there is no model to score yet
        return booster.boost(vigil)

    def _as_it_stands(self) -> Self:
        twin = copy.copy(self)
        earlier, booster = twin.__dict__.pop("_underway")
        twin._trees = Trees.joined([*earlier, booster.trees()])
        return twin

    def _raw(self, X: Any) -> Array:
        rows = self._rows_to_predict(X)
        return self._trees.walker.sums(rows, self._baseline, None)

    def _stages(self, X: Any) -> Iterator[Array]:
        rows, trees, outputs = self._rows_to_predict(X).plain(), self._trees, len(self._baseline)
        raw = empty_result(rows.size, outputs)
        raw[:] = self._baseline
        for first in range(0, len(trees), outputs):
            trees.walker.add(raw, rows, Span(first, outputs), None)
            yield raw.copy()

    def _formula(self) -> TreeFormula:
        return TreeFormula(self._trees, self._schema, self._baseline, self._link)

    @property
    def n_trees_per_iteration_(self) -> int:
        check_is_fitted(self)
        return len(self._baseline)

    @property
    def n_iter_(self) -> int:
        """The rounds that were kept."""
        return len(self._fitted_trees()) // len(self._baseline)

    def _curve(self, which: int) -> Array:
        """From before the first round to the last that was tried; empty if nothing was measured."""
        check_is_fitted(self)
        curve = self._curves[:, which]
        return curve[:0] if np.isnan(curve).all() else curve.copy()

    @property
    def loss_curve_(self) -> list[float]:
        return list(self._curve(0)[1:].tolist())

    @property
    def validation_loss_curve_(self) -> list[float] | None:
        return list(self._curve(1)[1:].tolist()) or None

    @property
    def train_score_(self) -> Array:
        return -self._curve(0)[: self.n_iter_ + 1]

    @property
    def validation_score_(self) -> Array:
        return self._curve(2)[: self.n_iter_ + 1]

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | {
            "seed": self._seed,
            "link": self._link,
            "baseline": self._baseline,
            "curves": self._curves,
            "best_epoch": self.best_epoch_,
            "stops_early": self.do_early_stopping_,
        }

    def _restore(self, fields: Fields) -> None:
        super()._restore(fields)
        self._restore_trees(fields, 1)
        self._seed, self._link = fields.count("seed"), fields.take("link", str)
        self._baseline = fields.array("baseline", self._outputs())
        self._curves = fields.array("curves", None, 3, finite=False)
        self.best_epoch_ = fields.take("best_epoch", int, None)
        self.do_early_stopping_ = fields.take("stops_early", bool)
        if self._link not in (("softmax",) if is_classifier(self) else ("identity", "exp")):
            raise ValueError(f"link cannot be {self._link!r}")
        if len(self._trees) % self._outputs():
            raise ValueError("trees.sizes must have a tree for each class in each round")
