"""A table spread among many empty columns gives the model of the table itself."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import downslope
from downslope import RandomForestClassifier, SGDClassifier, SGDRegressor

pytestmark = pytest.mark.usefixtures("backend")

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 12)) * (rng.random((200, 12)) < 0.5)
y = np.digitize(X @ rng.normal(size=12), [-1, 1])
PLACES = np.r_[0, np.sort(rng.choice(range(1, 5000), 11, replace=False))]


def spread(table, stored=sparse.csr_array):
    wide = np.zeros((len(table), 5000))
    wide[:, PLACES] = table
    return stored(wide)


@pytest.mark.parametrize("stored", [sparse.csr_array, np.asarray])
@pytest.mark.parametrize(
    "name",
    ["LinearRegression", "Ridge", "LogisticRegression", "SGDRegressor", "DecisionTreeRegressor"],
)
def test_a_fit(name, stored):
    model, other = getattr(downslope, name)(), rng.normal(size=(50, 12))
    model.set_params(**{"random_state": 0} if name != "LinearRegression" else {})
    expected = model.fit(stored(X), y).predict(sparse.csr_array(other))  # summed in one order
    assert_array_equal(model.fit(spread(X, stored), y).predict(spread(other)), expected)


def test_a_forest_draws_as_if_from_all_the_columns():
    wide = RandomForestClassifier(9, max_features=0.25, random_state=0).fit(spread(X), y)
    narrow = RandomForestClassifier(9, max_features=3, random_state=0).fit(X, y)
    assert_allclose(wide.feature_importances_, spread([narrow.feature_importances_], np.ravel))


@pytest.mark.parametrize("standardize", [True, False])
def test_a_stream_remembers_the_columns_that_a_batch_lacks(standardize):
    narrow, wide = (
        SGDClassifier(standardize=standardize, keep_path=True, random_state=0) for _ in "ab"
    )
    for kept in np.ones(12), np.arange(12) % 2, np.arange(12) < 4:
        narrow.partial_fit(sparse.csr_array(X * kept), y, [0, 1, 2])
        wide.partial_fit(spread(X * kept), y, [0, 1, 2])
    assert_array_equal(wide.coef_, spread(narrow.coef_, np.asarray))
    assert_array_equal(wide.path_[..., 1 + PLACES], narrow.path_[..., 1:])


@pytest.mark.parametrize("is_given", [True, False])
def test_validation_sees_whole_rows(is_given):
    def curves(form):
        given = {"X_val": form(X[:50]), "y_val": y[:50]} if is_given else {}
        model = SGDRegressor(scoring="r2", max_iter=4, tol=None, random_state=0)
        model.fit(form(X), y, **given)
        return model.validation_scores_, model.validation_loss_curve_

    assert_allclose(curves(spread), curves(sparse.csr_array))


def test_a_warm_start_keeps_its_place():
    model = downslope.LogisticRegression(warm_start=True).fit(spread(X), y)
    assert model.fit(spread(X), y).n_iter_ == 1
