import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import datasets, linear_model, preprocessing, svm
from sklearn.exceptions import ConvergenceWarning

from downslope import SGDClassifier, SGDRegressor

x = np.linspace(-1, 1, 200)[:, None]
CLASS_LOSSES = ["logistic", "hinge", "squared_hinge", "modified_huber"]
BATCHES = [1, "auto", "full"]


def objective(model, X, y, loss, l2=1e-4, l1=0.0):
    raw, w = (X @ model.coef_.T + model.intercept_).ravel(), model.coef_
    return naive.LOSSES[loss][0](raw, y).mean() + l2 / 2 * (w**2).sum() + l1 * np.abs(w).sum()


@pytest.mark.parametrize("batch", [1, 5, 70, "full"])
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", *CLASS_LOSSES])
@pytest.mark.parametrize("policy", ["auto", "invscaling"])
def test_each_update_is_the_plain_rule(stored, batch, loss, policy):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(151, 11)), 1.0 * rng.integers(2, size=151)
    theta, size = rng.normal(size=12), 151 if batch == "full" else batch
    model = SGDRegressor(loss, epsilon=0.7)
    if loss in CLASS_LOSSES:
        model = SGDClassifier({"logistic": "log_loss"}.get(loss, loss))
    model.set_params(eta0=0.03, alpha=0.2, standardize=False, shuffle=False, batch_size=batch)
    model.set_params(max_iter=2, tol=None, keep_path=True, learning_rate=policy, power_t=0.3)
    model.fit(stored(X), y, coef_init=theta[1:], intercept_init=theta[0])
    path = [theta]
    for first in [*range(0, 151, size)] * 2:
        rows = np.c_[np.ones(151), X][first : first + size]
        slopes = naive.LOSSES[loss][1](rows @ path[-1], y[first : first + size])
        gradient = slopes @ rows / len(rows) + 0.2 * np.r_[0, path[-1][1:]]
        path.append(path[-1] - 0.03 / len(path) ** (0.3 * (policy != "auto")) * gradient)
    assert_allclose(model.path_, path, atol=1e-12)
    assert_allclose(np.r_[model.intercept_, model.coef_.ravel()], path[-1], atol=1e-12)


@pytest.mark.parametrize("batch", BATCHES)
def test_raw_housing(housing, batch):
    X, y = housing
    best = linear_model.Ridge(1e-4 * len(y), solver="svd").fit(X, y)
    model = SGDRegressor(batch_size=batch, random_state=0, tol=None).fit(X, y)  # descent alone
    assert objective(model, X, y, "squared_error") < 1.01 * objective(best, X, y, "squared_error")
    assert model.n_iter_ <= 300


@pytest.mark.parametrize("batch", BATCHES)
def test_raw_spambase(spambase, batch):
    X, y = spambase
    best = linear_model.LogisticRegression(alpha=1e-4 * len(y), solver="newton-cholesky", tol=1e-10)
    model = SGDClassifier(batch_size=batch, random_state=0, tol=None).fit(X, y)  # descent alone
    assert objective(model, X, y, "logistic") < 1.01 * objective(best.fit(X, y), X, y, "logistic")
    assert model.n_iter_ <= 300


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_l1_reaches_the_optimum_with_exact_zeros(stored, batch, l1_ratio):
    rng = np.random.default_rng(0)
    X = rng.normal(2, 1, (2000, 20)) * (rng.random((2000, 20)) < 0.5) * rng.uniform(0.3, 2, 20)
    y = X[:, :4] @ [3, -2, 1, 5] + rng.normal(size=2000)
    best = linear_model.ElasticNet(0.3, l1_ratio=l1_ratio, tol=1e-10).fit(X, y)
    model = SGDRegressor(
        penalty="elasticnet", alpha=0.3, l1_ratio=l1_ratio, batch_size=batch, random_state=0
    )
    assert_allclose(model.fit(stored(X), y).coef_, best.coef_, atol=0.03)
    assert (model.coef_[best.coef_ == 0] == 0).mean() > 0.8


@pytest.mark.parametrize("batch", BATCHES)
def test_hinge_reaches_the_support_vector_machine(batch):
    rng = np.random.default_rng(0)
    X = rng.normal(3, [1, 5, 0.5], (500, 3))
    y = 1.0 * (X @ [1, 0.3, -2] + rng.normal(size=500) > -2)
    best = svm.SVC(kernel="linear", C=1 / (0.01 * 500), tol=1e-6).fit(X, y)
    model = SGDClassifier("hinge", alpha=0.01, batch_size=batch, random_state=0).fit(X, y)
    assert objective(model, X, y, "hinge", 0.01) < 1.01 * objective(best, X, y, "hinge", 0.01)
    assert not hasattr(model, "predict_proba")


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("loss", CLASS_LOSSES[2:])
def test_squared_hinges_reach_their_optimum(spambase, batch, loss):
    X, y = spambase
    model = SGDClassifier(loss, batch_size=batch, random_state=0).fit(X, y)
    slopes = naive.LOSSES[loss][1](model.decision_function(X), y)
    assert abs(slopes.mean()) < 1e-6
    assert_allclose((slopes @ X / len(y) + 1e-4 * model.coef_[0]) / X.std(0), 0, atol=1e-4)


