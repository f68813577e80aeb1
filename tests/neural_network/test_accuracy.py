"""One set of defaults, on raw columns, as the mean of five seeds.

The back ends give equal bits, so one is enough.
"""

import copy

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_diabetes, load_digits
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, mean_squared_error, root_mean_squared_error
from sklearn.model_selection import KFold, cross_val_score, train_test_split
from sklearn.naive_bayes import MultinomialNB

from downslope import MLPClassifier, MLPRegressor, NetworkClassifier, NetworkRegressor

SEEDS = range(5)


def cross_validated(make, X, y, scoring=None):
    folds = [KFold(5, shuffle=True, random_state=seed) for seed in SEEDS]
    return np.mean(
        [cross_val_score(make(random_state=s), X, y, cv=folds[s], scoring=scoring) for s in SEEDS]
    )


def test_digits():
    assert cross_validated(MLPClassifier, *load_digits(return_X_y=True)) >= 0.98


def test_diabetes_is_small_and_noisy():
    problem = *load_diabetes(return_X_y=True, scaled=False), "neg_root_mean_squared_error"
    assert cross_validated(MLPRegressor, *problem) / cross_validated(Ridge, *problem) <= 1.08


@pytest.mark.parametrize("kind", [MLPClassifier, NetworkClassifier])
def test_rare_words_are_not_learnt_by_heart(kind):
    """These texts follow naive Bayes's own model. Scaled by their spreads, they score 0.2 less."""
    rng = np.random.default_rng(0)
    topics = np.exp(0.5 * rng.normal(size=(3, 4000))) / np.arange(1, 4001)
    y = rng.integers(3, size=3000)
    X = sparse.csr_array(rng.multinomial(30, (topics / topics.sum(1, keepdims=True))[y]))
    ours, best = kind(random_state=0), MultinomialNB()
    scores = [model.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) for model in (ours, best)]
    assert scores[0] > scores[1] - 0.03


def test_letter(data_folder):
    X = pd.read_csv(data_folder / "letter/letter-recognition.data.gz", header=None)
    y = X.pop(0)
    models = [MLPClassifier(random_state=seed).fit(X[:16000], y[:16000]) for seed in SEEDS]
    assert np.mean([model.score(X[16000:], y[16000:]) for model in models]) >= 0.97
    # Smoothed labels with no calibration would give about 0.2.
    assert log_loss(y[16000:], models[0].predict_proba(X[16000:])) < 0.1


def test_housing(data_folder):
    X = pd.read_csv(data_folder / "housing/housing.csv.gz").drop(columns="ocean_proximity").dropna()
    y, errors = X.pop("median_house_value"), []
    for seed in SEEDS:
        X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=seed)
        model = MLPRegressor(random_state=seed).fit(X_train, y_train)
        errors.append(root_mean_squared_error(y_test, model.predict(X_test)))
    assert np.mean(errors) <= 52_000


def test_covid(data_folder):
    table = pd.read_csv(data_folder / "covid/covid.train.csv.gz").to_numpy()
    X, y, held = table[:, 1:-1], table[:, -1], np.arange(len(table)) % 10 == 0
    errors = []
    for seed in SEEDS:
        model = MLPRegressor(hidden_layer_sizes=(64,), random_state=seed)
        model.fit(X[~held], y[~held], X_val=X[held], y_val=y[held])
        errors.append(mean_squared_error(y[held], model.predict(X[held])))
    assert np.mean(errors) <= 0.759


def test_a_lone_rare_flag_is_heard():
    rng = np.random.default_rng(0)
    X = np.c_[rng.random(5500) < 0.02, rng.normal(size=(5500, 9))]
    y = 10 * X[:, 0] + X[:, 1] + 0.3 * rng.normal(size=5500)
    models = [MLPRegressor(random_state=seed).fit(X[:500], y[:500]) for seed in SEEDS]
    assert np.mean([model.score(X[500:], y[500:]) for model in models]) > 0.92


@pytest.mark.parametrize("kind", [MLPRegressor, NetworkRegressor])
def test_a_column_that_stops_being_rare_moves_no_prediction(kind):
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((2000, 300)) < 0.01)
    X[:, 0] = np.arange(2000) < 249
    model = kind(max_iter=5, tol=None, random_state=0).fit(X, X[:, 0])
    before = model.predict(X)
    model.set_params(learning_rate_init=1e-12).partial_fit(X[:9], X[:9, 0])
    assert np.abs(model.predict(X) - before).max() < 0.05


def test_a_stream_that_comes_to_count_as_words_loses_nothing():
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((2600, 456)) < np.repeat([0.03, 0.4], [256, 200]))
    X[:, 0] = np.arange(2600) < 250  # one more row makes it the 256th rare column
    y = X @ rng.normal(size=456)
    model = MLPRegressor(max_iter=15, tol=None, warm_start=True, random_state=0)
    before = model.fit(X[:2000], y[:2000]).score(X[2100:], y[2100:])
    for row in range(2000, 2020):
        later = copy.deepcopy(model).partial_fit(X[[row]], y[[row]])
        assert later.score(X[2100:], y[2100:]) > before - 0.15
