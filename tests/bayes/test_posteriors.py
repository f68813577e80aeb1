import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, log_expit, softmax
from sklearn import linear_model
from sklearn.datasets import load_diabetes, make_regression
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

from downslope import BayesianLogisticRegression, BayesianRidge

pytestmark = pytest.mark.usefixtures("backend")
PROBLEMS = load_diabetes(return_X_y=True), make_regression(300, 40, noise=30, random_state=0)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("X", "y"), PROBLEMS)
def test_ridge_agrees_with_scikit_learn(X, y, intercept):
    options = {"fit_intercept": intercept, "tol": 1e-10, "compute_score": True}
    options |= dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    weights = 1 + np.arange(len(y)) % 3
    ours, theirs = (
        kind(**options).fit(X, y, weights) for kind in (BayesianRidge, linear_model.BayesianRidge)
    )
    for name in "coef_", "intercept_", "alpha_", "lambda_", "sigma_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-6, err_msg=name)
    assert_allclose(ours.scores_[-1], theirs.scores_[-1])
    own_noise = intercept / (
        weights.sum() * ours.alpha_
    )  # of the intercept, which theirs leaves out
    assert_allclose(ours.predict(X, True)[1] ** 2 - own_noise, theirs.predict(X, True)[1] ** 2)


def test_ridge_on_few_rows_is_the_textbook_posterior():
    X, y = make_regression(60, 300, noise=30, random_state=0)
    model, centred = BayesianRidge().fit(X, y), X - X.mean(0)
    sigma = np.linalg.inv(model.alpha_ * centred.T @ centred + model.lambda_ * np.eye(300))
    assert_allclose(model.sigma_, sigma, atol=1e-6 * sigma.max())
    assert_allclose(model.coef_, model.alpha_ * sigma @ centred.T @ y, atol=1e-4)


def test_rare_words_are_not_inflated():
    rng = np.random.default_rng(0)
    X = 1.0 * rng.poisson(4 / np.arange(1, 151), (2300, 150))
    y = rng.random(2300) < expit((X - X.mean(0)) @ rng.normal(size=150))
    losses = []
    for table in sparse.csr_array(X), X / X[:300].std(0):  # the second hides the common unit
        model = BayesianLogisticRegression().fit(table[:300], y[:300])
        losses.append(log_loss(y[300:], model.predict_proba(table[300:])))
    assert losses[0] < 0.9 * losses[1]


@pytest.mark.parametrize("units", [[1, 1e-3, 30], [1e-9, 1, 1e9]])
def test_mixed_units_and_offsets(units):
    Z = np.random.default_rng(0).normal(size=(300, 4))
    X, y = (Z[:, :3] + 1e6) * units, 1e-7 * (Z @ [1, 2, 3, 0.5])
    model = BayesianRidge().fit(X, y)
    assert_allclose(model.coef_ * units, [1e-7, 2e-7, 3e-7], rtol=0.06)
    assert_allclose(model.predict(X, return_std=True)[1], 0.5e-7, rtol=0.1)


def test_ridge_intervals_cover_nine_tenths():
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        X, w = rng.normal(size=(160, 10)), rng.normal(size=10)
        y = 5 + X @ w + rng.normal(0, 2, 160)
        model = BayesianRidge().fit(X[:100], y[:100])
        (low, high), (means, spreads) = model.credible_intervals().T, model.predict(X[100:], True)
        covered.append(
            [np.mean((low < w) & (w < high)), np.mean(abs(y[100:] - means) < 1.645 * spreads)]
        )
    assert_allclose(np.mean(covered, 0), 0.9, atol=0.02)


def test_logistic_intervals_cover_nine_tenths():
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        X, w = rng.normal(size=(500, 10)), rng.normal(0, 0.6, 10)
        model = BayesianLogisticRegression().fit(X, rng.random(500) < expit(X @ w + 0.3))
        low, high = model.credible_intervals()[0].T
        covered.append((low < w) & (w < high))
    assert_allclose(np.mean(covered), 0.9, atol=0.02)


def test_laplace_agrees_with_numerical_integration():
    rng = np.random.default_rng(0)
    x = rng.normal(1, 2, 400)
    y = rng.random(400) < expit(0.5 * x - 0.5)
    model = BayesianLogisticRegression(prior_precision=3).fit(x[:, None], y)
    b, w = (
        axis.ravel() for axis in np.meshgrid(np.linspace(-1.5, 0.5, 120), np.linspace(0, 1, 120))
    )
    mass = softmax(log_expit((b[:, None] + w[:, None] * x) * (2 * y - 1)).sum(1) - 3 * w**2 / 2)
    assert_allclose([model.intercept_[0], model.coef_[0, 0]], [mass @ b, mass @ w], atol=0.01)
    coefs, intercepts = model.sample_posterior(200_000, random_state=0)
    assert_allclose(
        np.cov(intercepts.ravel(), coefs.ravel()), np.cov(b, w, aweights=mass, ddof=0), rtol=0.04
    )
    assert_allclose(model.sigma_, coefs.var(), rtol=0.02)
    far = np.array([-6.0, 0, 3, 8])
    assert_allclose(
        model.predict_proba(far[:, None])[:, 1],
        mass @ expit(b[:, None] + w[:, None] * far),
        atol=0.005,
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_far_from_the_data_it_is_less_sure(classes):
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = BayesianLogisticRegression().fit(
        X, np.digitize(X[:, 0], [0, -0.8][: classes - 1][::-1])
    )
    rows = np.array([[0.7, 0], [0.7, 300]])
    near, far = model.predict_proba(rows).max(1)
    assert near > 0.95 > far
    coefs, intercepts = model.sample_posterior(5000, random_state=0)
    scores = coefs @ rows[0] + intercepts
    drawn = softmax(scores, 1).mean(0).max() if classes > 2 else expit(scores).mean()
    assert_allclose(near, drawn, atol=0.04)


def test_nothing_but_zeros():
    X = np.random.default_rng(0).normal(size=(90, 2))
    assert BayesianRidge(fit_intercept=False).fit(X, np.zeros(90)).predict(X, True)[1].max() < 0.01
    model = BayesianLogisticRegression(fit_intercept=False).fit(0 * X, np.arange(90) % 3)
    assert_allclose(model.predict_proba(X), 1 / 3)


def test_a_problem_beyond_float64_is_given_up_soon():
    rng = np.random.default_rng(1)
    tables = rng.normal(size=(6, 24, 3)) * 10.0 ** rng.integers(-30, 30, (6, 24, 3))
    y, weights = np.arange(24) % 3, 10.0 ** rng.integers(-12, 13, 24)
    with pytest.warns(ConvergenceWarning, match="wild weights"):  # rounding decides which fail
        models = [BayesianLogisticRegression().fit(X, y, weights) for X in tables]
    assert max(model.n_iter_ for model in models) < 100


def test_a_weak_signal_settles_in_a_few_updates():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 100))
    y = X @ rng.normal(size=100) + 15 * rng.normal(size=150) > 0
    model = BayesianLogisticRegression().fit(X, y)
    exact = BayesianLogisticRegression(tol=1e-8).fit(X, y)
    assert model.n_iter_ < 10
    assert_allclose(model.lambda_, exact.lambda_, 0.01)
