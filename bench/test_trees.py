"""Prediction by 100 boosted trees of 31 leaves, and by a forest of 30 full trees, on 28 columns."""

import functools

import numpy as np
import pytest
from sklearn import ensemble

import downslope

COLUMNS = 28
CONTENDERS = ["Numba", "Cython", "scikit-learn", "LightGBM", "XGBoost"]


@functools.cache
def problem(rows):
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, COLUMNS)).astype("f4")
    signal = np.sin(2 * X[:, 0] * X[:, 1]) + X[:, 2] ** 2 + X[:, 3:10].sum(1) / 2
    return X, signal + rng.normal(size=rows)


@functools.cache
def predictor(kind, contender, rows):
    """Each peer's quickest way in."""
    X, y = problem(20_000)
    library = ensemble if contender == "scikit-learn" else downslope
    if contender in ("LightGBM", "XGBoost"):
        if kind == "forest":
            pytest.skip("its forests are not of full trees")
        library = pytest.importorskip(contender.lower())
    if contender == "LightGBM":
        return library.LGBMRegressor(verbose=-1).fit(X, y).booster_.predict
    if contender == "XGBoost":
        shape = {"max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide"}
        model = library.XGBRegressor(learning_rate=0.1, min_child_weight=20, **shape)
        return model.fit(X, y).get_booster().inplace_predict
    if kind == "boosting":
        return library.HistGradientBoostingRegressor(early_stopping=False).fit(X, y).predict
    forest = library.RandomForestRegressor(30, n_jobs=-1, random_state=0).fit(X, y)
    return forest.set_params(n_jobs=-1 if rows > 1 else 1).predict


@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize("rows", [1, 1_000_000])
@pytest.mark.parametrize("kind", ["boosting", "forest"])
def test_predict_trees(measure, kind, rows, contender):
    predict, (X, y) = predictor(kind, contender, rows), problem(1_000_000)
    some = X[:rows]
    assert measure(lambda: predict(some), rows).shape == (rows,)
    assert np.mean((predict(X[:5000]) - y[:5000]) ** 2) < 2
