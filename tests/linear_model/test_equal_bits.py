import numpy as np
import pytest
from scipy import sparse

from downslope import LogisticRegression, Ridge, SGDClassifier, config_context

MODELS = [
    (Ridge(0), 9000, 130, 2),
    (Ridge(0), 500, 210, 2),
    (LogisticRegression(), 9000, 70, 2),
    (LogisticRegression(l1_ratio=0.5), 3000, 9, 11),
    (SGDClassifier(penalty="elasticnet", max_iter=3, tol=None, random_state=0), 900, 21, 4),
    (SGDClassifier(batch_size="full", max_iter=9, tol=None), 9000, 21, 4),
]


@pytest.fixture(autouse=True)
def on_both_backends():
    """This test makes its own rounds of them."""


@pytest.mark.parametrize(("model", "rows", "columns", "classes"), MODELS)
def test_back_ends_and_thread_counts(
    both_backends, force_threads, stored, model, rows, columns, classes
):
    rng = np.random.default_rng(0)
    X, y = rng.normal(1, 3, (rows, columns)), rng.integers(classes, size=rows)
    X[:, 1] = X[:, 0] + 1e-3 * X[:, 1]  # so that least squares is refined
    weights, outcomes = rng.random(rows), set()
    for backend in both_backends:
        for threads in 1, 2, 5:
            force_threads(threads)
            with config_context(backend=backend):
                model.fit(stored(X), y, sample_weight=weights)
                predictions = getattr(model, "predict_proba", model.predict)(stored(X))
            outcomes.add(model.coef_.tobytes() + predictions.tobytes())
    assert len(outcomes) == 1


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("rows", "columns"), [(3, 2), (9, 8), (2500, 13), (1030, 37)])
def test_either_layout(backend, force_threads, rows, columns, dtype):
    rng = np.random.default_rng(0)
    X, y = rng.normal(1, 3, (rows, columns)).astype(dtype), np.arange(rows) % 2
    force_threads(3)
    for predict in Ridge().fit(X, y).predict, LogisticRegression().fit(X, y).predict_proba:
        by_column = np.asfortranarray(X)
        assert np.array_equal(predict(by_column), predict(X))
        by_column[-1, -1] = np.nan
        with pytest.raises(ValueError, match="NaN"):
            predict(by_column)


@pytest.mark.parametrize("rows", [1, 5])
def test_a_few_rows_of_very_many_columns(backend, rows):
    X = sparse.random_array((300, 5000), density=0.004, rng=0, format="csr")
    model = LogisticRegression().fit(X, np.arange(300) % 3)
    assert np.array_equal(model.predict_proba(X[:rows]), model.predict_proba(X)[:rows])
