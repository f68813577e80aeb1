"""The buffers in which a tree grows, and the growing of a lone tree or a forest's."""

import threading
from typing import NamedTuple

import numpy as np

from downslope._memory import Array, aligned_zeros, lanes, require_memory
from downslope.tree._bins import Bins
from downslope.tree._trees import Trees
from downslope_kernels.backend import run
from downslope_kernels.tree import nodes
from downslope_kernels.tree.exact import Exact, Limits, grow_exactly
from downslope_kernels.tree.histograms import AHEAD
from downslope_kernels.tree.levels import MOST_CODES
from downslope_kernels.tree.nodes import Seating, Tree
from downslope_kernels.tree.panels import Panel
from downslope_kernels.tree.ranks import BITMAP_WORDS, Bench, Stored
from downslope_kernels.tree.search import desk_size
from downslope_kernels.tree.summaries import Targets, Terms

LANES = lanes("float64")
PANEL_BYTES = 2**25  # at most, so that very many classes get fewer bins
CALL_CELLS = 2**24  # Ctrl-C waits for a call to end


class Size(NamedTuple):
    """Limits on a tree. None is no limit."""

    max_leaves: int | None
    max_depth: int | None
    min_split: int
    min_leaf: int

    def leaves_for(self, rows: int) -> int:
        deepest = 2 ** min(self.max_depth or 62, 62)
        return int(max(1, min(rows // self.min_leaf, self.max_leaves or rows, deepest)))


def empty_tree(size: Size, bins: Bins, rows: int, segments: int) -> tuple[Tree, Seating]:
    leaves = size.leaves_for(rows)
    stride = nodes.LEVELS + nodes.LEVEL_WORDS * int(bins.categorical.any())
    tree = Tree(
        np.zeros((2 * leaves, stride)),
        stride,
        np.zeros(leaves + 1, np.int32),
        np.zeros(2, np.int64),
        size.max_leaves is not None,
        leaves,
        min(size.max_depth or rows, rows),
        min(max(size.min_split, 2 * size.min_leaf), rows + 1),
    )
    order, spare = np.zeros((2, bins.cells.shape[1] + AHEAD), np.int32)
    return tree, Seating(order, spare, np.zeros((2 * leaves, segments, 2), np.int32), segments)


def most_bins(width: int) -> int:
    return int(np.clip(PANEL_BYTES // (8 * LANES * (width + 1)), MOST_CODES, 2**16 - 1))


class Grower:
    """Any number of threads may use one. Each gets buffers of its own.

    The least weight and gain in `limits` are shares of a tree's whole weight.
    """

    def __init__(self, bins: Bins, targets: Targets, size: Size, limits: Limits) -> None:
        self._bins, self._targets, self._size = bins, targets, size
        self._limits, self._stored = limits, bins.stored()
        self._own = threading.local()
        self._is_abandoned = False

    def abandon(self) -> None:
        self._is_abandoned = True

    def require_memory(self, trees: int, threads: int) -> None:
        """What growing takes. Only shallow trees are sure to be as large as their limits allow."""
        rows, width = self._bins.cells.shape[1], self._targets.width
        most = 2 * self._size.leaves_for(rows)
        kept = trees * (most if not self._targets.are_classes else 1) * (30 + 4 * width)
        require_memory(kept + threads * (most * 72 + rows * 60), f"Growing {trees:,} trees")

    def _buffers(self) -> Exact:
        (columns, rows), targets = self._bins.cells.shape, self._targets
        tree, seating = empty_tree(self._size, self._bins, rows, 1)
        words, terms = targets.width + 1, 3 if targets.are_classes else targets.width + 1
        bins = int(self._bins.counts.max()) + 2 * MOST_CODES
        panel = Panel(
            aligned_zeros(bins * words * LANES, "int64"),
            0,
            np.zeros(LANES, np.int64),
            np.zeros(bins * LANES, np.uint16),
        )
        bench = Bench(
            panel,
            Terms(
                np.zeros(terms * rows, np.int64),
                np.zeros(terms * rows, np.int32),
                np.zeros(2 + targets.width),
                np.zeros(1 + targets.width, np.int64),
                np.zeros(targets.width, np.int32),
            ),
            np.zeros(rows, np.int32),
            np.zeros(rows, np.int32),
            np.zeros(2 * BITMAP_WORDS, np.int64),
            np.zeros(columns, np.int32),
            aligned_zeros(desk_size(words, LANES), "float64"),
        )
        values = np.zeros((len(tree.nodes), targets.width))
        owners, places, found = np.zeros((3, rows), np.int32)
        everything = np.zeros(words * LANES, np.int64)
        stored = Stored(
            *self._stored,
            self._bins.zeros,
            owners,
            places,
            np.zeros(columns, np.int32),
            found,
            everything,
        )
        return Exact(
            tree, values, self._bins.codes, seating, targets, self._limits, bench, stored, 0
        )

    def grow(self, weights: Array | None, seed: int) -> Trees:
        """On the rows that have weight."""
        if not hasattr(self._own, "job"):
            self._own.job = self._buffers()
        job, size = self._own.job, self._bins.cells.shape[1]
        rows = np.arange(size) if weights is None else np.flatnonzero(weights)
        total = size if weights is None else float(weights.sum())
        job.seating.order[: len(rows)] = rows
        job.seating.runs[0] = 0, len(rows)
        job.tree.sizes[:] = 0
        job.stored.owners[:] = job.stored.users[:] = -1
        limits = self._limits
        limits = limits._replace(
            min_weight=limits.min_weight * total, min_gain=limits.min_gain * total
        )
        job = job._replace(targets=job.targets._replace(weights=weights), limits=limits, seed=seed)
        budget = CALL_CELLS // limits.max_features + 1
        while not (run(grow_exactly, "float64", job, budget, 1) or self._is_abandoned):
            pass
        count = job.tree.sizes[nodes.NODES]
        table, values = job.tree.nodes[:count], job.values[:count].copy()
        return Trees.from_table(table, values, [count], self._bins.categorical)
