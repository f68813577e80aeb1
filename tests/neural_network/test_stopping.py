import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import mean_squared_error

from downslope import MLPClassifier, MLPRegressor
from downslope._descent import optimised

pytestmark = pytest.mark.usefixtures("backend")
rng = np.random.default_rng(0)
X, X_val = rng.normal(size=(2, 200, 5))
y, y_val = (1000 * (rows[:, 0] + rng.normal(size=200)) for rows in (X, X_val))


def test_small_gradient():
    options = {"solver": "sgd", "learning_rate": "constant", "batch_size": "full", "alpha": 0}
    model = MLPRegressor(hidden_layer_sizes=(), standardize=False, early_stopping=False, **options)
    model.set_params(n_iter_no_change=10**6, tol=1e-3, random_state=0).fit(X, y / 1000)
    assert model.stop_reason_ == "small_gradient"
    assert np.abs(model.loss_and_gradient(X, y / 1000)[1]).max() <= 1e-3


def test_loss_plateau():
    model = MLPRegressor(hidden_layer_sizes=(2,), learning_rate="constant", early_stopping=False)
    model.set_params(n_iter_no_change=5, tol=1e-3, random_state=0).fit(X, y)
    assert model.stop_reason_ == "loss_plateau"
    scaled = np.array(model.loss_curve_) / y.var()
    assert (scaled[-6:] > np.minimum.accumulate(scaled)[-7:-1] - 1e-3).all()


def test_validation_plateau_restores_the_best_epoch():
    model = MLPRegressor(n_iter_no_change=20, random_state=0).fit(X, y, X_val=X_val, y_val=y_val)
    curve = model.validation_loss_curve_
    assert model.stop_reason_ == "validation_plateau"
    assert len(curve) == len(model.loss_curve_) == len(model.validation_scores_) == model.n_iter_
    assert model.best_epoch_ == np.argmin(curve) + 1 < model.n_iter_
    assert_allclose(mean_squared_error(y_val, model.predict(X_val)) / 2, min(curve))
    assert_allclose(model.score(X_val, y_val), model.best_validation_score_)
    assert model.loss_curve_[-1] < model.loss_ < model.loss_curve_[0]  # it went on to overfit


def test_validation_rows_are_only_watched_without_early_stopping():
    model = MLPRegressor(early_stopping=False, max_iter=100, random_state=0)
    model.fit(X, y, X_val=X_val, y_val=y_val)
    assert (model.n_iter_, model.best_epoch_, model.stop_reason_) == (100, None, "max_iter")
    last = model.validation_loss_curve_[-1]
    assert_allclose(mean_squared_error(y_val, model.predict(X_val)) / 2, last)


def test_a_huge_budget_is_a_cap_and_not_a_demand():
    model = MLPRegressor(hidden_layer_sizes=(8,), max_iter=10**6, random_state=0).fit(X, y)
    assert model.stop_reason_ == "validation_plateau"
    assert model.n_iter_ < 10**4


@pytest.mark.parametrize("options", [{"max_iter": 2}, {"learning_rate_init": 1e-6}])
def test_an_unfinished_fit_warns(options):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = MLPRegressor(random_state=0, **options).fit(X, X[:, 0] * X[:, 1] + X[:, 2])
    assert model.stop_reason_ == "max_iter"


@pytest.mark.parametrize(("solver", "rate"), [("sgd", 30.0), ("adam", 1e9)])
def test_the_users_step_is_named_when_it_diverges(solver, rate):
    model = MLPRegressor(
        solver=solver, learning_rate_init=rate, early_stopping=False, weight_decay=0
    )
    with pytest.raises(ValueError, match=r"diverged.*Lower learning_rate_init"):
        model.fit(X, y)
    assert not hasattr(model, "coefs_")


def test_an_automatic_step_backs_off(monkeypatch):
    monkeypatch.setitem(optimised.RATES, ("sgd", True), 30.0)
    model = MLPRegressor(solver="sgd", activation="tanh", random_state=0).fit(X, X[:, 0])
    assert model.score(X_val, X_val[:, 0]) > 0.9


def test_the_holdout_leaves_every_class_a_row_to_learn_from():
    labels = np.r_[np.zeros(170, int), np.arange(1, 31)]
    rows = np.eye(31)[labels]
    model = MLPClassifier(early_stopping=True, validation_fraction=0.5, random_state=0)
    assert model.fit(rows, labels).score(rows, labels) == 1


def test_a_small_fit_ends_early_only_if_it_overfits():
    rng = np.random.default_rng(0)
    x = rng.uniform(-9, 9, (300, 5))
    noisy = MLPRegressor(random_state=0).fit(x, x[:, 0] + 5 * rng.normal(size=300))
    assert noisy.stop_reason_ == "validation_plateau"
    assert noisy.n_iter_ < 200
    clean = MLPRegressor(random_state=0).fit(x[:, :1], np.sin(x[:, 0]))
    assert clean.n_iter_ > 400
    model = noisy.set_params(tol=None).fit(x, x[:, 0] + 5 * rng.normal(size=300))
    assert model.stop_reason_ == "max_iter"
