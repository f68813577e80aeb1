"""The networks of a blend."""

import math
import time
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from downslope._data.scaling import Scaler
from downslope._descent.loop import descend
from downslope._descent.plan import Plan, Progress
from downslope._fields import Fields
from downslope._memory import Array
from downslope.neural_network._model import Model
from downslope.neural_network._network import Embedding, Network, shape_of
from downslope.neural_network._trainer import Trainer
from downslope.tabular._clock import Allotment
from downslope.tabular._effort import NetworkEffort, budget
from downslope.tabular._features import Features, Inputs
from downslope.tabular._task import Task
from downslope_kernels.common.updates import ADAM, Optimiser
from downslope_kernels.network.embedding import CURVES, FIELDS, FREQUENCY, HEIGHTS, PHASE

WAVES, MOST_EMBEDDED = 12, 512
RATE, DECAY, WARM_UP, BETAS = 0.015, 0.15, 0.1, (0.9, 0.95)
EMBEDDING_PACES = 2.0, 0.3, 3.0, 3.0  # on the rate and the decay of the waves, and of the scales
SMOOTHING = 0.1  # for three or more classes; the blend undoes the timidity that it teaches
BATCH, FEWEST_STEPS, FEWEST_EPOCHS = 128, 4, 4
FLOPS_PER_SECOND, EPOCH_SECONDS = 6e10, 5e-4
PROBE_ROWS = 256
SETUP_SECONDS = 5e-8  # for each parameter


@dataclass(frozen=True)
class NetworkBag:
    """The mean of some networks of one shape. A linear model is a network of one layer."""

    models: list[Model]
    is_straight: bool = False  # whether they read those inputs, and not the scaled ones

    @classmethod
    def of(cls, networks: list[Network], is_straight: bool = False) -> Self:
        widths = networks[0].shape.widths
        scalers = Scaler.identity(widths[0]), Scaler.identity(widths[-1])
        return cls([Model(network, *scalers, False) for network in networks], is_straight)

    @classmethod
    def mean(cls, bags: list[Self]) -> Self:
        return cls([model for bag in bags for model in bag.models], bags[0].is_straight)

    def predict(self, inputs: Inputs, picked: Array | None = None) -> Array:
        rows = inputs.straight if self.is_straight else inputs.scaled
        each = (model.raw_predictions(rows, picked) for model in self.models)
        return np.asarray(sum(each) / len(self.models))

    def __reduce__(self) -> tuple[Any, ...]:
        """A network's own pickle has no embedding, and holds the optimiser's memory."""
        shape = self.models[0].network.shape
        design = shape.widths, "relu", shape.precision, shape.embedding
        return _bag_from, (design, self._thetas(), self.is_straight)

    def _thetas(self) -> Array:
        return np.array([each.network.shape.unpadded(each.network.theta) for each in self.models])

    def saved(self) -> dict[str, Any]:
        shape = self.models[0].network.shape
        return {
            "hidden": list(shape.widths[2:-1]),
            "embedding": shape.embedding and list(shape.embedding),
            "straight": self.is_straight,
            "theta": self._thetas(),
        }

    @classmethod
    def restored(cls, fields: Fields, features: Features, outputs: int) -> NetworkBag:
        hidden, sizes = fields.take("hidden", list), fields.take("embedding", list, None)
        embedding = None if sizes is None else Embedding(*sizes)
        if not all(type(n) is int and 0 <= n < 2**20 for n in [*hidden, *(sizes or [])]) or (
            0 in hidden or (embedding and embedding.numbers > features.scaled_width)
        ):
            raise ValueError("hidden or embedding is out of range")
        architecture = architecture_of(features, embedding, hidden, outputs)
        thetas = fields.array(
            "theta", None, shape_of(*architecture).parameters, dtype=architecture[2]
        )
        if not len(thetas):
            raise ValueError("theta is empty")
        return _bag_from(architecture, thetas, fields.take("straight", bool))


def architecture_of(
    features: Features, embedding: Embedding | None, hidden: Any, outputs: int
) -> Any:
    """What `Network` takes."""
    inputs = features.scaled_width
    if embedding is None:
        return (inputs, outputs), "relu", "float64", None
    widths = inputs, embedding.width(inputs, "float32"), *hidden, outputs
    return widths, "relu", "float32", embedding


