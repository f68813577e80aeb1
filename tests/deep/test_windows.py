"""Convolutions of many shapes, against NumPy's sliding windows."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from downslope import NetworkRegressor
from downslope import layers as nn


def convolved(images, weights, biases, size, stride, padding):
    added = [(extent - 1) * (padding != "valid") for extent in size]
    before = added if padding == "causal" else [each // 2 for each in added]
    margins = [(first, both - first) for first, both in zip(before, added, strict=True)]
    windows = sliding_window_view(np.pad(images, [(0, 0), *margins, (0, 0)]), size, (1, 2))
    taps = windows[:, :: stride[0], :: stride[1]].transpose(0, 1, 2, 4, 5, 3)
    return taps.reshape(*taps.shape[:3], -1) @ weights.reshape(-1, len(biases)) + biases


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("is_sequence", [False, True])
def test_any_window_on_any_image(backend, is_sequence, dtype):
    rng = np.random.default_rng(0)
    for _ in range(40):
        X = rng.normal(size=(3, *rng.integers(1, 14, 2), rng.choice([1, 2, 3, 5, 8, 16, 19])))
        X = values = X[:, :, :1] if is_sequence else X
        layers, shapes = [], []
        for filters in rng.choice([1, 6, 16, 17], 2).tolist():
            padding = str(rng.choice(["valid", "same", "causal"][: 2 + is_sequence]))
            most = values.shape[1:3] if padding == "valid" else (9, 1 if is_sequence else 9)
            size, stride = rng.integers(1, np.add(most, 1)).tolist(), rng.integers(1, 4, 2).tolist()
            weights = rng.normal(0, 0.1, (size[0] * size[1] * values.shape[3], filters))
            shapes += weights, rng.normal(size=filters)
            values = convolved(values, *shapes[-2:], size, stride, padding)
            if is_sequence:
                layers.append(nn.Conv1D(filters, size[0], stride=stride[0], padding=padding))
            else:
                layers.append(
                    nn.Conv2D(filters, tuple(size), stride=tuple(stride), padding=padding)
                )
        X, head = X[:, :, 0] if is_sequence else X, rng.normal(size=(values[0].size, 1))
        options = {"max_iter": 1, "tol": None, "standardize": False, "dtype": dtype}
        model = NetworkRegressor([*layers, nn.Flatten()], **options).fit(X, np.arange(3.0))
        named = zip(model.get_weights().items(), [*shapes, head, np.zeros(1)], strict=True)
        model.set_weights({name: new.reshape(old.shape) for (name, old), new in named})
        assert_allclose(model.predict(X), values.reshape(3, -1) @ head[:, 0], 1e-4, 1e-3)
