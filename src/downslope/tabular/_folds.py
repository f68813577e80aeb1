"""Which rows each member holds out."""

from typing import Any

import numpy as np

from downslope._data.sample import Sample
from downslope._data.targets import distinct
from downslope._memory import Array

NEVER = -1
MOST_HELD, FEWEST_OF_A_CLASS = 0.7, 10


def deal_folds(count: int, rows: int, labels: Array | None, rng: np.random.Generator) -> Array:
    """Each fold gets its share of each class. A class's only row is never held out."""
    order, folds = rng.permutation(rows), np.empty(rows, np.int8)
    if labels is not None:
        order = order[labels[order].astype(np.min_scalar_type(labels.max())).argsort(kind="stable")]
    folds[order] = np.arange(rows) % count
    if labels is not None:
        folds[np.bincount(labels)[labels] == 1] = NEVER
    return folds


def read_groups(groups: Any, rows: int) -> Array:
    names = np.asarray(groups)
    if names.shape != (rows,):
        raise ValueError(f"groups must have one entry for each of {rows} rows, not {names.shape}.")
    try:
        if (names == names).all():
            return distinct(names)[1]
    except TypeError, ValueError:  # None and pandas.NA cannot be sorted
        pass
    raise ValueError("groups has missing entries, or ones that cannot be sorted.")


def deal_groups(count: int, groups: Array, rng: np.random.Generator) -> Array:
    """Largest first, and back and forth, which keeps the folds near in size."""
    sizes = np.bincount(groups)
    order = rng.permutation(np.flatnonzero(sizes))
    if len(order) < 2:
        raise ValueError("groups must have at least two groups, so that one can be held out.")
    order, count = order[np.argsort(-sizes[order], kind="stable")], min(count, len(order))
    turns, folds = np.arange(len(order)) % (2 * count), np.zeros(len(sizes), np.int8)
    folds[order] = np.minimum(turns, 2 * count - 1 - turns)
    return np.asarray(folds[groups])


def splits_of(folds: Array) -> list[Array]:
    """Masks of the rows to hold out. A model of too few rows would only drag the others down."""
    splits = [folds == fold for fold in np.unique(folds[folds != NEVER])] or [folds == 0]
    return [mask for mask in splits if mask.mean() <= MOST_HELD] or splits


def thinned(sample: Sample, size: int, labels: Array | None, rng: np.random.Generator) -> Sample:
    """About `size` random rows. A rare class keeps more than its share, at less weight."""
    chances = np.full(sample.size, size / sample.size)
    if labels is not None:
        counts = np.bincount(labels)
        fewest = max(size / (4 * len(counts)), FEWEST_OF_A_CLASS)
        chances = np.clip(fewest / np.maximum(counts, 1), chances[0], 1.0)[labels]
    chosen = np.flatnonzero(rng.random(sample.size) < chances)
    fewer, weights = sample.only(chosen), np.zeros(sample.rows.size)
    given = 1.0 if sample.weights is None else fewer.pick(sample.weights)
    weights[fewer.picked] = given / chances[chosen]
    return Sample.of(sample.rows, sample.targets, weights)
