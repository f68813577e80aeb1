import numpy as np
import pytest

from downslope import NetworkRegressor
from downslope import layers as nn

IMAGES, SEQUENCES, TOKENS = (9, 8, 3), (19, 5), (19,)
# Each layer, behind one that learns so that its way back is used too.
STACKS = {
    "dense": ((7,), [nn.Dense(20, "tanh"), nn.Dense(5, "leaky_relu"), nn.Dense(3, "sigmoid")]),
    "norm": ((7,), [nn.LayerNorm(), nn.Dense(19, "relu"), nn.Dropout(0.3), nn.LayerNorm()]),
    "residual": ((7,), [nn.Residual([nn.Dense(7), nn.Residual([nn.Dense(7, "tanh")])])]),
    "waves": ((3,), [nn.Dense(3), nn.FourierFeatures(4)]),
    "conv": (IMAGES, [nn.Conv2D(5, 3, activation="relu"), nn.Conv2D(18, (2, 3)), nn.Flatten()]),
    "padded conv": (
        IMAGES,
        [
            nn.Conv2D(17, 3, padding="same"),
            nn.Conv2D(4, (3, 4), stride=2, padding="same"),
            nn.MeanPool(),
        ],
    ),
    "strided conv": (
        IMAGES,
        [nn.Conv2D(2, 2, stride=(1, 3), activation="tanh"), nn.Dense(3), nn.Flatten()],
    ),
    "pool": (
        IMAGES,
        [
            nn.MaxPool2D(2, 1),
            nn.Conv2D(4, 2),
            nn.MaxPool2D(3, 2),
            nn.MaxPool2D((1, 2)),
            nn.Flatten(),
        ],
    ),
    "conv1d": (
        SEQUENCES,
        [
            nn.Conv1D(6, 3, padding="causal", activation="tanh"),
            nn.Conv1D(4, 2, stride=2),
            nn.MeanPool(),
        ],
    ),
    "rnn": (SEQUENCES, [nn.RNN(6, True), nn.RNN(17)]),
    "gru": (SEQUENCES, [nn.GRU(6, True), nn.GRU(17)]),
    "lstm": (SEQUENCES, [nn.LSTM(6, True), nn.LSTM(17)]),
    "lstm by step": (SEQUENCES, [nn.LSTM(5, True)]),
    "attention": (
        SEQUENCES,
        [nn.Dense(18), nn.PositionEmbedding(), nn.TransformerBlock(3, 7), nn.MeanPool()],
    ),
    "causal": (
        TOKENS,
        [nn.Embedding(11, 6), nn.PositionEmbedding(), nn.TransformerBlock(2, causal=True)],
    ),
}


@pytest.fixture(params=STACKS)
def case(request):
    """A model with random weights, and samples for it."""
    (shape, layers), rng = STACKS[request.param], np.random.default_rng(0)
    X = rng.integers(11, size=(21, *shape)) if shape == TOKENS else rng.normal(size=(21, *shape))
    by_step = request.param in ("lstm by step", "causal")
    y = rng.normal(size=(21, *shape[:by_step], 2))
    options = {
        "max_iter": 1,
        "tol": None,
        "standardize": False,
        "dtype": "float64",
        "random_state": 0,
    }
    model = NetworkRegressor(layers, **options).fit(X, y)
    shaken = {name: w + rng.normal(0, 0.1, w.shape) for name, w in model.get_weights().items()}
    return model.set_weights(shaken), X, y
