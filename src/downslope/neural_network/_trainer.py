"""A network with its rows, as the training loop sees it."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from downslope._data.sample import Sample
from downslope._descent.learner import Learner
from downslope._descent.plan import Progress
from downslope._memory import Array
from downslope._objective import Judge, Objective
from downslope.neural_network._model import Model
from downslope.neural_network._passes import NO_DROPOUT, Passes, readable
from downslope_kernels.common.schedules import Schedule
from downslope_kernels.common.updates import ADAM, Optimiser
from downslope_kernels.network import layout
from downslope_kernels.network.passes import MASK_STARTS, Dropout


class Trainer(Learner):
    def __init__(
        self,
        model: Model,
        objective: Objective,
        samples: tuple[Sample, Sample | None],
        batch: int,
        shuffle: bool,
        optimiser: Optimiser,
        dropout: float,
    ) -> None:
        training, validation = samples
        self._model, sample = readable(model, training)
        self._validator = self._model
        if validation is not None and validation.rows is training.rows:
            validation = replace(validation, rows=sample.rows)
        elif validation is not None:
            self._validator, validation = readable(model, validation)
        super().__init__(objective, sample, validation, batch, shuffle)
        self.state, self.theta = model.network.state, model.network.theta
        self._optimiser, self._keep = optimiser, 1.0 - dropout
        self._dropout = NO_DROPOUT

    @cached_property
    def _batches(self) -> Passes:
        return Passes(self._model, self.objective, self.sample, self.batch)

    @cached_property
    def _whole(self) -> Passes:
        return Passes(self._model, self.objective, self.sample, self.size)

    def raw_predictions(self, sample: Sample) -> Array:
        model = self._validator if sample is self.validation else self._model
        return model.raw_predictions(sample.rows, sample.picked)

    def run_epoch(self, schedule: Schedule, progress: Progress) -> float:
        if self._keep < 1.0 and self._dropout is NO_DROPOUT:
            self._dropout = self._draw_masks(progress.seed)
        dropout = self._dropout._replace(seen=progress.rows)
        order = self.order_for(progress)
        return self._batches.run(order, self._optimiser, schedule, dropout, progress.steps)

    def _draw_masks(self, seed: int) -> Dropout:
        shape = self._model.network.shape
        size = MASK_STARTS + int(shape.levels[1:, layout.STRIDE].max())
        kept = np.random.default_rng([seed, 2]).permutation(size) < self._keep * size
        return Dropout(self._keep, (kept / kept.mean()).astype(shape.precision), seed, 0)

    def may_have_arrived(self, tol: float, rate: float) -> bool:
        """The optimiser's first moment is a running mean of the gradient."""
        shape, optimiser = self._model.network.shape, self._optimiser
        moment = float(np.abs(self.state[1, shape.levels[-1, layout.THETA] : shape.size]).max())
        return (
            moment <= tol
            if optimiser.rule == ADAM
            else moment * (1 - optimiser.beta1) <= tol * rate
        )

    def has_arrived(self, tol: float) -> bool:
        return bool(np.abs(self.objective_and_gradient()[2]).max() <= tol)

    def objective_and_gradient(self) -> tuple[float, float, Array]:
        """On all the rows: the reported loss, the scaled and penalised loss, and its gradient."""
        loss, gradient = self._whole.loss_and_gradient()
        scaled = loss / self.unit
        if self.objective.scaler is not None and len(self.objective.scaler.factor) > 1:
            scaled = self._scaled_judge.loss(self.raw_predictions(self.sample))
        network, strength = self._model.network, self._optimiser.penalty / self.sample.weight
        for layer, slopes in zip(network.layers, network.shape.layers_in(gradient), strict=True):
            slopes.weights[...] += strength * layer.weights
            scaled += 0.5 * strength * float(np.square(layer.weights).sum())
        return loss, scaled, gradient

    @cached_property
    def _scaled_judge(self) -> Judge:
        """The reported loss weighs several targets by their units. What is minimised does not."""
        return Judge(self.objective.unitless(), self.sample)
