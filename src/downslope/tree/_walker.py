"""Fitted trees in the form that the prediction kernel reads."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from downslope._data.rows import Rows
from downslope._memory import Array, aligned_zeros, empty_result, require_memory
from downslope.tree._sweeps import NO_SWEEPS, sweeps_of
from downslope_kernels.backend import run, threads_for
from downslope_kernels.common.matrix import Span
from downslope_kernels.tree.prediction import (
    MARK_WORDS,
    MOST_SWEPT,
    NODES_AHEAD,
    STRIP,
    Errand,
    Paths,
    Sweeps,
    consult,
)

if TYPE_CHECKING:
    from downslope.tree._trees import Trees

SWEPT_ROWS = 12
BLOCK_BYTES = 2**21  # of the rows that walk together, which stay in cache from tree to tree
CALL_VISITS = 2**24  # of a row to a tree; Ctrl-C waits for a call to end
FLOPS_PER_STEP = 150  # from a node to its child
CELLS_PER_VISIT = 25  # that can be spelt out in the time that walking a sparse row would add


class Walker:
    def __init__(self, trees: Trees) -> None:
        self._trees = trees
        self._places = np.arange(len(trees.children)) - trees.roots[:-1].repeat(trees.sizes)
        self._nodes = np.empty((len(trees.children), 2))
        self._nodes[:, 0] = trees.thresholds
        lefts = np.where(trees.children > 0, trees.children, self._places)
        links = lefts << 32 | trees.columns.astype(np.int64) << 1 | ~trees.missing_left
        self._nodes.view(np.int64)[:, 1] = links
        self._levels = trees.levels if trees.levels.any() else None
        self._all = Span(0, len(trees))
        depth = trees.counts.sum(dtype=float) / max(1, trees.counts[trees.roots[:-1]].sum())
        self._visit_flops = FLOPS_PER_STEP * float(depth)

    def sums(self, rows: Rows, start: Array, most_threads: int | None) -> Array:
        """`start`, which has an entry for each output, plus what all the trees predict."""
        sums = empty_result(rows.size, len(start))
        sums[:] = start
        self.add(sums, rows, self._all, most_threads)
        return sums

    def add(self, sums: Array, rows: Rows, trees: Span, most_threads: int | None) -> None:
        for where, plain in self._chunks(rows, trees):
            self._run(Errand(sums[where], None, *trees), sums.shape[1], plain, most_threads)

    def leaves(self, rows: Rows, trees: Span, most_threads: int | None) -> Array:
        require_memory(8 * rows.size * trees.size, "The leaves for X")
        leaves = np.empty((rows.size, trees.size), np.int64)
        for where, plain in rows.chunks():
            self._run(Errand(None, leaves[where], *trees), 1, plain, most_threads)
        return leaves

    def _chunks(self, rows: Rows, trees: Span) -> Iterator[tuple[slice, Rows]]:
        """Sparse rows are made dense, if enough trees will sweep them to repay that."""
        is_narrow = rows.is_sparse and rows.columns <= CELLS_PER_VISIT * trees.size
        if is_narrow and rows.size >= SWEPT_ROWS and self._sweeps.inputs:
            return rows.dense_chunks(max(STRIP, 4 * BLOCK_BYTES // (8 * rows.columns)))
        return rows.chunks()

    def _run(self, errand: Errand, outputs: int, rows: Rows, most_threads: int | None) -> None:
        trees = self._trees
        width = trees.values.shape[1]
        paths = Paths(trees.roots, self._nodes, self._levels, trees.values, width, outputs)
        threads = threads_for(rows.size * errand.trees * self._visit_flops)
        threads = min(threads, most_threads or threads)
        sweeps, results, room, block = NO_SWEEPS, None, 0, 1
        if rows.size >= SWEPT_ROWS and errand.sums is not None and not rows.is_sparse:
            sweeps = self._sweeps
        if 0 < sweeps.inputs <= 8 * errand.trees:  # or reading them would be most of the work
            room = (MOST_SWEPT + sweeps.inputs + 2 * STRIP) * STRIP
            results = aligned_zeros(threads * room, "float64")
        else:
            block = min(rows.size, max(256, BLOCK_BYTES * rows.size // (8 * rows.cells + 1)), 2**16)
        places = np.empty(((MARK_WORDS + 2) * block + NODES_AHEAD) * threads, np.int64)
        table = rows.table()
        step = max(CALL_VISITS // errand.trees, threads * max(block, STRIP))
        for first in range(0, rows.size, step):
            some = first, min(first + step, rows.size)
            scratch = places, block, results, room
            run(consult, "float64", errand, paths, sweeps, table, *some, *scratch, threads)

    @cached_property
    def _sweeps(self) -> Sweeps:
        return sweeps_of(self._trees, self._places)
