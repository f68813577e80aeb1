import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from downslope import MLPRegressor, Ridge, TableEncoder, load, save


@pytest.mark.filterwarnings("ignore:X .*feature names")  # the checks mix tables with arrays
def test_the_checks_of_scikit_learn():
    results = estimator_checks.check_estimator(TableEncoder(), on_skip=None, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    estimator_checks.check_transformer_get_feature_names_out_pandas("TableEncoder", TableEncoder())
    estimator_checks.check_set_output_transform_pandas("TableEncoder", TableEncoder())


def test_each_kind_of_column():
    X = pd.DataFrame(
        {
            "row_id": [4, 1, 2, 3, 5],
            "size": [10, 20, 30, 40, None],
            "open": [True, False, True, True, False],
            "town": ["b", "a", None, "b", "b"],
            "side": ["l", "r", "r", "l", "l"],
            "same": 7,
            "empty": None,
        }
    )
    encoder = TableEncoder().set_output(transform="pandas")
    assert encoder.fit_transform(X).to_dict("list") == {
        "size": [-1, 0, 1, 2, 0],
        "open": [1, 0, 1, 1, 0],
        "size_missing": [0, 0, 0, 0, 1],
        "town_a": [0, 1, 0, 0, 0],
        "town_b": [1, 0, 0, 1, 1],
        "side_r": [0, 1, 1, 0, 0],
    }
    assert_array_equal(encoder.transform(pl.from_pandas(X)), encoder.transform(X))


@pytest.mark.parametrize("share", [0.001, 0.3, 0.7])
@pytest.mark.parametrize("sentinel", [-999, 1e300, np.inf])
def test_a_sentinel_does_not_squash_its_column(share, sentinel):
    x = np.random.default_rng(0).normal(size=(3000, 1))
    is_real = np.arange(3000) >= share * 3000
    found = TableEncoder().fit_transform(np.where(is_real[:, None], x, sentinel))
    assert np.abs(found).max() <= 10
    assert 0.4 < found[is_real, 0].std() < 1


def test_a_linear_model_learns_the_days_of_the_week():
    X = pd.DataFrame({"day": pd.date_range("2020", periods=200)})
    y = np.cos(2 * np.pi * X.day.dt.day_of_week / 7)
    model = make_pipeline(TableEncoder(), Ridge(1e-6)).fit(X[:150], y[:150])
    assert model[0].get_feature_names_out().tolist() == ["day", "day_week_sin", "day_week_cos"]
    assert_allclose(model.predict(X[150:]), y[150:], atol=1e-6)


def test_a_network_takes_a_raw_table_and_the_encoder_is_saved(shop, tmp_path):
    X, y = shop[0].assign(name=[f"n{i}" for i in range(900)]), shop[1]
    model = make_pipeline(TableEncoder(), MLPRegressor(random_state=0)).fit(X[:700], y[:700])
    assert model.score(X[700:], y[700:]) > 0.97
    assert not any(name.startswith("name") for name in model[0].get_feature_names_out())
    save(model[0], tmp_path / "encoder")
    assert_array_equal(load(tmp_path / "encoder").transform(X), model[0].transform(X))


def test_sparse_rows():
    X = sparse.random_array((50, 4), density=0.3, format="csr", rng=0)
    assert_array_equal(TableEncoder().fit_transform(X), TableEncoder().fit_transform(X.toarray()))


def test_far_cells_grow_as_a_logarithm_and_then_stop(backend, force_threads):
    force_threads(3)
    encoder = TableEncoder().fit(np.r_[np.linspace(-1, 1, 4001), np.nan][:, None])
    unit = 1 / encoder.transform([[1.0]])[0, 0]
    sizes = np.array([0, 3.9, 4, 4.1, 30, 400, 410, 1e300, np.inf])
    expected = np.minimum(sizes, 4 + np.log1p(np.maximum(sizes - 4, 0))).clip(max=10)
    found = encoder.transform(unit * np.r_[sizes, -sizes, np.nan][:, None])
    assert_allclose(found[:, 0], np.r_[expected, -expected, 0], atol=1e-12)
    assert found[:, 1].tolist() == [0] * 18 + [1]
