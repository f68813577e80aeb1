"""Linear models on 200,000 standardised rows of 50 columns."""

import functools

import naive
import numpy as np
import pytest
from sklearn import linear_model

import downslope

ROWS, COLUMNS, ALPHA, BATCH = 200_000, 50, 1e-4, 32
CONTENDERS = ["naive NumPy", "Numba", "Cython", "scikit-learn"]

pytestmark = [
    pytest.mark.parametrize("contender", CONTENDERS),
    pytest.mark.parametrize("loss", ["squared_error", "logistic"]),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


class Problem:
    def __init__(self, loss):
        rng = np.random.default_rng(0)
        self.loss, self.X = loss, rng.normal(size=(ROWS, COLUMNS))
        self.X[:, 1:] += self.X[:, :-1] / 2  # neighbouring columns are correlated
        self.X = (self.X - self.X.mean(0)) / self.X.std(0)
        self.y = self.X @ rng.normal(size=COLUMNS) / 4 + rng.logistic(size=ROWS)
        if loss == "logistic":
            self.y = 1.0 * (self.y > 0)
        self.optimum = self.objective(*self.fit(self.exact(linear_model)))

    def exact(self, library):
        if self.loss == "logistic":
            return library.LogisticRegression(alpha=ALPHA * ROWS)
        return library.Ridge(ALPHA * ROWS)

    def descent(self, library, **options):
        if self.loss == "logistic":
            return library.SGDClassifier("log_loss", random_state=0, **options)
        return library.SGDRegressor(random_state=0, **options)

    def fit(self, model):
        return model.fit(self.X, self.y).coef_.ravel(), model.intercept_

    def objective(self, w, b):
        return naive.LOSSES[self.loss][0](self.X @ w + b, self.y).mean() + ALPHA / 2 * w @ w

    def is_close(self, w, b):
        return self.objective(w, b) <= 1.01 * self.optimum

    def naive_descent(self, epochs):
        w, b, rng = np.zeros(COLUMNS), 0.0, np.random.default_rng(0)
        batches = np.concatenate([rng.permutation(ROWS) for _ in range(epochs)]).reshape(-1, BATCH)
        for rate, rows in zip(np.linspace(0.2, 0, len(batches)), batches, strict=True):
            X = self.X[rows]
            slopes = naive.LOSSES[self.loss][1](X @ w + b, self.y[rows])
            w, b = w - rate * (slopes @ X / BATCH + ALPHA * w), b - rate * slopes.mean()
        return w, b

    def naive_newton(self):
        X, theta = np.c_[self.X, np.ones(ROWS)], np.zeros(COLUMNS + 1)
        ridge = ALPHA * ROWS * np.r_[np.ones(COLUMNS), 0]
        for _ in range(5 if self.loss == "logistic" else 1):
            slopes = naive.LOSSES[self.loss][1](X @ theta, self.y)
            bends = (slopes + self.y) * (1 - slopes - self.y) if self.loss == "logistic" else 1
            theta -= np.linalg.solve(X.T * bends @ X + np.diag(ridge), slopes @ X + ridge * theta)
        return theta[:-1], theta[-1]


problem_for = functools.cache(Problem)


def library_of(contender):
    return linear_model if contender == "scikit-learn" else downslope


def test_descent_with_defaults(measure, contender, loss):
    problem = problem_for(loss)
    work = functools.partial(problem.fit, problem.descent(library_of(contender)))
    if contender == "naive NumPy":
        work = functools.partial(problem.naive_descent, 5)
    reached = measure(work, ROWS)
    assert problem.is_close(*reached) or contender == "scikit-learn"  # its rule may stop it short


def test_descent_to_within_one_percent(measure, contender, loss):
    """Each contender is told the fewest epochs that it needs."""
    problem = problem_for(loss)

    def work(epochs):
        if contender == "naive NumPy":
            return problem.naive_descent(epochs)
        return problem.fit(problem.descent(library_of(contender), max_iter=epochs, tol=None))

    epochs = next(count for count in range(1, 100) if problem.is_close(*work(count)))
    measure(lambda: work(epochs), ROWS)


def test_exact_fit(measure, contender, loss):
    problem = problem_for(loss)
    work = functools.partial(problem.fit, problem.exact(library_of(contender)))
    assert problem.is_close(
        *measure(problem.naive_newton if contender == "naive NumPy" else work, ROWS)
    )
