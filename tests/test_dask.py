"""On a real cluster of two worker processes, on loopback."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from models import BAYESIAN, BLENDS, SMOOTH, STACKS, TREES, answers, make, table
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import downslope.dask
from downslope import (
    LinearRegression,
    LogisticRegression,
    MLPClassifier,
    MLPRegressor,
    Ridge,
    SGDRegressor,
    load,
    save,
)
from downslope.dask import _chunks, _spread

WORKER_BYTES = 600 * 2**20
UNEVEN = (700, 0, 3, 1297, 1, 999)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": WORKER_BYTES}
    options["scheduler_kwargs"] = {"dashboard": False}
    with (
        LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0", **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def sorted_by_class():
    X, y = table(sum(UNEVEN), 5)
    X[:, 1] += 1.7e9
    return X[y.argsort()], np.sort(y)


def spread(*arrays):
    return [da.from_array(array, (UNEVEN, 2)[: array.ndim]) for array in arrays]


@pytest.fixture(scope="module")
def letter(data_folder):
    X = pd.read_csv(data_folder / "letter/letter-recognition.data.gz", header=None)
    X.columns = ["letter", *"abcdefghijklmnop"]
    training, unseen = X[:16000].sort_values("letter", ignore_index=True), X[16000:].copy()
    return training, training.pop("letter"), unseen, unseen.pop("letter")


@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(),
        Ridge(9.0, positive=True),
        LogisticRegression(),
        LogisticRegression(C=0.01, l1_ratio=1, class_weight="balanced"),
        LogisticRegression(C=np.inf, class_weight={0: 0}),
    ],
)
def test_the_optimum_is_one_machines(client, model):
    X, y = sorted_by_class()
    weights = np.arange(len(y)) % 3 * (np.arange(len(y)) > 750)  # a whole chunk has none
    expected = clone(model).fit(X, y, weights)
    found = downslope.dask.fit(clone(model), *spread(X, y, weights))
    assert_allclose(found.coef_, expected.coef_, atol=1e-8)
    assert_allclose(answers(found, X), answers(expected, X), atol=1e-6)


def test_redundant_and_nearly_redundant_columns(client):
    X, y = sorted_by_class()
    X, y = np.c_[X, X[:, 0], X[:, 2] + 1e-6 * X[:, 3] ** 2], np.c_[y, y**2]
    found = downslope.dask.fit(LinearRegression(), *spread(X, y))
    assert_allclose(found.coef_, LinearRegression().fit(X, y).coef_, rtol=1e-6)


def test_sparse_chunks(client):
    X = sparse.random_array((3000, 300), density=0.01, format="csr", rng=0)
    y = X @ np.cos(np.arange(300))
    chunks = da.from_array(X.toarray(), (1000, -1)).map_blocks(sparse.csr_matrix)
    assert_allclose(
        downslope.dask.fit(Ridge(), chunks, y).coef_, Ridge().fit(X, y).coef_, atol=1e-9
    )
    assert downslope.dask.fit(SGDRegressor(max_iter=20), chunks, y).score(X, y) > 0.99


@pytest.mark.parametrize("kind", [kind for kind in SMOOTH if kind not in STACKS + BAYESIAN])
def test_every_model_learns_predicts_lazily_and_can_be_saved(client, kind, tmp_path):
    X, y = sorted_by_class()
    model = make(kind, max_iter=20, hidden_layer_sizes=16)
    found = downslope.dask.fit(clone(model), *spread(X, y))
    assert found.get_params() == model.get_params()
    assert found.score(X, y) > model.fit(X, y).score(X, y) - 0.02
    lazy = downslope.dask.predict(found, *spread(X))
    assert isinstance(lazy, da.Array)
    assert_array_equal(lazy.compute(), found.predict(X))
    save(found, tmp_path / "model.npz")
    assert_array_equal(answers(load(tmp_path / "model.npz"), X), answers(found, X))


@pytest.mark.parametrize("kind", TREES + BLENDS + STACKS)
def test_other_models_predict_lazily_and_do_not_fit(client, kind):
    X, y = sorted_by_class()
    model = make(kind, max_depth=3).fit(X, y)
    assert_array_equal(downslope.dask.predict(model, *spread(X)).compute(), model.predict(X))
    with pytest.raises(TypeError, match="one machine"):
        downslope.dask.fit(model, *spread(X, y))


def test_letter_sorted_by_class(client, letter):
    X, y, *unseen = letter
    frames = dd.from_pandas(X, npartitions=8), dd.from_pandas(y, npartitions=8)
    network = downslope.dask.fit(MLPClassifier(random_state=0), *frames)
    assert network.score(*unseen) > MLPClassifier(random_state=0).fit(X, y).score(*unseen) - 0.01
    chances = downslope.dask.predict(network, frames[0], "predict_proba")
    assert_array_equal(chances.compute(), network.predict_proba(X))
    linear = downslope.dask.fit(
        LogisticRegression(), frames[0], frames[1].repartition(npartitions=3)
    )
    assert_allclose(linear.coef_, LogisticRegression().fit(X, y).coef_, atol=1e-6)


def end_a_worker(client):
    client.wait_for_workers(2)
    client.restart_workers([min(client.nthreads())])


def test_a_lost_worker_changes_no_bit_of_a_logistic_fit(client, monkeypatch):
    data, passes = [part.persist() for part in spread(*sorted_by_class())], []
    expected = downslope.dask.fit(LogisticRegression(), *data)

    def eventful(*args):
        passes.append(len(passes) == 4 and end_a_worker(client))
        return _chunks.combined(*args)

    monkeypatch.setattr(_spread, "combined", eventful)
    assert_array_equal(downslope.dask.fit(LogisticRegression(), *data).coef_, expected.coef_)
    assert len(passes) > 6


def test_a_lost_worker_changes_no_bit_of_a_network(client):
    X, y = sorted_by_class()
    model = MLPRegressor(hidden_layer_sizes=9, max_iter=6, tol=None, random_state=0)
    expected = downslope.dask.fit(model, *spread(X, y)).predict(X)
    model.callback = lambda _, epoch: epoch.number == 3 and end_a_worker(client)
    assert_array_equal(downslope.dask.fit(model, *spread(X, y)).predict(X), expected)


def test_four_times_a_workers_memory(client):
    X = da.random.default_rng(0).random((4 * WORKER_BYTES // 800 + 1, 100), chunks=(20_000, -1))
    y = X[:, 0] - 2 * X[:, 99] + 5
    model = downslope.dask.fit(LinearRegression(), X, y)
    assert_allclose(model.coef_[[0, 1, 99]], [1, 0, -2], atol=1e-9)


def test_a_short_fit_warns_and_a_level_one_stops(client):
    data = spread(*sorted_by_class())
    with pytest.warns(ConvergenceWarning):
        downslope.dask.fit(SGDRegressor(eta0=1e-5, max_iter=2), *data)
    model = downslope.dask.fit(SGDRegressor(tol=1, n_iter_no_change=1), *data)
    assert (model.stop_reason_, model.n_iter_) == ("loss_plateau", 3)


def test_bad_input_is_named_and_leaves_the_model_unfitted(client):
    X, y = sorted_by_class()
    model = LogisticRegression()
    with pytest.raises(ValueError, match="3000 rows, and y has 2999"):
        downslope.dask.fit(model, *spread(X), y[1:])
    with pytest.raises(TypeError, match="Dask array or frame"):
        downslope.dask.fit(model, X, y)
    X[-1, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        downslope.dask.fit(model, *spread(X, y))
    assert vars(model) == vars(LogisticRegression())
