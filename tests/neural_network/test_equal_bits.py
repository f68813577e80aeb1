import copy

import numpy as np
import pytest
from scipy import sparse

from downslope import MLPClassifier, MLPRegressor, config_context
from downslope._data.rows import Rows

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

MODELS = [
    (MLPRegressor, 90, {"hidden_layer_sizes": (9, 5), "batch_size": 1, "activation": "tanh"}),
    (MLPRegressor, 700, {"hidden_layer_sizes": (70,), "batch_size": 17, "loss": "poisson"}),
    (MLPRegressor, 3000, {"hidden_layer_sizes": (33,), "batch_size": "full", "solver": "sgd"}),
    (MLPRegressor, 2500, {"hidden_layer_sizes": (300, 130), "batch_size": 1200, "loss": "huber"}),
    (MLPClassifier, 900, {"hidden_layer_sizes": (50, 21), "dropout": 0.2, "activation": "sigmoid"}),
    (MLPClassifier, 331, {"hidden_layer_sizes": (61, 77), "batch_size": 55}),
    (MLPClassifier, 1500, {"hidden_layer_sizes": (200, 190), "batch_size": 650}),
    (MLPClassifier, 900, {"hidden_layer_sizes": (200, 190), "dropout": 0.1}),
    (MLPClassifier, 500, {"hidden_layer_sizes": (530, 70), "batch_size": 450}),
]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("kind", "rows", "options"), MODELS)
def test_back_ends_and_thread_counts(both_backends, force_threads, kind, rows, options, dtype):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(5, 3, (rows, 67)), rng.integers(5, size=rows), rng.random(rows)
    outcomes = set()
    for backend in both_backends:
        for threads in 1, 2, 5:
            force_threads(threads)
            with config_context(backend=backend):
                model = kind(max_iter=3, random_state=0, dtype=dtype, **options).fit(X, y, weights)
                predictions = getattr(model, "predict_proba", model.predict)(X)
            parts = *model.coefs_, *model.intercepts_, predictions, np.array(model.loss_curve_)
            outcomes.add(b"".join(part.tobytes() for part in parts))
    assert len(outcomes) == 1


@pytest.mark.parametrize(
    ("offset", "unit"), [(0, 1), (3e6, 1), (1e12, 1), (5, 1e-11), (5, 1e11), (5, 1e-30), (5, 1e30)]
)
def test_float32_arithmetic_costs_a_column_no_digits(backend, offset, unit):
    rng = np.random.default_rng(0)
    X, y = unit * (offset + rng.normal(size=(300, 19))), rng.normal(size=300)
    X[:, 3] = 0.1
    model = MLPRegressor(max_iter=2, random_state=0).fit(X, y)
    exact = model._model.in_precision("float64").predict(Rows(X), model._link).ravel()
    assert np.abs(model.predict(X) - exact).max() < 2e-6
    singles = X.astype("f4")
    for form in singles.astype("f8"), np.asfortranarray(singles), sparse.csr_array(singles):
        assert np.array_equal(model.predict(form), model.predict(singles))


@pytest.mark.parametrize("classes", [2, 7])
def test_a_row_is_predicted_alike_alone_in_company_and_sparse(backend, classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 21)) * (rng.random((500, 21)) < 0.3)
    model = MLPClassifier(max_iter=2, random_state=0).fit(X, rng.integers(classes, size=500))
    together = model.predict_proba(X)
    assert np.array_equal(together, np.vstack([model.predict_proba(row[None]) for row in X]))
    assert np.array_equal(together, model.predict_proba(sparse.csr_array(X)))


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_threads_that_share_out_a_large_network_change_no_bit(backend, force_threads, activation):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 601)) * (rng.random((60, 601)) < 0.5)
    model = MLPClassifier((777, 99, 21), activation, max_iter=1, random_state=0)
    expected = model.fit(X, rng.integers(3, size=60)).predict_proba(X)
    for threads in 1, 2, 5:
        force_threads(threads)
        for rows in 1, 2, 7, 16:
            for form in np.asarray, np.asfortranarray, sparse.csr_array:
                assert np.array_equal(model.predict_proba(form(X[:rows])), expected[:rows])
        with pytest.raises(ValueError, match="infinity"):
            model.predict(np.where(np.arange(601) == 600, np.inf, X[:2]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (300, {"activation": "tanh", "dropout": 0.1}),
        (1700, {"hidden_layer_sizes": (21,), "batch_size": 7}),
        (1700, {"hidden_layer_sizes": (330, 9)}),
    ],
)
def test_skipping_zeros_changes_no_bit(backend, force_threads, columns, options, dtype):
    rng = np.random.default_rng(0)
    X, y = np.zeros((500, columns)), rng.integers(3, size=500)
    X[np.arange(1, 500)[:, None], (columns ** rng.random((499, 9))).astype(int)] = 2.0
    X[:, 0] = 1e6 + rng.integers(9, size=500)
    model = MLPClassifier(max_iter=2, random_state=0, dtype=dtype, warm_start=True, **options)
    model.fit(X, y)  # so that both forms start from the same statistics
    expected = copy.deepcopy(model).fit(X, y).predict_proba(X)
    for threads in 1, 2, 5:
        force_threads(threads)
        trained = copy.deepcopy(model).fit(sparse.csr_array(X), y)
        assert trained._model.table(Rows(sparse.csr_array(X))).centred is not None
        assert np.array_equal(trained.predict_proba(sparse.csr_array(X)), expected)