def _bag_from(architecture: Any, thetas: Array, is_straight: bool) -> NetworkBag:
    networks = [Network(*architecture) for _ in thetas]
    for network, theta in zip(networks, thetas, strict=True):
        network.shape.pad_into(network.theta, theta)
    return NetworkBag.of(networks, is_straight)


def _embedding_for(task: Task) -> Embedding:
    """So many numbers are pixels or the like, which gain too little from curves of their own."""
    return Embedding(task.features.numbers * (task.features.numbers <= MOST_EMBEDDED), WAVES)


def least_network_seconds(effort: NetworkEffort, task: Task) -> float:
    """Reckoned for the shortest fit that is worth making."""
    size = shape_of(
        *architecture_of(task.features, _embedding_for(task), effort.hidden, task.outputs)
    ).size
    return float(size * (FEWEST_EPOCHS * 8 * task.sample.size / FLOPS_PER_SECOND + SETUP_SECONDS))


def fit_network(
    effort: NetworkEffort, task: Task, held: Array, seed: int, allotment: Allotment
) -> NetworkBag:
    embedding = _embedding_for(task)
    network = Network(*architecture_of(task.features, embedding, effort.hidden, task.outputs))
    _initialise(network, embedding, np.random.default_rng([seed, 0]))
    bag, samples = NetworkBag.of([network]), task.split(task.inputs.scaled, held)
    rows, shape = samples[0].size, network.shape
    seconds = 6 * shape.size * rows / FLOPS_PER_SECOND
    epochs = int(budget(effort.seconds, task.sample.size) / seconds)
    epochs = min(max(epochs, FEWEST_EPOCHS), effort.epochs)
    if allotment.seconds < math.inf:
        epochs = allotment.trim(epochs, _epoch_seconds(bag, task.inputs))
    trainer = Trainer(
        bag.models[0],
        task.objective(SMOOTHING * (task.outputs > 1)),
        samples,
        min(BATCH, max(16, rows // FEWEST_STEPS), rows),
        True,
        Optimiser(ADAM, shape.span, *BETAS, 1e-8, 0.0, DECAY),
        effort.dropout,
    )
    plan = Plan(
        epochs=epochs,
        tol=0.0,
        patience=math.inf,
        stops_early=True,
        verbose=False,
        scorer=None,
        callback=allotment.is_over,
        policy="cosine",
        rate=RATE,
        power=0.0,
        warm_up=int(WARM_UP * epochs * trainer.steps_per_epoch),
        step_name=None,
        cools_down=False,
        warns=False,
    )
    descend(trainer, plan, Progress(seed))
    return bag


def _initialise(network: Network, embedding: Embedding, rng: np.random.Generator) -> None:
    """The waves start long and low, and the last layer at zero."""
    first, *hidden, _ = network.layers
    size = embedding.waves, embedding.numbers
    first.weights[FREQUENCY::FIELDS] = rng.normal(0, 0.1, size)
    first.weights[PHASE::FIELDS] = rng.random(size)
    for curve in range(CURVES):
        first.weights[HEIGHTS + curve :: FIELDS] = rng.uniform(-0.3, 0.3, size) / WAVES**0.5
    first.biases[:] = 1.0
    network.paces[1] = EMBEDDING_PACES
    inputs = len(first.biases) + CURVES * embedding.numbers
    for layer in hidden:
        layer.weights[:] = rng.normal(0, inputs**-0.5, layer.weights.shape)
        layer.biases[:] = rng.normal(0, 0.1, layer.biases.shape)
        inputs = len(layer.biases)


def _epoch_seconds(bag: NetworkBag, inputs: Inputs) -> float:
    """From the quicker of two forward passes. Training takes about four times as long."""
    some, times = np.arange(min(PROBE_ROWS, inputs.scaled.size)), []
    for _ in range(2):
        start = time.perf_counter()
        bag.predict(inputs, some)
        times.append(time.perf_counter() - start)
    return 4 * min(times) * inputs.scaled.size / len(some) + EPOCH_SECONDS
