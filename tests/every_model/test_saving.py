import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from models import KINDS, TREES, answers, go_on, quick, table
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from downslope import (
    GaussianNB,
    LogisticRegression,
    MLPClassifier,
    MLPRegressor,
    SGDClassifier,
    load,
    save,
)

FIXTURES = Path(__file__).with_name("format_1")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def fitted_attributes(model):
    names = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    found = {name: getattr(model, name) for name in names if hasattr(model, name)}
    return found | {"estimators_": list(map(fitted_attributes, found.get("estimators_", [])))}


def assert_round_trip(model, X, y, path):
    save(model.fit(X, y), path)
    twin = load(path)
    assert repr(twin) == repr(model)
    assert_equal(fitted_attributes(twin), fitted_attributes(model))
    assert_array_equal(answers(twin, X), answers(model, X))
    assert_array_equal(answers(go_on(twin, X, y), X), answers(go_on(model, X, y), X))


def test_a_loaded_model_is_the_same_model(kind, path):
    X, y = table()
    assert_round_trip(quick(kind), pd.DataFrame(X, columns=["a", "é", "", "=1\0"]), y, path)
    assert_round_trip(quick(kind, fit_intercept=False, keep_path=True, dropout=0.1), X, y, path)
    if kind in TREES:
        options = {"oob_score": True, "early_stopping": True, "ccp_alpha": 0.01}
        assert_round_trip(quick(kind, **options), X, y, path)


def test_unusual_targets_and_parameters(path):
    X, y = table()
    words = np.array(["no", "", "\ud800"], object)[y]
    assert_round_trip(quick(MLPClassifier, class_weight={"no": np.float32(2)}), X, words, path)
    assert_round_trip(quick(MLPClassifier, hidden_layer_sizes=[]), X, X[:, :2] > 2, path)
    assert_round_trip(quick(MLPRegressor, loss="poisson", solver="lbfgs"), X, X[:, :2], path)
    assert_round_trip(LogisticRegression(C=np.inf, class_weight={True: 2}), X, y > 0, path)
    save(quick(SGDClassifier, random_state=np.random.RandomState(3)).fit(X, y), path)
    assert isinstance(load(path).random_state, np.random.RandomState)


def test_edited_weights_are_saved(path):
    X, y = table()
    model = quick(MLPRegressor).fit(X, y)
    model.intercepts_[-1] += 100
    save(model, path)
    assert load(path).predict(X).min() > 90


@pytest.mark.parametrize("kind", KINDS)
def test_format_1_still_opens(kind, backend):
    """The fixtures are never written again. Each came from `quick(kind).fit(*table())`."""
    model, (X, y) = load(FIXTURES / f"{kind.__name__}.npz"), table()
    expected = json.loads((FIXTURES / "answers.json").read_text())[kind.__name__]
    # Another instruction set may round float32 differently.
    assert_allclose(answers(model, expected["X"]), expected["answers"], atol=1e-5)
    assert np.isfinite(answers(go_on(model, X, y), X)).all()


def test_format_1_of_what_does_not_predict_still_opens():
    expected = json.loads((FIXTURES / "answers.json").read_text())
    drawn = load(FIXTURES / "GAN.npz").sample(2, random_state=0)
    assert_allclose(drawn, expected["GAN"]["answers"], atol=1e-5)
    encoded = load(FIXTURES / "TableEncoder.npz").transform(expected["TableEncoder"]["X"])
    assert_allclose(encoded, expected["TableEncoder"]["answers"])


def test_what_cannot_be_saved_is_named(path):
    model = quick(MLPRegressor, callback=lambda model, epoch: False)
    with pytest.raises(ValueError, match="not fitted"):
        save(model, path)
    with pytest.raises(ValueError, match="callback"):
        save(model.fit(*table()), path)
    with pytest.raises(TypeError, match="own models"):
        save(type("MLPRegressor", (MLPRegressor,), {})(), path)
    assert not list(path.parent.iterdir())


def test_a_full_disk_leaves_the_earlier_file_whole(path, monkeypatch):
    def fill_up(descriptor):
        raise OSError("No space left on device")

    save(quick(MLPRegressor).fit(*table()), path)
    earlier = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fill_up)
    with pytest.raises(OSError, match="No space"):
        save(quick(MLPClassifier).fit(*table()), path)
    assert path.read_bytes() == earlier
    assert list(path.parent.iterdir()) == [path]


def rewrite(path, header=(), **arrays):
    with np.load(path) as file:
        members = dict(file)
    text = json.dumps(json.loads(members["header"].tobytes()) | dict(header))
    np.savez(path, **members | {"header": np.frombuffer(text.encode(), np.uint8)} | arrays)


@pytest.mark.parametrize(
    ("header", "arrays", "cause"),
    [
        ({"format": 2, "classes": {"new": 1}}, {}, "newer format 2"),
        ({"class": "load"}, {}, "no model called 'load'"),
        ({"widths": [4, 10**12, 3]}, {}, "state has the shape"),
        ({"widths": [4, -9, 3]}, {}, "widths"),
        ({"features": 5}, {}, "column_moments has the shape"),
        ({}, {"classes": np.arange(4)}, "number of classes"),
        ({}, {"input_scaling": np.ones((2, 3))}, "input_scaling has the shape"),
        ({}, {"state": np.full((3, 75), np.nan, "f4")}, "NaN"),
        ({}, {"classes": np.array([print, 1, 2], object)}, "classes"),
    ],
)
def test_a_file_that_disagrees_with_itself(path, header, arrays, cause):
    save(quick(MLPClassifier).fit(*table()), path)
    rewrite(path, header, **arrays)
    with pytest.raises(ValueError, match=cause):
        load(path)


def test_damage_is_refused_or_harmless(kind, path):
    X, y = table()
    model, rng, refused = quick(kind).fit(X, y), np.random.default_rng(0), 0
    save(model, path)
    whole = path.read_bytes()
    for place in rng.integers(len(whole), size=60):
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :],
        ):
            path.write_bytes(damaged)
            try:
                twin = load(path)
            except ValueError:
                refused += 1
            else:
                assert_array_equal(answers(twin, X), answers(model, X))
    assert refused > 90


@pytest.mark.parametrize("dtype", ["?", ">i2", "U3", "S3", "M8[10s]", "i4,U2"])
def test_labels_keep_their_type(path, dtype):
    X = np.random.default_rng(0).normal(size=(40, 3))
    model = GaussianNB().fit(X, (np.arange(40) % 2).astype(dtype))
    save(model, path)
    classes = load(path).classes_
    assert (classes == model.classes_).all()
    assert classes.dtype == model.classes_.dtype.newbyteorder("=")