@pytest.mark.parametrize("classes", [2, 4])
def test_modified_hubers_probabilities(classes):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 3)), np.arange(200) % classes
    ours, theirs = (
        kind("modified_huber").fit(X, y) for kind in (SGDClassifier, linear_model.SGDClassifier)
    )
    ours.coef_, ours.intercept_ = theirs.coef_, theirs.intercept_
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)
    assert not hasattr(SGDClassifier("squared_hinge"), "predict_proba")


def test_hinge_on_classes_that_are_nearly_apart():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    X = preprocessing.scale(X)
    best = svm.SVC(kernel="linear", C=1 / (1e-4 * len(y)), tol=1e-6).fit(X, y)
    model = SGDClassifier("hinge", random_state=0).fit(X, y)
    assert objective(model, X, y, "hinge") < 1.01 * objective(best, X, y, "hinge")


@pytest.mark.parametrize(("noise", "outlier"), [(1.0, 0.0), (0.1, 1e5), (0.0, 50.0)])
def test_the_absolute_loss_reaches_the_median_regression(noise, outlier):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 4)) + 3 * rng.normal(size=(500, 1))
    y = X @ [1, -2, 3, 4] + noise * rng.laplace(size=500) + outlier * (rng.random(500) < 0.05)
    best = linear_model.QuantileRegressor(alpha=0).fit(X, y)
    model = SGDRegressor("absolute_error", penalty=None, random_state=0).fit(X, y)
    assert_allclose(model.coef_, best.coef_, atol=0.01 * noise + 1e-6)


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_robust_losses_ignore_outliers(batch, loss):
    y = 3 * x[:, 0] + 1 + 30 * (np.arange(200) % 20 == 0)
    model = SGDRegressor(loss, batch_size=batch, random_state=0).fit(x, y)
    assert_allclose(model.predict([[0.5]]), 2.5, atol=0.06)


@pytest.mark.parametrize("batch", BATCHES)
def test_each_class_stands_against_the_rest(batch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 4))
    y = (X[:, :3] + rng.gumbel(size=(600, 3))).argmax(1)
    model = SGDClassifier(batch_size=batch, random_state=0).fit(X, y, X_val=X, y_val=y)
    alone = [linear_model.LogisticRegression(alpha=1e-4 * 600).fit(X, y == k) for k in range(3)]
    assert_allclose(model.coef_, [each.coef_[0] for each in alone], atol=0.05)
    chances = np.transpose([each.predict_proba(X)[:, 1] for each in alone])
    assert_allclose(model.predict_proba(X), chances / chances.sum(1, keepdims=True), atol=0.03)
    assert_allclose(model.best_validation_score_, model.score(X, y))


@pytest.mark.parametrize("batch", BATCHES)
def test_raw_units_and_weights(batch):
    def fit(X, y, weights=None, **options):
        model = SGDRegressor(batch_size=batch, random_state=0, **options)
        return model.fit(X, y, sample_weight=weights)

    X, y = 150 + 100 * x, 3 * x[:, 0] + 1
    assert_allclose(fit(X, 2 * X[:, 0] + 20).predict([[150]]), 320, atol=0.1)
    assert_allclose(fit(x, y, np.full(200, 1e6)).predict([[0.5]]), 2.5, atol=0.01)
    X, y = np.r_[x, np.full((1800, 1), 7.0)], np.r_[y, np.full(1800, -99.0)]
    assert_allclose(fit(X, y, np.arange(2000) < 200, alpha=0.1).coef_, 2.313, atol=0.02)


@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_sparse_groups(index):
    X = np.tile([[0.0], [1.0]], (100, 1))
    S = sparse.csr_array(X)
    S.indices, S.indptr = S.indices.astype(index), S.indptr.astype(index)
    model = SGDRegressor(random_state=0).fit(S, 100 + 2 * X[:, 0])
    assert_allclose(model.predict(X[:2]), [100, 102], atol=0.01)


@pytest.mark.parametrize("penalty", [None, "l2", "l1"])
@pytest.mark.parametrize(("batch", "tolerance"), [(32, 1e-9), (1, 0.02)])
def test_sparse_gives_the_dense_answer(penalty, batch, tolerance):
    """Steps of one very sparse row pay their penalty late, which changes only the way there."""
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, (4000, 200)) * (rng.random((4000, 200)) < 0.02)
    X[:, 0] = 1.7e9 + 1e3 * rng.normal(size=4000)
    y = X[:, 1:] @ rng.normal(size=199) + (X[:, 0] - 1.7e9) / 1e3 + 0.1 * rng.normal(size=4000)
    model = SGDRegressor(penalty=penalty, alpha=0.01, batch_size=batch, random_state=0)
    finished = [model.fit(form, y).coef_ for form in (sparse.csr_array(X), X)]
    assert_allclose(*finished, atol=2e-5)  # a gradient of 1e-6, in these units
    model.set_params(tol=None)  # descent alone
    assert_allclose(model.fit(sparse.csr_array(X), y).coef_, model.fit(X, y).coef_, atol=tolerance)


