"""Estimators that take any table, and keep its schema."""

from typing import Any, ClassVar

from sklearn.utils._param_validation import StrOptions

from downslope._base import Estimator
from downslope._data.rows import Rows
from downslope._data.schema import MOST_LEVELS, Schema, chosen_columns, open_table, rows_under
from downslope._fields import Fields

CATEGORICAL_FEATURES = ["array-like", StrOptions({"from_dtype"}), None]


class TableReader(Estimator):
    categorical_features: Any
    _schema: Schema
    _most_levels: ClassVar[int] = MOST_LEVELS
    _drops_lone_levels: ClassVar[bool] = False

    def _read_rows(self, X: Any, *, reset: bool) -> Rows:
        table = open_table(self, X, reset=reset)
        if reset:
            self._learn_schema(table)
        return rows_under(self._schema, table)

    def _learn_schema(self, table: Any) -> None:
        choice = self.categorical_features
        is_listed = choice is not None and not isinstance(choice, str)
        declared = chosen_columns(self, choice, "categorical_features") if is_listed else set()
        rules = self._most_levels, self._drops_lone_levels
        self._schema = Schema.of(table, self.n_features_in_, declared, *rules)

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | self._schema.saved()

    def _restore(self, fields: Fields) -> None:
        super()._restore(fields)
        self._schema = Schema.restored(fields, self.n_features_in_, self._most_levels)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
