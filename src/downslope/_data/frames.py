"""A pandas or Polars table as a whole: its names, and its cells if all are plain numbers."""

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from downslope._memory import Array


def is_table(X: Any) -> bool:
    return hasattr(X, "columns") and (hasattr(X, "iloc") or hasattr(X, "to_series"))


def holds_plain_numbers(X: Any) -> bool:
    """Whether X is a table that is quicker to read whole than column by column."""
    if not is_table(X):
        return False
    if hasattr(X, "iloc"):
        return all(isinstance(each, np.dtype) and each.kind in "biuf" for each in set(X.dtypes))
    return all(each.is_float() or each.is_integer() for each in set(X.dtypes))


def plain_numbers(X: Any) -> Array:
    """pandas would make objects of booleans among numbers."""
    return np.asarray(
        X.to_numpy(np.result_type(*set(X.dtypes))) if hasattr(X, "iloc") else X.to_numpy()
    )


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
