"""Columns as the numbers of their bins, and the thresholds that lie between bins."""

from typing import Any

import numpy as np

from downslope._data.rows import places_of
from downslope._data.sample import Sample
from downslope._data.schema import MOST_LEVELS
from downslope._memory import Array, require_memory
from downslope._threads import in_threads
from downslope.tree._rare import RareColumns
from downslope_kernels.backend import run, threads_for
from downslope_kernels.tree.binning import BATCH, cut_bins, encode_column, place_midpoints
from downslope_kernels.tree.levels import MOST_CODES
from downslope_kernels.tree.nodes import Codes
from downslope_kernels.tree.prediction import LARGEST

MOST_ROWS = 250_000_000  # with more, a histogram's word has too few bits left for its sum
FLOPS_PER_CELL = 2000
RARITY = 64  # rows for each stored cell, at which ranking takes about as much memory as the codes
THREADED_ROWS = 8000  # on shorter columns, threads would only fight for Python's lock


class Bins:
    """The codes of a sample's rows, followed by those of the `extra` rows, which shape no bin."""

    def __init__(
        self, sample: Sample, categorical: Array, most: int, extra: Sample | None = None
    ) -> None:
        self._sample, self._extra, self._most = sample, extra, most
        self.categorical, columns = categorical, sample.rows.columns
        rows = sample.size + (extra.size if extra else 0)
        if rows > MOST_ROWS:
            raise ValueError(f"X has {rows:,} rows, and trees take up to {MOST_ROWS:,}.")
        require_memory(columns * (2 * rows + 8 * MOST_CODES), "Binning X")
        self.cells = np.empty((columns, rows), np.uint8 if most < MOST_CODES else np.uint16)
        self.counts = np.zeros(columns, np.int64)  # of each column's codes
        self.zeros = np.zeros(columns, np.int64)  # the code of 0
        # The threshold after each code. Those of more bins would take more memory than the codes.
        self.edges = np.full((columns, MOST_CODES * (most < MOST_CODES)), np.inf)
        self._by_column: Any = None
        self._rare: RareColumns | None = None
        singly: Any = range(columns)
        if sample.rows.is_sparse:
            self._by_column = sample.pick(sample.rows.by_column)
            few = min(most, sample.size, max(MOST_CODES, sample.size // RARITY))
            is_rare = (np.diff(self._by_column.indptr) < few) & ~categorical
            if extra is None and is_rare.any():
                self._encode_rare(RareColumns(self._by_column, is_rare))
                singly = np.flatnonzero(~is_rare).tolist()
        cells = sample.rows.cells if sample.rows.is_sparse else columns * rows
        is_long = cells > THREADED_ROWS * columns
        self._threads = threads_for(cells * FLOPS_PER_CELL) if is_long else 1
        in_threads(self._encode, singly, self._threads)

    @property
    def codes(self) -> Codes:
        columns, rows = self.cells.shape
        return Codes(self.cells, self.cells.itemsize, rows, columns, self.categorical)

    def stored(self) -> tuple[Any, Any, Any, Any]:
        """A sparse table's cells: the starts and indices by column, and then by row."""
        if self._by_column is None:
            return None, None, None, None
        return *places_of(self._by_column), *places_of(self._sample.pick(self._sample.rows.data))

    def _encode_rare(self, rare: RareColumns) -> None:
        self._rare = rare
        rare.encode(self.cells, self.zeros, self.counts)
        if self.edges.size:
            columns, lows = np.nonzero(np.arange(1, MOST_CODES) < self.counts[:, None] - 1)
            self.edges[columns, lows + 1] = _midpoints(rare.gaps(columns, lows + 1, lows + 2))

    def _extents(self, values: Array) -> Array:
        """Each bin's least and greatest value."""
        ordered = np.sort(values)
        size = int(ordered.searchsorted(np.nan))
        if size and (ordered[0] == -np.inf or ordered[size - 1] == np.inf):
            ordered = ordered.clip(-LARGEST, LARGEST)
        extents = np.empty((min(size, self._most), 2))
        return extents[: run(cut_bins, "float64", extents, ordered, size, self._most, 1)]

    def _encode(self, j: int) -> None:
        sample, extra = self._sample, self._extra
        whole = sample.rows.column(j)
        values = sample.pick(whole)
        if extra is not None:
            others = extra.pick(whole if extra.rows is sample.rows else extra.rows.column(j))
            values = np.concatenate([values, others])
        codes = self.cells[j]
        if self.categorical[j]:
            between = np.arange(MOST_LEVELS - 1) + 0.5
        else:
            between = _midpoints(self._extents(values[: sample.size]).ravel()[1:-1])
        edges = np.full(1 << len(between).bit_length(), np.inf)
        edges[: len(between)] = between
        found = values, len(values), edges, len(edges), np.empty(BATCH, np.int64)
        run(encode_column, "float64", codes, codes.itemsize, *found, 1)
        self.counts[j] = int(codes[: sample.size].max()) + 1
        self.zeros[j] = between.searchsorted(0.0) + 1
        if self.edges.size:
            self.edges[j, 1 : len(between) + 1] = between

    def thresholds(self, columns: Array, lows: Array, highs: Array) -> Array:
        """Halfway from each low code to its high one, or infinity if that is 0."""
        found = np.full(len(columns), np.inf)
        cuts = np.flatnonzero((highs > 0) & ~self.categorical[columns])
        if self._rare is not None:
            rare, cuts = (cuts[self._rare.chosen[columns[cuts]] == flag] for flag in (True, False))
            found[rare] = _midpoints(self._rare.gaps(columns[rare], lows[rare], highs[rare]))
        keys = columns[cuts].astype(np.min_scalar_type(len(self.categorical)))
        cuts = cuts[keys.argsort(kind="stable")]

        ends = np.column_stack([2 * lows - 1, 2 * highs - 2])  # among the flattened extents

        def place(some: Array) -> None:
            values = self._sample.pick(self._sample.rows.column(columns[some[0]]))
            found[some] = _midpoints(self._extents(values).take(ends[some]))

        if len(cuts):
            starts = np.flatnonzero(np.diff(columns[cuts])) + 1
            in_threads(place, np.split(cuts, starts), self._threads)
        return found


def _midpoints(gaps: Array) -> Array:
    middles = np.empty(gaps.size // 2)
    run(place_midpoints, "float64", middles, gaps, len(middles), 1)
    return middles
