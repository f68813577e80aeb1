"""Classifiers of words, which dual ascent fits."""

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn import linear_model, svm

from downslope import SGDClassifier, config_context
from downslope.linear_model import _dual

LOSSES = ["log_loss", "hinge", "squared_hinge", "modified_huber"]


def stories(classes=2, rows=400, words=1500):
    """Counts of words, scaled to a length of 1. One story is empty."""
    rng = np.random.default_rng(0)
    topics = np.exp(0.5 * rng.normal(size=(classes, words))) / np.arange(1, words + 1)
    y = rng.choice(classes, rows, p=(shares := 0.5 ** np.arange(classes)) / shares.sum())
    X = rng.multinomial(30, (topics / topics.sum(1, keepdims=True))[y])
    X = X / np.linalg.norm(X, axis=1, keepdims=True)
    X[7] = 0.0
    return X, y


def objective(coefs, intercept, X, y, loss, alpha=1e-4, weights=None):
    losses = naive.LOSSES[loss.replace("log_loss", "logistic")][0](X @ coefs + intercept, y)
    return np.average(losses, weights=weights) + alpha / 2 * coefs @ coefs


def least_objective(X, y, loss, alpha=1e-4, weights=None):
    total = len(y) if weights is None else weights.sum()
    best = svm.SVC(kernel="linear", C=1 / (alpha * total), tol=1e-8)
    if loss == "log_loss":
        best = linear_model.LogisticRegression(alpha=alpha * total, solver="newton-cg", tol=1e-10)
    best.fit(X, y, sample_weight=weights)
    return objective(best.coef_[0], best.intercept_[0], X, y, loss, alpha, weights)


@pytest.mark.parametrize(("loss", "excess"), [("log_loss", 1e-6), ("hinge", 5e-3)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_each_class_reaches_its_optimum(stored, loss, excess, is_weighted):
    X, y = stories(3)
    weights = np.arange(len(y)) % 4 * 7.0 if is_weighted else None
    model = SGDClassifier(loss, alpha=1e-4, random_state=0)
    model.fit(stored(X), y, sample_weight=weights)
    assert (model.stop_reason_, len(model.loss_curve_)) == ("small_gradient", model.n_iter_)
    assert 5 < model.n_iter_ < 40
    for k, fitted in enumerate(zip(model.coef_, model.intercept_, strict=True)):
        given = X, 1.0 * (y == k), loss, 1e-4, weights
        assert objective(*fitted, *given) < (1 + excess) * least_objective(*given)


@pytest.mark.parametrize("loss", LOSSES[2:])
def test_squared_hinges_reach_their_optimum(stored, loss):
    X, y = stories()
    y[::9] = 1 - y[::9]
    X, y = np.r_[X, 3 * X[:1]], np.r_[y, 1 - y[0]]  # far enough on the wrong side to part the two

    def at(theta):
        slopes = naive.LOSSES[loss][1](X @ theta[1:] + theta[0], y) / len(y)
        gradient = np.r_[slopes.sum(), slopes @ X + 1e-4 * theta[1:]]
        return objective(theta[1:], theta[0], X, y, loss), gradient

    best = optimize.minimize(at, np.zeros(1501), jac=True, method="L-BFGS-B", tol=1e-14)
    model = SGDClassifier(loss, random_state=0).fit(stored(X), y)
    assert model.n_iter_ > 5
    assert at(np.r_[model.intercept_, model.coef_[0]])[0] < (1 + 1e-5) * best.fun


def test_without_an_intercept(stored):
    X, y = stories()
    best = linear_model.LogisticRegression(alpha=0.4, fit_intercept=False, tol=1e-10).fit(X, y)
    model = SGDClassifier(alpha=1e-3, fit_intercept=False, random_state=0).fit(stored(X), y)
    assert_allclose(model.coef_, best.coef_, atol=1e-3)
    assert model.intercept_ == 0


@pytest.mark.parametrize("loss", ["log_loss", "hinge"])
@pytest.mark.parametrize(("unit", "alpha"), [(1e-4, 1e-4), (1.0, 1000.0)])
def test_the_intercept_is_fitted_under_a_crushing_penalty(loss, unit, alpha):
    X, y = stories()
    model = SGDClassifier(loss, alpha=alpha, random_state=0).fit(unit * X, y)
    given = unit * X, y, loss, alpha
    assert objective(model.coef_[0], model.intercept_[0], *given) < 1.005 * least_objective(*given)


@pytest.mark.parametrize("loss", LOSSES)
def test_sparse_gives_the_dense_answer(loss):
    X, y = stories(3)
    X[:, 0] += 1e6
    X[:, 1] = 20240101.0
    fits = [SGDClassifier(loss, random_state=0).fit(form, y) for form in (X, sparse.csr_array(X))]
    assert_allclose(fits[0].coef_, fits[1].coef_, atol=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_threads_and_short_calls_change_no_bit(monkeypatch, both_backends, force_threads, loss):
    (X, y), outcomes = stories(5), set()
    for backend in both_backends:
        for threads, call_cost in (1, 1e10), (3, 1e6):
            force_threads(threads)
            monkeypatch.setattr(_dual, "CALL_COST", call_cost)
            with config_context(backend=backend):
                model = SGDClassifier(loss, random_state=0).fit(sparse.csr_array(X), y)
            outcomes.add(model.coef_.tobytes())
    assert len(outcomes) == 1


@pytest.mark.parametrize(("loss", "excess"), [("log_loss", 1e-6), ("hinge", 0.02)])
def test_a_column_in_other_units_among_the_words(loss, excess):
    """It would make every row look like every other, so descent must take over."""
    X, y = stories()
    X[:, -1] = np.random.default_rng(0).normal(0, 30, len(y))
    model = SGDClassifier(loss, random_state=0).fit(sparse.csr_array(X), y)
    found = objective(model.coef_[0], model.intercept_[0], X, y, loss)
    assert found < (1 + excess) * least_objective(X, y, loss)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("alpha", "least"), [(1e-300, 0.99), (1e-10, 0.99), (1e6, 0.6)])
def test_any_strength_of_penalty(loss, alpha, least):
    X, y = stories()
    model = SGDClassifier(loss, alpha=alpha, random_state=0).fit(sparse.csr_array(X), y)
    assert model.score(X, y) > least


def test_a_callback_sees_each_epoch_and_may_stop():
    (X, y), scores = stories(), []

    def callback(model, epoch):
        scores.append(model.score(X, y))
        return epoch.number == 3

    model = SGDClassifier(callback=callback, random_state=0).fit(X, y)
    assert (model.stop_reason_, model.n_iter_) == ("callback", 3)
    assert scores[-1] == model.score(X, y) > 0.9
    assert model.set_params(callback=None).partial_fit(X, y).score(X, y) > 0.9
