"""X, kept where it lies if kernels can read it there."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from sklearn.utils import assert_all_finite

from downslope._memory import Array, require_memory
from downslope_kernels.backend import run, threads_for
from downslope_kernels.common.intake import turn_columns
from downslope_kernels.common.matrix import Span
from downslope_kernels.common.table import Table

FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
CHUNK_CELLS = 2**17
FLOPS_PER_CELL = 100  # that a matrix product does while one is copied or checked
NO_PLACES: tuple[Any, Any] = None, None
ANY_TABLE = "Use make_pipeline(TableEncoder(), model), or a tree or tabular model."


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
        self._cells, self._places = data, NO_PLACES
        if self.is_sparse:
            self._cells = np.ascontiguousarray(data.data)
            self._places = places_of(data)

    @property
    def cells(self) -> int:
        return int(self._cells.size)

    def table(
        self,
        scaling: Array | None = None,
        centred: Array | None = None,
        rounded: Array | None = None,
    ) -> Table:
        """The kernels' view of plain rows."""
        cells = self._cells
        return Table(cells, cells.itemsize, self.columns, *self._places, scaling, centred, rounded)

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

    def parts(self) -> Iterator[tuple[slice, Rows]]:
        """Runs of rows that hold numbers, in any layout."""
        yield slice(0, self.size), self

    def dense_chunks(self, most: int) -> Iterator[tuple[slice, Rows]]:
        """The same, of at most so many rows. Sparse ones come plain, with their zeros."""
        for where, chunk in self.parts():
            for first in range(0, chunk.size, most):
                cells, start = chunk.data[first : first + most], where.start + first
                cells = cells.toarray() if chunk.is_sparse else cells
                yield slice(start, start + len(cells)), Rows(cells)

    def row(self, number: int) -> Array:
        if not self.is_sparse:
            return np.asarray(self.data[number], np.float64)
        stored = slice(*self.data.indptr[number : number + 2])
        return np.bincount(self.data.indices[stored], self._cells[stored], self.columns)

    def column(self, number: int) -> Array:
        if not self.is_sparse:
            return np.ascontiguousarray(self.data[:, number], np.float64)
        by_column = self.by_column
        stored = slice(*by_column.indptr[number : number + 2])
        cells = np.zeros(self.size)
        cells[by_column.indices[stored]] = by_column.data[stored]
        return cells

    @cached_property
    def by_column(self) -> Any:
        return self.data.tocsc()

    def refuse(self, name: str, otherwise: str) -> NoReturn:
        """Say why a kernel met a number that is not finite."""
        try:
            with np.errstate(invalid="ignore"):  # infinities of both signs are summed
                assert_all_finite(self.data, input_name=name)
        except ValueError as error:
            raise ValueError(f"{error} {ANY_TABLE}" if name == "X" else str(error)) from None
        raise ValueError(otherwise)


def places_of(table: Any) -> tuple[Array, Array]:
    """A compressed sparse table's starts and indices, as kernels read them."""
    starts = np.ascontiguousarray(table.indptr, np.int64)
    return starts, np.ascontiguousarray(table.indices, np.int32)


def is_plain(array: Array) -> bool:
    flags = array.flags
    return array.dtype in FLOATS and flags.c_contiguous and flags.aligned
