import naive
import numpy as np
import pytest

from downslope import MLPClassifier, MLPRegressor


class Problem:
    """Random rows, targets and parameters, and a network that starts from those parameters."""

    def __init__(self, widths, rows, loss="squared_error", **options):
        rng = np.random.default_rng(0)
        self.weights, self.biases = naive.random_parameters(widths, rng)
        self.X, shape = rng.normal(size=(rows, widths[0])), (rows, widths[-1])
        options = {
            "hidden_layer_sizes": widths[1:-1],
            "dtype": "float64",
            "standardize": False,
            "warm_start": True,
            "shuffle": False,
            "max_iter": 1,
            "alpha": 0,
            "tol": 0,
        } | options
        if loss == "softmax":
            self.y = rng.permutation(rows) % widths[-1]
            self.targets, self.model = np.eye(widths[-1])[self.y], MLPClassifier(**options)
        elif loss == "logistic":
            self.targets = rng.permutation(rows * widths[-1]).reshape(shape) % 2
            self.y, self.model = self.targets.squeeze(), MLPClassifier(**options)
        else:
            self.y = self.targets = rng.poisson(1.5, shape) + 0.0
            self.model = MLPRegressor(loss, huber_delta=0.7, **options)
        self.assign()

    def assign(self):
        self.model.coefs_ = [w.copy() for w in self.weights]
        self.model.intercepts_ = [b.copy() for b in self.biases]

    def fitted(self):
        """The network, fitted, and yet holding exactly the random parameters."""
        self.model.fit(self.X, self.y)
        self.assign()
        return self.model


@pytest.fixture
def problem(backend):
    return Problem
