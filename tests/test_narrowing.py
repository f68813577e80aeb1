"""A table spread among many empty columns gives the model of the table itself."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import downslope
from downslope import RandomForestClassifier, SGDClassifier, SGDRegressor
from downslope.linear_model._resting import Resting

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


def words(rows, seed, columns=20_003):
    """Each row draws a few words, most of them rare. An odd width leaves a short last Line."""
    draw = np.random.default_rng(seed)
    drawn = columns - (columns ** draw.random((rows, 8))).astype(int)
    table = np.zeros((rows, columns))
    table[np.arange(rows)[:, None], drawn] = draw.uniform(1, 2, drawn.shape)
    return table, table @ np.random.default_rng(0).normal(size=columns)


@pytest.mark.parametrize("batch_size", [10, "full"])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_the_penalty_alone_moves_the_words_that_an_instalment_lacks(penalty, batch_size):
    steps = {"learning_rate": "constant", "eta0": 0.02, "batch_size": 10}
    model = SGDClassifier(penalty=penalty, alpha=0.003, standardize=False, random_state=0, **steps)
    (first, scores), (second, later) = words(300, 1), words(40, 2)
    model.partial_fit(sparse.csr_array(first), np.digitize(scores, [-1, 1]), [0, 1, 2])
    is_lacking = (second == 0).all(0) & (np.count_nonzero(first, 0) <= 2)
    expected, model.batch_size = model.coef_[:, is_lacking], batch_size
    model.partial_fit(sparse.csr_array(second), np.digitize(later, [-1, 1]))
    for _ in range(4 if batch_size == 10 else 1):
        pull = expected * 0.02 * 0.003 if penalty == "l2" else expected.clip(-6e-5, 6e-5)
        expected = expected - pull
    assert np.count_nonzero(expected) > 100
    assert_allclose(model.coef_[:, is_lacking], expected, 1e-12, 1e-18)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("rows", [1, 100])
def test_a_stream_with_resting_words_follows_one_that_trains_them_all(rows, penalty, monkeypatch):
    def stream():
        model = SGDRegressor(penalty=penalty, random_state=0)
        for table, scores in [words(300, 0), *(words(rows, seed) for seed in range(1, 12))]:
            model.partial_fit(sparse.csr_array(table), 1000 * scores)
        return model

    resting = stream()
    monkeypatch.setattr(Resting, "common", lambda self: self._columns.spreads > 0)
    whole = stream()
    assert np.linalg.norm(resting.coef_ - whole.coef_) < 0.05 * np.linalg.norm(whole.coef_)


@pytest.mark.parametrize("unit", [1e-170, 1.0, 1e170])
def test_resting_words_keep_true_moments(unit, tmp_path):
    model, parts = SGDRegressor(penalty=None, random_state=0), [words(150, s) for s in range(4)]
    for table, scores in parts:
        model.partial_fit(sparse.csr_array(table * unit), scores)
    downslope.save(model, tmp_path / "model.npz")
    moments, whole = (
        downslope.load(tmp_path / "model.npz")._moments[0],
        np.vstack([table for table, _ in parts]),
    )
    assert_allclose(
        [moments.mean / unit, moments.spread / unit], [whole.mean(0), whole.std(0)], 1e-9, 1e-14
    )
    assert_array_equal(model.coef_ != 0, whole.any(0))
