"""Sparse columns with so few cells that each value gets a bin. Text has thousands of them."""

from typing import Any

import numpy as np

from downslope._memory import Array
from downslope_kernels.tree.prediction import LARGEST


class RareColumns:
    """They are ranked all together. Each must hold a zero that is not stored."""

    def __init__(self, by_column: Any, chosen: Array) -> None:
        """`chosen` flags them."""
        self.chosen, self._columns = chosen, np.flatnonzero(chosen)
        table, everyone = by_column[:, self._columns], np.arange(len(chosen))
        self._rows = table.indices
        self._owners = np.append(self._columns.repeat(np.diff(table.indptr)), self._columns)
        cells = np.append(table.data, np.zeros(len(self._columns))).clip(-LARGEST, LARGEST)
        distinct, ranks = np.unique(cells, return_inverse=True)
        keys, places = np.unique(self._owners * len(distinct) + ranks, return_inverse=True)
        # Each column's distinct values in order, with any NaN last.
        self._values = distinct[keys % len(distinct)]
        self._starts = keys.searchsorted(everyone * len(distinct))
        self._codes = (places - self._starts[self._owners] + 1) * ~np.isnan(cells)

    def encode(self, cells: Array, zeros: Array, counts: Array) -> None:
        """Fill in these columns' codes, the code of their 0, and how many codes they have."""
        stored = slice(len(self._rows))
        zeros[self._columns] = self._codes[stored.stop :]
        cells[self._columns] = zeros[self._columns, None].astype(cells.dtype)
        cells[self._owners[stored], self._rows] = self._codes[stored]
        np.maximum.at(counts, self._owners, self._codes + 1)

    def gaps(self, columns: Array, lows: Array, highs: Array) -> Array:
        """The values of pairs of codes."""
        return self._values[self._starts[columns, None] + np.column_stack([lows, highs]) - 1]
