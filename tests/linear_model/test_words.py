"""Descent's defaults on text, against scikit-learn's."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import log_loss

from downslope import SGDClassifier, SGDRegressor


def stories(shares, columns=8000):
    """Counts of words. One in ten comes from its topic's own, and the rest are anyone's."""
    rng = np.random.default_rng(0)
    y = rng.choice(len(shares), 4000, p=shares)
    words = (columns ** rng.random((len(y), 50))).astype(int)
    words[:, :5] = 200 + 40 * y[:, None] + rng.integers(40, size=(len(y), 5))
    places = np.arange(len(y)).repeat(50), words.ravel()
    return sparse.coo_array((np.ones(words.size), np.int32(places)), (len(y), columns)).tocsr(), y


@pytest.mark.parametrize("rows", [20, 200])
@pytest.mark.parametrize("shares", [[0.97, 0.03], [0.55, *[0.05] * 9]])
def test_one_pass_learns_how_rare_a_class_is(shares, rows):
    counts, y = stories(shares)
    X, losses = TfidfTransformer().fit_transform(counts), []
    for kind in SGDClassifier, linear_model.SGDClassifier:
        model = kind("log_loss", random_state=0)
        for first in range(0, 3000, rows):
            model.partial_fit(X[first : first + rows], y[first : first + rows], np.unique(y))
        losses.append(log_loss(y[3000:], model.predict_proba(X[3000:])))
    assert losses[0] < 1.25 * losses[1]


def test_a_stream_of_single_rows_learns():
    counts, y = stories([0.5, 0.5])
    X, scores = TfidfTransformer().fit_transform(counts), []
    for kind in SGDClassifier, linear_model.SGDClassifier:
        model = kind("log_loss", random_state=0)
        for row in range(400):
            model.partial_fit(X[[row]], y[[row]], [0, 1])
        scores.append(model.score(X[3000:], y[3000:]))
    assert scores[0] > scores[1] - 0.03


@pytest.mark.parametrize(
    ("is_normalised", "columns", "alpha"),
    [(True, 20_000, 1e-5), (False, 20_000, 1e-4), (True, 900, 1e-4)],
)
def test_the_default_penalty_follows_the_rows_and_the_words(is_normalised, columns, alpha):
    X, y = stories([0.7, 0.3], columns)
    X = TfidfTransformer().fit_transform(X) if is_normalised else X
    best = linear_model.LogisticRegression(alpha=alpha * len(y), tol=1e-10, max_iter=999).fit(X, y)
    found = SGDClassifier(random_state=0).fit(X, y)
    assert_allclose(found.coef_, best.coef_, atol=0.01 * np.abs(best.coef_).max())


@pytest.mark.parametrize("offset", [0, 40])
def test_a_column_in_small_units_is_not_taken_for_a_rare_word(offset):
    rng = np.random.default_rng(0)
    y, levels = rng.normal(size=4000), sparse.eye_array(400).tocsr()[rng.integers(400, size=4000)]
    X = sparse.hstack([levels, offset + 0.001 * y[:, None]]).tocsr()
    model = SGDRegressor(penalty=None, random_state=0)
    for first in range(0, 3000, 500):
        model.partial_fit(X[first : first + 500], y[first : first + 500])
    assert model.score(X[3000:], y[3000:]) > 0.98


@pytest.mark.parametrize("kind", ["empty", "weightless"])
def test_rows_that_say_nothing_leave_a_stream_alone(kind):
    counts, y = stories([0.5, 0.5])
    X = TfidfTransformer().fit_transform(counts)
    model = SGDClassifier(random_state=0).partial_fit(X[:1000], y[:1000], [0, 1])
    twin = copy.deepcopy(model)
    if kind == "empty":
        model.partial_fit(0 * X[:1], y[:1])
        assert np.linalg.norm(model.coef_ - twin.coef_) < 0.05 * np.linalg.norm(twin.coef_)
    else:
        model.partial_fit(X[:50], y[:50], sample_weight=np.arange(50) < 10)
        assert_allclose(model.coef_, twin.partial_fit(X[:10], y[:10]).coef_, atol=1e-12)
