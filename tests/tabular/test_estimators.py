import itertools

import numpy as np
import pandas as pd
import polars as pl
import public
import pytest
from models import answers
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split

from downslope import TabularClassifier, TabularRegressor, config_context, load, save
from downslope.tabular import _clock

LOW = {"effort": "low", "random_state": 0}
rng = np.random.default_rng(0)
X, UNSEEN = rng.normal(size=(2, 1500, 5))


def test_cell_means_of_a_table_with_gaps_and_levels():
    frame = pd.DataFrame(
        {"c": pd.Categorical(["a", "b"] * 300), "n": pd.array([1, 2, None] * 200, dtype="Int64")}
    )
    model = TabularRegressor(random_state=0).fit(frame, 10.0 * (frame.c == "b") + frame.n.fillna(7))
    levels = pd.Categorical(["b", "a", "new"], categories=["new", "b", "a"])
    found = model.predict(pd.DataFrame({"c": levels, "n": pd.array([None, 2, 1], dtype="Int64")}))
    assert_allclose(found[:2], [17, 2], atol=0.1)
    assert 0.5 < found[2] < 11.5


def test_a_messy_table_is_learnt_and_saved(shop, tmp_path):
    frame, y = shop
    frame = frame.assign(
        id=y.argsort().argsort(), same=1, empty=None, note=[f"note {n}" for n in range(900)]
    )
    frame.loc[::50, "size"] = -999
    model = TabularRegressor(**LOW).fit(frame[:700], y[:700])
    unseen = frame[700:].assign(id=np.arange(1000, 1200))
    assert model.score(unseen, y[700:]) > 0.97
    assert_allclose(model.oof_score_, model.score(unseen, y[700:]), atol=0.02)
    assert_allclose(sum(member.weight for member in model.members_.values()), 1)
    save(model, tmp_path / "model")
    assert_array_equal(
        load(tmp_path / "model").predict(pl.from_pandas(unseen)), model.predict(unseen)
    )


def test_each_kind_of_target_goes_to_the_member_that_suits_it():
    jagged = UNSEEN[(20 * X[:, 0]).astype(int), 0]
    targets = {"linear": X @ [1, 2, 3, 4, 5], "network": X[:, :3].prod(1), "boosted trees": jagged}
    for name, y in targets.items():
        members = TabularRegressor(**LOW).fit(X, y).members_
        assert max(members, key=lambda each: members[each].score) == name
        assert members[name].weight > 0.8


def test_a_category_of_a_thousand_levels(tmp_path):
    rng = np.random.default_rng(0)
    shops, effects = rng.integers(1000, size=12_000), rng.normal(size=1000)
    frame = pd.DataFrame({"shop": [f"s{n}" for n in shops], "x": rng.normal(size=12_000)})
    y = effects[shops] + frame.x + rng.normal(0, 0.5, 12_000)
    save(TabularRegressor(**LOW).fit(frame[:9000], y[:9000]), tmp_path / "model")
    model = load(tmp_path / "model")
    assert root_mean_squared_error(y[9000:], model.predict(frame[9000:])) < 0.58
    assert_allclose(model.oof_score_, model.score(frame[9000:], y[9000:]), atol=0.03)


@pytest.mark.parametrize("offset", [0, -4])
def test_probabilities_are_the_true_ones(offset):
    chances = [expit(offset + 1.5 * x[:, 0] + np.abs(x[:, 1])) for x in (X, UNSEEN)]
    model = TabularClassifier(**LOW).fit(X, np.random.default_rng(1).random(1500) < chances[0])
    found = model.predict_proba(UNSEEN)[:, 1]
    assert np.abs(found - chances[1]).mean() < 0.05
    assert_allclose(found.mean(), chances[1].mean(), rtol=0.15)


def test_many_classes_are_as_sure_as_they_are_right():
    y, truth = (
        (3 * x[:, :4] + np.random.default_rng(2).gumbel(size=(1500, 4))).argmax(1)
        for x in (X, UNSEEN)
    )
    model = TabularClassifier(**LOW).fit(X, y)
    assert_allclose(
        model.predict_proba(UNSEEN).max(1).mean(), model.score(UNSEEN, truth), atol=0.03
    )


def test_weights_pull_the_prediction():
    y, weights = np.arange(1500) % 2, 1 + 3 * (np.arange(1500) % 2)
    assert_allclose(
        TabularRegressor(**LOW).fit(X, y, weights).predict(UNSEEN).mean(), 0.8, atol=0.02
    )
    model = TabularClassifier(class_weight={1: 4}, **LOW).fit(X, y)
    assert_allclose(model.predict_proba(UNSEEN)[:, 1].mean(), 0.8, atol=0.02)


