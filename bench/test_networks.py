"""The parts of a network's training step, and a whole fit, in float32."""

import naive
import numpy as np
import pytest
from sklearn import neural_network

from downslope import MLPRegressor
from downslope._descent.plan import Progress
from downslope.neural_network._trainer import Trainer
from downslope_kernels.common.schedules import CONSTANT, Schedule

CONTENDERS = ["naive NumPy", "Numba", "Cython"]
SHAPES = {"small": ((8, 64, 64, 1), 64), "wide": ((100, 256, 256, 1), 256)}  # widths, batch
ROWS, EPOCHS, RATE = 8192, 3, 1e-3

pytestmark = [
    pytest.mark.parametrize("shape", SHAPES),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


class Case:
    def __init__(self, shape, rows=ROWS):
        rng = np.random.default_rng(0)
        self.widths, self.batch = SHAPES[shape]
        self.X = rng.standard_normal((rows, self.widths[0]), np.float32)
        self.y = np.sin(self.X[:, :1])
        self.weights, self.biases = naive.random_parameters(self.widths, rng, np.float32)

    def estimator(self, kind=MLPRegressor):
        return kind(
            hidden_layer_sizes=self.widths[1:-1],
            batch_size=min(self.batch, len(self.X)),
            learning_rate="constant",
            learning_rate_init=RATE,
            early_stopping=False,
            max_iter=EPOCHS,
            tol=0,
        )

    def trainer(self, batch):
        model = self.estimator().fit(self.X, self.y)
        sample = model._read_validation(self.X, self.y, None)
        optimiser = model._optimiser(sample, 0)
        return Trainer(model._model, model._objective(), (sample, None), batch, False, optimiser, 0)

    def naive_gradient(self, rows=slice(None)):
        parts = self.weights, self.biases, self.X[rows], self.y[rows], "squared_error"
        _, of_weights, of_biases = naive.loss_and_gradients(*parts)
        return of_weights + of_biases


@pytest.mark.parametrize("contender", CONTENDERS)
def test_forward(measure, contender, shape):
    case = Case(shape)
    if contender == "naive NumPy":
        measure(lambda: naive.forward(case.weights, case.biases, case.X), ROWS)
    else:
        model = case.estimator().fit(case.X, case.y)
        measure(lambda: model.predict(case.X), ROWS)


@pytest.mark.parametrize("contender", CONTENDERS)
def test_loss_and_gradient(measure, contender, shape):
    case = Case(shape)
    naively = contender == "naive NumPy"
    measure(case.naive_gradient if naively else case.trainer(ROWS).objective_and_gradient, ROWS)


@pytest.mark.parametrize("contender", CONTENDERS)
def test_update(measure, contender, shape):
    """Adam on one row at a time. The update, fused into the gradient, is most of this work."""
    case = Case(shape, rows=200)
    if contender == "naive NumPy":
        adam = naive.Adam(case.weights + case.biases)
        measure(lambda: [adam.step(case.naive_gradient([i]), RATE) for i in range(200)], 200)
    else:
        trainer, schedule = case.trainer(1), Schedule(CONSTANT, RATE, 0, 0, 0)
        measure(lambda: trainer.run_epoch(schedule, Progress(0)), 200)


@pytest.mark.parametrize("contender", [*CONTENDERS, "scikit-learn", "PyTorch"])
def test_fit(measure, contender, shape):
    case = Case(shape)

    def batches():
        rng = np.random.default_rng(0)
        for _ in range(EPOCHS):
            yield from rng.permutation(ROWS).reshape(-1, case.batch)

    def with_numpy():
        adam = naive.Adam(case.weights + case.biases)
        for rows in batches():
            adam.step(case.naive_gradient(rows), RATE)

    def with_pytorch():
        layers = [torch.nn.Linear(*weights.shape) for weights in case.weights]
        net = torch.nn.Sequential(
            *[part for layer in layers for part in (layer, torch.nn.ReLU())][:-1]
        )
        adam = torch.optim.Adam(net.parameters(), RATE, fused=True)
        X, y = torch.from_numpy(case.X), torch.from_numpy(case.y)
        for rows in batches():
            adam.zero_grad()
            torch.nn.functional.mse_loss(net(X[rows]), y[rows]).backward()
            adam.step()

    if contender == "PyTorch":
        torch = pytest.importorskip("torch")
    model = case.estimator(
        neural_network.MLPRegressor if contender == "scikit-learn" else MLPRegressor
    )
    others = {"naive NumPy": with_numpy, "PyTorch": with_pytorch}
    measure(others.get(contender, lambda: model.fit(case.X, case.y[:, 0])), EPOCHS * ROWS)
