"""A fitted model's parameters as one vector, and a whole population's predictions at once."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from downslope._data.coordinates import Coordinates, scaler_for
from downslope._data.rows import Rows
from downslope._data.sample import Sample
from downslope._memory import Array
from downslope.linear_model._forward import predict
from downslope_kernels.common.links import RAW

# First steps, as the spread that they give to a score or a standardised target.
WEIGHT_STEP, BIAS_STEP = 0.15, 0.4


class LinearGenome:
    def __init__(self, model: Any, sample: Sample) -> None:
        self._model, intercept = model, bool(model.fit_intercept)
        self._scaled = Coordinates(scaler_for(sample.input_moments(), intercept), intercept)
        columns = sample.rows.columns
        self._fitted = model._parameters(columns)
        self._shape = len(self._fitted[0]), columns + 1
        steps = np.append(np.full(columns, WEIGHT_STEP / columns**0.5), BIAS_STEP)
        units = np.ones(self._shape[0]) if is_classifier(model) else sample.target_moments().spread
        self.steps = np.outer(np.where(units > 0, units, 1.0), steps).ravel()
        self.start = np.zeros(len(self.steps))

    def _parameters(self, genes: Array) -> tuple[Array, Array]:
        """Genes are moves from the fitted parameters, so what the columns cannot show is kept."""
        moves = self._scaled.to_raw(genes.reshape(-1, self._shape[1]))
        count = len(moves[1]) // self._shape[0]
        coefs = moves[0] + np.tile(self._fitted[0], (count, 1))
        coefs = coefs.clip(0) if getattr(self._model, "positive", False) else coefs
        return coefs, moves[1] + np.tile(self._fitted[1], count)

    def predict(self, population: Array, rows: Rows) -> Array:
        """(members, rows, outputs). To the kernel, the members are one model's many outputs."""
        scores = predict(rows, *self._parameters(population), RAW)
        return np.ascontiguousarray(scores.reshape(rows.size, len(population), -1).swapaxes(0, 1))

    def install(self, genes: Array) -> None:
        model, (coefs, intercepts) = self._model, self._parameters(genes)
        model.coef_ = coefs.reshape(np.shape(model.coef_))
        if model.fit_intercept:
            model.intercept_ = intercepts.reshape(np.shape(model.intercept_))[()]


class NetworkGenome:
    def __init__(self, model: Any, sample: Sample) -> None:
        sample.input_moments()  # refuses NaN
        self._owner, self._model = model, model._current_model()
        network = self._model.network
        steps = network.copy()
        for layer in steps.layers:
            layer.weights[...] = layer.biases[...] = (
                WEIGHT_STEP / (len(layer.weights) * network.shape.depth) ** 0.5
            )
        steps.layers[-1].biases[...] = BIAS_STEP
        self.start, self.steps = (network.shape.unpadded(each.theta) for each in (network, steps))

    def predict(self, population: Array, rows: Rows) -> Array:
        return np.asarray(
            self._model.predict_each(population, rows, getattr(self._owner, "_link", RAW))
        )

    def install(self, genes: Array) -> None:
        model = self._model.copy()
        model.network.shape.pad_into(model.network.theta, genes)
        self._owner._model, self._owner._lent = model, None
