import copy
import subprocess
import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from downslope import NetworkClassifier, NetworkRegressor, load, save, to_onnx
from downslope import layers as nn

rng = np.random.default_rng(0)
SEQUENCES = [rng.normal(size=(n, 2)) for n in rng.integers(3, 12, 600)]
IMAGES, FEW = rng.normal(size=(8, 6, 6, 1)), {"max_iter": 1, "tol": None}


def test_sequences_of_any_length_in_their_own_units(backend):
    X, y = (
        [1.7e9 + 60 * each for each in SEQUENCES],
        [500 + 9 * each[:, 0].sum() for each in SEQUENCES],
    )
    model = NetworkRegressor([nn.GRU(12)], max_iter=60, random_state=0).fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > 0.98
    assert np.isfinite(model.predict([np.full((40, 2), 1.7e9)]))


def test_a_word_for_each_step(backend):
    """The word tells the token two steps before."""
    X, words = np.random.default_rng(0).integers(3, size=(500, 9)), np.array(["a", "b", "c"])
    y = words[np.c_[X[:, :2], X[:, :-2]]]
    layers = [nn.Embedding(3, 16), nn.PositionEmbedding(), nn.TransformerBlock(2, causal=True)]
    model = NetworkClassifier(layers, max_iter=80, random_state=0).fit(X[:400], y[:400])
    assert_array_equal(model.predict(X[400:]), y[400:])
    assert model.score([X[0, :4], X[1]], [y[0, :4], y[1]]) == 1
    assert_array_equal(model.predict_proba([X[0, :4]])[0], model.predict_proba(X[:1])[0, :4])
    labels, chances = onnxruntime.InferenceSession(to_onnx(model).SerializeToString()).run(
        None, {"X": X[:, :5]}
    )
    assert_array_equal(labels, y[:, :5])
    assert_allclose(chances, model.predict_proba(X[:, :5]), atol=1e-5)


@pytest.mark.parametrize("limit", [1e-3, None])
def test_a_step_follows_the_clipped_gradient(backend, limit):
    plain = {"solver": "sgd", "momentum": 0, "alpha": 0, "batch_size": "full", "dtype": "float64"}
    model = NetworkRegressor([nn.RNN(3)], learning_rate_init=0.5, max_grad_norm=limit, **plain)
    y = np.arange(600)
    before = model.partial_fit(SEQUENCES, y).get_weights()
    gradient = model.loss_and_gradient(SEQUENCES, y)[1]
    factor = (
        limit / np.sqrt(sum(np.square(each).sum() for each in gradient.values())) if limit else 1
    )
    for name, after in model.partial_fit(SEQUENCES, y).get_weights().items():
        assert_allclose(before[name] - after, 0.5 * factor * gradient[name], atol=1e-12)


def test_dropout_acts_only_in_training(backend):
    """Least squares on inputs that are half zeros and half doubled halves the slope."""
    x = np.random.default_rng(0).normal(size=(4000, 1))
    options = {"weight_decay": 0, "early_stopping": False, "tol": None, "random_state": 0}
    model = NetworkRegressor([nn.Dropout(0.5)], **options).fit(x, x[:, 0])
    assert_allclose(np.diff(model.predict([[0], [1]])), 0.5, atol=0.03)


@pytest.mark.parametrize("cell", [nn.GRU, nn.LSTM])
def test_a_memory_of_sixty_steps(cell):
    X = np.random.default_rng(0).normal(size=(800, 60, 1))
    model = NetworkClassifier([cell(16)], random_state=0).fit(X[:600], X[:600, 0, 0] > 0)
    assert model.score(X[600:], X[600:, 0, 0] > 0) > 0.93


def test_other_forms_of_sequences():
    def fitted(X):
        return NetworkRegressor([nn.RNN(3)], random_state=0, **FEW).fit(X, np.arange(8))

    columns = [each[:, :1] for each in SEQUENCES[:8]]
    flat = pd.Series([each.ravel().tolist() for each in columns])
    assert_array_equal(fitted(flat).predict(flat), fitted(columns).predict(columns))
    tables = [pd.DataFrame(each, columns=["a", "b"]) for each in SEQUENCES[:8]]
    with pytest.raises(ValueError, match="same order"):
        fitted(tables).predict([tables[0][["b", "a"]]])


def test_no_call_leaves_a_trace_in_the_next(force_threads):
    X = np.random.default_rng(0).normal(size=(90, 7, 3))
    layers = [nn.Dense(8, "relu"), nn.TransformerBlock(heads=2, hidden=9), nn.MeanPool()]
    model = NetworkRegressor(layers, max_iter=1, tol=None).fit(X, X[:, 0, 0])
    calls = [X[:1], X, X[:3], [X[0, :2], X[1]], X[:, :4], X[:1]]
    expected = [copy.deepcopy(model).predict(each) for each in calls]
    for threads, each, answers in zip([1, 1, 3, 1, 3, 1], calls, expected, strict=True):
        force_threads(threads)
        assert_array_equal(model.predict(each), answers)
        with pytest.raises(ValueError, match="NaN"):
            model.predict([part * np.nan for part in each])
        assert_array_equal(model.predict(each), answers)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_infinity_is_refused_where_a_relu_would_hide_it(backend, dtype):
    X = np.random.default_rng(0).normal(size=(50, 19))
    model = NetworkRegressor([nn.Dense(1, "relu")], max_iter=1, tol=None, dtype=dtype)
    before = model.fit(X, X[:, 0]).set_weights({"0.weights": np.ones((19, 1))}).predict(X)
    with pytest.raises(ValueError, match="infinity"):
        model.predict(np.where(X[7, 18] == X, -np.inf, X))
    if dtype == "float32":
        with pytest.raises(ValueError, match="overflows"):
            model.predict(sparse.csr_array(np.where(X[7, 18] == X, -1e300, X)))
    assert_array_equal(model.predict(X), before)


