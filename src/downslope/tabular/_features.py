"""A table as the members see it: scaled for networks, plain for trees, and with target means."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from downslope._data.rows import Rows
from downslope._data.schema import MOST_LEVELS, Schema
from downslope._fields import Fields
from downslope._memory import Array
from downslope.linear_model import Ridge
from downslope.tabular._encoding import Encoding

HOT_LEVELS = 64  # a category with more also gets the mean target of each level
MOST_MEANS = 8  # classes
RIDGE = 10.0
PRIOR_ROWS = 0.1, 1000.0


class Inputs:
    """Some rows in each form that a member may read. A form is made when it is first asked for."""

    def __init__(self, features: Features, cells: Array) -> None:
        """`cells` are followed by the target means."""
        self._features, self._cells = features, cells

    @cached_property
    def scaled(self) -> Rows:
        return Rows(self._features.encoding.apply(self._cells, np.float32, 1))

    @cached_property
    def straight(self) -> Rows:
        return Rows(self._features.encoding.apply(self._cells, np.float32, 1, straight=True))

    @cached_property
    def plain(self) -> Rows:
        numbers = self._features.encoding.numbers(self._cells)
        plain = np.hstack([numbers, self._cells[:, self._features.categories]])
        return Rows(np.ascontiguousarray(plain) if plain.size else np.zeros((len(plain), 1)))

    def some(self, rows: Array) -> Inputs:
        return Inputs(self._features, self._cells[rows])


@dataclass(frozen=True)
class Features:
    schema: Schema
    encoding: Encoding
    numbers: int  # of the scaled columns, those that have over two values; they come first
    means: Array  # for each level of each wide category, and then its gaps: targets, and a count

    @classmethod
    def learn(
        cls, schema: Schema, names: Any, cells: Array, targets: Array, weights: Array, folds: Array
    ) -> tuple[Self, Inputs]:
        """`targets` has a column for each mean. A row's own means come from the other folds.

        A fold of -1 is never held out. If all other rows are one fold, that is a validation set,
        which shapes nothing.
        """
        is_given = folds.max() == 0
        kept = np.flatnonzero(folds < 0) if is_given else slice(None)
        inner = np.where(folds < 0, 1 + np.arange(len(folds)) % 5, 0) if is_given else folds
        tables, extras = [np.zeros((0, targets.shape[1] + 1))], [cells]
        counted = weights * (folds < 0) if is_given else weights
        if _wide_categories(schema):
            targets = _unexplained(schema, names, cells, targets, counted)
        for j in _wide_categories(schema):
            size = len(schema.levels[j]) + 1
            levels, own = _with_gaps(cells[:, j], size), np.empty((len(cells), tables[0].shape[1]))
            tables.append(_level_means(levels, size, targets, counted))
            for fold in np.unique(inner):
                held = inner == fold
                own[held] = _level_means(levels, size, targets, counted * ~held)[levels[held]]
            own[:, -1] = tables[-1][levels, -1]
            extras.append(own)
        cells = np.hstack(extras) if len(extras) > 1 else cells
        encoding, numbers = Encoding.of(Rows(cells[kept]), weights[kept], schema, names, HOT_LEVELS)
        features = cls(schema, encoding, numbers, np.concatenate(tables))
        return features, Inputs(features, cells)

    @cached_property
    def categories(self) -> list[int]:
        """Those that trees take as they are."""
        return [
            j for j, names in sorted(self.schema.levels.items()) if 0 < len(names) <= MOST_LEVELS
        ]

    @property
    def scaled_width(self) -> int:
        return max(1, self.encoding.width)

    @property
    def categorical(self) -> Array:
        """For the plain columns."""
        numbers = len(self.encoding.sources)
        places = np.arange(max(1, numbers + len(self.categories)))
        return (places >= numbers) & bool(self.categories)

    def of(self, cells: Array) -> Inputs:
        extras, first = [cells], 0
        for j in _wide_categories(self.schema):
            size = len(self.schema.levels[j]) + 1
            extras.append(self.means[first + _with_gaps(cells[:, j], size)])
            first += size
        return Inputs(self, np.hstack(extras) if first else cells)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.schema, self.encoding, self.numbers, self.means)

    def saved(self) -> dict[str, Any]:
        return self.encoding.saved() | {"numbers": self.numbers, "level_means": self.means}

    @classmethod
    def restored(cls, fields: Fields, schema: Schema) -> Self:
        wide = _wide_categories(schema)
        means = fields.array("level_means", sum(len(schema.levels[j]) + 1 for j in wide), None)
        encoding = Encoding.restored(fields, schema.columns + len(wide) * means.shape[1])
        if (numbers := fields.count("numbers")) > len(encoding.sources):
            raise ValueError("numbers disagrees with the encoding")
        return cls(schema, encoding, numbers, means)


def _wide_categories(schema: Schema) -> list[int]:
    return [j for j, names in sorted(schema.levels.items()) if len(names) > HOT_LEVELS]


def _unexplained(schema: Schema, names: Any, cells: Array, targets: Array, weights: Array) -> Array:
    """What a linear model of the other columns leaves. A level's mean of that is far less noisy."""
    encoding = Encoding.of(Rows(cells), None, schema, names, HOT_LEVELS)[0]
    encoding = replace(
        encoding, hot=encoding.hot[:, ~np.isin(encoding.hot[0], _wide_categories(schema))]
    )
    X = encoding.apply(cells, np.float32, 1)
    return np.asarray(
        targets - Ridge(RIDGE).fit(X, targets, weights).predict(X).reshape(targets.shape)
    )


def _with_gaps(column: Array, size: int) -> Array:
    return np.where(np.isnan(column), size - 1, column).astype(np.intp)


def _level_means(levels: Array, size: int, targets: Array, weights: Array) -> Array:
    """Each level's distance from the mean of all, shrunk if it has few rows; and its count."""
    counts = np.bincount(levels, weights, size)
    total, seen = counts.sum() or 1.0, np.count_nonzero(counts)
    gaps = targets - np.einsum("i,ik->k", weights, targets) / total
    sums = np.column_stack([np.bincount(levels, weights * column, size) for column in gaps.T])
    # The analysis of variance says how many rows it takes to believe a level's own mean.
    explained = (sums**2 / np.where(counts > 0, counts, 1)[:, None]).sum(0)
    within = (np.einsum("i,ik,ik->k", weights, gaps, gaps) - explained) / max(total - seen, 1)
    between = np.maximum(explained - (seen - 1) * within, 0) / total
    prior = (within / (between + 1e-12)).clip(*PRIOR_ROWS)
    return np.column_stack([sums / (counts[:, None] + prior), np.log1p(counts)])
