import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from downslope import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.usefixtures("backend")
rng = np.random.default_rng(0)
Z = rng.normal(size=(600, 3))
X = Z * [1e-6, 1, 1e5] + [0, -40, 1.7e9]
y = 3e5 + 5e4 * (Z[:, 0] + np.abs(Z[:, 2]))


def small(kind=MLPRegressor, **options):
    return kind(**{"hidden_layer_sizes": (24,), "random_state": 0} | options)


@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs"])
@pytest.mark.parametrize("activation", ["relu", "logistic", "hard_sigmoid", "tanh"])
def test_defaults_fit_raw_units(solver, activation):
    assert small(solver=solver, activation=activation).fit(X, y).score(X, y) > 0.97


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_coefs_are_in_raw_units(loss):
    model = small(loss=loss).fit(X, y)
    raw = naive.forward(model.coefs_, model.intercepts_, X)[1][-1][:, 0]
    assert_allclose(np.exp(raw) if loss == "poisson" else raw, model.predict(X), rtol=1e-5)


def test_components_add_up_to_the_prediction():
    model = small(hidden_layer_sizes=(9, 7), activation="sigmoid").fit(X, y)
    terms = model.components(X)
    assert terms.shape == (600, 7)
    assert_allclose(terms.sum(1) + model.intercepts_[-1], model.predict(X), rtol=1e-5)


def test_targets_of_different_sizes_are_all_learnt():
    targets = np.c_[y, 1e-9 * Z[:, 1], np.full(600, 7.0)]
    predicted = small().fit(X, targets).predict(X)
    assert ((predicted - targets).std(0) <= 0.1 * targets.std(0)).all()
    assert (predicted[:, 2] == 7).all()


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_robust_losses_ignore_outliers(loss):
    spoilt = y + 1e6 * (np.arange(600) % 20 == 0)
    assert small(loss=loss).fit(X, spoilt).score(X, y) > 0.97


def test_a_constant_column_has_no_effect_when_it_later_varies():
    model = small().fit(np.c_[X, np.full(600, 0.1)], y)
    assert_array_equal(
        model.predict(np.c_[X, Z[:, 0] * 1e6]), model.predict(np.c_[X, np.full(600, 0.1)])
    )


def test_several_labels():
    labels = (Z > 0).astype(int)
    model = small(MLPClassifier).fit(X, labels)
    assert model.score(X, labels) > 0.95
    assert_array_equal(model.predict(X), model.predict_proba(X) > 0.5)


def test_class_weight_is_a_sample_weight():
    labels = np.where(Z[:, 0] + rng.normal(size=600) > 1.5, "rare", "usual")
    by_class = small(MLPClassifier, class_weight={"rare": 5}).fit(X, labels)
    by_row = small(MLPClassifier).fit(X, labels, np.where(labels == "rare", 5, 1))
    assert_array_equal(by_class.predict_proba(X), by_row.predict_proba(X))
    balanced = small(MLPClassifier, class_weight="balanced").fit(X, labels)
    assert (balanced.predict(X[labels == "rare"]) == "rare").mean() > 0.7


def test_assigned_and_edited_weights_are_used():
    model = small(hidden_layer_sizes=(), warm_start=True).fit(Z, Z[:, 0])
    model.coefs_, model.intercepts_ = [np.array([[1.0], [2], [3]])], [np.array([4.0])]
    assert_allclose(model.predict([[1, 1, 1]]), 10, rtol=1e-6)
    model.coefs_[0][2] = 13
    assert_allclose(model.predict(np.ones((1, 3))), 20, rtol=1e-6)
    model.set_params(learning_rate_init=1e-12, max_iter=1).fit(Z, Z[:, 0])
    assert_allclose(model.coefs_[0].ravel(), [1, 2, 13], rtol=1e-6)
    model.coefs_ = [np.ones((2, 1))]
    with pytest.raises(ValueError, match=r"coefs_ must have the shapes \[\(3, 1\)\]"):
        model.predict(Z)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_statistics_keep_learning_without_moving_the_predictions(loss):
    first = (X[:20] + X[0]) / 2  # off centre, and half as spread
    model = small(loss=loss, dtype="float64").partial_fit(first, y[:20] / 2)
    before = model.predict(X)
    model.set_params(learning_rate_init=1e-14).partial_fit(X, y)
    assert_allclose(model.predict(X), before, rtol=1e-9)
    assert_allclose(1 / model._model.inputs.factor, np.r_[first, X].std(0))


def test_a_stream_of_single_rows_is_learnt():
    model = small()
    for i in np.tile(np.arange(600), 4):
        model.partial_fit(X[i : i + 1], y[i : i + 1])
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"activation": "swish"}, "'activation' parameter"),
        ({"batch_size": 0}, "'batch_size' parameter"),
        ({"hidden_layer_sizes": (4, 0)}, "hidden_layer_sizes must be > 0"),
        ({"solver": "lbfgs", "dropout": 0.1}, "cannot use dropout"),
        ({"loss": "poisson"}, "no negative value"),
        ({"early_stopping": True, "validation_fraction": 0.0}, "validation set is too small"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        small(**options).fit(X, Z[:, 0])


@pytest.mark.parametrize(
    ("validation", "message"),
    [
        ({"X_val": X}, "given together"),
        ({"X_val": X[:, :2], "y_val": y}, "2 features"),
        ({"X_val": X * np.nan, "y_val": y}, "NaN"),
        ({"X_val": X, "y_val": np.c_[y, y]}, "as many columns"),
    ],
)
def test_bad_validation_rows_are_refused(validation, message):
    with pytest.raises(ValueError, match=message):
        small().fit(X, y, **validation)


def test_a_changed_architecture_cannot_warm_start():
    model = small(warm_start=True, max_iter=1).fit(X, y)
    with pytest.raises(ValueError, match="hidden_layer_sizes has changed"):
        model.set_params(hidden_layer_sizes=(25,)).fit(X, y)


def test_a_lone_class_is_certain():
    model = MLPClassifier(random_state=0).fit([[0], [1]], ["a", "a"])
    assert model.predict([[-1e6], [1e6]]).tolist() == ["a", "a"]
    assert model.predict_proba([[1e6]]).tolist() == [[1]]
