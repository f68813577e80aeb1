"""Which rows each member holds out."""

from typing import Any

import numpy as np

from downslope._data.targets import distinct
from downslope._memory import Array

NEVER = -1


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


def thin(size: int, rows: int, labels: Array | None, rng: np.random.Generator) -> Array:
    """About `size` random rows, in order, with some of every class."""
    chosen = rng.random(rows) < size / rows
    if labels is not None:
        last = np.zeros(labels.max() + 1, np.intp)
        last[labels] = np.arange(rows)
        chosen[last] = True
    return np.flatnonzero(chosen)
