"""Short contests. bench/accuracy/gan.py has the long ones."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import check_estimator

from downslope import GAN, config_context, load, save, to_onnx
from downslope import layers as nn

rng = np.random.default_rng(0)
X = rng.normal(size=(2000, 3))


def test_two_clusters_in_their_own_units(backend):
    side = rng.random(2000) < 0.3
    table = pd.DataFrame(
        {"time": 1.7e9 + 1000 * (side + X[:, 0] / 10), "count": 2 * side + (X[:, 1] > 0), "same": 7}
    )
    drawn = GAN(max_iter=1500, random_state=0).fit(table).sample(4000)
    is_late = drawn[:, 0] > 1.7e9 + 500
    assert_allclose(is_late.mean(), 0.3, atol=0.05)
    assert_allclose(drawn[~is_late, 0].std(), 100, rtol=0.3)
    assert set(drawn[:, 1]) == {0, 1, 2, 3}
    assert np.mean((drawn[:, 1] >= 2) == is_late) > 0.97
    assert set(drawn[:, 2]) == {7}


def test_images_with_layers_of_your_own(backend):
    images = rng.normal(size=(500, 1, 1, 1)) * np.eye(5)[..., None] + rng.normal(
        0, 0.05, (500, 5, 5, 1)
    )
    judge = [
        nn.Conv2D(8, 3, activation="leaky_relu"),
        nn.Dropout(0.05),
        nn.Flatten(),
        nn.Dense(16, "leaky_relu"),
    ]
    model = GAN(
        [nn.Dense(32, "relu")],
        judge,
        max_iter=1200,
        batch_size=32,
        learning_rate_init=0.003,
        random_state=0,
    )
    drawn = model.fit(images).sample(500)
    assert drawn.shape == images.shape
    assert_allclose(drawn.std(0), images.std(0), atol=0.3)
    assert np.corrcoef(drawn[:, 0, 0, 0], drawn[:, 4, 4, 0])[0, 1] > 0.9


def test_samples_stay_in_range_and_whole():
    rows = np.c_[np.exp(2 * X[:, 0]), (1e4 * X[:, 1]).round()]
    drawn = GAN(max_iter=50, random_state=0).fit(rows).sample(999)
    assert drawn[:, 0].min() > 0
    assert (drawn[:, 1] % 1 == 0).all()


def test_back_ends_and_thread_counts(both_backends, force_threads):
    outcomes = set()
    for backend, threads in zip(both_backends * 2, (1, 2, 5, 1), strict=True):
        force_threads(threads)
        with config_context(backend=backend):
            outcomes.add(
                GAN(max_iter=30, batch_size=50, random_state=0).fit(X).sample(99).tobytes()
            )
    assert len(outcomes) == 1


def test_saving_and_exporting(tmp_path):
    model = GAN(max_iter=20, random_state=0).fit(X * [1, 100, 0] + 5)
    save(model, tmp_path / "model")
    for twin in load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(twin.sample(9, random_state=3), model.sample(9, random_state=3))
    noise = np.random.default_rng([3, 4]).standard_normal((9, 6), np.float32)
    found = onnxruntime.InferenceSession(to_onnx(model).SerializeToString()).run(None, {"X": noise})
    assert_allclose(
        found[0].clip(*model._ranges.limits[:2]), model.sample(9, random_state=3), atol=1e-3
    )


def test_the_checks_of_scikit_learn():
    results = check_estimator(GAN(max_iter=2), on_skip=None, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize(
    ("options", "rows", "cause"),
    [
        ({}, X * np.nan, "NaN"),
        ({}, [X[:2], X[:3]], "one length"),
        ({"discriminator": [nn.GRU(2, True)]}, X.reshape(-1, 5, 3), "one row"),
        ({"learning_rate_init": 1e20}, X, "diverged"),
    ],
)
def test_faults_are_named(options, rows, cause):
    with pytest.raises(ValueError, match=cause):
        GAN(max_iter=20, **options).fit(rows)
