"""y and sample weights, checked."""

import numbers
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from downslope._memory import Array


def _as_array(values: Any, rows: int, name: str, dtype: Any) -> Array:
    if values is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target y is None.")
    if np.ma.is_masked(values):
        raise ValueError(f"Input {name} has masked cells. Fill them in or drop their rows.")
    if sparse.issparse(values):
        values = values.toarray()
    if type(values) is list and values and len(set(map(type, values)) & {str, float}) == 2:
        values = np.array(values, object)  # or NaN would become the text "nan"
    if (
        getattr(getattr(values, "dtype", None), "kind", "") in ("m", "M")
        and (values != values).any()
    ):
        raise ValueError(f"Input {name} has missing times. Drop their rows.")
    if hasattr(values, "iloc") and isinstance(getattr(values, "dtype", None), np.dtype):
        values = values.to_numpy()
    kinds = "biuf" if dtype else "biufU"
    ordinary = type(values) is np.ndarray and values.dtype.kind in kinds and values.ndim == 1
    if not (ordinary and (values.dtype.kind != "f" or np.isfinite(values).all())):
        values = check_array(values, ensure_2d=False, dtype=dtype, input_name=name)
    if len(values) != rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"X has {rows} rows and {name} has {len(values)}."
        )
    return np.asarray(values, dtype)


def read_numbers(y: Any, rows: int) -> Array:
    """(rows,) or (rows, targets), in float64."""
    return np.ascontiguousarray(_as_array(y, rows, "y", np.float64))


def read_weights(sample_weight: Any, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, numbers.Number):
        sample_weight = np.full(rows, sample_weight)
    weights = _as_array(sample_weight, rows, "sample_weight", np.float64)
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be one-dimensional, not of shape {weights.shape}.")
    if weights.min() < 0:
        raise ValueError("Negative values in sample_weight are not allowed.")
    if weights.max() == 0:
        raise ValueError("Every sample_weight is zero, so there is nothing to learn from.")
    return weights


def read_labels(y: Any, rows: int, *, several: bool) -> Array:
    """One label for each row or, if `several` are allowed, a (rows, labels) table of 0 and 1."""
    if hasattr(y, "to_numpy") and hasattr(y, "dtype"):
        y = y.to_numpy()  # scikit-learn would turn nullable integers and booleans into floats
    try:
        labels = _as_array(y, rows, "y", None)
    except TypeError as error:  # pandas.NA is neither true nor false
        raise ValueError(f"Input y has missing labels, or is not an array: {error}") from error
    if labels.ndim == 2 and labels.shape[1] > 1 and several:
        if not np.isin(labels, (0, 1)).all():
            raise ValueError("A y with several columns must hold only 0 and 1, one column a label.")
        return labels
    if labels.ndim == 2:
        labels = column_or_1d(labels, warn=True)
    if labels.dtype == object:
        kinds = set(map(type, labels))
        if all(issubclass(kind, numbers.Real | np.bool_) for kind in kinds):
            labels = np.array(labels.tolist())
        elif type(None) in kinds:
            raise ValueError("Input y has missing labels. Drop their rows.")
    if labels.dtype.kind == "f":
        check_classification_targets(labels)
    return labels


def distinct(labels: Array) -> tuple[Array, Array]:
    """The sorted classes, and each label's number among them."""
    if labels.dtype.kind in "bi" and labels.min() >= 0 and labels.max() < len(labels):
        whole = labels.astype(np.intp, copy=False)  # counting is ten times as fast as sorting
        present = np.bincount(whole) > 0
        return np.flatnonzero(present).astype(labels.dtype), (np.cumsum(present) - 1)[whole]
    try:
        classes = np.unique(labels) if labels.dtype != object else _sorted_objects(labels)
    except TypeError as error:
        raise ValueError(f"Unknown label type: y's labels cannot be sorted: {error}") from error
    return classes, np.searchsorted(classes, labels)


def _sorted_objects(labels: Array) -> Array:
    return np.fromiter(sorted(set(labels)), object)


def encode(labels: Array, classes: Array) -> Array:
    """Each label's number among `classes`, which must hold it."""
    found, codes = distinct(labels)
    known = {label: number for number, label in enumerate(classes.tolist())}
    if strangers := [label for label in found.tolist() if label not in known]:
        raise ValueError(f"y has classes {strangers} that are not in classes_ = {list(known)}.")
    return np.array([known[label] for label in found.tolist()])[codes]
