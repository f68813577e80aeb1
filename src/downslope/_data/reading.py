"""X in any form, checked and made into Rows."""

import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.validation import validate_data

from downslope._data.columns import NUMBER, column_of
from downslope._data.frames import (
    check_column_labels,
    check_names,
    holds_plain_numbers,
    is_table,
    plain_numbers,
)
from downslope._data.rows import ANY_TABLE, FLOATS, FLOPS_PER_CELL, Rows
from downslope._memory import PAGE_BYTES
from downslope_kernels.backend import run, threads_for
from downslope_kernels.common.intake import OUT_OF_ORDER, find_faults
from downslope_kernels.common.sorting import PAIR, sort_rows, words_for

MOST_COLUMNS = 2**31 - 1
COLUMNS_PER_CELL = 2**15  # past this, reading the marks takes longer than comparing cells
LENIENT = {"accept_sparse": "csr", "ensure_all_finite": False}


def is_unnamed_table(model: Any, X: Any) -> bool:
    """Whether X is so ordinary that scikit-learn's checks, which take 50 us, would find nothing."""
    return (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.size > 0
        and X.dtype in FLOATS
        and "feature_names_in_" not in model.__dict__
    )


def read_rows(
    model: Any, X: Any, *, reset: bool, finite: bool = True, counts: bool = False
) -> Rows:
    """Check X against the columns that `model` was fitted to, or with `reset` record them.

    `finite` applies to sparse cells. Dense ones are never checked here. `counts` are only ever
    added up, so sparse ones need not be sorted, which takes longer than adding them.
    """
    rows = Rows(X) if is_unnamed_table(model, X) else _unnamed_sparse_rows(model, X, counts)
    if rows is not None and (reset or rows.columns == model.n_features_in_):
        if reset:
            model.n_features_in_ = rows.columns
            vars(model).pop("_column_labels", None)
        return rows
    if holds_plain_numbers(X) and 0 not in X.shape:
        check_names(model, X, reset)
        return Rows(plain_numbers(X))
    if is_table(X):  # first, so that wrong names are not blamed on what the columns hold
        check_names(model, X, reset)
    if np.ma.is_masked(X):
        raise ValueError("Input X has masked cells. Fill them in or drop their rows.")
    if sparse.issparse(X):
        _check_indices(X)
    try:
        if is_table(X):
            cells = check_array(X, estimator=model, input_name="X", **LENIENT)
        else:
            check_column_labels(model, X, reset)
            cells = validate_data(model, X, reset=reset, **LENIENT)
        X = cells.astype(np.float64) if cells.dtype == object else cells
    except (TypeError, ValueError) as error:
        if names := _columns_of_no_numbers(X):
            raise ValueError(
                f"X must hold numbers, and its columns {names} do not. {ANY_TABLE}"
            ) from error
        raise
    if X.dtype.kind not in "biuf":
        raise ValueError(
            f"X must hold numbers, not {X.dtype}. Convert it, in units of your choice."
        )
    if not sparse.issparse(X):
        return Rows(np.asarray(X))
    X = _canonical(X)
    if finite:
        assert_all_finite(X.data, input_name="X")
    return Rows(X)


def _columns_of_no_numbers(X: Any) -> list[Any]:
    names = list(X.columns) if is_table(X) else []
    return [name for j, name in enumerate(names) if column_of(X, j).kind() != NUMBER]


def _unnamed_sparse_rows(model: Any, X: Any, counts: bool) -> Rows | None:
    """None unless a kernel shows that X needs no other check."""
    if (
        type(X) not in (sparse.csr_array, sparse.csr_matrix)
        or "feature_names_in_" in model.__dict__
        or not (X.ndim == 2 and 0 < min(X.shape) <= max(X.shape) <= MOST_COLUMNS)
        or not (X.dtype.kind in "biuf" and X.indices.dtype == np.int32)
        or not (len(X.indptr) == X.shape[0] + 1 and X.indptr[0] == 0)
        or not (X.indptr[-1] == X.indices.size == X.data.size)
    ):
        return None
    rows = Rows(X if type(X) is sparse.csr_array and X.dtype in FLOATS else _of_floats(X))
    faults = np.zeros(threads_for(FLOPS_PER_CELL * rows.cells), np.int64)
    run(find_faults, "float64", faults, rows.table(), rows.size, rows.cells, len(faults))
    if (worst := max(faults.tolist())) != OUT_OF_ORDER:
        return None if worst else rows
    if counts and X.data.min() >= 0:
        return rows
    # Repeats may sum to infinity, so SciPy's result is checked again.
    return _sorted(rows) or _unnamed_sparse_rows(model, _canonical(rows.data), counts)


def _sorted(rows: Rows) -> Rows | None:
    """A copy of sound sparse rows. None if they repeat a column, or are nearly empty."""
    if rows.columns * rows.size > COLUMNS_PER_CELL * rows.cells:
        return None
    X, threads = rows.data, threads_for(FLOPS_PER_CELL * rows.cells)
    out = np.empty(rows.cells, X.dtype), np.empty(rows.cells, np.int32)
    room = PAIR + (PAIR + 1) * words_for(rows.columns) + PAGE_BYTES // 8
    scratch = np.zeros(threads * room, np.int64)
    if not run(sort_rows, "float64", *out, rows.table(), rows.size, scratch, room, threads):
        return None
    return Rows(sparse.csr_array((*out, X.indptr), shape=X.shape))


def _check_indices(X: Any) -> None:
    """SciPy accepts indices out of range, and kernels would write wherever they point."""
    if X.shape[-1] > MOST_COLUMNS:
        raise ValueError(f"X has {X.shape[-1]:,} columns, and the limit is {MOST_COLUMNS:,}.")
    try:
        if X.format == "coo":
            sparse.coo_array((X.data, X.coords), shape=X.shape)
        elif hasattr(X, "check_format"):
            copy.copy(X).check_format(full_check=True)
            if (np.diff(X.indptr) < 0).any():  # SciPy skips this when the last pointer is 0
                raise ValueError("indptr must be a non-decreasing sequence")
    except ValueError as error:
        raise ValueError(f"X is not a valid sparse matrix: {error}") from error


def _of_floats(X: Any) -> Any:
    cells = X.data if X.dtype in FLOATS else X.data.astype(np.float64)
    return sparse.csr_array((cells, X.indices, X.indptr), shape=X.shape)


def _canonical(X: Any) -> Any:
    X = _of_floats(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X
