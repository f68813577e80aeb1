"""Models that predict the mean of fully searched trees: one of them, or a forest."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions
from sklearn.utils.validation import check_is_fitted

from downslope._base import CLASS_WEIGHT, COUNT, NOT_NEGATIVE, Classifier, Regressor
from downslope._data.narrowing import Narrowing
from downslope._data.sample import Sample
from downslope._fields import Fields
from downslope._formula import TreeFormula
from downslope._memory import Array
from downslope._table_reader import CATEGORICAL_FEATURES
from downslope._threads import in_threads
from downslope.tree._base import TreeEstimator
from downslope.tree._bins import Bins
from downslope.tree._growth import Grower, Size, most_bins
from downslope.tree._trees import Trees
from downslope_kernels.backend import threads_for
from downslope_kernels.common.randomness import random_bits
from downslope_kernels.tree.exact import Limits
from downslope_kernels.tree.scan import DEVIANCE, ENTROPY, VARIANCE
from downslope_kernels.tree.summaries import Targets

SHARE = Interval(RealNotInt, 0, 1, closed="right")
TWO_OR_MORE = Interval(numbers.Integral, 2, None, closed="left")
CRITERIA = {"entropy": ENTROPY, "log_loss": ENTROPY, "poisson": DEVIANCE}
FLOPS_PER_CELL, FLOPS_PER_TREE = 10_000, 20_000_000  # the second is spent holding Python's lock


def count_of(given: Any, total: int, rounded: Callable[[float], int] = math.ceil) -> int:
    """A whole number stands for itself, and any other for a share of `total`."""
    return int(given) if isinstance(given, numbers.Integral) else max(1, rounded(given * total))


@dataclass(kw_only=True, repr=False, eq=False)
class AveragedTrees(TreeEstimator):
    criterion: str
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    categorical_features: Any = "from_dtype"
    random_state: Any = None

    _charges_levels = False
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "max_depth": [COUNT, None],
        "min_samples_split": [TWO_OR_MORE, SHARE],
        "min_samples_leaf": [COUNT, SHARE],
        "min_weight_fraction_leaf": [Interval(numbers.Real, 0, 0.5, closed="both")],
        "max_features": [COUNT, SHARE, StrOptions({"sqrt", "log2"}), None],
        "max_leaf_nodes": [TWO_OR_MORE, None],
        "min_impurity_decrease": [NOT_NEGATIVE],
        "ccp_alpha": [NOT_NEGATIVE],
        "categorical_features": CATEGORICAL_FEATURES,
        "random_state": ["random_state"],
    }

    def _features_per_split(self) -> int:
        columns, given = self.n_features_in_, self.max_features
        if isinstance(given, str):
            return max(1, int(math.sqrt(columns) if given == "sqrt" else math.log2(columns)))
        return min(columns, count_of(given or columns, columns, math.floor))

    def _grow(
        self,
        sample: Sample,
        seed: int,
        numbers: range,
        weights_for: Callable[[int], Array | None],
        grown: Callable[[], None] = lambda: None,
    ) -> Trees:
        """The trees with these `numbers`, each on its own weights for the sample's rows."""
        self._check_targets(sample, self.criterion)
        labelled = is_classifier(self)
        width = len(self.classes_) if labelled else sample.targets.shape[1]
        narrowing = Narrowing.of(sample.rows)
        categorical = narrowing.narrow(self._schema.categorical)
        bins = Bins(narrowing.sample(sample), categorical, most_bins(width))
        criterion = CRITERIA.get(self.criterion, VARIANCE)
        targets = Targets(sample.pick(sample.targets), width, labelled, criterion, None)
        least = (count_of(n, sample.size) for n in (self.min_samples_split, self.min_samples_leaf))
        # As many as a draw from all the columns would find among those that are left.
        features = math.ceil(self._features_per_split() * len(categorical) / narrowing.columns)
        size = Size(self.max_leaf_nodes, self.max_depth, *least)
        shares = self.min_weight_fraction_leaf, self.min_impurity_decrease
        limits = Limits(min(size.min_leaf, sample.size), *shares, features, self._charges_levels)
        grower = Grower(bins, targets, size, limits)
        work = sample.size * features * FLOPS_PER_CELL
        threads = min(len(numbers), threads_for(work * len(numbers) * (work > FLOPS_PER_TREE)))
        grower.require_memory(len(numbers), threads)

        def grow(number: int) -> Trees:
            tree = grower.grow(weights_for(number), random_bits(seed, number))
            grown()
            return tree.pruned(self.ccp_alpha * tree.weights[0]) if self.ccp_alpha else tree

        trees = Trees.joined(in_threads(grow, numbers, threads, grower.abandon))
        self.stop_reason_ = "grown"
        thresholds = bins.thresholds(*trees.cuts())
        return replace(trees, columns=narrowing.renumbered(trees.columns), thresholds=thresholds)

    def _means(self, X: Any) -> Array:
        rows, trees = self._rows_to_predict(X), self._trees
        sums = trees.walker.sums(rows, np.zeros(trees.values.shape[1]), self._most_threads)
        return np.divide(sums, len(trees), out=sums)

    def _formula(self) -> TreeFormula:
        trees = self._trees
        shares = replace(trees, values=trees.values / len(trees))
        link = "shares" if is_classifier(self) else "identity"
        return TreeFormula(shares, self._schema, np.zeros(trees.values.shape[1]), link)

    @property
    def max_features_(self) -> int:
        check_is_fitted(self)
        return self._features_per_split()

    @property
    def n_outputs_(self) -> int:
        trees = self._fitted_trees()
        return 1 if is_classifier(self) else trees.values.shape[1]

    def _restore(self, fields: Fields) -> None:
        super()._restore(fields)
        given = fields.array("trees.values", None, None).shape[1]
        self._restore_trees(fields, len(self.classes_) if is_classifier(self) else max(1, given))


class AveragedRegressor(Regressor):
    _means: Callable[[Any], Array]
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "criterion": [StrOptions({"squared_error", "friedman_mse", "poisson"})]
    }

    def predict(self, X: Any) -> Array:
        """(rows,) for one target, and (rows, targets) for several."""
        means = self._means(X)
        return means[:, 0] if means.shape[1] == 1 else means

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class AveragedClassifier(Classifier):
    _means: Callable[[Any], Array]
    _fewest_classes = 1
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "criterion": [StrOptions({"gini", "entropy", "log_loss"})],
        "class_weight": CLASS_WEIGHT,
    }

    def predict_proba(self, X: Any) -> Array:
        """Each class's share of the weight in a row's leaf, averaged over the trees."""
        return self._means(X)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return super().predict_log_proba(X)

    def predict(self, X: Any) -> Array:
        """The likeliest class."""
        choices = self._means(X).argmax(1)
        return np.asarray(self.classes_[choices])

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)
