import re
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse

from downslope import LinearRegression, LogisticRegression, Ridge, SGDRegressor

DEGREES = {"Norris": 1, "Pontius": 2, "NoInt1": 1, "NoInt2": 1, "Longley": 1, "Filip": 10}
DEGREES |= {f"Wampler{number}": 5 for number in range(1, 6)}


def by_svd(X, y, alpha=0.0, weights=None, intercept=True):
    """Ridge is least squares with sqrt(alpha) I stacked under the weighted, centred data."""
    weights = np.ones(len(X)) if weights is None else weights
    centre, mean = (np.average(part, 0, weights) * intercept for part in (X, y))
    A = np.vstack([(X - centre) * np.sqrt(weights)[:, None], alpha**0.5 * np.eye(X.shape[1])])
    b = np.concatenate([((y - mean).T * np.sqrt(weights)).T, np.zeros(X.shape[1:] + y.shape[1:])])
    coefs = np.linalg.lstsq(A, b, rcond=1e-11)[0]
    return coefs.T, mean - centre @ coefs


@pytest.mark.parametrize("name", DEGREES)
def test_nist(data_folder, stored, name):
    text = (data_folder / f"nist/{name}.dat").read_text()
    certified = np.array(re.findall(r"^\s+B\d+\s+(\S+)", text, re.MULTILINE), float)
    table, intercept = np.loadtxt(text.splitlines()[60:]), "NoInt" not in name
    X = table[:, 1:] ** np.arange(1, DEGREES[name] + 1)
    model = LinearRegression(fit_intercept=intercept).fit(stored(X), table[:, 0])
    found = np.r_[model.intercept_, model.coef_][1 - intercept :]
    assert_allclose(found, certified, rtol=1e-7 if name == "Filip" else 1e-9)


@pytest.mark.parametrize("alpha", [0.0, 4.0])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("rows", "columns", "density"),
    [
        (7, 1, 1),
        (101, 17, 1),
        (3000, 131, 0.5),
        (15, 30, 1),
        (40, 333, 1),
        (900, 410, 0.02),
        (90, 410, 0.05),
    ],
)
def test_matches_the_svd(stored, rows, columns, density, intercept, alpha):
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, (rows, columns)) * (rng.random((rows, columns)) < density)
    X *= rng.uniform(0.5, 4, columns)
    y, weights = rng.normal(3, 1, (rows, 3)), rng.integers(4, size=rows) * 1.5
    model = Ridge(alpha, fit_intercept=intercept).fit(stored(X), y, weights)
    coefs, intercepts = by_svd(X, y, alpha, weights, intercept)
    assert_allclose(model.coef_, coefs, atol=1e-7)  # iterations stop at a relative 1e-12
    assert_allclose(model.predict(stored(X)), X @ coefs.T + intercepts, atol=1e-7)


@pytest.mark.parametrize(("rows", "columns", "density"), [(101, 17, 1), (2000, 400, 0.02)])
def test_far_from_the_origin(stored, rows, columns, density):
    rng = np.random.default_rng(0)
    X = rng.integers(100, size=(rows, columns)) * (rng.random((rows, columns)) < density)
    y, offsets = rng.normal(size=rows), 1.7e9 * (np.arange(columns) < 3)
    assert_allclose(Ridge().fit(stored(X + offsets), y).coef_, by_svd(X, y, 1)[0], atol=1e-9)


def test_a_small_column_is_not_a_redundant_one(stored):
    X, a = np.array([[0, 0], [1e7, 0], [0, 1], [1e7, 1]]), np.arange(4.0)
    assert_allclose(LinearRegression().fit(stored(X), [1, 2, 6, 7]).coef_, [1e-7, 5], rtol=1e-8)
    model = LinearRegression().fit(stored(np.c_[a, a, np.full(4, 7.0)]), 4 * a + 1)
    assert_allclose(model.coef_, [2, 2, 0], atol=1e-8)
    assert model.rank_ == 1


def test_each_redundancy_gets_its_own_shortest_answer(stored):
    a, b, c = np.random.default_rng(0).normal(size=(3, 500))
    X = np.c_[a, 2 * a, 1e-12 * b, 1e-12 * b, 1e9 * c, a + 273.15]
    model = LinearRegression().fit(stored(X), 6 * a + b + c)
    assert_allclose(model.coef_, [1, 2, 5e11, 5e11, 1e-9, 1], rtol=1e-8)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_column_whose_square_float64_cannot_hold(stored, scale):
    X = np.random.default_rng(0).normal(size=(50, 2))
    model = LinearRegression().fit(stored(X * [scale, 1]), X @ [2, 3])
    assert_allclose(model.coef_, [2 / scale, 3])


