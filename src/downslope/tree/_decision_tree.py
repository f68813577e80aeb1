"""Lone trees."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils._param_validation import StrOptions

from downslope._base import fitting, seed_from
from downslope._memory import Array
from downslope.tree._averaged import AveragedClassifier, AveragedRegressor, AveragedTrees

LEAF, UNDEFINED = -1, -2


class TreeView(NamedTuple):
    """A tree under scikit-learn's names. A split by category has a threshold of NaN."""

    node_count: int
    n_leaves: int
    max_depth: int
    children_left: Array
    children_right: Array
    feature: Array
    threshold: Array
    missing_go_to_left: Array
    value: Array
    impurity: Array
    n_node_samples: Array
    weighted_n_node_samples: Array


@dataclass(kw_only=True, repr=False, eq=False)
class DecisionTree(AveragedTrees):
    splitter: str = "best"

    _parameter_constraints: ClassVar[dict[str, Any]] = AveragedTrees._parameter_constraints | {
        "splitter": [StrOptions({"best"})]
    }

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X may have missing cells and, if it is a pandas or Polars table, text and dates."""
        sample = self._read(X, y, sample_weight, reset=True)
        weights = None if sample.weights is None else sample.pick(sample.weights)
        tree = self._grow(sample, seed_from(self.random_state), range(1), lambda _: weights)
        self._trees = replace(tree, weights=tree.weights * sample.weight_unit)
        return self

    def apply(self, X: Any) -> Array:
        """The number of the leaf that each row reaches."""
        return super().apply(X)[:, 0]

    def get_depth(self) -> int:
        return sum(1 for _ in self._fitted_trees().splits_by_depth())

    def get_n_leaves(self) -> int:
        return (len(self._fitted_trees().children) + 1) // 2

    @property
    def tree_(self) -> TreeView:
        tree = self._fitted_trees()
        if "view" not in vars(tree):  # programs read `tree_` once for each node
            vars(tree)["view"] = self._view()
        view: TreeView = vars(tree)["view"]
        return view

    def _view(self) -> TreeView:
        tree = self._trees
        is_split, lefts = tree.children > 0, tree.children.astype(np.intp)
        thresholds = np.where(self._schema.categorical[tree.columns], np.nan, tree.thresholds)
        return TreeView(
            len(is_split),
            self.get_n_leaves(),
            self.get_depth(),
            np.where(is_split, lefts, LEAF),
            np.where(is_split, lefts + 1, LEAF),
            np.where(is_split, tree.columns.astype(np.intp), UNDEFINED),
            np.where(is_split, thresholds, UNDEFINED),
            (tree.missing_left & is_split).astype(np.uint8),
            np.expand_dims(tree.values, 1 if is_classifier(self) else 2).copy(),
            tree.impurities.copy(),
            tree.counts.astype(np.intp),
            tree.weights.copy(),
        )

    def _restore(self, fields: Any) -> None:
        super()._restore(fields)
        if len(self._trees) != 1:
            raise ValueError("trees.sizes must have one entry")


@dataclass(kw_only=True, repr=False, eq=False)
class DecisionTreeRegressor(AveragedRegressor, DecisionTree):
    """A tree that predicts the mean target in each leaf. docs/trees.md has the parameters."""

    criterion: str = "squared_error"

    _parameter_constraints: ClassVar[dict[str, Any]] = (
        DecisionTree._parameter_constraints | AveragedRegressor._parameter_constraints
    )


@dataclass(kw_only=True, repr=False, eq=False)
class DecisionTreeClassifier(AveragedClassifier, DecisionTree):
    """A tree that predicts the classes' shares in each leaf. docs/trees.md has the parameters."""

    criterion: str = "gini"
    class_weight: Any = None

    _parameter_constraints: ClassVar[dict[str, Any]] = (
        DecisionTree._parameter_constraints | AveragedClassifier._parameter_constraints
    )
