"""Each split against a search of every column, threshold, side for missing cells and set."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import xlogy

from downslope import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

pytestmark = [pytest.mark.usefixtures("backend"), pytest.mark.parametrize("seed", range(4))]
CATEGORY = 2


def messy_rows(seed, rows=90):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 11))
    X[:, 1], X[:, CATEGORY], X[:, 9] = X[:, 1].round(), rng.integers(5, size=rows), 7
    y = X[:, 0] + X[:, 10] * X[:, 1] + X[:, CATEGORY] % 2 * 2 + rng.normal(size=rows)
    X[:, :4][rng.random((rows, 4)) < 0.15] = np.nan
    return X, y, rng.uniform(0.1, 3, rows) if seed % 2 else np.ones(rows)


def every_split(X, by_level):
    """Masks of the left side, each once."""
    sides = [np.zeros(len(X), bool)]
    for j, cells in enumerate(X.T):
        values = np.unique(cells[~np.isnan(cells)])
        sets = np.tri(len(values), dtype=bool)
        if by_level and j == CATEGORY:
            sets = np.array(list(itertools.product([False, True], repeat=len(values))), bool)
        chosen = sets @ (values[:, None] == cells)
        sides += [*chosen, *(chosen | np.isnan(cells))]
    return {side.tobytes(): side for side in sides}.values()


def members(model, X):
    """A mask of each node's rows, from the leaves that prediction finds."""
    tree, leaves = model._trees.some(0, 1), model.apply(X).reshape(len(X), -1)[:, 0]
    masks = leaves == np.arange(len(tree.children))[:, None]
    for node, left in reversed(list(enumerate(tree.children))):
        if left:
            masks[node] = masks[left] | masks[left + 1]
    return tree, masks


def assert_best(model, X, cost, *, least=1, by_level=True):
    """Return each leaf's best gain. `cost` takes the numbers of some rows."""
    tree, masks = members(model, X)
    assert len(masks) > 8
    assert_allclose(tree.counts, masks.sum(1))
    unused, gains = [], []
    for left, mask, gain in zip(tree.children, masks, tree.gains, strict=True):
        rows = np.flatnonzero(mask)
        sides = [s for s in every_split(X[rows], by_level) if least <= s.sum() <= len(s) - least]
        whole = cost(rows)
        best = max((whole - cost(rows[s]) - cost(rows[~s]) for s in sides), default=0)
        if left:
            made = whole - sum(cost(np.flatnonzero(m)) for m in masks[left : left + 2])
            assert_allclose(made, best, rtol=1e-6, atol=1e-9)
            gains.append((gain, made))
        unused.append(-np.inf if left else best)
    assert_allclose(*(np.array(gains) / gains[0]).T, rtol=1e-5, atol=1e-9)
    return np.array(unused)


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
@pytest.mark.parametrize("targets", [1, 3])
def test_a_regression_tree(seed, criterion, targets):
    X, y, w = messy_rows(seed)
    y = np.c_[np.exp(y / 3), y**2, np.abs(y)][:, :targets]

    def cost(rows):
        mean = w[rows] @ y[rows] / w[rows].sum()
        each = xlogy(y[rows], y[rows] / mean) if criterion == "poisson" else (y[rows] - mean) ** 2
        return w[rows] @ each.mean(1)

    levels = [CATEGORY] * (targets == 1)
    model = DecisionTreeRegressor(criterion=criterion, categorical_features=levels).fit(X, y, w)
    assert assert_best(model, X, cost, by_level=bool(levels)).max() < 1e-12
    assert_allclose(model.tree_.impurity[0], cost(np.arange(len(y))) / w.sum())
    assert_allclose(model.predict(X).reshape(y.shape), y)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize(("classes", "least"), [(2, 1), (5, 1), (3, 4)])
def test_a_classification_tree(seed, criterion, classes, least):
    X, y, w = messy_rows(seed)
    y = y.argsort().argsort() * classes // len(y)

    def cost(rows):
        p = np.bincount(y[rows], w[rows]) / w[rows].sum()
        return w[rows].sum() * (
            1 - p @ p if criterion == "gini" else -xlogy(p, p).sum() / np.log(2)
        )

    levels = [CATEGORY] * (classes == 2)
    model = DecisionTreeClassifier(
        criterion=criterion, min_samples_leaf=least, categorical_features=levels
    ).fit(X, y, w)
    assert assert_best(model, X, cost, least=least, by_level=bool(levels)).max() < 1e-12
    assert_allclose(model.tree_.impurity[0], cost(np.arange(len(y))) / w.sum())


@pytest.mark.parametrize("l2", [0, 2])
@pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma", "log_loss"])
def test_a_boosted_tree(seed, loss, l2):
    X, y, w = messy_rows(seed, 150)
    y = 1.0 * (y > 1) if loss == "log_loss" else np.exp(y / 3)
    mean = np.average(y, weights=w)
    slopes = w * (1 - y / mean if loss == "gamma" else mean - y)
    bends = {"squared_error": 1, "poisson": mean, "gamma": y / mean, "log_loss": mean * (1 - mean)}
    bends = w * bends[loss]
    kind = HistGradientBoostingClassifier if loss == "log_loss" else HistGradientBoostingRegressor
    model = kind(loss, max_iter=1, max_leaf_nodes=7, min_samples_leaf=5, l2_regularization=l2)
    model.fit(X, y, w)
    unused = assert_best(
        model, X, lambda r: -(slopes[r].sum() ** 2) / (bends[r].sum() + l2), least=5, by_level=False
    )
    tree, masks = members(model, X)
    assert_allclose(tree.values[:, 0], -0.1 * (masks @ slopes) / (masks @ bends + l2), atol=1e-9)
    # The last split was the best on offer: only its own children may have a better one.
    assert unused[:-2].max() / 2 <= tree.gains[tree.children.argmax()] * (1 + 1e-6)
