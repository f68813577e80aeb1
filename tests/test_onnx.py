import numpy as np
import onnx
import onnxruntime
import pytest
from models import SMOOTH, TREES, make, quick
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.datasets import load_diabetes, load_wine
from sklearn.tree import DecisionTreeRegressor

from downslope import (
    BayesianLogisticRegression,
    GaussianNB,
    LinearRegression,
    MLPClassifier,
    MLPRegressor,
    SGDClassifier,
    to_onnx,
)

WITHOUT_GRAPHS = BayesianLogisticRegression, GaussianNB
WINE, CULTIVARS = load_wine(return_X_y=True)


def with_unix_times(X):
    """The first column becomes a time, on which the target then depends."""
    X = X.copy()
    X[:, 0] = 1.7e9 + 3000 * (X[:, 0] - X[:, 0].mean()) / X[:, 0].std()
    return X.astype(np.float32)


def assert_agrees(model, X):
    graph = to_onnx(model)
    onnx.checker.check_model(graph, full_check=True)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    found = session.run(None, {"X": X})
    assert len(session.run(None, {"X": X[:1]})[0]) == 1
    expected = model.predict(X)
    assert found[0].shape == expected.shape
    if not is_classifier(model):
        assert_allclose(found[0], expected, atol=1e-5 * expected.std(), rtol=1e-5)
        return
    assert_array_equal(found[0], expected)
    detail = getattr(model, "predict_proba", None) or model.decision_function
    assert_allclose(found[1], detail(X).reshape(len(X), -1), atol=1e-5)


@pytest.mark.parametrize("kind", [kind for kind in SMOOTH + TREES if kind not in WITHOUT_GRAPHS])
def test_real_data_with_a_large_offset(kind):
    if not is_classifier(kind()):
        X, y = load_diabetes(return_X_y=True, scaled=False)
        assert_agrees(make(kind).fit(with_unix_times(X), y), with_unix_times(X))
        return
    X = with_unix_times(WINE)
    for y in CULTIVARS, CULTIVARS == 0, np.array(["a", "é", "c"])[CULTIVARS], 2.0 * CULTIVARS:
        assert_agrees(quick(kind).fit(X, y), X)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("activation", ["identity", "relu", "logistic", "hard_sigmoid", "tanh"])
def test_every_activation(activation, dtype):
    X, options = with_unix_times(WINE), {"hidden_layer_sizes": (7, 5), "dtype": dtype}
    model = quick(MLPRegressor, activation=activation, loss="poisson", **options)
    assert_agrees(model.fit(X, WINE[:, 1:3]), X)


def test_other_outputs():
    X = with_unix_times(WINE)
    assert_agrees(quick(MLPClassifier).fit(X, WINE[:, :2] > [13, 2]), X)
    assert_agrees(quick(MLPClassifier, hidden_layer_sizes=()).fit(X, 0 * CULTIVARS), X)
    assert_agrees(LinearRegression().fit(X, WINE[:, :1]), X)
    for y in CULTIVARS, CULTIVARS > 0:
        assert_agrees(quick(SGDClassifier, loss="hinge").fit(X, y), X)
        assert_agrees(quick(SGDClassifier, loss="modified_huber").fit(X, y), X)


def test_what_cannot_be_exported_is_named():
    with pytest.raises(TypeError, match="DecisionTreeRegressor"):
        to_onnx(DecisionTreeRegressor().fit(WINE, CULTIVARS))
    with pytest.raises(ValueError, match="not fitted"):
        to_onnx(MLPRegressor())
    with pytest.raises(ValueError, match="numbers or text"):
        to_onnx(quick(SGDClassifier).fit(WINE, CULTIVARS.astype("datetime64[D]")))
