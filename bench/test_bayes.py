"""Default fits of the Bayesian models, beside scikit-learn's of the same name."""

import numpy as np
import pytest
from sklearn import linear_model, naive_bayes

import downslope

PEERS = {
    "BayesianRidge": linear_model.BayesianRidge,
    "GaussianNB": naive_bayes.GaussianNB,
    "MultinomialNB": naive_bayes.MultinomialNB,
}


@pytest.mark.parametrize("contender", ["Numba", "Cython", "scikit-learn"])
@pytest.mark.parametrize(("rows", "columns"), [(500, 10), (200_000, 50)])
@pytest.mark.parametrize("name", PEERS)
def test_fit_bayes(measure, name, rows, columns, contender):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=rows)
    X = 1.0 * rng.poisson(rng.uniform(1, 9, (3, columns))[y])
    kind = PEERS[name] if contender == "scikit-learn" else getattr(downslope, name)
    model = measure(lambda: kind().fit(X, y), rows)
    assert model.score(X, y) > PEERS[name]().fit(X, y).score(X, y) - 0.005
