import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import naive_bayes
from sklearn.datasets import load_digits, load_iris
from sklearn.feature_extraction.text import CountVectorizer

from downslope import GaussianNB, MultinomialNB

pytestmark = pytest.mark.usefixtures("backend")
IRIS, DIGITS = load_iris(return_X_y=True), load_digits(return_X_y=True)
METHODS = "predict_joint_log_proba", "predict_log_proba", "predict_proba", "predict"


def in_instalments(model, X, y, weights):
    for part in np.array_split(np.arange(len(y)), 4):
        model.partial_fit(X[part], y[part], np.unique(y), weights[part])
    return model


@pytest.mark.parametrize("priors", [None, [0.7, 0.2, 0.1]])
def test_gaussian_agrees_with_scikit_learn(priors):
    (X, y), weights = IRIS, np.arange(150) % 4
    theirs = naive_bayes.GaussianNB(priors=priors).fit(X, y, weights)
    for ours in (
        GaussianNB(priors=priors).fit(X, y, weights),
        in_instalments(GaussianNB(priors=priors), X, y, weights),
    ):
        for name in "theta_", "var_", "class_prior_", "class_count_":
            assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-6)
        for name in METHODS:
            assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), rtol=1e-5, atol=1e-5)


def test_a_large_column_does_not_drown_a_small_one():
    noise = np.random.default_rng(0).normal(size=(500, 2))
    y = np.arange(500) % 2
    X = np.c_[1e-4 * (noise[:, 0] + 8 * y), 1.7e9 + 1e7 * noise[:, 1], np.full(500, 0.1)]
    assert GaussianNB().fit(X, y).score(X + np.array([0, 0, 5]), y) == 1


@pytest.mark.parametrize(
    "stored", [np.asarray, sparse.csr_array, lambda X: sparse.csr_matrix(X.astype(int))]
)
@pytest.mark.parametrize("options", [{}, {"alpha": np.linspace(0.1, 2, 61), "fit_prior": False}])
def test_multinomial_agrees_with_scikit_learn(stored, options):
    X, y, weights = stored(DIGITS[0][:, :61]), DIGITS[1], np.arange(1797) % 4 * 0.5
    theirs = naive_bayes.MultinomialNB(**options).fit(X, y, weights)
    for ours in (
        MultinomialNB(**options).fit(X, y, weights),
        in_instalments(MultinomialNB(**options), X, y, weights),
    ):
        for name in "feature_count_", "feature_log_prob_", "class_log_prior_":
            assert_allclose(getattr(ours, name), getattr(theirs, name))
        for name in METHODS:
            assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-9)


def test_a_vectoriser_s_counts_are_taken_as_they_lie():
    texts, y = ["z y y x", "x w z", "w w v", "v z a"], [0, 0, 1, 1]
    X = CountVectorizer(analyzer=str.split).fit_transform(texts)
    before, theirs = X.indices.copy(), naive_bayes.MultinomialNB().fit(X.toarray(), y)
    assert (np.diff(before[:3]) < 0).any()
    assert_allclose(MultinomialNB().fit(X, y).predict_proba(X), theirs.predict_proba(X.toarray()))
    assert_array_equal(X.indices, before)
    parts = sparse.csr_array(([3, -1, 1], np.int32([0, 0, 1]), np.int32([0, 2, 3])))
    assert_array_equal(MultinomialNB().fit(parts, [0, 1]).feature_count_, [[2, 0], [0, 1]])


def test_no_smoothing_rules_a_class_out():
    model = MultinomialNB(alpha=0).fit([[2, 0], [1, 1]], ["a", "b"])
    assert_array_equal(model.predict_proba([[0, 3]]).round(12), [[0, 1]])
    assert_allclose(model.predict_proba([[1, 0]]), [[2 / 3, 1 / 3]])


@pytest.mark.parametrize("place", [0, 60])
@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_negative_counts_are_refused(stored, place):
    X = DIGITS[0][:, :61].copy()
    X[5, place] = -1
    with pytest.raises(ValueError, match="Negative"):
        MultinomialNB().fit(stored(X), DIGITS[1])
