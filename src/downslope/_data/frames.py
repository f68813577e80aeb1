"""A pandas or Polars table as a whole: its names, and its cells if all are plain numbers."""

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from downslope._memory import Array


def holds_plain_numbers(X: Any) -> bool:
    """Whether X is a table that is quicker to read whole than column by column."""
    if hasattr(X, "iloc") and X.ndim == 2:
        return all(isinstance(each, np.dtype) and each.kind in "biuf" for each in set(X.dtypes))
    return hasattr(X, "to_series") and all(
        each.is_float() or each.is_integer() for each in set(getattr(X, "dtypes", ()))
    )


def plain_numbers(X: Any) -> Array:
    cells: Array = X.to_numpy()
    return cells.astype(np.float64) if cells.dtype == object else cells  # booleans among numbers


def check_names(model: Any, X: Any, reset: bool) -> None:
    """Of the columns. scikit-learn's check takes longer than most predictions."""
    known = vars(model).get("feature_names_in_")
    if reset or known is None or known.tolist() != list(getattr(X, "columns", ())):
        check_column_labels(model, X, reset)
        validate_data(model, X, reset=reset, skip_check_array=True)


def check_column_labels(model: Any, X: Any, reset: bool) -> None:
    """scikit-learn guards the order of columns only if their names are text."""
    labels = np.asarray(getattr(X, "columns", ()))
    numbers = labels.tolist() if labels.dtype.kind in "iuf" else []
    known = vars(model).get("_column_labels", [])
    if reset:
        vars(model).pop("_column_labels", None)
        vars(model).update({"_column_labels": numbers} if numbers else {})
    elif numbers != known and sorted(numbers) == sorted(known):
        raise ValueError("The columns of X must be in the same order as they were in fit.")
