import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from downslope import MLPRegressor, NetworkRegressor

ROWS, COLUMNS, SCRATCH = 100_000, 100, 4e6


def peak_of(work):
    work()  # compiling takes memory too
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize(("order", "copies"), [("C", 0), ("F", 1)])
@pytest.mark.parametrize("batch", [128, "full"])
def test_a_fit_needs_one_float32_copy_at_most_and_prediction_none(backend, order, copies, batch):
    X = np.asarray(np.random.default_rng(0).normal(size=(ROWS, COLUMNS)), order=order)
    model = MLPRegressor(hidden_layer_sizes=32, batch_size=batch, max_iter=1, tol=None)
    per_row = 64  # targets, their order and the holdout
    assert peak_of(lambda: model.fit(X, X[:, 0])) < copies * 4 * X.size + per_row * ROWS + SCRATCH
    assert peak_of(lambda: model.predict(X)) < 8 * ROWS + SCRATCH


@pytest.mark.parametrize("kind", [MLPRegressor, NetworkRegressor])
def test_sparse_rows_are_never_all_made_dense(kind):
    X = sparse.random_array((20_000, 2000), density=0.002, format="csr", rng=0)
    model, dense_bytes = kind(max_iter=1, tol=None), 4 * X.shape[0] * X.shape[1]
    assert peak_of(lambda: model.fit(X, X.sum(1)).predict(X)) < dense_bytes / 5
