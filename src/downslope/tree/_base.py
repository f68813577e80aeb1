"""What trees, forests and boosting share: reading any table, and holding fitted trees."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from downslope._data.sample import Sample
from downslope._fields import Fields
from downslope._memory import Array
from downslope._table_reader import TableReader
from downslope.tree._trees import Trees
from downslope_kernels.common.matrix import Span

LARGEST_TARGET = 1e140  # so that sums of squares are finite


class TreeEstimator(TableReader):
    _trees: Trees
    _weighs_trees_alike: ClassVar[bool] = True

    @staticmethod
    def _check_targets(sample: Sample, loss: Any) -> None:
        targets = sample.pick(sample.targets)
        low, high = targets.min(), targets.max(0)
        if max(-low, high.max()) > LARGEST_TARGET:
            raise ValueError("y is too large for float64 to hold its loss. Rescale it.")
        if loss == "poisson" and (low < 0 or high.min() == 0):
            raise ValueError("The Poisson loss needs a y that is never negative, and not all zero.")
        if loss == "gamma" and low <= 0:
            raise ValueError("The gamma loss needs a y that is always positive.")

    @property
    def _most_threads(self) -> int | None:
        n_jobs = self.__dict__.get("n_jobs")
        return int(n_jobs) if isinstance(n_jobs, int | np.integer) and n_jobs > 0 else None

    def _fitted_trees(self) -> Trees:
        check_is_fitted(self)
        return self._trees

    def apply(self, X: Any) -> Array:
        """The number of the leaf that each row reaches in each tree."""
        rows = self._rows_to_predict(X)
        return self._trees.walker.leaves(rows, Span(0, len(self._trees)), self._most_threads)

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of what all the splits have gained."""
        trees = self._fitted_trees()
        return trees.importances(self.n_features_in_, by_tree=self._weighs_trees_alike)

    @property
    def is_categorical_(self) -> Array | None:
        """A mask of the category columns, or None if there are none."""
        check_is_fitted(self)
        return self._schema.categorical.copy() if self._schema.levels else None

    @property
    def categories_(self) -> list[Array | None]:
        """Each column's levels, or None for a column of numbers."""
        check_is_fitted(self)
        levels = map(self._schema.levels.get, range(self.n_features_in_))
        return [names if names is None else np.array(names, object) for names in levels]

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | self._trees.saved()

    def _restore_trees(self, fields: Fields, width: int) -> None:
        self._trees = Trees.restored(fields, self._schema.categorical, width)
