"""Equal bits, memory, Ctrl-C and forged files."""

import tracemalloc

import numpy as np
import pytest
from models import TREES, answers, quick, table
from numpy.testing import assert_array_equal
from sklearn.base import is_classifier

from downslope import RandomForestRegressor, config_context, load, save

every_tree = pytest.mark.parametrize("kind", TREES)


@every_tree
@pytest.mark.parametrize(("rows", "columns"), [(25_000, 5), (700, 150)])
def test_back_ends_and_thread_counts(both_backends, force_threads, kind, rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    X[:, 1], y = (3 * X[:, 1]).round(), X[:, :3].sum(1) + rng.normal(size=rows)
    X[rng.random(X.shape) < 0.1] = np.nan
    y = np.digitize(y, [-1, 1]) if is_classifier(kind()) else y
    options = {"categorical_features": [1], "subsample": 0.9, "max_features": 0.7, "max_iter": 3}
    outcomes = set()
    for backend in both_backends:
        for threads in 1, 2, 5:
            force_threads(threads)
            with config_context(backend=backend):
                model = quick(kind, n_estimators=3, **options).fit(X, y)
                outcomes.add(answers(model, X).tobytes() + model.feature_importances_.tobytes())
    assert len(outcomes) == 1


@every_tree
@pytest.mark.parametrize("order", "CF")
def test_a_fit_needs_two_bytes_a_cell(backend, kind, order):
    X = np.asarray(np.random.default_rng(0).random((50_000, 400), "f4"), order=order)
    model = quick(kind, max_depth=3, max_iter=2, n_estimators=2, max_features=0.02)
    model.fit(*table())
    tracemalloc.start()
    with config_context(threads=1):
        model.fit(X, X[:, 0] > 0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    per_row, histograms = 150, 12e6
    assert peak < 2 * X.size + per_row * len(X) + histograms


@pytest.mark.parametrize("kind", [each for each in TREES if hasattr(each(), "warm_start")])
def test_ctrl_c_leaves_the_model_as_it_was(backend, kind, ctrl_c):
    X, y = table(9000)
    model = quick(kind, max_depth=2).fit(X, y)
    before, count = answers(model, X), "max_iter" if hasattr(model, "max_iter") else "n_estimators"
    with ctrl_c():
        model.set_params(warm_start=True, **{count: 100_000}).fit(X, y)
    assert_array_equal(answers(model, X), before)


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("children", 0, 10**6),
        ("children", 0, -1),
        ("children", 1, 1),
        ("children", 0, 3),
        ("columns", 0, 4),
        ("columns", -1, -1),
        ("sizes", 0, 1),
        ("thresholds", -1, 0),
        ("thresholds", 0, np.nan),
        ("missing_left", -1, False),
        ("levels", -1, 1),
        ("values", 0, np.inf),
    ],
)
def test_a_forged_tree_is_refused(tmp_path, name, place, value):
    path = tmp_path / "model.npz"
    save(RandomForestRegressor(2, categorical_features=[1], random_state=0).fit(*table()), path)
    with np.load(path) as file:
        members = dict(file)
    members[f"trees.{name}"][place] = value
    np.savez(path, **members)
    with pytest.raises(ValueError, match=name):
        load(path)
