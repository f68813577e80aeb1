"""Each layer against finite differences, against ONNX Runtime, and against itself."""

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from downslope import config_context, load, save, to_onnx


def unequal(model, X, y):
    """Cut the sequences short, if they are sequences."""
    if X.ndim != 3 and X.dtype != int:
        return X, y
    lengths = 19 - 7 * np.arange(len(X)) % 17
    cut = [sequence[:n] for sequence, n in zip(X, lengths, strict=True)]
    return cut, [each[:n] for each, n in zip(y, lengths, strict=True)] if y.ndim == 3 else y


def test_the_gradient(backend, case):
    model, (X, y) = case[0], unequal(*case)
    rng, weights = np.random.default_rng(1), model.get_weights()
    importance = rng.integers(3, size=len(X))
    gradient = model.loss_and_gradient(X, y, importance)[1]
    for name in gradient:
        values = weights[name]
        way = rng.normal(size=values.shape)
        above, below = (
            model.set_weights({name: values + step * way}).loss_and_gradient(X, y, importance)[0]
            for step in (1e-7, -1e-7)
        )
        model.set_weights(weights)
        assert_allclose(
            (gradient[name] * way).sum(), (above - below) / 2e-7, 1e-5, 1e-7, err_msg=name
        )


def test_onnx_runtime_agrees(backend, case):
    model, X, _ = case
    graph = to_onnx(model)
    onnx.checker.check_model(graph, full_check=True)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    found = session.run(None, {"X": X if X.dtype == int else X.astype("f4")})[0]
    assert_allclose(found, model.predict(X), atol=1e-4)


def test_company_changes_no_sample(backend, case):
    model, X = case[0], unequal(*case)[0]
    for sample, found in zip(X, model.predict(X), strict=True):
        assert_array_equal(model.predict(sample[None])[0], found)


def test_a_saved_model_is_whole(case, tmp_path):
    model, X, y = case
    save(model, tmp_path / "model")
    twin = load(tmp_path / "model")
    assert twin.get_params() == model.get_params()
    assert_array_equal(twin.partial_fit(X, y).predict(X), model.partial_fit(X, y).predict(X))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_back_ends_and_thread_counts(both_backends, force_threads, case, dtype):
    (X, y), outcomes = unequal(*case), set()
    for backend, threads in zip(both_backends * 2, (1, 2, 5, 1), strict=True):
        force_threads(threads)
        with config_context(backend=backend):
            model = clone(case[0]).set_params(dtype=dtype, max_iter=3, batch_size=13).fit(X, y)
            outcomes.add(np.vstack(model.predict(X)).tobytes())
    assert len(outcomes) == 1
