"""Lone trees and forests, with scikit-learn's as the oracle where no tie has to be broken."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn import tree as oracle
from sklearn.metrics import f1_score, r2_score

from downslope import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from downslope.tree import export_text

pytestmark = pytest.mark.usefixtures("backend")
rng = np.random.default_rng(0)
X, UNSEEN = rng.normal(size=(2, 3000, 5)).astype("f4")
y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(0, 0.3, 3000)


@pytest.mark.parametrize(
    "limit",
    [
        {"max_depth": 5},
        {"max_leaf_nodes": 40},
        {"min_samples_leaf": 0.01},
        {"min_samples_split": 200},
        {"min_weight_fraction_leaf": 0.02},
        {"min_impurity_decrease": 0.003},
        {"ccp_alpha": 0.003},
    ],
    ids=str,
)
def test_each_limit(limit):
    limit, weights = {"min_samples_leaf": 8} | limit, np.linspace(1, 9, len(y))
    ours = DecisionTreeRegressor(**limit).fit(X, y, weights)
    theirs = oracle.DecisionTreeRegressor(**limit).fit(X, y, weights)
    assert (ours.get_n_leaves(), ours.get_depth()) == (theirs.get_n_leaves(), theirs.get_depth())
    assert_allclose(ours.predict(UNSEEN), theirs.predict(UNSEEN))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    for name in "threshold", "feature", "impurity", "n_node_samples", "weighted_n_node_samples":
        assert_allclose(*(np.sort(getattr(m.tree_, name)) for m in (ours, theirs)), atol=1e-6)
    assert_array_equal(ours.tree_.value[ours.apply(X), 0, 0], ours.predict(X))


def test_a_split_that_gains_nothing_opens_the_way():
    corners = [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert DecisionTreeClassifier().fit(corners, [0, 1, 1, 0]).score(corners, [0, 1, 1, 0]) == 1


def test_small_differences_beside_a_huge_one():
    x = np.arange(1000.0)[:, None]
    targets = np.where(x[:, 0] == 7, 1e18, x[:, 0] % 3 * 1e-9)
    assert_array_equal(DecisionTreeRegressor().fit(1.7e9 + x, targets).predict(1.7e9 + x), targets)


def test_more_values_than_bins():
    x = np.random.default_rng(0).random((150_000, 1))
    model = DecisionTreeRegressor(max_depth=3).fit(x, x[:, 0] > 0.123456)
    assert abs(model.tree_.threshold[0] - 0.123456) < 3e-5
    leaves, counts = np.unique(model.apply(x), return_counts=True)
    assert_array_equal(model.tree_.n_node_samples[leaves], counts)


def test_constant_columns_do_not_use_up_max_features():
    wide = np.c_[np.zeros((len(X), 30)), X[:, 0]]
    assert DecisionTreeRegressor(max_features=1).fit(wide, X[:, 0]).score(wide, X[:, 0]) == 1


def test_a_forest_is_the_mean_of_its_trees():
    forest = RandomForestClassifier(7, max_samples=0.5, random_state=0).fit(
        X, np.digitize(y, [0, 1])
    )
    each = [tree.predict_proba(UNSEEN) for tree in forest.estimators_]
    assert_allclose(forest.predict_proba(UNSEEN), np.mean(each, 0))
    assert_array_equal(forest.apply(X).T, [tree.apply(X) for tree in forest.estimators_])
    assert {tree.tree_.weighted_n_node_samples[0] for tree in forest.estimators_} == {1500}
    assert len({tree.tree_.feature[0] for tree in forest.estimators_}) > 1


def test_out_of_bag_scores_are_honest():
    forest = RandomForestRegressor(60, oob_score=True, random_state=0).fit(X[:2000], y[:2000])
    assert_allclose(forest.oob_score_, r2_score(y[:2000], forest.oob_prediction_))
    theirs = ensemble.RandomForestRegressor(60, oob_score=True, random_state=0)
    assert_allclose(forest.oob_score_, theirs.fit(X[:2000], y[:2000]).oob_score_, atol=0.015)
    few = RandomForestClassifier(2, oob_score=f1_score, random_state=0).fit(X, y > 0)
    known = ~np.isnan(few.oob_decision_function_[:, 0])
    assert 0.55 < known.mean() < 0.65
    assert few.oob_score_ == f1_score(y[known] > 0, few.oob_decision_function_[known].argmax(1))


def test_a_warm_forest_equals_one_grown_at_once():
    warm = RandomForestRegressor(3, warm_start=True, random_state=0).fit(X, y)
    at_once = RandomForestRegressor(5, random_state=0).fit(X, y)
    assert_array_equal(warm.set_params(n_estimators=5).fit(X, y).predict(X), at_once.predict(X))
    with pytest.raises(ValueError, match="at least 5"):
        warm.set_params(n_estimators=4).fit(X, y)


def test_weights_reach_a_forest():
    flat, labels = np.zeros((400, 1)), np.arange(400) < 40
    forest = RandomForestClassifier(class_weight="balanced", random_state=0).fit(flat, labels)
    assert_allclose(forest.predict_proba([[0]]), 0.5, atol=0.02)


def test_a_tree_in_words(shop):
    frame, targets = shop
    model = DecisionTreeClassifier(max_depth=1).fit(frame, frame.town.isin([*"bd"]))
    assert export_text(model, class_names=["no", "yes"]).splitlines() == [
        "|--- town in {b, d}",
        "|   |--- class: yes",
        "|--- town not in {b, d}",
        "|   |--- class: no",
    ]
    assert "size is missing" in export_text(DecisionTreeRegressor().fit(frame, targets))
    small = {"max_depth": 2}
    assert export_text(DecisionTreeRegressor(**small).fit(9 * X, 9 * y)) == oracle.export_text(
        oracle.DecisionTreeRegressor(**small).fit(9 * X, 9 * y)
    )


@pytest.mark.parametrize("criterion", ["squared_error", "gini", "entropy"])
def test_many_levels_of_noise_do_not_mislead_a_forest(criterion):
    kind = RandomForestRegressor if criterion == "squared_error" else RandomForestClassifier
    targets = y if criterion == "squared_error" else y > 0
    noisy = np.c_[X, np.random.default_rng(0).integers(250, size=(len(X), 3))]
    scores = [
        kind(40, criterion=criterion, categorical_features=levels, random_state=0)
        .fit(noisy[:2000], targets[:2000])
        .score(noisy[2000:], targets[2000:])
        for levels in ([5, 6, 7], None)
    ]
    assert scores[0] > scores[1] - 0.015