def test_float32_with_a_large_offset():
    i = np.arange(100_000)
    X, y = np.c_[1e6 + i % 8, i // 8 % 2], 2 * (i % 8) + 3 * (i // 8 % 2)
    assert_allclose(LinearRegression().fit(X.astype("f4"), y.astype("f4")).coef_, [2, 3])


@pytest.mark.parametrize(("rows", "columns", "density"), [(60, 9, 1), (900, 300, 0.02)])
def test_positive(stored, rows, columns, density):
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, (rows, columns)) * (rng.random((rows, columns)) < density)
    y = X @ rng.normal(size=columns) + rng.normal(size=rows)
    A = np.vstack([X - X.mean(0), 2 * np.eye(columns)])
    expected = optimize.nnls(A, np.r_[y - y.mean(), np.zeros(columns)])[0]
    model = Ridge(4.0, positive=True).fit(stored(X), y)
    assert_allclose(model.coef_, expected, atol=1e-6)
    assert_allclose(model.predict(X).mean(), y.mean())


def test_an_alpha_for_each_target():
    X, y = np.split(np.random.default_rng(0).normal(size=(30, 7)), [4], axis=1)
    expected = [by_svd(X, target, alpha)[0] for target, alpha in zip(y.T, [9, 0, 9], strict=True)]
    assert_allclose(Ridge([9, 0, 9]).fit(X, y).coef_, expected)
    with pytest.raises(ValueError, match="one for each of the 3 targets"):
        Ridge([1, 2]).fit(X, y)


@pytest.mark.parametrize("kind", [LinearRegression, LogisticRegression, SGDRegressor])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_no_copy_is_made_and_nothing_becomes_dense(kind, is_sparse):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40_000, 120))
    if is_sparse:  # 6 GB if it were dense
        X = sparse.random_array((40_000, 20_000), density=0.002, format="csr", rng=rng)
    y = X @ rng.normal(size=X.shape[1]) + rng.normal(size=40_000) > 0
    kind().fit(X, y)  # compiling takes memory too
    tracemalloc.start()
    kind().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (30e6 if is_sparse else X.nbytes / 3)


def test_many_rows_of_one_hot_columns_get_the_shortest_coefficients():
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(k)[(k ** rng.random(3000)).astype(int)] for k in (500, 90, 7)])
    y = X @ rng.normal(size=597) + rng.normal(size=3000)
    model = LinearRegression().fit(sparse.csr_array(X), y)
    assert model.rank_ is None
    assert_allclose(model.coef_, by_svd(X, y)[0], atol=1e-6)


def test_counts_of_words_need_few_iterations(monkeypatch):
    monkeypatch.setattr("downslope.linear_model._by_rows.MOST_ROWS", 0)
    rng, X = np.random.default_rng(0), np.zeros((300, 6000))
    np.add.at(X, (np.arange(300)[:, None], (6000 ** rng.random((300, 400))).astype(int)), 1)
    y, centred = rng.normal(size=300), X - X.mean(0)
    model = Ridge().fit(sparse.csr_array(X), y)
    best = centred.T @ np.linalg.solve(centred @ centred.T + np.eye(300), y - y.mean())
    assert_allclose(model.coef_, best, atol=1e-10)
    assert 1 < model.n_iter_ < 400


def test_sparse_columns_in_many_units_need_few_iterations():
    rng = np.random.default_rng(0)
    X = sparse.random_array((12_000, 6000), density=0.001, rng=rng) * np.exp(rng.normal(0, 2, 6000))
    assert Ridge(1e-3).fit(X, rng.normal(size=12_000)).n_iter_ < 250


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["words", "rare words", "common words", "offset"])
def test_wide_sparse_rows_that_converge_slowly_are_solved_outright(kind, intercept):
    rng = np.random.default_rng(0)
    shares = {"rare words": 0.02, "common words": 0.5}.get(kind, 3 / np.arange(1, 401))
    X = (rng.random((200, 400)) < shares) * rng.exponential(size=(200, 400))
    X *= np.exp(rng.normal(size=(200, 1)))
    X[:, 7] += 30 * (kind == "offset")
    y, weights = rng.normal(size=(200, 2)), rng.integers(0, 9, 200)
    model = Ridge(0.1, fit_intercept=intercept).fit(sparse.csr_array(X), y, weights)
    coefs, intercepts = by_svd(X, y, 0.1, weights, intercept)
    assert model.stop_reason_ == "solved"
    assert_allclose(model.coef_, coefs, atol=1e-9)
    assert_allclose(model.intercept_, intercepts, atol=1e-8)
