import pickle

import joblib
import numpy as np
import pytest
from models import answers, go_on, make, quick, table
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils import all_estimators
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import downslope
from downslope.layers import Dense

THEIRS = dict(all_estimators())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_check_estimator(kind):
    # Random draws of rows make a weight equal to copies only on average, as in scikit-learn.
    narrow = {"hidden_layer_sizes": (16,), "layers": [Dense(16, "relu")]}
    model = make(kind, dtype="float64", bootstrap=False, n_estimators=20, **narrow)
    results = check_estimator(model, on_skip=None, on_fail=None)
    assert {
        each["check_name"]: each["exception"] for each in results if each["status"] == "failed"
    } == {}
    check_dataframe_column_names_consistency(kind.__name__, model)


def test_a_parallel_search_over_a_pipeline(kind, backend, monkeypatch):
    monkeypatch.undo()  # the workers would not have the small blends
    monkeypatch.setenv("DOWNSLOPE_BACKEND", backend)
    pipeline = make_pipeline(PolynomialFeatures(), quick(kind))
    search = GridSearchCV(
        pipeline, {"polynomialfeatures__degree": [1, 2]}, cv=2, error_score="raise"
    )
    scores = [clone(search).set_params(n_jobs=n).fit(*table()).cv_results_ for n in (1, 2)]
    assert_array_equal(scores[0]["mean_test_score"], scores[1]["mean_test_score"])


def test_pickles_predict_and_train_alike(kind, tmp_path):
    X, y = table()
    model = quick(kind).fit(X, y)
    joblib.dump(model, tmp_path / "model")
    twins = pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model", mmap_mode="r")
    before, after = answers(model, X), answers(go_on(model, X, y), X)
    for twin in twins:
        assert_array_equal(answers(twin, X), before)
        assert_array_equal(answers(go_on(twin, X, y), X), after)


def test_predicting_changes_nothing_and_prints_nothing(kind, capfd):
    X, y = table()
    model = quick(kind).fit(X, y)
    before = pickle.dumps(model)
    model.predict(X)
    assert pickle.dumps(model) == before
    assert np.array_equal(X, table()[0])
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", [name for name in downslope.__all__ if name in THEIRS])
def test_a_class_is_where_scikit_learn_has_it(name):
    package = THEIRS[name].__module__.split(".")[1]
    assert getattr(getattr(downslope, package), name) is getattr(downslope, name)
