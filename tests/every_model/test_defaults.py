"""Kinds of fault that are common elsewhere. With default settings, every model avoids them."""

import sys

import numpy as np
import pytest
from models import BAYESIAN, BLENDS, NAIVE, answers, go_on, make, quick, table
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags

x = np.linspace(-1, 1, 200)[:, None]


def test_raw_inputs_and_targets(regressor):
    model = make(regressor).fit(150 + 100 * x, 3e5 + 5e4 * x[:, 0])
    assert_allclose(model.predict([[150], [200]]), [300_000, 325_000], atol=1000)


def test_unix_times(classifier):
    if get_tags(classifier()).input_tags.positive_only:
        pytest.skip("Counts have no offset.")
    X = 1.7e9 + 86400.0 * np.repeat([0, 1], 4)[:, None]
    y = [0, 0, 0, 1, 0, 1, 1, 1]
    model = make(classifier, bootstrap=False).fit(X, y)
    if classifier in BLENDS + BAYESIAN:  # which do not fit eight rows exactly
        assert_allclose(
            model.predict_proba(X), clone(model).fit(X[0] < X, y).predict_proba(X[0] < X)
        )
        assert_array_equal(model.predict(X[[0, 4]]), [0, 1])
        return
    assert_allclose(model.predict_proba(X[[0, 4]])[:, 1], [0.25, 0.75], atol=1e-3)


def test_float32_with_a_large_offset(regressor):
    i = np.arange(10_000)
    X, y = np.c_[1e6 + i % 8, i // 8 % 2].astype("f4"), 2 * (i % 8) + 3 * (i // 8 % 2)
    assert_allclose(make(regressor).fit(X, y).predict(X), y, atol=0.02)


def test_a_rare_class_is_found_despite_early_stopping(classifier):
    if classifier in NAIVE:
        pytest.skip("It counts in one pass, and never stops early.")
    X = np.random.default_rng(0).normal(size=(1000, 2))
    y = X[:, 0] > 1.75
    found = make(classifier, early_stopping=True).fit(X, y).predict(X)
    assert found[y].sum() >= 28
    assert found[~y].sum() <= 5


def test_rows_of_no_weight_count_for_nothing(kind):
    X, y = table()
    junk, weights = np.full((500, 4), 1e30), np.arange(620) >= 500
    model = quick(kind).fit(np.r_[junk, X], np.r_[np.full(500, 77), y], sample_weight=weights)
    assert_allclose(answers(model, X), answers(quick(kind).fit(X, y), X), atol=1e-6)


def test_huge_weights_do_not_blow_up_the_step(regressor):
    model = make(regressor).fit(x, 3 * x[:, 0] + 1, sample_weight=np.full(200, 1e6))
    assert_allclose(model.predict([[0.5]]), 2.5, atol=0.05)


def test_sparse_groups(regressor):
    X = np.tile([[0.0], [1.0]], (100, 1))
    model = make(regressor).fit(sparse.csr_array(X), 100 + 2 * X[:, 0])
    assert_allclose(model.predict(X[:2]), [100, 102], atol=0.05)


def test_a_step_changed_between_calls_is_obeyed(descender):
    X, y = table()
    model = go_on(make(descender, learning_rate_init=0.01, eta0=0.01), X, y)
    before = answers(model, X)
    model.set_params(
        **{name: 1e-12 for name in ("learning_rate_init", "eta0") if hasattr(model, name)}
    )
    assert_allclose(answers(go_on(model, X, y), X), before, atol=1e-6)


def test_instalments_equal_one_fit(descender):
    X, y = table()
    options = {"batch_size": 50, "learning_rate": "constant", "early_stopping": False, "tol": None}
    model = make(descender, max_iter=1, warm_start=True, **options)
    for _ in range(20):
        model.fit(X, y)
    at_once = make(descender, max_iter=20, **options).fit(X, y)
    assert_allclose(answers(model, X), answers(at_once, X), atol=1e-9)
    assert model.n_iter_ == 1
    if is_classifier(model):
        assert model.partial_fit(X[y > 0], y[y > 0]).classes_.tolist() == [0, 1, 2]


def test_ctrl_c_reaches_the_caller_and_leaves_the_model_as_it_was(descender, ctrl_c):
    X, y = table()
    model = quick(descender).fit(X, y)
    before = answers(model, X)
    with ctrl_c():
        model.set_params(max_iter=sys.maxsize, warm_start=True).fit(X + 1, y)
    assert_array_equal(answers(model, X), before)
    assert_array_equal(answers(model.set_params(max_iter=8, warm_start=False).fit(X, y), X), before)


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
@pytest.mark.parametrize("sentinel", [9999999, 1e15])
def test_a_robust_loss_shrugs_off_sentinels(robust, loss, sentinel):
    X = np.random.default_rng(0).normal(size=(2000, 3))
    y = X @ [1, 2, 3]
    model = make(robust, loss=loss).fit(X, np.where(np.arange(2000) % 400 == 7, sentinel, y))
    assert model.score(X, y) > 0.99


@pytest.mark.parametrize("hush", [1e-2, 1e-4])
def test_a_column_that_is_quiet_at_the_start_of_a_stream(descender, hush):
    X = np.random.default_rng(0).normal(size=(4000, 3))
    X[:100, 0] *= hush
    y, model = X @ [1, 2, 3], make(descender)
    y = y > 0 if is_classifier(model) else y
    for rows in np.arange(4000).reshape(-1, 50):
        go_on(model, X[rows], y[rows])
    assert model.score(X, y) > 0.95
