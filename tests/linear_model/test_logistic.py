import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, softmax
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_digits, load_svmlight_file, load_wine
from sklearn.exceptions import ConvergenceWarning

from downslope import LogisticRegression
from downslope.linear_model import _curvature


def problem(rows, columns, classes, density=0.5):
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, (rows, columns)) * (rng.random((rows, columns)) < density)
    scores = (X - X.mean(0)) @ rng.normal(size=(columns, classes)) / columns**0.5
    return X * rng.uniform(0.1, 10, columns), (scores + rng.gumbel(size=scores.shape)).argmax(1)


def assert_optimal(model, X, y, weights, l1, l2):
    """The optimality conditions, for each column in units of its own spread."""
    raw = X @ model.coef_.T + model.intercept_
    chances = expit(raw) if raw.shape[1] == 1 else softmax(raw, 1)
    errors = (chances - (y[:, None] == model.classes_)[:, -raw.shape[1] :]) * weights[:, None]
    centred = X - X.mean(0) * model.fit_intercept
    slopes = errors.T @ centred + l2 * model.coef_
    misses = np.where(
        model.coef_ == 0, (np.abs(slopes) - l1).clip(min=0), slopes + l1 * np.sign(model.coef_)
    )
    assert np.abs(misses / np.hypot(X.std(0), 0.1)).max() < 5e-6 * weights.sum()
    assert np.abs(errors.sum(0) * model.fit_intercept).max() < 2e-6 * weights.sum()


@pytest.mark.parametrize("hessian", [True, False])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("classes", [2, 3, 11])
@pytest.mark.parametrize(("C", "l1_ratio"), [(np.inf, 0), (0.5, 0), (0.05, 1), (0.05, 0.4)])
def test_optimality(monkeypatch, stored, C, l1_ratio, classes, intercept, hessian):
    if not hessian:
        monkeypatch.setattr(_curvature, "LARGEST_HESSIAN", 0)
    X, y = problem(901, 13, classes)
    weights = np.random.default_rng(1).integers(3, size=len(y)) * 0.7
    model = LogisticRegression(C=C, l1_ratio=l1_ratio, fit_intercept=intercept)
    assert_optimal(
        model.fit(stored(X), y, weights), X, y, weights, l1_ratio / C, (1 - l1_ratio) / C
    )
    assert (model.coef_ == 0).any() == (l1_ratio > 0)
    assert_allclose(model.predict_proba(stored(X)).sum(1), 1)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("load", [load_breast_cancer, load_digits, load_wine])
def test_raw_and_nearly_separable_data(stored, load, l1_ratio):
    X, y = load(return_X_y=True)
    model = LogisticRegression(C=100, l1_ratio=l1_ratio).fit(stored(X), y)
    assert_optimal(model, X, y, np.ones(len(y)), l1_ratio / 100, (1 - l1_ratio) / 100)


def test_a_hessian_from_a_sample_of_the_rows():
    X, y = problem(9000, 300, 2)
    X[:, :20] *= np.random.default_rng(1).random((9000, 20)) < 0.002  # which misses these
    assert_optimal(LogisticRegression().fit(X, y), X, y, np.ones(len(y)), 0, 1)


def test_c_is_one_over_alpha():
    X, y = problem(300, 5, 3)
    models = LogisticRegression(C=0.25), LogisticRegression(alpha=4)
    assert_allclose(*(model.fit(X, y).coef_ for model in models), rtol=0)
    with pytest.raises(ValueError, match="contradicts"):
        LogisticRegression(C=4, alpha=4).fit(X, y)


@pytest.mark.parametrize("classes", [2, 4])
def test_agrees_with_scikit_learn(classes):
    X, y = problem(300, 5, classes)
    options = {"alpha": 3.0, "class_weight": "balanced", "solver": "newton-cholesky"}
    theirs = linear_model.LogisticRegression(tol=1e-12, **options).fit(X, y)
    ours = LogisticRegression(**options).fit(X, y)
    for name in "coef_", "intercept_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-6)
    for name in "decision_function", "predict_proba", "predict_log_proba", "predict":
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-5)


def test_a9a(data_folder):
    X, y = load_svmlight_file(data_folder / "libsvm/a9a.gz")
    model = LogisticRegression().fit(X, y)
    losses = np.logaddexp(0, -y * (X @ model.coef_[0] + model.intercept_))
    assert_allclose(losses.sum() + (model.coef_**2).sum() / 2, 10528.5724, rtol=1e-8)
    unseen = load_svmlight_file(data_folder / "libsvm/a9a.t.gz", n_features=123)
    assert round(model.score(*unseen), 4) == 0.8498


