"""Fitting on some of a table's columns. Hashed words leave nearly all of a million empty."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from downslope._data.rows import Rows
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
        if columns < WIDE or (not rows.is_sparse and 2 * np.count_nonzero(rows.data[0]) > columns):
            return cls(columns)
        require_memory(COLUMN_BYTES * columns, f"A model of {columns:,} columns")
        is_used = np.zeros(columns, bool) if rows.is_sparse else rows.data.any(0)
        if rows.is_sparse:
            is_used[rows.data.indices[rows.data.data != 0]] = True
        for values in known:
            is_used |= (values != 0).reshape(-1, columns).any(0)
        is_used[0] = True  # a table needs one
        kept = np.flatnonzero(is_used)
        return cls(columns, kept if 2 * len(kept) < columns else None)

    def sample(self, sample: Sample) -> Sample:
        if self.kept is None:
            return sample
        return replace(sample, rows=Rows(sample.rows.data[:, self.kept]).plain())

    def samples(self, training: Sample, validation: Sample | None) -> tuple[Sample, Sample | None]:
        """If they share their rows, they go on doing so."""
        narrowed = self.sample(training)
        if validation is not None and validation.rows is training.rows:
            return narrowed, replace(validation, rows=narrowed.rows)
        return narrowed, validation and self.sample(validation)

    def narrow(self, values: Array) -> Array:
        """Along the last axis."""
        return values if self.kept is None else values[..., self.kept]

    def widen(self, values: Array) -> Array:
        """Along the last axis, with zeros."""
        if self.kept is None:
            return values
        require_memory(values.nbytes / len(self.kept) * self.columns, "This model")
        wide = np.zeros((*values.shape[:-1], self.columns))
        wide[..., self.kept] = values
        return wide

    def renumbered(self, columns: Array) -> Array:
        """As the whole table numbers them."""
        return columns if self.kept is None else self.kept[columns].astype(columns.dtype)
