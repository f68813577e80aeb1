"""Default fits and predictions of the Bayesian models, beside scikit-learn's of the same name."""

import numpy as np
import pytest
from sklearn import linear_model, naive_bayes

import downslope

PEERS = {
    "BayesianRidge": linear_model.BayesianRidge,
    "GaussianNB": naive_bayes.GaussianNB,
    "MultinomialNB": naive_bayes.MultinomialNB,
}


pytestmark = [
    pytest.mark.parametrize("contender", ["Numba", "Cython", "scikit-learn"]),
    pytest.mark.parametrize(("rows", "columns"), [(500, 10), (200_000, 50)]),
]


def counts(rows, columns):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=rows)
    return 1.0 * rng.poisson(rng.uniform(1, 9, (3, columns))[y]), y


def model_of(name, contender):
    return PEERS[name]() if contender == "scikit-learn" else getattr(downslope, name)()


@pytest.mark.parametrize("name", PEERS)
def test_fit_bayes(measure, name, rows, columns, contender):
    X, y = counts(rows, columns)
    model = measure(lambda: model_of(name, contender).fit(X, y), rows)
    assert model.score(X, y) > PEERS[name]().fit(X, y).score(X, y) - 0.005


@pytest.mark.parametrize("name", PEERS)
def test_predict_bayes(measure, name, rows, columns, contender):
    X, y = counts(rows, columns)
    model = model_of(name, contender).fit(X, y)
    found = measure(lambda: model.predict(X), rows)
    assert np.allclose(found, PEERS[name]().fit(X, y).predict(X), atol=1e-3)


def test_predict_spreads(measure, rows, columns, contender):
    X, y = counts(rows, columns)
    model = model_of("BayesianRidge", contender).fit(X, y)
    means, spreads = measure(lambda: model.predict(X, return_std=True), rows)
    assert spreads.mean() == pytest.approx((means - y).std(), rel=0.1)