def test_the_default_fit_ends_at_the_optimum(housing, spambase):
    (X, y), model = housing, SGDRegressor(random_state=0)
    best = linear_model.Ridge(1e-4 * len(y), solver="svd").fit(X, y)
    assert_allclose(model.fit(X, y).coef_, best.coef_, rtol=1e-6)
    (X, y), model = spambase, SGDClassifier(random_state=0)
    best = linear_model.LogisticRegression(alpha=1e-4 * len(y), solver="newton-cholesky", tol=1e-10)
    assert_allclose(model.fit(X, y).coef_, best.fit(X, y).coef_, atol=1e-5)


def test_instalments_equal_one_fit():
    options = {"eta0": 0.05, "tol": None, "random_state": 0}
    y, model = x[:, 0] ** 3, SGDRegressor(**options)
    for _ in range(7):
        model.partial_fit(x, y)
    assert_allclose(model.coef_, SGDRegressor(max_iter=7, **options).fit(x, y).coef_)


@pytest.mark.parametrize("rows", [1, 50])
def test_a_stream_in_raw_units(rows):
    rng = np.random.default_rng(0)
    X = rng.normal([1.7e9, 0, 5], [1e5, 0.3, 1], (1500, 3))
    signal = (X - X.mean(0)) / X.std(0) @ [1, 2, -1]
    numbers, labels = SGDRegressor(random_state=0), SGDClassifier(random_state=0)
    for some in np.arange(1500).reshape(-1, rows):
        numbers.partial_fit(X[some], 1e4 * signal[some])
        labels.partial_fit(X[some], signal[some] > 0, [False, True])
    assert numbers.score(X, 1e4 * signal) > 0.99
    assert labels.score(X, signal > 0) > 0.95


def planted(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    return X, X @ [1, 2, 3] + rng.normal(size=rows) + 10


@pytest.mark.parametrize(
    "options", [{"max_iter": 3, "tol": None}, {"batch_size": 1, "max_iter": 2, "tol": None}]
)
def test_one_row_of_great_leverage(stored, options):
    X, y = planted(100_000)
    X = np.c_[X, 100 * (np.arange(len(y)) == 5)]
    assert SGDRegressor(random_state=0, **options).fit(stored(X), y).score(X, y) > 0.92
    with pytest.raises(ValueError, match="diverged"):
        SGDRegressor(eta0=0.1, penalty=None, random_state=0, **options).fit(stored(X), y)


def test_rare_columns_in_a_stream():
    X, y = planted(2000)
    X, model = np.c_[X, np.arange(2000)[:, None] // [1, 3, 10] == 5], SGDRegressor(random_state=0)
    assert min(model.partial_fit(X, y).score(X, y) for _ in range(6)) > 0.9


@pytest.mark.parametrize("batch", BATCHES)
def test_a_narrow_valley_is_followed_to_its_end(batch):
    X, y = planted(2000)
    options = {"batch_size": batch, "random_state": 0}
    for rows, extra in (X[:, :1] + 0.01 * X, {}), (X * [1, 1, 1e3], {"standardize": False}):
        assert SGDRegressor(penalty=None, **options, **extra).fit(rows, y).score(rows, y) > 0.92
    model = SGDRegressor(penalty=None, **options).fit(X, y + 1e5 * X[:, 0])
    assert_allclose(model.coef_, [100_001, 2, 3], atol=0.2)
    skewed = np.exp(3 * X)
    labels = skewed @ [1, 2, 3] > np.median(skewed @ [1, 2, 3])
    assert SGDClassifier(**options).fit(skewed, labels).score(skewed, labels) > 0.99


def test_the_users_step_is_named_when_it_diverges():
    with pytest.raises(ValueError, match=r"eta0 \(now 5\)"):
        SGDRegressor(eta0=5).fit(x, x[:, 0])


def test_a_step_that_is_far_too_small_warns():
    with pytest.warns(ConvergenceWarning):
        SGDRegressor(eta0=1e-3, max_iter=50).fit(x, x[:, 0])


@pytest.mark.parametrize("penalty", ["l2", "elasticnet"])
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber"])
def test_the_default_penalty_is_the_same_in_any_unit_of_y(loss, penalty):
    X = np.random.default_rng(0).normal(size=(500, 4))
    model, y = SGDRegressor(loss, penalty=penalty, random_state=0), X @ [1, 2, 3, 0.5]
    for unit in 1e-6, 1e6:
        assert_allclose(model.fit(X[:, :3], y * unit).coef_ / unit, [1, 2, 3], atol=0.1)


@pytest.mark.parametrize("seed", [0, 1, 7])
def test_a_streams_first_rows_do_no_lasting_harm(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1300, 60))
    y, model = X @ rng.normal(size=60), SGDRegressor(random_state=0)
    for row in range(300):
        model.partial_fit(X[[row]], y[[row]])
    assert model.score(X[300:], y[300:]) > 0.9
