"""Fitted trees, as flat arrays with one entry for each node."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from downslope._fields import Fields
from downslope._memory import Array
from downslope.tree._walker import Walker
from downslope_kernels.backend import run
from downslope_kernels.tree import nodes, soundness
from downslope_kernels.tree.levels import MOST_CODES
from downslope_kernels.tree.soundness import Claims, find_flaw

FLAWS = {
    soundness.NOT_TREES: "trees.children do not form trees",
    soundness.NO_SUCH_COLUMN: "trees.columns names a column that is not there",
    soundness.UNSUITED: "trees.thresholds, missing_left or levels do not suit their nodes",
}


@dataclass(frozen=True)
class Trees:
    sizes: Array  # of each tree
    children: Array  # the left one, counted from the tree's root; 0 in a leaf. The right is next.
    columns: Array
    thresholds: Array  # a greater cell goes right; infinite in a leaf and at a category
    missing_left: Array
    levels: Array  # (nodes, 4): bit 1 + n sends level n right; (nodes, 0) with no categories
    values: Array  # (nodes, width)
    counts: Array
    weights: Array
    impurities: Array
    gains: Array  # how far a split lowered weight times impurity, or the loss

    @classmethod
    def from_table(cls, table: Array, values: Array, sizes: Any, categorical: Array) -> Self:
        """From the kernels' nodes. A threshold is still its two codes, as low + high / 65536."""
        children = table[:, nodes.CHILD].astype(np.int32)
        splits = np.where(children[:, None] > 0, table[:, nodes.MERIT : nodes.LEFT], 0)
        gains, columns, lows, highs, missing_left = splits.T
        columns = columns.astype(np.int32)
        by_level = categorical[columns] & (children > 0)
        return cls(
            np.array(sizes, np.int64),
            children,
            columns,
            lows + highs / 2**16,
            (missing_left > 0) | (children == 0),
            table[:, nodes.LEVELS :].view(np.int64) * by_level[:, None],
            values,
            table[:, nodes.COUNT].astype(np.int32),
            table[:, nodes.WEIGHT].copy(),
            table[:, nodes.IMPURITY].copy(),
            gains.copy(),
        )

    def cuts(self) -> tuple[Array, Array, Array]:
        """The columns, low codes and high codes that `from_table` left."""
        lows, highs = np.divmod((self.thresholds * 2**16).astype(np.int64), 2**16)
        return self.columns, lows, highs

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(*map(np.concatenate, zip(*(part._arrays() for part in parts), strict=True)))

    def _arrays(self) -> tuple[Array, ...]:
        return tuple(getattr(self, field.name) for field in fields(self))

    def __len__(self) -> int:
        return len(self.sizes)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arrays()

    @cached_property
    def roots(self) -> Array:
        """And then the number of nodes."""
        return np.concatenate([[0], np.cumsum(self.sizes)])

    @cached_property
    def walker(self) -> Walker:
        return Walker(self)

    def some(self, first: int, last: int) -> Self:
        where = slice(self.roots[first], self.roots[last])
        return type(self)(self.sizes[first:last], *(each[where] for each in self._arrays()[1:]))

    def splits_by_depth(self) -> Iterator[Array]:
        """Of a lone tree."""
        level = np.zeros(1, np.intp)
        while len(level := level[self.children[level] > 0]):
            yield level
            level = np.concatenate([self.children[level], self.children[level] + 1])

    def levels_sent_right(self, node: int) -> Array:
        """For each level's number."""
        bits = self.levels[node].astype("<i8").view(np.uint8)
        return np.unpackbits(bits, bitorder="little")[1:MOST_CODES].astype(bool)

    def importances(self, columns: int, *, by_tree: bool) -> Array:
        gains = self.gains
        if by_tree:
            totals = np.add.reduceat(gains, self.roots[:-1])
            gains = gains / np.where(totals > 0, totals, 1).repeat(self.sizes)
        summed = np.bincount(self.columns, gains, columns)
        return np.asarray(summed / (summed.sum() or 1))

    def saved(self) -> dict[str, Any]:
        return {f"trees.{field.name}": getattr(self, field.name) for field in fields(self)}

    @classmethod
    def restored(cls, given: Fields, categorical: Array, width: int) -> Self:
        sizes = given.array("trees.sizes", None, dtype="int64")
        count = len(children := given.array("trees.children", None, dtype="int32"))
        if not (len(sizes) and 0 < sizes.min() <= sizes.max() <= count == sizes.sum()):
            raise ValueError("trees.sizes disagrees with the number of nodes")

        def take(name: str, dtype: str, *shape: int, finite: bool = True) -> Any:
            found = given.array(f"trees.{name}", count, *shape, dtype=dtype, finite=finite)
            return np.ascontiguousarray(found)

        trees = cls(
            sizes,
            children,
            take("columns", "int32"),
            take("thresholds", "float64", finite=False),
            take("missing_left", "bool"),
            take("levels", "int64", nodes.LEVEL_WORDS * int(categorical.any())),
            take("values", "float64", width),
            take("counts", "int32"),
            *(take(name, "float64", finite=False) for name in ("weights", "impurities", "gains")),
        )
        trees._check(categorical)
        return trees

    def _check(self, categorical: Array) -> None:
        flags, words = self.missing_left.view(np.uint8), self.levels.shape[1]
        splits = self.children, self.columns, self.thresholds, flags, self.levels, words
        claims, reached = Claims(self.roots, len(self), *splits), np.zeros_like(flags)
        kinds = categorical.view(np.uint8)
        if flaw := run(find_flaw, "float64", reached, claims, kinds, len(kinds), 1):
            raise ValueError(FLAWS[flaw])

    def pruned(self, price: float) -> Self:
        """A lone tree, less the branches that gain no more than `price` for each leaf they add."""
        layers, profits = list(self.splits_by_depth()), np.zeros(len(self.children))
        for level in reversed(layers):
            below = profits[self.children[level]] + profits[self.children[level] + 1]
            profits[level] = np.maximum(self.gains[level] - price + below, 0)
        kept = np.arange(len(profits)) == 0
        for level in layers:
            lefts = self.children[level]
            kept[lefts] = kept[lefts + 1] = kept[level] & (profits[level] > 0)
        splits = profits > 0
        cut = replace(
            self,
            children=((np.cumsum(kept) - 1)[self.children] * splits).astype(np.int32),
            columns=self.columns * splits,
            thresholds=self.thresholds * splits,
            missing_left=self.missing_left | ~splits,
            levels=self.levels * splits[:, None],
            gains=self.gains * splits,
        )
        return type(self)(np.array([kept.sum()]), *(each[kept] for each in cut._arrays()[1:]))