def test_groups_and_a_validation_set_stop_a_leak():
    """Each patient has ten near copies, and a target of pure noise."""
    patients = np.arange(1500) // 10
    copies, y = X[patients] + 0.01 * UNSEEN, UNSEEN[patients, 0]
    assert TabularRegressor(**LOW).fit(copies, y).oof_score_ > 0.8
    names = [f"p{n}" for n in patients]
    assert TabularRegressor(**LOW).fit(copies, y, groups=names).oof_score_ < 0.1
    given = {"X_val": copies[1000:], "y_val": y[1000:]}
    model = TabularRegressor(**LOW).fit(copies[:1000], y[:1000], **given)
    assert model.oof_score_ < 0.15
    assert_allclose(model.oof_score_, model.score(*given.values()), atol=1e-6)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"groups": [1, 2]}, "one entry for each"),
        ({"groups": np.zeros(1500)}, "two groups"),
        ({"groups": [None, "a", "b"] * 500}, "missing"),
        ({"groups": [np.nan, 1, 2] * 500}, "missing"),
        ({"groups": np.arange(1500), "X_val": X, "y_val": X[:, 0]}, "not both"),
        ({"X_val": X}, "together"),
    ],
)
def test_bad_splits_are_named(given, cause):
    with pytest.raises(ValueError, match=cause):
        TabularRegressor(**LOW).fit(X, X[:, 0], **given)


def test_a_class_that_lies_in_one_group_or_one_row():
    y = np.r_[np.full(20, 2), 3, 1 * (X[21:, 0] > 0)]
    for groups in None, np.arange(1500) // 100:
        model = TabularClassifier(**LOW).fit(X, y, groups=groups)
        assert model.classes_.tolist() == [0, 1, 2, 3]
        assert model.score(UNSEEN, UNSEEN[:, 0] > 0) > 0.97


@pytest.mark.parametrize("kind", [TabularRegressor, TabularClassifier])
def test_back_ends_and_thread_counts(both_backends, force_threads, kind):
    outcomes = set()
    for backend, threads in zip([*both_backends, "cython"], (2, 1, 5), strict=True):
        force_threads(threads)
        with config_context(backend=backend):
            model = kind(**LOW).fit(X[:400], np.digitize(X[:400, 0] * X[:400, 1], [-0.2, 0.2]))
            outcomes.add(answers(model, UNSEEN).tobytes())
    assert len(outcomes) == 1


@pytest.mark.parametrize("limit", [1e-9, 3])
def test_a_fit_keeps_to_its_time_limit(monkeypatch, limit):
    """On a clock that moves a hundredth of a second whenever it is read."""
    ticks = itertools.count()
    monkeypatch.setattr(_clock, "perf_counter", lambda: next(ticks) / 100)
    model = TabularClassifier(time_limit=limit, n_jobs=1, random_state=0).fit(X, X[:, 0] > 0)
    assert next(ticks) / 100 < max(1.2 * limit, 1.5)
    assert model.stop_reason_ == "time_limit"
    assert model.score(UNSEEN, UNSEEN[:, 0] > 0) > 0.9


def test_a_limit_with_time_to_spare_changes_nothing():
    free, limited = (
        TabularRegressor(time_limit=t, **LOW).fit(X, X[:, 0] ** 2) for t in (None, 1e6)
    )
    assert limited.stop_reason_ == "done"
    assert_array_equal(free.predict(UNSEEN), limited.predict(UNSEEN))


def test_the_bar_and_ctrl_c(capsys, ctrl_c):
    model = TabularRegressor(verbose=True, **LOW).fit(X, X[:, 0])
    assert "9/9" in capsys.readouterr().err
    before = model.predict(X)
    with ctrl_c():
        model.set_params(effort="high").fit(X, X[:, 1])
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize(
    ("name", "least"), [("titanic", 0.79), ("adult", 0.865), ("housing", 0.83)]
)
def test_public_tables_straight_from_the_file(data_folder, name, least):
    frame, y = getattr(public, name)(data_folder)
    X_train, X_test, y_train, y_test = train_test_split(frame, y, random_state=0)
    model = (TabularRegressor if y.dtype == float else TabularClassifier)(**LOW)
    assert model.fit(X_train, y_train).score(X_test, y_test) > least


def test_a_straight_line_through_a_skewed_column():
    skewed, unseen = np.exp(2 * X), np.exp(2 * UNSEEN)
    model = TabularRegressor(**LOW).fit(skewed, skewed[:, :2].sum(1))
    assert model.score(unseen, unseen[:, :2].sum(1)) > 0.99


def test_two_telling_columns_among_a_thousand():
    wide = np.random.default_rng(0).normal(size=(650, 1000))
    y = 2 * wide[:, -1] + wide[:, -2] + 0.3 * X[:650, 0]
    assert TabularRegressor(**LOW).fit(wide[:150], y[:150]).score(wide[150:], y[150:]) > 0.8


def test_lopsided_groups():
    model = TabularRegressor(**LOW).fit(X, X[:, 0] ** 2, groups=np.arange(1500) < 10)
    assert model.score(UNSEEN, UNSEEN[:, 0] ** 2) > 0.9


def test_a_rare_class_outlives_a_time_limit(monkeypatch):
    monkeypatch.setattr(_clock, "perf_counter", lambda: 0.0)
    many = np.random.default_rng(0).normal(size=(200_000, 2))
    y = many[:, 0] + 0.3 * np.random.default_rng(1).logistic(size=200_000) > 4
    model = TabularClassifier(time_limit=0.5, n_jobs=1, **LOW).fit(many, y)
    assert_allclose(model.predict_proba(many)[:, 1].mean(), y.mean(), rtol=0.6)
