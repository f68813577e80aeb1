"""Text, categories, dates and missing cells, straight from a table."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from models import TREES, answers, make, quick
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier

from downslope import DecisionTreeRegressor, RandomForestRegressor, load, save, to_onnx
from downslope._data import schema

pytestmark = pytest.mark.usefixtures("backend")
every_tree = pytest.mark.parametrize("kind", TREES)
FORMS = {
    "category in another order": lambda X: X.astype({"town": pd.CategoricalDtype([*"zgfedcba"])}),
    "objects": lambda X: X.astype(object),
    "nullable": lambda X: X.convert_dtypes(),
    "Arrow": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "other units and zone": lambda X: X.assign(
        day=X.day.dt.as_unit("ms").dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    ),
    "Polars": pl.from_pandas,
    "Polars category and date": lambda X: pl.from_pandas(X).cast(
        {"town": pl.Categorical, "day": pl.Date}
    ),
    "Polars enum": lambda X: pl.from_pandas(X).cast({"town": pl.Enum([*"gfedcbaz"])}),
}


def target_for(kind, y):
    return np.digitize(y, [2, 5]) if is_classifier(kind()) else y


@every_tree
def test_a_raw_table_is_learnt_and_saved(kind, shop, tmp_path):
    X, y = shop[0], target_for(kind, shop[1])
    model = make(kind).fit(X[:700], y[:700])
    assert model.score(X[700:], y[700:]) > 0.93
    alone = np.concatenate([answers(model, X[i : i + 1]) for i in range(40)])
    assert_array_equal(alone, answers(model, X[:40]))
    assert model.is_categorical_.tolist() == [False, True, False, False]
    assert model.categories_[1].tolist() == [*"abcdefg"]
    save(model, tmp_path / "model")
    assert_array_equal(answers(load(tmp_path / "model"), X), answers(model, X))


@every_tree
@pytest.mark.parametrize("form", FORMS)
def test_forms_of_a_table(kind, form, shop, monkeypatch):
    X, y = shop[0], target_for(kind, shop[1])
    model = quick(kind).fit(X, y)
    expected = answers(model, X)
    monkeypatch.setattr(schema, "CHUNK_CELLS", 0)
    monkeypatch.setattr(schema, "CHUNK_ROWS", 400)
    assert_array_equal(answers(model, FORMS[form](X)), expected)
    assert_array_equal(answers(quick(kind).fit(FORMS[form](X), y), X), expected)


@every_tree
def test_an_unseen_level_is_missing(kind, shop):
    X, y = shop[0], target_for(kind, shop[1])
    model = quick(kind).fit(X, y)
    expected = answers(model, X.assign(town=None))
    assert_array_equal(answers(model, X.assign(town="elsewhere")), expected)
    assert_array_equal(answers(model, X.assign(town=np.nan)), expected)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"town": 3}, "'town'.*levels like 'a'"),
        ({"size": "big"}, "'size'.*number"),
        ({"day": 18000}, "'day'.*date"),
        ({"day": pd.Timedelta(1)}, "'day'.*date"),
        ({"size": pd.Timestamp("2020")}, "'size'.*number"),
    ],
)
def test_a_column_that_changes_its_kind_is_named(shop, change, cause):
    with pytest.raises(ValueError, match=cause):
        DecisionTreeRegressor().fit(*shop).predict(shop[0].assign(**change))


@pytest.mark.parametrize("choice", [[1], ["code"], [False, True]])
def test_numbers_that_are_declared_to_be_levels(choice):
    X = pd.DataFrame({"x": 0, "code": np.tile([-5, 10**6, 3, 70], 9)})
    y = X.code.isin([-5, 70])
    model = DecisionTreeRegressor(max_depth=1, categorical_features=choice).fit(X, y)
    assert_array_equal(model.predict(X.astype(float)), y)
    with pytest.raises(ValueError, match="'cod'"):
        model.set_params(categorical_features=["cod"]).fit(X, y)


@every_tree
def test_missing_cells_that_fit_never_saw_follow_the_crowd(kind):
    x = np.arange(200.0)[:, None]
    for cut in 50, 150:
        model = quick(kind).fit(x, x[:, 0] > cut)
        assert_array_equal(answers(model, [[np.nan]]), answers(model, [[100.0]]))


@every_tree
def test_every_way_of_predicting_agrees(kind):
    rng = np.random.default_rng(0)
    X = rng.choice([0, 0, 1, 2, -1, np.nan, np.inf, -np.inf, 1.7e308], (300, 3))
    y = target_for(kind, 3.0 * (X[:, 0] > 1) + 3 * np.isnan(X[:, 1]) + (X[:, 2] < -1))
    model = quick(kind, max_depth=4).fit(X, y)
    together = answers(model, X)
    assert_array_equal(np.concatenate([answers(model, row[None]) for row in X]), together)
    assert_array_equal(answers(model, sparse.csr_array(X)), together)
    assert_array_equal(answers(quick(kind, max_depth=4).fit(sparse.csr_array(X), y), X), together)
    assert make(kind, min_samples_leaf=1).fit(X, y).score(X, y) > 0.999


@every_tree
@pytest.mark.parametrize("constant", [False, True])
def test_onnx_with_categories_and_missing_cells(kind, shop, constant):
    X, y = shop[0].drop(columns="day"), target_for(kind, shop[1])
    X["size"] = X["size"].astype("f4")
    model = quick(kind, min_samples_leaf=900 if constant else 3).fit(X, y)
    X.loc[:9, "town"] = "elsewhere"
    places = {name: place for place, name in enumerate([*model.categories_[1], "elsewhere"])}
    graph = to_onnx(model)
    onnx.checker.check_model(graph, full_check=True)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    found = session.run(None, {"X": X.assign(town=X.town.map(places)).to_numpy("f4")})
    assert_allclose(found[-1], answers(model, X), atol=1e-9)


@every_tree
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_value_halfway_between_two_others_in_either_precision(kind, dtype):
    grid = (np.arange(-201, 201) / 10)[:, None]
    y = np.arange(201) % 2
    model = quick(kind, min_samples_leaf=1).fit(grid[::2].astype(dtype), y)
    assert_array_equal(answers(model, grid.astype("f4")), answers(model, grid))


def test_one_stray_word_among_numbers():
    y = np.random.default_rng(0).normal(size=1000)
    X = pd.DataFrame({"x": ["?", *map(repr, y[1:].tolist())]})
    model = DecisionTreeRegressor().fit(X[:800], y[:800])
    assert model.score(X[800:], y[800:]) > 0.99
    assert_array_equal(model.predict(pd.DataFrame({"x": y[1:]})), model.predict(X[1:]))


@pytest.mark.parametrize(
    ("levels", "change"),
    [
        (pd.date_range("2020", periods=3), lambda x: x.dt.date),
        (pd.date_range("2020", periods=3, tz="UTC"), lambda x: x.dt.tz_convert("Asia/Tokyo")),
        ([0.1, 1.1, 2.1], lambda x: x.astype("f4")),
        ([1, 2, "x"], lambda x: x.astype(str)),
        (["1", "2", "3"], lambda x: x.astype(float)),
    ],
)
def test_the_same_levels_in_another_form(levels, change):
    X = pd.DataFrame({"x": levels})
    model = DecisionTreeRegressor(categorical_features=["x"]).fit(X, [5, 1, 3])
    assert_array_equal(model.predict(X.assign(x=change(X.x))), [5, 1, 3])


def test_an_array_of_objects(shop):
    X, y = shop[0].drop(columns="day"), shop[1]
    models = [quick(RandomForestRegressor).fit(each, y) for each in (X, X.to_numpy())]
    assert_array_equal(models[0].predict(X), models[1].predict(X.to_numpy()))


@every_tree
def test_a_very_sparse_table_gives_the_same_model(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 40)) * (rng.random((400, 40)) < 0.05)
    y, weights = target_for(kind, 3 + 3 * X.sum(1)), rng.integers(3, size=400)
    models = [quick(kind).fit(each, y, weights) for each in (X, sparse.csr_array(X))]
    assert_array_equal(answers(models[0], X), answers(models[1], X))


@every_tree
def test_words_give_the_same_model_sparse_as_dense(kind):
    """Most columns are too rare to fill one of boosting's leaves, and many share a mark."""
    rng = np.random.default_rng(0)
    X = np.zeros((900, 1300))
    X[np.arange(900)[:, None], (1300 ** rng.random((900, 9))).astype(int)] = rng.integers(
        -1, 3, (900, 9)
    )
    y = target_for(kind, np.abs(X @ rng.normal(size=1300)))
    X[::7, 3] = np.nan
    dense, stored = (quick(kind).fit(each, y) for each in (X, sparse.csr_array(X)))
    assert_array_equal(answers(dense, X), answers(stored, sparse.csr_array(X)))
    assert_array_equal(dense.feature_importances_, stored.feature_importances_)


DAYS = pd.Series(pd.date_range("2020", periods=200, freq="37h"))


@pytest.mark.parametrize(
    "column",
    [
        DAYS.astype(str),
        DAYS.dt.strftime("%Y-%m-%dT%H:%M+02:00"),
        DAYS.dt.to_period("D"),
        [f"${n * 37.1:,.2f}" for n in range(200)],
        ["?" if n == 8 else str(n) for n in range(200)],
    ],
)
def test_dates_and_numbers_in_other_clothes(column):
    X, y = pd.DataFrame({"x": column}), np.arange(200.0)
    assert DecisionTreeRegressor().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.99


def test_a_declared_category_stays_one():
    X = pd.DataFrame({"zip": pd.Categorical([str(n) for n in range(300)])})
    for table in X, pl.from_pandas(X):
        assert DecisionTreeRegressor().fit(table, np.arange(300)).is_categorical_.all()


def test_rows_as_lists():
    rows = [["a", 1], ["b", None], [pd.NA, pd.NA]]
    assert_array_equal(DecisionTreeRegressor().fit(rows, [1, 2, 3]).predict(rows), [1, 2, 3])
