from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

from downslope._base import fitting
from downslope._fields import Fields
from downslope._memory import Array, empty_result
from downslope._table_reader import CATEGORICAL_FEATURES, TableReader
from downslope.tabular._encoding import Encoding, chunks_of


@dataclass(kw_only=True, repr=False, eq=False)
class TableEncoder(TransformerMixin, TableReader):
    """Turns any table into finite numbers of a like size. docs/tables.md says how."""

    categorical_features: Any = "from_dtype"

    _drops_lone_levels = True
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "categorical_features": CATEGORICAL_FEATURES
    }

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """X is a pandas or Polars table, or an array. y is not used."""
        rows, names = self._read_rows(X, reset=True), getattr(self, "feature_names_in_", ())
        self._encoding = Encoding.of(rows, None, self._schema, names, self._most_levels)[0]
        self.stop_reason_ = "done"
        return self

    def transform(self, X: Any) -> Array:
        """(rows, outputs), in float64."""
        rows = self._rows_to_predict(X)
        out = empty_result(rows.size, self._encoding.width)
        for where, cells in chunks_of(rows, self._encoding.width):
            self._encoding.fill(out[where], cells)
        return out

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self)
        columns = _check_feature_names_in(self, input_features)
        return np.array(self._encoding.names(columns, self._schema), object)

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | self._encoding.saved()

    def _restore(self, fields: Fields) -> None:
        super()._restore(fields)
        self._encoding = Encoding.restored(fields, self.n_features_in_)
