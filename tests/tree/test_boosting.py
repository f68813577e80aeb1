import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn import ensemble as oracle
from sklearn import metrics

from downslope import HistGradientBoostingClassifier as Classifier
from downslope import HistGradientBoostingRegressor as Regressor
from downslope.ensemble import _booster

pytestmark = pytest.mark.usefixtures("backend")
rng = np.random.default_rng(0)
X, X_VAL = rng.integers(40, size=(2, 2000, 4)) / 10
y, Y_VAL = (np.sin(2 * x[:, 0]) + x[:, 1] + rng.gamma(2, 0.5, 2000) + 1 for x in (X, X_VAL))
LABELS = np.digitize(y, [3, 4.5])


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma"])
def test_exact_bins_give_the_trees_of_scikit_learn(loss):
    options = {"loss": loss, "max_iter": 10, "max_leaf_nodes": 8, "l2_regularization": 1}
    theirs = oracle.HistGradientBoostingRegressor(**options).fit(X, y)
    assert_allclose(Regressor(**options).fit(X, y).predict(X), theirs.predict(X), rtol=1e-6)


@pytest.mark.parametrize("labels", [LABELS, LABELS > 0])
def test_exact_bins_give_the_classifier_of_scikit_learn(labels):
    theirs = oracle.HistGradientBoostingClassifier(max_iter=10, max_depth=3).fit(X, labels)
    ours = Classifier(max_iter=10, max_depth=3).fit(X, labels)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    assert_allclose(ours.predict_log_proba(X), np.log(ours.predict_proba(X)))
    assert_allclose(-ours.train_score_[-1], metrics.log_loss(labels, ours.predict_proba(X)))


@pytest.mark.parametrize(
    ("loss", "measure"),
    [
        ("squared_error", lambda *pair: metrics.mean_squared_error(*pair) / 2),
        ("absolute_error", metrics.mean_absolute_error),
        ("quantile", lambda *pair: metrics.mean_pinball_loss(*pair, alpha=0.8)),
        ("poisson", lambda *pair: metrics.mean_poisson_deviance(*pair) / 2),
        ("gamma", lambda *pair: metrics.mean_gamma_deviance(*pair) / 2),
    ],
)
def test_the_curves_are_the_losses_of_the_stages(loss, measure):
    model = Regressor(loss, quantile=0.8, max_iter=12, subsample=0.6, max_bins=16, random_state=0)
    model.fit(X, y, X_val=X_VAL + 0.03, y_val=Y_VAL)
    assert_allclose(model.loss_curve_, [measure(y, stage) for stage in model.staged_predict(X)])
    stages = list(model.staged_predict(X_VAL + 0.03))
    assert_allclose(model.validation_loss_curve_, [measure(Y_VAL, stage) for stage in stages])
    assert_array_equal(stages[-1], model.predict(X_VAL + 0.03))


@pytest.mark.parametrize("share", [0.1, 0.9])
def test_quantiles_cover_their_share(share):
    model = Regressor("quantile", quantile=share, max_depth=3).fit(X, y)
    assert_allclose(np.mean(model.predict(X) > y), share, atol=0.01)
    theirs = oracle.HistGradientBoostingRegressor("quantile", quantile=share, max_depth=3).fit(X, y)
    errors = [
        metrics.mean_pinball_loss(Y_VAL, m.predict(X_VAL), alpha=share) for m in (model, theirs)
    ]
    assert errors[0] < 1.02 * errors[1]


@pytest.mark.parametrize("scoring", ["loss", "neg_mean_absolute_error", None])
def test_early_stopping_keeps_the_best_round(scoring):
    model = Regressor(learning_rate=0.4, scoring=scoring).fit(X, y, X_val=X_VAL, y_val=Y_VAL)
    assert model.stop_reason_ == "validation_plateau"
    assert len(model.loss_curve_) == model.n_iter_ + 10 == model.best_epoch_ + 10
    assert model.validation_score_[-1] == np.nanmax(model.validation_score_)
    again = Regressor(learning_rate=0.4, max_iter=model.n_iter_).fit(X, y)
    assert_array_equal(model.predict(X_VAL), again.predict(X_VAL))


