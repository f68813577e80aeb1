"""The embedding layer against NumPy's forward pass, and against finite differences of it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from downslope._data.rows import Rows
from downslope._data.sample import Sample
from downslope._data.scaling import Scaler
from downslope._memory import lanes
from downslope._objective import Objective
from downslope.neural_network._model import Model
from downslope.neural_network._network import Embedding, Network
from downslope.neural_network._passes import Passes
from downslope_kernels.common.losses import SQUARED

pytestmark = pytest.mark.usefixtures("backend")


def padded(values):
    return np.pad(values, [(0, 0), (0, -values.shape[1] % lanes("float64"))])


def forward(layers, X):
    (waves, scales), *dense = layers
    x, numbers = X / np.sqrt(1 + (X / 3) ** 2), waves.shape[1]
    frequencies, phases, *heights = (waves[k::5] for k in range(5))
    turns = x[:, None, :numbers] * frequencies + phases
    turns -= turns.round()
    curves = [(8 * turns * (1 - 2 * abs(turns)) * h).sum(1) * scales[:numbers] for h in heights]
    values = np.hstack([padded(part) for part in (x * scales, *curves)])
    for depth, (weights, biases) in enumerate(dense):
        values = (np.maximum(values, 0) if depth else values) @ weights + biases
    return values


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("rows", "columns", "numbers"), [(2, 3, 3), (37, 19, 11), (50, 5, 0), (1100, 3, 2)]
)
def test_outputs_and_gradient(force_threads, threads, rows, columns, numbers):
    force_threads(threads)
    rng, embedding = np.random.default_rng(0), Embedding(numbers, 2)
    X, y = rng.normal(0, 3, (rows, columns)), rng.normal(size=(rows, 1))
    widths = columns, embedding.width(columns, "float64"), 7, 1
    network = Network(widths, "relu", "float64", embedding)
    shape = network.shape
    theta = rng.normal(0, 0.5, shape.parameters)
    shape.pad_into(network.theta, theta)
    model = Model(network, Scaler.identity(columns), Scaler.identity(1), False)
    assert_allclose(model.raw_predictions(Rows(X), None), forward(network.layers, X), atol=1e-12)

    objective = Objective.for_numbers(SQUARED, model.outputs, 1.0, even=False)
    gradient = Passes(model, objective, Sample(Rows(X), y), rows).loss_and_gradient()[1]

    def loss(at):
        flat = np.zeros(shape.span)
        shape.pad_into(flat, at)
        return np.mean((forward(shape.layers_in(flat), X) - y) ** 2) / 2

    steps = 1e-8 * np.eye(len(theta))
    expected = [(loss(theta + step) - loss(theta - step)) / 2e-8 for step in steps]
    assert_allclose(shape.unpadded(gradient), expected, atol=1e-5)
