"""X, checked, and kept where it lies if kernels can read it there."""

import copy
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import validate_data

from downslope._data.frames import (
    check_column_labels,
    check_names,
    holds_plain_numbers,
    plain_numbers,
)
from downslope._memory import Array, require_memory
from downslope_kernels.backend import run, threads_for
from downslope_kernels.common.intake import find_faults, turn_columns
from downslope_kernels.common.matrix import Span
from downslope_kernels.common.table import Table

FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
MOST_COLUMNS = 2**31 - 1
CHUNK_CELLS = 2**17
FLOPS_PER_CELL = 100  # that a matrix product does while one is copied or checked


class Rows:
    """A two-dimensional array of numbers, or a sound CSR matrix.

    Dense cells may still be NaN or infinite. The first kernel to read them finds that out, which
    saves a pass over the data.
    """

    def __init__(self, data: Any) -> None:
        self.data = data
        self.size: int = data.shape[0]
        self.columns: int = data.shape[1]
        self.is_sparse = not isinstance(data, np.ndarray)
        self.is_plain = self.is_sparse or is_plain(data)
        self._cells, self._starts, self._indices = data, None, None
        if self.is_sparse:
            self._cells = np.ascontiguousarray(data.data)
            self._starts = np.ascontiguousarray(data.indptr, np.int64)
            self._indices = np.ascontiguousarray(data.indices, np.int32)

    @property
    def cells(self) -> int:
        return int(self._cells.size)

    def table(self, scaling: Array | None = None) -> Table:
        """The kernels' view of plain rows."""
        cells = self._cells
        return Table(cells, cells.itemsize, self.columns, self._starts, self._indices, scaling)

    def plain(self) -> Rows:
        """These rows, copied only if kernels cannot read them as they are."""
        return self if self.is_plain else self._copy(slice(0, self.size))

    def _copy(self, where: slice) -> Rows:
        cells = self.data[where]
        dtype = np.dtype(np.float32 if np.can_cast(cells.dtype, np.float32) else np.float64)
        require_memory(cells.size * dtype.itemsize, "A copy of X in C order")
        if not (cells.dtype == np.float64 and is_plain(self.data.T)):
            return Rows(np.array(cells, dtype, order="C"))
        out, some = np.empty(cells.shape), Span(where.start, len(cells))
        threads = threads_for(FLOPS_PER_CELL * cells.size)
        run(turn_columns, "float64", out, self.data.T, self.size, self.columns, some, threads)
        return Rows(out)

    def chunks(self, grain: int = 1) -> Iterator[tuple[slice, Rows]]:
        """Plain runs of rows, cut at multiples of `grain`, so that no whole copy is needed."""
        if self.is_plain:
            yield slice(0, self.size), self
            return
        step = max(1, CHUNK_CELLS // self.columns // grain) * grain
        for first in range(0, self.size, step):
            where = slice(first, first + step)
            yield where, self._copy(where)

    def row(self, number: int) -> Array:
        if not self.is_sparse:
            return np.asarray(self.data[number], np.float64)
        stored = slice(*self.data.indptr[number : number + 2])
        return np.bincount(self.data.indices[stored], self._cells[stored], self.columns)

    def column(self, number: int) -> Array:
        if not self.is_sparse:
            return np.ascontiguousarray(self.data[:, number], np.float64)
        by_column = self._by_column
        stored = slice(*by_column.indptr[number : number + 2])
        cells = np.zeros(self.size)
        cells[by_column.indices[stored]] = by_column.data[stored]
        return cells

    @cached_property
    def _by_column(self) -> Any:
        return self.data.tocsc()

    def refuse(self, name: str, otherwise: str) -> NoReturn:
        """Say why a kernel met a number that is not finite."""
        with np.errstate(invalid="ignore"):  # infinities of both signs are summed
            assert_all_finite(self.data, input_name=name)
        raise ValueError(otherwise)


def is_plain(array: Array) -> bool:
    flags = array.flags
    return array.dtype in FLOATS and flags.c_contiguous and flags.aligned


def is_unnamed_table(model: Any, X: Any) -> bool:
    """Whether X is so ordinary that scikit-learn's checks, which take 50 us, would find nothing."""
    return (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.size > 0
        and X.dtype in FLOATS
        and "feature_names_in_" not in model.__dict__
    )


def read_rows(model: Any, X: Any, *, reset: bool, finite: bool = True) -> Rows:
    """Check X against the columns that `model` was fitted to, or with `reset` record them.

    `finite` applies to sparse cells. Dense ones are never checked here.
    """
    rows = Rows(X) if is_unnamed_table(model, X) else _unnamed_sparse_rows(model, X)
    if rows is not None and (reset or rows.columns == model.n_features_in_):
        if reset:
            model.n_features_in_ = rows.columns
            vars(model).pop("_column_labels", None)
        return rows
    if holds_plain_numbers(X) and 0 not in X.shape:
        check_names(model, X, reset)
        return Rows(plain_numbers(X))
    check_column_labels(model, X, reset)
    if np.ma.is_masked(X):
        raise ValueError("Input X has masked cells. Fill them in or drop their rows.")
    if sparse.issparse(X):
        _check_indices(X)
    X = validate_data(model, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)
    if X.dtype == object:
        X = X.astype(np.float64)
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


def _unnamed_sparse_rows(model: Any, X: Any) -> Rows | None:
    """None unless one pass of a kernel shows that X needs no other check, and no conversion."""
    if (
        type(X) not in (sparse.csr_array, sparse.csr_matrix)
        or "feature_names_in_" in model.__dict__
        or not (X.ndim == 2 and 0 < min(X.shape) <= max(X.shape) <= MOST_COLUMNS)
        or not (X.dtype in FLOATS and X.indices.dtype == np.int32)
        or not (len(X.indptr) == X.shape[0] + 1 and X.indptr[0] == 0)
        or not (X.indptr[-1] == X.indices.size == X.data.size)
    ):
        return None
    rows = Rows(sparse.csr_array((X.data, X.indices, X.indptr), shape=X.shape))
    faults = np.zeros(threads_for(FLOPS_PER_CELL * rows.cells), np.int64)
    run(find_faults, "float64", faults, rows.table(), rows.size, rows.cells, len(faults))
    return None if faults.any() else rows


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


def _canonical(X: Any) -> Any:
    cells = X.data if X.dtype in FLOATS else X.data.astype(np.float64)
    X = sparse.csr_array((cells, X.indices, X.indptr), shape=X.shape)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X