def test_a_function_as_the_loss():
    def poisson(targets, raw):
        return np.exp(raw) - targets, np.exp(raw)

    def cross_entropy(labels, raw):
        chances = softmax(raw, 1)
        return chances - np.eye(3)[labels], chances * (1 - chances)

    given = {"X_val": X_VAL, "y_val": Y_VAL, "sample_weight": X[:, 3] + 1}
    own, usual = (Regressor(loss).fit(X, y, **given) for loss in (poisson, "poisson"))
    assert own.n_iter_ == usual.n_iter_ < 100
    assert_allclose(np.exp(own.predict(X)), usual.predict(X), rtol=1e-6)
    own, usual = (Classifier(f, max_iter=9).fit(X, LABELS) for f in (cross_entropy, "log_loss"))
    assert_allclose(own.predict_proba(X), usual.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize(
    ("loss", "cause"),
    [
        (lambda y, raw: raw - y, "shape"),
        (lambda y, raw: (raw - y, np.nan), "NaN"),
        (lambda y, raw: (raw - y, 0), "no positive Hessian"),
    ],
)
def test_a_faulty_function_is_named(loss, cause):
    with pytest.raises(ValueError, match=cause):
        Regressor(loss).fit(X, y)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "poisson"])
@pytest.mark.parametrize("way", [1, -1])
def test_monotonic_constraints_hold_everywhere(loss, way):
    holed = np.where(np.arange(X.size).reshape(X.shape) % 11 == 0, np.nan, X)
    model = Regressor(loss, monotonic_cst={0: way}, max_iter=40).fit(holed, y)
    grid = np.repeat(holed[:100, None], 40, 1)
    grid[:, :, 0] = np.arange(40) / 10
    steps = way * np.diff(model.predict(grid.reshape(-1, 4)).reshape(100, 40))
    assert steps.min() >= 0
    assert steps.max() > 0.05


def test_a_warm_start_equals_one_fit():
    options = {"subsample": 0.7, "max_features": 0.5, "random_state": 0}
    warm = Classifier(max_iter=4, warm_start=True, **options).fit(X, LABELS)
    warm.set_params(max_iter=9).fit(X, LABELS)
    at_once = Classifier(max_iter=9, **options).fit(X, LABELS)
    assert_array_equal(warm.decision_function(X), at_once.decision_function(X))
    assert warm.loss_curve_ == at_once.loss_curve_


def test_sampling_rows_and_columns():
    model = Regressor(subsample=0.25, max_features=0.25, max_iter=30, random_state=0).fit(X, y)
    roots = model._trees.roots[:-1]
    assert set(model._trees.counts[roots]) == {500}
    assert set(model._trees.columns[roots]) == {0, 1, 2, 3}


def test_a_full_pool_of_histograms_changes_nothing(monkeypatch):
    roomy = Regressor(max_iter=5, max_leaf_nodes=None).fit(X, y).predict(X)
    monkeypatch.setattr(_booster, "POOL_BYTES", 0)
    assert_array_equal(Regressor(max_iter=5, max_leaf_nodes=None).fit(X, y).predict(X), roomy)


def test_a_common_value_does_not_use_up_the_bins():
    x = np.r_[np.zeros(20_000), np.linspace(1, 2, 400)][:, None]
    model = Regressor(early_stopping=False, min_samples_leaf=1, max_leaf_nodes=300).fit(x, x[:, 0])
    assert np.abs(model.predict(x) - x[:, 0]).max() < 0.004


def test_a_callback_and_the_bar(capsys):
    seen = []

    def callback(model, epoch):
        seen.append(model.predict(X))
        return epoch.number == 3

    model = Regressor(callback=callback, verbose=True).fit(X, y)
    assert (model.n_iter_, model.stop_reason_) == (3, "callback")
    assert_array_equal(seen, list(model.staged_predict(X)))
    assert "loss=" in capsys.readouterr().err


def test_many_levels_of_noise_do_not_crowd_out_a_signal():
    levels = np.random.default_rng(0).integers(200, size=(2, 2000, 3))
    model = Regressor(categorical_features=[4, 5, 6]).fit(np.c_[X, levels[0]], y)
    error = metrics.mean_squared_error(Y_VAL, model.predict(np.c_[X_VAL, levels[1]]))
    assert error < 1.02 * metrics.mean_squared_error(Y_VAL, Regressor().fit(X, y).predict(X_VAL))


@pytest.mark.parametrize("rows", [30, 59])
def test_a_few_rows_are_learnt_without_false_confidence(rows):
    labels, truth = y > 4, Y_VAL > 4
    models = [Classifier().fit(X[i : i + rows], labels[i : i + rows]) for i in range(0, 900, 90)]
    assert np.mean([metrics.log_loss(truth, model.predict_proba(X_VAL)) for model in models]) < 0.55


def test_a_score_that_is_never_known_is_an_error():
    with pytest.raises(ValueError, match="NaN on the validation rows"):
        Regressor(scoring=lambda *_: np.nan).fit(X, y, X_val=X_VAL, y_val=Y_VAL)