def test_rare_columns_stay_uncentred_through_saving_and_instalments(tmp_path):
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((2000, 256)) < 0.05)
    X[:, 0] = np.arange(2000) < 249  # the next rows leave too few rare columns
    model = NetworkRegressor(max_iter=5, tol=None, random_state=0).fit(X, X.sum(1))
    save(model.set_params(learning_rate_init=1e-12), tmp_path / "model")
    later = load(tmp_path / "model").partial_fit(X[:9], X[:9].sum(1))
    later.partial_fit(np.c_[np.full(9, 3.0), X[:9, 1:]], X[:9].sum(1))  # and these move a scale
    assert not later._scaling[0].is_near(model._scaling[0])
    assert np.abs(later.predict(X) - model.predict(X))[249:].max() < 0.5


def test_the_summary(capsys):
    layers = [nn.Conv2D(4, 3), nn.MaxPool2D(), nn.Flatten()]
    NetworkClassifier(layers, **FEW).fit(IMAGES, np.arange(8) % 3).summary()
    ends = [line.split(")  ")[-1].split()[-1] for line in capsys.readouterr().out.splitlines()[1:]]
    assert ends == ["40", "0", "0", "51", "91"]


@pytest.mark.parametrize(
    ("layers", "X", "cause"),
    [
        ([nn.Conv2D(4, 3), nn.Conv2D(2, 5)], IMAGES, r"Layer 1, Conv2D.*\(4, 4, 4\).*\(5, 5, 4\)"),
        ([nn.Flatten(), nn.GRU(3)], IMAGES, r"Layer 1, GRU.*\(36,\).*\(steps, features\)"),
        ([nn.Dense(2)], IMAGES, r"output layer.*\(6, 6, 2\).*Flatten"),
        ([nn.Residual([nn.Dense(2)])], IMAGES, r"Layer 0, Residual.*\(6, 6, 1\).*\(6, 6, 2\)"),
        (
            [nn.TransformerBlock(4)],
            IMAGES[..., 0],
            r"Layer 0, TransformerBlock.*\(6, 6\).*multiple of 4",
        ),
        ([nn.Flatten()], SEQUENCES[:8], "Layer 0, Flatten.*every sequence"),
        ([nn.Conv1D(2, 5), nn.MeanPool()], SEQUENCES[:8], "Layer 0, Conv1D.*more steps"),
        ([nn.PositionEmbedding(4), nn.MeanPool()], IMAGES[..., 0], "knows 4 steps"),
        ([nn.GRU(2, True)], SEQUENCES[:8], "a target for each step"),
        ([nn.GRU(2)], [*SEQUENCES[:7], np.zeros((0, 2))], "Sequence 7 of X is empty"),
        ([nn.GRU(2)], [*SEQUENCES[:7], np.zeros((3, 1))], "same features"),
        ([nn.GRU(2)], IMAGES[..., 0] * np.nan, "NaN"),
        ([nn.Embedding(5, 2), nn.GRU(2)], [[0, 5]] * 8, "token 5"),
        ([nn.Embedding(5, 2), nn.GRU(2)], [[0, 0.5]] * 8, "token 0.5"),
        ([nn.TransformerBlock(1)], IMAGES[:, 0], "at least 3 features"),
        ([nn.GRU(2)], [np.ma.masked_less(each, 0) for each in SEQUENCES[:8]], "masked"),
        ([nn.MeanPool()], [*IMAGES[:7], IMAGES[0, :3]], "one size"),
        (["relu"], IMAGES, "downslope.layers"),
    ],
)
def test_what_does_not_fit_is_named(layers, X, cause):
    with pytest.raises(ValueError, match=cause):
        NetworkRegressor(layers, **FEW).fit(X, np.arange(8))


@pytest.mark.parametrize(
    "other", [IMAGES[:, :5], IMAGES[..., 0], IMAGES.reshape(8, -1), IMAGES * np.inf]
)
def test_other_samples_than_in_fit_are_refused(other):
    model = NetworkRegressor([nn.MeanPool()], **FEW).fit(IMAGES, np.arange(8))
    with pytest.raises(ValueError, match=r"fit|infinity"):
        model.predict(other)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Dense(0),
        lambda: nn.Dense(3, "gelu"),
        lambda: nn.Dropout(1),
        lambda: nn.Conv2D(2, (1, 2, 3)),
    ],
)
def test_a_bad_setting_is_named_at_once(make):
    with pytest.raises(ValueError, match="must be"):
        make()


def test_an_mlp_loads_none_of_this():
    script = """
import sys, downslope
downslope.MLPRegressor(max_iter=1, tol=None).fit([[0], [1]], [0, 1]).predict([[2]])
ours = [name for name in sys.modules if name.startswith("downslope")]
assert not [name for name in ours if "layers" in name or "deep" in name]
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