def test_unix_times(stored):
    X = 1.7e9 + 86400.0 * np.repeat([0, 1], 4)[:, None]
    model = LogisticRegression().fit(stored(X), [0, 0, 0, 1, 0, 1, 1, 1])
    assert_allclose(model.predict_proba(X[[0, 4]])[:, 1], [0.25, 0.75], atol=1e-6)


def test_separable_data():
    X, y = [[-2], [-1], [1], [2]], [0, 0, 1, 1]
    assert_allclose(LogisticRegression().fit(X, y).coef_, 1.00659, atol=1e-5)
    for options in {"C": np.inf}, {"penalty": None}:
        with pytest.warns(ConvergenceWarning, match="separable"):
            model = LogisticRegression(**options).fit(X, y)
        assert np.isfinite(model.coef_).all()
        assert model.score(X, y) == 1


@pytest.mark.parametrize("classes", [2, 3])
def test_a_category_that_holds_one_class_is_separable_too(classes):
    X, y = problem(400, 3, classes)
    with pytest.warns(ConvergenceWarning, match="separable"):
        LogisticRegression(C=np.inf).fit(np.c_[X, (y == 1) & (np.arange(400) < 30)], y)


def test_redundant_columns_are_not_called_separable():
    X, y = problem(400, 3, 2)
    plain = LogisticRegression(C=np.inf).fit(X, y)
    model = LogisticRegression(C=np.inf).fit(np.c_[X, X[:, 0], np.ones(400)], y)
    assert_allclose(model.coef_[0, [0, 3, 4]], plain.coef_[0, 0] * np.r_[0.5, 0.5, 0], atol=1e-4)


@pytest.mark.parametrize(
    "labels", [np.array(list("nnnynnyynyyy")), np.array([0, 0, 0, 1, 0, 0, 1, 1, 0, 1, 1, 1], bool)]
)
def test_layouts_and_labels(labels, tmp_path):
    strided = np.repeat([[0.0, 9, 0], [1, 9, 0], [0, 9, 1]], 4, axis=0)[:, ::2]
    strided.flags.writeable = False
    np.save(tmp_path / "X.npy", strided)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for X in strided, np.asfortranarray(strided), mapped, strided.astype(np.int64):
        model = LogisticRegression(C=np.inf).fit(X, labels)
        assert_allclose(model.predict_proba(X[::4])[:, 1], [0.25, 0.5, 0.75], atol=1e-6)


def test_warm_start():
    X, y = problem(300, 5, 3)
    model = LogisticRegression(warm_start=True).fit(X, y)
    assert model.fit(X, y).n_iter_ == 1
    model.coef_ = model.coef_ + 100 * np.arange(3)[:, None]  # where the loss is flat
    assert_optimal(model.fit(X, y), X, y, np.ones(len(y)), 0, 1)


def test_running_out_of_iterations_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = LogisticRegression(max_iter=1).fit(*problem(300, 5, 2))
    assert model.stop_reason_ == "max_iter"


def test_a_penalty_that_contradicts_its_ratio_is_refused():
    with pytest.raises(ValueError, match="contradicts"):
        LogisticRegression("l2", l1_ratio=0.5).fit(sparse.eye_array(2), [0, 1])


def test_a_hessian_for_each_class_finds_the_same_optimum(monkeypatch):
    X, y = load_digits(return_X_y=True)
    whole, iterations = LogisticRegression(C=100).fit(X, y), []
    for largest in 0, 300:  # no Hessian, and then one for each class
        monkeypatch.setattr(_curvature, "LARGEST_HESSIAN", largest)
        model = LogisticRegression(C=100, max_iter=20_000).fit(X, y)
        iterations.append(model.n_iter_[0])
    assert_allclose(model.predict_proba(X), whole.predict_proba(X), atol=1e-4)
    assert iterations[1] < iterations[0] / 3


def test_counts_of_words_need_few_steps():
    """The classes are all but separable, so rare columns feel little but the penalty."""
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    X = np.zeros((300, 6000))
    np.add.at(X, (np.arange(300)[:, None], (6000 ** rng.random((300, 400))).astype(int)), 1)
    X[:, 20:60] *= 1 + y[:, None]
    model = LogisticRegression().fit(sparse.csr_array(X), y)
    assert_optimal(model, X, y, np.ones(300), 0, 1)
    assert model.n_iter_[0] < 70
