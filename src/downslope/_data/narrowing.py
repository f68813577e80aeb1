"""Fitting on some of a table's columns. Hashed words leave nearly all of a million empty."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from downslope._data.rows import CHUNK_CELLS, Rows
from downslope._data.sample import Sample
from downslope._memory import Array, require_memory

WIDE = 4096  # columns; fewer cost less to keep than to sort out
COLUMN_BYTES = 40


@dataclass(frozen=True)
class Narrowing:
    columns: int
    kept: Array | None = None  # None if all are

    @classmethod
    def of(cls, rows: Rows, *known: Array) -> Self:
        """Leaves out the columns that are all zero, here and in `known`, if they are most."""
        columns = rows.columns
        if columns < WIDE:
            return cls(columns)
        require_memory(COLUMN_BYTES * columns, f"A model of {columns:,} columns")
        is_used = np.zeros(columns, bool)
        is_used[0] = True  # a table needs one
        for used in itertools.chain(*map(_used_in_runs, [*map(np.atleast_2d, known), rows.data])):
            if used.dtype == bool:
                is_used |= used  # many times quicker than indexing by it
            else:
                is_used[used] = True
            if 2 * np.count_nonzero(is_used) >= columns:
                return cls(columns)
        return cls(columns, np.flatnonzero(is_used))

    def sample(self, sample: Sample) -> Sample:
        if self.kept is None:
            return sample
        table = sample.rows.data
        narrowed = _renumbered(table, self.kept) if sample.rows.is_sparse else None
        rows = Rows(table[:, self.kept] if narrowed is None else narrowed)
        return replace(sample, rows=rows.plain())

    def samples(self, training: Sample, validation: Sample | None) -> tuple[Sample, Sample | None]:
        """If they share their rows, they go on doing so."""
        narrowed = self.sample(training)
        if validation is not None and validation.rows is training.rows:
            return narrowed, replace(validation, rows=narrowed.rows)
        return narrowed, validation and self.sample(validation)

    def narrow(self, values: Array) -> Array:
        """Along the last axis."""
        return values if self.kept is None else values.take(self.kept, -1)

    def widen(self, values: Array, wide: Array | None = None) -> Array:
        """Along the last axis, into `wide` or else among zeros."""
        if self.kept is None:
            return values
        if wide is None:
            require_memory(values.nbytes / len(self.kept) * self.columns, "This model")
            wide = np.zeros((*values.shape[:-1], self.columns))
        wide[..., self.kept] = values
        return wide

    def renumbered(self, columns: Array) -> Array:
        """As the whole table numbers them."""
        return columns if self.kept is None else self.kept[columns].astype(columns.dtype)


def _renumbered(table: Any, kept: Array) -> Any:
    """The same sparse cells, uncopied, or None if some lie in columns that are not kept."""
    places = np.zeros(table.shape[1], np.int32)  # from 1
    places[kept] = np.arange(1, len(kept) + 1, dtype=np.int32)
    if not (indices := places.take(table.indices)).all():
        return None
    indices -= 1
    return sparse.csr_array((table.data, indices, table.indptr), (table.shape[0], len(kept)))


def _used_in_runs(table: Any) -> Iterator[Array]:
    """Picks the columns of the cells that are not zero. The first run is often enough."""
    if isinstance(table, np.ndarray):
        step = CHUNK_CELLS // table.shape[1] + 1
        for first in range(0, len(table), step):
            is_filled = table[first : first + step] != table.dtype.type(0)
            yield is_filled.any(0) if len(is_filled) > 1 else is_filled[0]
        return
    for first in range(0, table.nnz, CHUNK_CELLS):
        some = slice(first, first + CHUNK_CELLS)
        yield table.indices[some][table.data[some] != 0]
